"""What the tests of the `blastema` package share. They need it installed, and use the command that it brings.

BLASTEMA_TEST_DEVICE=gpu runs the tutorial and the repeated runs on a GPU.
"""

import io
import os
import subprocess
import sys
from pathlib import Path

import numpy

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples"
MODELS = EXAMPLES / "models"
# In seconds and volts: dV/dt = 2 current; dx/dt = -2 k x, from 8; dy/dt = growth y^2.
RAMP = ROOT / "crates/blastema/tests/cli/models/ramp.cellml"
COMMAND = [sys.executable, "-m", "blastema"]
DEVICE = os.environ.get("BLASTEMA_TEST_DEVICE", "cpu")

# Each step multiplies x by exactly 0.75.
EULER = {"method": "euler", "step": 0.25}


def command(*words, **options):
    return subprocess.run([*COMMAND, *map(str, words)], capture_output=True, text=True, **options)


def rows_of(*words):
    """What the command writes to standard output, without the titles."""
    ran = command(*words)
    assert ran.returncode == 0, ran.stderr
    return numpy.genfromtxt(io.StringIO(ran.stdout), delimiter=",", skip_header=1, ndmin=2, comments=None)


def same(actual, expected):
    numpy.testing.assert_array_equal(actual, numpy.asarray(expected, dtype=numpy.asarray(actual).dtype), strict=True)
