"""Products, convolutions, pools, normalisation, images and signals."""

import numpy as np
import tensorflow as tf

from .drawing import COMPLEX, F32, F64, FLOATS, I32, INTEGERS, NUMBERS, REALS, Call, Operand, case

PRECISE = [F32, F64]


def transposed(sizes, flag):
    return [*sizes[:-2], sizes[-1], sizes[-2]] if flag else sizes


@case("BatchMatMul BatchMatMulV2 BatchMatMulV3 MatMul SparseMatMul", tolerance=5)
def matmul(d):
    first, second = d.broadcastable(2) if "V" in d.op else [d.shape(0, 2) if "Batch" in d.op else []] * 2
    rows, inner, columns = d.shape(3, 3)
    flags, dtype = [d.flag(), d.flag()], d.dtype(NUMBERS, "T" if d.op[-1] != "3" and d.op[0] != "S" else "Ta")
    x = d.tensor(transposed([*first, rows, inner], flags[0]), dtype)
    y = d.tensor(transposed([*second, inner, columns], flags[1]), dtype)
    names = ["adj_x", "adj_y"] if "Batch" in d.op else ["transpose_a", "transpose_b"]
    return Call(x, y, **dict(zip(names, flags, strict=True)), **({"Tout": dtype} if d.op[-1] == "3" else {}))


@case("Einsum", tolerance=10)
def einsum(d):
    sizes = {label: d.size() for label in "abcD"}
    terms = ["".join(d.random.choice(list(sizes), d.int(0, 3), replace=d.int(0, 4) == 4)) for _ in range(d.int(1, 2))]
    result = "".join(d.random.permutation(sorted(set("".join(terms))))[: d.int(0, 3)])
    dots, dtype = d.choice("", "..."), d.dtype(NUMBERS)
    batches = d.broadcastable(len(terms)) if dots else [[]] * len(terms)
    operands = tuple(
        d.tensor(batch + [sizes[c] for c in term], dtype, -2, 2) for batch, term in zip(batches, terms, strict=True)
    )
    return Call(operands, equation=",".join(dots + term for term in terms) + "->" + dots + result)


@case("Cross")
def cross(d):
    sizes, dtype = [*d.shape(0, 2), 3], d.dtype(REALS)
    return Call(d.tensor(sizes, dtype), d.tensor(sizes, dtype))


class Window:
    def __init__(self, d, axes, dilates=False, may_be_explicit=False, equal_strides=False):
        self.kernel = [d.int(1, 3) for _ in range(axes)]
        self.strides = [d.int(1, 3)] * axes if equal_strides else [d.int(1, 3) for _ in range(axes)]
        if axes == 3:  # Beyond this, TensorFlow's CPU kernel for Conv3D departs from its definition of SAME.
            self.strides = [min(stride, size + 1) for stride, size in zip(self.strides, self.kernel, strict=True)]
        self.rates = [d.int(1, 2) if dilates else 1 for _ in range(axes)]
        reach = (np.array(self.kernel) - 1) * self.rates + 1
        self.sizes = [int(size) + d.int(0, 4) for size in reach]
        self.attrs = {
            "strides": [1, *self.strides, 1],
            "padding": d.choice("SAME", "VALID", *["EXPLICIT"] * may_be_explicit),
        }
        pads = [[0, 0]] * axes
        if self.attrs["padding"] == "EXPLICIT":
            pads = [[d.int(0, size - 1), d.int(0, size - 1)] for size in self.kernel]
            self.attrs["explicit_paddings"] = [0, 0, *np.ravel(pads).tolist(), 0, 0]
        starts = self.sizes if self.attrs["padding"] == "SAME" else self.sizes + np.sum(pads, 1) - reach + 1
        self.outputs = (-(-np.array(starts) // self.strides)).tolist()


@case(
    "Conv Conv2D Conv2DBackpropFilter Conv2DBackpropInput Conv3D Conv3DBackpropFilterV2 Conv3DBackpropInputV2 "
    "DepthwiseConv2dNative DepthwiseConv2dNativeBackpropFilter DepthwiseConv2dNativeBackpropInput",
    tolerance=10,
    may_refuse="number of channels",
)
def convolution(d):
    depthwise, axes = d.op.startswith("Depthwise"), 3 if "3D" in d.op else 2
    window = Window(d, axes, d.op in ("Conv", "Conv2D"), axes == 2, depthwise)
    # For an empty batch, TensorFlow leaves the gradient of a filter unwritten.
    batch, inputs, outputs, dtype = d.size(int("Filter" in d.op)), d.size(1), d.size(1), d.dtype(FLOATS)
    groups = d.choice(1, 1, 2) if d.op == "Conv2D" else 1
    x = d.tensor([batch, *window.sizes, inputs * groups], dtype, -1, 1)
    w = d.tensor([*window.kernel, inputs, outputs * groups], dtype, -1, 1)
    gradient = d.tensor([batch, *window.outputs, outputs * (inputs if depthwise else 1)], dtype, -1, 1)
    attrs = {**window.attrs, "dilations": [1, *window.rates, 1]}
    if "BackpropInput" in d.op:
        return Call(Operand(np.array(x.shape, I32)), w, gradient, **attrs)
    if "BackpropFilter" in d.op:
        return Call(x, list(w.shape), gradient, **attrs)
    return Call(Operand(x), Operand(w), **attrs) if groups > 1 else Call(x, w, **attrs)


@case(
    "AvgPool AvgPool3D AvgPool3DGrad AvgPoolGrad MaxPool MaxPool3D MaxPool3DGrad MaxPoolGrad MaxPoolGradV2 "
    "MaxPoolV2 MaxPoolWithArgmax"
)
def pool(d):
    window = Window(d, 3 if "3D" in d.op else 2, may_be_explicit=d.op == "MaxPool")
    batch, channels = d.size(int("Grad" in d.op)), d.size(1)
    dtype = d.dtype(PRECISE if "Grad" in d.op else REALS if "Max" in d.op else FLOATS)
    x = d.tensor([batch, *window.sizes, channels], dtype)
    gradient = d.tensor([batch, *window.outputs, channels], dtype)
    attrs = {**window.attrs, "ksize": [1, *window.kernel, 1]}
    inputs = [x]
    if "Grad" in d.op:
        largest = (
            tf.nn.max_pool(x.astype(F32), attrs["ksize"], attrs["strides"], attrs["padding"]).numpy().astype(dtype)
        )
        inputs = [list(x.shape), gradient] if "Avg" in d.op else [x, largest, gradient]
    if d.op.endswith("V2"):
        inputs += [Operand(np.array(attrs.pop(name), I32), "Grad" in d.op) for name in ("ksize", "strides")]
    if d.op == "MaxPoolWithArgmax":
        attrs["include_batch_in_index"] = d.flag()
    return Call(*inputs, **attrs)


@case("MaxPoolGradWithArgmax")
def gradient_at_argmax(d):
    window = Window(d, 2)
    x = d.tensor([d.size(1), *window.sizes, d.size(1)], d.dtype(PRECISE))
    attrs = {**window.attrs, "ksize": [1, *window.kernel, 1], "include_batch_in_index": d.flag()}
    places = tf.raw_ops.MaxPoolWithArgmax(input=x, **attrs).argmax.numpy()
    return Call(x, d.tensor(places.shape, x.dtype.type), places, **attrs)


@case("FusedPadConv2D FusedResizeAndPadConv2D", tolerance=10, may_refuse="stride may exceed")
def fused_convolution(d):
    window, channels = Window(d, 2), d.size(1)
    # TensorFlow's fused kernel is right only for the first image of a batch.
    x = d.tensor([1, d.int(3, 6), d.int(3, 6), channels], F32, -1, 1)
    w = d.tensor([*window.kernel, channels, d.size(1)], F32, -1, 1)
    pads = [[0, 0], [d.int(0, 2), d.int(0, 2)], [d.int(0, 2), d.int(0, 2)], [0, 0]]
    attrs = {**window.attrs, "mode": d.choice("REFLECT", "SYMMETRIC")}
    if d.op == "FusedPadConv2D":
        return Call(x, pads, w, **attrs)
    return Call(x, [d.int(3, 9), d.int(3, 9)], pads, w, resize_align_corners=d.flag(), **attrs)


@case("Dilation2D ExtractImagePatches ExtractVolumePatches")
def patches(d):
    window = Window(d, 3 if "Volume" in d.op else 2, dilates="Volume" not in d.op)
    x = d.tensor([d.size(), *window.sizes, d.size(1)], d.dtype(REALS))
    attrs = {**window.attrs, **({} if "Volume" in d.op else {"rates": [1, *window.rates, 1]})}
    if d.op == "Dilation2D":
        return Call(x, d.tensor([*window.kernel, x.shape[-1]], x.dtype.type), **attrs)
    return Call(x, ksizes=[1, *window.kernel, 1], **attrs)


@case("BiasAdd BiasAddGrad BiasAddV1", tolerance=5)
def bias(d):
    x = d.tensor(d.shape(2, 5), d.dtype(PRECISE + INTEGERS + COMPLEX if d.op == "BiasAddGrad" else NUMBERS))
    attrs = {} if d.op == "BiasAddV1" else {"data_format": d.choice("NHWC", "NCHW")}
    vector = d.tensor([x.shape[1 if attrs.get("data_format") == "NCHW" else -1]], x.dtype.type)
    return Call(x, **attrs) if d.op == "BiasAddGrad" else Call(x, vector, **attrs)


@case(
    "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3 FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3",
    tolerance=20,
    outputs=3,
)
def batch_norm(d):
    layout = d.choice("NHWC", "NCHW", *["NDHWC", "NCDHW"] * d.op.endswith("3"))
    x = d.tensor([d.size(2), *d.shape(len(layout) - 1, len(layout) - 1, least=1)], d.dtype([F32, np.float16]))
    vectors = [d.tensor([x.shape[layout.index("C")]], F32, 0.5, 2) for _ in range(4)]
    attrs = {"epsilon": 0.01, "data_format": layout, "is_training": d.flag()}
    if "Grad" not in d.op:
        return Call(x, *vectors, exponential_avg_factor=d.choice(1.0, 0.25), **attrs)
    return Call(d.tensor(x.shape, x.dtype.type), x, *vectors[: 3 + d.op.endswith("3")], **attrs)


@case("LRN LRNGrad", tolerance=10)
def local_response(d):
    x = d.tensor(d.shape(4, 4, least=1))
    attrs = {
        "depth_radius": d.int(0, 3),
        "bias": d.choice(1.0, 2.5),
        "alpha": d.choice(1.0, 0.1, 0.0),
        "beta": d.choice(0.5, 0.75, 1.0),
    }
    return (
        Call(x, **attrs)
        if d.op == "LRN"
        else Call(d.tensor(x.shape), x, tf.raw_ops.LRN(input=x, **attrs).numpy(), **attrs)
    )


@case("GRUBlockCell LSTMBlockCell", tolerance=5)
def recurrent_cell(d):
    (batch, features, units), dtype = d.shape(3, 3, least=1), d.dtype([F32])
    x, h, c = (d.tensor([batch, size], dtype, -1, 1) for size in (features, units, units))

    def weights(*sizes):
        return Operand(d.tensor(sizes, dtype, -1, 1))

    if d.op == "GRUBlockCell":
        kernels = weights(features + units, 2 * units), weights(features + units, units)
        return Call(x, h, *kernels, weights(2 * units), weights(units))
    kernel, peepholes = weights(features + units, 4 * units), [weights(units) for _ in range(3)]
    attrs = {"forget_bias": d.choice(1.0, -0.5), "cell_clip": d.choice(-1.0, 0.3), "use_peephole": d.flag()}
    return Call(x, c, h, kernel, *peepholes, weights(4 * units), **attrs)


def image(d, dtype):
    return d.tensor([d.int(1, 2), d.int(1, 9), d.int(1, 9), d.int(1, 3)], dtype)


@case(
    "ResizeArea ResizeBicubic ResizeBicubicGrad ResizeBilinear ResizeBilinearGrad ResizeNearestNeighbor "
    "ResizeNearestNeighborGrad",
    tolerance=5,
)
def resize(d):
    x = image(d, d.dtype([F32] if "Grad" in d.op else REALS))
    size = [d.choice(d.int(1, 14), old * d.int(1, 3)) for old in x.shape[1:3]]
    attrs = d.choice({}, {"align_corners": True}, *[{"half_pixel_centers": True}] * (d.op != "ResizeArea"))
    if d.op in ("ResizeBicubicGrad", "ResizeBilinearGrad"):
        return Call(d.tensor([x.shape[0], *size, x.shape[3]]), x, **attrs)
    return Call(x, size, **attrs)


@case("ScaleAndTranslate", tolerance=20)
def scale_and_translate(d):
    kernel = d.choice("lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "triangle", "keyscubic", "mitchellcubic")
    x, size = image(d, d.dtype(REALS)), [d.int(1, 12), d.int(1, 12)]
    placement = [d.tensor([2], F32, 0.3, 3), d.tensor([2], F32, -2, 2)]
    if d.flag():
        placement = [np.array(size, F32) / np.array(x.shape[1:3], F32), np.zeros(2, F32)]
    return Call(x, size, *map(Operand, placement), kernel_type=kernel, antialias=d.flag())


@case("CropAndResize", tolerance=5)
def crop_and_resize(d):
    x, count = image(d, d.dtype(REALS)), d.size()
    inputs = [x, d.tensor([count, 4], F32, -0.2, 1.2), d.indices([count], len(x), dtype=I32), [d.size(1), d.size(1)]]
    return Call(*inputs, method=d.choice("bilinear", "nearest"), extrapolation_value=d.choice(0.0, 1.5))


@case("ImageProjectiveTransformV2 ImageProjectiveTransformV3", tolerance=50)
def projective_transform(d):
    method = d.choice("BILINEAR", "NEAREST")
    x = image(d, d.dtype([F32, np.uint8, I32, F64] if method == "NEAREST" else [F32], "dtype"))
    transforms = d.tensor([d.choice(1, len(x)), 8], F32, -2, 2) * np.array([1, 1, 3, 1, 1, 3, 0.01, 0.01], F32)
    filler = [d.choice(0.0, 2.0)] * d.op.endswith("3")
    mode = d.choice("CONSTANT", "REFLECT", "WRAP", "NEAREST")
    return Call(x, transforms, [d.size(1), d.size(1)], *filler, interpolation=method, fill_mode=mode)


@case("AdjustContrastv2 AdjustHue AdjustSaturation HSVToRGB RGBToHSV", tolerance=3)
def colours(d):
    x = d.tensor([*d.shape(2, 3, least=1), 3], d.dtype(PRECISE), 0, 0.999)
    x = np.floor(x * 3) / 3 if d.flag() else x
    return Call(x, *([d.tensor([], F32, -1, 1 if d.op == "AdjustHue" else 3)] if "Adjust" in d.op else []))


def boxes(d, sizes):
    corners = d.tensor([*sizes, 2], F32, -0.1, 0.5)
    return np.concatenate([corners, corners + d.tensor([*sizes, 2], F32, -0.1, 0.8)], -1)


@case(
    "NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4 NonMaxSuppressionV5 "
    "NonMaxSuppressionWithOverlaps"
)
def suppression(d):
    count, overlap = d.size() * 3, d.choice(0.3, 0.0, 0.1, 1.0)
    inputs = [
        boxes(d, [count]),
        d.tensor([count], F32, 0, 1),
        d.int(0, 9),
        overlap,
        d.choice(0.0, 0.3, -np.inf),
        d.choice(0.0, 0.5),
    ]
    if d.op == "NonMaxSuppression":
        return Call(*inputs[:3], iou_threshold=overlap)
    if d.op.endswith("Overlaps"):
        return Call(d.tensor([count, count], F32, 0, 0.4), *inputs[1:5])
    version = int(d.op[-1])
    return Call(
        *inputs[: {2: 4, 5: 6}.get(version, 5)], **({"pad_to_max_output_size": d.flag()} if version > 3 else {})
    )


@case("CombinedNonMaxSuppression")
def combined_suppression(d):
    batch, count, classes = d.size(1), d.size(1) * 2, d.size(1)
    inputs = [boxes(d, [batch, count, d.choice(1, classes)]), d.tensor([batch, count, classes], F32, 0, 1)]
    return Call(
        *inputs,
        d.size(1),
        d.int(1, 12),
        d.choice(0.3, 0.1),
        d.choice(0.0, 0.6),
        pad_per_class=d.flag(),
        clip_boxes=d.flag(),
    )


@case("FFT FFT2D FFT3D IFFT IFFT2D IFFT3D IRFFT IRFFT2D IRFFT3D RFFT RFFT2D RFFT3D", tolerance=100)
def fourier(d):
    axes = int(d.op[-2]) if d.op.endswith("D") else 1
    lengths = [d.choice(4, 8, 5, 1, 6, 16 if axes > 1 else 64, 9) for _ in range(axes)]
    real, whole = d.choice((F32, np.complex64), (F64, np.complex128))
    batch = d.shape(0, 2, least=1)
    if "R" not in d.op:
        return Call(d.tensor(batch + lengths, whole, -1, 1))
    sizes = [length + d.choice(0, 0, 2) for length in lengths]
    if d.op.startswith("R"):
        return Call(d.tensor(batch + sizes, real, -1, 1), lengths, Tcomplex=whole)
    return Call(d.tensor([*batch, *sizes[:-1], sizes[-1] // 2 + 1], whole, -1, 1), lengths, Treal=real)


@case("AudioSpectrogram")
def spectrogram(d):
    size = d.choice(16, 30, 5, 2)
    return Call(
        d.tensor([size + d.int(-1, 40), d.int(1, 2)]), window_size=size, stride=d.int(1, 9), magnitude_squared=d.flag()
    )


@case("Mfcc", tolerance=10)
def mfcc(d):
    bands = d.int(2, 12)
    limits = {"lower_frequency_limit": d.choice(20.0, 300.0), "upper_frequency_limit": d.choice(4000.0, 3000.0)}
    power = d.tensor([d.int(1, 2), d.size(), d.choice(129, 65)], F32, 0, 9)
    return Call(
        power, d.choice(16000, 8000), filterbank_channel_count=bands, dct_coefficient_count=d.int(1, bands), **limits
    )


@case("Cholesky LogMatrixDeterminant MatrixDeterminant MatrixInverse MatrixSolve MatrixTriangularSolve", tolerance=20)
def linear_algebra(d):
    batch, size, dtype = d.shape(0, 2), d.size(), d.dtype(PRECISE + COMPLEX)
    matrix = d.tensor([*batch, size, size], dtype, -1, 1) + np.eye(size, dtype=dtype) * 6
    right = d.tensor([*batch, size, d.size()], dtype)
    if d.op == "Cholesky":
        return Call(matrix + matrix.conj().swapaxes(-1, -2))
    if d.op == "MatrixTriangularSolve":
        return Call(matrix, right, lower=d.flag(), adjoint=d.flag())
    matrix = matrix[..., d.random.permutation(size), :]
    return Call(matrix) if "Det" in d.op else Call(matrix, *[right] * (d.op == "MatrixSolve"), adjoint=d.flag())


@case("MatrixBandPart")
def band_part(d):
    return Call(d.tensor(d.shape(2, 4, least=2), d.dtype(), corners=True), d.int(-1, 2), d.int(-1, 2))


@case("Diag DiagPart")
def diag(d):
    return Call(d.tensor(d.shape(1, 2) * (1 + (d.op == "DiagPart")), d.dtype()))


@case(
    "MatrixDiag MatrixDiagV2 MatrixDiagV3 MatrixDiagPart MatrixDiagPartV2 MatrixDiagPartV3 MatrixSetDiag "
    "MatrixSetDiagV2 MatrixSetDiagV3"
)
def diagonals(d):
    x, has_band = d.tensor(d.shape(0, 2) + d.shape(2, 2, least=1), d.dtype()), "V" in d.op
    rows, columns = x.shape[-2:]
    low = d.int(1 - rows, columns - 1) * has_band
    high = d.choice(low, d.int(low, columns - 1)) * has_band
    k = [d.choice([low, high], low) if low == high else [low, high]] * has_band
    longest = min(rows + min(high, 0), columns - max(low, 0))
    packed = d.tensor([*x.shape[:-2], *[high - low + 1] * (high > low), longest], x.dtype.type)
    filler = [d.tensor([], x.dtype.type)] * has_band
    attrs = {"align": d.choice("RIGHT_LEFT", "LEFT_RIGHT", "LEFT_LEFT", "RIGHT_RIGHT")} if d.op.endswith("3") else {}
    if "Part" in d.op:
        return Call(x, *k, *filler, **attrs)
    if "Set" in d.op:
        return Call(x, packed, *k, **attrs)
    return Call(packed, *k, *[d.choice(rows, -1), d.choice(columns, -1)] * has_band, *filler, **attrs)
