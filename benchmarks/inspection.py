"""How often an inspection's bounds are wrong, and how often a good file is shown to be good, by simulation.

python benchmarks/inspection.py [STUDIES]

A part is a point in 20 dimensions, and a defect moves it along one of them. The first simulation trains a
linear classifier on few defects, fits the real rule on a validation split, and takes the shipped file's true
miss rate from the formula. The second fixes the model's quality, and counts the limits that are established.
"""

import sys
from dataclasses import dataclass

import numpy as np
from scipy import special

from edgeproof.metrics import Requirement, pass_reject
from edgeproof.metrics.declared.inspection import FALSE_REJECTS, MISSED
from edgeproof.metrics.observations import Observations
from edgeproof.metrics.outputs import Outputs
from edgeproof.metrics.rule import DecisionRule
from edgeproof.stats.classic import ALPHA
from edgeproof.stats.noise import Array

CLASSES, GOOD = ("good", "defect"), ["good"]
DIMENSIONS = 20
PHOTOGRAPH_SD = 0.4  # the rest of the variance is the part's own


@dataclass(frozen=True)
class Parts:
    features: Array
    labels: Array
    units: Array

    @classmethod
    def draw(
        cls, rng: np.random.Generator, defective: int, good: int, gap: float, photographs: int
    ) -> "Parts":
        labels = np.repeat([1, 0], [defective, good])
        units = np.repeat(np.arange(len(labels)), photographs)
        features = np.sqrt(1 - PHOTOGRAPH_SD**2) * rng.normal(size=(len(labels), DIMENSIONS))[units]
        features += PHOTOGRAPH_SD * rng.normal(size=features.shape)
        features[:, 0] += gap * labels[units]
        return cls(features, labels[units], units)

    def outputs(self, direction: Array, chosen: Array) -> Outputs:
        scores = self.features @ direction
        return Outputs(np.column_stack([0 * scores, scores - 1]), self.labels, self.units).take(chosen)


def limits(missed: float, false_rejects: float) -> list[Requirement]:
    return [Requirement(MISSED, missed), Requirement(FALSE_REJECTS, false_rejects)]


def true_miss_rate(rule: DecisionRule, direction: Array, gap: float) -> float:
    threshold = special.logit(rule.threshold) * rule.temperature + 1
    return float(special.ndtr((threshold - gap * direction[0]) / np.linalg.norm(direction)))


def trained_study(
    rng: np.random.Generator, defective: int, photographs: int, folds: int, needs: list[Requirement]
) -> tuple[Observations, float]:
    """What the verdict sees, and the true miss rate of the file that ships. A fold is a fifth."""
    gap = 3.0
    parts = Parts.draw(rng, defective, 3 * defective, gap, photographs)
    fold, is_validation = parts.units % 5, (parts.units % 5 > 0) & (parts.units // 5 % 8 == 0)
    seen, truths = [], []
    for tested in range(folds):
        train = (fold != tested) & ~is_validation
        means = [parts.features[train & (parts.labels == label)].mean(axis=0) for label in (0, 1)]
        direction = (means[1] - means[0]) / np.linalg.norm(means[1] - means[0])
        validation = parts.outputs(direction, np.flatnonzero(is_validation & (fold != tested)))
        rule = pass_reject.fit(validation, CLASSES, GOOD, needs, has_folds=folds > 1).rule
        assert rule
        test = parts.outputs(direction, np.flatnonzero(fold == tested))
        seen.append(Observations.of(test, CLASSES, rule))
        truths.append(true_miss_rate(rule, direction, gap))
    return seen[0].joined(seen[1:]), truths[0]


def false_promises(studies: int, defective: int, photographs: int, folds: int) -> tuple[float, float]:
    """How often the bound is below the truth, which is the most that any limit could be wrongly called met.

    The second share is how often that happens to the limit that the rule was fitted for.
    """
    rng, needs = np.random.default_rng(defective + photographs), limits(0.1, 0.3)
    below = wrongly_met = 0
    for _ in range(studies):
        seen, truth = trained_study(rng, defective, photographs, folds, needs)
        bound = needs[0].measure(seen).bounds(ALPHA)[1]  # type: ignore[union-attr]
        below += bound < truth
        wrongly_met += bound <= needs[0].limit < truth
    return below / studies, wrongly_met / studies


def established(studies: int, missed: float, false_rejects: float, validation: int, fitted: bool) -> float:
    """With 600 defective test parts, for a model that has half of both limits at its best threshold."""
    rng, needs = np.random.default_rng(validation), limits(missed, false_rejects)
    best = -float(special.ndtri(false_rejects / 2))
    gap, direction = best - float(special.ndtri(missed / 2)), np.eye(DIMENSIONS)[0]
    threshold = float(special.expit(best - 1))
    rule = DecisionRule(score="defect", temperature=1, threshold=threshold, reject_from=threshold, good=[0])
    met = 0
    for _ in range(studies):
        val, test = (
            Parts.draw(rng, n, 3 * n, gap, 1).outputs(direction, np.arange(4 * n)) for n in (validation, 600)
        )
        used = pass_reject.fit(val, CLASSES, GOOD, needs).rule if fitted else rule
        seen = Observations.of(test, CLASSES, used)
        met += all(need.status(*need.measure(seen).bounds(ALPHA)) == "met" for need in needs)  # type: ignore[union-attr]
    return met / studies


if __name__ == "__main__":
    n = int(sys.argv[1]) if sys.argv[1:] else 400
    print(f"{n} studies each. The bound is below the truth; a missed limit of 10% is called met")
    for defective in (75, 300):
        for photographs in (1, 4):
            for folds in (1, 5):
                below, wrongly_met = false_promises(n, defective, photographs, folds)
                case = f"{defective} defective parts, {photographs} photographs of each, {folds} tested folds"
                print(f"  {case}: {below:.1%}; {wrongly_met:.1%}", flush=True)
    print("Both limits are established: at the best threshold; fitted on 300 defective parts; on 60")
    for missed, false_rejects in ((0.1, 0.1), (0.05, 0.05), (0.02, 0.05)):
        shares = [
            established(n, missed, false_rejects, *fit) for fit in ((300, False), (300, True), (60, True))
        ]
        print(
            f"  {missed:.0%} missed, {false_rejects:.0%} rejected:",
            "; ".join(f"{s:.0%}" for s in shares),
            flush=True,
        )
