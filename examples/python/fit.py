"""Fits the conductances of a Hodgkin-Huxley neuron to a noisy recording, with SciPy.

python examples/python/fit.py
"""

import time
from pathlib import Path

import numpy
from numpy.typing import NDArray
from scipy.optimize import least_squares

import blastema

MODEL = Path(__file__).resolve().parents[1] / "models/hodgkin_huxley_1952.cellml"
TRUTH = {"sodium.g_Na": 100.0, "potassium.g_K": 30.0, "leak.g_L": 0.4}
NOISE_MV = 0.5


def main() -> None:
    model = blastema.load(MODEL)
    random = numpy.random.default_rng(1)
    times = numpy.sort(random.uniform(0, 30, 200))
    runs = 0

    def voltage(conductances: NDArray[numpy.float64]) -> NDArray[numpy.float64]:
        nonlocal runs
        runs += 1
        values = dict(zip(TRUTH, conductances, strict=True))
        return model.run(times, set=values, record="membrane.V")["membrane.V"]

    recording = voltage(numpy.array(list(TRUTH.values()))) + random.normal(0, NOISE_MV, len(times))

    # The logarithms keep the conductances positive. The differences must be well above the solver's tolerance.
    start = numpy.log([model.variables[name].value or 1.0 for name in TRUTH])
    began = time.perf_counter()
    fit = least_squares(lambda logarithms: voltage(numpy.exp(logarithms)) - recording, start, diff_step=1e-4)
    seconds = time.perf_counter() - began

    for (name, truth), found in zip(TRUTH.items(), numpy.exp(fit.x), strict=True):
        print(f"{name:14} {found:8.3f}  (true: {truth:g} {model.variables[name].unit})")
    print(f"residual {numpy.sqrt(numpy.mean(fit.fun**2)):.2f} mV, after {runs} runs in {seconds:.2f} s")


if __name__ == "__main__":
    main()
