"""Portable artifacts and jax.export files."""

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import pytest
from harness import Refused, assert_same, convert, tensorferry
from jax import lax
from jax_models import artifact, check_export, numbers, save_artifact, save_export
from jaxlib.mlir.dialects import stablehlo
from test_bad_input import within_a_gigabyte

ROWS = """
func.func @main(%x: tensor<4x3xf32>, %i: tensor<2x1xi32>) -> (tensor<2xf32>, tensor<10xi1>) {
  %rows = "stablehlo.gather"(%x, %i) {
    dimension_numbers = #stablehlo.gather<
      offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>,
    slice_sizes = array<i64: 1, 3>} : (tensor<4x3xf32>, tensor<2x1xi32>) -> tensor<2x3xf32>
  %w = stablehlo.constant dense<2.0> : tensor<3x3xf32>
  %y = stablehlo.dot_general %rows, %w, contracting_dims = [1] x [0]
    : (tensor<2x3xf32>, tensor<3x3xf32>) -> tensor<2x3xf32>
  %pair = stablehlo.tuple %w, %y : tuple<tensor<3x3xf32>, tensor<2x3xf32>>
  %sums = func.call @sum_second(%pair) : (tuple<tensor<3x3xf32>, tensor<2x3xf32>>) -> tensor<2xf32>
  %flags = stablehlo.constant dense<[true, false, false, true, true, false, false, false, false, true]> : tensor<10xi1>
  return %sums, %flags : tensor<2xf32>, tensor<10xi1>
}
func.func private @sum_second(%pair: tuple<tensor<3x3xf32>, tensor<2x3xf32>>) -> tensor<2xf32> {
  %y = stablehlo.get_tuple_element %pair[1] : (tuple<tensor<3x3xf32>, tensor<2x3xf32>>) -> tensor<2x3xf32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %e = stablehlo.tanh %y : tensor<2x3xf32>
  %sums = stablehlo.reduce(%e init: %zero) applies stablehlo.add across dimensions = [1]
    : (tensor<2x3xf32>, tensor<f32>) -> tensor<2xf32>
  return %sums : tensor<2xf32>
}
"""


@pytest.mark.parametrize("version", ["0.9.0", "0.10.0", "0.12.0", "0.14.0", "0.15.0", "1.1.0", "1.6.0", "1.10.0", None])
def test_every_bytecode_version(tmp_path, version):
    x = numbers((4, 3))
    got = convert(save_artifact(tmp_path, ROWS, version)).run(x, np.int32([[2], [7]]))
    assert_same(got, [3 * np.tanh(2 * x[[2, 3]].sum(1)), np.isin(np.arange(10), [0, 3, 4, 9])])


def test_a_newer_operator_version_is_refused_by_name(tmp_path):
    path = tmp_path / "model.mlirbc"
    path.write_bytes(artifact(ROWS).replace(b"gather_v2", b"gather_v7"))
    with pytest.raises(Refused, match="'gather_v7' is newer"):
        convert(path)


def test_composites_are_inlined(tmp_path):
    text = """
    func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
      %y = stablehlo.composite "my.square" %x {decomposition = @square} : (tensor<3xf32>) -> tensor<3xf32>
      return %y : tensor<3xf32>
    }
    func.func private @square(%x: tensor<3xf32>) -> tensor<3xf32> {
      %y = stablehlo.multiply %x, %x : tensor<3xf32>
      return %y : tensor<3xf32>
    }"""
    assert_same(convert(save_artifact(tmp_path, text)).run(np.float32([1, 2, 3])), [np.float32([1, 4, 9])])


def test_all_live_obstacles_are_listed(tmp_path):
    text = """
    func.func @main(%x: tensor<3x3xf32>) -> tensor<3x3xf32> {
      %dead = stablehlo.custom_call @unused(%x) : (tensor<3x3xf32>) -> tensor<3x3xf32>
      %y = stablehlo.custom_call @my_kernel(%x) : (tensor<3x3xf32>) -> tensor<3x3xf32>
      %z = "stablehlo.cross-replica-sum"(%y) {replica_groups = dense<0> : tensor<1x1xi64>}
        : (tensor<3x3xf32>) -> tensor<3x3xf32>
      return %z : tensor<3x3xf32>
    }"""
    with pytest.raises(Refused, match=r"(?s)2 nodes(?=.*cross-replica-sum)(?=.*@my_kernel)"):
        convert(save_artifact(tmp_path, text))


def test_a_function_that_calls_itself_is_an_error(tmp_path):
    text = """
    func.func @main(%x: tensor<f32>) -> tensor<f32> {
      %y = func.call @main(%x) : (tensor<f32>) -> tensor<f32>
      return %y : tensor<f32>
    }"""
    with pytest.raises(Refused, match="'main' calls itself"):
        convert(save_artifact(tmp_path, text))


def test_calls_that_double_at_each_level_are_refused_before_they_are_inlined(tmp_path):
    def function(name, callee):
        return f"""func.func @{name}(%x: tensor<f32>) -> tensor<f32> {{
          %y = func.call @{callee}(%x) : (tensor<f32>) -> tensor<f32>
          %z = func.call @{callee}(%y) : (tensor<f32>) -> tensor<f32>
          return %z : tensor<f32> }}"""

    text = "func.func @f40(%x: tensor<f32>) -> tensor<f32> { return %x : tensor<f32> }"
    text += "".join(function(f"f{i}" if i else "main", f"f{i + 1}") for i in range(40))
    assert "limit of 2000000" in within_a_gigabyte(save_artifact(tmp_path, text)).stderr


@pytest.mark.parametrize("container", ["artifact", "old artifact", "export"])
def test_damaged_files_never_crash(tmp_path, container):
    if container == "export":
        whole = save_export(tmp_path, lambda x: jnp.sort(x.at[1].add(2)).cumsum(), (numbers(4),)).read_bytes()
    else:
        whole = artifact(ROWS, stablehlo.get_minimum_version() if container == "old artifact" else None)
    rng = np.random.default_rng(0)
    for trial in range(40):
        damaged = bytearray(whole)
        damaged[rng.integers(len(whole))] = rng.integers(256)
        (tmp_path / "damaged").write_bytes(damaged[: rng.integers(len(whole))] if trial % 8 == 0 else damaged)
        done = tensorferry("convert", tmp_path / "damaged", "-o", tmp_path / "out.onnx")
        assert done.returncode == 0 or (done.returncode == 1 and "damaged" in done.stderr), done.stderr


def test_ports_and_sizes_keep_their_names(tmp_path):
    def function(params, unused, x):
        return {"logits": x @ params["w"], "size": x.sum()}

    arrays = {"w": numbers((3, 2))}, np.int32(1), numbers((5, 3))
    model = check_export(tmp_path, function, arrays, shapes=[None, None, "batch, _"])
    assert (model.inputs, model.outputs) == (["params.w", "unused", "x"], ["logits", "size"])
    assert model.model.graph.output[0].type.tensor_type.shape.dim[0].dim_param == "batch"


def test_several_platforms_give_the_code_for_the_cpu(tmp_path):
    def function(x):
        return lax.platform_dependent(x, cpu=jnp.sin, default=jnp.cos)

    model = check_export(tmp_path, function, (numbers((2, 3)),), shapes=["b, _"], platforms=["tpu", "cpu", "cuda"])
    assert model.ops == {"Sin": 1}


def test_sharding_constraints_are_dropped(tmp_path):
    sharding = jax.NamedSharding(jax.sharding.Mesh(jax.devices()[:1], ["x"]), jax.P("x"))
    check_export(tmp_path, lambda x: lax.with_sharding_constraint(x * 2, sharding) + 1, (numbers(4),))


@pytest.mark.parametrize("dtype", [jnp.float16, jnp.bfloat16])
@pytest.mark.parametrize("computed_in", ["float32", "own"])
def test_scanned_weights_stay_16_bit_and_are_stored_once(tmp_path, dtype, computed_in):
    weights = jnp.asarray(numbers((3, 128, 128)) / 12, dtype)
    inner = dtype if computed_in == "own" else jnp.float32

    def function(x):
        x = x.astype(inner) @ weights[0].T.astype(inner) if computed_in == "own" else x
        return lax.scan(lambda x, w: (jnp.tanh(x @ w.astype(inner)), None), x, weights)[0].astype(jnp.float32)

    model = check_export(tmp_path, function, (numbers((2, 128)),), atol=0.05)
    large = [tensor for tensor in model.model.graph.initializer if np.prod(tensor.dims) > 1000]
    assert {tensor.data_type for tensor in large} == {onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))}
    assert sum(np.prod(tensor.dims) for tensor in large) == weights.size
    assert model.ops["Loop"] == 0


def test_four_bit_weights(tmp_path):
    weights = jnp.asarray(numbers((200, 100), np.int8, bound=7), jnp.int4)
    check_export(tmp_path, lambda x: x @ weights.astype(jnp.float32), (numbers((2, 200)),), atol=1e-3)
