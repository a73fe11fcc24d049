"""StableHLO's operators, against JAX."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import mlir
from jax_models import check_export, numbers
from jaxlib.mlir.dialects import stablehlo
from operator_claims import converts

SPECIAL = np.array([0, -0.0, 0.49999997, 0.5, -1.5, 2.5, 300, -3e9, 3e9, 1e-20, np.inf, -np.inf, np.nan], np.float32)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("jax")


@pytest.fixture(autouse=True, scope="module")
def wide_types():
    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", False)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"])
@converts("count_leading_zeros divide maximum multiply negate not popcnt reduce remainder sort xor")
@converts("shift_left shift_right_arithmetic shift_right_logical")
def test_integer_operators_at_the_corners(folder, dtype):
    info = np.iinfo(dtype)
    values = np.array([0, 1, 3, 7, info.bits - 1, info.bits, 100, info.max, info.min], dtype)
    x, y = np.meshgrid(*[np.concatenate([values, np.array([-1, -5]).astype(dtype)])] * 2)
    binary = [lax.div, lax.rem, lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic, lax.bitwise_xor]
    unary = [lax.clz, lax.population_count, lax.bitwise_not, lax.neg, lax.sign, lambda x: x.argmax(1), jnp.sort]
    check_export(folder, lambda x, y: [f(x, y) for f in [*binary, lax.mul, lax.max]] + [f(x) for f in unary], (x, y))


def test_constant_divisors_that_would_trap(folder):
    divisors = np.int32([-1, 2])
    check_export(folder, lambda x: [lax.div(x, divisors), lax.rem(x, divisors)], (np.int32([-(2**31), -7]),))


@pytest.mark.parametrize("dtype", [jnp.float8_e4m3fn, jnp.float8_e5m2])
def test_floats_of_8_bits_overflow(folder, dtype):
    check_export(folder, lambda x: x.astype(dtype).astype(np.float32), (np.float32([0.3, -440, 1e3, -1e6]),))


@converts("power")
def test_integer_powers_with_negative_exponents(folder):
    power = Primitive("power")  # JAX's own operators never write it for integers.
    power.def_abstract_eval(lambda x, _: x)
    mlir.register_lowering(power, lambda _, x, y: [stablehlo.power(x, y)])
    check_export(folder, jax.jit(power.bind), tuple(np.meshgrid(*[np.arange(-3, 4, dtype=np.int32)] * 2)))


@pytest.mark.parametrize("dtype", ["uint8", "int32", "uint32", "int64"])
@converts("add get_dimension_size")
def test_integer_sums_and_products_wrap_around(folder, dtype):
    runs = [(np.iinfo(dtype).max - 2 * abs(numbers((n, 5), np.int32)).astype(dtype),) for n in (3, 1)]
    check_export(folder, lambda x: (x.sum(0, dtype), x.sum(dtype=dtype), x.prod(1, dtype)), *runs, shapes=["n, _"])


@converts("clamp dynamic_broadcast_in_dim dynamic_reshape dynamic_update_slice real_dynamic_slice sine")
def test_a_scan_stacks_its_outputs_without_copying_them(folder):
    def function(x):
        return lax.scan(lambda state, row: (jnp.sin(state + row),) * 2, jnp.zeros_like(x[0]), x)

    ops = check_export(folder, function, (numbers((4, 2, 3)),), (numbers((1, 3, 3)),), shapes=["t, b, _"]).ops
    assert (ops["Loop"], ops["ScatterND"], ops["Slice"]) == (1, 0, 0)


@converts("abs atan2 broadcast_in_dim cbrt compare convert exponential is_finite minimum reduce_precision")
@converts("round_nearest_afz round_nearest_even sign subtract")
def test_float_operators_at_the_corners(folder):
    def function(x):
        casts = [x.astype(t) for t in ("int8", "uint8", "int32", "uint32", "int64", "uint64", "bool")]
        rounded = [lax.reduce_precision(x, *bits) for bits in [(5, 10), (8, 7), (4, 2), (8, 23)]]
        pairs = [f(*jnp.meshgrid(x, x)) for f in (lax.max, lax.min, lax.rem, lax.atan2, lax.ne)]
        return casts, rounded, pairs, [f(x) for f in (lax.round, jnp.rint, lax.cbrt, lax.sign, lax.is_finite, lax.erfc)]

    check_export(folder, function, (SPECIAL,))


@pytest.mark.parametrize("opset", [18, 26])
@pytest.mark.parametrize("bits", [16, 32, 64])
@converts("bitcast_convert")
def test_bitcasts(folder, bits, opset):
    real, unsigned = np.dtype(f"float{bits}"), np.dtype(f"uint{bits}")
    info = np.finfo(real)
    powers = np.ldexp(real.type(1), np.arange(info.minexp, info.maxexp))
    corners = np.array([0, -0.0, np.inf, -np.inf, np.nan, info.max, info.smallest_subnormal], real)
    x = np.concatenate([corners, powers, -np.nextafter(powers, real.type(0)), numbers(50, real)])
    cast = lax.bitcast_convert_type

    def function(x, pattern, parts):
        return cast(x, f"int{bits}"), cast(x, "uint8"), cast(pattern, real), cast(parts, unsigned)

    arrays = x, x.view(unsigned), x.view(np.int8).reshape(len(x), -1)
    model = check_export(folder, function, arrays, flags=["--opset", opset], rtol=0, atol=0)
    assert (np.signbit(model.run(*arrays)[2]) == np.signbit(x)).all()


@converts("and or iota select dot_general transpose")
def test_bool_operators(folder):
    def function(x, y):
        return x < y, x >= y, x ^ y, lax.max(x, y), jnp.where(x, y, ~y), x.any(0), x.all(), x.argmax(1), x @ y.T

    check_export(folder, function, (numbers((4, 3), bool), numbers((4, 3), bool, 1)))


@converts("cosine exponential_minus_one floor log log_plus_one sqrt tan")
def test_special_functions(folder):
    special = jax.scipy.special
    functions = [special.erf, special.erfinv, special.gammaln, special.digamma, special.i0e, special.log_ndtr]
    functions += [jnp.arcsin, jnp.arctanh, jnp.sinh, jnp.tan, jnp.expm1, jnp.log1p, jax.nn.softplus, jax.nn.sigmoid]
    x = np.linspace(-0.95, 0.9, 12, dtype=np.float32)
    check_export(folder, lambda x: [[f(x) for f in functions], special.log_ndtr(9 * x)], (x,))


@pytest.mark.parametrize("opset", [18, 21, 26])
@converts("concatenate reshape slice")
def test_random_numbers_are_those_of_jax(folder, opset):
    def function(key):
        a, b = jax.random.split(jax.random.fold_in(key, 7))
        exact = jax.random.uniform(a, (3, 5), "float32"), jax.random.randint(b, (4,), -5, 1000, "int32")
        return exact, jax.random.normal(a, (9,), "float32"), jax.random.permutation(b, 20)

    keys = [(np.array(key, np.uint32),) for key in ([0, 42], [4_000_000_000, 3_999_999_999])]
    model = check_export(folder, function, *keys, flags=["--opset", opset])
    np.testing.assert_array_equal(model.run(*keys[1])[0], function(*keys[1])[0][0])


def test_random_numbers_from_an_export_for_gpus(folder):
    check_export(folder, lambda key: jax.random.bits(key, (7,), "uint32"), (np.uint32([1, 2]),), platforms=["cuda"])


@settings(max_examples=20)
@given(st.data())
def test_dot_general(folder, data):
    sizes = {name: data.draw(st.sampled_from([1, 2, 3, 3, 0])) for name in "abklmnpq"}
    batch, summed, left, right = (pair[: data.draw(st.integers(0, 2))] for pair in ("ab", "kl", "mn", "pq"))
    axes = [data.draw(st.permutations(batch + summed + free)) for free in (left, right)]
    dtype = data.draw(st.sampled_from([np.float32, np.int8, np.float64]))
    pairs = [[[side.index(name) for name in names] for side in axes] for names in (summed, batch)]
    arrays = tuple(numbers([sizes[name] for name in side], dtype) for side in axes)
    check_export(folder, lambda x, y: lax.dot_general(x, y, pairs), arrays)


def test_stacked_matrices_are_not_transposed(folder):
    arrays = numbers((1, 3, 4)), numbers((2, 4, 9))
    model = check_export(folder, lambda x, w: jnp.einsum("btd,sdf->sbtf", x, w), arrays)
    assert all(model.inputs[1] not in node.input for node in model.model.graph.node if node.op_type == "Transpose")


@converts("convolution")
@settings(max_examples=30)
@given(st.data())
def test_convolution(folder, data):
    spatial = data.draw(st.integers(1, 2))

    def each(low, high):
        return [data.draw(st.integers(low, high)) for _ in range(spatial)]

    batch_groups, feature_groups = data.draw(st.sampled_from([(1, 1), (2, 1), (1, 2)]))
    dtype = data.draw(st.sampled_from([np.float32, np.float32, np.int32]))
    names = "HW"[:spatial]
    layouts = ["".join(data.draw(st.permutations(own + names))) for own in ("NC", "OI", "NC")]
    x = dict(zip("NC" + names, [2, 2 * feature_groups, *each(7, 8)], strict=True))
    kernel = dict(zip("OI" + names, [4, 2, *each(1, 3)], strict=True))
    strides = each(1, data.draw(st.integers(1, 2)))
    window = strides, list(zip(each(-1, 3), each(-1, 3), strict=True)), each(1, 2), each(1, 2)
    arrays = numbers([x[name] for name in layouts[0]], dtype), numbers([kernel[name] for name in layouts[1]], dtype)
    check_export(
        folder, lambda x, w: lax.conv_general_dilated(x, w, *window, layouts, feature_groups, batch_groups), arrays
    )


@converts("reduce_window")
@settings(max_examples=30)
@given(st.data())
def test_reduce_window(folder, data):
    rank = data.draw(st.integers(1, 4))
    active = [data.draw(st.booleans()) for _ in range(rank)]

    def each(low, high, otherwise=1):
        return [data.draw(st.integers(low, high)) if is_active else otherwise for is_active in active]

    kinds = [(lax.add, 0), (lax.max, -np.inf), (lax.min, np.inf), (lax.mul, 1), (jnp.logaddexp, -np.inf)]
    combine, init = data.draw(st.sampled_from(kinds))
    dtype = data.draw(st.sampled_from([np.float32, np.float32, np.float64]))
    window = each(1, 3), each(1, 2), list(zip(each(0, 3, 0), each(0, 2, 0), strict=True)), each(1, 2), each(1, 2)
    check_export(folder, lambda x: lax.reduce_window(x, dtype(init), combine, *window), (numbers([5] * rank, dtype),))


@converts("pad")
@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(-2, 3), st.integers(-1, 3), st.integers(0, 2)), min_size=2, max_size=2))
def test_pad(folder, padding):
    runs = [(numbers((size, 3)), np.float32(7)) for size in (3, 5)]
    check_export(folder, lambda x, filler: lax.pad(x, filler, padding), *runs, shapes=["n + 2, _", ""])


@converts("gather scatter")
@settings(max_examples=30)
@given(st.data())
def test_gather_and_scatter(folder, data):
    shape = (3, 4, 3)
    roles = [data.draw(st.sampled_from(["collapsed", "window", "whole"])) for _ in shape]
    batching = data.draw(st.sampled_from([(), (), (0,), (2,)]))
    free = [axis for axis in range(3) if axis not in batching]
    indexed = tuple(data.draw(st.permutations(free))[: data.draw(st.integers(1, 3))])
    sizes = [{"collapsed": 1, "window": 2, "whole": shape[a]}[roles[a]] if a in free else 1 for a in range(3)]
    collapsed = tuple(axis for axis in free if roles[axis] == "collapsed")
    batch = (3, 2)[: data.draw(st.integers(len(batching), 2))]
    count = len(free) - len(collapsed)
    offsets = tuple(sorted(data.draw(st.permutations(range(count + len(batch))))[:count]))
    numbering = offsets, collapsed, indexed, batching, (0,) * len(batching)
    combine = data.draw(st.sampled_from([lax.scatter_add, lax.scatter_mul, lax.scatter_min, lax.scatter_sub]))

    def function(x, indices):
        picked = lax.gather(x, indices, lax.GatherDimensionNumbers(*numbering), sizes, mode="promise_in_bounds")
        return picked, combine(x, indices, picked - 1, lax.ScatterDimensionNumbers(*numbering), mode="drop")

    check_export(folder, function, (numbers(shape), numbers((*batch, len(indexed)), np.int32, bound=2) + 1))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int32])
@converts("dynamic_gather dynamic_iota dynamic_slice reverse")
def test_indexing_with_symbolic_sizes(folder, dtype):
    def function(x, i):
        updates = x.at[i].add(1), x.at[:, i[0]].set(7), x.at[i, i].max(2), x.at[i[0], 1:].apply(jnp.negative)
        slices = lax.dynamic_slice(x, i[:2], (1, 2)), lax.dynamic_update_slice(x, x[:1, :2], i[:2])
        return updates, slices, x[i], x[::-1, 1::2], x[1:], jnp.take_along_axis(x, x.argsort(1), 1), jnp.tile(x, (2, 1))

    runs = [(numbers((n, 4), dtype), np.int32(i)) for n, i in [(3, [0, 2, 2]), (1, [-1, 9, 0]), (6, [5, 3, -7])]]
    check_export(folder, function, *runs, shapes=["n, _", "_"])


@converts("custom_call.stablehlo.dynamic_reduce_window")
def test_reductions_and_accumulations_with_symbolic_sizes(folder):
    def function(x):
        both = lax.reduce(
            (abs(x), x), (np.float32(0), np.float32(0)), lambda a, b: (jnp.hypot(a[0], b[0]), a[1] + b[1]), [0]
        )
        running = [f(x, 0, reverse) for f in (lax.cumsum, lax.cummax, lax.cumlogsumexp) for reverse in (False, True)]
        return both, running, x.prod(0), x.min(), x.argmin(0), x.reshape(-1, 1).mean(0), jnp.arange(x.shape[0] // 2)

    check_export(folder, function, *[(numbers((n, 3)),) for n in (5, 1, 8)], shapes=["n, _"])


def test_empty_tensors(folder):
    def function(x):
        return x.sum(0), x.max(0, initial=-5), (x > 0).all(0), x.T @ x, jnp.pad(x, 1), jnp.sort(x, 0), x.cumsum(0)

    check_export(folder, function, (numbers((0, 3)),))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sorting(folder, dtype):
    def function(x, y):
        by_both = lax.sort((y, x, lax.iota(np.int32, x.shape[0])), num_keys=2)
        return jnp.sort(x), jnp.argsort(x), jnp.argsort(x, descending=True), by_both, x.argmax(), x.argmin()

    runs = [(np.tile(SPECIAL, 3)[:n].astype(dtype), numbers(n, np.int32, bound=1)) for n in (39, 1, 12)]
    check_export(folder, function, *runs, shapes=["n", "n"])


@converts("custom_call.ApproxTopK")
def test_common_forms_become_plain_operators(folder):
    def function(x, table, i):
        pooled = lax.reduce_window(x @ numbers((4, 4)), -np.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "SAME")
        ranked = jnp.sort(x), lax.top_k(x, 2), lax.approx_min_k(table, 2, 0)
        return pooled, ranked, x @ table, table.at[i].get(mode="clip"), i.argmax(), x.cumsum(1)

    ops = check_export(folder, function, (numbers((2, 5, 5, 4)), numbers((4, 3)), np.int32([3, 0, 9]))).ops
    assert [ops[name] for name in ("MaxPool", "TopK", "MatMul", "ArgMax", "CumSum", "Loop")] == [1, 3, 2, 1, 1, 0]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_exact_gelu_becomes_one_operator(folder, dtype):
    arrays = (4 * numbers((3, 8), dtype),)
    options = {"shapes": ["n, _"], "flags": ["--opset", 20], "atol": 8 * np.finfo(dtype).eps, "rtol": 2e-3}
    assert check_export(folder, lambda x: jax.nn.gelu(x, approximate=False), arrays, **options).ops == {"Gelu": 1}


@converts("tanh")
def test_a_scanned_lstm_cell_becomes_one_operator(folder):
    weights, recurrent = numbers((3, 16)), numbers((4, 16), seed=1)

    def step(state, x):
        i, f, g, o = jnp.split(x @ weights + state[0] @ recurrent, 4, -1)
        cell = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
        hidden = jax.nn.sigmoid(o) * jnp.tanh(cell)
        return (hidden, cell), hidden

    def function(x):
        return lax.scan(step, (jnp.zeros((x.shape[1], 4), x.dtype),) * 2, x)[1]

    ops = check_export(folder, function, (numbers((5, 2, 3)),), shapes=["t, b, _"]).ops
    assert (ops["LSTM"], ops["Loop"]) == (1, 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_linear_algebra(folder, dtype):
    def function(x, y):
        definite = x @ x.mT + jnp.eye(4, dtype=dtype)
        factors = jnp.linalg.cholesky(definite), jnp.linalg.cholesky(-definite), lax.linalg.lu(y), lax.linalg.lu(y.mT)
        return factors, jnp.linalg.solve(x, y), jnp.linalg.inv(x), *jnp.linalg.slogdet(x), jnp.linalg.det(x * 0)

    check_export(folder, function, (numbers((2, 4, 4), dtype), numbers((2, 4, 3), dtype, 1)), shapes=["b, ..."] * 2)


@pytest.mark.parametrize("platform", ["cpu", "tpu"])
def test_triangular_systems(folder, platform):
    def function(x, y):
        names = ["left_side", "lower", "transpose_a", "unit_diagonal"]
        forms = [dict(zip(names, flags, strict=True)) for flags in itertools.product([False, True], repeat=4)]
        return [lax.linalg.triangular_solve(x, y, **form) for form in forms], jnp.linalg.cholesky(x @ x.T)

    arrays = numbers((3, 3)) + 3 * np.eye(3, dtype=np.float32), numbers((3, 3), seed=1)
    check_export(folder, function, arrays, platforms=[platform])


@converts("select_and_scatter")
def test_gradient_of_max_pooling(folder):
    def loss(x):
        return (lax.reduce_window(x, -np.inf, lax.max, (3, 2), (2, 1), "SAME") ** 2).sum()

    check_export(folder, jax.grad(loss), (numbers((6, 5), np.int32, bound=3).astype(np.float32),))


def test_control_flow(folder):
    def function(x, n):
        scanned = lax.scan(lambda total, row: (total + row, total * row), x[0], x, reverse=True)
        looped = lax.while_loop(lambda state: state[0] < n, lambda state: (state[0] + 1, state[1] * 2), (0, x))
        chosen = lax.switch(n, [jnp.sin, jnp.cos, jnp.negative], x), lax.cond(n > 1, jnp.exp, jnp.abs, x)
        return scanned, looped, chosen, jax.checkpoint(jnp.tanh)(x)

    runs = [(numbers((rows, 3)), np.int32(n)) for rows, n in [(4, 0), (1, 1), (2, 5), (3, -2)]]
    check_export(folder, function, *runs, shapes=["t, _", ""])
