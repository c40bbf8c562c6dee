"""What a run found, as plain values. `edgeproof.queries.evidence` reads it from the database."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

import numpy as np

from edgeproof.metrics.outputs import Outputs
from edgeproof.metrics.rule import FittedRule
from edgeproof.stats.bounds import subset_units
from edgeproof.stats.compare import Contrast
from edgeproof.stats.noise import Array, Sample
from edgeproof.study.model_file import PRODUCTION
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.verdict.schema import Environment, Failure, LeakPair, Note, SearchRecord, TimingSummary


class Key(NamedTuple):
    """Names a candidate."""

    model: str
    config: str
    target: str
    precision: str

    def __str__(self) -> str:
        return "/".join(self)


@dataclass(frozen=True)
class Scored:
    """One checkpoint's predictions, in the order of the holdout's images."""

    seed: int
    evaluation_id: int
    checkpoint: str
    validation_top1: float | None
    predicted: Array
    label_rank: Array
    confidence: Array
    columns: Array  # for each of its outputs, the holdout's class
    validation_loss: float | None = None
    graph: str | None = None  # the hash of the graph that its engine was built from
    # Both are there only where the study needs a rule. The logits can be large, so they are read on demand.
    fitted: FittedRule | None = None
    outputs: Callable[[], Outputs] | None = None

    @property
    def merit_on_validation(self) -> tuple[float, ...]:
        """An inspection's fewest wrong decisions and reviews; then the higher top-1, and the lower loss."""
        rates, decisions = self.fitted.validation if self.fitted else None, -math.inf
        if rates and rates.missed is not None:
            decisions = rates.answered - rates.missed - (rates.false_rejects or 0)
        return round(decisions, 9), self.validation_top1 or 0, -(self.validation_loss or 0)


class Fold(NamedTuple):
    """The parts of one further fold, and the predictions of the model that was trained without them."""

    holdout: "Holdout"
    scored: Scored


@dataclass(frozen=True)
class Results:
    """All that is known of one candidate. Seeds that share a checkpoint appear once."""

    key: Key
    scored: Sequence[Scored]
    timings: Mapping[int, TimingSummary] = field(default_factory=dict)  # by seed
    sizes: Mapping[int, int] = field(default_factory=dict)  # the engine's bytes, by seed
    missing_seeds: Sequence[int] = ()
    collapsed: bool = False  # by the estimate of its INT8 calibration
    folds: Sequence[Fold] | None = None  # the others than the test split, if all of them finished

    @property
    def size_mb(self) -> float | None:
        return max(self.sizes.values()) / 1e6 if self.sizes else None

    @property
    def has_one_seed_left(self) -> bool:
        return bool(self.missing_seeds) and len(self.scored) == 1

    def only(self, seed: int) -> "Results":
        return Results(
            self.key,
            [scored for scored in self.scored if scored.seed == seed],
            {seed: self.timings[seed]} if seed in self.timings else {},
            {seed: self.sizes[seed]} if seed in self.sizes else {},
            collapsed=self.collapsed,
            folds=self.folds,
        )

    @property
    def shipped(self) -> Scored:
        """The seed that is best on validation images. Without such images, the first."""
        return max(self.scored, key=lambda file: file.merit_on_validation)

    def file(self) -> "Results":
        return self.only(self.shipped.seed)


@dataclass(frozen=True)
class Curve:
    """One training's scores on the validation images, epoch by epoch."""

    top1: Sequence[float]
    loss: Sequence[float]


@dataclass(frozen=True)
class Subset:
    """Some of the test images, and scores on them."""

    chosen: Array
    labels: Array
    units: Array | None

    def __len__(self) -> int:
        return len(self.chosen)

    def where(self, mask: Array) -> "Subset":
        """`mask` has an entry for each of its own images."""
        return Subset(self.chosen[mask], self.labels[mask], subset_units(self.units, mask))

    def ranks(self, scored: Sequence[Scored]) -> Array:
        return np.stack([file.label_rank[self.chosen] for file in scored])

    def right(self, scored: Sequence[Scored], top: int = 1) -> Array:
        return self.ranks(scored) <= top

    def contrast(self, a: Sequence[Scored], b: Sequence[Scored], top: int = 1) -> Contrast:
        """A minus B, seed by seed where they come from the same checkpoints."""
        shared = pair_up(a, b)
        a, b = shared if shared[0] else (a, b)
        first, second = Sample(self.right(a, top)), Sample(self.right(b, top))
        return Contrast.of(first, second, self.units, paired=bool(shared[0]))


@dataclass(frozen=True)
class Holdout:
    """The test split."""

    classes: Sequence[str]
    paths: Sequence[str]
    hashes: Sequence[str]
    labels: Array
    leaked: Array
    units: Array | None = None  # equal for the images of one group, and for copies of one image
    slices: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by column, each image's value
    leaks: Sequence[LeakPair] = ()  # each image's closest copy comes first
    grouped: bool = False  # whether the dataset puts any two of them in one group
    n_seen: int = 0  # of the leaks, those that only the file in production has learned from
    n_foreign: int = 0  # the last of `classes`: outputs of a model that are no class of the dataset

    @property
    def own_classes(self) -> Sequence[str]:
        return self.classes[: len(self.classes) - self.n_foreign]

    @property
    def has_top5(self) -> bool:
        return len(self.own_classes) > 5

    def everything(self) -> Subset:
        chosen = np.arange(len(self.labels))
        return Subset(chosen, self.labels, subset_units(self.units, chosen))

    def judged(self) -> Subset:
        """The images without a leak. Where none is left, all of them, and the verdict decides nothing."""
        return self.everything() if self.leaked.all() else self.everything().where(~self.leaked)

    def untested(self) -> list[str]:
        tested = set(self.judged().labels.tolist())
        return [name for index, name in enumerate(self.own_classes) if index not in tested]


@dataclass(frozen=True)
class EarlierRuns:
    """What was judged on much the same test images before this run."""

    n_runs: int = 0
    n_files: Mapping[str, int] = field(default_factory=dict)  # by target, without this run's own
    n_relabelled: int = 0  # test images whose label has changed since the last of those runs


@dataclass(frozen=True)
class Evidence:
    run_id: int
    protocol: ResolvedStudy
    protocol_hash: str
    started_at: datetime
    holdout: Holdout | None  # None where the audit failed
    candidates: Sequence[Key]  # as planned, without those that were dropped
    trials: Mapping[Key, Results]  # those with at least one evaluation
    references: Mapping[tuple[str, str], Sequence[Scored]] = field(default_factory=dict)  # by model, config
    failures: Sequence[Failure] = ()
    warnings: Sequence[Note] = ()
    environments: Sequence[Environment] = ()
    weights_hashes: Mapping[str, str] = field(default_factory=dict)  # by model
    short_side: float | None = None  # the median over the images, in pixels
    git_commit: str | None = None
    curves: Mapping[tuple[str, str, int], Curve] = field(default_factory=dict)  # by model, config and seed
    search: SearchRecord | None = None
    history: EarlierRuns = field(default_factory=EarlierRuns)
    # The files that are the baseline, under their own keys. Those in FP32 are there for `fp32` to find.
    production: Mapping[Key, Results] = field(default_factory=dict)

    @property
    def n_classes(self) -> int:
        return len(self.holdout.own_classes) if self.holdout else 0

    @property
    def recipes(self) -> dict[str, list[str]]:
        """The configs of each model that is a candidate. In a search these are not the protocol's lists."""
        found: dict[str, list[str]] = {}
        for model, config in dict.fromkeys(key[:2] for key in self.candidates):
            found.setdefault(model, []).append(config)
        return found

    @property
    def configs(self) -> list[str]:
        return list(dict.fromkeys(key.config for key in self.candidates))

    def as_grid(self) -> ResolvedStudy:
        """The protocol with the candidates' models and configs, as if the user had listed them."""
        models = [self.protocol.model(name) for name in self.recipes]
        configs = [self.protocol.config(name) for name in self.configs]
        return self.protocol.model_copy(update={"models": models, "configs": configs, "added_configs": []})

    def judged(self, trial: Results) -> Results:
        """The seeds that requirements and the recommendation are about."""
        return trial.file() if self.protocol.requirements.judge == "file" or trial.folds else trial

    def rivals(self, target: str) -> int:
        """How many files have had a chance to look good on these test images."""
        return len(self.on(target)) + self.history.n_files.get(target, 0)

    def incumbent(self, target: str) -> Results | None:
        """The file in production, if it is the baseline and has been scored."""
        file = self.protocol.incumbent(target)
        return self.production.get(Key(PRODUCTION, file.config, target, file.precision)) if file else None

    def planned(self, target: str) -> list[Key]:
        return [key for key in self.candidates if key.target == target]

    def on(self, target: str) -> list[Results]:
        return [self.trials[key] for key in self.planned(target) if key in self.trials]

    def fp32(self, key: Key) -> Sequence[Scored]:
        """What a lower precision is held against: FP32 on the same target, or else PyTorch's own results."""
        trial = {**self.trials, **self.production}.get(key._replace(precision="fp32"))
        return trial.scored if trial else self.references.get((key.model, key.config), ())

    def label(self, key: Key) -> str:
        """A candidate's name within its target's verdict."""
        config = f"/{key.config}" if len(self.configs) > 1 else ""
        return f"{key.model}{config} {key.precision.upper()}"


def pair_up(a: Sequence[Scored], b: Sequence[Scored]) -> tuple[list[Scored], list[Scored]]:
    """The results of both that come from one checkpoint, in the same order."""
    others = {scored.checkpoint: scored for scored in b}
    shared = [scored for scored in a if scored.checkpoint in others]
    return shared, [others[scored.checkpoint] for scored in shared]


def same_checkpoints(a: Sequence[Scored], b: Sequence[Scored]) -> tuple[list[Scored], list[Scored]] | None:
    """Both, paired up, if they come from exactly the same checkpoints."""
    shared = pair_up(a, b)
    return shared if len(shared[0]) == len(a) == len(b) else None
