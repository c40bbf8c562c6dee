"""Should a candidate replace the file in production? Both are scored on today's test images."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from edgeproof.metrics import METRICS
from edgeproof.metrics.observations import Observations, Paired
from edgeproof.metrics.rule import Rates
from edgeproof.stats.bounds import Share, WorstClass, macro_share
from edgeproof.stats.classic import ALPHA
from edgeproof.stats.compare import Contrast, judge_family
from edgeproof.stats.noise import Array, Sample
from edgeproof.study.release import ShippedFile
from edgeproof.verdict.candidates import check, figure
from edgeproof.verdict.choose import CLEARLY_FASTER_IF_NOISY, CLEARLY_SMALLER
from edgeproof.verdict.class_drops import class_drops
from edgeproof.verdict.evidence import Evidence, Holdout, Images, Key
from edgeproof.verdict.failure_modes import difference
from edgeproof.verdict.schema import (
    AgainstProduction,
    Candidate,
    Decision,
    InProduction,
    MovedOutput,
    NewClass,
    Succession,
)

MOST_DROPS = 8
"""Of those that are within noise. Every clearly worse class is kept."""


def moved_outputs(before: Sequence[str], now: Sequence[str]) -> list[MovedOutput]:
    place = {name: at for at, name in enumerate(now)}
    return [
        MovedOutput(name=name, before=at, now=place.get(name))
        for at, name in enumerate(before)
        if place.get(name) != at
    ]


def in_production(evidence: Evidence, target: str) -> InProduction | None:
    """The file that the target's candidates are held against, if the study asks for that."""
    file, holdout = evidence.protocol.incumbent(target), evidence.holdout
    if file is None:
        return None
    found = InProduction(**file.model_dump(include={"release", "run_id", "candidate", "sha256"}))
    if holdout and target in evidence.production_right:
        images = _of_classes(holdout, holdout.judged(), file.classes)
        right = evidence.production_right[target][None, images.chosen]
        found.top1 = figure(Share.of(right, images.units)) if len(images) else None
        found.misses = list(_misses(evidence, file, images, right))
    return found


def decide_with_production(
    evidence: Evidence,
    target: str,
    images: Images,
    candidates: Sequence[Candidate],
    decide_among: Callable[[Sequence[Candidate]], Decision],
) -> Decision:
    """Holds each candidate against what ships today, then decides among those that may replace it."""
    holdout, released = evidence.holdout, evidence.protocol.production.get(target)
    assert holdout  # It has candidates.
    keys = {str(key): key for key in evidence.trials}
    for one in candidates if released else ():
        assert released
        one.moved_outputs = moved_outputs(released.classes, evidence.outputs[keys[one.name]].classes)

    production = in_production(evidence, target)
    if production is None or released is None:
        return decide_among(candidates)
    if target not in evidence.production_right:
        decision = decide_among(candidates)
        if decision.candidate is None:
            return decision
        return Decision(answer="cannot_tell", code="baseline_has_no_result", nearest=decision.candidate)

    contrasts = {
        one.name: _compare(evidence, holdout, images, released, keys[one.name], one) for one in candidates
    }
    qualified = [one for one in candidates if one.status == "met"]
    leads = {one.name: lead for one in qualified if (lead := contrasts[one.name])}
    judged = dict(zip(leads, judge_family(list(leads.values()), evidence.protocol.min_gain), strict=True))
    for one in qualified:
        assert one.against_production
        is_better = one.name in judged and judged[one.name].outcome == "better"
        one.against_production.replaces = _succession(
            evidence, released, production, one, contrasts[one.name], is_better
        )

    successors = [one for one in qualified if one.against_production and one.against_production.replaces]
    if successors:
        return decide_among(successors)
    decision = decide_among(candidates)
    if production.misses and not qualified:
        return decision
    for one in candidates:
        one.versus = None  # there is no recommended candidate to stand against
    return Decision(
        answer="keep_production", code="production_kept", nearest=decision.candidate or decision.nearest
    )


def _of_classes(holdout: Holdout, images: Images, names: Sequence[str] | set[str]) -> Images:
    known = set(names)
    wanted = np.array([name in known for name in holdout.classes])
    return holdout.take(images.chosen[wanted[images.labels]])


def _compare(
    evidence: Evidence, holdout: Holdout, images: Images, file: ShippedFile, key: Key, candidate: Candidate
) -> Contrast | None:
    """Sets the candidate's standing, and returns its lead on the classes that both know, if there are any."""
    outputs, scored = evidence.outputs[key], evidence.judged(evidence.trials[key]).scored
    standing = candidate.against_production = AgainstProduction(same_file=outputs.sha256 == file.sha256)
    known = set(file.classes)
    for label in np.unique(images.labels).tolist():
        if holdout.classes[label] not in known:
            members = holdout.take(images.chosen[images.labels == label])
            recall = figure(Share.of(members.right(scored), members.units))
            standing.new_classes.append(
                NewClass(name=holdout.classes[label], n_images=len(members), recall=recall)
            )
    shared = _of_classes(holdout, images, known.intersection(outputs.classes))
    if not len(shared):
        return None
    now, before = shared.right(scored), evidence.production_right[key.target][None, shared.chosen]
    contrast = Contrast.of(Sample(now), Sample(before), shared.units)
    drops = class_drops(holdout.classes, shared, now, before)
    standing.n_images, standing.change = len(shared), difference(contrast)
    standing.top1, standing.production_top1 = float(now.mean()), float(before.mean())
    standing.drops = drops[: sum(one.clearly_worse for one in drops) + MOST_DROPS]
    _require(evidence, candidate, Paired(now, before, shared.labels, shared.units, standing.same_file))
    return contrast


def _require(evidence: Evidence, candidate: Candidate, pair: Paired) -> None:
    seen = Observations((), pair.labels, pair.own, None, baseline=pair)
    for need in evidence.protocol.requirements.listed:
        if need.metric.topic == "baseline" and (found := check(need, seen, ALPHA)):
            candidate.checks.append(found)
            if candidate.status == "met" or found.status == "missed":
                candidate.status = found.status


def _succession(
    evidence: Evidence,
    file: ShippedFile,
    production: InProduction,
    candidate: Candidate,
    lead: Contrast | None,
    is_better: bool,
) -> Succession | None:
    """Why a candidate that qualifies may replace production. It is the baseline's rule, and new classes."""
    study, standing, own = evidence.protocol, candidate.against_production, candidate.judged
    assert standing
    if standing.same_file:  # all that it can bring is a threshold that production needs
        has_another_rule = candidate.threshold and candidate.threshold.rule != file.rule
        return (
            "production_misses"
            if has_another_rule and any(METRICS[key].needs_rule for key in production.misses)
            else None
        )
    # Production was timed on another day, so only a wide gap counts.
    speed = _ratio(own.timing.p50_ms if own.timing else None, file.p50_ms, CLEARLY_FASTER_IF_NOISY)
    preferred = {"speed": speed, "size": _ratio(own.size_mb, file.size_mb, CLEARLY_SMALLER)}.get(
        study.prefer, 0
    )
    if is_better and preferred >= 0:
        return "more_accurate"
    if production.misses:
        return "production_misses"
    if study.application and study.application != file.preprocessing.application:
        return "other_application"
    # `max_class_drop` says how much a class may lose. Without it, any clear loss rules the candidate out.
    if study.requirements.max_class_drop is None and standing.worse_classes:
        return None
    if preferred > 0:
        return "faster" if study.prefer == "speed" else "smaller"
    if any(new.recall.value > 0 for new in standing.new_classes) and (
        lead is None or lead.bounds(ALPHA)[1] >= -study.min_gain
    ):
        return "new_classes"
    return "faster" if speed > 0 and preferred == 0 and lead and lead.not_behind_by(study.min_gain) else None


def _ratio(ours: float | None, theirs: float | None, clearly: float) -> int:
    """1 if ours is clearly the smaller, -1 if theirs is, and otherwise 0."""
    if not (ours and theirs):
        return 0
    return (ours < clearly * theirs) - (theirs < clearly * ours)


def _misses(evidence: Evidence, file: ShippedFile, images: Images, right: Array) -> Iterator[str]:
    """Today's requirements that it falls short of.

    Its accuracy is today's, on the classes that it knows. Its timing and its threshold's rates are those of
    the run that it came from.
    """
    needs, top1 = evidence.protocol.requirements, float(right.mean()) if len(images) else None
    rates = file.rates or Rates(n_images=len(images), answered=1, error=None if top1 is None else 1 - top1)
    floors = {"images_per_s": file.images_per_s, "top1": top1, "min_answered": rates.answered}
    if len(images):
        floors["macro_top1"] = macro_share(right, images.labels).value
        floors["worst_class_recall"] = WorstClass.of(right, images.labels).value
    ceilings = {
        "p99_ms": file.p99_ms and file.p99_ms + file.preprocess_ms * needs.include_preprocessing,
        "size_mb": file.size_mb,
        "max_error": rates.error,
        # A threshold that was never tried on unknown objects cannot be said to refuse them.
        "max_unknown_accepted": 1 if rates.unknown_accepted is None else rates.unknown_accepted,
    }
    for name, value in floors.items():
        if value is not None and value < (getattr(needs, name) or 0):
            yield name
    for name, value in ceilings.items():
        if value is not None and value > (getattr(needs, name) or np.inf):
            yield name
