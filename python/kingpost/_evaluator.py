"""`Evaluator`, which keeps the command running from one candidate to the next."""

import json
import os
import signal
import subprocess
import tempfile
import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Any, Self

from ._command import BINARY
from ._harness import (
    File,
    Framework,
    Kernel,
    KernelFiles,
    command_environment,
    flag_words,
    suite_words,
    temporary_folder,
)
from ._results import Results

# Enough to rank candidates. A winner deserves a `bench` of its own.
_USUAL_BUDGET_SECONDS = 0.03


class Evaluator:
    """Checks and times candidate after candidate on one suite, as `bench` does.

    The problem, its references and the rivals are prepared once. Each candidate gets a new process
    and every guard. With `timed=False` it only checks. Other keywords are flags, as for `bench`.
    """

    def __init__(
        self,
        suite: File | Sequence[File],
        *,
        timed: bool = True,
        framework: Framework = "numpy",
        **flags: Any,
    ) -> None:
        suites = suite_words("Evaluator", suite, framework)
        self._framework = framework
        self._turn = threading.Lock()
        stack = ExitStack()
        self._close = weakref.finalize(self, stack.close)
        self._folder, lifeline = stack.enter_context(temporary_folder())
        if "baseline" in flags:
            files = KernelFiles(self._folder, None, framework)
            flags["baseline"] = files.of(flags["baseline"], "Evaluator: baseline")
        if timed and not flags.get("protocol"):
            flags.setdefault("budget", _USUAL_BUDGET_SECONDS)
        messages = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self._messages = stack.enter_context(messages)
        words = ["evaluate", "bench" if timed else "check", *flag_words(flags), "--", *suites]
        preloaded = {"KINGPOST_PRELOAD": "torch"} if framework == "torch" else {}
        self._process = subprocess.Popen(
            [BINARY, *words],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._messages,
            env=command_environment(has_functions=True) | preloaded,
            pass_fds=[lifeline],
            encoding="utf-8",
        )
        stack.callback(_stop, self._process)
        self._exchange("")

    def __call__(
        self, kernel: Kernel, *, kernel_flags: str = "", prepare: Callable[..., Any] | None = None
    ) -> Results:
        """`kernel` is a file or a function. Whatever is wrong with it becomes its result."""
        with self._turn:
            if not self._close.alive:
                raise ValueError("the Evaluator is closed")
            with tempfile.TemporaryDirectory(dir=self._folder) as folder:
                path = KernelFiles(Path(folder), prepare, self._framework).of(kernel, "kernel")
                request = {"kernel": os.path.abspath(path), "kernel_flags": kernel_flags}
                reply = self._exchange(json.dumps(request) + "\n")
        if "error" in reply:
            raise ValueError(reply["error"])
        return Results(json.loads(reply["document"]), reply["tables"], passed=reply["passed"])

    def close(self) -> None:
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _exchange(self, line: str) -> Any:
        assert self._process.stdin and self._process.stdout
        try:
            with suppress(BrokenPipeError):
                self._process.stdin.write(line)
                self._process.stdin.flush()
            if reply := self._process.stdout.readline():
                return json.loads(reply)
            raise _ending(self._process.wait(), self._messages)
        except BaseException:
            self.close()
            raise


def _ending(status: int, messages: IO[str]) -> BaseException:
    messages.seek(0)
    text = messages.read().strip() or f"kingpost ended with status {status}"
    return {2: ValueError, 130: KeyboardInterrupt}.get(status, RuntimeError)(text)


def _stop(process: subprocess.Popen[str]) -> None:
    process.send_signal(signal.SIGTERM)
    with suppress(BrokenPipeError):
        process.communicate()
