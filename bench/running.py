"""Times converted models in ONNX Runtime beside their own frameworks, on one core."""

from __future__ import annotations

import argparse
import os
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import measure
import numpy as np


def compare(source: Path, framework: Callable[..., Any], inputs: list[Any]) -> tuple[float, float, float]:
    """Milliseconds in the framework and in ONNX Runtime, and the largest error as a share of the largest output."""
    measure.convert(source, source.with_name("model.onnx"), runs=1)
    session = measure.open_session(source.with_name("model.onnx"))
    # JAX returns before it has computed, and making an array waits for that.
    jobs: list[Callable[[], Any]] = [lambda: np.asarray(framework(*inputs)), lambda: measure.run(session, inputs)[0]]
    theirs, ours = measure.medians_ms(jobs, runs=15)
    want, got = (job() for job in jobs)
    return theirs, ours, np.abs(got - want).max() / np.abs(want).max()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="take only the models whose titles have one of these")
    words = parser.parse_args().words or [""]
    # The frameworks size their pools of threads when they are imported.
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    from running_models import MODELS

    rows, ratios = [], []
    for title in (title for title in MODELS if any(word in title for word in words)):
        with tempfile.TemporaryDirectory() as folder:
            theirs, ours, error = compare(*MODELS[title](Path(folder)))
        ratios.append(ours / theirs)
        rows.append([title, f"{theirs:.3g}", f"{ours:.3g}", f"{ratios[-1]:.2f}", f"{error:.0e}"])
    measure.print_table(["model", "framework ms", "converted ms", "ratio", "error"], rows)
    print(f"\nThe geometric mean of the ratios is {statistics.geometric_mean(ratios):.2f}.")


if __name__ == "__main__":
    main()
