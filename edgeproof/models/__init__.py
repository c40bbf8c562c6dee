"""Reading a model: published weights, a checkpoint or an ONNX graph, and its labels."""
