"""The ways in which people run many copies of a CellML cell today. `PEERS` lists them, the fastest first.

All take forward Euler steps in float64. Cell i of N starts from the model's initial state with its first state, the
voltage, raised by 100 (i + 1/3) / N. A sheet is a square grid that adds the sum of (V_neighbour - V) to dV/dt, with no
flux over its border. Myokit only reads the model.
"""

import ctypes
import math
import operator
import os
import re
import subprocess
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import myokit
import myokit.formats
import numpy as np
from numpy.typing import NDArray

INFIX = {
    "Plus": "+",
    "Minus": "-",
    "Multiply": "*",
    "Divide": "/",
    "Less": "<",
    "LessEqual": "<=",
    "More": ">",
    "MoreEqual": ">=",
    "Equal": "==",
    "NotEqual": "!=",
    "And": "&",
    "Or": "|",
}
PREFIX = {
    "PrefixMinus": "-",
    "PrefixPlus": "+",
    "Exp": "exp",
    "Log": "log",
    "Log10": "log10",
    "Sqrt": "sqrt",
    "Floor": "floor",
    "Sin": "sin",
    "Cos": "cos",
    "Abs": "fabs",
}
VECTORS = """
#ifdef __AVX512F__
#define LANES 8
#define MVEC(f) _ZGVeN8##f
#else
#define LANES 4
#define MVEC(f) _ZGVdN4##f
#endif
typedef double V __attribute__((vector_size(8 * LANES), aligned(8)));
extern "C" { [[gnu::const]] V MVEC(v_exp)(V), MVEC(v_log)(V), MVEC(vv_pow)(V, V); }
static inline V exp(V x) { return MVEC(v_exp)(x); }
static inline V log(V x) { return MVEC(v_log)(x); }
static inline V pow(V x, double p) { return MVEC(vv_pow)(x, V{} + p); }
static inline V sqrt(V x) { for (int k = 0; k < LANES; k++) x[k] = sqrt(x[k]); return x; }
#define PICK(c, a, b) ((c) ? V{} + (a) : V{} + (b))
"""
SCALARS = "#define PICK(c, a, b) ((c) ? (a) : (b))\n"

# Takes all the steps from the start and returns the mean voltage.
Peer = Callable[[], float]


@dataclass(frozen=True)
class Workload:
    sheet: bool
    cells: int
    steps: int
    step: float = 0.001

    @property
    def side(self) -> int:
        return math.isqrt(self.cells)

    def definitions(self) -> str:
        return f"#define N {self.cells}L\n#define DT {self.step!r}\n"

    def coupling(self) -> str:
        if not self.sheet:
            return "0.0"
        w = self.side
        return (
            f"(v[i - (i % {w} > 0)] + v[i + (i % {w} < {w - 1})]"
            f" + v[i >= {w} ? i - {w} : i] + v[i < N - {w} ? i + {w} : i] - 4 * v[i])"
        )


class Cell:
    """A model as straight-line assignments, with constants folded."""

    def __init__(self, path: Path) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            model = myokit.formats.importer("cellml").model(str(path))
        self.states = list(model.states())
        self.voltage: str = self.states[0].qname()
        self.initial = model.initial_values(as_floats=True)
        self.names = {model.time().lhs(): "t"} | {myokit.Name(s): f"s{k}" for k, s in enumerate(self.states)}
        # Each assignment's name, its value as C and as Python, and the names that it reads.
        self.equations: list[tuple[str, str, set[str]]] = []
        for state in self.states:
            self._define(state.lhs())
        self.lines = [f"const double {name} = {value};\n" for name, value, _ in self.equations]

    def _define(self, lhs: Any) -> None:
        if lhs in self.names or lhs.is_constant():
            return
        for other in sorted(lhs.rhs().references(), key=str):
            self._define(other)
        is_rate = isinstance(lhs, myokit.Derivative)
        self.names[lhs] = f"d{lhs.var().index()}" if is_rate else f"a{len(self.equations)}"
        reads = {self.names[other] for other in lhs.rhs().references() if other in self.names}
        self.equations.append((self.names[lhs], self._text(lhs.rhs()), reads))

    def _text(self, expression: Any) -> str:
        if expression.is_constant():
            is_condition = isinstance(expression, myokit.Condition)
            return f"({int(expression.eval()) if is_condition else float(expression.eval())!r})"
        if expression in self.names:
            return self.names[expression]
        kind, x = type(expression).__name__, [self._text(operand) for operand in expression]
        if kind in INFIX:
            return f"({x[0]} {INFIX[kind]} {x[1]})"
        if kind in PREFIX:
            return f"({PREFIX[kind]}({x[0]}))"
        if kind == "Power" and expression[1].is_constant() and expression[1].eval() in (2, 3, 4):
            return "(" + " * ".join([x[0]] * int(expression[1].eval())) + ")"
        if kind == "Power":
            return f"pow({x[0]}, {x[1]})"
        if kind in ("Piecewise", "If"):
            pieces = list(zip(x[:-1:2], x[1:-1:2], strict=True))
            return "".join(f"PICK({test}, {value}, " for test, value in pieces) + x[-1] + ")" * len(pieces)
        raise SystemExit(f"the peers do not have the operator {kind}")

    def each(self, template: str, first: int = 0) -> str:
        return "".join(template.format(k=k) for k in range(first, len(self.states)))

    def step(self, coupling: str) -> str:
        """One cell's step: the voltage from `v` to `w`, and the other states in place in `y`."""
        return (
            "const double s0 = v[i];\n"
            + self.each("const double s{k} = y[{k} * N + i];\n", 1)
            + "".join(self.lines)
            + f"w[i] = s0 + DT * (d0 + {coupling});\n"
            + self.each("y[{k} * N + i] = s{k} + DT * d{k};\n", 1)
        )

    def start(self, cells: int) -> NDArray[np.float64]:
        y = np.repeat(np.array(self.initial)[:, None], cells, axis=1)
        y[0] += 100.0 * (np.arange(cells) + 1 / 3) / cells
        return y


def step_by_step(start: Any, work: Workload, step: Callable[[Any, Any, Any, float], None]) -> Peer:
    def run() -> float:
        y = start.copy()
        v, w = y[0].copy(), y[0].copy()
        for n in range(work.steps):
            step(y, v, w, n * work.step)
            v, w = w, v
        return float(v.mean())

    return run


def cuda_kernel(work: Workload, parameters: str, body: str) -> Callable[..., None]:
    import cupy

    made = cupy.RawKernel(
        f'{work.definitions()}{SCALARS}extern "C" __global__ void k({parameters}) {{\n'
        f"const long i = blockIdx.x * 128L + threadIdx.x; if (i >= N) return;\n{body}}}",
        "k",
    )
    return lambda *arguments: made(((work.cells + 127) // 128,), (128,), arguments)


def fused_cuda(cell: Cell, work: Workload) -> Peer:
    """One kernel for each step of a sheet. A population stays in registers for all its steps."""
    import cupy

    kernel = partial(cuda_kernel, work)
    start = cupy.asarray(cell.start(work.cells))
    if work.sheet:
        parameters = "double* __restrict__ y, const double* __restrict__ v, double* __restrict__ w, double t"
        step = kernel(parameters, cell.step(work.coupling()))
        return step_by_step(start, work, lambda y, v, w, t: step(y, v, w, np.float64(t)))
    whole = kernel(
        "double* y",
        cell.each("double s{k} = y[{k} * N + i];\n")
        + f"for (int n = 0; n < {work.steps}; n++) {{ const double t = n * DT;\n"
        + "".join(cell.lines)
        + cell.each("s{k} += DT * d{k};\n")
        + "}\n"
        + cell.each("y[{k} * N + i] = s{k};\n"),
    )

    def run() -> float:
        y = start.copy()
        whole(y)
        return float(y[0].mean())

    return run


def kernel_per_phase(cell: Cell, work: Workload) -> Peer:
    """Flint's method: a kernel for each depth of the equations, with every variable in the device's memory."""
    import cupy

    places = {f"s{k}": f"v[{k} * N + i]" for k in range(len(cell.states))}
    places |= {name: f"a[{k} * N + i]" for k, (name, _, _) in enumerate(cell.equations)}
    depths: dict[str, int] = {}
    for name, _, reads in cell.equations:
        depths[name] = 1 + max((depths.get(read, 0) for read in reads), default=0)
    bodies = []
    for depth in sorted(set(depths.values())):
        due = [equation for equation in cell.equations if depths[equation[0]] == depth]
        loaded = sorted({read for _, _, reads in due for read in reads} & set(places))
        lines = [f"const double {name} = {places[name]};" for name in loaded]
        lines += [f"{places[name]} = {value}{f' + {work.coupling()}' * (name == 'd0')};" for name, value, _ in due]
        bodies.append("\n".join(lines))
    bodies.append("".join(f"{places[f's{k}']} += DT * {places[f'd{k}']};" for k in range(len(cell.states))))
    kernels = [cuda_kernel(work, "double* __restrict__ v, double* __restrict__ a, double t", it) for it in bodies]
    start, variables = cupy.asarray(cell.start(work.cells)), cupy.empty((len(cell.equations), work.cells))

    def run() -> float:
        y = start.copy()
        for n in range(work.steps):
            for kernel in kernels:
                kernel(y, variables, np.float64(n * work.step))
        return float(y[0].mean())

    return run


def array_step(cell: Cell, work: Workload, library: Any, join: Callable[..., Any]) -> Any:
    """A function from the time and a tuple of states to the next states."""
    lines = [cell.each("s{k}, ") + "= y", *(f"{name} = {value}" for name, value, _ in cell.equations)]
    if work.sheet:
        lines += [
            f"g = s0.reshape({work.side}, {work.side})",
            "across = join([g[:, :1], g[:, :-1]], 1) + join([g[:, 1:], g[:, -1:]], 1)",
            "d0 = d0 + (across + join([g[:1], g[:-1]], 0) + join([g[1:], g[-1:]], 0) - 4 * g).reshape(-1)",
        ]
    lines.append("return " + cell.each(f"s{{k}} + {work.step!r} * d{{k}}, "))

    def pick(test: Any, then: Any, otherwise: Any) -> Any:
        return (then if test else otherwise) if isinstance(test, int) else library.where(test, then, otherwise)

    scope = {name: getattr(library, name) for name in ("exp", "log", "log10", "sqrt", "floor", "sin", "cos")}
    scope |= {"pow": operator.pow, "fabs": abs, "PICK": pick, "join": join, "__name__": __name__}
    exec("\n    ".join(["def step(t, y):", *lines]), scope)
    return scope["step"]


def with_jax(cell: Cell, work: Workload) -> Peer:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax

    jax.config.update("jax_enable_x64", True)
    step = array_step(cell, work, jax.numpy, jax.numpy.concatenate)
    whole = jax.jit(partial(jax.lax.fori_loop, 0, work.steps, lambda n, y: step(n * work.step, y)))
    start = tuple(map(jax.numpy.asarray, cell.start(work.cells)))
    return lambda: float(whole(start)[0].mean())


def with_torch(cell: Cell, work: Workload) -> Peer:
    import torch

    torch.set_default_dtype(torch.float64)
    step = torch.compile(array_step(cell, work, torch, torch.cat), fullgraph=True, dynamic=False)
    start = tuple(torch.tensor(row, device="cuda") for row in cell.start(work.cells))
    times = [torch.tensor(n * work.step, device="cuda") for n in range(work.steps)]

    def run() -> float:
        y = start
        for t in times:
            y = step(t, y)
        return float(y[0].mean())

    return run


def in_c(cell: Cell, work: Workload, vectors: bool) -> Peer:
    """On all cores. Vectors are AVX2 or AVX-512, with -ffast-math and glibc's libmvec."""
    body, prelude = cell.step("w[i]"), f"#define LANES 1\n{SCALARS}"
    if vectors:
        body, prelude = re.sub(r"\b([yvw]\[)", r"*(V*)&\1", body).replace("const double", "const auto"), VECTORS
    source = (
        f"#include <math.h>\n{work.definitions()}{prelude}"
        'extern "C" void step(double* __restrict y, const double* __restrict v, double* __restrict w, double t) {\n'
        f"#pragma omp parallel for\nfor (long i = 0; i < N; i++) w[i] = {work.coupling()};\n"
        f"#pragma omp parallel for\nfor (long i = 0; i < N; i += LANES) {{\n{body}}}}}\n"
    )
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-O3", "-march=native", "-fopenmp", "-fPIC", *["-ffast-math"] * vectors]
        subprocess.run(["c++", *flags, "-c", "-xc++", "-", "-o", f"{folder}/m.o"], input=source.encode(), check=True)
        subprocess.run(["c++", "-shared", "-fopenmp", f"{folder}/m.o", "-o", f"{folder}/m.so", "-lm"], check=True)
        step = ctypes.CDLL(f"{folder}/m.so").step
    step.argtypes = [ctypes.c_void_p] * 3 + [ctypes.c_double]
    return step_by_step(
        cell.start(work.cells), work, lambda y, v, w, t: step(y.ctypes.data, v.ctypes.data, w.ctypes.data, t)
    )


PEERS: dict[str, dict[str, Callable[[Cell, Workload], Peer]]] = {
    "gpu": {"Fused CUDA": fused_cuda, "Kernel per phase": kernel_per_phase, "JAX": with_jax, "PyTorch": with_torch},
    "cpu": {"Vectorised C": partial(in_c, vectors=True), "Scalar C": partial(in_c, vectors=False)},
}
