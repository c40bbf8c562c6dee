"""What a search aims at: one smooth figure from a model's validation logits, for any requirements.

On a few hundred images a metric moves in steps, and on ten defects a miss rate is mostly luck. So each
metric has a stand-in that also counts how nearly an image went the other way.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np
from scipy import special

from edgeproof.metrics.decision import confidence_of
from edgeproof.metrics.declared.accuracy import TOP1
from edgeproof.metrics.metric import Requirement
from edgeproof.metrics.observations import Observations
from edgeproof.metrics.outputs import Outputs
from edgeproof.metrics.pass_reject import log_odds
from edgeproof.metrics.rule import DecisionRule
from edgeproof.stats.bounds import part_weights
from edgeproof.stats.noise import Array
from edgeproof.stats.temperature import fit_temperature

DRAWS = 24
JITTER = 0.5
"""Of the noise that would draw each image's class from its calibrated probabilities."""
ONE_SD = 0.1587  # the tail beyond it


@dataclass(frozen=True)
class Objective:
    value: float  # from 0 to 1, and higher is better
    error: float  # its standard error
    label: str


def aimed_at(needs: Sequence[Requirement], good: Sequence[str]) -> list[object]:
    """All that shapes the objective, for a stage's key. It is empty where the objective is top-1."""
    aims = [need for need in needs if need.metric.is_about_outputs]
    if not good and all(need.metric is TOP1 for need in aims):
        return []
    return [*(need.as_json for need in aims), *good]


def objective(
    outputs: Outputs, classes: Sequence[str], needs: Sequence[Requirement], good: Sequence[str] = ()
) -> Objective:
    """`classes` names the columns of the logits. Each topic with requirements counts alike."""
    seen = Observations.of(outputs, classes)
    topics = []
    if aimed_at(needs, good):
        temperature = fit_temperature(outputs.logits, outputs.labels)
        outputs = replace(outputs, logits=outputs.logits / temperature)
        if good:
            topics.append(_separation(outputs, classes, needs, good))
        elif any(need.metric.topic == "answers" for need in needs):
            topics.append([_accuracy_when_sure(outputs)])
        topics.append(_jittered(outputs, seen, [need for need in needs if need.metric.topic == "accuracy"]))
    if means := [_mean(aims) for aims in topics if aims]:
        return _mean(means)
    share = seen.share(seen.right())
    return Objective(share.value, float(np.sqrt(share.noise.images)), TOP1.label)


def _mean(aims: Sequence[Objective]) -> Objective:
    label = " and ".join(dict.fromkeys(aim.label for aim in aims))
    return Objective(fmean(aim.value for aim in aims), fmean(aim.error for aim in aims), label)


def _jittered(outputs: Outputs, seen: Observations, needs: Sequence[Requirement]) -> list[Objective]:
    """Any metric of the named classes, averaged over small random changes to the logits."""
    rng = np.random.default_rng(0)
    noises = (JITTER * rng.gumbel(size=outputs.logits.shape) for _ in range(DRAWS if needs else 0))
    shaken = (replace(outputs, logits=outputs.logits + noise) for noise in noises)
    draws = [Observations.of(draw, seen.classes) for draw in shaken]
    aims = []
    for need in needs:
        estimate = need.measure(seen)
        if estimate is None or estimate == "no_images":
            continue
        low, high = (0.0, 0.0) if isinstance(estimate, str) else estimate.bounds(ONE_SD)
        value = fmean(getattr(need.measure(draw), "value", float(need.metric.is_ceiling)) for draw in draws)
        aims.append(Objective(1 - value if need.metric.is_ceiling else value, (high - low) / 2, need.label))
    return aims


def _accuracy_when_sure(outputs: Outputs) -> Objective:
    """The accuracy on the surest images, averaged over every share of the images that could be answered."""
    order = np.argsort(-confidence_of(outputs.logits, "probability", 1), kind="stable")

    def area(drawn: Array) -> float:
        weights = drawn[order]
        right = np.cumsum(weights * ~outputs.wrong[order]) / np.cumsum(weights)
        return float(np.average(right, weights=weights))

    return _resampled(area, outputs, "accuracy when it answers")


def _separation(
    outputs: Outputs, classes: Sequence[str], needs: Sequence[Requirement], good: Sequence[str]
) -> list[Objective]:
    """For each limit on misses, the share of the good parts that pass at the threshold that keeps to it.

    The threshold is not one defect's score, but a weighted mean of those near it, as in Harrell and Davis's
    quantile. With no limit on misses every threshold counts alike, which gives the area under the ROC curve.
    """
    columns = [column for column, name in enumerate(classes) if name in good]
    rule = DecisionRule(score="defect", temperature=1, threshold=2, reject_from=2, good=columns)
    passed = Observations.of(outputs, classes, rule)
    scores, is_good = log_odds(rule.apply(outputs.logits).scores), passed.is_good
    if is_good.all() or not is_good.any():
        return []
    width = max(float(scores[is_good].std() + scores[~is_good].std()) / 8, 1e-6)

    def aim(among: Array, limit: float | None) -> Objective:
        defects, goods = np.flatnonzero(among)[np.argsort(scores[among])], np.flatnonzero(is_good)
        of_defects, of_goods = (part_weights(outputs.take(at).units, len(at)) for at in (defects, goods))
        n_parts = 0 if limit is None else of_defects.sum()
        shape = 1 + n_parts * (limit or 0), 1 + n_parts * (1 - (limit or 0))
        passes = special.expit(np.subtract.outer(scores[defects], scores[goods], dtype=np.float32) / width)

        def passing(drawn: Array) -> float:
            ranks, weights = np.cumsum(of_defects * drawn[defects]), of_goods * drawn[goods]
            chances = np.diff(special.betainc(*shape, ranks / ranks[-1]), prepend=0)
            return float(chances @ passes @ weights / weights.sum())

        return _resampled(passing, outputs, "good parts passed" + " at the miss limit" * (limit is not None))

    tallies = [(need, *need.tally(passed)) for need in needs if need.metric.topic == "inspection"]
    limits = [(among, need.limit) for need, among, events in tallies if (among & events).any()]
    return [aim(among, limit) for among, limit in limits] or [aim(~is_good, None)]


def _resampled(figure: Callable[[Array], float], outputs: Outputs, label: str) -> Objective:
    """`figure` takes a weight for each image. Its error is that of a Bayesian bootstrap over the units."""
    rng, units = np.random.default_rng(0), outputs.numbered()
    draws = [figure(rng.exponential(size=units.max() + 1)[units]) for _ in range(DRAWS)]
    return Objective(figure(np.ones(len(outputs))), float(np.std(draws, ddof=1)), label)
