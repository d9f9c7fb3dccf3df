"""Where the time goes in a user's Python."""

import signal
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from types import FrameType
from typing import Any

_PERIOD_SECONDS = 0.001


def profiler_of(run: Callable[[], Any], file: Path) -> Callable[[float], dict[str, Any]]:
    return lambda seconds: {"lines": _hot_lines(run, seconds, file.absolute().parent)}


def _hot_lines(run: Callable[[], Any], seconds: float, folder: Path) -> list[dict[str, Any]]:
    """The share of time that each line of the files in that folder takes, with what it calls."""
    spent: Counter[tuple[str, int]] = Counter()
    start = last = perf_counter()

    # A handler waits for the end of a library's call, so all the time since the last one counts.
    def sample(_: int, frame: FrameType | None) -> None:
        nonlocal last
        while frame and Path(frame.f_code.co_filename).absolute().parent != folder:
            frame = frame.f_back
        if frame and frame.f_lineno:
            spent[frame.f_code.co_filename, frame.f_lineno] += round(1e9 * (perf_counter() - last))
        last = perf_counter()

    usual = signal.signal(signal.SIGALRM, sample)
    signal.setitimer(signal.ITIMER_REAL, _PERIOD_SECONDS, _PERIOD_SECONDS)
    try:
        while perf_counter() - start < seconds:
            run()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, usual)
    total = max(spent.total(), 1)
    return [{"file": file, "line": line, "share": ns / total} for (file, line), ns in spent.items()]
