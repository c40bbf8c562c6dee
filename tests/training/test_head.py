import torch

from edgeproof.training.head import offsets_for_rare_classes

SIZES, LABELS = torch.tensor([900, 9, 0]), torch.tensor([0] * 8 + [1] * 2)


def logits(common_lead, rare_lead):
    return torch.tensor([[common_lead, 0, -9]] * 8 + [[0, rare_lead, -9]] * 2)


def test_a_rare_class_that_is_narrowly_missed_is_raised():
    found = logits(6.0, -2.0)
    offsets = offsets_for_rare_classes(found, LABELS, SIZES)
    assert (found + offsets).argmax(1).tolist() == LABELS.tolist() and offsets[2] == 0


def test_nothing_is_raised_without_a_gain():
    for found in (logits(6.0, 3.0), logits(0.5, -2.0)):
        assert not offsets_for_rare_classes(found, LABELS, SIZES).any()
