"""The part of `tensorrt` that edgeproof uses, on the stand-in GPU. ONNX Runtime computes the outputs.

Every public name and parameter here is checked against NVIDIA's bindings, and no other attribute can be set.
So whatever runs against this module uses only names that the real one has.
"""

import enum as _enum
import json as _json
import weakref as _weakref

import standin_gpu as _standin

__version__ = "10.3.0"
_gpu, _require = _standin.gpu, _standin.require
_first_logger = None

BuilderFlag = _enum.Enum("BuilderFlag", "TF32")
DataType = _enum.Enum("DataType", "FLOAT HALF UINT8")
LayerInformationFormat = _enum.Enum("LayerInformationFormat", "JSON")
MemoryPoolType = _enum.Enum("MemoryPoolType", "WORKSPACE")
NetworkDefinitionCreationFlag = _enum.IntEnum("NetworkDefinitionCreationFlag", "STRONGLY_TYPED")
ProfilingVerbosity = _enum.Enum("ProfilingVerbosity", "LAYER_NAMES_ONLY DETAILED")


class _Sealed:
    def __setattr__(self, name, value):
        _require(name.startswith("_") or hasattr(type(self), name), f"{type(self).__name__} has no {name}")
        super().__setattr__(name, value)


class ILogger:
    Severity = _enum.Enum("Severity", "INTERNAL_ERROR ERROR WARNING INFO VERBOSE")

    def log(self, severity, msg):
        raise NotImplementedError


class Logger(ILogger):
    WARNING = ILogger.Severity.WARNING

    def __init__(self, min_severity):
        pass

    def log(self, severity, msg):
        pass


def _register(logger):
    """As the real one does, keep the first logger without keeping it alive, and ignore any other."""
    global _first_logger
    _first_logger = _first_logger or _weakref.ref(logger)


def _log(severity, message):
    _require(_first_logger(), "the logger died before TensorRT")
    _first_logger().log(ILogger.Severity[severity], message)


def _refuse(message, answer=None):
    _log("ERROR", message)
    return answer


def _shape(value):
    return tuple(dim.dim_value or -1 for dim in value.type.tensor_type.shape.dim)


class ITensor(_Sealed):
    shape = None


class INetworkDefinition(_Sealed):
    def get_input(self, index):
        tensor = ITensor()
        tensor.shape = _shape(self._model.graph.input[index])
        return tensor


class OnnxParser(_Sealed):
    num_errors = 0

    def __init__(self, network, logger):
        self._network, self._errors = network, []

    def parse(self, model):
        import onnx

        self._network._model, self._network._parser = onnx.load_from_string(model), _weakref.ref(self)
        foreign = [node.op_type for node in self._network._model.graph.node if node.domain]
        self._errors = [f"No importer registered for op: {operator}" for operator in foreign]
        self.num_errors = len(self._errors)
        return not self._errors

    def get_error(self, index):
        return self._errors[index]


class IOptimizationProfile(_Sealed):
    def set_shape(self, input, min, opt, max):
        _require(input == "images" and min <= opt <= max and min[1:] == max[1:], "an inconsistent profile")
        self._range = (min[0], max[0])


class ITimingCache(_Sealed):
    def serialize(self):
        return memoryview(self._content)


class IBuilderConfig(_Sealed):
    profiling_verbosity = ProfilingVerbosity.LAYER_NAMES_ONLY

    def __init__(self):
        self._flags, self._profiles, self._workspace, self._cache = {BuilderFlag.TF32}, [], None, None

    def clear_flag(self, flag):
        self._flags.discard(flag)

    def set_memory_pool_limit(self, pool, pool_size):
        self._workspace = pool_size

    def add_optimization_profile(self, profile):
        self._profiles.append(profile._range)
        return len(self._profiles) - 1

    def create_timing_cache(self, serialized_timing_cache):
        cache = ITimingCache()
        cache._content = bytes(serialized_timing_cache)
        return cache

    def set_timing_cache(self, cache, ignore_mismatch):
        if cache._content.strip(b"+"):
            return _refuse("Timing cache header mismatch", False)
        self._cache = _weakref.ref(cache)
        return True


class Builder(_Sealed):
    def __init__(self, logger):
        _gpu.need_context()
        _register(logger)

    def create_network(self, flags):
        _require(flags == 1 << NetworkDefinitionCreationFlag.STRONGLY_TYPED, "not strongly typed")
        return INetworkDefinition()

    def create_builder_config(self):
        return IBuilderConfig()

    def create_optimization_profile(self):
        return IOptimizationProfile()

    def build_serialized_network(self, network, config):
        _gpu.need_context()
        _require(network._parser(), "the parser, which owns the weights, died before the build")
        _require(not config._flags, "TF32 was left on")
        _require(config._workspace, "the workspace has no limit")
        if not config._profiles:
            return _refuse(
                "Network has dynamic or shape inputs, but no optimization profile has been defined."
            )
        if config._workspace > _gpu.capacity:
            return _refuse("Error Code 2: OutOfMemory (no further information)")
        if config._workspace < 32 << 20:
            _log("WARNING", "Skipping tactic 3 due to insufficient memory on requested size of 33554432.")
        if config._cache:
            cache = config._cache()
            _require(cache, "the timing cache died before the build")
            _log("INFO", f"The timing cache has seen {len(cache._content)} builds.")
            cache._content += b"+"
        _log("VERBOSE", "Trying a tactic.")
        _log("INFO", "Engine generation completed.")
        detailed = config.profiling_verbosity == ProfilingVerbosity.DETAILED
        facts = _json.dumps([__version__, config._profiles, detailed])
        return memoryview(facts.encode() + b"\n" + network._model.SerializeToString())


class Runtime(_Sealed):
    def __init__(self, logger):
        _gpu.need_context()
        _register(logger)

    def deserialize_cuda_engine(self, serialized_engine):
        _gpu.need_context()
        facts, _, graph = bytes(serialized_engine).partition(b"\n")
        if not facts.startswith(f'["{__version__}"'.encode()):
            return _refuse("Serialization assertion failed. Version tag does not match.")
        return ICudaEngine(self, graph, *_json.loads(facts)[1:])


class ICudaEngine(_Sealed):
    def __init__(self, runtime, graph, profiles, detailed):
        import onnx
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        options.add_session_config_entry("session.disable_quant_qdq", "1")
        self._session = onnxruntime.InferenceSession(graph, options)
        self._graph = onnx.load_from_string(graph).graph
        self._tensors = {value.name: value for value in (*self._graph.input, *self._graph.output)}
        self._runtime, self._profiles, self._detailed = _weakref.ref(runtime), profiles, detailed
        _gpu.objects.add(self)

    def get_tensor_dtype(self, name):
        kind = self._tensors[name].type.tensor_type.elem_type
        return {1: DataType.FLOAT, 2: DataType.UINT8}.get(kind, DataType.HALF)

    @property
    def device_memory_size_v2(self):
        return max(high for _, high in self._profiles) << 20

    def create_execution_context(self):
        _gpu.need_context()
        return IExecutionContext(self)

    def create_engine_inspector(self):
        inspector = EngineInspector()
        inspector._engine = self
        return inspector


class EngineInspector(_Sealed):
    execution_context = None

    def get_engine_information(self, format):
        graph, context = self._engine._graph, self.execution_context
        # As NvInferRuntime.h says, formats are shown only once a context has every input's shape.
        is_known = self._engine._profiles == [[1, 1]] or (context and context._shape)
        quantized = {node.output[0] for node in graph.node if node.op_type == "DequantizeLinear"}
        floats = "FP16" if any(tensor.data_type == 10 for tensor in graph.initializer) else "FP32"

        def entry(node):
            types = "Int8" if node.input[0] in quantized else floats
            shown = f"Row major linear {types} format" if is_known else "N/A due to dynamic shapes"
            inputs = [{"Name": node.input[0], "Format/Datatype": shown}]
            return {"Name": node.name, "LayerType": node.op_type, "Inputs": inputs}

        nodes = [node for node in graph.node if node.op_type in ("Conv", "Gemm")]
        return _json.dumps(
            {"Layers": [entry(node) if self._engine._detailed else node.name for node in nodes]}
        )


class IExecutionContext(_Sealed):
    active_optimization_profile = 0

    def __init__(self, engine):
        self._engine, self._shape, self._addresses, self._settled = _weakref.ref(engine), None, {}, False
        _gpu.objects.add(self)

    def _alive(self):
        _gpu.need_context()
        _require(self._engine() and self._engine()._runtime(), "the engine or its runtime died too soon")
        return self._engine()

    def set_optimization_profile_async(self, profile_index, stream_handle):
        _gpu.stream(stream_handle)
        _require(profile_index < len(self._alive()._profiles), "no such profile")
        self.active_optimization_profile, self._shape, self._addresses = profile_index, None, {}
        return True

    def set_input_shape(self, name, shape):
        engine = self._alive()
        low, high = engine._profiles[self.active_optimization_profile]
        if not low <= shape[0] <= high or shape[1:] != _shape(engine._tensors[name])[1:]:
            return _refuse(f"Set dimension {shape} does not satisfy the optimization profile.", False)
        self._shape, self._settled = shape, False
        return True

    def get_tensor_shape(self, name):
        return (self._shape[0] if self._shape else -1, *_shape(self._alive()._tensors[name])[1:])

    def set_tensor_address(self, name, memory):
        _require(isinstance(memory, int) and name in self._alive()._tensors, "not a tensor's address")
        self._addresses[name] = memory
        return True

    def execute_async_v3(self, stream_handle):
        stream, session = _gpu.stream(stream_handle), self._alive()._session
        _require(self._shape, "unset shape")
        _require(len(self._addresses) == 2, "unset address")
        _require(self._settled or stream.captured is None, "captured the first run after a change of shape")
        self._settled = True
        fault = _gpu.faults.get(self.active_optimization_profile, lambda outputs: outputs)
        shape, addresses, this = self._shape, dict(self._addresses), _weakref.ref(self)

        def compute():
            _require(this() and this()._shape == shape, "the context changed under work that was in flight")
            (given,), (output,) = session.get_inputs(), session.get_outputs()
            images = _gpu.at(addresses["images"]).read(shape, "uint8" if "uint8" in given.type else "float32")
            _gpu.at(addresses[output.name]).write(fault(session.run(None, {"images": images})[0]).copy())

        stream.enqueue(compute)
        return True
