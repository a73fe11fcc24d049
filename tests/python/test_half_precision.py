"""--fp16, in ONNX's reference evaluator: ONNX Runtime computes float16 in float32 on a CPU, and so hides faults."""

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import pytest
from harness import assert_same, convert
from jax_models import save_export
from onnx.reference import ReferenceEvaluator
from onnx_models import check, convolutional_network, normal, parse, run_source, save, transformer_block

DENSE = normal(32, 32) / 6
FREQUENCIES = (10000 ** -np.linspace(0, 1, 16)).astype(np.float32)


def run_in_half(converted, *arrays):
    return ReferenceEvaluator(converted.model).run(None, dict(zip(converted.inputs, arrays, strict=True)))


def half_weights(converted):
    return [len(t.dims) > 1 for t in converted.model.graph.initializer if t.data_type == onnx.TensorProto.FLOAT16]


@pytest.mark.parametrize("build", [convolutional_network, transformer_block])
def test_weights_are_halved_and_the_ends_kept(tmp_path, build):
    model, inputs = build()
    converted = check(tmp_path, model, *inputs, flags=["--fp16"], rtol=1e-2, atol=1e-2)
    assert {tensor.data_type for tensor in converted.model.graph.initializer if len(tensor.dims) > 1} == {
        onnx.TensorProto.FLOAT16
    }
    assert converted.ops["Cast"] == 2


@pytest.mark.parametrize(
    "body",
    [
        "s = Mul(x, x)  t = ReduceSum(s)  r = Sqrt(t)  y = Div(x, r)",
        "a = Div(x, hundred)  e = Exp(a)  f = Mul(e, e)  y = Log(f)",
        "a = Add(x, huge)  y = Sub(a, huge)",
        "z = Sub(x, x)  a = Add(z, tiny)  y = Log(a)",
        "w = Cast<to=1>(levels)  p = MatMul(x, w)  y = Div(p, hundred)",
        "p = MatMul(x, whole)  y = Div(p, hundred)",
    ],
)
def test_what_would_overflow_stays_float32(tmp_path, body):
    numbers = {"hundred": np.float32(100), "huge": np.float32(1e5), "tiny": np.float32(1e-12)}
    levels = np.full((600, 600), 127, np.int8)
    weights = {"first": np.eye(600, dtype=np.float32), "levels": levels, "whole": levels.astype(np.float32)}
    model = parse(
        f"g (float[600] given) => (float[600] y) {{ x = MatMul(given, first)  {body} }}", **numbers, **weights
    )
    x = np.resize(np.float32([300, 900, -700]), 600)
    converted = convert(save(model, tmp_path), "--fp16")
    assert any(half_weights(converted))
    assert_same(run_in_half(converted, x), run_source(model, x), rtol=1e-2)


def rotary(x):
    angles = jnp.arange(x.shape[0], dtype=jnp.float32)[:, None] @ FREQUENCIES[None]
    y = x @ DENSE
    return y[:, :16] * jnp.cos(angles) - y[:, 16:] * jnp.sin(angles)


def time_embedding(t):
    angles = 1000 * t[:, None] * FREQUENCIES
    return jnp.concatenate([jnp.sin(angles), jnp.cos(angles)], 1) @ DENSE


def schedule(x):
    return (x @ DENSE) / jnp.sqrt(1 - jnp.cumprod(1 - jnp.linspace(1e-4, 2e-2, 1000)))[:8, None]


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (rotary, normal(2048, 32)),
        (time_embedding, np.float32([0.3337, 0.9991])),
        (lambda x: schedule(x) / 100, normal(8, 32)),
        (lambda x: jax.image.resize(x, (224, 32), "linear") @ DENSE, normal(640, 32)),
        (
            lambda ids: jnp.asarray(normal(3000, 32))[ids.reshape(-1).astype(jnp.int32)] @ DENSE,
            np.float32([[2049, 2999]]),
        ),
        (lambda x: ((x - 5000) / 2) @ DENSE, normal(4, 32) + 5000),
        (lambda ids: (ids[:, None] == jnp.arange(2040.0, 2072.0)) @ DENSE, np.float32([2049, 2051])),
    ],
)
def test_what_comes_before_the_layers_stays_float32(tmp_path, function, x):
    converted = convert(save_export(tmp_path, function, [x]), "--fp16")
    assert any(half_weights(converted))
    assert_same(run_in_half(converted, x), [function(x)], rtol=1e-2, atol=1e-2)
