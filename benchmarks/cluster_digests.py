#!/usr/bin/env python3
"""Checks that each of a list of models writes the same rows and digest on one rank and on three under MPI.

The list is tab-separated, with the columns model, expect, method, length, step and granularity, and the models are in
the folder `models` beside it. Those to be rejected, sweeps and adaptive methods are passed over.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cluster import OPEN_MPI

MPIRUN = ["mpirun", "-n", "3", "--oversubscribe", "--bind-to", "none"]


def results(words: list[str]) -> tuple[str, bytes]:
    with tempfile.TemporaryDirectory() as name:
        folder, words = Path(name), [*words, "-o", "rows.csv", "--summary", "s.json"]
        done = subprocess.run(
            words, cwd=folder, env=OPEN_MPI | os.environ, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(done.stderr.strip())
        return json.loads((folder / "s.json").read_text())["digest"], (folder / "rows.csv").read_bytes()


def agrees(options: argparse.Namespace, case: dict[str, str]) -> bool:
    length = min(float(case["length"]), options.steps * float(case["step"]))
    words = [options.binary.resolve(), "run", options.cases.resolve().parent / "models" / case["model"]]
    words += ["--length", length, "--seed", 7, "--device", options.device, "--threads", 1]
    words += [word for key in ("method", "step", "granularity") for word in (f"--{key}", case[key])]
    alone = list(map(str, words))
    try:
        problem = None if results(alone) == results(MPIRUN + alone) else "the results differ"
    except RuntimeError as error:
        problem = str(error)
    if problem:
        print(f"{case['model']}: {problem}", flush=True)
    return not problem


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="built with --features mpi")
    parser.add_argument("cases", type=Path)
    parser.add_argument("--device", default="interpreter")
    parser.add_argument("--steps", type=float, default=float("inf"), help="the most for one model")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    with options.cases.open(encoding="utf-8") as file:
        cases = [
            case
            for case in csv.DictReader(file, delimiter="\t")
            if case["expect"] != "reject" and case["method"] in ("euler", "rk4") and not case["model"].endswith(".phsp")
        ]
    with ThreadPoolExecutor(options.jobs) as pool:
        agreed = sum(pool.map(lambda case: agrees(options, case), cases))
    print(f"{agreed} of {len(cases)} models agree")
    sys.exit(not 0 < agreed == len(cases))


if __name__ == "__main__":
    main()
