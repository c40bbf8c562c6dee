"""A bundle's self-test: pictures, the tensors and outputs that they must give, and the script that checks."""

import io
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from edgeproof.bundle.scripts import standalone
from edgeproof.study.camera import Camera
from edgeproof.study.pixels import sides
from edgeproof.study.preprocessing import Preprocessing

PICTURES = 4
PHOTOGRAPHS = PICTURES - 1  # One is always drawn: grey or square photographs would hide some mistakes.
LONGEST_SIDE = 640


def selftest_files(
    view: Preprocessing, camera: Camera, photographs: Sequence[Image.Image], run: Callable[[Any], Any]
) -> dict[str, bytes]:
    """`photographs` are already cut to the camera's region. `run` gives the outputs for a batch of one."""
    pictures = [_reduced(photograph) for photograph in photographs]
    pictures += [_drawn(view, seed) for seed in range(len(pictures), PICTURES)]
    frames = pictures
    if camera.region:  # The program under test must cut it out, so each picture lies in a larger frame.
        x, y, width, height = camera.region
        pictures = [picture.resize((width, height)) for picture in pictures]
        size = x + width + width // 2, y + height + height // 2
        frames = [
            _drawn(view, PICTURES + seed).resize(size, Image.Resampling.NEAREST) for seed in range(PICTURES)
        ]
        for frame, picture in zip(frames, pictures, strict=True):
            frame.paste(picture, (x, y))

    def tensors(used: Preprocessing, images: Sequence[Image.Image] = pictures) -> Any:
        if used.application:  # in colour even for a grey model, as the application hands them over
            used = used.model_copy(update={"channels": "rgb"}) if used.channels == "grey" else used
        return used.feed(np.stack([used.crop(image) for image in images]))[:, None]

    right = tensors(view)
    framings = {
        mode: tensors(view.model_copy(update={"crop_mode": mode, "resize": view.image_size}))
        for mode in ("squash", "center", "border")
    } | {"frame": tensors(view, frames)}
    wrong = {mode: found for mode, found in framings.items() if not np.array_equal(found, right)}
    files = {
        "selftest.py": standalone("selftest.py").encode(),
        "selftest/outputs.npy": _saved(np.save, np.stack([run(tensor) for tensor in right])),
        "selftest/framings.npz": _saved(np.savez_compressed, **wrong),
    }
    for number, frame in enumerate(frames):
        files[f"selftest/{number}.png"] = _saved(frame.save, "PNG")
        files[f"selftest/{number}.npy"] = _saved(np.save, right[number])
    return files


def _reduced(photograph: Image.Image) -> Image.Image:
    copy = Image.fromarray(np.asarray(photograph))  # the pixels alone, without the camera's metadata
    copy.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    return copy


def _drawn(view: Preprocessing, seed: int) -> Image.Image:
    """Larger than the input and of another shape, with unrelated channels, so that every mistake shows."""
    rng, (height, width) = np.random.default_rng(seed), sides(view.resize)
    across, down = (2.3, 1.5) if seed % 2 else (1.5, 2.3)
    size = round(across * width), round(down * height)
    coarse = Image.fromarray(rng.integers(0, 256, (6, 6, 3), np.uint8))
    picture = coarse.resize(size, Image.Resampling.BILINEAR)
    pen = ImageDraw.Draw(picture)
    for _ in range(30):
        corner, extent = rng.uniform(0, size), rng.uniform(0.05, 0.3) * min(size)
        fill, outline = (tuple(colour) for colour in rng.integers(0, 256, (2, 3)).tolist())
        pen.ellipse([*corner, *(corner + extent)], fill, outline)
    return picture


def _saved(save: Callable[..., Any], *arguments: Any, **named: Any) -> bytes:
    save(file := io.BytesIO(), *arguments, **named)
    return file.getvalue()
