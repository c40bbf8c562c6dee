"""What a search says: the best so far, why each candidate was dropped, and what more would bring."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from edgeproof.db.plans import PlannedCandidate
from edgeproof.planning.search.climb import Climb
from edgeproof.planning.search.lines import Line, Step
from edgeproof.study.preprocessing import in_pixels


def so_far(climb: Climb) -> str:
    if climb.leader is None:
        return "Timing the first model before it is trained."
    return f"Best so far: {_described(climb.leader.best)}."


def at_the_end(climb: Climb, n_finalists: int) -> str:
    leader, minutes = climb.leader, climb.ledger.budget / 60
    if leader is None:
        timed = [one for one in climb.ledger.candidates.values() if one.p99_ms and not one.val_top1]
        if fastest := min(timed, key=lambda one: one.p99_ms or 0, default=None):
            return (
                f"The search trained nothing. The fastest that it timed was {fastest.model} in"
                f" {fastest.precision.upper()} ({fastest.config}). {fastest.reason}"
                " Relax the limit, or list smaller `models`."
            )
        return "The search trained nothing: no model could be downloaded and built."
    why = (
        f"used its {minutes:g}-minute budget"
        if climb.ran_out
        else "stopped early, because more steps gained nothing"
    )
    count = len(climb.trainer.trained)
    said = [
        f"The search {why}. It trained {count} step{'s' * (count > 1)}.",
        f"The best is {_described(leader.best)}.",
    ]
    if count == 1 and climb.ran_out:
        said.append("One step shows little: give it more `minutes`.")
    if not n_finalists:
        said.append("None of its best models gave a file that meets the limits.")
    if climb.falls_short(leader):
        said += _outlook(climb, leader)
    return " ".join(said)


def with_reasons(climb: Climb, candidates: Sequence[PlannedCandidate]) -> list[PlannedCandidate]:
    reasons = {}
    for line in climb.lines:
        for step in line.steps:
            reasons[step.model, step.config.name] = _reason(climb, line, step)
    for step in climb.trainer.trained:
        if step.config.continue_from and not step.config.train_fraction < 1:
            parent = step.model, step.config.continue_from
            if not reasons[parent].startswith("Its training went on"):
                reasons[parent] = f"Its training went on as {step.config.name}."
    return [replace(one, reason=one.reason or reasons[one.model, one.config]) for one in candidates]


def _reason(climb: Climb, line: Line, step: Step) -> str:
    if line.role == "teacher":
        return f"It was trained only as a teacher: {step.speed.fault}."
    if line.role == "half":
        return "It had half the photographs, to show what more of them would bring."
    assert climb.leader  # This line has steps.
    if step is climb.leader.best:
        return "Other files were preferred to it."
    return f"It scored {step.score:.1%} on the validation images, and the best {climb.leader.best.score:.1%}."


def _outlook(climb: Climb, leader: Line) -> Iterator[str]:
    """From the two learning curves: over the leader's steps, and from half the photographs to all."""
    floor = climb.ledger.protocol.requirements.top1 or 0
    accurate = [step for step in climb.trainer.trained if step.score >= floor and step.speed.fault]
    if fastest := min(accurate, key=lambda step: step.speed.p99_ms, default=None):
        yield f"The fastest that is accurate enough, but misses a limit, is {_described(fastest)}."
    if len(leader.steps) > 1:
        gain = leader.steps[-1].score - max(step.score for step in leader.steps[:-1])
        verdict = "would probably help" if gain > climb.ledger.protocol.min_gain else "is unlikely to help"
        yield f"More time {verdict}: the last step changed the score by {100 * gain:+.1f} points."
    for half in (line for line in climb.lines if line.role == "half" and line.steps):
        whole = next(
            line
            for line in climb.lines
            if (line.model, line.base, line.variant) == (half.model, half.base, "")
        )
        level = min(len(half.steps), len(whole.steps)) - 1
        gain = whole.steps[level].score - half.steps[level].score
        verdict = "would probably help" if gain > climb.margin else "are not shown to help"
        yield f"More photographs {verdict}: all of them score {100 * gain:+.1f} points against half."


def _described(step: Step) -> str:
    return (
        f"{step.model} at {in_pixels(step.speed.size)} ({step.config.name}), with {step.score:.1%} on the"
        f" validation images and a p99 of about {step.speed.p99_ms:.3g} ms"
    )
