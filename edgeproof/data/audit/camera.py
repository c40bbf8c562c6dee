"""Choosing the dataset's `Camera`: one scale for values of more than 8 bits, and what alpha means."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from edgeproof.data.audit.fingerprints import Fingerprint
from edgeproof.data.readers.listing import naming
from edgeproof.study.camera import FULL_RANGE, Alpha, Camera
from edgeproof.study.dataset import Dataset

BIT_DEPTHS = (8, 10, 12, 14, 16)
NARROW = 0.5
"""Images that span less than this share of their bit depth, as a thermal camera's do, are stretched."""


def choose(dataset: Dataset, training: Sequence[Fingerprint]) -> Camera:
    """What the study sets is kept. The rest is read off these images."""
    return Camera(
        region=dataset.region,
        pages=tuple(dataset.pages),
        levels=dataset.levels or _levels([file for file in training if file.deep]),
        alpha=dataset.alpha or _alpha(Counter(file.alpha for file in training if file.alpha)),
    )


def notes(camera: Camera, files: Mapping[str, Fingerprint]) -> Iterator[str]:
    """What was chosen, and the images that it suits badly."""
    deep = {path: file for path, file in files.items() if file.deep}
    sentences = camera.describe()
    if deep and camera.levels == FULL_RANGE:
        sentences.append("In frames of more than 8 bits, 0 is black and 65,535 is white.")
    if sentences:
        yield f'{" ".join(sentences)} A bundle does the same. The keys under "dataset" can change it.'
    if camera.alpha == "transparency" and (clear := [path for path, file in files.items() if file.alpha]):
        advice = 'If alpha is not transparency, set "alpha: ignore" under "dataset"'
        yield naming(f"{advice}. What is transparent in these images is made white", clear)
    if animated := [path for path, file in files.items() if file.format.startswith("animated")]:
        yield naming("Only the first frame of these animated images is read", animated)
    black, white = camera.levels
    span, advice = white - black, 'If the scale is wrong, set "levels: [BLACK, WHITE]" under "dataset"'
    if flat := [path for path, file in deep.items() if 0 < file.high - file.low < span / 32]:
        yield naming(f"{advice}. These images keep fewer than 8 grey levels", flat)
    if beyond := [path for path, f in deep.items() if max(black - f.low, f.high - white) > span / 4]:
        yield naming(f"{advice}. These images reach far beyond black or white, and are clipped", beyond)
    if camera.region and len(sizes := Counter(file.frame for file in files.values())) > 1:
        [(usual, _)] = sizes.most_common(1)
        odd = (path for path, file in files.items() if file.frame != usual)
        yield naming(f"Most frames are {usual} px, so the region may show something else in these", odd)


def _levels(files: Sequence[Fingerprint]) -> tuple[int, int]:
    if not files:
        return FULL_RANGE
    # One blank or burnt-out frame among hundreds must not decide for all.
    low = int(np.quantile([file.low for file in files], 0.01, method="lower"))
    high = int(np.quantile([file.high for file in files], 0.99, method="higher"))
    white = next(2**bits - 1 for bits in BIT_DEPTHS if high < 2**bits)
    if high - low >= NARROW * white or white == 255:
        return 0, white
    # In round steps, so that a few more images seldom move the scale.
    step = 1 << max(0, (high - low).bit_length() - 4)
    return low // step * step, max((high // step + 1) * step - 1, low + 1)


def _alpha(kinds: Counter[str]) -> Alpha:
    """A wholly clear image would be a white one. Where several are, alpha is padding or a defect's mask."""
    is_data = kinds["band"] > kinds["cut-out"] or kinds["clear"] > kinds.total() / 10
    return "ignore" if is_data else "transparency"
