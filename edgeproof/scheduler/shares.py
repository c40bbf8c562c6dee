"""Sharing this machine's cores, memory and GPUs among the stages that run side by side."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import psutil

from edgeproof.db.rows import StageRow
from edgeproof.errors import StageError
from edgeproof.planning.facts import Facts
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.study.runtimes import RUNTIMES
from edgeproof.system import resources
from edgeproof.tasks import stage_kind

STAGE_BYTES = 2.5e9  # a stage seldom needs more: training ResNet-50 at 224 px is the usual exception
MOST_TRAINING_THREADS = 8  # beyond these, a batch of 32 keeps too few of them busy


@dataclass(frozen=True)
class Allocation:
    """What one stage may use."""

    threads: int | None = None  # None for a timing, which has the whole machine
    gpu: int | None = None  # the one that PyTorch uses
    holds: str | None = None  # what serves one stage at a time, such as a GPU or a board


def cores() -> int:
    """Those that this process may use. A smaller OMP_NUM_THREADS limits all stages together."""
    return min(resources.cores(), resources.granted_threads())


def options(stage: StageRow, protocol: ResolvedStudy, machine: Facts) -> list[Allocation]:
    """The shares with which the stage can run.

    Its threads follow from the machine and the study alone, never from what else is running: trained weights
    depend on the number of threads in their last bits.
    """
    kind = stage_kind(stage.kind)
    if stage.ssh:
        return [Allocation(1, holds=stage.ssh)]
    if kind.exclusive:
        return [Allocation()]
    if kind.runs_on == "target" and RUNTIMES[str(stage.runtime)].loads_cuda:
        return [Allocation(1, holds="GPU 0")]
    if kind.cores != "training":
        # A search has few finalists, and waits for them.
        is_alone = protocol.search and (kind.sees_test_scores or kind.name == "validate")
        return [Allocation(cores() if kind.cores == "all" or is_alone else 1)]
    with suppress(StageError):  # without a PyTorch that works, the stage itself fails and says so
        if gpus := machine.trainer().gpus:
            return [Allocation(max(1, cores() // (gpus + 1)), gpu, f"GPU {gpu}") for gpu in range(gpus)]
    # The seeds of a frozen backbone share its features, so a second one would only wait for the first.
    frozen = [config for config in protocol.configs if config.name == stage.config and config.freeze_backbone]
    is_shared = frozen and not frozen[0].recipe(stage.model).augmentation.changes_images
    return [
        Allocation(
            training_threads(protocol),
            holds=f"{stage.kind} {stage.model}/{stage.config}" if is_shared else None,
        )
    ]


def training_threads(protocol: ResolvedStudy) -> int:
    """Two trainings with half the cores each finish sooner than one after the other with all of them."""
    wanted = protocol.limits.training_threads
    if isinstance(wanted, int):
        return wanted
    if wanted == "all":
        return cores()
    if protocol.search:  # A pool's workers each have a machine of their own.
        return max(cores() // (1 if protocol.pool else protocol.search.n_trainers), 1)
    return min(max(cores() // 2, 1), MOST_TRAINING_THREADS)


def fitting(wanted: Iterable[Allocation], running: Sequence[Allocation]) -> Allocation | None:
    """The first of the wanted shares that is free. An idle machine takes any stage."""
    for share in wanted:
        together = [*running, share]
        if not running or (
            all(other.threads for other in together)
            and sum(other.threads or 0 for other in together) <= cores()
            and not (share.holds and share.holds in [other.holds for other in running])
            and _has_memory(len(together))
        ):
            return share
    return None


def _has_memory(n_stages: int) -> bool:
    """Stages that have just started have not taken their memory yet, so their number is limited too."""
    return (
        n_stages * STAGE_BYTES <= resources.memory_bytes()
        and psutil.virtual_memory().available >= STAGE_BYTES
    )
