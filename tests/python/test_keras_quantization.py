"""Quantized layers with other than the default settings, which `keras_cases.py` has."""

import keras
import numpy as np
import onnx
import pytest
from harness import Refused, assert_same, convert
from keras import layers, quantizers
from keras_cases import SEQUENCE, Case, projections
from keras_models import check, expected, floats, functional, ids
from onnx.reference import ReferenceEvaluator

NIBBLES = quantizers.AbsMaxQuantizer(value_range=(-8, 7))
SETTINGS = {
    "int8_weights_alone": lambda: quantizers.Int8QuantizationConfig(activation_quantizer=None),
    "int8_with_coarse_activations": lambda: quantizers.Int8QuantizationConfig(activation_quantizer=NIBBLES),
    "int4_in_groups": lambda: quantizers.Int4QuantizationConfig(block_size=2),
    "int4_by_channel": lambda: quantizers.Int4QuantizationConfig(block_size=None),
    "int4_with_activations": lambda: quantizers.Int4QuantizationConfig(None, quantizers.AbsMaxQuantizer(), -1),
}


@pytest.mark.parametrize("name", SETTINGS)
def test_settings(name, tmp_path):
    case = Case([SEQUENCE, ids(2, 3)], projections(lambda layer: layer.quantize(config=SETTINGS[name]())))
    check(case.model(), tmp_path / ("model.h5" if name == "int4_in_groups" else "model.keras"), *case.arrays)


def test_lora_on_quantized_layers(tmp_path):
    def prepare(layer):
        layer.quantize("int8")
        layer.enable_lora(2, lora_alpha=3)

    case = Case([SEQUENCE, ids(2, 3)], projections(prepare))
    check(case.model(), tmp_path / "model.h5", *case.arrays)


@pytest.mark.parametrize("mode", ["int8", "int4", "ternary"])
def test_wide_layers_stay_bytes_and_do_not_saturate(mode, tmp_path):
    x = np.concatenate([floats(2, 256), np.ones((1, 256), "float32")])
    model = functional(keras.Sequential([layers.Dense(256, "relu"), layers.Dense(128)]), x)
    model.quantize(mode)
    converted = check(model, tmp_path / "model.keras", x, rtol=1e-5)
    assert converted.path.stat().st_size < 1.1 * (256 * 256 + 256 * 128) + 8192
    matrices = {tensor.data_type for tensor in converted.model.graph.initializer if np.prod(tensor.dims) > 4096}
    assert matrices == {onnx.TensorProto.UINT8 if mode == "int8" else onnx.TensorProto.INT8}
    assert converted.ops["MatMulInteger"] == 2 * (mode == "int8")


def test_half_precision_does_not_overflow(tmp_path):
    x = np.float32([[1], [1e-4], [0]]) * np.ones(256, "float32")
    model = functional(layers.Dense(128), x)
    model.layers[1].kernel.assign(np.abs(model.layers[1].kernel))
    model.quantize("int8")
    model.save(tmp_path / "model.keras")
    converted = convert(tmp_path / "model.keras", "--fp16")
    results = ReferenceEvaluator(str(converted.path)).run(None, {converted.inputs[0]: x})
    assert_same(results, expected(model, x), rtol=1e-2, atol=1e-3)


def test_mixed_precision(tmp_path):
    model = functional(layers.Dense(3, dtype="mixed_bfloat16"), SEQUENCE)
    model.quantize("int8")
    check(
        functional(lambda x: keras.ops.cast(model(x), "float32"), SEQUENCE),
        tmp_path / "model.keras",
        SEQUENCE,
        atol=0.05,
    )


@pytest.mark.parametrize("file", ["model.keras", "model.h5"])
def test_what_the_file_does_not_describe_is_refused(file, tmp_path):
    """Keras cannot load attention with quantized parts either."""
    model = functional(lambda x: layers.MultiHeadAttention(2, 3, name="heads")(x, x), SEQUENCE)
    model.quantize("int8")
    model.save(tmp_path / file)
    with pytest.raises(Refused, match="heads"):
        convert(tmp_path / file)


def test_float8_is_refused(tmp_path):
    model = functional(layers.Dense(2), SEQUENCE)
    model.quantize("float8")
    model.save(tmp_path / "model.keras")
    with pytest.raises(Refused, match="quantization 'float8'"):
        convert(tmp_path / "model.keras")
