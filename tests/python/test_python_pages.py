"""The code in the manual's Python pages and in examples/python runs, and shows what the text says."""

import re
import subprocess
import sys

import matplotlib
import numpy
import pytest
from support import DEVICE, EXAMPLES, ROOT, command


def run_page(name):
    """The names that its blocks define."""
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs" / name).read_text(), re.M | re.S)
    names = {}
    exec("\n".join(blocks).replace('device = "cpu"', f"device = {DEVICE!r}"), names)
    return names


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("Agg")


@pytest.mark.filterwarnings("error::blastema.BlastemaWarning")
def test_the_tutorial(tmp_path):
    names = run_page("tutorial-python.md")
    assert names["fit"].x[0] == pytest.approx(0.141, rel=1e-3)
    assert (numpy.diff(names["population"].measures["apd90"]) < 0).all()
    assert 0.4 < names["speed"] < 0.7
    assert (numpy.diff((names["ring"]["membrane.V"] > 0).argmax(axis=0)) > 0).all()
    assert names["stormy"].summary["faults"]["detected"] == 1
    assert names["stormy"].summary["digest"] == names["calm"].summary["digest"]
    assert (numpy.diff(names["argon"].averages["energy_per_atom"]) > 0).all()
    for result in ["population", "sheet", "ring", "stormy", "argon"]:
        assert names[result].summary["device"].startswith(DEVICE[:3])
    assert len(list(tmp_path.glob("*.png"))) == 4


def test_the_reference():
    assert command("new", "cell", ".").returncode == 0
    names = run_page("python.md")
    assert names["voltage"][0] == -84.55 and names["voltage"][2] > 0
    assert names["table"].loc[names["table"]["apd90"].idxmax(), ["drug", "dose"]].tolist() == ["strong", 1]


def test_the_fit_finds_the_conductances():
    printed = subprocess.run([sys.executable, EXAMPLES / "python/fit.py"], capture_output=True, text=True, check=True)
    pairs = re.findall(r"([\d.]+)  \(true: ([\d.]+)", printed.stdout)
    assert len(pairs) == 3 and all(float(found) == pytest.approx(float(truth), rel=0.05) for found, truth in pairs)
