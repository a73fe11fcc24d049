"""GraphDefs, checkpoints and SavedModels, saved in each way that TensorFlow has."""

import shutil

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from harness import Refused, assert_same, convert
from operator_claims import converts
from tf_models import build_graph, save_function

v1 = tf.compat.v1
X = np.random.default_rng(0).standard_normal((2, 6), np.float32)


def write_graph(path, graph_def, as_text=False):
    path.write_bytes(text_format.MessageToBytes(graph_def) if as_text else graph_def.SerializeToString())
    return path


def save_checkpoint(folder, *, resource=False, partitioner=None, width=5, **saver_options):
    """A dense layer amid its training graph. Returns the checkpoint's prefix and the layer's result for X."""
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 6], "x")
        initializer = v1.random_normal_initializer(seed=1)
        w = v1.get_variable("w", [6, width], initializer=initializer, use_resource=resource, partitioner=partitioner)
        y = tf.tanh(x @ tf.convert_to_tensor(w), "y")
        v1.train.AdamOptimizer().minimize(tf.reduce_sum(y - v1.placeholder(tf.float32, name="labels")))
        session.run(v1.global_variables_initializer())
        return v1.train.Saver(**saver_options).save(session, str(folder / "model.ckpt"), 7), session.run(y, {x: X})


@pytest.mark.parametrize("as_text", [False, True])
def test_constants_keep_shape_and_value_in_every_encoding(tmp_path, as_text):
    dtypes = [np.bool_, np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
    arrays = []
    for dtype in [*dtypes, np.float16, np.float32, np.float64]:
        arrays += [np.full(shape, 3, dtype) for shape in [(0,), (2, 0), (), (1,)]] + [
            np.arange(-3, 3).reshape(2, 3).astype(dtype)
        ]
    arrays += [np.array(["a", "", "größe"], object), np.zeros((2, 0), object)]
    graph, outputs = build_graph(lambda: [tf.constant(a, tf.as_dtype(a.dtype)) for a in arrays], [])
    model = convert(write_graph(tmp_path / "m.pb", graph.as_graph_def(), as_text), "--outputs", ",".join(outputs))
    assert_same(model.run(), arrays, 0, 0)


@pytest.mark.parametrize(("listed", "expected"), [([], [0, 0, 0, 0]), ([7], [7, 7, 7, 7]), ([1, 2], [1, 2, 2, 2])])
@pytest.mark.parametrize(
    ("dtype", "field"), [(tf.float32, "float_val"), (tf.int64, "int64_val"), (tf.uint8, "int_val")]
)
def test_a_short_list_repeats_its_last_value(tmp_path, dtype, field, listed, expected):
    graph_def = build_graph(lambda: tf.constant([[1, 2], [3, 4]], dtype), [])[0].as_graph_def()
    tensor = graph_def.node[0].attr["value"].tensor
    tensor.ClearField("tensor_content")
    getattr(tensor, field).extend(listed)
    assert_same(
        convert(write_graph(tmp_path / "m.pb", graph_def)).run(),
        [np.array(expected, dtype.as_numpy_dtype).reshape(2, 2)],
    )


def test_a_graph_without_flags_uses_its_placeholders_and_unconsumed_tensors(tmp_path):
    graph, _ = build_graph(lambda a, b: [a + b, a * 2], [tf.TensorSpec([None, 6])] * 2)
    model = convert(write_graph(tmp_path / "m.pb", graph.as_graph_def()))
    assert (model.inputs, model.outputs) == (["x0:0", "x1:0"], ["y0:0", "y1:0"])
    assert_same(model.run(X, X), [X + X, X * 2])


def test_an_inner_tensor_as_input_keeps_its_shape_and_cuts_off_what_is_unsupported(tmp_path):
    def function(x):
        noise = tf.ensure_shape(tf.numpy_function(np.sin, [x], tf.float32), [None, 6])
        return tf.nn.relu(tf.identity(noise, "inner"))

    path = write_graph(tmp_path / "m.pb", build_graph(function, [tf.TensorSpec([None, 6])])[0].as_graph_def())
    model = convert(path, "--inputs", "inner", "--outputs", "y0")
    assert model.inputs == ["inner:0"]
    assert [dim.dim_value for dim in model.model.graph.input[0].type.tensor_type.shape.dim] == [0, 6]
    assert_same(model.run(X), [np.maximum(X, 0)])


def test_an_unknown_rank_comes_from_the_uses_or_is_asked_for(tmp_path):
    graph, _ = build_graph(lambda x: tf.matmul(x * 2, X.T), [tf.TensorSpec(None)])
    graph_def = graph.as_graph_def()
    for node in graph_def.node:
        if node.op == "BatchMatMulV2":
            node.op = "MatMul"
            node.ClearField("attr")
    model = convert(write_graph(tmp_path / "m.pb", graph_def))
    assert len(model.model.graph.input[0].type.tensor_type.shape.dim) == 2

    graph, _ = build_graph(
        lambda x: tf.raw_ops.SpaceToBatchND(input=x, block_shape=[2], paddings=[[0, 0]]), [tf.TensorSpec(None)]
    )
    with pytest.raises(Refused, match=r"--inputs 'x0:0\["):
        convert(write_graph(tmp_path / "m.pb", graph.as_graph_def()))


@converts("PlaceholderWithDefault")
def test_placeholders_with_defaults(tmp_path):
    graph, _ = build_graph(lambda x: x * v1.placeholder_with_default(2.0, [], "gain"), [tf.TensorSpec([2, 6])])
    path = write_graph(tmp_path / "m.pb", graph.as_graph_def())
    optional = convert(path)
    assert_same(optional.run(X), [X * 2])
    assert_same(optional.run(X, np.float32(3)), [X * 3])
    assert convert(path, "--use_default", "gain").inputs == ["x0:0"]
    assert [i.name for i in convert(path, "--ignore_default", "gain").session.get_inputs()] == ["x0:0", "gain:0"]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"resource": True},
        {"sharded": True},
        {"partitioner": v1.fixed_size_partitioner(3)},
        {"partitioner": v1.fixed_size_partitioner(3, axis=1), "resource": True, "width": 30000},
        {"write_version": 1},
        {"write_version": 1, "partitioner": v1.fixed_size_partitioner(2)},
    ],
)
def test_checkpoints(tmp_path, options):
    prefix, expected = save_checkpoint(tmp_path, **options)
    model = convert(f"{prefix}.meta", "--outputs", "y:0")
    assert model.inputs == ["x:0"]
    assert_same(model.run(X), [expected])


def test_a_checkpoint_is_found_by_any_of_its_names(tmp_path):
    prefix, _ = save_checkpoint(tmp_path / "run 1")
    names = [
        prefix,
        f"{prefix}.index",
        f"{prefix}.data-00000-of-00001",
        tmp_path / "run 1",
        tmp_path / "run 1/checkpoint",
    ]
    expected = convert(f"{prefix}.meta", "--outputs", "y", output=tmp_path / "a.onnx").path.read_bytes()
    for name in names:
        assert convert(name, "--outputs", "y", output=tmp_path / "b.onnx").path.read_bytes() == expected


@pytest.mark.parametrize("width", [5, 30000])
@pytest.mark.parametrize("suffix", [".index", ".data-00000-of-00001"])
def test_a_flipped_bit_in_a_checkpoint_is_reported(tmp_path, suffix, width):
    prefix, _ = save_checkpoint(tmp_path, width=width)
    with open(prefix + suffix, "r+b") as file:
        byte = file.read(41)[40]
        file.seek(40)
        file.write(bytes([byte ^ 4]))
    with pytest.raises(Refused, match=rf"{suffix}'.*checksum"):
        convert(prefix, "--outputs", "y", output=tmp_path / "m.onnx")
    assert not (tmp_path / "m.onnx").exists()


def test_a_checkpoint_of_weights_alone_is_named_as_such(tmp_path):
    prefix = tf.train.Checkpoint(v=tf.Variable(1.0)).save(str(tmp_path / "ckpt"))
    with pytest.raises(Refused, match="weights and no graph"):
        convert(prefix)


def test_saved_model_with_variables_of_one_name_and_captured_constants(tmp_path):
    first, second, captured = tf.Variable(X[0], name="v"), tf.Variable(X[1], name="v"), tf.constant(X)
    inner = tf.function(lambda x: x * first - second)
    path = save_function(
        tmp_path / "m", lambda x: inner(x) + captured, [tf.TensorSpec([2, 6])], tracked=[second, first]
    )
    for name in [path, f"{path}/", path / "saved_model.pb", path / "variables/variables.index"]:
        assert_same(convert(name, output=tmp_path / "m.onnx").run(X), [X * X[0] - X[1] + X])

    shutil.rmtree(path / "variables")
    with pytest.raises(Refused, match="variables.index"):
        convert(path)


def test_signatures_and_the_order_of_outputs(tmp_path):
    module = tf.Module()
    spec = [tf.TensorSpec([None, 6], name="x")]
    module.many = tf.function(lambda x: [x + float(i) for i in range(12)], input_signature=spec)
    module.one = tf.function(lambda x: {"negative": -x}, input_signature=spec)
    tf.saved_model.save(module, str(tmp_path / "m"), signatures={"many": module.many, "one": module.one})
    with pytest.raises(Refused, match="--signature_def with one of 'many', 'one'"):
        convert(tmp_path / "m")
    with pytest.raises(Refused, match="did you mean 'many'"):
        convert(tmp_path / "m", "--signature_def", "mny")
    assert_same(convert(tmp_path / "m", "--signature_def", "many").run(X), [X + i for i in range(12)])
    assert convert(tmp_path / "m", "--signature_def", "many", "--outputs", "output_3").outputs == ["output_3"]


@pytest.mark.parametrize("as_text", [False, True])
def test_tensorflow_1_saved_model_with_tags_and_a_vocabulary(tmp_path, as_text):
    (tmp_path / "words.txt").write_bytes(b"zero\r\none\r\ntwo\r\n")
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.string, [None])
        words = tf.lookup.TextFileInitializer(str(tmp_path / "words.txt"), tf.string, -2, tf.int64, -1)
        y = tf.gather(v1.Variable([10.0, 20.0, 30.0, 40.0]), tf.lookup.StaticHashTable(words, 3).lookup(x))
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(str(tmp_path / "m"))
        builder.add_meta_graph_and_variables(session, ["train"])
        builder.add_meta_graph(
            ["serve", "gpu"],
            {"predict": v1.saved_model.predict_signature_def({"word": x}, {"score": y})},
            v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS),
            main_op=v1.tables_initializer(),
        )
        builder.save(as_text)
    (tmp_path / "words.txt").unlink()
    with pytest.raises(Refused, match="--tag with one of 'train', 'gpu,serve'"):
        convert(tmp_path / "m")
    model = convert(tmp_path / "m", "--tag", "serve,gpu")
    assert_same(model.run(word=np.array(["two", "zero", "seven"])), [np.float32([30, 10, 40])])


def test_a_saved_model_without_signatures(tmp_path):
    class Network(tf.Module):
        def __init__(self):
            self.parts = {"b": tf.Variable(X[0], name="v"), "a": tf.Variable(X[1], name="v")}
            self.offset = tf.constant(X)

        @tf.function
        def __call__(self, x, negate=False):
            return {"z": x * self.parts["a"] + self.parts["b"], "y": (-x if negate else x) + self.offset}

    network = Network()
    network(tf.constant(X))
    tf.saved_model.save(network, str(tmp_path / "one"))
    model = convert(tmp_path / "one")
    assert (model.inputs, model.outputs) == (["x"], ["y", "z"])
    assert_same(model.run(X), [2 * X, X * X[1] + X[0]])

    network(tf.constant(X), negate=True)
    tf.saved_model.save(network, str(tmp_path / "two"))
    with pytest.raises(Refused, match="--concrete_function"):
        convert(tmp_path / "two")
    assert_same(convert(tmp_path / "two", "--concrete_function", 1).run(X)[0], 0 * X)


def test_a_recursive_function_and_a_cycle_are_refused(tmp_path):
    graph_def = build_graph(tf.function(lambda x: -x), [tf.TensorSpec([2])])[0].as_graph_def()
    function = graph_def.library.function[0]
    function.node_def[0].op = function.signature.name
    function.node_def[1].input[0] = f"{function.node_def[0].name}:{function.signature.output_arg[0].name}:0"
    with pytest.raises(Refused, match="calls itself"):
        convert(write_graph(tmp_path / "m.pb", graph_def))

    graph_def = build_graph(lambda x: tf.abs(-x), [tf.TensorSpec([2])])[0].as_graph_def()
    graph_def.node[1].input[0] = graph_def.node[2].name
    with pytest.raises(Refused, match="cycle"):
        convert(write_graph(tmp_path / "m.pb", graph_def), "--outputs", "y0")
