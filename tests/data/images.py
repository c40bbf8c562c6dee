"""Pictures and datasets for the audit's tests."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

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
    return audit(Dataset(path=path, **settings), least_classes=1)


def splits_of(result):
    return {sample.path: sample.split for sample in result.samples}
