"""What depends on no input is computed while converting."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from harness import assert_same, convert
from jax import random
from jax_models import check_export, numbers
from onnx_models import check, normal, parse, save

DRAWS = {
    "normal": lambda key: random.normal(key, (50, 32)),
    "split": lambda key: random.uniform(random.split(random.fold_in(key, 3))[1], (7,)),
    "integers": lambda key: random.randint(key, (9,), 0, 100),
    "bernoulli": lambda key: random.bernoulli(key, 0.3, (40, 40)),
    "truncated": lambda key: random.truncated_normal(key, -2, 2, (6,)),
    "categorical": lambda key: random.categorical(key, numbers((4, 9))),
    "permutation": lambda key: random.permutation(key, 20),
    "gamma": lambda key: random.gamma(key, 1.5, (3,)),
}


@pytest.mark.parametrize("name", DRAWS)
def test_a_draw_from_a_fixed_key_is_a_constant(tmp_path, name):
    model = check_export(tmp_path, lambda x: x + DRAWS[name](random.key(7)), [numbers(())])
    assert model.ops == {"Add": 1}


def test_a_large_draw_is_left_to_the_runtime(tmp_path):
    model = check_export(tmp_path, lambda x: x + random.uniform(random.key(7), (300, 300)), [numbers(())])
    assert model.path.stat().st_size < 300 * 300


def test_a_draw_inside_a_loop_that_stays(tmp_path):
    def function(x):
        return jax.lax.while_loop(lambda y: y.sum() < 50, lambda y: y + random.uniform(random.key(1), (5,)), x)

    model = check_export(tmp_path, function, [numbers((5,))])
    assert model.ops["Loop"] == 1 and "BitwiseXor" not in model.ops


@pytest.mark.parametrize("keys", ["split on each trip", "split before", "folded in"])
def test_the_noise_of_a_sampler_is_a_table(tmp_path, keys):
    def step(state, scanned):
        (x, key), (trip, given) = state, scanned
        key, split = random.split(key)
        used = {"split on each trip": split, "split before": given, "folded in": random.fold_in(random.key(2), trip)}
        return (jnp.tanh(x) + random.normal(used[keys], x.shape), key), x

    def sample(x):
        scanned = jnp.arange(100), random.split(random.key(1), 100)
        (_, key), steps = jax.lax.scan(step, (x, random.key(0)), scanned)
        return steps, random.key_data(key).astype(np.int32)

    assert check_export(tmp_path, sample, [numbers((2, 3))], flags=["--target", "tensorrt"]).ops["Loop"] == 1


def test_a_key_that_an_input_changes_stays_in_its_loop(tmp_path):
    def step(_, state):
        x, key = state
        return x + random.normal(key, x.shape), random.fold_in(key, (x[0] > 0).astype(np.int32))

    runs = [[np.float32([sign * 9, 0])] for sign in (1, -1)]
    check_export(tmp_path, lambda x: jax.lax.fori_loop(0, 5, step, (x, random.key(0)))[0], *runs)


def test_a_long_loop_is_left_to_the_runtime(tmp_path):
    def function(x):
        return x + jax.lax.fori_loop(0, 100_000, lambda i, total: (total * 3 + i) % 1001, jnp.int32(1))

    assert check_export(tmp_path, function, [np.int32(2)]).ops["Loop"] == 1


TIES = np.array([[3, 1, 3, 0], [2, 2, -5, 7], [4, 4, 4, 4]], np.int32)
ROWS = np.array([[2], [-1], [0]])
PLACES = np.array([[3, 0], [-1, 3]])
CALLS = [
    *((f"y = ScatterND<reduction='{r}'>(a, b, a)", TIES, ROWS) for r in ("add", "mul", "max", "min")),
    ("y = ScatterND<reduction='add'>(a, b, c)", normal(3, 500), ROWS, normal(3, 500, seed=1)),
    ("y = ScatterND(a, b, c)", normal(3, 4), np.array([[0, 1], [2, -1]]), normal(2)),
    ("y = ScatterElements<axis=1, reduction='add'>(a, b, c)", normal(3, 4), PLACES, normal(2, 2)),
    ("y = GatherElements<axis=-1>(a, b)", normal(3, 4), PLACES),
    ("y = GatherND(a, b)", normal(3, 4, 2), np.array([[[0, 1]], [[2, -1]]])),
    ("y = GatherND<batch_dims=1>(a, b)", normal(3, 4, 2), ROWS),
    *((f"y = CumSum<exclusive={e}, reverse={r}>(a, b)", normal(2, 4, 3), np.int64(1)) for e in (0, 1) for r in (0, 1)),
    *((f"y = {op}<axis=1, select_last_index={s}>(a)", TIES) for op in ("ArgMax", "ArgMin") for s in (0, 1)),
    *((f"{y} = TopK<axis={i}, largest={i}>(a, b)", TIES, np.array([2])) for y in ("y, i", "v, y") for i in (0, 1)),
    *(
        (f"y = IsInf<detect_{side}=0>(a)", np.float32([np.inf, -np.inf, np.nan, 1]))
        for side in ("negative", "positive")
    ),
]


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call[0])
def test_indexing_of_constants_folds(tmp_path, call):
    node, *arrays = call
    dtype = "int64" if "Arg" in node or node.startswith("v") else "bool" if "IsInf" in node else arrays[0].dtype.name
    text = f"g () => ({dtype.replace('float32', 'float')}[] y) {{ {node} }}".replace("'", '"')
    assert not check(tmp_path, parse(text, **dict(zip("abc", arrays, strict=False)))).ops


@pytest.mark.parametrize("size", [2000, 100_000])
def test_a_chain_that_reads_each_step_twice_takes_no_exponential_time(tmp_path, size):
    steps = " ".join(f"w{i + 1} = Add(w{i}, w{i})" for i in range(60))
    model = parse(f"g (float[{size}] x) => (float[{size}] y) {{ {steps} y = Mul(x, w60) }}", w0=normal(size))
    assert_same(convert(save(model, tmp_path)).run(np.ones(size, np.float32)), [normal(size) * np.float32(2**60)])
