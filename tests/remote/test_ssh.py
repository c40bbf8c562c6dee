"""Boards over a real sshd. Their Python is 3.10 and starts with no library at all, not even pip."""

import json
import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import psutil
import pytest

from edgeproof.cli.app import main
from edgeproof.db.connect import connect
from edgeproof.doctor.tiny_model import tiny_model
from edgeproof.errors import StageError, TransientError
from edgeproof.explain.remedy import hardened_study
from edgeproof.production.files import find_file
from edgeproof.remote import link
from edgeproof.remote.rig import SshRig, describe_board
from edgeproof.scheduler import faults
from edgeproof.scheduler.machine import Machine
from edgeproof.study.load import load_study
from edgeproof.system.machine_lock import machine_lock
from tests.explain.spots import explain
from tests.remote.sshd import Sshd
from tests.runtimes import boards
from tests.runtimes.support import QUICK, STANDIN
from tests.servers import free_port
from tests.support import computed, rows, run_study, write_study
from tests.trapping import wait_for

# On the board's PYTHONPATH. It holds the first call of each kind, in native code that keeps Python's lock.
HOLD = """
import ctypes, os, sys

def spring(frame, event, _):
    if frame.f_code.co_filename.endswith("runtimes/rig.py"):
        trap = os.path.join(os.environ["TRAPS"], frame.f_code.co_name)
        if os.path.exists(trap):
            os.rename(trap, trap + ".held")
            ctypes.PyDLL(None).sleep(600)

def arm(event, arguments):
    if event == "os.link":
        sys.settrace(spring)

sys.addaudithook(arm)
"""


@pytest.fixture(scope="module")
def sshd(tmp_path_factory):
    server = Sshd(tmp_path_factory.mktemp("sshd"))
    boards.write(server.folder, {"traps/sitecustomize.py": HOLD})
    server.traps = server.folder / "traps"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", f"{server.folder}/bin:{os.environ['PATH']}")
        patch.setenv("EDGEPROOF_HOME", str(server.folder / "workstation"))
        server.start()
        try:
            server.first_use = []
            server.board(
                "pi", "printf 'Welcome, with no newline'", PYTHONPATH=server.traps, TRAPS=server.traps
            )
            describe_board("onnxruntime", "pi", server.first_use.append)
            # The stand-in GPU computes with ONNX Runtime.
            path = f"{STANDIN}:{server.kept}/libraries/onnxruntime-cpython-310"
            server.board("orin", PYTHONPATH=path, STANDIN_BOARD=boards.orin_nano(server.folder / "jetson"))
            yield server
        finally:
            server.stop()


@pytest.fixture(scope="module")
def study(sshd, shared_dataset):
    with Machine() as machine:

        def run(*targets):
            machine.forget_devices()
            targets = [{"timing": QUICK} | target for target in targets]
            return run_study(write_study(sshd.folder, shared_dataset, targets=targets), machine)

        yield run


@pytest.fixture
def graph(tmp_path):
    (tmp_path / "graph").write_bytes(tiny_model().SerializeToString())
    return tmp_path / "graph"


def build(rig, graph):
    with closing(rig):
        return rig.build(graph, "fp32", [1], 64)


def predictions(run_id, target):
    return rows(
        "SELECT p.path, p.predicted, p.confidence FROM predictions p JOIN results r USING (evaluation_id) "
        f"WHERE r.run_id = {run_id} AND r.target = '{target}' AND r.precision = 'fp32' ORDER BY p.path"
    )


def held(sshd, call):
    wait_for((sshd.traps / f"{call}.held").exists)
    (sshd.traps / f"{call}.held").unlink()
    return sshd.working()


def all_gone(processes):
    def is_gone(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() == psutil.STATUS_ZOMBIE
        return True

    return wait_for(lambda: all(map(is_gone, processes)), 60)


def test_first_use_installs_into_one_folder_and_later_uses_need_no_index(sshd):
    assert [line.split(" in ")[0] for line in sshd.first_use] == [
        "pi: Installing numpy, pillow, psutil, pydantic, onnx",
        "pi: Installing numpy, onnxruntime",
    ]
    assert list(sshd.home.iterdir()) == [sshd.kept]
    with closing(SshRig("onnxruntime", sshd.board("offline", PIP_FIND_LINKS=sshd.tmp))) as rig:
        there = rig.survey()
    assert there.python.startswith("3.10.")
    assert set(there.libraries) == {"numpy", "pillow", "pydantic", "onnx", "onnxruntime"}


@pytest.mark.slow
def test_a_study_survives_a_cut_link_in_each_stage_and_predicts_what_a_local_one_does(
    sshd, study, monkeypatch
):
    monkeypatch.setattr(faults, "PAUSES", (0, 0))
    calls = ("build", "outputs", "time")

    def cut(call):
        processes = held(sshd, call)
        for login in sshd.logins():
            login.kill()
        return len(processes), all_gone(processes)

    for call in calls:
        (sshd.traps / call).touch()
    with ThreadPoolExecutor(1) as threads:
        cuts = threads.map(cut, calls)
        run_id = study({"name": "pi", "ssh": "pi", "precisions": ["fp32"]})
    assert list(cuts) == [(2, True)] * 3
    lost = rows("SELECT error FROM ep_attempt WHERE state = 'failed'")
    assert [row["error"].startswith("The link to pi was lost") for row in lost] == [True] * 3

    local = study({"name": "cpu", "precisions": ["fp32"]})
    assert "evaluate" in {name.split()[0] for name in computed(local)}
    here, there = predictions(local, "cpu"), predictions(run_id, "pi")
    assert len(there) == 48
    assert there == [row | {"confidence": pytest.approx(row["confidence"], abs=1e-5)} for row in here]
    assert len(rows(f"SELECT * FROM latency WHERE run_id = {run_id} AND n_timings = 20")) == 1
    assert not sshd.working() and not list((sshd.kept / "scratch").iterdir())


def test_a_tensorrt_study_and_repeats_that_send_nothing(sshd, study):
    orin = {
        "name": "orin",
        "runtime": "tensorrt",
        "ssh": "orin",
        "batch_sizes": [1, 4],
        "precisions": ["fp32", "fp16"],
    }
    run_id = study(orin, {"name": "cpu", "precisions": ["fp32"]})
    here, there = ([row["predicted"] for row in predictions(run_id, name)] for name in ("cpu", "orin"))
    assert len(there) == 48 and here == there
    latency = rows(f"SELECT * FROM latency WHERE run_id = {run_id} AND target = 'orin'")
    assert [(row["jetpack"], row["power_mode"], row["throttled"]) for row in latency] == [
        ("6.2", "25W", False)
    ] * 4

    kept = sshd.files()
    assert {name.split()[0] for name in computed(study(orin))} == {"audit", "verdict"}
    boards.write(sshd.folder / "jetson", {"usr/sbin/nvpmodel": boards.NVPMODEL.format("15W", 0)})
    again = study(orin | {"precisions": ["fp16"]})
    assert {name.split()[0] for name in computed(again)} == {"audit", "benchmark", "verdict"}
    assert sshd.files() == kept


def test_explain_runs_the_shipped_engine_on_the_board(study, tmp_path):
    orin = {"name": "orin", "runtime": "tensorrt", "ssh": "orin", "batch_sizes": [1, 4]}
    run_id = study(orin | {"precisions": ["fp16"]})
    with Machine() as machine:
        found = explain(run_id, machine)
    assert (found.runtime, found.precision, found.method) == ("tensorrt", "fp16", "occlusion")
    (judged,) = rows(f"SELECT device FROM stages WHERE run_id = {run_id} AND kind = 'benchmark'")
    assert found.device == found.maps_device == judged["device"] and found.conditions[0].fp32
    assert found.n_images == found.n_mapped == 18 and len(found.conditions) == 22

    file, made_by = find_file(connect(), str(run_id))
    (tmp_path / "next.yaml").write_text(hardened_study(made_by, file, ["darker"]))
    hardened = load_study(tmp_path / "next.yaml")
    assert [config.train_under for config in hardened.configs] == [["darker"]]
    assert [target.ssh for target in hardened.targets] == ["orin"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        # A label this long is refused without asking any name server.
        ({"HostName": "x" * 70}, "Could not resolve hostname.*Check the name"),
        ({"UserKnownHostsFile": os.devnull}, "does not know the host key.*Run `ssh wrong` once"),
        ({"UserKnownHostsFile": "{}/changed"}, "host key of wrong has changed.*`ssh-keygen -f .* -R "),
        ({"IdentityFile": "{}/stranger"}, "refused your ssh key.*`ssh-copy-id wrong`"),
        ({"Port": "closed"}, "Connection refused.*enable --now ssh"),
    ],
)
def test_a_failed_login_gives_its_cause_and_fix(sshd, options, message):
    options = {
        key: free_port() if key == "Port" else value.format(sshd.folder) for key, value in options.items()
    }
    known = (sshd.folder / "changed").read_text()
    with pytest.raises(StageError, match=message):
        describe_board("onnxruntime", sshd.board("wrong", options=options))
    assert (sshd.folder / "changed").read_text() == known


def test_what_a_board_lacks_comes_with_its_command(sshd, tmp_path):
    with pytest.raises(StageError, match=r"On pi: .*cannot find TensorRT.*sudo apt install nvidia-jetpack"):
        describe_board("tensorrt", "pi")
    with pytest.raises(StageError, match=r"has no python3.*sudo apt install python3"):
        describe_board("onnxruntime", sshd.board("bare", PATH=tmp_path))
    boards.write(
        tmp_path, {"old/sitecustomize.py": "import sys; sys.version_info, sys.version = (3, 8), '3.8.10 x'"}
    )
    with pytest.raises(StageError, match=r"has Python 3\.8\.10, .*flash JetPack 6\.1"):
        describe_board("onnxruntime", sshd.board("old", PYTHONPATH=tmp_path / "old"))
    boards.write(tmp_path, {"trt/tensorrt.py": "__version__ = '10.3.0'"})
    with pytest.raises(StageError, match=r"pycuda must be compiled.*sudo apt install .*build-essential"):
        describe_board(
            "tensorrt", sshd.board("no-nvcc", PYTHONPATH=tmp_path / "trt", PATH=sshd.python / "bin")
        )


def test_a_board_that_restarts_is_waited_for(sshd, graph):
    sshd.stop()
    with pytest.raises(TransientError, match="Cannot reach pi"):
        build(SshRig("onnxruntime", "pi"), graph)
    assert describe_board(
        "onnxruntime", "pi", lambda text: text.startswith("Waiting") and sshd.start()
    ).identity


@pytest.mark.parametrize("loss", ["pulled cable", "killed workstation", "crash", "killed supervisor"])
def test_nothing_is_left_running_or_lying_on_the_board(sshd, graph, monkeypatch, loss):
    monkeypatch.setattr(link, "HEARTBEAT_S", 0.1)
    monkeypatch.setattr(link, "SILENCE_S", 3 if loss == "pulled cable" else 60)
    (sshd.traps / "build").touch()
    rig = SshRig("onnxruntime", "pi")
    with ThreadPoolExecutor(1) as threads:
        building = threads.submit(build, rig, graph)
        supervisor, worker = sorted(held(sshd, "build"), key=lambda process: len(process.cmdline()))
        ssh = rig._link._ssh
        victim, how = {
            "pulled cable": (ssh, signal.SIGSTOP),
            "killed workstation": (ssh, signal.SIGKILL),
            "crash": (worker, signal.SIGSEGV),
            "killed supervisor": (supervisor, signal.SIGKILL),
        }[loss]
        victim.send_signal(how)
        try:
            assert all_gone([supervisor, worker])
        finally:
            ssh.send_signal(signal.SIGCONT)
        error = building.exception()
    assert isinstance(error, StageError if loss == "crash" else TransientError)
    assert ("crashed (Segmentation fault)" if loss == "crash" else "link to pi was lost") in str(error)
    if loss == "killed supervisor":  # As after a power cut, the next login tidies up.
        (left,) = (sshd.kept / "scratch").iterdir()
        os.utime(left, (0, 0))
        assert build(rig, graph).payload == graph.read_bytes()
    assert not list((sshd.kept / "scratch").iterdir())


def test_a_disk_that_takes_no_more_fails_one_attempt(sshd, graph):
    model = tiny_model()
    model.doc_string = "large" * (1 << 20)
    graph.write_bytes(model.SerializeToString())
    with pytest.raises(
        TransientError, match=r"Cannot write to ~/\.edgeproof-board on full: .*disk is not full"
    ):
        build(SshRig("onnxruntime", sshd.board("full", "ulimit -f 4000")), graph)
    assert not list((sshd.kept / "scratch").iterdir())


def test_a_timing_waits_for_the_boards_other_users(sshd, graph, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(sshd.tmp))
    waiting, said = threading.Event(), []
    rig = SshRig("onnxruntime", "pi", log=lambda text: (said.append(text), waiting.set()), alone=True)
    with ThreadPoolExecutor(1) as threads:
        with machine_lock(False, print):  # as a pool's worker on the same board takes it
            building = threads.submit(build, rig, graph)
            assert waiting.wait(420) and not building.done()
        assert building.result().layers
    assert said[0].startswith("This is waiting on pi for other stages to end")


def test_doctor_proves_a_board_and_leaves_a_whole_report(sshd, capsys, monkeypatch):
    monkeypatch.setattr("edgeproof.runtimes.NAMES", ("tensorrt",))
    monkeypatch.setattr("edgeproof.doctor.trial.TOLERANCES", {"fp32": 0.0005, "int8": 0.1})
    boards.write(sshd.folder / "jetson", {"usr/src/tensorrt/bin/trtexec": boards.TRTEXEC.format(50)})
    assert main(["doctor", "--ssh", "orin", "--json"]) == 0
    checks = {check["name"]: check for check in json.loads(capsys.readouterr().out)["checks"]}
    for name in ("ssh", "tensorrt int8", "tensorrt attention fp32", "tensorrt cuda graph"):
        assert checks[name]["status"] == "ok", checks[name]
    assert checks["tensorrt"]["facts"]["identity"]["jetson_linux"] == "36.4.3"
    assert "Engine generation completed" in checks["tensorrt int8"]["facts"]["build_log"]
    assert "trtexec's 50.000 ms" in checks["trtexec"]["detail"]

    assert (
        main(["doctor", "--ssh", sshd.board("locked", options={"IdentityFile": sshd.folder / "stranger"})])
        == 1
    )
    assert "ssh-copy-id locked" in capsys.readouterr().out
    assert main(["doctor", "--ssh", "me@orin; reboot"]) == 2


def test_the_users_own_jump_host_and_interactive_settings_are_served(sshd):
    options = {"ProxyJump": "pi", "RequestTTY": "force", "RemoteCommand": "tmux", "LogLevel": "QUIET"}
    host = sshd.board("behind", options=options)
    assert subprocess.check_output(["ssh", "-G", host], text=True).count("proxyjump pi") == 1
    assert describe_board("onnxruntime", host).state["numpy"].startswith("1.26")
