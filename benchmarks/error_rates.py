"""How often the verdict is wrong, in a seeded simulation.

    python benchmarks/error_rates.py [--only files|reruns|recipes] [--trials N]

An image is right when a level + its difficulty (SD 1) + a recipe's own term for it (SD 0.35) + noise
(SD 0.35) is above zero. The level sets each seed's true accuracy. "files" runs whole studies through the
product's decision code, and "recipes" compares means over seeds. The tests run a short version.
"""

import argparse
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache, partial

import numpy as np
from scipy.special import ndtr, ndtri

from edgeproof.stats.bounds import LargestDrop, Share
from edgeproof.stats.classic import ALPHA
from edgeproof.stats.compare import Contrast, compare, judge_family
from edgeproof.stats.noise import Array, Sample
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.verdict.evidence import EarlierRuns, Evidence, Holdout, Key, Results, Scored
from edgeproof.verdict.judge import decide_on
from edgeproof.verdict.schema import Candidate, Decision, Figure, TimingSummary

TEST, VALIDATION, SEEDS, CLASSES = 1500, 200, 3, 5
"""Of a simulated study. The rest are of a comparison of recipes."""
IMAGES = 2000
LEVEL = 1.45
SPREAD = 0.35
SEED_SHIFTS = {"0": 0.0, "0.5": 0.03, "1": 0.06, "2": 0.12, "4": 0.3}
"""By the typical SD between seeds that each gives, in points. At 0, the noise alone still gives 0.3."""


def true_accuracy(shift: float) -> float:
    return float(ndtr(LEVEL / math.sqrt(1 + 2 * SPREAD**2 + shift**2)))


def simulate(rng: np.random.Generator, recipes: int, seeds: int, shift: float, lead: float = 0.0) -> Array:
    """Right or wrong, by recipe, seed and image. The first recipe is truly `lead` ahead of the others."""
    scale = math.sqrt(1 + 2 * SPREAD**2 + shift**2)
    levels = np.full((recipes, 1, 1), LEVEL)
    levels[0] = scale * ndtri(true_accuracy(shift) + lead)
    score = SPREAD * rng.standard_normal((recipes, seeds, IMAGES), dtype=np.float32)
    score += SPREAD * rng.standard_normal((recipes, 1, IMAGES), dtype=np.float32)
    score += rng.standard_normal(IMAGES, dtype=np.float32)
    score += (levels + shift * rng.standard_normal((recipes, seeds, 1))).astype(np.float32)
    return score > 0


def false_winners(seeds: int, shift: float, trials: int) -> float:
    rng = np.random.default_rng(1)
    outcomes = [compare(*simulate(rng, 2, seeds, shift)).outcome for _ in range(trials)]
    return 1 - outcomes.count("inconclusive") / trials


def leads_found(seeds: int, shift: float, trials: int) -> float:
    rng = np.random.default_rng(2)
    outcomes = [compare(*simulate(rng, 2, seeds, shift, lead=0.02)).outcome for _ in range(trials)]
    return outcomes.count("better") / trials


def any_false_winner(seeds: int, shift: float, trials: int, models: int = 5) -> float:
    rng = np.random.default_rng(3)
    wrong = 0
    for _ in range(trials):
        samples = [Sample(right) for right in simulate(rng, models, seeds, shift)]
        family = judge_family([Contrast.of(a, b) for a, b in itertools.combinations(samples, 2)])
        wrong += any(comparison.outcome != "inconclusive" for comparison in family)
    return wrong / trials


def any_falsely_met(seeds: int, shift: float, trials: int, candidates: int = 30) -> float:
    rng = np.random.default_rng(4)
    floor = true_accuracy(shift) + 1e-4
    wrong = 0
    for _ in range(trials):
        shares = [Share.of(right) for right in simulate(rng, candidates, seeds, shift)]
        wrong += any(share.bounds(ALPHA / candidates)[0] >= floor for share in shares)
    return wrong / trials


@dataclass(frozen=True)
class Recipe:
    accuracy: float
    sd: float = 0.0
    p99_ms: float = 20.0


@dataclass(frozen=True)
class Outcome:
    candidates: list[Candidate]
    decision: Decision
    truth: dict[str, float]
    """The true accuracy of each candidate's file."""

    @property
    def winner(self) -> Candidate | None:
        return next((one for one in self.candidates if one.name == self.decision.candidate), None)


def run_study(
    rng: np.random.Generator, recipes: Sequence[Recipe], floor: float | None = None, frames: int = 1
) -> Outcome:
    """The models are named m0, m1 and so on. With `frames`, the test images are videos of that length."""

    def draw(*shape: int) -> Array:
        """Standard normal terms for each image. A video's frames share four fifths of their variance."""
        terms = rng.standard_normal((*shape, TEST + VALIDATION), dtype=np.float32)
        if frames > 1:
            shared = rng.standard_normal((*shape, TEST // frames), dtype=np.float32).repeat(frames, axis=-1)
            terms[..., :TEST] = math.sqrt(0.2) * terms[..., :TEST] + math.sqrt(0.8) * shared
        return terms

    accuracies = np.array([rng.normal(one.accuracy, one.sd, SEEDS) for one in recipes])
    levels = math.sqrt(1 + 2 * SPREAD**2) * ndtri(accuracies)[..., None]
    margins = levels + draw() + SPREAD * (draw(len(recipes), 1) + draw(len(recipes), SEEDS))

    labels = np.arange(TEST) % CLASSES
    paths = [""] * TEST
    units = np.arange(TEST) // frames if frames > 1 else None
    holdout = Holdout(list("abcde"), paths, paths, labels, np.zeros(TEST, bool), units)
    trials = [_trial(index, one, margins[index] > 0, labels) for index, one in enumerate(recipes)]
    by_key = {trial.key: trial for trial in trials}
    evidence = Evidence(1, _protocol(floor), "", datetime.min, holdout, list(by_key), by_key)
    candidates, decision = decide_on(evidence, holdout, "cpu", holdout.judged())
    truth = {one.name: float(accuracies[int(one.model[1:]), one.seed_to_ship]) for one in candidates}
    return Outcome(candidates, decision, truth)


def _trial(index: int, recipe: Recipe, right: Array, labels: Array) -> Results:
    scored = [
        Scored(
            seed=seed,
            evaluation_id=0,
            checkpoint=f"{index}/{seed}",
            validation_top1=float(row[TEST:].mean()),
            predicted=np.where(row[:TEST], labels, (labels + 1) % CLASSES),
            label_rank=2 - row[:TEST],
            confidence=np.ones(TEST),
            columns=np.arange(CLASSES),
        )
        for seed, row in enumerate(right)
    ]
    p99 = recipe.p99_ms
    rate = Figure(value=1000 / p99, low=1000 / p99, high=1000 / p99)
    timing = TimingSummary(p50_ms=0.9 * p99, p99_ms=p99, p99_low_ms=p99, p99_upper_ms=p99, images_per_s=rate)
    return Results(Key(f"m{index}", "default", "cpu", "fp32"), scored, dict.fromkeys(range(SEEDS), timing))


@cache
def _protocol(floor: float | None) -> ResolvedStudy:
    return ResolvedStudy.model_validate(
        {
            "name": "simulated",
            "dataset": "/nowhere",
            "models": [{"name": "m0", "weights": "timm:m0"}],
            "weights": {},
            "requirements": {"top1": floor},
        }
    )


def ships_a_worse_file(trials: int, bad: int = 0, close: int = 0) -> float:
    """A 90% model and a faster 87% one, with `bad` slow ones at 75% and `close` ones in between."""
    rng = np.random.default_rng(5)
    recipes = [Recipe(0.90, 0.01, 20), Recipe(0.87, 0.01, 10), *[Recipe(0.75, 0.01, 40)] * bad]
    recipes += [Recipe(0.885, 0.01, 11 + index) for index in range(close)]
    wrong = 0
    for _ in range(trials):
        found = run_study(rng, recipes)
        wrong += found.truth[str(found.decision.candidate)] < max(found.truth.values()) - 0.02
    return wrong / trials


def ships_the_best(trials: int, accuracy: float, sd: float, floor: float) -> float:
    """The other eight lie from 1 to 8 points under the floor."""
    rng = np.random.default_rng(6)
    recipes = [Recipe(accuracy, sd), *(Recipe(floor - gap / 100, sd) for gap in range(1, 9))]
    winners = (run_study(rng, recipes, floor).winner for _ in range(trials))
    return sum(winner is not None and winner.model == "m0" for winner in winners) / trials


def any_file_falsely_met(trials: int, files: int = 30, frames: int = 1) -> float:
    rng = np.random.default_rng(7)
    studies = (run_study(rng, [Recipe(0.9)] * files, 0.9001, frames) for _ in range(trials))
    return sum(any(one.status == "met" for one in found.candidates) for found in studies) / trials


def false_winner_on_videos(trials: int) -> float:
    rng = np.random.default_rng(8)
    studies = (run_study(rng, [Recipe(0.85)] * 2, frames=15) for _ in range(trials))
    leads = (one.versus for found in studies for one in found.candidates if one.versus)
    return sum(lead.p_value < ALPHA for lead in leads) / trials


def winner_is_covered(trials: int) -> float:
    rng, covered = np.random.default_rng(9), 0
    for _ in range(trials):
        found = run_study(rng, [Recipe(0.9)] * 30)
        assert found.winner
        covered += found.winner.judged.top1.low <= 0.9 <= found.winner.judged.top1.high
    return covered / trials


def met_by_rerunning(trials: int, accuracy: float, remembers: bool, runs: int = 20) -> float:
    """One new file in each run, on one test split, until one meets a floor of 90%."""
    rng, labels, paths, met = np.random.default_rng(10), np.arange(TEST) % CLASSES, [""] * TEST, 0
    holdout = Holdout(list("abcde"), paths, paths, labels, np.zeros(TEST, bool))
    level, size = math.sqrt(1 + 2 * SPREAD**2) * ndtri(accuracy), TEST + VALIDATION
    for _ in range(trials):
        difficulty = rng.standard_normal(size)
        for earlier in range(runs):
            right = level + difficulty + math.sqrt(2) * SPREAD * rng.standard_normal((1, size)) > 0
            trial = _trial(0, Recipe(accuracy), right, labels)
            evidence = Evidence(
                1, _protocol(0.9001), "", datetime.min, holdout, [trial.key], {trial.key: trial}
            )
            evidence = replace(evidence, history=EarlierRuns(n_files={"cpu": earlier * remembers}))
            if (
                right[0, :TEST].mean() > 0.91
                and decide_on(evidence, holdout, "cpu", holdout.judged())[1].candidate
            ):
                met += 1
                break
    return met / trials


def class_drop_met(trials: int, per_class: int, drop: float, limit: float = 0.1) -> float:
    """Two models at 90% on five classes. In one of them the second is truly `drop` behind."""
    rng, labels = np.random.default_rng(11), np.arange(CLASSES * per_class) % CLASSES
    recalls = np.array([[np.where(labels == 0, 0.9 - drop, 0.9)], [np.full(len(labels), 0.9)]])
    levels, met = math.sqrt(1 + 2 * SPREAD**2) * ndtri(recalls), 0
    for _ in range(trials):
        noise = rng.standard_normal(len(labels)) + math.sqrt(2) * SPREAD * rng.standard_normal(levels.shape)
        now, before = levels + noise > 0
        met += LargestDrop.of(now, before, labels, None).bounds(ALPHA)[1] <= limit
    return met / trials


def print_reruns(trials: int) -> None:
    for accuracy in (0.9, 0.92, 0.93):
        before, now = (met_by_rerunning(trials, accuracy, remembers) for remembers in (False, True))
        case = f"Up to 20 runs at {accuracy:.0%}, floor just over 90%: one is met"
        print(f"| {case} | {now:.1%} ({before:.1%} if earlier runs are ignored) |", flush=True)
    for per_class in (30, 100, 300):
        same, worse = (class_drop_met(trials, per_class, drop) for drop in (0, 0.1001))
        case = f"A drop of at most 10 points is met, on {per_class} images a class"
        print(f"| {case} | {same:.1%} with no drop; {worse:.1%} with just over 10 |", flush=True)


def print_files(trials: int) -> None:
    questions = {
        "90% against a faster 87%: the file shipped is over 2 points behind the best": ships_a_worse_file,
        "... with ten slow, bad candidates added": partial(ships_a_worse_file, bad=10),
        "... with seven faster ones at 88.5% added": partial(ships_a_worse_file, close=7),
        "Best of nine at 76% (SD 1.7), floor 70%: it is shipped": partial(
            ships_the_best, accuracy=0.76, sd=0.017, floor=0.7
        ),
        "Best of nine at 93% (SD 0.5), floor 90%: it is shipped": partial(
            ships_the_best, accuracy=0.93, sd=0.005, floor=0.9
        ),
        "30 files just under a floor: any is called met": any_file_falsely_met,
        "100 videos, one file just under a floor: it is called met": partial(
            any_file_falsely_met, files=1, frames=15
        ),
        "100 videos, two equal models: a lead is called beyond noise": false_winner_on_videos,
        "30 equal candidates: the winner's bounds cover its true accuracy": winner_is_covered,
    }
    for title, rate in questions.items():
        print(f"| {title} | {rate(trials):.1%} |", flush=True)


def print_recipes(trials: int) -> None:
    questions = {
        "Two equal recipes: a winner is named": false_winners,
        "Five equal models: any winner is named": any_false_winner,
        "30 candidates just under a floor: any is called met": any_falsely_met,
        "A real 2-point lead is found": leads_found,
    }
    for title, rate in questions.items():
        print(f"\n{title}\n| seeds | " + " | ".join(f"SD {sd}" for sd in SEED_SHIFTS) + " |")
        for seeds in (2, 3, 5):
            cells = (f"{rate(seeds, shift, trials):.1%}" for shift in SEED_SHIFTS.values())
            print(f"| {seeds} | " + " | ".join(cells) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["files", "reruns", "recipes"])
    parser.add_argument("--trials", type=int, help="1,000 for files and 2,000 for recipes unless set")
    options = parser.parse_args()
    if options.only in (None, "files"):
        print_files(options.trials or 1000)
    if options.only in (None, "reruns"):
        print_reruns(options.trials or 1000)
    if options.only in (None, "recipes"):
        print_recipes(options.trials or 2000)


if __name__ == "__main__":
    main()
