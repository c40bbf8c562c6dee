import io
from itertools import product

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageOps
from sklearn.datasets import load_digits, load_sample_image

from edgeproof.data.copies import search, shortlist
from edgeproof.data.copies.between import copies_between
from tests.data.images import audited, encoded, scene, solar_cell, write


def cropped(image, left, top, share=0.85):
    return image.crop(np.round(np.array([left, top, left + share, top + share]) * (image.size * 2)).tolist())


EDITS = {
    "resaved": lambda image: Image.open(io.BytesIO(encoded(image, "JPEG", quality=40))),
    "halved": lambda image: image.reduce(2),
    "squashed": lambda image: image.resize((224, 100)),
    "cropped": lambda image: cropped(image, 0.075, 0.075),
    "corner": lambda image: cropped(image, 0.15, 0),
    "shifted": lambda image: image.rotate(0, translate=(image.width // 14, 0)),
    "letterboxed": lambda image: ImageOps.pad(image, (160, 240), color="grey"),
    "brightened": lambda image: ImageEnhance.Brightness(image).enhance(1.3),
    "tinted": lambda image: ImageOps.colorize(image.convert("L"), "navy", "wheat"),
    "grey": ImageOps.grayscale,
    **{turn.name: lambda image, turn=turn: image.transpose(turn) for turn in Image.Transpose},
    "turned": lambda image: image.rotate(-19, Image.Resampling.BILINEAR),
    "turned whole": lambda image: image.rotate(12, expand=True, fillcolor="white"),
    "turned and trimmed": lambda image: cropped(
        image.rotate(14, Image.Resampling.BILINEAR), 0.12, 0.12, 0.76
    ),
    "everything": lambda image: (
        ImageOps.mirror(cropped(image, 0.02, 0.1)).convert("L").rotate(90, expand=True)
    ),
}


def pairs(root, files, **settings):
    return {(leak.path, leak.match) for leak in audited(write(root, files), val_fraction=0, **settings).leaks}


@pytest.mark.parametrize("index", ["exact", "approximate"])
@pytest.mark.parametrize(("original", "copy"), [("train", "test"), ("test", "train")])
def test_every_edit_is_found_and_nothing_else(tmp_path, monkeypatch, index, original, copy):
    if index == "approximate":
        monkeypatch.setattr(shortlist, "EXACT_UP_TO", 0)
    files = {
        f"{split}/a/{seed}.png": seed
        for split, at in (("train", 100), ("test", 200))
        for seed in range(at, at + 30)
    }
    for seed, (name, edit) in enumerate(EDITS.items()):
        image = scene(seed, (160, 120))
        files |= {f"{original}/a/{name}.png": image, f"{copy}/a/{name}.png": edit(image)}
    assert pairs(tmp_path, files) == {(f"test/a/{name}.png", f"train/a/{name}.png") for name in EDITS}


@pytest.mark.parametrize("photograph", ["china.jpg", "flower.jpg"])
def test_every_edit_of_a_photograph_is_found_when_it_is_the_only_training_image(tmp_path, photograph):
    image = Image.fromarray(load_sample_image(photograph)).reduce(3)
    files = {"train/a/photo.png": image} | {f"test/a/{name}.png": edit(image) for name, edit in EDITS.items()}
    leaked = {path for path, match in pairs(tmp_path, files) if match == "train/a/photo.png"}
    assert leaked == {f"test/a/{name}.png" for name in EDITS}


def test_copies_are_found_between_any_two_splits_and_within_test(tmp_path):
    names = ["train/a/1.png", "val/a/2.png", "train/a/3.png", "test/a/4.png", "train/a/5.png"]
    copies = ["test/a/1.png", "test/a/2.png", "val/a/3.png", "test/a/4b.png", "train/a/5b.png"]
    files = {name: seed for seed, name in enumerate(names)}
    files |= {name: ImageOps.mirror(scene(seed)) for seed, name in enumerate(copies)}
    found = {(leak.path, leak.match): leak.leaked for leak in audited(write(tmp_path, files)).leaks}
    assert found == dict(zip(zip(copies, names, strict=True), (True, True, False, False), strict=False))


def test_a_picture_augmented_many_times_over_is_still_a_leak(tmp_path):
    files = {
        f"train/a/{step}.png": cropped(scene(0, (160, 160)), step / 600, 0.05, 0.9)
        for step in range(0, 60, 2)
    }
    assert pairs(tmp_path, files | {"test/a/0.png": scene(0, (160, 160))})


def test_a_tiny_picture_with_many_copies_is_not_taken_for_a_template(monkeypatch):
    monkeypatch.setattr(search, "TEMPLATE_SHARE", 0.7)  # so that a small gallery stands for a large one
    rng, original = np.random.default_rng(0), np.asarray(scene(0, (32, 32)))
    copies = [Image.fromarray((original + rng.normal(0, 3, (32, 32, 1))).astype(np.uint8)) for _ in range(61)]
    assert copies_between(copies[:1], copies[1:] + [scene(seed, (32, 32)) for seed in range(1, 60)])


def test_copies_that_were_turned_opposite_ways_are_found(tmp_path):
    files = {
        f"{split}/a/{seed}.png": scene(seed, (128, 96)).rotate(
            sign * (8 + 3 * seed), Image.Resampling.BILINEAR
        )
        for split, sign in (("train", 1), ("test", -1))
        for seed in range(5)
    }
    assert pairs(tmp_path, files) == {(f"test/a/{seed}.png", f"train/a/{seed}.png") for seed in range(5)}


def test_tiny_digits_match_only_their_true_copies():
    digits = load_digits()
    images = [
        Image.fromarray((255 - 15 * one).astype(np.uint8)) for one in digits.images[digits.target % 3 == 1]
    ]
    assert copies_between([ImageOps.mirror(images[200]), *images[:150]], images[150:]) == [(0, 50)]


def blank(seed):
    rng = np.random.default_rng(seed)
    ramp = np.linspace(0, 30 * (seed % 2), 96)[:, None, None]
    return Image.fromarray((20 + 3 * seed + ramp + rng.normal(0, seed % 3, (96, 96, 3))).astype(np.uint8))


def plain_shape(seed):
    rng = np.random.default_rng(seed)
    image, (x, y), side = Image.new("RGB", (96, 96), "white"), rng.integers(5, 45, 2), rng.integers(20, 45)
    draw = ImageDraw.Draw(image)
    (draw.ellipse if seed % 2 else draw.rectangle)((x, y, x + side, y + side), (3 * seed, 90, 40))
    return image


def product_on_white(seed):
    image = Image.new("RGB", (128, 128), "white")
    image.paste(scene(seed, (56, 88)), (36, 20))
    return image


def digit(seed):
    digits = load_digits()
    ones = digits.images[digits.target == 1]
    return Image.fromarray((15 * ones[seed]).astype(np.uint8)).resize((32, 32), Image.Resampling.BICUBIC)


@pytest.mark.parametrize(
    ("draw", "n"), [*product((blank, plain_shape, product_on_white), (12, 60)), (digit, 60)]
)
def test_pictures_that_only_look_alike_do_not_match(tmp_path, draw, n):
    files = {f"{'train' if seed % 3 else 'test'}/a/{seed}.png": draw(seed) for seed in range(n)}
    assert pairs(tmp_path, files) == set()


@pytest.mark.parametrize("draw", [plain_shape, product_on_white])
def test_a_true_copy_among_lookalikes_is_found(tmp_path, draw):
    files = {f"train/a/{seed}.png": draw(seed) for seed in range(40)}
    files["test/a/copy.jpg"] = encoded(ImageOps.mirror(draw(7)), "JPEG", quality=85)
    assert pairs(tmp_path, files) == {("test/a/copy.jpg", "train/a/7.png")}


def test_parts_of_one_template_are_no_copies_and_two_shots_of_one_part_are(tmp_path):
    look = {"grain": 0.4, "jitter": 0, "texture": 1.5}
    files = {
        f"{'train' if seed % 4 else 'test'}/a/{seed}.png": solar_cell(seed, **look) for seed in range(60)
    }
    files["test/a/again.png"] = solar_cell(1, shot=1, **look)
    files["test/a/mirror.jpg"] = encoded(ImageOps.mirror(solar_cell(2, **look)), "JPEG", quality=95)
    result = audited(write(tmp_path, files), val_fraction=0)
    assert [leak[:2] for leak in result.leaks] == [
        ("test/a/again.png", "train/a/1.png"),
        ("test/a/mirror.jpg", "train/a/2.png"),
    ]
    assert "look much alike" in result.warnings[0] and result.has_one_layout
