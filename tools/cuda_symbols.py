#!/usr/bin/env python3
"""Writes crates/libcuda/src/unsupported.rs: every function in CUDA's headers that the crate does not implement.

Give it the include folders of CUDA 12 and 13, and run it again after implementing a function.
"""

import re
import sys
import textwrap
from pathlib import Path

SOURCES = Path(__file__).resolve().parent.parent / "crates/libcuda/src"
HEADERS = ["cuda.h", "cudaGL.h", "cudaEGL.h", "cudaVDPAU.h", "cuda_runtime_api.h", "cuda_gl_interop.h"]
FRONT = """//! Every other function of CUDA 12 and 13, so that any program links. Written by `tools/cuda_symbols.py`.

macro_rules! unsupported {
    ($($name:ident)*) => {
        exports! { $([$name]() { Err(crate::lookup::refuse(stringify!($name))) })* }
    };
}

unsupported! {
"""


def declared(header: str) -> set[str]:
    """The functions, with the names that macros turn them into."""
    names = set(re.findall(r"(?:CUresult\s+CUDAAPI|cudaError_t\s+CUDARTAPI)\s+(cu\w+)\s*\(", header))
    names |= set(re.findall(r"#\s*define\s+cu\w+\s+(cu\w+_v\d)\b", header))
    for suffix, name in re.findall(r"_API_(PTDS|PTSZ)\((cu\w+)\)", header):
        names |= {name, f"{name}_{suffix.lower()}"}
    return names


def implemented(source: str) -> set[str]:
    lists = re.findall(r"^    \[([\w\s]+)\]", source, re.MULTILINE)
    return {*" ".join(lists).split(), *re.findall(r'extern "C" fn (\w+)', source)}


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    headers = [path for folder in sys.argv[1:] for name in HEADERS if (path := Path(folder, name)).exists()]
    names = {name for path in headers for name in declared(path.read_text(errors="replace"))}
    names -= {name for path in SOURCES.glob("*.rs") for name in implemented(path.read_text())}
    lines = textwrap.fill(" ".join(sorted(names)), 120, initial_indent="    ", subsequent_indent="    ")
    (SOURCES / "unsupported.rs").write_text(f"{FRONT}{lines}\n}}\n")


if __name__ == "__main__":
    main()
