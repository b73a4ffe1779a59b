#!/usr/bin/env python3
"""Measures runs on several ranks: the exchange methods, scaling on cores, and a projection to 16 GPUs.

The methods are compared with ranks as threads that share one device, so they show what each method costs and not a
speed-up. Scaling needs a binary with MPI and a core for each rank. Exits with status 1 if any digest differs from that
of one rank.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import make_network
import make_ring

ROOT = Path(__file__).resolve().parents[1]
STEP = 0.005
PAPER_SHEET = (350, 343)
FSK_VOLTAGE = f"{make_network.MEMBRANE}:v"
RING_VOLTAGE = f"a27842d2-d992-485f-b1e8-006f97e1b4e4:V_1st@{make_ring.identifier(make_ring.CELL, 0)}"
ACTIVITIES = ("calculation", "transfer", "copy", "communication")
# The paper's two methods and the final one, which are also traced, and the improvements on the way.
COMPARED = ("everything", "communicated", "auto")
METHODS = ("everything", "communicated", "phase", "recompute", "overlap", "auto")
# Copying everything is so slow that it takes fewer steps.
FEW_STEPS = 10
GPUS = 16
# One machine needs no network.
OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_oob_tcp_if_include": "lo",
}
SHEET = """model = {model}
[tissue]
shape = [{shape[0]}, {shape[1]}]
spacing = 0.2
voltage = "{voltage}"
diffusivity = 0.1
[set]
"{voltage}" = "default + cell.index / cell.count"
[[stimulus]]
where = "cell.x < 2"
start = 0
duration = 1
rate = 80
[record]
cells = [0]
"""


@dataclass(frozen=True)
class Model:
    title: str
    path: Path
    voltage: str


@dataclass
class Run:
    """A run that can be held once it is set up: it writes its rows to a pipe, and steps when that is opened."""

    model: Model
    steps: int
    devices: list[str]
    options: Sequence[object] = ()
    traced: bool = False
    mpi_ranks: int = 0
    threads: int = 1
    summary: dict[str, Any] = field(default_factory=dict)
    # By rank and activity, the microseconds in each step.
    activities: dict[tuple[int, str], dict[int, float]] = field(default_factory=dict)

    def start(self, binary: Path, scratch: Path) -> None:
        self.folder = Path(tempfile.mkdtemp(dir=scratch))
        os.mkfifo(self.folder / "rows.csv")
        launcher = ["mpirun", "-n", self.mpi_ranks, "--oversubscribe", "--bind-to", "none"] if self.mpi_ranks else []
        # Both clocks take this many steps to pass such a length.
        timing = ["--method", "euler", "--step", STEP, "--length", (self.steps - 0.25) * STEP]
        outputs = ["--record", self.model.voltage, "--granularity", self.steps, "-o", "rows.csv", "--summary", "s.json"]
        devices = ["--device", ",".join(self.devices), "--threads", self.threads]
        trace = ["--trace", "trace.json"] if self.traced else []
        words = [*launcher, binary, "run", self.model.path, *timing, *outputs, *devices, *self.options, *trace]
        self.process = subprocess.Popen(
            list(map(str, words)),
            cwd=self.folder,
            env=OPEN_MPI | os.environ,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.said = ""

    def wait_until_set_up(self) -> None:
        """Only a run on several ranks says when it is."""
        assert self.process.stderr
        while (len(self.devices) > 1 or self.mpi_ranks) and "running on" not in self.said:
            if not (line := self.process.stderr.readline()):
                break
            self.said += line

    def finish(self) -> None:
        # Opened like this, the pipe holds the two rows and needs no writer.
        pipe = os.open(self.folder / "rows.csv", os.O_RDONLY | os.O_NONBLOCK)
        self.said += self.process.communicate()[1]
        os.close(pipe)
        if self.process.returncode:
            raise RuntimeError(f"{self.process.args!r} failed: {self.said}")
        self.summary = json.loads((self.folder / "s.json").read_text())
        self.activities = defaultdict(lambda: defaultdict(float))
        for event in json.loads((self.folder / "trace.json").read_text())["traceEvents"] if self.traced else []:
            if event["ph"] == "X":
                self.activities[event["pid"], event["name"]][event["args"]["step"]] += event["dur"]

    def microseconds(self) -> float:
        return float(self.summary["stepping_s"] / self.summary["steps"] * 1e6)

    def typical(self, rank: int, activity: str) -> float:
        """The median over the steps that have it."""
        return statistics.median(self.activities[rank, activity].values() or [0.0])


@dataclass
class Bench:
    options: argparse.Namespace
    scratch: Path
    wrong: int = 0

    def sheet(self, shape: tuple[int, int], fsk: bool = True) -> Model:
        source = self.options.fsk.resolve() if fsk else ROOT / "examples/models/luo_rudy_1991.cellml"
        title, voltage = ("FSK", FSK_VOLTAGE) if fsk else ("Luo-Rudy", "membrane.V")
        path = self.scratch / f"{title}-{shape[0]}x{shape[1]}.toml"
        path.write_text(SHEET.format(model=json.dumps(str(source)), shape=shape, voltage=voltage))
        return Model(f"{title} sheet, {shape[0]} x {shape[1]}", path, voltage)

    def shrunk(self, shape: tuple[int, int]) -> tuple[int, int]:
        return max(4, shape[0] // self.options.shrink), max(GPUS, shape[1] // self.options.shrink)

    def set_up(self, runs: Sequence[Run]) -> None:
        for run in runs:
            run.start(self.options.binary.resolve(), self.scratch)
        for run in runs:
            run.wait_until_set_up()

    def one_by_one(self, runs: Sequence[Run]) -> None:
        """Sets up several at once, to save time, and lets each step alone."""
        for first in range(0, len(runs), self.options.jobs):
            batch = runs[first : first + self.options.jobs]
            try:
                self.set_up(batch)
                for run in batch:
                    run.finish()
            finally:
                for run in batch:
                    run.process.kill()

    def check(self, run: Run, alone: Run) -> str:
        same = run.summary["digest"] == alone.summary["digest"]
        self.wrong += not same
        return "same" if same else "DIFFERS"

    def compare_methods(self, model: Model) -> None:
        device, steps, counts = self.options.device, self.options.steps, self.options.ranks

        def make(ranks: int, method: str, traced: bool) -> Run:
            length = FEW_STEPS if traced or method == "everything" else steps
            return Run(model, length, [device] * ranks, ["--exchange", method], traced)

        # The improvements are told apart at one size.
        cases = [(n, method) for n in counts for method in (METHODS if n == counts[len(counts) // 3] else COMPARED)]
        # Tracing adds nothing to the time of copying everything, which waits for the device anyway.
        timed = {case: make(*case, traced=case[1] == "everything") for case in cases}
        traced = {case: make(*case, traced=True) for case in cases if case[1] in COMPARED[1:]}
        alone = {length: Run(model, length, [device]) for length in (FEW_STEPS, steps)}
        # The runs on the fewest ranks go first and fill the cache, or every rank of every run would compile.
        runs = [*alone.values(), *timed.values(), *traced.values()]
        self.one_by_one([run for run in runs if len(run.devices) <= min(counts)])
        self.one_by_one([run for run in runs if len(run.devices) > min(counts)])

        print(f"\n{model.title}, on {alone[steps].summary['device']}. Times are microseconds a step.")
        print(f"One rank takes {alone[steps].microseconds():.1f}.\n")
        heading("Ranks", "Method", "Phases", "Bytes", "Below everything", "Time", *map(str.title, ACTIVITIES), "Digest")
        for (ranks, method), run in timed.items():
            moved, most = run.summary["exchange"], timed[ranks, "everything"].summary["exchange"]["bytes_per_step"]
            split = traced.get((ranks, method), run)
            parts = [statistics.mean(split.typical(rank, name) for rank in range(ranks)) for name in ACTIVITIES]
            row(
                ranks,
                method,
                f"{moved['phases_per_step']:g}",
                f"{moved['bytes_per_step']:,.0f}",
                f"{1 - moved['bytes_per_step'] / most:.3%}",
                f"{run.microseconds():,.0f}",
                *(f"{part:,.0f}" if split.traced else "" for part in parts),
                self.check(run, alone[run.steps]),
            )

    def scaling(self) -> None:
        ranks, steps, (width, height) = max(self.options.ranks), 3 * self.options.steps, self.shrunk(PAPER_SHEET)
        rows = math.ceil(height / ranks)
        whole, part = self.sheet((width, height)), self.sheet((round(width * height / ranks / rows), rows))
        alone = Run(whole, steps, ["cpu"], threads=ranks)
        self.one_by_one([Run(part, 1, ["cpu"]), alone])
        print(f"\n{whole.title} on {ranks} MPI ranks, against {ranks} runs at once of the {part.title}.")
        print("All have one thread. Times are microseconds a step.\n")
        heading("Ranks", "Slowest run", "Mean run", "Speed against the slowest", "Against the mean", "Digest")
        for _ in range(3):
            divided = Run(whole, steps, ["cpu"], mpi_ranks=ranks)
            self.one_by_one([divided])
            copies = [Run(part, steps, ["cpu"]) for _ in range(ranks)]
            self.set_up(copies)
            time.sleep(0.5)
            with ThreadPoolExecutor(ranks) as pool:
                list(pool.map(Run.finish, copies))
            share = divided.summary["cells"] / ranks / copies[0].summary["cells"]
            times, own = [copy.microseconds() * share for copy in copies], divided.microseconds()
            figures = (max(times), statistics.mean(times))
            speeds = (f"{figure / own:.1%}" for figure in figures)
            row(*(f"{figure:,.0f}" for figure in (own, *figures)), *speeds, self.check(divided, alone))

    def project(self, shape: tuple[int, int], steps: int, halos: Sequence[int], fsk: bool) -> None:
        """Nothing is assumed to overlap: a step is the sum of its parts."""
        device, rows = self.options.device, math.ceil(shape[1] / GPUS)
        whole = Run(self.sheet(shape, fsk), steps, [device])
        # Over a round, a rank steps halo - 1 rows more than its own on average.
        slabs = [Run(self.sheet((shape[0], rows + halo - 1), fsk), steps, [device]) for halo in halos]
        # The middle rank has the device to itself. What it exchanges depends only on the sheet's width.
        strips = [
            Run(self.sheet((shape[0], 6 * halo), fsk), 30 * halo, ["cpu", device, "cpu"], ["--halo", halo], True)
            for halo in halos
        ]
        self.one_by_one([whole, *slabs, *strips])
        for halo, slab, strip in zip(halos, slabs, strips, strict=True):
            copy, transfer = strip.typical(1, "copy") / halo, strip.typical(1, "transfer") / halo
            sent = strip.summary["exchange"]["sent_bytes_per_step"]
            network = self.options.latency / halo + sent / (self.options.bandwidth * 1e3)
            parts = [slab.microseconds(), copy, transfer, network]
            times = (f"{part:,.1f}" for part in [whole.microseconds(), *parts, sum(parts)])
            row(whole.model.title, halo, *times, f"{whole.microseconds() / sum(parts):.1f}")

    def projection(self) -> None:
        options = self.options
        print(f"\nA projection to {GPUS} of `{options.device}`, from parts measured on one and a network of")
        print(f"{options.latency:g} microseconds and {options.bandwidth:g} GB/s. Times are microseconds a step.\n")
        heading("Model", "Halo", "One device", "Kernels", "Copy", "Transfer", "Network", f"{GPUS} devices", "Speed-up")
        self.project(self.shrunk(PAPER_SHEET), 3 * options.steps, (1, 4), fsk=True)
        self.project(self.shrunk(PAPER_SHEET), 3 * options.steps, (1, 8), fsk=False)
        self.project(self.shrunk((1000, 1000)), 3 * options.steps, (1,), fsk=True)
        self.project((options.side, options.side), 2 * FEW_STEPS, (1,), fsk=True)


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*titles: str) -> None:
    row(*titles)
    row(*["---"] * len(titles))


def write_ring(source: Path, cells: int, path: Path) -> None:
    path.write_text(make_ring.ring(source.read_text(encoding="utf-8"), cells), encoding="utf-8")


def models(bench: Bench) -> Iterator[Model]:
    options = bench.options
    cells = max(1, 10_000 // options.shrink**2) * make_ring.PERIOD
    ring = Model(f"Shuffled Luo-Rudy ring, {cells:,} cells", bench.scratch / "ring.phml", RING_VOLTAGE)
    network = Model(f"Irregular FSK network, {cells:,} cells", bench.scratch / "network.phml", make_network.voltage(0))
    with ProcessPoolExecutor(2) as pool:
        written = [
            pool.submit(write_ring, options.ring, cells, ring.path),
            pool.submit(make_network.write, options.fsk, cells, network.path),
        ]
        for file in written:
            file.result()
    yield from (bench.sheet(bench.shrunk(PAPER_SHEET)), ring, network, bench.sheet(bench.shrunk((1500, 1500)), False))


def main() -> None:
    parts = ("scaling", "projection", "methods")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="built with --features mpi")
    parser.add_argument("--fsk", type=Path, required=True, help="the FSK cell, as PHML")
    parser.add_argument("--ring", type=Path, required=True, help="the Luo-Rudy ring that make_ring.py takes")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--device", default="gpu", help="for the methods and the projection")
    parser.add_argument("--ranks", nargs="+", type=int, default=[2, 4, 8, 16], help="scaling takes the most")
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--shrink", type=int, default=1, help="divide each model's side by this")
    parser.add_argument("--side", type=int, default=10_000, help="of the largest sheet, which takes 530 bytes a cell")
    parser.add_argument("--jobs", type=int, default=18, help="runs to set up at once, each in up to 3 GB")
    parser.add_argument("--latency", type=float, default=3, help="the network's, in microseconds")
    parser.add_argument("--bandwidth", type=float, default=12.5, help="the network's, in GB/s")
    options, began = parser.parse_args(), time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options, Path(scratch))
        for part in options.parts:
            try:
                if part == "methods":
                    for model in models(bench):
                        bench.compare_methods(model)
                else:
                    bench.scaling() if part == "scaling" else bench.projection()
            except RuntimeError as error:
                bench.wrong += 1
                print(error, flush=True)
            print(f"\n({time.monotonic() - began:.0f} s so far)", flush=True)
    sys.exit(bench.wrong > 0)


if __name__ == "__main__":
    main()
