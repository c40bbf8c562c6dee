"""Fitting when a model says "not sure": a temperature, a score and a threshold, from validation images."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from edgeproof.metrics.decision import confidence_of
from edgeproof.metrics.declared.answers import ANSWERED, ERROR, UNKNOWN_ACCEPTED
from edgeproof.metrics.metric import Metric, Requirement
from edgeproof.metrics.observations import Observations
from edgeproof.metrics.outputs import Outputs
from edgeproof.metrics.rule import DecisionRule, Fit, FittedRule, Rates, Score
from edgeproof.stats.bounds import Rate
from edgeproof.stats.classic import ALPHA, z_score
from edgeproof.stats.noise import Array
from edgeproof.stats.temperature import fit_temperature

HOLDS = z_score(ALPHA)
MARGIN = z_score(0.01)
"""In standard errors. A threshold that only just held on validation would often stay open on the test."""
LEAST_ANSWERED = 0.1
"""Refusing nearly everything meets any limit on errors, and does not count as working."""
DRAWS, CLEAR_WINS = 200, 0.9
MOST_GROWTH = 100

Limits = Mapping[Metric, float]


@dataclass(frozen=True)
class Sweep:
    """What every distinct threshold would do, from the strictest to the one that answers everything."""

    thresholds: Array
    shares: dict[Metric, Array]
    counts: dict[Metric, Array]  # the images that each share is of

    def rates(self, at: int) -> Rates:
        answered, n_unknown = self.shares[ANSWERED][at], self.counts[UNKNOWN_ACCEPTED][at]
        return Rates(
            n_images=self.counts[ANSWERED][at],
            answered=answered,
            error=self.shares[ERROR][at] if answered else None,
            n_unknown=n_unknown,
            unknown_accepted=self.shares[UNKNOWN_ACCEPTED][at] if n_unknown else None,
        )


class Ranked:
    """Known images and unknown objects in the order of one score."""

    def __init__(self, outputs: Outputs, score: Score, temperature: float) -> None:
        sides = outputs, _unknown(outputs)
        scores = np.concatenate([confidence_of(side.logits, score, temperature) for side in sides])
        self._order = np.argsort(-scores, kind="stable")
        self._known = self._order < len(outputs)
        self._wrong = np.pad(outputs.wrong, (0, len(scores) - len(outputs)))[self._order]
        ordered = scores[self._order]
        self._cuts = np.flatnonzero(np.diff(ordered, append=-np.inf) < 0)  # a tie is never divided
        # Half-way to the next score, so that rounding in the application changes no validation answer.
        self._thresholds = (ordered + np.append(ordered[1:], ordered[-1] - 1e-3))[self._cuts] / 2

    def sweep(self, weights: Array | None = None) -> Sweep:
        """`weights` says how often a resampling drew each known image, and then each unknown one."""
        drawn = np.ones(len(self._order)) if weights is None else weights[self._order]
        answered, errors, accepted = (
            np.cumsum(drawn * mask)[self._cuts] for mask in (self._known, self._wrong, ~self._known)
        )
        events = {ERROR: errors, ANSWERED: answered, UNKNOWN_ACCEPTED: accepted}
        counts = {
            ERROR: answered,
            ANSWERED: np.full_like(answered, answered[-1]),
            UNKNOWN_ACCEPTED: np.full_like(accepted, accepted[-1]),
        }
        shares = {metric: events[metric] / np.maximum(count, 1) for metric, count in counts.items()}
        return Sweep(self._thresholds, shares, counts)


def fit(validation: Outputs, needs: Sequence[Requirement], application: str | None = None) -> FittedRule:
    """An application's graph gives only probabilities, and already holds its temperature."""
    limits = {need.metric: need.limit for need in needs if need.metric in (ERROR, ANSWERED, UNKNOWN_ACCEPTED)}
    limits = limits or {ANSWERED: 1.0}
    known, unknown = validation, _unknown(validation)
    if not len(known):
        error = limits.get(ERROR, 0.05)
        needed = math.ceil(MARGIN**2 * (1 - error) / error) / (limits.get(ANSWERED) or 1)
        return FittedRule(fit="no_validation", more_validation_images=_round_up(needed))
    every_score: list[Score] = ["probability", "margin", "energy"]
    scores = every_score[: 1 if application == "deepstream" else 2 if application else 3]
    temperature = 1.0 if application else fit_temperature(known.logits, known.labels)
    rankings = [Ranked(validation, score, temperature) for score in scores]
    units = np.concatenate([known.numbered(), known.numbered().max() + 1 + unknown.numbered()])
    best = choose_score(rankings, limits, units)
    sweep = rankings[best].sweep()

    def rule(at: int) -> DecisionRule:
        return DecisionRule(score=scores[best], temperature=temperature, threshold=sweep.thresholds[at])

    # How much a group's images count for depends on the threshold, so a first choice measures it.
    worth = dict.fromkeys(limits, 1.0)
    first = choose_threshold(sweep, limits, worth)[0]
    seen = Observations.of(validation, rule=rule(first))
    for metric in limits:
        if isinstance(rate := Requirement(metric, 0).measure(seen), Rate):
            worth[metric] = rate.n_units / sweep.counts[metric][first]
    at, fitness, growths = choose_threshold(sweep, limits, worth)

    def more(n_images: int, *metrics: Metric) -> int | None:
        growth = max(growths.get(metric, 1) for metric in metrics)
        return _round_up(n_images * (growth - 1)) if 1 < growth <= MOST_GROWTH else None

    return FittedRule(
        fit=fitness,
        rule=rule(at),
        validation=sweep.rates(at),
        more_validation_images=more(len(known), ERROR, ANSWERED),
        more_unknown_images=more(2 * len(unknown), UNKNOWN_ACCEPTED),  # half of them go to the test
    )


def choose_score(scores: Sequence[Ranked], limits: Limits, units: Array) -> int:
    """The first, unless another answers more within the limits in nine resamplings out of ten.

    On a few hundred images the best of several scores is mostly the luckiest.
    """
    ceilings = {metric: limit for metric, limit in limits.items() if metric.is_ceiling}
    if len(scores) == 1 or not ceilings:
        return 0

    def most_answered(sweep: Sweep) -> float:
        within = np.all([sweep.shares[metric] <= limit for metric, limit in ceilings.items()], axis=0)
        return float(sweep.shares[ANSWERED][within].max(initial=0))

    rng = np.random.default_rng(0)
    draws = (rng.poisson(1, units.max() + 1)[units] for _ in range(DRAWS))
    answered = np.array([[most_answered(score.sweep(weights)) for score in scores] for weights in draws])
    clear = (answered > answered[:, :1]).mean(axis=0) >= CLEAR_WINS
    return int(np.where(clear, answered.mean(axis=0), -1).argmax())


def choose_threshold(sweep: Sweep, limits: Limits, worth: Limits) -> tuple[int, Fit, Limits]:
    """The one that answers most with the full margin on every limit, or else the one with most margin.

    `worth` is what one image counts for in each share: less than 1 where images come in groups. Returns its
    place in the sweep, how well it fits, and how many times the images each thin limit needs for the margin.
    """
    answered = sweep.shares[ANSWERED]
    useful = answered >= min(LEAST_ANSWERED, limits.get(ANSWERED, 1))
    margins = {metric: _margin(sweep, metric, limit, worth[metric]) for metric, limit in limits.items()}
    ceilings = [metric for metric in limits if metric.is_ceiling]

    def best(metrics: Sequence[Metric]) -> tuple[int, float]:
        least = np.where(useful, np.min([margins[metric] for metric in metrics], axis=0), -np.inf)
        safe = np.flatnonzero(least >= min(MARGIN, least.max()))
        # Of those that answer as many, the strictest. With no ceiling, the strictest of all.
        at = int(safe[answered[safe].argmax()] if ceilings else safe[0])
        return at, float(least[at])

    at, margin = best(list(limits))
    fit: Fit = "holds" if margin >= HOLDS else "thin" if margin >= 0 else "none"
    if margin < -HOLDS and ceilings:
        at = best(ceilings)[0]  # The limits clearly conflict. A wrong answer costs more than none.
    growth = {
        metric: (MARGIN / max(float(values[at]), 1e-3)) ** 2
        for metric, values in margins.items()
        if fit == "thin" and values[at] < HOLDS
    }
    return at, fit, growth


def _margin(sweep: Sweep, metric: Metric, limit: float, worth: float) -> Array:
    """How many standard errors lie between each threshold's share and the limit, on the good side."""
    gap = (limit - sweep.shares[metric]) * (1 if metric.is_ceiling else -1)
    if limit == metric.is_ceiling:
        return np.full_like(gap, np.inf)
    return np.asarray(gap * np.sqrt(sweep.counts[metric] * worth / max(limit * (1 - limit), 1e-6)))


def _unknown(outputs: Outputs) -> Outputs:
    return outputs.unknown or outputs.take(np.arange(0))


def _round_up(count: float) -> int:
    return 10 * math.ceil(count / 10)
