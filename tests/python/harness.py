"""Runs the built executable, and its output in ONNX Runtime."""

import collections
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

ROOT = Path(__file__).parents[2]
EXECUTABLE = Path(os.environ.get("TENSORFERRY", ROOT / "build/tensorferry"))


class Refused(Exception):
    """The converter exited with status 1; the argument is its message."""


def tensorferry(*arguments, **options):
    done = subprocess.run([EXECUTABLE, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options)
    assert "internal error" not in done.stderr + done.stdout, done.stderr + done.stdout
    return done


def convert(source, *flags, output=None):
    """Converts to `output`, by default beside the source. Raises Refused."""
    output = output or Path(f"{source}.out.onnx")
    done = tensorferry("convert", source, "-o", output, *flags)
    if done.returncode == 1:
        raise Refused(done.stderr)
    assert done.returncode == 0, done.stderr
    return Converted(output, done.stdout + done.stderr)


def count_ops(graph):
    counts = collections.Counter(node.op_type for node in graph.node if node.op_type != "Constant")
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.type == onnx.AttributeProto.GRAPH:
                counts += count_ops(attribute.g)
    return counts


class Converted:
    """A converted model that passed ONNX's full check and loaded in ONNX Runtime."""

    def __init__(self, path, log=""):
        self.path, self.log = path, log
        self.model = onnx.load(path, load_external_data=False)
        if "without a rank" not in log:
            onnx.checker.check_model(path, full_check=True)
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        self.ops = count_ops(self.model.graph)
        self.inputs = [value.name for value in self.model.graph.input]
        self.outputs = [value.name for value in self.model.graph.output]

    def run(self, *arrays, **named):
        """The outputs in order. Their declared shapes must be true."""
        feed = {
            name: np.asarray(array) for name, array in {**dict(zip(self.inputs, arrays, strict=False)), **named}.items()
        }
        results = self.session.run(
            None, {n: as_text(a).astype(object) if a.dtype.kind in "OSU" else a for n, a in feed.items()}
        )
        for declared, result in zip(self.model.graph.output, results, strict=True):
            if declared.type.tensor_type.HasField("shape"):
                dims = zip(declared.type.tensor_type.shape.dim, result.shape, strict=True)
                assert all(dim.dim_value == size for dim, size in dims if dim.HasField("dim_value")), declared
        return results


def as_text(array):
    items = [item.decode() if isinstance(item, bytes) else item for item in array.flat]
    return np.array(items, dtype=str).reshape(array.shape)


def assert_same(got, want, rtol=1e-4, atol=1e-5):
    """Compares arrays, or lists of arrays, in dtype, shape and values."""
    if isinstance(want, list | tuple):
        for one, other in zip(got, want, strict=True):
            assert_same(one, other, rtol, atol)
        return
    got, want = np.asarray(got), np.asarray(want)
    if want.dtype.kind in "OSU":
        got, want = as_text(got), as_text(want)
    else:
        assert got.dtype == want.dtype
    assert got.shape == want.shape
    if want.dtype.kind in "fc":
        np.testing.assert_allclose(got, want, rtol, atol)
    else:
        np.testing.assert_array_equal(got, want)


def run_without_vnni(folder, paths, x):
    """The first result of each model. Under valgrind, ONNX Runtime finds AVX2 and no VNNI, whatever the processor."""
    np.save(folder / "x.npy", x)
    program = (
        "import sys, numpy, onnxruntime\n"
        "for path in sys.argv[1:]:\n"
        "    numpy.save(path, onnxruntime.InferenceSession(path).run(None, {'x': numpy.load('x.npy')})[0])"
    )
    subprocess.run(["valgrind", "--tool=none", "-q", sys.executable, "-c", program, *paths], cwd=folder, check=True)
    return [np.load(f"{path}.npy") for path in paths]
