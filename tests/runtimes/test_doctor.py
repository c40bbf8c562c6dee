import json
from pathlib import Path

import pytest

from edgeproof import runtimes
from edgeproof.cli.doctor import doctor
from edgeproof.doctor import engines, machine
from edgeproof.doctor.tiny_model import tiny_model
from edgeproof.doctor.trial import TinyEngines
from edgeproof.runtimes.jetson import board
from edgeproof.runtimes.rig import Rig
from edgeproof.runtimes.survey import survey
from edgeproof.study.target import Timing
from tests.runtimes import boards
from tests.runtimes.support import QUICK

pytestmark = pytest.mark.usefixtures("home")


def test_a_sound_jetson_passes_in_every_precision(standin_jetson, monkeypatch, capsys):
    monkeypatch.setattr(board, "ROOT", standin_jetson)
    assert doctor(json=True) == 0
    checks = {check["name"]: check for check in json.loads(capsys.readouterr().out)["checks"]}
    trials = [
        f"{runtime} {precision}" for runtime in runtimes.NAMES for precision in ("fp32", "fp16", "int8")
    ]
    attention = [f"tensorrt attention {precision}" for precision in ("fp32", "fp16", "int8")]
    assert checks["trtexec"]["status"] == "absent"
    for name in (*trials, *attention, "tensorrt cuda graph", "database", "prefect", "sensors"):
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
    described, crashed = engines.engines(survey(tmp_path))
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
    tiny = TinyEngines(Rig("tensorrt", tmp_path.joinpath), tmp_path, tiny_model(), "tensorrt")
    checks = [*tiny.precisions(), tiny.cuda_graph()]
    assert [check.status for check in checks] == ["failed", "failed", "failed", "warning"]
    assert all("off the reference" in check.detail for check in checks)


def test_trtexec_gives_a_second_opinion(gpu, jetson, tmp_path, monkeypatch):
    monkeypatch.setattr("edgeproof.doctor.trial.TIMING", Timing(**QUICK))
    monkeypatch.setattr("pycuda.driver.Event.time_since", lambda *_: 2.0)
    tiny = TinyEngines(Rig("tensorrt", tmp_path.joinpath), tmp_path, tiny_model(), "tensorrt")

    def opinion(compute_ms):
        boards.write(jetson, {"usr/src/tensorrt/bin/trtexec": boards.TRTEXEC.format(compute_ms)})
        next(tiny.precisions())
        return tiny.compare_with_trtexec()

    agreed = opinion(2.1)
    assert agreed.status == "ok"
    assert "ours 2.000 ms, trtexec's 2.100 ms" in agreed.detail and "trtexec's 98.000 ms" in agreed.detail
    assert opinion(1).status == "warning"
    monkeypatch.setattr("tensorrt.__version__", "11.4.0")  # The stand-in's trtexec is still version 10's.
    assert "Unknown option: --noCudaGraph" in opinion(2).detail


def test_missing_sensors_and_throttling_are_warnings(jetson):
    (jetson / "sys/class/hwmon/hwmon1/curr1_input").unlink()
    boards.write(jetson, {"sys/class/hwmon/hwmon3/oc3_event_cnt": 12})
    sensors, throttling = (check for check in machine.jetson(survey(Path())) if check.status == "warning")
    assert sensors.detail.endswith("NULL: power.")
    assert throttling.detail.startswith("12 over-current events")
