"""Heat maps and their checks, on networks whose true behaviour is known."""

import numpy as np
import pytest
from onnx import helper, numpy_helper

from edgeproof.explain import covering, truth
from edgeproof.explain.class_maps import MAPS, with_maps
from edgeproof.explain.heat import evidence
from edgeproof.explain.marks import in_crop, painted_out, pointed
from edgeproof.explain.robustness import Scorer
from edgeproof.quantize.fp16 import to_fp16
from edgeproof.quantize.session import open_session
from tests.explain.spots import CLASSES, VIEW, detector, part

CROPS, MASKS = map(np.array, zip(*(part(seed, True) for seed in range(30)), strict=True))


def runner(model, output="logits"):
    session = open_session(model)
    return lambda crops: session.run([output], {"images": VIEW.normalize(np.stack(list(crops)))})[0]


def with_rounding():
    """As INT8 has it: the features and the pooled features pass through Q/DQ."""
    model = detector()
    for name, scale in (("cells", 0.01), ("cells_pool", 0.004)):
        at, node = next((at, node) for at, node in enumerate(model.graph.node) if node.output[0] == name)
        node.output[0] = f"{name}/exact"
        model.graph.initializer.append(numpy_helper.from_array(np.float32(scale), f"{name}/scale"))
        pair = (
            helper.make_node("DequantizeLinear", [f"{name}/rounded", f"{name}/scale"], [name]),
            helper.make_node("QuantizeLinear", [f"{name}/exact", f"{name}/scale"], [f"{name}/rounded"]),
        )
        for added in pair:
            model.graph.node.insert(at + 1, added)
    return model


def pointing(maps):
    points = [pointed(evidence(own, 1), mask) for own, mask in zip(maps, MASKS, strict=True)]
    return np.mean(points, axis=0)


@pytest.mark.parametrize(
    "make",
    [detector, with_rounding, lambda: to_fp16(detector())]
    + [lambda head=head: detector(head) for head in ("hidden_layer", "channels_last")],
    ids=["linear", "int8", "fp16", "hidden_layer", "channels_last"],
)
def test_class_activation_maps_peak_on_drawn_spots_and_leave_the_logits_alone(make):
    extended = with_maps(make())
    near, by_chance, _, _ = pointing(runner(extended, MAPS)(CROPS))
    assert near >= 0.85 and by_chance < 0.06
    np.testing.assert_allclose(runner(extended)(CROPS), runner(make())(CROPS), atol=0.05)


def test_a_linear_heads_map_is_its_weights_on_each_cell():
    darkness = np.maximum(-0.5 - VIEW.normalize(CROPS).mean(axis=1), 0)
    expected = 3000 * darkness.reshape(-1, 8, 8, 8, 8).mean(axis=(2, 4))
    np.testing.assert_allclose(
        runner(with_maps(detector()), MAPS)(CROPS)[:, 1], expected, atol=0.02, rtol=1e-4
    )


def test_a_network_that_does_not_pool_gets_occlusion_maps_that_peak_on_the_spots():
    assert with_maps(detector("no_pool")) is None
    run = runner(detector("no_pool"))
    assert pointing(covering.occlusion_maps(CROPS, run(CROPS), run))[0] >= 0.85


def test_the_deletion_check_passes_true_maps_and_fails_those_of_other_pictures():
    run, maps = runner(detector()), runner(with_maps(detector()), MAPS)(CROPS)
    logits = run(CROPS)
    true, false = (
        truth.deletion(logits, covering.deletions(CROPS, truth.shown_maps(given, logits, ()), run), ())
        for given in (maps, np.roll(maps, 1, axis=0))
    )
    assert true.passed and true.hottest_drop > 0.8 > 0.3 > true.random_drop
    assert not false.passed


@pytest.mark.parametrize("has_shortcut", [False, True])
def test_answers_that_survive_painting_out_give_a_shortcut_away(has_shortcut):
    crops = [part(seed, True, has_shortcut)[0] for seed in range(30)] + [part(s, False)[0] for s in range(30)]
    run, rows = runner(detector()), np.arange(30)
    painted = run(truth.paintings(crops, MASKS, rows, rows + 30))
    maps, scorer = runner(with_maps(detector()), MAPS)(crops[:30]), Scorer(CLASSES, None, np.ones(30, int))
    marked, _ = truth.on_marks(scorer, run(crops[:30]), maps, MASKS, painted)
    assert (marked.n_right, marked.n_survived, marked.survive_by_chance) == (30, 30 * has_shortcut, 0)
    assert marked.ignores_marks == has_shortcut == (marked.near < 0.15)


def test_paint_keeps_the_texture_and_the_light_and_touches_nothing_else():
    rows, columns = np.mgrid[:96, :96]
    surface = (80 + columns + 20 * (rows % 4 < 2))[..., None].repeat(3, 2).astype(np.uint8)
    mask = np.hypot(rows - 40, columns - 60) < 7
    painted = painted_out(np.where(mask[..., None], 0, surface).astype(np.uint8), mask)
    error = np.abs(painted.astype(int) - surface).max(axis=2)
    assert error.max() <= 5 and not error[np.hypot(rows - 40, columns - 60) > 10].any()


@pytest.mark.parametrize("mode", ["squash", "border", "center"])
def test_a_mask_lands_where_its_pixels_do_however_small_it_is(mode):
    view, mask = VIEW.model_copy(update={"crop_mode": mode}), np.zeros((200, 600), bool)
    mask[48:52, 58:62] = True
    rows, columns = np.nonzero(in_crop(mask, view))
    expected = {"squash": (15.5, 5.9), "border": (26, 5.9), "center": None}[mode]
    assert (rows.mean(), columns.mean()) == pytest.approx(expected, abs=1) if expected else not len(rows)


@pytest.mark.parametrize("name", ["test_efficientnet", "test_convnext", "mobilenetv3_small_050"])
def test_a_real_networks_map_is_its_gradient_on_each_cell(name):
    import torch

    from tests.training.helpers import exported, inputs, new_network

    (network, spec), images = new_network(f"timm:{name}", 96), inputs(96, 1)[1]
    maps = open_session(with_maps(exported(network, spec, 96).model)).run([MAPS], {"images": images})[0]
    features = network.forward_features(torch.from_numpy(images))
    (slope,) = torch.autograd.grad(network.forward_head(features)[0, 1], features)
    expected = (slope * features).sum(1).detach().numpy()
    assert np.corrcoef(maps[0, 1].ravel(), expected.ravel())[0, 1] > 0.98


@pytest.mark.parametrize(("name", "flip"), [("test_vit", False), ("test_resnet", True)])
def test_a_transformer_and_a_network_that_averages_views_are_left_to_occlusion(name, flip):
    from tests.training.helpers import exported, new_network

    assert with_maps(exported(*new_network(f"timm:{name}", 64), 64, flip).model) is None
