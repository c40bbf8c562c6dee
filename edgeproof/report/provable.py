"""Before anything is trained: whether the requirements fit the dataset, and what its parts can prove."""

import difflib
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from edgeproof.data.folds import Splits, left_to_test
from edgeproof.errors import InputError
from edgeproof.images.manifest import Item
from edgeproof.metrics import Requirement
from edgeproof.metrics.declared.inspection import FALSE_REJECTS, MISSED
from edgeproof.metrics.observations import Observations
from edgeproof.metrics.rule import Answers
from edgeproof.report import words
from edgeproof.stats.bounds import Rate, fewest_trials
from edgeproof.stats.classic import ALPHA
from edgeproof.stats.units import units_of
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.verdict.candidates import check


def require_fitting(study: ResolvedStudy, classes: Sequence[str]) -> None:
    named = {"dataset.good": study.dataset.good, "requirements.classes": list(study.requirements.classes)}
    named["paste_onto"] = [config.paste_onto for config in study.configs if config.paste_onto]
    for key, names in named.items():
        for name in (name for name in names if name not in classes):
            spellings = {known.casefold(): known for known in classes}
            near = difflib.get_close_matches(name.casefold(), spellings, n=1)
            fix = f'Did you mean "{spellings[near[0]]}"?' if near else f"It has {words.listed(classes, 20)}."
            raise InputError(f'{key} names "{name}", which is no class of the dataset. {fix}')
    if study.dataset.good and set(classes) <= set(study.dataset.good):
        raise InputError(
            "Every class is named in dataset.good, so there is no defect to learn from. Add defective parts. "
            "To learn from good parts alone, use a tool for anomaly detection, such as anomalib."
        )
    if study.dataset.folds and (unfit := study.unfit_for_folds(classes)):
        raise InputError(
            f"dataset.folds tests on the training images too, and {unfit[0]} may have learned from them. "
            "Remove `folds`, or start from published weights."
        )


def what_it_can_prove(
    study: ResolvedStudy, classes: Sequence[str], splits: Splits, units: Mapping[str, int]
) -> Iterator[str]:
    """A sentence for each limit that even a perfect file could not establish. `splits` has no leaks."""
    if not splits.test:
        return
    every_fold = splits.test + left_to_test(splits, units, study.spares_validation)
    tested = _perfect(study, classes, every_fold if study.dataset.folds else splits.test, units)
    where = f"in the {study.dataset.folds} folds" if study.dataset.folds else "in the test split"
    n_files = _n_files(study)
    tail = ALPHA / n_files
    if study.dataset.good:
        rates = [(m.evidence, check(Requirement(m, 1), tested, ALPHA)) for m in (MISSED, FALSE_REJECTS)]
        counts = [words.count((found and found.n_parts) or 0, noun) for noun, found in rates]
        yield f"You have {words.listed(counts)} {where}."
    for need in study.requirements.listed:
        if not need.metric.is_about_outputs or need.metric.needs_unknown:
            continue
        best = check(need, tested, tail)
        if best is None or best.status == "met":
            continue
        limit, allowed = f"{need.limit * 100:g}%", need.limit if need.metric.is_ceiling else 1 - need.limit
        of_class = f" for {need.class_name}" * bool(need.class_name)
        text = f"A {need.metric.label} of {limit}{of_class} cannot be established"
        if best.worst is None:
            yield f"{text}: there is no image of it {where}."
            continue
        if not allowed:
            text += " by any number of images."
        elif isinstance(need.measure(tested), Rate):
            have = words.count(best.n_parts or len(tested), need.metric.evidence)
            text += f" on {have}: {limit} needs {fewest_trials(allowed):,}, all of them right"
            text += (
                f" ({fewest_trials(allowed, tail):,} to choose among {n_files} files)."
                if n_files > 1
                else "."
            )
        else:
            text += f" on {words.count(len(tested), 'test image')}."
        text += f" A perfect file would show {words.tightest(best.worst, need.metric.is_ceiling)}."
        if study.dataset.good and allowed and not (study.dataset.folds or study.unfit_for_folds(classes)):
            folded = check(need, _perfect(study, classes, every_fold, units), tail)
            if folded and folded.worst is not None and folded.n_parts:
                shown = words.tightest(folded.worst, need.metric.is_ceiling)
                text += f" With `folds: 5`, {folded.n_parts:,} are tested, which can show {shown}."
        yield text


def _n_files(study: ResolvedStudy) -> int:
    """How many files share the 5% of risk. A search counts as one, since its finalists are not known."""
    pairs = [
        (model.name, f"{model.name}/{config.name}") for model in study.models for config in study.configs
    ]
    judged = [] if study.search else [model for model, pair in pairs if pair in (study.only or [pair])]
    return max(1, sum(len(study.weights[model].precisions(study.targets[0].precisions)) for model in judged))


def _perfect(
    study: ResolvedStudy, classes: Sequence[str], items: Sequence[Item], units: Mapping[str, int]
) -> Observations:
    position, good = {name: index for index, name in enumerate(classes)}, study.dataset.good
    labels = np.array([position[item.label] for item in items])
    decisions = np.array(
        [("pass" if item.label in good else "reject") if good else "answer" for item in items]
    )
    parts = units_of([str(units[item.path]) for item in items], [item.sha256 for item in items])
    answers, ranks = Answers(labels, decisions, np.ones(len(items))), np.ones((1, len(items)), int)
    return Observations(classes, labels, ranks, answers, parts, good, has_top5=len(classes) > 5)
