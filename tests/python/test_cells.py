"""Loading, times, values, errors and warnings."""

import json
import os
import warnings

import numpy
import pandas
import pytest
from support import EULER, EXAMPLES, MODELS, RAMP, command, rows_of, same

import blastema


@pytest.fixture(scope="module")
def ramp():
    return blastema.load(RAMP)


def test_variables_have_their_kinds_units_and_values(ramp):
    assert list(ramp.states) == ["cell.V", "cell.x", "cell.y"]
    assert ramp.variables["cell.k"] == blastema.Variable("cell.k", "constant", "hertz", 0.5, (), None)
    assert ramp.variables["cell.loss"].value == 8
    assert ramp.variables.to_pandas().loc["cell.V", "unit"] == "volt"
    assert "3 states" in repr(ramp) and "cell.x  state  dimensionless  8" in repr(ramp.states)
    assert blastema.load(EXAMPLES / "spiral.toml").variables["slow_inward.g_si"].value == 0


def test_adaptive_rows_come_at_any_times_in_the_order_given(ramp):
    times = [2.5, 0, 1e-9, 0.37, 2.5, -0.0]
    result = ramp.run(times, rtol=1e-10)
    same(result.time, times)
    numpy.testing.assert_allclose(result["cell.x"], 8 * numpy.exp(-numpy.array(times)), rtol=1e-8)
    same(ramp.run([2.5], rtol=1e-10)["cell.x"], result["cell.x"][:1])
    same(ramp.run([0])["cell.x"], [8])


def test_fixed_steps_give_their_own_values_and_lines_between_them(ramp):
    result = ramp.run([0.5, 0.125, 0.75 + 1e-9, 0.8125, 0], record=["cell.x", "cell.loss"], **EULER)
    same(result["cell.x"], [4.5, 7, 3.375, 3.375 - 0.25 * 0.84375, 8])
    same(result["cell.loss"], result["cell.x"])
    assert result.summary["steps"] == 4
    assert ramp.run([0.5], length=2, **EULER).summary["steps"] == 8


@pytest.mark.parametrize("options", [{}, {"method": "euler", "step": 0.1}])
def test_a_time_that_rounding_puts_after_the_end_is_the_end(ramp, options):
    result = ramp.run([3 * 0.1, 0.3], length=0.3, **options)
    same(result.time, [3 * 0.1, 0.3])
    same(result["cell.x"], ramp.run([0.3, 0.3], **options)["cell.x"])


def test_a_row_at_an_event_shows_what_follows_it():
    substrate = blastema.load(MODELS / "enzyme.xml").run([29.999, 30], record="[S]")["[S]"]
    assert substrate[0] < 1 and substrate[1] == 2


@pytest.mark.parametrize(
    ("model", "options", "values"),
    [
        ("luo_rudy_1991.cellml", {}, {"ions.K_o": 7.1, "membrane.V": -60.3, "membrane.stim_start": 3}),
        ("luo_rudy_1991.cellml", {"method": "rush-larsen", "step": 0.02}, {"ions.K_o": 7.1, "membrane.C": 1.1}),
        ("luo_rudy_1991.cellml", {"method": "euler", "step": 0.005, "precision": "f32"}, {"ions.K_o": 7.1}),
        ("luo_rudy_1991.cellml", {"method": "rush-larsen", "step": 0.02, "tables": True}, {"ions.K_o": 7.1}),
        ("enzyme.xml", {}, {"[S]": 1.3, "flask": 0.7, "Km": 0.3}),
        ("mackey_glass.phml", {}, {"blood.tau": 3.3, "blood.n": 9.5}),
        ("hodgkin_huxley_ring.phml", {}, {"sodium.g": 101.0, "membrane.V@3": -30.0}),
    ],
)
def test_a_repeated_run_has_the_bits_of_the_command(model, options, values, tmp_path):
    words = [f"--{key}" if value is True else f"--{key}={value}" for key, value in options.items()]
    words += [f"--set={name}={value}" for name, value in values.items()]
    summary = tmp_path / "summary.json"
    expected = rows_of("run", MODELS / model, "--length=8", "--every=1", *words, "-o-", "--summary", summary)

    loaded = blastema.load(MODELS / model)
    loaded.run([1], set={name: 0.9 * value for name, value in values.items()}, **options)
    result = loaded.run(numpy.arange(9), set=values, **options)
    same(result.to_numpy(), expected[:, 1:])
    assert result.summary["digest"] == json.loads(summary.read_text())["digest"]


def test_a_run_leaves_nothing_behind(ramp):
    before = ramp.run([1])["cell.x"]
    ramp.run([1], set={"cell.k": 3})
    with pytest.raises(blastema.RunError):
        ramp.run([2], set={"cell.growth": 1})
    same(ramp.run([1])["cell.x"], before)
    same(ramp.run([2], set={"cell.growth": 0})["cell.y"], [1])


def test_a_data_file_is_known_by_its_contents_and_the_working_folder(ramp, tmp_path, monkeypatch):
    def start(folder, voltage):
        (tmp_path / folder).mkdir(exist_ok=True)
        monkeypatch.chdir(tmp_path / folder)
        (tmp_path / folder / "cells.csv").write_text(f"v\n{voltage}\n")
        os.utime("cells.csv", (0, 0))
        return ramp.run([0], population={"table": "cells.csv"}, set={"cell.V": "row.v"}, **EULER)["cell.V"].item()

    assert [start("a", 1), start("a", 2), start("b", 3)] == [1, 2, 3]


@pytest.mark.parametrize(
    "table",
    [
        {"drug": ["a", "b", "7"]},
        {"drug": ["#1", "", "sep=x"]},
        {"drug": ["a|b", "c|d", "e|f"], "lot": ["x;y", "x;y", "x\ty"]},
        {"drug": ["# a", "s", "c"], "dose": [1, 2, 3]},
    ],
)
def test_a_table_keeps_its_columns_and_every_row(ramp, table):
    labels = ramp.run([0], population={"table": table}, **EULER).labels
    assert {name: column.tolist() for name, column in labels.items()} == table


@pytest.mark.parametrize("column", [[1, None, 3], numpy.ma.array([1, 2, 3], mask=[0, 1, 0])])
def test_a_missing_entry_of_a_table_stays_missing(ramp, column):
    same(ramp.run([0], population={"table": {"dose": column}}, **EULER).labels["dose"], [1, numpy.nan, 3])


def test_an_initial_state_must_have_the_shape_of_the_tissue(ramp):
    options = {"tissue": {"shape": [3, 2], "spacing": 1, "voltage": "cell.V", "diffusivity": 0.1}, **EULER}
    voltage, others = numpy.arange(6.0).reshape(2, 3), {"cell.x": 1, "cell.y": 1}
    for given in [voltage, voltage.ravel()]:
        same(ramp.run([0], initial={"cell.V": given, **others}, **options)["cell.V"][0], voltage)
    with pytest.raises(blastema.Error, match=r"initial.* has the shape \[3, 2\], not \[2, 3\]"):
        ramp.run([0], initial={"cell.V": voltage.T, **others}, **options)


class Pint:
    """As much of a pint quantity as is used."""

    def __init__(self, magnitude):
        self._magnitude, self.units = magnitude, self

    @property
    def magnitude(self):
        return self._magnitude

    def to_base_units(self): ...

    def __format__(self, _):
        return "mV"


def test_values_are_numbers_quantities_expressions_or_arrays(ramp):
    def start(value):
        return ramp.run([0], set={"cell.V": value})["cell.V"][0].tolist()

    assert [start(it) for it in [2, True, numpy.float32(0.5), numpy.array(3)]] == [2, 1, 0.5, 3]
    assert [start(it) for it in ["250 mV", "500 mV", "2", "model.cell.x / 2", Pint(125)]] == [0.25, 0.5, 2, 4, 0.125]
    strided = numpy.arange(6, dtype=">i2")[::-2]
    assert [start(it) for it in [[7], strided, pandas.Series([1, 2]), Pint([500, 250])]] == [
        [7],
        [5, 3, 1],
        [1, 2],
        [0.5, 0.25],
    ]


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        ({"times": []}, blastema.Error, "the list is empty"),
        ({"times": [1, numpy.nan]}, blastema.Error, "entry 1 is NaN"),
        ({"times": [-1]}, blastema.Error, "entry 0 is -1"),
        ({"times": 5}, blastema.Error, "give the end time as `length`"),
        ({"times": [[1, 2]]}, blastema.Error, r"shape \[1, 2\]"),
        ({"times": ["1 s"]}, TypeError, "expected real numbers"),
        ({"times": Pint([1])}, blastema.Error, "are in `mV`"),
        ({"times": [3], "length": 2}, blastema.Error, "after the end"),
        ({"times": [1e300], **EULER}, blastema.Error, "too many steps"),
        ({"every": 1}, blastema.Error, "neither `every`"),
        ({"times": None}, blastema.Error, "needs a length"),
        ({"times": None, "length": 1e11, **EULER}, blastema.Error, "the traces need"),
        ({"set": {"cell.k": numpy.inf}}, blastema.Error, "not finite"),
        ({"set": {"cell.k": [1, numpy.nan]}}, blastema.Error, "not finite in cell 1"),
        ({"set": {"cell.k": numpy.ma.array([1, 2], mask=[1, 0])}}, blastema.Error, "not finite in cell 0"),
        ({"set": {"cell.k": []}}, blastema.Error, "empty"),
        ({"set": {"cell.k": [1, 2], "cell.x": [1, 2, 3]}}, blastema.Error, r"shape \[3\], not \[2\]"),
        ({"set": {"cell.k": numpy.ones((2, 3))}}, blastema.Error, r"shape \[2, 3\], not \[6\]"),
        ({"set": {"cell.k": "2 mV"}}, blastema.Error, "cannot be converted"),
        ({"set": {"cell.loss": 1}}, blastema.Error, "cannot be set"),
        ({"set": {"cell.k": 1j}}, TypeError, "real numbers"),
        ({"set": {"cell.k": None}}, TypeError, "NoneType"),
        ({"set": {"cell.k": [[1], [2, 3]]}}, TypeError, "regular array"),
        ({"set": ["cell.k"]}, TypeError, "dictionary"),
        ({"record": [1]}, TypeError, "expected text"),
        ({"method": "eulr"}, blastema.Error, "did you mean `euler`"),
        ({"device": "gpu:63"}, blastema.Error, "GPU|NVIDIA"),
        ({"threads": 0}, blastema.Error, "from 1 to 4096"),
        ({"redundancy": 300}, blastema.Error, "from 1 to 4"),
        ({"resume": True}, blastema.Error, "--checkpoint"),
        ({"save_state": "state.csv"}, TypeError, "save_state: expected True or False"),
        ({"tables": "off"}, TypeError, "tables: expected True or False"),
        ({"lenght": 1}, TypeError, "lenght"),
        ({"cells": [True]}, TypeError, "not a mask"),
        ({"cells": [1]}, blastema.Error, "no cell 1"),
        ({"stimulus": {"start": 0, "duraton": 1}}, blastema.Error, "did you mean `duration`"),
    ],
)
def test_a_wrong_argument_is_named(ramp, arguments, kind, message):
    # With a compiled run at hand, a wrong number must not slip past the checks.
    ramp.run([1], set={"cell.k": 1})
    with pytest.raises(kind, match=message) as caught:
        ramp.run(**{"times": [1], **arguments})
    assert not isinstance(caught.value, blastema.RunError) and "<description>" not in str(caught.value)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"record": "cell.X"}, ["--record=cell.X"]),
        ({"set": {"cell.kk": 1}}, ["--set=cell.kk=1"]),
        ({"method": "rk4"}, ["--method=rk4"]),
        ({"set": {"cell.growth": 1}}, ["--set=cell.growth=1"]),
    ],
)
def test_errors_have_the_words_of_the_command(ramp, arguments, words):
    with pytest.raises(blastema.Error) as caught:
        ramp.run(length=2, **arguments)
    assert command("run", RAMP, "--length=2", *words).stderr.endswith(f"error: {caught.value}\n")


def test_a_file_that_cannot_be_loaded_is_an_error(tmp_path):
    (tmp_path / "bad.toml").write_text(f"model = '{RAMP}'\n[time]\nlenght = 1\n")
    for path, message in [("absent.cellml", "cannot read"), ("bad.toml", "bad.toml:3: unknown key"), (".", "cannot")]:
        with pytest.raises(blastema.Error, match=message):
            blastema.load(tmp_path / path)
    with pytest.raises(blastema.Error, match="replica exchange"):
        blastema.load(EXAMPLES / "remd/argon.toml")


def test_a_repeated_run_warns_and_fails_like_the_first(ramp):
    pulse = {"variable": "cell.current", "value": 1, "start": 0, "duration": 0.1}
    for _ in range(2):
        with pytest.warns(blastema.BlastemaWarning, match="^`duration`: the pulse is shorter than a step"):
            ramp.run([1], stimulus=pulse, **EULER)
        with pytest.raises(blastema.RunError, match="`cell.y` changes too abruptly"):
            ramp.run([2], set={"cell.growth": 1})


def test_cells_that_fail_are_a_warning_at_the_callers_line(ramp):
    with pytest.warns(blastema.BlastemaWarning) as caught:
        result = ramp.run(
            [2], set={"cell.growth": [0, 1, -1]}, measure={"y": {"final": "cell.y"}}, **EULER | {"step": 0.01}
        )
    assert "1 of 3 cells failed" in str(caught[-1].message) and caught[-1].filename == __file__
    assert result.failed.tolist() == [False, True, False]
    assert result.measures_to_pandas()["status"].tolist() == ["ok", "failed", "ok"]
    with warnings.catch_warnings(), pytest.raises(blastema.BlastemaWarning, match="no effect"):
        warnings.simplefilter("error")
        ramp.run([1], allow_degraded=True)
