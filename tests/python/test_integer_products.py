"""Products of bytes that sum in a wider type, against JAX."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax_models import check_export


def full_range(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max + 1, shape).astype(dtype)


@pytest.mark.parametrize("flags", [[], ["--opset", "11"]], ids=str)
@pytest.mark.parametrize("types", [("int8", "int8"), ("uint8", "int8"), ("int8", "uint8"), ("uint8", "uint8")], ids=str)
def test_dots(tmp_path, types, flags):
    weights = full_range(types[1], 600, 40)

    def products(x, y):
        return [
            jnp.einsum("bik,bjk->bij", x, y, preferred_element_type=jnp.int32),
            jnp.einsum("bik,jk->bij", x, weights, preferred_element_type=jnp.int32),
            (x.astype(jnp.int32) - 7) @ y[0, 0].astype(jnp.int32),
            x.astype(jnp.float32)[:, :2] @ weights[:9].T.astype(jnp.float32),
        ]

    runs = [(full_range(types[0], 2, n, 40), full_range(types[1], 2, 5, 40)) for n in (3, 7)]
    model = check_export(tmp_path, products, *runs, shapes=["_, n + 2, _", "..."], flags=flags)
    assert (model.ops["MatMulInteger"], model.ops["MatMul"]) == (4, 0)


def test_sums_wrap_around(tmp_path):
    x = np.full((2, 40_000), 255, np.uint8)
    check_export(tmp_path, lambda x: [jnp.matmul(x, x.T, preferred_element_type=t) for t in ("int32", "uint8")], (x,))


def test_sums_of_nothing(tmp_path):
    def product(x):
        return jnp.matmul(x, x.T, preferred_element_type=jnp.int32)

    model = check_export(tmp_path, product, (full_range("int8", 2, 3),), shapes=["n, k"])
    for shape in [(2, 0), (0, 2)]:
        result = model.run(np.zeros(shape, np.int8))[0]
        np.testing.assert_array_equal(result, np.zeros((shape[0], shape[0]), np.int32), strict=True)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_convolutions(tmp_path, dtype):
    def convolutions(x, w):
        options = {"dimension_numbers": ("NHWC", "HWIO", "NHWC"), "preferred_element_type": jnp.int32}
        return [
            lax.conv_general_dilated(x, w, (2, 1), "SAME", rhs_dilation=(1, 2), **options),
            lax.conv_general_dilated(x, w[:, :, :2], (1, 1), [(2, -1), (0, 1)], feature_group_count=2, **options),
        ]

    model = check_export(tmp_path, convolutions, (full_range(dtype, 2, 7, 8, 4), full_range(dtype, 3, 3, 4, 6)))
    assert model.ops["ConvInteger"] == 2
