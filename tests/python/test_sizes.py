"""--set and --fit on problem and task files."""

import pytest

PROBLEM = """
import torch

class Model(torch.nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.layer = torch.nn.Linear(inputs, outputs)

    def forward(self, x):
        return self.layer(x).view(batch_size, *shape) + x.view(batch_size, *shape)

batch_size = 1024
inputs = outputs = 4096
shape = (2, inputs // 2)
heads = 8

def get_inputs():
    return [torch.rand(batch_size, inputs)]

def get_init_inputs():
    return [inputs, outputs]
"""
TASK = """
import numpy as np

ROWS, COLUMNS = 1 << 20, 1 << 20
SCALE = 2.0
FLOPS = ROWS * COLUMNS

def get_inputs():
    return [np.random.rand(ROWS, COLUMNS).astype(np.float32)]

def forward(x):
    return x * SCALE
"""


@pytest.fixture
def problem(write, needs_peer):
    needs_peer("torch")
    return write("1_Residual.py", PROBLEM)


def test_set_reaches_the_problem_and_its_solution(kingpost, problem, tmp_path):
    solutions = tmp_path / "solutions"
    solutions.mkdir()
    (solutions / problem.name).write_text(PROBLEM.replace("class Model", "class ModelNew"))
    run = kingpost("check", problem, sizes="batch_size=3,5 inputs=8 outputs=8", kernels=[solutions])
    run.assert_passed("kingpost")
    run.assert_passed("solutions")
    assert [(r["case"], r["flops"]) for r in run.results("kingpost")] == [
        (f"1_Residual/batch_size={rows},inputs=8,outputs=8", 2 * rows * 8 * 8) for rows in (3, 5)
    ]


def test_an_unknown_name_is_refused_with_those_that_there_are(kingpost, problem):
    run = kingpost("list", problem, sizes="batch=3")
    assert run.status == 2
    assert "--set batch" in run.output and "batch_size, heads, inputs" in run.output


def test_list_counts_the_weights(kingpost, problem):
    (case,) = kingpost("list", problem).document["cases"]
    assert case["memory_bytes"] == 4 * (2 * 1024 * 4096 + 4097 * 4096)


@pytest.mark.parametrize(
    ("sizes", "wanted"),
    [
        ("", {"batch_size": 128, "inputs": 512, "outputs": 512}),
        ("batch_size=1024", {"batch_size": 1024, "inputs": 128, "outputs": 128}),
    ],
)
def test_fit_halves_in_turn_and_keeps_what_must_match(kingpost, problem, sizes, wanted):
    (case,) = kingpost("list", problem, "--fit", "--max-gflop", "0.1", sizes=sizes).document[
        "cases"
    ]
    assert case["parameters"] == wanted


def test_max_gflop_also_shrinks_what_only_moves_data(kingpost, write, needs_peer):
    needs_peer("torch")
    text = "import torch\nclass Model(torch.nn.ReLU): pass\nn = 1 << 30\n"
    relu = write("relu.py", text + "get_inputs = lambda: [torch.rand(n)]")
    (case,) = kingpost("list", relu, "--fit", "--max-gflop", "1").document["cases"]
    assert case["parameters"] == {"n": 1 << 22}


def test_what_cannot_shrink_enough_stays_with_a_warning(kingpost, problem):
    run = kingpost("list", problem, "--fit", "--max-gflop", "0.01", sizes="inputs=4096")
    assert run.status == 0 and "--fit can shrink it only to 0.0336 GFLOP" in run.output


def test_a_task_is_set_and_fitted(kingpost, write):
    task, kernel = write("task.py", TASK), write("k.py", "def kernel(x, SCALE): return x * SCALE")
    run = kingpost(
        "check", task, "--fit", "--max-gflop", "1e-5", sizes="SCALE=0.5", kernels=[kernel]
    )
    result = run.result(kernel)
    assert (result["case"], result["status"]) == ("task/SCALE=0.5", "passed"), run.output
    assert result["flops"] == 64 * 128


def test_results_of_other_sizes_are_not_compared(kingpost, write):
    task, kernel = write("task.py", TASK), write("k.py", "def kernel(x): return x * 2")
    first, second = (
        kingpost("check", task, "--fit", "--max-gflop", most, kernels=[kernel]).result(kernel)
        for most in ("1e-5", "1e-6")
    )
    assert first["case"] == second["case"] and first["workload"] != second["workload"]


def test_a_model_that_cannot_be_downloaded_is_unsupported(kingpost, write, needs_peer):
    needs_peer("torch")
    pytest.importorskip("transformers")
    absent = "import transformers\ntransformers.AutoConfig.from_pretrained('kingpost/absent')\n"
    run = kingpost("list", write("p.py", absent + PROBLEM), environment={"HF_HUB_OFFLINE": "1"})
    assert run.document["cases"][0]["status"] == "unsupported"
    assert "Hugging Face" in run.output and "Traceback" not in run.output
