"""stress: an engine's outputs for images that are darker, blurred, turned and so on."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from edgeproof.images.packs import PackIndex
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.system.hashing import hash_file
from edgeproof.tasks import evaluate
from edgeproof.tasks.job import Job
from edgeproof.tasks.stage import Output, Place, StageKind

if TYPE_CHECKING:
    from edgeproof.explain.covering import Run
    from edgeproof.stats.noise import Array

SHARD_BYTES = 64 << 20


@contextmanager
def engine_of(job: Job, n_expected: int) -> Iterator[Run]:
    """Runs the input "engine" on its device, on crops that are made as they are needed and never stored."""

    view, index, done = job.pack("images").preprocessing, job.scratch / "index", 0
    at_once = max(1, SHARD_BYTES // (3 * view.shape[0] * view.shape[1]))

    def run(crops: Iterable[Array]) -> Array:
        nonlocal done
        found, crops = [], iter(crops)
        while some := list(islice(crops, at_once)):
            np.save(saved := job.scratch / "shard.npy", np.stack(some))
            shard = saved.rename(job.scratch / hash_file(saved))
            index.write_text(PackIndex(preprocessing=view, images=[], shards=[shard.name]).model_dump_json())
            for logits in rig.outputs(job.input("engine"), index):
                found.append(logits)
                done += len(logits)
                job.progress(min(done / n_expected, 1), f"{done:,} changed images")
            shard.unlink()
        return np.concatenate(found)

    with job.rig() as rig:
        yield run


def _params(protocol: ResolvedStudy, _: Place) -> dict[str, int]:
    assert protocol.explained
    return {"images": protocol.explained.n_stressed}


def _work(job: Job) -> Output:
    from edgeproof.images.conditions import LEVELS, under_each_level

    crops = list(islice(job.pack("images").crops(), _params(job.protocol, job.place)["images"]))
    with engine_of(job, (1 + len(LEVELS)) * len(crops)) as run:
        logits = run(under_each_level(crops))
    np.save(job.scratch / "logits.npy", logits.reshape(1 + len(LEVELS), len(crops), -1))
    return Output(files={"logits": job.scratch / "logits.npy"})


STAGE = StageKind(
    version=1,
    scope=("model", "config", "seed", "target", "precision", "split"),
    work=_work,
    inputs=evaluate.STAGE.inputs,
    params=_params,
    libraries=("pillow", "numpy"),
    runs_on="target",
    cores="all",
)
