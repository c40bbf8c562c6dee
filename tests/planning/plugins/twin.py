"""A runtime: ONNX Runtime under another name."""

from edgeproof.runtimes.onnxruntime.runtime import OnnxRuntime


class Twin(OnnxRuntime):
    name = "twin"
