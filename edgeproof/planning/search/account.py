"""What a search says: what was best and why, why each candidate was dropped, and what would help."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from edgeproof.db.plans import PlannedCandidate
from edgeproof.db.tables.search import ValidationScore
from edgeproof.planning.search.budget import START_SECONDS
from edgeproof.planning.search.finals import Finalist
from edgeproof.planning.search.forecast import PLENTY
from edgeproof.planning.search.search import Search
from edgeproof.planning.search.trials import Rung, ranked
from edgeproof.report import words
from edgeproof.study.preprocessing import in_pixels
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.tasks import costs
from edgeproof.tasks.objective import aims

GOOD_ENOUGH = 0.95  # where no requirement asks for more, a score that calls for no advice
FEW_PARTS, WEAK_RECALL, MOST_CLASSES = 50, 0.8, 3
LEAST_OVERHEAD = 60.0  # seconds, to audit a small dataset, and to time, export and judge one model
FOLD_OVERHEAD = 20.0  # for each further fold
MOVES = {"flip": "mirrored", "vertical_flip": "flipped upside down", "turns": "turned"}


def at_the_start(protocol: ResolvedStudy) -> str:
    assert protocol.search
    minutes, n_folds = protocol.search.minutes, protocol.dataset.folds or 1
    said, build = f"A search of {minutes:g} minutes.", costs.build_seconds(protocol.targets[0])
    turns = math.ceil((n_folds - 1) / protocol.search.n_trainers)
    overhead = (START_SECONDS + LEAST_OVERHEAD + build + turns * (FOLD_OVERHEAD + build)) / 60
    if minutes < 2 * overhead:
        said += (
            f" That is too short for a useful model: all but training takes {overhead:.1f} minutes or"
            f" more. Give it at least {math.ceil(3 * overhead)}."
        )
    return said


def so_far(search: Search) -> str:
    too_slow = [trial.shrunk_from for trial in search.trials]
    trained = ranked([trial for trial in search.trials if trial.trainings and not trial.has_failed])
    usable = [trial for trial in trained if trial not in too_slow]
    best = [f"Best so far: {trial}, with {_scored(trial.training.score)}." for trial in usable[:1]]
    return " ".join([*best, search.doing])


def needs_more_time(search: Search, finalists: Sequence[Finalist]) -> bool:
    """Whether the clock ended the best training while it still had much to learn."""
    trials = [finalist.trial for finalist in finalists] or search.trained()
    return any(trial.main_training.ran_out and trial.main_training.epochs < PLENTY for trial in trials[:1])


def at_the_end(search: Search, finalists: Sequence[Finalist]) -> str:
    if not finalists:
        return _without_a_file(search)
    best, lighter = finalists[0], [file for file in finalists if file.trial is not finalists[0].trial]
    said = [f"The search's most accurate model is {_described(best)}.", *_why(search, best)]
    said += [f"It also trained a lighter one: {_described(file)}." for file in lighter[:1]]
    floors = [need.limit for need in aims(search.budget.protocol) if not need.metric.is_ceiling]
    if best.score.value - best.score.error < (max(floors, default=0) or GOOD_ENOUGH):
        said += _advice(search, best, needs_more_time(search, finalists))
    return " ".join(said)


def with_reasons(search: Search, candidates: Sequence[PlannedCandidate]) -> list[PlannedCandidate]:
    reasons = {}
    for trial in search.trials:
        for rung, training in trial.trainings.items():
            score = f"{_scored(training.score)}, and a balanced loss of {training.score.loss:.2f}"
            if rung == Rung.FULL:
                fate = "Another file was preferred."
            else:
                fate = (
                    "It was then trained in full." if Rung.FULL in trial.trainings else "Another did better."
                )
            reasons[trial.model, training.config.name] = f"It had {score}. {fate}"
    return [
        replace(candidate, reason=candidate.reason or reasons[candidate.model, candidate.config])
        for candidate in candidates
    ]


def _without_a_file(search: Search) -> str:
    candidates = list(search.budget.candidates.values())
    if any(trial.trainings for trial in search.trials):
        return "None of the search's best models gave a file that meets the limits."
    timed = [candidate for candidate in candidates if candidate.p99_ms]
    if search.trials or not timed:
        reasons = [f" {candidate.model}: {candidate.reason}" for candidate in candidates if candidate.reason]
        return "The search trained nothing." + "".join(reasons[-1:])
    fastest = min(timed, key=lambda candidate: candidate.p99_ms or 0)
    return (
        f"The search trained nothing. The fastest that it timed was {fastest.model} in"
        f" {fastest.precision.upper()} ({fastest.config}). {fastest.reason}"
        " Relax the limit, or list smaller `models`."
    )


def _why(search: Search, best: Finalist) -> Iterator[str]:
    rivals = [trial for trial in search.trials if trial.network is not best.trial.network and trial.probe]
    if beaten := [trial for trial in rivals if trial.trainings and not trial.has_failed]:
        yield f"After fine-tuning, it did better there than {words.listed(beaten)}."
    elif others := [trial for trial in rivals if not trial.has_failed]:
        yield (
            "Going by their frozen features and their speed of training, it promised more than"
            f" {words.listed(others, len(others))}."
        )
    info = best.trial.main_training
    moves = words.listed([MOVES[move] for move in info.moves])
    also = f", also on pictures that were {moves}" * bool(moves)
    yield f"It trained for {words.number(info.epochs)} epochs in {words.minutes(info.epoch_seconds)}{also}."
    if best.trial.shrunk_from:
        yield (
            f"That was at {in_pixels(best.trial.original.size)}, which proved too slow, so it trained at the"
            f" smaller size for another {words.minutes(best.training.info.epoch_seconds)}."
        )


def _advice(search: Search, best: Finalist, more_time: bool) -> Iterator[str]:
    score = best.score
    weak = sorted(
        (name for name, recall in score.recalls.items() if recall < WEAK_RECALL),
        key=score.recalls.__getitem__,
    )
    if scarce := [name for name in weak if score.training_parts.get(name, 0) < FEW_PARTS][:MOST_CLASSES]:
        parts = {name: words.count(score.training_parts.get(name, 0), "part") for name in scarce}
        counts = words.listed([f"{name} (at most {count})" for name, count in parts.items()])
        yield f"Photographs of more parts would help. It is weak on classes with few to learn from: {counts}."
    if (shrunk := best.trial.reduction) >= 2:
        cure = " A looser limit on speed would also allow a larger input." * best.trial.is_held_back
        yield (
            f"It sees the pictures {shrunk:.0f} times smaller than they are, which can hide small details."
            f" If the part fills only some of the frame, set `dataset.region`.{cure}"
        )
    if more_time:
        yield "More time would probably help, because the budget ended its training early."


def _described(file: Finalist) -> str:
    return (
        f"{file.trial} in {str(file.place.precision).upper()}, with {_scored(file.score)} on the validation"
        f" images and a p99 of {words.ms(file.p99_ms)}"
    )


def _scored(score: ValidationScore) -> str:
    return f"a score of {score.value:.1%} ({score.label})"
