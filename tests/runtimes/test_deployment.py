"""The Jetson's set-up script, run under a scratch root with its system commands replaced by recorders."""

import os
import shutil
import subprocess

import pytest

from tests.runtimes import boards
from tests.runtimes.support import CHECKOUT

FOLDER = CHECKOUT / "deployments" / "jetson"
RECORDER = '#!/bin/sh\necho "$(basename "$0") $*" >>"$SETUP_ROOT/calls"'
COMMANDS = {
    "path/id": "#!/bin/sh\necho ada",
    "path/sudo": '#!/bin/sh\nexec "$@"',
    # There is no such user to give the files to.
    "path/install": '#!/bin/sh\nfor a; do shift; case $a in -o|ada) ;; *) set -- "$@" "$a";; esac; done\n'
    'exec /usr/bin/install "$@"',
    **dict.fromkeys(("path/apt-get", "path/systemctl", "usr/bin/python3"), RECORDER),
    **dict.fromkeys(("opt/edgeproof/bin/python", "opt/edgeproof/bin/edgeproof"), RECORDER),
    "usr/local/bin/other": "",
}


def set_up(root, *options, failing=None):
    boards.write(root, COMMANDS | ({failing: f"{RECORDER}\nexit 1"} if failing else {}))
    (root / "calls").write_text("")
    environment = {"PATH": f"{root / 'path'}:{os.defpath}", "SETUP_ROOT": str(root)}
    done = subprocess.run([FOLDER / "setup.sh", *options], env=environment, capture_output=True, text=True)
    return done, (root / "calls").read_text()


def test_jetpack_6_gets_the_systems_tensorrt_numpy_1_and_no_torch(tmp_path):
    root = boards.orin_nano(tmp_path / "a board")
    done, calls = set_up(root)
    assert done.returncode == 0, done.stderr
    assert "python3 -m venv --system-site-packages" in calls
    assert "pip install numpy>=1.26,<2 onnxruntime==1.20.1 .[pycuda,s3]" in calls
    assert "apt-get install --yes nvidia-l4t-dla-compiler" in calls and "cudss" not in calls
    assert calls.endswith("edgeproof doctor\n")
    assert "pip install --index-url" not in calls
    assert "enable --now edgeproof-worker@ada" in done.stdout

    settings = root / "etc/edgeproof/worker.env"
    assert settings.stat().st_mode & 0o777 == 0o600
    settings.write_text("mine")
    assert set_up(root)[0].returncode == 0
    assert settings.read_text() == "mine"


@pytest.mark.parametrize(("release", "index"), [(36, "jp6/cu126"), (38, "cu130"), (39, "cu132")])
def test_the_boards_own_torch_comes_before_timm(tmp_path, release, index):
    boards.write(tmp_path, {"etc/nv_tegra_release": f"# R{release} (release), REVISION: 4.0, GCID: 1"})
    done, calls = set_up(tmp_path, "--torch")
    assert done.returncode == 0, done.stderr
    assert calls.index(f"{index} torch") < calls.index(" timm ") < calls.index("cuda.is_available")
    assert ("cudss" in calls, "dla-compiler" in calls) == (release == 36,) * 2
    assert "numpy>=1.26,<2 timm" in calls


def test_a_failing_doctor_still_ends_with_the_next_step(tmp_path):
    done, _ = set_up(boards.orin_nano(tmp_path), failing="opt/edgeproof/bin/edgeproof")
    assert done.returncode == 1 and "enable --now" in done.stdout


@pytest.mark.parametrize(
    ("release", "message"),
    [
        (None, "no Jetson"),
        ("R35 (release), REVISION: 6.1", "JetPack 6.1"),
        ("R36 (release), REVISION: 3.0", "36.3"),
    ],
)
def test_another_machine_is_refused_before_anything_is_installed(tmp_path, release, message):
    boards.write(tmp_path, {"etc/nv_tegra_release": f"# {release}, GCID: 1"} if release else {})
    done, calls = set_up(tmp_path)
    assert (done.returncode, calls) == (2, "")
    assert message in done.stderr


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
def test_systemd_accepts_the_unit(tmp_path):
    unit = tmp_path / "edgeproof-worker@ada.service"
    text = (FOLDER / "edgeproof-worker@.service").read_text()
    unit.write_text(text.replace("/opt/edgeproof/bin/edgeproof", shutil.which("true")))
    verified = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert verified.returncode == 0
    assert unit.name not in verified.stderr
