"""OpenVINO, on the ONNX model that the ONNX Runtime peer runs."""
