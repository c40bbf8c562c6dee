"""What the stages of a search publish."""

from edgeproof.db.info import Info


class SketchInfo(Info):
    macs: int  # multiply-accumulates for one image
    cpu_seconds: float  # for one image, in PyTorch on one core of the study's machine


class ProbeInfo(Info):
    """A brief timing of an untrained network."""

    p50_ms: float
    p99_ms: float
    preprocess_p99_ms: float
    images_per_s: float
    engine_bytes: int
