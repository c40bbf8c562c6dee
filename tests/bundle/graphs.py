"""A graph so simple that every pixel of its input shows in its logits."""

import json

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from edgeproof.study.preprocessing import Preprocessing

VIEW = Preprocessing(
    image_size=24, resize=29, interpolation="bicubic", mean=(0.5, 0.4, 0.3), std=(0.2, 0.25, 0.3)
)
GREY = VIEW.model_copy(update={"channels": "grey"})


def summing(view):
    size = np.prod(view.input_shape)
    weights = np.random.default_rng(0).normal(0, size**-0.5, (size, 4)).astype(np.float32)
    graph = helper.make_graph(
        [
            helper.make_node("Flatten", ["images"], ["flat"]),
            helper.make_node("MatMul", ["flat", "w"], ["logits"]),
        ],
        "summing",
        [helper.make_tensor_value_info("images", TensorProto.FLOAT, ["batch", *view.input_shape])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", 4])],
        [numpy_helper.from_array(weights, "w")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    helper.set_model_props(
        model, {"classes": json.dumps(list("abcd")), "preprocessing": view.model_dump_json()}
    )
    return model
