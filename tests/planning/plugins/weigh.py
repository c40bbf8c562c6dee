"""A kind of stage: how large an exported graph is."""

from edgeproof.db.info import Info
from edgeproof.tasks.stage import Input, Output, StageKind


class Weight(Info):
    n_bytes: int


STAGE = StageKind(
    version=1,
    scope=("model", "config", "seed"),
    inputs=lambda protocol, place: {"graph": Input("export", place, "onnx")},
    work=lambda job: Output(info=Weight(n_bytes=job.input("graph").stat().st_size)),
)
