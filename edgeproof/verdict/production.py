"""Should a candidate replace the file in production? That file is judged like any other."""

from collections.abc import Callable, Sequence

import numpy as np

from edgeproof.metrics import METRICS
from edgeproof.stats.bounds import Share, members_by_class, subset_units
from edgeproof.stats.classic import ALPHA, holm
from edgeproof.stats.compare import Contrast, judge_family
from edgeproof.stats.noise import Array, Sample
from edgeproof.verdict.candidates import assess, observe
from edgeproof.verdict.decide import CLEARLY_SMALLER, clearly_faster
from edgeproof.verdict.evidence import Evidence, Results, Subset
from edgeproof.verdict.rules import lead
from edgeproof.verdict.schema import (
    AgainstProduction,
    Candidate,
    ClassChange,
    Decision,
    Figure,
    InProduction,
    MovedOutput,
    NewClass,
    Succession,
)

MOST_DROPS = 8
"""Of those that are within noise. Every clearly worse class is kept."""
FEWEST_DISAGREEMENTS = 5
"""With fewer, not even a clean sweep is beyond noise. Such a class cannot raise a false alarm either."""


def moved_outputs(before: Sequence[str], now: Sequence[str]) -> list[MovedOutput]:
    place = {name: at for at, name in enumerate(now)}
    return [
        MovedOutput(name=name, before=at, now=place.get(name))
        for at, name in enumerate(before)
        if place.get(name) != at
    ]


def in_production(evidence: Evidence, target: str) -> InProduction | None:
    """The file that the target's candidates are held against, if it is the baseline."""
    if (file := evidence.protocol.incumbent(target)) is None:
        return None
    found = InProduction(**file.model_dump(include={"release", "run_id", "candidate", "sha256"}))
    if evidence.holdout and (judged := _assessed(evidence, target, evidence.holdout.judged())):
        found.top1, found.checks, found.misses = judged.judged.top1, judged.checks, _misses(judged)
    return found


def decide_with_production(
    evidence: Evidence,
    target: str,
    images: Subset,
    candidates: Sequence[Candidate],
    decide_among: Callable[[Sequence[Candidate]], Decision],
) -> Decision:
    """Holds each candidate against what ships today, then decides among those that may replace it."""
    holdout, protocol, incumbent = evidence.holdout, evidence.protocol, evidence.incumbent(target)
    assert holdout  # It has candidates.
    trials = {str(key): trial for key, trial in evidence.trials.items()}
    for candidate in candidates if target in protocol.production else ():
        outputs = [holdout.classes[column] for column in trials[candidate.name].shipped.columns]
        candidate.moved_outputs = moved_outputs(protocol.production[target].classes, outputs)
    if incumbent is None:
        decision = decide_among(candidates)
        if protocol.incumbent(target) and decision.candidate:
            return Decision(answer="cannot_tell", code="baseline_has_no_result", nearest=decision.candidate)
        return decision

    production = _assessed(evidence, target, images)
    leads = {c.name: _compare(evidence, images, c, trials[c.name], incumbent) for c in candidates}
    qualified = [candidate for candidate in candidates if candidate.status == "met"]
    tested = {candidate.name: found for candidate in qualified if (found := leads[candidate.name])}
    outcomes = dict(zip(tested, judge_family(list(tested.values()), protocol.min_gain), strict=True))
    successors = []
    for candidate in qualified:
        assert candidate.against_production
        is_better = candidate.name in outcomes and outcomes[candidate.name].outcome == "better"
        leads_on_all = False
        if candidate.against_production.new_classes:
            sides = (observe(evidence, holdout, side, images) for side in (trials[candidate.name], incumbent))
            leads_on_all = lead(*sides).bounds(ALPHA / max(1, evidence.rivals(target)))[0] > protocol.min_gain
        ahead = leads[candidate.name]
        if reason := _succession(evidence, target, production, candidate, ahead, is_better, leads_on_all):
            candidate.against_production.replaces = reason
            successors.append(candidate)
    decision = decide_among(successors or candidates)
    if successors or (_misses(production) and not qualified):
        return decision
    for candidate in candidates:
        candidate.versus = None  # there is no recommended candidate to stand against
    return Decision(
        answer="keep_production", code="production_kept", nearest=decision.candidate or decision.nearest
    )


def class_drops(names: Sequence[str], images: Subset, now: Array, before: Array) -> list[ClassChange]:
    """The classes that lost recall, the clearly worse ones first. The arrays are (seeds, `images`)."""
    drops, p_values = [], {}
    for members in members_by_class(images.labels):
        new, old = Sample(now[:, members]), Sample(before[:, members])
        contrast = Contrast.of(new, old, subset_units(images.units, members))
        name, is_drop = names[images.labels[members[0]]], contrast.difference < -1e-12
        if np.count_nonzero(new.by_image != old.by_image) >= FEWEST_DISAGREEMENTS:
            p_values[name] = contrast.p_value() / 2 if is_drop else 1.0  # only a drop is looked for
        if is_drop:
            change = Figure.of(contrast)
            drops.append(
                ClassChange(name=name, n_images=len(members), before=old.mean, now=new.mean, change=change)
            )
    adjusted = dict(zip(p_values, holm(list(p_values.values())), strict=True))
    for drop in drops:
        drop.clearly_worse = adjusted.get(drop.name, 1.0) < ALPHA
    return sorted(drops, key=lambda drop: (not drop.clearly_worse, drop.change.value))


def _known_to(evidence: Evidence, images: Subset, *trials: Results) -> Subset:
    """Those of the classes that the files have outputs for. An inspection must decide on every part."""
    for trial in () if evidence.protocol.dataset.good else trials:
        images = images.where(np.isin(images.labels, trial.shipped.columns))
    return images


def _assessed(evidence: Evidence, target: str, images: Subset) -> Candidate | None:
    """None unless production has been scored on a class that it knows."""
    holdout, trial = evidence.holdout, evidence.incumbent(target)
    if holdout is None or trial is None or not len(known := _known_to(evidence, images, trial)):
        return None
    return assess(evidence, holdout, trial, known, max(1, evidence.rivals(target)))


def _misses(production: Candidate | None) -> list[str]:
    """A requirement that needs a rule is also missed by a file that has no such rule."""
    checks = production.checks if production else ()
    missed = (c.requirement for c in checks if c.status == "missed" or c.obstacle == "no_threshold")
    return list(dict.fromkeys(missed))


def _compare(
    evidence: Evidence, images: Subset, candidate: Candidate, trial: Results, incumbent: Results
) -> Contrast | None:
    """Sets the candidate's standing, and returns its lead on the classes that both know, if there are any."""
    holdout, graph = evidence.holdout, trial.shipped.graph
    assert holdout
    is_same = graph is not None and graph == incumbent.shipped.graph
    standing = candidate.against_production = AgainstProduction(same_file=is_same)
    for label in np.setdiff1d(images.labels, incumbent.shipped.columns).tolist():
        new = images.where(images.labels == label)
        recall = Figure.of(Share.of(new.right(evidence.judged(trial).scored), new.units))
        standing.new_classes.append(NewClass(name=holdout.classes[label], n_images=len(new), recall=recall))
    if not len(shared := _known_to(evidence, images, trial, incumbent)):
        return None
    now, before = (observe(evidence, holdout, side, shared) for side in (trial, incumbent))
    contrast = lead(now, before)
    standing.n_images, standing.change = len(shared), Figure.of(contrast)
    standing.top1, standing.production_top1 = float(now.right().mean()), float(before.right().mean())
    rights = now.right(), before.right()
    if now.good and now.answers and before.answers:
        standing.rates = before.rates(), now.rates()
        # A class is worse off if more of its parts get the wrong decision, whatever defect is named.
        rights = tuple((seen.decided("pass") == seen.is_good)[None] for seen in (now, before))
    drops = class_drops(holdout.classes, shared, *rights)
    standing.drops = drops[: sum(drop.clearly_worse for drop in drops) + MOST_DROPS]
    return contrast


def _succession(
    evidence: Evidence,
    target: str,
    production: Candidate | None,
    candidate: Candidate,
    ahead: Contrast | None,
    is_better: bool,
    leads_on_all: bool,
) -> Succession | None:
    """Why a candidate that qualifies may replace production: as for any baseline, or for its new classes.

    `ahead` and `is_better` are on the classes that both know. `leads_on_all` is shown with the new ones too.
    """
    study, standing = evidence.protocol, candidate.against_production
    file = study.production[target]
    assert standing
    if production is None or ahead is None:  # They have no class in common.
        return "new_classes"
    if standing.same_file:  # All that it can bring is another rule.
        is_needed = any(METRICS[key].needs_rule for key in _misses(production))
        if not (candidate.threshold and candidate.threshold.rule != file.rule and (is_needed or is_better)):
            return None
    speed = clearly_faster(candidate, production) - clearly_faster(production, candidate)
    ours, theirs = candidate.judged.size_mb or 0, production.judged.size_mb or 0
    size = (ours < CLEARLY_SMALLER * theirs) - (theirs < CLEARLY_SMALLER * ours)
    preferred = {"speed": speed, "size": size}.get(study.prefer, 0)
    if is_better and preferred >= 0:
        return "more_accurate"
    if _misses(production):
        return "production_misses"
    if study.application and study.application != file.preprocessing.application:
        return "other_application"
    # A limit on class drops says how much a class may lose. Without one, any clear loss rules it out.
    if standing.worse_classes and "baseline" not in study.requirements.topics:
        return None
    if preferred > 0:
        return "faster" if study.prefer == "speed" else "smaller"
    # It takes thousands of images to show that two files are level. The new classes can settle it sooner.
    if not (ahead.not_behind_by(study.min_gain) or (leads_on_all and ahead.difference >= -study.min_gain)):
        return None
    if any(new.recall.value > 0 for new in standing.new_classes):
        return "new_classes"
    return "faster" if speed > 0 and preferred == 0 else None
