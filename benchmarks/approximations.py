#!/usr/bin/env python3
"""Measures how far --tables and --precision f32 move the first action potential, and prints a Markdown table.

The list is tab-separated, with the columns `model`, `length` and `voltage_column`, and its models are in `models/`
beside it. Each runs by Rush-Larsen, at the largest step of a few that exact arithmetic survives. Exits with status 1
if tables move some APD90 by 0.1% or more.
"""

import argparse
import csv
import json
import statistics
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
# A tissue keeps its gates in float32 too. It has one cell here, which should behave like the cell alone.
IN_TISSUE = "--precision f32 in a tissue"
MODES = ["--tables", "--precision f32", IN_TISSUE, "--tables --precision f32"]
STEPS_MS = [0.01, 0.002, 0.0005, 0.0001]

Trace = list[tuple[float, float]]


class Row(NamedTuple):
    model: str
    step: float
    # The relative change of APD90 in each mode, or None where the run failed.
    changes: list[float | None]


def apd90(trace: Trace) -> float | None:
    """From the first rise through half the range to the fall through 90% of the way back to the rest before it."""
    voltages = [voltage for _, voltage in trace]
    if not voltages:
        return None
    half = (min(voltages) + max(voltages)) / 2

    def crossing(first: int, level: float, sign: int) -> tuple[int, float] | None:
        for index, ((early, before), (late, after)) in enumerate(pairwise(trace[first:]), first):
            if sign * before < sign * level <= sign * after:
                return index, early + (late - early) * (level - before) / (after - before)
        return None

    rise = crossing(0, half, 1)
    if rise is None:
        return None
    rest, peak = min(voltages[: rise[0] + 1]), max(voltages[rise[0] :])
    fall = crossing(rise[0], peak - 0.9 * (peak - rest), -1)
    return None if fall is None else fall[1] - rise[1]


def run(options: argparse.Namespace, case: dict[str, str], step: float, mode: str) -> Trace:
    path, voltage = (options.cases.parent / "models" / case["model"]).resolve(), case["voltage_column"]
    with tempfile.NamedTemporaryFile("w", suffix=".toml") as file:
        file.write(f"model = {json.dumps(str(path))}\n")
        if mode == IN_TISSUE:
            file.write(f'tissue = {{ shape = [1], spacing = 1, voltage = "{voltage}", diffusivity = 1 }}\n')
        file.flush()
        command = [options.binary, "run", file.name, "--method", "rush-larsen", "--length", case["length"]]
        command += ["--step", f"{step} ms", "--granularity", str(round(0.05 / step)), "--record", voltage]
        command += ["--device", options.device, "--threads", "1", *mode.removesuffix(" in a tissue").split()]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    rows = csv.reader(done.stdout.splitlines()[1:] if done.returncode == 0 else [])
    return [(float(time), float(voltage)) for time, voltage in rows]


def measure(options: argparse.Namespace, case: dict[str, str]) -> Row | str:
    for step in STEPS_MS:
        if trace := run(options, case, step, ""):
            if (exact := apd90(trace)) is None:
                return f"{case['model']}: no whole action potential"
            durations = [apd90(run(options, case, step, mode)) for mode in MODES]
            return Row(case["model"], step, [None if it is None else abs(it / exact - 1) for it in durations])
    return f"{case['model']}: no step is stable"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/blastema")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--only", default="", help="a part of the models' names")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    with options.cases.open() as file:
        cases = list(csv.DictReader(file, delimiter="\t"))
    cases = [case for case in cases if case["voltage_column"] != "-" and options.only in case["model"]]

    print(f"| Model | Step, ms | {' | '.join(MODES)} |\n{'|---' * (2 + len(MODES))}|")
    rows, skipped = [], []
    with ThreadPoolExecutor(options.jobs) as pool:
        for result in pool.map(lambda case: measure(options, case), cases):
            if isinstance(result, str):
                skipped.append(result)
                continue
            rows.append(result)
            changes = " | ".join("failed" if change is None else f"{change:.1e}" for change in result.changes)
            print(f"| {result.model} | {result.step} | {changes} |", flush=True)
    print("", *skipped, sep="\n")
    for column, mode in enumerate(MODES):
        if ran := [change for row in rows if (change := row.changes[column]) is not None]:
            print(f"{mode}: {len(ran)} ran, median {statistics.median(ran):.1e}, largest {max(ran):.1e}")
    if any(row.changes[0] is None or row.changes[0] >= 1e-3 for row in rows):
        raise SystemExit("tables moved an APD90 by 0.1% or more")


if __name__ == "__main__":
    main()
