"""How many copies the audit finds, and how fast, beside imagehash's pHash.

python benchmarks/leaks.py known DATA PAIRS.csv   a dataset whose copies are listed (test,train,kind)
python benchmarks/leaks.py planted DATA           edited copies of training images, planted in test/
python benchmarks/leaks.py speed DATA             a first audit, a repeat, and pHash on the same files
python benchmarks/leaks.py scale DATA             the same audit on ten times the images
python benchmarks/leaks.py frames IMAGE           noisy frames of one picture, as from a fixed camera
python benchmarks/leaks.py lookalikes             drawn solar cells: one template, and faint textures

DATA has train/ and test/ class folders of JPEG files, and is never changed.
"""

import csv
import io
import math
import os
import random
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import imagehash
import numpy as np
from cyclopts import App
from PIL import Image, ImageEnhance, ImageOps

from edgeproof.data.audit.run import audit
from edgeproof.images import decode
from edgeproof.study.dataset import Dataset

app = App(help=__doc__, help_format="plaintext")
rng = random.Random(0)

Pairs = set[tuple[str, str]]


def jpeg(image: Image.Image, quality: int) -> Image.Image:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=quality)
    return Image.open(file)


def crop(image: Image.Image, share: float) -> Image.Image:
    width, height = round(share * image.width), round(share * image.height)
    left, top = rng.randint(0, image.width - width), rng.randint(0, image.height - height)
    return image.crop((left, top, left + width, top + height))


def turned(image: Image.Image, cropped: bool = False, **options) -> Image.Image:
    """By 5 to 20 degrees, either way. `cropped` cuts the empty corners off a square image."""
    degrees = rng.uniform(5, 20)
    image = image.rotate(rng.choice((-1, 1)) * degrees, Image.Resampling.BILINEAR, **options)
    share = 1 / (math.cos(math.radians(degrees)) + math.sin(math.radians(degrees)))
    return ImageOps.crop(image, round(image.width * (1 - share) / 2)) if cropped else image


EDITS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "JPEG quality 40": lambda image: jpeg(image, 40),
    "half size": lambda image: image.resize((image.width // 2, image.height // 2)),
    "crop to 85%": lambda image: crop(image, 0.85),
    "brightness": lambda image: ImageEnhance.Brightness(image).enhance(rng.choice((0.6, 1.4))),
    "grey": ImageOps.grayscale,
    "mirror": ImageOps.mirror,
    "quarter turn": lambda image: image.rotate(90, expand=True),
}
HARDER_EDITS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "red and blue swapped": lambda image: Image.merge("RGB", image.split()[::-1]),
    "crop, mirror, half size, JPEG": lambda image: jpeg(ImageOps.mirror(crop(image, 0.9)).reduce(2), 50),
    "crop to 4:3": lambda image: ImageOps.fit(image, (image.width, image.width * 3 // 4)),
    "crop to 75%": lambda image: crop(image, 0.75),
    "shift by 8%": lambda image: image.rotate(0, translate=(image.width // 12, -image.height // 12)),
    "letterbox": lambda image: ImageOps.pad(image, (image.width, image.width * 3 // 2)),
    "turn by 5 degrees": lambda image: image.rotate(5, Image.Resampling.BILINEAR),
    "turn by 15 degrees": lambda image: image.rotate(15, Image.Resampling.BILINEAR),
    "turn by 20 degrees": lambda image: image.rotate(-20, Image.Resampling.BILINEAR),
    "turn, on a larger white canvas": lambda image: turned(image, expand=True, fillcolor="white"),
    "turn, with the corners cut off": lambda image: turned(image, cropped=True),
}


@app.command
def known(data: Path, pairs: Path) -> None:
    with pairs.open(encoding="utf-8") as file:
        twins = {row["test"] for row in csv.DictReader(file) if row["kind"] == "near-duplicate"}
    n_test = len(images(data / "test"))
    with scratch():
        leaks = [leak for leak in audit(Dataset(path=data)).leaks if leak.split == "test"]
    print(f"{'search':24}{'found':>8}{'flagged':>9}{'across classes':>16}")
    for name, found in {
        "edgeproof": {(leak.path, leak.match) for leak in leaks if leak.leaked},
        "  with those within test": {(leak.path, leak.match) for leak in leaks},
        **phash_pairs(data),
    }.items():
        flagged = {path for path, _ in found}
        across = sum(Path(path).parent.name != Path(match).parent.name for path, match in found)
        print(f"{name:24}{len(flagged & twins) / len(twins):8.1%}{len(flagged) / n_test:9.2%}", end="")
        print(f"{across / max(1, len(found)):16.1%}")


@app.command
def planted(data: Path, each: int = 80) -> None:
    with scratch() as folder:
        root = Path(shutil.copytree(data, folder / "data"))
        originals = iter(rng.sample(images(root / "train"), each * len(EDITS | HARDER_EDITS)))
        truth: dict[str, Pairs] = {name: set() for name in EDITS | HARDER_EDITS}
        for name, edit in (EDITS | HARDER_EDITS).items():
            for _ in range(each):
                original = next(originals)
                copy = root / "test" / original.parent.name / f"planted-{original.name}"
                edit(Image.open(original).convert("RGB")).save(copy, quality=90)
                truth[name].add((str(copy.relative_to(root)), str(original.relative_to(root))))
        searches = {"edgeproof": {leak[:2] for leak in audit(Dataset(path=root)).leaks}, **phash_pairs(root)}
    truth["the first seven"] = set().union(*(truth[name] for name in EDITS))
    print(f"{'edit':32}" + "".join(f"{name:>14}" for name in searches))
    for name, pairs in truth.items():
        print(
            f"{name:32}" + "".join(f"{len(pairs & found) / len(pairs):14.1%}" for found in searches.values())
        )


@app.command
def speed(data: Path) -> None:
    files = images(data)
    for file in files:  # Both are timed with the files in the page cache.
        file.read_bytes()
    imagehash.phash(Image.open(files[0]))
    with timed("pHash, hashing only"):
        for file in files:
            imagehash.phash(Image.open(file))
    with scratch():
        with timed("audit"):
            audit(Dataset(path=data))
        decoded, real = [], decode.decode
        decode.decode = lambda data: decoded.append(None) or real(data)
        with timed("repeat"):
            audit(Dataset(path=data))
    print(f"the repeat decoded {len(decoded)} of {len(files):,} images")


@app.command
def scale(data: Path, times: int = 10) -> None:
    """Each added image joins halves of two images of its class, so that it is a copy of neither."""
    with scratch() as folder:
        root = Path(shutil.copytree(data, folder / "data"))
        for files in map(images, [*root.glob("train/*"), *root.glob("test/*")]):
            pixels = [np.asarray(Image.open(file).convert("RGB").resize((32, 32))) for file in files]
            for index in range((times - 1) * len(files)):
                halves = [np.rot90(image, rng.randrange(4))[:, :16] for image in rng.sample(pixels, 2)]
                Image.fromarray(np.hstack(halves)).save(files[0].parent / f"joined-{index}.jpg", quality=90)
        for path in (data, root):
            print(f"{len(images(path)):,} images", flush=True)
            subprocess.run([sys.executable, __file__, "once", path], check=True)


@app.command
def frames(image: Path) -> None:
    """Split by name; and with the splits given and no `split_by`, so that every frame is searched for."""
    view, noise = np.asarray(Image.open(image).convert("RGB").resize((128, 96))), np.random.default_rng(0)
    for n in (500, 2000):
        with scratch() as folder:
            for index in range(n):
                pixels = (view * noise.uniform(0.95, 1.05) + noise.normal(0, 3, view.shape)).clip(0, 255)
                if index % 2:
                    top, left = noise.integers(0, 90, 2)
                    pixels[top : top + 5, left : left + 5] = 0
                split, label = "train" if index < 0.8 * n else "test", ("ok", "defect")[index % 2]
                (folder / "data" / split / label).mkdir(parents=True, exist_ok=True)
                Image.fromarray(pixels.astype(np.uint8)).save(
                    folder / "data" / split / label / f"{index}.jpg"
                )
            for split_by in ("name", "copies"):
                with scratch(), timed(f"{n:,} frames, by {split_by}"):
                    audit(Dataset(path=folder / "data", split_by=split_by))


@app.command
def lookalikes(parts: int = 800) -> None:
    """A quarter of the parts are in test. So is a second shot of 40 training parts."""
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from tests.data.images import solar_cell, write

    for look in ({"texture": 1, "grain": 6, "jitter": 0.5}, {"texture": 3, "grain": 0.6, "jitter": 0}):
        with scratch() as folder:
            for part in range(parts):
                name = f"{'train' if part % 4 else 'test'}/{'ab'[part // 4 % 2]}/{part}.png"
                write(folder / "data", {name: solar_cell(part, 300, **look)})
                if part % 4 == 1 and part < 160:
                    write(
                        folder / "data",
                        {f"test/{name[6]}/again-{part}.png": solar_cell(part, 300, shot=1, **look)},
                    )
            with timed(str(look)):
                leaks = audit(Dataset(path=folder / "data", val_fraction=0)).leaks
        true = {leak for leak in leaks if Path(leak.path).name == f"again-{Path(leak.match).name}"}
        false = {leak.path for leak in leaks if leak not in true}
        print(f"falsely called copies: {len(false)} of {parts // 4 + 40}; second shots: {len(true)} of 40")


@app.command(show=False)
def once(data: Path) -> None:
    for file in data.rglob("*.jpg"):
        file.read_bytes()
    with scratch(), timed("audit"):
        audit(Dataset(path=data))
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


def phash_pairs(data: Path) -> dict[str, Pairs]:
    test, train = images(data / "test"), images(data / "train")
    ours, theirs = (
        np.array([imagehash.phash(Image.open(file)).hash.ravel() for file in files], np.float32) * 2 - 1
        for files in (test, train)
    )
    distances = (64 - ours @ theirs.T) / 2
    return {
        f"pHash <= {limit}": {
            (str(test[row].relative_to(data)), str(train[column].relative_to(data)))
            for row, column in np.argwhere(distances <= limit)
        }
        for limit in (6, 10)
    }


def images(folder: Path) -> list[Path]:
    return sorted(folder.rglob("*.jpg"))


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder that is also an empty home, so that nothing is cached."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["EDGEPROOF_HOME"] = folder
        yield Path(folder)


@contextmanager
def timed(name: str) -> Iterator[None]:
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    print(
        f"{name:24}{time.perf_counter() - wall:7.1f} s, {time.process_time() - cpu:.1f} s of CPU", flush=True
    )


if __name__ == "__main__":
    app()
