"""From the best trainings to the few files that are scored on the test split."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from edgeproof.db.tables.search import ValidationScore
from edgeproof.metrics.declared.device import LATENCY
from edgeproof.planning.latency import p99_status
from edgeproof.planning.policy import Goal
from edgeproof.planning.search.search import SIDES, Search
from edgeproof.planning.search.speed import n_pixels
from edgeproof.planning.search.trials import Rung, Training, Trial
from edgeproof.report import words
from edgeproof.study.requirements import COLLAPSE_BELOW
from edgeproof.tasks.stage import Place

MOST_FINALISTS = 3
MOST_TRIALS = 3  # to fall back on, where better ones give no file
ADAPTING_SHARE = 0.05  # of the budget, to go on training at a smaller size


@dataclass(frozen=True)
class Finalist:
    trial: Trial
    training: Training
    place: Place
    score: ValidationScore  # in its own precision
    p99_ms: float


def choose_finalists(search: Search, room: int) -> list[Finalist]:
    """At most `room` files, each validated and timed in full."""
    finalists: list[Finalist] = []
    for _ in range(MOST_TRIALS):
        if not search.trained() and (waiting := search.waiting()):
            search.train(waiting[:1], Rung.FULL, search.seconds_for(waiting[0]))
        if not (trained := search.trained()):
            continue
        best, lightest = trained[0], min(trained, key=search.price)
        if finalists := _files_of(search, best):
            if search.budget.protocol.prefer != "accuracy" and lightest is not best:
                lighter = _finished(search, lightest, search.precisions(lightest))
                finalists = [finalists[0], *lighter, *finalists[1:]]
            break
        best.has_failed = True
    for finalist in finalists[room:]:
        _note(search, finalist.place, reason=f"Only {MOST_FINALISTS} files are scored on the test split.")
    return finalists[:room]


def _files_of(search: Search, trial: Trial) -> list[Finalist]:
    """In the planned precision. If that gives no file, at a smaller size, or else in another precision."""
    planned = search.precisions(trial)
    if files := _finished(search, trial, planned):
        return files
    if (smaller := _shrunk(search, trial)) and (files := _finished(search, smaller, planned[:1])):
        return files
    if smaller:
        smaller.has_failed = True
    others = [name for name in ("int8", "fp16", "fp32") if name in search.budget.target.precisions]
    return _finished(search, trial, [name for name in others if name not in planned][:1])


def _shrunk(search: Search, trial: Trial) -> Trial | None:
    """A trial that its full timing found too slow, trained on for a little at a size that should do."""
    protocol, network = search.budget.protocol, trial.network
    weights, limit = protocol.weights[trial.model], search.needs.limit(LATENCY)
    status, p99_ms = p99_status(protocol, search.budget.findings, _place(search, trial, network.precision))
    if status != "missed" or not (p99_ms and limit) or weights.sizes != "any" or network.base.image_size:
        return None
    # Not all of the time shrinks with the input, hence the power.
    side = 0.95 * math.sqrt(n_pixels(trial.size)) * (limit / p99_ms) ** 0.7
    size = weights.input_size(max([SIDES[0], *(fitting for fitting in SIDES if fitting <= side)]))
    if n_pixels(size) >= n_pixels(trial.size) or network.base.train_size or network.base.resize:
        return None
    smaller = Trial(network, size, trial.data, is_held_back=True, shrunk_from=trial)
    search.trials.append(smaller)
    gently = {"continue_from": trial.training.config.name, "lr": (trial.training.info.lr or 1e-4) / 4}
    search.train([smaller], Rung.FULL, ADAPTING_SHARE * search.budget.seconds, **gently)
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
            files.append(Finalist(trial, trial.training, place, score, p99_ms))
        _note(search, place, val_top1=score and score.top1, p99_ms=p99_ms, reason=reason)
    return files


def _place(search: Search, trial: Trial, precision: str) -> Place:
    budget = search.budget
    return Place(
        trial.model, trial.training.config.name, budget.protocol.seeds[0], budget.target.name, precision
    )


def _note(search: Search, place: Place, **facts: object) -> None:
    search.budget.note(str(place.model), str(place.config), str(place.precision), **facts)
