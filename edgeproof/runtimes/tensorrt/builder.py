"""From an ONNX graph to a TensorRT plan.

The network is strongly typed: each layer runs in the type that the graph gives it. That is the one route to
FP16 and INT8 that TensorRT 10 and 11 share.
"""

from pathlib import Path
from typing import Any

from edgeproof.errors import StageError
from edgeproof.runtimes.interface import INPUT, BuildOptions
from edgeproof.runtimes.tensorrt.library import Log
from edgeproof.system.writing import replace_file


def build_plan(trt: Any, log: Log, graph: bytes, options: BuildOptions, timing_cache: Path | None) -> bytes:
    builder = trt.Builder(log.logger)
    # By name: the flag's number differs between 10 and 11.
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, log.logger)  # It owns the weights, so it must outlive the build.
    if not parser.parse(graph):
        causes = "".join(f"  {parser.get_error(index)}\n" for index in range(parser.num_errors))
        raise StageError(
            f"TensorRT {trt.__version__} could not parse the ONNX graph.\n{causes}"
            "Choose a model without that operator, or a newer TensorRT."
        )

    config = builder.create_builder_config()
    config.clear_flag(trt.BuilderFlag.TF32)  # On by default: "fp32" would keep only 10 bits of mantissa.
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, options.workspace_mb << 20)
    config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED  # Keeps each layer's types in the plan.

    # Kernels are chosen for a profile's optimum, so each batch size that is timed gets a profile of its own.
    image = tuple(network.get_input(0).shape)[1:]
    smallest = 1
    for size in options.batch_sizes:
        profile = builder.create_optimization_profile()
        profile.set_shape(INPUT, (smallest, *image), (size, *image), (size, *image))
        if config.add_optimization_profile(profile) < 0:
            raise log.failure(f"add a profile for batches of {smallest} to {size}")
        smallest = size + 1

    cache = _attach_timing_cache(config, timing_cache) if timing_cache else None
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise log.failure(
            "build the engine",
            "If it found no implementation for a node, raise the target's workspace_mb. "
            "If it names a quantize or dequantize operation, set `calibration.tensorrt_float: fp32`.",
        )
    if timing_cache and cache is not None:
        replace_file(timing_cache, bytes(cache.serialize()))
    return bytes(plan)


def _attach_timing_cache(config: Any, path: Path) -> Any:
    """The kernel timings of earlier builds, which spare a model's later seeds most of their build.

    A cache that TensorRT refuses is started afresh. The caller keeps the result alive during the build.
    """
    for saved in (path.read_bytes() if path.exists() else b"", b""):
        cache = config.create_timing_cache(saved)
        if cache is not None and config.set_timing_cache(cache, ignore_mismatch=False):
            return cache
    return None
