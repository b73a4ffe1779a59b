"""What a repeated single-cell run from Python costs beside its steps.

    python benchmarks/python_overhead.py [MODEL ...] [--device cpu] [--runs 500]

Each call sets three constants to new numbers and records one state at 100 irregular times. The overhead is the call's
wall time, with the reading of its trace, less the summary's `stepping_s`. Since that leaves out whatever the first step
costs, the last column is the whole of a call that ends at time 0.
"""

import argparse
import statistics
import time
import warnings
from pathlib import Path
from typing import Any

import numpy

import blastema

EXAMPLES = Path(__file__).resolve().parents[1] / "examples/models"
METHODS: dict[str, dict[str, Any]] = {"adaptive": {}, "rush-larsen": {"step": 0.005}}


def measure(model: blastema.Model, length: float, runs: int, options: dict[str, Any]) -> list[tuple[float, float]]:
    """The whole call and its overhead, in ms, for each run after the first few."""
    random = numpy.random.default_rng(0)
    constants = dict([(name, it.value) for name, it in model.constants.items() if it.value][-3:])
    state, timings = next(iter(model.states or model.variables)), []
    for _ in range(runs + 20):
        values = {name: value * random.uniform(0.99, 1.01) for name, value in constants.items()}
        times = numpy.sort(random.uniform(0, length, 100 if length else 1))
        began = time.perf_counter()
        result = model.run(times, set=values, record=state, **options)
        result[state]
        whole = time.perf_counter() - began
        timings.append((1e3 * whole, 1e3 * (whole - result.summary["stepping_s"])))
    return timings[20:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", default=[EXAMPLES / "luo_rudy_1991.cellml", EXAMPLES / "enzyme.xml"])
    parser.add_argument("--device", default="auto")
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--length", type=float, default=20, help="in the model's unit of time")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", blastema.BlastemaWarning)

    print("| Model | States | Method | Whole call (ms) | Overhead, median | 90th percentile | Call of no steps |")
    print("|---|---|---|---|---|---|---|")
    for path in arguments.models:
        model = blastema.load(path)
        for method, more in METHODS.items():
            options = {"method": method, "device": arguments.device, **more}
            try:
                whole, overhead = zip(*measure(model, arguments.length, arguments.runs, options), strict=True)
            except blastema.RunError:
                raise
            except blastema.Error as error:
                print(f"| {Path(path).stem} | | {method} | {str(error).splitlines()[0]} | | | |")
                continue
            empty = [call for call, _ in measure(model, 0, arguments.runs, options)]
            figures = (
                *map(statistics.median, [whole, overhead]),
                numpy.quantile(overhead, 0.9),
                statistics.median(empty),
            )
            cells = " | ".join(f"{figure:.3f}" for figure in figures)
            print(f"| {Path(path).stem} | {len(model.states)} | {method} | {cells} |")


if __name__ == "__main__":
    main()
