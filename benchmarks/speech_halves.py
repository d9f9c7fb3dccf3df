#!/usr/bin/env python3
"""Checks a speech model against ONNX Runtime on either side of its Fourier transform.

Kokoro takes the phases of a spectrum in which some bins are only rounding noise, so no two engines
give the same sound. This compares the spectra, and then the sounds that are made of one spectrum.
"""

import kingpost
import numpy as np
import onnxruntime
from whole_models import feed_of, onnx_file

import onnx

NAME = "onnx-community/Kokoro-82M-v1.0-ONNX"


def compare(what, model, feed):
    """Prints how far the last output is from ONNX Runtime's, and returns that."""
    data = model.SerializeToString()
    plain = onnxruntime.SessionOptions()
    plain.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    wanted = onnxruntime.InferenceSession(data).run(None, feed)[-1]
    for engine, session in {
        "kingpost": kingpost.InferenceSession(data),
        "ONNX Runtime, unoptimised": onnxruntime.InferenceSession(data, plain),
    }.items():
        error = np.linalg.norm(session.run(None, feed)[-1] - wanted) / np.linalg.norm(wanted)
        print(f"{what:10}{engine:28}error {error:.1e}")
    return wanted


def main():
    onnxruntime.set_default_logger_severity(3)
    model, feed = onnx.load(onnx_file(NAME)), feed_of(NAME)
    (transform,) = (node for node in model.graph.node if node.op_type == "STFT")
    name = transform.output[0]
    model.graph.output.append(onnx.ValueInfoProto(name=name))
    spectrum = compare("spectrum", model, feed)

    model.graph.output.pop()
    model.graph.node.remove(transform)
    port = onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, spectrum.shape)
    model.graph.input.append(port)
    compare("sound", model, feed | {name: spectrum})


if __name__ == "__main__":
    main()
