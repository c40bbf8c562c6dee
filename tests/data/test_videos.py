"""Videos, in a dataset's class folders and from the field."""

import shutil

import cv2
import numpy as np
import pytest

from edgeproof.data.photographs import read_photographs
from edgeproof.errors import InputError
from edgeproof.images.decode import open_image
from tests.data.images import audited, scene, write


def film(path, first_seed, length=7, codec="MJPG"):
    """Each frame is another scene, so only the video can be what keeps them together."""
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*codec), 10, (64, 48))
    for seed in range(first_seed, first_seed + length):
        writer.write(np.ascontiguousarray(np.asarray(scene(seed, (64, 48)))[..., ::-1]))
    writer.release()
    return path


def shows(image, seed):
    return np.abs(np.asarray(image, int) - np.asarray(scene(seed, (64, 48)))).mean() < 15


def test_a_video_in_a_class_folder_is_one_group(tmp_path, home):
    root = write(tmp_path / "data", {"ok/photo.png": 999})
    for number in range(10):
        film(root / ("ok", "bad")[number % 2] / f"{number}.avi", 10 * number)
    film(root / "ok/photo.avi", 500)
    result = audited(root, every=3)
    assert len(result.samples) == 31
    assert len({(sample.path.partition("#")[0], sample.split) for sample in result.samples}) == 11
    assert "30 frames are taken from 10 videos: one in 3" in result.warnings[1]

    shutil.rmtree(home / "unpacked")  # as on another machine
    for item in (item for item in result.manifest("test").images if "#" in item.path):
        video, frame = item.path.rpartition("/")[2].split(".avi#")
        assert shows(open_image(root, item), 10 * int(video) + int(frame))

    write(root, {"bad/cut.mp4": b"\0" * 99})
    with pytest.raises(InputError, match=r"bad/cut\.mp4: not a video"):
        audited(root, every=3)
    assert len(audited(root, every=3, on_unreadable="skip").samples) == 31


def test_a_video_from_the_field_and_one_that_replaces_it(tmp_path):
    video = tmp_path / "line 100%d.mp4"
    for first_seed, every, numbers in ((0, None, range(7)), (50, 4, (0, 4))):
        film(tmp_path / "new.mp4", first_seed, codec="mp4v").replace(video)
        found, _ = read_photographs(video, ["ok", "bad"], lambda *_: None, every)
        assert [item.path for item in found.images] == [f"{video.name}#{number}" for number in numbers]
        assert set(found.groups) == {video.name}
        assert shows(open_image(tmp_path, found.images[-1]), first_seed + numbers[-1])
