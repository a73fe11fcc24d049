"""A weight or a vocabulary is stored once, however it is used."""

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import pytest
import tensorflow as tf
from harness import assert_same, convert
from jax_models import check_export
from onnx_models import check, normal, parse
from tf_models import save_function

TABLE = normal(600, 64) / 4
TABLE[0] = 0
IDS = np.array([[3, 0, 599]], np.int32)
GAINS = normal(600)
ROUNDED = TABLE.astype(np.float16)


def embedded(ids):
    return jnp.tanh(jnp.asarray(TABLE)[ids])


def generated(ids):
    def step(state):
        return state[0] + 1, (embedded(state[1]) @ TABLE.T).argmin(-1)

    return jax.lax.while_loop(lambda state: state[0] < ids[0, 0], step, step((0, ids)))[1]


USES = {
    "transposed": lambda ids: embedded(ids) @ jnp.asarray(TABLE).T,
    "transposed in the source": lambda ids: embedded(ids) @ TABLE.T.copy(),
    "scaled": lambda ids: embedded(ids) @ jnp.asarray(TABLE).T / 7,
    "scaled for each token": lambda ids: embedded(ids)[0, :1] @ jnp.asarray(TABLE).T * GAINS,
    "scaled in the source": lambda ids: jnp.tanh(jnp.asarray(TABLE * 3)[ids]) @ TABLE.T.copy(),
    "split into heads": lambda ids: jnp.asarray(TABLE.reshape(600, 4, 16))[ids].reshape(3, 64) @ TABLE.T.copy(),
    "rounded in the source": lambda ids: jnp.asarray(ROUNDED)[ids].astype(np.float32) @ TABLE.T.copy(),
    "in a loop and before it": generated,
}


def size_of(model):
    return model.path.stat().st_size


@pytest.mark.parametrize("name", USES)
def test_a_tied_embedding_is_stored_once_and_not_computed_on_each_run(tmp_path, name):
    model = check_export(tmp_path, USES[name], [IDS])
    assert size_of(model) < 1.1 * TABLE.nbytes
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "loaded.onnx")
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    onnxruntime.InferenceSession(model.path, options)
    loaded = onnx.load(options.optimized_model_filepath).graph
    weights = {weight.name for weight in loaded.initializer}
    assert [node.op_type for node in loaded.node if node.op_type != "Loop" and set(node.input) <= weights] == []


@pytest.mark.parametrize("name", ["transposed", "transposed in the source", "scaled", "scaled for each token"])
def test_a_tied_embedding_is_stored_once_in_float16(tmp_path, name):
    model = check_export(tmp_path, USES[name], [IDS], flags=["--fp16"], rtol=0.02, atol=0.02)
    assert size_of(model) < 1.1 * ROUNDED.nbytes


def test_the_narrower_of_two_equal_weights_is_stored(tmp_path):
    wide = ROUNDED.T.astype(np.float32)
    model = check_export(tmp_path, lambda ids: jnp.asarray(ROUNDED)[ids].astype(np.float32) @ wide, [IDS])
    assert size_of(model) < 1.1 * ROUNDED.nbytes


@pytest.mark.parametrize("place", [(1, 0), (300, 17), (599, 30)])
@pytest.mark.parametrize("factor", [1, 3])
def test_weights_that_differ_in_one_element_stay_apart(tmp_path, place, factor):
    other = TABLE * factor
    other[place] *= 1.00001
    model = check_export(tmp_path, lambda ids: embedded(ids) @ other.T.copy(), [IDS])
    assert size_of(model) > 2 * TABLE.nbytes


def test_a_scaled_table_that_is_no_layers_weight_keeps_its_last_bits(tmp_path):
    thirds = TABLE / 3
    check_export(tmp_path, lambda ids: (jnp.asarray(TABLE)[ids], jnp.asarray(thirds)[ids]), [IDS], rtol=0, atol=0)


@pytest.mark.parametrize(("target", "copies"), [("onnxruntime", 1), ("tensorrt", 3)])
def test_a_convolution_with_another_normalization_folded_into_each_use(tmp_path, target, copies):
    kernel = normal(3, 3, 32, 32) / 9

    def function(x):
        for level in range(3):
            scaled = kernel * normal(32, seed=level)
            x = jnp.tanh(
                jax.lax.conv_general_dilated(x, scaled, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
            )
        return x

    model = check_export(tmp_path, function, [normal(1, 5, 5, 32)], flags=["--target", target])
    assert size_of(model) // kernel.nbytes == copies


def test_rows_of_a_weight_that_is_also_read_whole(tmp_path):
    text = """g (int64 i, float[2,64] x) => (float[2,64] y) <int64 second = {1}> {
      a = Gather(stack, second)  b = Gather(stack, i)  h = MatMul(x, a)  y = MatMul(h, b) }"""
    stack = normal(3, 64, 64) / 8
    assert size_of(check(tmp_path, parse(text, stack=stack), 2, normal(2, 64))) < 1.1 * stack.nbytes


@pytest.mark.parametrize("opset", [11, 18])
def test_a_vocabulary_is_stored_once(tmp_path, opset):
    words = [f"word number {i}" for i in range(3000)]
    numbers = np.arange(3000)[::-1]
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(words, numbers), -1)
    shuffle = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(numbers, numbers * 7 % 3000), -2)

    def function(*texts):
        return [shuffle.lookup(shuffle.lookup(table.lookup(text)) + i) for i, text in enumerate(texts)]

    specs = [tf.TensorSpec(shape, tf.string) for shape in ([None], [None, 2], [], [None, None])]
    model = convert(save_function(tmp_path / "model", function, specs, tracked=[table, shuffle]), "--opset", opset)
    # The second look-up in `shuffle` needs the first.
    assert model.ops["LabelEncoder"] == 3
    for count in (3, 0):
        pool = np.array(["other", *words[5:30]], object)
        texts = [pool[:count], pool[: 2 * count].reshape(count, 2), np.array(pool[9], object), pool[6:12].reshape(2, 3)]
        results = dict(zip(model.outputs, model.run(**{f"x{i}": text for i, text in enumerate(texts)}), strict=True))
        expected = function(*(tf.constant(text, tf.string) for text in texts))
        assert_same([results[f"output_{i}"] for i in range(4)], [y.numpy() for y in expected])
