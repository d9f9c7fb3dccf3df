"""The definitions of FlashInfer-Bench and SOL-ExecBench."""

import json

import pytest

pytest.importorskip("torch")

DEFINITION = {
    "name": "scaled",
    "axes": {
        "rows": {"type": "var"},
        "half": {"type": "const", "value": 16},
        "width": {"type": "expr", "expression": "2 * half"},
    },
    "inputs": {
        "x": {"shape": ["rows", "width"], "dtype": "float32"},
        "factor": {"shape": None, "dtype": "float32"},
    },
    "outputs": {"y": {"shape": ["rows", "width"], "dtype": "float32"}},
    "reference": "import torch\ndef run(x, factor):\n    return torch.tanh(x) * factor\n",
}


def workload(rows, x=None):
    inputs = {"x": x or {"type": "random"}, "factor": {"type": "scalar", "value": 2.5}}
    return {"axes": {"rows": rows}, "inputs": inputs}


def test_solutions_are_checked_and_scored(kingpost, write):
    folder = write("definition.json", json.dumps(DEFINITION)).parent
    write("workload.jsonl", json.dumps(workload(64)))
    right = write("right.py", "def run(x, factor, y): y.copy_(factor * x.tanh())")
    wrong = write("wrong.py", "def run(x, factor): return x.tanh()")
    checked = kingpost("check", folder, "--no-kingpost", kernels=[wrong])
    assert checked.result(wrong)["status"] == "incorrect_numerical"
    run = kingpost("bench", folder, kernels=[right], environment={"KINGPOST_ROUTES": "eager"})
    for implementation in ("kingpost", right):
        result = run.result(implementation)
        assert (result["case"], result["status"]) == ("scaled/rows=64", "passed")
        assert 0 < result["sol_score"] <= 1


def test_two_trees_are_matched_and_missing_data_is_named(kingpost, write, tmp_path):
    stored = {"type": "safetensors", "path": "./blob/x.safetensors", "tensor_key": "x"}
    lines = [
        {"definition": "scaled", "workload": each} for each in (workload(2), workload(3, stored))
    ]
    for tree in ("definitions/op", "workloads/op"):
        (tmp_path / tree).mkdir(parents=True)
    write("definitions/op/scaled.json", json.dumps(DEFINITION))
    workloads = write("workloads/op/scaled.jsonl", "\n".join(map(json.dumps, lines)))
    run = kingpost("list", workloads)
    assert [each["case"] for each in run.document["cases"]] == ["scaled/rows=2", "scaled/rows=3"]
    assert "x:f32[2,32]" in run.output
    assert "blob/x.safetensors" in run.output


def test_a_reference_that_needs_a_missing_package_is_unsupported(kingpost, write):
    needy = DEFINITION | {"reference": "import no_such_package\n" + DEFINITION["reference"]}
    folder = write("definition.json", json.dumps(needy)).parent
    write("workload.jsonl", json.dumps(workload(2)))
    run = kingpost("list", folder)
    assert run.status == 0 and "needs the Python package no_such_package" in run.output
