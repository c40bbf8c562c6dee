"""Fits one file's threshold on validation images, and measures it on the test split."""

import math
from dataclasses import dataclass

import numpy as np

from edgeproof.stats import thresholds
from edgeproof.stats.bounds import subset_units
from edgeproof.stats.noise import Array
from edgeproof.stats.sureness import sureness
from edgeproof.stats.temperature import fit_temperature
from edgeproof.stats.thresholds import Limits, Ranked, Rate
from edgeproof.study.not_sure import Rates, Rule, Score
from edgeproof.verdict.threshold import Bin, Threshold

CURVE_POINTS, BINS = 60, 10
MOST_GROWTH = 100


@dataclass(frozen=True)
class Outputs:
    """One file's logits for some images."""

    logits: Array
    labels: Array  # columns of `logits`; -1 for an unknown object
    units: Array | None = None

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def wrong(self) -> Array:
        return np.asarray(self.logits.argmax(axis=1) != self.labels)

    def take(self, chosen: Array) -> "Outputs":
        return Outputs(self.logits[chosen], self.labels[chosen], subset_units(self.units, chosen))

    def numbered(self) -> Array:
        return np.arange(len(self)) if self.units is None else self.units


@dataclass(frozen=True)
class Part:
    """A split, with the part of the unknown objects that goes with it. That part may be empty."""

    known: Outputs
    unknown: Outputs

    def ranked(self, score: Score, temperature: float) -> Ranked:
        known, unknown = (sureness(one.logits, score, temperature) for one in (self.known, self.unknown))
        return Ranked(known, self.known.wrong, unknown)

    def rates(self, shares: dict[str, float]) -> Rates:
        return Rates(
            n_images=len(self.known),
            answered=shares["min_answered"],
            error=shares.get("max_error") if shares["min_answered"] else None,
            n_unknown=len(self.unknown),
            unknown_accepted=shares["max_unknown_accepted"] if len(self.unknown) else None,
        )


def scores_for(application: str | None) -> tuple[Score, ...]:
    """An application's graph gives only probabilities, and DeepStream can threshold only the top one."""
    if application == "deepstream":
        return ("probability",)
    return ("probability", "margin") if application else ("probability", "margin", "energy")


def fit(validation: Part, limits: Limits, application: str | None = None) -> Threshold:
    """An application's graph already holds its temperature."""
    scores = scores_for(application)
    known, unknown = validation.known, validation.unknown
    if not len(known):
        needed = thresholds.fewest_images(limits.get("max_error", 0.05)) / (limits.get("min_answered") or 1)
        return Threshold(fit="no_validation", more_validation_images=_round_up(needed))
    temperature = 1.0 if application else fit_temperature(known.logits, known.labels)
    rankings = [validation.ranked(score, temperature) for score in scores]
    units = np.concatenate([known.numbered(), known.numbered().max() + 1 + unknown.numbered()])
    best = thresholds.choose_score(rankings, limits, units)
    sweep = rankings[best].sweep()

    def rule(threshold: float) -> Rule:
        return Rule(score=scores[best], temperature=temperature, threshold=threshold)

    # How much a group's images count for depends on the threshold, so a first choice measures it.
    first = thresholds.choose_threshold(sweep, limits, dict.fromkeys(limits, 1.0))
    worth = {name: rate.n_units / n for name, (rate, n) in measure(validation, rule(first.threshold)).items()}
    choice = thresholds.choose_threshold(sweep, limits, dict.fromkeys(limits, 1.0) | worth)

    def more(n_images: int, *names: str) -> int | None:
        growth = max(choice.growth.get(name, 1) for name in names)
        return _round_up(n_images * (growth - 1)) if 1 < growth <= MOST_GROWTH else None

    return Threshold(
        fit=choice.fit,
        rule=rule(choice.threshold),
        validation=validation.rates(choice.shares),
        more_validation_images=more(len(known), "max_error", "min_answered"),
        more_unknown_images=more(2 * len(unknown), "max_unknown_accepted"),  # half of them go to the test
    )


def measure(part: Part, rule: Rule) -> dict[str, tuple[Rate, int]]:
    """By the requirement's name, each share that there are images for, and the number of those images."""

    def answers(outputs: Outputs) -> Array:
        return np.asarray(sureness(outputs.logits, rule.score, rule.temperature) >= rule.threshold)

    answered = part.known.take(np.flatnonzero(answers(part.known)))
    events = {
        "max_error": (answered.wrong, answered.units),
        "min_answered": (answers(part.known), part.known.units),
        "max_unknown_accepted": (answers(part.unknown), part.unknown.units),
    }
    return {
        name: (Rate.of(found, units), len(found)) for name, (found, units) in events.items() if len(found)
    }


def tested(threshold: Threshold, test: Part) -> tuple[Threshold, dict[str, Rate]]:
    """The same threshold with its figures on the test split, and the shares that requirements judge."""
    if (rule := threshold.rule) is None:
        return threshold, {}
    rates = {name: rate for name, (rate, _) in measure(test, rule).items()}
    sweep = test.ranked(rule.score, rule.temperature).sweep()
    steps = np.arange(1, CURVE_POINTS + 1) / CURVE_POINTS
    points = np.unique(np.searchsorted(sweep.shares["min_answered"], steps))
    figures = {
        "test": test.rates({name: rate.value for name, rate in rates.items()}),
        "curve": [test.rates({name: share[at] for name, share in sweep.shares.items()}) for at in points],
        "calibration": _calibration(test.known, rule.temperature),
        "calibration_before": _calibration(test.known, 1.0) if rule.temperature != 1 else [],
    }
    return threshold.model_copy(update=figures), rates


def _calibration(outputs: Outputs, temperature: float) -> list[Bin]:
    """Bins with equal numbers of images, since most confidences crowd near 1."""
    confidence, right = sureness(outputs.logits, "probability", temperature), ~outputs.wrong
    bins = np.array_split(np.argsort(confidence, kind="stable"), min(BINS, math.ceil(len(outputs) / 20)))
    return [Bin(confidence=confidence[one].mean(), accuracy=right[one].mean()) for one in bins]


def _round_up(count: float) -> int:
    return 10 * math.ceil(count / 10)
