"""MXFP4 from the command line: selecting problems, large cases, and users' kernels."""

import json

import pytest

KERNEL = """
    import numpy as np

    CODES = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6], np.float32)
    calls = 0

    def expand(codes, scales):
        values = CODES[np.stack([codes & 15, codes >> 4], -1)].reshape(*scales.shape, 32)
        return np.ldexp(values, scales[..., None].astype(np.int32) - 127).reshape(len(codes), -1)

    def kernel(a, a_scales, b, b_scales):
        global calls
        calls += 1
        y = expand(a, a_scales) @ expand(b, b_scales).T
        {fault}
        return y
"""
# For K = 32 and N = 4096. After its first call it gets one element wrong.
LARGE_KERNEL = """
    #include <kingpost/kernel.h>
    #include <math.h>

    static void expand(const DLTensor* operand, int64_t row, float* values) {
      static const float magnitudes[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
      const uint8_t* codes = (const uint8_t*)operand[0].data + 16 * row;
      const float scale = ldexpf(1, ((const uint8_t*)operand[1].data)[row] - 127);
      for (int k = 0; k < 32; ++k) {
        const int code = codes[k / 2] >> k % 2 * 4;
        values[k] = (code & 8 ? -scale : scale) * magnitudes[code & 7];
      }
    }

    int kingpost_kernel(KingpostCall* call) {
      enum { columns = 4096 };
      static float b[32][columns];
      static int calls;
      float line[32];
      for (int j = 0; j < columns; ++j) {
        expand(&call->inputs[2], j, line);
        for (int k = 0; k < 32; ++k) b[k][j] = line[k];
      }
      float* y = call->outputs[0].data;
      for (int64_t i = 0; i < call->inputs[0].shape[0]; ++i) {
        expand(&call->inputs[0], i, line);
        for (int j = 0; j < columns; ++j) {
          float sum = 0;
    #pragma GCC unroll 32
          for (int k = 0; k < 32; ++k) sum += line[k] * b[k][j];
          y[i * columns + j] = sum;
        }
      }
      if (++calls > 1) y[12345 * columns + 678] += 1;
      return KINGPOST_OK;
    }
"""


def problem(name, size, tag, machines, dtype="mxfp4"):
    sizes = {"M": size, "N": size, "K": 64, "tA": "N", "tB": "T", "dtype": dtype}
    return {"name": name, "kernelType": "gemm", "tag": tag, "machines": machines, "problem": sizes}


@pytest.fixture
def problems(write):
    listed = [
        problem("large", 100, "wave", ["mi325", "mi355"]),
        problem("small", 10, "wave", ["mi355"], dtype="f16"),
        problem("other", 20, "torch", ["mi300x"]),
    ]
    return write("problems.json", json.dumps(listed))


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        ("", "small other large"),
        ("--tag wave", "small large"),
        ("--tag wave --tag torch --machine mi325 --machine mi300x", "other large"),
        ("--max-gflop 0.001", "small other"),
        ("--max-gflop 0.00128 --machine mi355", "small large"),
    ],
)
def test_problems_are_selected_and_run_smallest_first(kingpost, problems, flags, names):
    run = kingpost("check", problems, *flags.split())
    run.assert_passed("kingpost")
    assert [result["case"] for result in run.results("kingpost")] == names.split()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--tag wav", "they have torch, wave"),
        ("--machine mi3", "they have mi300x, mi325, mi355"),
        ("--max-gflop 0", "the smallest has 1.28e-05 GFLOP"),
        ("--max-gflop lots", "takes a number"),
    ],
)
def test_an_empty_selection_says_why(kingpost, problems, flags, cause):
    run = kingpost("list", problems, *flags.split())
    assert run.status == 2
    assert cause in run.output


def test_the_built_in_suite_has_35_cases_up_to_100_gflop(kingpost):
    flops = [case["flops"] for case in kingpost("list", "mxfp4").document["cases"]]
    assert (len(flops), round(sum(flops) / 1e12)) == (130, 813)
    assert flops == sorted(flops)
    assert len(kingpost("list", "mxfp4", "--max-gflop", "100").document["cases"]) == 35


def test_a_users_kernel_gets_codes_and_scales_and_is_guarded(kingpost, write):
    faults = {
        "honest.py": "pass",
        "wrong_later.py": "y[5, 7] += 9 * (calls > 1)",
        "changes_a_scale.py": "b_scales[0, 0] += 1",
    }
    kernels = [write(name, KERNEL.format(fault=fault)) for name, fault in faults.items()]
    run = kingpost("bench", "matmul_mxfp4", sizes="M=33 N=20 K=96 dist=student_t", kernels=kernels)
    statuses = [run.result(name)["status"] for name in ["kingpost", *faults]]
    assert statuses == ["passed", "passed", "incorrect_numerical", "policy_violation"]
    assert "int8_ops" in run.document["ceilings"]


def test_a_case_too_large_to_copy_is_run_in_place_and_projected(kingpost, write):
    kernel = write("wrong_later.c", LARGE_KERNEL)
    run = kingpost("check", "matmul_mxfp4", sizes="M=50000 N=4096 K=32 dtype=f32", kernels=[kernel])
    ours, theirs = run.result("kingpost"), run.result(kernel)
    assert (ours["status"], theirs["status"]) == ("passed", "incorrect_numerical"), run.output
    assert "projections" in ours["check_method"]
    assert "[12345,678]" in theirs["message"]
