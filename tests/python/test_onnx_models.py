"""An ONNX file as a suite."""

import numpy as np
import pytest

onnx = pytest.importorskip("onnx")

TEXT = """<ir_version: 10, opset_import: ["": 20]>
g (int64[batch, tokens] ids, float[batch, tokens] mask) => (float[batch, tokens, 16] y)
<int64[1] last = {2}, float one = {1}, float lowest = {-3.4e38}> {
    rows = Gather(table, ids) product = MatMul(rows, w)
    column = Unsqueeze(mask, last) hidden = Sub(one, column) bias = Mul(hidden, lowest)
    scores = Add(product, bias) y = Tanh(scores) }"""


@pytest.fixture
def model(tmp_path):
    proto, random = onnx.parser.parse_model(TEXT), np.random.default_rng(0)
    for name, shape in {"table": (50, 128), "w": (128, 16)}.items():
        values = random.standard_normal(shape, np.float32) / 4
        proto.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    onnx.save(proto, tmp_path / "tiny.onnx")
    return tmp_path / "tiny.onnx"


@pytest.mark.parametrize("peer", ["onnxruntime", "openvino"])
def test_it_is_checked_and_timed_beside_a_peer(kingpost, model, needs_peer, peer):
    needs_peer(peer)
    run = kingpost("bench", model, "--against", peer, sizes="tokens=3,40")
    run.assert_passed("kingpost")
    run.assert_passed(peer)
    assert [result["case"] for result in run.results(peer)] == [
        f"tiny/batch=1,tokens={tokens}" for tokens in (3, 40)
    ]


def test_a_kernel_that_ignores_the_ids_fails(kingpost, model, write):
    source = "import numpy as np\ndef kernel(ids, mask, **_): return np.ones((*ids.shape, 16), 'f')"
    kernel = write("ones.py", source)
    assert (
        kingpost("check", model, kernels=[kernel]).result(kernel)["status"] == "incorrect_numerical"
    )


def test_an_unknown_size_is_refused_with_those_that_there_are(kingpost, model):
    run = kingpost("list", model, sizes="length=3")
    assert run.status == 2 and "it has batch, tokens" in run.output
