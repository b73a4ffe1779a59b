#!/usr/bin/env python3
"""Measures how the CPU time and memory of reading and compiling grow from a usual input to one ten times that."""

import argparse
import os
import re
import subprocess
import tempfile
from pathlib import Path

from input_kinds import KINDS, Writer

ROOT = Path(__file__).resolve().parents[1]
GROWTH = 10
REFUSED = "misspelt"


def measure(binary: Path, writer: Writer, size: int, status: int, repeats: int) -> tuple[float, float]:
    """The least CPU time in seconds, and the peak resident memory in megabytes."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as messages:
        # A child's peak includes its parent's memory, so the input is written by another process.
        words = subprocess.check_output([__file__, "--write", writer.__name__, str(size)], cwd=folder, text=True)
        usages = []
        for _ in range(repeats):
            process = subprocess.Popen([binary, *words.split()], cwd=folder, stdout=subprocess.DEVNULL, stderr=messages)
            _, ended, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(ended)
            if process.returncode != status:
                messages.seek(0)
                raise SystemExit(f"{words.strip()} ended with {process.returncode}:\n{messages.read(2000).decode()}")
            usages.append(usage)
    return min(it.ru_utime + it.ru_stime for it in usages), max(it.ru_maxrss for it in usages) * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/blastema")
    parser.add_argument("--only", default="", help="a regular expression for the kinds of input")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the usual sizes")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--write", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.write:
        writer = next(writer for _, writer in KINDS.values() if writer.__name__ == options.write[0])
        print(*writer(Path(), int(options.write[1])))
        return

    print("| Input | Usual size | CPU, s | At ten times | Ratio | Memory, MB | At ten times |")
    print("|---|---|---|---|---|---|---|")
    for name, (usual, writer) in KINDS.items():
        if re.search(options.only, name):
            size, status = round(usual * options.scale), int(REFUSED in name)
            (seconds, memory), (more_seconds, more_memory) = (
                measure(options.binary.resolve(), writer, n, status, options.repeats) for n in (size, GROWTH * size)
            )
            times = f"{seconds:.3f} | {more_seconds:.3f} | {more_seconds / seconds:.1f}"
            print(f"| {name} | {size:,} | {times} | {memory:.0f} | {more_memory:.0f} |", flush=True)


if __name__ == "__main__":
    main()
