"""Quantized TFLite models, and TensorFlow's quantization operators."""

import numpy as np
import onnx
import onnxruntime
import pytest
import tensorflow as tf
from harness import assert_same, convert
from operator_claims import converts, converts_each
from tf_models import build_graph, check_graph, spec_of
from tflite_models import (
    RELU,
    RELU6,
    SAME,
    VALID,
    Subgraph,
    check,
    convert_bytes,
    interpret,
    interpreter_of,
    packed,
    random_floats,
    table,
)

floats = random_floats(3)


def levels(dtype, *shape):
    limits = np.iinfo(dtype)
    return ((floats(*shape) + 1) / 2 * (limits.max - limits.min - 2) + limits.min + 1).astype(dtype)


def network(dtype, output_range=6):
    """A convolution, a depthwise one and a dense layer. uint8 has one scale a tensor, the others one a channel."""
    g, unit = Subgraph(), 1 / 256 if dtype == "int16" else 1
    x, scale = g.input([1, 6, 6, 3], dtype, unit / 128, 128 if dtype == "uint8" else 0), unit / 128
    strides = {"strideH": 1, "strideW": 1}
    for name, shape, axis, options in [
        ("CONV_2D", (4, 3, 3, 3), 0, {"options": "Conv2D", **strides, "fusedActivationFunction": RELU6}),
        ("DEPTHWISE_CONV_2D", (1, 3, 3, 8), 3, {"options": "DepthwiseConv2D", **strides, "depthMultiplier": 2}),
        ("FULLY_CONNECTED", (5, 288), 0, {"options": "FullyConnected"}),
    ]:
        if dtype == "uint8":
            scales = np.float32([0.002])
            weights = g.constant(levels("uint8", *shape), scale=scales, zero_point=120)
        else:
            scales = 0.002 + floats(shape[axis]) / 1000
            weights = g.constant(levels("int8", *shape), scale=scales, axis=axis)
        bias = g.constant(
            (floats(shape[axis]) * 999).astype(np.int64 if dtype == "int16" else np.int32), scale=scales * scale
        )
        scale = unit * output_range / 255
        y = g.tensor(None, dtype, scale, {"uint8": 0, "int8": -128, "int16": 0}[dtype])
        g.op(name, [x, weights, bias], [y], **options)
        x = y
    g.graph.outputs.append(x)
    return g


@pytest.mark.parametrize("flags", [[], *(["--opset", str(opset)] for opset in (11, 13, 21, 23, 28))], ids=str)
@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16"])
def test_integer_network(tmp_path, dtype, flags):
    model = check(tmp_path, network(dtype), [[levels(dtype, 1, 6, 6, 3)] for _ in range(3)], *flags, steps=2)
    assert ("opset 21, so" in model.log) == (dtype == "int16" and not flags)


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
@pytest.mark.parametrize("output_range", [6, 9])
def test_onnx_runtime_finds_its_integer_kernels(tmp_path, dtype, output_range):
    model = check(tmp_path, network(dtype, output_range), [[levels(dtype, 1, 6, 6, 3)]], steps=2)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    onnxruntime.InferenceSession(model.path, options)
    fused = [node.op_type for node in onnx.load(tmp_path / "fused.onnx").graph.node]
    assert (fused.count("QLinearConv"), fused.count("QGemm"), model.ops["Clip"]) == (2, 1, output_range > 6)


@pytest.mark.parametrize("flags", [[], ["--opset", "11"]], ids=str)
@pytest.mark.parametrize(("dtype", "bias"), [("int8", np.int32([0, 999])), ("int16", np.int64([0, 2**33]))])
def test_a_channel_with_tiny_weights_keeps_its_precision(tmp_path, dtype, bias, flags):
    g, step, scales = Subgraph(), 1 / np.iinfo(dtype).max, np.float32([1, 1e-6 if dtype == "int16" else 2e-3])
    weights = np.stack([np.zeros((1, 1, 4), np.int8), levels("int8", 1, 1, 4)])
    weights[0, 0, 0, 0] = 127
    inputs = [
        g.input([1, 3, 3, 4], dtype, step),
        g.constant(weights, scale=scales),
        g.constant(bias, scale=scales * step),
    ]
    g.op("CONV_2D", inputs, [g.output(None, dtype, step)], "Conv2D", strideH=1, strideW=1)
    x = levels(dtype, 1, 3, 3, 4) * np.array([0, 1, 1, 1], dtype)
    wanted = np.round((x.astype(np.int64) @ weights[:, 0, 0].T + bias) * scales)
    assert np.abs(convert_bytes(tmp_path, g.pack(), *flags).run(x)[0] - wanted).max() <= 1


def test_dequantize_gives_floats_throughout_and_keeps_the_ranges(tmp_path):
    content, x = network("int8").pack(), levels("int8", 1, 6, 6, 3)
    model = convert_bytes(tmp_path, content, "--dequantize")
    wanted = (interpret(interpreter_of(content), [x])[0].astype(np.float32) + 128) * np.float32(6 / 255)
    assert_same(model.run(x.astype(np.float32) / 128), [wanted], atol=0.06)
    assert model.ops["QuantizeLinear"] == model.ops["DequantizeLinear"] == 0


@pytest.mark.parametrize(
    ("name", "operands", "options"),
    [
        ("RESHAPE", [np.int32([6])], {}),
        ("QUANTIZE", [], {}),
        ("HARD_SWISH", [], {}),
        ("MEAN", [np.int32([1])], {"options": "Reducer"}),
        ("LEAKY_RELU", [], {"options": "LeakyRelu", "alpha": 0.2}),
    ],
)
def test_an_output_with_another_scale(tmp_path, name, operands, options):
    g = Subgraph()
    g.op(name, [g.input([2, 3], "int8", 0.03, 5), *operands], [g.output(None, "int8", 0.02, -7)], **options)
    check(tmp_path, g, [[levels("int8", 2, 3)]], steps=1)


@pytest.mark.parametrize("keep", [False, True])
def test_the_mean_of_an_image_is_a_pool(tmp_path, keep):
    g = Subgraph()
    x = g.input([None, 5, 4, 3], "int8", 0.03, 5)
    g.op("MEAN", [x, np.int32([1, 2])], [g.output(None, "int8", 0.02, -7)], "Reducer", keepDims=keep)
    assert check(tmp_path, g, [[levels("int8", 2, 5, 4, 3)]], steps=1).ops["GlobalAveragePool"] == 1


@pytest.mark.parametrize("flags", [[], ["--opset", "13"], ["--opset", "28"], ["--dequantize"]], ids=str)
@pytest.mark.parametrize(("bits", "block"), [(8, 0), (4, 0), (2, 0), (4, 16)])
def test_weights_alone_are_quantized(tmp_path, bits, block, flags):
    g, integers = Subgraph(), levels("int8", 6, 64) >> (8 - bits)
    scales = (floats(6, 64 // block if block else 1) + 2).astype(np.float16)
    weights = g.tensor([6, 64], f"int{bits}", None if block else scales[:, 0], data=packed(integers, bits))
    if block:
        details = table("BlockwiseQuantization", scales=g.constant(scales), zeroPoints=-1, blockSize=block)
        g.graph.tensors[weights].quantization = table("QuantizationParameters", detailsType=2, details=details)
    g.op("FULLY_CONNECTED", [g.input([None, 64]), weights, None], [g.output()], "FullyConnected")
    g.op("EMBEDDING_LOOKUP", [g.input([None], "int32"), weights], [g.output()])
    real = integers * np.repeat(scales.astype(np.float32), block or 64, 1)
    x, ids = np.float32(floats(3, 64) > 0), np.int32([5, 0, 5])  # The rounding of the input leaves these.
    assert_same(convert_bytes(tmp_path, g.pack(), *flags).run(x, ids), [x @ real.T, real[ids]], atol=1e-3)


@pytest.mark.parametrize("ids", [np.int32(2), np.int32([[2, 0, 1], [1, 1, 3]])], ids=["scalar", "matrix"])
def test_rows_of_a_table_with_a_scale_for_each_column(tmp_path, ids):
    g, integers, scales = Subgraph(), levels("int8", 4, 3), np.float32([0.01, 0.02, 0.05])
    real = g.tensor([4, 3])
    g.op("DEQUANTIZE", [g.constant(integers, scale=scales, axis=1)], [real])
    g.op("GATHER", [real, g.input(ids.shape, "int32")], [g.output()], "Gather")
    check(tmp_path, g, [[ids]])


@pytest.mark.parametrize("flags", [[], ["--dequantize"]], ids=str)
def test_old_files_declare_signed_weights_as_uint8(tmp_path, flags):
    g = Subgraph()

    def weights(*shape):
        return g.constant(levels("int8", *shape).view(np.uint8), scale=0.01)

    x = g.input([1, 2, 2, 8])
    g.op("FULLY_CONNECTED", [x, weights(3, 8), floats(3)], [g.output()], "FullyConnected")
    g.op("CONV_2D", [x, weights(3, 1, 1, 8), floats(3)], [g.output()], "Conv2D", strideH=1, strideW=1)
    g.op("EMBEDDING_LOOKUP", [g.input([2], "int32"), weights(3, 4)], [g.output()])
    inputs = [g.input([1, 8]), weights(3, 8), weights(3, 3), floats(3), g.tensor([1, 3], isVariable=True)]
    g.op("RNN", inputs, [g.output()], "RNN", fusedActivationFunction=RELU)
    check(tmp_path, g, [[np.sign(floats(1, 2, 2, 8)), np.int32([2, 0]), np.sign(floats(1, 8))]], *flags, atol=1e-4)


@pytest.mark.parametrize("dtype", ["float16", "int8"])
def test_stored_weights_stay_small(tmp_path, dtype):
    g, x = Subgraph(), floats(1, 4, 4, 64)
    stored = floats(64, 3, 3, 64).astype(dtype) if dtype == "float16" else levels(dtype, 64, 3, 3, 64)
    weights = g.tensor(stored.shape)
    g.op("DEQUANTIZE", [g.constant(stored, scale=None if dtype == "float16" else 0.01)], [weights])
    g.op("CONV_2D", [g.input(x.shape), weights, floats(64)], [g.output()], "Conv2D", strideH=1, strideW=1)
    assert check(tmp_path, g, [[x]], atol=1e-4).path.stat().st_size < 1.1 * stored.nbytes


X = floats(5, 4, 3) * 3
LOW, HIGH = np.float32([-1.1, 0.3, -2.5]), np.float32([2.3, 1.9, -0.2])


@converts("FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel")
@pytest.mark.parametrize("narrow", [False, True])
@pytest.mark.parametrize("bits", [2, 5, 8, 12, 16])
def test_fake_quant(tmp_path, bits, narrow):
    def model(x, low, high):
        options = {"num_bits": bits, "narrow_range": narrow}
        return [
            tf.quantization.fake_quant_with_min_max_args(x, -1.1, 2.3, **options),
            tf.quantization.fake_quant_with_min_max_vars(x, low[0], high[0], **options),
            tf.quantization.fake_quant_with_min_max_vars(x, 0.0, 0.0, **options),
            tf.quantization.fake_quant_with_min_max_vars_per_channel(x, LOW, HIGH, **options),
            tf.quantization.fake_quant_with_min_max_vars_per_channel(x, low, high, **options),
            tf.quantization.fake_quant_with_min_max_vars_per_channel(X, LOW, HIGH, **options),
        ]

    converted = check_graph(tmp_path, model, [spec_of(X, [0]), spec_of(LOW), spec_of(HIGH)], [(X, LOW, HIGH)])
    assert converted.ops["QuantizeLinear"] == (2 if bits <= 8 else 0)


@pytest.mark.parametrize(("low", "high"), [(-8, 7.9375), (-1, 1), (0, 6), (-0.7, 2.3)])
def test_simulated_quantization_at_and_next_to_ties(tmp_path, low, high):
    def model(x):
        return [
            tf.quantization.fake_quant_with_min_max_args(x, low, high),
            tf.quantization.fake_quant_with_min_max_vars(x, low, high),
            tf.quantization.fake_quant_with_min_max_vars_per_channel(x, [low] * 2, [high] * 2),
            tf.quantization.quantize_and_dequantize_v2(x, 0, high - low, signed_input=False, range_given=True),
        ]

    x = np.float32(np.arange(-256, 256).reshape(-1, 2) * (high - low) / 510)
    check_graph(tmp_path, model, [spec_of(x)], [[x]])


@pytest.mark.parametrize("padding", [SAME, VALID])
@pytest.mark.parametrize(("dtype", "zero_point"), [("int8", 0), ("int8", -40), ("uint8", 99), ("int16", 0)])
def test_an_average_pool_rounds_its_ties_as_tflite_does(tmp_path, dtype, zero_point, padding):
    g, window = Subgraph(), 3 if padding == SAME else 2
    options = {"filterHeight": window, "filterWidth": window, "strideH": 1, "strideW": 1, "padding": padding}
    x, y = g.input([1, 8, 8, 4], dtype, 0.037, zero_point), g.output(None, dtype, 0.037, zero_point)
    g.op("AVERAGE_POOL_2D", [x], [y], "Pool2D", **options)
    check(tmp_path, g, [[levels(dtype, 1, 8, 8, 4)]])


def test_dequantize_flag_leaves_the_clamp_of_a_fake_quant(tmp_path):
    def model(x):
        return tf.quantization.fake_quant_with_min_max_args(x, 0, 2)

    assert check_graph(tmp_path, model, [spec_of(X)], [[X]], "--dequantize", atol=1 / 255).ops == {"Clip": 1}


@converts("QuantizeAndDequantizeV3 QuantizeAndDequantizeV4")
@pytest.mark.parametrize("round_mode", ["HALF_TO_EVEN", "HALF_UP"])
@pytest.mark.parametrize(
    ("bits", "signed", "narrow"),
    [(8, True, False), (8, True, True), (8, False, False), (3, True, False), (11, False, True)],
)
def test_quantize_and_dequantize(tmp_path, bits, signed, narrow, round_mode):
    def model(x):
        options = {"num_bits": bits, "signed_input": signed, "narrow_range": narrow, "round_mode": round_mode}
        results = [
            tf.quantization.quantize_and_dequantize_v2(source, -2.0, 1.3, range_given=given, **options)
            for source in (x, X)
            for given in (False, True)
        ]
        del options["round_mode"]
        options |= {"input_min": LOW, "input_max": np.abs(HIGH), "axis": 2}
        return results + [tf.raw_ops.QuantizeAndDequantizeV3(input=x, range_given=g, **options) for g in (False, True)]

    check_graph(tmp_path, model, [spec_of(X, [0])], [[X]])


@converts("QuantizeV2 Dequantize")
@pytest.mark.parametrize("mode", ["MIN_COMBINED", "MIN_FIRST", "SCALED"])
@pytest.mark.parametrize("dtype", [tf.quint8, tf.qint8, tf.qint16], ids=str)
def test_quantize_then_dequantize(tmp_path, dtype, mode):
    def model(x):
        ranges = [(-2.0, 1.3, None), (0.5, 2.0, None)] + ([] if mode == "MIN_FIRST" else [(LOW, HIGH, 2)])
        quantized = [
            (tf.quantization.quantize(x, low, high, dtype, mode, axis=axis), axis) for low, high, axis in ranges
        ]
        return [[tf.quantization.dequantize(*q, mode, axis=axis), q[1], q[2]] for q, axis in quantized]

    check_graph(tmp_path, model, [spec_of(X, [0])], [[X]], atol=1e-4 if dtype == tf.qint16 else 1e-5)


@pytest.mark.parametrize("mode", ["MIN_COMBINED", "SCALED"])
def test_a_narrow_range_and_one_below_the_least_width(tmp_path, mode):
    def model(x):
        narrow = tf.quantization.quantize(x, -2.0, 1.3, tf.qint8, mode, narrow_range=True)
        widened = tf.quantization.quantize(x / 9, 0.0, 0.1, tf.qint8, mode, ensure_minimum_range=0.25)
        lopsided = tf.quantization.dequantize(narrow.output, -2.0, 1.3, mode, narrow_range=True)
        return lopsided, tf.quantization.dequantize(*widened, mode)

    check_graph(tmp_path, model, [spec_of(X, [0])], [[X]])


@converts("UniformQuantize UniformDequantize")
def test_uniform_quantization(tmp_path):
    def model(x):
        options = {"scales": np.abs(HIGH) / 50, "zero_points": [3, 0, -9], "quantization_axis": 2}
        options |= {"quantization_min_val": -127, "quantization_max_val": 127}
        integers = tf.raw_ops.UniformQuantize(input=x, Tout=tf.qint8, **options)
        return tf.raw_ops.UniformDequantize(input=integers, Tout=tf.float32, **options)

    check_graph(tmp_path, model, [spec_of(X, [0])], [[X]])


@converts_each("QuantizeAndDequantize QuantizeAndDequantizeV2")
@pytest.mark.parametrize("given", [False, True])
def test_the_earlier_forms_of_quantize_and_dequantize(tmp_path, op, given):
    def model(x):
        return tf.raw_ops.QuantizeAndDequantizeV2(input=x, input_min=-2.0, input_max=1.3, num_bits=5, range_given=given)

    graph_def = build_graph(model, [spec_of(X, [0])])[0].as_graph_def()
    if op == "QuantizeAndDequantize":  # TensorFlow no longer builds this one, which has its range in attributes.
        node = next(node for node in graph_def.node if node.op.startswith(op))
        node.op, node.attr["input_min"].f, node.attr["input_max"].f = op, -2.0, 1.3
        del node.input[1:], node.attr["axis"], node.attr["narrow_range"], node.attr["round_mode"]
    (tmp_path / "m.pb").write_bytes(graph_def.SerializeToString())
    assert_same(convert(tmp_path / "m.pb", "--outputs", "y0").run(X), [model(X).numpy()])
