"""Draws the energies of four argon replicas: clean, with flipped bits, and with the same flips under redundancy.

    python benchmarks/remd_faults.py target/release/blastema docs/images/remd-faults.png    # needs matplotlib

It fails unless the flips change the unprotected run and leave the protected one identical to the clean one.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy

EXAMPLE = Path(__file__).resolve().parents[1] / "examples/remd/argon.toml"
STEPS = 20_000
FLIPS = [6_000, 13_000]
INJECTED = [word for step in FLIPS for word in ("--inject", f"flip@{step}")]
COLOURS = ["#0072b2", "#009e73", "#e69f00", "#d55e00"]


def run(binary: str, options: list[str]) -> tuple[Any, dict[str, Any]]:
    """The table and the summary of a short version of the example."""
    text = EXAMPLE.read_text().replace("steps = 200000", f"steps = {STEPS}").replace("equilibration = 5000\n", "")
    with tempfile.TemporaryDirectory() as folder:
        file, table, summary = (Path(folder, name) for name in ("run.toml", "out.csv", "summary.json"))
        file.write_text(text)
        subprocess.run([binary, "remd", str(file), "-o", str(table), "--summary", str(summary), *options], check=True)
        return numpy.loadtxt(table, delimiter=",", skiprows=1), json.loads(summary.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary")
    parser.add_argument("picture")
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    cases = {
        "No faults": [],
        "Two flipped bits, one worker": ["--redundancy", "1", *INJECTED],
        "The same flips, two workers": ["--redundancy", "2", *INJECTED],
    }
    runs = [run(options.binary, ["--device", options.device, *flags]) for flags in cases.values()]
    clean = runs[0][0]
    if (runs[1][0] == clean).all() or (runs[2][0] != clean).any():
        sys.exit("the flips must change the unprotected run, and only that")

    figure, axes = plt.subplots(
        2, 3, figsize=(12, 5.2), sharex=True, sharey="row", height_ratios=[2, 1], layout="constrained"
    )
    for (above, below), title, flags, (table, summary) in zip(axes.T, cases, cases.values(), runs, strict=True):
        for column, (rung, colour) in enumerate(zip(summary["temperatures"], COLOURS, strict=True), 1):
            above.plot(table[:, 0], table[:, column], colour, linewidth=1, label=f"{rung['temperature']:.0f} K")
            below.plot(table[:, 0], table[:, column] - clean[:, column], colour, linewidth=1)
        for step in FLIPS if flags else []:
            for axis in (above, below):
                axis.axvline(step * summary["step"], color="0.3", linestyle=":", linewidth=1)
        above.set_title(f"{title}\ndigest {summary['digest'][:12]}, {summary['faults']['detected']} faults detected")
        below.set_xlabel("Time (ps)")
    axes[0, 0].set_ylabel("Potential energy (kJ/mol)")
    axes[1, 0].set_ylabel("Difference from clean")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(options.picture, dpi=100)


if __name__ == "__main__":
    main()
