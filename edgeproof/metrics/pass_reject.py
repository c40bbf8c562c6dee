"""Fitting an inspection's rule on validation images: at which scores a part passes, and is rejected.

The thresholds are those most likely to get every limit established on the test split. A threshold that only
just kept to a limit on validation would leave it open half of the time, however good the model.
"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from edgeproof.metrics.declared.answers import ANSWERED
from edgeproof.metrics.declared.inspection import FALSE_REJECTS, MISSED
from edgeproof.metrics.metric import Requirement
from edgeproof.metrics.observations import Observations
from edgeproof.metrics.outputs import Outputs
from edgeproof.metrics.rule import DecisionRule, Fit, FittedRule
from edgeproof.stats.bounds import Rate, part_weights
from edgeproof.stats.classic import ALPHA, z_score
from edgeproof.stats.noise import Array
from edgeproof.stats.temperature import fit_temperature

N_THRESHOLDS = 300
TEST_PER_VALIDATION, WITH_FOLDS = 2, 9
"""Tested parts for each validation part, by default. The real test split has no say, not even by its size."""
COST_OF_ERRORS = 3
"""One point more of any error is worth 3% more chance of establishing the limits."""
LARGEST_LOG_ODDS = 30  # beyond it, a probability cannot be told from 1


def fit(
    validation: Outputs,
    classes: Sequence[str],
    good: Sequence[str],
    needs: Sequence[Requirement],
    application: str | None = None,
    has_folds: bool = False,
) -> FittedRule:
    """`classes` names the columns of the logits. An application's graph already holds its temperature."""
    columns = [column for column, name in enumerate(classes) if name in good]
    rule = DecisionRule(score="defect", temperature=1, threshold=0.5, reject_from=0.5, good=columns)
    if len(np.unique(np.isin(validation.labels, columns))) < 2:
        return FittedRule(fit="no_validation", rule=rule)
    if not application:
        rule.temperature = fit_temperature(validation.logits, validation.labels)
    needs = [need for need in needs if need.metric.tally]
    sweep = _Sweep(validation, classes, rule, any(need.metric is ANSWERED for need in needs))
    low, high = sweep.best(needs, WITH_FOLDS if has_folds else TEST_PER_VALIDATION)
    rule.threshold, rule.reject_from = float(special.expit(low)), float(special.expit(high))
    seen = Observations.of(validation, classes, rule)
    return FittedRule(fit=_fit(seen, needs), rule=rule, validation=seen.rates())


def log_odds(probabilities: Array | float) -> Array:
    return np.asarray(np.clip(special.logit(probabilities), -LARGEST_LOG_ODDS, LARGEST_LOG_ODDS))


class _Sweep:
    """What every pair of thresholds would do. Without `reviews`, the two of a pair are equal."""

    def __init__(
        self, validation: Outputs, classes: Sequence[str], rule: DecisionRule, reviews: bool
    ) -> None:
        every = np.arange(N_THRESHOLDS)
        self._passes, self._rejects = np.triu_indices(N_THRESHOLDS) if reviews else (every, every)

        def all_decided(threshold: float, reject_from: float) -> Observations:
            fixed = rule.model_copy(update={"threshold": threshold, "reject_from": reject_from})
            return Observations.of(validation, classes, fixed)

        self._zones = all_decided(2, 2), all_decided(0, 2), all_decided(0, 0)  # passed, reviewed, rejected
        self._units = validation.units
        scores, is_good = log_odds(rule.apply(validation.logits).scores), self._zones[0].is_good
        # Each score is spread by a kernel. So the tail beyond the worst of a few defects is not taken to be
        # empty, and where good and defective parts are far apart the threshold lies well between them.
        widths = np.where(is_good, _bandwidth(scores[is_good]), _bandwidth(scores[~is_good]))
        reach = 4 * widths.max()
        ends = np.clip(
            [scores.min() - reach, scores.max() + reach], -LARGEST_LOG_ODDS - 1, LARGEST_LOG_ODDS + 1
        )
        self.thresholds = np.linspace(ends[0], ends[1], N_THRESHOLDS)
        gaps = (self.thresholds[:, None] - scores).astype(np.float32)
        self._below, self._smoothly_below = (
            (gaps > 0).astype(np.float32),
            special.expit(gaps / widths.astype(np.float32)),
        )

    def best(self, needs: Sequence[Requirement], test_ratio: float) -> tuple[float, float]:
        allowed = np.ones(len(self._passes), bool)
        missed, rejected, answered = (
            self._rate(Requirement(m, 0))[0] for m in (MISSED, FALSE_REJECTS, ANSWERED)
        )
        merit = -COST_OF_ERRORS * (missed + rejected + 1 - answered)
        for need in needs:
            chance = _log_chance(need, *self._rate(need), test_ratio)
            # A limit that no threshold is likely to establish must not cost the others theirs.
            merit += chance * (1 if need.metric is MISSED else np.exp(chance.max()))
            if need.metric is MISSED:  # Where the limits conflict, a miss costs more than a false reject.
                allowed &= self._rate(need, smooth=False)[0] <= need.limit + 1e-6
        allowed[0] = True  # it rejects everything
        merit[~allowed] = -np.inf
        as_good = np.flatnonzero(merit >= merit.max() - 1e-3)
        middle = as_good[len(as_good) // 2]
        return self.thresholds[self._passes[middle]], self.thresholds[self._rejects[middle]]

    def _rate(self, need: Requirement, smooth: bool = True) -> tuple[Array, Array]:
        """Its value, and the number of parts that it is a share of."""
        below = self._smoothly_below if smooth else self._below
        tallies = [need.tally(zone) for zone in self._zones]
        ever = np.any([among for among, _ in tallies], axis=0)
        weights = np.zeros(len(ever))
        weights[ever] = part_weights(None if self._units is None else self._units[ever], ever.sum())

        def total(masks: Sequence[Array]) -> Array:
            passed, reviewed, rejected = (weights * mask for mask in masks)
            shifts = below @ np.column_stack([passed - reviewed, reviewed - rejected]).astype(np.float32)
            return np.asarray(
                np.maximum(shifts[self._passes, 0] + shifts[self._rejects, 1] + rejected.sum(), 0)
            )

        count = total([among for among, _ in tallies])
        events = total([among & found for among, found in tallies])
        return np.minimum(events / np.maximum(count, 1e-9), 1), count


def _bandwidth(scores: Array) -> float:
    """Silverman's rule, as the scale of a logistic kernel. Two or three scores say little of their spread."""
    quartiles = np.subtract(*np.percentile(scores, [75, 25])) / 1.34
    spread = max(min(float(scores.std()), quartiles), 0.1, 1 / len(scores))
    return float(0.9 * spread * len(scores) ** -0.2 / 1.81)


def _log_chance(need: Requirement, rate: Array, n_parts: Array, test_ratio: float) -> Array:
    """The log of the chance that the test establishes the limit, by Anscombe's arcsine transform."""
    angle = np.arcsin(np.sqrt((rate * n_parts + 3 / 8) / (n_parts + 3 / 4)))
    room = (np.arcsin(np.sqrt(need.limit)) - angle) * (1 if need.metric.is_ceiling else -1)
    noise = 1 / np.sqrt(4 * n_parts + 2)
    test_noise = noise / np.sqrt(test_ratio)
    return np.asarray(special.log_ndtr((room - z_score(ALPHA) * test_noise) / np.hypot(noise, test_noise)))


def _fit(seen: Observations, needs: Sequence[Requirement]) -> Fit:
    rates = [(need, rate) for need in needs if isinstance(rate := need.measure(seen), Rate)]
    if any(need.shortfall(rate.value) > 1e-9 for need, rate in rates):
        return "none"
    return "holds" if all(need.status(*rate.bounds(ALPHA)) == "met" for need, rate in rates) else "thin"
