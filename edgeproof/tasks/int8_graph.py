"""A finished run's INT8 graph for any runtime, whether or not one of its targets had that runtime."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import select

from edgeproof.data.readers import image_folder
from edgeproof.db import runs
from edgeproof.db.connect import Database
from edgeproof.db.rows import RunRow
from edgeproof.db.store import Store
from edgeproof.db.tables.core import output, result, stage
from edgeproof.db.tables.quantization import Int8Info
from edgeproof.errors import InputError
from edgeproof.images.manifest import Item, Manifest
from edgeproof.images.packs import Pack, PackIndex
from edgeproof.images.sampling import spread_over_classes
from edgeproof.study.preprocessing import Preprocessing
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.study.runtimes import RUNTIMES


def int8_graph(
    db: Database, run: RunRow, *, model: str, config: str, seed: int, runtime: str
) -> tuple[bytes, Int8Info]:
    """The ONNX file, and what the quantize stage says of it. Only what the run lacks is computed."""
    store, place = Store(db), {"model": model, "config": config, "seed": seed}
    if made := _quantized(db, run.run_id, runtime=runtime, **place):
        sha256, summary = made
        return store.fetch(sha256).read_bytes(), summary

    import onnx

    from edgeproof.quantize.calibration import Calibration
    from edgeproof.quantize.packs import calibrate_on, quantize_on

    exported = runs.artifact(db, run.run_id, "export", "onnx", **place)
    if exported is None:
        raise InputError(
            f"Run {run.run_id} has no exported {model}/{config} of seed {seed}."
            f" `edgeproof status {run.run_id}` shows why."
        )
    protocol = ResolvedStudy.model_validate(run.protocol)
    fp32 = onnx.load_from_string(store.fetch(exported).read_bytes())
    images, val = (
        pack_of(db, run.run_id, protocol, model, config, split) for split in ("calibration", "val")
    )
    ranges = runs.artifact(db, run.run_id, "calibrate", "ranges", **place)
    calibration = Calibration.load(store.fetch(ranges)) if ranges else calibrate_on(fp32, images)
    outcome = quantize_on(
        fp32, calibration, RUNTIMES[runtime].int8_style, protocol.calibration, images=images, validation=val
    )
    return outcome.model.SerializeToString(), Int8Info(**outcome.summary())


def _quantized(db: Database, run_id: int, **place: Any) -> tuple[str, Int8Info] | None:
    query = (
        select(output.c.sha256, result.c.info)
        .select_from(stage)
        .join(result, result.c.result_id == stage.c.result_id)
        .join(output, output.c.result_id == result.c.result_id)
        .where(stage.c.run_id == run_id, stage.c.kind == "quantize", output.c.name == "onnx")
        .where(*(stage.c[field] == value for field, value in place.items()))
    )
    with db.read() as connection:
        found = connection.execute(query).first()
    return (found.sha256, Int8Info(**found.info)) if found else None


def pack_of(db: Database, run_id: int, protocol: ResolvedStudy, model: str, config: str, split: str) -> Pack:
    """The run's own pack or, as a run without INT8 has none, the same images from the dataset's folder."""
    store = Store(db)
    if packed := runs.artifact(db, run_id, "pack", "pack", model=model, config=config, split=split):
        return Pack(PackIndex.model_validate_json(store.fetch(packed).read_bytes()), store.fetch)
    manifest = runs.artifact(db, run_id, "audit", "train" if split == "calibration" else split)
    assert manifest  # The export waited for the audit.
    images = Manifest.read(store.fetch(manifest)).images
    if split == "calibration":
        if not images:
            raise InputError("INT8 is calibrated on training images, and this run's dataset has none.")
        images = spread_over_classes(images, protocol.calibration.images, protocol.calibration.seed)
    return _Unpacked(image_folder(protocol.dataset.path), images, protocol.preprocessing(model, config))


class _Unpacked(Pack):
    def __init__(self, root: Path, items: list[Item], preprocessing: Preprocessing) -> None:
        index = {"preprocessing": preprocessing, "images": items, "shards": []}
        super().__init__(PackIndex.model_validate(index, from_attributes=True), Path)
        self._root, self._items = root, items

    def crops(self) -> Iterator[NDArray[np.uint8]]:
        from edgeproof.images.decode import open_image

        return (self.preprocessing.crop(open_image(self._root, item)) for item in self._items)
