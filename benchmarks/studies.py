#!/usr/bin/env python3
"""Checks and times the studies that the manual gives figures for. Exits with status 1 if a result is wrong.

niederer  the slab of Niederer et al. (2011) at 0.1 mm and 0.005 ms, against --corners
measures  what measures add to a step
memory    the device memory of a very large sheet
cipa      examples/cipa with 96,000 cells; the whole study has --beats 1001
myokit    APD90 and qNet of sampled members against Myokit, which needs SUNDIALS

--models is a folder with the CellML files of the Chaste project.
"""

import argparse
import csv
import json
import random
import re
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
EXAMPLES = ROOT / "examples"
LUO_RUDY = EXAMPLES / "models/luo_rudy_1991.cellml"
TEN_TUSSCHER, CIPA = "ten_tusscher_model_2006_epi.cellml", "ohara_rudy_cipa_v1_2017.cellml"
CHANNELS = {"kr": "IKr.GKr_b", "cal": "ICaL.PCa_b", "nal": "INaL.GNaL_b", "na": "INa.GNa"}
NET_CURRENT = ["INaL.INaL", "ICaL.ICaL", "IKr.IKr", "IKs.IKs", "IK1.IK1", "Ito.Ito"]
MEASURES = {
    "activation": 'at = { crossing = "membrane.V", threshold = 0 }',
    "peak and integral": 'top = { peak = "membrane.V" }\narea = { integral = "membrane.V" }',
    "APD90": 'apd = { apd = "membrane.V" }',
}
Rows = list[dict[str, str]]


@dataclass
class Bench:
    options: argparse.Namespace
    folder: Path

    def call(self, verb: str, model: Path, text: str, *words: str) -> str:
        with tempfile.NamedTemporaryFile("w", suffix=".toml", dir=self.folder) as file:
            file.write(f"model = {json.dumps(str(model.resolve()))}\n{text}")
            file.flush()
            return subprocess.check_output([self.options.binary, verb, file.name, *words], text=True)

    def run(self, model: Path, text: str, *words: str) -> Any:
        return json.loads(self.call("run", model, text, "--device", self.options.device, "--summary", "-", *words))

    def measure(self, model: Path, text: str, *words: str) -> tuple[Any, Rows]:
        summary = self.run(model, text, "--measures", str(self.folder / "measures.csv"), *words)
        return summary, read(self.folder / "measures.csv")


def read(path: Path) -> Rows:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def require(holds: bool, message: str) -> None:
    if not holds:
        raise SystemExit(message)


def example(name: str) -> str:
    """Without its model."""
    return re.sub(r"(?m)^model = .*", "", (EXAMPLES / name).read_text())


def niederer(bench: Bench) -> None:
    text = """stimulus_off = true
time = { length = 50, step = 0.005, method = "rush-larsen" }
tissue = { shape = [200, 70, 30], spacing = 0.1, voltage = "membrane.V", diffusivity = [0.095298, 0.012576, 0.012576] }
stimulus = [{ where = "cell.x < 1.5 and cell.y < 1.5 and cell.z < 1.5", start = 0, duration = 2, rate = 35.714 }]
record.variables = ["membrane.V"]
measure.activation = { crossing = "membrane.V", threshold = 0 }
"""
    summary, cells = bench.measure(bench.options.models / TEN_TUSSCHER, text)
    print(f"Niederer: {summary['stepping_s']:.3f} s of stepping on {summary['device']}")
    for corner in (row for row in read(bench.options.corners) if row["spacing"] == "0.1"):
        ours, theirs = float(cells[int(corner["index"])]["activation"]), float(corner["activation"])
        print(f"| {corner['x']}, {corner['y']}, {corner['z']} | {ours:.3f} | {theirs} | {ours / theirs - 1:+.2%} |")
        require(abs(ours - theirs) <= max(0.1, 0.02 * theirs), "that corner is off by more than 2% and 0.1 ms")


def paced(layout: str, steps: int) -> str:
    return f"""stimulus_off = true
time = {{ length = {steps * 0.01}, step = 0.01, method = "rush-larsen" }}
{layout}
stimulus = [{{ where = "cell.index < cell.count / 8", start = 0, duration = 1, variable = "membrane.V", rate = 80 }}]
record.variables = ["membrane.V"]
"""


def sheet(side: int) -> str:
    return f'tissue = {{ shape = [{side}, {side}], spacing = 0.2, voltage = "membrane.V", diffusivity = 0.1 }}'


def measures(bench: Bench) -> None:
    side, steps = bench.options.side or 2048, bench.options.steps
    layouts = {"sheet": sheet(side), "population": f"population.size = {side * side}"}
    rows = [
        (model, name, [f"{paced(layout, own_steps)}[measure]\n{measure}" for measure in ["", *MEASURES.values()]])
        for model, own_steps in [(LUO_RUDY, steps), (bench.options.models / TEN_TUSSCHER, steps // 2)]
        for name, layout in layouts.items()
    ]
    # Compiling takes longer than the runs, so all are compiled at once.
    with ThreadPoolExecutor() as pool:
        jobs = [pool.submit(bench.run, model, text, "--length", "0") for model, _, texts in rows for text in texts]
        for job in jobs:
            job.result()
    print(f"| Model | Cells | 10^9 cell-steps/s | {' | '.join(MEASURES)} |")
    for model, name, texts in rows:
        plain, *measured = (bench.run(model, text) for text in texts)
        require(all(run["digest"] == plain["digest"] for run in measured), "a measure has changed the run")
        added = " | ".join(f"{run['stepping_s'] / plain['stepping_s'] - 1:+.1%}" for run in measured)
        rate = plain["cells"] * plain["steps"] / plain["stepping_s"] / 1e9
        print(f"| {model.stem} | {name} | {rate:.3g} | {added} |", flush=True)


def memory(bench: Bench) -> None:
    text, began = paced(sheet(bench.options.side or 22361), 20), time.perf_counter()
    summary = bench.run(LUO_RUDY, text)
    seconds, voltage = time.perf_counter() - began, summary["final"]["membrane.V"]
    require(voltage["max"] > voltage["min"] + 10, "the stimulus had no effect")
    planned = re.search(r"(\d+) bytes in buffers", bench.call("emit", LUO_RUDY, text, "schedule"))
    assert planned
    needed, states = int(planned[1]), 8 * summary["states"]
    print(
        f"{summary['cells']} cells: {needed / 1e9:.2f} GB for {states / 1e9:.2f} GB of states ({needed / states:.3f}x);"
        f" set-up {summary['setup_s']:.2f} s, {summary['steps']} steps {summary['stepping_s']:.2f} s,"
        f" {seconds:.1f} s in all"
    )


def cipa_study(table: Path, prepace: int) -> str:
    text = example("cipa/study.toml").replace('"drugs.csv"', json.dumps(str(table)))
    return text.replace("prepace = 1000", f"prepace = {prepace}")


def cipa(bench: Bench) -> None:
    """Twelve drugs with 2,000 samples each, scattered about the example's."""
    drugs, draw = read(EXAMPLES / "cipa/drugs.csv") * 2, random.Random(1)
    with (bench.folder / "drugs.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, drugs[0])
        writer.writeheader()
        for number, drug in enumerate(drugs):
            for sample in range(bench.options.samples):
                known = (key for key in drug if key.endswith("ic50") and drug[key])
                scattered = {key: float(drug[key]) * draw.lognormvariate(0, 0.2) for key in known}
                writer.writerow({**drug, **scattered, "drug": f"drug {number}", "sample": sample})
    beats = bench.options.beats
    text = cipa_study(bench.folder / "drugs.csv", beats - 1)
    summary, cells = bench.measure(bench.options.models / CIPA, text, *bench.options.with_)
    require(all(cell["apd90"] and cell["qnet"] for cell in cells), "a cell has no result")
    print(
        f"CiPA, {summary['method']} on {summary['device']}: {len(cells)} cells, set-up {summary['setup_s']:.1f} s,"
        f" {beats} beats in {summary['stepping_s']:.2f} s and {summary['steps']} steps"
    )
    for name in ("apd90", "qnet"):
        values = [float(cell[name]) for cell in cells]
        print(f"{name} from {min(values):.6g} to {max(values):.6g}; the first cell has {values[0]!r}")


def myokit_beat(path: Path, factors: dict[str, float], stimulus: str, pulse: list[float], prepace: int) -> Any:
    """The beat after `prepace`, by CVODES. `pulse` is the amplitude, the duration and the period."""
    import myokit
    import myokit.formats

    model = myokit.formats.importer("cellml").model(str(path))
    model.get(stimulus).set_rhs(0)
    model.get(stimulus).set_binding("pace")
    for name, factor in factors.items():
        model.get(name).set_rhs(model.get(name).eval() * factor)
    level, duration, period = pulse
    simulation = myokit.Simulation(model, myokit.pacing.blocktrain(period, duration, level=level))
    simulation.set_tolerance(1e-10, 1e-10)
    simulation.pre(prepace * period)
    names = [model.time().qname(), next(iter(model.states())).qname(), *filter(model.has_variable, NET_CURRENT)]
    return simulation.run(period, log=names, log_interval=0.005).npview()


def apd90(beat: Any) -> float:
    times, voltage = list(beat.values())[:2]
    upstroke = int((voltage >= -20).argmax())
    level = voltage.max() - 0.9 * (voltage.max() - voltage[:upstroke].min())
    return float(times[upstroke + int((voltage[upstroke:] <= level).argmax())] - times[upstroke])


def myokit(bench: Bench) -> None:
    differences = []
    for cell in bench.measure(LUO_RUDY, example("drug_block.toml"))[1][::11]:
        potassium = float(cell["potassium"]) / (1 + float(cell["dose"]))
        factors = {"delayed_potassium.g_K": potassium, "slow_inward.g_si": float(cell["calcium"])}
        beat = myokit_beat(LUO_RUDY, factors, "membrane.I_stim", [-50, 1, 1000], 2)
        differences.append(abs(float(cell["apd90"]) - apd90(beat)))
    print(f"drug_block.toml: APD90 of {len(differences)} members within {max(differences):.3f} ms")

    model, prepace, of_cipa, of_charge = bench.options.models / CIPA, bench.options.beats - 1, [], []
    for cell in bench.measure(model, cipa_study(EXAMPLES / "cipa/drugs.csv", prepace), *bench.options.with_)[1][::5]:
        drug = float(cell["dose"]) * float(cell["cmax"])
        blocked = ((key, name) for key, name in CHANNELS.items() if cell[f"{key}_ic50"])
        factors = {
            name: 1 / (1 + (drug / float(cell[f"{key}_ic50"])) ** float(cell[f"{key}_h"])) for key, name in blocked
        }
        beat = myokit_beat(model, factors, "membrane.Istim", [-80, 0.5, 2000], prepace)
        of_cipa.append(abs(float(cell["apd90"]) - apd90(beat)))
        of_charge.append(abs(float(cell["qnet"]) / sum(beat.integrate(name)[-1] for name in NET_CURRENT) - 1))
    print(f"cipa: APD90 of {len(of_cipa)} members within {max(of_cipa):.3f} ms, and qNet within {max(of_charge):.3%}")
    require(max(differences + of_cipa) <= 0.5, "that is more than 0.5 ms")


def main() -> None:
    studies = {study.__name__: study for study in (niederer, measures, memory, cipa, myokit)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("studies", nargs="+", choices=studies)
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/blastema")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--models", type=Path, default=Path())
    parser.add_argument("--corners", type=Path, default=Path("niederer.csv"), help="spacing,index,x,y,z,activation")
    parser.add_argument("--side", type=int, help="of the sheets")
    parser.add_argument("--steps", type=int, default=1000, help="for measures")
    parser.add_argument("--samples", type=int, default=2000, help="of each drug")
    parser.add_argument("--beats", type=int, default=3, help="of the CiPA study")
    parser.add_argument("--with", dest="with_", type=str.split, default=[], help="more options for the CiPA study")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in options.studies:
            studies[name](Bench(options, Path(folder)))


if __name__ == "__main__":
    main()
