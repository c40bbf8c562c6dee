"""A rig is a runtime on a device. It does all the work of a stage that must happen on that device.

A board over ssh runs this same class: `remote.SshRig` forwards each call to it.
Engines and packs are given as their index files, which name their large parts by hash.
"""

from __future__ import annotations

from collections.abc import Callable, Generator
from dataclasses import replace
from pathlib import Path

import numpy as np

from edgeproof import runtimes
from edgeproof.images.packs import Pack, PackIndex
from edgeproof.runtimes import engine_file
from edgeproof.runtimes.engine_file import Fetch
from edgeproof.runtimes.interface import BuildOptions, Built, Device, Engine, Floats
from edgeproof.runtimes.survey import Survey, survey
from edgeproof.runtimes.tensorrt import trtexec
from edgeproof.runtimes.timing.benchmark import Timed, time_engine
from edgeproof.study.target import Target
from edgeproof.system.resources import granted_threads

IMAGES_AT_ONCE = 16
OutputBatches = Generator[Floats, None, None]  # It holds the engine open until it is used up or closed.


class Rig:
    def __init__(
        self,
        runtime: str,
        fetch: Fetch,
        cache_folder: Path | None = None,
        progress: Callable[[float, str], None] = lambda fraction, text: None,
    ) -> None:
        self.runtime, self._runtime = runtime, runtimes.get(runtime)
        self._fetch, self._cache_folder, self._progress = fetch, cache_folder, progress

    def describe(self) -> Device:
        return self._runtime.describe()

    def survey(self) -> Survey:
        """What `doctor` reports of the machine. It does not load the runtime."""
        return survey(self._cache_folder.parent if self._cache_folder else Path.home())

    def build(self, graph: Path, precision: str, batch_sizes: list[int], workspace_mb: int) -> Built:
        """Where the engine is the graph itself, its payload is the graph's file, byte for byte."""
        import onnx

        content = graph.read_bytes()
        model = onnx.load_from_string(content)
        options = BuildOptions(tuple(batch_sizes), workspace_mb, self._cache_folder)
        built = self._runtime.build(model, precision, options)
        # Serializing a graph again may give other bytes for the same content, which would be stored twice.
        return replace(built, payload=content) if built.payload == model.SerializeToString() else built

    def outputs(self, engine: Path, pack: Path) -> OutputBatches:
        """The engine's outputs for the pack's images, in order, a few images at a time."""
        with self._runtime.load(engine, self._fetch, threads=granted_threads()) as loaded:
            size = loaded.scoring_batch
            for images in self._pack(pack).feeds(IMAGES_AT_ONCE):
                yield np.concatenate(
                    [loaded.infer(images[at : at + size]) for at in range(0, len(images), size)]
                )

    def outputs_by_batch_size(
        self, engine: Path, pack: Path, batch_sizes: list[int], cuda_graphs: bool
    ) -> OutputBatches:
        """For each batch size, the outputs for all images of a small pack."""
        images = np.concatenate(list(self._pack(pack).feeds(IMAGES_AT_ONCE)))
        threads = granted_threads()
        with self._runtime.load(engine, self._fetch, threads=threads, cuda_graphs=cuda_graphs) as loaded:
            for size in batch_sizes:
                yield _in_full_batches(loaded, images, min(size, loaded.max_batch))

    def time(self, engine: Path, pack: Path, target: Target) -> Timed:
        return time_engine(engine, self._fetch, self._pack(pack), target, self._progress)

    def time_with_trtexec(self, engine: Path, timings: int) -> trtexec.Medians | None:
        """NVIDIA's own timing of one image, or None where trtexec is not installed."""
        return trtexec.time_plan(*engine_file.read(engine, self._fetch), timings)

    def _pack(self, index: Path) -> Pack:
        return Pack(PackIndex.model_validate_json(index.read_bytes()), self._fetch)


def _in_full_batches(engine: Engine, images: Floats, size: int) -> Floats:
    """The last batch is filled up from the first images, since a shorter one might use another profile."""
    batches = (np.arange(start, start + size) % len(images) for start in range(0, len(images), size))
    return np.concatenate([engine.infer(images[rows]) for rows in batches])[: len(images)]
