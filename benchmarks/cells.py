#!/usr/bin/env python3
"""Times populations and sheets of CellML cells beside hand-written CUDA or C, and prints a Markdown table.

Needs myokit and numpy, and CuPy for the GPU. A model's first state must be its voltage. Exits with status 1 if the
two programs' mean voltages differ.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from cell_peers import Cell, Peer, Workload, fused_cuda, vectorised_c

ROOT = Path(__file__).resolve().parents[1]
REPEATS = 3


def experiment(model: Path, voltage: str, work: Workload) -> str:
    tissue = f'[tissue]\nshape = [{work.side}, {work.side}]\nspacing = 1\nvoltage = "{voltage}"\ndiffusivity = 1'
    return f"""model = {json.dumps(str(model.resolve()))}
[time]
length = {work.steps * work.step}
step = {work.step}
method = "euler"
{tissue if work.sheet else f"[population]{chr(10)}size = {work.cells}"}
[set]
"{voltage}" = "default + 100 * (cell.index + 1 / 3) / cell.count"
[record]
variables = ["{voltage}"]
"""


def time_peer(peer: Peer) -> tuple[float, float]:
    """The median time after a first run, and the mean voltage."""
    mean, seconds = peer(), []
    for _ in range(REPEATS):
        began = time.perf_counter()
        peer()
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds), mean


def summaries(binary: Path, device: str, text: str) -> list[Any]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "cells.toml"
        path.write_text(text)
        command = [str(binary), "run", str(path), "--device", device, "--summary", "-"]
        return [json.loads(subprocess.check_output(command)) for _ in range(REPEATS)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, default=[ROOT / "examples/models/luo_rudy_1991.cellml"])
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/blastema")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--steps", type=int, default=500)
    options = parser.parse_args()
    make_peer, cells = (fused_cuda, 2048**2) if options.device == "gpu" else (vectorised_c, 256**2)

    print("| Model | Workload | Peer | Blastema | Ratio |\n|---|---|---|---|---|")
    for model in options.models:
        cell = Cell(model)
        for work in (Workload(sheet, cells, options.steps) for sheet in (False, True)):
            peer_seconds, peer_mean = time_peer(make_peer(cell, work))
            ours = summaries(options.binary, options.device, experiment(model, cell.voltage, work))
            mean = ours[0]["final"][cell.voltage]["mean"]
            if not abs(mean - peer_mean) < 1e-8:
                raise SystemExit(f"{model}: the mean voltage is {mean}, and the peer's {peer_mean}")
            seconds = statistics.median(summary["stepping_s"] for summary in ours)
            rates = " | ".join(f"{cells * work.steps / each / 1e9:.3g}" for each in (peer_seconds, seconds))
            kind = "sheet" if work.sheet else "population"
            print(f"| {model.stem} | {kind} | {rates} | {peer_seconds / seconds:.2f} |", flush=True)
    print(f"\n10^9 cell-steps/s, {cells} cells, {options.steps} steps, on {ours[0]['device']}")


if __name__ == "__main__":
    main()
