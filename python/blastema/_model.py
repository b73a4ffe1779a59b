"""Loading a model or an experiment, and running it."""

import os
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from numpy.typing import ArrayLike

from . import _arguments as arguments
from . import _native
from ._arguments import Amount, Faults, FilePath
from ._description import Keys, describe
from ._errors import Error
from ._listener import Listener, Progress
from ._result import Result, optional

if TYPE_CHECKING:
    import pandas
    from typing_extensions import Unpack

_ROWS_SHOWN = 60

_Stamp = tuple[int, int] | None


@dataclass(frozen=True)
class Variable:
    """A variable that a run can record."""

    name: str
    kind: str
    """`constant`, `state`, `algebraic`, `input` or `implicit`."""
    unit: str
    value: float | None
    """At time 0, if all cells share it and it is known before a run."""
    instances: tuple[str, ...]
    """What may follow the name after `@`, in a PHML template."""
    alias: str | None


class Variables(dict[str, Variable]):
    """A model's variables by name. It prints as a table."""

    def to_pandas(self) -> "pandas.DataFrame":
        rows = [asdict(variable) for variable in self.values()]
        frame: pandas.DataFrame = optional("pandas").DataFrame(rows, columns=list(Variable.__annotations__))
        return frame.set_index("name")

    def __repr__(self) -> str:
        rows = [(it.name, it.kind, it.unit, "" if it.value is None else f"{it.value:g}") for it in self.values()]
        rows = [("name", "kind", "unit", "value"), *rows[:_ROWS_SHOWN]]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join(lines + [f"and {len(self) - _ROWS_SHOWN} more"] * (len(self) > _ROWS_SHOWN))


class Model:
    """A model or an experiment file, read once. No run affects another, and threads may share it."""

    def __init__(self, path: FilePath) -> None:
        self._native = _native.Model(os.path.expanduser(path), Listener())
        absolute, name, time_unit, files = self._native.facts()
        self.path: Path = Path(absolute)
        self.name: str = name
        self.time_unit: str = time_unit
        self._stamps = tuple(_stamp(Path(file)) for file in files)

    @cached_property
    def variables(self) -> Variables:
        """All variables, with their kinds, units and values at time 0."""
        listed = self._native.variables(Listener())
        return Variables((it[0], Variable(it[0], it[1], it[2], it[3], tuple(it[4]), it[5])) for it in listed)

    @property
    def states(self) -> Variables:
        """The variables that are integrated."""
        return Variables((name, it) for name, it in self.variables.items() if it.kind == "state")

    @property
    def constants(self) -> Variables:
        """The variables that the model gives a fixed value."""
        return Variables((name, it) for name, it in self.variables.items() if it.kind == "constant")

    def run(
        self,
        times: ArrayLike | None = None,
        *,
        set: Mapping[str, ArrayLike] | None = None,
        record: str | Iterable[str] | None = None,
        length: Amount | None = None,
        step: Amount | None = None,
        method: str | None = None,
        rtol: float | None = None,
        atol: float | None = None,
        tables: bool | None = None,
        precision: str | None = None,
        seed: int | None = None,
        every: Amount | None = None,
        record_from: Amount | None = None,
        cells: Iterable[int] | Literal["all"] | None = None,
        points: Iterable[Iterable[Amount]] | None = None,
        initial: Mapping[str, ArrayLike] | FilePath | None = None,
        save_state: bool = False,
        population: int | Keys | None = None,
        tissue: Keys | None = None,
        network: Keys | None = None,
        fields: Keys | None = None,
        region: Keys | Sequence[Keys] | None = None,
        stimulus: Keys | Sequence[Keys] | None = None,
        stimulus_off: bool | str | Sequence[str] | None = None,
        pacing: Keys | None = None,
        define: Mapping[str, Amount] | None = None,
        measure: Mapping[str, Keys] | None = None,
        ecg: Keys | None = None,
        device: str = "auto",
        threads: int | None = None,
        progress: Progress = None,
        **faults: "Unpack[Faults]",
    ) -> Result:
        """Runs from time 0 and returns the traces, the measures and the summary.

        Args:
            times: When to record, in any order and in the model's unit. The run ends with the latest, unless `length`
                is given. Between two fixed steps, values are interpolated linearly.
            set: Constants and initial states by name: numbers, quantities such as `"-80 mV"`, expressions such as
                `"default / 2"`, or arrays with a number for each cell. Other numbers need no compiling.
            record: The variables' names. Default: the states. `[]` records nothing.
            length, step, method, rtol, atol, tables, precision, seed, every: As on the command line.
            record_from: The time of the first row.
            cells, points: The cells to record, by index or by position in a tissue (mm), or `cells="all"`.
            initial: The `state` of an earlier result, or a file from `--save-state`.
            save_state: Whether to keep the final state in the result.
            population, tissue, network, fields, region, stimulus, stimulus_off, pacing, define, measure, ecg: The
                tables of an experiment file, as dictionaries. Arrays and data frames may stand where a file would.
            device: `auto`, `interpreter`, `cpu`, `gpu`, `gpu:N`, or a list such as `"gpu:0,1"`. All give the same bits.
            threads: Default: all cores.
            progress: Whether to draw a bar, or a function that is given the part that is done. By default a terminal
                or a notebook gets a bar after a second.
            **faults: `redundancy`, `spares`, `servers`, `spare_servers`, `discover`, `allow_degraded`, `credentials`,
                `checkpoint`, `resume`, `checkpoint_every` and `inject`, as on the command line.

        Raises:
            Error: A file, an argument or the device is not fit for the run.
            RunError: The run began and then failed.
        """
        shared, arrays = arguments.settings(set)
        if population is not None and not isinstance(population, Mapping):
            population = {"size": arguments.whole(population, "population")}
        description = describe(
            initial=initial,
            population=population,
            tissue=tissue,
            network=network,
            fields=fields,
            region=region,
            stimulus=stimulus,
            stimulus_off=stimulus_off,
            pacing=pacing,
            define=define,
            measure=measure,
            ecg=ecg,
        )
        options = {
            "times": _times(times, every, record_from),
            "set": shared,
            "arrays": arrays,
            "record": None if record is None else arguments.texts(record, "--record"),
            "length": arguments.optional_amount(length, "--length"),
            "step": arguments.optional_amount(step, "--step"),
            "method": arguments.optional_text(method, "--method"),
            "rtol": arguments.optional_amount(rtol, "--rtol"),
            "atol": arguments.optional_amount(atol, "--atol"),
            "tables": None if tables is None else arguments.flag(tables, "tables"),
            "precision": arguments.optional_text(precision, "--precision"),
            "seed": arguments.optional_whole(seed, "--seed"),
            "every": arguments.optional_amount(every, "--every"),
            "record_from": arguments.optional_amount(record_from, "record_from"),
            "save_state": arguments.flag(save_state, "save_state"),
            "description": description,
            **_sites(cells, points),
        }
        with Listener(progress) as listener:
            answer = self._native.run(options, arguments.device(device, threads, faults), listener)
        return Result(answer, self.time_unit)

    def __repr__(self) -> str:
        counts = f"{len(self.states)} states, {len(self.constants)} constants, {len(self.variables)} variables in all"
        return f"<Model {self.name!r} from {self.path.name}: {counts}; time in {self.time_unit or 'no stated unit'}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _load_again, (self.path, self._stamps)

    def __copy__(self) -> "Model":
        return self

    def __deepcopy__(self, _: object) -> "Model":
        return self


def load(path: FilePath) -> Model:
    """Reads a model (CellML, SBML, PHML), or an experiment if the name ends in `.toml`."""
    return Model(path)


def _stamp(path: Path) -> _Stamp:
    return (path.stat().st_size, zlib.crc32(path.read_bytes())) if path.is_file() else None


@lru_cache(maxsize=8)
def _load_again(path: Path, stamps: tuple[_Stamp, ...]) -> Model:
    """A worker process is sent the model with each task, and should compile it only once."""
    model = Model(path)
    if model._stamps != stamps:
        raise Error(f"`{path}`, or a model that it names, has changed since the model was loaded")
    return model


def _times(times: ArrayLike | None, every: Amount | None, record_from: Amount | None) -> arguments.Array | None:
    if times is None:
        return None
    if every is not None or record_from is not None:
        raise Error("`times` says when to record, so give neither `every` nor `record_from`")
    array = arguments.plain_array(times, "`times`")
    if array.ndim != 1:
        advice = "\n  help: give the end time as `length`, or a list of one time" if array.ndim == 0 else ""
        raise Error(f"`times`: expected a list, not an array of the shape {list(array.shape)}{advice}")
    return array


def _sites(cells: Iterable[int] | str | None, points: Iterable[Iterable[Amount]] | None) -> dict[str, Any]:
    if cells is not None and points is not None:
        raise Error("give either `cells` or `points`, not both")
    is_all = isinstance(cells, str) and cells == "all"
    sites: dict[str, Any] = {"all_cells": is_all, "cells": None, "points": None}
    if cells is not None and not is_all:
        listed = list(cells)
        if any(isinstance(cell, bool) for cell in listed):
            raise TypeError("`cells`: expected indices, not a mask")
        sites["cells"] = [arguments.whole(cell, "`cells`") for cell in listed]
    if points is not None:
        each = ([point] if isinstance(point, str) or not isinstance(point, Iterable) else point for point in points)
        sites["points"] = [[arguments.amount(x, "`points`") for x in point] for point in each]
    if [] in (sites["cells"], sites["points"]):
        raise Error("the list of cells to record is empty\n  help: `record=[]` records nothing")
    return sites
