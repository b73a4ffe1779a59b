#!/usr/bin/env python3
"""Measures the time and memory that models take to reach their first step, with an empty cache and a filled one."""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ONE_STEP = ["--method", "euler", "--step", "0.005", "--length", "0.005"]


def measure(command: list[str], cache: str) -> tuple[float, float]:
    """The summary's set-up time in seconds, and the peak resident memory in megabytes."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"BLASTEMA_CACHE": cache}) as process:
        assert process.stdout
        summary = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed")
    return json.loads(summary)["setup_s"], usage.ru_maxrss * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/blastema")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    options = parser.parse_args()

    print("| Model | File, MB | Kernels | Cold, s | Cached, s | Peak memory, MB |\n|---|---|---|---|---|---|")
    for model in options.models:
        words = [str(model), *ONE_STEP]
        schedule = subprocess.check_output([str(options.binary), "emit", *words, "schedule"], text=True)
        command = [str(options.binary), "run", *words, "--device", options.device, "--summary", "-"]
        with tempfile.TemporaryDirectory() as cache:
            (cold, memory), (cached, _) = measure(command, cache), measure(command, cache)
        size, kernels = model.stat().st_size / 1e6, schedule.split()[0]
        print(f"| {model.stem} | {size:.1f} | {kernels} | {cold:.2f} | {cached:.2f} | {memory:.0f} |", flush=True)


if __name__ == "__main__":
    main()
