#!/usr/bin/env python3
"""Measures what fault tolerance costs on a Luo-Rudy sheet, and has a CPU spare finish for a killed worker.

All workers share one device, so redundancy 2 is compared with twice the direct run. Exits with status 1 if any run's
digest differs from the direct run's.
"""

import argparse
import json
import math
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
STEP = 0.01
EXPERIMENT = """model = {model}
[time]
step = {step}
method = "rush-larsen"
[tissue]
shape = [{side}, {side}]
spacing = 0.2
voltage = "membrane.V"
diffusivity = 0.1
[[stimulus]]
where = "cell.x < 2 and cell.y < 2"
start = 0
duration = 2
period = 400
rate = 50
[record]
variables = ["membrane.V"]
every = 1
cells = [0]
"""


@dataclass(frozen=True)
class Run:
    device: str
    seconds: float
    digest: str
    traces: bytes
    migrations: int
    log: str

    def equals(self, other: "Run") -> bool:
        return (self.digest, self.traces) == (other.digest, other.traces)


@dataclass(frozen=True)
class Bench:
    binary: Path
    device: str
    folder: Path

    @property
    def environment(self) -> dict[str, str]:
        return os.environ | {"BLASTEMA_CREDENTIALS": str(self.folder / "credentials")}

    def run(self, side: int, steps: int, *options: str) -> Run:
        experiment, traces = self.folder / "sheet.toml", self.folder / "traces.csv"
        model = json.dumps(str(ROOT / "examples/models/luo_rudy_1991.cellml"))
        experiment.write_text(EXPERIMENT.format(model=model, step=STEP, side=side))
        command = [str(self.binary), "run", str(experiment), "--length", repr(steps * STEP), "--device", self.device]
        command += [*options, "-o", str(traces), "--summary", "-"]
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
        summary = json.loads(done.stdout)
        return Run(
            summary["device"],
            summary["stepping_s"],
            summary["digest"],
            traces.read_bytes(),
            summary["faults"]["migrations"],
            done.stderr,
        )

    def steps_lasting(self, side: int, seconds: float) -> int:
        steps = 20
        while (taken := self.run(side, steps).seconds) < seconds / 20:
            steps *= min(100, math.ceil(seconds / 12 / taken))
        return math.ceil(steps * seconds / taken)

    @contextmanager
    def server(self) -> Iterator[str]:
        """Serves on a free loopback port, and gives its address."""
        command = [str(self.binary), "serve", "--listen", "127.0.0.1:0"]
        with subprocess.Popen(command, env=self.environment, stderr=subprocess.PIPE, text=True) as process:
            try:
                said = ""
                for line in process.stderr or ():
                    said += line
                    if line.startswith("listening on "):
                        yield line.split()[-1]
                        return
                sys.exit(f"the server did not start:\n{said}")
            finally:
                process.terminate()


def replayed_steps(killed: Run, kill_step: int) -> int:
    replay = re.search(r"replaying from step (\d+)", killed.log)
    if replay is None or killed.migrations != 1:
        sys.exit(f"the killed worker was not replaced once:\n{killed.log}")
    return kill_step - int(replay[1])


def report(name: str, run: Run, reference: Run, cost: str) -> bool:
    same = run.equals(reference)
    print(f"| {name} | {run.seconds:.2f} | {cost} | {'same' if same else 'DIFFERENT'} |", flush=True)
    return same


def measure_costs(bench: Bench, side: int, seconds: float) -> bool:
    steps = bench.steps_lasting(side, seconds)
    direct = bench.run(side, steps)
    print(f"{side * side:,} cells, {steps:,} steps on {direct.device}\n")
    print("| Run | Stepping, s | Cost | Digest and traces |\n|---|---|---|---|")
    same = [report("Direct", direct, direct, f"{1000 * direct.seconds / steps:.3f} ms a step")]

    with bench.server() as address:
        served = bench.run(side, steps, "--servers", address)
    same.append(report("One loopback worker", served, direct, f"{served.seconds / direct.seconds - 1:+.1%}"))

    double = bench.run(side, steps, "--redundancy", "2")
    same.append(report("Redundancy 2", double, direct, f"{double.seconds / direct.seconds / 2 - 1:+.1%} over twice"))

    kill_step = steps * 2 // 3
    killed = bench.run(side, steps, "--spares", "1", "--inject", f"kill@{kill_step}")
    replayed = replayed_steps(killed, kill_step)
    extra = killed.seconds - direct.seconds * (1 + replayed / steps)
    same.append(report("A worker killed", killed, direct, f"{extra:+.2f} s, and {replayed:,} steps replayed"))
    return all(same)


def show_takeover(bench: Bench, side: int) -> bool:
    """Few steps, since the CPU has to do the last of them."""
    steps = 300
    direct = bench.run(side, steps)
    options = ["--spare-servers", "local/cpu", "--checkpoint-every", "100", "--inject", "kill@250"]
    taken_over = bench.run(side, steps, *options)
    name = f"Killed at step 250 of {steps}, CPU spare"
    same = report(name, taken_over, direct, f"{replayed_steps(taken_over, 250)} steps replayed")
    print(f"\n{taken_over.log}digest {taken_over.digest}\ndirect {direct.digest}")
    return same


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/blastema")
    parser.add_argument("--device", default="gpu")
    parser.add_argument("--side", type=int, default=2048, help="cells along each side of the sheet")
    parser.add_argument("--seconds", type=float, default=11, help="how long the direct run should take")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(arguments.binary.resolve(), arguments.device, Path(folder))
        same = [measure_costs(bench, arguments.side, arguments.seconds), show_takeover(bench, arguments.side)]
    sys.exit(0 if all(same) else 1)


if __name__ == "__main__":
    main()
