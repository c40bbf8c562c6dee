"""Pictures and datasets for the audit's tests."""

import io
import struct
import zlib
from unittest.mock import patch

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFilter
from scipy.ndimage import gaussian_filter

from edgeproof.data.audit.run import audit
from edgeproof.study.dataset import Dataset


def scene(seed, size=(96, 96)):
    """Overlapping patches of many sizes, which have the statistics of a photograph."""
    rng = np.random.default_rng(seed)
    image = Image.new("RGB", size, "grey")
    draw = ImageDraw.Draw(image)
    for radius in np.geomspace(0.4, 0.03, 90) * max(size):
        x, y = rng.random(2) * size
        shape = draw.ellipse if rng.random() < 0.7 else draw.rectangle
        shape((x - radius, y - radius, x + radius, y + radius), tuple(rng.integers(20, 235, 3).tolist()))
    return image.filter(ImageFilter.GaussianBlur(0.6))


def encoded(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def premultiplied_tiff(frame, *options):
    """RGB and a fourth band, stored as they are, with the tag that says that alpha is premultiplied."""
    tiff = cv2.imencode(".tif", frame[..., [2, 1, 0, 3]], options)[1].tobytes()
    (start,) = struct.unpack_from("<I", tiff, 4)
    (n,) = struct.unpack_from("<H", tiff, start)
    entries = (tiff[at : at + 12] for at in range(start + 2, start + 12 * n, 12))
    tags = {int.from_bytes(entry[:2], "little"): entry for entry in entries}
    tags[338] = struct.pack("<2H2I", 338, 3, 1, 1)
    directory = struct.pack("<H", len(tags)) + b"".join(tags[tag] for tag in sorted(tags)) + bytes(4)
    return tiff[:4] + struct.pack("<I", len(tiff)) + tiff[8:] + directory


def grey_and_alpha_png(frame):
    """With 16 bits, which neither Pillow nor OpenCV writes."""
    header = struct.pack(">2I5B", frame.shape[1], frame.shape[0], 16, 4, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in frame))
    chunks = (b"IHDR" + header, b"IDAT" + rows, b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )


def write(root, files):
    """Each value is bytes, an image, or the seed of a scene. Images are PNG files, whatever their names."""
    for name, content in files.items():
        content = scene(content) if isinstance(content, int) else content
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else encoded(content))
    return root


def distinct(*names, first_seed=0):
    return {name: seed for seed, name in enumerate(names, first_seed)}


def audited(path, **settings):
    """One class will do, so that a test of splits or copies needs no second one."""
    with patch("edgeproof.data.readers.listing.FEWEST_CLASSES", 1):
        return audit(Dataset(path=path, **settings))


def splits_of(result):
    return {sample.path: sample.split for sample in result.samples}


def solar_cell(seed, side=150, texture=4.0, grain=1.5, jitter=1.0, shot=0, bars=3):
    """One template, with the part's own faint texture and marks. Another `shot` has other light and noise."""
    part, camera = np.random.default_rng(seed), np.random.default_rng([seed, shot + 1])
    y, x = (np.indices((side, side)) + part.normal(0, jitter, (2, 1, 1))) / side
    inside = np.minimum(np.minimum(x, 1 - x), np.minimum(y, 1 - y)) - 0.03
    inside = np.minimum(inside, 0.85 - np.abs(x - 0.5) - np.abs(y - 0.5))
    from_bar = np.abs(y * bars % 1 - 0.5) / bars - 0.012
    template = np.clip(np.minimum(inside, from_bar) * side, 0, 1) * (130 + 6 * np.sin(x * 120))
    own = gaussian_filter(part.normal(size=(side, side)), grain)
    marks = Image.new("L", (side, side))
    for _ in range(part.integers(0, 3)):
        start = part.uniform(0.1, 0.9, 2) * side
        ImageDraw.Draw(marks).line([*start, *(start + part.normal(0, side / 8, 2))], 25, 1)
    grey = 25 + template + texture * own / own.std() - np.asarray(marks)
    grey = grey * camera.uniform(0.8, 1.2) + camera.normal(0, 1.5, grey.shape)
    return Image.fromarray(grey.clip(0, 255).astype(np.uint8))
