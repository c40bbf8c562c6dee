"""A user's own ONNX classifier, brought to the form of the graphs that `export` writes.

Only its two ends change. The result is run beside the file itself, and must give the same answers.
"""

from copy import deepcopy
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper, version_converter
from PIL import Image

from edgeproof.errors import InputError, first_line
from edgeproof.models import declared, graph_file, graphs
from edgeproof.models.conventions import UNIT, as_yaml
from edgeproof.models.graph_input import GraphInput, image_inputs
from edgeproof.models.graph_output import GraphOutput, Rows, choose_output, first_row
from edgeproof.models.labels import agreed_labels, all_outputs, given_labels
from edgeproof.study.model import Model, Weights
from edgeproof.study.preprocessing import Preprocessing, in_pixels

# In FP16 and INT8, a sum in another order can round to the next step.
COARSE_TOLERANCE = 0.03


class OwnGraph:
    def __init__(self, path: Path) -> None:
        self.file = path.name
        self.model, self.sha256 = graph_file.read_graph(path)
        self.input = GraphInput.of(self.model, self.file)
        self.precision = graph_file.precision_of(self.model)
        self.tolerance = graphs.TOLERANCE if self.precision == "fp32" else COARSE_TOLERANCE

    def run(self, images: NDArray[np.float32]) -> dict[str, Rows]:
        """The file's own answers for each image, for every output that could be scores of classes."""
        try:
            session = graphs.open_session(self.model)
            answers = [session.run(None, self.input.feed(image)) for image in images]
        except Exception as error:  # ONNX Runtime's errors derive from Exception itself
            raise InputError(f"ONNX Runtime cannot run {self.file}: {first_line(error)}") from None
        found = {}
        for output, values in zip(session.get_outputs(), zip(*answers, strict=True), strict=True):
            rows = [row for value in values if (row := first_row(value, self.input.batch or 1)) is not None]
            if len(rows) == len(images) and len({len(row) for row in rows}) == 1:
                found[output.name] = np.stack(rows)
        if not found:
            given = ", ".join(f"{output.type} {output.shape}" for output in session.get_outputs())
            raise InputError(
                f"{self.file} gives {given}. Export it to give floats as [batch, classes]: "
                "it must be a classifier, and its scores are needed as well as its answer."
            )
        return found

    def output(self, rows: dict[str, Rows], name: str | None, n_labels: int | None) -> GraphOutput:
        if name and name not in rows:
            raise InputError(f'output: {self.file} has no scores called "{name}". It has: {", ".join(rows)}.')
        names = [name] if name else list(rows)
        outputs = [GraphOutput.of(self.model, each, rows[each], self.tolerance) for each in names]
        chosen = choose_output(outputs, rows, n_labels, self.file)
        if not np.isfinite(rows[chosen.name]).all():
            raise InputError(
                f"{self.file} gives NaN or infinity. Check `mean` and `std` in its `preprocessing`."
            )
        return chosen

    def converted(
        self, output: GraphOutput, classes: list[str], preprocessing: Preprocessing, one_at_a_time: bool
    ) -> onnx.ModelProto:
        model = deepcopy(self.model)
        for other in [value for value in model.graph.output if value.name != output.name]:
            model.graph.output.remove(other)
        if not one_at_a_time:
            _free_the_batch(model, self.input.batch)
        model = _at_our_opset(model, self.precision)
        del model.graph.value_info[:]
        model = onnx.compose.add_prefix(model, "own/", rename_nodes=False, rename_functions=False)
        repeats = (self.input.batch or 1) if one_at_a_time else 1
        self.input.connect(model, repeats)
        output.connect(model, first_only=repeats > 1)
        return graphs.finished(
            model, classes, preprocessing, precision=self.precision, one_at_a_time=one_at_a_time
        )

    def checked(
        self,
        output: GraphOutput,
        classes: list[str],
        preprocessing: Preprocessing,
        one_at_a_time: bool,
        sample: tuple[NDArray[np.float32], Rows],
    ) -> tuple[onnx.ModelProto, float]:
        """The converted graph and its error on the sample: some images, with the file's answers for them."""
        try:
            model = self.converted(output, classes, preprocessing, one_at_a_time)
            error = output.error(graphs.logits_of(model, sample[0]), sample[1])
            if error <= self.tolerance:
                return model, error
            cause = f"its outputs would change by {error:.2g} of the largest"
        except Exception as fault:  # the converter and ONNX Runtime raise many types
            cause = first_line(fault)
        raise InputError(
            f"{self.file} cannot be brought to the form that engines are built from: {cause}\n"
            f"Export it again at opset {graphs.OPSET}, with a dynamic batch."
        )


def describe_graph(path: Path, model: Model) -> Weights:
    """All that can be known without the dataset. The conversion is tried, so that a dry run can refuse it."""
    graph = OwnGraph(path)
    metadata = {entry.key: entry.value for entry in graph.model.metadata_props}
    preprocessing, notes = _preprocessing(graph, metadata, model)
    named = declared.declared_labels(metadata)
    n_labels = len(given_labels(model.labels) if model.labels else named or ())
    images = _probes(preprocessing)
    rows = graph.run(images)
    output = graph.output(rows, model.output, n_labels)
    if output.width == 1 and n_labels != 2:
        raise InputError(
            f"{graph.file} has one output, which is read as the chance of the second of two classes. "
            "Name both in `labels`, as in [good, defective]."
        )
    labels = agreed_labels(model.labels, named, output.n_classes, graph.file)
    if not labels:
        raise InputError(
            f"{graph.file} does not name its {output.n_classes} classes. Give the model `labels`: "
            "a list in the order of its outputs, or a file with one on each line."
        )

    sample, one_at_a_time = (images, rows[output.name]), graph_file.mixes_images(graph.model)
    try:
        graph.checked(output, labels, preprocessing, one_at_a_time, sample)
    except InputError:
        one_at_a_time = True
        graph.checked(output, labels, preprocessing, one_at_a_time, sample)
    if one_at_a_time and (batch := graph.input.batch or 1) > 1:
        notes.append(
            f"{graph.file} runs only in batches of {batch}, so each image takes a whole batch's time."
        )
    if output.holds == "sigmoids":
        notes.append(
            f"{graph.file} has a sigmoid for each class. Its confidence is the largest over their sum."
        )
    return Weights(
        name=f"onnx:{graph.file}",
        library="onnx",
        origin="file",
        source=str(path),
        sha256=graph.sha256,
        n_outputs=output.n_classes,
        labels=labels,
        preprocessing=preprocessing,
        crop_ratio=preprocessing.crop_ratio,
        sizes="fixed" if graph.input.height or graph.input.width else "any",
        notes=notes,
        output=output.name if len(graph.model.graph.output) > 1 else None,
        precision=graph.precision,
        one_at_a_time=one_at_a_time,
        takes_bytes=graph.input.takes_bytes,
        tensorrt_fault=graph_file.tensorrt_fault(graph.model),
    )


def import_graph(
    weights: Weights, classes: list[str], preprocessing: Preprocessing, images: NDArray[np.float32]
) -> tuple[onnx.ModelProto, float]:
    """The graph with our ends and all its own outputs, and how far its answers are from the file's."""
    graph = OwnGraph(Path(str(weights.source)))
    weights.require_unchanged(graph.sha256)
    rows = graph.run(np.concatenate([images, _probes(preprocessing)]))
    output = graph.output(rows, weights.output, weights.n_outputs)
    sample = (images, rows[output.name][: len(images)])
    return graph.checked(output, all_outputs(classes, weights), preprocessing, weights.one_at_a_time, sample)


def _preprocessing(
    graph: OwnGraph, metadata: dict[str, str], model: Model
) -> tuple[Preprocessing, list[str]]:
    """The preprocessing to use, and a note where the study file departs from what the graph says."""
    # The scale that the file's maker uses by default. The file does not say that it was left at that.
    taken, likely = graph.input, UNIT if metadata.get("author") == "Ultralytics" else None
    own = declared.declared_preprocessing(metadata) | taken.declared()
    used = declared.complete_preprocessing(model.preprocessing, own, graph.file, likely)
    if taken.height not in (None, used.shape[0]) or taken.width not in (None, used.shape[1]):
        size = in_pixels(own["image_size"]) if "image_size" in own else f"{taken.height} x {taken.width} px"
        raise InputError(f"{graph.file} takes {size}, not {in_pixels(used.image_size)}. Remove `image_size`.")
    if taken.channels not in (None, used.input_shape[0]):
        raise InputError(f"{graph.file} takes {taken.channels} channel(s). Remove `channels`.")
    declared.require_one_scale_for_grey(used, graph.file)
    if taken.takes_bytes and declared.overridden(used, taken.declared()):
        raise InputError(f"{graph.file} takes the pixels' bytes as they are. Remove `mean` and `std`.")
    if other := declared.overridden(used, (likely.settings() if likely else {}) | own):
        return used, [f"{graph.file} seems made for {{{as_yaml(other)}}}, but its `preprocessing` differs."]
    return used, []


def _probes(preprocessing: Preprocessing) -> NDArray[np.float32]:
    """Three made-up pictures, from dark to bright, on which the graph shows what its outputs are."""
    rng = np.random.default_rng(0)
    blotches = (rng.integers(low, low + 128, (4, 4, 3), np.uint8) for low in (0, 64, 128))
    return preprocessing.normalize(np.stack([preprocessing.crop(Image.fromarray(b)) for b in blotches]))


def _free_the_batch(model: onnx.ModelProto, batch: int | None) -> None:
    """A graph exported for one batch size flattens with Reshape(x, [that size, -1]). Make it keep x's own."""
    constants = graph_file.constants(model)
    for node in model.graph.node:
        tensor = constants.get(node.input[1]) if batch and node.op_type == "Reshape" else None
        if tensor and any(tensor.dims) and (shape := numpy_helper.to_array(tensor).copy())[0] == batch:
            shape[0] = 0
            node.input[1] = f"{node.output[0]}/any_batch"
            model.graph.initializer.append(numpy_helper.from_array(shape, node.input[1]))
            del node.attribute[:]  # `allowzero` would take the 0 literally
    for value in (image_inputs(model)[0], model.graph.output[0]):
        for dim in value.type.tensor_type.shape.dim[:1]:
            dim.dim_param = graphs.BATCH
    del model.graph.value_info[:]


def _at_our_opset(model: onnx.ModelProto, precision: str) -> onnx.ModelProto:
    """Every runtime of ours reads 19 and 20. A graph whose precision stays as it is only needs our ends."""
    version = next(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx"))
    wanted = min(max(version, graphs.OPSET), 20) if precision == "fp32" else max(version, 13)
    return model if version == wanted else version_converter.convert_version(model, wanted)
