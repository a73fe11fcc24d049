"""NaN, infinities, -0, tiny numbers, large integers, empty tensors and random draws keep the source's meaning."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tensorflow as tf
from harness import assert_same, convert
from jax import lax
from jax_models import check_export, numbers, save_artifact
from onnx_models import check, normal, parse, save
from tf_models import check_graph, save_function, spec_of

NAN, INF = np.nan, np.inf
KERNEL = normal(3, 3, 2, 4)


def check_values(folder, function, *arrays, flags=(), **tolerances):
    """With the first axis unknown."""
    return check_graph(folder, function, [spec_of(x, [0]) for x in arrays], [arrays], *flags, **tolerances)


def nan_on_the_diagonal(dtype):
    x = numbers((9, 37), dtype)
    x[range(8), range(0, 37, 5)] = NAN
    x[8, :2] = INF, -INF
    return x


@pytest.mark.parametrize("opset", [11, 18])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_nan_wins_a_maximum(tmp_path, dtype, opset):
    def function(x, axis):
        turned = tf.transpose(x)
        return [tf.reduce_max(x, 1), tf.reduce_min(turned, 1, True), tf.reduce_max(x, axis), tf.reduce_min(x[:, :0], 1)]

    check_values(tmp_path, function, nan_on_the_diagonal(dtype), np.int32([1]), flags=["--opset", opset])


def test_nan_that_a_logarithm_makes_wins_a_maximum(tmp_path):
    check_values(tmp_path, lambda x: tf.reduce_max(tf.math.log(x @ normal(5, 3) + 1) * normal(3), 1), normal(20, 5))


def test_nan_is_skipped_for_the_position_of_a_maximum(tmp_path):
    check_values(tmp_path, lambda x: [tf.argmax(x, 1), tf.argmin(x, 1)], nan_on_the_diagonal(np.float32))


def test_nan_wins_in_segments(tmp_path):
    x, ids = np.float32([NAN, 1, 1, NAN, 2, 3]), np.int32([0, 0, 1, 1, 2, 2])
    check_values(tmp_path, lambda x, i: [tf.math.unsorted_segment_max(x, i, 3), tf.math.segment_min(x, i)], x, ids)
    check_export(tmp_path, lambda x, i: [x[:3].at[i].max(x[::-1]), x[3:].at[i].min(x)], (x, ids))


@pytest.mark.parametrize("padding", ["VALID", "SAME", [(0, 0), (3, 3), (0, 0)]])
def test_jax_pools_keep_nan_and_infinities(tmp_path, padding):
    x = nan_on_the_diagonal(np.float32)[..., None]
    x[3, 20:30], x[4, 24:], x[5, :6] = -INF, INF, np.finfo(np.float32).min

    def function(x):
        window = (1, 3, 1), (1, 2, 1), padding
        return lax.reduce_window(x, -INF, lax.max, *window), lax.reduce_window(x, INF, lax.min, *window), x.max(1)

    check_export(tmp_path, function, (x,), shapes=["b, ..."])


def test_jax_ranks_nan_first_and_minus_zero_below_zero(tmp_path):
    x = np.float32([[-0.0, 0, -0.0, 0, -1, -2], [1, NAN, INF, 1, -INF, NAN]])
    check_export(tmp_path, lambda x: [lax.top_k(x, 1), lax.top_k(x, 3), 1 / lax.top_k(x, 6)[0]], (x,))


def test_an_ordinary_network_pays_for_no_guard(tmp_path):
    def function(x):
        y = jax.nn.relu(lax.conv_general_dilated(x, KERNEL, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")))
        y = lax.reduce_window(y * jax.nn.sigmoid(y), -INF, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME").max((1, 2))
        return lax.top_k(jax.nn.softmax(y / jnp.where(y > 0, y, 1)), 2)

    model = check_export(tmp_path, function, (normal(2, 7, 7, 2),), shapes=["b, h, w, _"])
    assert [model.ops[op] for op in ("MaxPool", "Sigmoid", "IsNaN", "Reciprocal")] == [1, 1, 0, 0]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: 1 / (x + 0.0),
        lambda x: tf.atan2(tf.reshape(tf.zeros(5) + x, [-1, 1]), -1.0),
        lambda x: 1 / (2 * tf.where(x < 1, x, 4.0)),
        lambda x: tf.pow(tf.where(x < 1, -x, x), -1.0),
        lambda x: 1 / tf.where(x[3] < 1, x, x[0]),
        lambda x: 1 / (tf.where(x < 1, x, 4.0) + x),
        lambda x: 1 / tf.where(x < 1, x, 4.0) ** 3,
    ],
)
def test_the_sign_of_zero_where_it_shows(tmp_path, function):
    x = np.float32([-0.0, 0, NAN, 2, -INF])
    # Compared with the kernels, since the optimiser of a session may drop a sum with 0.
    path = save_function(tmp_path / "saved", function, [spec_of(x)])
    np.testing.assert_allclose(convert(path).run(x)[0], function(tf.constant(x)), rtol=1e-6)


def test_the_sign_of_zero_costs_nothing_where_it_does_not_show(tmp_path):
    model = check_values(tmp_path, lambda x: tf.exp(tf.where(x < 1, x + 0.0, 4.0)), np.float32([-0.0, 3]))
    assert model.ops == {"Less": 1, "Where": 1, "Exp": 1}


@pytest.mark.parametrize(
    "after",
    [
        tf.math.log,
        lambda s: tf.math.log(tf.transpose(s) + 1e-12),
        lambda s: tf.math.log(tf.clip_by_value(s * s[::-1], 1e-30, 1)),
        lambda s: s / tf.reduce_sum(s, 1, keepdims=True),
        lambda s: tf.math.l2_normalize(tf.math.top_k(s, 2)[0], 1, 1e-36),
        lambda s: s**-0.5,
        lambda s: s * 1e9,
        lambda s: tf.math.log(tf.maximum(s[:, 1:] - s[:, :-1], 1e-20)),
        lambda s: tf.math.log(s @ np.abs(normal(6, 2))),
        lambda s: s / tf.reduce_sum(s * tf.sin(tf.cast(tf.shape(s)[0], tf.float32))),
        lambda s: tf.argmax(s, 1),
        lambda s: tf.math.top_k(s, 2)[1],
        lambda s: s > 1e-10,
        lambda s: tf.math.log(tf.cond(s[0, 0] < 1, lambda: s * 2, lambda: s)),
    ],
)
def test_the_tail_of_a_sigmoid(tmp_path, after):
    check_values(tmp_path, lambda x: after(tf.sigmoid(x)), np.linspace(-30, -12, 24, dtype=np.float32).reshape(4, 6))


@pytest.mark.parametrize("function", [lambda x: tf.math.log(-tf.nn.silu(x)), lambda x: tf.sigmoid(x) * tf.exp(-x)])
def test_the_tail_of_a_sigmoid_in_a_product(tmp_path, function):
    check_values(tmp_path, function, np.float32([-15, -17, -20, -25]))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tf.exp(tf.clip_by_value(x, -200, 0)) / tf.exp(tf.clip_by_value(2 * x, -200, 0)),
        lambda x: 10**-x / (1 + 10**-x),
        lambda x: tf.cast(tf.cast(x, tf.float64) * [1, 1e35, 1, 1], tf.float32) * tf.nn.relu(x),
        lambda x: tf.concat([x, tf.reduce_mean(tf.boolean_mask(x, x[:, 0] > 0), 0, True)], 1),
    ],
)
def test_a_maximum_gives_the_nan_that_finite_numbers_make(tmp_path, function):
    mixing = np.eye(4, dtype=np.float32) + np.float32(1e-9)
    check_values(tmp_path, lambda x: tf.reduce_max(function(x @ mixing), 1), np.float32([[-1, -1e5, -1, -2]]))


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("pool", [tf.nn.max_pool2d, tf.nn.avg_pool2d])
def test_the_mean_of_a_pool_that_leaves_nothing(tmp_path, pool, stride):
    def function(x):
        return tf.reduce_mean(pool(x, 2, stride, "VALID"), [1, 2])

    check_graph(tmp_path, function, [tf.TensorSpec([1, None, None, 2])], [[normal(1, 1, 1, 2)], [normal(1, 3, 3, 2)]])


@pytest.mark.parametrize("step", ["Sub(s, w)", "Add(s, x)", "Pow(s, three)", "LeakyRelu(s)"])
def test_the_sign_of_zero_is_followed_through_arithmetic(tmp_path, step):
    body = f"n = Neg(x)  s = Sub(zero, n)  d = {step}  y = Reciprocal(d)"
    model = parse(f"g (float[2] x, float[2] w) => (float[2] y) {{ {body} }}", zero=np.float32(0), three=np.float32(3))
    check(tmp_path, model, np.float32([-0.0, 1]), np.float32([0, 3]))


def test_the_sign_of_zero_is_followed_into_a_scan(tmp_path):
    scan = "Scan(s) <num_scan_inputs=1, body=b (float[1] e) => (float[1] r) { r = Reciprocal(e) }>"
    model = parse(
        f"g (float[2,1] x) => (float[2,1] y) {{ n = Neg(x)  s = Sub(zero, n)  y = {scan} }}", zero=np.float32(0)
    )
    check(tmp_path, model, np.float32([[-0.0], [1]]))


def test_a_sigmoid_stays_one_node_before_dropout(tmp_path):
    arrays = normal(4, 6), np.float32(0.8)
    model = check_graph(tmp_path, lambda x, kept: tf.sigmoid(x) / kept, [spec_of(x, []) for x in arrays], [arrays])
    assert model.ops["Sigmoid"] == 1


def test_a_sigmoid_stays_one_node_where_its_tail_does_not_show(tmp_path):
    def function(x):
        return [
            1 / (tf.sigmoid(x) + 0.5),
            tf.math.l2_normalize(tf.nn.silu(-x) @ normal(6, 3)),
            tf.math.log(tf.sigmoid(tf.tanh(x))),
        ]

    assert check_values(tmp_path, function, normal(4, 6) * 20).ops["Sigmoid"] == 3


@pytest.mark.parametrize("flags", [[], ["--no-optimize"]])
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_integer_sums_keep_every_bit(tmp_path, dtype, flags):
    x = (np.iinfo(dtype).max - np.arange(18).reshape(2, 3, 3) * 7).astype(dtype)

    def function(x, axis):
        sums = [tf.einsum(equation, x) for equation in ("bij->i", "bii->b", "...i->...")]
        return [*sums, tf.einsum("bij,bk->k", x, x[:, 0]), tf.reduce_sum(x, axis), tf.reduce_prod(x, axis)]

    check_values(tmp_path, function, x, np.int32([1]), flags=flags)


def test_integer_sums_of_an_onnx_model_keep_every_bit(tmp_path):
    x = np.int64([[2**60, 1, 2], [3, 2**55, 4]])
    text = 'g (int64[2,3] x) => (int64[1,1] s, int64[2] e) { s = ReduceSum(x)  e = Einsum<equation="ij->i">(x) }'
    total, rows = convert(save(parse(text), tmp_path)).run(x)
    assert (total.item(), rows.tolist()) == (x.sum(), x.sum(1).tolist())


def test_a_sum_of_flags_is_one_node(tmp_path):
    model = check_values(tmp_path, lambda x: tf.reduce_sum(tf.cast(x > 0, tf.int32)), normal(3, 4))
    assert model.ops == {"Greater": 1, "Cast": 1, "ReduceSum": 1}


@pytest.mark.parametrize("dtype", [np.float64, np.int32])
@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_convolutions_of_types_without_a_kernel(tmp_path, dtype, padding):
    x, w = numbers((2, 7, 8, 4), dtype), numbers((3, 2, 4, 2), dtype, seed=1)

    def function(x):
        y = tf.nn.conv2d(x, w, [2, 1], padding)
        if dtype != np.float64:
            return y
        back = tf.nn.conv2d_transpose(y, w, tf.shape(x), [2, 1], padding)
        return y, back, tf.nn.depthwise_conv2d(x, w, [1] * 4, padding), tf.nn.avg_pool2d(x, 3, 2, padding)

    for dynamic in ([], [0, 1, 2]):
        check_graph(tmp_path, function, [spec_of(x, dynamic)], [(x,)], rtol=1e-11, atol=1e-12)


@pytest.mark.parametrize("flags", [[], ["--external-data"]])
def test_a_split_into_many_parts(tmp_path, flags):
    check_values(tmp_path, lambda x: tf.concat(tf.split(x, 1100, 1)[::-1], 1), normal(2, 2200), flags=flags)


@pytest.mark.parametrize("layer", ["LSTM", "GRU"])
@pytest.mark.parametrize("with_state", [False, True])
def test_recurrent_layers_take_empty_tensors(tmp_path, layer, with_state):
    gates = 4 if layer == "LSTM" else 3
    w, r = normal(3, 2 * gates), normal(2, 2 * gates, seed=1)

    def lstm(state, x):
        i, f, g, o = tf.split(x @ w + state[0] @ r, 4, 1)
        c = tf.sigmoid(f) * state[1] + tf.sigmoid(i) * tf.tanh(g)
        return tf.sigmoid(o) * tf.tanh(c), c

    def gru(state, x):
        (xz, xr, xn), (hz, hr, hn) = tf.split(x @ w, 3, 1), tf.split(state[0] @ r, 3, 1)
        z = tf.sigmoid(xz + hz)
        return (z * state[0] + (1 - z) * tf.tanh(xn + tf.sigmoid(xr + hr) * hn),)

    def function(x, h):
        first = (h if with_state else tf.zeros([tf.shape(x)[1], 2]),) * (gates - 2)
        step = lstm if layer == "LSTM" else gru
        return tf.while_loop(lambda t, _: t < tf.shape(x)[0], lambda t, s: (t + 1, step(s, x[t])), (0, first))[1]

    runs = [(normal(steps, batch, 3), normal(batch, 2)) for steps in (4, 0) for batch in (3, 0)]
    model = check_graph(tmp_path, function, [tf.TensorSpec([None, None, 3]), tf.TensorSpec([None, 2])], runs)
    assert model.ops[layer] == 1


def test_a_recurrent_node_with_lengths_takes_an_empty_batch(tmp_path):
    text = """g (float[t,n,3] x, int32[n] lengths) => (float[t,2,n,2] y, float[2,n,2] h) {
      y, h = GRU<hidden_size=2, direction="bidirectional">(x, w, r, "", lengths) }"""
    source = parse(text, w=normal(2, 6, 3), r=normal(2, 6, 2))
    model = check(tmp_path, source, normal(4, 2, 3), np.int32([4, 1]))
    assert [y.shape for y in model.run(normal(4, 0, 3), np.int32([]))] == [(4, 2, 0, 2), (2, 0, 2)]


def test_attention_and_sampling_take_empty_tensors(tmp_path):
    def function(x, keys):
        return tf.nn.softmax(tf.matmul(x, x[:, :, : keys[0]], transpose_b=True)) @ x[:, :, : keys[0]]

    runs = [(normal(batch, 2, 5, 4), np.int32([keys])) for batch, keys in [(2, 3), (0, 3), (2, 0)]]
    specs = [spec_of(runs[0][0], [0]), spec_of(runs[0][1])]
    assert check_graph(tmp_path, function, specs, runs, "--opset", 23).ops["Attention"] == 1
    path = save_function(tmp_path / "saved", lambda x: tf.random.categorical(x, 2), [tf.TensorSpec([None, 3])])
    assert convert(path).run(normal(0, 3))[0].shape == (0, 2)


def test_a_list_tells_an_unwritten_item_from_an_empty_one(tmp_path):
    def function(x, y, index):
        items = tf.TensorArray(tf.float32, 3, infer_shape=False, element_shape=[None, 2]).write(0, x).write(2, y)
        return items.read(index)

    runs = [(normal(3, 2), normal(rows, 2), np.int32(index)) for rows, index in [(3, 1), (0, 2), (5, 0)]]
    check_graph(tmp_path, function, [tf.TensorSpec([None, 2])] * 2 + [tf.TensorSpec([], tf.int32)], runs)


@pytest.mark.parametrize("opset", [18, 23])
@pytest.mark.parametrize("draw", [tf.random.uniform, tf.random.normal])
def test_draws_are_independent(tmp_path, draw, opset):
    def function(x):
        in_loops = [tf.map_fn(lambda row: row + draw([2000]), x)[0] for _ in range(2)]
        return [*in_loops, draw([2000]), draw([2000]), draw([2000], seed=1), draw([2000], seed=2)]

    model = convert(save_function(tmp_path / "saved", function, [tf.TensorSpec([1, 2000])]), "--opset", opset)
    draws = np.stack(model.run(np.zeros((1, 2000), np.float32)))
    mean, deviation = (0.5, 12**-0.5) if draw is tf.random.uniform else (0, 1)
    np.testing.assert_allclose(draws.mean(1), mean, atol=0.15 * deviation)
    np.testing.assert_allclose(draws.std(1), deviation, rtol=0.1)
    np.testing.assert_allclose(np.corrcoef(draws), np.eye(6), atol=0.15)
    # Generators with neighbouring seeds begin alike.
    assert np.ptp(draws[2:, 0]) > 1e-3


def test_seeds_that_differ_draw_differently(tmp_path):
    def function(x):
        pairs = [(1, 8192), (2, 1), (2, 2), (2, 1), (2 + 2**23, 1)]
        return [x + tf.raw_ops.RandomUniform(shape=[1], dtype=tf.float32, seed=a, seed2=b) for a, b in pairs]

    draws = np.ravel(convert(save_function(tmp_path / "saved", function, [tf.TensorSpec([1])])).run(np.float32([0])))
    assert draws[1] == draws[3]
    assert np.diff(np.unique(draws)).min() > 1e-3 and len(np.unique(draws)) == 4


def test_a_dynamic_slice_of_an_old_export_moves_its_window_back(tmp_path):
    text = """func.func @main(%x: tensor<?xf32>, %start: tensor<1xi32>, %size: tensor<1xi32>) -> tensor<?xf32> {
      %one = stablehlo.constant dense<1> : tensor<1xi32>
      %limit = stablehlo.add %start, %size : tensor<1xi32>
      %y = stablehlo.real_dynamic_slice %x, %start, %limit, %one
        : (tensor<?xf32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<?xf32>
      return %y : tensor<?xf32> }"""
    model, x = convert(save_artifact(tmp_path, text)), normal(6)
    for start in (1, 5):
        assert_same(model.run(x, np.int32([start]), np.int32([3])), [lax.dynamic_slice(x, [start], [3])])


def test_dropped_checks_of_symbolic_sizes_get_a_note(tmp_path):
    assert "assertions and effects are dropped" in check_export(tmp_path, jnp.sin, (normal(4),), shapes=["2 * b"]).log
