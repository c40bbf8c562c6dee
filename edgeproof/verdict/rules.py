"""What a file's decision rule does on the test split: when it is not sure, or what it passes and rejects."""

import math

import numpy as np

from edgeproof.metrics.decision import confidence_of
from edgeproof.metrics.declared.answers import ANSWERED
from edgeproof.metrics.not_sure import Ranked
from edgeproof.metrics.observations import Observations
from edgeproof.metrics.outputs import Outputs
from edgeproof.stats.bounds import part_weights, subset_units
from edgeproof.stats.classic import ALPHA
from edgeproof.stats.compare import Contrast
from edgeproof.stats.noise import Array, Noise, Sample
from edgeproof.verdict.evidence import Scored, Subset
from edgeproof.verdict.schema import Bin, Figure, Inspection, PartOutcomes, Threshold

CURVE_POINTS, BINS = 60, 10


def tested(file: Scored, images: Subset, seen: Observations) -> Threshold:
    """`seen` is what the file did on `images`."""
    if not (file.fitted and file.outputs):
        return Threshold(fit="unfinished")
    threshold = Threshold(**dict(file.fitted))
    if (rule := threshold.rule) is None:
        return threshold
    threshold.test = seen.rates()
    if not rule.inspects:
        outputs = file.outputs().take(images.chosen)
        sweep = Ranked(outputs, rule.score, rule.temperature).sweep()
        steps = np.arange(1, CURVE_POINTS + 1) / CURVE_POINTS
        threshold.curve = list(map(sweep.rates, np.unique(np.searchsorted(sweep.shares[ANSWERED], steps))))
        threshold.calibration = _calibration(outputs, rule.temperature)
        threshold.calibration_before = _calibration(outputs, 1.0) if rule.temperature != 1 else []
    return threshold


def inspection(seen: Observations, tail: float) -> Inspection | None:
    """None without both good and defective parts."""
    is_good = seen.is_good
    if is_good.all() or not is_good.any():
        return None
    wrong, reviewed = np.where(is_good, seen.decided("reject"), seen.decided("pass")), seen.decided("review")

    def outcomes(name: str, among: Array) -> PartOutcomes:
        errors, reviews = seen.rate(among, wrong), seen.rate(among, reviewed)
        assert errors and reviews
        return PartOutcomes(
            name=name,
            is_good=is_good[among].all(),
            n_parts=errors.n_parts,
            n_images=among.sum(),
            wrong=Figure.of(errors, tail),
            reviewed=reviews.value,
        )

    return Inspection(
        defective=outcomes("defective", ~is_good),
        good=outcomes("good", is_good),
        classes=[outcomes(seen.classes[label], seen.labels == label) for label in np.unique(seen.labels)],
        curve=_misses_against_false_rejects(seen),
    )


def is_blind(seen: Observations) -> bool:
    """Whether an inspection passes defective parts about as readily as good ones."""
    good, defective = (seen.rate(among, seen.decided("pass")) for among in (seen.is_good, ~seen.is_good))
    if good is None or defective is None:
        return False
    return good.value - defective.value < 0.2 and defective.bounds(ALPHA)[1] >= good.bounds(ALPHA)[0]


def scores_tell_apart(seen: Observations) -> bool:
    """Whether defective parts are shown to score higher than good ones, by Mann and Whitney's test."""
    from scipy.stats import mannwhitneyu  # slow to import, and seldom needed

    assert seen.answers
    means = [_by_part(seen, among, seen.answers.scores) for among in (seen.is_good, ~seen.is_good)]
    return bool(mannwhitneyu(*means, alternative="less", method="asymptotic").pvalue < ALPHA)


def lead(first: Observations, second: Observations) -> Contrast:
    """The first's score minus the second's, on the same images: `Inspection.score`, or else top-1."""
    is_good = first.is_good
    if not (first.answers and second.answers and is_good.any() and not is_good.all()):
        return Contrast.of(Sample(first.right()), Sample(second.right()), first.units)
    rights, halves = [seen.decided("pass") == is_good for seen in (first, second)], []
    for among in (is_good, ~is_good):
        a, b = (Sample(_by_part(first, among, right)[None]) for right in rights)
        halves.append(Contrast.of(a, b))
    return Contrast(
        sum(half.difference for half in halves) / 2,
        Noise(sum(half.noise.images for half in halves) / 4),
        4 / sum(1 / half.n_units for half in halves),
    )


def _by_part(seen: Observations, among: Array, values: Array) -> Array:
    """For each part among those images, the mean of its photographs' values."""
    units = subset_units(seen.units, among)
    parts = np.arange(among.sum()) if units is None else units
    return np.asarray(np.bincount(parts, values[among]) / np.bincount(parts))


def _misses_against_false_rejects(seen: Observations) -> list[tuple[float, float]]:
    """The corners of the curve: one before and after each defect's score, or as many as can be seen."""
    assert seen.answers
    scores, is_good = seen.answers.scores, seen.is_good
    cuts = np.unique(scores[~is_good])
    cuts = cuts[np.unique(np.geomspace(1, len(cuts), 4 * CURVE_POINTS).round().astype(int)) - 1]
    cuts = np.concatenate([[-np.inf], np.column_stack([cuts, np.nextafter(cuts, np.inf)]).ravel(), [np.inf]])

    def passed(among: Array) -> Array:
        weights = part_weights(subset_units(seen.units, np.flatnonzero(among)), among.sum())
        return np.asarray((scores[among] < cuts[:, None]) @ weights / weights.sum())

    return list(zip((1 - passed(is_good)).round(5).tolist(), passed(~is_good).round(5).tolist(), strict=True))


def _calibration(outputs: Outputs, temperature: float) -> list[Bin]:
    """Bins with equal numbers of images, since most confidences crowd near 1."""
    confidence, right = confidence_of(outputs.logits, "probability", temperature), ~outputs.wrong
    bins = np.array_split(np.argsort(confidence, kind="stable"), min(BINS, math.ceil(len(outputs) / 20)))
    return [Bin(confidence=confidence[rows].mean(), accuracy=right[rows].mean()) for rows in bins]
