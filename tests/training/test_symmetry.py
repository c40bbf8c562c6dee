"""Which flips and turns `auto` allows, on drawn wedges whose classes differ in a known way."""

import pytest
import torch

from edgeproof.training import symmetry
from edgeproof.training.symmetry import MOVES, harmless_moves

SIDE = 24
WEDGE = torch.linspace(0, 1, 9).expand(9, 9)  # brighter on its right


def splits(draw, n_classes=2, seed=0):
    """`draw` turns a label into a patch, which lands near the middle of a noisy picture."""
    torch.manual_seed(seed)
    found = []
    for count in (320, 160):
        pixels, labels = 0.1 * torch.rand(count, 3, SIDE, SIDE), torch.arange(count) % n_classes
        for image, label in zip(pixels, labels.tolist(), strict=True):
            top, left = torch.randint(5, 11, (2,)).tolist()
            image[:, top : top + 9, left : left + 9] += 0.5 * draw(label)
        found.append((pixels, labels))
    return found


def allowed(train, val, names=tuple(MOVES)):
    return harmless_moves(names, lambda pixels: pixels.mean((2, 3)), train, val)


def facing_right(chance):
    return WEDGE if torch.rand(()) < chance else WEDGE.flip(-1)


def tinted(patch, label):
    return patch * torch.rand(3, 1, 1, generator=torch.Generator().manual_seed(label))


def test_only_the_move_that_turns_one_class_into_another_is_refused():
    flips = ["flip", "vertical_flip"]
    assert allowed(*splits(facing_right), flips) == ["vertical_flip"]
    assert allowed(*splits(lambda label: facing_right(label).T), flips) == ["flip"]
    bar = (WEDGE == 0.5).float()
    assert allowed(*splits(lambda label: bar.T if label else bar)) == flips


@pytest.mark.parametrize("seed", range(3))
def test_one_mirrored_pair_among_many_classes_is_found(seed):
    def draw(label):
        return tinted(facing_right(label) if label < 2 else torch.full((9, 9), 0.5), max(label, 1))

    assert allowed(*splits(draw, 30, seed), ["flip"]) == []


@pytest.mark.parametrize("seed", range(3))
def test_a_weak_sign_counts_only_where_nothing_else_tells_the_classes_apart(seed, monkeypatch):
    def draw(label):
        return facing_right(0.8 if label else 0.2)

    alike, unlike = (splits(how, seed=seed) for how in (draw, lambda label: tinted(draw(label), label)))
    monkeypatch.setattr(symmetry, "CLEAR_COSINE", 1)  # so that every sign is weak
    assert allowed(*alike, ["flip"]) == []
    assert allowed(*unlike, ["flip"]) == ["flip"]


def test_a_clear_sign_counts_however_unlike_the_classes_are():
    assert allowed(*splits(lambda label: tinted(facing_right(label), label)), ["flip"]) == []


def test_nothing_is_allowed_where_validation_has_one_class():
    train, (pixels, labels) = splits(lambda label: tinted(torch.ones(9, 9), label))
    assert allowed(train, (pixels, labels)) == list(MOVES)
    assert allowed(train, (pixels[::2], labels[::2])) == []
