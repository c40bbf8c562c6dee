"""The steps from a frame to probabilities, and the self-test that checks them, with no study."""

import json
import runpy
import sys

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.special import softmax

from edgeproof.bundle.application import steps
from edgeproof.bundle.contents import manifest_of
from edgeproof.bundle.selftest import selftest_files
from edgeproof.bundle.serving import nvinfer_files
from edgeproof.errors import InputError, StageError
from edgeproof.metrics.rule import DecisionRule
from edgeproof.models.declared import declared_preprocessing
from edgeproof.models.graphs import open_session
from edgeproof.models.wrapping import wrapped
from edgeproof.stats.temperature import fit_temperature
from edgeproof.study.application import as_input
from edgeproof.study.camera import Camera
from tests.bundle.graphs import GREY, VIEW, summing

VIEWS = [
    VIEW,
    GREY,
    *(
        VIEW.model_copy(update=changes)
        for changes in (
            {"channels": "bgr", "centring": "floor"},
            {"crop_mode": "squash"},
            {"crop_mode": "border", "channels": "bgr"},
            {"crop_mode": "border", "resize": 24},
            {"image_size": (20, 32), "resize": (23, 37)},
            {"image_size": (20, 32), "resize": 23},
        )
    ),
]


def runner(model):
    session = open_session(model)
    return lambda images: session.run(None, {"images": images})[0]


@pytest.mark.parametrize("application", ["opencv", "deepstream"])
@pytest.mark.parametrize("plain", VIEWS)
def test_the_readmes_steps_and_the_graph_give_what_was_scored(plain, application, tmp_path):
    view, rng, path = plain.for_application(application), np.random.default_rng(0), tmp_path / "frame.png"
    network, shipped = runner(summing(view)), runner(wrapped(summing(view), view, 1.7))
    for size in [(90, 61), (48, 100), (24, 24), (9, 14), *rng.integers(10, 120, (8, 2))]:
        picture = Image.fromarray(rng.integers(0, 256, (*size, 3), np.uint8))
        picture.save(path)
        names = {"cv2": cv2, "np": np, "path": str(path)}
        exec(steps(view, Camera()), names)
        assert np.array_equal(names["images"], as_input(view.fit(cv2.imread(str(path)))[None], application))
        crops = view.crop(picture)[None]
        expected = softmax(network(view.normalize(crops)) / 1.7, axis=1)
        np.testing.assert_allclose(shipped(view.feed(crops)), expected, atol=1e-6)
        np.testing.assert_allclose(shipped(names["images"]), expected, atol=1e-6)


def test_without_an_application_the_stored_form_has_no_new_key():
    assert "application" not in VIEW.for_application("opencv").for_application(None).model_dump()


def test_nothing_stands_in_for_a_missing_opencv(monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    with pytest.raises(StageError, match=r"pip install opencv-python-headless"):
        VIEW.for_application("opencv").crop(Image.new("RGB", (40, 40)))


def test_a_wrapped_graph_is_not_taken_for_a_plain_model():
    model = wrapped(summing(VIEW), VIEW.for_application("opencv"), 1)
    with pytest.raises(InputError, match="its own normalizing"):
        declared_preprocessing({entry.key: entry.value for entry in model.metadata_props})


def test_the_temperature_undoes_overconfidence_and_stays_modest_on_few_images():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (4000, 10))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    assert fit_temperature(3 * logits, labels) == pytest.approx(3, rel=0.05)
    few = 5 * np.eye(8)
    assert softmax(few / fit_temperature(few, np.arange(8)), axis=1).max() < 0.95
    assert fit_temperature(np.array([]), np.array([], int)) == 1


def test_nvinfer_answers_at_the_threshold_and_keeps_one_label_for_each_class():
    rule = DecisionRule(score="probability", temperature=1, threshold=0.75)
    files = nvinfer_files(VIEW.for_application("deepstream"), ["a;b", "c\nd", "e"], rule)
    assert b"\nsecondary-reinfer-interval=0\n" in files["nvinfer.txt"]
    assert files["nvinfer_labels.txt"] == b"a,b;c d;e\n"
    written = np.float32(files["nvinfer.txt"].decode().rpartition("classifier-threshold=")[2])
    assert np.float32(0.75) > written > 0.7499


@pytest.mark.parametrize("application", [None, "opencv", "deepstream"])
def test_the_selftest_names_each_mistake_and_no_other(application, tmp_path, capsys):
    view = VIEW.for_application(application)
    run = runner(wrapped(summing(view), view, 1) if application else summing(view))
    files = selftest_files(view, Camera(), [], lambda images: run(images)[0])
    settings = {"preprocessing.json": view.model_dump(), "metrics.json": {"precision": "fp32"}}
    files |= {name: json.dumps(value).encode() for name, value in settings.items()}
    (tmp_path / "selftest").mkdir()
    for name, content in (files | {"manifest.json": manifest_of(files)}).items():
        (tmp_path / name).write_bytes(content)
    main = runpy.run_path(str(tmp_path / "selftest.py"))["main"]
    pictures = [Image.open(tmp_path / "selftest" / f"{number}.png").convert("RGB") for number in range(4)]

    def named(change=lambda tensor: tensor, used=view, step=1, raw=False):
        (folder := tmp_path / ("raw" if raw else "saved")).mkdir(exist_ok=True)
        for number, picture in enumerate(pictures):
            tensor = change(used.feed(used.crop(picture)[None, ..., ::step]))
            tensor.tofile(folder / f"{number}.bin") if raw else np.save(folder / f"{number}.npy", tensor)
        status, lines = main([str(folder)]), capsys.readouterr().out.splitlines()
        found = {line[6:].partition(":")[0] for line in lines if line.startswith("Wrong ")}
        assert status == bool(found)
        return found

    def moved(tensor):
        return tensor.transpose((0, 3, 1, 2) if application == "opencv" else (0, 2, 3, 1))

    def scaled(tensor):
        return tensor.astype(np.float32) / 255

    mode = "center" if application == "deepstream" else "squash"
    misframed = view.model_copy(update={"crop_mode": mode, "resize": 24})
    assert named() == named(raw=True) == set()
    assert named(step=-1) == {"channel order"}
    assert named(used=misframed) == {"crop"}
    assert named(scaled) == named(scaled, raw=True) == {"scale"}
    assert named(moved) == named(moved, raw=True) == {"layout"}
    assert named(lambda t: moved(scaled(t)), misframed, -1) == {"layout", "scale", "crop", "channel order"}
    assert named(used=view.model_copy(update={"image_size": 20})) == {"size"}
    assert named(np.zeros_like) == {"pictures"}
    if application != "deepstream":
        assert named(used=VIEW.model_copy(update={"interpolation": "nearest"})) == (
            {"resize"} if application is None else {"layout", "channel order", "scale"}
        )
    if application:
        for number, output in enumerate(np.load(tmp_path / "selftest" / "outputs.npy")):
            np.save(tmp_path / "saved" / f"{number}.out.npy", softmax(output))
        assert named() == {"outputs"}
