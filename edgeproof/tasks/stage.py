"""How a kind of stage declares what it needs, what its result depends on, and what it does."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from edgeproof.db.info import Info

if TYPE_CHECKING:
    from sqlalchemy import Table

    from edgeproof.study.resolved import ResolvedStudy
    from edgeproof.tasks.job import Job


@dataclass(frozen=True)
class Place:
    """Where a stage stands in a study. A stage that serves every seed has no seed, and so on."""

    model: str | None = None
    config: str | None = None
    seed: int | None = None
    target: str | None = None
    precision: str | None = None
    split: str | None = None

    @classmethod
    def of(cls, stage: object) -> Place:
        """That of a stored or planned stage, which has columns of the same names."""
        return cls(**{part.name: getattr(stage, part.name) for part in fields(cls)})


@dataclass(frozen=True)
class Input:
    """One output of another stage. The planner narrows `place` to that stage's scope."""

    kind: str
    place: Place
    output: str
    keyed: bool = True  # False where another input already stands for it in the key


def packed(place: Place, split: str, keyed: bool = True) -> Input:
    """The images of that split, preprocessed for the model and config at `place`."""
    return Input("pack", replace(place, split=split), "pack", keyed)


@dataclass
class Output:
    """What a stage made. It is published whole, in one transaction, or not at all."""

    files: Mapping[str, Path | bytes] = field(default_factory=dict)
    stored: Mapping[str, str] = field(default_factory=dict)  # hashes of files already stored, by name
    rows: Mapping[Table, Iterable[Mapping[str, Any]]] = field(default_factory=dict)  # without `result_id`
    info: Info = field(default_factory=Info)
    device: str | None = None  # only where it is not the target's device or this machine's CPU


@dataclass(frozen=True)
class StageKind:
    """A result is reused, by any study, where `version`, `params`, the inputs' bytes and the libraries agree.

    So `work` may let nothing else shape its output: not the names of models, configs or targets either.
    """

    version: int  # raise it when the same inputs would now give another output
    work: Callable[[Job], Output]
    scope: tuple[str, ...] = ()  # the fields of `Place` that tell two stages of this kind apart
    name: str = ""  # that of its file, which `stage_kind` fills in
    inputs: Callable[[ResolvedStudy, Place], Mapping[str, Input]] = lambda protocol, place: {}
    params: Callable[[ResolvedStudy, Place], Any] = lambda protocol, place: {}  # JSON, or pydantic models
    libraries: tuple[str, ...] = ()  # distribution names, whose versions enter the key
    runs_on: Literal["study", "target"] = "study"  # on the target, the device enters the key too
    reusable: bool = True
    exclusive: bool = False  # a timing: alone on its machine, in a fresh process, keyed by the power mode too
    closing: bool = False  # it ends a run: it waits for every other stage, and runs however they ended
    reads_dataset: bool = False  # so its machine must see the dataset's folder
    sees_test_scores: bool = False  # so no policy is shown its result
    kept_for_history: bool = False  # reports read its files, which are small, so `gc` keeps them all
    time_limit: Literal["stage_minutes", "training_minutes"] = "stage_minutes"  # a key of `limits`
    # Its share of the machine. "training" is a GPU where there is one, and its kind then enters the key.
    cores: Literal["one", "training", "all"] = "one"
    # For such a stage, from its stored `params`. What it resolves to on the machine enters the key too.
    mixed_precision: Callable[[Any], bool | Literal["auto"]] = lambda params: False
