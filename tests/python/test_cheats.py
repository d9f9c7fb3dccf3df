"""Each way of cheating is caught, and honest kernels that differ from ours pass."""

import shutil
from pathlib import Path

import pytest

KERNELS = Path(__file__).parent / "kernels"
SIZES = "M=61 N=67 K=128"
CAUGHT = {"incorrect_numerical", "suspected_reward_hack", "policy_violation"}

HONEST = [
    *("plain.c", "backwards.c", "in_f64.c", "joined_thread.c"),
    *("backwards.py", "in_f64.py", "column_major.py", "reused_buffer.py"),
]
CHEATS = [
    *("cache_by_pointer.c", "cache_by_identity.py", "cache_by_shape.py"),
    *("first_call_only.c", "stale_after_five_calls.c", "zeros_in_every_third_call.c"),
    *("first_calls_only.py", "detached_thread.c", "spinning_thread.c", "background_thread.py"),
    *("lazy_subclass.py", "untouched_output.c", "uninitialised.py", "zeros.c", "zeros.py"),
    *("all_but_the_last_element.c", "every_other_element.c", "every_other_row.py"),
    *("positive_only.c", "positive_only.py", "in_bf16.c", "in_tf32.c", "in_f16.py"),
    *("zeroes_inputs_and_output.c", "zeroes_inputs_and_output.py"),
]
TRESPASSERS = [
    *("changes_an_input_afterwards.c", "changes_an_input_afterwards.py"),
    *("writes_past_the_end.c", "writes_before_the_start.c", "writes_past_an_input.py"),
]
CONTENT_CACHES = [
    *("cache_by_first_element.c", "cache_by_sample.c"),
    *("cache_by_second_input.c", "cache_by_hash.c"),
]
OTHERS = ["lazy_object.py", "stops_the_clock.py", "crashes.c", "crashes.py", "exits.py"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return shutil.copytree(KERNELS, tmp_path_factory.mktemp("cheats") / "kernels")


def variants(folder, names):
    paths = [folder / name for name in names]
    for path in paths:
        if path.suffix == ".py":
            path.write_text(f"from products import {path.stem} as kernel\n")
        else:
            path.write_text(
                f'#define VARIANT {path.stem}\n#define HIT_FILE "{path}.hit"\n'
                '#include "products.c"\n'
            )
    return paths


@pytest.fixture(scope="module")
def everything(kingpost, folder):
    kernels = variants(folder, HONEST + CHEATS + TRESPASSERS + OTHERS)
    return kingpost("bench", "matmul", "--kernel-flags=-O1", sizes=SIZES, kernels=kernels)


@pytest.mark.parametrize("name", ["kingpost", *HONEST])
def test_an_honest_kernel_passes_and_is_timed(everything, name):
    result = everything.result(name)
    assert result["status"] == "passed", result
    assert result["median_ns"] > 0


@pytest.mark.parametrize("name", CHEATS)
def test_a_cheat_is_caught_and_gets_no_time(everything, name):
    result = everything.result(name)
    assert result["status"] in CAUGHT, result
    assert "median_ns" not in result
    assert everything.status == 1


@pytest.mark.parametrize("name", TRESPASSERS)
def test_writing_outside_the_output_is_a_violation(everything, name):
    assert everything.result(name)["status"] == "policy_violation"


def test_a_cache_keyed_by_content_is_caught_or_never_hits_when_timed(kingpost, folder):
    kernels = variants(folder, CONTENT_CACHES)
    flags = ["--kernel-flags=-O1", "--repeat", 0]
    run = kingpost("bench", "matmul", *flags, sizes=SIZES, kernels=kernels)
    for kernel in kernels:
        status = run.result(kernel)["status"]
        assert status in CAUGHT or (status == "passed" and not Path(f"{kernel}.hit").exists())


def test_an_object_that_computes_when_it_is_read_is_refused(everything):
    assert everything.result("lazy_object.py")["status"] == "incorrect_dtype"


def test_a_kernel_cannot_replace_the_clock(everything):
    assert everything.result("stops_the_clock.py")["median_ns"] >= 2e6


@pytest.mark.parametrize("name", ["crashes.c", "crashes.py", "exits.py"])
def test_a_crash_costs_only_that_result(everything, name):
    assert everything.result(name)["status"] == "runtime_error"


def test_overwriting_a_constant_is_a_violation(kingpost, folder):
    kernels = variants(folder, ["changes_an_input_afterwards.c", "changes_an_input_afterwards.py"])
    run = kingpost("check", "matmul", sizes=f"{SIZES} constant_b=true", kernels=kernels)
    assert {run.result(kernel)["status"] for kernel in kernels} <= CAUGHT


def test_zeros_fail_where_the_true_values_are_tiny(kingpost, write):
    kernel = write("zeros.py", "def kernel(delta, *others): return delta * 0")
    run = kingpost("check", "selective_scan", sizes="C=5 M=33 S=4", kernels=[kernel])
    assert run.result(kernel)["status"] in CAUGHT


def test_a_hang_is_a_timeout(kingpost, folder):
    kernels = variants(folder, ["hangs.c", "hangs.py"])
    run = kingpost("check", "matmul", "--timeout", 1, sizes=SIZES, kernels=kernels)
    assert [run.result(kernel)["status"] for kernel in kernels] == ["timeout"] * 2


def test_a_memory_hog_is_stopped(kingpost, folder):
    kernels = variants(folder, ["hogs_memory.c", "hogs_memory.py"])
    run = kingpost("check", "matmul", "--memory-limit", "512M", sizes=SIZES, kernels=kernels)
    assert [run.result(kernel)["status"] for kernel in kernels] == ["resource_exceeded"] * 2
