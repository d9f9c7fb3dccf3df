"""What each release stored still opens, whole. The files under releases/ are never changed."""

import csv
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

RELEASES = sorted((Path(__file__).parent / "releases").iterdir())

# Only kingpost's results are kept, since beside a user's kernel they have no trend in a report.
TWO_EARLIER_RUNS = """
    DELETE FROM results WHERE implementation != 'kingpost';
    CREATE TEMP TABLE copies AS SELECT -1 AS n UNION SELECT 0;
    INSERT INTO runs SELECT n, n, started, setup, code, 'abcdef', branch, dirty,
      json_set(header, '$.protocol.kernel_flags', '-O0') FROM runs, copies;
    INSERT INTO revisions SELECT n, implementation, 'abcdef', branch, dirty, code
      FROM revisions, copies;
    INSERT INTO results SELECT NULL, n, series, suite, name, implementation, status, median_ns,
      document, comparisons FROM results, copies;
"""


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def stored(request, here):
    shutil.copytree(request.param, here.folder, dirs_exist_ok=True)
    return here


def rows_of(results):
    return sorted(
        (row["case"], row["implementation"], row["status"], str(row.get("median_ns", "")))
        for row in results
    )


def reported(here, *words):
    report = here.run("report", *words, "--format", "csv")
    return rows_of(csv.DictReader(report.stdout.splitlines()))


def test_a_results_file_is_reported_and_loses_nothing_in_a_merge(stored):
    old = stored.read("results.json")
    assert reported(stored, "results.json", "--no-history") == rows_of(old["results"])
    stored.run("merge", "results.json", "--json", "out.json", status=1)
    merged = stored.read()
    assert (merged["results"], merged["comparisons"]) == (old["results"], old["comparisons"])


def test_a_history_is_reported_and_takes_new_runs(stored):
    with closing(sqlite3.connect(stored.folder / "old.db")) as history:
        history.executescript((stored.folder / "history.sql").read_text())
    wanted = rows_of(stored.read("results.json")["results"])
    assert reported(stored, "--history", "old.db") == wanted
    stored.run("bench", "suite.json", "--budget", "0.002", "--history", "old.db")
    with closing(sqlite3.connect(stored.folder / "old.db")) as history:
        assert history.execute("SELECT count(*) FROM runs").fetchone() == (2,)


@pytest.mark.parametrize("stored", [Path(__file__).parent / "releases/0.1.0"], indirect=True)
@pytest.mark.parametrize("mode", [0o644, 0o444], ids=["writable", "read-only"])
def test_an_old_historys_runs_with_kernel_flags_get_their_own_trend(stored, mode):
    with closing(sqlite3.connect(stored.folder / "old.db")) as history:
        history.executescript((stored.folder / "history.sql").read_text() + TWO_EARLIER_RUNS)
    (stored.folder / "old.db").chmod(mode)
    for head, runs in (("abcdef", 2), ("latest", 1)):
        page = stored.run("report", head, "--history", "old.db", "--format", "html").stdout
        data = json.loads(page.split('type="application/json">')[1].split("</script>")[0])
        assert [len(change["trend"]) for change in data["changes"]] == [runs] * 3


def test_a_suite_means_the_same_workloads(stored):
    def workloads(name):
        return {row["case"]: row["workload"] for row in stored.read(name)["results"]}

    stored.run("check", "suite.json", "--json", "out.json")
    assert workloads("out.json") == workloads("results.json")


def test_a_tuning_file_is_read_and_keeps_its_winners(stored):
    old = (stored.folder / "tuning.txt").read_text()
    words = ["suite.json", "--filter", "gate", "--budget", "0.01", "--tuning", "tuning.txt"]
    assert "damaged" not in stored.run("tune", *words).stderr
    assert (stored.folder / "tuning.txt").read_text().startswith(old)


def test_a_stored_workload_keeps_its_digest(stored):
    stored.run("check", "suite.json", "--json", "out.json")
    old = {(row["case"], row["workload"]) for row in stored.read("results.json")["results"]}
    assert {(row["case"], row["workload"]) for row in stored.read()["results"]} == old


def test_every_released_graph_keeps_its_digest(here):
    here.run("check", Path(__file__).with_name("released_digests.json"), "--json", "out.json")
    rows = here.read()["results"]
    assert rows
    assert [r["case"] for r in rows if not r["workload"].startswith(r["case"].split()[-1])] == []
