"""Trying other preprocessings and label orders, on a model that answers with an image's strongest colour."""

import numpy as np
import pytest

from edgeproof.models.check_preprocessing import check_preprocessing
from edgeproof.models.conventions import CONVENTIONS
from edgeproof.study.preprocessing import Preprocessing

CLASSES = list("abcdef")
RNG = np.random.default_rng(0)
COLOURS = RNG.integers(40, 215, (6, 3))
LABELS = np.arange(72) % 6
CROPS = (COLOURS[LABELS] + RNG.integers(-8, 8, (72, 3))).astype(np.uint8).reshape(-1, 1, 1, 3)


def view(convention):
    return Preprocessing(image_size=1, resize=1, interpolation="nearest", **convention.settings())


def guesses(trained, used, order=slice(None), labels=LABELS, takes_bytes=False):
    """The model answers with the class whose colour, as it saw it in training, is nearest."""
    centres = view(trained).normalize(COLOURS.astype(np.uint8).reshape(-1, 1, 1, 3))[order, :, 0, 0]

    def logits(other, rows):
        return (
            -np.square(other.normalize(CROPS[rows])[:, None, :, 0, 0] - centres).sum(axis=2) / centres.var()
        )

    return check_preprocessing(logits, labels, CLASSES, view(used), takes_bytes)


@pytest.mark.parametrize(
    ("trained", "used", "advice"),
    [
        (0, 3, "{mean: 0, std: 1}"),
        (1, 3, "{mean: 0, std: 0.00392157}"),
        (2, 1, "{mean: 0.5, std: 0.5}"),
        (3, 0, "{mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}"),
        (4, 3, "{mean: [0.40761, 0.45796, 0.48502], std: 0.00392157, channels: bgr}"),
    ],
)
def test_the_right_convention_is_named(trained, used, advice):
    assert f"with {advice}, the model gets 100%" in guesses(CONVENTIONS[trained], CONVENTIONS[used])[0]


def test_a_graph_that_takes_bytes_is_only_tried_in_the_other_channel_order():
    plain = CONVENTIONS[1]
    assert "channels: bgr" in guesses(plain._replace(channels="bgr"), plain, takes_bytes=True)[0]
    assert not any("preprocessing" in text for text in guesses(CONVENTIONS[0], plain, takes_bytes=True))


def test_the_right_order_of_labels_is_named():
    (advice,) = guesses(CONVENTIONS[0], CONVENTIONS[0], order=[2, 0, 1, 3, 5, 4])
    assert "with [c, a, b, d, f, e], the model gets 100%" in advice


def test_nothing_is_said_of_a_model_that_is_right_or_merely_bad():
    assert guesses(CONVENTIONS[3], CONVENTIONS[3]) == []
    for seed in range(30):
        assert (
            guesses(CONVENTIONS[3], CONVENTIONS[3], labels=np.random.default_rng(seed).permutation(LABELS))
            == []
        )
