"""Populations, tissue, networks and replica exchange, described in Python, against the same in files."""

import json
import pickle

import numpy
import pandas
import pytest
from support import EULER, EXAMPLES, RAMP, command, rows_of, same

import blastema

START = f"model = '{RAMP}'\ntime = {{ length = 1, step = 0.25, method = 'euler' }}\n"
GRID = {"spacing": 1, "voltage": "cell.V", "diffusivity": 0.25}


@pytest.fixture(scope="module")
def ramp():
    return blastema.load(RAMP)


@pytest.mark.parametrize("method", [EULER, {}])
def test_each_member_follows_its_own_numbers_in_each_run(ramp, method):
    for currents in [[1, 1, 1], [1, 2, 4], [0, -1, 0.5]]:
        result = ramp.run([1, 0.5], set={"cell.current": currents, "cell.V": currents[2]}, **method)
        numpy.testing.assert_allclose(result["cell.V"], numpy.outer([2, 1], currents) + currents[2], atol=1e-12)
    assert result.to_pandas().loc[(0.5, 1), "cell.V"] == pytest.approx(-0.5)
    assert result.to_numpy().shape == (2, 3, 3)


def test_a_table_and_a_grid_label_the_measures(ramp):
    result = ramp.run(
        length=1,
        population={"table": pandas.DataFrame({"drug": ['a, "b"', "é"], "gain": [1, 0.5]}), "grid": {"dose": [1, 2]}},
        set={"cell.current": "row.gain * row.dose"},
        measure={"end": {"final": "cell.V"}, "top": {"peak": "cell.V", "period": 0.25, "from_": 0.5}},
        **EULER,
    )
    assert len(result) == 0 and result.units["end"] == "volt"
    same(result.measures["top"], [[1.5, 2], [3, 4], [0.75, 1], [1.5, 2]])
    table = result.measures_to_pandas()
    assert table.iloc[6].tolist() == [3, 0, 2, 1.5, "é", 0.5, 2] and table["drug"][0] == 'a, "b"'
    assert result.to_xarray().set_xindex("drug").sel(drug="é")["end"].values.tolist() == [1, 2]


# The larger is read from the device as whole fields.
@pytest.mark.parametrize("shape", [(2, 3, 4), (8, 12, 16)])
@pytest.mark.parametrize("device", ["interpreter", "interpreter,interpreter"])
def test_a_tissue_from_arrays_equals_one_from_files(ramp, tmp_path, shape, device):
    random = numpy.random.default_rng(0)
    arrays = {"mask": random.random(shape) > 0.2, "fibres": random.random((*shape, 3)), "start": random.random(shape)}
    for name, array in arrays.items():
        numpy.save(tmp_path / f"{name}.npy", array)
    (tmp_path / "tissue.toml").write_text(
        f"""{START}
        fields = {{ start = "start.npy" }}
        set = {{ "cell.V" = "field.start" }}
        record = {{ variables = ["cell.V", "cell.x"] }}
        [tissue]
        shape = {list(shape[::-1])}
        spacing = 1
        voltage = "cell.V"
        diffusivity = [0.25, 0.125]
        mask = "mask.npy"
        fibres = "fibres.npy"
        """
    )
    expected = rows_of("run", tmp_path / "tissue.toml")[:, 1:].reshape(5, 2, *shape)
    tissue = {**GRID, "shape": shape[::-1], "diffusivity": [0.25, 0.125]}
    tissue |= {"mask": numpy.asfortranarray(arrays["mask"]), "fibres": arrays["fibres"]}
    options = {"tissue": tissue, "record": ["cell.V", "cell.x"], "device": device, **EULER}

    ramp.run([1], set={"cell.V": numpy.zeros(shape)}, **options)
    same(ramp.run([1, 0, 0.5], set={"cell.V": arrays["start"]}, **options).to_numpy(), expected[[4, 0, 2]])
    result = ramp.run(length=1, fields={"start": arrays["start"]}, set={"cell.V": "field.start"}, **options)
    same(result.to_numpy(), expected)
    voltage = pickle.loads(pickle.dumps(result)).to_xarray()["cell.V"]
    assert voltage.dims == ("time", "z", "y", "x") and (voltage.units, voltage.x.units) == ("volt", "mm")
    assert voltage.sel(time=0.5, z=1.5, y=0.5, x=2.5) == expected[2, 0, 1, 0, 2]


def test_points_and_a_pseudo_ecg_have_their_own_shapes(ramp):
    options = {
        "tissue": {**GRID, "shape": [4, 2]},
        "ecg": {"lead": [9, 1, 0]},
        "set": {"cell.V": "cell.index"},
        **EULER,
    }
    result = ramp.run([0, 1], record=["ecg.lead", "cell.V"], points=[[3.5, 0], ["0.1 cm", 1]], **options)
    assert result["ecg.lead"].shape == (2,) and result.cells.tolist() == [3, 5]
    same(result["cell.V"][0], [3, 5])
    assert result.to_xarray()["cell.V"].dims == ("time", "site") and result.to_pandas().shape == (4, 2)
    same(ramp.run([0, 1], **options)["ecg.lead"], result["ecg.lead"])


def test_a_stimulus_takes_arrays(ramp):
    pulses = [
        {"where": [True, True, False], "start": numpy.array([0, 0.5, 0]), "value": 1},
        {"start": 0.75, "value": [0, 0, 4]},
    ]
    stimulus = [{"variable": "cell.current", "duration": 0.25, **pulse} for pulse in pulses]
    same(ramp.run([0.5, 1], population=3, stimulus=stimulus, **EULER)["cell.V"], [[0.5, 0, 0], [0.5, 0.5, 2]])


def test_a_diffusivity_that_names_a_constant_follows_it(ramp):
    tissue = {**GRID, "shape": [2], "diffusivity": "cell.k"}
    for k in [0.5, 1]:
        result = ramp.run([0.25], tissue=tissue, set={"cell.k": k, "cell.V": [1, 0]}, **EULER)
        same(result["cell.V"], [[1 - k / 4, k / 4]])


@pytest.mark.parametrize(
    "edges",
    [
        [[0, 1, 2.0]],
        {"source": [0], "target": [1], "weight": [2]},
        pandas.DataFrame({"source": [0], "target": [1], "weight (1/ms)": [0.002]}),
    ],
)
def test_edges_come_as_arrays_or_columns(ramp, edges):
    result = ramp.run(
        [0.25], network={"edges": edges, "voltage": "cell.V"}, set={"cell.V": [1, 0, 5]}, population=3, **EULER
    )
    same(result["cell.V"], [[0.5, 0.5, 5]])


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"tissue": {**GRID, "shape": [3, 2], "mask": numpy.ones((3, 2))}}, r"`tissue.mask` has the shape \[3, 2\]"),
        ({"tissue": {**GRID, "shape": [3, 2]}, "set": {"cell.V": numpy.ones((3, 2))}}, r"not \[2, 3\]"),
        ({"population": 2, "network": {"edges": [[0, 1], [1, 2]], "voltage": "cell.V"}}, "`network.edges`, row 1: "),
        ({"population": 2, "network": {"edges": [0, 1], "voltage": "cell.V"}}, "a row for each edge"),
        ({"population": 3, "network": {"edges": 1 - numpy.eye(3), "voltage": "cell.V"}}, "an adjacency matrix"),
        ({"population": {"table": {"a": [1], "b": [1, 2]}}}, "columns of one length"),
        ({"population": {"table": {"a": [1, numpy.nan]}}, "set": {"cell.k": "row.a"}}, "row 1: .* is missing"),
    ],
)
def test_a_wrong_array_is_named(ramp, tables, message):
    with pytest.raises(blastema.Error, match=message):
        ramp.run([1], **tables, **EULER)


def test_a_run_goes_on_from_a_saved_state(ramp):
    first = ramp.run([0.5], set={"cell.x": [8, 16]}, save_state=True, **EULER)
    same(first.state["cell.x"], [4.5, 9])
    same(ramp.run([0.25], initial=first.state, population=2, **EULER)["cell.x"], [[3.375, 6.75]])
    same(ramp.run([0.25], set=first.state, **EULER)["cell.x"], [[3.375, 6.75]])


def test_arguments_replace_a_files_keys_and_its_data_are_read_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "doses.csv").write_text("dose\n1\n2\n")
    tables = "[population]\ntable = 'doses.csv'\n[set]\ncell.current = 'row.dose'\n[record]\ncells = [1]\n"
    (tmp_path / "study.toml").write_text(START + tables)
    study = blastema.load("study.toml")
    monkeypatch.chdir("/")
    same(study.run()["cell.V"][-1], [4])
    same(study.run([1], cells="all", population={"size": 2})["cell.V"], [[2, 2, 4, 4]])
    (tmp_path / "doses.csv").write_text("dose\n1\n2.5\n")
    same(study.run()["cell.V"][-1], [5])
    with pytest.raises(blastema.Error, match=r"study.toml:6: `cell.current`: there is no `row.dose`"):
        study.run(population={"table": {"other": [1, 2]}})


def test_replica_exchange_equals_the_command(tmp_path):
    (tmp_path / "start.xyz").write_text("3\n\nAr 0 0 0\nAr 1.125 0 0\nAr 0 1.25 0\n")
    (tmp_path / "run.toml").write_text(
        """
        system = { positions = "start.xyz", sphere = 2 }
        potential = { kind = "lennard-jones", truncation = "none" }
        dynamics = { step = 0.005, steps = 40 }
        exchange = { temperatures = [0.1, 0.15, 0.2], every = 10, ladders = 2 }
        """
    )
    expected = rows_of("remd", tmp_path / "run.toml", "-o-", "--summary", tmp_path / "summary.json")
    result = blastema.remd(
        system={"positions": numpy.array([[0, 0, 0], [1.125, 0, 0], [0, 1.25, 0]]), "sphere": 2},
        potential={"kind": "lennard-jones", "truncation": "none"},
        dynamics={"step": 0.005, "steps": 40},
        exchange={"temperatures": numpy.array([0.1, 0.15, 0.2]), "every": 10, "ladders": 2},
    )
    assert result.summary["digest"] == json.loads((tmp_path / "summary.json").read_text())["digest"]
    same(result["virial"], expected[:, 7:13].reshape(5, 2, 3))
    assert result.to_xarray()["energy"].sel(temperature=0.15, ladder=1)[-1] == expected[-1, 5]
    assert result.to_pandas().shape == (30, 4) and "3 atoms" in repr(result)
    assert len(blastema.remd(tmp_path / "run.toml", dynamics={"steps": 20}).time) == 3
    with pytest.raises(blastema.Error, match="`potential` is missing"):
        blastema.remd(system={})


def test_an_experiment_file_gives_the_commands_rows():
    ran = command("run", EXAMPLES / "network.toml", "--length=5", "--summary=-")
    assert blastema.load(EXAMPLES / "network.toml").run(length=5).summary["digest"] == json.loads(ran.stdout)["digest"]
