"""One candidate's scores, and each requirement as met, missed or not established."""

from collections.abc import Iterator, Sequence
from statistics import median

from edgeproof.stats.bounds import Estimate, Kept, Share, WorstClass, against_floor, macro_share
from edgeproof.stats.classic import ALPHA
from edgeproof.stats.settle import remedy
from edgeproof.study.requirements import COLLAPSE_BELOW, Requirements
from edgeproof.verdict import words
from edgeproof.verdict.evidence import Evidence, Holdout, Images, Trial, pair_up
from edgeproof.verdict.schema import Candidate, Check, Figure, SeedScore, Status, Timing


def assess(evidence: Evidence, holdout: Holdout, trial: Trial, images: Images, rivals: int) -> Candidate:
    """`rivals` counts the candidates tried on the requirements: the best of many looks better than it is."""
    right = images.right(trial.scored)
    top1, macro = Share.of(right, images.units), macro_share(right, images.labels, images.units)
    top5 = Share.of(images.right(trial.scored, 5), images.units) if holdout.has_top5 else None
    kept = _kept(evidence, trial, images)
    timing = merge_timings(list(trial.timings.values()))
    size_mb = max(trial.sizes.values()) / 1e6 if trial.sizes else None

    needs = evidence.protocol.requirements
    estimates: dict[str, Estimate | None] = {"top1": top1, "macro_top1": macro}
    if top5:
        estimates["top5"] = top5
    if needs.worst_class_recall is not None:
        estimates["worst_class_recall"] = WorstClass.of(right, images.labels, images.units)
    if trial.key.precision != "fp32":
        estimates["fp32_kept"] = kept
    checks = [
        _accuracy_check(name, floor, estimate, trial, len(images), ALPHA / rivals)
        for name, estimate in estimates.items()
        if (floor := getattr(needs, name)) is not None
    ]
    checks += _device_checks(needs, timing, size_mb)

    everything = holdout.everything()
    return Candidate(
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
            )
            for one, score in zip(trial.scored, right.mean(axis=1), strict=True)
        ],
        missing_seeds=list(trial.missing_seeds),
        seed_to_ship=trial.seed_to_ship(),
        top1=figure(top1),
        top1_with_leaks=figure(Share.of(everything.right(trial.scored), everything.units)),
        top5=figure(top5) if top5 else None,
        macro_top1=figure(macro),
        timing=timing,
        size_mb=size_mb,
        checks=checks,
        status=_overall(checks),
        collapsed=trial.key.precision != "fp32" and kept is not None and kept.value < COLLAPSE_BELOW,
    )


def void_for_leaks(candidate: Candidate) -> None:
    """Where every test image is a leak, its scores establish nothing."""
    candidate.status, candidate.checks = "not_established", []
    candidate.remark = "It was scored on leaked images alone."


def figure(share: Share) -> Figure:
    low, high = share.bounds(ALPHA / 2)
    return Figure(value=share.value, low=low, high=high, sd=share.sd)


def merge_timings(timings: Sequence[Timing]) -> Timing | None:
    """Each seed's engine is timed apart. We take their median, and bounds that hold for every one."""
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


def _accuracy_check(
    name: str, floor: float, estimate: Estimate | None, trial: Trial, n_images: int, tail: float
) -> Check:
    if estimate is None:
        return _unmeasured(name, floor, "There is no FP32 result to hold it against.")
    low, high = estimate.bounds(tail)
    status = against_floor(low, high, floor)
    check = Check(requirement=name, limit=floor, status=status, value=estimate.value, low=low, high=high)
    if trial.missing_seeds and len(trial.scored) == 1:
        # One seed shows no seed noise, so losing the others would otherwise make the floor easier to clear.
        check.status, check.advice = (
            "not_established",
            "Only one seed finished. Retry the others to settle it.",
        )
    elif status == "not_established":

        def settled(image_factor: float, more_seeds: int) -> bool:
            bounds = estimate.projected(image_factor, more_seeds).bounds(tail)
            return against_floor(*bounds, floor) != "not_established"

        needed = remedy(settled, n_images)
        check.more_seeds, check.more_images = needed.more_seeds, needed.more_images
        check.advice = words.advice(needed)
    return check


def _device_checks(needs: Requirements, timing: Timing | None, size_mb: float | None) -> Iterator[Check]:
    if needs.p99_ms is not None:
        yield _latency_check(needs.p99_ms, timing, needs.include_preprocessing)
    if needs.images_per_s is not None:
        if timing is None:
            yield _unmeasured("images_per_s", needs.images_per_s, "Its benchmark did not finish.")
        else:
            rate = timing.images_per_s
            yield _measured("images_per_s", needs.images_per_s, rate.value, rate.low, rate.high)
    if needs.size_mb is not None:
        if size_mb is None:
            yield _unmeasured("size_mb", needs.size_mb, "Its engine's size is not on record.")
        else:
            yield _measured("size_mb", needs.size_mb, size_mb, size_mb, size_mb)


def _latency_check(limit: float, timing: Timing | None, include_preprocessing: bool) -> Check:
    if timing is None:
        return _unmeasured("p99_ms", limit, "Its benchmark did not finish.")
    extra = timing.preprocess_ms if include_preprocessing else 0.0
    if extra is None:
        return _unmeasured("p99_ms", limit, "Its preprocessing was not timed.")
    check = _measured(
        "p99_ms", limit, timing.p99_ms + extra, timing.p99_low_ms + extra, timing.p99_ceiling + extra
    )
    if timing.p99_upper_ms is None:
        check.high = None
        if check.advice:
            check.advice = "There are too few timings to bound it: raise the target's timing.timings to 1000."
    return check


def _measured(name: str, limit: float, value: float, low: float, high: float) -> Check:
    status = against_floor(-high, -low, -limit) if name in words.CEILINGS else against_floor(low, high, limit)
    advice = "Timing it again on an idle device (run --remeasure) may settle it." * (
        status == "not_established"
    )
    return Check(requirement=name, limit=limit, status=status, value=value, low=low, high=high, advice=advice)


def _unmeasured(name: str, limit: float, why: str) -> Check:
    return Check(requirement=name, limit=limit, status="not_established", advice=why)


def _overall(checks: Sequence[Check]) -> Status:
    statuses = {check.status for check in checks}
    return "missed" if "missed" in statuses else "not_established" if "not_established" in statuses else "met"
