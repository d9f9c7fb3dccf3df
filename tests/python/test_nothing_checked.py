"""A run in which none of the user's code was checked does not exit with 0."""

import json

import pytest

DECLINES = "def kernel(x, **parameters): return NotImplemented"
ODD_ONLY = "def kernel(x): return x.clip(0) if x.size % 2 else NotImplemented"
TASK = "import numpy as np\nget_inputs = lambda: [np.ones(4, '{}')]\nforward = np.negative"
PROBLEM = """
    import torch
    class Model(torch.nn.ReLU): pass
    get_inputs = lambda: [torch.randn(8)]
"""


def assert_says_so(run, reason):
    words = " ".join(run.output.split())
    assert run.status == 2, run.output
    assert reason in words.partition("none of your code was checked")[2]


@pytest.mark.parametrize("command", [["check"], ["bench"], ["tune", "--sweep", "tile=1,2"]])
def test_a_kernel_that_declines_every_case(kingpost, write, command):
    kernel = write("declines.py", DECLINES)
    assert_says_so(kingpost(*command, "relu", sizes="M=1 N=2,3", kernels=[kernel]), "declined")


def test_one_checked_case_is_enough_but_a_baseline_is_not(kingpost, write):
    odd, declines = write("odd.py", ODD_ONLY), write("declines.py", DECLINES)
    assert kingpost("check", "relu", sizes="M=1 N=2,3", kernels=[odd]).status == 0
    run = kingpost("check", "relu", "--baseline", odd, sizes="M=1 N=3", kernels=[declines])
    assert_says_so(run, "declined")


def test_a_task_that_cannot_run(kingpost, write):
    kernel = write("negates.py", "def kernel(x): return -x")
    run = kingpost("check", write("complex.py", TASK.format("c8")), kernels=[kernel])
    assert_says_so(run, "complex64")


@pytest.mark.parametrize("command", ["check", "tune"])
def test_a_task_without_a_kernel(kingpost, write, command):
    assert_says_so(kingpost(command, write("task.py", TASK.format("f4"))), "task")


def test_shards_are_judged_together_when_they_are_merged(kingpost, write):
    kernel = write("odd.py", ODD_ONLY)
    for sizes, statuses, merged in [("N=2,3", [0, 2], 0), ("N=2,4", [2, 2], 2)]:
        runs = [
            kingpost("check", "relu", "--shard", shard, sizes=f"M=1 {sizes}", kernels=[kernel])
            for shard in ("1/2", "2/2")
        ]
        assert sorted(run.status for run in runs) == statuses
        files = [write(f"{i}.json", json.dumps(run.document)) for i, run in enumerate(runs)]
        assert kingpost("merge", *files).status == merged


def test_a_folder_with_no_solution_for_any_problem(kingpost, write, needs_peer, tmp_path):
    needs_peer("torch")
    (tmp_path / "solutions").mkdir()
    write("solutions/other.py", "")
    run = kingpost("check", write("problem.py", PROBLEM), kernels=[tmp_path / "solutions"])
    assert_says_so(run, "there is no solution")


@pytest.mark.parametrize(
    "text", [TASK.format("f4") + "\n1 / 0", TASK.format("f4") + " and (lambda x: 1 / 0)"]
)
def test_listing_a_task_that_fails(kingpost, write, text):
    run = kingpost("list", write("task.py", text))
    assert run.status == 2
    assert "ZeroDivisionError" in run.output


def test_listing_problems_of_which_one_fails_to_load(kingpost, write, needs_peer, tmp_path):
    needs_peer("torch")
    write("1_sound.py", PROBLEM)
    write("2_faulty.py", PROBLEM + "    undefined_name")
    run = kingpost("list", tmp_path)
    assert run.status == 2
    assert [case["case"] for case in run.document["cases"]] == ["1_sound"]
    assert "undefined_name" in run.document["invalid_cases"][0]["message"]
