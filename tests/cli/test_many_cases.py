"""A long run writes in proportion to its cases, and keeps them all if it is stopped."""

import signal
from pathlib import Path

import pytest


def bytes_written(here, cases):
    run = here.start_held("check", "--json", f"{cases}.json", before=cases)
    # This counts the process alone, and not its workers.
    counts = dict(line.split(": ") for line in Path(f"/proc/{run.pid}/io").read_text().splitlines())
    here.release(run)
    return int(counts["wchar"])


@pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="the system counts no writes")
def test_four_times_the_cases_write_about_four_times_the_bytes(here):
    assert bytes_written(here, 160) < 6 * bytes_written(here, 40)


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_keeps_every_finished_case(here, signal_number):
    here.release(here.start_held("check", "--json", "out.json", before=27), signal_number)
    assert here.read()["complete"] is False
    if signal_number == signal.SIGTERM:
        assert len(here.statuses()) == 27
    for journal in here.folder.glob(".out.json*"):
        journal.write_text(journal.read_text() + '\n{"schema":1,"cut sh')
    assert here.run("report", "out.json", "--format", "csv").stdout.count(",mine.c,") == 27

    run = here.run("check", "tiny.json", "--kernel", "mine.c", "--json", "out.json", "--resume")
    assert "27 of 29 cases already done" in run.stderr
    assert list(here.statuses()) == [*(f"early{i}" for i in range(27)), "held", "last"]
    assert len(here.read()["workloads"]) == 29
    assert not list(here.folder.glob(".out.json*"))
