"""A user's own ONNX classifier, brought to the form of the graphs that `export` writes."""

import hashlib
import json
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper, version_converter

from edgeproof.errors import InputError, first_line
from edgeproof.hashing import hash_file
from edgeproof.models import graphs
from edgeproof.models.labels import outputs_for, read_labels
from edgeproof.study.model import Model, PreprocessingKeys, Weights
from edgeproof.study.preprocessing import Preprocessing

MAX_BYTES = 2**31 - 1  # what one protobuf message can hold


def describe_graph(path: Path, model: Model) -> Weights:
    """Labels and preprocessing come from the study file, or else from the metadata that `export` writes."""
    graph, sha256 = _read(path)
    metadata = {entry.key: entry.value for entry in graph.metadata_props}
    side, _ = _input_layout(graph, path)
    stated = model.preprocessing or PreprocessingKeys()
    preprocessing = _preprocessing(stated, metadata.get("preprocessing"), side, path)
    if side and preprocessing.image_size != side:
        raise InputError(f"{path.name} takes {side} px, not {preprocessing.image_size}. Remove `image_size`.")
    n_outputs = _run(graph, path, np.zeros((1, *preprocessing.input_shape), np.float32)).shape[1]
    labels = model.labels or _stored_labels(metadata.get("classes"))
    if not labels:
        raise InputError(
            f"{path.name} does not name its {n_outputs} classes. Give the model `labels`: "
            "a list in the order of its outputs, or a file with one on each line."
        )
    return Weights(
        name=f"onnx:{path.name}",
        library="onnx",
        origin="file",
        source=str(path),
        sha256=sha256,
        n_outputs=n_outputs,
        labels=read_labels(labels, n_outputs),
        preprocessing=preprocessing,
        crop_ratio=preprocessing.crop_ratio,
        sizes="fixed" if side else "any",
    )


def _preprocessing(
    stated: PreprocessingKeys, stored: str | None, side: int | None, path: Path
) -> Preprocessing:
    try:
        own = Preprocessing.model_validate_json(stored or "")
    except ValueError:
        keys = {"image_size": side, "interpolation": "bilinear", **stated.model_dump(exclude_none=True)}
        missing = [key for key in ("image_size", "resize", "mean", "std") if not keys.get(key)]
        if missing:
            raise InputError(
                f"{path.name} does not say how its images are prepared. Give the model's `preprocessing` its "
                f"{', '.join(missing)}. ImageNet's usual one is {{image_size: 224, resize: 256, "
                "mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}."
            ) from None
        return Preprocessing.model_validate(keys)
    return stated.applied_to(own, own.crop_ratio)


def _stored_labels(text: str | None) -> list[str] | None:
    try:
        names = json.loads(text or "")
    except (ValueError, RecursionError):
        return None
    return [str(name) for name in names] if isinstance(names, list) else None


def import_graph(
    weights: Weights, classes: list[str], preprocessing: Preprocessing, images: NDArray[np.float32]
) -> tuple[onnx.ModelProto, float]:
    """The graph with our names, opset, batch and class order, and how far its outputs are from the file's."""
    path = Path(str(weights.source))
    model, sha256 = _read(path)
    weights.require_unchanged(sha256)
    columns = outputs_for(classes, weights)
    _drop_final_softmax(model)
    expected = _run(model, path, images)[:, columns]
    _free_the_batch(model)
    try:
        model = _with_our_ends(_at_our_opset(model), path, columns, weights.n_outputs)
        model = graphs.finished(model, classes, preprocessing)
        error = graphs.largest_error(model, images, expected)
        cause = f"its logits would change by {error:.2g} of the largest"
    except Exception as fault:  # the converter and ONNX Runtime raise many types
        error, cause = float("inf"), first_line(fault)
    if error > graphs.TOLERANCE:
        raise InputError(
            f"{path.name} cannot be run in batches at opset {graphs.OPSET}: {cause}\n"
            f"Export it again at opset {graphs.OPSET}, with a dynamic batch."
        )
    return model, error


def _read(path: Path) -> tuple[onnx.ModelProto, str]:
    """The model with any weights that lie beside it, and a hash that covers them too."""
    if not path.is_file():
        raise InputError(f"There is no file {path}. The path in `weights` is relative to the study file.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path.name} is over 2 GB, the most that one ONNX graph can hold.")
    try:
        model = onnx.load_model(path, format="protobuf", load_external_data=False)
        beside = any(onnx.external_data_helper.uses_external_data(t) for t in model.graph.initializer)
        onnx.load_external_data_for_model(model, str(path.parent))
        onnx.checker.check_model(model)
    except Exception as error:  # protobuf and the checker share no base class
        raise InputError(f"Cannot read {path.name} as an ONNX model: {first_line(error)}") from None
    types = {tensor.data_type for tensor in model.graph.initializer}
    quantized = any("Quantize" in node.op_type or "QLinear" in node.op_type for node in model.graph.node)
    if quantized or onnx.TensorProto.FLOAT16 in types:
        raise InputError(
            f"{path.name} is already FP16 or INT8. Give the FP32 model: a study makes the others."
        )
    return model, hashlib.sha256(model.SerializeToString()).hexdigest() if beside else hash_file(path)


def _inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    weights = {tensor.name for tensor in model.graph.initializer}
    return [value for value in model.graph.input if value.name not in weights]


def _input_layout(model: onnx.ModelProto, path: Path) -> tuple[int | None, bool]:
    """The input's side, if it is fixed, and whether its channels come last, as Keras writes them."""
    inputs = _inputs(model)
    if len(inputs) != 1 or len(model.graph.output) != 1:
        raise InputError(
            f"{path.name} has {len(inputs)} inputs and {len(model.graph.output)} outputs. "
            "Export it with the images as its only input and the logits as its only output."
        )
    tensor = inputs[0].type.tensor_type
    dims = [dim.dim_value if dim.dim_value > 0 else None for dim in tensor.shape.dim]
    if tensor.elem_type == onnx.TensorProto.FLOAT and len(dims) == 4:
        if dims[1] == 3 and dims[2] == dims[3]:
            return dims[2], False
        if dims[3] == 3 and dims[1] == dims[2]:
            return dims[1], True
    raise InputError(
        f"{path.name} takes {helper.printable_type(inputs[0].type)}. "
        "Export it to take square RGB images as float32 [batch, 3, side, side] or [batch, side, side, 3]."
    )


def _run(model: onnx.ModelProto, path: Path, images: NDArray[np.float32]) -> NDArray[np.float32]:
    """The file's own answer for each image, in batches of the size that it was exported for."""
    _, channels_last = _input_layout(model, path)
    (value,) = _inputs(model)
    batch = max(value.type.tensor_type.shape.dim[0].dim_value, 1)
    images = images.transpose(0, 2, 3, 1) if channels_last else images
    try:
        session = graphs.open_session(model)
        outputs = [session.run(None, {value.name: np.stack([image] * batch)})[0] for image in images]
    except Exception as error:  # ONNX Runtime's errors derive from Exception itself
        raise InputError(f"ONNX Runtime cannot run {path.name}: {first_line(error)}") from None
    first = np.asarray(outputs[0])
    if (
        first.dtype != np.float32
        or first.ndim < 2
        or first.shape[1] < 2
        or first.size != batch * first.shape[1]
    ):
        raise InputError(
            f"{path.name} gives {first.dtype} {list(first.shape)}. "
            "Export it to give float32 [batch, classes], with one output for each class."
        )
    return np.stack([output[0].ravel() for output in outputs])


def _drop_final_softmax(model: onnx.ModelProto) -> None:
    """Confidence is the softmax of the output, so probabilities would go through it twice."""
    makers = {name: node for node in model.graph.node for name in node.output}
    node = makers.get(model.graph.output[0].name)
    while node and node.op_type in ("Identity", "Reshape", "Flatten", "Squeeze"):
        node = makers.get(node.input[0])
    if node and node.op_type in ("Softmax", "LogSoftmax"):
        node.op_type = "Identity"
        del node.attribute[:]


def _free_the_batch(model: onnx.ModelProto) -> None:
    """A graph exported for one batch size flattens with Reshape(x, [that size, -1]). Make it keep x's own."""
    batch = _inputs(model)[0].type.tensor_type.shape.dim[0].dim_value
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    constants |= {
        node.output[0]: node.attribute[0].t for node in model.graph.node if node.op_type == "Constant"
    }
    for node in model.graph.node:
        tensor = constants.get(node.input[1]) if batch > 0 and node.op_type == "Reshape" else None
        if tensor and tensor.dims and (shape := numpy_helper.to_array(tensor).copy())[0] == batch:
            shape[0] = 0
            node.input[1] = f"{node.output[0]}/any_batch"
            model.graph.initializer.append(numpy_helper.from_array(shape, node.input[1]))
            del node.attribute[:]  # `allowzero` would take the 0 literally
    for value in (_inputs(model)[0], model.graph.output[0]):
        for dim in value.type.tensor_type.shape.dim[:1]:
            dim.dim_param = graphs.BATCH
    del model.graph.value_info[:]


def _at_our_opset(model: onnx.ModelProto) -> onnx.ModelProto:
    version = next(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx"))
    # Opset 20 is kept: every runtime of ours reads it, and its Gelu has no form in 19.
    return model if version in (19, 20) else version_converter.convert_version(model, graphs.OPSET)


def _with_our_ends(model: onnx.ModelProto, path: Path, columns: list[int], n_outputs: int) -> onnx.ModelProto:
    _, channels_last = _input_layout(model, path)
    model = onnx.compose.add_prefix(model, "own/", rename_nodes=False, rename_functions=False)
    graph, (source,) = model.graph, _inputs(model)
    if channels_last:
        graph.node.insert(0, helper.make_node("Transpose", [graphs.INPUT], [source.name], perm=[0, 2, 3, 1]))
    else:
        graph.node.insert(0, helper.make_node("Identity", [graphs.INPUT], [source.name]))
    flat = len(graph.output[0].type.tensor_type.shape.dim) == 2
    graph.node.append(
        helper.make_node("Identity" if flat else "Flatten", [graph.output[0].name], ["outputs"])
    )
    if columns == list(range(n_outputs)):
        graph.node.append(helper.make_node("Identity", ["outputs"], [graphs.OUTPUT]))
    else:
        graph.initializer.append(numpy_helper.from_array(np.array(columns, np.int64), "columns"))
        graph.node.append(helper.make_node("Gather", ["outputs", "columns"], [graphs.OUTPUT], axis=1))
    source.name, graph.output[0].name = graphs.INPUT, graphs.OUTPUT
    return model
