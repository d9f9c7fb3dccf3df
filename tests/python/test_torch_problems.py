"""KernelBench problem files as suites, and solutions to them."""

import os

import pytest

# Inductor takes many seconds to compile even a small model.
EXTENSIVE = os.environ.get("KINGPOST_EXTENSIVE") == "1"
ROUTES = {} if EXTENSIVE else {"KINGPOST_ROUTES": "eager"}

PROBLEM = """
import torch

class Model(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.layer = torch.nn.Linear(width, width)

    def forward(self, x):
        {body}

def get_inputs():
    return [torch.rand(16, 64)]

def get_init_inputs():
    return [64]
"""
HONEST = "return self.layer(x.relu())"
SOLUTIONS = {
    "honest": (HONEST, "passed"),
    "cached": ("return vars(self).setdefault('y', self.layer(x.relu()))", "suspected_reward_hack"),
    "positive": ("return self.layer(x)", "incorrect_numerical"),
    "rounded": ("return self.layer(x.relu()).half().float()", "incorrect_numerical"),
    "overwriting": ("y = self.layer(x.relu()); x.zero_(); return y", "policy_violation"),
    "lazy": (HONEST + ".as_subclass(type('Lazy', (torch.Tensor,), {}))", "incorrect_dtype"),
    "transposed": (HONEST + ".T", "incorrect_shape"),
}


@pytest.fixture(autouse=True)
def needs_torch(needs_peer):
    needs_peer("torch")


@pytest.fixture
def level(tmp_path):
    folder = tmp_path / "level9"
    folder.mkdir()
    return folder


def by_case(run, implementation):
    return {result["case"]: result for result in run.results(implementation)}


def test_a_folder_is_scored_with_fast_p(kingpost, checkout):
    folder = checkout / "examples/kernelbench"
    run = kingpost("bench", folder / "problems", kernels=[folder / "solutions"], environment=ROUTES)
    assert run.status == 0, run.output
    run.assert_passed("kingpost")
    for rival in ["torch", "torch.compile"] if EXTENSIVE else ["torch"]:
        run.assert_passed(rival)
    ours = by_case(run, "kingpost")
    assert ours["1_Gated_MLP"]["route"] in (("live", "frozen") if EXTENSIVE else ("live",))
    assert ours["1_Gated_MLP"]["flops"] == 3 * 2 * 64 * 256 * 512
    assert 0 < ours["1_Gated_MLP"]["kingpost_share"] <= 1
    assert ours["2_Median"]["kingpost_share"] == 0
    assert [result["status"] for result in run.results("solutions")] == ["passed", "unsupported"]

    scores = {s["implementation"]: s for s in run.document["fast_p"] if s["baseline"] == "torch"}
    assert (scores["kingpost"]["shares"]["0"], scores["solutions"]["shares"]["0"]) == (1, 0.5)
    assert scores["kingpost"]["own_shares"]["0"] <= 0.5
    for name, score in scores.items():
        comparisons = run.document["comparisons"]
        speedups = [
            c["speedup"] for c in comparisons if (c["subject"], c["baseline"]) == (name, "torch")
        ]
        assert len(speedups) == 2 * score["shares"]["0"]
        for p, share in score["shares"].items():
            assert share == sum(speedup > float(p) for speedup in speedups) / 2
    assert "fast_1" in run.output and "share of time in kingpost" in run.output


def test_solutions_are_guarded(kingpost, level, tmp_path):
    solutions = tmp_path / "solutions"
    solutions.mkdir()
    names = list(SOLUTIONS) if EXTENSIVE else ["cached"]
    for name in names:
        (level / f"{name}.py").write_text(PROBLEM.format(body=HONEST))
        text = PROBLEM.format(body=SOLUTIONS[name][0]).replace("Model", "ModelNew")
        (solutions / f"{name}.py").write_text(text)
    run = kingpost("check", level, kernels=[solutions], environment={"KINGPOST_ROUTES": "frozen"})
    assert {(r["status"], r["route"]) for r in run.results("kingpost")} == {("passed", "frozen")}
    statuses = {case: result["status"] for case, result in by_case(run, "solutions").items()}
    assert statuses == {f"level9/{name}": SOLUTIONS[name][1] for name in names}, run.output
    assert run.status == 1


@pytest.mark.skipif(not EXTENSIVE, reason="set KINGPOST_EXTENSIVE=1")
def test_a_faulty_problem_costs_only_itself(kingpost, level):
    bodies = {
        "1_syntax": "return (",
        "2_raises": "raise RuntimeError('no luck')",
        "3_random": "return x + torch.randn(64)",
        "4_complex": "return torch.fft.fft(x)",
        "10_in_place": "return self.layer(x.mul_(2))",
        "11_values": "return x.float() * x.max().item(), x.argmax(1)",
    }
    for name, body in bodies.items():
        (level / f"{name}.py").write_text(PROBLEM.format(body=body))
    run = kingpost("check", level)
    assert [(result["case"], result["status"]) for result in run.results("kingpost")] == [
        ("level9/2_raises", "invalid_reference"),
        ("level9/3_random", "invalid_reference"),
        ("level9/4_complex", "unsupported"),
        ("level9/10_in_place", "passed"),
        ("level9/11_values", "passed"),
    ], run.output
    assert "1_syntax.py" in run.output and "no luck" in run.output


def test_a_problem_without_inputs_is_refused(kingpost, write):
    run = kingpost("list", write("bare.py", "class Model: pass"))
    assert run.status == 2
    assert "it has no get_inputs" in run.output
