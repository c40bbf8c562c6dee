"""Runs graphs on this CPU, to observe them and to compare them. Nothing here is timed."""

import onnx
import onnxruntime

from edgeproof.system.resources import granted_threads

_PIXELS_PER_BATCH = 1 << 17


def batch_size(model: onnx.ModelProto, height: int, width: int) -> int:
    """Calibration holds every activation of one batch, so larger images come in smaller batches."""
    fixed: int = model.graph.input[0].type.tensor_type.shape.dim[0].dim_value
    return fixed or max(1, min(64, _PIXELS_PER_BATCH // (height * width)))


def open_session(model: onnx.ModelProto, *, integer_kernels: bool = True) -> onnxruntime.InferenceSession:
    """Without integer kernels, Q/DQ nodes are computed as written: that simulates another runtime."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = granted_threads()
    # Between runs numpy does the work, and spinning threads would take its cores.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if not integer_kernels:
        options.add_session_config_entry("session.disable_quant_qdq", "1")
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
