"""Frames of a fixed camera, which all look like copies of one another."""

import os
from collections import defaultdict

import numpy as np
import pytest
from PIL import ExifTags, Image

from edgeproof.data.copies import align
from edgeproof.errors import InputError
from tests.data.images import audited, encoded, scene, splits_of, write

VIEW = np.asarray(scene(0))
NAMES = [f"{label}/{index}.png" for label in ("ok", "bad") for index in range(25)]


def frame(seed):
    return Image.fromarray((VIEW + np.random.default_rng(seed).normal(0, 2, VIEW.shape)).astype(np.uint8))


def frames(root, names=NAMES, first_seed=0):
    return write(root, {name: frame(seed) for seed, name in enumerate(names, first_seed)})


def groups(result):
    found = defaultdict(set)
    for sample in result.samples:
        found[sample.label, sample.group, sample.split].add(int(sample.path.rpartition("/")[2][:-4]))
    assert {split for _, _, split in found} == {"train", "val", "test"}
    return sorted(sorted(members) for (label, _, _), members in found.items() if label == "ok")


def test_without_a_way_to_split_them_they_are_refused_with_no_pair_aligned(tmp_path, monkeypatch):
    monkeypatch.setattr(align, "refine", lambda *_, **__: pytest.fail("aligned"))
    with pytest.raises(InputError, match=r"fixed camera(?s:.*)split_by"):
        audited(frames(tmp_path))
    with pytest.raises(InputError, match="no image has a group"):
        audited(tmp_path, split_by="group")


def test_blocks_by_name_stay_whole_and_keep_their_splits_when_frames_are_added(tmp_path):
    result = audited(frames(tmp_path), split_by="name")
    assert groups(result) == [list(range(start, start + 5)) for start in range(0, 25, 5)]
    assert result.leaks == []
    grown = audited(frames(tmp_path, [f"ok/{index}.png" for index in range(25, 50)], 100), split_by="name")
    assert splits_of(result).items() <= splits_of(grown).items()
    assert not any("more than one split" in warning for warning in grown.warnings)


@pytest.mark.parametrize("clock", ["EXIF", "modification"])
def test_blocks_by_time(tmp_path, clock):
    for seed, name in enumerate(NAMES):
        exif, minute = Image.Exif(), seed % 5
        if clock == "EXIF":
            exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: f"2024:05:01 12:0{minute}:00"}
        write(tmp_path, {name: encoded(frame(seed), "JPEG", exif=exif)})
        os.utime(tmp_path / name, (0, seed if clock == "EXIF" else minute))
    result = audited(tmp_path, split_by="time")
    assert groups(result) == [list(range(start, 25, 5)) for start in range(5)]
    assert f"{clock} times" in result.warnings[0]


def test_groups_come_from_folders_or_by_themselves_from_a_manifest(tmp_path):
    rows = [
        (f"{label}/day{i % 5}/{i}.png", label, f"day{i % 5}") for label in ("ok", "bad") for i in range(25)
    ]
    frames(tmp_path, [path for path, _, _ in rows])
    expected = [list(range(start, 25, 5)) for start in range(5)]
    assert groups(audited(tmp_path, split_by="group")) == expected
    (tmp_path / "list.csv").write_text("\n".join(["path,label,group", *map(",".join, rows)]))
    result = audited(tmp_path / "list.csv")
    assert (groups(result), result.n_leaked) == (expected, 0)
    assert result.warnings[0].endswith("So they are split by group.")
