"""`check`, `bench` and `tune`, which run the command, so that a kernel meets the same guards."""

import json
import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, TypeAlias

from . import _pickling
from ._command import BINARY
from ._results import Results

File: TypeAlias = str | os.PathLike[str]
Kernel: TypeAlias = Callable[..., Any] | File
Framework: TypeAlias = Literal["numpy", "torch"]

# The digest makes the file, and so the kernel's identity in the results, follow the function.
_KERNEL_FILE = """\
# {digest}
import pickle
import sys
from pathlib import Path

FRAMEWORK = {framework!r}
sys.path[:0] = {path!r}
kernel, prepare = pickle.loads(Path(__file__).with_suffix(".pickle").read_bytes())
"""


def check(
    suite: File | Sequence[File],
    kernel: Kernel | Sequence[Kernel] | None = None,
    *,
    prepare: Callable[..., Any] | None = None,
    framework: Framework = "numpy",
    progress: bool = True,
    **flags: Any,
) -> Results:
    """Verifies kingpost, and `kernel` if it is given, on each case of the suite.

    `kernel` is a function `kernel(*inputs, **parameters)`, or a kernel's file, or a list of them.
    A function gets the arrays of `framework`, and what `prepare` returns as its parameter `state`.
    Any other keyword is a flag of `kingpost check`, such as `preset="smoke"`, `backend="cuda"`,
    `device=1`, `against=["torch"]` or `set={"M": [1, 7], "dtype": "bf16"}`.
    """
    return _run("check", suite, {"kernel": kernel} | flags, prepare, framework, progress)


def bench(
    suite: File | Sequence[File],
    kernel: Kernel | Sequence[Kernel] | None = None,
    *,
    prepare: Callable[..., Any] | None = None,
    framework: Framework = "numpy",
    progress: bool = True,
    **flags: Any,
) -> Results:
    """Verifies, as `check` does, and then times. The flags are those of `kingpost bench`."""
    return _run("bench", suite, {"kernel": kernel} | flags, prepare, framework, progress)


def tune(
    suite: File | Sequence[File],
    kernel: Kernel | Sequence[Kernel] | None = None,
    *,
    prepare: Callable[..., Any] | None = None,
    framework: Framework = "numpy",
    progress: bool = True,
    **flags: Any,
) -> Results:
    """Tunes kingpost's kernels, or the parameters of `kernel`. There is a row for each case.

    The flags are those of `kingpost tune`, such as `tuning="winners.txt"` or
    `sweep={"tile": [16, 32]}`.
    """
    return _run("tune", suite, {"kernel": kernel} | flags, prepare, framework, progress)


def _run(
    command: str,
    suite: Any,
    flags: dict[str, Any],
    prepare: Callable[..., Any] | None,
    framework: str,
    progress: bool,
) -> Results:
    suites = suite_words(command, suite, framework)
    with temporary_folder() as (folder, lifeline):
        files = KernelFiles(folder, prepare, framework)
        for name in ("kernel", "baseline"):
            flags[name] = [files.of(k, f"{command}: {name}") for k in _as_list(flags.get(name))]
        if prepare is not None and not files.written:
            raise ValueError(f"{command}: prepare needs a kernel that is a function")
        saved = Path(flags.pop("json", None) or folder / "results.json")
        words = [command, "--json", str(saved), *flag_words(flags), "--", *suites]
        environment = command_environment(has_functions=bool(files.written))
        status, tables, messages = _execute(words, environment, lifeline, progress)
        if status == 130:
            raise KeyboardInterrupt
        # With status 2, tables mean that only some of the suite's cases were unreadable.
        has_results = tables and "error: cannot write" not in messages and saved.exists()
        if status not in (0, 1) and not (status == 2 and has_results):
            error = ValueError if status == 2 else RuntimeError
            raise error(messages.strip() or f"kingpost {command} ended with status {status}")
        return Results(json.loads(saved.read_bytes()), tables, passed=status == 0)


def suite_words(caller: str, suite: Any, framework: str) -> list[str]:
    suites = _as_list(suite)
    if not suites or not all(isinstance(each, str | os.PathLike) for each in suites):
        raise TypeError(f"{caller}: suite must be a name or a path, or a list of them")
    if framework not in ("numpy", "torch"):
        raise ValueError(f"{caller}: framework must be 'numpy' or 'torch', not {framework!r}")
    return [os.fspath(each) for each in suites]


def command_environment(*, has_functions: bool) -> dict[str, str]:
    environment = os.environ | {"KINGPOST_PARENT": str(os.getpid())}
    # Only this interpreter can read the pickled code.
    if has_functions or not environment.get("KINGPOST_PYTHON"):
        environment["KINGPOST_PYTHON"] = sys.executable
    return environment


@contextmanager
def temporary_folder() -> Iterator[tuple[Path, int]]:
    """A folder, and a descriptor. If this process dies without cleaning up, a shell removes the
    folder once no other process holds that descriptor."""
    folder = Path(tempfile.gettempdir(), f"kingpost-{secrets.token_hex(8)}")
    script = 'trap "" HUP INT TERM; read -r line; command -p rm -rf -- "$0"'
    with subprocess.Popen(
        ["/bin/sh", "-c", script, folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as janitor:
        assert janitor.stdin is not None
        try:
            folder.mkdir(mode=0o700)
            yield folder, janitor.stdin.fileno()
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            janitor.kill()


class KernelFiles:
    """Writes, for each function, a kernel's file that loads it."""

    def __init__(self, folder: Path, prepare: Callable[..., Any] | None, framework: str) -> None:
        self._folder = folder
        self._prepare = prepare
        self._framework = framework
        self.written: list[Path] = []

    def of(self, kernel: Any, argument: str) -> File:
        if isinstance(kernel, str | os.PathLike):
            return kernel
        if not callable(kernel):
            raise TypeError(f"{argument} must be a function or a path, not {type(kernel).__name__}")
        try:
            pickled = _pickling.dumps(kernel, self._prepare)
        except Exception as error:
            raise TypeError(
                f"{argument} runs in another process, and uses something that cannot be sent "
                f"there ({error}). Make that thing in prepare, or put the kernel in a file"
            ) from error
        name = re.sub(r"\W", "", getattr(kernel, "__name__", type(kernel).__name__)) or "kernel"
        path = self._folder / f"{name}.py"
        if path in self.written:
            path = self._folder / f"{name}-{len(self.written) + 1}.py"
        path.with_suffix(".pickle").write_bytes(pickled)
        text = _KERNEL_FILE.format(
            digest=_pickling.digest(pickled),
            framework=self._framework,
            path=[os.path.abspath(entry) for entry in sys.path],
        )
        path.write_text(text, encoding="utf-8")
        self.written.append(path)
        return path


def _as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple | range) else [value]


def flag_words(flags: dict[str, Any]) -> Iterator[str]:
    for name, value in flags.items():
        flag = "--" + name.replace("_", "-")
        if isinstance(value, Mapping):
            value = [f"{key}={','.join(map(_word, _as_list(v)))}" for key, v in value.items()]
        if value is True:
            yield flag
        elif value is not False:
            yield from (f"{flag}={_word(each)}" for each in _as_list(value))


def _word(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _execute(
    words: list[str], environment: dict[str, str], lifeline: int, progress: bool
) -> tuple[int, str, str]:
    """Returns the exit status, the tables and the messages."""
    messages = []
    with (
        tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as tables,
        subprocess.Popen(
            [str(BINARY), *words],
            stdin=subprocess.DEVNULL,
            stdout=tables,
            stderr=subprocess.PIPE,
            env=environment,
            pass_fds=[lifeline],
            encoding="utf-8",
            errors="replace",
        ) as process,
    ):
        try:
            for line in process.stderr or ():
                messages.append(line)
                if progress:
                    print(line, end="", file=sys.stderr, flush=True)
        except BaseException:
            # A notebook's interrupt may reach only this process. The command stops its workers.
            process.send_signal(signal.SIGTERM)
            process.communicate()
            raise
        status = process.wait()
        tables.seek(0)
        return status, tables.read(), "".join(messages)
