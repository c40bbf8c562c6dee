"""Something other than the object that tells the classes apart."""

import io
import json

import numpy as np
import pytest
from PIL import Image, ImageDraw

from edgeproof.cli.app import main
from edgeproof.data.audit.fingerprints import preview
from edgeproof.data.audit.records import DatasetImage
from edgeproof.data.audit.run import audit
from edgeproof.data.audit.shortcuts import find_shortcuts
from edgeproof.study.dataset import Dataset
from tests.data.images import encoded, scene, write

COLOURS = [(190, 60, 60), (70, 190, 70), (70, 70, 190), (200, 190, 60)]


def photograph(rng, label, fills=False):
    """A product in its class's colour, on a blotchy ground, in light that varies. It may fill the picture."""
    ground = rng.normal(120, 8) + rng.normal(0, 3, 3) + rng.normal(0, 20, (6, 6, 1))
    ground += np.subtract(COLOURS[label], 120) * fills
    image = Image.fromarray(ground.clip(0, 255).astype(np.uint8)).resize((64, 64), Image.Resampling.BICUBIC)
    (x, y), radius = rng.uniform(24, 40, 2), rng.uniform(8, 14)
    ImageDraw.Draw(image).ellipse((x - radius, y - radius, x + radius, y + radius), COLOURS[label])
    return image


def drawn_on(box, **how):
    def plant(image):
        ImageDraw.Draw(image).rectangle(box, **how)
        return image

    return plant


PLANTED = {
    "brightness": lambda image: image.point(lambda value: value + 30),
    "colour cast": lambda image: image.convert("RGB", (1.08, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0.92, 0)),
    "image size": lambda image: image.resize((72, 64)),
    "file format": lambda image: Image.open(io.BytesIO(encoded(image, "JPEG"))),
    "border": drawn_on((0, 0, 63, 63), outline="black", width=2),
    "corner mark": drawn_on((56, 2, 60, 6), fill="white"),
}


def shortcuts_of(seed, cue=None, fills=False, size=30):
    """Of 2 to 4 classes. The cue is planted in 19 of 20 images of one class."""
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(count := 2 + seed % 3), size)
    pictures = [photograph(rng, label, fills) for label in labels]
    for at in np.flatnonzero((labels == seed // 3 % count) & (rng.random(len(labels)) < 0.95)) if cue else ():
        pictures[at] = PLANTED[cue](pictures[at])
    images = [
        DatasetImage(str(at), str(labels[at]), "train", "", (), "", str(at), p.size)
        for at, p in enumerate(pictures)
    ]
    previews = np.array([preview(picture) for picture in pictures])
    return {found.cue for found in find_shortcuts(images, previews, [p.format or "PNG" for p in pictures])}


@pytest.mark.parametrize("cue", PLANTED)
def test_a_planted_shortcut_is_named(cue):
    assert sum(cue in shortcuts_of(seed, cue) for seed in range(10)) >= 9


@pytest.mark.parametrize("fills", [False, True])
def test_products_that_differ_in_colour_raise_no_alarm(fills):
    assert sum(bool(shortcuts_of(seed, fills=fills)) for seed in range(20)) <= 1


@pytest.mark.parametrize(
    ("name", "scenes", "alarm"),
    [("{n}", 12, True), ("{n}", 2, False), ("part{part}/{n}", 12, False), ("monday/{n}", 24, True)],
    ids=["many parts", "copies", "small groups", "a large group"],
)
def test_the_exposures_of_one_part_count_once(tmp_path, name, scenes, alarm):
    files = {f"train/ok/{n}.png": scene(n, (64, 64)) for n in range(20)}
    for n in range(max(12, scenes)):
        exposure = scene(100 + n % scenes, (80, 64)).point(lambda value, n=n: value + n // 2)
        files[f"train/bad/{name.format(n=n, part=n % 2)}.png"] = exposure
    for seed, folder in enumerate(("val/ok", "val/bad", "test/ok", "test/bad"), 200):
        files[f"{folder}/{seed}.png"] = seed
    split_by = "group" if "/" in name else "copies"
    found = audit(Dataset(path=write(tmp_path / "data", files), split_by=split_by, min_val_images=0))
    assert [shortcut.cue for shortcut in found.shortcuts] == ["image size"] * alarm


def test_the_audit_names_it_with_pictures_and_the_region_that_it_advises_removes_it(tmp_path, capsys):
    rng = np.random.default_rng(0)
    files = {f"ok/{n}.png": photograph(rng, 0) for n in range(30)}
    files |= {f"bad/{n}.png": PLANTED["corner mark"](photograph(rng, 1)) for n in range(30)}
    command = ["audit", str(write(tmp_path / "data", files)), "--split-by", "name", "--json"]
    assert main([*command, "--html", str(tmp_path / "page.html")]) == 0
    found = json.loads(capsys.readouterr().out)
    [shortcut] = found["shortcuts"]
    assert any('"bad" have a mark in the top right corner' in warning for warning in found["warnings"])
    assert all(f'alt="{path}"' in (tmp_path / "page.html").read_text() for path in shortcut["examples"])
    assert main([*command, "--region", "8,8,48,48"]) == 0
    assert json.loads(capsys.readouterr().out)["shortcuts"] == []
