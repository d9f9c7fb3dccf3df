"""The `onnxruntime` peer."""
