"""The JSON Schemas say what the readers take, no more and no less.

The readers are asked through `blastema check`. Valid files that use every key between them are changed in one place at
a time, and the reader's answer is compared with the schema's.
"""

import copy
import json
import re
from collections import defaultdict

import jsonschema
import pytest
import tomli_w
import tomllib
from manual import ROOT, call

STIMULUS = {"start": 0, "duration": 1, "where": "true", "period": 2, "count": 2}
WINDOW = {"from": 0, "to": 1}
CELL = {"model": "ramp.cellml", "time": {"length": 4, "step": 0.5, "method": "euler"}}
EXPERIMENTS = [
    CELL
    | {
        "format": 1,
        "initial": "state.csv",
        "stimulus_off": False,
        "time": CELL["time"] | {"rtol": 1e-6, "atol": 1e-9, "tables": False, "precision": "f64"},
        "set": {"c.x": 1, "c": {"k": 1}},
        "define": {"twice": "2 * c.x"},
        "stimulus": [STIMULUS | {"variable": "c.x", "rate": 1}, STIMULUS | {"variable": "c.k", "value": 1}],
        "record": {"variables": ["c.x"], "every": 1, "from": 0, "cells": [0], "file": "out.csv"},
        "measure": {
            "a": {"crossing": "c.x", "threshold": 1, "direction": "up", "period": 1, "beats": 2},
            "b": {"apd": "c.x", "threshold": 1, "percent": 50},
            "c": {"apd": "c.x", "level": 1} | WINDOW,
            "d": {"spikes": "c.x", "threshold": 1},
            **{kind: {kind: "c.x"} for kind in ["peak", "minimum", "mean", "max_slope", "integral", "final"]},
        },
    },
    CELL
    | {
        "population": {
            "size": 2,
            "table": "rows.csv",
            "missing": {"p": 1},
            "grid": {"g": [1, 2], "h": {"from": 1, "to": 2, "count": 2, "log": True}},
            "random": {law: {law: [1, 2]} for law in ["uniform", "loguniform", "normal", "lognormal"]},
            "latin_hypercube": True,
            "seed": 1,
        },
        "network": {"edges": "edges.csv", "voltage": "c.x", "coupling": "source.c.x", "directed": True},
        "pacing": {"variable": "c.k", "value": 1, "duration": 1, "period": 2}
        | {"start": 0, "where": "true", "prepace": 1, "beats": 1},
        "measure": {"a": {"peak": "c.x", "per_beat": True}},
    },
    CELL
    | {
        "tissue": {"shape": [2, 2], "spacing": 1, "voltage": "c.x", "diffusivity": [0.1, 0.1]}
        | {"fibres": [1, 0], "mask": "true"},
        "fields": {"f": "field.vtk"},
        "ecg": {"e": [9, 9, 9]},
        "region": [
            {"where": "cell.x > 1", "set": {"c.k": 1}},
            {"where": "cell.y > 1", "model": "ramp.cellml", "name": "other", "voltage": "c.x"},
        ],
        "record": [{"points": [[1, 1]], "variables": "c.x"}],
    },
]

VALUES = {"epsilon": 1, "sigma": 1}
MORSE = {"epsilon": 1, "r0": 1, "alpha": 1}
OWN = {"parameters": {"a": 1}}
CUT = {"cutoff": 2, "truncation": "shift"}
ATOMS = {
    "system": {"lattice": "sc", "atoms": 8, "box": [5, 5, 5], "periodic": True, "mass": 1},
    "dynamics": {"step": 0.01, "steps": 1},
    "exchange": {"temperatures": [1]},
}


def mixture(potential, values):
    pair = {"between": ["A", "A"], "cutoff": 2} | values
    species = {"name": "A", "atoms": 8, "mass": 1} | values
    return ATOMS | {"species": [species], "potential": potential | values | CUT | {"pair": [pair]}}


RUNS = [
    mixture({"kind": "mie", "exponents": [12, 6]}, VALUES),
    mixture({"kind": "morse"}, MORSE),
    mixture({"kind": "expression", "energy": "a / r"}, OWN),
    ATOMS | {"system": {"positions": "start.xyz"}, "potential": {"kind": "wca"}},
    {
        "format": 1,
        "units": "reduced",
        "system": {"lattice": "fcc", "atoms": 4, "density": 1, "sphere": 2, "wall_stiffness": 1},
        "potential": {"kind": "lennard-jones", "truncation": "none"},
        "dynamics": ATOMS["dynamics"] | {"equilibration": 1, "seed": 1, "thermostat": "langevin", "damping_time": 1},
        "exchange": {"temperatures": {"from": 1, "to": 2, "count": 2}, "every": 1, "ladders": 1, "scheme": "none"},
        "minimise": {"start": True, "every": 1, "iterations": 1, "tolerance": 1},
        "output": {"by_temperature": "t.xyz", "by_walker": "w.xyz", "reduced_potentials": "u.npy", "minimum": "m.xyz"}
        | {"frame_every": 1, "frame_ladders": 1},
    },
]

FILES = {
    "ramp.cellml": """<model name="ramp" xmlns="http://www.cellml.org/cellml/1.0#"><component name="c">
        <variable name="t" units="second"/><variable name="x" units="volt" initial_value="0"/>
        <variable name="k" units="volt" initial_value="1"/><math xmlns="http://www.w3.org/1998/Math/MathML">
        <apply><eq/><apply><diff/><bvar><ci>t</ci></bvar><ci>x</ci></apply><ci>k</ci></apply></math></component></model>""",
    "rows.csv": "p\n1\n",
    "edges.csv": "source,target\n0,1\n",
    "start.xyz": "2\n\nAr 0 0 0\nAr 1 0 0\n",
    "field.vtk": "# vtk DataFile Version 3.0\nf\nASCII\nDATASET STRUCTURED_POINTS\nDIMENSIONS 2 2 1\n"
    "POINT_DATA 4\nSCALARS f float\nLOOKUP_TABLE default\n1 2 3 4\n",
}
STRANGER = "qqqqqqqq"


class Subject:
    def __init__(self, kind, samples, folder):
        self.samples, self.folder = samples, folder
        self.schema = json.loads(call("schema", kind).stdout)
        self.accepts = jsonschema.Draft7Validator(self.schema).is_valid
        for name, text in FILES.items():
            (folder / name).write_text(text)
        call("run", "ramp.cellml", "--length", "1", "--save-state", "state.csv", folder=folder)

    def complaints(self, document):
        """The reader's, or nothing if it takes the file."""
        (self.folder / "sample.toml").write_text(tomli_w.dumps(document))
        outcome = call("check", "sample.toml", folder=self.folder)
        assert outcome.returncode in (0, 1), outcome.stderr
        return outcome.stderr if outcome.returncode else ""

    def rule(self, rule, value):
        """The part of a rule that a valid value meets."""
        if "$ref" in rule:
            return self.rule(self.schema["definitions"][rule["$ref"].split("/")[-1]], value)
        for choice in rule.get("anyOf", rule.get("allOf", [])):
            if jsonschema.Draft7Validator(choice | {"definitions": self.schema["definitions"]}).is_valid(value):
                return self.rule(choice, value)
        return rule

    def places(self):
        """Each value of each sample, as the sample, the path, the value and its rule."""

        def walk(path, value, rule):
            rule = self.rule(rule, value)
            yield path, value, rule
            if isinstance(value, dict):
                for key, inner in value.items():
                    yield from walk(
                        (*path, key), inner, rule.get("properties", {}).get(key) or rule["additionalProperties"]
                    )
            elif isinstance(value, list):
                for index, inner in enumerate(value):
                    yield from walk((*path, index), inner, rule["items"])

        return [(sample, *place) for sample in self.samples for place in walk((), sample, self.schema)]


def changed(sample, path, value):
    """With `value` at `path`, or without the key if that is None."""
    table = sample = copy.deepcopy(sample)
    for step in path[:-1]:
        table = table[step]
    table[path[-1]] = value
    if value is None:
        del table[path[-1]]
    return sample


def tables_of(rule):
    if isinstance(rule, dict) and "properties" in rule:
        yield rule
    for inner in rule.values() if isinstance(rule, dict) else rule if isinstance(rule, list) else []:
        yield from tables_of(inner)


@pytest.fixture(scope="module", params=["experiment", "remd"])
def subject(request, tmp_path_factory):
    samples = EXPERIMENTS if request.param == "experiment" else RUNS
    return Subject(request.param, samples, tmp_path_factory.mktemp(request.param))


def test_the_samples_are_valid_and_use_every_key(subject):
    jsonschema.Draft7Validator.check_schema(subject.schema)
    for sample in subject.samples:
        assert subject.complaints(sample) == "" and subject.accepts(sample)
    used = defaultdict(set)
    for _, _, value, rule in subject.places():
        used[id(rule)] |= set(value) if isinstance(value, dict) else set()
    for table in tables_of(subject.schema):
        assert used[id(table)] == set(table["properties"])


def test_the_reader_knows_no_other_keys(subject):
    for sample, path, value, rule in subject.places():
        if isinstance(value, dict):
            strange = changed(sample, (*path, STRANGER), next(iter(value.values())))
            known = re.search("the keys here are (.*)", subject.complaints(strange))
            assert bool(known) == ("properties" in rule) == (not subject.accepts(strange)), path
            assert not known or set(known[1].split(", ")) <= set(rule["properties"]), path


def test_both_offer_the_same_choices(subject):
    for sample, path, value, rule in subject.places():
        if isinstance(value, str):
            complaints = subject.complaints(changed(sample, path, STRANGER))
            offered = re.search(
                "(?:is not one of |help: choose |expected (?=`))(.*?)(?:, with |$)", complaints, re.MULTILINE
            )
            choices = re.split(", | or ", offered[1].replace("`", "")) if offered else []
            assert sorted(choices) == sorted(rule.get("enum", [])), path


def test_both_take_the_same_types_and_require_the_same_keys(subject):
    seen = set()
    for sample, path, value, rule in subject.places():
        if not path or (id(rule), path[-1]) in seen:
            continue
        seen.add((id(rule), path[-1]))
        for other in ["1", 0, 0.5, True, [], [value], {}, None]:
            document = changed(sample, path, other)
            complaints = subject.complaints(document)
            if subject.accepts(document):
                assert not re.search(r"expected .*, not an? [a-z]+$|a whole number of at least", complaints, re.M), path
            else:
                assert complaints, f"only the schema refuses {other!r} at {path}"


def test_every_example_is_valid():
    for path in (ROOT / "examples").rglob("*.toml"):
        document = tomllib.loads(path.read_text())
        jsonschema.validate(
            document, json.loads(call("schema", "experiment" if "model" in document else "remd").stdout)
        )
