"""What a voltage frame every 200 steps adds to the step time of a Luo-Rudy sheet.

python3 benchmarks/frames.py target/release/blastema --device gpu --side 2048
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

MODEL = Path(__file__).resolve().parents[1] / "examples/models/luo_rudy_1991.cellml"
STEP = 0.01

SHEET = """
model = {model}
stimulus_off = true
time = {{ length = {length}, step = {step} }}
tissue = {{ shape = [{side}, {side}], spacing = 0.2, voltage = "membrane.V", diffusivity = 0.1 }}
stimulus = [{{ where = "cell.x < 2", start = 0, duration = 2, rate = 50 }}]
record = {{ variables = ["membrane.V"], every = {every} }}
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("blastema", type=Path)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--side", type=int, default=2048)
    parser.add_argument("--steps", type=int, default=4000)
    parser.add_argument("--folder", type=Path, help="where to write; by default the system's temporary folder")
    parser.add_argument("--formats", nargs="+", default=["zarr", "pvd"])
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory(dir=arguments.folder) as name:
        folder = Path(name)
        sizes = {"length": arguments.steps * STEP, "step": STEP, "side": arguments.side, "every": 200 * STEP}
        (folder / "sheet.toml").write_text(SHEET.format(model=json.dumps(str(MODEL)), **sizes))
        command = [arguments.blastema.resolve(), "run", "sheet.toml", "--device", arguments.device, "--summary", "-"]

        def measure(*options: str) -> tuple[float, float, str]:
            began = time.perf_counter()
            summary = json.loads(
                subprocess.run([*command, *options], cwd=folder, check=True, stdout=subprocess.PIPE).stdout
            )
            return summary["stepping_s"], time.perf_counter() - began - summary["setup_s"], summary["digest"]

        plain, rest, digest = measure()
        print(f"no frames: stepping {plain:.3f} s, all after setup {rest:.3f} s", flush=True)
        for extension in arguments.formats:
            stepping, rest, other = measure("-o", f"wave.{extension}")
            assert other == digest
            added = f"{stepping / plain - 1:+.1%}"
            print(f"{extension}: stepping {stepping:.3f} s ({added}), all after setup {rest:.3f} s", flush=True)


if __name__ == "__main__":
    main()
