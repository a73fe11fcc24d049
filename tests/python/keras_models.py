"""Builds small Keras models, and compares their converted files with Keras itself."""

import re

import keras
import numpy as np
import tensorflow as tf


def randomize(model, seed=0):
    """Gives every float weight values that a mix-up would show in."""
    generator = np.random.default_rng(seed)
    for weight in model.weights:
        name = getattr(weight, "path", getattr(weight, "name", "state"))
        if not re.search("state|_scale$|g_idx", name) and "float" in str(weight.dtype):
            values = generator.uniform(-0.6, 0.6, weight.shape)
            weight.assign((values + 1 if "variance" in name else values).astype("float32"))
    return model


def floats(*shape, seed=1):
    return np.random.default_rng(seed + sum(shape)).normal(0, 1.5, shape).astype("float32")


def ids(*shape, high=5):
    return np.random.default_rng(sum(shape)).integers(0, high, shape).astype("int32")


def functional(build, *arrays, library=keras, open_axes=1):
    """The model that `build` makes of inputs like `arrays`, whose first `open_axes` sizes are left unknown."""
    inputs = [
        library.Input(
            (None,) * (open_axes - 1) + array.shape[open_axes:],
            dtype="string" if array.dtype.kind == "O" else array.dtype.name,
        )
        for array in arrays
    ]
    return randomize(library.Model(inputs if len(inputs) > 1 else inputs[0], build(*inputs)))


def results_of(function, arrays):
    tensors = [tf.constant(array) for array in arrays]
    return [np.asarray(y) for y in tf.nest.flatten(function(tensors if len(tensors) > 1 else tensors[0]))]


def expected(model, *arrays):
    return results_of(lambda inputs: model(inputs, training=False), arrays)


def predicted(model, *arrays):
    """Slower, since it traces the model. It decides where the two differ, as in the type of a resized image."""
    return results_of(model.predict_on_batch, arrays)


def check(model, path, *arrays, flags=(), rtol=1e-3, atol=1e-4, oracle=expected):
    from harness import assert_same, convert  # The environment of an old Keras has no ONNX.

    model.save(str(path))
    converted = convert(path, *flags)
    assert_same(converted.run(*arrays), oracle(model, *arrays), rtol, atol)
    return converted
