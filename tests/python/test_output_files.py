"""What a conversion may and may not do to the user's files."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
import zipfile

import numpy as np
import onnx
import onnxruntime
import pytest
from harness import EXECUTABLE, ROOT, Converted, assert_same, convert, tensorferry
from onnx import helper, numpy_helper

EXAMPLE = ROOT / "examples/tiny_cnn"
WIDTH = 2000
ONES = np.ones((1, WIDTH), np.float32)
ZIPPED = "__MODEL_PROTO.onnx"


def save_products(path, *matrices, **options):
    """A model that multiplies ONES by each matrix. Returns its result."""
    weights = [numpy_helper.from_array(m.astype(np.float32), f"w{i}") for i, m in enumerate(matrices)]
    nodes = [helper.make_node("MatMul", ["x", w.name], [f"{w.name}x"]) for w in weights]
    nodes.append(helper.make_node("Concat", [node.output[0] for node in nodes], ["y"], axis=1))
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ONES.shape)
    y = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [1, None])
    graph = helper.make_graph(nodes, "products", [x], [y], weights)
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 18)]), path, **options)
    return np.concatenate([matrix.sum(0) for matrix in matrices]).tolist()


def matrix(value, columns):
    return np.full((WIDTH, columns), value) + np.eye(WIDTH, columns)


class Pair:
    """Two models whose data files differ in layout, and an empty folder for their output."""

    def __init__(self, folder):
        self.old, self.new = folder / "old.onnx", folder / "new.onnx"
        self.old_result = save_products(self.old, matrix(1, 3))
        self.new_result = save_products(self.new, matrix(2, 2), matrix(3, 2))
        self.folder = folder / "out"
        self.folder.mkdir()
        self.output = self.folder / "m.onnx"
        self.trace = folder / "trace"

    def write(self, source, *flags, output=None):
        done = tensorferry("convert", source, "-o", output or self.output, *flags)
        assert done.returncode == 0, done.stderr
        return done

    def disturbed(self, injection, *arguments):
        """The command that converts while strace does something to one of its system calls."""
        return ["strace", "-f", "-o", self.trace, "-e", f"inject={injection}", EXECUTABLE, "convert", *arguments]


@pytest.fixture
def pair(tmp_path):
    return Pair(tmp_path)


def result_of(path):
    """ONNX's own loader is stricter about data files than the runtime."""
    return onnxruntime.InferenceSession(onnx.load(path).SerializeToString()).run(None, {"x": ONES})[0][0].tolist()


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def names(folder):
    return sorted(os.listdir(folder))


def assert_refused_untouched(folder, message, *arguments):
    before = contents(folder)
    done = tensorferry("convert", *arguments)
    assert done.returncode == 1 and message in done.stderr, done.stderr
    assert contents(folder) == before


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """One folder for each format, with nothing in it but the model, and the name to convert."""
    import keras
    import tensorflow as tf
    from tf_models import build_graph, save_function

    root = tmp_path_factory.mktemp("sources")
    made = {}

    def folder(kind, name):
        (root / kind).mkdir()
        made[kind] = name
        return root / kind / name

    (root / "words.txt").write_text("a\nb\n")
    words = tf.lookup.TextFileInitializer(str(root / "words.txt"), tf.string, -2, tf.int64, -1)
    used, unused = tf.Variable(np.float32([1, 2])), tf.Variable(np.ones(300, np.float32))
    tracked = [used, unused, tf.lookup.StaticHashTable(words, 0), tf.saved_model.Asset(str(ROOT / "LICENSE"))]
    spec = tf.TensorSpec([2])
    saved = save_function(folder("saved_model", "."), lambda x: x * used, [spec], tracked=tracked)
    folder("tflite", "m.tflite").write_bytes(tf.lite.TFLiteConverter.from_saved_model(str(EXAMPLE)).convert())
    shutil.copy(saved / "variables/variables.data-00000-of-00001", saved / "variables/variables.data-00001-of-00002")
    folder("graph_def", "m.pb").write_bytes(build_graph(tf.abs, [spec])[0].as_graph_def().SerializeToString())
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.compat.v1.placeholder(tf.float32, [2]) * tf.compat.v1.Variable([1.0, 2.0])
        session.run(tf.compat.v1.global_variables_initializer())
        tf.compat.v1.train.Saver().save(session, str(folder("checkpoint", "m.meta").with_suffix("")))
    network = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2)])
    network.save(folder("keras", "m.keras"))
    zipfile.ZipFile(root / "keras/m.keras").extractall(folder("unzipped", "."))
    nodes = [{"name": "w", "op": "Const"}, {"name": "y", "op": "Neg", "input": ["w"]}]
    manifest = [{"paths": ["shard"], "weights": [{"name": "w", "shape": [1], "dtype": "float32"}]}]
    folder("tfjs", "model.json").write_text(json.dumps({"modelTopology": {"node": nodes}, "weightsManifest": manifest}))
    (root / "tfjs/shard").write_bytes(bytes(4))
    return {kind: (root / kind, root / kind / name) for kind, name in made.items()}


@pytest.mark.parametrize("kind", ["saved_model", "tflite", "graph_def", "checkpoint", "keras", "unzipped", "tfjs"])
def test_no_part_of_the_source_is_an_output(tmp_path, sources, kind):
    folder, model = sources[kind]
    assert tensorferry("convert", model, "-o", tmp_path / "fine.onnx").returncode == 0
    for index, part in enumerate(folder / name for name in contents(folder)):
        symbolic, hard, zipped = (tmp_path / f"{index}{name}" for name in ("symbolic.onnx", "hard.onnx", ".zip"))
        symbolic.symlink_to(part)
        hard.hardlink_to(part)
        zipped.symlink_to(symbolic)
        for output in [part, folder / ".." / os.path.relpath(part, folder.parent), symbolic, hard, zipped]:
            assert_refused_untouched(folder, "part of the source", model, "-o", output)
        with open(part, "ab") as appended:
            done = subprocess.run([EXECUTABLE, "convert", model, "-o", "-"], stdout=appended, stderr=subprocess.PIPE)
        assert done.returncode == 1 and b"part of the source" in done.stderr


def test_nor_is_it_the_data_file_of_an_output(tmp_path, sources):
    source = shutil.copy(sources["tflite"][1], tmp_path / "m.data")
    assert_refused_untouched(tmp_path, "part of the source", source, "-o", tmp_path / "m", "--external-data")
    save_products(tmp_path / "a.onnx", matrix(1, 3), save_as_external_data=True, location="b.onnx.data")
    for flags in [[tmp_path / "b.onnx", "--external-data"], [tmp_path / "b.onnx.data"]]:
        assert_refused_untouched(tmp_path, "part of the source", tmp_path / "a.onnx", "-o", *flags)


def test_an_output_may_lie_in_the_folder_of_its_source(tmp_path, sources):
    for kind in ["saved_model", "tflite"]:
        folder = shutil.copytree(sources[kind][0], tmp_path / kind)
        (folder / "m.onnx").write_text("earlier")
        convert(folder, output=folder / "m.onnx")


@pytest.mark.parametrize("flags", [[], ["--external-data"]])
def test_an_onnx_file_may_replace_itself(pair, flags):
    expected = save_products(pair.output, matrix(4, 3), save_as_external_data=True, location="m.onnx.data")
    pair.write(pair.output, *flags)
    assert result_of(pair.output) == expected and onnx.load(pair.output).producer_name == "tensorferry"


CALLS = {"rename": "/^rename(at2?)?$", "link": "/^link(at)?$", "unlink": "/^unlink(at)?$", "write": "pwrite64"}


@pytest.mark.parametrize("call", ["rename", "link", "write"])
@pytest.mark.parametrize("earlier", [True, False])
@pytest.mark.parametrize(("name", "flags"), [("m.onnx", []), ("m.onnx", ["--external-data"]), ("m.zip", [])])
def test_a_failure_at_any_step_leaves_all_as_it_was(pair, name, flags, earlier, call):
    output, failures = pair.folder / name, 0
    for step in range(1, 12):
        for path in pair.folder.iterdir():
            path.unlink()
        if earlier:
            pair.write(pair.old, *flags, output=output)
        before = contents(pair.folder)
        command = pair.disturbed(f"{CALLS[call]}:error=EIO:when={step}", pair.new, "-o", output, *flags)
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode != 0:
            failures += 1
            assert done.returncode == 1 and "cannot write" in done.stderr and contents(pair.folder) == before
            continue
        assert names(pair.folder) == [name, *[f"{name}.data" for _ in flags]]
        model = zipfile.ZipFile(output).extract(ZIPPED, pair.trace.parent) if name == "m.zip" else output
        assert result_of(model) == pair.new_result
        if "INJECTED" not in pair.trace.read_text():
            break
    assert failures > 0 and "INJECTED" not in pair.trace.read_text()


@pytest.mark.parametrize("call", CALLS)
def test_a_kill_at_any_step_leaves_a_model_with_its_own_weights(pair, call):
    for step in range(1, 20):
        pair.write(pair.old, "--external-data")
        assert names(pair.folder) == ["m.onnx", "m.onnx.data"]
        injection = f"{CALLS[call]}:signal=KILL:when={step}"
        done = subprocess.run(pair.disturbed(injection, pair.new, "-o", pair.output, "--external-data"))
        assert result_of(pair.output) in (pair.old_result, pair.new_result)
        if done.returncode == 0:
            break
    assert done.returncode == 0 and step > 1


@pytest.mark.parametrize("step", range(1, 5))
def test_two_conversions_to_one_output_take_turns(pair, step):
    pair.write(pair.old, "--external-data")
    injection = f"{CALLS['rename']}:delay_enter=400000:when={step}"
    with subprocess.Popen(pair.disturbed(injection, pair.new, "-o", pair.output, "--external-data")) as slow:
        wait_until(lambda: pair.trace.exists() and pair.trace.read_text().count(" rename") >= step)
        pair.write(pair.old, "--external-data")
    assert slow.returncode == 0 and result_of(pair.output) == pair.old_result
    assert names(pair.folder) == ["m.onnx", "m.onnx.data"]


@pytest.mark.parametrize("name", ["m.onnx", "m.zip"])
@pytest.mark.parametrize("interrupt", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("call", ["write", "rename"])
def test_an_interrupt_leaves_no_hidden_file(pair, name, interrupt, call):
    output = pair.folder / name
    pair.write(pair.new, "--external-data", output=output)
    whole = contents(pair.folder)
    pair.write(pair.old, "--external-data", output=output)
    before = contents(pair.folder)
    injection = f"{CALLS[call]}:signal={interrupt.name}:when=1"
    # A background job would pass on that it ignores interrupts.
    command = ["env", "--default-signal=INT", *pair.disturbed(injection, pair.new, "-o", output, "--external-data")]
    assert subprocess.run(command).returncode == -interrupt
    assert contents(pair.folder) == (before if call == "write" else whole)


def slowed_executable(pair):
    """One that stops for a while at its first write to a file. It stays the child of its caller."""
    script = pair.trace.with_name("slow")
    tracer = f"strace -D -f -o {pair.trace} -e inject=pwrite64:delay_enter=1000000:when=1"
    script.write_text(f'#!/bin/sh\nexec {tracer} {EXECUTABLE} "$@"\n')
    script.chmod(0o700)
    return script


def wait_for_trace(pair, text):
    wait_until(lambda: pair.trace.exists() and text in pair.trace.read_text())


@pytest.mark.parametrize("interrupt", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_conversion_ends_with_the_python_process_that_began_it(pair, interrupt):
    output = pair.folder / "m.zip"
    output.write_text("earlier")
    program = (
        "import sys, tensorferry as t; t.convert.from_tflite(sys.argv[1], large_model=True, output_path=sys.argv[2])"
    )
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "python"), "TENSORFERRY": str(slowed_executable(pair))}
    command = ["env", "--default-signal=INT", sys.executable, "-c", program, pair.new, output]
    with subprocess.Popen(command, env={**environment, "TMPDIR": str(pair.trace.parent)}) as python:
        wait_for_trace(pair, "pwrite64")
        python.send_signal(interrupt)
    wait_for_trace(pair, "killed by SIGTERM")
    assert names(pair.folder) == ["m.zip"] and output.read_text() == "earlier"


@pytest.mark.parametrize("change", ["emptied", "cut by a byte", "rewritten"])
@pytest.mark.parametrize("flags", [[], ["--fp16"]], ids=["copied", "computed"])
def test_a_source_that_changes_meanwhile(pair, change, flags):
    save_products(pair.new, matrix(1, 300))
    content = pair.new.read_bytes()
    pair.output.write_text("earlier")
    command = [slowed_executable(pair), "convert", pair.new, "-o", pair.output, "--json", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        wait_for_trace(pair, "pwrite64")
        pair.new.write_bytes({"emptied": b"", "cut by a byte": content[:-1], "rewritten": content[::-1]}[change])
        error = json.load(process.stdout)["error"]
    assert process.returncode == 1 and "new.onnx' changed" in error
    assert names(pair.folder) == ["m.onnx"] and pair.output.read_text() == "earlier"


@pytest.mark.parametrize(("flags", "members"), [([], [ZIPPED]), (["--large_model"], [ZIPPED, f"{ZIPPED}.data"])])
def test_an_output_named_zip_is_one(pair, flags, members):
    output = pair.folder / "m.ZIP"
    report = json.loads(pair.write(pair.new, "--json", *flags, output=output).stdout)
    assert names(pair.folder) == ["m.ZIP"] and (report["bytes"], report["data_file"]) == (output.stat().st_size, None)
    with zipfile.ZipFile(output) as archive:
        assert archive.namelist() == members and archive.testzip() is None
        archive.extractall(pair.folder)
    assert result_of(pair.folder / ZIPPED) == pair.new_result


@pytest.mark.parametrize("flags", [["--json"], [], ["--json", "--external-data"]])
def test_a_report_that_cannot_be_printed_is_a_failure(pair, flags):
    pair.write(pair.old, *flags)
    before = contents(pair.folder)
    commands = [["convert", pair.new, "-o", pair.output, *flags], ["convert", pair.new, "-o", "-"]]
    with open("/dev/full", "w") as full:
        for command in [*commands, ["inspect", pair.new, "--json"], ["ops"], ["--version"]]:
            done = subprocess.run([EXECUTABLE, *command], stdout=full, stderr=subprocess.PIPE, text=True)
            assert done.returncode == 1 and "cannot write" in done.stderr, command
    assert contents(pair.folder) == before


def test_permissions_stay(pair):
    def modes():
        return {path.name: path.stat().st_mode & 0o777 for path in pair.folder.iterdir()}

    for name, mode in [("m.onnx", 0o600), ("m.zip", 0o664)]:
        (pair.folder / name).touch()
        (pair.folder / name).chmod(mode)
        pair.write(pair.new, "--external-data", output=pair.folder / name)
    assert modes() == {"m.onnx": 0o600, "m.onnx.data": 0o600, "m.zip": 0o664}
    (pair.folder / "m.onnx.data").chmod(0o440)
    pair.write(pair.old, "--external-data")
    assert tensorferry("convert", pair.old, "-o", pair.folder / "fresh.onnx", umask=0o027).returncode == 0
    assert modes() == {"m.onnx": 0o600, "m.onnx.data": 0o440, "m.zip": 0o664, "fresh.onnx": 0o640}


@pytest.mark.parametrize("flags", [[], ["--external-data"]])
def test_a_symbolic_link_is_written_through(pair, flags):
    near, far = pair.folder / "latest.onnx", pair.trace.with_name("far.onnx")
    near.symlink_to("m.onnx")
    far.symlink_to("out/latest.onnx")
    assert "note" not in pair.write(pair.old, *flags, output=near).stderr
    assert result_of(near) == result_of(pair.output) == pair.old_result
    assert ("load the model as" in pair.write(pair.new, *flags, output=far).stderr) == bool(flags)
    assert result_of(pair.output) == pair.new_result and near.is_symlink() and far.is_symlink()


def test_outputs_that_could_not_be_loaded_or_are_no_files(pair, tmp_path):
    def refused(message, output):
        assert_refused_untouched(tmp_path, message, pair.new, "-o", output, "--external-data")

    pair.write(pair.old, "--external-data")
    (tmp_path / "link.onnx").symlink_to(pair.output)
    (tmp_path / "m.onnx.data").write_text("other weights")
    refused("for its weights", tmp_path / "link.onnx")
    (tmp_path / "a.onnx.data").symlink_to("m.onnx.data")
    refused("symbolic link", tmp_path / "a.onnx")
    (tmp_path / "b.onnx").write_text("earlier")
    (tmp_path / "b.onnx.data").mkdir()
    refused("not a regular file", tmp_path / "b.onnx")
    (tmp_path / "circle").symlink_to("circle")
    refused("symbolic links", tmp_path / "circle")
    refused("No such file", tmp_path / "missing/m.onnx")


def test_a_dash_is_standard_output(pair):
    done = subprocess.run([EXECUTABLE, "convert", pair.new, "-o", "-"], capture_output=True, cwd=pair.folder)
    assert done.returncode == 0 and b"opset 18" in done.stderr and not names(pair.folder)
    pair.output.write_bytes(done.stdout)
    assert_same(Converted(pair.output).run(ONES), [np.float32([pair.new_result])])
    assert tensorferry("convert", pair.new, "-o", "-", "--json").returncode == 2
    done = tensorferry("convert", pair.new, "-o", "-", "--external-data")
    assert (done.returncode, done.stdout) == (1, "") and "takes only one" in done.stderr


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1"])
def test_so_is_a_link_to_it(pair, name):
    pair.write(pair.new)
    log = pair.folder / "log"
    log.write_bytes(b"earlier")
    with log.open("ab") as appended:
        subprocess.run([EXECUTABLE, "convert", pair.new, "-o", name], stdout=appended, check=True)
    assert log.read_bytes() == b"earlier" + pair.output.read_bytes()


def test_the_file_behind_another_stream_keeps_its_content(pair):
    log = pair.folder / "log"
    log.write_text("earlier")
    with log.open("a") as appended:
        done = subprocess.run([EXECUTABLE, "convert", pair.new, "-o", "/dev/stderr"], stderr=appended)
    assert done.returncode == 1 and log.read_text().startswith("earlier") and "would be lost" in log.read_text()


@pytest.mark.parametrize("flags", [[], ["--external-data"]])
def test_only_a_model_that_replaces_its_source_waits_for_the_disk(pair, flags):
    def with_failing_sync(source):
        command = pair.disturbed("fsync:error=EIO", source, "-o", pair.output, *flags)
        return subprocess.run(command, capture_output=True, text=True)

    pair.write(pair.old, *flags)
    assert with_failing_sync(pair.new).returncode == 0
    before = {path: path.read_bytes() for path in pair.folder.iterdir()}
    done = with_failing_sync(pair.output)
    assert done.returncode == 1 and "Input/output error" in done.stderr
    assert {path: path.read_bytes() for path in pair.folder.iterdir()} == before
