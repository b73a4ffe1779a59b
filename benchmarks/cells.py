#!/usr/bin/env python3
"""Times populations and sheets of CellML cells beside other ways to run them, and prints a Markdown table.

Needs myokit and numpy; for the GPU also CuPy, with --peers 4 JAX and PyTorch, and with --profile Nsight Compute.
A model's first state must be its voltage. Exits with status 1 if two programs' mean voltages differ.
"""

import argparse
import csv
import json
import multiprocessing
import statistics
import subprocess
import tempfile
import time
import traceback
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from cell_peers import PEERS, Cell, Peer, Workload

ROOT = Path(__file__).resolve().parents[1]
REPEATS = 3
# How far each mode's mean voltage may be from a peer's.
MODES = {"": 1e-8, "--tables": 1e-2, "--precision f32": 1e-2}
LIMITS = {
    "sm__pipe_fp64_cycles_active.avg.pct_of_peak_sustained_elapsed": "float64",
    "sm__issue_active.avg.pct_of_peak_sustained_elapsed": "issue",
    "dram__throughput.avg.pct_of_peak_sustained_elapsed": "memory",
    "l1tex__throughput.avg.pct_of_peak_sustained_elapsed": "cache",
}
DURATION = "gpu__time_duration.sum"


def experiment(model: Path, voltage: str, work: Workload) -> str:
    tissue = f'[tissue]\nshape = [{work.side}, {work.side}]\nspacing = 1\nvoltage = "{voltage}"\ndiffusivity = 1'
    return f"""model = {json.dumps(str(model.resolve()))}
[time]
length = {work.steps * work.step}
step = {work.step}
method = "euler"
{tissue if work.sheet else f"[population]{chr(10)}size = {work.cells}"}
[set]
"{voltage}" = "default + 100 * (cell.index + 1 / 3) / cell.count"
[record]
variables = ["{voltage}"]
"""


@cache
def prepared(device: str, name: str, model: Path, work: Workload) -> Peer:
    return PEERS[device][name](Cell(model), work)


def compile_peer(device: str, name: str, model: Path, work: Workload) -> None:
    try:
        peer = prepared(device, name, model, work)
        # These compile when they first run. The CPU's peers would only fight for its cores.
        if device == "gpu":
            peer()
    except Exception:
        # Some libraries' exceptions cannot pass between processes.
        raise RuntimeError(traceback.format_exc()) from None


def time_peer(device: str, name: str, model: Path, work: Workload) -> tuple[float, float]:
    """The median time and the mean voltage. A slow peer runs once."""
    peer, seconds = prepared(device, name, model, work), list[float]()
    while len(seconds) < REPEATS and sum(seconds) < 0.5:
        began = time.perf_counter()
        mean = peer()
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds), mean


@dataclass
class Case:
    model: Path
    work: Workload
    voltage: str
    command: list[str]
    # A process for each, so that all can compile at once.
    peers: dict[str, ProcessPoolExecutor]

    def run(self, words: str) -> Any:
        return json.loads(subprocess.check_output([*self.command, *words.split(), "--summary", "-"]))

    def nearest_limit(self, mode: str) -> str:
        """The unit of the GPU that the longest launch keeps busiest, and how busy."""
        length = self.work.step * (4 if self.work.sheet else 100)
        ncu = ["ncu", "--clock-control", "none", "--csv", "--metrics", ",".join([DURATION, *LIMITS])]
        words = [*ncu, "--launch-skip", "1", "--launch-count", "3", *self.command, *mode.split()]
        text = subprocess.check_output([*words, "--length", str(length), "--summary", "/dev/null"], text=True)
        launches: dict[str, dict[str, float]] = {}
        for row in csv.DictReader(line for line in text.splitlines() if line.startswith('"')):
            launches.setdefault(row["ID"], {})[row["Metric Name"]] = float(row["Metric Value"].replace(",", ""))
        longest = max(launches.values(), key=lambda metrics: metrics[DURATION])
        busiest = max(LIMITS, key=lambda metric: longest[metric])
        return f"{longest[busiest]:.0f}% {LIMITS[busiest]}"


def measure(case: Case, options: argparse.Namespace) -> bool:
    """Prints a row, and returns whether all agree."""
    timed = [
        process.submit(time_peer, options.device, name, case.model, case.work).result()
        for name, process in case.peers.items()
    ]
    (best, their_mean), steps = timed[0], case.work.cells * case.work.steps / 1e9
    agree = all(abs(mean - their_mean) < MODES[""] for _, mean in timed)
    row = [case.model.stem, "sheet" if case.work.sheet else "population", *(f"{steps / it:.3g}" for it, _ in timed)]
    for mode in options.modes:
        ours = [case.run(mode) for _ in range(options.repeats)]
        agree &= abs(ours[0]["final"][case.voltage]["mean"] - their_mean) < MODES[mode]
        seconds = statistics.median(summary["stepping_s"] for summary in ours)
        limit = f", {case.nearest_limit(mode)}" if options.profile else ""
        row.append(f"{steps / seconds:.3g} ({best / seconds:.2f}{limit})")
    print("|", " | ".join(row), "|" if agree else "| THE MEAN VOLTAGES DIFFER", flush=True)
    return agree


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, default=[ROOT / "examples/models/luo_rudy_1991.cellml"])
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/blastema")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--steps", type=int, default=500)
    parser.add_argument("--repeats", type=int, default=REPEATS, help="of Blastema's runs")
    parser.add_argument("--peers", type=int, default=1, help="how many, from the fastest on")
    parser.add_argument("--exact", dest="modes", action="store_const", const=[""], default=list(MODES))
    parser.add_argument("--profile", action="store_true", help="give the share of the GPU's nearest limit")
    options = parser.parse_args()
    cells = 2048**2 if options.device == "gpu" else 256**2
    names = list(PEERS[options.device])[: options.peers]

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(16) as threads:
        cases: list[Case] = []
        for model in options.models:
            voltage = Cell(model).voltage
            for work in (Workload(sheet, cells, options.steps) for sheet in (False, True)):
                path = Path(folder) / f"{len(cases)}.toml"
                path.write_text(experiment(model, voltage, work))
                command = [str(options.binary.resolve()), "run", str(path), "--device", options.device]
                peers = {name: ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) for name in names}
                cases.append(Case(model, work, voltage, command, peers))
        compiling = [threads.submit(case.run, f"{mode} --length 0") for case in cases for mode in options.modes]
        for case in cases:
            compiling += [
                process.submit(compile_peer, options.device, name, case.model, case.work)
                for name, process in case.peers.items()
            ]
        device = [job.result() for job in compiling][0]["device"]

        titles = ["Model", "Workload", *names, *(f"`{mode}`" if mode else "Exact" for mode in options.modes)]
        print(f"| {' | '.join(titles)} |\n{'|---' * len(titles)}|")
        agreed = [measure(case, options) for case in cases]
    print(f"\n10^9 cell-steps/s, with the ratio to {names[0]}; {cells} cells, {options.steps} steps, on {device}")
    raise SystemExit(not all(agreed))


if __name__ == "__main__":
    main()
