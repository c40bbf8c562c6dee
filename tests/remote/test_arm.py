"""The board's side on aarch64, under qemu, with JetPack 6's Python and libraries: `make test-arm`.

The kernels and their rounding are ARM's. The timings say nothing, and there is no GPU.
"""

import csv
import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from edgeproof.cli.app import main
from edgeproof.scheduler.machine import Machine
from tests.remote.sshd import Sshd
from tests.runtimes.support import CHECKOUT, QUICK
from tests.support import rows, run_study, write_study

pytestmark = pytest.mark.arm
ARM = Path(os.environ.get("ENVIRONMENTS", CHECKOUT), ".venv-arm")
CONFIG = {"name": "sure", "epochs": 25, "image_size": 32, "augment": "none", "batch_size": 12}
CPU = {"name": "cpu", "precisions": ["fp32", "int8"], "timing": QUICK, "threads": 1}


@pytest.fixture(scope="module")
def study(tmp_path_factory, shared_dataset):
    """Runs a study in a home from which `ssh arm` reaches the emulated board."""
    assert (ARM / "stamp").exists(), "run tests/arm.sh"
    server = Sshd(tmp_path_factory.mktemp("sshd"), ARM)
    with pytest.MonkeyPatch.context() as patch, Machine() as machine:
        patch.setenv("PATH", f"{server.folder}/bin:{os.environ['PATH']}")
        patch.setenv("EDGEPROOF_HOME", str(server.folder / "workstation"))
        server.board("arm")
        server.start()
        try:
            yield lambda **keys: run_study(
                write_study(server.folder, shared_dataset, configs=[CONFIG], **keys), machine
            )
        finally:
            server.stop()


def test_doctor_sets_the_board_up_and_finds_each_precision_right(study, capsys):
    assert main(["doctor", "--ssh", "arm", "--json"]) == 1
    checks = {check["name"]: check for check in json.loads(capsys.readouterr().out)["checks"]}
    print(*(f"{name}: {check['status']}, {check['detail']}" for name, check in checks.items()), sep="\n")
    assert [name for name, check in checks.items() if check["status"] == "failed"] == ["tensorrt"]
    assert "sudo apt install nvidia-jetpack" in checks["tensorrt"]["detail"]
    assert "JetPack 6.2" in checks["board"]["detail"] and "Python 3.10." in checks["ssh"]["detail"]
    assert checks["onnxruntime"]["facts"]["identity"]["architecture"] == "aarch64"
    assert {checks[f"onnxruntime {precision}"]["status"] for precision in ("fp32", "fp16", "int8")} == {"ok"}
    libraries = checks["system"]["facts"]["libraries"]
    assert libraries["numpy"].startswith("1.26.") and libraries["onnxruntime"].startswith("1.20.")


def test_a_study_predicts_on_arm_what_it_does_here(study):
    run_id = study(targets=[CPU, CPU | {"name": "arm", "ssh": "arm"}])
    answers = {}
    for result in rows(f"SELECT * FROM results WHERE run_id = {run_id}"):
        found = rows(
            f"SELECT path, predicted FROM predictions WHERE evaluation_id = {result['evaluation_id']}"
        )
        answers[result["target"], result["precision"]] = {tuple(row.values()) for row in found}
        assert len(found) == 48 and result["top1"] > 0.5 and result["p99_ms"] > 0
    assert answers["arm", "fp32"] == answers["cpu", "fp32"]
    assert len(answers["arm", "int8"] - answers["cpu", "int8"]) <= 1
    built_for = rows(f"SELECT built_for FROM engines WHERE run_id = {run_id} AND target = 'arm'")
    assert ["architecture=aarch64" in engine["built_for"] for engine in built_for] == [True, True]


@pytest.fixture(scope="module")
def jetson_python(tmp_path_factory):
    """Runs the board's Python, with pip and a place of its own for what pip installs."""
    folder = tmp_path_factory.mktemp("user")
    shutil.copytree(ARM / "bin", folder / "bin")
    shutil.copy(ARM / "pyvenv.cfg", folder)
    (packages := folder / "lib/python3.10/site-packages").mkdir(parents=True)
    (packages / "apt.pth").write_text(f"{ARM}/lib/python3.10/site-packages")
    (packages / "pip").symlink_to(ARM / "conda/lib/python3.10/site-packages/pip")
    variables = {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(ARM / "wheels")}
    variables |= {"PIP_COMPILE": "false", "OMP_NUM_THREADS": "1", "PATH": os.defpath, "HOME": str(folder)}

    def run(*arguments, cwd=None):
        command = [folder / "bin/python3", *arguments]
        done = subprocess.run(command, env=variables, cwd=cwd, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.mark.parametrize("application", [None, "opencv", "deepstream", "triton"])
def test_a_bundle_installs_and_answers_as_its_readme_says(
    study, jetson_python, shared_dataset, tmp_path, application
):
    run_id = study(targets=[CPU | {"precisions": ["int8"]}], application=application)
    bundle = tmp_path / "bundle"
    assert main(["export", str(run_id), "--to", str(bundle)]) == 0
    install = re.findall(
        r"^ +(?:python3 -m )?pip3? install (.*)", (bundle / "README.md").read_text(), re.MULTILINE
    )
    jetson_python("-m", "pip", "install", *shlex.split(install[-1], comments=True), cwd=bundle)
    versions = (
        "import cv2, numpy, PIL, onnxruntime as o; print(numpy.__version__, PIL.__version__, o.__version__)"
    )
    assert re.fullmatch(r"1\.\S+ 9\.0\.1 1\.20\.\d\n", jetson_python("-c", versions))

    with (bundle / "predictions.csv").open() as file:
        scored = {str(shared_dataset / row["path"]): row["predicted"] for row in csv.DictReader(file)}
    lines = jetson_python("classify.py", *scored, cwd=bundle).splitlines()
    assert len(lines) == len(scored) == 48
    assert (
        sum(
            name not in line.removeprefix(path)
            for line, (path, name) in zip(lines, scored.items(), strict=True)
        )
        <= 1
    )
    if application or (bundle / "selftest.py").exists():
        jetson_python("selftest.py", cwd=bundle)
