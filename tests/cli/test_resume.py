"""Ctrl-C, and continuing afterwards."""

import json
import signal

import pytest


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_results_so_far_are_kept_and_not_run_again(here, signal_number):
    arguments = ["check", "tiny.json", "--kernel", "mine.c", "--json", "out.json"]
    here.release(here.start_held("check", "--json", "out.json"), signal_number)
    earlier = here.read()
    assert here.statuses() == {"early0": "passed"}
    assert earlier["complete"] is False

    run = here.run(*arguments, "--resume")
    assert "1 of 3 cases already done" in run.stderr
    assert "early0" in run.stdout
    assert list(here.statuses("mine.c").values()) == ["passed"] * 3
    assert here.read()["results"][:2] == earlier["results"]
    assert here.read()["complete"] is True


def test_ctrl_c_prints_the_table_and_resume_needs_no_results_file(here):
    arguments = ["check", "tiny.json", "--kernel", "mine.c"]
    run = here.release(here.start_held("check"), signal.SIGINT)
    assert "early0" in run.stdout
    assert "held" not in run.stdout
    assert "Interrupted after 1 of 3 cases" in run.stderr

    assert "1 of 3 cases already done" in here.run(*arguments, "--resume").stderr
    assert not list((here.folder / "state").rglob("*.json"))


def test_resume_with_nothing_saved_starts_afresh(here):
    run = here.run("check", here.suite(here.case("a")), "--json", "out.json", "--resume")
    assert "afresh" in run.stderr
    assert here.statuses() == {"a": "passed"}


def test_resume_runs_a_changed_case_again_and_keeps_the_unselected(here):
    arguments = ["check", "tiny.json", "--json", "out.json", "--resume"]
    here.suite(here.case("same"), here.case("changed", 9), here.case("gone", 10))
    here.run(*arguments)
    here.suite(here.case("same"), here.case("changed", 11))
    assert "changed has changed" in here.run(*arguments).stderr
    assert [row["flops"] for row in here.read()["results"]] == [16, 22, 20]


def test_a_saved_failure_still_fails_the_resumed_run(here):
    kernel = here.kernel("y[0] += 1;")
    arguments = ["check", here.suite(here.case("a")), "--kernel", kernel, "--json", "out.json"]
    here.run(*arguments, status=1)
    assert "incorrect_numerical" in here.run(*arguments, "--resume", status=1).stdout


def test_resume_refuses_a_changed_run_and_leaves_the_file(here):
    arguments = ["check", here.suite(here.case("a")), "--kernel", here.kernel()]
    arguments += ["--json", "out.json", "--resume"]
    here.run(*arguments)
    saved = here.read()

    def refusal(document, *flags):
        text = json.dumps(document)
        here.write("out.json", text)
        error = here.run(*arguments, *flags, status=2).stderr
        assert (here.folder / "out.json").read_text() == text
        return error

    def with_field(part, key, value):
        return saved | {part: saved[part] | {key: value}}

    assert "seed was 0 and is now 5" in refusal(saved, "--seed", "5")
    assert 'cpu was "Other"' in refusal(with_field("environment", "cpu", "Other"))
    assert "build of kingpost" in refusal(with_field("identities", "kingpost", "0"))
    assert "newer kingpost" in refusal(saved | {"schema": 2})
    assert "not an object" in refusal(["a shopping list"])
    here.kernel("y[0] = x[0] * w[0];")
    assert "mine.c changed" in refusal(saved)
