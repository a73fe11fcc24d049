"""For a target with no cures, a source operator is the one ONNX operator that means the same."""

import os

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import pytest
import tensorflow as tf
from harness import assert_same, count_ops, tensorferry
from jax_models import check_export, numbers, save_export
from onnx.reference import ReferenceEvaluator
from tf_models import check_graph, spec_of
from tflite_models import Subgraph, check

ODD = np.int64([2**53 + 1, 3, -7])
SMALL = np.int64([1, 39, 2])
IMAGE = numbers((1, 7, 7, 3))
HALVES = np.float16([1, 2, 3])
ROWS = np.int64([[0], [2], [0]])
LAYOUT = {"Transpose": 2}


def plain(source, *flags):
    output = source.parent / "plain.onnx"
    done = tensorferry("convert", source, "-o", output, *flags, env=os.environ | {"TENSORFERRY_TARGET": "plain"})
    assert done.returncode == 0, done.stderr
    onnx.checker.check_model(output, full_check=True)
    return onnx.load(output)


def scatter_add(x, rows):
    return tf.tensor_scatter_nd_add(x, rows, x)


def strided(function):
    return lambda x: function(x, 2, 3, "SAME")


# The function, its inputs, the axes of the first that vary, and the operators.
TENSORFLOW = {
    "sum": (tf.reduce_sum, [ODD], (), {"ReduceSum": 1}),
    "product": (tf.reduce_prod, [ODD], (), {"ReduceProd": 1}),
    "power": (tf.pow, [np.int64([5, 3, -7]), SMALL], (), {"Pow": 1}),
    "remainder": (tf.truncatemod, [ODD, SMALL], (), {"Mod": 1}),
    "maximum": (tf.reduce_max, [np.float32([1, np.nan, 2])], (), {"ReduceMax": 1}),
    "mean": (tf.reduce_mean, [numbers(3)], (0,), {"ReduceMean": 1}),
    "range": (tf.range, list(np.float32([0, 999.95, 0.1])), (), {"Range": 1}),
    "cosine of float64": (tf.cos, [numbers(3, np.float64)], (), {"Cos": 1}),
    "scatter of any length": (scatter_add, [numbers(3), ROWS], (0,), {"ScatterND": 1}),
    "scatter of float16": (scatter_add, [HALVES, ROWS], (), {"ScatterND": 1}),
    "eye": (lambda x: tf.eye(tf.shape(x)[0], dtype=tf.uint8), [numbers(3)], (0,), None),
    "response": (lambda x: tf.nn.lrn(x, 1, 1, 0.5, -0.5), [IMAGE], (), {"LRN": 1} | LAYOUT),
    "slice": (lambda x, step: x[1 : 2**31 - 1 : step], [numbers(3), np.int32(-1)], (0,), None),
    "convolution": (lambda x: tf.nn.conv2d(x, numbers((2, 2, 3, 2)), 3, "SAME"), [IMAGE], (1, 2), {"Conv": 1} | LAYOUT),
    "max pool": (strided(tf.nn.max_pool2d), [IMAGE], (1, 2), {"MaxPool": 1} | LAYOUT),
    "average pool": (strided(tf.nn.avg_pool2d), [IMAGE], (1, 2), {"AveragePool": 1} | LAYOUT),
    "short transform": (
        lambda x: tf.math.real(tf.signal.rfft(x)),
        [numbers(12)],
        (),
        {"Unsqueeze": 1, "DFT": 1, "Gather": 1},
    ),
}
STABLEHLO = {
    "sum": (jnp.sum, [ODD], {"ReduceSum": 1}),
    "product": (jnp.prod, [ODD], {"ReduceProd": 1}),
    "remainder": (lambda x: jax.lax.rem(x, np.int64(10)), [ODD], {"Mod": 1}),
    "maximum": (jnp.max, [np.float32([1, np.nan, 2])], {"ReduceMax": 1}),
    "short transform": (lambda x: jnp.fft.rfft(x).real, [numbers(12)], {"Unsqueeze": 1, "DFT": 1, "Gather": 1}),
}


def from_tensorflow(folder, name):
    """Also compares the default target's model with TensorFlow."""
    function, arrays, dynamic, _ = TENSORFLOW[name]
    specs = [spec_of(array, dynamic) for array in arrays]
    cured = check_graph(folder, function, specs, [arrays])
    return plain(folder / "model.pb", "--outputs", "y0:0"), cured


@pytest.mark.parametrize("name", [name for name, case in TENSORFLOW.items() if case[-1]])
def test_from_tensorflow(tmp_path, name):
    model, cured = from_tensorflow(tmp_path, name)
    assert count_ops(model.graph) == TENSORFLOW[name][-1] != cured.ops


def test_an_identity_matrix_is_made_in_its_own_type(tmp_path):
    model, cured = from_tensorflow(tmp_path, "eye")
    assert (model.graph.node[-1].op_type, cured.model.graph.node[-1].op_type) == ("EyeLike", "Cast")


def test_a_slice_keeps_its_end(tmp_path):
    model, cured = from_tensorflow(tmp_path, "slice")
    assert "Where" not in count_ops(model.graph) and "Where" in cured.ops
    feed = dict(zip(cured.inputs, map(np.asarray, TENSORFLOW["slice"][1]), strict=True))
    assert_same(ReferenceEvaluator(model).run(None, feed), [np.float32([])])


@pytest.mark.parametrize("name", STABLEHLO)
def test_from_stablehlo(tmp_path, name):
    function, arrays, wanted = STABLEHLO[name]
    with jax.enable_x64(True):
        cured = check_export(tmp_path, function, arrays)
        assert count_ops(plain(save_export(tmp_path, function, arrays)).graph) == wanted != cured.ops


@pytest.mark.parametrize(
    ("combine", "start"), [(jax.lax.add, 0), (jax.lax.max, -np.inf), (jax.lax.min, np.inf)], ids=["sum", "max", "min"]
)
@pytest.mark.parametrize(
    ("dtype", "window"), [(np.float64, (3,)), (np.float64, (1, 3, 2, 1)), (np.float32, (2, 2, 3, 2))]
)
def test_any_window_from_stablehlo_is_a_pool(tmp_path, dtype, window, combine, start):
    def function(x):
        return jax.lax.reduce_window(x, dtype(start), combine, window, [1] * len(window), "SAME")

    x = numbers([4] * len(window), dtype)
    with_nan, infinite = x.copy(), np.full_like(x, start or -np.inf)
    with_nan.flat[1], infinite.flat[0] = np.nan, 1
    with jax.enable_x64(True):
        cured = check_export(tmp_path, function, [x], [with_nan], [infinite])
    assert not {"AveragePool", "MaxPool", "Transpose", "Unsqueeze", "Neg", "Mul"} & set(cured.ops)
    ops = count_ops(plain(tmp_path / "model.jax").graph)
    assert ops["AveragePool"] + ops["MaxPool"] == 1 and "Gather" not in ops


def test_a_quantized_mean_stays_a_mean(tmp_path):
    g = Subgraph()
    x = g.input([1, 5, 4, 3], "int8", 0.03, 5)
    g.op("MEAN", [x, np.int32([1, 2])], [g.output(None, "int8", 0.02, -7)], "Reducer")
    cured = check(tmp_path, g, [[np.int8(IMAGE[:, :5, :4] * 20)]], steps=1)
    wanted = {"DequantizeLinear": 1, "ReduceMean": 1, "QuantizeLinear": 1}
    assert count_ops(plain(tmp_path / "model.tflite").graph) == wanted and "GlobalAveragePool" in cured.ops


def test_a_scatter_of_float16_from_stablehlo_is_not_widened(tmp_path):
    def function(x, rows):
        return x.at[rows].add(x, mode="promise_in_bounds")

    check_export(tmp_path, function, [HALVES, np.int32([0, 2, 0])])
    model = onnx.shape_inference.infer_shapes(plain(tmp_path / "model.jax"))
    assert "ScatterElements" in count_ops(model.graph)
    assert onnx.TensorProto.FLOAT not in {value.type.tensor_type.elem_type for value in model.graph.value_info}


@pytest.mark.parametrize("target", ["tensorrt", "tvm"])
def test_a_compiler_gets_a_transform_as_products(tmp_path, target):
    model = check_export(tmp_path, lambda x: jnp.abs(jnp.fft.rfft(x)), [numbers((2, 64))], flags=["--target", target])
    assert model.ops["MatMul"] == 2 and "DFT" not in model.ops


def test_powers_of_constants_and_sizes_are_known_when_lowering(tmp_path):
    def function(x):
        # Raw operators, which TensorFlow does not fold while it builds the graph.
        axis = tf.raw_ops.Pow(x=-1, y=3)
        return tf.reshape(tf.reduce_sum(x, axis), [tf.raw_ops.Pow(x=tf.shape(x)[0], y=2)]), tf.raw_ops.Pow(
            x=ODD, y=SMALL
        )

    model = check_graph(tmp_path, function, [tf.TensorSpec([None, None, 2])], [[numbers((3, 3, 2))]])
    assert "Loop" not in model.ops


def test_an_unknown_target_is_named(tmp_path):
    source = save_export(tmp_path, jnp.sin, [numbers(2)])
    done = tensorferry("convert", source, "-o", tmp_path / "m.onnx", env=os.environ | {"TENSORFERRY_TARGET": "plane"})
    assert done.returncode == 1 and "'plane'" in done.stderr
