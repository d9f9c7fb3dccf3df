"""Users' text stays text wherever it is shown, and files are read as people save them."""

import csv
import json
import re

import pytest

RAW = "\x1b[2J\x07\x7f\x9b\u202e"
SPELLED = r"\x1b[2J\x07\x7f\xc2\x9b\xe2\x80\xae"


def has_control(text):
    return re.search("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202e]", text)


def test_control_characters_are_text_on_the_terminal_and_in_every_report(here):
    case = here.case("a" + RAW, provenance=RAW, preset=RAW)
    suite = here.suite(case, here.case("b", 9), name=f"s{RAW}.json")
    fails = 'if (n == 9) return call->message = "\\033[2J", KINGPOST_FAILED;'
    kernel = here.kernel(fails, name=f"k{RAW}.c")
    saved = f"out{RAW}.json"
    flags = ("--kernel", kernel, "--budget", "0.005", "--json", saved)
    for arguments, status in [
        (("list", suite), 0),
        (("list", suite, "--preset", "x" + RAW), 2),
        (("check", suite, "--kernel", kernel, "--dump", "dump" + RAW), 1),
        (("bench", suite, *flags), 1),
        (("compare", saved, saved), 0),
        (("merge", saved), 1),
        (("records", "export", saved, "--output", "records" + RAW), 0),
        (("records", "validate", "records" + RAW), 0),
        (("records", "import", "records" + RAW), 0),
        (("check", "missing" + RAW), 2),
        (("check", "--" + RAW), 2),
    ]:
        done = here.run(*arguments, status=status)
        assert not has_control(done.stdout + done.stderr), arguments

    reports = {
        form: here.run("report", saved, "--format", form).stdout
        for form in ("markdown", "csv", "junit", "html")
    }
    assert not any(map(has_control, reports.values()))
    rows = csv.DictReader(reports["csv"].splitlines())
    assert {row["implementation"] for row in rows} == {"kingpost", f"k{SPELLED}.c"}
    assert f"k{SPELLED}.c" in reports["junit"]
    assert json.dumps(f"k{SPELLED}.c") in reports["html"]


def test_a_tuning_file_cannot_steer_the_terminal(here):
    suite = here.suite(here.case("a"))
    name = here.write(f"t{RAW}.txt", "")
    done = here.run("check", suite, "--tuning", name)
    assert "is empty" in done.stdout + done.stderr
    assert not has_control(done.stdout + done.stderr)


@pytest.fixture
def results(here):
    here.run("check", here.suite(here.case("größe")), "--json", "out.json")
    return (here.folder / "out.json").read_text(encoding="utf-8")


def test_a_results_file_is_read_in_the_encoding_that_it_states(here, results):
    wanted = here.run("report", "out.json", "--format", "csv").stdout
    assert "größe" in wanted
    for encoding in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"):
        text = "\ufeff" + results.replace("\n", "\r\n")
        (here.folder / "saved.json").write_bytes(text.encode(encoding))
        assert here.run("report", "saved.json", "--format", "csv").stdout == wanted
    resumed = here.run("check", "tiny.json", "--json", "saved.json", "--resume")
    assert "1 of 1 case already done" in resumed.stderr


def test_an_encoding_that_is_not_stated_is_named(here, results):
    for encoding, cause in [("utf-16-le", "UTF-16"), ("cp1252", "Windows-1252")]:
        (here.folder / "saved.json").write_bytes(results.encode(encoding))
        message = here.run("report", "saved.json", status=2).stderr
        assert "saved.json" in message and cause in message and "as UTF-8" in message


@pytest.mark.parametrize(
    ("words", "status"),
    [("relu --kernel a.c", 2), ("relu --kernel a.py", 2), ("a.py", 2), ("relu --tuning a", 0)],
)
def test_code_and_tuning_files_in_utf16_are_named_as_such(here, words, status):
    (here.folder / words.split()[-1]).write_text("# text\n", encoding="utf-16")
    assert "UTF-16" in here.run("check", *words.split(), status=status).stderr
