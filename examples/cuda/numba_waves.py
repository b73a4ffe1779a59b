"""Steps a plucked string with Numba."""

import hashlib
import os
import sys
from typing import Any

import numpy as np
from numba import cuda

POINTS = 1 << 16
# numba-cuda 0.30 still uses this name, which NumPy 2.5 dropped.
vars(np).setdefault("row_stack", np.vstack)


@cuda.jit  # type: ignore[untyped-decorator]
def step(now: Any, before: Any) -> None:
    point = cuda.grid(1)
    curvature = now[(point + POINTS - 1) % POINTS] - 2 * now[point] + now[(point + 1) % POINTS]
    before[point] = 2 * now[point] - before[point] + 0.25 * curvature


def main() -> None:
    shape = 1 + np.sin(np.linspace(0, 20, POINTS))
    now, before = cuda.to_device(shape), cuda.to_device(shape)
    for count in range(100):
        step[POINTS // 128, 128](now, before)
        now, before = before, now
        if count == 50 and "PAUSE_HALFWAY" in os.environ:
            print("halfway", file=sys.stderr, flush=True)
            sys.stdin.readline()
    print(hashlib.sha256(now.copy_to_host().tobytes()).hexdigest())


if __name__ == "__main__":
    main()
