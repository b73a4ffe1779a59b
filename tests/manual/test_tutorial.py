"""The tutorial works as written, with nothing but an installed `blastema`.

BLASTEMA_TEST_DEVICE=gpu pytest tests/manual/test_tutorial.py
"""

import csv
import json
import os

from manual import ROOT, Reader

DEVICE = os.environ.get("BLASTEMA_TEST_DEVICE", "cpu")


def test_the_tutorial(tmp_path):
    reader = Reader(tmp_path, DEVICE)
    reader.follow(ROOT / "docs/tutorial.md")

    assert json.loads((reader.folder / "summary.json").read_text())["device"].startswith(DEVICE.split(":")[0])
    for picture in ["beat.png", "apd.png", "spiral.png", "voltage.png", "start.gif"]:
        assert (reader.folder / picture).stat().st_size > 10_000
    reader.type("blastema run rates.toml --measures rates.csv")
    durations = [float(row["apd90"]) for row in csv.DictReader((reader.folder / "rates.csv").read_text().splitlines())]
    assert 200 < durations[0] < durations[1] < durations[2] < 400
