"""build_untrained: an engine with random weights, which a search times before it trains the network."""

from dataclasses import replace

from edgeproof.tasks import build
from edgeproof.tasks.stage import Input

STAGE = replace(
    build.STAGE,
    scope=("model", "config", "target", "precision"),
    work=lambda job: replace(build.STAGE.work(job), rows={}),  # the view `engines` is for those that can ship
    inputs=lambda protocol, place: {"graph": Input("export_untrained", place, "onnx")},
)
