"""TFLite's builtin and custom operators, against its interpreter."""

import numpy as np
import pytest
from flatbuffers import flexbuffers
from harness import Refused, assert_same
from operator_claims import converts, converts_each
from tflite_models import (
    RELU,
    RELU6,
    RELU_N1_TO_1,
    SAME,
    VALID,
    Subgraph,
    check,
    convert_bytes,
    interpret,
    interpreter_of,
    random_floats,
)

floats = random_floats(0)


def ints(*values):
    return np.array(values, np.int32)


class Fed:
    """An operand that is an input of the model."""

    def __init__(self, array):
        self.array = np.asarray(array)


IMAGE, MATRIX, VOLUME = Fed(floats(2, 7, 6, 4)), Fed(floats(3, 4) * 3), Fed(floats(1, 5, 4, 6, 2))
POSITIVE, MASK = Fed(abs(MATRIX.array) + 0.1), Fed([[True, False, True], [False, False, False], [True, True, True]])
STRIDES = {"strideH": 2, "strideW": 1}
POOL = {"options": "Pool2D", "filterHeight": 3, "filterWidth": 2, **STRIDES}
CONV_3D = {"options": "Conv3D", "strideD": 2, "strideH": 1, "strideW": 3}
F, I, B = "float32", "int32", "bool"  # noqa: E741
BOXES = np.float32([[0, 0, 1, 1], [0, 0.1, 1, 1.1], [0, 2, 1, 3], [5, 5, 6, 6]])
SELECTION = [
    Fed(BOXES),
    Fed(np.float32([0.9, 0.8, 0.7, 0.1])),
    np.array(2, np.int32),
    *map(np.asarray, np.float32([0.5, 0.2])),
]
SPARSE_IDS = [
    Fed(ints(1, 3, 0)),
    Fed(ints([0, 0], [2, 0], [2, 1])),
    ints(3, 2),
    Fed(np.float32([1, 2, 4])),
    floats(4, 2, 3),
]
UNARY = "ABS CEIL COS ELU EXP FLOOR HARD_SWISH LOGISTIC LOG_SOFTMAX NEG"
UNARY += " RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 ROUND SIGN SIN SQUARE TANH MATRIX_DIAG ZEROS_LIKE"
BINARY = "ADD_N ATAN2 FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM SQUARED_DIFFERENCE"
COMPARISONS = "EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL"
REDUCTIONS = "MEAN SUM REDUCE_MAX REDUCE_MIN"

# The operator, its operands, the types of its results, and its options.
CASES = [
    *((name, [MATRIX], [F], {}) for name in UNARY.split()),
    *((name, [MATRIX, Fed(floats(3, 4))], [F], {}) for name in BINARY.split()),
    *((name, [POSITIVE], [F], {}) for name in ["LOG", "RSQRT", "SQRT"]),
    *((name, [MASK, Fed([True, True, False])], [B], {}) for name in ["LOGICAL_AND", "LOGICAL_OR"]),
    *((name, [MASK, ints(1)], [B], {"options": "Reducer"}) for name in ["REDUCE_ALL", "REDUCE_ANY"]),
    *((name, [MATRIX, floats(4)], [B], {}) for name in COMPARISONS.split()),
    *((name, [IMAGE, ints(1, -3, 2)], [F], {"options": "Reducer", "keepDims": True}) for name in REDUCTIONS.split()),
    *(
        (f"UNSORTED_SEGMENT_{name}", [MATRIX, Fed(ints(2, 0, 2)), ints(4)], [F], {})
        for name in ["MAX", "MIN", "PROD", "SUM"]
    ),
    *(
        (name, [IMAGE], [F], {**POOL, "padding": padding})
        for name in ["AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D"]
        for padding in [SAME, VALID]
    ),
    *(
        ("EMBEDDING_LOOKUP_SPARSE", SPARSE_IDS, [F], {"options": "EmbeddingLookupSparse", "combiner": c})
        for c in range(3)
    ),
    ("ADD", [MATRIX, floats(4)], [F], {"options": "Add", "fusedActivationFunction": RELU_N1_TO_1}),
    ("ARG_MAX", [IMAGE, ints(-2)], [I], {"options": "ArgMax", "outputType": 2}),
    ("ARG_MIN", [IMAGE, ints(1)], ["int64"], {"options": "ArgMin", "outputType": 4}),
    ("BATCH_MATMUL", [IMAGE, floats(5, 6)], [F], {"options": "BatchMatMul", "adjX": True, "adjY": True}),
    ("BATCH_MATMUL", [Fed(np.int8([[120, -90]])), Fed(np.int8([[100], [-7]]))], [I], {"options": "BatchMatMul"}),
    ("BATCH_TO_SPACE_ND", [IMAGE, ints(1, 2), ints([0, 1], [2, 1])], [F], {}),
    ("BITCAST", [MATRIX], [I], {}),
    ("BITWISE_XOR", [Fed(ints(5, -3)), ints(6)], [I], {}),
    ("BROADCAST_ARGS", [Fed(ints(3, 1)), Fed(ints(2, 1, 4))], [I], {}),
    ("BROADCAST_TO", [MATRIX, ints(2, 3, 4)], [F], {}),
    ("BUCKETIZE", [MATRIX], [I], {"options": "Bucketize", "boundaries": [-1, 0, 0.5]}),
    ("CONV_2D", [IMAGE, floats(6, 3, 2, 2), floats(6)], [F], {"options": "Conv2D", **STRIDES, "dilationWFactor": 2}),
    ("CONV_3D", [VOLUME, floats(2, 3, 2, 2, 3), floats(3)], [F], {**CONV_3D, "fusedActivationFunction": RELU}),
    ("CONV_3D_TRANSPOSE", [ints(1, 10, 4, 17, 3), floats(3, 2, 3, 3, 2), VOLUME, floats(3)], [F], CONV_3D),
    ("CUMSUM", [MATRIX, ints(1)], [F], {"options": "Cumsum", "exclusive": True}),
    ("DEPTHWISE_CONV_2D", [IMAGE, floats(1, 2, 3, 8), floats(8)], [F], {"options": "DepthwiseConv2D", **STRIDES}),
    ("DEPTH_TO_SPACE", [Fed(floats(1, 2, 3, 8))], [F], {"options": "DepthToSpace", "blockSize": 2}),
    ("DILATE", [MATRIX, ints(2, 3), np.array(7, np.float32)], [F], {}),
    ("DIV", [Fed(np.float32([1, -1, 3])), Fed(np.float32([0, 0, 2]))], [F], {"options": "Div"}),
    ("DIV", [Fed(ints(7, -7)), ints(2)], [I], {"options": "Div"}),
    ("DYNAMIC_UPDATE_SLICE", [IMAGE, Fed(floats(2, 3, 2, 4)), Fed(ints(1, 9, -1, 0))], [F], {}),
    ("EMBEDDING_LOOKUP", [Fed(ints(2, 0, 2)), floats(3, 2, 2)], [F], {}),
    ("EXPAND_DIMS", [MATRIX, ints(-2)], [F], {}),
    ("FAKE_QUANT", [MATRIX], [F], {"options": "FakeQuant", "min": -1, "max": 2.5, "numBits": 5}),
    ("FILL", [Fed(ints(2, 3)), Fed(np.float32(7))], [F], {}),
    ("FULLY_CONNECTED", [IMAGE, floats(5, 12), floats(5)], [F], {"options": "FullyConnected"}),
    ("FULLY_CONNECTED", [IMAGE, Fed(floats(5, 4)), None], [F], {"options": "FullyConnected", "keepNumDims": True}),
    ("GATHER", [IMAGE, Fed(ints([1, 0], [5, 2]))], [F], {"options": "Gather", "axis": 2, "batchDims": 1}),
    ("GATHER_ND", [IMAGE, Fed(ints([1, 6], [0, 2]))], [F], {}),
    ("GELU", [MATRIX], [F], {"options": "Gelu", "approximate": True}),
    ("HASHTABLE_LOOKUP", [Fed(ints(7, 3, -2)), ints(-2, 5, 7), floats(3, 2)], [F, "uint8"], {}),
    ("L2_NORMALIZATION", [Fed(np.float32([[3, 4], [0, 0], [1e-7, 0]]))], [F], {"options": "L2Norm"}),
    ("LEAKY_RELU", [MATRIX], [F], {"options": "LeakyRelu", "alpha": 0.3}),
    (
        "LOCAL_RESPONSE_NORMALIZATION",
        [IMAGE],
        [F],
        {"options": "LocalResponseNormalization", "radius": 1, "bias": 2, "alpha": 0.5, "beta": 0.7},
    ),
    ("LOGICAL_NOT", [MASK], [B], {}),
    ("MATRIX_SET_DIAG", [MATRIX, Fed(floats(3))], [F], {}),
    ("MIRROR_PAD", [MATRIX, ints([1, 2], [0, 3])], [F], {"options": "MirrorPad", "mode": 1}),
    ("NON_MAX_SUPPRESSION_V4", SELECTION, [I, I], {}),
    ("NON_MAX_SUPPRESSION_V5", [*SELECTION, np.array(0, np.float32)], [I, F, I], {}),
    (
        "ONE_HOT",
        [Fed(ints(0, 2, -1)), ints(3), np.float32([5]), np.float32([1])],
        [F],
        {"options": "OneHot", "axis": 0},
    ),
    ("PACK", [MATRIX, POSITIVE], [F], {"options": "Pack", "valuesCount": 2, "axis": -2}),
    ("PADV2", [MATRIX, ints([1, 0], [0, 2]), np.float32([3])], [F], {}),
    ("POW", [POSITIVE, MATRIX], [F], {}),
    ("PRELU", [IMAGE, floats(1, 1, 4)], [F], {}),
    ("RANGE", [Fed(np.int32(9)), Fed(np.int32(-2)), Fed(np.int32(-3))], [I], {}),
    ("RANK", [IMAGE], [I], {}),
    ("REDUCE_PROD", [POSITIVE, ints(1, -1)], [F], {"options": "Reducer", "keepDims": True}),
    (
        "REDUCE_WINDOW",
        [MATRIX, np.array(2, np.float32), *np.int64([[2, 2], [1, 2], [2, 1]])],
        [F],
        {"options": "ReduceWindow", "reduceFunction": 1},
    ),
    ("RESHAPE", [MATRIX], [F], {"options": "Reshape", "newShape": [2, -1]}),
    ("RESHAPE", [Fed(floats(1, 1))], [F], {"options": "Reshape", "newShape": [0]}),
    ("RESIZE_BILINEAR", [IMAGE, ints(10, 4)], [F], {"options": "ResizeBilinear", "halfPixelCenters": True}),
    ("RESIZE_NEAREST_NEIGHBOR", [IMAGE, ints(10, 4)], [F], {"options": "ResizeNearestNeighbor", "alignCorners": True}),
    ("REVERSE_SEQUENCE", [MATRIX, Fed(ints(1, 4, 2))], [F], {"options": "ReverseSequence", "seqDim": 1}),
    ("REVERSE_V2", [IMAGE, ints(1, 2)], [F], {}),
    ("RIGHT_SHIFT", [Fed(ints(-9, 9)), ints(2)], [I], {}),
    ("SCATTER_ND", [Fed(ints([4], [0], [4])), MATRIX, ints(5, 4)], [F], {}),
    ("SEGMENT_SUM", [MATRIX, Fed(ints(0, 0, 1))], [F], {}),
    ("SELECT", [Fed([True, False, True]), MATRIX, floats(3, 4)], [F], {}),
    ("SELECT_V2", [Fed([True, False, False, True]), MATRIX, floats(3, 1)], [F], {}),
    ("SHAPE", [IMAGE], ["int64"], {"options": "Shape", "outType": 4}),
    ("SLICE", [IMAGE, ints(1, 2, 0, 1), ints(1, -1, 3, 2)], [F], {}),
    ("SOFTMAX", [MATRIX], [F], {"options": "Softmax", "beta": 0.3}),
    ("SPACE_TO_BATCH_ND", [IMAGE, ints(2, 3), ints([1, 0], [1, 2])], [F], {}),
    ("SPACE_TO_DEPTH", [Fed(floats(1, 4, 6, 2))], [F], {"options": "SpaceToDepth", "blockSize": 2}),
    ("SPARSE_TO_DENSE", [Fed(ints([0, 1], [2, 0])), ints(3, 2), Fed(floats(2)), np.float32([5])], [F], {}),
    ("SPLIT", [ints(-2), IMAGE], [F, F, F], {"options": "Split", "numSplits": 3}),
    ("SPLIT_V", [MATRIX, ints(1, -1), ints(1)], [F, F], {"options": "SplitV", "numSplits": 2}),
    ("SQUEEZE", [Fed(floats(1, 3, 1, 2))], [F], {"options": "Squeeze", "squeezeDims": [-2]}),
    ("STRIDED_SLICE", [MATRIX, ints(1, 1), ints(2, 2), ints(1, 1)], [F], {"options": "StridedSlice", "offset": True}),
    ("SUB", [Fed(ints(9, -3, 4)), ints(1)], [I], {"options": "Sub", "fusedActivationFunction": RELU6}),
    ("TILE", [MATRIX, ints(2, 3)], [F], {}),
    ("TOPK_V2", [MATRIX, ints(2)], [F, "int16"], {}),
    ("TRANSPOSE", [IMAGE, ints(2, 0, 3, 1)], [F], {}),
    (
        "TRANSPOSE_CONV",
        [ints(2, 13, 6, 3), floats(3, 3, 2, 4), IMAGE, floats(3)],
        [F],
        {"options": "TransposeConv", **STRIDES, "fusedActivationFunction": RELU},
    ),
    ("UNIQUE", [Fed(ints(4, 1, 4, 2))], [I, I], {"options": "Unique"}),
    ("UNPACK", [VOLUME], [F, F], {"options": "Unpack", "num": 2, "axis": -1}),
    ("WHERE", [Fed([[True, False], [True, True]])], ["int64"], {}),
]


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize(("name", "operands", "results", "options"), CASES, ids=[case[0] for case in CASES])
def test_builtin(tmp_path, name, operands, results, options, dynamic):
    def declare(x):
        unknown = x.array.ndim - 1 if dynamic else 0
        return g.input([None] * unknown + list(x.array.shape[unknown:]), x.array.dtype.name)

    g = Subgraph()
    g.op(
        name,
        [declare(x) if isinstance(x, Fed) else x for x in operands],
        [g.output(dtype=d) for d in results],
        **options,
    )
    check(tmp_path, g, [[x.array for x in operands if isinstance(x, Fed)]])


@converts("RFFT2D REAL IMAG COMPLEX_ABS")
def test_the_parts_of_a_spectrum(tmp_path):
    g = Subgraph()
    spectrum = g.tensor(None, "complex64")
    g.op("RFFT2D", [g.input([None, 5, 6]), ints(4, 8)], [spectrum])
    for part in ("REAL", "IMAG", "COMPLEX_ABS"):
        g.op(part, [spectrum], [g.output()])
    check(tmp_path, g, [[floats(2, 5, 6)]])


@converts_each("RANDOM_UNIFORM RANDOM_STANDARD_NORMAL MULTINOMIAL")
def test_random_numbers_have_the_distribution_of_the_interpreter(tmp_path, op):
    g, count = Subgraph(), 20_000
    if op == "MULTINOMIAL":
        g.op(op, [np.float32([[0, 2, 1]]), np.array(count, np.int32)], [g.output(None, "int64")], "Random", seed=1)
    else:
        g.op(op, [ints(1, count)], [g.output()], "Random", seed=1)
    (got,), (want,) = convert_bytes(tmp_path, g.pack()).run(), interpret(interpreter_of(g.pack()), [])
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    cuts = np.quantile(want, [0.05, 0.3, 0.5, 0.7, 0.95])
    assert_same((cuts >= got.T).mean(0), (cuts >= want.T).mean(0), atol=0.03)


def test_stablehlo(tmp_path):
    rows = {
        "offsetDims": [1],
        "collapsedSliceDims": [0],
        "startIndexMap": [0],
        "indexVectorDim": 1,
        "sliceSizes": [1, 3],
    }
    edges = {"edgePaddingLow": [1, -1], "edgePaddingHigh": [0, 2], "interiorPadding": [1, 0]}
    g = Subgraph()
    x = g.input([3, 4])
    g.op("STABLEHLO_GATHER", [x, ints([2], [0])], [g.output([2, 3])], "StablehloGather", **rows)
    g.op("STABLEHLO_PAD", [x, np.array(2, np.float32)], [g.output([6, 5])], "StablehloPad", **edges)
    g.op("STABLEHLO_MAXIMUM", [x, floats(3, 4)], [g.output([3, 4])])
    check(tmp_path, g, [[MATRIX.array]])


@pytest.mark.parametrize("name", ["STABLEHLO_SCATTER", "STABLEHLO_REDUCE_WINDOW"])
def test_stablehlo_with_a_region(tmp_path, name):
    g = Subgraph()
    body = Subgraph(g.model)
    body.op("STABLEHLO_ADD", [body.input([]), body.input([])], [body.output([])])
    if name == "STABLEHLO_SCATTER":
        axes = {
            "updateWindowDims": [1],
            "insertedWindowDims": [0],
            "scatterDimsToOperandDims": [0],
            "indexVectorDim": 1,
        }
        inputs = [g.input([3, 4]), ints([2], [2]), floats(2, 4)]
        g.op(name, inputs, [g.output([3, 4])], "StablehloScatter", updateComputationSubgraphIndex=1, **axes)
    else:
        window = {"windowDimensions": [2, 2], "windowStrides": [1, 2], "padding": [1, 0, 0, 0]}
        window |= {"baseDilations": [1, 1], "windowDilations": [1, 1]}
        inputs = [g.input([3, 4]), np.array(0, np.float32)]
        g.op(name, inputs, [g.output([3, 2])], "StablehloReduceWindow", bodySubgraphIndex=1, **window)
    check(tmp_path, g, [[MATRIX.array]])


@pytest.mark.parametrize("name", ["LSH_PROJECTION", "SKIP_GRAM"])
def test_builtins_without_an_equivalent_are_refused_by_name(tmp_path, name):
    g = Subgraph()
    g.op(name, [g.input([2])], [g.output()])
    with pytest.raises(Refused, match=name):
        convert_bytes(tmp_path, g.pack())


def detector(**options):
    options = {
        "max_detections": 6,
        "max_classes_per_detection": 1,
        "num_classes": 3,
        "nms_iou_threshold": 0.3,
        **options,
    }
    options |= {"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0}
    g = Subgraph()
    inputs = [g.input([1, 40, 6]), g.input([1, 40, 4]), floats(40, 4) * 0.2 + np.float32(0.4)]
    g.op("TFLite_Detection_PostProcess", inputs, [g.output() for _ in range(4)], custom=flexbuffers.Dumps(options))
    return g


@pytest.mark.parametrize("threshold", [0.25, 0.875, 2.0], ids=["many", "few", "none"])
def test_regular_detection_keeps_scores_at_the_threshold_and_breaks_ties_in_order(tmp_path, threshold):
    g = detector(nms_score_threshold=threshold, use_regular_nms=True, detections_per_class=3)
    check(tmp_path, g, [(floats(1, 40, 6), np.floor(floats(1, 40, 4) * 8) / 8) for _ in range(3)])


@pytest.mark.parametrize("classes", [1, 2])
@converts("TFLite_Detection_PostProcess")
def test_fast_detection(tmp_path, classes):
    g = detector(nms_score_threshold=-1.0, max_classes_per_detection=classes, max_detections=3)
    check(tmp_path, g, [(floats(1, 40, 6), floats(1, 40, 4)) for _ in range(3)])


def test_fast_detection_pads_with_zeros(tmp_path):
    model = convert_bytes(tmp_path, detector(nms_score_threshold=2.0).pack())
    assert_same(
        model.run(floats(1, 40, 6), floats(1, 40, 4)),
        [np.zeros(shape, np.float32) for shape in [(1, 6, 4), (1, 6), (1, 6), 1]],
    )


@pytest.mark.parametrize("squared", [False, True])
@converts("AudioSpectrogram Mfcc")
def test_audio_features(tmp_path, squared):
    g = Subgraph()
    spectrum = g.output()
    window = {"window_size": 200, "stride": 90, "magnitude_squared": squared}
    g.op("AudioSpectrogram", [g.input([None, 2])], [spectrum], custom=flexbuffers.Dumps(window))
    bands = {"filterbank_channel_count": 12, "dct_coefficient_count": 5}
    bands |= {"lower_frequency_limit": 20.9, "upper_frequency_limit": 3500}
    g.op("Mfcc", [spectrum, ints(8000)], [g.output()], custom=flexbuffers.Dumps(bands))
    check(tmp_path, g, [[floats(500, 2)]], atol=1e-4)


@converts("MaxPoolingWithArgmax2D MaxUnpooling2D")
def test_mediapipe_unpooling_puts_each_maximum_back(tmp_path):
    g, x = Subgraph(), floats(2, 4, 9, 3)
    options = ints(1, 3, 2, 3, 2, 0, 0, 0).tobytes()
    pooled = [g.output(), g.output()]
    g.op("MaxPoolingWithArgmax2D", [g.input(x.shape)], pooled, custom=options)
    g.op("MaxUnpooling2D", pooled, [g.output()], custom=options)
    windows = x.reshape(2, 2, 2, 3, 3, 3)
    largest = windows.max((2, 4), keepdims=True)
    places = windows.transpose(0, 1, 3, 5, 2, 4).reshape(2, 2, 3, 3, 6).argmax(-1).astype(np.float32)
    wanted = [largest[:, :, 0, :, 0], places + 0.1, np.where(windows == largest, windows, 0).reshape(x.shape)]
    assert_same(convert_bytes(tmp_path, g.pack()).run(x), wanted)


@pytest.mark.parametrize(("padding", "shape"), [(SAME, (1, 8, 6, 2)), (VALID, (1, 9, 7, 2))])
@converts("Convolution2DTransposeBias")
def test_mediapipe_transposed_convolution_is_the_builtin(tmp_path, padding, shape):
    x, weights, bias = floats(1, 4, 6, 3), floats(2, 3, 2, 3), floats(2)
    builtin, custom = Subgraph(), Subgraph()
    builtin.op(
        "TRANSPOSE_CONV",
        [ints(*shape), weights, builtin.input(x.shape), bias],
        [builtin.output()],
        "TransposeConv",
        padding=padding,
        **STRIDES,
    )
    custom.op(
        "Convolution2DTransposeBias",
        [custom.input(x.shape), weights, bias],
        [custom.output()],
        custom=ints(padding + 1, 1, 2).tobytes(),
    )
    wanted = check(tmp_path, builtin, [[x]]).run(x)
    assert_same(convert_bytes(tmp_path, custom.pack()).run(x), wanted)


@pytest.mark.parametrize("source", ["float32", "float64", "float16"])
@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "uint16", "int32", "uint32", "int64"])
@converts("CAST")
def test_a_cast_from_floats_saturates(tmp_path, source, dtype):
    x = np.array([-np.inf, -6e4, -129, -0.9, 1.9, 255.5, 256, 4e4, 2**31, 2**32, 2.0**63, np.inf, np.nan], np.float64)
    with np.errstate(over="ignore"):
        x = x.astype(source)
    g = Subgraph()
    g.op("CAST", [g.input(x.shape, source)], [g.output(None, dtype)])
    check(tmp_path, g, [[x]])


@pytest.mark.parametrize("sigma", [None, 0, 0.5])
def test_suppression_drops_a_box_at_the_threshold(tmp_path, sigma):
    g, boxes = Subgraph(), np.float32([[0, 0, 2, 2], [0, 0, 2, 1], [0, 0, 1, 1], [5, 5, 6, 6]])
    inputs = [g.input([4, 4]), g.input([4]), np.array(4, np.int32), g.input([]), np.array(0, np.float32)]
    if sigma is None:
        g.op("NON_MAX_SUPPRESSION_V4", inputs, [g.output(None, "int32"), g.output(None, "int32")])
    else:
        outputs = [g.output(None, "int32"), g.output(), g.output(None, "int32")]
        g.op("NON_MAX_SUPPRESSION_V5", [*inputs, np.array(sigma, np.float32)], outputs)
    scores = np.float32([0.9, 0.8, 0.7, 0.6])
    check(tmp_path, g, [[boxes, scores, np.array(threshold, np.float32)] for threshold in (0.5, 0.25, 0.51, 0, 1)])
