"""How candidates stand against the file in production, in words and tables."""

from collections.abc import Iterator, Sequence

from edgeproof.metrics import METRICS
from edgeproof.metrics.declared.losses import CLASS_DROP
from edgeproof.report import words
from edgeproof.report.tables import Table
from edgeproof.verdict.evidence import Evidence
from edgeproof.verdict.schema import (
    Alarm,
    Candidate,
    ClassChange,
    Decision,
    MovedOutput,
    Note,
    TargetVerdict,
    Verdict,
)

SUCCESSIONS = {
    "more_accurate": "it is more accurate",
    "new_classes": "it adds classes, and keeps up on the old ones",
    "faster": "it is clearly faster",
    "smaller": "it is smaller",
    "other_application": "production was not made for the study's `application`",
}


def keep_headline(target: TargetVerdict, decision: Decision) -> str:
    nearest = target.named(decision.nearest)
    assert target.production and nearest and nearest.against_production
    opening = f"Keep production (release {target.production.release}) on {target.name}"
    worse = [drop.name for drop in nearest.against_production.worse_classes]
    return opening + (f": {nearest.label} is clearly worse on {words.listed(worse, 4)}." if worse else ".")


def explain(target: TargetVerdict) -> None:
    """Adds to the decision's sentences, which are written by now."""
    decision, winner, subject = target.decision, target.recommended, target.subject
    if winner and winner.moved_outputs:
        decision.alarms.append(Alarm(code="outputs_moved", text=moved_warning(winner.moved_outputs)))
    if not (target.production and subject and (standing := subject.against_production)):
        return
    if decision.answer == "keep_production":
        decision.reason = f"{subject.label} is the nearest to replacing it. {subject.remark}"
    elif standing.replaces:
        missed = words.listed([METRICS[name].label for name in target.production.misses])
        why = SUCCESSIONS.get(standing.replaces, f"production now misses {missed}")
        decision.reason += f" It replaces release {target.production.release}, because {why}."
    if standing.same_file:
        return
    if standing.rates:
        then, now = (
            [words.percent(rate or 0) for rate in (r.missed, r.false_rejects)] for r in standing.rates
        )
        decision.reason += (
            f" On {words.count(standing.n_images, 'test image')}, it misses {now[0]} of the defective parts "
            f"and rejects {now[1]} of the good ones. Production misses {then[0]} and rejects {then[1]}."
        )
    elif standing.change:
        decision.reason += (
            f" On the {words.count(standing.n_images, 'test image')} of the classes that both know, "
            f"it scores {words.percent(standing.top1 or 0)} and production "
            f"{words.percent(standing.production_top1 or 0)}: {words.change(standing.change)} points."
        )
    if standing.new_classes:
        scores = [f"{new.name} ({words.percent(new.recall.value, 0)})" for new in standing.new_classes]
        decision.reason += f" New classes: {words.listed(scores)}."
    if standing.worse_classes and winner:
        decision.alarms.append(Alarm(code="classes_worse", text=_worse(standing.worse_classes)))
    elif standing.worse_classes:
        decision.reason += f" {_worse(standing.worse_classes)}"
    if doubtful := [drop for drop in standing.drops if drop.change.high < 0 and not drop.clearly_worse]:
        decision.reason += f" Perhaps worse too: {words.listed(list(map(_drop, doubtful)), 4)}."


def not_replacing(verdict: Verdict, candidate: Candidate) -> str:
    """Why a candidate that qualifies stays behind production; empty if it does not."""
    standing, study = candidate.against_production, verdict.protocol
    margin = words.points(study["min_gain"])
    if standing is None or standing.replaces:
        return ""
    if standing.same_file:
        return "It is the very file that is in production."
    if standing.worse_classes and study["requirements"][CLASS_DROP.key] is None:
        return f"It qualifies, but loses on a class. `requirements.{CLASS_DROP.key}` can allow that."
    if standing.change and standing.change.high < 0:
        return "It qualifies, but is clearly less accurate than production."
    if standing.new_classes:
        shown = f"within {margin} (`min_gain`) of production on the old ones"
        return f"It adds classes, but is not shown to be {shown}."
    if standing.change and standing.change.low > study["min_gain"] and study["prefer"] != "accuracy":
        return f"It qualifies, but the study prefers {study['prefer']}, where production leads."
    return f"It qualifies, but is not shown to beat production by {margin}."


def moved_warning(moved: Sequence[MovedOutput]) -> str:
    moves = [f"{m.name} from {m.before} to {'none' if m.now is None else m.now}" for m in moved]
    return (
        f"Its outputs are not numbered as production's are: {words.listed(moves)}. An application that reads "
        "them by number will mix up these classes. Update it, or restore the order in `dataset.classes`."
    )


def notes(evidence: Evidence, targets: Sequence[TargetVerdict]) -> Iterator[Note]:
    protocol, holdout = evidence.protocol, evidence.holdout
    for target in targets:
        for candidate in target.candidates:
            if candidate.moved_outputs and candidate is not target.recommended:
                yield Note(text=moved_warning(candidate.moved_outputs), about=[candidate.label])
        if protocol.baseline_is_production and not target.production:
            yield Note(
                text=f"Nothing is in production on {target.name} yet, so there is no baseline. "
                f"`edgeproof promote {evidence.run_id}` records this run's file as production."
            )
    if protocol.requirements.limit(CLASS_DROP) is not None and not protocol.baseline:
        yield Note(
            text=f"{CLASS_DROP.key} is not judged: the study has no `baseline` to measure a drop from."
        )
    if holdout and holdout.n_seen:
        yield Note(
            text=f"Of the leaks, {holdout.n_seen:,} are images that production was trained or validated on, "
            "or copies of them. They count neither for production nor for any candidate."
        )


def table(target: TargetVerdict) -> Table:
    """The recommended or nearest candidate beside production: overall, by class, and on new classes."""
    if not (target.production and (subject := target.subject) and (standing := subject.against_production)):
        return Table("", [], [])
    rows = []

    def add(name: str, n: int, before: float | None, now: float | None, *remarks: str) -> None:
        rows.append([name, f"{n:,}" if n else "", words.percent(before), words.percent(now), *remarks])

    if standing.rates:
        then, now = standing.rates
        add("defective parts passed", 0, then.missed or 0, now.missed or 0, "", "")
        add("good parts rejected", 0, then.false_rejects or 0, now.false_rejects or 0, "", "")
    elif standing.change:
        scores = standing.production_top1, standing.top1
        add("classes that both know", standing.n_images, *scores, words.change(standing.change), "")
    for drop in standing.drops:
        finding = "clearly worse" * drop.clearly_worse
        add(drop.name, drop.n_images, drop.before, drop.now, words.change(drop.change), finding)
    for new in standing.new_classes:
        add(new.name, new.n_images, None, new.recall.value, "", "new class")
    header = ["class", "images", "production", "candidate", "change, points", "finding"]
    return Table(f"{subject.label} against release {target.production.release}", header, rows).trimmed()


def _worse(classes: Sequence[ClassChange]) -> str:
    return f"Clearly worse than in production: {words.listed(list(map(_drop, classes)), 20)}."


def _drop(drop: ClassChange) -> str:
    return f"{drop.name} (from {words.percent(drop.before, 0)} to {words.percent(drop.now, 0)})"
