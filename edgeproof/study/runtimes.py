"""The runtimes that a target may name, with what the rest of edgeproof must know of each."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from edgeproof.study.section import Precision


@dataclass(frozen=True)
class RuntimeKind:
    code: str  # "module:class", inside edgeproof.runtimes
    payload: str = "model.onnx"  # the name of the file that it loads
    precisions: tuple[Precision, ...] = ("fp32", "int8")  # of a target that lists none
    int8_style: Literal["onnxruntime", "tensorrt"] = "onnxruntime"  # where its graphs have Q/DQ nodes
    own_keys: tuple[str, ...] = ()  # keys of a target that mean nothing to other runtimes
    built_with: tuple[str, ...] = ()  # keys of a target that shape the engine
    loads_cuda: bool = False  # so it never shares a process with torch, which brings other CUDA libraries


RUNTIMES = {
    "onnxruntime": RuntimeKind("onnxruntime.runtime:OnnxRuntime", own_keys=("threads",)),
    "tensorrt": RuntimeKind(
        "tensorrt.runtime:TensorRT",
        payload="model.engine",
        precisions=("fp32", "fp16", "int8"),
        int8_style="tensorrt",
        own_keys=("workspace_mb", "cuda_graphs"),
        built_with=("batch_sizes", "workspace_mb"),
        loads_cuda=True,
    ),
}

if TYPE_CHECKING:
    RuntimeName = str
else:
    RuntimeName = Literal[tuple(RUNTIMES)]
