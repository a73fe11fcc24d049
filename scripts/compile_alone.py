"""Compiles the given C++ sources one by one, since in a batch a source can live on its neighbours' includes."""

from __future__ import annotations

import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parent.parent


def flags_by_source() -> dict[Path, list[str]]:
    """The command of each source's batch, without its input and output."""
    flags = {}
    for entry in json.loads((ROOT / "build/compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        batch = Path(entry["file"])
        lines = batch.read_text().splitlines() if "Unity" in batch.parts else [f'#include "{batch}"']
        for line in lines:
            if line.startswith('#include "'):
                flags[Path(line.split('"')[1]).resolve()] = words[: words.index("-o")]
    return flags


def main() -> int:
    flags = flags_by_source()

    def compiles(source: Path) -> bool:
        return subprocess.run([*flags[source], "-fsyntax-only", source], cwd=ROOT / "build").returncode == 0

    sources = [source for name in sys.argv[1:] if (source := Path(name).resolve()) in flags]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return 0 if all(list(pool.map(compiles, sources))) else 1


if __name__ == "__main__":
    sys.exit(main())
