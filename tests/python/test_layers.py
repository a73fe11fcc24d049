"""scripts/check_layers.py finds each kind of breach."""

import runpy

import pytest
from harness import ROOT

problems = runpy.run_path(str(ROOT / "scripts/check_layers.py"))["problems"]


@pytest.mark.parametrize(
    ("file", "text", "expected"),
    [
        ("ops/a.cpp", '#include "ir/graph.h"\n#include "support/text.h"', None),
        ("support/os/a.cpp", "#include <unistd.h>", None),
        ("ir/a.cpp", '#include "ops/builder.h"', "ir does not link ops"),
        ("ops/a.cpp", "#include <sys/mman.h>", "only support/os may"),
        ("ops/a.cpp", 'x.produced_by("Add")', 'the text "Add"'),
        ("support/CMakeLists.txt", "tensorferry_library(support PUBLIC tensorferry_ops)", "depends on itself"),
    ],
)
def test_breaches(tmp_path, file, text, expected):
    files = {"support/CMakeLists.txt": "", "ir/CMakeLists.txt": "tensorferry_support"}
    files |= {"ops/CMakeLists.txt": "tensorferry_ir", "ir/operators.inc": 'OPERATOR(kAdd, "Add")', file: text}
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    found = list(problems(tmp_path))
    assert any(expected in line for line in found) if expected else not found
