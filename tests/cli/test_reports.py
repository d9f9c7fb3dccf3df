"""`kingpost report`, as Markdown, CSV and JUnit XML. test_page.py has the HTML."""

import csv
import html
import re
import xml.etree.ElementTree as ElementTree

import pytest
from histories import AWKWARD_NAMES, SPELLED_NAMES, Past, digest, query

WRONG = "incorrect_numerical"


@pytest.fixture
def past(here):
    return Past(here)


def pull_request(past):
    for wobble in range(10):
        names = ("breaks", "slows", "speeds", "stays", "goes")
        past.record(dict.fromkeys(names, 10000 + wobble % 3) | {"declines": "unsupported"})
    head = {"breaks": WRONG, "slows": 13000, "speeds": 5000, "stays": 10001, "comes": 700}
    past.record(head | {"declines": "unsupported"}, branch="feature")


def read_csv(here, *arguments):
    here.run("report", *arguments, "--output", "report.csv")
    with open(here.folder / "report.csv", newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, strict=True))


def test_the_comment_leads_with_what_matters_and_folds_the_rest(here, past):
    pull_request(past)
    comment = here.run("report", "--format", "markdown").stdout
    assert comment.startswith("### ❌ kingpost: 1 new failure, 1 regression\n")
    shown, folded = comment.split("<details>", 1)
    assert re.findall(r"^\| `(\w+)`", shown, re.MULTILINE) == ["breaks", "slows", "speeds"]
    assert re.findall(r"^\| `(\w+)`", folded, re.MULTILINE) == [
        "goes",
        "comes",
        "stays",
        "declines",
    ]
    assert "against `main (" in shown
    assert "| `goes` | vanished |  |  |" in folded
    assert re.search(r"`slows` .* \*\*\+30%\*\* .* ▁{9}█ \|", shown)


def test_on_main_the_base_is_the_commit_before(here, past):
    past.record({"x": 1000})
    assert here.run("report").stdout.startswith("### ✅ kingpost: No failures\n")
    assert "no_such is neither" in here.run("report", "--base", "no_such").stderr
    before = past.record({"x": 3000})
    past.record({"x": 1000})
    comment = here.run("report").stdout
    assert "1 faster" in comment and before[:7] in comment
    assert "1 regression" in here.run("report", before).stdout


@pytest.mark.parametrize("stem", ["case", "<日本|" * 400], ids=["short", "long"])
def test_a_huge_run_fits_a_comment_and_each_part_keeps_a_share(here, past, stem):
    names = [f"{i}{stem}" for i in range(1600)]
    base = past.file("a.json", dict.fromkeys(names, 1000))
    head = past.file(
        "b.json", {name: [WRONG, 3000, 300, 1000][i % 4] for i, name in enumerate(names)}
    )
    comment = here.run("report", head, "--base", base).stdout
    assert len(comment.encode()) < 65000
    assert "400 new failures, 400 regressions" in comment and "left out for length" in comment
    assert re.search(r"#### Slower\n\n.*\n.*\n\| ", comment)
    assert comment.count("<details>") == comment.count("</details>")


def test_csv_and_junit_hold_every_case(here, past):
    pull_request(past)
    rows = {row["case"]: row for row in read_csv(here)}
    assert len(rows) == 7 and all(None not in (*row, *row.values()) for row in rows.values())
    assert [rows["slows"][key] for key in ("median_ns", "base_median_ns", "finding")] == [
        "13000",
        "10000",
        "slower",
    ]
    assert (rows["goes"]["finding"], rows["goes"]["median_ns"]) == ("vanished", "")

    suites = ElementTree.fromstring(here.run("report", "--format", "junit").stdout)
    assert [suites.get(key) for key in ("tests", "failures", "skipped")] == ["6", "2", "1"]
    outcomes = {
        case.get("name"): (child.tag, child.get("type"))
        for case in suites.iter("testcase")
        for child in case
    }
    assert outcomes == {
        "breaks": ("failure", WRONG),
        "slows": ("failure", "regression"),
        "declines": ("skipped", None),
    }


def test_names_stay_text(here, past):
    past.record(dict.fromkeys(AWKWARD_NAMES, WRONG), branch=AWKWARD_NAMES[0])

    comment = here.run("report").stdout
    assert set(re.findall(r"<(\W*\w+)", comment)) == {"code", "/code", "sub", "/sub"}
    rows = [line.split("|") for line in comment.splitlines() if line.startswith("|")]
    assert {len(row) for row in rows} == {5}
    for name, row in zip(SPELLED_NAMES, rows[2:], strict=True):
        code = re.fullmatch(r" (?:`([^`]*)`|<code>((?:[^!-/:-@\[-`{-~]|&#\d+;)*)</code>) ", row[1])
        assert (code[1] or html.unescape(code[2])) == name

    as_text = [f"'{name}" if name.startswith("=") else name for name in SPELLED_NAMES]
    assert [row["case"] for row in read_csv(here)] == as_text

    suites = ElementTree.fromstring(here.run("report", "--format", "junit").stdout)
    in_xml = [name.replace("\uffff", "\ufffd") for name in SPELLED_NAMES]
    assert [case.get("name") for case in suites.iter("testcase")] == in_xml
    assert "\x1b" not in here.run("compare", "latest", "latest").stdout


def test_published_runs_are_shown_as_other_hardware(here, past):
    past.record({"mlp": 50_000_000, "other": 1000})
    values = ("digest", digest("mlp"), "H100", "torch", "mean", 3_790_000, "{}")
    query(here, "INSERT INTO published VALUES (?, ?, ?, ?, ?, ?, ?)", *values)
    comment = here.run("report").stdout
    assert "other hardware (not comparable)" in comment
    assert "| `mlp` | 50.0 ms | 3.79 ms | `H100` | `torch, mean` |" in comment


def test_bad_usage_is_named_and_overwrites_nothing(here, past):
    assert "has no runs" in here.run("report", status=2).stderr
    head = past.file("a.json", {"x": 1000})
    for arguments, words in [
        (["--format", "pdf"], "markdown, html, csv and junit"),
        (["--base", "missing.json"], "missing.json"),
        (["--output", head], "would overwrite"),
        (["--output", ".kingpost/history.db"], "would overwrite"),
        (["--output", "no/folder.md"], "cannot write"),
    ]:
        assert words in here.run("report", head, *arguments, status=2).stderr
