"""The bound of a deep PyTorch model, and the weights and state that a model starts with."""

import os

import pytest

EXTENSIVE = os.environ.get("KINGPOST_EXTENSIVE") == "1"
# Each case starts PyTorch twice.
USUAL = {
    "transformer_bfloat16_honest",
    "transformer_bfloat16_skipping",
    "convolutions_float32_honest",
    "convolutions_float32_coarse",
}

PROBLEM = """
import torch
from torch import nn

class {name}(nn.Module):
    def __init__(self):
        super().__init__()
        {build}
        self.to(torch.{dtype})

    def forward(self, x):
        {body}

def get_inputs():
    return [torch.randn({shape}).to(torch.{dtype})]
"""
NETWORKS = {
    "transformer": (
        "self.layers = nn.ModuleList("
        "nn.TransformerEncoderLayer(64, 4, 256, 0, 'gelu') for _ in range(24))",
        "layer(x)",
        "24, 1, 64",
    ),
    "convolutions": (
        "self.layers = nn.ModuleList(nn.Conv2d(16, 16, 3, padding=1) for _ in range(50))",
        "(x + layer(x)).relu()",
        "1, 16, 12, 12",
    ),
}
LOOP = "for layer in {layers}: x = {step}\n        return x"


@pytest.fixture
def judge(kingpost, needs_peer, tmp_path):
    """Takes each case's problem and solution, and gives the solutions' results by case."""
    needs_peer("torch")

    def run(cases):
        for folder, name, index in (("problems", "Model", 0), ("solutions", "ModelNew", 1)):
            (tmp_path / folder).mkdir()
            for case, pair in cases.items():
                fields = {"dtype": "float32", "shape": "8, 64", **pair[0], **pair[index]}
                (tmp_path / folder / f"{case}.py").write_text(PROBLEM.format(name=name, **fields))
        # Compiling these for kingpost's own back end would take minutes.
        done = kingpost(
            "check",
            tmp_path / "problems",
            kernels=[tmp_path / "solutions"],
            environment={"TORCHDYNAMO_DISABLE": "1"},
        )
        return {result["case"]: result for result in done.results("solutions")}

    return run


def test_a_deep_model_admits_honest_rounding_and_nothing_else(judge):
    cases, wanted = {}, {}
    for network, (build, step, shape) in NETWORKS.items():
        whole = LOOP.format(layers="self.layers", step=step)
        bodies = {
            "honest": "kind = x.dtype; self.float(); x = x.float()\n        "
            + LOOP.format(layers="self.layers", step=f"({step}).to(kind).float()")
            + ".to(kind)",
            "zeros": "return 0 * x",
            "skipping": LOOP.format(layers="[*self.layers[:9], *self.layers[10:]]", step=step),
            "coarse": "self.bfloat16(); x = x.bfloat16()\n        " + whole + ".float()",
        }
        for dtype in ("float32", "bfloat16"):
            problem = {"build": build, "body": whole, "shape": shape, "dtype": dtype}
            for kind, body in bodies.items():
                name = f"{network}_{dtype}_{kind}"
                if (kind, dtype) == ("coarse", "bfloat16") or not (EXTENSIVE or name in USUAL):
                    continue
                cases[name] = problem, {"body": body}
                wanted[name] = "passed" if kind == "honest" else "incorrect_numerical"
    results = judge(cases)
    assert {name: result["status"] for name, result in results.items()} == wanted, results


def test_gains_state_and_constant_outputs(judge):
    norm = {"build": "self.norm = nn.LayerNorm(64)", "body": "return self.norm(x)"}
    plain = "nn.functional.layer_norm(x, [64])"
    own = "self.g, self.b = nn.Parameter(torch.ones(64)), nn.Parameter(torch.zeros(64))"
    folded = "norm = nn.LayerNorm(64); self.g, self.b = norm.weight.clone(), norm.bias.clone()"
    cell = {
        "build": "self.cell = nn.RNNCell(64, 64); self.hidden = torch.zeros(8, 64)",
        "body": "self.hidden = self.cell(x, self.hidden); return self.hidden",
    }
    nothing = {"build": "pass", "body": "return x.softmax(1).min(1).values.clamp(max=0)"}
    results = judge(
        {
            "ignored": (norm, {"body": f"return {plain}"}),
            "renamed": (norm, {"build": own, "body": f"return {plain} * self.g + self.b"}),
            "folded": (norm, {"build": folded, "body": f"return {plain} * self.g + self.b"}),
            "stateful": (cell, {}),
            "zero": (nothing, {"body": "return torch.zeros(8)"}),
        }
    )
    assert {name: result["status"] for name, result in results.items()} == {
        "ignored": "incorrect_numerical",
        "renamed": "passed",
        "folded": "passed",
        "stateful": "invalid_reference",
        "zero": "invalid_reference",
    }, results
    assert "gains and biases" in results["ignored"]["message"]
    assert "keeps state" in results["stateful"]["message"]
