"""pandas, xarray and pyvista open what `blastema run` writes, and find the right numbers in the right places.

pip install pytest pandas pyarrow xarray zarr pyvista
BLASTEMA=target/release/blastema pytest tests/python
"""

import hashlib
import io
import json
import os
import subprocess
from pathlib import Path
from typing import Any

import numpy
import pandas
import pytest
import pyvista
import xarray

BINARY = Path(os.environ.get("BLASTEMA", "target/release/blastema")).resolve()
MODEL = Path(__file__).resolve().parents[2] / "crates/blastema/tests/cli/models/ramp.cellml"
MODEL_HASH = hashlib.sha256(MODEL.read_bytes()).hexdigest()

# Each step multiplies x by exactly 0.75, and adds `current / 2` to V.
START = f"model = {json.dumps(str(MODEL))}\ntime = {{ length = 1, step = 0.25, method = 'euler' }}\n"
TIMES = [0, 0.25, 0.5, 0.75, 1]
DECAY = 0.75 ** numpy.arange(5)

DRUGS = """
population = { table = "drugs.csv" }
set = { "cell.current" = "row.dose" }
measure = { rise = { crossing = "cell.V", threshold = 1 }, end = { final = "cell.V" } }
"""


def blastema(folder: Path, *words: str) -> str:
    return subprocess.run([BINARY, *words], cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def run(folder: Path, text: str, options: str, devices: str = "interpreter") -> None:
    (folder / "e.toml").write_text(START + text)
    blastema(folder, "run", "e.toml", "--device", devices, *options.split())


def tissue(shape: list[int]) -> str:
    """Its x starts as a number that tells the place."""
    return f"""
    tissue = {{ shape = {shape}, spacing = 2, voltage = "cell.V", diffusivity = 0.1 }}
    set = {{ "cell.x" = "cell.x + 1e4 * cell.y + 1e8 * cell.z" }}
    record = {{ variables = ["cell.x", "cell.V"] }}
    """


def place(x: Any, y: Any = 1.0, z: Any = 1.0) -> Any:
    return x + 1e4 * y + 1e8 * z


def test_pandas_reads_traces_with_their_units_settings_and_hash(tmp_path: Path) -> None:
    for name in ["a.parquet", "a.csv"]:
        run(tmp_path, "population = { size = 2 }", f"-o {name} --set cell.x=8+cell.index")
    frame = pandas.read_parquet(tmp_path / "a.parquet")
    assert frame["time"].tolist() == TIMES
    assert frame["cell.x#1"].tolist() == list(9 * DECAY)
    assert frame.equals(pandas.read_csv(tmp_path / "a.csv"))
    assert (frame.attrs["units"]["time"], frame.attrs["units"]["cell.V"]) == ("second", "volt")
    assert frame.attrs["model_sha256"] == MODEL_HASH
    assert frame.attrs["experiment"] == (tmp_path / "e.toml").read_text()
    assert frame.attrs["settings"].items() >= {"method": "euler", "step": 0.25, "every": 0.25, "cells": 2}.items()
    assert "cell.index" in frame.attrs["settings"]["overrides"]
    assert json.loads((tmp_path / "a.csv-metadata.json").read_text())["notes"][0] == frame.attrs


def test_measures_have_types_and_survive_a_trip_through_pandas(tmp_path: Path) -> None:
    (tmp_path / "drugs.csv").write_text("drug,dose\n=1+1,0.25\nvérapamil,2\nnone,0\n", encoding="utf-8")
    run(tmp_path, DRUGS, "--measures m.parquet")
    frame = pandas.read_parquet(tmp_path / "m.parquet")
    assert (frame["index"].dtype, frame["dose"].dtype) == (numpy.int64, numpy.float64)
    assert frame["drug"].tolist() == ["=1+1", "vérapamil", "none"]
    assert frame["rise"].isna().tolist() == [True, False, True]
    assert frame["end"].tolist() == [0.5, 4, 0]
    assert (frame.attrs["units"]["rise"], frame.attrs["units"]["end"]) == ("second", "volt")

    # pandas compresses, makes dictionaries and adds its row labels.
    frame.iloc[[2, 0, 1]].astype({"end": "float32"}).to_parquet(tmp_path / "again.parquet")
    text = blastema(tmp_path, "convert", "again.parquet")
    back = pandas.read_csv(io.StringIO(text))
    assert back.columns.tolist() == ["index", "rise (second)", "end (volt)", "drug", "dose"]
    assert back["drug"].tolist() == ["none", "'=1+1", "vérapamil"]
    assert back["end (volt)"].tolist() == [0, 0.5, 4]


# One chunk that holds several frames, and several chunks of a frame, written by different ranks.
SHAPES = [([5], 1), ([4, 3, 2], 1), ([40, 30], 2), ([301, 130, 7], 3)]


@pytest.mark.parametrize(("shape", "ranks"), SHAPES)
def test_xarray_opens_fields(tmp_path: Path, shape: list[int], ranks: int) -> None:
    run(tmp_path, tissue(shape), "-o a.zarr", ",".join(["interpreter"] * ranks))
    axes = "xyz"[: len(shape)]
    for consolidated in [True, False]:
        data = xarray.open_zarr(tmp_path / "a.zarr", consolidated=consolidated, chunks=None)
        assert data["cell.x"].dims == ("time", *reversed(axes))
        assert data["time"].values.tolist() == TIMES
        assert data["x"].values.tolist() == [1 + 2 * i for i in range(shape[0])]
        expected = xarray.DataArray(DECAY, dims="time") * place(*(data[axis] for axis in axes))
        assert (data["cell.x"] == expected).all()
        assert [data[name].attrs["units"] for name in ["time", "x", "cell.V"]] == ["second", "mm", "volt"]
        assert (data.attrs["model_sha256"], data.attrs["settings"]["method"]) == (MODEL_HASH, "euler")


def test_xarray_opens_chosen_cells_long_traces_and_measures(tmp_path: Path) -> None:
    chosen = "population = { size = 9 }\nrecord = { cells = [7, 2], variables = ['cell.V'] }"
    run(tmp_path, chosen, "-o a.zarr --length 5000 --set cell.current=cell.index")
    data = xarray.open_zarr(tmp_path / "a.zarr", chunks=None)
    assert data["time"].values.tolist() == [step / 4 for step in range(20001)]
    assert (data["cell.V"].sel(cell=7) == 14 * data["time"]).all()

    run(tmp_path, tissue([4, 3]) + "measure = { end = { final = 'cell.x' } }", "--measures m.zarr")
    data = xarray.open_zarr(tmp_path / "m.zarr", chunks=None)
    assert data["end"].dims == ("y", "x")
    assert (data["end"] == DECAY[-1] * place(data["x"], data["y"])).all()


@pytest.mark.parametrize(("shape", "ranks"), SHAPES)
def test_pyvista_opens_a_series(tmp_path: Path, shape: list[int], ranks: int) -> None:
    run(tmp_path, tissue(shape), "-o a&b.pvd", ",".join(["interpreter"] * ranks))
    reader = pyvista.get_reader(tmp_path / "a&b.pvd")
    assert reader.time_values == TIMES
    reader.set_active_time_value(0.5)
    image = reader.read()[0]
    assert image.dimensions == (*(size + 1 for size in shape), 1, 1)[:3]
    centres = image.cell_centers().points.T[: len(shape)].astype(float)
    assert (image.cell_data["cell.x"] == DECAY[2] * place(*centres)).all()
    assert json.loads(image.field_data["units"][0])["cell.V"] == "volt"
    assert json.loads(image.field_data["settings"][0])["step"] == 0.25
    assert image.field_data["model_sha256"][0] == MODEL_HASH
