"""The audit of the objects that belong to no class."""

import pytest

from edgeproof.errors import InputError
from tests.data.images import audited, distinct, encoded, scene, write

KNOWN = distinct(
    *(f"{split}/{name}/{n}.png" for split in ("train", "val", "test") for name in "ab" for n in (0, 1))
)


@pytest.fixture
def data(tmp_path):
    return write(tmp_path / "data", KNOWN)


def others(tmp_path, files=(), count=12):
    names = (f"thing{n % 4}/{n}.png" for n in range(count))
    return write(tmp_path / "other", distinct(*names, first_seed=100) | dict(files))


def parts(result):
    return {sample.path: sample.split for sample in result.unknown}


def test_copies_of_known_images_are_left_out_and_other_copies_stay_together(data, tmp_path):
    twins = {f"twin{n}.jpg": encoded(scene(100 + n), "JPEG") for n in range(8)}
    folder = others(tmp_path, {"A/same.png": 0, "near.jpg": encoded(scene(9), "JPEG"), **twins})
    result = audited(data, unknown=folder)
    assert {one.path for one in result.findings} == {str(folder / "A/same.png"), str(folder / "near.jpg")}
    assert "named like classes: a." in " ".join(result.warnings)
    found = {one.path: (one.split, one.group) for one in result.unknown}
    assert all(found[f"twin{n}.jpg"] == found[f"thing{n % 4}/{n}.png"] for n in range(8))
    assert len({group for _, group in found.values()} - {""}) == 8
    assert result.samples == audited(data).samples


def test_adding_pictures_moves_none_to_the_other_part(data, tmp_path):
    before = parts(audited(data, unknown=others(tmp_path)))
    assert set(before.values()) == {"unknown_val", "unknown_test"}
    assert before.items() < parts(audited(data, unknown=others(tmp_path, count=20))).items()


def test_with_split_by_group_each_folder_stays_in_one_part(tmp_path):
    names = (f"{name}/day{day}/0.png" for name in "ab" for day in range(10))
    result = audited(write(tmp_path / "days", distinct(*names)), unknown=others(tmp_path), split_by="group")
    assert len({(path.split("/")[0], split) for path, split in parts(result).items()}) == 4


def test_an_unreadable_picture_stops_the_audit_unless_it_may_be_skipped(data, tmp_path):
    folder = others(tmp_path, {"broken.jpg": b"no picture"})
    with pytest.raises(InputError, match=r"broken\.jpg"):
        audited(data, unknown=folder)
    assert len(audited(data, unknown=folder, on_unreadable="skip").unknown) == 12


def test_a_folder_that_cannot_serve_is_refused_with_the_cause(data, tmp_path):
    for folder, cause in (
        (tmp_path / "absent", "is not a folder"),
        (write(tmp_path / "empty", {"notes.txt": b""}), "holds no picture"),
        (others(tmp_path, count=1), "at least two pictures"),
        (data / "train/a", "also part of the dataset"),
    ):
        with pytest.raises(InputError, match=cause):
            audited(data, unknown=folder)
