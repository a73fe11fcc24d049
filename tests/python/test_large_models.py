"""Weights above protobuf's 2 GB, what happens while they are written, and graphs of many branches."""

import os
import pty
import resource
import shutil
import signal
import subprocess

import numpy as np
import onnx
import pytest
from harness import EXECUTABLE, Converted, assert_same, tensorferry
from jax_models import artifact

ROWS, COLUMNS = 70_000, 16_384
MARKED_ROWS = [0, 65_535, 65_536, ROWS - 1]


def varint(number):
    """MLIR's longest form, which any number may take."""
    return b"\0" + number.to_bytes(8, "little")


def read_varint(data, at):
    length = (data[at] & -data[at]).bit_length() or 9
    value = int.from_bytes(data[at : at + length], "little")
    return value >> min(length, 8), at + length


def row(index):
    return (np.arange(COLUMNS) % 251 + index % 1000).astype(np.float16)


@pytest.fixture(scope="module")
def large_model(tmp_path_factory):
    """A lookup in float16[70000, 16384], 2.3 GB. The file is sparse: a splat is swapped for a hole."""
    table = f"tensor<{ROWS}x{COLUMNS}xf16>"
    small = artifact(f"""
    func.func @main(%i: tensor<i32>) -> tensor<1x{COLUMNS}xf16> {{
      %table = stablehlo.constant dense<0x5AA5> : {table}
      %zero = stablehlo.constant dense<0> : tensor<i32>
      %row = stablehlo.dynamic_slice %table, %i, %zero, sizes = [1, {COLUMNS}]
        : ({table}, tensor<i32>, tensor<i32>) -> tensor<1x{COLUMNS}xf16>
      return %row : tensor<1x{COLUMNS}xf16>
    }}""")
    at = small.index(b"\0") + 1
    header, sections = small[:at], {}
    while at < len(small):
        length, start = read_varint(small, at + 1)
        sections[small[at]], at = small[start : start + length], start + length
    size = 2 * ROWS * COLUMNS
    before, after = sections.pop(2).split(b"\x05\xa5\x5a")
    sections[3] = with_entry_grown(sections[3], len(before), len(varint(size)) + size - 3)

    folder = tmp_path_factory.mktemp("large")
    with open(folder / "model.mlirbc", "wb") as file:
        file.write(header + b"".join(bytes([kind]) + varint(len(data)) + data for kind, data in sections.items()))
        before += varint(size)
        file.write(b"\x02" + varint(len(before) + size + len(after)) + before)
        start = file.tell()
        for index in MARKED_ROWS:
            file.seek(start + 2 * COLUMNS * index)
            file.write(row(index).tobytes())
        file.write(after)
    yield folder / "model.mlirbc"
    shutil.rmtree(folder)


def with_entry_grown(sizes, position, growth):
    """Changes the size of the attribute that holds the byte at `position` of the attributes' data."""
    at = read_varint(sizes, read_varint(sizes, 0)[1])[1]
    while True:
        count, at = read_varint(sizes, read_varint(sizes, at)[1])
        for _ in range(count):
            flagged, end = read_varint(sizes, at)
            position -= flagged >> 1
            if position < 0:
                return sizes[:at] + varint(flagged + 2 * growth) + sizes[end:]
            at = end


def test_a_tensor_above_2_gb_is_read_back(large_model):
    output = large_model.with_name("out.onnx")
    done = tensorferry("convert", large_model, "-o", output)
    assert done.returncode == 0 and "writing" not in done.stderr, done.stderr
    assert os.path.getsize(f"{output}.data") > 2**31
    model = Converted(output)
    for index in MARKED_ROWS:
        assert_same(model.run(np.int32(index)), [row(index)[None]], rtol=0, atol=0)
    assert not model.run(np.int32(40_000))[0].any()


def test_an_interrupt_after_the_progress_bar_leaves_nothing(large_model, tmp_path):
    terminal, its_side = pty.openpty()
    # A background job would pass on that it ignores interrupts.
    command = ["env", "--default-signal=INT", EXECUTABLE, "convert", large_model, "-o", tmp_path / "out.onnx"]
    process = subprocess.Popen(command, stderr=its_side)
    os.close(its_side)
    assert b"writing [" in os.read(terminal, 100)
    process.send_signal(signal.SIGINT)
    assert process.wait() == -signal.SIGINT
    os.close(terminal)
    assert not list(tmp_path.iterdir())


def test_lack_of_space_leaves_the_old_output(large_model, tmp_path):
    output = tmp_path / "out.onnx"
    output.write_text("old")
    done = tensorferry(
        "convert", large_model, "-o", output, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**20,) * 2)
    )
    assert done.returncode == 1 and "cannot write" in done.stderr
    assert list(tmp_path.iterdir()) == [output] and output.read_text() == "old"


def seconds_for_branches(folder, count):
    """The least processor time of three runs, which other programs disturb little."""
    steps = "".join(
        f"v{i + 1} = If(c) <then_branch = a () => (float[n] a{i}) {{ a{i} = Sin(v{i}) }},"
        f" else_branch = b () => (float[n] b{i}) {{ b{i} = Tanh(v{i}) }}>\n"
        for i in range(count)
    )
    text = f'<ir_version: 8, opset_import: ["": 18]> g (float[n] v0, bool c) => (float[n] v{count}) {{ {steps} }}'
    onnx.save(onnx.parser.parse_model(text), folder / "m.onnx")
    times = []
    for _ in range(3):
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        assert f"{3 * count} nodes" in tensorferry("convert", folder / "m.onnx", "-o", folder / "out.onnx").stdout
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        times.append(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)
    return min(times)


def test_time_grows_with_the_branches_and_not_with_their_square(tmp_path):
    # Both are too large for the processor's cache. A scope that is copied for each branch makes it ten times.
    assert seconds_for_branches(tmp_path, 12_000) < 7 * seconds_for_branches(tmp_path, 3_000)
