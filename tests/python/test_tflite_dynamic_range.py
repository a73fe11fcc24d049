"""Layers with quantized weights on float inputs, which they round, and weights in blocks."""

import numpy as np
import pytest
from flatbuffers import flexbuffers
from harness import Refused, assert_same
from onnx.reference import ReferenceEvaluator
from tflite_models import (
    NONE,
    RELU,
    RELU_N1_TO_1,
    TANH,
    Subgraph,
    add_field,
    check,
    convert_bytes,
    packed,
    random_floats,
    table,
)

BLOCK_SHAPE, QUANT_SPEC = 3, 5  # LiteRT's slots, which TensorFlow's schema lacks.


@pytest.fixture
def floats():
    return random_floats(5)


def weights_of(g, floats, *shape, axis=None, bits=8):
    integers = np.int8(floats(*shape) * (2 ** (bits - 1) - 1))
    scale = (1 if axis is None else 2 + floats(shape[axis])) / 2**bits
    return g.tensor(shape, f"int{bits}", scale, axis=axis or 0, data=packed(integers, bits))


def rows(floats, *shape):
    """Each has a range of its own, and the last is all zeros."""
    x = floats(4, *shape)
    return np.stack([x[0], x[1] * 9 + 3, np.abs(x[2]) / 50, x[3] * 0])


@pytest.mark.parametrize("flags", [[], ["--opset", "11"], ["--opset", "28"]], ids=str)
@pytest.mark.parametrize("asymmetric", [False, True])
def test_dense_layers(tmp_path, floats, asymmetric, flags):
    g, options = Subgraph(), {"asymmetricQuantizeInputs": asymmetric}
    x = g.input([None, 2, 32])
    for units, axis, bits, more in [
        (6, None, 8, {"fusedActivationFunction": TANH}),
        (6, 0, 8, {"keepNumDims": True}),
        (6, 0, 4, {"fusedActivationFunction": RELU}),
        (2, 0, 4, {}),
    ]:
        inputs = [x, weights_of(g, floats, units, 32, axis=axis, bits=bits), floats(units)]
        g.op("FULLY_CONNECTED", inputs, [g.output()], "FullyConnected", **options, **more)
    g.op("BATCH_MATMUL", [x, weights_of(g, floats, 32, 5)], [g.output()], "BatchMatMul", **options)
    g.op("BATCH_MATMUL", [x, weights_of(g, floats, 5, 2)], [g.output()], "BatchMatMul", adjX=True, adjY=True, **options)
    ties = np.resize(np.float32([127, -128 if asymmetric else 0, 0.5, 1.5, -0.5, -2.5]), (4, 2, 32))
    check(tmp_path, g, [[rows(floats, 2, 32)], [ties]], *flags, atol=1e-4)


def test_convolutions(tmp_path, floats):
    g, strides = Subgraph(), {"strideH": 1, "strideW": 1}
    x = g.input([4, 5, 5, 4])
    for channels, axis in [(4, None), (4, 0), (2, 0)]:
        inputs = [x, weights_of(g, floats, 6, 3, 3, channels, axis=axis), floats(6)]
        g.op("CONV_2D", inputs, [g.output()], "Conv2D", **strides)
    inputs = [x, weights_of(g, floats, 1, 3, 3, 4, axis=3), floats(4)]
    g.op("DEPTHWISE_CONV_2D", inputs, [g.output()], "DepthwiseConv2D", depthMultiplier=1, **strides)
    inputs = [np.int32([4, 5, 5, 2]), weights_of(g, floats, 2, 3, 3, 4, axis=0), x, floats(2)]
    g.op("TRANSPOSE_CONV", inputs, [g.output()], "TransposeConv", **strides)
    check(tmp_path, g, [[rows(floats, 5, 5, 4)]], atol=1e-4)


@pytest.mark.parametrize("asymmetric", [False, True])
def test_recurrent_layers(tmp_path, floats, asymmetric):
    def state(*shape):
        return g.tensor(shape, isVariable=True)

    def weights(*shape, count=1):
        return [weights_of(g, floats, *shape) for _ in range(count)]

    g, options = Subgraph(), {"asymmetricQuantizeInputs": asymmetric, "fusedActivationFunction": TANH}
    x, step = g.input([4, 3, 8]), g.input([4, 8])
    inputs = [x, *weights(6, 8, count=4), *weights(6, 5, count=4), *[None] * 3, *floats(4, 6), *weights(5, 6), None]
    inputs += [state(4, 5), state(4, 6)]
    g.op("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, [g.output()], "UnidirectionalSequenceLSTM", **options)
    inputs = [x, *weights(6, 8), *weights(6, 6), floats(6), state(4, 6)]
    g.op("UNIDIRECTIONAL_SEQUENCE_RNN", inputs, [g.output()], "SequenceRNN", **options)
    g.op(
        "SVDF", [step, *weights(6, 8), *weights(6, 3), floats(3), state(4, 18)], [g.output()], "SVDF", rank=2, **options
    )
    check(tmp_path, g, [[rows(floats, 3, 8), rows(floats, 8)] for _ in range(2)])


def blockwise_weights(g, integers, bits, block, scales, zero_points):
    """The tensor, and its real values."""
    weights = g.tensor(integers.shape, f"int{bits}", data=packed(integers, bits))
    given = -1 if zero_points is None else g.constant(zero_points)
    details = table("BlockwiseQuantization", scales=g.constant(scales), zeroPoints=given, blockSize=2)
    add_field(details, BLOCK_SHAPE, np.int32(block))
    g.graph.tensors[weights].quantization = table("QuantizationParameters", detailsType=2, details=details)
    grid = np.ix_(*(np.arange(size) // length for size, length in zip(integers.shape, block, strict=True)))
    zero_points = np.broadcast_to(np.float32(0 if zero_points is None else zero_points), scales.shape)
    return weights, (integers - zero_points[grid]) * scales[grid]


@pytest.mark.parametrize("flags", [[], ["--opset", "13"], ["--dequantize"]], ids=str)
@pytest.mark.parametrize(
    ("bits", "block", "zero_points"),
    [(4, (4, 1), None), (8, (2, 4), "whole"), (2, (1, 5), "one half"), (4, (5, 3), "fractions"), (4, (1, 5), "whole")],
)
def test_blocks_of_any_shape(tmp_path, floats, bits, block, zero_points, flags):
    g, grid = Subgraph(), (-(-8 // block[0]), -(-12 // block[1]))
    choices = {"whole": np.int8(floats(*grid) * 3), "one half": np.float32([[-0.5]]), "fractions": floats(*grid)}
    integers = np.int8(floats(8, 12) * 127) >> (8 - bits)
    weights, real = blockwise_weights(g, integers, bits, block, floats(*grid) + 2, choices.get(zero_points))
    g.op("DEQUANTIZE", [weights], [g.output()])
    g.op("FULLY_CONNECTED", [g.input([3, 12]), weights, None], [g.output()], "FullyConnected")
    g.op("EMBEDDING_LOOKUP", [g.input([2], "int32"), weights], [g.output()])
    x, ids = floats(3, 12), np.int32([7, 2])
    step = np.abs(x).max(1, keepdims=True) / 127
    seen = x if "--dequantize" in flags else np.round(x / step) * step
    assert_same(convert_bytes(tmp_path, g.pack(), *flags).run(x, ids), [real, seen @ real.T, real[ids]], atol=1e-3)


def dense_with_spec(integers, scales, **spec):
    g = Subgraph()
    weights = g.tensor(integers.shape, "int2", scales, data=packed(integers, 2))
    g.op("FULLY_CONNECTED", [g.input([None, 64]), weights, None], [g.output()], "FullyConnected")
    add_field(g.graph.operators[0].builtinOptions, QUANT_SPEC, np.frombuffer(flexbuffers.Dumps(spec), np.uint8))
    return g.pack()


@pytest.mark.parametrize(("name", "shift", "dilation"), [("int2", 0, 0.0), ("cint2", 0.5, 1.5)])
def test_a_quant_spec_rounds_blocks_to_four_bits(tmp_path, floats, name, shift, dilation):
    integers, scales, x = np.int8(floats(5, 64) * 127) >> 6, floats(5) + 2, rows(floats, 64)
    x[0, :4] = [7, 0.5, 1.5, -2.5]
    blocks = x.reshape(-1, 32)
    step = 2 ** np.ceil(np.log2(np.abs(blocks).max(1, keepdims=True).clip(1e-9) / (7 + dilation)))
    seen = (np.round(blocks / step).clip(-8, 7) * step).reshape(x.shape)
    content = dense_with_spec(integers, scales, spec=f"{name}_fp32_int4_e8m0_drq", act_dilation=dilation)
    assert_same(convert_bytes(tmp_path, content).run(x), [np.float32(seen @ (integers + shift).T * scales)], atol=1e-4)


@pytest.mark.parametrize(
    ("spec", "message"),
    [({"spec": "int3"}, "quant_spec 'int3'"), ({"spec": "int2_fp32_int4_e8m0_drq", "bias": [1]}, "entry 'bias'")],
)
def test_an_unknown_quant_spec_is_refused(tmp_path, spec, message):
    with pytest.raises(Refused, match=message):
        convert_bytes(tmp_path, dense_with_spec(np.zeros((2, 64)), [1, 1], act_dilation=0, **spec))


def test_a_block_of_zeros_stays_zero_in_float16(tmp_path):
    content = dense_with_spec(np.ones((2, 64)), [1, 1], spec="int2_fp32_int4_e8m0_drq", act_dilation=0)
    model, x = convert_bytes(tmp_path, content, "--fp16"), np.float32([[0] * 32 + [1] * 32])
    assert_same(ReferenceEvaluator(model.model).run(None, {model.inputs[0]: x}), [np.float32([[32, 32]])])


@pytest.mark.parametrize(
    "flags", [[], ["--opset", "11"], ["--opset", "28"], ["--target", "tvm"], ["--no-optimize"]], ids=str
)
@pytest.mark.parametrize("batch", [1, None])
@pytest.mark.parametrize("activation", [NONE, RELU, RELU_N1_TO_1])
def test_layers_behind_other_layers(tmp_path, floats, activation, batch, flags):
    """Their rounding is spelt in fewer passes, which differ for one row and for numbers from 0 up."""
    g, options = Subgraph(), {"strideH": 1, "strideW": 1, "fusedActivationFunction": activation}
    x, hidden, flat = g.input([batch, 3, 3, 4]), g.tensor(), g.tensor()
    g.op("CONV_2D", [x, floats(4, 1, 1, 4), floats(4)], [hidden], "Conv2D", **options)
    for axis in (None, 0):
        inputs = [hidden, weights_of(g, floats, 6, 3, 3, 4, axis=axis), floats(6)]
        g.op("CONV_2D", inputs, [g.output()], "Conv2D", **options)
    g.op("FULLY_CONNECTED", [x, floats(16, 36), None], [flat], "FullyConnected", fusedActivationFunction=activation)
    for asymmetric in (False, True):
        inputs = [flat, weights_of(g, floats, 6, 16, axis=0), floats(6)]
        g.op("FULLY_CONNECTED", inputs, [g.output()], "FullyConnected", asymmetricQuantizeInputs=asymmetric)
    x = rows(floats, 3, 3, 4)
    check(tmp_path, g, [[x[:1]], [x[3:]]] if batch else [[x]], *flags, atol=1e-4)
