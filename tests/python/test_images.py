"""Dilations, resizing, blocks and crops become the operators made for them, and keep their framework's values."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from jax_models import check_export
from tf_models import check_graph, spec_of


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def dilated(padding, *rates, taps=3):
    return lambda x: tf.nn.convolution(x, normal(*[taps] * len(rates), 2, 2) / 3, 1, padding, dilations=rates)


def causal(x):
    return dilated("VALID", 4)(tf.pad(x, [[0, 0], [8, 0], [0, 0]]))


@pytest.mark.parametrize(
    ("rank", "layer"),
    [
        (1, dilated("SAME", 3)),
        (1, dilated("VALID", 2)),
        (1, causal),
        (2, dilated("SAME", 2, 3, taps=2)),
        (2, dilated("VALID", 1, 2)),
        (2, lambda x: tf.nn.atrous_conv2d(x, normal(3, 3, 2, 2) / 3, 2, "VALID")),
        (2, lambda x: tf.nn.depthwise_conv2d(x, normal(3, 3, 2, 1), [1] * 4, "SAME", dilations=[4, 4])),
        (3, dilated("SAME", 2, 2, 3)),
    ],
)
def test_dilated_convolutions_on_any_size(tmp_path, rank, layer):
    runs = [(normal(2, *sizes[:rank], 2),) for sizes in ([12, 12, 12], [9, 13, 10], [11, 10, 11])]
    model = check_graph(tmp_path, lambda x: layer(tf.nn.relu(layer(x))), [spec_of(*runs[0], range(rank + 1))], runs)
    assert model.ops == {"Conv": 2, "Relu": 1, "Transpose": 2}


def test_a_crop_that_leaves_some_of_the_padding(tmp_path):
    def function(x):
        extra = -tf.shape(x)[1] % 4
        return tf.nn.conv1d(tf.pad(x, [[0, 0], [0, extra + 2], [0, 0]]), normal(3, 2, 2), 1, "VALID")[:, :4]

    runs = [(normal(2, size, 2),) for size in (1, 4, 7)]
    assert check_graph(tmp_path, function, [spec_of(*runs[0], [1])], runs).ops["Slice"] == 1


def by_tiles(x):
    n, h, w = tf.unstack(tf.shape(x)[:3])
    return tf.reshape(tf.tile(x[:, :, None, :, None], [1, 1, 2, 1, 3, 1]), [n, 2 * h, 3 * w, 4])


def by_concats(x):
    n, h, w = tf.unstack(tf.shape(x)[:3])
    wide = tf.reshape(tf.concat([x, x], 3), [n, h, 2 * w, 4])
    return tf.reshape(tf.stack([wide] * 3, 2), [n, 3 * h, 2 * w, 4])


@pytest.mark.parametrize("dynamic", [(), (0,), (0, 1, 2)])
@pytest.mark.parametrize("function", [lambda x: tf.repeat(tf.repeat(x, 2, 1), 3, 2), by_tiles, by_concats])
def test_repeated_pixels(tmp_path, function, dynamic):
    x = normal(1, 3, 5, 4)
    x[0, 1, 1] = np.nan, np.inf, -np.inf, 0
    runs = [(x,), (x[:0],)] if dynamic else [(x,)]
    model = check_graph(tmp_path, function, [spec_of(x, dynamic)], runs, rtol=0, atol=0)
    assert model.ops == {"Resize": 1}


@pytest.mark.parametrize(
    ("shape", "function"),
    [
        ((2, 5, 2), lambda x: dilated("SAME", 1)(tf_keras.layers.UpSampling1D(3)(x))),
        ((2, 5, 2), lambda x: tf.repeat(dilated("SAME", 1)(x), 2, 1)),
        ((2, 3, 4, 2), lambda x: tf.repeat(dilated("SAME", 1, 1)(x), 2, 2)),
        ((2, 3, 4, 5, 2), lambda x: tf_keras.layers.UpSampling3D((2, 3, 2))(x)),
        ((2, 48), lambda x: by_tiles(tf.reshape(x, [-1, 3, 4, 4]))),
        ((2, 3, 4, 1), lambda x: tf.reshape(tf.repeat(tf.repeat(x, 2, 1), 2, 2), [-1, 48])),
    ],
)
def test_repeats_in_other_ranks(tmp_path, shape, function):
    model = check_graph(tmp_path, function, [spec_of(normal(*shape), [0])], [(normal(*shape),)])
    assert (model.ops["Resize"], model.ops["Tile"], model.ops["Split"]) == (1, 0, 0)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: jnp.repeat(x, 2, 2),
        lambda x: jnp.tile(x, (1, 2, 2, 1)),
        lambda x: x[:, np.array([0, 0, 2, 1, 2, 2])][:, :, np.arange(10) // 2],
        lambda x: jnp.einsum("nhwc,kh->nkwc", x, np.float32([[1, 0, 0], [0.6, 0.4, 0], [0, 0.5, 0.5], [0, 0, 1]])),
        lambda x: jax.image.resize(x, (2, 9, 10, 4), "lanczos3"),
        lambda x: jax.image.resize(x, (2, 3, 2, 4), "cubic", antialias=False),
    ],
)
def test_what_resize_does_not_compute(tmp_path, function):
    assert check_export(tmp_path, function, (normal(2, 3, 5, 4),)).ops["Resize"] == 0


@pytest.mark.parametrize(
    ("shape", "to", "method", "antialias"),
    [
        ((1, 8, 6, 3), (1, 16, 24, 3), "linear", True),
        ((2, 3, 8, 6), (2, 3, 13, 7), "linear", True),
        ((2, 8, 6, 3), (2, 8, 15, 3), "linear", True),
        ((8, 6, 3), (16, 12, 3), "linear", True),
        ((8, 6), (12, 12), "linear", True),
        ((2, 9, 3), (2, 20, 3), "linear", True),
        ((2, 4, 5, 3, 2), (2, 8, 9, 6, 2), "linear", True),
        ((1, 160, 4, 2), (1, 640, 8, 2), "linear", True),
        ((2, 12, 10, 3), (2, 5, 7, 3), "linear", False),
        ((2, 12, 10, 3), (2, 5, 4, 3), "linear", True),
        ((2, 3, 12, 10), (2, 3, 24, 4), "linear", True),
        ((2, 8, 6, 3), (2, 16, 15, 3), "cubic", True),
        ((2, 3, 12, 10), (2, 3, 5, 4), "cubic", True),
        ((2, 8, 6, 3), (2, 16, 18, 3), "nearest", True),
        ((1, 3, 7, 6), (1, 3, 5, 4), "nearest", True),
        ((2, 5, 7, 3), (2, 8, 12, 3), "nearest", True),
    ],
)
def test_jax_image_resize(tmp_path, shape, to, method, antialias):
    model = check_export(tmp_path, lambda x: jax.image.resize(x, to, method, antialias), (normal(*shape),))
    assert (model.ops["Resize"], model.ops["MatMul"], model.ops["Gather"]) == (1, 0, 0)


@pytest.mark.parametrize("flags", [("--opset", "17"), ("--target", "tensorrt")])
def test_antialiasing_stays_products_where_resize_lacks_it(tmp_path, flags):
    model = check_export(
        tmp_path, lambda x: jax.image.resize(x, (2, 5, 4, 3), "linear"), (normal(2, 12, 10, 3),), flags=flags
    )
    assert model.ops["Resize"] == 0


@pytest.mark.parametrize(
    ("method", "taps", "order"),
    [
        ("nearest", 1, ["Conv", "Relu", "Conv", "Relu", "Resize"]),
        ("bilinear", 1, ["Conv", "Resize", "Relu", "Conv", "Resize", "Relu"]),
        ("nearest", 3, ["Resize", "Conv", "Relu", "Resize", "Conv", "Relu"]),
    ],
)
def test_pointwise_layers_come_before_upsampling(tmp_path, method, taps, order):
    def layer(x):
        large = tf.image.resize(x, tf.shape(x)[1:3] * 2, method)
        return tf.nn.relu(dilated("SAME", 1, 1, taps=taps)(large) + normal(2))

    x = normal(2, 3, 4, 2)
    model = check_graph(tmp_path, lambda x: layer(layer(x)), [spec_of(x, [0, 1, 2])], [(x,)])
    assert [node.op_type for node in model.model.graph.node if node.op_type != "Transpose"] == order


def convolved(x):
    return jax.lax.conv_general_dilated(x, normal(1, 1, 12, 12), (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC"))


@pytest.mark.parametrize("batch", ["1", "b"])
@pytest.mark.parametrize(
    ("before", "split", "perm", "joined", "op"),
    [
        (convolved, (4, 6, 2, 2, 3), (1, 3, 2, 4, 5), (8, 12, 3), "DepthToSpace"),
        (convolved, (4, 6, 3, 2, 2), (1, 4, 2, 5, 3), (8, 12, 3), "DepthToSpace"),
        (convolved, (2, 2, 3, 2, 12), (1, 3, 2, 4, 5), (2, 3, 48), "SpaceToDepth"),
        (jnp.sin, (1, 2, 2, 6, 12), (1, 4, 2, 5, 3), (1, 12, 24), "DepthToSpace"),
        (jnp.sin, (4, 3, 2, 6, 2), (3, 5, 1, 2, 4), (16, 3, 6), "SpaceToDepth"),
        (jnp.sin, (4, 6, 2, 2, 3), (1, 3, 2, 4, 5), (8, 12, 3), None),
        (convolved, (4, 6, 2, 2, 3), (1, 4, 2, 3, 5), (8, 12, 3), None),
    ],
)
def test_pixel_shuffles(tmp_path, batch, before, split, perm, joined, op):
    def function(x):
        return before(x).reshape(x.shape[0], *split).transpose(0, *perm).reshape(x.shape[0], *joined)

    x = normal(1 if batch == "1" else 2, 4, 6, 12)
    model = check_export(tmp_path, function, (x,), shapes=[f"{batch}, ..."])
    assert {"DepthToSpace", "SpaceToDepth"} & set(model.ops) == {op} - {None}


@pytest.mark.parametrize("flags", [(), ("--opset", "11"), ("--no-optimize",), ("--target", "tensorrt")])
def test_crops_of_feature_maps(tmp_path, flags):
    rng = np.random.default_rng(0)
    inside = rng.uniform(0, 1, (12, 4))
    at_edges = np.clip(rng.uniform(-0.5, 1.5, (24, 4)), 0, 1)
    boxes = np.float32([*inside, *at_edges, *rng.uniform(-0.5, 1.5, (12, 4))])
    holed = normal(1, 8, 6, 64)
    holed[0, 3, 2] = np.nan
    images = [holed, normal(3, 5, 9, 64), normal(1, 200, 1, 64), normal(1, 7, 4, 64), normal(1, 4, 10, 64)]
    runs = [(image, boxes, rng.integers(0, len(image), len(boxes), np.int32)) for image in images]
    runs.append((holed, boxes[:0], np.int32([])))
    specs = [spec_of(runs[0][0], [0, 1, 2]), spec_of(boxes, [0]), spec_of(runs[0][2], [0])]
    model = check_graph(
        tmp_path, lambda *xs: tf.image.crop_and_resize(*xs, (7, 10), extrapolation_value=-2.5), specs, runs, *flags
    )
    assert model.ops["Scan"] == (0 if "tensorrt" in flags else 1)


@pytest.mark.parametrize(("flags", "tolerance"), [((), 1e-4), (("--fp16",), 2e-2)])
def test_crops_between_convolutions(tmp_path, flags, tolerance):
    def function(x, boxes):
        features = tf.nn.conv2d(x, normal(3, 3, 2, 64) / 4, 1, "SAME")
        crops = tf.image.crop_and_resize(tf.repeat(tf.repeat(features, 2, 1), 2, 2), boxes, [0] * 6, (8, 8))
        return tf.nn.conv2d(crops, normal(3, 3, 64, 2) / 24, 1, "VALID")

    arrays = (normal(1, 10, 12, 2), np.random.default_rng(0).random((6, 4), np.float32))
    model = check_graph(tmp_path, function, [*map(spec_of, arrays)], [arrays], *flags, atol=tolerance)
    assert (model.ops["Scan"], model.ops["Resize"]) == (1, 2)
