"""class_maps: class activation maps from the shipped graph, where its network has them.

An engine gives nothing but its outputs, so these are computed on this CPU. `check_maps` tests them on it.
"""

import math

import numpy as np

from edgeproof.tasks.job import Job
from edgeproof.tasks.stage import Input, Output, StageKind

FEWEST_CELLS = 25
"""A small input leaves a coarser map than this. Occlusion does better there, and costs little."""


def _work(job: Job) -> Output:
    import onnx

    from edgeproof.explain.class_maps import MAPS, grid_of, with_maps
    from edgeproof.quantize.session import batch_size, open_session

    file, pack, maps = job.protocol.field_file, job.pack("images"), []
    model = with_maps(onnx.load_from_string(job.artifacts.fetch(file.graph).read_bytes()))
    if model and math.prod(grid_of(model) or (0,)) >= FEWEST_CELLS:
        session = open_session(model, integer_kernels=file.runtime == "onnxruntime")
        for images in pack.feeds(batch_size(model, *pack.preprocessing.shape)):
            maps += list(session.run([MAPS], {model.graph.input[0].name: images})[0])
            job.progress(len(maps) / len(pack), f"{len(maps):,} of {len(pack):,} images")
    np.save(job.scratch / "maps.npy", np.array(maps, np.float32))
    return Output(files={"maps": job.scratch / "maps.npy"})


STAGE = StageKind(
    version=1,
    scope=("model", "config", "target", "split"),
    work=_work,
    inputs=lambda _, place: {"images": Input("pack", place, "pack")},
    params=lambda protocol, place: protocol.field_file.model_dump(include={"graph", "runtime"}),
    libraries=("onnx", "onnxruntime"),
    cores="all",
)
