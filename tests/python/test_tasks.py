"""A Python file with get_inputs() and forward(...) as a suite."""

import pytest

PRODUCT = """
    import numpy as np
    np.random.seed(0)
    def get_inputs():
        generator = np.random.default_rng(42)
        a = generator.normal(scale=1e-6, size=(24, 4096)).astype(np.float32)
        return [a, 0.5, np.random.normal(scale=1e-6, size=(4096, 17)).astype(np.float32)]
    def forward(a, gain, b):
        out = np.ndarray((24, 17), dtype=np.float32)
        out[...] = gain * a @ b
        return out
"""
PRODUCT_KERNELS = {
    "same.py": ("def kernel(a, gain, b): return gain * a @ b", True),
    "starred.py": ("def kernel(*v): return v[1] * v[0] @ v[2]", True),
    "tensors_only.py": ("def kernel(a, b, **p): return p['gain'] * a @ b", True),
    "f64.py": ("def kernel(a, b): return (a.astype('f8') @ b / 2).astype('f4')", True),
    "in_order.py": ("def kernel(a, b): return (a[..., None] * b).cumsum(1)[:, -1] / 2", True),
    "zeros.py": ("def kernel(a, b): return a @ b * 0", False),
    "f16.py": ("def kernel(a, b): return (a * 2**20).astype('f2') @ b / 2**21", False),
    "last_term.py": ("def kernel(a, b): return a[:, :-1] @ b[:-1] / 2", False),
    "cached.py": ("def kernel(a, b, c={}): return c.setdefault(0, a @ b / 2)", False),
}


def task(forward, inputs="[np.random.normal(size=(40, 300)).astype('f4')]", more=""):
    return f"import numpy as np\n{more}\nget_inputs = lambda: {inputs}\nforward = {forward}\n"


@pytest.fixture(scope="module")
def products(kingpost, tmp_path_factory):
    folder = tmp_path_factory.mktemp("task")
    (folder / "task.py").write_text(PRODUCT.replace("\n    ", "\n"))
    for name, (text, _) in PRODUCT_KERNELS.items():
        (folder / name).write_text(text)
    return kingpost("bench", folder / "task.py", kernels=[folder / n for n in PRODUCT_KERNELS])


@pytest.mark.parametrize("name", PRODUCT_KERNELS)
def test_the_default_tolerance_passes_honest_kernels_only(products, name):
    result = products.result(name)
    assert (result["status"] == "passed") == PRODUCT_KERNELS[name][1], result
    assert result["status"] != "runtime_error", result


def test_small_elements_count_beside_large_ones(kingpost, write):
    softmax = "lambda x: (e := np.exp(4 * x)) / e.sum(-1, keepdims=True)"
    suite = write("task.py", task(softmax))
    right = write("right.py", "from task import *\nkernel = lambda x: forward(x - x.max())")
    flushed = write("flushed.py", "from task import *\nkernel = lambda x: forward(x).round(9)")
    run = kingpost("check", suite, kernels=[right, flushed])
    run.assert_passed(right)
    assert run.result(flushed)["status"] == "incorrect_numerical"


def test_the_reference_is_in_f64_even_where_the_task_names_float32(kingpost, write):
    forward = "lambda x: ((x + 4096).astype(np.float32) - 4096)"
    suite = write("task.py", task(forward, more="RTOL = 1e-6\nATOL = 1e-9"))
    kernel = write("exact.py", "def kernel(x): return x.copy()")
    kingpost("check", suite, kernels=[kernel]).assert_passed(kernel)


def test_a_stated_tolerance_and_cost_are_used(kingpost, write):
    suite = write("task.py", task("np.tanh", more="RTOL = 1e-2\nFLOPS = 123\nBYTES = 456"))
    near = write("near.py", "import numpy as np\nkernel = lambda x: np.tanh(x) * 1.005")
    far = write("far.py", "import numpy as np\nkernel = lambda x: np.tanh(x) * 1.02")
    run = kingpost("check", suite, kernels=[near, far])
    assert [run.result(k)["status"] for k in (near, far)] == ["passed", "incorrect_numerical"]
    assert (run.result(near)["flops"], run.result(near)["bytes"]) == (123, 456)


def test_a_task_may_have_several_outputs_of_any_rank_and_type(kingpost, write):
    suite = write("task.py", task("lambda x: (x.sum(), x > 0, x.T.astype('f2'))"))
    kernel = write("same.py", "from task import forward as kernel")
    kingpost("check", suite, kernels=[kernel]).assert_passed(kernel)


def test_the_seed_chooses_the_inputs_although_the_file_seeds_itself(kingpost, write, tmp_path):
    inputs = "[generator.normal(size=9).astype('f4')]"
    suite = write("task.py", task("np.sin", inputs, "generator = np.random.RandomState(1)"))
    kernel = write("tells.py", "def kernel(x): raise ValueError(x.tolist())")
    first, again, other = (
        kingpost("check", suite, "--seed", seed, kernels=[kernel]).result(kernel)["message"]
        for seed in (1, 1, 2)
    )
    assert "ValueError: [" in first
    assert first == again != other


@pytest.mark.parametrize(
    ("forward", "words"),
    [("lambda x: x[99]", "IndexError"), ("np.sqrt", "NaN"), ("lambda x: None", "an array")],
)
def test_a_failing_reference_is_not_blamed_on_the_kernel(kingpost, write, forward, words):
    kernel = write("copies.py", "def kernel(x): return x.copy()")
    run = kingpost("check", write("task.py", task(forward)), kernels=[kernel])
    assert run.result(kernel)["status"] == "invalid_reference"
    assert words in run.result(kernel)["message"]
    assert run.status == 1


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("def get_inputs(): return []\ndef forward(:", "SyntaxError"),
        ("def get_inputs(): return []", "forward"),
        (task("np.sin", more="RTOL = -1"), "RTOL"),
    ],
)
def test_a_file_that_is_no_task_is_bad_input(kingpost, write, text, words):
    run = kingpost("list", write("task.py", text))
    assert run.status == 2
    assert words in run.output


@pytest.mark.parametrize("indices", ["int32", "int64"])
def test_indices_are_checked_exactly(kingpost, write, indices):
    top = f"lambda x: (np.sort(x)[:, -5:], np.argsort(x)[:, -5:].astype('{indices}'))"
    suite = write("task.py", task(top))
    right = write("right.py", "from task import forward as kernel")
    wrong = write(
        "wrong.py", "from task import *\nkernel = lambda x: (forward(x)[0], forward(x)[1] | 1)"
    )
    run = kingpost("check", suite, kernels=[right, wrong])
    assert [run.result(k)["status"] for k in (right, wrong)] == ["passed", "incorrect_numerical"]


def test_integers_are_checked_as_far_as_53_bits_go(kingpost, write):
    inputs = "[np.random.normal(size=50).astype('f4'), np.random.randint(50, size=9) + {}]"
    kernel = write("gathers.py", "def kernel(x, at): return x[at % 50], at + 1")
    for offset, status in [(2**30, "passed"), (2**52, "passed"), (2**53, "unsupported")]:
        suite = write("task.py", task("lambda x, at: (x[at % 50], at + 1)", inputs.format(offset)))
        run = kingpost("check", suite, kernels=[kernel])
        assert run.document["results"][-1]["status"] == status, run.output
