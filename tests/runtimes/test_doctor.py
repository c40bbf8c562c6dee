import json

import pytest

from edgeproof import runtimes
from edgeproof.cli.checkup import engines, machine
from edgeproof.cli.checkup.trial import Rehearsal
from edgeproof.cli.doctor import doctor
from edgeproof.runtimes.jetson import board
from edgeproof.runtimes.jetson.board import Board
from tests.runtimes import boards

pytestmark = pytest.mark.usefixtures("home")


def test_a_sound_jetson_passes_in_every_precision(standin_jetson, monkeypatch, capsys):
    monkeypatch.setattr(board, "ROOT", standin_jetson)
    assert doctor(json=True) == 0
    checks = {check["name"]: check for check in json.loads(capsys.readouterr().out)["checks"]}
    trials = [
        f"{runtime} {precision}" for runtime in runtimes.NAMES for precision in ("fp32", "fp16", "int8")
    ]
    for name in (*trials, "tensorrt cuda graph", "database", "prefect", "sensors"):
        assert checks[name]["status"] == "ok", checks[name]
    assert "JetPack 6.2" in checks["board"]["detail"]
    assert "sudo jetson_clocks" in checks["gpu clock"]["detail"]


def test_a_jetson_without_tensorrt_fails_with_the_fix_and_no_password(jetson, tmp_path, monkeypatch, capsys):
    boards.write(tmp_path, {"path/tensorrt.py": "raise ImportError('libnvinfer.so.10: cannot open')"})
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "path"))
    monkeypatch.setenv("EDGEPROOF_DATABASE_URL", f"postgresql://ada:hunter2@/edgeproof?host={tmp_path}")
    monkeypatch.setattr(runtimes, "NAMES", ("tensorrt",))
    assert doctor() == 1
    printed = capsys.readouterr().out
    assert "libnvinfer.so.10: cannot open" in printed
    assert printed.endswith("To fix: database, tensorrt.\n")
    assert "hunter2" not in printed


def test_a_crash_is_reported_with_its_fix(tmp_path, monkeypatch):
    crash = "import os; os.write(2, b'Assertion __n < this->size() failed.'); os.kill(os.getpid(), 9)"
    boards.write(tmp_path, {"path/onnxruntime.py": crash})
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "path"))
    monkeypatch.setattr(runtimes, "NAMES", ("onnxruntime",))
    described, crashed = engines.engines(Board(tmp_path))
    assert (described.status, crashed.status) == ("ok", "failed")
    assert "was killed" in crashed.detail
    assert "pip install onnxruntime==" in crashed.detail


@pytest.mark.parametrize("fault", [lambda logits: logits[::-1], lambda logits: 0.8 * logits])
def test_wrong_outputs_fail_every_precision(gpu, tmp_path, monkeypatch, fault):
    from standin_gpu import Memory

    write = Memory.write
    monkeypatch.setattr(
        Memory, "write", lambda self, array: write(self, fault(array).copy() if array.ndim == 2 else array)
    )
    findings = list(Rehearsal(runtimes.get("tensorrt"), tmp_path).findings())
    assert [finding.status for finding in findings] == ["failed", "failed", "failed", "warning"]
    assert all("off the reference" in finding.detail for finding in findings)


def test_missing_sensors_and_throttling_are_warnings(jetson):
    (jetson / "sys/class/hwmon/hwmon1/curr1_input").unlink()
    boards.write(jetson, {"sys/class/hwmon/hwmon3/oc3_event_cnt": 12})
    sensors, throttling = (finding for finding in machine.jetson(Board()) if finding.status == "warning")
    assert sensors.detail.endswith("NULL: power.")
    assert throttling.detail.startswith("12 over-current events")
