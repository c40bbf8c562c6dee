"""From the best trainings to the few files that are scored on the test split."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from edgeproof.db.tables.search import ValidationScore
from edgeproof.planning.latency import p99_status
from edgeproof.planning.policy import Goal
from edgeproof.planning.search.search import Search
from edgeproof.planning.search.sizing import smaller_size
from edgeproof.planning.search.trials import Rung, Training, Trial
from edgeproof.report import words
from edgeproof.study.requirements import COLLAPSE_BELOW
from edgeproof.tasks.stage import Place

MOST_FINALISTS = 3
MOST_TRIALS = 3  # to fall back on, where better ones give no file
MOST_SHRINKS = 2
ADAPTING_SHARE, LONGEST_ADAPTING = 0.05, 60.0  # of the budget, and in seconds: to train on at a smaller size


@dataclass(frozen=True)
class Finalist:
    trial: Trial
    training: Training
    place: Place
    score: ValidationScore  # in its own precision
    p99_ms: float
    is_fast_enough: bool  # False where even two timings leave that open


def choose_finalists(search: Search, room: int) -> list[Finalist]:
    """At most `room` files, each validated and timed in full."""
    finalists: list[Finalist] = []
    for _ in range(MOST_TRIALS):
        if not search.trained() and (waiting := search.waiting()):
            search.train(waiting[:1], Rung.FULL, waiting[0].seconds)
        if not (trained := search.trained()):
            continue
        best, lightest = trained[0], min(trained, key=search.price)
        if finalists := _files_of(search, best):
            if search.budget.protocol.prefer != "accuracy" and lightest is not best:
                lighter = _finished(search, lightest, lightest.precisions)
                finalists = [finalists[0], *lighter, *finalists[1:]]
            break
        best.has_failed = True
    for finalist in finalists[room:]:
        _note(search, finalist.place, reason=f"Only {MOST_FINALISTS} files are scored on the test split.")
    return finalists[:room]


def _files_of(search: Search, trial: Trial) -> list[Finalist]:
    """In the planned precision, at a smaller size if need be. If that gives no file, in another precision."""
    planned = trial.precisions
    files, last = _finished(search, trial, planned), trial
    for _ in range(MOST_SHRINKS):
        if any(file.is_fast_enough for file in files) or not (smaller := _shrunk(search, last)):
            break
        if better := _finished(search, smaller, planned[:1]):
            for file in files:
                _note(search, file.place, reason="Timed twice, its p99 is too near the limit to be sure of.")
            files = better
        smaller.has_failed, last = not better, smaller
    if files:
        return files
    others = [name for name in ("int8", "fp16", "fp32") if name in search.budget.target.precisions]
    return _finished(search, trial, [name for name in others if name not in planned][:1])


def _shrunk(search: Search, trial: Trial) -> Trial | None:
    """A trial that is not shown to be fast enough, trained on for a little at a size that should do."""
    if (size := smaller_size(trial, _place(search, trial, trial.network.precision))) is None:
        return None
    smaller = Trial(trial.network, size, trial.data, is_held_back=True, shrunk_from=trial)
    search.trials.append(smaller)
    gently = {"continue_from": trial.training.config.name, "lr": (trial.main_training.lr or 1e-4) / 4}
    seconds = min(ADAPTING_SHARE * search.budget.seconds, LONGEST_ADAPTING)
    search.train([smaller], Rung.FULL, seconds, **gently)
    return None if smaller.has_failed else smaller


def _finished(search: Search, trial: Trial, precisions: Sequence[str]) -> list[Finalist]:
    """Those that can be built, have not collapsed, and are not ruled out by a full timing."""
    budget, places = search.budget, [_place(search, trial, precision) for precision in precisions]
    search.doing = f"Building and timing {trial}."
    # The test images are only prepared here, while a core would be idle.
    packs = [Goal("pack", replace(place, split="test")) for place in places[:1]]
    budget.need(*(Goal(kind, place) for place in places for kind in ("objective", "benchmark")), *packs)
    files: list[Finalist] = []
    for place in places:
        score = budget.get(Goal("objective", place), ValidationScore)
        status, p99_ms = p99_status(budget.protocol, budget.findings, place, "benchmark")
        if status == "open":
            budget.need(Goal("retime", place))
            status, p99_ms = p99_status(budget.protocol, budget.findings, place)
        reason = None
        if score is None or p99_ms is None:
            cause = budget.cause(Goal("objective", place)) or budget.cause(Goal("benchmark", place))
            reason = f"It could not be built or run: {cause}"
        elif place.precision != "fp32" and score.top1 < COLLAPSE_BELOW * trial.training.score.top1:
            reason = f"It has collapsed in this precision, from a top-1 of {trial.training.score.top1:.1%}."
        elif status == "missed":
            reason = f"Timed in full, its p99 of {words.ms(p99_ms)} is over the limit."
        else:
            files.append(Finalist(trial, trial.training, place, score, p99_ms, status != "open"))
        _note(search, place, val_top1=score and score.top1, p99_ms=p99_ms, reason=reason)
    return files


def _place(search: Search, trial: Trial, precision: str) -> Place:
    budget = search.budget
    return Place(
        trial.model, trial.training.config.name, budget.protocol.seeds[0], budget.target.name, precision
    )


def _note(search: Search, place: Place, **facts: object) -> None:
    search.budget.note(str(place.model), str(place.config), str(place.precision), **facts)
