"""One candidate's scores, and each requirement as met, missed or not established."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import median

import numpy as np

from edgeproof.metrics import Requirement
from edgeproof.metrics.declared.accuracy import TOP1, WORST_CLASS_RECALL
from edgeproof.metrics.metric import Interval, Status
from edgeproof.metrics.observations import Observations, Paired, always_answering
from edgeproof.metrics.pass_reject import log_odds
from edgeproof.stats.bounds import Rate, Share
from edgeproof.stats.classic import ALPHA, wilson
from edgeproof.stats.guessing import chance_of_guessing
from edgeproof.stats.settle import remedy
from edgeproof.study.folds import in_fold
from edgeproof.study.model_file import PRODUCTION
from edgeproof.study.requirements import COLLAPSE_BELOW
from edgeproof.verdict import rules
from edgeproof.verdict.evidence import Evidence, Holdout, Results, Subset, pair_up
from edgeproof.verdict.schema import Candidate, Check, Figure, Scores, SeedScore, TimingSummary, WeakClass

NEAR_CHANCE, NEAR_CHANCE_TAIL = 1.5, 0.001
"""A score under 1.5 times chance must beat it at this stricter level, or one guesser in 20 would pass."""


def assess(
    evidence: Evidence,
    holdout: Holdout,
    trial: Results,
    images: Subset,
    rivals: int,
    baseline: Results | None = None,
) -> Candidate:
    """`rivals` counts the files tried on these images: the best of many looks better than it is."""
    protocol = evidence.protocol
    if protocol.adapted:  # Its file was picked among an earlier run's candidates.
        rivals = max(rivals, protocol.adapted.rivals)
    subject, tail = evidence.judged(trial), ALPHA / rivals
    own = observe(evidence, holdout, trial, images, baseline)
    seen = over_folds(evidence, trial, own)
    checks = [
        found
        for need in protocol.requirements.listed
        if (found := check(need, seen, tail, subject.has_one_seed_left))
    ]
    is_production = trial.key.model == PRODUCTION  # It has no folds, and answers for the classes it knows.
    for found in checks if protocol.dataset.folds and not is_production else ():
        _allow_for_the_file(found, check(found.need, own, tail), trial.folds is None)

    for found in checks if set(holdout.own_classes) - seen.tested_classes else ():
        if found.metric is WORST_CLASS_RECALL and found.status == "met" and not is_production:
            found.status, found.obstacle, found.low = "not_established", "untested_class", 0.0

    chance = _chance(holdout, images)
    floor = next((found for found in checks if found.metric is TOP1), None)
    at_chance = _at_chance(seen.mean_recall(), chance, tail) and not _is_no_guess(subject, images, floor)
    if seen.good and seen.answers:  # Its rule may do well even where the top class is always "good".
        at_chance = rules.is_blind(seen)
        if at_chance and overall(checks) == "missed":  # The limits may have forced the threshold to one end.
            at_chance = not rules.scores_tell_apart(seen)
    collapsed = _has_collapsed(trial, own.fp32)
    is_ruled_out = collapsed or (at_chance and not (floor and floor.limit <= chance))
    recipe = replace(own, label_rank=images.ranks(trial.scored))
    return Candidate(
        **dict(_scores(holdout, trial, recipe, ALPHA / 2)),
        name=str(trial.key),
        label=evidence.label(trial.key),
        model=trial.key.model,
        config=trial.key.config,
        precision=trial.key.precision,
        seeds=[
            SeedScore(**vars(scored), top1=top1)
            for scored, top1 in zip(trial.scored, recipe.right().mean(axis=1), strict=True)
        ],
        missing_seeds=list(trial.missing_seeds),
        seed_to_ship=trial.shipped.seed,
        judged=_scores(holdout, subject, seen, tail),
        checks=checks,
        status="missed" if is_ruled_out else overall(checks),
        collapsed=collapsed,
        at_chance=at_chance,
        threshold=rules.tested(trial.shipped, images, own) if protocol.needs_rule else None,
        inspection=rules.inspection(seen, tail) if seen.good and seen.answers else None,
        n_folds=1 + len(trial.folds or ()),
        weak_classes=[] if seen.good else _weak_classes(holdout, trial.file(), images),
    )


def observe(
    evidence: Evidence, holdout: Holdout, trial: Results, images: Subset, baseline: Results | None = None
) -> Observations:
    """On the test split. A rule belongs to one file, so that file decides even where recipes are judged."""
    protocol, subject, file = evidence.protocol, evidence.judged(trial), trial.shipped
    own, fp32 = pair_up(subject.scored, evidence.fp32(trial.key))
    seen = Observations(
        classes=holdout.classes,
        labels=images.labels,
        label_rank=images.ranks(subject.scored),
        answers=always_answering(file.predicted[images.chosen], file.confidence[images.chosen]),
        units=images.units,
        good=protocol.dataset.good,
        has_top5=holdout.has_top5,
        precision=trial.key.precision,
        fp32=Paired(images.right(own), images.right(fp32), images.labels, images.units) if own else None,
        baseline=_beside(images, subject, evidence.judged(baseline)) if baseline else None,
        timing=merge_timings(list(subject.timings.values())),
        includes_preprocessing=protocol.requirements.include_preprocessing,
        size_mb=subject.size_mb,
    )
    if not protocol.needs_rule:
        return seen
    if not (file.fitted and (rule := file.fitted.rule) and file.outputs):
        return replace(seen, answers=None)
    outputs = file.outputs()
    answers = rule.apply(outputs.logits[images.chosen])
    answers = answers._replace(named=file.columns[answers.named])
    if rule.inspects:  # as a distance from the threshold, so that the folds' scores can be set together
        answers = answers._replace(scores=log_odds(answers.scores) - log_odds(rule.threshold))
    return replace(seen, answers=answers, unknown=Observations.of(outputs, rule=rule).unknown)


def over_folds(evidence: Evidence, trial: Results, own: Observations) -> Observations:
    """What is judged: with folds, what each fold's own file and rule did on its parts."""
    if not trial.folds:
        return own
    # Under its own key, or untrained weights would be paired with the first fold's FP32 results.
    keys = [trial.key._replace(config=in_fold(trial.key.config, 2 + at)) for at in range(len(trial.folds))]
    others = [
        observe(evidence, fold.holdout, Results(key, [fold.scored]), fold.holdout.judged())
        for key, fold in zip(keys, trial.folds, strict=True)
    ]
    return own.joined(others)


def check(need: Requirement, seen: Observations, tail: float, one_seed_left: bool = False) -> Check | None:
    """None where the requirement does not apply."""
    if (estimate := need.measure(seen)) is None:
        return None
    found = Check(
        requirement=need.metric.key, class_name=need.class_name, limit=need.limit, status="not_established"
    )
    if isinstance(estimate, str):
        return found.model_copy(update={"obstacle": estimate})
    low, high = estimate.bounds(tail)
    found.status, found.value, found.low, found.high = need.status(low, high), estimate.value, low, high
    if found.status == "not_established":
        found.obstacle = "too_close"
    if isinstance(estimate, Interval):
        if math.isinf(high):
            found.high, found.obstacle = None, found.obstacle and "few_timings"
        return found.model_copy(update=estimate.facts)
    if isinstance(estimate, Rate):
        found.n_parts = estimate.n_parts
    elif one_seed_left:
        # One seed shows no seed noise, so losing the others would otherwise make the limit easier to clear.
        found.status, found.obstacle = "not_established", "one_seed_left"
    if found.obstacle != "too_close":
        return found

    def settled(image_factor: float, more_seeds: int) -> bool:
        return need.status(*estimate.projected(image_factor, more_seeds).bounds(tail)) != "not_established"

    return found.model_copy(update=vars(remedy(settled, found.n_parts or need.metric.n_evidence(seen))))


def overall(checks: Sequence[Check]) -> Status:
    statuses = {found.status for found in checks}
    return "missed" if "missed" in statuses else "not_established" if "not_established" in statuses else "met"


def void_for_leaks(candidate: Candidate) -> None:
    """Where every test image is a leak, its scores establish nothing."""
    candidate.status, candidate.checks, candidate.versus = "not_established", [], None
    candidate.at_chance, candidate.threshold, candidate.inspection = False, None, None


def merge_timings(timings: Sequence[TimingSummary]) -> TimingSummary | None:
    """Each seed's engine is timed apart. A recipe gets their median, and bounds that hold for every one."""
    if not timings:
        return None
    rates = [timing.images_per_s for timing in timings]
    return timings[0].model_copy(
        update={
            "p50_ms": median(timing.p50_ms for timing in timings),
            "p99_ms": median(timing.p99_ms for timing in timings),
            "p99_low_ms": min(timing.p99_low_ms for timing in timings),
            "p99_upper_ms": max(timings, key=lambda timing: timing.p99_ceiling).p99_upper_ms,
            "images_per_s": Figure(
                value=median(rate.value for rate in rates),
                low=min(rate.low for rate in rates),
                high=max(rate.high for rate in rates),
            ),
            "percentiles_ms": {
                name: median(timing.percentiles_ms[name] for timing in timings)
                for name in timings[0].percentiles_ms
            },
            "flags": sorted({flag for timing in timings for flag in timing.flags}),
        }
    )


def _allow_for_the_file(over_all: Check, alone: Check | None, folds_are_missing: bool) -> None:
    """A limit is not met if the file that ships misses it on its own fold. Also names missing folds."""
    if over_all.status == "met" and alone and alone.status == "missed":
        over_all.status, over_all.obstacle = "not_established", "file_misses"
    elif folds_are_missing and over_all.obstacle == "too_close":
        over_all.obstacle = "folds_unfinished"


def _beside(images: Subset, trial: Results, baseline: Results) -> Paired | None:
    """On the classes that the baseline knows."""
    images = images.where(np.isin(images.labels, baseline.scored[0].columns))
    own, other = (
        [(file.checkpoint, file.evaluation_id) for file in side.scored] for side in (trial, baseline)
    )
    is_same = own == other and trial.key.precision == baseline.key.precision
    pair = images.right(trial.scored), images.right(baseline.scored)
    return Paired(*pair, images.labels, images.units, is_same) if len(images) else None


def _scores(holdout: Holdout, trial: Results, seen: Observations, tail: float) -> Scores:
    everything = holdout.everything()
    return Scores(
        top1=Figure.of(seen.share(seen.right()), tail),
        top1_with_leaks=Figure.of(Share.of(everything.right(trial.scored), everything.units), tail),
        top5=Figure.of(seen.share(seen.right(5)), tail) if seen.has_top5 else None,
        macro_top1=Figure.of(seen.mean_recall(), tail),
        timing=merge_timings(list(trial.timings.values())),
        size_mb=trial.size_mb,
    )


def _has_collapsed(trial: Results, fp32: Paired | None) -> bool:
    """By the test split or, where FP32 was not scored on it, by the calibration's own estimate."""
    if trial.key.precision == "fp32":
        return False
    return bool(fp32.own.mean() < COLLAPSE_BELOW * fp32.other.mean()) if fp32 else trial.collapsed


def _chance(holdout: Holdout, images: Subset) -> float:
    tested = len(np.unique(images.labels))
    return 1 / (tested if tested > 1 else len(holdout.classes))


def _at_chance(macro: Share, chance: float, tail: float) -> bool:
    """By the mean recall of the classes, which no guess can raise: not even always the largest class."""
    if macro.value < NEAR_CHANCE * chance:
        tail = min(tail, NEAR_CHANCE_TAIL)
    # On a handful of images even a perfect score is not shown to beat chance. That is no sign of a fault.
    return macro.value < (1 + chance) / 2 and macro.bounds(tail)[0] <= chance


def _is_no_guess(trial: Results, images: Subset, floor: Check | None) -> bool:
    """Whether it beats guessing by its top-1 or by its answers, where the mean recall is unsure."""
    if floor and floor.status == "met" and floor.limit > np.bincount(images.labels).max() / len(images):
        return True
    return all(
        chance_of_guessing(file.predicted[images.chosen], images.labels, images.units) < NEAR_CHANCE_TAIL
        for file in trial.scored
    )


def _weak_classes(holdout: Holdout, file: Results, images: Subset) -> list[WeakClass]:
    """The surest first: 0 of 28 comes before 0 of 2."""
    support, right = np.bincount(images.labels), np.bincount(images.labels, images.right(file.scored)[0])
    weak = [
        WeakClass(name=holdout.classes[index], right=right[index], support=support[index])
        for index in np.flatnonzero(2 * right < support).tolist()
    ]
    return sorted(weak, key=lambda found: wilson(found.right / found.support, found.support, 2)[1])
