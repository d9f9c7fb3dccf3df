"""Kernels that are built with -fsanitize."""

import shutil
import subprocess

import pytest

RELU = """
    #include <kingpost/kernel.h>
    int kingpost_kernel(KingpostCall* call) {{
      const float* x = (const float*)call->inputs[0].data;
      float* y = (float*)call->outputs[0].data;
      const int n = (int)kingpost_elements(call->outputs);
      volatile float stray = {stray};
      for (int i = 0; i < n; ++i) y[i] = x[i] > 0 ? x[i] : 0;
      return KINGPOST_OK;
    }}
"""
STRAYS = {"past.c": "x[n]", "before.cpp": "x[-1]", "output.c": "y[n + 100]"}


def compiler_with_sanitizers(name):
    """Skips the test unless it is installed, with its runtimes."""
    command = [name, "-fsanitize=address,undefined", "-x", "c", "-", "-o", "/dev/null"]
    source = b"int main() {}"
    if not shutil.which(name) or subprocess.run(command, input=source, check=False).returncode:
        pytest.skip(f"{name} with its sanitizers is not installed")
    return {"CC": name, "CXX": name}


@pytest.mark.parametrize("compiler", ["cc", "clang-14"])
def test_a_stray_read_gives_the_sanitizers_report(kingpost, write, compiler):
    strays = {**STRAYS, "honest.cpp": "x[n - 1]", "overflow.c": "n + 0x7fffffff"}
    run = kingpost(
        *("check", "relu", "--kernel-flags=-fsanitize=address,undefined"),
        sizes="M=1 N=33,1024",
        kernels=[write(name, RELU.format(stray=stray)) for name, stray in strays.items()],
        environment=compiler_with_sanitizers(compiler),
    )
    run.assert_passed("honest.cpp")
    for name in STRAYS:
        for result in run.results(name):
            assert result["status"] == "runtime_error", result
            for words in ("ERROR: AddressSanitizer", "READ of size 4", "kingpost_kernel"):
                assert words in result["message"]
    assert "overflow.c:7" in run.results("overflow.c")[0]["message"]
    assert "signed integer overflow" in run.results("overflow.c")[0]["message"]


def test_a_read_past_a_constant_is_reported(kingpost, write):
    source = """
        #include <kingpost/kernel.h>
        int kingpost_kernel(KingpostCall* call) {
          return ((const int*)call->inputs[1].data)[kingpost_elements(&call->inputs[1])];
        }
    """
    kernel = write("weights.c", source)
    run = kingpost(
        *("check", "matmul", "--kernel-flags=-fsanitize=address"),
        sizes="M=1 N=3,512 K=256 constant_b=true",
        kernels=[kernel],
        environment=compiler_with_sanitizers("cc"),
    )
    assert ["AddressSanitizer" in result["message"] for result in run.results(kernel)] == [True] * 2


@pytest.mark.parametrize("sanitizer", ["address", "undefined"])
def test_a_sanitized_kernel_can_be_timed(kingpost, write, sanitizer):
    kernel = write("honest.c", RELU.format(stray=0))
    run = kingpost(
        *("bench", "relu", f"--kernel-flags=-fsanitize={sanitizer}"),
        sizes="M=3 N=33",
        kernels=[kernel],
        environment=compiler_with_sanitizers("cc"),
    )
    run.assert_passed(kernel)


def test_openmp_is_a_race_only_if_it_has_one(kingpost, write):
    loop = RELU.replace("      for (", "#pragma omp parallel for num_threads(2) {pragma}\n for (")
    racy = loop.replace("y[i] = x[i] > 0 ? x[i] : 0;", "y[i] = (stray = x[i]) > 0 ? x[i] : 0;")
    kernels = [
        write("static.c", loop.format(stray=0, pragma="")),
        write("dynamic.cpp", loop.format(stray=0, pragma="schedule(dynamic)")),
        write("racy.c", racy.format(stray=0, pragma="")),
    ]
    flags = ("check", "relu", "--sanitize", "thread")
    environment = compiler_with_sanitizers("cc") | {"CXX": "c++"}
    run = kingpost(*flags, sizes="M=1 N=1024", kernels=kernels, environment=environment)
    if "unexpected memory mapping" in run.output:
        pytest.skip("ThreadSanitizer cannot start with this system's random addresses")
    run.assert_passed("static.c")
    run.assert_passed("dynamic.cpp")
    assert "data race" in run.result("racy.c")["message"]
