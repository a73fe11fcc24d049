"""Quantized layers reach ONNX Runtime's fast integer kernels, and give their source's results on any processor."""

import collections
import itertools
import platform

import numpy as np
import onnx
import onnxruntime
import pytest
from harness import assert_same, convert, run_without_vnni
from onnx.reference import ReferenceEvaluator
from onnx_models import parse, save
from tflite_models import SAME, VALID, Subgraph, check

RANDOM = np.random.default_rng(0)
STEP = {"dtype": "int8", "scale": 0.02, "zero_point": -7}


def levels(*shape, low=-127):
    return RANDOM.integers(low, 128, shape).astype(np.int8)


def kernels_of(model):
    """The operators that a default session runs."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.optimized_model_filepath = f"{model.path}.fused.onnx"
    onnxruntime.InferenceSession(model.path, options)
    return collections.Counter(node.op_type for node in onnx.load(options.optimized_model_filepath).graph.node)


def filter_and_bias(g, *shape):
    scales = RANDOM.uniform(1, 2, shape[0]) / np.sqrt(np.prod(shape[1:])) / 200
    bias = RANDOM.integers(-999, 999, shape[0], np.int32)
    return g.constant(levels(*shape), scale=scales), g.constant(bias, scale=scales * STEP["scale"])


def convolve(g, x, y, *shape, stride=1, **options):
    g.op("CONV_2D", [x, *filter_and_bias(g, *shape)], [y], "Conv2D", strideH=stride, strideW=stride, **options)
    return y


@pytest.mark.parametrize(
    ("shape", "stride", "options", "is_widened"),
    [
        ((16, 3, 3, 3), 2, {"padding": SAME}, True),
        ((8, 7, 7, 3), 2, {"padding": SAME}, True),
        ((32, 3, 3, 2), 1, {"padding": SAME, "dilationWFactor": 2, "dilationHFactor": 3}, True),
        ((4, 1, 1, 32), 1, {"padding": VALID}, True),
        ((16, 2, 5, 3), 1, {"padding": VALID}, True),
        ((16, 3, 3, 3), 1, {"padding": VALID}, False),
    ],
)
def test_a_layer_with_few_channels_runs_on_wide_pixels(tmp_path, shape, stride, options, is_widened):
    g = Subgraph()
    convolve(g, g.input([None, 65, 64, shape[3]], **STEP), g.output(**STEP), *shape, stride=stride, **options)
    model = check(tmp_path, g, [[levels(2, 65, 64, shape[3])]], steps=1)
    kernels = kernels_of(model)
    assert (kernels["QLinearConv"], kernels["Transpose"], model.ops["Reshape"] > 0) == (1, 0, is_widened)


@pytest.mark.parametrize(
    ("window", "strides", "padding", "size"),
    [
        ((2, 2), (2, 2), VALID, (10, 12)),
        ((3, 3), (2, 2), SAME, (10, 12)),
        ((4, 4), (2, 2), SAME, (10, 12)),
        ((4, 3), (2, 1), VALID, (12, 8)),
        ((5, 3), (2, 3), SAME, (10, 18)),
    ],
)
def test_a_transposed_convolution_runs_on_integers(tmp_path, window, strides, padding, size):
    g = Subgraph()
    x, (weights, bias) = g.input([2, 5, 6, 4], **STEP), filter_and_bias(g, 3, *window, 4)
    options = {"strideH": strides[0], "strideW": strides[1], "padding": padding}
    g.op("TRANSPOSE_CONV", [np.int32([2, *size, 3]), weights, x, bias], [g.output(**STEP)], "TransposeConv", **options)
    kernels = kernels_of(check(tmp_path, g, [[levels(2, 5, 6, 4)]], steps=1))
    assert (kernels["QLinearConv"], kernels["DequantizeLinear"]) == (1, 0)


def test_a_residual_block_stays_on_integers(tmp_path):
    def applied(name, *inputs, options=None, **fields):
        y = g.tensor(**STEP)
        g.op(name, inputs, [y], options, **fields)
        return y

    g, border = Subgraph(), np.int32([[0, 0], [1, 1], [1, 1], [0, 0]])
    x = g.input([1, 32, 32, 16], **STEP)
    inner = convolve(g, applied("PAD", x, border), g.tensor(**STEP), 16, 3, 3, 16, padding=VALID)
    window = {"filterHeight": 3, "filterWidth": 3, "strideH": 1, "strideW": 1, "padding": VALID}
    pooled = applied("MAX_POOL_2D", applied("PAD", applied("ADD", x, inner), border), options="Pool2D", **window)
    joined = applied("CONCATENATION", pooled, x, options="Concatenation", axis=3)
    convolve(g, joined, g.output(**STEP), 16, 3, 3, 32)
    kernels = kernels_of(check(tmp_path, g, [[levels(1, 32, 32, 16)]], steps=2))
    assert (kernels["QLinearConv"], kernels["Pad"]) == (2, 1)
    assert not kernels.keys() & {"DequantizeLinear", "QuantizeLinear", "Transpose", "If"}


def test_upsampling_copies_whole_pixels(tmp_path):
    g = Subgraph()
    small = convolve(g, g.input([None, 4, 5, 16], **STEP), g.tensor(**STEP), 16, 1, 1, 16)
    large = g.tensor(**STEP)
    g.op("RESIZE_NEAREST_NEIGHBOR", [small, np.int32([8, 15])], [large], "ResizeNearestNeighbor", halfPixelCenters=True)
    convolve(g, large, g.output(**STEP), 16, 3, 3, 16)
    kernels = kernels_of(check(tmp_path, g, [[levels(2, 4, 5, 16)]], steps=2))
    assert not kernels.keys() & {"DequantizeLinear", "QuantizeLinear", "Transpose", "Resize"}


# Large enough for the choice of weights, and with pairs of products that overflow 16 bits.
WEIGHTS = levels(64, 64, low=100) * np.int8([1, -1] * 32)
CONSTANTS = {
    "matrix": WEIGHTS,
    "filter": WEIGHTS.T.reshape(64, 64, 1, 1),
    "fine": np.float32(2**-6),
    "steps": np.float32([2**-6, 2**-7] * 32),
    "wide": np.float32(4),
    "zero": np.int8(0),
    "zeros": np.zeros(64, np.int8),
    "image": np.int64([1, 64, 32, 32]),
}
DEQUANTIZED = "d = DequantizeLinear(x, fine, zero)"
ROUNDED = "y = QuantizeLinear(p, wide, zero)"
LAYERS = {
    "QLinearConv": f"i = Reshape(x, image)  d = DequantizeLinear(i, fine, zero)"
    f"  w = DequantizeLinear<axis=0>(filter, steps, zeros)  p = Conv(d, w)  {ROUNDED}",
    "QLinearMatMul": "y = QLinearMatMul(x, fine, zero, matrix, fine, zero, wide, zero)",
    "MatMulIntegerToFloat": f"{DEQUANTIZED}  w = DequantizeLinear<axis=1>(matrix, steps, zeros)  y = MatMul(d, w)",
    "QGemm": f"{DEQUANTIZED}  w = DequantizeLinear(matrix, fine, zero)  p = Gemm<transB=1>(d, w)  {ROUNDED}",
    "MatMulInteger": "a = Cast<to=6>(x)  w = Cast<to=6>(matrix)  y = MatMul(a, w)",
}
OPSETS = ["13", "18", "21"]
X = levels(1024, 64, low=60)


def converted_layer(folder, kernel, *flags):
    model = onnx.shape_inference.infer_shapes(
        parse(f"g (int8[1024,64] x) => (y) {{ {LAYERS[kernel]} }}", 21, **CONSTANTS)
    )
    return convert(save(model, folder), *flags), ReferenceEvaluator(model).run(None, {"x": X})[0]


@pytest.mark.parametrize("opset", OPSETS)
@pytest.mark.parametrize("kernel", LAYERS)
def test_the_choice_of_weights_is_made_on_loading(tmp_path, kernel, opset):
    model, wanted = converted_layer(tmp_path, kernel, "--opset", opset)
    assert_same(model.run(X)[0], wanted)
    kernels = kernels_of(model)
    assert (model.ops["If"], kernels["If"], kernels[kernel], kernels["DequantizeLinear"]) == (1, 0, 1, 0)
    assert model.path.stat().st_size < 2 * WEIGHTS.nbytes


def test_no_optimize_leaves_out_the_choice(tmp_path):
    model, wanted = converted_layer(tmp_path, "QLinearConv", "--no-optimize")
    assert_same(model.run(X)[0], wanted)
    assert model.ops["If"] == 0


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 has these kernels")
def test_the_choice_avoids_saturating_without_vnni(tmp_path):
    wanted = {}
    for kernel, opset in itertools.product(LAYERS, OPSETS):
        (folder := tmp_path / f"{kernel}{opset}").mkdir()
        model, wanted[model.path] = converted_layer(folder, kernel, "--opset", opset)
    assert_same(run_without_vnni(tmp_path, list(wanted), X), list(wanted.values()))
