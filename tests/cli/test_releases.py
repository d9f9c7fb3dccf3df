"""What each release stored still opens, whole. The files under releases/ are never changed."""

import csv
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

RELEASES = sorted((Path(__file__).parent / "releases").iterdir())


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
