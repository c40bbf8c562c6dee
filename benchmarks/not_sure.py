"""Our threshold beside a plain one on the top probability, with a fifth of the classes held out as unknown.

python benchmarks/not_sure.py DATA [FEATURES.npy]

DATA has train/, val/ and test/ of class folders. The model is a logistic regression on a frozen ResNet-18 at
128 px. FEATURES.npy keeps the network's features between calls. Each draw picks other unknown classes, whose
validation and test images are the unknown objects: half to choose the threshold, and half to judge it.
"""

import hashlib
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from edgeproof.images.manifest import Item
from edgeproof.metrics import Requirement, not_sure
from edgeproof.metrics.declared.answers import ANSWERED, ERROR, UNKNOWN_ACCEPTED
from edgeproof.metrics.observations import Observations
from edgeproof.metrics.outputs import Outputs
from edgeproof.metrics.rule import DecisionRule, FittedRule

DRAWS = 20
LIMITS = ({ERROR: 0.05}, {ERROR: 0.1, UNKNOWN_ACCEPTED: 0.3})


def draws(features: np.ndarray, paths: list[str]) -> Iterator[tuple[str, Outputs, Outputs]]:
    split = np.array([path.split("/")[0] for path in paths])
    names, truth = np.unique([path.split("/")[1] for path in paths], return_inverse=True)
    features = scale(features.astype(np.float64))
    for draw in range(DRAWS):
        rng = np.random.default_rng(draw)
        kept = np.sort(rng.permutation(len(names))[len(names) // 5 :])
        known = np.isin(truth, kept)
        labels = np.where(known, np.searchsorted(kept, truth), -1)
        train = known & (split == "train")
        head = LogisticRegression(C=0.1, max_iter=200).fit(features[train], labels[train])
        outputs = Outputs(head.decision_function(features), labels)
        lots = rng.random(len(paths))
        unknown = [
            outputs.take(np.flatnonzero(~known & (split != "train") & at)) for at in (lots < 0.5, lots >= 0.5)
        ]
        moved = (split == "test") & (lots < 1 / 3)
        for name, val, test in (
            ("as given", split == "val", split == "test"),
            ("a third of test", moved, (split == "test") & ~moved),
        ):
            first, second = (outputs.take(np.flatnonzero(known & mask)) for mask in (val, test))
            yield name, replace(first, unknown=unknown[0]), replace(second, unknown=unknown[1])


def plain(validation: Outputs, limits: not_sure.Limits) -> FittedRule:
    """The lowest top probability at which the validation figures are within the limits."""
    sweep = not_sure.Ranked(validation, "probability", 1).sweep()
    within = np.all([sweep.shares[name] <= limit for name, limit in limits.items()], axis=0)
    at = np.where(within, sweep.shares[ANSWERED], -1).argmax()
    return FittedRule(
        fit="thin", rule=DecisionRule(score="probability", temperature=1, threshold=sweep.thresholds[at])
    )


def measure(features: np.ndarray, paths: list[str]) -> None:
    found, scores = defaultdict(list), Counter[str]()
    for name, validation, test in draws(features, paths):
        for limits in LIMITS:
            needs = [Requirement(*limit) for limit in limits.items()]
            ours = not_sure.fit(validation, needs)
            assert ours.rule
            scores[ours.rule.score] += 1
            for method, threshold in (
                ("ours", ours),
                # This is what DeepStream gets: the top probability, with no temperature added.
                ("plain, same margin", not_sure.fit(validation, needs, "deepstream")),
                ("plain", plain(validation, limits)),
            ):
                seen = Observations.of(test, rule=threshold.rule)
                rates = {m: Requirement(m, 0).measure(seen) for m in (ANSWERED, ERROR, UNKNOWN_ACCEPTED)}
                shares = [rates[one].value for one in (ANSWERED, ERROR, UNKNOWN_ACCEPTED)]
                held = all(rates[one].value <= limit for one, limit in limits.items())
                shown = all(rates[one].bounds(0.05)[1] <= limit for one, limit in limits.items())
                sizes = len(validation), len(test), len(test.unknown or ())
                top1 = 1 - test.wrong.mean()
                found[name, str({metric.key: limit for metric, limit in limits.items()}), method].append(
                    [*shares, held, shown, top1, *sizes]
                )
    print(f"Means of {DRAWS} draws, on the test split. We chose these scores: {dict(scores)}")
    for (name, limit, method), rows in found.items():
        answered, error, accepted, held, shown, top1, *sizes = np.mean(rows, axis=0)
        if method == "ours":
            counts = "{:.0f} validation, {:.0f} test and {:.0f} judging unknown images".format(*sizes)
            print(f"\nValidation {name}: {counts}, top-1 {top1:.1%}, {limit}")
        print(
            f"  {method:20}answered {answered:6.1%}  error {error:5.1%}  unknown accepted {accepted:6.1%}  "
            f"within the limits {held:4.0%}  shown met {shown:4.0%}"
        )


if __name__ == "__main__":
    root, cache = Path(sys.argv[1]), Path(sys.argv[2]) if sys.argv[2:] else None
    items = [
        Item(path=str(file.relative_to(root)), label="", sha256=hashlib.sha256(file.read_bytes()).hexdigest())
        for file in sorted(root.glob("*/*/*"))
    ]
    if cache and cache.exists():
        described = np.load(cache)
    else:
        from edgeproof.training.descriptors import describe_images

        described = describe_images(root, items, lambda fraction, text: None)
        if cache:
            np.save(cache, described)
    measure(described, [item.path for item in items])
