"""What a run gives back."""

import importlib
import json
import math
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy
from numpy.typing import NDArray

from ._arguments import Array

if TYPE_CHECKING:
    import pandas
    import xarray


def optional(package: str) -> Any:
    try:
        return importlib.import_module(package)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"this needs {package}: pip install {package}", name=package) from error


def some(names: Iterable[str], most: int = 8) -> str:
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


class Traces(Mapping[str, Array]):
    """Arrays by name, whose first index is the time's."""

    # Comparing arrays gives no single answer.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __init__(self, answer: dict[str, Any]) -> None:
        self._answer = answer

    @property
    def time(self) -> Array:
        """The times of the rows."""
        times: Array = self._answer["times"]
        return times

    @cached_property
    def summary(self) -> dict[str, Any]:
        """What `--summary` writes: the device, the timings, the digest, the faults and more."""
        summary: dict[str, Any] = json.loads(self._answer["summary"])
        return summary

    def _missing(self, name: object) -> KeyError:
        return KeyError(f"{name!r} was not recorded; there is {some(self) or 'no trace'}")


class Result(Traces):
    """The traces of a run by name, with its measures and its summary. All is in the model's own units.

    A trace is `[time]` for one cell, `[time, cell]` for a population, a network or chosen cells, and `[time, z, y, x]`
    for a tissue, without the axes that the tissue lacks.
    """

    def __init__(self, answer: dict[str, Any], time_unit: str) -> None:
        super().__init__(answer)
        self._time_unit = time_unit
        self._traces = {trace[0]: trace for trace in answer["traces"]}

    def __getitem__(self, name: str) -> Array:
        if name not in self._traces:
            raise self._missing(name)
        _, _, first, end, is_by_cell = self._traces[name]
        columns: Array = self._answer["values"].reshape(len(self.time), self._answer["traces"][-1][3])[:, first:end]
        return columns.reshape(len(self.time), *(self._recorded_shape if is_by_cell else ()))

    def __iter__(self) -> Iterator[str]:
        return iter(self._traces)

    def __len__(self) -> int:
        return len(self._traces)

    @property
    def shape(self) -> tuple[int, ...]:
        """How the cells are arranged: `()`, `(cells,)`, or a tissue's sizes with x last."""
        return tuple(self._answer["shape"])

    @property
    def cells(self) -> NDArray[numpy.int64]:
        """The indices of the recorded cells."""
        chosen = self._answer["cells"]
        return numpy.arange(math.prod(self.shape)) if chosen is None else numpy.array(chosen)

    @property
    def coordinates(self) -> dict[str, Array]:
        """The centres of a tissue's cells along each of its axes `z`, `y` and `x`, in mm."""
        spacing = self._answer["spacing"]
        sizes = zip(self._axes, self.shape, strict=True) if spacing else []
        return {axis: (numpy.arange(size) + 0.5) * spacing for axis, size in sizes}

    @property
    def units(self) -> dict[str, str]:
        """Of `time`, the traces, the measures and the saved states. Empty where the model states none."""
        entries = self._answer["state"] + self._answer["measures"] + self._answer["traces"]
        return {name: unit for name, unit, *_ in entries} | {"time": self._time_unit}

    @property
    def measures(self) -> dict[str, Array]:
        """Each has the cells' shape, then an index for the beat if it is per beat. NaN where there is no value."""
        return self._by_cell("measures")

    @property
    def state(self) -> dict[str, Array]:
        """The final states, with the cells' shape, after a run with `save_state=True`."""
        if not self._answer["state"] and self.summary["states"]:
            raise ValueError("the final state was not kept: run with save_state=True")
        return self._by_cell("state")

    @property
    def labels(self) -> dict[str, NDArray[Any]]:
        """For each member of a population: its row of the table, its point of the grid and its draws."""
        labels = {}
        for name, texts, values in self._answer["labels"]:
            codes = numpy.nan_to_num(values, nan=-1).astype(int) if texts is not None else None
            labels[name] = values if texts is None else numpy.array([*texts, ""])[codes]
        return labels

    @property
    def failed(self) -> NDArray[numpy.bool_]:
        """True in the cells of a population that stopped being finite."""
        failed = numpy.zeros(self.shape, bool)
        failed.flat[self._answer["failed"]] = True
        return failed

    def to_numpy(self) -> Array:
        """The traces as one array, `[time, variable]` or `[time, variable, ...]` with the cells last."""
        return numpy.stack(list(self.values()), axis=1) if self else numpy.empty((len(self.time), 0))

    def to_pandas(self) -> "pandas.DataFrame":
        """The traces, with a column for each variable and a row for each time, or for each time and cell."""
        pandas = optional("pandas")
        index, cells = pandas.Index(self.time, name="time"), len(self.cells)
        if self._recorded_shape:
            index = pandas.MultiIndex.from_product([index, self.cells], names=["time", "cell"])
        rows = {name: trace.reshape(len(self.time), -1) for name, trace in self.items()}
        columns = {name: numpy.broadcast_to(each, (len(each), cells)).ravel() for name, each in rows.items()}
        return self._with_units(pandas.DataFrame(columns, index=index))

    def measures_to_pandas(self) -> "pandas.DataFrame":
        """The table that `--measures` writes, with a row for each cell, or for each cell and beat."""
        cells, beats = math.prod(self.shape), self._beats
        columns: dict[str, Any] = {"index": numpy.arange(cells).repeat(beats or 1)}
        if beats:
            columns["beat"] = numpy.tile(numpy.arange(beats), cells)
        for name, values in self._padded_measures().items():
            columns[name] = values.ravel() if values.ndim > len(self.shape) else values.repeat(beats or 1)
        columns |= {name: values.repeat(beats or 1) for name, values in self.labels.items()}
        if self._answer["failed"]:
            columns["status"] = numpy.where(self.failed, "failed", "ok").repeat(beats or 1)
        return self._with_units(optional("pandas").DataFrame(columns))

    def to_xarray(self) -> "xarray.Dataset":
        """The traces and the measures, with coordinates, labels and units."""
        units, axes, chosen = self.units, self._axes, self._answer["cells"]
        coordinates: dict[str, Any] = {"time": ("time", self.time, {"units": units["time"]})}
        coordinates |= {axis: (axis, centres, {"units": "mm"}) for axis, centres in self.coordinates.items()}
        if axes == ("cell",):
            coordinates["cell"] = numpy.arange(self.shape[0])
            coordinates |= {name: ("cell", values) for name, values in self.labels.items() if name not in self}
        if chosen is not None:
            coordinates["site"] = self.cells
        if self._beats:
            coordinates["beat"] = numpy.arange(self._beats)

        along = ("time", *(axes if chosen is None else ["site"]))
        arrays = {name: (along[: trace.ndim], trace, {"units": units[name]}) for name, trace in self.items()}
        measured = {name: unit for name, unit, *_ in self._answer["measures"]}
        for name, values in self._padded_measures().items():
            title = f"measure.{name}" if name in arrays else name
            arrays[title] = (*axes, "beat")[: values.ndim], values, {"units": measured[name]}
        # A variable may be called like a coordinate, as `x` often is.
        arrays = {f"model.{name}" if name in coordinates else name: array for name, array in arrays.items()}
        facts = {key: self.summary[key] for key in ["method", "digest"]}
        dataset: xarray.Dataset = optional("xarray").Dataset(arrays, coordinates, facts)
        return dataset

    def __repr__(self) -> str:
        cells = f"{' x '.join(map(str, self.shape))} cells" if self.shape else "1 cell"
        lines = [f"Result of {cells} on {self.summary['device']}"]
        if self:
            span = f"{self.time.min():g} to {self.time.max():g} {self._time_unit}" if len(self.time) else "none"
            lines += [f"  time      {len(self.time)} from {span}".rstrip(), f"  traces    {some(self)}"]
        for title, names in [("measures", self.measures), ("labels", self.labels)]:
            lines += [f"  {title:10}{some(names)}"] if names else []
        lines += [f"  failed    {len(self._answer['failed'])} cells"] if self._answer["failed"] else []
        return "\n".join(lines)

    @property
    def _axes(self) -> tuple[str, ...]:
        return ("z", "y", "x")[-len(self.shape) :] if self._answer["spacing"] else ("cell",)[: len(self.shape)]

    @property
    def _recorded_shape(self) -> tuple[int, ...]:
        return self.shape if self._answer["cells"] is None else (len(self._answer["cells"]),)

    @property
    def _beats(self) -> int:
        return max((beats or 0 for _, _, beats, _ in self._answer["measures"]), default=0)

    def _by_cell(self, key: str) -> dict[str, Array]:
        entries = self._answer[key]
        return {name: values.reshape(self.shape + ((beats,) if beats else ())) for name, _, beats, values in entries}

    def _padded_measures(self) -> dict[str, Array]:
        """Those that are per beat all get as many beats."""
        measures = self.measures
        for name, values in measures.items():
            if values.ndim > len(self.shape):
                padding = [(0, 0)] * len(self.shape) + [(0, self._beats - values.shape[-1])]
                measures[name] = numpy.pad(values, padding, constant_values=numpy.nan)
        return measures

    def _with_units(self, frame: "pandas.DataFrame") -> "pandas.DataFrame":
        frame.attrs["units"] = {name: unit for name, unit in self.units.items() if name in [*frame, "time"]}
        return frame
