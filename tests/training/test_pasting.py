"""`paste_onto` moves what makes an image defective onto plain ones, and their labels follow."""

import pytest
import torch
from pydantic import ValidationError
from torch.nn import functional

from edgeproof.errors import InputError
from edgeproof.models.spots import SpotHead
from edgeproof.report.provable import require_fitting
from edgeproof.training.pasting import Paster
from tests.training.helpers import (
    CLASSES,
    as_bytes,
    finish,
    new_loop,
    new_network,
    random_weights,
    small_config,
)
from tests.verdict.synthetic import make_protocol

RED, PLAIN, BLUE = range(3)
SPOTS = {RED: (8, 88), BLUE: (56, 24)}  # row and column, in an image of 64 by 96


def part(label, grey=0.4):
    image = torch.full((3, 64, 96), grey)
    if label != PLAIN:
        row, column = SPOTS[label]
        image[label, row - 2 : row + 2, column - 2 : column + 2] = 2 * grey
    return image


def taught(sureness=100):
    """A paster whose head scores each colour's excess over green, and has seen one image of each class."""
    torch.manual_seed(0)
    head = SpotHead(3, 3).eval().requires_grad_(False)
    for layer in (head.hidden, head.fc):
        layer.bias.zero_()
        layer.weight.zero_()[:3, :3, 0, 0] = torch.eye(3)
    paster = Paster(head, PLAIN)
    images, _ = paster.paste(torch.stack([part(label) for label in range(3)]), torch.arange(3))
    paster.learn(head(sureness * functional.max_pool2d(images - images[:, 1:2], 16)))
    return paster


def test_a_plain_image_takes_a_defect_in_its_place_with_its_label_and_in_its_own_light():
    given = torch.stack([part(PLAIN, 0.2)] * 60 + [part(RED, 0.2)] * 20)
    images, labels = taught().paste(given, torch.tensor([PLAIN] * 60 + [RED] * 20))
    assert set(labels[:60].tolist()) == {RED, PLAIN, BLUE} and set(labels[60:].tolist()) == {RED}
    for image, label in zip(images, labels.tolist(), strict=True):
        torch.testing.assert_close(image, part(label, 0.2), atol=0.01, rtol=0)
    assert torch.equal(given[:60], part(PLAIN, 0.2).expand(60, -1, -1, -1))


def test_some_images_stay_plain_under_a_patch_so_that_a_seam_is_no_defect():
    paster, striped = taught(), part(PLAIN)
    striped[:, ::2] = 0.3
    images, labels = paster.paste(striped.repeat(100, 1, 1, 1), torch.full((100,), PLAIN))
    changed = (images != striped).any(1).float().mean((1, 2))
    assert changed.max() < 0.6 and 0.3 < (labels[changed > 0] == PLAIN).float().mean() < 0.7


def test_nothing_is_cut_from_an_image_whose_defect_the_network_has_not_found():
    given = part(PLAIN).repeat(50, 1, 1, 1)
    images, labels = taught(sureness=1).paste(given, torch.full((50,), PLAIN))
    assert torch.equal(images, given) and set(labels.tolist()) == {PLAIN}


def test_it_changes_a_training_which_resumes_to_the_same_bytes(colours, tmp_path):
    def loop(**keys):
        network = new_network("timm:test_convnext", pooling="spots")[0]
        return new_loop(colours, network=network, epochs=4, lr=0.01, **keys)

    whole, stopped, resumed = (loop(paste_onto="green") for _ in range(3))
    for _ in range(3):
        stopped.run_epoch()
    stopped.save(tmp_path / "epoch")
    resumed.resume(tmp_path / "epoch")
    assert as_bytes(finish(resumed).model) == as_bytes(finish(whole).model) != as_bytes(finish(loop()).model)


def test_it_is_refused_with_mixing_with_another_network_and_with_an_unknown_class():
    with pytest.raises(ValidationError, match="Set `mixup` and `cutmix` to 0"):
        small_config(paste_onto="green", augment="strong")
    config = small_config(paste_onto="Green")
    with pytest.raises(InputError, match="Give it `pooling: spots`"):
        config.check("m", {"m": random_weights()})
    with pytest.raises(InputError, match=r'paste_onto names "Green".*Did you mean "green"'):
        require_fitting(make_protocol(["net"]).model_copy(update={"configs": [config]}), CLASSES)
