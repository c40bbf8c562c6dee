"""Reading every listed image, by the `Camera` that suits them: one scale, and one meaning of alpha."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from edgeproof.data.audit.fingerprints import Fingerprint, Fingerprints, Progress
from edgeproof.data.audit.records import DatasetImage, Finding
from edgeproof.data.readers.listing import Entry, Listing, naming, printable
from edgeproof.errors import InputError
from edgeproof.study.camera import FULL_RANGE, Alpha, Camera
from edgeproof.study.dataset import Dataset

BIT_DEPTHS = (8, 10, 12, 14, 16)
NARROW = 0.5
"""Images that span less than this share of their bit depth, as a thermal camera's do, are stretched."""

_SETTING_ADVICE = {
    "cannot hold the region": 'Correct "region" under "dataset" in the study file (--region), or remove '
    "those frames. The region is x, y, width and height.",
    " page": 'Say which to read under "dataset" in the study file (--pages for `edgeproof audit`): '
    '"pages: 1" for the first, or "pages: [1, 2, 3]" for red, green and blue.',
}
"""For undamaged frames that do not fit the settings. Each key is a part of the problem's message."""


def scan(
    listing: Listing, dataset: Dataset, fingerprints: Fingerprints, progress: Progress
) -> dict[str, Fingerprint]:
    """The files show which camera suits them. Those that were read by another are then read again."""
    paths, last = [entry.path for entry in listing.entries], fingerprints.last_camera()
    chosen = Camera(region=dataset.region, pages=tuple(dataset.pages), levels=last.levels, alpha=last.alpha)
    for _ in range(3):  # The levels of premultiplied colours are known only once alpha is settled.
        used, files = chosen, fingerprints.scan(listing.root, paths, chosen, progress)
        chosen = choose_camera(dataset, listing.entries, files)
        if chosen == used:
            break
    return files


def readable(
    root: Path, entries: Sequence[Entry], files: Mapping[str, Fingerprint], dataset: Dataset
) -> tuple[list[DatasetImage], list[Finding]]:
    """The images that can be used, and those that are skipped. Unless the study skips, they are refused."""
    samples = [
        DatasetImage(*entry, file.sha256, file.pixels, (file.width, file.height))
        for entry in entries
        if not (file := files[entry.path]).problem
    ]
    problems = sorted((printable(path), file.problem) for path, file in files.items() if file.problem)
    findings = [Finding(path, "unreadable", problem) for path, problem in problems]
    if findings and (dataset.on_unreadable == "stop" or not samples):
        raise _refusal(root, findings)
    return samples, findings


def _refusal(root: Path, findings: Sequence[Finding]) -> InputError:
    for sign, advice in _SETTING_ADVICE.items():
        if unfit := [finding for finding in findings if sign in finding.detail]:
            others = f" The same goes for {len(unfit) - 1:,} more." * (len(unfit) > 1)
            return InputError(f"{root / unfit[0].path}: {unfit[0].detail}.{others}\n{advice}")
    lines = "".join(f"  {finding.path}: {finding.detail}\n" for finding in findings)
    return InputError(
        f"{len(findings):,} of the images in {root} cannot be read:\n{lines}"
        'Repair or remove them, or set "on_unreadable: skip" under "dataset" in the study file '
        "(--skip-unreadable for `edgeproof audit`)."
    )


def choose_camera(
    dataset: Dataset, images: Sequence[Entry | DatasetImage], files: Mapping[str, Fingerprint]
) -> Camera:
    """What the study sets is kept. The rest is read off the training images or, without any, off all."""
    training = [files[image.path] for image in [i for i in images if i.split == "train"] or images]
    return Camera(
        region=dataset.region,
        pages=tuple(dataset.pages),
        levels=dataset.levels or _levels([file for file in training if file.deep]),
        alpha=dataset.alpha or _alpha(Counter(file.alpha for file in training if file.alpha)),
    )


def camera_notes(camera: Camera, files: Mapping[str, Fingerprint]) -> Iterator[str]:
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
