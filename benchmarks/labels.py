"""How many swapped labels `audit --labels` finds, beside cleanlab on the same features.

python benchmarks/labels.py DATA

DATA has train/ and other splits of class folders, and is never changed. It needs `pip install cleanlab`.
5% of the training labels are swapped: to any class, or to the class whose mean features are nearest.
"""

import hashlib
import sys
import time
from pathlib import Path

import numpy as np
from cleanlab.rank import get_label_quality_scores
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from edgeproof.images.manifest import Item
from edgeproof.stats.labels import doubt_labels
from edgeproof.training.descriptors import describe_images

DRAWS = 3


def ours(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    doubt = doubt_labels(features, labels, np.arange(len(labels))).doubt
    return np.argsort(-doubt)[: np.count_nonzero(doubt > 0)]


def cleanlab(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The margin is cleanlab's score for labels that belong to another class of the dataset."""
    model = make_pipeline(StandardScaler(), LogisticRegression(C=0.01))
    chances = cross_val_predict(model, features.astype(np.float32), labels, cv=5, method="predict_proba")
    return np.argsort(get_label_quality_scores(labels, chances, method="normalized_margin"))


def measure(features: np.ndarray, paths: list[str]) -> None:
    names, truth = np.unique([path.split("/")[1] for path in paths], return_inverse=True)
    train = np.flatnonzero([path.startswith("train/") for path in paths])
    means = np.stack([features[truth == label].mean(axis=0, dtype=float) for label in range(len(names))])
    nearest = (np.corrcoef(means - means.mean(axis=0)) - 2 * np.eye(len(names))).argmax(axis=1)
    print(f"Share of the swaps among the first {len(train) // 10} training images of the ranking")
    for kind in ("random", "look-alike"):
        for method in (ours, cleanlab):
            found, start = [], time.process_time()
            for draw in range(DRAWS):
                rng, labels = np.random.default_rng(draw), truth.copy()
                swapped = rng.choice(train, len(train) // 20, replace=False)
                anywhere = (truth[swapped] + rng.integers(1, len(names), len(swapped))) % len(names)
                labels[swapped] = anywhere if kind == "random" else nearest[truth[swapped]]
                ranking = method(features, labels)
                tops = ranking[np.isin(ranking, train)], ranking
                found.append([np.isin(swapped, top[: len(train) // 10]).mean() for top in tops])
            in_train, in_all = np.mean(found, axis=0)
            print(
                f"{kind:11}{method.__name__:9}{in_train:7.1%} (with every split in the list: {in_all:.1%}), "
                f"{(time.process_time() - start) / DRAWS:.1f} CPU-seconds"
            )


if __name__ == "__main__":
    root = Path(sys.argv[1])
    items = [
        Item(path=str(file.relative_to(root)), label="", sha256=hashlib.sha256(file.read_bytes()).hexdigest())
        for file in sorted(root.glob("*/*/*"))
    ]
    measure(describe_images(root, items, lambda fraction, text: None), [item.path for item in items])
