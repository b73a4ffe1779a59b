"""Runs 512 Lennard-Jones atoms on OpenMM's CUDA platform.

It prints positions, whose forces OpenMM adds in fixed point, and not energies, whose order of addition varies.
"""

import hashlib
import itertools
import os
import sys

import numpy as np
import openmm

SIDE = 3.2


def main() -> None:
    system, force = openmm.System(), openmm.NonbondedForce()
    system.setDefaultPeriodicBoxVectors((SIDE, 0, 0), (0, SIDE, 0), (0, 0, SIDE))
    force.setNonbondedMethod(openmm.NonbondedForce.CutoffPeriodic)
    force.setCutoffDistance(1.0)
    lattice = np.array(list(itertools.product(range(8), repeat=3))) * SIDE / 8
    for _ in lattice:
        system.addParticle(39.95)
        force.addParticle(0, 0.34, 0.996)
    system.addForce(force)
    integrator = openmm.VerletIntegrator(0.004)
    platform = openmm.Platform.getPlatformByName("CUDA")
    context = openmm.Context(system, integrator, platform, {"DeterministicForces": "true"})
    context.setPositions(lattice + np.random.default_rng(1).uniform(0.1, 0.14, lattice.shape))
    for half in range(2):
        integrator.step(20)
        if half == 0 and "PAUSE_HALFWAY" in os.environ:
            print("halfway", file=sys.stderr, flush=True)
            sys.stdin.readline()
        positions = context.getState(getPositions=True).getPositions(asNumpy=True)
        print(hashlib.sha256(positions.value_in_unit(openmm.unit.nanometer).tobytes()).hexdigest())


if __name__ == "__main__":
    main()
