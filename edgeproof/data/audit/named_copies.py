"""What the names of exported and augmented files say about the photograph that each was made from."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

from edgeproof.data.audit.finder import CopyFinder
from edgeproof.data.audit.records import DatasetImage
from edgeproof.data.audit.units import Pair
from edgeproof.data.readers.listing import split_named
from edgeproof.data.readers.tree import IMAGE_NAME

MOST_COPIES = 50
"""More files than this under one name, such as `image`, are not copies of one photograph."""
DISTINCTIVE = 12
"""A name this long is not one that two splits share by being numbered alike."""

# Roboflow writes photo.jpg as photo_jpg.rf.HASH.jpg, and adds to that name when it is exported again.
_ROBOFLOW = re.compile(r"(.+?)[_.][a-z]{3,4}\.rf\.[0-9a-z]{16,}.*", re.IGNORECASE)
_AUGMENTOR = re.compile(r".+?_original_(.+)\.\w+_[0-9a-f-]{36}")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_]+")
_EDIT = re.compile(
    r"(new|rand(om)?|[hv]|horizontal|vertical)?(aug(ment(ed|ation)?)?|copy|flip(ped)?|mirror(ed)?|rot|"
    r"rotat(e|ed|ion)|crop(ped)?|deg(rees?)?|blur(red)?|nois[ey]|bright(ness|er|ened)?|dark(er|ened)|contrast|"
    r"zoom(ed)?|shift(ed)?|shear(ed)?|resized|scaled|jitter(ed)?|gamma|sharpen(ed)?|translated?|transposed?|"
    r"pixel|grr|orig(inal)?)(lr|tb|ud|[hvxy]|horizontal|vertical)?"
)
_ENDING = re.compile(r"(?=[ _.(-]|flip|rot|aug|mirror)", re.IGNORECASE)
_DETAIL = re.compile(r"\d+|new|of|and|rand(om)?|lr|tb|ud|[hvxy]|c?cw|horiz(ontal)?|vert(ical)?|gauss(ian)?")


def same_source(samples: Sequence[DatasetImage]) -> Iterator[Pair]:
    """Pairs of pixel hashes whose files have one label, and are named after one photograph."""
    sources: dict[tuple[str, ...], set[str]] = defaultdict(set)
    edits = []
    folders = {sample.path.rpartition("/")[0] for sample in samples}
    places = {
        folder: "/".join(part for part in folder.split("/") if not split_named(part)) for folder in folders
    }
    originals: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)  # pixels, by name and then by folder
    for sample in samples:
        folder, _, name = sample.path.rpartition("/")
        stem = name.rpartition(".")[0]
        # People number the files of each folder afresh, so a name counts only in one, in whichever split.
        place = places[folder]
        if exported := _ROBOFLOW.fullmatch(stem) or _AUGMENTOR.fullmatch(stem):
            sources[sample.label, exported[1]].add(sample.pixels)
        elif source := _unedited(stem):
            edits.append(((sample.label, place, source), folder, sample.pixels))
        else:
            originals[sample.label, place, stem][folder] = sample.pixels
    for (label, place, stem), files in originals.items():
        if keys := [key for source in _shortened(stem) if (key := (label, place, source)) in originals]:
            near = (
                folder for folder in files if folder in originals[keys[0]] or len(keys[0][2]) >= DISTINCTIVE
            )
            edits += [(keys[0], folder, files[folder]) for folder in near]
    for key, folder, pixels in edits:
        label, place, source = key
        # An angle or a second edit may still stand in front, as in rotated_30_leaf7.
        shorter = (label, place, re.sub(r"^(\d+|[A-Za-z]+ed)[ _-](?=.*\d)(?=.*[^\W\d_])", "", source))
        key = shorter if key not in originals and shorter in originals else key
        if found := originals.get(key):
            home = folder if folder in found else min(found)
            sources[(*key, home)] |= {found[home], pixels}
        # In cat_aug_1.jpg and cat_aug_2.jpg, the number tells two photographs apart, not two edits.
        elif source != label and any(map(str.isdigit, source)):
            sources[(*key, folder if len(source) < DISTINCTIVE else "")].add(pixels)
    for pictures in sources.values():
        if len(pictures) <= MOST_COPIES:
            yield from combinations(sorted(pictures), 2)


def _unedited(stem: str) -> str:
    """`leaf 7` for `leaf 7_new30degFlipLR` or `Copy of leaf 7`. Empty if the name tells of no edit."""
    words = list(_WORD.finditer(stem))
    lower = [word[0].lower() for word in words]
    edits = [bool(_EDIT.fullmatch(word)) for word in lower]
    if not any(edits):
        return ""
    known = [edit or bool(_DETAIL.fullmatch(word)) for word, edit in zip(lower, edits, strict=True)]
    for at in range(1, len(words)):
        # A number is the photograph's own, unless it is an angle.
        is_number = lower[at].isdecimal() and not "".join(lower[at + 1 : at + 2]).startswith("deg")
        if stem[words[at].start() - 1] in " _-.(" and not is_number and all(known[at:]) and any(edits[at:]):
            return IMAGE_NAME.sub("", stem[: words[at].start()].rstrip(" _-.("))
    prefix = re.match(r"[A-Za-z]+\d*(?: of)?[ _-]", stem)
    return stem[prefix.end() :] if prefix and edits[0] else ""


def _shortened(stem: str) -> Iterator[str]:
    """`leaf7` for `leaf7_hf` or `leaf7 (1)`. What is added may be anything, so such a file has to exist."""
    for ending in _ENDING.finditer(stem):
        source, added = stem[: ending.start()], stem[ending.start() :]
        if re.search(r"\d", source) and re.search(r"[^\W\d_]|^ ?\(\d\)$", added):
            yield source


def link_by_name(
    samples: Sequence[DatasetImage], given: Mapping[str, set[str]], finder: CopyFinder
) -> list[str]:
    """Count files that are named after one photograph as copies. Gives a warning where names mislead."""
    certain = set(same_source(list(filter(_is_distinctive, samples))))
    finder.link_by_name(certain)
    pairs = [pair for pair in same_source(samples) if pair not in certain]
    train = given.get("train", set())
    held_out = set().union(*given.values()) - train
    across = {(a, b) for pair in pairs for a, b in (pair, pair[::-1]) if a in held_out and b in train}
    named = {picture for picture, _ in across}
    # Where each split's photographs were numbered from 1, most names recur, and yet the pictures differ.
    if len(named) > max(5, len(held_out) / 2):
        confirmed = {query for query, match, _ in finder.copies(named, "train") if (query, match) in across}
        if len(confirmed) < len(named) / 10:
            finder.link_by_name(p for p in pairs if any(set(p) <= split for split in given.values()))
            return [
                f"{len(named):,} validation and test images are named after the same photograph as a "
                "training image. Hardly any looks like it, so their names are taken to recur by chance."
            ]
    finder.link_by_name(pairs)
    return []


def _is_distinctive(sample: DatasetImage) -> bool:
    stem = sample.path.rpartition("/")[2].rpartition(".")[0]
    return (
        not _ROBOFLOW.fullmatch(stem) and len((_unedited(stem) or stem).rstrip("0123456789")) >= DISTINCTIVE
    )
