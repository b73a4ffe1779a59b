"""The README's Python runs, and gives what it says."""

from support import command
from test_python_pages import run_page


def test_each_of_three_cells_fires(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert command("new", "population", ".").returncode == 0
    voltage = run_page("../README.md")["voltage"]
    assert voltage.shape == (3, 3) and (voltage[1] > 0).all()
