"""From what users pass to what the extension takes. Only types are checked here; the library checks the rest."""

import numbers
import operator
import os
from collections.abc import Iterable, Mapping
from typing import Any, TypedDict

import numpy
from numpy.typing import NDArray

from ._command import launcher
from ._errors import Error

Array = NDArray[numpy.float64]
FilePath = str | os.PathLike[str]
Amount = float | str
"""A number in the model's own units, or a quantity such as `"0.5 ms"`."""


class Faults(TypedDict, total=False):
    """The command line's options for fault tolerance and checkpoints."""

    redundancy: int | None
    spares: int | None
    servers: str | None
    spare_servers: str | None
    discover: bool
    allow_degraded: bool
    credentials: FilePath | None
    checkpoint: FilePath | None
    resume: bool
    checkpoint_every: int | None
    inject: str | Iterable[str] | None


def split_unit(value: Any) -> tuple[Any, str | None]:
    """The numbers and the unit of a quantity from pint, astropy or the like, which NumPy would strip of its unit."""
    if hasattr(type(value), "magnitude") and hasattr(type(value), "to_base_units"):
        return value.magnitude, format(value.units, "~C").replace("**", "^") or None
    if isinstance(value, numpy.ndarray) and type(value) is not numpy.ndarray:
        unit = getattr(value, "unit", getattr(value, "units", None))
        if unit is not None:
            return numpy.asarray(value), str(unit).replace("**", "^") or None
    return value, None


def real_array(value: Any, label: str) -> Array:
    """A masked entry becomes NaN."""
    try:
        array = numpy.asarray(value)
        if array.dtype == object and all(isinstance(entry, numbers.Real) for entry in array.flat):
            array = array.astype(numpy.float64)
    except ValueError as error:
        raise TypeError(f"{label}: expected numbers in a regular array") from error
    if array.dtype.kind not in "biuf":
        kind = f"an array of {array.dtype}" if array.ndim else type(value).__name__
        raise TypeError(f"{label}: expected real numbers, not {kind}")
    array = numpy.require(array, numpy.float64, ["ALIGNED"])
    mask = getattr(value, "_mask", None) if isinstance(value, numpy.ndarray) else None
    return array if mask is None else numpy.where(mask, numpy.nan, array)


def plain_array(value: Any, label: str) -> Array:
    value, unit = split_unit(value)
    if unit is not None:
        raise Error(f"{label}: the numbers are in `{unit}`; give plain numbers, in the model's own units")
    return real_array(value, label)


def amount(value: Any, label: str) -> str:
    """The text reads back to a number's own bits."""
    if isinstance(value, str):
        return value
    if type(value) is float:
        return repr(value)
    value, unit = split_unit(value)
    array = real_array(value, label)
    if array.ndim:
        raise TypeError(f"{label}: expected one number, not an array")
    return f"{float(array)!r} {unit or ''}".rstrip()


def optional_amount(value: Any, label: str) -> str | None:
    return None if value is None else amount(value, label)


def whole(value: Any, label: str, least: int = 0, most: int = 2**64 - 1) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{label}: expected a whole number, not {type(value).__name__}") from None
    if not least <= number <= most:
        raise Error(f"{label}: expected a number from {least} to {most}, not {number}")
    return number


def optional_whole(value: Any, label: str, least: int = 0, most: int = 2**64 - 1) -> int | None:
    return None if value is None else whole(value, label, least, most)


def flag(value: object, label: str) -> bool:
    """A path or `"off"` would count as true."""
    if not isinstance(value, numbers.Integral | numpy.bool_ | None):
        raise TypeError(f"{label}: expected True or False, not {type(value).__name__}")
    return bool(value)


def optional_path(value: FilePath | None) -> str | None:
    return None if value is None else os.path.expanduser(value)


def text(value: object, label: str) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{label}: expected text, not {type(value).__name__}")
    return value


def optional_text(value: object, label: str) -> str | None:
    return None if value is None else text(value, label)


def texts(value: object, label: str) -> list[str]:
    """One text stands for a list of itself."""
    entries = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    return [text(entry, label) for entry in entries]


def named(value: Any, label: str) -> list[tuple[str, Any]]:
    """The entries of a dictionary, a pandas Series or the columns of a DataFrame."""
    if isinstance(value, numpy.ndarray) and value.dtype.names:
        return [(name, value[name]) for name in value.dtype.names]
    if not hasattr(value, "items"):
        raise TypeError(f"{label}: expected a dictionary, not {type(value).__name__}")
    return [(text(name, f"a name in {label}"), entry) for name, entry in value.items()]


def settings(given: Any) -> tuple[list[tuple[str, str]], list[tuple[str, tuple[int, ...], Array, str | None]]]:
    """The numbers and expressions in `set`, and its arrays."""
    shared, arrays = [], []
    for name, value in [] if given is None else named(given, "set"):
        label = f"--set {name}"
        numbers, unit = split_unit(value)
        array = None if isinstance(value, str) else real_array(numbers, label)
        if array is None:
            shared.append((name, value))
        else:
            arrays.append((name, array.shape, array.ravel(), unit))
    return shared, arrays


def device(name: str, threads: int | None, faults: Mapping[str, Any]) -> tuple[str, int | None, dict[str, Any] | None]:
    choice = text(name, "--device"), optional_whole(threads, "--threads", 1, 4096)
    if not faults:
        return *choice, None
    if unknown := faults.keys() - Faults.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    options: dict[str, Any] = {key: optional_path(faults.get(key)) for key in ["credentials", "checkpoint"]}
    options |= {key: flag(faults.get(key), key) for key in ["discover", "allow_degraded", "resume"]}
    options |= {key: optional_text(faults.get(key), key) for key in ["servers", "spare_servers"]}
    options |= {key: optional_whole(faults.get(key), f"--{key}") for key in ["redundancy", "spares"]}
    options["checkpoint_every"] = optional_whole(faults.get("checkpoint_every"), "--checkpoint-every", 1)
    options["inject"] = texts(faults.get("inject") or [], "--inject")
    return *choice, options | {"launcher": launcher()}
