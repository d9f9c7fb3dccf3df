"""`kingpost tune`, `--tuning` and `--math`. Whatever must win has times that are scripted."""

import json
import shlex
import signal
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).with_name("tunable_runner.py")
RUNNER = f"exec {shlex.quote(sys.executable)} -S {shlex.quote(str(SCRIPT))} $MOOD"
PRODUCT = ["matmul", "--set", "M=37", "--set", "N=70", "--set", "K=50", "--threads", "1"]


def tune(here, suite, tiles, *flags, status=0):
    words = ["--runner", RUNNER, "--sweep", f"tile={tiles}", "--tuning", "t.txt", *flags]
    done = here.run("tune", suite, *words, "--budget", "100", "--json", "out.json", status=status)
    return done, here.read()["cases"][0]["problems"][0]


def winners(here):
    lines = (here.folder / "t.txt").read_text().splitlines()
    return [line.split("|")[-1].strip() for line in lines if line.count("|") == 7][1:]


def bench_runner(here, suite, *flags):
    done = here.run(
        "bench", suite, "--runner", RUNNER, "--budget", "0.01", "--json", "b.json", *flags
    )
    return done, here.read("b.json")["results"][1]


def test_a_bad_candidate_costs_only_itself_and_the_winner_is_used_when_asked(here):
    # A shorter result might repeat by chance, so the one that caches it would only be called wrong.
    suite = here.suite(here.case("a", 32), here.case("b", 32))
    done, problem = tune(here, suite, "11,12,13,14,16,3,2", "--timeout", "2")
    assert [trial["status"] for trial in problem["trials"]] == [
        *["incorrect_numerical", "runtime_error", "timeout", "unsupported"],
        *["passed"] * 3,
    ]
    assert not any("median_ns" in trial for trial in problem["trials"][:4])
    assert [(c["knobs"]["tile"], c["status"]) for c in problem["confirmations"]] == [
        (16, "suspected_reward_hack"),
        (2, "passed"),
    ]
    first, second = here.read()["cases"]
    assert (first["default_ns"], first["tuned_ns"]) == (6000, 3000)
    assert first["speedup"] == here.read()["geomean_speedup"] == pytest.approx(2)
    assert second["same_as"] == "a"
    assert second["problems"][0]["trials"] == []
    for words in ("2.00x", "tile=2", "4 candidates failed", "geomean over 1 case"):
        assert words in done.stdout
    assert winners(here) == ["tile=2"]

    assert bench_runner(here, suite)[1]["median_ns"] == 6000
    done, result = bench_runner(here, suite, "--tuning", "t.txt")
    assert (result["median_ns"], result["tuned"]) == (3000, True)
    assert "tuned" in done.stdout
    assert "tuned" not in bench_runner(here, suite, "--tuning", "t.txt", "--math", "fast")[1]

    here.environment["MOOD"] = "soured"
    assert tune(here, suite, "3")[1]["earlier_winner_lost"]
    assert winners(here) == []


def test_runs_that_share_a_tuning_file_keep_each_others_winners(here):
    words = ["--runner", RUNNER, "--sweep", "tile=3,2", "--tuning", "t.txt", "--budget", "100"]
    suites = [here.suite(here.case("a", n), name=f"{n}.json") for n in (8, 9, 10)]
    for run in [here.start(here.binary, "tune", suite, *words) for suite in suites]:
        here.finish(run, 0)
    assert winners(here) == ["tile=2"] * 3


@pytest.mark.parametrize("ending", [None, signal.SIGINT, signal.SIGKILL])
def test_winners_are_appended_as_they_are_found(here, ending):
    needs_tile = 'if (kingpost_number(call, "tile", 0) != 5) return KINGPOST_DECLINED;'
    flags = ("--sweep", "tile=5", "--budget", "0.01", "--timeout", "100", "--tuning", "t.txt")
    file = here.folder / "t.txt"
    run = here.start_held("tune", *flags, before=3, afterwards=needs_tile)
    assert winners(here) == ["tile=5"] * 3
    with file.open() as first_version:
        file.write_text(file.read_text() + "# no line end")
        here.release(run, ending)
        lines = first_version.read().splitlines()
    finished = 3 if ending else 5
    assert len(lines) == 3 + finished and "# no line end" in lines
    assert winners(here) == ["tile=5"] * finished


def test_luck_is_not_stored(here):
    done, problem = tune(here, here.suite(here.case("a")), "15")
    assert problem["trials"][0]["speedup"] == pytest.approx(3)
    assert problem["confirmations"][0]["verdict"] == "same"
    assert problem["winner"] is None
    assert "nothing was confirmed faster" in done.stdout
    assert winners(here) == []


def test_a_kernel_without_defaults_starts_from_the_suites_first_values(here):
    here.environment["MOOD"] = "needy"
    space = {"op": "ConvTranspose", "tunableSpace": {"tile": [1, 3]}, "cases": [here.case("a")]}
    suite = here.write("space.json", json.dumps(space))
    kept = "kingpost-tuning 1\n# mine\nhalf a | line\n"
    here.write(".kingpost/tuning.txt", kept)
    done = here.run("tune", suite, "--runner", RUNNER)
    assert "line 3, which is damaged" in done.stderr
    assert "does not run without the parameters" in done.stdout
    text = (here.folder / ".kingpost/tuning.txt").read_text()
    assert text.startswith(kept)
    assert text.endswith("| tile=1\n")

    # A stored winner that is no worse does not give way to the stand-in.
    here.write(".kingpost/tuning.txt", text.replace("tile=1\n", "tile=4\n"))
    here.run("tune", suite, "--runner", RUNNER)
    assert (here.folder / ".kingpost/tuning.txt").read_text().endswith("| tile=4\n")


def test_a_compiled_kernel_gets_its_winner_until_it_changes(here):
    needs_tile = 'if (kingpost_number(call, "tile", 0) != 5) return KINGPOST_DECLINED;'
    suite, kernel = here.suite(here.case("a")), here.kernel(needs_tile)
    here.run("tune", suite, "--kernel", kernel, "--sweep", "tile=5,6", "--tuning", "t.txt")
    check = ["check", suite, "--kernel", kernel, "--tuning", "t.txt", "--json", "out.json"]
    here.run(*check)
    assert here.statuses(kernel) == {"a": "passed"}
    here.kernel(needs_tile + " y[0] += 0;")
    assert "stale winners of mine.c" in here.run(*check, status=2).stderr
    assert here.statuses(kernel) == {"a": "unsupported"}


def test_our_candidates_all_pass_and_any_of_them_can_be_loaded(here):
    # No gain can pass this threshold, so what is stored does not depend on the times.
    flags = ["--budget", "0.3", "--threshold", "99", "--sweep", "typo=1", "--tuning", "t.txt"]
    assert "--sweep typo" in here.run("tune", *PRODUCT, *flags, "--json", "out.json").stderr
    machine, (problem,) = here.read()["environment"], here.read()["cases"][0]["problems"]
    assert {trial["status"] for trial in problem["trials"]} == {"passed"}

    trial = problem["trials"][-1]
    knobs = ", ".join(f"{name}={value}" for name, value in trial["knobs"].items())
    fields = [f"kingpost {machine['version']}", "cpu", machine["device"], machine["isa"], "1"]
    line = " | ".join([*fields, problem["problem"], trial["kernel"], knobs])
    here.write("t.txt", f"kingpost-tuning 1\n{line}\n")
    listed = here.run("list", *PRODUCT, "--explain", "--tuning", "t.txt")
    assert f"{trial['description']} (tuned)" in listed.stdout
    assert "(tuned)" not in here.run("list", *PRODUCT, "--explain").stdout
    check = ["check", *PRODUCT, "--tuning", "t.txt", "--json", "check.json"]
    assert "warning" not in here.run(*check).stderr
    assert here.read("check.json")["results"][0]["tuned"]

    here.write("t.txt", f"kingpost-tuning 1\n{line.replace(trial['kernel'] + ' |', 'gone |')}\n")
    assert "tuning_digest was" in here.run(*check, "--resume", status=2).stderr
    assert here.run(*check).stderr.count("stale winner") == 1
    assert "tuned" not in here.read("check.json")["results"][0]


@pytest.mark.parametrize("text", ["kingpost-tuning 2\nof the future\n", "# Notes\nmine\n"])
def test_a_file_that_is_not_understood_is_never_overwritten(here, text):
    here.write("t.txt", text)
    assert "left as it is" in here.run("tune", *PRODUCT, "--tuning", "t.txt", status=2).stderr
    assert here.run("check", *PRODUCT, "--tuning", "t.txt").stderr.count("It is ignored") == 1
    assert (here.folder / "t.txt").read_text() == text


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["check", "--math", "loose"], "exact or fast"),
        (["check", "--tuning", "missing.txt"], "cannot read the tuning file"),
        (["tune", "--sweep", "tile"], "NAME=V1,V2"),
        (["tune", "--sweep", "tile=1,x"], "whole numbers"),
        (["tune", "--sweep", "a|b=1"], "cannot be swept"),
        (["tune", "--runner", RUNNER], "--sweep NAME"),
        (["tune", "--tuning", "t.txt", "--json", "./t.txt"], "would overwrite"),
        (["tune", "--tuning", "."], "cannot write"),
    ],
)
def test_bad_usage_is_named(here, words, message):
    assert message in here.run(*words, *PRODUCT, status=2).stderr


def test_only_what_may_be_inexact_gets_the_normwise_bound(here):
    suite = here.suite(here.case("a"))
    here.environment["MOOD"] = "slack"
    check = ["check", suite, "--runner", RUNNER, "--json", "out.json"]
    here.run(*check, status=1)
    here.run(*check, "--math", "fast")
    ours, theirs = here.read()["results"]
    assert "inexact" not in ours
    assert ours["check_method"] == "f64, every element, 3 variations"
    assert theirs["check_method"] == "f64, every element, norm-wise bound, 3 variations"
    here.environment["MOOD"] = "slack exact"
    assert "--math fast" in here.run(*check, "--math", "fast", status=1).stdout


def test_fast_and_exact_runs_are_never_taken_for_each_other(here):
    bench = ["bench", here.suite(here.case("a")), "--budget", "0.01"]
    assert "error" not in here.run(*bench, "--json", "exact.json").stdout
    table = here.run(*bench, "--math", "fast", "--json", "fast.json").stdout
    assert "fast math" in table
    assert "error" in table
    compared = here.run("compare", "exact.json", "fast.json", status=2)
    assert "math is" in compared.stdout + compared.stderr
    assert "math was" in here.run(*bench, "--json", "fast.json", "--resume", status=2).stderr
