"""Why do two runs disagree, and is it by more than noise?"""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from pydantic import BaseModel

from edgeproof.comparing.differences import (
    Difference,
    Overlap,
    StoredRun,
    candidate_differences,
    data_differences,
    in_order,
    shared_units,
)
from edgeproof.errors import InputError
from edgeproof.report import words
from edgeproof.stats.classic import ALPHA, holm
from edgeproof.stats.compare import Contrast
from edgeproof.stats.noise import Sample
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.verdict.evidence import Evidence, Holdout, Key, Subset, same_checkpoints
from edgeproof.verdict.schema import Figure

SECTIONS = ("models", "configs", "targets")


class Change(BaseModel):
    candidate: str
    before: float
    after: float
    """Like `before`, on all of its own run's test images."""
    before_shared: float | None = None
    after_shared: float | None = None
    change: Figure | None
    """These three are on the test images that both runs have, or None if there are none."""
    beyond_noise: bool = False


class Flip(BaseModel):
    """The first candidate was ahead of the second, and is now behind it."""

    candidates: tuple[str, str]
    leads: tuple[float, float]
    beyond_noise: bool = False


class RunDiff(BaseModel):
    runs: tuple[int, int]
    differences: list[Difference]
    only_in_first: list[str]
    only_in_second: list[str]
    classes_added: list[str]
    classes_removed: list[str]
    n_images: tuple[int, int]
    """The test images that each run judges."""
    n_shared: int
    changes: list[Change]
    flips: list[Flip]
    beyond_noise: bool
    conclusion: str


def diff_runs(a: StoredRun, b: StoredRun) -> RunDiff:
    first, second = a.evidence, b.evidence
    matches = dict(_matches(first, second))
    if not (first.holdout and second.holdout and matches):
        raise InputError(
            f"Runs {first.run_id} and {second.run_id} have no finished candidate in common. "
            "Use `edgeproof compare` to set any two candidates against each other."
        )
    differences = in_order([*data_differences(a, b), *_settings(first, second, matches)])
    overlap = Overlap.of(a.splits["test"], b.splits["test"])
    shared = _shared(first.holdout, second.holdout, overlap)
    changes, flips = _outcomes(first, second, matches, shared)
    ranking = "The ranking changed." if flips else "The ranking is the same." if _rivals(matches) else ""
    findings: list[Change | Flip] = [*changes, *flips]
    if [found.setting for found in differences] == ["seeds"]:
        for found in findings:
            found.beyond_noise = False
    retrained_once = any(
        min(len(x), len(y)) == 1 and not same_checkpoints(x, y)
        for x, y in (
            (first.trials[key].scored, second.trials[other].scored) for key, other in matches.items()
        )
    )
    return RunDiff(
        runs=(first.run_id, second.run_id),
        differences=differences,
        only_in_first=[str(key) for key in first.trials if key not in matches],
        only_in_second=[str(key) for key in second.trials if key not in matches.values()],
        classes_added=sorted(b.classes - a.classes),
        classes_removed=sorted(a.classes - b.classes),
        n_images=(len(first.holdout.judged()), len(second.holdout.judged())),
        n_shared=len(shared[0]) if shared else 0,
        changes=changes,
        flips=flips,
        beyond_noise=any(found.beyond_noise for found in findings),
        conclusion=f"{ranking} {_conclusion(differences, changes, flips, overlap, retrained_once)}".strip(),
    )


def counterparts(a: ResolvedStudy, b: ResolvedStudy, section: str) -> dict[str, str]:
    """By name. Where each run has one entry that the other lacks, it is taken as renamed."""
    ours, theirs = ([entry.name for entry in getattr(protocol, section)] for protocol in (a, b))
    gone, new = [name for name in ours if name not in theirs], [name for name in theirs if name not in ours]
    renamed = {gone[0]: new[0]} if len(gone) == len(new) == 1 else {}
    return {name: name for name in ours if name in theirs} | renamed


def _matches(a: Evidence, b: Evidence) -> Iterator[tuple[Key, Key]]:
    names = [counterparts(a.as_grid(), b.as_grid(), section) for section in SECTIONS]
    for key in a.trials:
        model, config, target = (found.get(part, "") for found, part in zip(names, key, strict=False))
        other = Key(model, config, target, key.precision)
        if other.target:
            ours, theirs = (
                a.protocol.target(key.target).precisions,
                b.protocol.target(other.target).precisions,
            )
            other = other._replace(precision=theirs[0]) if len(ours) == len(theirs) == 1 else other
        if other in b.trials:
            yield key, other


def _settings(a: Evidence, b: Evidence, matches: dict[Key, Key]) -> Iterator[Difference]:
    """Each difference once, with the candidates that it holds for."""
    found: dict[str, tuple[Difference, list[Key]]] = {}
    for key, other in matches.items():
        for setting in candidate_differences(a, key, b, other):
            found.setdefault(str(setting), (setting, []))[1].append(key)
    for setting, keys in found.values():
        if len(keys) < len(matches):
            setting.about = _describe(keys, list(matches))
        yield setting


def _describe(keys: Sequence[Key], everyone: Sequence[Key]) -> list[str]:
    for part in range(len(Key._fields)):
        names = list(dict.fromkeys(key[part] for key in keys))
        if sum(key[part] in names for key in everyone) == len(keys):
            return names
    return [str(key) for key in keys]


def _shared(a: Holdout, b: Holdout, overlap: Overlap) -> tuple[Subset, Subset] | None:
    """The images that both runs judge, in one order, each with its own run's labels."""
    ours, theirs = np.array(overlap.pairs, int).reshape(-1, 2).T
    judged = np.isin(ours, a.judged().chosen) & np.isin(theirs, b.judged().chosen)
    ours, theirs = ours[judged], theirs[judged]
    units = shared_units((a.units, ours), (b.units, theirs))
    return (
        (Subset(ours, a.labels[ours], units), Subset(theirs, b.labels[theirs], units)) if len(ours) else None
    )


def _rivals(matches: dict[Key, Key]) -> list[tuple[Key, Key]]:
    """The pairs that have an order: two models under one config, target and precision."""
    return [(x, y) for x, y in itertools.combinations(matches, 2) if x[1:] == y[1:]]


def _outcomes(
    a: Evidence, b: Evidence, matches: dict[Key, Key], shared: tuple[Subset, Subset] | None
) -> tuple[list[Change], list[Flip]]:
    assert a.holdout and b.holdout
    judged = a.holdout.judged(), b.holdout.judged()
    changes, flips, samples, scores = {}, [], {}, {}
    tests: list[tuple[Change | Flip, Contrast]] = []
    for key, other in matches.items():
        scored = a.trials[key].scored, b.trials[other].scored
        before, after = (
            float(images.right(seeds).mean()) for images, seeds in zip(judged, scored, strict=True)
        )
        changes[key] = Change(candidate=str(other), before=before, after=after, change=None)
        scores[key] = before, after
        if shared:
            paired = same_checkpoints(*scored)
            old, new = samples[key] = [
                Sample(images.right(seeds)) for images, seeds in zip(shared, paired or scored, strict=True)
            ]
            contrast = Contrast.of(new, old, shared[0].units, paired=bool(paired))
            changes[key].before_shared, changes[key].after_shared = scores[key] = old.mean, new.mean
            changes[key].change = Figure.of(contrast)
            tests.append((changes[key], contrast))

    rivals = _rivals(matches)
    for pair in rivals:
        x, y = sorted(pair, key=lambda key: -scores[key][0])
        leads = scores[x][0] - scores[y][0], scores[x][1] - scores[y][1]
        if leads[0] > 1e-12 and leads[1] < -1e-12:
            flips.append(Flip(candidates=(changes[x].candidate, changes[y].candidate), leads=leads))
            if shared:
                then, now = zip(samples[x], samples[y], strict=True)
                tests.append((flips[-1], Contrast.of_leads(then, now, shared[0].units)))

    # The pairs that kept their order were looked at too, so they belong to the family.
    p_values = holm([contrast.p_value() for _, contrast in tests] + [1.0] * (len(rivals) - len(flips)))
    for (found, _), p_value in zip(tests, p_values, strict=False):
        found.beyond_noise = p_value < ALPHA
    return list(changes.values()), flips


def _conclusion(
    differences: Sequence[Difference],
    changes: Sequence[Change],
    flips: Sequence[Flip],
    overlap: Overlap,
    retrained_once: bool,
) -> str:
    causes = list(dict.fromkeys(found.setting for found in differences))
    if causes == ["seeds"]:
        return "Only the seeds differ, so whatever changed is noise."
    cause = "Nothing that was recorded differs between the runs."
    if causes:
        cause = (
            f"The one difference is: {causes[0]}."
            if len(causes) == 1
            else f"They differ in {words.listed(causes)}."
        )
    if changes[0].change is None:
        return f"{cause} The runs share no test image, so their scores cannot be compared."
    real = [change.candidate for change in changes if change.beyond_noise]
    real += [" against ".join(flip.candidates) for flip in flips if flip.beyond_noise]
    noise = (
        f"The change exceeds the noise for {words.listed(real, 4)}."
        if real
        else "No change exceeds the noise."
    )
    if overlap.added or overlap.removed:
        noise += " That is on the test images that both runs have."
    if "test images relabelled" in causes:
        noise += " Test labels were changed, and each run is scored on its own: that alone moves a score."
    if real and retrained_once:
        noise += " One seed shows no seed noise, though: training again may change as much."
    return f"{cause} {noise}"
