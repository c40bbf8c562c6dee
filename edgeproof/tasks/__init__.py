"""One file per kind of stage. Each defines `STAGE`, and is cheap to import."""

import importlib

from edgeproof.errors import InputError
from edgeproof.tasks.stage import StageKind

KINDS = (
    "audit",
    "folds",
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
    "profile",
    "export_untrained",
    "build_untrained",
    "quick_benchmark",
    "linear_probe",
    "objective",
    "predict",
    "recognize",
    "verdict",
    "convert",
    "photographs",
    "field_report",
    "class_maps",
    "check_maps",
    "marks",
    "stress",
    "explanation",
)


def stage_kind(name: str) -> StageKind:
    if name not in KINDS:
        raise InputError(f"This run has a stage `{name}`, which edgeproof no longer has. Start it again.")
    kind: StageKind = importlib.import_module(f"edgeproof.tasks.{name}").STAGE
    return kind


def kept_for_history() -> list[str]:
    return [name for name in KINDS if stage_kind(name).kept_for_history]
