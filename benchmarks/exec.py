#!/usr/bin/env python3
"""Checks `blastema exec` on a real GPU, and measures its cost.

Each program in examples/cuda, and the cudarc example, must give its native output through `exec`: as it is, and with a
flipped bit, a stuck worker and a worker killed from outside. Without protection the flip must show. Python needs Numba
and OpenMM. The exit status is 1 if a check fails or a target is missed.
"""

import argparse
import contextlib
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parent.parent / "examples/cuda"
# Thrust's and OpenMM's launches are counted too.
FAULT_STEPS = {"argon": 55, "matrix": 3, "list": 41, "stencil": 21, "sort": 1, "cudarc": 30, "numba": 30, "openmm": 150}
NEVER = "--checkpoint-every 1000000"


@dataclass
class Outcome:
    status: int
    output: str
    errors: str


@dataclass
class Case:
    program: str
    options: str
    # Patterns that standard error must have.
    messages: tuple[str, ...] = ()
    expected: str = "same"
    kills: bool = False


class Runner:
    def __init__(self, options: argparse.Namespace, programs: Path) -> None:
        self.blastema: str = options.blastema
        self.deadline = time.monotonic() + options.time_limit
        self.programs = programs
        self.others = {
            "cudarc": [options.cudarc],
            "numba": [sys.executable, str(EXAMPLES / "numba_waves.py")],
            "openmm": [sys.executable, str(EXAMPLES / "openmm_argon.py")],
        }

    def run(self, program: str, options: list[str] | None, kills: bool = False) -> Outcome:
        """Runs it natively if there are no options."""
        name, *arguments = program.split()
        command = self.others.get(name, [str(self.programs / name), *arguments])
        if options is not None:
            command = [self.blastema, "exec", "--verbose", *options, "--", *command]
        environment = os.environ | ({"PAUSE_HALFWAY": "1"} if kills else {})
        patience, pipe = min(40, self.deadline - time.monotonic()), subprocess.PIPE
        if patience <= 0:
            return Outcome(-1, "", "not started, for lack of time")
        with tempfile.TemporaryFile("w+") as output:
            process = subprocess.Popen(
                command, stdin=pipe, stdout=output, stderr=pipe, text=True, env=environment, start_new_session=True
            )
            timer = threading.Timer(patience, os.killpg, [process.pid, signal.SIGKILL])
            timer.start()
            errors = ""
            assert process.stdin and process.stderr
            for line in process.stderr:
                errors += line
                if line == "halfway\n":
                    for worker in re.findall(r"worker 1 \(gpu, process (\d+)\) computes", errors):
                        os.kill(int(worker), signal.SIGKILL)
                    process.stdin.close()
            status = process.wait()
            timer.cancel()
            output.seek(0)
            return Outcome(status, output.read(), errors + ("it ran out of time" if status == -signal.SIGKILL else ""))


def cases() -> Iterator[Case]:
    for program, step in reversed(FAULT_STEPS.items()):
        # OpenMM orders its neighbour list by an atomic counter, so its scratch memory varies.
        pair = (
            f"--redundancy 2 --mode outputs {NEVER}" if program == "openmm" else "--redundancy 2 --checkpoint-every 16"
        )
        # A flipped index can also end in an illegal address, after which a worker must be replaced.
        spare = "--spares 1" if program == "openmm" else ""
        yield Case(program, "")
        yield Case(program, f"--inject flip@{step}", expected="different")
        yield Case(program, f"{pair} {spare} --inject flip@{step}", ("replaying",))
        yield Case(program, f"{pair} --spares 1 --inject stuck@{step}", ("takes over from worker 1",))
        survivor = "--mode outputs" if program == "openmm" else ""
        yield Case(program, f"{survivor} --spares 1 --checkpoint-every 2", ("takes over from worker 1",), kills=True)
    yield Case("tour", "--redundancy 2 --spares 1 --checkpoint-every 1", ("takes over",), kills=True)
    yield Case("tour", "--servers local+local")
    yield Case("driver_calls", "--spares 1", ("takes over",), kills=True)
    yield Case("mistakes", "--redundancy 2")
    yield Case("atomics", "--redundancy 2 --checkpoint-every 4", ("not deterministic", "allocation 2 "), "stopped")
    yield Case("atomics", "--redundancy 2 --checkpoint-every 4 --mode outputs")
    yield Case("atomics print", "--spares 1 --mode failover", ("takes over",), kills=True)
    yield Case("static", "", ("-cudart shared",), "stopped")


def complaint(case: Case, outcome: Outcome, native: Outcome) -> str | None:
    is_same = (outcome.status, outcome.output) == (native.status, native.output)
    if native.status not in (0, 7) or not native.output or "WRONG" in native.output:
        return f"the native run failed with status {native.status}:\n{native.output[-500:]}{native.errors[-500:]}"
    if outcome.status < 0:
        return "it did not end"
    if case.expected == "same" and not is_same:
        return f"expected status {native.status} and\n{native.output[-1200:]}"
    if case.expected == "different" and (is_same or outcome.status == 1 and "CUDA_ERROR" not in outcome.errors):
        return "the flip did not show"
    if case.expected == "stopped" and outcome.status == 0:
        return "it was not stopped"
    return next((f"no `{message}`" for message in case.messages if message not in outcome.errors), None)


def check(runner: Runner, jobs: int, chosen: Callable[[str], bool]) -> int:
    """Gives the number of failures."""
    wanted, failures = [case for case in cases() if chosen(case.program)], 0
    with ThreadPoolExecutor(jobs) as pool:
        programs = dict.fromkeys(case.program for case in wanted)
        natives = {program: pool.submit(runner.run, program, None) for program in programs}

        def start(case: Case) -> Future[Outcome]:
            options = [word.replace("+", " ") for word in case.options.split()]
            return pool.submit(runner.run, case.program, options, case.kills)

        for case, future in [(case, start(case)) for case in wanted]:
            outcome = future.result()
            problem = complaint(case, outcome, natives[case.program].result())
            title = " ".join([case.program, *case.options.split(), *(["(killed)"] if case.kills else [])])
            print("FAIL" if problem else "ok  ", title, flush=True)
            if problem:
                failures += 1
                print(f"{problem}\n-- status {outcome.status}\n{outcome.output[-1200:]}-- errors")
                print(outcome.errors[-1500:])
    return failures


@contextlib.contextmanager
def server(blastema: str) -> Iterator[list[str]]:
    """Gives the options that use it."""
    with tempfile.TemporaryDirectory() as folder:
        credentials = ["--credentials", f"{folder}/keys"]
        subprocess.run([blastema, "credentials", credentials[1]], check=True, capture_output=True)
        command = [blastema, "serve", "--listen", "127.0.0.1:0", *credentials]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                assert process.stderr
                yield ["--servers", process.stderr.readline().split()[-1], *credentials]
            finally:
                process.kill()


def measure(runner: Runner) -> int:
    """Gives the number of targets that one local worker misses."""
    figures: dict[str, dict[str, float]] = {}
    with server(runner.blastema) as remote:
        setups = {"native": None, "one worker": [], "over TLS": remote, "with a spare": ["--spares", "1"]}
        for name, options in setups.items():
            outcome = runner.run("speed", options)
            if outcome.status != 0:
                print(f"FAIL speed, {name}: {outcome}")
                return 1
            figures[name] = {what: float(value) for what, value in re.findall(r"(.*): (.*)", outcome.output)}
    print(f"{'':36}", *(f"{name:>13}" for name in figures))
    for what in figures["native"]:
        print(f"{what:36}", *(f"{column[what]:13.7g}" for column in figures.values()))
    native, worker = figures["native"], figures["one worker"]
    slowdown = max(worker[what] / native[what] for what in native if what.startswith("ms per kernel"))
    targets = {
        "millisecond kernels cost at most 5% more, even if each is awaited": slowdown <= 1.05,
        "200,000 launches are queued a second": worker["launches queued per second"] >= 200_000,
        "copies reach 2 GB/s": min(worker["GB/s to the device"], worker["GB/s to the host"]) >= 2,
    }
    for target, is_met in targets.items():
        print("ok  " if is_met else "MISS", target, flush=True)
    return list(targets.values()).count(False)


def build(folder: Path) -> None:
    builds = {source.stem: ["-cudart", "shared", str(source)] for source in EXAMPLES.glob("*.cu")}
    builds["static"] = [str(EXAMPLES / "matrix.cu")]
    commands = [["nvcc", "-O2", "-arch=native", *flags, "-o", str(folder / name)] for name, flags in builds.items()]
    with ThreadPoolExecutor() as pool:
        list(pool.map(subprocess.check_call, commands))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--blastema", default="target/release/blastema")
    parser.add_argument("--cudarc", default="target/release/examples/logistic", help="the example of blastema-exec")
    parser.add_argument("--programs", type=Path, help="a folder of built examples (default: build them with nvcc)")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="some of the programs, or `speed`")
    parser.add_argument("--jobs", type=int, default=8)
    parser.add_argument("--time-limit", type=float, default=300, metavar="SECONDS", help="for all runs together")
    options = parser.parse_args()

    def chosen(program: str) -> bool:
        return not options.only or program.split()[0] in options.only

    with tempfile.TemporaryDirectory() as scratch:
        if not options.programs:
            build(Path(scratch))
        runner, start = Runner(options, options.programs or Path(scratch)), time.monotonic()
        failures = (measure(runner) if chosen("speed") else 0) + check(runner, options.jobs, chosen)
    print(f"{failures} failed, in {time.monotonic() - start:.0f} s")
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
