"""The models of bench/running.py. Their weights are random, which changes no timing.

Each function writes its model into `folder`, and returns its path, a way to run it in its framework, and its inputs.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import keras
import models
import numpy as np
import tensorflow as tf

Runnable = tuple[Path, Callable[..., Any], list[Any]]
rng = np.random.default_rng(0)


def of_jax(folder: Path, function: Callable[..., Any], x: Any) -> Runnable:
    compiled = jax.jit(function)
    (folder / "model.jax").write_bytes(jax.export.export(compiled)(x).serialize())
    return folder / "model.jax", compiled, [x]


def of_keras(folder: Path, model: keras.Model, x: Any) -> Runnable:
    model.export(str(folder / "saved"), verbose=False)
    return folder / "saved", tf.function(lambda x: model(x)), [x]


def of_tflite(path: Path, x: Any) -> Runnable:
    interpreter = tf.lite.Interpreter(str(path), num_threads=1)
    interpreter.resize_tensor_input(interpreter.get_input_details()[0]["index"], x.shape)
    interpreter.allocate_tensors()

    def invoke(x: Any) -> Any:
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
        interpreter.invoke()
        return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])

    return path, invoke, [x]


class Block(nn.Module):  # type: ignore[misc]
    dtype: Any = jnp.float32
    decode: bool = False

    @nn.compact  # type: ignore[untyped-decorator]
    def __call__(self, x: Any, _: None) -> tuple[Any, None]:
        attention = nn.MultiHeadDotProductAttention(8, dtype=self.dtype, decode=self.decode)
        x += attention(nn.RMSNorm(dtype=self.dtype)(x))
        hidden = nn.Dense(4 * x.shape[-1], dtype=self.dtype)(nn.RMSNorm(dtype=self.dtype)(x))
        return x + nn.Dense(x.shape[-1], dtype=self.dtype)(nn.gelu(hidden)), None


def stack_of(**settings: Any) -> Any:
    axes = {"params": 0, "cache": 0}
    return nn.scan(Block, variable_axes=axes, split_rngs={"params": True}, length=6)(**settings)


def encoder_in_bfloat16(folder: Path) -> Runnable:
    stack, x = stack_of(dtype=jnp.bfloat16), rng.standard_normal((1, 256, 512), np.float32)
    weights = jax.tree.map(lambda w: w.astype(jnp.bfloat16), stack.init(jax.random.key(0), x, None))
    return of_jax(folder, lambda x: stack.apply(weights, x.astype(jnp.bfloat16), None)[0].astype(jnp.float32), x)


def decoder_with_cache(folder: Path) -> Runnable:
    stack = stack_of(decode=True)
    variables = stack.init(jax.random.key(0), jnp.zeros((1, 64, 512)), None)

    def step(_: Any, state: tuple[Any, Any]) -> tuple[Any, Any]:
        (x, _), changed = stack.apply({**variables, **state[1]}, state[0], None, mutable=["cache"])
        return jnp.tanh(x), changed

    def generate(x: Any) -> Any:
        return jax.lax.fori_loop(0, 32, step, (x, {"cache": variables["cache"]}))[0]

    return of_jax(folder, generate, rng.standard_normal((1, 1, 512), np.float32))


def resnet50(folder: Path) -> Runnable:
    return of_keras(folder, models.resnet50(), models.IMAGE)


def segmenter(folder: Path) -> Runnable:
    layers = keras.layers
    image = keras.Input((None, None, 3))
    x = skip = layers.Conv2D(24, 3, padding="same", activation="relu")(image)
    x = layers.MaxPool2D(4)(x)
    for rate in (1, 3, 6):
        x = layers.Conv2D(64, 3, padding="same", dilation_rate=rate, activation="relu")(x)
    x = layers.Conv2D(24, 1, activation="relu")(layers.UpSampling2D(4)(x))
    return of_keras(folder, keras.Model(image, layers.Conv2D(8, 3, padding="same")(x + skip)), models.IMAGE)


def tagger(folder: Path) -> Runnable:
    layers = keras.layers
    embedding = layers.Embedding(5000, 96, mask_zero=True)
    recurrent = [layers.Bidirectional(layers.LSTM(160, return_sequences=True)) for _ in range(2)]
    model = keras.Sequential([keras.Input((None,), dtype="int32"), embedding, *recurrent, layers.Dense(17)])
    return of_keras(folder, model, np.pad(rng.integers(1, 5000, (1, 70), np.int32), ((0, 0), (0, 10))))


def mobilenet_int8(folder: Path) -> Runnable:
    (x,), _ = models.mobilenet_int8(folder / "model.tflite")
    return of_tflite(folder / "model.tflite", x)


def dynamic_range(folder: Path) -> Runnable:
    dense = [keras.layers.Dense(units, "relu") for units in (2048, 2048, 512)]
    keras.Sequential([keras.Input((512,)), *dense]).export(str(folder / "saved"), verbose=False)
    converter = tf.lite.TFLiteConverter.from_saved_model(str(folder / "saved"))
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    (folder / "model.tflite").write_bytes(converter.convert())
    return of_tflite(folder / "model.tflite", rng.standard_normal((8, 512), np.float32))


MODELS: dict[str, Callable[[Path], Runnable]] = {
    "JAX: 6 scanned layers on 256 tokens, bfloat16": encoder_in_bfloat16,
    "JAX: the same layers generate 32 tokens with a cache": decoder_with_cache,
    "Keras: ResNet50": resnet50,
    "Keras: dilated convolutions and upsampling": segmenter,
    "Keras: two masked bidirectional LSTMs": tagger,
    "TFLite: MobileNetV2, int8": mobilenet_int8,
    "TFLite: dense layers, dynamic range": dynamic_range,
}
