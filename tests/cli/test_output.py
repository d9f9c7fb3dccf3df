"""What the commands print and write."""

import contextlib
import json
import os
import pty
import shutil

import numpy as np
import pytest

QUICK = ["--budget", "0.02"]


def test_info_describes_the_machine(here):
    text = here.run("info", "--threads", "1", "--isa", "portable", "--json", "out.json").stdout
    info = here.read()
    assert (info["environment"]["threads"], info["environment"]["isa"]) == (1, "portable")
    assert min(info["ceilings"][name] for name in ["f32_flops", "read_bytes", "copy_bytes"]) > 0
    assert "cpu" in info["backends"]
    for words in [info["environment"]["cpu"], "GFLOP/s", "GB/s", *info["peers"]]:
        assert words in text


def test_list_gives_costs_and_runs_nothing(here):
    suite = here.suite(here.case("vast", 1 << 40))
    assert "[1,1,1099511627776]" in here.run("list", suite, "--json", "out.json").stdout
    document = here.read()
    assert "results" not in document
    (case,) = document["cases"]
    assert (case["case"], case["flops"], case["bytes"]) == ("vast", 2 << 40, (8 << 40) + 4)


def test_explain_prints_the_run_list(here):
    run = here.run("list", here.suite(here.case("a")), "--explain", "--json", "out.json")
    steps = here.read()["cases"][0]["explanation"].splitlines()
    assert steps
    assert all(step in run.stdout for step in steps)


@pytest.mark.parametrize("suite", ["conv-transpose", "nkibench", "iron", "kernelbench"])
def test_built_in_suites_are_listed_within_the_page(here, suite):
    text = here.run("list", suite, "--json", "out.json").stdout
    assert max(map(len, text.splitlines())) <= 100
    assert all(case["case"] in text for case in here.read()["cases"])


def test_bench_writes_the_fixed_fields_and_a_table_that_fits(here):
    long_name = "a-name-of-seventy-characters-".ljust(70, "x")
    bench = {"primary": True, "metrics": [{"type": "bandwidth", "value": "8 * numel(shapes.x)"}]}
    lead = here.case("lead", 16, bench=bench, provenance={"source": "some model"})
    run = here.run("bench", here.suite(here.case(long_name), lead), "--json", "out.json", *QUICK)

    assert max(map(len, (run.stdout + run.stderr).splitlines())) <= 100
    assert run.stdout.index("lead") < run.stdout.index(long_name)
    assert all(words in run.stdout for words in ["GB/s", "±", "geomean", "some model", "warm"])
    assert "estimated time" in run.stderr
    assert not set("\r\x1b") & set(run.stdout + run.stderr)

    document = here.read()
    assert (document["schema"], document["complete"]) == (1, True)
    assert {"cpu", "isa", "threads"} <= document["environment"].keys()
    assert "comparisons" not in document
    row = document["results"][0]
    assert (row["case"], row["implementation"], row["backend"]) == ("lead", "kingpost", "cpu")
    assert (row["status"], row["flops"], row["bytes"]) == ("passed", 32, 132)
    low, high = row["interval_ns"]
    assert all(type(n) is int for n in [low, high, row["median_ns"], row["samples"]])
    assert low <= row["median_ns"] <= high
    assert row["roofline_fraction"] > 0
    assert row["metrics"][0]["value"] == pytest.approx(128 / row["median_ns"])


def test_check_leaves_out_the_timings(here):
    here.run("check", here.suite(here.case("a")), "--json", "out.json")
    (row,) = here.read()["results"]
    assert row["status"] == "passed"
    assert not {"median_ns", "interval_ns", "samples", "roofline_fraction"} & row.keys()


def test_cold_is_recorded(here):
    run = here.run("bench", here.suite(here.case("a")), "--cold", "--json", "out.json", *QUICK)
    assert "cold caches" in run.stdout
    assert here.read()["results"][0]["cold"] is True


def test_a_declined_case_is_unsupported_with_its_reason(here):
    suite = here.suite(here.case("a"))
    kernel = here.kernel('return kingpost_decline(call, "not today");')
    run = here.run("check", suite, "--kernel", kernel, "--json", "out.json", status=2)
    assert "not today" in run.stdout
    assert here.statuses(kernel) == {"a": "unsupported"}


def test_two_suites_of_one_name_stay_apart(here):
    suites = [here.suite(here.case("a"), name=f"{folder}/tiny.json") for folder in "pq"]
    here.run("check", *suites, "--json", "out.json")
    assert len({row["suite"] for row in here.read()["results"]}) == 2


@pytest.mark.parametrize("name", ["-", "/dev/stdout"])
def test_json_can_have_standard_output_to_itself(here, name):
    suite = here.suite(here.case("a"), here.case("b", 9))
    run = here.run("check", suite, "--json", name)
    assert len(json.loads(run.stdout)["results"]) == 2
    assert "2 passed" in run.stderr
    with open(here.folder / "out.json", "w") as redirected:
        here.run("check", suite, "--json", name, stdout=redirected)
    assert len(here.read()["results"]) == 2


def test_a_terminal_gets_progress_with_the_time_left(here):
    here.environment["TERM"] = "xterm"
    ours, theirs = pty.openpty()
    here.run("check", here.suite(here.case("a")), stderr=theirs)
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError):
        while piece := os.read(ours, 4096):
            shown += piece
    os.close(ours)
    assert b" left  a" in shown
    assert shown.endswith(b"\r\x1b[K")


def test_another_build_is_compared(here):
    other = shutil.copy(here.binary, here.folder / "other")
    suite = here.suite(here.case("a"))
    arguments = ["--against", str(other), "--threshold", "1000", "--json", "out.json", *QUICK]
    assert "geomean" in here.run("bench", suite, *arguments).stdout
    (comparison,) = here.read()["comparisons"]
    assert (comparison["case"], comparison["baseline"]) == ("a", str(other))
    assert comparison["interval"][0] <= comparison["speedup"] <= comparison["interval"][1]
    assert comparison["verdict"] in {"same", "ambiguous"}


def test_a_kernel_slower_than_its_baseline_fails_the_run(here):
    old, new = here.kernel(name="old.c"), here.kernel("usleep(2000);", name="new.c")
    run = here.run(
        "bench", here.suite(here.case("a")), "--kernel", new, "--baseline", old, status=1
    )
    assert "new.c against old.c" in run.stdout
    assert "1 regressed" in run.stdout


def test_a_failure_prints_the_command_that_reproduces_it(here):
    name = "it's [a] $case*"
    suite = here.suite(here.case(name), here.case("it's a $case too", 9), name="my suite.json")
    kernel = here.kernel("if (n == 8) y[n - 1] += 1;")
    run = here.run(
        "check", suite, "--kernel", kernel, "--seed", "7", "--json", "out.json", status=1
    )
    (failure,) = [row for row in here.read()["results"] if row["status"] != "passed"]

    command = run.stdout.split("To reproduce:\n")[1].splitlines()[0]
    assert "--seed 7" in command
    here.shell(command + " --json out.json", status=1)
    assert here.statuses(kernel) == {name: "incorrect_numerical"}
    assert here.read()["results"][1]["message"] == failure["message"]


def test_dump_saves_what_a_failed_case_got_and_wanted(here):
    suite = here.suite(here.case("wrong"), here.case("right", 9))
    kernel = here.kernel("if (n == 8) y[n - 1] += 1;")
    here.run("check", suite, "--kernel", kernel, "--dump", "new/folder", status=1)
    files = list((here.folder / "new/folder").rglob("*.npy"))
    assert len(files) == 4

    def load(word):
        (file,) = [
            f for f in files if word in f.stem.replace("-", ".").replace("_", ".").split(".")
        ]
        return np.load(file).ravel()

    np.testing.assert_allclose(load("wanted"), load("x") * load("w"), rtol=1e-6)
    np.testing.assert_allclose(load("got") - load("wanted"), [0] * 7 + [1], atol=1e-5)
