"""Which pictures the page shows, and those pictures with their maps on them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import ndimage
from scipy.special import softmax

from edgeproof.explain.heat import enlarged, evidence, overlay
from edgeproof.explain.marks import painted_out
from edgeproof.explain.robustness import Scorer
from edgeproof.explain.schema import ClassMaps, Shown
from edgeproof.explain.truth import shown_maps
from edgeproof.stats.noise import Array

MOST_CLASSES = 60
FEW_CLASSES = 8
"""Up to this many classes get two rows of pictures each."""
ROW = 6
CLOSE_CALL = 0.3
"""An answer is a close call where its lead is less than this."""
OUTLINE = (0, 230, 255)


class MapGallery:
    """`maps` is (images, classes, rows, columns), perhaps of the first images only. `masks` is by image."""

    def __init__(
        self,
        scorer: Scorer,
        paths: Sequence[str],
        crops: Sequence[Array],
        logits: Array,
        maps: Array,
        masks: Mapping[int, Array],
    ) -> None:
        self.pictures: dict[str, Array] = {}
        self._scorer, self._paths, self._crops, self._maps, self._masks = scorer, paths, crops, maps, masks
        self._answers, self._shown = scorer.answers(logits), shown_maps(maps, logits, scorer.good)
        self._labels = self._answers.named if scorer.labels is None else scorer.labels
        self._confidence, self._lead = _certainty(scorer, logits)
        # One scale for an inspection, so that a part with nothing on it looks cold.
        stopped = [
            enlarged(cells, *cells.shape).max()
            for cells, said in zip(self._shown, self._answers.decisions, strict=False)
            if said in ("reject", "review")
        ]
        self._hottest = float(np.quantile(stopped, 0.25)) if stopped else 0

    def classes(self) -> list[ClassMaps]:
        """Those with the most mistakes first."""
        labels, is_wrong = self._labels[: len(self._maps)], self._is_wrong[: len(self._maps)]
        present = sorted(set(labels.tolist()), key=lambda label: -is_wrong[labels == label].sum())
        room = ROW * (2 if len(present) <= FEW_CLASSES else 1) - 1
        return [self._class(label, np.flatnonzero(labels == label), room) for label in present[:MOST_CLASSES]]

    def survivors(self, rows: Sequence[int]) -> list[Shown]:
        """Images that kept their answer without the defect. `KEY/painted` is each one's painted picture."""
        shown = {row: self._picture("survivor", row) for row in rows[:ROW] if row < len(self._maps)}
        for row, entry in shown.items():
            self.pictures[f"{entry.picture}/painted"] = painted_out(self._crops[row], self._masks[row])
        return list(shown.values())

    @property
    def _is_wrong(self) -> Array:
        """In an inspection, a defect under another defect's name is no mistake."""
        named, good = self._answers.named, self._scorer.good
        return np.asarray(
            np.isin(named, good) != np.isin(self._labels, good) if good else named != self._labels
        )

    def _class(self, label: int, rows: Array, room: int) -> ClassMaps:
        lead = self._lead[rows]
        order = np.argsort(-lead, kind="stable")
        rows, is_close = rows[order], lead[order] < CLOSE_CALL
        is_wrong = self._is_wrong[rows]
        mistakes, close = rows[is_wrong][: (room + 1) // 3], rows[~is_wrong & is_close][::-1][: room // 4]
        usual = rows[~is_wrong & ~is_close]
        n_typical = min(len(usual), room - len(mistakes) - len(close))
        typical = usual[((np.arange(n_typical) + 0.5) * len(usual) / max(n_typical, 1)).astype(int)]

        good = self._scorer.good
        own = [self._shown[row] if label in good else evidence(self._maps[row], label, good) for row in rows]
        mean = np.mean([self._crops[row] for row in rows], axis=0)
        self.pictures[f"mean/{label}"] = overlay(mean, np.mean(own, axis=0), self._hottest * (label in good))
        kinds = (("typical", typical), ("mistake", mistakes), ("close_call", close))
        return ClassMaps(
            name=self._scorer.classes[label],
            n_images=len(rows),
            n_mistakes=int(is_wrong.sum()),
            mean_picture=f"mean/{label}",
            shown=[self._picture(kind, int(row)) for kind, chosen in kinds for row in chosen],
        )

    def _picture(self, kind: Any, row: int) -> Shown:
        picture = self.pictures[str(row)] = overlay(self._crops[row], self._shown[row], self._hottest)
        if row in self._masks:
            inner = ndimage.binary_dilation(self._masks[row], iterations=2)
            picture[ndimage.binary_dilation(inner, iterations=1 + max(inner.shape) // 200) & ~inner] = OUTLINE
        return Shown(
            kind=kind,
            picture=str(row),
            path=self._paths[row],
            named=self._scorer.classes[self._answers.named[row]],
            decision=str(self._answers.decisions[row]),
            confidence=self._confidence[row],
        )


def _certainty(scorer: Scorer, logits: Array) -> tuple[Array, Array]:
    """Each answer's probability, and its lead from 0 to 1. An inspection's lead is over its thresholds."""
    rule = scorer.rule
    if rule and rule.inspects:
        score, low, high = rule.apply(logits).scores, rule.threshold, rule.reject_from or rule.threshold
        return score, np.maximum((low - score) / max(low, 1e-9), (score - high) / max(1 - high, 1e-9))
    ranked = np.sort(softmax(logits / (rule.temperature if rule else 1), axis=1), axis=1)
    return ranked[:, -1], ranked[:, -1] - ranked[:, :-1].max(axis=1, initial=0)
