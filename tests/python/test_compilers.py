"""Compilers have limits of their own, and folders of their own."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

SIZES = "M=5 N=33"
HONEST = """
    #include <kingpost/kernel.h>
    #include <algorithm>
    #include <regex>
    int kingpost_kernel(KingpostCall* call) {
      const float* x = static_cast<const float*>(call->inputs[0].data);
      std::transform(x, x + kingpost_elements(call->inputs),
                     static_cast<float*>(call->outputs[0].data),
                     [](float value) { return std::max(value, 0.0f); });
      return KINGPOST_OK;
    }
"""
EXPLODES = """
    template <class... T> struct Doubling : Doubling<T..., T...> {};
    Doubling<int> endless;
"""
# It includes nothing, so that it compiles in a moment.
EXTENSION = """
    import ctypes
    import torch
    from torch.utils.cpp_extension import load_inline

    SOURCE = '''
    extern "C" void scale(const float* x, float* y, int count) {{
      for (int i = 0; i < count; ++i) y[i] = {gain} * x[i];
    }}'''
    library = ctypes.CDLL(
        load_inline("scale", SOURCE, no_implicit_headers=True, is_python_module=False, {more})
    )

    def scale(x):
        y = torch.empty_like(x)
        library.scale(ctypes.c_void_p(x.data_ptr()), ctypes.c_void_p(y.data_ptr()), x.numel())
        return y

    FRAMEWORK = "torch"
    kernel = scale
"""
DOUBLES = """
    import numpy as np
    get_inputs = lambda: [np.random.normal(size=40).astype("f4")]
    forward = lambda x: 2 * x
"""


def extension(gain=2, more=""):
    return EXTENSION.format(gain=gain, more=more)


@pytest.fixture
def pipe(tmp_path):
    """A compiler that includes this waits for ever."""
    os.mkfifo(tmp_path / "pipe.h")
    return tmp_path / "pipe.h"


@pytest.fixture
def task(write, needs_peer):
    needs_peer("torch")
    if not shutil.which("ninja"):
        pytest.skip("PyTorch's extensions need ninja")
    return write("task.py", DOUBLES)


def test_exploding_templates_are_stopped_at_the_memory_limit(kingpost, write):
    kernel = write("explodes.cpp", EXPLODES)
    flags = ["--timeout", 2, "--memory-limit", "1G", "--compile-timeout", 300]
    run = kingpost("check", "relu", *flags, sizes=SIZES, kernels=[kernel])
    assert (run.status, run.result(kernel)["status"]) == (1, "compile_error")
    assert "compiler was stopped at its limit of 1.00 GiB" in run.result(kernel)["message"]


def test_tight_limits_on_a_kernel_leave_room_to_compile_it(kingpost, write):
    slow = write("slow-c++", '#!/bin/sh\nsleep 1.2\nexec c++ "$@"')
    slow.chmod(0o755)
    kernel = write("honest.cpp", HONEST)
    flags = ["--timeout", 1, "--memory-limit", "64M"]
    run = kingpost(
        "check", "relu", *flags, sizes=SIZES, kernels=[kernel], environment={"CXX": str(slow)}
    )
    run.assert_passed(kernel)


@pytest.mark.parametrize("name", ["waits.c", "waits.cu"])
def test_a_compiler_that_hangs_is_stopped(kingpost, write, pipe, name):
    if name.endswith(".cu") and not shutil.which("nvcc"):
        pytest.skip("nvcc is not installed")
    kernel = write(name, f'#include "{pipe}"')
    run = kingpost("check", "relu", "--compile-timeout", 0.5, sizes=SIZES, kernels=[kernel])
    assert run.result(kernel)["status"] == "compile_error"
    assert "compiler was stopped at its limit of 0.5 s" in run.result(kernel)["message"]


def test_a_compiler_that_python_starts_has_its_own_time(kingpost, write, pipe):
    waits = f"subprocess.run(['timeout', '2', 'cc', '-E', '{pipe}'])"
    slow = write("slow.py", f"import subprocess\n{waits}\nkernel = lambda x: x.clip(0)")
    hangs = write("hangs.py", f"import subprocess, time\n{waits}\ntime.sleep(600)")
    stuck = write("stuck.py", f"import os\nos.system('cc -E {pipe}')")
    flags = ["--timeout", 1, "--compile-timeout", 3]
    run = kingpost("check", "relu", *flags, sizes=SIZES, kernels=[slow, hangs, stuck])
    run.assert_passed(slow)
    assert [run.result(kernel)["status"] for kernel in (hangs, stuck)] == ["timeout"] * 2
    assert "no answer within 1 s" in run.result(hangs)["message"]
    assert "compiler was stopped at its limit of 3 s" in run.result(stuck)["message"]


def test_a_compiler_that_python_starts_has_its_own_memory(kingpost, write):
    kernel = write("endless.py", "import os\nos.system('cc -E -x c /dev/zero')")
    run = kingpost("check", "relu", "--memory-limit", "256M", sizes=SIZES, kernels=[kernel])
    assert run.result(kernel)["status"] == "resource_exceeded"
    assert "compiler was stopped at its limit of 2.00 GiB" in run.result(kernel)["message"]


def test_a_compiler_inside_the_worker_has_its_own_time(kingpost, write, tmp_path):
    (tmp_path / "triton/compiler").mkdir(parents=True)
    write("triton/__init__.py", "")
    write("triton/compiler/compiler.py", "from time import sleep as compile")
    text = "from triton.compiler.compiler import compile\ncompile(2)\nkernel = lambda x: x.clip(0)"
    kernel = write("jit.py", text)
    run = kingpost(
        *("check", "relu", "--timeout", 1),
        sizes=SIZES,
        kernels=[kernel],
        environment={"PYTHONPATH": str(tmp_path)},
    )
    run.assert_passed(kernel)


def test_extensions_of_one_name_keep_their_own_code(kingpost, write, task, tmp_path):
    kernels = [write(f"{gain}.py", extension(gain)) for gain in (2, 3, "oops")]
    environment = {"TORCH_EXTENSIONS_DIR": str(tmp_path / "built")}

    def check(kernels):
        run = kingpost("check", task, kernels=kernels, environment=environment)
        return [run.result(kernel)["status"] for kernel in kernels]

    def libraries():
        return {path: path.stat().st_mtime_ns for path in tmp_path.glob("built/**/*.so")}

    assert check(kernels) == ["passed", "incorrect_numerical", "compile_error"]
    built = libraries()
    assert len(built) == 2
    assert check(kernels[:1]) == ["passed"]
    assert libraries() == built


@pytest.mark.parametrize("names_its_folder", [False, True])
def test_a_killed_compiler_leaves_no_lock(kingpost, write, task, tmp_path, names_its_folder):
    more = f"build_directory='{tmp_path}'" if names_its_folder else ""
    kernel = write("kernel.py", extension(more=more))
    script = """\
        #!/bin/sh
        case "$DIES $*" in yes*main.cpp*) kill -KILL "$WORKER" ;; esac
        exec c++ "$@"
    """
    kernel.write_text("import os\nos.environ['WORKER'] = str(os.getpid())" + kernel.read_text())
    compiler = write("dying-c++", script)
    compiler.chmod(0o755)
    for dies, status in [("yes", "runtime_error"), ("no", "passed")]:
        environment = {"CXX": str(compiler), "DIES": dies}
        run = kingpost("check", task, kernels=[kernel], environment=environment)
        assert run.result(kernel)["status"] == status, run.output


def test_a_run_does_not_wait_for_another_that_is_compiling(kingpost, write, task, tmp_path):
    os.mkfifo(tmp_path / "gate")
    script = """\
        #!/bin/sh
        case "$GATE $*" in /*main.cpp*) cat "$GATE" ;; esac
        exec c++ "$@"
    """
    compiler = write("gated-c++", script)
    compiler.chmod(0o755)
    kernel = write("kernel.py", extension())

    def check(gate):
        environment = {"CXX": str(compiler), "GATE": gate}
        return kingpost("check", task, kernels=[kernel], environment=environment)

    with ThreadPoolExecutor() as pool:
        first = pool.submit(check, str(tmp_path / "gate"))
        # This opens once the first run's compiler is reading, and holds it until it closes.
        with open(tmp_path / "gate", "wb"):
            check("").assert_passed(kernel)
        first.result().assert_passed(kernel)
