"""Small ONNX classifiers that really classify, made without torch: random features and a fitted head."""

import json

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from edgeproof.quantize.fidelity import SampleImages
from edgeproof.study.preprocessing import Preprocessing
from tests.support import CLASSES, picture

SIZE = 32
PREPROCESSING = Preprocessing(
    image_size=SIZE, resize=SIZE, interpolation="bilinear", mean=(0.5, 0.5, 0.5), std=(0.25, 0.25, 0.25)
)


def pictures(count, first_seed=0):
    labels = np.arange(count) % len(CLASSES)
    crops = [PREPROCESSING.crop(picture(label, first_seed + at)) for at, label in enumerate(labels.tolist())]
    return SampleImages(np.stack(crops), PREPROCESSING.normalize, labels)


def pixels(sample):
    return sample.normalize(sample.crops)


def run(model, images):
    """With ONNX Runtime's defaults, as a user would."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, {"images": images})[0]


def error(model, reference, images):
    expected = run(reference, images)
    return np.std(run(model, images) - expected) / np.std(expected)


class Builder:
    def __init__(self):
        self.nodes, self.constants, self.rng = [], {}, np.random.default_rng(0)

    def constant(self, name, value, dtype=np.float32):
        self.constants[name] = np.asarray(value, dtype)
        return name

    def node(self, operator, inputs, output, **attributes):
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def conv(self, name, source, n_in, n_out, size=3, stride=1, group=1):
        shape = (n_out, n_in // group, size, size)
        weight = self.constant(f"{name}.weight", self.rng.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape))
        bias = self.constant(f"{name}.bias", self.rng.normal(0, 0.1, n_out))
        geometry = {"pads": [size // 2] * 4, "strides": [stride] * 2, "group": group}
        return self.node("Conv", [source, weight, bias], name, **geometry)

    def relu(self, source):
        return self.node("Relu", [source], f"{source}_relu")

    def pool(self, source, output):
        return self.node("Flatten", [self.node("GlobalAveragePool", [source], f"{source}_pool")], output)

    def model(self, output="logits", rank=2):
        graph = helper.make_graph(
            self.nodes,
            "net",
            [helper.make_tensor_value_info("images", TensorProto.FLOAT, ["batch", 3, SIZE, SIZE])],
            [helper.make_tensor_value_info(output, TensorProto.FLOAT, ["batch", *[None] * (rank - 1)])],
            [numpy_helper.from_array(value, name) for name, value in self.constants.items()],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
        metadata = {"classes": json.dumps(CLASSES), "preprocessing": PREPROCESSING.model_dump_json()}
        helper.set_model_props(model, metadata)
        return model


def classifier():
    """A stem, a residual block, a downsampling one, a depthwise layer with ReLU6, and a linear head."""
    net = Builder()
    x = net.relu(net.conv("stem1", "images", 3, 32, stride=2))
    x = net.relu(net.conv("stem2", x, 32, 16))
    x = net.node("MaxPool", [x], "pooled", kernel_shape=[2, 2], strides=[2, 2])
    branch = net.conv("a2", net.relu(net.conv("a1", x, 16, 16)), 16, 16)
    x = net.relu(net.node("Add", [branch, x], "a"))
    branch = net.conv("b2", net.relu(net.conv("b1", x, 16, 32, stride=2)), 32, 32)
    # The skip comes first here and second above: their order must not matter.
    x = net.relu(net.node("Add", [net.conv("down", x, 16, 32, size=1, stride=2), branch], "b"))
    x = net.conv("depthwise", x, 32, 32, group=32)
    x = net.node("Clip", [x, net.constant("zero", 0), net.constant("six", 6)], "relu6")
    net.pool(net.relu(net.conv("last", x, 32, 64, size=1)), "features")

    train = pictures(300)
    features = run(net.model("features"), pixels(train)).astype(np.float64)
    centred, targets = features - features.mean(axis=0), 8 * np.eye(len(CLASSES))[train.labels]
    head = np.linalg.solve(centred.T @ centred + 30 * np.eye(64), centred.T @ targets)
    parameters = [
        net.constant("head.weight", head.T),
        net.constant("head.bias", -features.mean(axis=0) @ head),
    ]
    net.node("Gemm", ["features", *parameters], "logits", transB=1)
    return net.model()


def changed(model, **edits):
    """A copy in which each edit has changed an initializer in place: `stem1_weight=lambda array: ...`."""
    model = onnx.load_from_string(model.SerializeToString())
    for tensor in model.graph.initializer:
        if edit := edits.pop(tensor.name.replace(".", "_"), None):
            array = numpy_helper.to_array(tensor).copy()
            edit(array)
            tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
    assert not edits
    return model


def with_outliers(model, writer, reader, gain=1024):
    """The same function, with two channels between the two layers far larger than the rest."""

    def louder(array):
        array[:2] *= gain

    def quieter(array):
        array[:, :2] /= gain

    return changed(
        model, **{f"{writer}_weight": louder, f"{writer}_bias": louder, f"{reader}_weight": quieter}
    )


def past_equalizing(model):
    """The same function, with two ReLUs written as max(x, 0), through which no factor is known to pass."""
    model = changed(model)
    for node in model.graph.node:
        if node.output[0] in ("stem1_relu", "b1_relu"):
            node.op_type = "Max"
            node.input.append("zero")
    return model
