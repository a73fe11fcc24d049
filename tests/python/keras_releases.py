"""Compares the cases of `keras_cases.py` with `predict` in older releases of Keras: `./dev keras-releases`.

Keras 3 is installed alone, over this environment's TensorFlow, and Keras 2 with its own. A release's models and results
are recorded once in FOLDER, so a later run only converts and compares.
"""

import argparse
import fnmatch
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

RELEASES = "2.15.0 3.3.3 3.4.1 3.5.0 3.6.0 3.7.0 3.8.0 3.9.2 3.10.0 3.11.3 3.12.4 3.13.2 3.14.1 3.15.1 3.16.0"

# What docs/keras.md says is refused.
REFUSALS = {
    ("3.3.3", "rms_scaling"),
    ("3.6.0", "dot_product_attention"),
    ("3.6.0", "Solarization"),
    ("3.7.0", "Solarization"),
}


def save_arrays(path, arrays):
    np.savez(path, *(np.array(array.tolist()) if array.dtype.kind == "O" else array for array in arrays))


def record_models(case, indices, folder):
    """Saves one model of these variants, or halves them until the release can run and save each part."""
    from keras_models import predicted

    try:
        model = case.model([case.variants[index] for index in indices])
        results = predicted(model, *case.arrays)
        model.save(str(folder / f"{indices[0]}.{case.file}"))
    except Exception:
        halves = (indices[: len(indices) // 2], indices[len(indices) // 2 :]) if len(indices) > 1 else ()
        return [part for half in halves for part in record_models(case, half, folder)]
    save_arrays(folder / f"{indices[0]}.npz", results)
    return [{"file": f"{indices[0]}.{case.file}", "results": f"{indices[0]}.npz", "variants": indices}]


def builds(case, variant):
    try:
        case.model([variant])
    except Exception:
        return False
    return True


def record(folder, pattern):
    """Runs with the release first on the path."""
    from keras_cases import CASES

    for name in fnmatch.filter(CASES, pattern):
        case, index = CASES[name], folder / name / "models.json"
        if index.exists():
            continue
        index.parent.mkdir(parents=True, exist_ok=True)
        save_arrays(index.parent / "inputs.npz", case.arrays)
        usable = [i for i, variant in enumerate(case.variants) if len(case.variants) < 5 or builds(case, variant)]
        index.write_text(json.dumps(record_models(case, usable, index.parent) if usable else []))


def differences(folder, model, may_refuse):
    from harness import Refused, assert_same, convert  # The environment of an old Keras has no ONNX.

    try:
        converted = convert(folder / model["file"])
    except Refused as refusal:
        return [] if may_refuse else [str(refusal).strip()]
    found = []
    results = converted.run(*np.load(folder / "inputs.npz").values())
    wanted = np.load(folder / model["results"]).values()
    for index, (name, got, want) in enumerate(zip(converted.outputs, results, wanted, strict=True)):
        try:
            assert_same(got, want, 1e-3, 1e-4)
        except AssertionError:
            found.append(f"output {index}, {name}, differs: {got.dtype}{got.shape} for {want.dtype}{want.shape}")
    return found


def compare(release, folder, pattern):
    variants = faults = 0
    for index in sorted(folder.glob(f"{pattern}/models.json")):
        for model in json.loads(index.read_text()):
            variants += len(model["variants"])
            for difference in differences(index.parent, model, (release, index.parent.name) in REFUSALS):
                faults += 1
                print(f"{release} {index.parent.name}/{model['file']}: {difference}")
    print(f"{release}: {variants} variants, {faults} differences", flush=True)
    return variants > 0 and faults == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("releases", nargs="*", default=RELEASES.split())
    parser.add_argument("-k", default="*", help="a glob of the cases' names")
    parser.add_argument("--record", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_intermixed_args()
    if options.record:
        return record(options.folder, options.k)
    agreements = []
    for release in options.releases:
        package, cases = options.folder / release / "package", options.folder / release / "cases"
        if not package.exists():
            needs = [f"tensorflow-cpu=={release}"] if release.startswith("2.") else ["--no-deps", f"keras=={release}"]
            subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", "--target", package, *needs], check=True)
        settings = {"PYTHONPATH": str(package), "TF_ENABLE_ONEDNN_OPTS": "0", "TF_CPP_MIN_LOG_LEVEL": "3"}
        isolation = ["-S"] if release.startswith("2.") else []
        recorder = [sys.executable, *isolation, __file__, cases, "--record", "-k", options.k]
        with (package.parent / "log").open("w") as log:
            subprocess.run(recorder, env=os.environ | settings, stdout=log, stderr=log, check=True)
        agreements.append(compare(release, cases, options.k))
    sys.exit(not all(agreements))


if __name__ == "__main__":
    main()
