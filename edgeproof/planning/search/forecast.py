"""How well a trial will do once it is trained, going by its probe, its size and the time that is left."""

import math
from collections.abc import Sequence

from edgeproof.planning.search.trials import Trial, errors
from edgeproof.study.search import in_catalogue

# A training's errors fall as this power of its length, until it has had PLENTY of epochs.
LEARNING_POWER, PLENTY = 0.15, 30
DETAIL_POWER = 0.5  # at most, errors grow as this power of how much the pictures are reduced


def unfamiliarity(trials: Sequence[Trial]) -> float:
    """0 where some network's frozen features tell the classes apart, and 1 where all of them guess."""
    loss = min((trial.probe.loss for trial in trials if trial.probe), default=0)
    return min(loss / math.log(max(len(trials[0].data.classes), 2)), 1)


def forecast(trial: Trial, unfamiliar: float) -> float:
    """Its errors after training, up to a factor that all trials share."""
    listed = in_catalogue(trial.network.budget.protocol.weights[trial.model])
    plenty = PLENTY * min(trial.data.counts["train"], 2000)
    hurry: float = max(plenty / trial.images, 1) ** LEARNING_POWER
    # On unfamiliar pictures, pretraining counts for less, and the label mostly lies in small details.
    # Fine-tuning can find those only if the input keeps them.
    if_familiar, if_not = listed.probe_factors if listed else (1, 1)
    gain = math.pow(if_familiar, 1 - unfamiliar) * math.pow(if_not, unfamiliar)
    blur = math.pow(max(trial.reduction, 1), DETAIL_POWER * unfamiliar)
    # The nearer the probes are to guessing, the more of their differences is luck.
    probed = math.pow(errors(trial.probe), 1 - unfamiliar / 2) if trial.probe else 1
    return probed * hurry * gain * blur
