"""Frames of a video as image files. `clip.mp4#12` names frame 12, counted from 0.

A video can be decoded exactly only from its start. So the wanted frames are unpacked in one pass, as PNG
files in the home, and are then read like any other image.
"""

import math
import os
import re
import shutil
from pathlib import Path
from typing import Any

from filelock import FileLock

from edgeproof.errors import InputError
from edgeproof.system import settings
from edgeproof.system.hashing import hash_json

_SUFFIX = r"\.(?:mp4|m4v|mov|avi|mkv|webm|mpe?g|wmv|asf|flv|3gp|ogv|m2?ts|h26[45]|mjpe?g)"
VIDEO_NAME = re.compile(rf"{_SUFFIX}$", re.IGNORECASE)
FRAME_NAME = re.compile(rf"(.*{_SUFFIX})#(\d+)", re.IGNORECASE | re.DOTALL)
SPARE_BYTES = 256 << 20
"""Unpacking stops while the disk still has this much room."""


def frame_numbers(video: Path, every: int | None, most: int) -> range:
    """Every `every`th frame, unpacked. Without `every`, at most `most`. Empty if it is no video."""
    if not video.is_file():
        return range(0)
    folder = _folder(video)
    with FileLock(folder.parent.with_suffix(".lock")):
        if not every:
            known = (folder / "count").exists()
            count = int((folder / "count").read_text()) if known else _unpack(video, folder, None)
            every = max(1, math.ceil(count / most))
        if not (folder / f"every-{every}").exists():
            _unpack(video, folder, every)
        return range(0, int((folder / "count").read_text()), every)


def frame_file(video: Path, number: int) -> Path:
    """Where a frame lies. If `gc` has removed it, or another machine listed it, it is unpacked again."""
    folder = _folder(video)
    file = folder / f"{number}.png"
    if not file.exists():
        with FileLock(folder.parent.with_suffix(".lock")):
            if not file.exists():
                _unpack(video, folder, number or 1 << 62)  # its multiples are wanted too
    return file


def _folder(video: Path) -> Path:
    """Named after the state of the video, so that a changed one is unpacked again."""
    status, unpacked = video.stat(), settings.home() / "unpacked"
    unpacked.mkdir(exist_ok=True)
    place = hash_json(os.fsencode(video.resolve()).hex())[:16]
    return unpacked / place / hash_json([status.st_size, status.st_mtime_ns])[:16]


def _unpack(video: Path, folder: Path, every: int | None) -> int:
    """Gives the number of frames, which a header may state wrongly. Without `every`, it only counts."""
    cv2 = _opencv(video)
    if not folder.exists():
        shutil.rmtree(folder.parent, ignore_errors=True)
        folder.mkdir(parents=True)
    # Through a link, because OpenCV reads `%d` in a name as a pattern, and takes only UTF-8 names.
    link = folder / f"video{video.suffix}"
    link.unlink(missing_ok=True)
    link.symlink_to(video.resolve())
    capture, count = cv2.VideoCapture(str(link)), 0
    try:
        while capture.grab():
            if every and count % every == 0 and not (file := folder / f"{count}.png").exists():
                if shutil.disk_usage(folder).free < SPARE_BYTES:
                    raise InputError(
                        f"The frames of {video} would fill the disk that holds {folder}. Free some space, or "
                        'take fewer frames: --every N, or "every" under "dataset" in the study file.'
                    )
                decoded, frame = capture.retrieve()
                if decoded:  # Otherwise the frame is reported as unreadable, by its name.
                    file.with_suffix(".partial").write_bytes(cv2.imencode(".png", frame)[1].tobytes())
                    file.with_suffix(".partial").replace(file)
            count += 1
    finally:
        capture.release()
        link.unlink()
    (folder / "count").write_text(str(count))
    if every:
        (folder / f"every-{every}").touch()
    return count


def _opencv(video: Path) -> Any:
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # We say ourselves which files cannot be read.
    try:
        import cv2
    except ImportError:
        raise InputError(
            f"{video} is a video, which OpenCV reads. Run `pip install opencv-python-headless` or, on a "
            "Jetson, `sudo apt install python3-opencv`."
        ) from None
    return cv2
