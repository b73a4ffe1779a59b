"""Times `blastema remd` beside OpenMM on a GPU, or beside LAMMPS on one CPU core.

    python benchmarks/remd.py target/release/blastema gpu    # needs: pip install openmm openmm-cuda-13
    python benchmarks/remd.py target/release/blastema cpu    # needs LAMMPS's `lmp` on the path

All programs use double precision and the same fluid, step and thermostat. Blastema also samples and exchanges. The
rivals only step one replica, which is their rate for any number of them, one after another. Setting up is not timed.
"""

import argparse
import dataclasses
import functools
import itertools
import json
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

SAMPLE_EVERY = 200


@dataclasses.dataclass(frozen=True)
class Workload:
    """A Lennard-Jones fluid that starts as `cells`³ fcc cells."""

    cells: int
    replicas: int
    goal: float
    density: float = 0.8442
    cutoff: float = 2.5
    step: float = 0.005
    thermostat: bool = True

    @property
    def atoms(self) -> int:
        return 4 * self.cells**3

    @property
    def temperatures(self) -> list[float]:
        return [1.0, 1.3, 1.7, 2.2] if self.replicas > 1 else [1.0 if self.thermostat else 1.44]

    def __str__(self) -> str:
        return f"{self.replicas} x {self.atoms} atoms" + ("" if self.thermostat else ", constant energy")


ARGON = Workload(cells=2, replicas=4, goal=10, density=0.7, cutoff=1.75, step=0.003)
GPU_WORKLOADS = [
    ARGON,
    dataclasses.replace(ARGON, replicas=4096, goal=1000),
    Workload(cells=3, replicas=1024, goal=100),
    Workload(cells=20, replicas=1, goal=2),
    Workload(cells=60, replicas=1, goal=2),
]
CPU_WORKLOADS = [Workload(cells, 1, 1.5, thermostat=damped) for cells in (3, 20) for damped in (True, False)]


def cpu_seconds(command: list[str], script: str = "") -> tuple[float, str]:
    """The CPU time of a command, and what it printed."""

    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = used()
    output = subprocess.run(command, input=script, stdout=subprocess.PIPE, text=True, check=True).stdout
    return used() - before, output


def blastema(binary: str, work: Workload, steps: int, options: list[str]) -> tuple[float, float, str]:
    """The CPU time of the whole run, the wall time of its steps, and the digest."""
    thermostat = "langevin" if work.thermostat else "none"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "run.toml")
        path.write_text(f"""
            system = {{ lattice = "fcc", atoms = {work.atoms}, density = {work.density} }}
            potential = {{ kind = "lennard-jones", cutoff = {work.cutoff}, truncation = "shift" }}
            dynamics = {{ step = {work.step}, steps = {steps}, thermostat = "{thermostat}" }}
            [exchange]
            temperatures = {work.temperatures}
            every = {SAMPLE_EVERY}
            ladders = {work.replicas // len(work.temperatures)}
        """)
        seconds, output = cpu_seconds([binary, "remd", str(path), "--summary", "-", *options])
    summary = json.loads(output)
    return seconds, summary["stepping_s"], summary["digest"]


def steps_per_second(timed: Callable[[int], float], seconds: float, steps: int) -> float:
    """Lengthens a run until it takes at least half of `seconds`."""
    while (taken := timed(steps)) < seconds / 2:
        steps = int(steps * min(100, seconds / max(taken, 1e-6)))
    return steps / taken


def openmm_rate(work: Workload, platform: str, seconds: float) -> float:
    """Atom-steps per second. With σ = 1 nm, ε = 1 kJ/mol and 1 u, OpenMM's units are the reduced ones."""
    import numpy
    import openmm

    side = (work.atoms / work.density) ** (1 / 3)
    system, force = openmm.System(), openmm.NonbondedForce()
    system.setDefaultPeriodicBoxVectors(*(numpy.eye(3) * side))
    force.setNonbondedMethod(force.CutoffPeriodic)
    force.setCutoffDistance(work.cutoff)
    force.setUseDispersionCorrection(False)
    for _ in range(work.atoms):
        system.addParticle(1.0)
        force.addParticle(0.0, 1.0, 1.0)
    system.addForce(force)
    kelvin = work.temperatures[0] / 0.008314462618
    integrator = openmm.LangevinMiddleIntegrator(kelvin, 1.0, work.step)
    properties = {"Precision": "double"} if platform == "CUDA" else {}
    context = openmm.Context(system, integrator, openmm.Platform.getPlatformByName(platform), properties)
    corners = numpy.array(list(itertools.product(range(work.cells), repeat=3)))
    basis = numpy.array([[0, 0, 0], [0.5, 0.5, 0], [0.5, 0, 0.5], [0, 0.5, 0.5]])
    context.setPositions((corners[:, None] + basis).reshape(-1, 3) * side / work.cells)
    context.setVelocitiesToTemperature(kelvin, 1)

    def timed(steps: int) -> float:
        began = time.perf_counter()
        integrator.step(steps)
        context.getState(getEnergy=True)
        return time.perf_counter() - began

    timed(20)
    return work.atoms * steps_per_second(timed, seconds, 20)


def lammps_seconds(work: Workload, skin: float, steps: int) -> float:
    """With its optimised pair style, and lists that are rebuilt when an atom has moved too far."""
    temperature = work.temperatures[0]
    thermostat = f"fix 2 all langevin {temperature} {temperature} 1.0 1" if work.thermostat else ""
    script = f"""
        lattice fcc {work.density}
        region box block 0 {work.cells} 0 {work.cells} 0 {work.cells}
        create_box 1 box
        create_atoms 1 box
        mass 1 1.0
        velocity all create {temperature} 1 dist gaussian
        pair_style lj/cut/opt {work.cutoff}
        pair_coeff 1 1 1.0 1.0
        neighbor {skin} bin
        neigh_modify delay 0 every 1 check yes
        timestep {work.step}
        fix 1 all nve
        {thermostat}
        thermo {SAMPLE_EVERY}
        run {steps}
    """
    return cpu_seconds(["lmp", "-log", "none", "-screen", "none"], script)[0]


def show(work: Workload, ours: float, rival: str, theirs: float) -> None:
    print(
        f"{work}: Blastema {ours / 1e6:,.1f} M atom-steps/s, {rival} {theirs / 1e6:,.2f} M: "
        f"{ours / theirs:,.1f}x (goal {work.goal:g}x)",
        flush=True,
    )


def on_gpu(binary: str, work: Workload, device: str, platform: str, seconds: float) -> None:
    def timed(steps: int) -> float:
        return blastema(binary, work, steps, ["--device", device])[1]

    ours = work.atoms * work.replicas * steps_per_second(timed, seconds, 2 * SAMPLE_EVERY)
    print(f"{work}: Blastema {ours / 1e6:,.1f} M atom-steps/s", flush=True)
    show(work, ours, "OpenMM", openmm_rate(work, platform, seconds))


def compare_bits(binary: str, work: Workload, device: str) -> None:
    digests = {blastema(binary, work, SAMPLE_EVERY + 1, ["--device", name])[2] for name in (device, "cpu")}
    print(f"{work}: {'the same bits as' if len(digests) == 1 else 'DIFFERENT BITS FROM'} the CPU", flush=True)


def on_cpu(binary: str, work: Workload, seconds: float) -> None:
    steps = max(2 * SAMPLE_EVERY, int(seconds * 4e6 / work.atoms))

    def rate(timed: Callable[[int], float]) -> float:
        idle = min(timed(1), timed(1))
        return work.atoms * (steps - 1) / (timed(steps) - idle)

    ours = rate(lambda steps: blastema(binary, work, steps, ["--device", "cpu", "--threads", "1"])[0])
    rates = {skin: rate(functools.partial(lammps_seconds, work, skin)) for skin in (0.3, 0.5)}
    skin = max(rates, key=lambda skin: rates[skin])
    show(work, ours, f"LAMMPS (skin {skin})", rates[skin])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary")
    parser.add_argument("suite", choices=["gpu", "cpu"])
    parser.add_argument("--seconds", type=float, default=1.5, help="roughly, of each timed run")
    parser.add_argument("--only", type=int, nargs="+", help="the workloads to run, counted from 0")
    parser.add_argument("--device", default="gpu", help="Blastema's device in the gpu suite")
    parser.add_argument("--platform", default="CUDA", help="OpenMM's platform in the gpu suite")
    parser.add_argument("--compare", action="store_true", help="end the gpu suite by comparing digests with the CPU's")
    options = parser.parse_args()
    workloads = GPU_WORKLOADS if options.suite == "gpu" else CPU_WORKLOADS
    workloads = [workloads[index] for index in options.only or range(len(workloads))]
    for work in workloads:
        if options.suite == "gpu":
            on_gpu(options.binary, work, options.device, options.platform, options.seconds)
        else:
            on_cpu(options.binary, work, options.seconds)
    for work in workloads if options.compare else []:
        compare_bits(options.binary, work, options.device)


if __name__ == "__main__":
    main()
