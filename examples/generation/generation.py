"""What generate_text.py and transcribe.py share: converting a Flax model's `generate`, and comparing the two."""

from __future__ import annotations

import argparse
import functools
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.export
import numpy as np
import onnxruntime

TIMED_RUNS = 5


def argument_parser(description: str | None, model: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--model", default=model, help="a name on the Hugging Face Hub, or a folder")
    parser.add_argument("--tokens", type=int, default=32, help="the most tokens to generate")
    parser.add_argument("--output", type=Path, default=Path(Path(model).name + ".onnx"), help="the ONNX file to write")
    parser.add_argument("--converter", default="tensorferry", help="the executable")
    return parser


def keep_to_one_core() -> None:
    """XLA sizes its thread pool by the cores that it may use, so this comes before any computation."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def process_time(run: Callable[[], object]) -> float:
    start = time.process_time()
    run()
    return time.process_time() - start


def convert_and_compare(
    generate: Callable[..., Any], params: Any, inputs: dict[str, Any], arguments: argparse.Namespace
) -> Any:
    """Converts `generate(**inputs, params=params)`, and returns ONNX Runtime's tokens. Exits if they are not JAX's."""
    source = arguments.output.with_suffix(".jax")
    exported = jax.export.export(jax.jit(functools.partial(generate, params=params)))(*inputs.values())
    source.write_bytes(exported.serialize())
    subprocess.run([arguments.converter, "convert", source, "-o", arguments.output], check=True)

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(arguments.output, options)
    compiled = jax.jit(generate)

    def in_jax() -> Any:
        return np.asarray(compiled(**inputs, params=params))

    def in_onnx() -> Any:
        return session.run(None, inputs)[0]

    tokens, expected = in_onnx(), in_jax()
    if not np.array_equal(tokens, expected):
        raise SystemExit(f"ONNX Runtime gives\n{tokens}\nand JAX gives\n{expected}")
    jax_time, onnx_time = np.min([[process_time(in_jax), process_time(in_onnx)] for _ in range(TIMED_RUNS)], axis=0)
    weights = sum(leaf.nbytes for leaf in jax.tree.leaves(params))
    print(f"size: {arguments.output.stat().st_size / 1e6:.1f} MB, for {weights / 1e6:.1f} MB of weights")
    print(f"time: {onnx_time * 1e3:.0f} ms in ONNX Runtime, {jax_time * 1e3:.0f} ms in JAX, for the same tokens")
    return tokens
