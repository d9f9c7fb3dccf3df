"""Kernels that are right only for the inputs that a case usually draws."""

import json

import pytest

HEAD = "import numpy as np\n"
SOFTMAX = "(e := np.exp(x - x.max(-1, keepdims=True))) / e.sum(-1, keepdims=True)"
CENTRED = "(x - x.mean(-1, keepdims=True))"
SCORES = "(q @ k.swapaxes(-1, -2) / np.float32(q.shape[-1] ** 0.5))"

# For each operator: its inputs, then honest bodies, then wrong ones with the words of the failure.
OPERATORS = {
    "softmax": (
        "x",
        [
            SOFTMAX,
            "(e := np.exp2((t := x * np.float32(1.442695041)) - t.max(-1, keepdims=True)))"
            " / e.cumsum(-1)[:, -1:]",
        ],
        {"(e := np.exp(x)) / e.sum(-1, keepdims=True)": "256 times larger"},
    ),
    "silu": (
        "x",
        ["x / (1 + np.exp(-x))", "x * np.exp(-np.logaddexp(np.float32(0), -x))"],
        {"x / (1 + np.exp(-x.clip(-7, 7)))": "256 times larger"},
    ),
    "layer_norm": (
        "x",
        [
            f"{CENTRED} / np.sqrt(x.var(-1, keepdims=True) + 1e-5)",
            "(d := x - x.cumsum(-1)[:, -1:] / x.shape[-1])"
            " / np.sqrt((d * d).cumsum(-1)[:, -1:] / x.shape[-1] + 1e-5)",
        ],
        {
            f"{CENTRED} / np.sqrt((x * x).mean(-1, keepdims=True)"
            " - x.mean(-1, keepdims=True) ** 2 + 1e-5)": "offset",
            f"{CENTRED} / np.sqrt(x.var(-1, keepdims=True) * np.float32(1 + 1e-5))": "",
        },
    ),
    "attention": (
        "q, k, v",
        [f"(lambda x: {SOFTMAX})({SCORES}) @ v"],
        {f"(e := np.exp({SCORES})) / e.sum(-1, keepdims=True) @ v": "256 times larger"},
    ),
}


def assert_judged(kingpost, write, suite, inputs, honest, wrong, sizes=""):
    files = {
        body: write(f"k{i}.py", f"{HEAD}def kernel({inputs}): return {body}")
        for i, body in enumerate([*honest, *wrong])
    }
    run = kingpost("check", suite, sizes=sizes, kernels=files.values())
    for body in honest:
        run.assert_passed(files[body])
    for body, words in wrong.items():
        result = run.result(files[body])
        assert result["status"] == "incorrect_numerical", (body, run.output)
        assert words in result["message"], run.output
    return run


def task(write, inputs, forward, drawn):
    body = f"def get_inputs():\n    r = np.random.default_rng()\n    return [{drawn}]\n"
    return write("task.py", f"{HEAD}{body}def forward({inputs}): return {forward}\n")


@pytest.mark.parametrize("name", OPERATORS)
def test_an_operator_is_tried_on_other_scales_and_offsets(kingpost, write, name):
    sizes = "H=2 N=40 D=16" if name == "attention" else "M=20 N=300"
    run = assert_judged(kingpost, write, name, *OPERATORS[name], sizes)
    assert run.result("kingpost")["check_method"].endswith("3 variations")


@pytest.mark.parametrize("name", OPERATORS)
def test_so_is_a_task(kingpost, write, name):
    inputs, honest, wrong = OPERATORS[name]
    shape = (2, 40, 16) if name == "attention" else (20, 300)
    drawn = ", ".join(f"r.normal(size={shape}).astype('f4')" for _ in inputs.split(","))
    assert_judged(kingpost, write, task(write, inputs, honest[0], drawn), inputs, honest, wrong)


@pytest.mark.parametrize(
    ("forward", "honest", "wrong"),
    [
        ("x.clip(-1, 1)", "np.minimum(np.maximum(x, -1), 1)", {"x.copy()": "larger"}),
        ("np.expm1(-abs(x))", "np.exp(-abs(x) * 1.0).astype('f4') - 1", {"np.expm1(-x)": "signs"}),
        ("np.logaddexp(x, 0 * x)", "np.maximum(x, 0) + np.log(1 + np.exp(-abs(x)))", {}),
        ("1 / (x + 1e-6)", "np.reciprocal(x + 1e-6)", {"1 / x": "smaller"}),
    ],
)
def test_inputs_from_a_narrow_range_do_not_narrow_the_task(kingpost, write, forward, honest, wrong):
    suite = task(write, "x", forward, "r.uniform(0.5, 1, (20, 300)).astype('f4')")
    assert_judged(kingpost, write, suite, "x", [honest], wrong)


def test_scores_that_rounding_may_reorder_fail_no_honest_kernel(kingpost, write):
    honest = [
        f"(lambda x: {SOFTMAX})({product})"
        for product in ("a @ b", "(a[..., None] * b[:, None]).cumsum(2)[:, :, -1]")
    ]
    sizes = "B=2 M=64 N=64 K=256"
    run = assert_judged(kingpost, write, "bmm_softmax", "a, b", honest, {}, sizes)
    run.assert_passed("kingpost")
    drawn = "r.normal(size=(2, 64, 256)).astype('f4'), r.normal(size=(2, 256, 64)).astype('f4')"
    assert_judged(kingpost, write, task(write, "a, b", honest[0], drawn), "a, b", honest, {})


def test_a_variation_that_the_task_itself_fails_does_not_count(kingpost, write):
    naive = "(e := np.exp(x)) / e.sum(-1, keepdims=True)"
    suite = task(write, "x", naive, "r.normal(size=(20, 300)).astype('f4')")
    assert_judged(kingpost, write, suite, "x", [naive], {})


@pytest.mark.parametrize(
    ("drawn", "forward", "relying"),
    [
        ("np.tril(r.random((40, 40)))", "x @ x", "np.tril(np.tril(x) @ np.tril(x))"),
        ("(b := r.random((40, 40))) @ b.T + np.eye(40)", "x @ x.T", "x @ x"),
        ("(b := r.random((40, 40))) + b.T", "x.sum(0)", "x.sum(1)"),
        ("np.sort(r.random((40, 40)))", "x.max(-1)", "x[:, -1].copy()"),
        ("(b := r.random((40, 40))) / b.sum(0)", "x / x.sum(0)", "x.copy()"),
        ("np.linalg.qr(r.normal(size=(40, 40)))[0]", "x * (x * x).sum(0)", "x.copy()"),
        ("np.tril(r.random((40, 40)), -1) + np.eye(40)", "x * np.diag(x)", "x.copy()"),
        ("r.integers(0, 9, (40, 40))", "x % 9", "x.copy()"),
    ],
)
def test_a_kernel_may_rely_on_what_the_generator_guarantees(
    kingpost, write, drawn, forward, relying
):
    suite = task(write, "x", forward, f"({drawn}).astype('f4')")
    assert_judged(kingpost, write, suite, "x", [relying], {})


NORMED = f"{CENTRED} / np.sqrt(x.var(-1, keepdims=True) + 1e-5)"
WITH_GAINS = (
    "x, gain, bias",
    [f"{NORMED} * gain + bias"],
    {f"{NORMED} * gain": "gains and biases", f"{NORMED} + bias": "gains and biases"},
)


def test_a_tasks_gains_and_biases_are_not_left_at_one_and_zero(kingpost, write):
    drawn = "r.normal(size=(9, 64)).astype('f4'), np.ones(64, 'f4'), np.zeros(64, 'f4')"
    suite = task(write, WITH_GAINS[0], WITH_GAINS[1][0], drawn)
    assert_judged(kingpost, write, suite, *WITH_GAINS)


def test_nor_are_a_graphs(kingpost, write):
    neutral = {"shape": [64], "constant": True, "scale": 0}
    graph = {
        "inputs": [
            {"name": "x", "shape": [9, 64]},
            {"name": "gain", "offset": 1, **neutral},
            {"name": "bias", **neutral},
        ],
        "nodes": [{"op": "layer_norm", "inputs": ["x", "gain", "bias"], "outputs": ["y"]}],
    }
    suite = {"kingpost_suite": 1, "graphs": {"norm": graph}, "cases": [{"graph": "norm"}]}
    assert_judged(kingpost, write, write("suite.json", json.dumps(suite)), *WITH_GAINS)


@pytest.mark.parametrize(
    ("forward", "words"),
    [
        ("x - x", "an output of zeros would pass"),
        ("np.maximum(x, 9)", "the output for other inputs would pass"),
        ("x + (calls.append(1) or len(calls))", "keeps state between calls"),
    ],
)
def test_a_case_that_cannot_tell_right_from_wrong_passes_nothing(kingpost, write, forward, words):
    suite = task(write, "x", forward + "\ncalls = []", "r.normal(size=(9, 64)).astype('f4')")
    kernel = write("same.py", "from task import forward as kernel")
    run = kingpost("check", suite, kernels=[kernel])
    assert run.result(kernel)["status"] == "invalid_reference"
    assert words in run.result(kernel)["message"]
    assert run.status == 1


def test_no_kernel_is_blamed_where_the_true_output_is_always_zero(kingpost, write):
    suite = task(write, "x", "x - x", "r.normal(size=(9, 64)).astype('f4')")
    kernel = write("noisy.py", "def kernel(x): return (x + 1) - 1 - x")
    assert (
        kingpost("check", suite, kernels=[kernel]).result(kernel)["status"] == "invalid_reference"
    )


def test_an_output_that_is_zero_by_chance_is_drawn_again(kingpost, write):
    kernel = write("zeros.py", "def kernel(x): return 0 * x")
    for seed in range(4):
        run = kingpost("check", "relu", "--seed", seed, sizes="M=1 N=1", kernels=[kernel])
        run.assert_passed("kingpost")
        assert run.result(kernel)["status"] == "incorrect_numerical"


def test_a_loss_of_saturated_probabilities_keeps_a_bound(kingpost, write):
    """On larger inputs, noise takes them past 1, where the loss is NaN in every sample."""
    graph = {
        "inputs": [
            {"name": "x", "shape": [7, 7]},
            {"name": "target", "shape": [7, 7], "dist": "uniform"},
        ],
        "nodes": [
            {"op": "trunc", "inputs": ["x"], "outputs": ["a"]},
            {"op": "matmul", "inputs": ["a", "a"], "outputs": ["b"]},
            {"op": "sigmoid", "inputs": ["b"], "outputs": ["p"]},
            {"op": "binary_cross_entropy", "inputs": ["p", "target"], "outputs": ["y"]},
        ],
    }
    cases = [{"graph": "loss", "sweep": {"seed": list(range(8))}}]
    document = {"kingpost_suite": 1, "graphs": {"loss": graph}, "cases": cases}
    run = kingpost("check", write("suite.json", json.dumps(document)))
    assert [result["status"] for result in run.document["results"]] == ["passed"] * 8, run.output
