#!/usr/bin/env python3
"""Measures runs on several ranks: the exchange methods, scaling on cores, and a projection to 16 GPUs.

The methods are compared with ranks as threads that share one device, so they show what each method costs and not a
speed-up. Scaling needs a binary with MPI and a core for each rank. Exits with status 1 if any digest differs from that
of one rank.
"""

import argparse
import itertools
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import make_network
import make_ring

STEP = 0.005
PAPER_SHEET = (350, 343)
FSK_VOLTAGE = f"{make_network.MEMBRANE}:v"
RING_VOLTAGE = f"a27842d2-d992-485f-b1e8-006f97e1b4e4:V_1st@{make_ring.identifier(make_ring.CELL, 0)}"
ACTIVITIES = ("calculation", "transfer", "copy", "communication")
# The paper's two methods and the final one.
COMPARED = ("everything", "communicated", "auto")
PROJECTED = ("communicated", "recompute", "overlap", "ahead", "auto")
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
    # To bind to. Several make it a run of so many MPI ranks.
    cores: Sequence[int] = ()
    threads: int = 1
    summary: dict[str, Any] = field(default_factory=dict)
    # By rank and activity, the microseconds in each step.
    activities: dict[tuple[int, str], dict[int, float]] = field(default_factory=dict)

    def start(self, binary: Path, scratch: Path) -> None:
        self.folder = Path(tempfile.mkdtemp(dir=scratch))
        os.mkfifo(self.folder / "rows.csv")
        # Both clocks take this many steps to pass such a length.
        timing = ["--method", "euler", "--step", STEP, "--length", (self.steps - 0.25) * STEP]
        outputs = ["--record", self.model.voltage, "--granularity", self.steps, "-o", "rows.csv", "--summary", "s.json"]
        devices = ["--device", ",".join(self.devices), "--threads", self.threads]
        trace = ["--trace", "trace.json"] if self.traced else []
        words = [binary, "run", self.model.path, *timing, *outputs, *devices, *self.options, *trace]
        if len(self.cores) > 1:
            ranks = [word for core in self.cores for word in (":", "-n", 1, "taskset", "-c", core, *words)]
            words = ["mpirun", "--oversubscribe", "--bind-to", "none", *ranks[1:]]
        elif self.cores:
            words = ["taskset", "-c", *self.cores, *words]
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
        while max(len(self.devices), len(self.cores)) > 1 and "running on" not in self.said:
            if not (line := self.process.stderr.readline()):
                break
            self.said += line

    def finish(self) -> None:
        if self.process.poll() == 0:
            raise RuntimeError(f"{self.process.args!r} did not wait for its turn")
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

    def sheet(self, shape: tuple[int, int]) -> Model:
        path, source = self.scratch / f"{shape[0]}x{shape[1]}.toml", json.dumps(str(self.options.fsk.resolve()))
        path.write_text(SHEET.format(model=source, shape=shape, voltage=FSK_VOLTAGE))
        return Model(f"FSK sheet, {shape[0]} x {shape[1]}", path, FSK_VOLTAGE)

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

        cases = list(itertools.product(counts, COMPARED))
        # Tracing adds nothing to the time of copying everything, which waits for the device anyway.
        timed = {(n, method): make(n, method, traced=method == "everything") for n, method in cases}
        traced = {(n, method): make(n, method, traced=True) for n, method in cases if method in COMPARED[1:]}
        alone = {length: Run(model, length, [device]) for length in (FEW_STEPS, steps)}
        # The runs on the fewest ranks go first and fill the cache, or every rank of every run would compile.
        runs = [*alone.values(), *timed.values(), *traced.values()]
        fewest = max(counts) if self.options.cached else min(counts)
        self.one_by_one([run for run in runs if len(run.devices) <= fewest])
        self.one_by_one([run for run in runs if len(run.devices) > fewest])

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
                *(f"{part:,.0f}" for part in parts),
                self.check(run, alone[run.steps]),
            )

    def scaling(self) -> None:
        ranks, steps, (width, height) = max(self.options.ranks), 2 * self.options.steps, self.shrunk(PAPER_SHEET)
        cores = list(itertools.islice(itertools.cycle(sorted(os.sched_getaffinity(0))), ranks))
        rows = math.ceil(height / ranks)
        whole, part = self.sheet((width, height)), self.sheet((round(width * height / ranks / rows), rows))
        alone = Run(whole, steps, ["cpu"], threads=ranks)
        self.one_by_one([Run(whole, 1, ["cpu"] * 2), alone])
        print(f"\n{whole.title} on {ranks} MPI ranks, against {ranks} runs at once of the {part.title}.")
        print("Each has one thread, bound to a core. Times are microseconds a step.\n")
        heading("Ranks", "Calculation", "Waiting", "Slowest run", "Mean run", "Speed against the runs", "Digest")
        for _ in range(self.options.repeats):
            divided = Run(whole, steps, ["cpu"], traced=True, cores=cores)
            self.one_by_one([divided])
            copies = [Run(part, steps, ["cpu"], cores=[core]) for core in cores]
            self.set_up(copies)
            time.sleep(0.5)
            with ThreadPoolExecutor(ranks) as pool:
                list(pool.map(Run.finish, copies))
            share = divided.summary["cells"] / ranks / copies[0].summary["cells"]
            times, own = [copy.microseconds() * share for copy in copies], divided.microseconds()
            parts = [
                statistics.mean(sum(divided.activities[rank, name].values()) for rank in range(ranks)) / steps
                for name in ("calculation", "communication")
            ]
            figures = (f"{figure:,.0f}" for figure in (own, *parts, max(times), statistics.mean(times)))
            row(*figures, f"{max(times) / own:.1%}", self.check(divided, alone))

    def project(self, model: Model, steps: int, methods: Sequence[str]) -> None:
        options = self.options
        words = [options.binary.resolve(), "project", model.path, "--method", "euler", "--step", STEP, "--length", 1e3]
        words += ["--record", model.voltage, "--steps", steps, "--ranks", GPUS, "--device", options.device]
        words += ["--latency", options.latency, "--bandwidth", options.bandwidth, "--exchange", ",".join(methods)]
        done = subprocess.run(list(map(str, words)), capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{done.args!r} failed: {done.stderr}")
        result = json.loads(done.stdout)
        times = {one["exchange"]: f"{one['step_us']:,.1f} ({one['speed_up']:.1f}x)" for one in result["projected"]}
        row(model.title, f"{result['alone_step_us']:,.1f}", *(times.get(method, "") for method in PROJECTED))

    def projection(self) -> None:
        options = self.options
        print(f"\nA projection to {GPUS} of `{options.device}`, from one rank timed on one and a network of")
        print(f"{options.latency:g} microseconds and {options.bandwidth:g} GB/s. Times are microseconds a step.\n")
        heading("Model", "One device", *PROJECTED)
        self.project(self.sheet(self.shrunk(PAPER_SHEET)), 3 * options.steps, PROJECTED)
        self.project(self.sheet(self.shrunk((1000, 1000))), options.steps, PROJECTED[1:])
        self.project(self.sheet((options.side, options.side)), FEW_STEPS, ["auto"])


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*titles: str) -> None:
    row(*titles)
    row(*["---"] * len(titles))


def generated(bench: Bench, name: str) -> Model:
    options = bench.options
    path = (options.models or bench.scratch).resolve() / f"{name}.phml"
    cells = max(1, 10_000 // options.shrink**2) * make_ring.PERIOD
    if name == "ring":
        if not options.models:
            path.write_text(make_ring.ring(options.ring.read_text(encoding="utf-8"), cells), encoding="utf-8")
        return Model(f"Shuffled Luo-Rudy ring, {cells:,} cells", path, RING_VOLTAGE)
    if not options.models:
        make_network.write(options.fsk, cells, path)
    return Model(f"Irregular FSK network, {cells:,} cells", path, make_network.voltage(0))


def main() -> None:
    parts = ("scaling", "projection", "sheet", "ring", "network")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="built with --features mpi")
    parser.add_argument("--fsk", type=Path, required=True, help="the FSK cell, as PHML")
    parser.add_argument("--ring", type=Path, required=True, help="the Luo-Rudy ring that make_ring.py takes")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--device", default="gpu", help="for the methods and the projection")
    parser.add_argument("--ranks", nargs="+", type=int, default=[2, 4, 8, 16], help="scaling takes the most")
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--repeats", type=int, default=3, help="of scaling")
    parser.add_argument("--shrink", type=int, default=1, help="divide each model's side by this")
    parser.add_argument("--side", type=int, default=10_000, help="of the largest sheet, which takes 530 bytes a cell")
    parser.add_argument("--jobs", type=int, default=18, help="runs to set up at once, each in up to 3 GB")
    parser.add_argument("--models", type=Path, help="a folder that has ring.phml and network.phml of that size already")
    parser.add_argument("--cached", action="store_true", help="the kernels are cached, so no run need go first")
    parser.add_argument("--latency", type=float, default=3, help="the network's, in microseconds")
    parser.add_argument("--bandwidth", type=float, default=12.5, help="the network's, in GB/s")
    options, began = parser.parse_args(), time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options, Path(scratch))
        for part in options.parts:
            try:
                if part == "scaling":
                    bench.scaling()
                elif part == "projection":
                    bench.projection()
                elif part == "sheet":
                    bench.compare_methods(bench.sheet(bench.shrunk(PAPER_SHEET)))
                else:
                    bench.compare_methods(generated(bench, part))
            except RuntimeError as error:
                bench.wrong += 1
                print(error, flush=True)
            print(f"\n({time.monotonic() - began:.0f} s so far)", flush=True)
    sys.exit(bench.wrong > 0)


if __name__ == "__main__":
    main()
