"""ASE, MDAnalysis and pymbar read what `blastema remd` writes, and agree with it.

pip install pytest ase MDAnalysis pymbar
BLASTEMA=target/release/blastema pytest tests/python
"""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import ase.build
import ase.io
import MDAnalysis
import numpy
import pymbar
import pytest
from ase.calculators.lj import LennardJones

BINARY = Path(os.environ.get("BLASTEMA", "target/release/blastema")).resolve()

# A mixture in a tilted box that ASE wrote, with its species alike so that ASE's own potential applies.
TILTED = """
units = "physical"
system = { positions = "start.xyz", mass = 40 }
potential = { kind = "lennard-jones", epsilon = "0.01 eV", sigma = 3.4, cutoff = 6, truncation = "shift" }
dynamics = { step = "5 fs", equilibration = 30, steps = 400 }
exchange = { temperatures = [100, 104, 108], every = 20 }
[output]
frame_every = 40
"""
KJ_PER_MOL_PER_EV = 96.48533212331


def run(folder: Path, text: str) -> tuple[dict[str, Any], Any]:
    """The summary, and the columns of the table by title."""
    (folder / "run.toml").write_text(text)
    subprocess.run([BINARY, "remd", "run.toml", "-o", "out.csv", "--summary", "s.json"], cwd=folder, check=True)
    table = numpy.genfromtxt(folder / "out.csv", delimiter=",", names=True, deletechars="", comments="%")
    return json.loads((folder / "s.json").read_text()), table


def energy_by_ase(atoms: Any) -> float:
    atoms.calc = LennardJones(epsilon=0.01, sigma=3.4, rc=6.0)
    return float(atoms.get_potential_energy()) * KJ_PER_MOL_PER_EV


def write_start(folder: Path) -> Any:
    atoms = ase.build.bulk("Ar", "fcc", a=5.6).repeat(4)
    atoms.symbols[::5] = "Kr"
    atoms.rattle(0.05, seed=1)
    ase.io.write(folder / "start.xyz", atoms)
    return ase.io.read(folder / "start.xyz")


def test_ase_reads_both_trajectories_and_finds_the_same_energies(tmp_path: Path) -> None:
    start = write_start(tmp_path)
    summary, table = run(tmp_path, TILTED + 'by_temperature = "t.xyz"\nby_walker = "w.xyz"')
    assert summary["initial"]["energy"] == pytest.approx(energy_by_ase(start), rel=1e-9)
    walkers = [ase.io.read(tmp_path / f"w-{walker}.xyz", ":") for walker in range(3)]
    for rung, temperature in enumerate([100, 104, 108]):
        frames = ase.io.read(tmp_path / f"t-{rung}.xyz", ":")
        assert len(set(table[f"walker[{rung}]"])) > 1
        for index, (frame, row) in enumerate(zip(frames, table[::2], strict=True)):
            assert list(frame.symbols) == list(start.symbols)
            assert frame.cell.cellpar() == pytest.approx(start.cell.cellpar())
            assert (frame.info["time"], frame.info["temperature"]) == (row["time"], temperature)
            assert energy_by_ase(frame) == pytest.approx(row[f"energy[{rung}]"], rel=1e-9)
            assert (frame.positions == walkers[int(row[f"walker[{rung}]"])][index].positions).all()


def test_mdanalysis_reads_dcd(tmp_path: Path) -> None:
    start = write_start(tmp_path)
    run(tmp_path, TILTED + 'by_temperature = "t.xyz"')
    run(tmp_path, TILTED + 'by_temperature = "t.dcd"')
    universe = MDAnalysis.Universe(tmp_path / "t-topology.xyz", tmp_path / "t-1.dcd")
    assert list(universe.atoms.names) == list(start.symbols)
    frames = ase.io.read(tmp_path / "t-1.xyz", ":")
    for step, frame in zip(universe.trajectory, frames, strict=True):
        assert step.time == pytest.approx(frame.info["time"], abs=1e-5)
        assert step.dimensions == pytest.approx(start.cell.cellpar(), rel=1e-6)
        assert step.positions == pytest.approx(frame.positions, abs=1e-5)
    assert len(MDAnalysis.Universe(tmp_path / "t-1.xyz").trajectory) == len(frames)


def test_pymbar_finds_the_same_energies_and_heat_capacity(tmp_path: Path) -> None:
    summary, table = run(
        tmp_path,
        """
        system = { lattice = "random", atoms = 13, sphere = 2.25 }
        potential = { kind = "lennard-jones", truncation = "none" }
        dynamics = { step = 0.01, equilibration = 10000, steps = 100000 }
        exchange = { temperatures = { from = 0.22, to = 0.36, count = 4 }, ladders = 2 }
        minimise = { every = 10000 }
        output = { reduced_potentials = "u.npy", minimum = "best.xyz", by_walker = "w.dcd", frame_every = 50000 }
        """,
    )
    u_kn, n_k = numpy.load(tmp_path / "u.npy"), numpy.load(tmp_path / "u-counts.npy")
    assert u_kn.shape == (4, 8000) and list(n_k) == [2000] * 4
    mbar, energies = pymbar.MBAR(u_kn, n_k, initialize="BAR"), u_kn[0] * 0.22
    assert energies.reshape(4, -1, 2)[2, :, 1] == pytest.approx(table["energy[2]#1"][1:], rel=1e-14)
    for rung, mean in zip(summary["temperatures"], mbar.compute_expectations(energies)["mu"], strict=True):
        assert mean / 13 == pytest.approx(rung["energy_per_atom"], abs=4 * rung["error"])
    curve = summary["heat_capacity"]
    for temperature, value in list(zip(curve["temperatures"], curve["values"], strict=True))[::6]:
        mean, square = (mbar.compute_expectations(energies**k, energies / temperature)["mu"][0] for k in (1, 2))
        assert value == pytest.approx(19.5 + (square - mean**2) / temperature**2, rel=0.002)

    best = ase.io.read(tmp_path / "best.xyz")
    best.calc = LennardJones(rc=100.0)
    assert not best.pbc.any() and best.get_potential_energy() == pytest.approx(-44.326801, abs=1e-6)
    assert len(MDAnalysis.Universe(tmp_path / "w-topology.xyz", tmp_path / "w-3.dcd").trajectory) == 3
