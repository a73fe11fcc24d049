"""Checks the structure of src/ that the compiler does not: what each folder includes, and how it names operators."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from pathlib import Path

SOURCES = Path(__file__).parent.parent / "src"
OS_LAYER = Path("support/os")
OS_HEADER = re.compile(
    r"(sys|linux|mach)/.*|(unistd|fcntl|dirent|dlfcn|poll|pthread|signal|spawn|windows|io)\.h|csignal"
)
OPERATOR_AS_TEXT = re.compile(
    r'(?:[=!]= |\b(?:produced_by|starts_with|ends_with|op|reduce)\(|inner_node\(.*, )"([\w.]+)"'
)


def links_by_folder(root: Path) -> dict[Path, set[Path]]:
    """For each folder with a CMakeLists.txt, the folders that it names there."""
    lists = {file.parent.relative_to(root): file.read_text() for file in root.rglob("CMakeLists.txt")}
    by_name = {folder.name: folder for folder in lists}
    return {
        folder: {by_name[name] for name in re.findall(r"\btensorferry_(\w+)", text) if name in by_name} - {folder}
        for folder, text in lists.items()
    }


def reached_from(folder: Path, links: dict[Path, set[Path]]) -> set[Path]:
    reached: set[Path] = set()
    pending = list(links[folder])
    while pending:
        if (other := pending.pop()) not in reached:
            reached.add(other)
            pending += links[other]
    return reached


def problems(root: Path) -> Iterator[str]:
    links = links_by_folder(root)
    reached = {folder: reached_from(folder, links) for folder in links}
    yield from (f"{folder} depends on itself" for folder in links if folder in reached[folder])
    operators = set(re.findall(r'^OPERATOR\(\w+, "([^"]+)"', (root / "ir/operators.inc").read_text(), re.M))

    def folder_of(file: Path) -> Path | None:
        return next((parent for parent in file.parents if parent in links), None)

    for file in sorted(path.relative_to(root) for path in root.rglob("*") if path.suffix in (".h", ".cpp")):
        own, text = folder_of(file), (root / file).read_text()
        if own is None:
            yield f"{file} is in no library"
            continue
        for header in re.findall(r'^#include "(.+)"', text, re.M):
            if (other := folder_of(Path(header))) not in (None, own) and other not in reached[own]:
                yield f"{file} includes {header}, and {own} does not link {other}"
        for header in re.findall(r"^#\s*include <(.+)>", text, re.M):
            if OS_HEADER.fullmatch(header) and OS_LAYER not in file.parents:
                yield f"{file} includes <{header}>, which only {OS_LAYER} may"
        if own.parts[0] != "frontends":
            for name in sorted(operators.intersection(OPERATOR_AS_TEXT.findall(text))):
                yield f'{file} compares with the text "{name}", and not with its identifier'


def main() -> int:
    found = list(problems(Path(sys.argv[1]) if sys.argv[1:] else SOURCES))
    print(*found, sep="\n", end="\n" * bool(found))
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
