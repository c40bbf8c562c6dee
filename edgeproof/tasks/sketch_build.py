"""sketch_build: an engine from a sketch, for `probe` to time."""

from dataclasses import replace

from edgeproof.tasks import build
from edgeproof.tasks.stage import Input

STAGE = replace(
    build.STAGE,
    name="sketch_build",
    scope=("model", "config", "target", "precision"),
    work=lambda job: replace(build.STAGE.work(job), rows={}),  # the view `engines` is for those that can ship
    inputs=lambda protocol, place: {"graph": Input("sketch", place, "onnx")},
)
