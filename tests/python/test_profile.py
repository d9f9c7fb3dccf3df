"""`kingpost profile`, and what it writes."""

import json
import shutil
import subprocess

import pytest

MLP = "batch=48 widths=256x512x512x512x64"
HOT = """
#include <kingpost/kernel.h>
int kingpost_kernel(KingpostCall* call) {
  const float* x = call->inputs[0].data;
  float* y = call->outputs[0].data;
  const int64_t count = kingpost_elements(call->outputs);
  float noise = 0;
  for (int64_t i = 0; i < 20 * count; ++i) noise = noise / 3 + x[i % count];
  for (int64_t i = 0; i < count; ++i) y[i] = x[i] > 0 ? x[i] : 0 * noise;
  return KINGPOST_OK;
}
"""


@pytest.fixture(scope="module")
def profiled(kingpost, tmp_path_factory):
    folder = tmp_path_factory.mktemp("profile")
    flags = [f"--{name}={folder / name}" for name in ("trace", "html", "emit-suite")]
    run = kingpost("profile", "mlp", "--budget=0.2", *flags, sizes=MLP)
    assert run.status == 0, run.output
    return run.document, folder


def test_the_steps_have_the_cost_of_the_whole_and_repeats_are_grouped(kingpost, profiled):
    document, _ = profiled
    (listed,) = kingpost("list", "mlp", sizes=MLP).document["cases"]
    assert sum(step["flops"] for step in document["steps"]) == listed["flops"]
    assert sorted(group["runs"] for group in document["groups"]) == [1, 1, 2]
    spare = [group["spare_ns"] for group in document["groups"]]
    assert spare == sorted(spare, reverse=True)
    assert all(step["roofline_fraction"] > 0 for step in document["steps"])


def test_the_trace_has_each_step_within_the_call(profiled):
    document, folder = profiled
    events = json.loads((folder / "trace").read_text())["traceEvents"]
    call, *steps = [event for event in events if event["ph"] == "X"]
    assert [step["name"] for step in steps] == [step["name"] for step in document["steps"]]
    ends = [step["ts"] + step["dur"] for step in steps]
    assert all(end <= start for end, start in zip(ends, [s["ts"] for s in steps[1:]], strict=False))
    assert ends[-1] <= call["dur"]


def test_the_emitted_suite_has_each_distinct_step_and_passes(kingpost, profiled):
    document, folder = profiled
    run = kingpost("check", folder / "emit-suite")
    run.assert_passed("kingpost")
    flops = [r["flops"] * int(r["labels"]["runs"]) for r in run.results("kingpost")]
    assert sorted(flops) == sorted(group["flops"] for group in document["groups"])


@pytest.mark.parametrize("flag", ["--trace", "--html", "--emit-suite"])
def test_an_output_replaces_only_its_own_kind(kingpost, profiled, write, flag):
    notes = write("notes.txt", "mine")
    assert kingpost("profile", "relu", flag, notes).status == 2
    assert notes.read_text() == "mine"
    earlier = shutil.copy(profiled[1] / flag[2:], notes.parent)
    assert kingpost("profile", "relu", "--budget=0.01", flag, earlier).status == 0


def test_a_kernel_shows_its_hot_line_and_the_loop_that_is_not_vectorised(kingpost, write):
    run = kingpost("profile", "relu", "--budget=0.3", sizes="M=9 N=99", kernels=[write("k.c", HOT)])
    (case,) = run.document["cases"]
    assert [remark["line"] for remark in case["remarks"]][:1] == [8]
    if case["note"]:
        pytest.skip(case["note"])
    assert case["lines"][0]["line"] == 8 and "noise / 3" in case["lines"][0]["text"]
    assert case["functions"][0]["text"] == "kingpost_kernel"
    assert any("div" in each["text"] for each in case["instructions"])


def test_a_python_kernel_shows_its_hot_line(kingpost, write):
    source = "import time\ndef kernel(x):\n    time.sleep(0.005)\n    return x.clip(0)\n"
    run = kingpost("profile", "relu", "--budget=0.1", sizes="M=1", kernels=[write("k.py", source)])
    assert run.document["cases"][0]["lines"][0]["text"] == "time.sleep(0.005)"


def test_in_process_the_kernel_runs_in_the_command_itself(binary, write):
    source = HOT.replace("float noise", 'printf("in %d\\n", getpid()); float noise')
    kernel = write("k.c", "#include <stdio.h>\n#include <unistd.h>\n" + source)
    command = [binary, "profile", "relu", "--set=M=1", "--kernel", kernel, "--in-process"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.read() == f"in {process.pid}\n"
    assert process.returncode == 0
