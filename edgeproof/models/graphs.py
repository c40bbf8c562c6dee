"""What every model graph is given before it leaves `export`, whoever wrote it."""

import json

import numpy as np
import onnx
import onnx_ir
import onnxruntime
from numpy.typing import NDArray
from onnx_ir.passes import common as passes

from edgeproof.models.attention import scale_queries_alone
from edgeproof.study.preprocessing import Preprocessing

OPSET = 19  # the first whose Q/DQ nodes take FP16 scales, which `quantize` relies on
INPUT, OUTPUT, BATCH = "images", "logits", "batch"

# Of the largest logit. Sums in another order differ by far less than this, and a wrong layer by far more.
TOLERANCE = 1e-3


def finished(
    model: onnx.ModelProto,
    classes: list[str],
    preprocessing: Preprocessing,
    *,
    precision: str = "fp32",
    one_at_a_time: bool = False,
) -> onnx.ModelProto:
    """Constants as initializers, no dead nodes, our shapes and metadata, and no paths of this machine.

    `precision` is the one that a user's graph came in. It is marked, so that nothing lowers it again.
    """
    graph = onnx_ir.from_proto(model)
    for step in (
        passes.InlinePass(),
        passes.RemoveInitializersFromInputsPass(),
        passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0),
        passes.IdentityEliminationPass(),
        passes.RemoveUnusedNodesPass(),
        passes.RemoveUnusedOpsetsPass(),
        passes.ClearMetadataAndDocStringPass(),
    ):
        step(graph)
    model = onnx_ir.to_proto(graph)
    if precision == "fp32":
        scale_queries_alone(model)
    batch = 1 if one_at_a_time else BATCH
    ends = (
        (model.graph.input, INPUT, preprocessing.input_shape),
        (model.graph.output, OUTPUT, [len(classes)]),
    )
    for values, name, shape in ends:
        values[0].CopyFrom(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [batch, *shape]))
    del model.graph.value_info[:]
    model.ir_version = onnx.helper.find_min_ir_version_for(model.opset_import, ignore_unknown=True)
    onnx.helper.set_model_props(
        model,
        {
            "classes": json.dumps(classes, ensure_ascii=False),
            "preprocessing": preprocessing.model_dump_json(),
        }
        | ({} if precision == "fp32" else {"own_precision": precision}),
    )
    return model


def open_session(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    """For a few images: optimizing the graph or starting threads would take longer than running it."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def logits_of(model: onnx.ModelProto, images: NDArray[np.float32]) -> NDArray[np.float32]:
    """The first image by itself and the others as a batch, so that a free batch is tried at two sizes."""
    session = open_session(model)
    parts = images[:, None] if session.get_inputs()[0].shape[0] == 1 else (images[:1], images[1:])
    return np.concatenate([session.run([OUTPUT], {INPUT: part})[0] for part in parts])


def relative_error(found: NDArray[np.float32], expected: NDArray[np.float32]) -> float:
    """The largest difference, as a share of the largest expected value."""
    if found.shape != expected.shape or not np.isfinite(found).all():
        return float("inf")
    return float(np.abs(found - expected).max() / max(np.abs(expected).max(), 1e-6))
