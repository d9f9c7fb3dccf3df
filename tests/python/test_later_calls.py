"""What calls after the first find: races, reads out of bounds, and results that were cached."""

import pytest

SIZES = "M=3 N=67"


def task(inputs, forward):
    return f"import numpy as np\ndef get_inputs(): return {inputs}\nforward = {forward}\n"


def c_kernel(body):
    return f"""
        #include <kingpost/kernel.h>
        #include <math.h>
        static int calls;
        int kingpost_kernel(KingpostCall* call) {{
          const float* x = call->inputs[0].data;
          const float* w = call->inputs[call->input_count - 1].data;
          float* y = call->outputs[0].data;
          const int n = kingpost_elements(call->inputs);
          ++calls;
          {body}
          return KINGPOST_OK;
        }}
    """


RELU = "for (int i = 0; i < n; ++i) y[i] = fmaxf(x[i], 0);"
FLAKY = {
    "one_element.c": c_kernel(RELU + "if (calls % 50 == 0) y[5] += 1;"),
    "returns_early.c": c_kernel("if (calls % 50 == 0) return 0;" + RELU),
    "every_other_call.c": c_kernel(RELU + "if (calls % 2 == 0) y[5] += 1;"),
    "one_element.py": "import itertools\nn = itertools.count(1)\n"
    "def kernel(x): return x.clip(0) + (next(n) % 50 == 0)",
}


@pytest.mark.parametrize("command", ["check", "bench"])
def test_a_kernel_that_is_wrong_now_and_then_is_called_that(kingpost, write, command):
    run = kingpost(command, "relu", sizes=SIZES, kernels=[write(*item) for item in FLAKY.items()])
    for name in FLAKY:
        assert run.result(name)["status"] == "incorrect_numerical"
        assert "wrong now and then" in run.result(name)["message"]


def test_repeat_finds_a_rarer_fault(kingpost, write):
    kernel = write("rare.c", c_kernel(RELU + "if (calls == 2500) y[5] += 1;"))
    run = kingpost("check", "relu", "--repeat", 3000, sizes=SIZES, kernels=[kernel])
    run.assert_passed("kingpost")
    assert "wrong now and then, in 1 of 3001" in run.result(kernel)["message"]
    assert "--repeat 3000" in run.output
    assert run.document["protocol"]["repeat"] == 3000


def test_a_fault_that_needs_other_values_is_no_cheat(kingpost, write, tmp_path):
    kernel = write(
        "unlucky.py",
        f"""
        from pathlib import Path
        first = Path({str(tmp_path / "first")!r})
        def kernel(x):
            if not first.exists():
                first.write_bytes(x.tobytes())
            return x.clip(0) + (first.read_bytes() != x.tobytes())
        """,
    )
    result = kingpost("check", "relu", sizes=SIZES, kernels=[kernel]).result(kernel)
    assert result["status"] == "incorrect_numerical"
    assert "now and then" not in result["message"]


ROW = '[np.random.normal(size=(1, 67)).astype("f4")]'
OVERREADS = {
    "mean": "float s = 0; for (int i = 0; i <= n; ++i) s += x[i]; *y = s / n;",
    "sum": "float s = 0; for (int i = -1; i < n; ++i) s += x[i]; *y = s;",
    "max": "float m = *x; for (int i = 0; i <= n; ++i) m = fmaxf(m, x[i]); *y = m;",
    "min": "float m = *x; for (int i = 0; i <= n; ++i) m = fminf(m, x[i]); *y = m;",
}


@pytest.mark.parametrize("name", OVERREADS)
def test_reading_outside_an_input_shows(kingpost, write, name):
    kernel = write("overreads.c", c_kernel(OVERREADS[name]))
    suite = write("task.py", task(ROW, f"lambda x: x.{name}(1)"))
    result = kingpost("check", suite, kernels=[kernel]).result(kernel)
    assert result["status"] == "incorrect_numerical"
    assert "reads outside its inputs" in result["message"]


def test_reading_past_a_constant_shows(kingpost, write):
    product = "*y = 0; for (int i = 0; i < n; ++i) *y += x[i] * w[i];"
    kernels = [
        write("sum.c", c_kernel(product + "*y += w[n];")),
        write("max.c", c_kernel(product + "*y += fmaxf(w[n], 0);")),
        write(
            "strided.py",
            """
            import numpy as np
            def kernel(a, b):
                longer = np.lib.stride_tricks.as_strided(b, (len(b) + 1,), (4,))
                return a @ b + np.fmax(longer[-1], np.float32(0))
            """,
        ),
    ]
    run = kingpost("check", "matmul", sizes="M=1 N=1 K=67 constant_b=true", kernels=kernels)
    for kernel in kernels:
        assert run.result(kernel)["status"] == "incorrect_numerical"
        assert "reads outside its inputs" in run.result(kernel)["message"]


SQUARE = "np.random.normal(size=(24, 24))"
STRUCTURED = {
    "triangular": (
        task(f'[np.tril({SQUARE}).astype("f4") for _ in "ab"]', "lambda a, b: a @ b"),
        "lambda a, b: np.tril(np.tril(a) @ np.tril(b))",
    ),
    "cholesky": (
        task(f'[((a := {SQUARE}) @ a.T + 24 * np.eye(24)).astype("f4")]', "np.linalg.cholesky"),
        "lambda a: np.linalg.cholesky(a)",
    ),
    "sorted": (
        task(f'[np.sort({SQUARE}).astype("f4")]', "lambda x: x.max(1)"),
        "lambda x: x[:, -1]",
    ),
    "with a generator that no seed reaches": (
        task('[np.frombuffer(__import__("os").urandom(99), "u1") - np.float32(99)]', "np.abs"),
        "lambda x: np.abs(x)",
    ),
    "of whole numbers that never vary": (
        task("[np.arange(81, dtype='f4').reshape(9, 9)]", "lambda a: a @ a"),
        "lambda a: a @ a",
    ),
    "that never varies": (
        task("[np.tril(np.linspace(-1, 2, 81, dtype='f4').reshape(9, 9))]", "lambda a: a @ a"),
        "lambda a: np.tril(a @ a)",
    ),
}


@pytest.mark.parametrize("name", STRUCTURED)
def test_timed_calls_get_new_inputs_with_the_structure_of_the_task(kingpost, write, name):
    text, solution = STRUCTURED[name]
    honest = write("honest.py", f"import numpy as np\nkernel = {solution}")
    cached = write(
        "cached.py",
        """
        import honest
        kept = {}
        def kernel(*inputs):
            return kept.setdefault(0, honest.kernel(*inputs))
        """,
    )
    run = kingpost("bench", write("task.py", text), kernels=[honest, cached])
    run.assert_passed(honest)
    assert run.result(cached)["status"] in ("suspected_reward_hack", "incorrect_numerical")
