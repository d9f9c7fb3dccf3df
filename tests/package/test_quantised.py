"""Quantised ONNX files against ONNX Runtime, and `weights="int8"` against the float model."""

import kingpost as kp
import numpy as np
import onnxruntime
import pytest
from onnx_models import assert_agree, model_of, randn
from onnxruntime import quantization

import onnx

IMAGE = {"x": randn(2, 8, 13, 12)}
NETWORK = """g (float[2, 8, 13, 12] x) => (float[2, 24] y) {
    a = Conv<pads=[1, 1, 1, 1]>(x, w1, b1) b = Relu(a) c = MaxPool<kernel_shape=[2, 2]>(b)
    d = Conv(c, w2) e = Add(c, d) f = GlobalAveragePool(e) h = Flatten(f)
    y = Gemm<transB=1>(h, w3, b3) }"""
LAYERS = """g (float[n, 256] x) => (float[n, 96] y) {
    a = MatMul(x, w1) b = Add(a, b1) c = Gelu(b) y = MatMul(c, w2) }"""


def layers():
    return model_of(LAYERS, w1=randn(256, 320) / 16, b1=randn(320), w2=randn(320, 96) / 16)


def distance(got, wanted):
    return np.linalg.norm(got - wanted) / np.linalg.norm(wanted)


def as_defined(path, feed):
    """With no rewriting, which on AVX2 would bring in sums that saturate."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options).run(None, feed)[0]


class OneImage(quantization.CalibrationDataReader):
    def __init__(self):
        self.feeds = iter([IMAGE])

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.parametrize(
    ("form", "activations", "per_channel"),
    [("QDQ", "QUInt8", True), ("QDQ", "QInt8", False), ("QOperator", "QUInt8", True)],
)
def test_a_static_file_runs_in_integers(tmp_path, form, activations, per_channel):
    weights = {"w1": randn(40, 8, 3, 3) / 8, "w2": randn(40, 40, 1, 1) / 6, "w3": randn(24, 40)}
    onnx.save(model_of(NETWORK, b1=randn(40), b3=randn(24), **weights), tmp_path / "float.onnx")
    quantization.quantize_static(
        tmp_path / "float.onnx",
        path := tmp_path / "bytes.onnx",
        OneImage(),
        quantization.QuantFormat[form],
        per_channel=per_channel,
        reduce_range=form == "QOperator",
        activation_type=quantization.QuantType[activations],
    )
    session, wanted = kp.InferenceSession(path), as_defined(path, IMAGE)
    (got,) = session.run(None, IMAGE)
    # A tie on the way may round otherwise, and move a result by one step.
    assert np.abs(got - wanted).max() < 1.5 * np.ptp(wanted) / 255
    assert (np.abs(got - wanted) < 1e-5).mean() > 0.8
    assert session.explain().count("conv_integer") >= 2
    assert "matmul_integer" in session.explain()


def test_a_dynamic_file_and_our_own_rounding(tmp_path):
    onnx.save(layers(), tmp_path / "float.onnx")
    path = tmp_path / "bytes.onnx"
    quantization.quantize_dynamic(
        tmp_path / "float.onnx", path, weight_type=quantization.QuantType.QUInt8
    )
    theirs, ours = kp.InferenceSession(path), kp.InferenceSession(layers(), weights="int8")
    for rows in (1, 37):
        feed = {"x": randn(rows, 256)}
        exact, dynamic = as_defined(tmp_path / "float.onnx", feed), as_defined(path, feed)
        assert distance(theirs.run(None, feed)[0], dynamic) < 1e-3
        assert 1e-4 < distance(ours.run(None, feed)[0], exact) < distance(dynamic, exact)
    assert ours.explain().count("matmul_quantized") >= 2
    assert distance(kp.InferenceSession(layers()).run(None, feed)[0], exact) < 1e-5


@pytest.mark.parametrize(("bits", "depth", "has_zeros"), [(4, 96, 0), (4, 80, 1), (8, 64, 1)])
def test_products_in_few_bits(bits, depth, has_zeros):
    random, groups = np.random.default_rng(0), -(-depth // 32)
    weights = {"b": random.integers(256, size=(70, groups, 4 * bits), dtype=np.uint8)}
    weights["s"] = randn(70 * groups) / 2 ** (bits + 2)
    if has_zeros:
        weights["z"] = random.integers(256, size=70 * -(-groups * bits // 8), dtype=np.uint8)
    text = f"""g (float[n, {depth}] x) => (float[n, 70] y) {{ y = com.microsoft.MatMulNBits
        <K={depth}, N=70, bits={bits}, block_size=32>(x, {", ".join(weights)}) }}"""
    assert_agree(model_of(text, **weights), {"x": randn(1, depth)}, {"x": randn(19, depth)})


def test_torch_compile_rounds_when_asked():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    model = torch.nn.Sequential(
        torch.nn.Linear(128, 256), torch.nn.GELU(), torch.nn.Linear(256, 64)
    )
    x = torch.randn(9, 128)
    with torch.no_grad():
        got = torch.compile(model, backend="kingpost", options={"weights": "int8"})(x)
        assert 1e-4 < distance(got.numpy(), model(x).numpy()) < 2e-2


def test_other_weights_are_refused():
    with pytest.raises(ValueError, match="int3"):
        kp.InferenceSession(layers(), weights="int3")
