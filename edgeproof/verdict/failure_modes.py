"""Where accuracy is lost: in each conversion, in each class, on single images and on slices."""

from collections.abc import Iterator, Sequence

import numpy as np

from edgeproof.stats.bounds import Share, WorstClass
from edgeproof.stats.classic import ALPHA, holm, mcnemar
from edgeproof.stats.noise import Array
from edgeproof.stats.scores import surest_by_turns
from edgeproof.verdict.evidence import Evidence, Fold, Holdout, Results, Scored, Subset, pair_up
from edgeproof.verdict.schema import (
    ClassScore,
    Confusion,
    Conversion,
    Disagreement,
    Figure,
    Focus,
    Mistake,
    Slice,
)

MOST_CONFUSIONS = 2500
MOST_MISTAKES = 24
MOST_OF_WORST_CLASS = 12
MOST_EXAMPLES = 6
MOST_OPPONENTS = 4
MOST_SLICES = 60


def steps(
    evidence: Evidence, holdout: Holdout, trials: Sequence[Results], images: Subset
) -> Iterator[Conversion]:
    """PyTorch to the FP32 engine, and FP32 to each lower precision."""
    for trial in trials:
        key = trial.key
        from_engine = key.precision != "fp32" and key._replace(precision="fp32") in evidence.trials
        source = evidence.fp32(key) if from_engine else evidence.references.get((key.model, key.config), ())
        after, before = pair_up(trial.scored, source)
        if not after:
            continue
        changed = [
            (a.predicted != b.predicted)[images.chosen].mean() for a, b in zip(after, before, strict=True)
        ]
        losses, harmed = _class_losses(holdout.classes, images, images.right(after), images.right(before))
        yield Conversion(
            label=evidence.label(key).rpartition(" ")[0],
            source="FP32" if from_engine else "PyTorch",
            result=key.precision.upper(),
            top1=Figure.of(images.contrast(after, before)),
            top5=Figure.of(images.contrast(after, before, 5)) if holdout.has_top5 else None,
            changed_predictions=float(np.mean(changed)),
            classes=losses,
            harmed_classes=harmed,
        )


def focus(
    evidence: Evidence, holdout: Holdout, trial: Results, others: Sequence[Results], images: Subset
) -> Focus:
    """`others` are the candidates to set it against, best first."""
    right = images.right(trial.scored)
    predicted = np.stack([file.predicted[images.chosen] for file in trial.scored])
    n_classes = len(holdout.classes)
    support = np.bincount(images.labels, minlength=n_classes)
    calls = np.bincount(predicted.ravel(), minlength=n_classes) / len(predicted)
    hits = {
        precision: np.bincount(images.labels, images.right(scored).mean(axis=0), n_classes)
        for precision, scored in _other_precisions(evidence, trial)
    }
    recalls = WorstClass.of(right, images.labels, images.units).recalls
    classes = [
        ClassScore(
            name=holdout.classes[index],
            support=support[index],
            recall=Figure.of(recall),
            precision=recall.value * support[index] / calls[index] if calls[index] else None,
            fp32_recall=hits["fp32"][index] / support[index] if "fp32" in hits else None,
            other_recalls={precision: found[index] / support[index] for precision, found in hits.items()},
        )
        for index, recall in zip(np.flatnonzero(support).tolist(), recalls, strict=True)
    ]
    classes.sort(key=lambda score: score.recall.value)
    file = trial.shipped
    wrong = images.chosen[~images.right([file])[0]]
    of_worst = wrong[holdout.labels[wrong] == list(holdout.classes).index(classes[0].name)]
    folds = [Fold(holdout, file), *(trial.folds or ())]
    return Focus(
        label=evidence.label(trial.key),
        classes=classes,
        confusion=list(_confusion(holdout.classes, images.labels, predicted, support)),
        mistakes=_mistakes(holdout, file, wrong, MOST_MISTAKES),
        worst_class_mistakes=_mistakes(holdout, file, of_worst, MOST_OF_WORST_CLASS),
        disagreements=[
            _disagreement(evidence, holdout, images, file, other) for other in others[:MOST_OPPONENTS]
        ],
        missed=sorted(_missed(folds, evidence.protocol.dataset.good), key=lambda mistake: mistake.confidence),
    )


def slices(
    evidence: Evidence, holdout: Holdout, trials: Sequence[Results], images: Subset
) -> Iterator[Slice]:
    """The largest slices of each column. An image with no value is in none."""
    for column, values in holdout.slices.items():
        cells = np.asarray(values, dtype=object)[images.chosen]
        names, counts = np.unique(cells[cells != ""], return_counts=True)
        for name in sorted(names[np.argsort(-counts, kind="stable")[:MOST_SLICES]]):
            part = images.where(cells == name)
            scores = {
                evidence.label(trial.key): Figure.of(Share.of(part.right(trial.scored), part.units))
                for trial in trials
            }
            yield Slice(column=column, value=name, n_images=len(part), top1=scores)


def _missed(folds: Sequence[Fold], good: Sequence[str]) -> Iterator[Mistake]:
    for holdout, file in folds:
        if not (good and file.fitted and file.fitted.rule and file.outputs):
            continue
        answers, judged = file.fitted.rule.apply(file.outputs().logits), holdout.judged().chosen
        for at in judged[answers.decisions[judged] == "pass"]:
            if (label := holdout.classes[holdout.labels[at]]) not in good:
                yield Mistake(
                    path=holdout.paths[at], label=label, predicted="pass", confidence=answers.scores[at]
                )


def _other_precisions(evidence: Evidence, trial: Results) -> Iterator[tuple[str, Sequence[Scored]]]:
    """The results of the same checkpoints, in each other precision that has them."""
    key = trial.key
    found = {"fp32": evidence.fp32(key)}
    found |= {twin.key.precision: twin.scored for twin in evidence.on(key.target) if twin.key[:2] == key[:2]}
    for precision, scored in found.items():
        if precision != key.precision and (shared := pair_up(trial.scored, scored)[1]):
            yield precision, shared


def _class_losses(
    classes: Sequence[str], images: Subset, after: Array, before: Array
) -> tuple[dict[str, float], list[str]]:
    present, labels = np.unique(images.labels, return_inverse=True)
    gaps = after.mean(axis=0) - before.mean(axis=0)
    changes = np.bincount(labels, gaps) / np.bincount(labels)
    # A sign test over each class's images, in which a group, or an image with its copies, has one vote.
    if images.units is not None:
        _, first, members = np.unique(
            images.units * len(present) + labels, return_index=True, return_inverse=True
        )
        gaps, labels = np.bincount(members, gaps), labels[first]
    gained, lost = (np.bincount(labels, sign * gaps > 1e-9) for sign in (1, -1))
    p_values = np.array(holm([mcnemar(*counts) for counts in zip(gained, lost, strict=True)]))
    losers = [index for index in np.argsort(changes, kind="stable") if changes[index] < -1e-9]
    harmed = [index for index in losers if p_values[index] < ALPHA and lost[index] > gained[index]]
    shown = [index for index in losers if index in {*losers[:3], *harmed[:5]}]
    losses = {classes[present[index]]: float(changes[index]) for index in shown}
    return losses, [classes[present[index]] for index in harmed]


def _confusion(
    classes: Sequence[str], labels: Array, predicted: Array, support: Array
) -> Iterator[Confusion]:
    codes = labels.astype(np.int64) * len(classes) + predicted
    found, counts = np.unique(codes[predicted != labels], return_counts=True)
    for index in np.argsort(-counts, kind="stable")[:MOST_CONFUSIONS]:
        label, wrong = divmod(int(found[index]), len(classes))
        images = counts[index] / len(predicted)
        yield Confusion(
            label=classes[label], predicted=classes[wrong], images=images, share=images / support[label]
        )


def _mistakes(holdout: Holdout, file: Scored, indexes: Array, most: int) -> list[Mistake]:
    """The most confident ones, since they are often wrong labels."""
    return [
        Mistake(
            path=holdout.paths[image],
            label=holdout.classes[holdout.labels[image]],
            predicted=holdout.classes[file.predicted[image]],
            confidence=file.confidence[image],
        )
        for image in surest_by_turns(indexes, file.confidence, holdout.labels)[:most]
    ]


def _disagreement(
    evidence: Evidence, holdout: Holdout, images: Subset, file: Scored, rival: Results
) -> Disagreement:
    # The rival's file from the same checkpoint where there is one, or the gap would be that of two seeds.
    other = next(iter(pair_up([file], evidence.trials[rival.key].scored)[1]), rival.shipped)
    ours, theirs = images.right([file, other])
    only_this, only_other = images.chosen[ours & ~theirs], images.chosen[theirs & ~ours]
    return Disagreement(
        other=evidence.label(rival.key),
        only_this=len(only_this),
        only_other=len(only_other),
        missed_by_this=_mistakes(holdout, file, only_other, MOST_EXAMPLES),
        missed_by_other=_mistakes(holdout, other, only_this, MOST_EXAMPLES),
    )
