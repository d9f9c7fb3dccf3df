"""What a user's kernel receives, and what the user is told when it is wrong."""

import shutil
import subprocess

import numpy as np
import pytest

SIZES = "M=5 N=33"
RELU = """
    #include <kingpost/kernel.h>
    #include "floor.h"
    int kingpost_kernel(KingpostCall* call) {
      const float* x = call->inputs[0].data;
      float* y = call->outputs[0].data;
      for (int i = 0; i < kingpost_elements(call->outputs); ++i) y[i] = x[i] > 0 ? x[i] : FLOOR;
      return KINGPOST_OK;
    }
"""
FAULTS = {
    "syntax.py": ("def kernel(x:\n", "compile_error", "SyntaxError"),
    "no_entry.py": ("kernal = abs", "compile_error", "does not define kernel"),
    "no_module.py": ("import not_installed", "compile_error", "not_installed"),
    "framework.py": ("FRAMEWORK = 'jax'; kernel = abs", "compile_error", "jax"),
    "raises.py": ("def kernel(x):\n    return 1 / 0", "runtime_error", 'raises.py", line 2'),
    "arguments.py": ("def kernel(x, y): pass", "runtime_error", "'y'"),
    "nothing.py": ("def kernel(x): pass", "incorrect_dtype", "returned nothing"),
    "shape.py": ("def kernel(x): return x.T", "incorrect_shape", "[33, 5]"),
    "count.py": ("def kernel(x): return x, x", "incorrect_shape", "2 values"),
    "type.py": ("def kernel(x): return x.astype(float)", "incorrect_dtype", "float64"),
    "declines.py": ("def kernel(x): return NotImplemented", "unsupported", "declined"),
    "says_why.py": ("def kernel(x): raise NotImplementedError('odd')", "unsupported", "odd"),
    "prepare.py": ("prepare = lambda x: NotImplemented; kernel = abs", "unsupported", "declined"),
    "syntax.c": ("int kingpost_kernel(void) { return mistyped; }", "compile_error", "mistyped"),
    "no_header.cpp": ("#include <not_there.h>", "compile_error", "not_there.h"),
    "no_entry.c": ("int other;", "compile_error", "kingpost_kernel"),
    "unlinked.c": ("int f(); int kingpost_kernel() { return f(); }", "compile_error", "symbol: f"),
    "fails.c": ("int kingpost_kernel() { return 7; }", "runtime_error", "returned 7"),
    "throws.cpp": ('extern "C" int kingpost_kernel() { throw 1; }', "runtime_error", "exception"),
}


@pytest.fixture(scope="module")
def faults(kingpost, tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    for name, (text, _, _) in FAULTS.items():
        (folder / name).write_text(text)
    return kingpost("check", "relu", sizes=SIZES, kernels=[folder / name for name in FAULTS])


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_has_its_status_and_its_cause(faults, name):
    _, status, words = FAULTS[name]
    result = faults.result(name)
    assert result["status"] == status, result
    assert words in result["message"]
    assert "kingpost_worker" not in result["message"]


@pytest.mark.parametrize("name", ["absent.py", "notes.txt"])
def test_a_file_that_is_no_kernel_is_bad_usage(kingpost, write, name):
    path = write("notes.txt", "words").with_name(name)
    run = kingpost("check", "relu", sizes=SIZES, kernels=[path])
    assert run.status == 2
    assert name in run.output


def test_a_kernel_names_only_the_parameters_that_it_wants(kingpost, write):
    kernels = [
        write("keyword.py", "def kernel(x, y, *, alpha): return alpha * x + y"),
        write("positional.py", "def kernel(x, y, alpha): return alpha * x + y"),
        write("general.py", "def kernel(*v, **p): return p['alpha'] * v[0] + v[1]"),
        write("none.py", "def kernel(x, y): return 3 * x + y"),
    ]
    assert kingpost("check", "axpy", sizes=SIZES, kernels=kernels).status == 0


def test_prepare_sees_shapes_and_constants_but_no_other_values(kingpost, write):
    kernel = write(
        "packs.py",
        """
        import numpy as np
        def prepare(a, b):
            assert a.shape == (5, 7) and a.dtype == np.float32 and not isinstance(a, np.ndarray)
            return b.T.copy()
        def kernel(a, b, state):
            return a @ state.T
        """,
    )
    run = kingpost("check", "matmul", sizes=f"{SIZES} K=7 constant_b=true", kernels=[kernel])
    run.assert_passed(kernel)


def test_iron_tile_sizes_reach_the_kernel(kingpost, write):
    suite = write("names.txt", "eltwise_add_2_cols_2_channels_2048_tile_512\n")
    kernel = write("add.py", "def kernel(a, b, tile, cols): return a + b * (tile / cols / 256)")
    kingpost("check", suite, kernels=[kernel]).assert_passed(kernel)


def test_overwriting_the_float32_copy_of_a_bf16_input_is_noticed(kingpost, write):
    kernel = write("in_place.py", "def kernel(x): x[x < 0] = 0; return x")
    run = kingpost("check", "relu", sizes=f"{SIZES} dtype=bf16", kernels=[kernel])
    assert run.result(kernel)["status"] == "policy_violation"


def test_empty_tensors_reach_a_kernel(kingpost, write):
    kernel = write("product.py", "def kernel(a, b): return a @ b")
    sizes = "M=0,2 N=3 K=0 constant_b=true dtype=f32,bf16"
    kingpost("check", "matmul", sizes=sizes, kernels=[kernel]).assert_passed(kernel)


def test_a_changed_header_or_flag_is_compiled_afresh(kingpost, write):
    kernel = write("relu.c", RELU)
    for header, flags, status in [
        ("#define FLOOR 0", "-O1", 0),
        ("#define FLOOR 1", "-O1", 1),
        ("", "-O1 '-DFLOOR=(1 - 1)'", 0),
        ("", "-O1 -DFLOOR=1", 1),
    ]:
        write("floor.h", header)
        run = kingpost("check", "relu", f"--kernel-flags={flags}", sizes=SIZES, kernels=[kernel])
        assert run.status == status, run.output


def test_a_copied_binary_carries_what_kernels_need(kingpost, write, binary, tmp_path):
    write("floor.h", "#define FLOOR 0")
    kernels = [write("relu.c", RELU), write("relu.py", "def kernel(x): return x.clip(0)")]
    run = kingpost(
        *("check", "relu"),
        sizes=SIZES,
        kernels=kernels,
        binary=shutil.copy(binary, tmp_path / "kingpost"),
        environment={"XDG_CACHE_HOME": str(tmp_path / "cache")},
    )
    for kernel in kernels:
        run.assert_passed(kernel)


def test_a_much_slower_version_is_a_regression(kingpost, write):
    old = write("old.py", "def kernel(x): return x.clip(0)")
    new = write("new.py", "import time\ndef kernel(x): time.sleep(0.005); return x.clip(0)")
    run = kingpost("bench", "relu", "--baseline", old, sizes=SIZES, kernels=[new])
    (comparison,) = (c for c in run.document["comparisons"] if c["baseline"].endswith("old.py"))
    assert comparison["verdict"] == "slower"
    assert run.status == 1


def test_a_static_library_that_was_rebuilt_is_linked_again(kingpost, write, tmp_path):
    write("floor.h", "float least(void);\n#define FLOOR least()")
    kernel = write("relu.c", RELU)
    for value, status in [(0, "passed"), (1, "incorrect_numerical")]:
        write("least.c", f"float least(void) {{ return {value}; }}")
        build = "cc -c -fPIC least.c && ar rcs libleast.a least.o"
        subprocess.run(build, shell=True, cwd=tmp_path, check=True)
        flags = f"--kernel-flags=-L{tmp_path} -lleast"
        run = kingpost("check", "relu", flags, sizes=SIZES, kernels=[kernel])
        assert run.result(kernel)["status"] == status


NEGATES = """
#include <kingpost/kernel.h>

int kingpost_kernel(KingpostCall* call) {
  const DLTensor* x = &call->inputs[0];
  if (x->dtype.code != kDLInt) return KINGPOST_FAILED;
  for (int64_t i = 0; i < kingpost_elements(x); ++i) {
    void* y = call->outputs[0].data;
    if (x->dtype.bits == 8) ((int8_t*)y)[i] = (int8_t)-((const int8_t*)x->data)[i];
    if (x->dtype.bits == 32) ((int32_t*)y)[i] = -((const int32_t*)x->data)[i];
    if (x->dtype.bits == 64) ((int64_t*)y)[i] = -((const int64_t*)x->data)[i];
  }
  return KINGPOST_OK;
}
"""


def test_kernels_take_integers_and_must_be_exact(kingpost, write, tmp_path):
    right = [write("negates.c", NEGATES), write("negates.py", "def kernel(x): return -x")]
    wrong = write("wrong.py", "def kernel(x): return -x | 1")
    words = "check", "negative", "--dump", tmp_path / "dump"
    run = kingpost(*words, kernels=[*right, wrong], sizes="M=3 N=50 dtype=i8,i32,i64")
    for kernel in [*right, wrong]:
        status = "incorrect_numerical" if kernel == wrong else "passed"
        assert [result["status"] for result in run.results(kernel)] == [status] * 3, run.output
    dumped = [np.load(path) for path in (tmp_path / "dump").rglob("x.npy")]
    assert sorted(x.dtype.name for x in dumped) == ["int32", "int64", "int8"]
    assert all(x.shape == (3, 50) and x.min() < 0 < x.max() for x in dumped)
