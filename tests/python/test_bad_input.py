"""Hostile TensorFlow files, and files as people save and name them."""

import json
import resource
import shutil

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from harness import ROOT, assert_same, convert, tensorferry
from tensorflow.core.framework import graph_pb2
from tf_models import build_graph, save_function

EXAMPLE = ROOT / "examples/tiny_cnn"
PLACEHOLDER = 'node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }'
TERABYTE = "dtype: DT_FLOAT tensor_shape { dim { size: 500000 } dim { size: 500000 } }"


def within_a_gigabyte(path, *flags):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9))

    return tensorferry("convert", path, "-o", f"{path}.out.onnx", *flags, preexec_fn=cap)


def refusal_of(folder, graph):
    """`graph` is a GraphDef in text form."""
    path = folder / "m.pb"
    path.write_bytes(text_format.Parse(graph, graph_pb2.GraphDef()).SerializeToString())
    done = within_a_gigabyte(path)
    assert done.returncode == 1 and "m.pb" in done.stderr and not (folder / "m.pb.out.onnx").exists(), done.stderr
    return done.stderr


def function(name, nodes, result, result_type="DT_FLOAT"):
    signature = (
        f'name: "{name}" input_arg {{ name: "a" type: DT_FLOAT }} output_arg {{ name: "r" type: {result_type} }}'
    )
    return f'function {{ signature {{ {signature} }} {nodes} ret {{ key: "r" value: "{result}" }} }}'


def calling_f0(functions):
    return f'{PLACEHOLDER} node {{ name: "y" op: "f0" input: "x" }} library {{ {" ".join(functions)} }}'


def test_functions_that_double_at_each_level(tmp_path):
    def twice(i):
        nodes = (
            f'node_def {{ name: "p" op: "f{i + 1}" input: "a" }} node_def {{ name: "q" op: "f{i + 1}" input: "p:r:0" }}'
        )
        return function(f"f{i}", nodes, "q:r:0")

    graph = calling_f0([*map(twice, range(60)), function("f60", "", "a")])
    assert "limit of 2000000 nodes" in refusal_of(tmp_path, graph)


def test_functions_nested_past_the_limit(tmp_path):
    chain = [function(f"f{i}", f'node_def {{ name: "p" op: "f{i + 1}" input: "a" }}', "p:r:0") for i in range(5000)]
    assert "deeper than the limit of 100" in refusal_of(tmp_path, calling_f0([*chain, function("f5000", "", "a")]))


def node(name, op, *inputs):
    edges = " ".join(f'input: "{edge}"' for edge in inputs)
    return f'node {{ name: "{name}" op: "{op}" {edges} attr {{ key: "T" value {{ type: DT_FLOAT }} }} }}'


def test_branches_of_tensorflow_1_nested_past_the_limit(tmp_path):
    depth = 300
    nodes = [PLACEHOLDER, PLACEHOLDER.replace('"x"', '"p"').replace("FLOAT", "BOOL"), node("m300", "Neg", "s299:1")]
    for i in range(depth):
        nodes.append(node(f"c{i}", "LogicalNot", f"q{i - 1}:1" if i else "p"))
        nodes.append(node(f"q{i}", "Switch", f"c{i}", f"c{i}"))
        nodes.append(node(f"s{i}", "Switch", f"s{i - 1}:1" if i else "x", f"c{i}"))
        nodes.append(node(f"m{i}", "Merge", f"s{i}", f"m{i + 1}"))
    assert "deeper than the limit of 100" in refusal_of(tmp_path, " ".join(nodes))


def test_a_loop_of_tensorflow_1_that_reads_its_own_result(tmp_path):
    nodes = [PLACEHOLDER, node("enter", "Enter", "x"), node("merge", "Merge", "enter", "next")]
    nodes += [node("less", "Less", "merge", "merge"), node("more", "LoopCond", "less")]
    nodes += [node("switch", "Switch", "merge", "more"), node("exit", "Exit", "switch"), node("y", "Neg", "exit")]
    nodes += [node("sum", "AddV2", "switch:1", "exit"), node("next", "NextIteration", "sum")]
    assert "cycle through the node 'exit'" in refusal_of(tmp_path, " ".join(nodes))


def test_an_input_without_a_type_is_named(tmp_path):
    graph = PLACEHOLDER.replace("DT_FLOAT", "DT_INVALID") + node("y", "Softplus", "x")
    assert "the input 'x:0' has no element type" in refusal_of(tmp_path, graph)


def test_loops_nested_in_their_conditions(tmp_path):
    """ONNX evaluates a condition in two places, so each level doubles the model."""
    floats = 'attr { key: "T" value { type: DT_FLOAT } }'

    def loop(i):
        attributes = f'attr {{ key: "cond" value {{ func {{ name: "f{i + 1}" }} }} }}'
        attributes += ' attr { key: "body" value { func { name: "step" } } }'
        attributes += ' attr { key: "T" value { list { type: DT_FLOAT } } }'
        return function(f"f{i}", f'node_def {{ name: "w" op: "While" input: "a" {attributes} }}', "w:output:0")

    step = function("step", f'node_def {{ name: "s" op: "Sin" input: "a" {floats} }}', "s:y:0")
    graph = calling_f0([*map(loop, range(40)), function("f40", "", "a"), step])
    scalar = 'attr { key: "shape" value { shape {} } } attr { key: "dtype"'
    assert "limit of 10000 bodies" in refusal_of(tmp_path, graph.replace('attr { key: "dtype"', scalar, 1))


def constant_plus_input(tensor):
    constant = (
        f'attr {{ key: "dtype" value {{ type: DT_FLOAT }} }} attr {{ key: "value" value {{ tensor {{ {tensor} }} }} }}'
    )
    total = 'node { name: "y" op: "AddV2" input: "x" input: "c" attr { key: "T" value { type: DT_FLOAT } } }'
    return f'{PLACEHOLDER} node {{ name: "c" op: "Const" {constant} }} {total}'


@pytest.mark.parametrize(
    ("tensor", "cause"),
    [
        (f'{TERABYTE} tensor_content: "abcd"', "has 4 bytes"),
        (f"{TERABYTE} float_val: [1, 2]", "stores 2 of its 250000000000 values"),
        ("dtype: DT_FLOAT tensor_shape {" + " dim { size: 4000000000 }" * 3 + "}", "64 bits"),
        ("dtype: DT_FLOAT tensor_shape {" + " dim { size: 1 }" * 65 + "}", "the limit is 64"),
    ],
    ids=["content", "list", "overflow", "rank"],
)
def test_constants_past_a_limit(tmp_path, tensor, cause):
    assert cause in refusal_of(tmp_path, constant_plus_input(tensor))


def test_a_terabyte_of_one_value_stays_small(tmp_path):
    (tmp_path / "m.pbtxt").write_text(constant_plus_input(f"{TERABYTE} float_val: 3"))
    done = within_a_gigabyte(tmp_path / "m.pbtxt", "--inputs", "x[1]")
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "m.pbtxt.out.onnx").stat().st_size < 1000


@pytest.fixture
def model_with_vocabulary(tmp_path):
    (tmp_path / "words.txt").write_text("zero\none\n")
    table = tf.lookup.StaticHashTable(
        tf.lookup.TextFileInitializer(str(tmp_path / "words.txt"), tf.string, -2, tf.int64, -1), -1
    )
    weights = tf.Variable([10, 20], dtype=tf.int64)
    specs = [tf.TensorSpec([2], tf.string)]
    return save_function(tmp_path / "m", lambda x: table.lookup(x) + weights, specs, tracked=[table, weights])


def test_a_model_of_symbolic_links_opens(tmp_path, model_with_vocabulary):
    (tmp_path / "blobs").mkdir()
    for index, file in enumerate([path for path in model_with_vocabulary.rglob("*") if path.is_file()]):
        file.symlink_to(file.rename(tmp_path / f"blobs/{index}"))
    for name in [model_with_vocabulary, model_with_vocabulary / "saved_model.pb"]:
        assert_same(convert(name, output=tmp_path / "m.onnx").run(["one", "zero"]), [np.array([11, 20])])


def test_a_linked_folder_of_assets_does_not_lead_outside(tmp_path, model_with_vocabulary):
    shutil.rmtree(model_with_vocabulary / "assets")
    (model_with_vocabulary / "assets").symlink_to(tmp_path)
    done = tensorferry("convert", model_with_vocabulary, "-o", tmp_path / "m.onnx")
    assert done.returncode == 1 and "outside the model's folder" in done.stderr


@pytest.mark.parametrize("name", ["FROZEN.PB", "frozen", "mon modèle (1).pb", "graph.pbtxt.txt", "-graph.PBTXT"])
@pytest.mark.parametrize("form", ["binary", "text", "windows"])
def test_a_graph_under_any_name(tmp_path, name, form):
    graph = build_graph(tf.nn.softplus, [tf.TensorSpec([2])])[0].as_graph_def()
    text = text_format.MessageToBytes(graph)
    forms = {
        "binary": graph.SerializeToString(),
        "text": text,
        "windows": b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"),
    }
    (tmp_path / name).write_bytes(forms[form])
    (tmp_path / "clean.pb").write_bytes(forms["binary"])
    assert convert(tmp_path / name).path.read_bytes() == convert(tmp_path / "clean.pb").path.read_bytes()


def test_a_folder_and_an_output_with_spaces_and_accents(tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "mes modèles/été 2")
    model = convert(f"{folder}/", "--external-data", output=tmp_path / "résultat final.ONNX")
    image = np.ones((1, 28, 28, 1), np.float32)
    source = tf.saved_model.load(str(EXAMPLE))
    assert_same(model.run(image), [source.serve(image)["scores"].numpy()])


NOTHING = """node { name: "none" op: "Const" attr { key: "dtype" value { type: DT_INT32 } }
  attr { key: "value" value { tensor { dtype: DT_INT32 tensor_shape { dim { size: 0 } } } } } }"""


def test_an_empty_operand_is_no_internal_error(tmp_path):
    node = """node { name: "y" op: "QuantizeAndDequantizeV3" input: ["x", "x", "x", "none"]
      attr { key: "T" value { type: DT_FLOAT } } }"""
    assert "its number of bits has 0 elements" in refusal_of(tmp_path, f"{PLACEHOLDER} {NOTHING} {node}")


@pytest.mark.parametrize("command", ["convert", "inspect"])
def test_a_limit_names_its_file(tmp_path, command):
    path = tmp_path / "model.json"
    path.write_text('{"modelTopology": ' + "[" * 600)
    done = tensorferry(command, path, "--json", *(["-o", tmp_path / "out.onnx"] if command == "convert" else []))
    assert done.returncode == 1
    assert "model.json': its JSON is nested more than 500 deep" in json.loads(done.stdout)["error"]


def test_a_path_that_the_file_system_rejects_is_bad_input(tmp_path):
    (tmp_path / "circle").symlink_to("circle")
    done = tensorferry("convert", tmp_path / "circle", "-o", tmp_path / "out.onnx")
    assert done.returncode == 1
    assert done.stderr.startswith(f"error: cannot read '{tmp_path}/circle': ")
