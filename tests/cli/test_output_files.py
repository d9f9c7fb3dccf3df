"""An output replaces only its own kind, and one writer never undoes another in silence."""

import json
import os
import signal

import numpy as np
import pytest
from histories import BENCH, HISTORY

OTHER_FILES = {
    "a suite": json.dumps({"op": "ConvTranspose", "cases": []}),
    "another program's results": json.dumps({"schema": 1, "results": [{"score": 1}]}),
    "a header": "#pragma once\n#include <math.h>\n",
    "a page": "<!DOCTYPE html>\n<title>Mine</title>\n",
    "a table": "suite,case\nmine,1\n",
    "one byte": "x",
}
WRITERS = [
    "check tiny.json --json",
    "check tiny.json --resume --json",
    "bench tiny.json --json",
    "bench tiny.json --slurm 2 --json",
    "bench tiny.json --history",
    "list tiny.json --json",
    "info --json",
    "tune tiny.json --json",
    "tune tiny.json --tuning",
    "merge run.json --json",
    "merge run.json --history",
    "compare run.json run.json --json",
    "report run.json --format markdown --output",
    "report run.json --format html --output",
    "report run.json --format csv --output",
    "records export run.json --output",
]


@pytest.fixture
def ran(here):
    here.run(*BENCH, here.suite(here.case("a")), "--json", "run.json")
    return here


def assert_refused(here, name, *arguments):
    before = (here.folder / name).read_bytes()
    run = here.run(*arguments, status=2)
    assert (here.folder / name).read_bytes() == before
    return run.stderr


def test_a_glob_after_json_loses_no_suite(here):
    here.suite(here.case("a"), name="a.json")
    here.suite(here.case("b"), name="b.json")
    error = assert_refused(here, "a.json", "check", "--json", "a.json", "b.json")
    assert "a.json" in error and "not a results file" in " ".join(error.split())


def test_no_flag_replaces_another_kind_of_file(ran):
    for text in OTHER_FILES.values():
        ran.write("mine", text)
        for writer in WRITERS:
            assert "mine" in assert_refused(ran, "mine", *writer.split(), "mine"), writer


def test_measurements_are_not_replaced_by_other_outputs(ran):
    ran.run("tune", "tiny.json", "--budget", "0.01", "--tuning", "winners", "--json", "tune.json")
    for name in ("run.json", "tune.json", "winners", HISTORY):
        assert_refused(ran, name, "list", "tiny.json", "--json", name)
        assert_refused(ran, name, "report", "--output", name)
        assert_refused(ran, name, "compare", "latest", "latest", "--json", name)
    assert_refused(ran, "run.json", "tune", "tiny.json", "--json", "run.json")
    assert_refused(ran, "tune.json", "check", "tiny.json", "--json", "tune.json")


@pytest.mark.parametrize(
    "command",
    [
        "check tiny.json --json out",
        "list tiny.json --json out",
        "merge run.json --json out",
        "compare run.json run.json --json out",
        "tune tiny.json --budget 0.01 --json out",
        *(f"report --format {name} --output out" for name in ("markdown", "html", "csv", "junit")),
    ],
)
def test_an_empty_file_and_an_earlier_output_are_replaced(ran, command):
    out = ran.folder / ran.write("out", "")
    for _ in range(2):
        os.utime(out, (0, 0))
        ran.run(*command.split())
        assert out.stat().st_mtime > 0 and out.stat().st_size > 0


def test_two_flags_cannot_name_one_file(here):
    here.suite(here.case("a"))
    for flags in ("bench --history", "tune --tuning", "check --dump"):
        here.run(*flags.split(), "./new", "--json", "new", "tiny.json", status=2)
        assert not (here.folder / "new").exists()


def test_an_export_keeps_what_was_added_to_an_earlier_one(ran):
    export = ("records", "export", "run.json", "--output", "records")
    ran.run(*export)
    project = "records/project-kingpost.json"
    edited = ran.read(project)
    edited["metadata"]["title"] = "Ours"
    ran.write(project, json.dumps(edited))
    assert "has been edited" in " ".join(ran.run(*export).stderr.split())
    assert ran.read(project) == edited

    submission = "records/submission.yaml"
    ran.write(submission, "# Ask first\n" + (ran.folder / submission).read_text())
    assert_refused(ran, submission, *export)


def test_a_second_run_with_the_same_json_is_refused(here):
    first = here.start_held("check", "--json", "out.json", before=0)
    (here.folder / "link.json").symlink_to("out.json")
    for words in (
        "check --json out.json",
        "bench --resume --json link.json",
        "list --json out.json",
    ):
        assert "another kingpost" in here.run(*words.split(), "tiny.json", status=2).stderr
    here.run("check", "tiny.json", "--json", "other.json")
    here.release(first)
    assert here.statuses("mine.c") == {"held": "passed", "last": "passed"}


def test_a_file_that_changes_under_a_run_is_kept_and_so_are_the_results(here):
    run = here.start_held("check", "--json", "out.json")
    here.write("out.json", "from another machine")
    error = here.release(run, status=2).stderr
    assert (here.folder / "out.json").read_text() == "from another machine"
    (spare,) = (here.folder / "state").rglob("*.json")
    assert str(spare) in error
    assert len(here.read(spare)["results"]) == 6


def test_a_twin_run_does_not_take_the_first_ones_progress(here):
    first = here.start_held("check")
    assert "another kingpost" in here.run("check", "tiny.json").stderr
    here.release(first, signal.SIGINT)
    resumed = here.run("check", "tiny.json", "--kernel", "mine.c", "--resume")
    assert "1 of 3 cases already done" in resumed.stderr


def dump(here, *words):
    """Fails every case, and gives the folder that each one's message names."""
    kernel = here.kernel("y[0] += 1;")
    here.run("check", *words, "--kernel", kernel, "--dump", "dump", "--json", "out.json", status=1)
    rows = [row for row in here.read()["results"] if row["role"] == "kernel"]
    return [here.folder / row["message"].split("are saved in ")[1] for row in rows]


def test_each_failed_case_has_a_folder_of_its_own(here):
    names = ["silu", "a/b", "a_b", "é" * 150 + "1", "é" * 150 + "2"]
    here.suite(*(here.case(name, 8 + i) for i, name in enumerate(names)), name="one.json")
    here.suite(here.case("silu", 13), name="two.json")
    folders = dump(here, "one.json", "two.json")
    assert [np.load(folder / "x.npy").size for folder in folders] == list(range(8, 14))
    assert len(list((here.folder / "dump").iterdir())) == 6
    assert folders[0] == here.folder / "dump/silu/mine.c"

    # A later run replaces the dumps of its own cases, and no other.
    assert dump(here, "one.json", "two.json") == folders
    assert dump(here, "two.json") != folders[:1]
    assert [np.load(folder / "x.npy").size for folder in folders] == list(range(8, 14))


def test_a_dump_replaces_no_tensor_that_it_did_not_save(here):
    here.suite(here.case("a"), here.case("b", 9))
    dump(here, "tiny.json", "--filter", "b")
    mine = [here.write(name, "mine") for name in ("dump/a/mine.c/x.npy", "dump/b/mine.c/own.npy")]
    assert [np.load(folder / "x.npy").size for folder in dump(here, "tiny.json")] == [8, 9]
    assert [(here.folder / name).read_text() for name in mine] == ["mine", "mine"]


def test_runs_that_overlap_dump_apart(here):
    first = here.start_held("check", "--dump", "dump", afterwards="y[0] += 1;")
    second = dump(here, "tiny.json", "--seed", "1")
    here.release(first, status=1)
    inputs = {path.read_bytes() for path in (here.folder / "dump").rglob("x.npy")}
    assert (len(second), len(inputs)) == (3, 6)


def test_a_glob_after_json_loses_no_earlier_run(here):
    suite = here.suite(here.case("a", 8), here.case("b", 9), here.case("c", 10))
    for name in "abc":
        here.run("check", suite, "--filter", name, "--json", f"{name}.json")
    assert "another run" in assert_refused(here, "a.json", "merge", "--json", "a.json", "b.json")
    assert_refused(here, "a.json", "merge", "--json", "a.json", "b.json", "c.json")
    here.run("check", suite, "--filter", "a", "--json", "a2.json")
    assert_refused(here, "a.json", "merge", "--json", "a.json", "a2.json")
    assert_refused(here, "a.json", "compare", "--json", "a.json", "b.json", "c.json")
    assert_refused(here, "a.json", "report", "--output", "a.json", "b.json")

    for _ in range(2):
        here.run("merge", "--json", "all.json", "b.json", "c.json")
    here.run("merge", "a.json", "b.json", "--json", "all.json")


def test_a_glob_after_json_loses_no_other_suites_results(here):
    suite = here.suite(here.case("a"))
    here.run("check", "relu", "--set", "M=1", "--json", "out.json")
    assert_refused(here, "out.json", "check", "--json", "out.json", suite)
    here.run("check", suite, "--json", "out.json")
    here.run("check", "--json", "out.json", suite)

    # No pattern leaves this file out.
    here.write("other.json", "{}")
    here.run("check", "relu", "--set", "M=1", "--json", "out.json")
    here.run("check", "--json", "out.json", suite)
