"""The precision of each layer, from the engine inspector's JSON."""

import json
import re
from typing import Any

from edgeproof.runtimes.interface import EngineLayer

# A type is a bare word ("Half") or part of a sentence ("Row major linear FP16 format"), by version and layer.
TYPES = {"int8": r"\bint8\b", "fp16": r"\b(fp16|half)\b", "fp32": r"\b(fp32|float)\b"}
# A kernel's name has the types that it multiplies, as in sm80_xmma_fprop_implicit_gemm_i8f32_i8i32_f32_nchw.
KERNELS = {
    "int8": r"_i8(i8|i32|f16|f32)|int8|i8816",
    "fp16": r"f16f16|f16f32|fp16|h1688|h16816",
    "fp32": r"f32f32|scudnn|sgemm",
}


def parse(report: str) -> list[EngineLayer]:
    return [_layer(entry) for entry in json.loads(report)["Layers"]]


def _layer(entry: dict[str, Any] | str) -> EngineLayer:
    if isinstance(entry, str):
        return EngineLayer(entry, "", None)
    tensors = entry.get("Inputs") or entry.get("Outputs") or []
    # TensorRT 10 has one key, "Format/Datatype"; 11 has "Format" and "Datatype".
    types = " ".join(
        str(value) for tensor in tensors for key, value in tensor.items() if "datatype" in key.lower()
    )
    # With a range of batch sizes, the tensors' types may read "N/A due to dynamic shapes".
    precision = (
        _narrowest(TYPES, types)
        or _narrowest(TYPES, entry.get("Weights", {}).get("Type", ""))
        or _narrowest(KERNELS, entry.get("TacticName", ""))
    )
    return EngineLayer(entry.get("Name", ""), entry.get("LayerType", ""), precision)


def _narrowest(patterns: dict[str, str], text: str) -> str | None:
    """The narrowest type decides, because an INT8 convolution may also read float scales."""
    return next((name for name, pattern in patterns.items() if re.search(pattern, text.lower())), None)
