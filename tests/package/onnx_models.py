"""Small models in ONNX's text form, and their comparison with ONNX Runtime."""

import kingpost as kp
import numpy as np
import onnxruntime

import onnx

HEADER = '<ir_version: 10, opset_import: ["": {}, "com.microsoft": 1, "local": 1]>'


def model_of(text, opset=20, **weights):
    model = onnx.parser.parse_model(HEADER.format(opset) + text)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, n) for n, x in weights.items())
    return model


def randn(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def assert_agree(model, *feeds):
    """Returns our session."""
    ours, theirs = (
        kp.InferenceSession(model),
        onnxruntime.InferenceSession(model.SerializeToString()),
    )
    for feed in feeds:
        for got, wanted in zip(ours.run(None, feed), theirs.run(None, feed), strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=2e-5, strict=True)
    return ours
