"""Masks are never photographs or a class, and each image can find its own."""

import numpy as np
import pytest
from PIL import Image, ImageFilter, ImageOps

from edgeproof.data.readers import list_dataset, outline
from edgeproof.data.readers.masks import Masks
from edgeproof.errors import InputError
from edgeproof.images.manifest import Item
from edgeproof.study.dataset import Dataset
from tests.data.images import audited, encoded, scene, write

PHOTOS = {
    (label, f"{n:03}"): scene(seed * 9 + n, (48, 40))
    for seed, label in enumerate(("crack", "ok"))
    for n in range(6)
}


def mask(number, value=255):
    image = Image.new("L", (48, 40))
    image.paste(value, (left := 5 + 4 * int(number), 10, left + 6, 20))
    return image


def dataset(root, photo_name, mask_name, save=encoded):
    """Only the cracks have masks. The good parts have the same numbers."""
    files = {photo_name.format(*key): photo for key, photo in PHOTOS.items()}
    return write(
        root, files | {mask_name.format(*key): save(mask(key[1])) for key in PHOTOS if key[0] == "crack"}
    )


@pytest.mark.parametrize(
    ("photo_name", "mask_name", "save", "offered"),
    [
        ("{}/{}.jpg", "{}/{}.png", encoded, ""),
        ("{}/Imgs/{}.jpg", "{}/Imgs/{}.png", lambda m: encoded(m.filter(ImageFilter.GaussianBlur(0.6))), ""),
        ("{}/{}.png", "{}/{}_GT.png", lambda m: encoded(m.point(lambda value: value // 255)), ""),
        ("{}/{}.jpg", "{}/mask_{}.jpg", lambda m: encoded(m, "JPEG"), ""),
        ("{}/{}.png", "ground_truth/{}/{}_mask.png", encoded, "/ground_truth"),
        ("Images/{}/{}.jpg", "Masks/{}/{}.png", lambda m: encoded(m.convert("P")), "/Masks"),
        ("{}/{}.png", "{}/{}-defect.png", encoded, ""),
        ("{}/{}.jpg", "{}/{}.jpg.png", lambda m: encoded(ImageOps.colorize(m, "indigo", "yellow")), ""),
        ("{}/{}.jpg", "{}/{}.png", lambda m: encoded(Image.merge("LA", [m.point(lambda _: 255), m])), ""),
        ("train/{}/{}.jpg", "meta/v2/pixels/{}/{}.png", encoded, ""),
        ("{}/{}.png", "{}/Label/{}_label.bmp", lambda m: encoded(m.convert("1"), "BMP"), ""),
        (
            "train/{}/images/{}.png",
            "train/{}/extra/seg masks/{}.png",
            encoded,
            "",
        ),
    ],
)
def test_masks_are_left_out_and_the_folder_that_is_offered_gives_each_image_its_own(
    tmp_path, photo_name, mask_name, save, offered
):
    root = dataset(tmp_path, photo_name, mask_name, save)
    listing = list_dataset(Dataset(path=root))
    assert {entry[:2] for entry in listing.entries} == {(photo_name.format(*key), key[0]) for key in PHOTOS}
    assert f'"masks: {root}{offered}"' in listing.warnings[1]

    result = audited(root, masks=f"{root}{offered}", region=(4, 8, 40, 24))
    assert any(warning.startswith("6 of the 12 images have a mask") for warning in result.warnings)
    masks = Masks(root / offered[1:], root)
    for item in result.manifest("train").images:
        if item.label == "ok":
            assert masks.of(item) is None
        else:
            expected = np.asarray(mask(item.path[-7:-4]).crop((4, 8, 44, 32))) > 0
            assert (masks.of(item) != expected).mean() < 0.04 and masks.of(item)[expected].all()


@pytest.mark.parametrize(
    ("photo_name", "mask_name", "change"),
    [
        ("{}/{}_rgb.png", "{}/{}_bin.png", lambda m: m.reduce(2)),
        ("{}/{}.png", "{}/{}_mask.png", lambda m: m.filter(ImageFilter.GaussianBlur(2))),
        ("{}/{}.png", "{}/GroundTruthImages/{}.png", ImageOps.invert),
    ],
)
def test_masks_of_another_size_or_tone_are_left_out(tmp_path, photo_name, mask_name, change):
    listing = list_dataset(Dataset(path=dataset(tmp_path, photo_name, mask_name, change)))
    assert {entry.path for entry in listing.entries} == {photo_name.format(*key) for key in PHOTOS}


@pytest.mark.parametrize(
    ("ground", "mark", "kind"),
    [
        ("black", "white", "PNG"),
        ("white", "black", "PNG"),
        ("white", "black", "JPEG"),
        ("white", "red", "PNG"),
        ("white", "grey", "PNG"),
        ("#010101", "black", "PNG"),
    ],
)
def test_the_ground_is_never_taken_for_the_defect(tmp_path, ground, mark, kind):
    drawn = {number: mask(number) for label, number in PHOTOS if label == "crack"}
    first, *_ = drawn
    drawn[first] = ImageOps.invert(drawn[first])  # a defect that covers nearly all of its picture
    files = {"photos/{}/{}.png".format(*key): photo for key, photo in PHOTOS.items()}
    for label, number in PHOTOS:
        marked = drawn[number] if label == "crack" else Image.new("L", (48, 40))
        files[f"masks/{label}/{number}.png"] = encoded(ImageOps.colorize(marked, ground, mark), kind)
    root = write(tmp_path, files)

    masks = Masks(root / "masks", root / "photos")
    for label, number in PHOTOS:
        found = masks.of(Item(path=f"{label}/{number}.png", label=label, sha256="0" * 64))
        np.testing.assert_array_equal(found, np.asarray(drawn[number]) * (label == "crack") > 0)


def test_photographs_of_masks_and_drawings_are_classes(tmp_path):
    faces = {f"{label}/{label}_{n}.png": scene(n) for label in ("mask", "no_mask") for n in range(6)}
    assert outline(Dataset(path=write(tmp_path / "faces", faces))).counts == {"train": 12}
    drawings = {f"{label}/{n}.png": mask(n) for label in ("bar", "dot") for n in range(6)}
    assert outline(Dataset(path=write(tmp_path / "drawings", drawings))).counts == {"train": 12}


def test_a_segmentation_dataset_has_no_classes_until_a_manifest_gives_them(tmp_path):
    names = [f"train/images/{label}{number}.png" for label, number in PHOTOS]
    masks = {name.replace("images", "masks"): mask(1) for name in names}
    write(tmp_path, dict(zip(names, PHOTOS.values(), strict=True)) | masks)
    with pytest.raises(InputError, match=r"no class folders(?s:.*)Masks are not a class"):
        outline(Dataset(path=tmp_path))
    rows = [f"{name},{name[13:-7]}" for name in names] + [f"{name},{name[12:-7]}" for name in masks]
    (tmp_path / "all.csv").write_text("\n".join(["path,label", *rows]))
    assert {entry.path for entry in list_dataset(Dataset(path=tmp_path / "all.csv")).entries} == set(names)


def test_a_folder_that_only_looks_like_masks_is_asked_about(tmp_path):
    root = dataset(tmp_path, "{}/{}.jpg", "out/{1}.png")
    with pytest.raises(InputError, match="out look like masks"):
        outline(Dataset(path=root))
    assert outline(Dataset(path=root, labels_from="folders")).classes == ["crack", "ok", "out"]
    (root / "out").rename(root / "masks")
    assert outline(Dataset(path=root)).classes == ["crack", "ok"]


def test_masks_that_fit_no_image_are_refused(tmp_path):
    root = dataset(tmp_path / "data", "{}/{}.jpg", "../masks/{}/x{}.png")
    with pytest.raises(InputError, match="is named as an image is"):
        audited(root, masks=tmp_path / "masks")
    (tmp_path / "masks/crack/x000.png").rename(tmp_path / "masks/crack/000_mask.png")
    assert audited(root, masks=tmp_path / "masks").warnings[0].startswith("1 of the 12")
