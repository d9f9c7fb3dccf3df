"""What `bench` records, and what happens when it cannot."""

import json
import shlex
import signal
import subprocess
import time

import pytest
from histories import AWKWARD_NAMES, BENCH, HISTORY, commit_all, compare, git, query


def test_a_run_is_recorded_with_its_commit_setup_and_samples(here):
    git(here, "init", "-b", "trunk")
    names = [name for name in AWKWARD_NAMES if name.isprintable()]
    suite = here.suite(*(here.case(name, 8 + i) for i, name in enumerate(names)))
    commit = commit_all(here)
    here.run(*BENCH, suite, "--json", "out.json")

    [(*revision, header)] = query(here, "SELECT commit_id, branch, dirty, header FROM runs")
    assert revision == [commit, "trunk", 0]
    rows = query(here, "SELECT name, document FROM results ORDER BY id")
    assert [name for name, _ in rows] == names
    assert json.loads(header).items() <= here.read().items()
    assert {"environment", "protocol", "ceilings"} <= json.loads(header).keys()
    assert [json.loads(row) for _, row in rows] == here.read()["results"]
    assert here.read()["results"][0]["samples_ns"]
    assert ".kingpost" not in git(here, "status", "--porcelain")

    here.run(*BENCH, here.suite(here.case("edited")))
    assert query(here, "SELECT dirty FROM runs ORDER BY id") == [(0,), (1,)]


def test_flags_choose_the_file_or_none(here):
    suite = here.suite(here.case("one"))
    here.run("check", suite)
    here.run(*BENCH, suite, "--no-history")
    here.run(*BENCH, suite, "--history", "deep/er/h.db")
    assert not (here.folder / ".kingpost").exists()
    assert query(here, "SELECT name FROM results", file="deep/er/h.db") == [("one",)]
    for flags, words in [
        (["--history", "h.db", "--no-history"], "contradict"),
        (["--history", "h.db", "--json", "./h.db"], "overwrite the history"),
        (["--history", "deep"], "not a file"),
        (["--history", suite], "not an SQLite file"),
    ]:
        assert words in here.run(*BENCH, suite, *flags, status=2).stderr


def test_a_kernel_is_tracked_by_its_name_and_its_own_repository(here):
    git(here, "init", "-b", "elsewhere")
    suite = here.suite(here.case("old_name"))
    commit_all(here)
    kernel = here.kernel(name="theirs/mine.c")
    git(here, "init", "-b", "main", folder="theirs")
    first = commit_all(here, "theirs")
    here.run(*BENCH, suite, "--kernel", kernel)

    git(here, "switch", "-c", "broken", folder="theirs")
    git(here, "mv", "mine.c", "moved.c", folder="theirs")
    kernel = here.kernel("y[0] += 1;", name="theirs/src/mine.c")
    second = commit_all(here, "theirs")
    here.run(*BENCH, here.suite(here.case("old_name_0")), "--kernel", kernel, status=1)

    tracked = "SELECT commit_id, branch FROM revisions WHERE implementation = 'mine.c' ORDER BY run"
    assert query(here, tracked) == [(first, "main"), (second, "broken")]
    [change] = compare(here, first[:8], "broken", status=1).values()
    assert (change["implementation"], change["finding"]) == ("mine.c", "new_failure")
    assert (change["case"], change["former_name"]) == ("old_name_0", "old_name")


@pytest.mark.parametrize("in_repository", [True, False])
def test_kernels_of_one_name_in_two_folders_are_two_trends(here, in_repository):
    bench = (*BENCH, here.suite(here.case("a")), "--kernel")
    kernels = [here.kernel(name=name) for name in ("mine.c", "one/mine.c", "two/mine.c")]
    if in_repository:
        git(here, "init", "-b", "main")
        commit_all(here)
    for i, kernel in enumerate(kernels):
        here.run(*bench, kernel, "--json", f"{i}.json")
    here.run(*bench, str(here.folder / "one/mine.c"), "--kernel", "./two/mine.c")
    names = "SELECT implementation FROM series WHERE implementation != 'kingpost' ORDER BY 1"
    assert [name for (name,) in query(here, names)] == kernels
    here.run("compare", "1.json", "2.json", "--json", "changes.json")
    found = {(c["implementation"], c["finding"]) for c in here.read("changes.json")["changes"]}
    assert found == {("one/mine.c", "vanished"), ("two/mine.c", "appeared")}


def test_a_baseline_is_no_namesake(here):
    kernel, old = here.kernel(name="src/mine.c"), here.kernel(name="old/mine.c")
    flags = ("--kernel", kernel, "--baseline", old, "--threshold", "99")
    here.run(*BENCH, here.suite(here.case("a")), *flags)
    assert ("mine.c",) in query(here, "SELECT implementation FROM series")


def test_a_newer_file_is_refused_untouched(here):
    suite = here.suite(here.case("one"))
    here.run(*BENCH, suite)
    query(here, "PRAGMA user_version = 99")
    before = (here.folder / HISTORY).read_bytes()
    for command in ([*BENCH, suite], ["report"], ["compare", "latest", "latest"]):
        assert "use a newer kingpost" in here.run(*command, status=2).stderr
    assert (here.folder / HISTORY).read_bytes() == before


def test_runs_with_other_flags_or_another_compiler_are_another_trend(here):
    git(here, "init", "-b", "main")
    bench = (*BENCH, here.suite(here.case("a")), "--kernel", here.kernel())
    here.environment.pop("CC", None)
    commit_all(here)
    for _ in range(2):
        here.run(*bench, "--kernel-flags=-O0")
    commit_all(here)
    here.run(*bench)
    assert compare(here, "HEAD~1", "HEAD", status=2)["a"]["finding"] == "passed"
    assert here.read("changes.json")["differences"] == [
        'kernel_flags is "-O0" in base and the default in head'
    ]

    # Where both sides have the same flags, those runs alone are compared.
    git(here, "switch", "--detach", "HEAD~1")
    here.run(*bench, "--json", "out.json")
    here.run(*bench, "--kernel-flags=-O0")
    here.environment["CC"] = "cc -fno-inline"
    here.run(*bench)
    # The times are real, so the verdict may be any.
    here.shell(f"{shlex.quote(here.binary)} compare HEAD main --json changes.json; [ $? != 2 ]")
    [change] = here.read("changes.json")["changes"]
    assert change["base_ns"] == here.read()["results"][1]["median_ns"]


def test_shards_written_at_once_or_merged_are_one_run(here):
    suite = here.suite(*(here.case(f"case{i}", 8 + i) for i in range(6)))
    files = [f"{k}.json" for k in (1, 2, 3)]
    writers = [
        here.start(here.binary, *BENCH, suite, "--shard", f"{file[0]}/3", "--json", file)
        for file in files
    ]
    for writer in writers:
        here.finish(writer, 0)
    assert query(here, "SELECT count(DISTINCT run), count(*) FROM results") == [(3, 6)]
    assert "6 passed" in here.run("report").stdout

    here.run("merge", *files, "--json", "all.json", "--history", HISTORY)
    assert query(here, "SELECT count(*) FROM results") == [(6,)]
    assert [each["speedup"] for each in compare(here, "latest", "all.json").values()] == [1] * 6
    assert "6 passed" in here.run("report", "all.json").stdout


def test_a_killed_run_keeps_its_cases_and_resumes_as_the_same_run(here):
    suite = here.suite(here.case("first", 8), here.case("second", 9))
    kernel = here.kernel(
        'while (n == 9 && !access("hold", F_OK)) fclose(fopen("waiting", "w")), usleep(10000);'
    )
    here.write("hold", "")
    process = here.start(here.binary, *BENCH, suite, "--kernel", kernel)
    while not (here.folder / "waiting").exists():
        assert process.poll() is None, process.communicate()
        time.sleep(0.01)
    process.kill()
    here.finish(process, -signal.SIGKILL)
    (here.folder / "hold").unlink()

    cases = "SELECT DISTINCT run, name FROM results ORDER BY name"
    assert query(here, cases) == [(1, "first")]
    assert "did not finish" in here.run("report").stdout
    here.run(*BENCH, suite, "--kernel", kernel, "--resume")
    assert query(here, cases) == [(1, "first"), (1, "second")]
    assert "did not finish" not in here.run("report").stdout


def test_a_history_that_cannot_be_written_loses_no_result(here):
    suite = here.suite(here.case("one"))
    here.write(".kingpost", "a file, where the folder would go")
    run = here.run(*BENCH, suite)
    assert "one" in run.stdout and "--resume adds them" in run.stderr
    here.run(*BENCH, suite, "--history", ".kingpost/named.db", "--json", "out.json", status=2)
    assert here.statuses() == {"one": "passed"}

    (here.folder / ".kingpost").unlink()
    assert "1 of 1 case already done" in here.run(*BENCH, suite, "--resume").stderr
    assert query(here, "SELECT name FROM results") == [("one",)]


def test_a_full_disk_loses_no_result(here):
    private_mounts = ["unshare", "--map-root-user", "--mount"]
    (here.folder / "disk").mkdir()
    mount = "mount -t tmpfs -o size=1m tmpfs disk"
    probe = f"{' '.join(private_mounts)} {mount}"
    if subprocess.run(probe, shell=True, cwd=here.folder, capture_output=True).returncode != 0:
        pytest.skip("this user may not mount a small disk")
    suite = here.suite(here.case("before", 8), here.case("full1", 9), here.case("full2", 10))
    bench = f"{here.binary} {' '.join(BENCH)} {suite} --history disk/h.db"
    script = f"""set -e; {mount}
        {bench} --filter before
        ! cat /dev/zero >disk/filler
        {bench} --filter 'full*' --json out.json || echo "status $?"
        cp disk/h.db full.db
        rm disk/filler
        {bench} --filter 'full*' --json out.json --resume
        cp disk/h.db after.db"""
    run = here.finish(here.start(*private_mounts, "bash", "-c", script), 0)
    assert "disk is full" in run.stderr and "status 2" in run.stdout
    assert "2 of 2 cases already done" in run.stderr
    for file, count in [("full.db", 1), ("after.db", 3)]:
        assert query(here, "PRAGMA integrity_check", file=file) == [("ok",)]
        assert query(here, "SELECT count(*) FROM results", file=file) == [(count,)]
