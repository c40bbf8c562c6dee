"""How classify.py reads and prepares frames in a bundle for an application."""

import itertools
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from edgeproof.images.picture import from_frame
from edgeproof.study.application import as_input
from edgeproof.study.frames import fit


def read_camera() -> Any:
    return json.loads(Path(__file__).with_name("camera.json").read_bytes())


def read(path: str) -> Any:
    """The picture upright and in 8-bit BGR, cut to the region if camera.json has one."""
    camera, flags = read_camera(), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
    frame = cv2.imread(path, flags)
    if frame is None:
        raise OSError("OpenCV cannot read it as a picture")
    if camera["pages"] and len(pages := cv2.imreadmulti(path, flags=flags)[1]) > 1:
        chosen = [pages[number - 1] for number in camera["pages"]]
        frame = chosen[0] if len(chosen) == 1 else np.dstack([page[..., 0] for page in chosen[::-1]])
    return from_frame(frame, camera)


def frames_of(source: str) -> Iterator[tuple[str, Any]]:
    """Those of a picture, a video, or a camera by its number."""
    if Path(source).is_file() and cv2.haveImageReader(source):
        yield source, read(source)
        return
    camera, capture = read_camera(), cv2.VideoCapture(int(source) if source.isdecimal() else source)
    for number in itertools.count():
        grabbed, frame = capture.read()
        if not grabbed:
            break
        yield f"{source}#{number}", from_frame(frame, camera)
    capture.release()
    if not number:
        raise OSError("OpenCV cannot read it as a picture, a video or a camera")


def preprocess(frame: Any, settings: dict[str, Any]) -> Any:
    """A BGR frame as a batch of one. The graph does the normalizing."""
    return as_input(fit(frame, settings)[None], settings["application"])


def save_painted(path: Path, frame: Any, settings: dict[str, Any], paint: Callable[[Any], Any]) -> None:
    """The frame as the model sees it, after `paint` has changed its RGB bytes."""
    path.write_bytes(cv2.imencode(".png", paint(fit(frame, settings)[..., ::-1])[..., ::-1])[1].tobytes())
