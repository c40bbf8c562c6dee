"""A bundle is whole or is refused, and `export` loses nothing. The runs are those of a released home."""

import errno
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile

import numpy as np
import onnx
import pytest
from PIL import Image

from edgeproof.api import export as exporting
from edgeproof.bundle.contents import manifest_of, refuse_leftovers
from edgeproof.bundle.loading import Bundle
from edgeproof.bundle.manifest import read_manifest
from edgeproof.bundle.privacy import without_hosts, without_paths
from edgeproof.cli.app import main
from edgeproof.db.connect import connect
from edgeproof.errors import InputError
from edgeproof.production.files import find_file
from tests.released.test_released import BUSY, open_home
from tests.runtimes.support import fixed_batch
from tests.support import picture

WRITES = ("open", "os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.link", "os.chmod", "ctypes.dlsym")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """With today's bundles of runs 1 and 4, and the earlier release's as `plain` and `opencv`."""
    folder = tmp_path_factory.mktemp("bundles")
    open_home(BUSY, folder / "home")
    with tarfile.open(BUSY / "bundles.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EDGEPROOF_HOME", str(folder / "home"))
        for run in "14":
            exporting.export(run, folder / run)
        yield folder


@pytest.fixture
def bundle(made, tmp_path):
    return shutil.copytree(made / "1", tmp_path / "bundle")


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def script(path, *arguments):
    return subprocess.run([sys.executable, path, *arguments], capture_output=True, text=True, check=False)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("fault", ["kill", "full disk"])
def test_export_stopped_at_each_write_leaves_a_bundle_that_passes_its_selftest(
    made, bundle, monkeypatch, fault
):
    replace_folder, whole, left = exporting.replace_folder, [contents(made / run) for run in "14"], []

    def stop_at(number):
        count = itertools.count()

        def hook(event, arguments):
            is_write = event in WRITES and (event != "open" or arguments[2] & os.O_CREAT)
            if is_write and next(count) == number:
                if fault == "kill":
                    os.kill(os.getpid(), signal.SIGKILL)
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        sys.addaudithook(hook)
        return count

    def at_each_write(*arguments):
        for number in itertools.count():
            shutil.rmtree(bundle.parent)
            shutil.copytree(made / "1", bundle)
            if (child := os.fork()) == 0:
                count = stop_at(number)
                try:
                    replace_folder(*arguments)
                finally:
                    os._exit(int(next(count) > number))
            is_finished = os.waitpid(child, 0)[1] == 0
            left.append(whole.index(contents(bundle)))
            if is_finished:
                return

    monkeypatch.setattr(exporting, "replace_folder", at_each_write)
    exporting.export("4", bundle)
    assert left.count(0) > len(whole[1]) and left[-1] == 1
    # Each was the old bundle or the new one, byte for byte.
    assert "Passed" in script((made / "1" if fault == "kill" else bundle) / "selftest.py").stdout


@pytest.mark.parametrize("source", ["1", "plain", "opencv"])
def test_only_what_export_wrote_and_nobody_edited_is_replaced(made, tmp_path, capsys, source):
    folder = shutil.copytree(made / source, tmp_path / "bundle")
    ours = (folder / "classify.py").read_bytes()
    (folder / "classify.py").write_bytes(ours + b"# mine\n")
    for name in ("weights.safetensors", "nvinfer.txt"):
        (folder / name).write_text("mine")
        os.utime(folder / name, (2**32, 2**32))  # long after the export
    before = contents(folder)
    assert main(["export", "4", "--to", str(folder)]) == 2 and contents(folder) == before
    assert "classify.py" in capsys.readouterr().err
    (folder / "classify.py").write_bytes(ours)
    assert main(["export", "4", "--to", str(folder)]) == 0
    assert {name.name for name, _ in contents(folder).items() - contents(made / "4").items()} == {
        "weights.safetensors",
        "nvinfer.txt",
    }


@pytest.mark.parametrize("name", ["local.engine", "model.engine", "model_repository/classifier/2/model.plan"])
def test_an_engine_built_from_the_old_model_is_not_left_to_run_in_place_of_the_new(bundle, name):
    (bundle / name).parent.mkdir(parents=True, exist_ok=True)
    (bundle / name).write_bytes(b"built on the device")
    files = {str(path): content for path, content in contents(bundle).items()}
    refuse_leftovers(bundle, files)  # For the same model, it may stay.
    with pytest.raises(InputError, match=f"used with this one: {name}\\."):
        exporting.export("4", bundle)
    assert (bundle / "model.onnx").read_bytes() == files["model.onnx"]


def test_the_rule_of_another_model_is_never_applied(tmp_path):
    """As when a bundle without a rule is copied over one that has one."""
    files = {"model.onnx": b"graph"}
    for name, content in (files | {"manifest.json": manifest_of(files), "threshold.json": b"{}"}).items():
        (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=r"threshold\.json was made for another model"):
        read_manifest(tmp_path)
    with pytest.raises(InputError, match=r"used with this one: threshold\.json"):
        refuse_leftovers(tmp_path, files)


def test_a_bundle_opens_from_the_users_folder_and_refuses_an_unknown_channel_order(bundle, monkeypatch):
    monkeypatch.setenv("HOME", str(bundle.parent))
    with pytest.raises(InputError, match='Write "rgb" or "bgr"'):
        Bundle("~/bundle").predict(np.asarray(picture(0, 0)), "BGR")


def zero_weights(file):
    content = file.read_bytes()
    start = len(content) * 2 // 3
    file.write_bytes(content[:start] + bytes(20_000) + content[start + 20_000 :])


DAMAGE = {
    "model.onnx": zero_weights,
    "predictions.csv": lambda file: file.write_text("".join(file.read_text().splitlines(True)[:30])),
    "labels.txt": lambda file: file.write_text("".join(file.read_text().splitlines(True)[::-1])),
    "preprocessing.json": lambda file: file.unlink(),
}


@pytest.mark.parametrize("source", ["1", "plain"])
@pytest.mark.parametrize("name", DAMAGE)
def test_score_refuses_a_damaged_bundle_of_either_format(made, tmp_path, source, name):
    folder = shutil.copytree(made / source, tmp_path / "bundle")
    assert find_file(connect(), str(folder))[0].sha256 == find_file(connect(), "1")[0].sha256
    DAMAGE[name](folder / name)
    with pytest.raises(InputError, match="not a whole bundle"):
        find_file(connect(), str(folder))


def test_the_scripts_refuse_a_changed_bundle_and_a_newer_format(bundle):
    DAMAGE["labels.txt"](bundle / "labels.txt")
    for arguments in (["selftest.py"], ["classify.py", bundle / "selftest/0.png"]):
        done = script(bundle / arguments[0], *arguments[1:])
        assert done.returncode == 1 and "labels.txt has changed" in done.stdout + done.stderr
    (bundle / "manifest.json").write_text('{"format": 99, "files": {}}')
    with pytest.raises(InputError, match="format 99"):
        Bundle(bundle)
    (bundle / "manifest.json").unlink()
    with pytest.raises(InputError, match=r"manifest\.json is missing"):
        Bundle(bundle)


def test_a_whole_frame_given_to_a_model_of_crops_gets_a_warning(bundle, tmp_path):
    picture(0, 0).save(tmp_path / "crop.png")
    picture(0, 0).resize((1920, 1080)).save(tmp_path / "frame.png")
    done = script(bundle / "classify.py", tmp_path / "crop.png", tmp_path / "frame.png")
    assert "frame.png: A frame of 1920 x 1080 px is unlike" in done.stderr and "crop.png" not in done.stderr
    with pytest.warns(UserWarning, match="1920 x 1080"):
        Bundle(bundle).predict(tmp_path / "frame.png")


@pytest.mark.parametrize("source", ["1", "4", "plain", "opencv"])
def test_a_loaded_bundle_repeats_the_stored_predictions_from_any_form_of_frame(made, tmp_path, source):
    loaded = Bundle(made / source)
    for row in loaded.table("predictions.csv")[::9]:
        image = picture(loaded.classes.index(row["label"]), 200_000 + int(row["path"].split("/")[-1][:-4]))
        image.save(tmp_path / "frame.png")
        array = np.asarray(image)[..., :: -1 if loaded.preprocessing.application else 1]
        for frame in (tmp_path / "frame.png", Image.open(tmp_path / "frame.png"), image, array):
            found = loaded.predict(frame)
            assert (found.label, found.decision) == (row["predicted"], row.get("decision", "answer"))
            if not loaded.rule:  # A rule has a temperature of its own.
                assert found.confidence == pytest.approx(float(row["confidence"]), abs=0.05)
    with pytest.raises(InputError, match="uint8"):
        loaded.predict(array / 255)


def test_a_bundle_names_no_folder_and_no_machine(bundle):
    assert json.loads((bundle / "protocol.json").read_text())["dataset"]["path"].count("/") == 1
    study = {
        "path": "/my data/shelf",
        "ssh": "me@orin",
        "models": ["onnx:/a/b.onnx", "hf:org/net", "https://a/b"],
    }
    assert without_paths(study) == {
        "path": "./shelf",
        "ssh": None,
        "models": ["onnx:./b.onnx", *study["models"][1:]],
    }
    assert without_paths(limits := {"classes": {"pool": {"recall": 0.9}}}) == limits
    failure = without_paths("build net/a/seed0 failed: me@orin cannot read /home/me/x.plan")
    assert without_hosts(failure, ["me@orin"]) == "build net/a/seed0 failed: the machine cannot read ./x.plan"


def test_trtexec_is_given_no_shapes_for_a_graph_whose_batch_is_fixed(made, tmp_path, monkeypatch):
    exporting.export("1", tmp_path / "free", runtime="tensorrt", precision="fp32")
    load = onnx.load_from_string
    monkeypatch.setattr(onnx, "load_from_string", lambda content: fixed_batch(load(content)))
    exporting.export("1", tmp_path / "fixed", runtime="tensorrt", precision="fp32")
    free, fixed = ((tmp_path / name / "README.md").read_text() for name in ("free", "fixed"))
    assert "--shapes=images:1x3x32x32" in free
    assert "trtexec --onnx=model.onnx" in fixed and "--shapes" not in fixed
