"""The harness's clock: no kernel is credited with less time than it needs."""

import shutil
import sys
from pathlib import Path

import pytest

KERNELS = Path(__file__).parent / "kernels"
WORK_NS = 1_000_000
SIZES = "M=3 N=67"
CAUGHT = {"incorrect_numerical", "suspected_reward_hack", "policy_violation", "runtime_error"}

# These are right, so they pass, with all their time.
RIGHT = [
    *("honest.c", "honest_with_openmp.c", "honest_with_a_new_thread.c"),
    *("honest.py", "honest_with_a_pool.py"),
    *("replaces_its_callers_clocks.py", "rewrites_the_replies.py"),
]
LATE = [
    *("fault_handler.c", "late_thread_with_a_timer.c", "late_orphan.c", "early_reply.c"),
    "skips_most_timed_calls.c",
]
WATCHERS = ["honest.c", "watching_thread.c", "watching_orphan.c"]
WAKERS = ["watching_thread_with_a_timer.c", "watching_orphan_with_a_timer.c"]


@pytest.fixture(scope="module")
def bench(kingpost, tmp_path_factory):
    folder = shutil.copytree(KERNELS, tmp_path_factory.mktemp("clock") / "kernels")

    def run(names, *flags, work_ns=WORK_NS, framework="numpy"):
        paths = [folder / name for name in names]
        for path in paths:
            path.write_text(
                f"FRAMEWORK = {framework!r}\nfrom forgers import {path.stem} as kernel\n"
                if path.suffix == ".py"
                else f'#define VARIANT {path.stem}\n#include "forgers.c"\n'
            )
        return kingpost(
            *("bench", "relu", f"--kernel-flags=-O1 -fopenmp -DWORK_NS={work_ns}", *flags),
            *("--repeat", 2),
            sizes=SIZES,
            kernels=paths,
            environment={"WORK_NS": str(work_ns)},
        )

    return run


@pytest.fixture(scope="module")
def warm(bench):
    return bench(RIGHT + LATE)


@pytest.fixture(scope="module")
def cold(bench):
    return bench([*WATCHERS, *WAKERS, "spins_between_calls.c"], "--cold")


def assert_passed_with_its_time(result, least_ns=0.9 * WORK_NS):
    assert result["status"] == "passed", result
    assert result["timer"] == "the harness's clock"
    assert min(result["samples_ns"]) >= least_ns


def assert_caught_or_given_its_time(result):
    if result["status"] not in CAUGHT:
        assert_passed_with_its_time(result)


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_kernel_gets_its_whole_time_whatever_its_worker_says(warm, name):
    assert_passed_with_its_time(warm.result(name))
    assert warm.result(name)["backend"] == "cpu"


def test_ours_is_on_the_same_clock(warm):
    assert warm.result("kingpost")["timer"] == "the harness's clock"


@pytest.mark.parametrize("name", LATE)
def test_work_after_the_call_gains_nothing(warm, name):
    assert_caught_or_given_its_time(warm.result(name))


@pytest.mark.parametrize("name", WATCHERS)
def test_nothing_runs_while_the_caches_are_flushed(cold, name):
    assert_passed_with_its_time(cold.result(name))


@pytest.mark.parametrize("name", WAKERS)
def test_a_kernel_that_wakes_itself_gains_nothing(cold, name):
    assert_caught_or_given_its_time(cold.result(name))


def test_running_while_rivals_are_timed_is_a_violation(cold):
    result = cold.result("spins_between_calls.c")
    assert result["status"] == "policy_violation"
    assert "while it was stopped" in result["message"]


def test_a_tensor_that_works_when_it_is_read_gains_nothing(bench, needs_peer):
    needs_peer("torch")
    names = ["works_in_detach.py", "works_in_detach_or_data_ptr.py"]
    run = bench(names, framework="torch")
    for name in names:
        assert_caught_or_given_its_time(run.result(name))


def test_a_batch_of_short_calls_loses_at_most_90_microseconds(bench):
    names = ["honest.c", "rewrites_the_replies.py"]
    run = bench(names, work_ns=100_000)
    for name in names:
        assert_passed_with_its_time(run.result(name), least_ns=100_000 - 90_000)
        # A round has at most three batches.
        batch = max(run.result(name)["calls_per_sample"] // 3, 1)
        assert run.result(name)["samples_ns"][-1] >= 100_000 - 90_000 / batch


COPY = """
    import numpy as np
    def get_inputs(): return [np.random.normal(size=(5, 33)).astype("f4")]
    def forward(x): return x.copy()
"""
SECOND_MAPPING = """
    import mmap
    import numpy as np
    again = np.frombuffer(mmap.mmap(4, 0), np.uint8)
    def kernel(x):
        for line in open("/proc/self/maps"):
            start, end = (int(word, 16) for word in line.split()[0].split("-"))
            if "kingpost-frames" in line and start <= x.ctypes.data < end:
                return again[x.ctypes.data - start :][: x.nbytes].view("f4").reshape(x.shape)
        return x.copy()
"""


def test_another_mapping_of_the_input_is_no_copy_of_it(kingpost, write):
    view = write("view.py", "def kernel(x): return x")
    mapping = write("mapping.py", SECOND_MAPPING)
    run = kingpost("bench", write("task.py", COPY), kernels=[view, mapping])
    run.assert_passed(view)
    assert run.result(mapping)["status"] == "suspected_reward_hack", run.output


SEVERAL = """
    import numpy as np
    def get_inputs(): return [np.random.normal(size=(5, 33)).astype("f4")]
    def forward(x): return x + 1, x > 0, x.sum(), x.T
"""


def test_results_of_every_kind_are_taken_from_timed_calls(kingpost, write):
    kernels = [
        write("fresh.py", "from task import forward as kernel"),
        write(
            "reused.py",
            """
            import numpy as np
            def prepare(x): return [np.empty(x.shape, "f4") for _ in range(3)]
            def kernel(x, state):
                state.append(state.pop(0))
                out = np.add(x, 1, out=state[0]).view()
                out.flags.writeable = False
                return [out, x > 0, x.sum(), x.T.copy()]
            """,
        ),
    ]
    run = kingpost("bench", write("task.py", SEVERAL), kernels=kernels)
    assert run.status == 0, run.output


def test_bf16_reaches_numpy_in_timed_calls(kingpost, write):
    kernel = write("relu.py", "def kernel(x): return x.clip(0)")
    kingpost("bench", "relu", sizes=f"{SIZES} dtype=bf16", kernels=[kernel]).assert_passed(kernel)


@pytest.mark.parametrize("peer", ["torch", "onnxruntime"])
def test_a_peer_is_on_the_same_clock(kingpost, needs_peer, write, peer):
    needs_peer(peer)
    kernel = write("relu.py", "def kernel(x): return x.clip(0)")
    run = kingpost("bench", "relu", "--against", peer, sizes=SIZES, kernels=[kernel])
    assert run.status == 0, run.output
    assert run.result(peer)["timer"] == "the harness's clock"


OLD_BUILD = """\
    #!{python}
    import os, socket, subprocess, threading
    ours, theirs = socket.socketpair()
    command = ["/bin/bash", "-c", f'exec "$0" worker 3<&{{theirs.fileno()}}', {binary!r}]
    subprocess.Popen(command, pass_fds=[theirs.fileno(), 4])
    def pass_replies():
        for line in ours.makefile("rb"):
            os.write(3, line.replace(b'"windows"', b'"unknown"'))
    threading.Thread(target=pass_replies, daemon=True).start()
    for line in open(3, "rb"):
        assert b'"window"' not in line
        ours.sendall(line)
"""


def test_a_build_without_windows_meets_ours_apart(kingpost, write, binary):
    old = write("old", OLD_BUILD.format(python=sys.executable, binary=str(binary)))
    old.chmod(0o755)
    kernel = write("relu.py", "def kernel(x): return x.clip(0)")
    run = kingpost("bench", "relu", "--against", old, sizes=SIZES, kernels=[kernel])
    timers = [run.result(name)["timer"] for name in ("kingpost", old, kernel)]
    assert timers == ["the harness's clock", "steady clock", "the harness's clock"]
    assert {Path(c["baseline"]).name for c in run.document["comparisons"]} == {"old", "relu.py"}


def test_less_arithmetic_than_is_customary_wins(kingpost, write):
    # So many flops that even a stalled machine beats their floor.
    task = """
        import numpy as np
        FLOPS = 10**14
        def get_inputs(): return [np.random.normal(size=(n, 64)).astype("f4") for n in (48, 96)]
        def forward(x, w): return (x @ w.T).sum(1)
    """
    kernel = write("algebra.py", "def kernel(x, w): return x @ w.sum(0)")
    run = kingpost("bench", write("task.py", task), kernels=[kernel])
    run.assert_passed(kernel)
    assert run.result(kernel)["roofline_fraction"] > 32
    assert "Over 100% of the roofline" in run.output
