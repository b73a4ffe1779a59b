"""Replica-exchange molecular dynamics."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy

from . import _arguments as arguments
from . import _native
from ._arguments import Array, Faults, FilePath
from ._description import Keys, describe
from ._listener import Listener, Progress
from ._result import Traces, optional, some

if TYPE_CHECKING:
    import pandas
    import xarray
    from typing_extensions import Unpack


class RemdResult(Traces):
    """The samples `energy`, `virial`, `kinetic`, `walker` and perhaps `sampled`, each as `[time, ladder, rung]`."""

    def __getitem__(self, name: str) -> Array:
        if name not in self._answer["observables"]:
            raise self._missing(name)
        shape = len(self.time), len(self), self.summary["ladders"], len(self.temperatures)
        samples: Array = self._answer["values"].reshape(shape)[:, self._answer["observables"].index(name)]
        return samples

    def __iter__(self) -> Iterator[str]:
        yield from self._answer["observables"]

    def __len__(self) -> int:
        return len(self._answer["observables"])

    @property
    def temperatures(self) -> Array:
        """Of each rung."""
        return self.averages["temperature"]

    @property
    def averages(self) -> dict[str, Array]:
        """For each rung: `energy_per_atom`, its `error`, `heat_capacity` and more. NaN where there is no estimate."""
        rungs = self.summary["temperatures"]
        return {key: numpy.array([rung[key] for rung in rungs], float) for key in rungs[0]}

    @property
    def acceptance(self) -> Array:
        """Of the exchanges between each rung and the next."""
        return numpy.array(self.summary["acceptance"], float)

    def to_pandas(self) -> "pandas.DataFrame":
        """The samples, with a row for each time, ladder and temperature."""
        pandas, axes = optional("pandas"), self._axes()
        index = pandas.MultiIndex.from_product(list(axes.values()), names=list(axes))
        return pandas.DataFrame({name: it.ravel() for name, it in self.items()}, index=index)

    def to_xarray(self) -> "xarray.Dataset":
        """The samples and the averages, with coordinates."""
        axes, is_physical = self._axes(), self.summary["units"] == "physical"
        arrays = {name: (tuple(axes), samples) for name, samples in self.items()}
        arrays |= {name: (("temperature",), values) for name, values in self.averages.items() if name not in axes}
        facts = {key: self.summary[key] for key in ["units", "atoms", "digest"]}
        dataset: xarray.Dataset = optional("xarray").Dataset(arrays, axes, facts)
        energies = ["energy", "sampled", "virial", "kinetic", "energy_per_atom", "error"]
        units = {"time": "ps", "temperature": "K", "kinetic_temperature": "K"} | dict.fromkeys(energies, "kJ/mol")
        for name in units.keys() & dataset.variables.keys() if is_physical else []:
            dataset[name].attrs["units"] = units[name]
        return dataset

    def __repr__(self) -> str:
        summary, temperatures = self.summary, some(f"{temperature:g}" for temperature in self.temperatures)
        return (
            f"RemdResult of {summary['atoms']} atoms on {summary['device']}\n"
            f"  temperatures  {temperatures}\n  samples       {len(self.time)} of {some(self)}"
        )

    def _axes(self) -> dict[str, Array]:
        return {"time": self.time, "ladder": numpy.arange(self.summary["ladders"]), "temperature": self.temperatures}


def remd(
    path: FilePath | None = None,
    *,
    units: str | None = None,
    system: Keys | None = None,
    species: Sequence[Keys] | None = None,
    potential: Keys | None = None,
    dynamics: Keys | None = None,
    exchange: Keys | None = None,
    minimise: Keys | None = None,
    output: Keys | None = None,
    device: str = "auto",
    threads: int | None = None,
    progress: Progress = None,
    **faults: "Unpack[Faults]",
) -> RemdResult:
    """Runs a `remd` file, the tables of one given as dictionaries, or a file with some of its keys replaced.

    `system["positions"]` may be an array `[atoms, 3]`, with the atoms' species in `system["names"]`. The other
    arguments are those of `Model.run`.
    """
    description = describe(
        units=units,
        system=system,
        species=species,
        potential=potential,
        dynamics=dynamics,
        exchange=exchange,
        minimise=minimise,
        output=output,
    )
    file = arguments.optional_path(path)
    with Listener(progress) as listener:
        return RemdResult(_native.remd(file, description, arguments.device(device, threads, faults), listener))
