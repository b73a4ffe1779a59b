#!/usr/bin/env python3
"""Times the adaptive method beside Myokit, libOpenCOR and libRoadRunner, and prints Markdown tables.

Whole processes are timed, by the CPU time of each with its children. Every program runs at the loosest of a ladder of
tolerances that meets one error bound against a run at 1e-11. Needs myokit (with SUNDIALS and a C compiler), libopencor
and libroadrunner, except for `devices`, which takes wall times of Blastema alone.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TOLERANCES = [10 ** (-half / 2) for half in range(6, 21)]
ABSOLUTE_PER_RELATIVE = 1e-3
REPEATS = 3

BEATS_LENGTH, BEATS_EVERY = 100_000, 10
VOLTAGE_BOUND = 0.01
# libOpenCOR steps over the stimulus unless no step is longer than it.
STIMULUS_DURATION = 0.5

ENZYMES, SWEEP_LENGTH = 5, 20
PRODUCT_BOUND = 1e-5


def myokit_beats(model: str, rtol: float, built: str) -> list[float]:
    """The stimulus becomes a protocol, as Myokit advises. The simulation is kept in `built`, if that is a name."""
    import myokit
    import myokit.formats
    import myokit.lib.guess

    if built and Path(built).exists():
        simulation = myokit.Simulation.from_path(built)
    else:
        cell = myokit.formats.importer("cellml").model(model)
        protocol = myokit.lib.guess.remove_embedded_protocol(cell)
        # A saved build works only if its model is in the order in which it will be read back.
        simulation = myokit.Simulation(myokit.parse_model(cell.code()), protocol, path=built or None)
    simulation.set_tolerance(rtol * ABSOLUTE_PER_RELATIVE, rtol)
    return list(simulation.run(BEATS_LENGTH, log=["membrane.v"], log_interval=BEATS_EVERY)["membrane.v"])


def opencor_beats(model: str, rtol: float, _: str) -> list[float]:
    import libopencor

    file = libopencor.File(model)
    document = libopencor.SedDocument(file)
    simulation = document.simulations[0]
    simulation.output_end_time, simulation.number_of_steps = BEATS_LENGTH, BEATS_LENGTH // BEATS_EVERY
    solver = simulation.ode_solver
    solver.relative_tolerance, solver.absolute_tolerance = rtol, rtol * ABSOLUTE_PER_RELATIVE
    solver.maximum_step, solver.maximum_number_of_steps = STIMULUS_DURATION, 1_000_000
    instance = document.instantiate()
    instance.run()
    task = instance.tasks[0]
    return next(list(task.state(k)) for k in range(task.state_count) if task.state_name(k) == "membrane/v")


def roadrunner_sweep(model: str, rtol: float, members: str) -> list[float]:
    import roadrunner

    runner, products = roadrunner.RoadRunner(model), []
    runner.integrator.relative_tolerance = rtol
    runner.integrator.absolute_tolerance = rtol * ABSOLUTE_PER_RELATIVE
    runner.timeCourseSelections = [f"S{ENZYMES}"]
    for member in range(int(members)):
        runner.reset()
        runner["turnover"] = 1 + 9 * member / int(members)
        products.append(float(runner.simulate(0, SWEEP_LENGTH, 2)[-1][0]))
    return products


PEERS = {peer.__name__: peer for peer in (myokit_beats, opencor_beats, roadrunner_sweep)}


def enzyme_chain() -> str:
    """Each enzyme binds its substrate some thousand times faster than it turns it over."""
    amounts, reactions = {f"S{k}": float(k == 0) for k in range(ENZYMES + 1)}, []
    for k in range(ENZYMES):
        amounts |= {f"E{k}": 0.1, f"C{k}": 0.0}
        free, bound = [f"S{k}", f"E{k}"], [f"C{k}"]
        reactions += [("binding", free, bound), ("release", bound, free), ("turnover", bound, [f"S{k + 1}", f"E{k}"])]

    def references(kind: str, names: list[str]) -> str:
        items = "".join(f'<speciesReference species="{name}"/>' for name in names)
        return f"<listOf{kind}>{items}</listOf{kind}>"

    def reaction(number: int, rate: str, reactants: list[str], products: list[str]) -> str:
        factors = "".join(f"<ci>{name}</ci>" for name in [rate, *reactants])
        law = f'<math xmlns="http://www.w3.org/1998/Math/MathML"><apply><times/>{factors}</apply></math>'
        sides = references("Reactants", reactants) + references("Products", products)
        return f'<reaction id="r{number}" reversible="false">{sides}<kineticLaw>{law}</kineticLaw></reaction>'

    species = "".join(f'<species id="{name}" compartment="cell" initialAmount="{x}"/>' for name, x in amounts.items())
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<sbml xmlns="http://www.sbml.org/sbml/level2/version4" level="2" version="4"><model id="chain">
<listOfCompartments><compartment id="cell" size="1"/></listOfCompartments><listOfSpecies>{species}</listOfSpecies>
<listOfParameters><parameter id="binding" value="1e4"/><parameter id="release" value="5e3"/>
<parameter id="turnover" value="1"/></listOfParameters>
<listOfReactions>{"".join(reaction(k, *parts) for k, parts in enumerate(reactions))}</listOfReactions></model></sbml>"""


def last_line(text: str) -> list[float]:
    """A peer's solver may print warnings before it."""
    return list(json.loads(text.splitlines()[-1]))


@dataclass
class Program:
    name: str
    command: Callable[[float], list[str]]
    read: Callable[[str], list[float]] = last_line
    is_cold: bool = False

    def run(self, rtol: float, scratch: Path) -> tuple[float, list[float]]:
        cache = tempfile.mkdtemp(dir=scratch) if self.is_cold else str(scratch / "cache")
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        environment = os.environ | {"BLASTEMA_CACHE": cache}
        done = subprocess.run(self.command(rtol), check=True, capture_output=True, text=True, env=environment)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, self.read(done.stdout)


def peer(name: str, function: Callable[[str, float, str], list[float]], model: Path, detail: str = "") -> Program:
    return Program(
        name, lambda rtol: [sys.executable, __file__, "peer", function.__name__, str(model), str(rtol), detail]
    )


def ours(binary: Path, words: list[str], read: Callable[[str], list[float]]) -> list[Program]:
    def command(rtol: float) -> list[str]:
        return [str(binary), "run", *words, "--rtol", str(rtol), "--atol", str(rtol * ABSOLUTE_PER_RELATIVE)]

    return [Program("Blastema, warm cache", command, read), Program("Blastema, cold cache", command, read, True)]


def compare(programs: list[Program], bound: float, scratch: Path) -> None:
    """Programs with one name before the comma share their search for a tolerance."""
    reference, found = programs[0].run(1e-11, scratch)[1], dict[str, float]()
    print("| Program | Relative tolerance | Largest error | CPU seconds |\n|---|---|---|---|")
    for program in programs:
        family = program.name.partition(",")[0]
        for rtol in [found[family]] if family in found else TOLERANCES:
            try:
                values = program.run(rtol, scratch)[1]
            except subprocess.CalledProcessError as failure:
                print(f"{program.name} failed at {rtol:.0e}: {failure.stderr[-200:]}", file=sys.stderr)
                continue
            # Myokit leaves out the last time.
            pairs = zip(values[: len(reference) - 1], reference[:-1], strict=True)
            errors = [abs(value - expected) for value, expected in pairs]
            if all(error <= bound for error in errors):
                found[family] = rtol
                seconds = min(program.run(rtol, scratch)[0] for _ in range(REPEATS))
                print(f"| {program.name} | {rtol:.0e} | {max(errors):.1e} | {seconds:.2f} |", flush=True)
                break
        else:
            sys.exit(f"{program.name} does not agree with the reference at any tolerance")


def beats(options: argparse.Namespace, scratch: Path) -> None:
    model = options.model.resolve()
    words = [str(model), "--length", str(BEATS_LENGTH), "--every", str(BEATS_EVERY), "--record", "membrane.v"]
    programs = ours(options.binary, words, lambda text: [float(row.split(",")[1]) for row in text.splitlines()[1:]])
    programs += [
        peer("Myokit, from a saved build", myokit_beats, model, str(scratch / "built.zip")),
        peer("Myokit, compiling", myokit_beats, model),
        peer("libOpenCOR", opencor_beats, model),
    ]
    compare(programs, VOLTAGE_BOUND, scratch)


def sweep_words(members: int, scratch: Path) -> list[str]:
    model, experiment = scratch / "chain.xml", scratch / "sweep.toml"
    model.write_text(enzyme_chain())
    varied = 'turnover = "1 + 9 * cell.index / cell.count"'
    experiment.write_text(f'model = "chain.xml"\n[population]\nsize = {members}\n[set]\n{varied}\n')
    return [str(experiment), "--length", str(SWEEP_LENGTH), "--every", str(SWEEP_LENGTH), "--record", f"S{ENZYMES}"]


def devices(options: argparse.Namespace, scratch: Path) -> None:
    """The first run of each row fills the cache."""
    print("| Members | Device | Stepping, s | Whole process, s | Digest |\n|---|---|---|---|---|")
    tolerances = ["--rtol", str(options.rtol), "--atol", str(options.rtol * ABSOLUTE_PER_RELATIVE)]
    for members in options.members:
        digests = set()
        for device in options.devices:
            command = [str(options.binary), "run", *sweep_words(members, scratch), *tolerances, "--device", device]
            runs = []
            for _ in range(1 + REPEATS):
                began = time.perf_counter()
                summary = json.loads(subprocess.check_output([*command, "--summary", "-"]))
                runs.append((summary["stepping_s"], time.perf_counter() - began))
                digests.add(summary["digest"])
            stepping, whole = map(min, zip(*runs[1:], strict=True))
            print(
                f"| {members} | {summary['device']} | {stepping:.4f} | {whole:.3f} | {summary['digest']} |", flush=True
            )
        if len(digests) > 1:
            sys.exit("the digests differ")


def sweep(options: argparse.Namespace, scratch: Path) -> None:
    model, words = scratch / "chain.xml", [*sweep_words(options.members, scratch), "--device", "cpu", "--threads", "1"]
    programs = ours(options.binary, words, lambda text: [float(x) for x in text.splitlines()[-1].split(",")[1:]])
    compare([*programs, peer("libRoadRunner", roadrunner_sweep, model, str(options.members))], PRODUCT_BOUND, scratch)


def main() -> None:
    if sys.argv[1:2] == ["peer"]:
        name, model, rtol, detail = sys.argv[2:]
        print(json.dumps(PEERS[name](model, float(rtol), detail)))
        return
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/blastema")
    commands = parser.add_subparsers(required=True)
    pacing = commands.add_parser("beats", help="100 beats of O'Hara-Rudy")
    pacing.add_argument("model", type=Path, help="the CellML file, which paces itself every 1000 ms")
    pacing.set_defaults(benchmark=beats)
    sweeping = commands.add_parser("sweep", help="a sweep of a stiff chain of enzymes, on one core")
    sweeping.add_argument("--members", type=int, default=10_000)
    sweeping.set_defaults(benchmark=sweep)
    comparing = commands.add_parser("devices", help="the same sweep on whole devices, whose digests must agree")
    comparing.add_argument("--members", type=int, nargs="+", default=[10_000, 1_000_000])
    comparing.add_argument("--devices", nargs="+", default=["gpu", "cpu"])
    comparing.add_argument("--rtol", type=float, default=10**-3.5, help="by default, what `sweep` finds")
    comparing.set_defaults(benchmark=devices)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        options.benchmark(options, Path(scratch))


if __name__ == "__main__":
    main()
