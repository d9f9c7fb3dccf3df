"""`kingpost compare`, on times that the tests choose."""

import json

import pytest
from histories import Past, commit_all, compare, digest, findings, git

WRONG = "incorrect_numerical"


@pytest.fixture
def past(here):
    return Past(here)


def test_each_kind_of_change_is_found_and_only_two_fail(here, past):
    changes = {
        "new_failure": (1000, WRONG),
        "still_failing": (WRONG, "timeout"),
        "slower": (1000, 1500),
        "faster": (1000, 600),
        "fixed": (WRONG, 1000),
        "appeared": (None, 1000),
        "vanished": (1000, None),
        "ambiguous": (1000, 1150),
        "unsupported": ("unsupported", "unsupported"),
    }

    def files(*without):
        return [
            past.file(
                f"{side}.json",
                {n: c[side] for n, c in changes.items() if c[side] and n not in without},
            )
            for side in (0, 1)
        ]

    assert findings(here, *files(), status=1) == {name: name for name in changes}
    printed = here.run("compare", "0.json", "1.json", status=1).stdout
    assert "1 new failure, 1 regression" in printed and "+50%" in printed
    assert (
        "1 appeared, 1 vanished" in " ".join(printed.split())
        and "new_failure went wrong" in printed
    )
    here.run("compare", *files("slower"), status=1)
    here.run("compare", *files("new_failure"), status=1)
    here.run("compare", *files("slower", "new_failure"))
    here.run("compare", *files("new_failure"), "--threshold", "60")


def test_a_case_is_its_workload_and_not_its_name(here, past):
    base = past.file("a.json", {"gemm": 1000, "resized": 1000, "dropped": 1000})
    renamed = {"median_ns": 2000, "workload": digest("gemm")}
    resized = {"median_ns": 9000, "workload": "another"}
    head = past.file("b.json", {"gemm_0": renamed, "resized": resized, "dropped": "unsupported"})
    here.run("compare", base, head, "--json", "out.json", status=1)
    assert [(c["case"], c["finding"]) for c in here.read()["changes"]] == [
        ("gemm_0", "slower"),
        ("resized", "appeared"),
        ("dropped", "vanished"),
        ("resized", "vanished"),
    ]


def test_files_with_only_the_fixed_fields_are_matched_by_name(here):
    for name, ns in [("a.json", 1000), ("b.json", 2000)]:
        row = {"suite": "s", "implementation": "kingpost", "status": "passed", "median_ns": ns}
        rows = [row | {"case": case, "interval_ns": [ns, ns]} for case in ("x", name)]
        here.write(name, json.dumps({"schema": 1, "environment": {"cpu": "c"}, "results": rows}))
    found = findings(here, "a.json", "b.json", status=1)
    assert found == {"x": "slower", "a.json": "vanished", "b.json": "appeared"}
    assert "did not finish" not in here.run("report", "b.json").stdout


@pytest.mark.parametrize(
    ("part", "field", "value"),
    [("environment", "cpu", "Another"), ("environment", "threads", 64), ("protocol", "cold", True)],
)
def test_other_setups_are_not_ranked_but_failures_still_count(here, past, part, field, value):
    base = past.file("a.json", {"x": 1000})
    other = {part: past.real[part] | {field: value}}
    run = here.run("compare", base, past.file("b.json", {"x": 5000}, **other), status=2)
    assert "not comparable" in run.stderr and field in run.stderr
    assert "SLOWER" not in run.stdout and "%" not in run.stdout
    here.run("compare", base, past.file("b.json", {"x": WRONG}, **other), status=1)


def test_a_new_version_or_system_is_the_same_setup(here, past):
    newer = past.real["environment"] | {"version": "9.0.0", "os": "Linux 99"}
    head = past.file("b.json", {"x": 5000}, environment=newer)
    assert findings(here, past.file("a.json", {"x": 1000}), head, status=1) == {"x": "slower"}


def test_each_case_is_judged_by_its_own_spread_between_runs(here, past):
    for wobble in (0, 3, -2, 4, -3, 1, -4, 2, -1, 3, 0):
        past.record({"steady": 10000 + 10 * wobble, "jumpy": 10000 + 600 * wobble})
    past.record({"steady": 11000, "jumpy": 14000}, branch="feature")
    changes = compare(here, "main", "feature", status=1)
    assert [changes[name]["finding"] for name in ("steady", "jumpy")] == ["slower", "ambiguous"]
    assert {change["evidence"] for change in changes.values()} == {"history"}

    # Each run's own interval is tight, so without the history the verdicts would be the reverse.
    on_main = {"revision": {"commit": "f" * 40, "branch": "main"}}
    base = past.file("a.json", {"steady": 10000, "jumpy": 10000}, **on_main)
    head = past.file("b.json", {"steady": 11000, "jumpy": 14000})
    assert findings(here, base, head, status=1) == {"steady": "slower", "jumpy": "ambiguous"}
    blind = findings(here, base, head, "--no-history", status=1)
    assert blind == {"steady": "ambiguous", "jumpy": "slower"}


def test_a_wide_interval_within_a_run_counts_too(here, past):
    head = past.file("b.json", {"x": {"median_ns": 1500, "interval_ns": [900, 2500]}})
    assert findings(here, past.file("a.json", {"x": 1000}), head) == {"x": "ambiguous"}


def test_a_commit_is_the_median_of_its_clean_runs(here, past):
    git(here, "init", "-b", "main")
    first = commit_all(here)
    git(here, "tag", "v1")
    for ns in (1000, 1010, 990, 1000, 3000):
        past.record({"x": ns}, commit=first)
    past.record({"y": 1000}, commit=first)
    second = commit_all(here)
    past.record({"x": 1000, "y": 1000}, commit=second)
    past.record({"x": 9000, "y": WRONG}, commit=second, dirty=True, code="edited")

    for base in ("v1", "HEAD~1", first, first[:7]):
        changes = compare(here, base, "main")
        assert (changes["x"]["base_ns"], changes["x"]["head_ns"]) == (1000, 1000)
        assert changes["y"]["finding"] == "ambiguous"
    assert findings(here, "HEAD", "latest", status=1)["y"] == "new_failure"
    assert compare(here, "v1", "v1")["x"]["speedup"] == 1

    commit_all(here)
    assert "the tip of main has no run" in here.run("compare", "v1", "main").stderr


def test_other_code_from_one_commit_is_not_in_its_median(here, past):
    base = past.record({"x": 9000}, code="generated before")
    past.record({"x": 9000}, commit=base, code="generated before")
    past.record({"x": 1000}, commit=base, code="generated now")
    change = compare(here, base, past.record({"x": 1000}, code="generated now"))["x"]
    assert (change["base_ns"], change["finding"]) == (1000, "ambiguous")


def test_a_baseline_in_heads_run_decides_if_it_is_the_bases_code(here, past):
    def paired_with(code):
        run = past.document({"x": 1050})
        run["identities"]["old"] = code
        run["results"].append(
            past.row("x", {"median_ns": 1000, "implementation": "old", "role": "build"})
        )
        verdict = {"speedup": 0.95, "interval": [0.94, 0.96], "verdict": "slower", "gates": True}
        run["comparisons"] = [{"suite": "tiny", "case": "x", "baseline": "old"} | verdict]
        return here.write("b.json", json.dumps(run))

    base = past.file("a.json", {"x": 1200}, code="base")
    assert compare(here, base, paired_with("base"), status=1)["x"]["evidence"] == "paired"
    assert compare(here, base, paired_with("other"))["x"]["evidence"] == "assumed"
    assert "1 regression" in here.run("report", "b.json").stdout


def test_what_cannot_be_found_is_named(here, past):
    good = past.file("a.json", {"x": 1000})
    past.record({"x": 1000}, commit="abcd1" + "0" * 35)
    past.record({"x": 1000}, commit="abcd2" + "0" * 35)
    for arguments, words in [
        ([good], "HEAD is required"),
        ([good, "nowhere"], "nowhere is neither a results file nor a commit or branch"),
        ([good, "abcd"], "is the start of both"),
        ([good, here.write("cut.json", '{"schema": 1, "res')], "cut.json"),
        ([good, past.file("none.json", {})], "holds no results"),
        ([good, good, "--history", "missing.db"], "there is no history at missing.db"),
        ([good, good, "--json", good], "would overwrite"),
    ]:
        assert words in here.run("compare", *arguments, status=2).stderr
