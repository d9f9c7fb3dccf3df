"""What helps to write a kernel: crashes, prints, macros, baselines and a result's own fields."""

import shlex
import subprocess

import pytest

RELU = """#include <kingpost/kernel.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>
static __attribute__((noinline)) void fill(const float* x, float* y, int64_t count) {
  for (int64_t i = 0; i < count; ++i) y[i] = x[i] > 0 ? x[i] : 0;
  EXTRA;
}
int kingpost_kernel(KingpostCall* call) {
  fill(call->inputs[0].data, call->outputs[0].data, kingpost_elements(call->outputs));
  return KINGPOST_OK;
}
"""
SIZES = "M=4 N=256"


@pytest.fixture
def relu(write):
    return lambda extra, name="mine.c": write(name, RELU.replace("EXTRA", extra))


def test_a_crash_names_its_tensor_and_its_lines(kingpost, relu):
    kernel = relu("mprotect((void*)(x + count), 4096, PROT_NONE); y[0] = x[count + 3]")
    message = kingpost("check", "relu", sizes="M=256 N=256", kernels=[kernel]).result(kernel)[
        "message"
    ]
    assert "is 12 bytes past the end of input x" in message
    assert f"at {kernel}:7" in message and f"in kingpost_kernel at {kernel}:10" in message


def test_the_address_sanitizer_names_the_tensor_too(kingpost, relu):
    kernel = relu("y[0] += x[count + 3]")
    run = kingpost("check", "relu", "--sanitize", "address", sizes=SIZES, kernels=[kernel])
    assert "is 12 bytes past the end of input x" in run.result(kernel)["message"]


def test_what_a_kernel_prints_is_shown(kingpost, relu):
    kernel = relu('printf("%d elements", (int)count)')
    run = kingpost("check", "relu", sizes=SIZES, kernels=[kernel])
    assert run.result(kernel)["printed"] == "1024 elements"
    assert "\n  1024 elements" in run.output


def test_a_failure_has_its_fields_and_its_command(kingpost, relu):
    kernel = relu("y[259] = -2")
    run = kingpost("check", "relu", "--no-kingpost", sizes=SIZES, kernels=[kernel])
    (result,) = run.document["results"]
    wanted = {"count": 1, "index": [1, 3], "got": -2, "pattern": "one element", "variation": ""}
    assert wanted.items() <= result["failure"].items()
    again = subprocess.run(shlex.split(result["reproduce"]), capture_output=True, text=True)
    assert again.returncode == 1 and "got -2" in again.stdout


def test_a_failure_names_its_variation(kingpost, relu):
    kernel = relu("for (int64_t i = 0; i < count; ++i) y[i] = y[i] > 50 ? 50 : y[i]")
    failure = kingpost("check", "relu", sizes=SIZES, kernels=[kernel]).result(kernel)["failure"]
    assert "larger" in failure["variation"] and failure["got"] == 50


def test_the_speedup_is_read_from_the_kernels_side(kingpost, relu):
    kernel = relu("usleep(2000)")
    run = kingpost("bench", "relu", "--no-history", sizes=SIZES, kernels=[kernel])
    mine, (ours,) = run.result(kernel), run.document["comparisons"]
    assert mine["over"] == "kingpost" and mine["speedup"] == pytest.approx(1 / ours["speedup"])
    assert mine["verdict"] == {"faster": "slower", "ambiguous": "ambiguous"}[ours["verdict"]]


def test_a_macro_is_swept_and_its_winner_is_compiled_again(kingpost, relu, tmp_path):
    kernel, winners = relu("if (WAIT) usleep(WAIT)"), tmp_path / "winners.txt"
    flags = ["--tuning", winners, "--sweep=WAIT=3000,0"]
    assert kingpost("tune", "relu", *flags, sizes=SIZES, kernels=[kernel]).status == 0
    assert "WAIT=0" in winners.read_text()
    result = kingpost("check", "relu", *flags[:2], sizes=SIZES, kernels=[kernel]).result(kernel)
    assert result["status"] == "passed" and result["tuned"]


def test_a_name_that_the_kernel_never_reads_is_not_swept(kingpost, relu, write):
    for kernel in (relu(""), write("mine.py", "def kernel(x, tile=1): return x.clip(0)")):
        run = kingpost("tune", "relu", "--sweep=TILE=1,2", sizes=SIZES, kernels=[kernel])
        assert run.status != 0 and "never reads it" in run.output


def test_the_baseline_may_be_a_commit_with_its_own_headers(kingpost, relu, write, tmp_path):
    kernel = relu('\n#include "extra.h"\n')
    write("extra.h", 'puts("old");')
    git = ["git", "-C", tmp_path, "-c", "user.name=t", "-c", "user.email=t@example.com"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "First"]):
        subprocess.run([*git, *words], check=True)
    write("extra.h", 'puts("new");')
    run = kingpost("check", "relu", "--baseline=HEAD", sizes=SIZES, kernels=[kernel])
    assert [run.result(name)["printed"] for name in ("mine.c", "mine.c@HEAD")] == ["new\n", "old\n"]
    run = kingpost("check", "relu", "--baseline=nowhere", sizes=SIZES, kernels=[kernel])
    assert run.status == 2 and "neither a file nor a commit" in run.output


def test_history_lists_the_latest_runs(kingpost, tmp_path):
    history = f"--history={tmp_path / 'runs.db'}"
    for suite in ("relu", "silu", "relu"):
        kingpost("bench", suite, history, sizes=SIZES)
    assert [r["number"] for r in kingpost("history", history, "--last=2").document["runs"]] == [
        3,
        2,
    ]
    (run,) = kingpost("history", history, "--filter=silu*").document["runs"]
    assert run["results"][0]["median_ns"] > 0
