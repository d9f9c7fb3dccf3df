"""Every operator maps to each peer, on each of its routes."""

import gc
import importlib
import json
import os
import re
import shutil
import sys
import weakref
from pathlib import Path

import pytest

EXTENSIVE = os.environ.get("KINGPOST_EXTENSIVE") == "1"
TYPES = ["f32", "f16", "bf16"]
BOTH = [False, True]
MATRIX = {"M": 5, "N": 66}
PRODUCT = {"M": 9, "N": 33, "K": 17}
FLIPS = {f"transpose_{name}": BOTH for name in ("a", "b", "out")}
SIMPLE = ["add", "sub", "mul", "div", "axpy", "relu", "silu", "sigmoid", "tanh", "reshape"]
FUSED = ["bmm_softmax", "lora", "swiglu", "add_rmsnorm_matmul", "matmul_add_rmsnorm"]
LINE = {"C": 4, "M": 6, "size": [5], "kernel": [3], "bias": True}
ATTENTION = {"H": 4, "KH": 2, "N": 9, "D": 8}


def case(graph, values, **sweep):
    return {"graph": graph, "set": values, "sweep": sweep}


def graph(inputs, *nodes, outputs=("y",)):
    """An input whose name starts with w is a constant. A node is (output, op, inputs, options)."""
    return {
        "inputs": [{"name": n, "shape": s, "constant": n[0] == "w"} for n, s in inputs.items()],
        "nodes": [
            {"op": op, "inputs": names.split(), "outputs": made.split(), "attributes": attributes}
            for made, op, names, attributes in nodes
        ],
        "outputs": list(outputs),
    }


GRAPHS = {
    "matrix_vector": graph({"w": [7, 9], "x": [9]}, ("y", "matmul", "w x", {})),
    "dot": graph({"a": [9], "b": [9]}, ("y", "matmul", "a b", {})),
    "batched_layer": graph(
        {"x": [2, 5, 9], "w": [9, 7], "z": [5, 7]},
        ("p", "matmul", "x w", {}),
        ("s", "add", "z p", {}),
        ("y", "relu", "s", {}),
    ),
    "turned_broadcast": graph(
        {"x": [2, 5, 9], "w": [9, 7], "wb": [5]},
        ("p", "matmul", "x w", {"transpose_out": True}),
        ("y", "add", "p wb", {}),
    ),
    # Nothing may be updated in place while something else still needs it.
    "shared_values": graph(
        {"x": [4, 4]},
        ("t", "tanh", "x", {}),
        ("u", "transpose", "t", {}),
        ("r", "relu", "u", {}),
        ("v", "reshape", "x", {"shape": [4, 4]}),
        ("s", "sigmoid", "v", {}),
        ("y", "sub", "s t", {}),
        outputs=("y", "r", "t"),
    ),
    "numbers_and_views": {
        "inputs": [{"name": "x", "shape": [6, 8]}],
        "nodes": [
            {"op": "power", "inputs": ["x", 2], "outputs": ["a"]},
            {"op": "maximum", "inputs": ["a", 0.3], "outputs": ["b"]},
            {"op": "expand_dims", "inputs": ["b"], "outputs": ["c"], "attributes": {"axis": 0}},
            {
                "op": "broadcast_to",
                "inputs": ["c"],
                "outputs": ["d"],
                "attributes": {"shape": [2, 6, 8]},
            },
            {"op": "sub", "inputs": ["d", 1], "outputs": ["e"]},
            {"op": "greater", "inputs": ["x", 0], "outputs": ["f"]},
            {"op": "where", "inputs": ["f", "e", "x"], "outputs": ["y"]},
        ],
    },
    "moments": graph(
        {"p": [3, 5], "g": [3, 5], "m": [3, 5], "r": [3, 5]},
        ("v", "sigmoid", "r", {}),
        ("y m2 v2", "adamw", "p g m v", {"step": 3}),
        outputs=("y", "m2", "v2"),
    ),
}
CASES = [
    *(case(name, MATRIX, dtype=["f32", "bf16"]) for name in SIMPLE),
    *(case(name, PRODUCT) for name in FUSED),
    *(case(name, {}, dtype=["f32", "bf16"]) for name in GRAPHS),
    case("transpose", MATRIX | {"B": [3], "perm": [1, 2, 0]}, dtype=TYPES),
    case("copy", MATRIX, dtype=TYPES, to=["f32", "bf16"]),
    case("gelu", MATRIX, approximate=["none", "tanh"]),
    case("softmax", MATRIX, axis=[0, -1], dtype=TYPES),
    case("rms_norm", MATRIX, weight=BOTH),
    case("layer_norm", MATRIX, weight=BOTH, bias=BOTH),
    case("rope", MATRIX, method=["halves", "neighbours"], interleaved=BOTH),
    case("rope_single_freq_apply", {"H": 2, "N": 9, "D": 8}),
    case("dequantize_u4", {"M": 5, "N": 96}, dtype=TYPES),
    case("quantize_mxfp4", {"M": 5, "N": 96}, dtype=TYPES),
    case("dequantize_mxfp4", {"M": 5, "N": 96, "dist": "student_t"}, dtype=TYPES),
    case("matmul_mxfp4", PRODUCT | {"K": 96}, dtype=TYPES, constant_b=BOTH),
    case("linear_mxfp4", PRODUCT | {"K": 96}, dtype=TYPES),
    case("selective_scan", {"C": 700, "M": 33, "S": 16}),
    case("adamw", MATRIX, step=[1, 7]),
    case("attention", ATTENTION, KN=[9, 12], causal=BOTH, mask=BOTH),
    case("attention", ATTENTION | {"causal": True}, causal_offset=[-2, 3], dtype=TYPES),
    case("gqa_full", {"N": 9, "D": 8}),
    case("matmul", PRODUCT, constant_b=BOTH, **FLIPS),
    case("matmul", PRODUCT | {"B": [3]}, **FLIPS),
    case("matmul", PRODUCT | {"constant_b": True}, dtype=TYPES),
    case("mlp", {"batch": 5, "widths": [17, 33, 9]}),
    case("swiglu_decode", {"E": 33, "H": 17}, dtype=["f32", "bf16"]),
    case("conv", LINE | {"strides": [2]}, pads=[[0, 0], [1, 1], [0, 2]], dtype=["f32", "bf16"]),
    case("conv", LINE | {"size": [4, 5], "kernel": [2, 3], "auto_pad": "SAME_LOWER"}, group=[1, 2]),
    case("conv_transpose", LINE | {"strides": [2]}, pads=[[0, 0], [1, 1], [2, 0], [0, 2]]),
    case("conv_transpose", LINE | {"strides": [2]}, auto_pad=["SAME_UPPER", "SAME_LOWER"]),
    case("conv_transpose", LINE | {"strides": [5]}, output_shape=[[20], [25], [31]]),
    case("conv_transpose", LINE | {"dilations": [3], "output_padding": [1]}, group=[1, 2]),
    case("conv_transpose", LINE | {"size": [4, 5], "kernel": [2, 3]}, group=[1, 2], dtype=TYPES),
    case("conv_transpose", LINE | {"size": [2, 3, 4], "kernel": [2, 2, 3]}, strides=[[1, 2, 3]]),
]


@pytest.fixture
def suite(write):
    def write_suite(cases):
        named = [{"name": f"{each['graph']}{i}", **each} for i, each in enumerate(cases)]
        document = {"kingpost_suite": 1, "graphs": GRAPHS, "cases": named}
        return write("suite.json", json.dumps(document))

    return write_suite


def check_routes(kingpost, suite, peer, routes):
    # Inductor would compile a trial program for each instruction set that the processor has.
    environment = {"KINGPOST_ROUTES": routes, "TORCHINDUCTOR_VEC_ISA_OK": "1"}
    run = kingpost("check", suite, "--against", peer, environment=environment)
    results = [r for r in run.results(peer) if "KINGPOST_ROUTES" not in r.get("message", "")]
    assert results
    assert [(r["case"], r["message"]) for r in results if r["status"] != "passed"] == []
    return results


@pytest.mark.parametrize(("peer", "routes"), [("torch", "*eager"), ("onnxruntime", "*graph")])
def test_a_peer_expresses_every_case(kingpost, needs_peer, suite, peer, routes):
    needs_peer(peer)
    path = suite(CASES)
    results = check_routes(kingpost, path, peer, routes)
    assert len(results) == len(kingpost("list", path).document["cases"])
    assert all(result["version"] for result in results)


def test_openvino_is_held_to_the_precision_of_the_case(kingpost, needs_peer, suite):
    needs_peer("openvino")
    cases = [each for each in CASES if each["graph"] in ("conv", "mlp")]
    cases += [case(name, {"M": 9, "N": 8, "K": 3}) for name in ("max_pool", "average_pool")]
    assert len(check_routes(kingpost, suite(cases), "openvino", "*")) == 11


def one_line_suites(dtypes):
    """Each operator that has no template of its own, at small sizes, and whether ONNX has it."""
    core = pytest.importorskip("kingpost._core")

    templates = json.loads((Path(__file__).parents[2] / "suites/graphs/operators.json").read_text())
    for op in core.definitions():
        # No draw has a NaN, so nothing can be checked of isnan.
        if op["torch"] and op["name"] not in (*templates, "isnan"):
            sample = op["samples"][0]
            sizes = {k: size for k, size in {"M": 13, "N": 35, "K": 6}.items() if k in sample}
            is_typed = not re.search(r"(^| )\w+\[", sample)
            yield (
                case(op["name"], sizes, **({} if is_typed else {"dtype": dtypes})),
                bool(op["onnx"]),
            )


@pytest.mark.parametrize(("peer", "routes"), [("torch", "*eager"), ("onnxruntime", "*graph")])
def test_a_peer_runs_what_the_definitions_say(kingpost, needs_peer, suite, peer, routes):
    needs_peer(peer)
    found = one_line_suites(["f32", "bf16"] if EXTENSIVE else ["f32"])
    cases = [each for each, has_onnx in found if has_onnx or peer == "torch"]
    if peer == "onnxruntime":  # It subtracts 1 from exp(x), which fails the bound near 0.
        cases = [each for each in cases if each["graph"] != "celu"]
    assert len(check_routes(kingpost, suite(cases), peer, routes)) >= len(cases)


@pytest.mark.parametrize(
    ("peer", "routes"),
    [("torch", "*onednn"), ("torch", "*col2im"), ("onnxruntime", "*fused attention")],
)
def test_a_special_route_is_right_wherever_it_is_offered(kingpost, needs_peer, suite, peer, routes):
    needs_peer(peer)
    check_routes(kingpost, suite(CASES), peer, routes)


def test_weights_packed_for_mkl(kingpost, needs_peer, suite):
    needs_peer("torch")
    environment = {"KINGPOST_ROUTES": "mkl"}
    cases = suite([case("mlp", {"batch": 5, "widths": [17, 33, 9]})])
    result = kingpost("check", cases, "--against", "torch", environment=environment).result("torch")
    if "KINGPOST_ROUTES" in result.get("message", ""):
        pytest.skip("this PyTorch was built without MKL")
    assert (result["status"], result["route"]) == ("passed", "mkl")


def test_torch_compile(kingpost, needs_peer, suite):
    needs_peer("torch")
    cases = [case("rope", MATRIX), case("mlp", {"batch": 5, "widths": [17, 33, 9]})]
    assert len(check_routes(kingpost, suite(cases), "torch", "compile")) == 2


@pytest.mark.skipif(not EXTENSIVE, reason="compiles for a minute")
def test_compiled_expansion_of_mxfp4(kingpost, needs_peer, suite):
    needs_peer("torch")
    cases = [case("matmul_mxfp4", PRODUCT | {"K": 96}, dtype=TYPES, constant_b=BOTH)]
    assert len(check_routes(kingpost, suite(cases), "torch", "*compiled expansion")) == 6


@pytest.mark.parametrize("peer", ["torch", "onnxruntime"])
def test_a_peer_is_timed_and_compared(kingpost, needs_peer, peer):
    needs_peer(peer)
    run = kingpost("bench", "matmul", "--against", peer, sizes="M=33 N=65 K=17")
    assert run.result(peer)["median_ns"] > 0
    assert run.result(peer)["route"]
    assert [comparison["baseline"] for comparison in run.document["comparisons"]] == [peer]
    assert run.status == 0


def test_a_task_is_unsupported_for_a_peer(kingpost, needs_peer, checkout):
    needs_peer("onnxruntime")
    run = kingpost("check", checkout / "examples/task/logsumexp.py", "--against", "onnxruntime")
    assert run.result("onnxruntime")["status"] == "unsupported"


def test_a_missing_peer_says_how_to_install_it(kingpost, binary, tmp_path):
    # With no home, every interpreter fails to start.
    run = kingpost(
        *("check", "relu", "--against", "torch"),
        binary=shutil.copy(binary, tmp_path / "kingpost"),
        environment={"PYTHONHOME": str(tmp_path)},
    )
    assert run.status == 2
    assert "make peers" in run.output


def test_pytorch_convolves_bytes_in_onednn(kingpost, needs_peer):
    needs_peer("torch")
    only = {"KINGPOST_ROUTES": "onednn"}
    # With one tap of one channel, no processor's sums can saturate.
    sizes = "C=1 M=8 size=6x6 kernel=1x1"
    run = kingpost("check", "conv_nhwc_i8", "--against", "torch", sizes=sizes, environment=only)
    run.assert_passed("torch")


def test_weights_that_inductor_froze_are_freed(checkout, monkeypatch, tmp_path):
    torch = pytest.importorskip("torch")
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    monkeypatch.syspath_prepend(checkout / "python")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    modules = importlib.import_module("torch._inductor.codecache").PyCodeCache
    weights = weakref.ref(
        modules.load_by_key_path(*modules.write(""), attrs={"frozen": torch.ones(3)}).frozen
    )
    gc.collect()
    assert weights() is not None
    importlib.import_module("kingpost_worker.peers.pytorch.peer").reset_inductor()
    gc.collect()
    assert weights() is None
