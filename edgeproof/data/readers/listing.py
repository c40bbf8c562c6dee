"""What every reader yields, and the rules for the names of splits and classes."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from edgeproof.data.readers.tree import IMAGE_NAME
from edgeproof.errors import InputError
from edgeproof.images.decode import as_text
from edgeproof.study.dataset import Dataset, has_control_character

SPLITS = ("train", "val", "test")
FEWEST_CLASSES = 2
UNLABELLED = "unlabelled"
"""The label that readers give an image that has none. It is no class, and nor are the tools' words for it."""

_NO_LABEL = re.compile(
    r"_*(un|not?)[ _-]?(label(l?ed|s)?|annotated|sorted|tagged)_*|to[ _-]?label|\?+", re.IGNORECASE
)
_GOOD = re.compile(r"good|ok|normal|pass(ed)?|healthy|(defect[ _-]?)?free", re.IGNORECASE)
_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "trainset"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "valset", "dev"), "val"),
    **dict.fromkeys(("test", "testing", "testset"), "test"),
}
_FILLERS = re.compile(r"set|data|dataset|split|seg|images?|imgs?|dir|files|list")


class Entry(NamedTuple):
    path: str  # as it is spelled on disk, relative to the listing's root, with forward slashes
    label: str
    split: str
    group: str = ""
    slices: tuple[tuple[str, str], ...] = ()


@dataclass
class Listing:
    root: Path
    entries: list[Entry]
    warnings: list[str] = field(default_factory=list)
    val_is_test: bool = False

    def __post_init__(self) -> None:
        none = set(filter(means_no_label, {entry.label for entry in self.entries}))
        if unlabelled := [entry.path for entry in self.entries if entry.label in none]:
            self.entries = [entry for entry in self.entries if entry.label not in none]
            self.warnings.append(naming("Left out, since they have no label", unlabelled))
        if not self.entries:
            raise InputError(f"No image in {self.root} has a label. Give each its class.")
        # Beside no test split, a validation split is what results are reported on, as with ImageNet.
        given = {entry.split for entry in self.entries}
        if "val" in given and "test" not in given:
            self.val_is_test = True
            self.entries = [e._replace(split="test") if e.split == "val" else e for e in self.entries]
            self.warnings.append("The dataset has no test split, so its validation split is used as one.")
        self.entries.sort(key=lambda entry: (composed(entry.path), entry.split))
        _refuse_unfit_names({entry.label for entry in self.entries})


def means_no_label(name: str) -> bool:
    return bool(_NO_LABEL.fullmatch(name))


def pooled_if_defects_are_held_out(listing: Listing) -> Listing:
    """An anomaly detector's dataset, such as MVTec's, trains on good parts alone. A classifier cannot."""
    learned, others = (
        {entry.label for entry in listing.entries if (entry.split == "train") == side}
        for side in (True, False)
    )
    if len(learned) != 1 or others <= learned or not (learned < others or _GOOD.fullmatch(min(learned))):
        return listing
    note = (
        f'The training split has only "{min(learned)}", as for an anomaly detector. A classifier must learn '
        "the defects too, so all the images are pooled and split afresh. Scores are therefore not comparable "
        "with those on the published test split."
    )
    entries = [entry._replace(split="train") for entry in listing.entries]
    return Listing(listing.root, entries, [*listing.warnings, note])


def split_named(name: str) -> str | None:
    """The split that a name such as `Train`, `valid`, `seg_test` or `val2017` stands for."""
    splits = {_SPLIT_WORDS[word] for word in _words(name) if word in _SPLIT_WORDS}
    return splits.pop() if len(splits) == 1 else None


def plain_split_name(name: str) -> str | None:
    """As `split_named`, for a name that says nothing else: `test_images`, but not `test_tube`."""
    return None if besides_the_split(name) else split_named(name)


def besides_the_split(name: str) -> tuple[str, ...]:
    return tuple(word for word in _words(name) if not _is_of_a_split(word))


def _words(name: str) -> list[str]:
    """`TrainData` has two. A name that says more, such as `TestTube`, is left as one."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    words, camel = (re.findall(r"[^\W\d_]+", text.casefold()) for text in (name, spaced))
    return camel if all(map(_is_of_a_split, camel)) else words


def _is_of_a_split(word: str) -> bool:
    return word in _SPLIT_WORDS or bool(_FILLERS.fullmatch(word))


def splits_to_make(given: Collection[str], dataset: Dataset) -> dict[str, float]:
    """The splits to hold out of the training images, with their fractions."""
    fractions = {"test": dataset.test_fraction, "val": dataset.val_fraction} if "train" in given else {}
    return {split: fraction for split, fraction in fractions.items() if fraction and split not in given}


def class_names(entries: Sequence[Entry], pinned: Sequence[str]) -> list[str]:
    """The one class map: training's classes, or without a training split, those that there are."""
    everywhere = {entry.label for entry in entries}
    learned = {entry.label for entry in entries if entry.split == "train"}
    known = learned or everywhere
    if unknown := sorted(everywhere - known):
        example = next(entry for entry in entries if entry.label == unknown[0])
        close = difflib.get_close_matches(example.label, known, n=1)
        raise InputError(
            f"The training split has no image of {some(map(quoted, unknown))}, so no model could get "
            f"{example.path} ({example.split}) right."
            + (f' Is "{example.label}" meant to be "{close[0]}"?' if close else "")
            + "\nAdd training images, correct the name, or remove the class. Or put the class folders of all "
            "the splits together, and edgeproof will split them."
        )
    found = sorted(known)
    if all(name.isdecimal() for name in found):
        found.sort(key=lambda name: (len(name.lstrip("0")), name.lstrip("0")))
    classes = in_listed_order(found, pinned)
    # A finished model may be tested on one of its classes, where `dataset.classes` lists them.
    if len(found if learned else classes) < FEWEST_CLASSES:
        raise InputError(
            f'The dataset has only one class, "{found[0]}", and a model that always says so would score '
            "100%. A classifier needs at least two: add images of other classes, such as defective parts. "
            "To learn from good parts alone, use an anomaly detector, such as anomalib."
        )
    return classes


def in_listed_order(found: Sequence[str], pinned: Sequence[str]) -> list[str]:
    """The classes of `dataset.classes` first, whether or not they were found, and then the others."""
    listed = set(pinned)
    others = [name for name in found if name not in listed]
    by_spelling = {name.casefold(): name for name in others}
    for name in sorted(listed.difference(found)):
        # Names with other numbers, such as sku-104 and sku-105, are other classes however alike they look.
        digits = re.findall(r"\d+", name)
        rivals = [other for other in by_spelling if re.findall(r"\d+", other) == digits]
        swapped = [other for other in rivals if sorted(other) == sorted(name.casefold())]
        if close := swapped or difflib.get_close_matches(name.casefold(), rivals, n=1, cutoff=0.75):
            nearest = by_spelling[close[0]]
            raise InputError(
                f'dataset.classes lists "{name}", which has no image. Is it meant to be "{nearest}"?\n'
                f'Correct the name. If they are two classes, list "{nearest}" in dataset.classes too.'
            )
    return [*pinned, *others]


def composed(text: str) -> str:
    """macOS stores `ż` as two code points, and other systems as one."""
    return unicodedata.normalize("NFC", text)


def printable(name: str) -> str:
    """A file's name, with any byte that is not UTF-8 written as an escape."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def path_key(path: Path) -> str:
    """The same text for one folder, under any locale and by any link."""
    return printable(as_text(str(path.resolve())))


def set_key(key: str, value: str) -> str:
    """Advice for a key of `dataset` that the audit also has as a flag."""
    flag = key.replace("_", "-")
    return f'set "{key}: {value}" under "dataset" in the study file (--{flag} for `edgeproof audit`)'


def quoted(name: str) -> str:
    return f'"{name}"'


def some(names: Iterable[str], limit: int = 5) -> str:
    """The first few names, for a message."""
    listed = list(names)
    rest = f" and {len(listed) - limit:,} more" if len(listed) > limit else ""
    return printable(", ".join(listed[:limit])) + rest


class Naming(str):
    """A warning that names the first few of many things. The audit's page shows them all."""

    lead: str
    names: list[str]


def naming(lead: str, names: Iterable[str]) -> Naming:
    listed = [printable(name) for name in names]
    warning = Naming(f"{lead}: {some(listed)}.")
    warning.lead, warning.names = lead, listed
    return warning


def _refuse_unfit_names(labels: set[str]) -> None:
    for label in sorted(labels):
        # A line break would shift every later label in a bundle's labels.txt.
        if has_control_character(label):
            raise InputError(f"The class {label!r} has a control character in its name. Rename it.")
    if labels and all(map(IMAGE_NAME.search, labels)):
        raise InputError(f"The labels {some(sorted(labels), 2)} are names of files. Give each image's class.")
    if len(labels) > 1 and all(map(plain_split_name, labels)):
        raise InputError(f"The labels {some(sorted(labels))} are names of splits. Give each image's class.")
    seen: dict[str, str] = {}
    for label in sorted(labels):
        other = seen.setdefault(spelling(label), label)
        if other != label:
            raise InputError(
                f'The classes "{other}" and "{label}" differ only in letter case, spaces, punctuation or '
                "zeros. If they are one class, spell them alike. If two, give them clearly different names."
            )


def alike_names(labels: Iterable[str]) -> list[tuple[str, str]]:
    """Pairs that differ in accents or by one dropped letter, as `crack` and `cracks` do. They may be two."""
    plain: dict[str, str] = {}
    pairs = []
    for label in sorted(labels, key=lambda label: (len(label), label)):
        text = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFD", spelling(label)))
        is_word = len(text) > 4 and re.search(r"[^\W\d_]{4}$", label)
        shorter = [text[:at] + text[at + 1 :] for at in range(1, len(text)) if is_word and text[at].isalpha()]
        pairs += [(plain[name], label) for name in dict.fromkeys([text, *shorter]) if name in plain]
        plain[text] = label
    return pairs


def spelling(label: str) -> str:
    """The same for `Early blight` and `early_blight`, or `07` and `7.0`. Not for `A` and `A-`."""
    text = re.sub(r"[\u00ad\u200b\u2060\ufeff]", "", unicodedata.normalize("NFKC", label)).casefold()
    text = re.sub(r"[()\"]|,(?!\d)|(?<=\w\w)[.!]$", " ", text.replace("\u2013", "-")).strip(" _") or text
    if number := re.fullmatch(r"0*(\d+)(?:[.,]0+)?", text):
        return number[1]
    return re.sub(r"(?<=[^\W\d_])[\s_.-]+(?=\w)|(?<=\d)[\s_.-]+(?=[^\W\d_])", "", " ".join(text.split()))
