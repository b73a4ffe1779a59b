"""Dictionaries and arrays as the TOML of an experiment or a `remd` file, with its data files in memory."""

import csv
import io
import json
import numbers
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy

from ._arguments import amount, named, plain_array, real_array, split_unit, texts
from ._errors import Error

Keys = Mapping[str, Any]
"""A table of an experiment file."""

Place = tuple[str, ...]

_STATE_FORMAT = "blastema-state-1"
_EXPRESSIONS = {"where", "start", "duration", "value", "rate"}


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def _is_file(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _is_array(value: object) -> bool:
    return hasattr(value, "__array__") and getattr(value, "ndim", 0) > 0


def _columns(table: Any, label: str) -> dict[str, list[Any]]:
    """A column with a unit gets it into its title."""
    columns = {}
    for name, column in named(table, label):
        entries, unit = split_unit(column)
        array = numpy.asarray(entries)
        if array.ndim != 1:
            raise Error(f"{label}: the column `{name}` has the shape {list(array.shape)}; it needs one size")
        if array.dtype.kind in "bf" or array.dtype.kind in "iu" and isinstance(entries, numpy.ma.MaskedArray):
            array = real_array(entries, label)
        columns[f"{name} ({unit})" if unit else name] = array.tolist()
    if len({len(column) for column in columns.values()}) != 1:
        lengths = ", ".join(f"`{name}` has {len(column)}" for name, column in columns.items())
        raise Error(f"{label}: expected columns of one length, but {lengths or 'there are none'}")
    return columns


def _csv(columns: Mapping[str, Iterable[Any]]) -> bytes:
    """Tabs and an index leave the reader nothing to guess: no row looks like a title, a comment or a blank."""
    output = io.StringIO()
    writer = csv.writer(output, delimiter="\t", lineterminator="\n")
    writer.writerow(["", *columns])
    writer.writerows((index, *row) for index, row in enumerate(zip(*columns.values(), strict=True)))
    return output.getvalue().encode()


def _edges(edges: Any, label: str) -> bytes:
    if not hasattr(edges, "items") and not getattr(getattr(edges, "dtype", None), "names", None):
        array = plain_array(edges, label)
        if array.ndim != 2 or not 2 <= array.shape[1] <= 4:
            wanted = "a row for each edge, with its source, its target, and perhaps its weight and delay"
            raise Error(f"{label}: the array has the shape {list(array.shape)}\n  help: give {wanted}")
        # As a list of edges, this would end in one of no weight or no delay, and often be valid.
        if len(array) == array.shape[1] > 2 and not array.diagonal().any():
            wanted = 'named columns; for a matrix `a`, `dict(zip(["source", "target"], a.nonzero()), weight=a[a != 0])`'
            raise Error(
                f"{label}: the array looks like an adjacency matrix, not a list of edges\n  help: give {wanted}"
            )
        edges = dict(zip(["source", "target", "weight", "delay"], array.T, strict=False))
    return _csv(_columns(edges, label))


def _state(state: Any, label: str) -> bytes:
    arrays = {name: plain_array(values, label).ravel() for name, values in named(state, label)}
    cells = max(map(len, arrays.values()), default=1)
    # A state that a cell lacks is saved as an empty entry.
    columns = {name: numpy.where(numpy.isnan(array), None, array) for name, array in arrays.items()}  # type: ignore[call-overload]
    spread = {name: column.repeat(cells) if len(column) == 1 else column for name, column in columns.items()}
    return _csv(_columns({_STATE_FORMAT: range(cells), **spread}, label))


def _npy(array: Any, label: str) -> bytes:
    output = io.BytesIO()
    numpy.save(output, plain_array(array, label))
    return output.getvalue()


def _xyz(positions: Any, names: Any, label: str) -> bytes:
    array = plain_array(positions, label)
    if array.ndim != 2 or array.shape[1] != 3:
        raise Error(f"{label}: the array has the shape {list(array.shape)}, not [atoms, 3]")
    species = ["Ar"] * len(array) if names is None else texts(names, "system.names")
    if len(species) != len(array):
        raise Error(f"system.names: there are {len(species)} for {len(array)} atoms")
    lines = [f"{name} {x!r} {y!r} {z!r}\n" for name, (x, y, z) in zip(species, array.tolist(), strict=True)]
    return f"{len(array)}\n\n{''.join(lines)}".encode()


class _Writer:
    def __init__(self) -> None:
        self.files: dict[str, bytes] = {}
        self.fields: dict[str, Any] = {}

    def attach(self, place: Place, extension: str, contents: bytes) -> str:
        stem = "".join(c if c.isalnum() or c in "._" else f"%{ord(c):x}" for c in ".".join(place))
        self.files[stem + extension] = contents
        return _quoted(stem + extension)

    def field(self, place: Place, values: Any) -> str:
        """An array where the file has an expression becomes a field, which the expression names."""
        label, name = ".".join(place), "_".join(place)
        array = plain_array(values, label)
        if not numpy.isfinite(array).all():
            raise Error(f"{label}: the array has numbers that are not finite")
        self.fields[name] = array
        return _quoted(f"field.{name}")

    def entries(self, place: Place, table: Any) -> list[str]:
        entries = dict(named(table, ".".join(place)))
        if place == ("system",) and entries.get("positions") is not None and not _is_file(entries["positions"]):
            contents = _xyz(entries["positions"], entries.pop("names", None), "system.positions")
            entries["positions"] = json.loads(self.attach((*place, "positions"), ".xyz", contents))
        given = ((key, value) for key, value in entries.items() if value is not None)
        # `from` is a reserved word, so `dict(from_=...)` stands for it.
        keys = (("from" if key == "from_" else key, value) for key, value in given)
        return [f"{_quoted(key)} = {self.value((*place, key), value)}" for key, value in keys]

    def value(self, place: Place, value: Any) -> str:
        label = ".".join(place)
        if isinstance(value, str):
            return _quoted(value)
        if isinstance(value, os.PathLike):
            return _quoted(os.path.abspath(value))
        match place:
            case ("initial",):
                # A table has no shape, so a field stands in for the library to check.
                shapes = {numpy.shape(values) for _, values in named(value, label)}
                grids = sorted(shape for shape in shapes if len(shape) > 1)
                self.fields |= {"initial" + "_" * k: numpy.zeros(shape) for k, shape in enumerate(grids)}
                return self.attach(place, ".csv", _state(value, label))
            case ("population", "table"):
                return self.attach(place, ".csv", _csv(_columns(value, label)))
            case ("network", "edges"):
                return self.attach(place, ".csv", _edges(value, label))
            case ("fields", _) | ("tissue", "mask") if numpy.ndim(value) > 0:
                return self.attach(place, ".npy", _npy(value, label))
            case ("stimulus" | "region" | "pacing", *_, key) if key in _EXPRESSIONS and numpy.ndim(value) > 0:
                return self.field(place, value)
            case ("tissue", "diffusivity" | "fibres", *_) if _is_array(value):
                # Up to three numbers are one for each axis.
                if value.ndim > 1 or len(value) > 3 or len(place) > 2:
                    return self.attach(place, ".npy", _npy(value, label))
        return self.plain(place, value)

    def plain(self, place: Place, value: Any) -> str:
        if isinstance(value, bool | numpy.bool_):
            return "true" if value else "false"
        if isinstance(value, numbers.Integral):
            return str(int(value)) if abs(int(value)) < 2**63 else repr(float(value))
        if isinstance(value, Mapping):
            return "{" + ", ".join(self.entries(place, value)) + "}"
        if isinstance(value, list | tuple | range) or _is_array(value):
            return "[" + ", ".join(self.value((*place, str(k)), entry) for k, entry in enumerate(value)) + "]"
        written = amount(value, ".".join(place))
        return _quoted(written) if " " in written else written


def describe(**tables: object) -> tuple[str, dict[str, bytes]]:
    """The text, and the files that it names."""
    given = {key: value for key, value in tables.items() if value is not None}
    if not given:
        return "", {}
    writer = _Writer()
    own_fields = dict(named(given.pop("fields", {}), "fields"))
    lines = writer.entries((), given)
    lines += writer.entries((), {"fields": writer.fields | own_fields or None})
    return "\n".join(lines), writer.files
