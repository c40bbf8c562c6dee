"""One candidate's scores, and each requirement as met, missed or not established."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import median

import numpy as np

from edgeproof.stats.bounds import Estimate, Kept, Share, WorstClass, against_floor, macro_share
from edgeproof.stats.classic import ALPHA, wilson
from edgeproof.stats.guessing import chance_of_guessing
from edgeproof.stats.settle import remedy
from edgeproof.study.requirements import COLLAPSE_BELOW, Requirements
from edgeproof.verdict import not_sure
from edgeproof.verdict.evidence import Evidence, Holdout, Images, Trial, pair_up
from edgeproof.verdict.schema import (
    CEILINGS,
    Candidate,
    Check,
    Figure,
    Obstacle,
    Scores,
    SeedScore,
    Status,
    Timing,
    WeakClass,
)
from edgeproof.verdict.threshold import Threshold

NEAR_CHANCE, NEAR_CHANCE_TAIL = 1.5, 0.001
"""A score under 1.5 times chance must beat it at this stricter level, or one guesser in 20 would pass."""


def assess(evidence: Evidence, holdout: Holdout, trial: Trial, images: Images, rivals: int) -> Candidate:
    """`rivals` counts the candidates tried on the requirements: the best of many looks better than it is."""
    if adapted := evidence.protocol.adapted:  # Its file was picked among an earlier run's candidates.
        rivals = max(rivals, adapted.rivals)
    subject, tail = evidence.judged(trial), ALPHA / rivals
    shares, kept = _shares(holdout, subject, images), _kept(evidence, subject, images)
    judged = _scores(holdout, subject, shares, tail)

    needs = evidence.protocol.requirements
    estimates: dict[str, Estimate | None] = dict(shares)
    if needs.worst_class_recall is not None:
        right = images.right(subject.scored)
        estimates["worst_class_recall"] = WorstClass.of(right, images.labels, images.units)
    if trial.key.precision != "fp32":
        estimates["fp32_kept"] = kept
    checks = [
        _accuracy_check(name, floor, estimate, subject, len(images), tail)
        for name, estimate in estimates.items()
        if (floor := getattr(needs, name)) is not None
    ]
    threshold, answering = _threshold(evidence, trial.file(), images, tail)
    checks += answering
    checks += _device_checks(needs, judged.timing, judged.size_mb)
    chance = _chance(holdout, images)
    at_chance = _at_chance(shares["macro_top1"], chance, tail) and not _is_no_guess(subject, images, checks)
    accepts_chance = needs.top1 is not None and needs.top1 <= chance

    return Candidate(
        **dict(_scores(holdout, trial, _shares(holdout, trial, images), ALPHA / 2)),
        name=str(trial.key),
        label=evidence.label(trial.key),
        model=trial.key.model,
        config=trial.key.config,
        precision=trial.key.precision,
        seeds=[
            SeedScore(
                seed=one.seed,
                evaluation_id=one.evaluation_id,
                top1=score,
                validation_top1=one.validation_top1,
                validation_loss=one.validation_loss,
            )
            for one, score in zip(trial.scored, images.right(trial.scored).mean(axis=1), strict=True)
        ],
        missing_seeds=list(trial.missing_seeds),
        seed_to_ship=trial.seed_to_ship(),
        judged=judged,
        checks=checks,
        status="missed" if at_chance and not accepts_chance else _overall(checks),
        collapsed=trial.key.precision != "fp32" and kept is not None and kept.value < COLLAPSE_BELOW,
        at_chance=at_chance,
        threshold=threshold,
        weak_classes=_weak_classes(holdout, trial.file(), images),
    )


def void_for_leaks(candidate: Candidate) -> None:
    """Where every test image is a leak, its scores establish nothing."""
    candidate.status, candidate.checks, candidate.versus = "not_established", [], None
    candidate.at_chance, candidate.threshold = False, None


def figure(share: Share, tail: float = ALPHA / 2) -> Figure:
    low, high = share.bounds(tail)
    return Figure(value=share.value, low=low, high=high, sd=share.sd)


def _shares(holdout: Holdout, trial: Trial, images: Images) -> dict[str, Share]:
    """By the name of the requirement that each would answer."""
    right = images.right(trial.scored)
    shares = {"top1": Share.of(right, images.units)}
    shares["macro_top1"] = macro_share(right, images.labels, images.units)
    if holdout.has_top5:
        shares["top5"] = Share.of(images.right(trial.scored, 5), images.units)
    return shares


def _scores(holdout: Holdout, trial: Trial, shares: dict[str, Share], tail: float) -> Scores:
    everything = holdout.everything()
    return Scores(
        top1=figure(shares["top1"], tail),
        top1_with_leaks=figure(Share.of(everything.right(trial.scored), everything.units), tail),
        top5=figure(shares["top5"], tail) if "top5" in shares else None,
        macro_top1=figure(shares["macro_top1"], tail),
        timing=merge_timings(list(trial.timings.values())),
        size_mb=max(trial.sizes.values()) / 1e6 if trial.sizes else None,
    )


def _chance(holdout: Holdout, images: Images) -> float:
    tested = len(np.unique(images.labels))
    return 1 / (tested if tested > 1 else len(holdout.classes))


def _at_chance(macro: Share, chance: float, tail: float) -> bool:
    """By the mean recall of the classes, which no guess can raise: not even always the largest class."""
    if macro.value < NEAR_CHANCE * chance:
        tail = min(tail, NEAR_CHANCE_TAIL)
    # On a handful of images even a perfect score is not shown to beat chance. That is no sign of a fault.
    return macro.value < (1 + chance) / 2 and macro.bounds(tail)[0] <= chance


def _is_no_guess(trial: Trial, images: Images, checks: Sequence[Check]) -> bool:
    """Two more proofs, for when a small class or a small test split leaves the mean recall unsure."""
    largest = np.bincount(images.labels).max() / len(images)
    if any(one.requirement == "top1" and one.status == "met" and one.limit > largest for one in checks):
        return True
    return all(
        chance_of_guessing(one.predicted[images.chosen], images.labels, images.units) < NEAR_CHANCE_TAIL
        for one in trial.scored
    )


def _weak_classes(holdout: Holdout, file: Trial, images: Images) -> list[WeakClass]:
    """The surest first: 0 of 28 comes before 0 of 2."""
    support, right = np.bincount(images.labels), np.bincount(images.labels, images.right(file.scored)[0])
    weak = [
        WeakClass(name=holdout.classes[index], right=right[index], support=support[index])
        for index in np.flatnonzero(2 * right < support).tolist()
    ]
    return sorted(weak, key=lambda one: wilson(one.right / one.support, one.support, 2)[1])


def merge_timings(timings: Sequence[Timing]) -> Timing | None:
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


def _kept(evidence: Evidence, trial: Trial, images: Images) -> Kept | None:
    own, fp32 = pair_up(trial.scored, evidence.fp32(trial.key))
    if not own or not (reference := images.right(fp32)).any():
        return None
    return Kept.of(images.right(own), reference, images.units)


def _threshold(
    evidence: Evidence, file: Trial, images: Images, tail: float
) -> tuple[Threshold | None, list[Check]]:
    """A threshold belongs to one file, so that file is judged even where the study judges recipes."""
    if not (limits := evidence.protocol.requirements.limits_on_answers):
        return None, []
    threshold = Threshold(fit="unfinished")
    rates: Mapping[str, Estimate] = {}
    if parts := evidence.logits(file.key, file.scored[0].seed):
        validation, test = parts
        known = replace(test.known.take(images.chosen), units=images.units)
        threshold = not_sure.fit(validation, limits, evidence.protocol.application)
        threshold, rates = not_sure.tested(threshold, replace(test, known=known))
    checks = []
    for name, limit in limits.items():
        if name not in rates:
            checks.append(_unmeasured(name, limit, "nothing_answered" if rates else "no_threshold"))
            continue
        # Of the unknown pictures that a user adds, only half go to the part that judges.
        n_images = 2 * len(test.unknown) if name == "max_unknown_accepted" else len(images)
        checks.append(_accuracy_check(name, limit, rates[name], file, n_images, tail))
    return threshold, checks


def _accuracy_check(
    name: str, floor: float, estimate: Estimate | None, trial: Trial, n_images: int, tail: float
) -> Check:
    if estimate is None:
        return _unmeasured(name, floor, "no_fp32")
    low, high = estimate.bounds(tail)
    status = _status(name, low, high, floor)
    check = Check(requirement=name, limit=floor, status=status, value=estimate.value, low=low, high=high)
    if trial.missing_seeds and len(trial.scored) == 1:
        # One seed shows no seed noise, so losing the others would otherwise make the floor easier to clear.
        check.status, check.obstacle = "not_established", "one_seed_left"
    elif status == "not_established":

        def settled(image_factor: float, more_seeds: int) -> bool:
            bounds = estimate.projected(image_factor, more_seeds).bounds(tail)
            return _status(name, *bounds, floor) != "not_established"

        needed = remedy(settled, n_images)
        check.more_seeds, check.more_images = needed.more_seeds, needed.more_images
        check.needs_both, check.obstacle = needed.needs_both, "too_close"
    return check


def _device_checks(needs: Requirements, timing: Timing | None, size_mb: float | None) -> Iterator[Check]:
    if needs.p99_ms is not None:
        yield _latency_check(needs.p99_ms, timing, needs.include_preprocessing)
    if needs.images_per_s is not None:
        if timing is None:
            yield _unmeasured("images_per_s", needs.images_per_s, "not_timed")
        else:
            rate = timing.images_per_s
            yield _measured("images_per_s", needs.images_per_s, rate.value, rate.low, rate.high)
    if needs.size_mb is not None:
        if size_mb is None:
            yield _unmeasured("size_mb", needs.size_mb, "no_size")
        else:
            yield _measured("size_mb", needs.size_mb, size_mb, size_mb, size_mb)


def _latency_check(limit: float, timing: Timing | None, include_preprocessing: bool) -> Check:
    if timing is None:
        return _unmeasured("p99_ms", limit, "not_timed")
    extra = timing.preprocess_ms if include_preprocessing else 0.0
    if extra is None:
        return _unmeasured("p99_ms", limit, "preprocessing_not_timed")
    check = _measured(
        "p99_ms", limit, timing.p99_ms + extra, timing.p99_low_ms + extra, timing.p99_ceiling + extra
    )
    check.preprocess_ms, check.includes_preprocessing = timing.preprocess_ms, include_preprocessing
    if timing.p99_upper_ms is None:
        check.high = None
        if check.obstacle:
            check.obstacle = "few_timings"
    return check


def _status(name: str, low: float, high: float, limit: float) -> Status:
    return against_floor(-high, -low, -limit) if name in CEILINGS else against_floor(low, high, limit)


def _measured(name: str, limit: float, value: float, low: float, high: float) -> Check:
    status = _status(name, low, high, limit)
    check = Check(requirement=name, limit=limit, status=status, value=value, low=low, high=high)
    if status == "not_established":
        check.obstacle = "too_close"
    return check


def _unmeasured(name: str, limit: float, obstacle: Obstacle) -> Check:
    return Check(requirement=name, limit=limit, status="not_established", obstacle=obstacle)


def _overall(checks: Sequence[Check]) -> Status:
    statuses = {check.status for check in checks}
    return "missed" if "missed" in statuses else "not_established" if "not_established" in statuses else "met"
