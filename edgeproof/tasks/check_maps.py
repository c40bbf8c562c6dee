"""check_maps: an engine's outputs with parts of each image covered or painted out.

Where `class_maps` found none, it first makes the maps by occlusion.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from edgeproof.study.resolved import ResolvedStudy
from edgeproof.tasks import stress
from edgeproof.tasks.job import Job
from edgeproof.tasks.stage import Input, Output, Place

MOST_DELETIONS = 100


def _inputs(protocol: ResolvedStudy, place: Place) -> dict[str, Input]:
    inputs = {**stress.STAGE.inputs(protocol, place), "maps": Input("class_maps", place, "maps")}
    has_masks = protocol.explained and protocol.explained.masks
    return inputs | ({"masks": Input("marks", place, "masks")} if has_masks else {})


def _params(protocol: ResolvedStudy, place: Place) -> dict[str, Any]:
    assert protocol.explained
    return {"images": protocol.explained.n_stressed, "rule": protocol.field_file.rule}


def _work(job: Job) -> Output:
    from edgeproof.explain import covering, truth
    from edgeproof.explain.robustness import Scorer

    file, crops = job.protocol.field_file, list(job.pack("images").crops())
    scorer, maps = Scorer(file.classes, file.rule, None), np.load(job.input("maps"))
    # Occlusion takes more runs for an image than all the conditions do, so it gets fewer images.
    n_occluded = 0 if len(maps) else min(len(crops), (_params(job.protocol, job.place)["images"] + 1) // 2)
    n_runs = 2 * len(crops) + covering.WINDOWS * n_occluded + 2 * min(MOST_DELETIONS, len(crops))
    found: dict[str, Any] = {}
    with stress.engine_of(job, n_runs) as run:
        logits = run(crops)
        if n_occluded:
            maps = found["occlusion"] = covering.occlusion_maps(crops[:n_occluded], logits[:n_occluded], run)
        # Covering a part that was passed takes no defect away.
        stopped = np.flatnonzero(scorer.answers(logits[: len(maps)]).decisions != "pass")
        rows = (stopped if len(stopped) else np.arange(len(maps)))[:MOST_DELETIONS]
        shown = truth.shown_maps(maps[rows], logits[rows], scorer.good)
        found |= {"deleted": rows, "covered": covering.deletions([crops[row] for row in rows], shown, run)}
        if "masks" in job.inputs and len((marks := dict(np.load(job.input("masks"))))["marked"]):
            found["painted"] = run(truth.paintings(crops, **marks))
    np.savez_compressed(job.scratch / "outputs.npz", logits=logits, **found)
    return Output(files={"outputs": job.scratch / "outputs.npz"})


STAGE = replace(stress.STAGE, work=_work, inputs=_inputs, params=_params, libraries=("pillow", "scipy"))
