"""Lets a test name the operators that it stands for, and fails it unless its conversions really depend on them."""

import functools
import importlib
import json
import re
import tempfile
from pathlib import Path
from unittest import mock

import harness
import pytest
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.protobuf.meta_graph_pb2 import MetaGraphDef
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

CLAIMED = set()


def operators_of(frontend):
    return re.findall(rf"^{frontend} +(?:custom\.)?(\S+)", harness.tensorferry("ops").stdout, re.M)


def as_listed(op):
    """From the spelling of `inspect` to that of `ops`."""
    return op.removeprefix("stablehlo.").replace("custom_call @mhlo.", "chlo.").replace(" @", ".")


def all_claims():
    for path in Path(__file__).parent.glob("test_*.py"):
        if "operator_claims" in path.read_text():
            importlib.import_module(path.stem)
    return CLAIMED


def with_broken_operator(path, content, op):
    if path.name == "saved_model.pb":
        message = SavedModel.FromString(content)
        graph = message.meta_graphs[0].graph_def
    elif path.suffix == ".meta":
        message = MetaGraphDef.FromString(content)
        graph = message.graph_def
    else:
        message = graph = GraphDef.FromString(content)
    for node in [*graph.node, *(node for function in graph.library.function for node in function.node_def)]:
        if node.op == op:
            node.op = "Broken"
            del node.input[:]
    return message.SerializeToString()


class Witness:
    """Stands in for `harness.tensorferry`, and strikes off the operators that each conversion needs."""

    def __init__(self, operators):
        self.unseen, self.run = set(operators), harness.tensorferry

    def __call__(self, *arguments):
        done = self.run(*arguments)
        if self.unseen and arguments[0] == "convert" and done.returncode == 0:
            _, source, _, _, *flags = arguments
            self.unseen -= self.needed_by(Path(source), flags)
        return done

    def needed_by(self, source, flags):
        path = Path(f"{source}.meta") if Path(f"{source}.meta").exists() else source
        path = path / "saved_model.pb" if path.is_dir() else path
        if path.suffix not in (".pb", ".meta"):
            return set(map(as_listed, json.loads(self.run("inspect", source, "--json").stdout)["operators"]))
        # `inspect` leaves out what TensorFlow's importer resolves, so each operator is broken in turn.
        content, usual, needed = path.read_bytes(), self.outcome(source, flags), set()
        for op in self.unseen:
            path.write_bytes(with_broken_operator(path, content, op))
            if self.outcome(source, flags) != usual:
                needed.add(op)
        path.write_bytes(content)
        return needed

    def outcome(self, source, flags):
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder, "model.onnx")
            done = self.run("convert", source, "-o", output, "--json", *flags)
            return done.returncode or (output.read_bytes(), json.loads(done.stdout)["notes"])


def witnessed(test, operators_of_call):
    @functools.wraps(test)
    def run(*arguments, **named):
        witness = Witness(operators_of_call(named))
        with mock.patch.object(harness, "tensorferry", witness):
            test(*arguments, **named)
        assert not witness.unseen, f"no conversion of this test depends on {sorted(witness.unseen)}"

    return run


def converts(operators):
    """Each run of the test converts all of the space-separated operators."""
    CLAIMED.update(operators.split())
    return lambda test: witnessed(test, lambda _: operators.split())


def converts_each(operators):
    """Runs the test with each of the space-separated operators as its argument `op`."""
    CLAIMED.update(operators.split())
    return lambda test: pytest.mark.parametrize("op", operators.split())(witnessed(test, lambda named: [named["op"]]))
