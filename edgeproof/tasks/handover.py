"""The parts of a bundle that take running its graph: the self-test, and all that is for an application."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import onnx
from PIL import Image

from edgeproof.bundle import selftest
from edgeproof.bundle.application import ScalerResult, application_files
from edgeproof.bundle.shipment import Shipment
from edgeproof.data.readers import image_folder
from edgeproof.db import runs
from edgeproof.db.connect import Database
from edgeproof.db.store import Store
from edgeproof.errors import EdgeproofError
from edgeproof.images.decode import open_image
from edgeproof.images.manifest import Item
from edgeproof.images.sampling import spread_over_classes
from edgeproof.quantize.fidelity import spread
from edgeproof.quantize.session import open_session
from edgeproof.queries.evidence import load_manifest
from edgeproof.study.application import as_input
from edgeproof.study.pixels import resized_size
from edgeproof.study.preprocessing import Preprocessing
from edgeproof.tasks.int8_graph import pack_of
from edgeproof.tasks.wrap import for_application
from edgeproof.verdict.evidence import Evidence

SCALER_IMAGES = 500


def wrapped_graph(db: Database, evidence: Evidence, shipment: Shipment, network: bytes) -> bytes:
    """The very graph that was built and scored or, if this one was not, `network` wrapped in the same way."""
    key = shipment.key
    sha256 = runs.artifact(db, evidence.run_id, "wrap", "onnx", seed=shipment.seed, **key._asdict())
    if shipment.trial and sha256:
        return Store(db).fetch(sha256).read_bytes()
    validation = pack_of(db, evidence.run_id, evidence.protocol, key.model, key.config, "val")
    model = for_application(onnx.load_from_string(network), validation, shipment.runtime)
    return bytes(model.SerializeToString())


def handover_files(
    db: Database, evidence: Evidence, shipment: Shipment, bundle: Mapping[str, bytes], *, images: bool
) -> tuple[dict[str, bytes], list[str]]:
    """The files to add to `bundle` or to replace in it, and what to tell the user of them."""
    model = onnx.load_from_string(bundle["model.onnx"])
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    view, session = (
        evidence.protocol.preprocessing(shipment.key.model, shipment.key.config),
        open_session(model),
    )

    def run(batch: Any) -> Any:
        return session.run(None, {session.get_inputs()[0].name: batch})[0]

    files, notes, photographs, scalers = {}, [], [], []
    # Only a bundle for an application holds photographs: the plain one has never needed or shown the dataset.
    if view.application:
        manifest = load_manifest(db, evidence.run_id, "test")
        items = manifest.images if manifest else []
        try:
            if images:
                chosen = spread_over_classes(items, selftest.PHOTOGRAPHS, 0)
                photographs = [picture for picture, _ in _opened(evidence, chosen)]
            if view.application == "deepstream":
                chosen = [items[row] for row in spread(len(items), SCALER_IMAGES)]
                scalers = try_scalers(view, _opened(evidence, chosen), json.loads(metadata["classes"]), run)
                notes.append(
                    f"DeepStream's scaler is approximated. Other scalers change up to "
                    f"{max(one.changed for one in scalers):.1%} of the answers: README.md has the table."
                )
        except EdgeproofError as error:
            unmeasured = ", and no other scaler was tried" * (view.application == "deepstream")
            notes.append(
                f"The dataset cannot be read, so the self-test's pictures are drawn{unmeasured}. {error}"
            )
            photographs = []
        if (view.application, shipment.runtime, shipment.key.precision) == (
            "deepstream",
            "onnxruntime",
            "int8",
        ):
            notes.append(
                "This INT8 graph is ONNX Runtime's, and DeepStream runs TensorRT, which needs its own. "
                "Give the study a TensorRT target, or add --for tensorrt."
            )
        fixed_batch = session.get_inputs()[0].shape[0] == 1
        files = application_files(bundle, shipment, metadata, fixed_batch, scalers)
    readme = files.get("README.md", bundle["README.md"]).rstrip(b"\n") + b"\n" + selftest.instructions()
    return files | selftest.selftest_files(view, photographs, run) | {"README.md": readme}, notes


def try_scalers(
    view: Preprocessing,
    pictures: Iterable[tuple[Image.Image, str]],
    classes: list[str],
    run: Callable[[Any], Any],
) -> list[ScalerResult]:
    """How the answers change with the scaler. The first is the one that stood in for DeepStream's."""
    import cv2

    def resized(how: int) -> Callable[[Any], Any]:
        return lambda frame: cv2.resize(
            frame, resized_size(frame.shape[1::-1], vars(view)), interpolation=how
        )

    scalers = {
        "bilinear, as scored": lambda frame: frame,
        # nvinfer rounds a rectangle to even pixels, and may sample at other points than OpenCV.
        "bilinear, one pixel off": lambda frame: frame[1:, 1:] if min(frame.shape[:2]) > 1 else frame,
        "nearest (nvinfer's default)": resized(cv2.INTER_NEAREST),
        "cubic": resized(cv2.INTER_CUBIC),
        "area": resized(cv2.INTER_AREA),
        "Lanczos": resized(cv2.INTER_LANCZOS4),
    }
    answers, labels = [], []
    for picture, label in pictures:
        frame = np.ascontiguousarray(np.asarray(picture)[..., ::-1])
        batches = (as_input(view.fit(scaler(frame))[None], "deepstream") for scaler in scalers.values())
        answers.append([classes[run(batch).argmax()] for batch in batches])
        labels.append(label)
    columns = np.array(answers).T
    return [
        ScalerResult(name, len(labels), float((found == labels).mean()), float((found != columns[0]).mean()))
        for name, found in zip(scalers, columns, strict=True)
    ]


def _opened(evidence: Evidence, items: Iterable[Item]) -> Iterator[tuple[Image.Image, str]]:
    folder = image_folder(evidence.protocol.dataset.path)
    return ((open_image(folder, item), item.label) for item in items)
