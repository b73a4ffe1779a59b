"""Repeated runs, threads, processes, signals, workers and the command."""

import json
import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
import pytest
from support import COMMAND, DEVICE, EULER, RAMP, command, same

import blastema

ENDLESS = {"length": 1e5, "step": 1e-6, "method": "euler", "record": [], "device": "interpreter"}


@pytest.fixture(autouse=True)
def ctrl_c_interrupts():
    """A shell's background job inherits an ignored SIGINT, and the endless runs would never be stopped."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


@pytest.fixture(scope="module")
def ramp():
    return blastema.load(RAMP)


@pytest.mark.parametrize("options", [{}, EULER, {"population": 3}, {"population": 3, **EULER}])
def test_new_numbers_and_times_need_no_compiler_and_no_cache(tmp_path, monkeypatch, options):
    is_on_host, cache = not options, tmp_path / "cache"
    monkeypatch.setenv("BLASTEMA_CACHE", str(cache))
    model, device = blastema.load(RAMP), "cpu" if is_on_host else DEVICE
    model.run([1], set={"cell.current": 1, "cell.V": 0}, device=device, **options)
    # A GPU stays open from one case to the next, with its first folder and the code that it has loaded.
    shutil.rmtree(cache, ignore_errors=device.startswith("gpu"))
    monkeypatch.setenv("CC", "no-such-compiler")
    for current, end in [(0, 1), (-3, 2), (0.5, 0.25)]:
        result = model.run([end], set={"cell.current": current, "cell.V": 2}, device=device, **options)
        numpy.testing.assert_allclose(result["cell.V"], 2 + 2 * current * end)
        assert result.summary["device"].startswith(device[:3])
    assert not cache.exists()


def last_voltage(model, current):
    return model.run([1], set={"cell.current": current}, population=4096, device="cpu", **EULER)["cell.V"][0, -1]


def test_threads_share_a_model(ramp):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(last_voltage, [ramp] * 24, range(24))) == list(range(0, 48, 2))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_other_processes_get_a_pickled_or_an_inherited_model(ramp):
    def inherit():
        sys.exit(0 if last_voltage(ramp, 3) == 6 else 1)

    last_voltage(ramp, 1)
    child = multiprocessing.get_context("fork").Process(target=inherit, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.starmap(last_voltage, [(ramp, 1), (ramp, 2)]) == [2, 4]


def test_a_pickled_model_is_refused_if_its_file_has_changed(tmp_path):
    path = Path(shutil.copy(RAMP, tmp_path))
    pickled = pickle.dumps(blastema.load(path))
    path.write_text(path.read_text().replace('"8"', '"9"'))
    with pytest.raises(blastema.Error, match="has changed"):
        pickle.loads(pickled)


def test_a_change_in_an_experiments_model_reaches_other_processes_and_checkpoints(tmp_path):
    path, experiment = Path(shutil.copy(RAMP, tmp_path)), tmp_path / "study.toml"
    experiment.write_text("model = 'ramp.cellml'")
    old = blastema.load(experiment)
    same(pickle.loads(pickle.dumps(old)).run([0])["cell.x"], [8])
    path.write_text(path.read_text().replace('"8"', '"9"'))
    same(pickle.loads(pickle.dumps(blastema.load(experiment))).run([0])["cell.x"], [9])
    same(old.run([0])["cell.x"], [8])
    with pytest.raises(blastema.Error, match="ramp.cellml` has changed"):
        old.run([1], checkpoint=tmp_path / "saved", **EULER)


def test_a_checkpoint_may_be_in_the_home_folder(ramp, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    ramp.run([1], checkpoint="~/saved", device="interpreter", **EULER)
    assert (tmp_path / "saved").is_dir()


def test_a_device_that_stood_in_for_an_interrupted_run_is_not_kept(monkeypatch):
    def stop(_):
        raise KeyboardInterrupt

    # Ctrl-C makes a compiler fail too.
    monkeypatch.setenv("CC", "false")
    model = blastema.load(RAMP)
    for _ in range(2):
        with pytest.warns(blastema.BlastemaWarning, match="a faster device"), pytest.raises(KeyboardInterrupt):
            model.run(**ENDLESS | {"device": "auto"}, progress=stop)


def interrupt_once_running():
    """A `progress` function. Another thread sends the signal, which it can only do if the run has released the GIL."""
    sender = threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT])
    return lambda _: sender.ident or sender.start()


def test_ctrl_c_stops_a_run_and_the_model_runs_again(ramp):
    # The second run is a repeat, which stays on the caller's thread.
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            ramp.run(**ENDLESS, progress=interrupt_once_running())
    same(ramp.run([0.25], **EULER)["cell.x"], [6])


def test_an_interrupted_run_saves_a_checkpoint_and_resumes_with_all_its_rows(ramp, tmp_path, caplog):
    tissue = {"shape": [32, 32], "spacing": 1, "voltage": "cell.V", "diffusivity": 0.1}
    options = {"times": [0, 0.00105, 0.4], "step": 1e-4, "tissue": tissue, "record": "cell.x", "device": "interpreter"}

    def stop(done):
        if done < 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ramp.run(**options, set={"cell.k": 2}, checkpoint=tmp_path, progress=stop)
    assert "with a checkpoint in" in caplog.text
    with pytest.raises(blastema.Error, match="values set"):
        ramp.run(**options, set={"cell.k": 3}, checkpoint=tmp_path, resume=True)
    resumed = ramp.run(**options, set={"cell.k": 2}, checkpoint=tmp_path, resume=True)
    assert resumed.summary["resumed_from"] > 0
    same(resumed["cell.x"], ramp.run(**options, set={"cell.k": 2})["cell.x"])


def test_progress_is_drawn_when_asked_for_and_wiped(ramp, capsys):
    def ring(*_):
        raise TimeoutError

    earlier = signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, 1)
    with pytest.raises(TimeoutError):
        ramp.run(**ENDLESS, progress=True)
    signal.signal(signal.SIGALRM, earlier)
    drawn = capsys.readouterr().err
    assert "]   0%" in drawn and drawn.endswith(" \r")


def test_workers_survive_faults_whatever_is_in_the_working_folder(ramp, caplog, tmp_path, monkeypatch):
    (tmp_path / "signal.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    options = {"times": [5, 10], "set": {"cell.V": [1, 2]}, "device": "interpreter", **EULER}
    result = ramp.run(**options, redundancy=2, spares=1, inject=["flip@10", "kill@30"])
    assert result.summary["faults"]["migrations"] == 1 and "disagree" in caplog.text
    same(result.to_numpy(), ramp.run(**options).to_numpy())


def test_the_command_has_its_own_exit_statuses():
    assert command("--version").stdout == f"blastema {blastema.__version__}\n"
    assert [command(*words).returncode for words in [["check", RAMP], ["check", "absent"], ["chek"]]] == [0, 1, 2]
    assert json.loads(command("devices", "--json").stdout)["devices"] == blastema.devices()["devices"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_command_or_makes_it_save(number, tmp_path):
    words = [*COMMAND, "run", RAMP, "--length=1e5", "--step=1e-6", "--method=euler", "--summary=-"]
    for more, status in [([], -number), (["--checkpoint", tmp_path / "saved"], 1)]:
        with subprocess.Popen([*words, *more], stderr=subprocess.PIPE, text=True) as process:
            assert process.stderr.readline().startswith("running on")
            process.send_signal(number)
            said = process.stderr.read()
        assert process.returncode == status and ("with a checkpoint" in said if more else said == "")


def test_a_server_from_the_package_serves_a_run(ramp, tmp_path):
    keys = tmp_path / "keys"
    assert command("credentials", keys).returncode == 0
    words = [*COMMAND, "serve", "--listen=127.0.0.1:0", "--device=interpreter", "--credentials", keys]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = server.stderr.readline().split()[-1]
            result = ramp.run([0.5], servers=f"{address}/interpreter", credentials=keys, **EULER)
        finally:
            server.terminate()
    same(result["cell.x"], [4.5])


def test_nvidias_wheel_is_found_without_any_variable(tmp_path):
    if not any(list(Path(folder).glob("nvidia/cu*/lib/libnvrtc.so*")) for folder in sys.path):
        pytest.skip("it needs the extra cuda13 or cuda12")
    bare = {"PATH": "/usr/bin", "HOME": str(tmp_path), "PYTHONPATH": os.environ.get("PYTHONPATH", "")}
    found = command("devices", "--json", env=bare)
    assert json.loads(found.stdout)["nvrtc"]["usable"]
