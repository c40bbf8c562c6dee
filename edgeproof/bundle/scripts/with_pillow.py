"""How classify.py reads and prepares pictures in a bundle for no application."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from PIL import Image

from edgeproof.images.picture import read_picture
from edgeproof.study.pixels import crop, normalize


def read(path: str) -> Any:
    """The picture upright and in 8-bit RGB, cut to the region if camera.json has one."""
    camera = json.loads(Path(__file__).with_name("camera.json").read_bytes())
    return read_picture(Path(path).read_bytes(), camera)


def frames_of(source: str) -> Iterator[tuple[str, Any]]:
    yield source, read(source)


def preprocess(image: Any, settings: dict[str, Any]) -> Any:
    """A picture as a batch of one. Another library's resizing gives other pixels and answers."""
    return normalize(crop(image, settings)[None], settings)


def save_painted(path: Path, image: Any, settings: dict[str, Any], paint: Callable[[Any], Any]) -> None:
    """The picture as the model sees it, after `paint` has changed its RGB bytes."""
    Image.fromarray(paint(crop(image, settings))).save(path)
