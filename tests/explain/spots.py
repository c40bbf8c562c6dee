"""Drawn parts with and without a dark spot, and small ONNX networks that are built to tell them apart."""

import numpy as np
from onnx import TensorProto, helper
from PIL import Image
from scipy import ndimage

from edgeproof.db.connect import connect
from edgeproof.planning.rounds import record
from edgeproof.production.explain_run import explain_protocol, file_to_explain
from edgeproof.queries.explanations import load_explanation
from edgeproof.study.preprocessing import Preprocessing
from tests.quantize.nets import Builder
from tests.support import finish_run, rows

CLASSES, SIZE = ["good", "spot"], 64
VIEW = Preprocessing(image_size=SIZE, resize=SIZE, interpolation="bilinear", mean=(0.5,) * 3, std=(0.25,) * 3)


def part(seed, has_spot, corner_mark=False, size=SIZE):
    """RGB bytes, and the spot's mask."""
    rng = np.random.default_rng([seed, has_spot])
    grey = 150 + ndimage.gaussian_filter(rng.normal(0, 60, (size, size)), size / 32) * size / SIZE
    (rows, columns), (row, column) = np.ogrid[:size, :size], rng.uniform(0.25, 0.9, 2) * size
    mask = (np.hypot(rows - row, columns - column) < size * rng.uniform(0.04, 0.06)) & has_spot
    grey[mask] = 60
    if corner_mark:
        grey[: size // 6, : size // 6] = 20
    return np.repeat(grey.clip(0, 255).astype(np.uint8)[..., None], 3, 2), mask


def write_parts(folder, counts, size=SIZE):
    """`folder/data/SPLIT/CLASS/NAME.png`, and each spot's mask under its name in `folder/masks`."""
    (folder / "masks").mkdir(parents=True)
    for number, (split, count) in enumerate(counts.items()):
        for name in CLASSES:
            (folder / "data" / split / name).mkdir(parents=True)
            for seed in range(1000 * number, 1000 * number + count):
                pixels, mask = part(seed, name == "spot", size=size)
                Image.fromarray(pixels).save(folder / "data" / split / name / f"{name}{seed}.png")
                if mask.any():
                    Image.fromarray(mask).save(folder / "masks" / f"{name}{seed}.png")


def detector(head="linear"):
    """It answers "spot" to dark pixels, from features of 8 x 8 cells. So a dark picture fools it."""
    net = Builder()
    weight = np.full((2, 3, 1, 1), -1 / 3) * np.array([1, 0]).reshape(2, 1, 1, 1)
    dark = net.node("Conv", ["images", net.constant("w", weight), net.constant("b", [-0.5, 1])], "dark")
    cells = net.node("AveragePool", [net.relu(dark)], "cells", kernel_shape=[8, 8], strides=[8, 8])
    if head == "channels_last":
        last = net.node("Transpose", [cells], "last", perm=[0, 2, 3, 1])
        pooled = net.node("ReduceMean", [last, net.constant("axes", [1, 2], np.int64)], "pooled", keepdims=0)
    elif head == "no_pool":
        flat, mean = net.node("Flatten", [cells], "flat"), np.kron(np.eye(2), np.full((64, 1), 1 / 64))
        pooled = net.node("MatMul", [flat, net.constant("mean", mean)], "pooled")
    else:
        pooled = net.pool(cells, "pooled")
    if head == "hidden_layer":
        pooled = net.node("Tanh", [pooled], "hidden")
    net.node(
        "Gemm", [pooled, net.constant("head", [[0, 3000], [0, 0]]), net.constant("bias", [3, 0])], "logits"
    )
    model = net.model()
    ends = (model.graph.input, "images", [3, SIZE, SIZE]), (model.graph.output, "logits", [2])
    for values, name, shape in ends:
        values[0].CopyFrom(helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", *shape]))
    del model.metadata_props[:]
    return model


def explain(run_id, machine, photographs=None, **options):
    """As the command does, but without a Prefect server."""
    db = connect()
    protocol = explain_protocol(
        db, *file_to_explain(db, str(run_id), None, options.pop("candidate", None)), photographs, **options
    )
    with db.write() as connection:
        run_id = record(connection, protocol, remeasure=False)
    assert finish_run(run_id, machine) == "done", rows(
        "SELECT name, error FROM stages WHERE state = 'failed'"
    )
    return load_explanation(db, run_id)
