"""ONNX's own node tests, as the onnx package defines them. Each passes or is refused."""

from pathlib import Path

import kingpost as kp
import numpy as np
import onnxruntime
import pytest

import onnx
from onnx import TensorProto
from onnx.backend.test.loader import load_model_tests

TYPES = [
    getattr(TensorProto, name)
    for name in "FLOAT FLOAT16 BOOL INT8 UINT8 INT32 UINT32 INT64 UINT64".split()
]
LOOPS = {"Loop", "Scan"}
DRAWS = {"Bernoulli", "RandomUniformLike"}


def operators(case):
    return {node.op_type for node in case.model.graph.node}


def counts(case):
    """Whether it is inference on tensors of the usual types."""
    graph = case.model.graph
    return (
        all(port.type.tensor_type.elem_type in TYPES for port in [*graph.input, *graph.output])
        and not operators(case) & LOOPS
        and not any(node.domain for node in graph.node)
    )


def tensors(folder, kind):
    count = len(list(folder.glob(f"{kind}_*.pb")))
    return [
        onnx.numpy_helper.to_array(onnx.load_tensor(folder / f"{kind}_{i}.pb"))
        for i in range(count)
    ]


def check(case):
    session = kp.InferenceSession(Path(case.model_dir, "model.onnx"))
    names = [port.name for port in session.get_inputs()]
    for folder in Path(case.model_dir).glob("test_data_set*"):
        results = session.run(None, dict(zip(names, tensors(folder, "input"), strict=True)))
        for got, wanted in zip(results, tensors(folder, "output"), strict=True):
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
            if wanted.dtype.kind in "biu":
                np.testing.assert_array_equal(got, wanted)
                continue
            # A sum that nearly cancels keeps the rounding of its terms.
            got, wanted = got.astype(np.float64), wanted.astype(np.float64)
            size = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
            np.testing.assert_allclose(got, wanted, case.rtol, case.atol + 2e-7 * size)


@pytest.fixture(scope="module")
def outcomes():
    found = []
    for case in load_model_tests(kind="node"):
        case.model = onnx.load(Path(case.model_dir, "model.onnx"))
        if operators(case) & DRAWS:
            continue
        try:
            check(case)
            found.append((case, None))
        except Exception as error:
            found.append((case, error))
    return found


def wraps(case):
    """These expect i8 to wrap around, where the specification saturates."""
    return case.name.startswith("test_qlinearmatmul") and "_int8" in case.name


def test_those_that_wrap_agree_with_onnx_runtime(outcomes):
    for case in [case for case, _ in outcomes if wraps(case) and "float32" in case.name]:
        path = Path(case.model_dir, "model.onnx")
        names = [port.name for port in case.model.graph.input]
        feed = dict(zip(names, tensors(path.with_name("test_data_set_0"), "input"), strict=True))
        wanted = onnxruntime.InferenceSession(path).run(None, feed)
        np.testing.assert_array_equal(kp.InferenceSession(path).run(None, feed), wanted)


def test_none_is_answered_wrongly(outcomes):
    wrong = [
        f"{case.name}: {' '.join(str(error).split())[:300]}"
        for case, error in outcomes
        if error and not isinstance(error, kp.UnsupportedError) and not wraps(case)
    ]
    assert not wrong, "\n".join(wrong)


def test_nine_in_ten_pass(outcomes):
    passed = [error is None for case, error in outcomes if counts(case)]
    print(f"{sum(passed)} of {len(passed)} pass")
    assert len(passed) > 1200 and sum(passed) >= 0.9 * len(passed)
