"""Users' ONNX files. Whatever its form, a file must give the answers that it gives in ONNX Runtime itself."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper
from scipy.special import expit, softmax
from torchvision.models import VisionTransformer

from edgeproof.errors import InputError
from edgeproof.models.graphs import logits_of
from edgeproof.models.own_graph import import_graph
from edgeproof.models.weights import resolve
from edgeproof.quantize.fp16 import to_fp16
from edgeproof.study.model import Model
from edgeproof.system.hashing import hash_file
from tests.training.helpers import CLASSES, exported, inputs, new_network, photographs

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")

LABELS = ["Red", "mauve", "blue", "green"]
UNIT = {"resize": 32, "mean": 0, "std": 1}
YOLO = {"author": "Ultralytics", "imgsz": "[32, 32]", "names": str(dict(enumerate(LABELS)))}
PICTURES = [picture.resize((32, 32)) for picture in photographs(4)]
PIXELS = np.stack(PICTURES).transpose(0, 3, 1, 2) / np.float32(255)
node = helper.make_node


def write(path, head=(), tail=(), *, shape=("n", 3, 32, 32), kind=TensorProto.FLOAT, inner=np.float32,
          width=4, channels=3, gain=4, outputs=None, constants=(), metadata=None, opset=13):  # fmt: skip
    """A linear classifier of the mean colour. `head` makes "in" from "x", and `tail` "y" from "z"."""
    weight = np.random.default_rng(0).normal(0, gain, (width, channels)).astype(inner)
    nodes = [
        *(head or [node("Identity", ["x"], ["in"])]),
        node("GlobalAveragePool", ["in"], ["pooled"]),
        node("Flatten", ["pooled"], ["flat"]),
        node("Gemm", ["flat", "w"], ["z"], transB=1),
        *(tail or [node("Identity", ["z"], ["y"])]),
    ]
    outputs = outputs or {"y": (helper.np_dtype_to_tensor_dtype(weight.dtype), [shape[0], width])}
    body = helper.make_graph(
        nodes,
        "colour",
        [helper.make_tensor_value_info("x", kind, shape)],
        [helper.make_tensor_value_info(name, *facts) for name, facts in outputs.items()],
        [numpy_helper.from_array(np.asarray(v), k) for k, v in {"w": weight, **dict(constants)}.items()],
    )
    model = helper.make_model(body, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)
    helper.set_model_props(model, metadata or {})
    onnx.save(model, path)
    return path


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.onnx"


def described(path, **keys):
    return resolve(
        Model(name="m", weights=f"onnx:{path}", **{"labels": LABELS, "preprocessing": UNIT} | keys)
    )


def imported(path, classes=CLASSES, pictures=PICTURES, **keys):
    """Our graph, and its probabilities for the pictures."""
    weights = described(path, **keys)
    view = weights.preprocessing
    images = view.normalize(np.stack([view.crop(picture) for picture in pictures]))
    model, _ = import_graph(weights, classes, view, images)
    onnx.checker.check_model(model, full_check=True)
    return model, softmax(logits_of(model, images), axis=1)


def own(path, batch, repeats=1):
    session = onnxruntime.InferenceSession(path)
    name = session.get_inputs()[0].name
    return np.stack([session.run(None, {name: np.stack([one] * repeats)})[0][0].ravel() for one in batch])


def assert_close(found, expected, tolerance=1e-5):
    assert np.ptp(expected, axis=0).max() > 10 * tolerance  # or any images at all would pass
    np.testing.assert_allclose(found, expected, atol=tolerance)


def metadata_of(model, key):
    return next(entry.value for entry in model.metadata_props if entry.key == key)


def test_every_output_is_kept_in_its_place(path):
    model, found = imported(write(path))
    assert json.loads(metadata_of(model, "classes")) == ["red", "mauve", "blue", "green"]
    assert_close(found, softmax(own(path, PIXELS), axis=1))


WRITTEN_OUT = [
    node("Exp", ["z"], ["e"]),
    node("ReduceSum", ["e", "one"], ["s"]),
    node("Div", ["e", "s"], ["p"]),
]
PROBABILITIES = {
    "softmax": ([node("Softmax", ["z"], ["y"])], lambda y: y),
    "written out": ([*WRITTEN_OUT, node("Identity", ["p"], ["y"])], lambda y: y),
    "percent": ([*WRITTEN_OUT, node("Mul", ["p", "hundred"], ["y"])], lambda y: y / 100),
    "exp of log": ([node("LogSoftmax", ["z"], ["l"]), node("Exp", ["l"], ["y"])], lambda y: y),
    "log": ([node("LogSoftmax", ["z"], ["y"])], np.exp),
    "ensemble": ([*WRITTEN_OUT, node("Softmax", ["e"], ["q"]), node("Mean", ["p", "q"], ["y"])], lambda y: y),
    "sigmoids": ([node("Sigmoid", ["z"], ["y"])], lambda y: y / y.sum(axis=1, keepdims=True)),
    "positive logits": ([node("Abs", ["z"], ["y"])], lambda y: softmax(y, axis=1)),
}


@pytest.mark.parametrize("form", PROBABILITIES)
def test_probabilities_go_through_no_second_softmax(path, form):
    tail, meaning = PROBABILITIES[form]
    write(path, tail=tail, constants={"one": np.int64([1]), "hundred": np.float32(100)})
    assert_close(imported(path)[1], meaning(own(path, PIXELS)))


def test_a_tiny_probability_survives_fp16(path):
    tail = [node("LogSoftmax", ["z"], ["l"]), node("Exp", ["l"], ["y"])]
    model, found = imported(write(path, tail=tail, gain=60))
    logits = logits_of(to_fp16(model), PIXELS)
    assert found.min() < 1e-10 and np.isfinite(logits).all()
    assert (logits.argmax(axis=1) == found.argmax(axis=1)).all()


@pytest.mark.parametrize(
    ("tail", "shape", "meaning"),
    [
        ([node("Sigmoid", ["z"], ["y"])], ["n", 1], lambda y: y),
        ([node("Sigmoid", ["z"], ["p"]), node("Squeeze", ["p", "one"], ["y"])], ["n"], lambda y: y),
        ([node("HardSigmoid", ["z"], ["y"])], ["n", 1], lambda y: y),
        ([], ["n", 1], expit),
    ],
)
def test_one_output_is_the_chance_of_the_second_class(path, tail, shape, meaning):
    write(path, tail=tail, width=1, gain=1, outputs={"y": (1, shape)}, constants={"one": np.int64([1])})
    second = meaning(own(path, PIXELS))
    assert_close(imported(path, ["bad", "ok"], labels=["ok", "bad"])[1], np.hstack([1 - second, second]))
    with pytest.raises(InputError, match="Name both"):
        described(path, labels=["bad"])


def test_channels_last_bgr_and_an_input_that_is_not_square(path):
    write(path, [node("Transpose", ["x"], ["in"], perm=[0, 3, 1, 2])], shape=(1, 24, 40, 3))
    pictures = [picture.resize((40, 24)) for picture in PICTURES]
    mean = np.float32([0.1, 0.3, 0.6])
    keys = {"resize": [24, 40], "mean": mean.tolist(), "std": 1, "channels": "BGR"}
    theirs = np.stack(pictures)[..., ::-1] / np.float32(255) - mean
    assert_close(imported(path, pictures=pictures, preprocessing=keys)[1], softmax(own(path, theirs), axis=1))


@pytest.mark.parametrize("shape", [("n", 1, 32, 32), (1, 32, 32)])
def test_one_grey_channel(path, shape):
    head = [node("Reshape", ["x", "shape"], ["in"])]
    write(path, head, shape=shape, channels=1, constants={"shape": np.int64([-1, 1, 32, 32])})
    grey = np.stack([picture.convert("L") for picture in PICTURES]).reshape(-1, *shape[1:]) / np.float32(255)
    assert_close(imported(path)[1], softmax(own(path, grey), axis=1))
    with pytest.raises(InputError, match="one number"):
        described(path, preprocessing=UNIT | {"mean": [0.4, 0.5, 0.6]})


@pytest.mark.parametrize(
    "first", [node("Cast", ["x"], ["in"], to=1), node("DequantizeLinear", ["x", "s"], ["in"])]
)
def test_an_input_of_bytes(path, first):
    write(path, [first], kind=TensorProto.UINT8, gain=0.02, constants={"s": np.float32(0.5)})
    model, found = imported(path, preprocessing={"resize": 32})
    assert_close(found, softmax(own(path, np.stack(PICTURES).transpose(0, 3, 1, 2)), axis=1))
    casts = [helper.get_node_attr_value(one, "to") for one in model.graph.node if one.op_type == "Cast"]
    assert (TensorProto.UINT8 in casts) == (first.op_type != "Cast")
    with pytest.raises(InputError, match="bytes as they are"):
        described(path)


def test_the_classes_are_found_among_other_outputs(path):
    tail = [
        node("Softmax", ["z"], ["p"]),
        node("ArgMax", ["z"], ["best"], axis=1),
        node("Neg", ["z"], ["other"]),
    ]
    outputs = {"flat": (1, ["n", 3]), "best": (7, ["n", 1]), "p": (1, ["n", 4]), "z": (1, ["n", 4])}
    expected = softmax(own(write(path), PIXELS), axis=1)
    assert_close(imported(write(path, tail=tail, outputs=outputs))[1], expected)
    write(path, tail=tail, outputs={"other": (1, ["n", 4])} | outputs)
    with pytest.raises(InputError, match=r"several outputs.*other.*`output: "):
        described(path)
    assert_close(imported(path, output="z")[1], expected)


def test_an_fp16_graph_stays_as_it_is(path):
    write(path, kind=TensorProto.FLOAT16, inner=np.float16)
    model, found = imported(path)
    assert_close(found, softmax(np.float32(own(path, np.float16(PIXELS))), axis=1), 2e-3)
    assert described(path).precisions(["fp32", "int8"]) == ["fp16"] and to_fp16(model) == model


@pytest.mark.parametrize(("zero", "fault"), [(np.int8(0), None), (np.uint8(3), "it is quantized to uint8")])
def test_an_int8_graph_stays_as_it_is(path, zero, fault):
    head = [node("QuantizeLinear", ["x", "s", "0"], ["q"]), node("DequantizeLinear", ["q", "s", "0"], ["in"])]
    write(path, head, constants={"s": np.float32(0.2), "0": zero})
    assert_close(imported(path)[1], softmax(own(path, PIXELS), axis=1))
    assert (described(path).precision, described(path).tensorrt_fault) == ("int8", fault)


def test_dynamic_quantization_sees_one_image_at_a_time(path):
    head = [
        node("DynamicQuantizeLinear", ["x"], ["q", "s", "0"]),
        node("DequantizeLinear", ["q", "s", "0"], ["in"]),
    ]
    assert described(write(path, head)).one_at_a_time
    assert_close(imported(path)[1], softmax(own(path, PIXELS), axis=1))


@pytest.mark.parametrize(("batch", "opset"), [(1, 11), (2, 20)])
def test_a_convolutional_networks_fixed_batch_is_freed(path, batch, opset):
    class Flattening(torch.nn.Sequential):
        def forward(self, images):
            return super().forward(images).view(batch, -1)[:, :, None, None]

    network = Flattening(new_network(classes=LABELS)[0]).eval()
    torch.onnx.export(network, (torch.zeros(batch, 3, 32, 32),), path, opset_version=opset, dynamo=False)
    model, found = imported(path)
    assert_close(found, softmax(own(path, PIXELS, batch), axis=1))
    assert not described(path).one_at_a_time and model.opset_import[0].version in (19, 20)


def scaled_operands(model):
    """For each MatMul, how many of its two operands come straight from a Mul."""
    makers = {name: one.op_type for one in model.graph.node for name in one.output}
    products = [one for one in model.graph.node if one.op_type == "MatMul"]
    return [sum(makers.get(name) == "Mul" for name in one.input) for one in products]


@pytest.mark.parametrize("batch", [1, 3])
def test_a_transformer_keeps_its_fixed_batch_and_scales_its_queries_alone(path, batch):
    torch.manual_seed(0)
    network = VisionTransformer(32, 16, 1, 2, 16, 32, num_classes=4).eval()
    torch.nn.init.normal_(network.heads.head.weight)
    torch.onnx.export(network, (torch.zeros(batch, 3, 32, 32),), path, opset_version=17, dynamo=False)
    model, found = imported(path)
    assert_close(found, softmax(own(path, PIXELS, batch), axis=1))
    assert described(path).one_at_a_time and bool(described(path).notes) == (batch > 1)
    assert max(scaled_operands(onnx.load(path))) == 2 and max(scaled_operands(model)) == 1


def test_our_own_export_of_attention_scales_its_queries_alone_and_keeps_norms_in_fp32():
    model = exported(*new_network("timm:test_vit")).model
    assert max(scaled_operands(model)) == 1
    half = to_fp16(model)
    types = {tensor.name: tensor.data_type for tensor in half.graph.initializer}
    norms = [types[one.input[1]] for one in half.graph.node if one.op_type == "LayerNormalization"]
    assert set(norms) == {TensorProto.FLOAT} and TensorProto.FLOAT16 in types.values()


def test_names_in_the_file_are_read_and_may_not_be_moved(path):
    write(path, metadata=YOLO)
    assert described(path, labels=None).labels == LABELS
    assert described(path, labels=["rot", "mauve", "blau", "grün"]).labels[0] == "rot"
    with pytest.raises(InputError, match=r"(?s)file: Red, mauve, blue.*labels: +mauve, red, blue"):
        described(path, labels=["mauve", "red", "blue", "green"])


def test_a_makers_scale_is_suggested_and_imagenets_is_not(path):
    with pytest.raises(InputError, match=r"\{resize: 32, mean: 0, std: 1\}") as refusal:
        described(write(path, metadata=YOLO), preprocessing=None)
    assert "0.485" not in str(refusal.value)
    assert not described(path).notes
    assert "mean: 0, std: 1" in described(path, preprocessing=UNIT | {"mean": 0.5}).notes[0]


def test_onnxs_own_metadata_for_images_is_read(path):
    write(path, metadata={"Image.BitmapPixelFormat": "Bgr8", "Image.NominalPixelRange": "Normalized_1_1"})
    view = described(path, preprocessing={"resize": 32}).preprocessing
    assert (view.channels, view.mean, view.std) == ("bgr", (0.5,) * 3, (0.5,) * 3)


def test_nothing_about_a_file_is_guessed(path):
    write(path)
    with pytest.raises(InputError, match=r"(?s)its resize, mean, std.*YOLO.*Keras.*timm.*channels: bgr"):
        described(path, preprocessing=None)
    with pytest.raises(InputError, match="does not name its 4 classes"):
        described(path, labels=None)
    with pytest.raises(InputError, match="takes 32 px, not 24"):
        described(path, preprocessing=UNIT | {"image_size": 24})
    with pytest.raises(InputError, match="1 or 3 channels"):
        described(write(path, shape=(1, 4, 32, 32), channels=4))
    with pytest.raises(InputError, match="must be a classifier"):
        described(write(path, outputs={"in": (1, ["n", 3, 32, 32])}))


def test_our_own_graph_needs_no_description_and_weights_beside_it_count_in_its_hash(tmp_path):
    model, found = exported(*new_network(classes=LABELS)).model, []
    for name in "01":
        (folder := tmp_path / name).mkdir()
        copy = onnx.load_from_string(model.SerializeToString())
        copy.graph.initializer[0].raw_data = name.encode() + copy.graph.initializer[0].raw_data[1:]
        onnx.save(copy, folder / "a.onnx", save_as_external_data=True, location="a.data", size_threshold=0)
        found.append(described(folder / "a.onnx", labels=None, preprocessing=None))
    assert (found[0].labels, found[0].preprocessing) == (LABELS, inputs()[0])
    assert hash_file(tmp_path / "0/a.onnx") == hash_file(tmp_path / "1/a.onnx")
    assert found[0].sha256 != found[1].sha256
