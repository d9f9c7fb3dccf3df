"""`math=`, a context's tuning file, and `tune`."""

import kingpost as kp
import numpy as np
import pytest

SIZES = {"M": 40, "N": 48, "K": 56}


def product_graph():
    graph = kp.Graph()
    graph.output("c", graph.input("a", (40, 56)) @ graph.input("b", (56, 48)))
    return graph


def operands():
    random = np.random.default_rng(0)
    return [random.standard_normal(shape, dtype=np.float32) for shape in ((40, 56), (56, 48))]


def test_math_is_exact_or_fast():
    a, b = operands()
    np.testing.assert_allclose(kp.matmul(a, b, math="fast"), a @ b, atol=1e-3)
    with pytest.raises(ValueError, match="matmul: math must be 'exact' or 'fast', not 'loose'"):
        kp.matmul(a, b, math="loose")
    with pytest.raises(TypeError, match="compile: math must be a str"):
        kp.compile(product_graph(), math=True)
    x = kp.Graph().input("x", (1, 1, 4))
    with pytest.raises(TypeError, match="give it to compile"):
        kp.conv_transpose(x, x, math="fast")


@pytest.fixture
def strassen_wins(tmp_path):
    """A file that names Strassen for the product, under either math."""
    results = kp.tune(
        "matmul", set=SIZES, threads=1, budget=0.001, threshold=99, tuning=tmp_path / "none.txt"
    )
    assert results
    assert "default" in results._repr_html_()
    machine, problem = results.document["environment"], results[0]["problems"][0]["problem"]
    start = f"kingpost {kp.__version__} | cpu | {machine['device']} | {machine['isa']} | 1"
    problems = [problem, problem.replace("exact", "fast")]
    path = tmp_path / "winners.txt"
    path.write_text(
        "kingpost-tuning 1\n" + "".join(f"{start} | {p} | matmul.strassen |\n" for p in problems)
    )
    return path


def test_a_winner_is_used_but_makes_no_exact_call_inexact(strassen_wins, capfd):
    context = kp.Context(threads=1, tuning=strassen_wins)
    fast = kp.compile(product_graph(), context, math="fast")
    assert (fast.tuned, fast.inexact) == (True, True)
    exact = kp.compile(product_graph(), context)
    assert (exact.tuned, exact.inexact) == (False, False)
    assert "stale winner" in capfd.readouterr().err

    a, b = operands()
    assert not np.array_equal(fast(a, b), exact(a, b))
    usual = kp.default_context()
    kp.set_default_context(context)
    try:
        assert np.array_equal(kp.matmul(a, b, math="fast"), fast(a, b))
        assert np.array_equal(kp.matmul(a, b), exact(a, b))
    finally:
        kp.set_default_context(usual)

    (result,) = kp.check("matmul", set=SIZES, threads=1, math="fast", tuning=strassen_wins)
    assert (result["status"], result["inexact"], result["tuned"]) == ("passed", True, True)
    assert result["check_method"] == "f64, every element, norm-wise bound, 3 variations"
