import os
import runpy
import sys
from pathlib import Path

import kingpost as kp
import numpy as np
import pytest

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def mine(results):
    (row,) = (row for row in results if row["role"] == "kernel")
    return row


def test_each_candidate_has_a_fresh_process_and_the_guards():
    def spoils_numpy(x):
        np.maximum = None
        return x.clip(0)

    def remembers(x, seen=[]):  # noqa: B006
        seen.append(x.clip(0))
        return seen[0].copy()

    def overwrites(x):
        x.setflags(write=True)
        return x.clip(0, out=x)

    with kp.Evaluator("relu", set={"M": 4}) as evaluate:
        assert evaluate(spoils_numpy)
        assert mine(evaluate(lambda x: np.maximum(x, 0)))["speedup"] > 0
        assert mine(evaluate(lambda x: os.abort()))["status"] == "runtime_error"
        assert mine(evaluate(remembers))["status"] == "suspected_reward_hack"
        assert mine(evaluate(overwrites))["status"] == "policy_violation"
        assert "larger" in mine(evaluate(lambda x: x.clip(0, 50)))["failure"]["variation"]
        with pytest.raises(ValueError, match="missing.c"):
            evaluate("missing.c")
        assert evaluate(lambda x: x.clip(0))
    with pytest.raises(ValueError, match="closed"):
        evaluate(np.abs)


def test_the_references_and_the_baseline_are_prepared_once(tmp_path):
    log, task = tmp_path / "log", tmp_path / "task.py"
    task.write_text(f"""if True:
        import numpy as np
        def get_inputs(): return [np.random.randn(64).astype(np.float32)]
        def forward(x):
            print(x.sum(), file=open({str(log)!r}, "a"))
            return 2 * x""")
    baseline = tmp_path / "old.py"
    baseline.write_text(f"""if True:
        def prepare(x): print("prepared", file=open({str(log)!r}, "a"))
        def kernel(x): return x + x""")
    with kp.Evaluator(task, timed=False, baseline=baseline) as evaluate:
        assert evaluate(lambda x: x * 2)
        first = set(log.read_text().split())
        log.unlink()
        assert evaluate(lambda x: 2 * x)
    assert "prepared" in first and first.isdisjoint(log.read_text().split())


def test_a_candidates_processes_end_with_it(tmp_path):
    def leaves_a_child(x):
        if not (tmp_path / "child").exists() and (child := os.fork()):
            (tmp_path / "child").write_text(str(child))
        elif not (tmp_path / "child").exists():
            os.setsid()
            os.execlp("sleep", "sleep", "100")
        return x.clip(0)

    with kp.Evaluator("relu", timed=False, set={"M": 1}) as evaluate:
        evaluate(leaves_a_child)
        evaluate(np.abs)
        assert not Path("/proc", (tmp_path / "child").read_text()).exists()


def test_a_kernelbench_solution_is_scored_again_and_again():
    pytest.importorskip("torch")
    problem, solution = (EXAMPLES / "kernelbench" / f for f in ("problems", "solutions"))
    with kp.Evaluator(problem / "1_Gated_MLP.py", timed=False, no_kingpost=True) as evaluate:
        for _ in range(2):
            (row,) = evaluate(solution / "1_Gated_MLP.py")
            assert row["status"] == "passed" and row["only_pytorch"]


def test_a_bad_flag_is_refused_at_once():
    with pytest.raises(ValueError, match="--threads"):
        kp.Evaluator("relu", threads=0)


def test_the_example_searches(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["search.py", "3"])
    runpy.run_path(EXAMPLES / "search/search.py", run_name="__main__")
    *candidates, best = capsys.readouterr().out.splitlines()
    assert len(candidates) == 3 and all(": passed" in line for line in candidates)
    assert best.startswith("best: {'ROWS'")
