#!/usr/bin/env python3
"""Times work that is small or irregular, and prints a Markdown table."""

import argparse
import json
import math
import statistics
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import make_ring
from cluster import FSK_VOLTAGE, PAPER_SHEET, RING_VOLTAGE, SHEET, STEP

ROOT = Path(__file__).resolve().parents[1]
LUO_RUDY = ROOT / "examples/models/luo_rudy_1991.cellml"
RING_CELLS = 120_000
# A multiple of the golden ratio leaves no two neighbours alike.
SCATTERED = """model = {model}
population.size = 4194304
set."membrane.V" = "default + 100 * mod(cell.index * 0.6180339887, 1)"
record.cells = [0]
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/blastema")
    parser.add_argument("--device", default="gpu")
    parser.add_argument("--cell", type=Path, default=LUO_RUDY, help="Luo-Rudy, as CellML")
    parser.add_argument("--fsk", type=Path, help="the FSK cell, as PHML")
    parser.add_argument("--ring", type=Path, help="the Luo-Rudy ring that make_ring.py takes")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()

    def sheet(model: Path, voltage: str, *shape: int) -> str:
        return SHEET.format(model=json.dumps(str(model.resolve())), shape=shape, voltage=voltage)

    side, scattered = math.isqrt(RING_CELLS), SCATTERED.format(model=json.dumps(str(options.cell.resolve())))
    # The title, the file's name and text, the voltage, the number of steps and any more options.
    cases = [
        ("Luo-Rudy cable of 100", "cable.toml", sheet(options.cell, "membrane.V", 100, 1), "membrane.V", 50_000, []),
        ("Luo-Rudy cable of 1,000", "long.toml", sheet(options.cell, "membrane.V", 1000, 1), "membrane.V", 20_000, []),
        (
            f"Luo-Rudy sheet of {side}²",
            "sheet.toml",
            sheet(options.cell, "membrane.V", side, side),
            "membrane.V",
            20_000,
            [],
        ),
        ("Population with unrelated voltages", "scattered.toml", scattered, "membrane.V", 500, []),
        ("The same with tables", "tables.toml", scattered, "membrane.V", 500, ["--tables"]),
    ]
    if options.ring:
        ring = make_ring.ring(options.ring.read_text(encoding="utf-8"), RING_CELLS)
        cases.append(("Shuffled PHML ring", "ring.phml", ring, RING_VOLTAGE, 20_000, []))
    if options.fsk:
        cases.append(("FSK sheet", "fsk.toml", sheet(options.fsk, FSK_VOLTAGE, *PAPER_SHEET), FSK_VOLTAGE, 4000, []))

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as threads:

        def run(name: str, voltage: str, steps: int, more: list[str]) -> Any:
            words = [options.binary, "run", Path(folder) / name, "--device", options.device, "--record", voltage, *more]
            words += ["--method", "euler", "--step", STEP, "--length", steps * STEP, "--summary", "-"]
            return json.loads(subprocess.check_output(list(map(str, words))))

        for _, name, text, *_ in cases:
            (Path(folder) / name).write_text(text, encoding="utf-8")
        list(threads.map(lambda case: run(case[1], case[3], 1, case[5]), cases))
        print("| Work | Microseconds a step | 10^9 cell-steps/s |\n|---|---|---|")
        for title, name, _, voltage, steps, more in cases:
            runs = [run(name, voltage, steps, more) for _ in range(options.repeats)]
            step = statistics.median(summary["stepping_s"] / summary["steps"] for summary in runs)
            cells = RING_CELLS if name == "ring.phml" else runs[0]["cells"]
            print(f"| {title} | {step * 1e6:.3g} | {cells / step / 1e9:.3g} |", flush=True)


if __name__ == "__main__":
    main()
