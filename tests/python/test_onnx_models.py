"""An ONNX file as a suite, and one ONNX node."""

import json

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


def tensor(*shape, dtype="float32", **more):
    return {"shape": shape, "dtype": dtype, **more}


NODES = {
    "ai.onnx.Gemm": (
        {"alpha": 2, "transB": 1},
        {"c": tensor(5), "a": tensor(3, 7), "b": tensor(5, 7)},
        {"y": tensor(3, 5)},
    ),
    "ai.onnx.Gather": (
        {"axis": 1},
        {"data": tensor(3, 9), "indices": tensor(20, dtype="int64")},
        {"output": tensor(3, 20)},
    ),
    "ai.onnx.Resize": (
        {"mode": "linear", "scales": [1, 1, 1.5, 2]},
        {"x": tensor(1, 2, 4, 5)},
        {"y": tensor(1, 2, 6, 10)},
    ),
    "ai.onnx.Split": (
        {"axis": 1},
        {"input": tensor(2, 9), "split": tensor(2, dtype="int64", data=[4, 5])},
        {"first": tensor(2, 4), "second": tensor(2, 5)},
    ),
    "ai.onnx.ReduceL2": ({"axes": [1]}, {"x": tensor(4, 33)}, {"y": tensor(4, 1)}),
    "com.microsoft.SkipLayerNormalization": (
        {"epsilon": 1e-5},
        {"input": tensor(1, 3, 16), "skip": tensor(1, 3, 16), "gamma": tensor(16)},
        {"output": tensor(1, 3, 16)},
    ),
}


@pytest.mark.parametrize("op", NODES)
def test_a_bench_json_of_any_operator_is_checked_beside_a_peer(kingpost, write, needs_peer, op):
    needs_peer("onnxruntime")
    case = dict(zip(("attrs", "inputs", "outputs"), NODES[op], strict=True), name="one")
    suite = write(f"{op}.bench.json", json.dumps({"cases": [case]}))
    run = kingpost("check", suite, "--against", "onnxruntime")
    run.assert_passed("kingpost")
    run.assert_passed("onnxruntime")


def test_int8_is_checked_against_like_rounding_and_shows_its_distance(kingpost, model):
    result = kingpost("check", model, "--weights", "int8", sizes="tokens=9").result("kingpost")
    assert result["status"] == "passed"
    assert 1e-4 < result["relative_error"] < 3e-2
