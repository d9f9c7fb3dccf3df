"""Solutions that only call PyTorch are told from those with kernels of their own."""

import ctypes
import importlib
import sys
from types import SimpleNamespace

import numpy as np
import pytest

torch = pytest.importorskip("torch")

PROBLEM = """
    import torch
    class Model(torch.nn.ReLU): pass
    get_inputs = lambda: [torch.randn(16, 64)]
"""
SOLUTION = """
    import torch
    torch.library.define("mine::relu", "(Tensor x) -> Tensor")
    torch.library.impl("mine::relu", "cpu", lambda x: {})
    class ModelNew(torch.nn.Module):
        def forward(self, x): return torch.ops.mine.relu(x)
"""


def copied(x, out=None):
    """Stands for any kernel that is given pointers."""
    out = torch.empty_like(x) if out is None else out
    ctypes.memmove(out.data_ptr(), x.contiguous().data_ptr(), x.nbytes)
    return out


def with_one_row_copied(x):
    y = x * 2
    copied(x[5], y[3])
    return y


@torch.library.custom_op("provenance::plain", mutates_args=())
def plain_operator(x: torch.Tensor) -> torch.Tensor:
    return x.relu()


@torch.library.custom_op("provenance::real", mutates_args=())
def real_operator(x: torch.Tensor) -> torch.Tensor:
    return copied(x)


WORKSPACE = torch.zeros(16, 64)
nn = torch.nn
ONLY_PYTORCH = {
    "operators": lambda x: (x @ x.T).softmax(-1)[::2].T,
    "the input": lambda x: x,
    "in place": lambda x: x.mul_(2).relu_(),
    "layers": nn.Sequential(nn.Linear(64, 8), nn.BatchNorm1d(8), nn.GELU(), nn.LSTM(8, 4)),
    "attention": nn.TransformerEncoderLayer(64, 4, 32, dropout=0).eval(),
    "constants": lambda x: x * torch.tensor(2.0) + torch.from_numpy(np.tri(16, 64)),
    "item": lambda x: x / x.max().item(),
    "filled by slices": lambda x: torch.add(x, 1, out=torch.empty(2, 16, 64)[1]),
    "sparse": lambda x: x.relu().to_sparse() @ x.T,
    "through NumPy and back": lambda x: torch.from_numpy(x.relu().numpy()[1:]),
    "torch.compile": torch.compile(lambda x: x.relu() + 1),
    "a custom operator of PyTorch's operators": plain_operator,
    "a discarded kernel": lambda x: (copied(x), x.relu())[1],
    "an overwritten kernel": lambda x: copied(x).copy_(x.relu()),
    "only a kernel's shape": lambda x: x + torch.zeros_like(copied(x)),
}
OWN = {
    "pointers": copied,
    "between operators": lambda x: copied(x + 1).relu().sum(0),
    "into zeros": lambda x: copied(x, torch.zeros_like(x)),
    "into a workspace": lambda x: copied(x, WORKSPACE) + 1,
    "by its storage": lambda x: torch.empty(0).set_(copied(x).untyped_storage()),
    "one row": with_one_row_copied,
    "one of the outputs": lambda x: (x + 1, copied(x)),
    "written beside": lambda x: (y := copied(x), y[0].zero_())[0],
    "NumPy": lambda x: torch.from_numpy(x.numpy().clip(0)),
    "a number": lambda x: x / float(x.numpy().std()),
    "a custom operator": real_operator,
}


@pytest.mark.parametrize("name", ONLY_PYTORCH | OWN)
def test_what_ran_decides(write, checkout, monkeypatch, name):
    monkeypatch.syspath_prepend(checkout / "python")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    provenance = importlib.import_module("kingpost_worker.kernelbench.provenance")
    case = SimpleNamespace(model_file=str(write("problem.py", PROBLEM)), seed=0, parameters={})
    with torch.no_grad():
        verdict = provenance.only_calls_pytorch((ONLY_PYTORCH | OWN)[name], case, "cpu")
    assert verdict is (name in ONLY_PYTORCH)


def test_such_a_solution_is_marked_and_scores_nothing_of_its_own(kingpost, write, tmp_path):
    """Both solutions define one operator, which a process can do only once."""
    bodies = {"1_plain": "x.relu()", "2_own": "torch.from_numpy(x.numpy().clip(0))"}
    for folder in ("problems", "solutions"):
        (tmp_path / folder).mkdir()
    for name, body in bodies.items():
        write(f"problems/{name}.py", PROBLEM)
        write(f"solutions/{name}.py", SOLUTION.format(body))
    run = kingpost(
        *("bench", tmp_path / "problems"),
        kernels=[tmp_path / "solutions"],
        environment={"KINGPOST_ROUTES": "eager", "TORCHDYNAMO_DISABLE": "1"},
    )
    run.assert_passed("solutions")
    assert [result["only_pytorch"] for result in run.results("solutions")] == [True, False]
    (score,) = (s for s in run.document["fast_p"] if s["implementation"] == "solutions")
    assert (score["shares"]["0"], score["own_shares"]["0"]) == (1, 0.5)
    rows = [
        line
        for line in run.output.splitlines()
        if line.startswith("passed") and "solutions" in line
    ]
    assert ["only PyTorch" in row for row in rows] == [True, False], run.output
