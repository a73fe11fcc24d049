"""Quantized graphs that ONNX Runtime's default session would fuse into kernels with other results."""

import platform

import numpy as np
import onnx
import pytest
from harness import assert_same, convert, run_without_vnni
from onnx.reference import ReferenceEvaluator
from onnx_models import check, normal, parse, save

LARGE = np.random.default_rng(0).integers(100, 128, (64, 64)).astype(np.int8)
CONSTANTS = {
    "matrix": LARGE * np.int8([1, -1] * 32),
    "filter": LARGE.reshape(64, 64, 1, 1),
    "unit": np.float32(1),
    "fine": np.float32(0.0123),
    "coarse": np.float32(0.0517),
    "wide": np.float32(1.37),
    "steps": normal(64) ** 2 / 100 + np.float32(0.001),
    "blocks": normal(2, 64) ** 2 / 100,
    "zero": np.int8(0),
    "zeros": np.zeros(64, np.int8),
    "low": np.int8(-100),
    "zero16": np.int16(0),
    "real": normal(64, 64),
    "real_filter": normal(64, 64, 1, 1),
    "bias": normal(64),
    "image": np.int64([-1, 64, 1, 1]),
    "rows": np.int64([-1, 64]),
}
LEVELS = "q = QuantizeLinear(x, fine, low)  d = DequantizeLinear(q, fine, low)"
IMAGE = "i = Reshape(x, image)  q = QuantizeLinear(i, fine, low)  d = DequantizeLinear(q, fine, low)"
ROUNDED = "r = QuantizeLinear(p, wide, zero)  y = DequantizeLinear(r, wide, zero)"
COARSELY = ROUNDED.replace("wide", "coarse")
WEIGHTS = "w = DequantizeLinear<axis=1>(matrix, steps, zeros)"
FILTER = "w = DequantizeLinear(filter, fine, zero)"
SATURATING = {
    "product": f"{LEVELS}  {WEIGHTS}  p = MatMul(d, w)  {ROUNDED}",
    "product_to_floats": f"{LEVELS}  {WEIGHTS}  p = MatMul(d, w)  y = Add(p, bias)",
    "convolution": f"{IMAGE}  {FILTER}  p = Conv(d, w)  {ROUNDED}",
    "linear_product": f"{LEVELS}  y = QLinearMatMul(q, fine, low, matrix, fine, zero, wide, zero)",
    "linear_convolution": f"{IMAGE}  y = QLinearConv(q, fine, low, filter, fine, zero, wide, zero)",
    "integer_product": "q, s, z = DynamicQuantizeLinear(x)  y = MatMulInteger(q, matrix, z)",
    "integer_convolution": f"{IMAGE}  y = ConvInteger(q, filter)",
}
ROUNDING = {
    "weights_alone": f"{WEIGHTS}  y = MatMul(x, w)",
    "unit_scale": "w = DequantizeLinear(matrix, unit)  y = MatMul(x, w)",
    "transposed_weights": f"{WEIGHTS}  t = Transpose(w)  y = MatMul(x, t)",
    "blocks": "w = DequantizeLinear<axis=0, block_size=32>(matrix, blocks)  y = MatMul(x, w)",
    "gemm": f"{WEIGHTS}  m = Reshape(x, rows)  y = Gemm(m, w, bias)",
    "reshaped_levels": f"{LEVELS}  {WEIGHTS}  m = Flatten<axis=2>(d)  y = MatMul(m, w)",
    "weights_that_are_quantized_on_loading": "s = QuantizeLinear(real, coarse, zero)"
    "  w = DequantizeLinear(s, coarse, zero)  y = MatMul(x, w)",
    "scales_along_the_sum": f"{LEVELS}  w = DequantizeLinear<axis=0>(matrix, steps, zeros)  y = MatMul(d, w)",
    "sixteen_bits": f"q = QuantizeLinear(x, fine, zero16)  d = DequantizeLinear(q, fine, zero16)  {WEIGHTS}"
    "  y = MatMul(d, w)",
    "float_filter": f"{IMAGE}  p = Conv(d, real_filter)  {COARSELY}",
    "float_matrix": f"{LEVELS}  m = MatMul(d, real)  p = Add(m, bias)  {COARSELY}",
    "float_bias": "i = Reshape(x, image)  q = QuantizeLinear(i, wide, low)  d = DequantizeLinear(q, wide, low)"
    f"  s = QuantizeLinear(real_filter, unit, zero)  w = DequantizeLinear(s, unit, zero)"
    f"  p = Conv(d, w, bias)  {ROUNDED}",
    "softmax": f"{LEVELS}  p = Softmax<axis=0>(d)  {COARSELY}",
    "channel_scales": "q = QuantizeLinear<axis=2>(x, steps, zeros)  d = DequantizeLinear<axis=2>(q, steps, zeros)"
    f"  p = Sigmoid(d)  {COARSELY}",
    "two_pairs": f"q = QuantizeLinear(x, fine, low)  p = DequantizeLinear(q, fine, low)  {COARSELY}",
}
X = np.abs(normal(2, 3, 64)) + 1


def model_of(body):
    model = parse(f"g (float[2,3,64] x) => (y) {{ {body} }}", 21, **CONSTANTS)
    return onnx.shape_inference.infer_shapes(model, data_prop=True)


def converted_with_result(folder, body, *flags):
    model = model_of(body)
    return convert(save(model, folder), *flags), ReferenceEvaluator(model).run(None, {"x": X})


@pytest.mark.parametrize("flags", [[], ["--opset", "13"], ["--no-optimize"]], ids=str)
@pytest.mark.parametrize("name", SATURATING | ROUNDING)
def test_the_default_session_gives_the_standards_result(tmp_path, name, flags):
    model, wanted = converted_with_result(tmp_path, (SATURATING | ROUNDING)[name], *flags)
    assert_same(model.run(X), wanted, rtol=1e-5, atol=1e-6 * np.abs(wanted[0]).max())


@pytest.mark.parametrize("reduction", ["ReduceMax", "ReduceMin"])
def test_an_extremum_of_levels_loads_at_opset_11(tmp_path, reduction):
    body = f"{LEVELS}  p = {reduction}(d)  r = QuantizeLinear(p, fine, low)  y = DequantizeLinear(r, fine, low)"
    model, wanted = converted_with_result(tmp_path, body, "--opset", "11")
    assert_same(model.run(X), wanted)


@pytest.mark.parametrize("window", ["strides=[2], ceil_mode=1, count_include_pad=1", "dilations=[2]"])
def test_a_pool_that_the_integer_kernel_gets_wrong(tmp_path, window):
    check(tmp_path, model_of(f"{LEVELS}  p = AveragePool<kernel_shape=[3], {window}>(d)  {COARSELY}"), X)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 has these kernels")
def test_nothing_saturates_without_vnni(tmp_path):
    wanted = {}
    for name, body in SATURATING.items():
        (tmp_path / name).mkdir()
        model, (wanted[model.path],) = converted_with_result(tmp_path / name, body)
    assert_same(run_without_vnni(tmp_path, list(wanted), X), list(wanted.values()), atol=1e-4)
