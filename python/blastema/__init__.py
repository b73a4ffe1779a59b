"""Compiles physiological models for CPU vectors and GPUs, with the same bits on every device.

>>> model = blastema.load("luo_rudy_1991.cellml")
>>> result = model.run(times=[0, 1.5, 20], set={"membrane.V": -40}, record="membrane.V")
>>> result["membrane.V"]
"""

import importlib
import os
import sys

from . import _native
from ._errors import BlastemaWarning, Error, RunError

# The command and its workers start faster without `typing` and NumPy, so the rest is imported when it is first used.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._model import Model, Variable, load
    from ._remd import RemdResult, remd
    from ._result import Result
    from ._survey import Survey, devices

__all__ = [
    "BlastemaWarning",
    "Error",
    "Model",
    "RemdResult",
    "Result",
    "RunError",
    "Survey",
    "Variable",
    "devices",
    "load",
    "remd",
]
__version__: str = _native.VERSION

_native.look_for_nvrtc_in([*map(str, sys.path), os.path.dirname(os.path.dirname(os.path.abspath(__file__)))])

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module in ["._model", "._remd", "._result", "._survey"] if name in __all__ else []:
            if found := getattr(importlib.import_module(module, __name__), name, None):
                return globals().setdefault(name, found)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
