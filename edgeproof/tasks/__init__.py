"""One file per kind of stage. Each defines `STAGE`, and is cheap to import."""

import importlib

from edgeproof.tasks.stage import StageKind

KINDS = (
    "audit",
    "pack",
    "fine_tune",
    "qat",
    "reference",
    "export",
    "conventions",
    "calibrate",
    "quantize",
    "wrap",
    "build",
    "validate",
    "evaluate",
    "unknown",
    "fit_rule",
    "benchmark",
    "retime",
    "fetch",
    "sketch",
    "sketch_build",
    "probe",
    "recall",
    "prepare",
    "predict",
    "recognize",
    "verdict",
    "photographs",
    "field_report",
)


def stage_kind(name: str) -> StageKind:
    kind: StageKind = importlib.import_module(f"edgeproof.tasks.{name}").STAGE
    return kind


def kept_for_history() -> list[str]:
    return [name for name in KINDS if stage_kind(name).kept_for_history]
