"""The config with which a trial is trained."""

import math
from collections.abc import Sequence
from typing import Any

from edgeproof.metrics.declared.accuracy import TOP1
from edgeproof.planning.search.forecast import PLENTY, unfamiliarity
from edgeproof.planning.search.speed import size_name
from edgeproof.planning.search.trials import Rung, Trial, enough_images, errors
from edgeproof.study.config import Config
from edgeproof.study.search import in_catalogue, is_open
from edgeproof.tasks import costs
from edgeproof.tasks.objective import aims

SHORTEST_TRAINING = 10.0
REPEATS = 4  # of each image, from which a large network starts to learn it by heart


def config_for(
    trial: Trial, rung: Rung, seconds: float, trials: Sequence[Trial], changes: dict[str, Any]
) -> Config:
    """For a stage of that many seconds. The probes of all `trials` say what the pictures are like."""
    network, base = trial.network, trial.network.at(trial.size)
    seconds = max(seconds - costs.around_training(trial.workload()), SHORTEST_TRAINING)
    keys: dict[str, Any] = {"minutes": min(round(seconds / 60, 2), base.minutes or math.inf)}
    if rung == Rung.SHORT:
        keys["qat_epochs"] = 0
    if is_open(network.base):
        keys |= _fitted(trial, seconds / trial.workload().seconds_to_train_on_one, trials)
    name = f"{network.base.name[:40]}-{size_name(trial.size)}-{rung.name.lower()}"
    return network.budget.add_config(base, name + "-more" * bool(changes), **keys | changes)


def _fitted(trial: Trial, images: float, trials: Sequence[Trial]) -> dict[str, Any]:
    """The keys that the search's own recipe leaves open, for a training on that many images."""
    protocol, n_train = trial.network.budget.protocol, trial.data.counts["train"]
    listed = in_catalogue(protocol.weights[trial.model])
    keys: dict[str, Any] = {
        "lr": listed.lr if listed else "auto",
        "batch_size": 16 if min(images, trial.network.base.epochs * n_train) < 40_000 else 32,
        # A training resumes from the end of an epoch, so one must not take all of the time.
        "epoch_images": max(int(images / 4), 500) if images < n_train else None,
        # Top-1 counts images, so frequent classes should keep some of their weight.
        "balance_classes": "sqrt" if {need.metric for need in aims(protocol)} == {TOP1} else "auto",
    }
    if listed and listed.learns_by_heart and images >= REPEATS * n_train:
        keys |= {"lr": listed.lr / 2, "drop_path": 0.2}
        keys |= {"mixup": 0.4, "cutmix": 1.0} if _may_mix(trial, trials) else {}
        # Pasting makes defects more frequent than they are, which would cost top-1.
        keys["paste_onto"] = _plain_class(trial, trials) if keys["balance_classes"] == "auto" else None
    # The first layers are worth their cost the sooner, the less the pictures are like their own.
    familiar = max(1 - 2 * unfamiliarity(trials), 0)
    plenty = 2 * enough_images(trial.data) ** (1 - familiar) * (PLENTY * n_train) ** familiar
    if protocol.weights[trial.model].pooling == "spots":  # it gains more from further epochs
        plenty = max(plenty, 2 * PLENTY * n_train)
    if images > plenty or trial.workload().profile.is_on_gpu:
        keys["frozen_layers"] = 0.0
    return keys


def _plain_class(trial: Trial, trials: Sequence[Trial]) -> str | None:
    """The class to paste defects onto, which must have most of the pictures.

    If `good` does not name it, it might be a defect itself, and pasting would cost a little. That risk is
    taken only where there is much to gain, because frozen features see little.

    Where parts share one layout, a patch from a flipped or shifted part breaks it, as a defect would.
    """
    if trial.data.has_one_layout:
        return None
    protocol, majority = trial.network.budget.protocol, trial.data.majority
    is_good = majority in protocol.dataset.good if protocol.dataset.good else unfamiliarity(trials) > 0.3
    return majority if is_good and protocol.weights[trial.model].pooling == "spots" else None


def _may_mix(trial: Trial, trials: Sequence[Trial]) -> bool:
    """Mixing pictures can hide a small defect, so probes must show that labels lie in whole objects."""
    protocol = trial.network.budget.protocol
    by_spots = [
        errors(other.probe)
        for other in trials
        if other.probe and protocol.weights[other.model].pooling == "spots"
    ]
    if protocol.dataset.good or unfamiliarity(trials) > 0.5 or not trial.probe:
        return False
    return errors(trial.probe) < 0.9 * min(by_spots, default=0)
