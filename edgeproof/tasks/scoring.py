"""Scoring a model on a pack, whichever runtime computes its logits."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgeproof.db.tables import scores as tables
from edgeproof.errors import InputError, StageError
from edgeproof.images.packs import Pack
from edgeproof.stats.scores import predict, runner_up
from edgeproof.tasks.job import Job
from edgeproof.tasks.stage import Output


def score(
    job: Job,
    pack: Pack,
    classes: Sequence[str],
    batches: Iterable[NDArray[np.float32]],
    runtime: str,
    emulated: bool = False,
    keep_logits: bool = False,
) -> Output:
    """From batches of logits in the pack's order: rows for SQL, and the same as arrays for the verdict."""
    from scipy.special import log_softmax
    from sklearn.metrics import precision_recall_fscore_support

    labels = _labels(pack, classes)
    parts, losses, kept, done = [], [], [], 0
    for logits in checked(job, pack, classes, batches):
        truth = labels[done : done + len(logits)]
        parts.append((*predict(logits, truth), *runner_up(logits)))
        losses.append(-log_softmax(logits, axis=1)[np.arange(len(truth)), truth])
        done += len(logits)
        if keep_logits:
            kept.append(logits.copy())  # A runtime may reuse its output buffer.
    predicted, confidence, rank, second, second_confidence = map(np.concatenate, zip(*parts, strict=True))

    arrays = job.scratch / "predictions.npz"
    np.savez_compressed(
        arrays,
        classes=np.array(classes),
        label=labels,
        predicted=predicted,
        label_rank=rank,
        confidence=confidence,
        loss=np.concatenate(losses),
    )
    present = np.union1d(labels, predicted)
    precision, recall, f1, support = precision_recall_fscore_support(
        labels, predicted, labels=present, zero_division=0
    )
    summary = {
        "runtime": runtime,
        "emulated": emulated,
        "n_images": len(pack),
        "n_correct": int((rank == 1).sum()),
        "top1": float((rank == 1).mean()),
        "top5": float((rank <= 5).mean()) if len(classes) > 5 else None,
        "macro_top1": float(np.nanmean(np.where(support > 0, recall, np.nan))),
    }
    class_rows = (
        {
            "class_name": classes[index],
            "support": int(support[i]),
            "class_recall": float(recall[i]) if support[i] else None,
            "class_precision": float(precision[i]),
            "f1": float(f1[i]),
        }
        for i, index in enumerate(present)
    )
    confusion_rows = (
        {"label": classes[label], "predicted": classes[guess], "n_images": count}
        for (label, guess), count in Counter(zip(labels.tolist(), predicted.tolist(), strict=True)).items()
    )
    prediction_rows = (
        {
            "path": image.path,
            "label": image.label,
            "predicted": classes[predicted[i]],
            "confidence": float(confidence[i]),
            "label_rank": int(rank[i]),
            "runner_up": classes[second[i]] if len(classes) > 1 else None,
            "runner_up_confidence": float(second_confidence[i]) if len(classes) > 1 else None,
        }
        for i, image in enumerate(pack.images)
    )
    job.log(f"top-1 {summary['top1']:.2%} on {len(pack)} images")
    return Output(
        files={"predictions": arrays} | ({"logits": logits_file(job, pack, kept, labels)} if kept else {}),
        rows={
            tables.evaluation: [summary],
            tables.class_score: class_rows,
            tables.confusion: confusion_rows,
            tables.prediction: prediction_rows,
        },
    )


def checked(
    job: Job, pack: Pack, classes: Sequence[str], batches: Iterable[NDArray[np.float32]]
) -> Iterator[NDArray[np.float32]]:
    """The same batches, as long as they give one row of finite logits for each image."""
    done = 0
    for logits in batches:
        if logits.shape[1:] != (len(classes),):
            raise StageError(f"The model gave logits of shape {logits.shape} for {len(classes)} classes.")
        if not np.isfinite(logits).all():
            raise StageError(
                "The model's outputs hold NaN or infinity. Check its training curve in `curves`."
            )
        yield logits
        done += len(logits)
        job.progress(done / len(pack), f"{done} of {len(pack)} images")
    if done != len(pack):
        raise StageError(f"The model gave {done} rows of logits for {len(pack)} images.")


def logits_file(
    job: Job, pack: Pack, batches: Sequence[NDArray[np.float32]], labels: NDArray[np.int64]
) -> Path:
    """What a decision rule is fitted or judged on."""
    file, paths = job.scratch / "logits.npz", np.array([image.path for image in pack.images])
    hashes = np.array([image.sha256 for image in pack.images])
    np.savez_compressed(file, logits=np.concatenate(batches), label=labels, paths=paths, sha256=hashes)
    return file


def _labels(pack: Pack, classes: Sequence[str]) -> NDArray[np.int64]:
    """Labels are joined to the model's outputs by name, never by their position in a folder."""
    position = {name: index for index, name in enumerate(classes)}
    if unknown := sorted({image.label for image in pack.images} - position.keys()):
        raise InputError(
            f"The model has no output for {len(unknown)} of the dataset's classes: {', '.join(unknown[:10])}."
            " Rename them to match its labels, or fine-tune it."
        )
    if not pack.images:
        raise InputError("There is no image to score. Add images to the test split.")
    return np.array([position[image.label] for image in pack.images], np.int64)
