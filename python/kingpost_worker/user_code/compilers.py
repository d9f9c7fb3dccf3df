"""The compilers that a user's Python code starts: where they work, and whose time they take.

The harness gives compilers limits of their own, and knows them by their processes' names. Some run
inside the worker, so the worker takes the name "compiling" for as long as it is in one.
"""

import getpass
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from .extensions import in_own_folder

_Function = Callable[..., Any]

# For each module, the functions in which it compiles. Importing it counts as compiling too, since
# that may take longer than a short --timeout.
_ENTRY_POINTS = {
    "torch": (),
    "torch._dynamo": (),
    "torch._dynamo.convert_frame": ("_compile",),
    "torch._inductor.compile_fx": (),
    "torch.utils.cpp_extension": ("load", "load_inline"),
    "triton": (),
    "triton.compiler.compiler": ("compile",),
    "numba": (),
    "numba.core.compiler": ("compile_extra",),
    "numba.core.dispatcher": ("Dispatcher.compile",),
}
# Each of these names its files by their content, and leaves no lock behind when it is killed.
_CACHES = {
    "TORCHINDUCTOR_CACHE_DIR": "inductor",
    "TRITON_CACHE_DIR": "triton",
    "NUMBA_CACHE_DIR": "numba",
    "TORCH_EXTENSIONS_DIR": "extensions",
}
_PROCESS_NAME = Path("/proc/self/comm")


def watch_compilers() -> None:
    """Comes before any of them is imported."""
    place_caches()
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder())


def place_caches() -> None:
    """By default they keep their work beside the user's file, or in a TMPDIR that goes with us."""
    with suppress(KeyError, OSError):
        for variable, name in _CACHES.items():
            os.environ.setdefault(variable, str(Path(os.environ["KINGPOST_CACHE"], name)))
        # Inductor's precompiled headers do not follow its variable.
        folder = Path(os.environ["KINGPOST_CACHE"], "inductor")
        folder.mkdir(exist_ok=True)
        Path(os.environ["TMPDIR"], f"torchinductor_{getpass.getuser()}").symlink_to(folder)


@contextmanager
def compiling() -> Iterator[None]:
    name = _PROCESS_NAME.read_bytes().rstrip(b"\n")
    if name == b"compiling":
        yield
        return
    _PROCESS_NAME.write_bytes(b"compiling")
    try:
        yield
    finally:
        _PROCESS_NAME.write_bytes(name)


def was_raised_by_compiler(error: BaseException) -> bool:
    return "raised_by_compiler" in vars(error)


def _as_compiler(function: _Function) -> _Function:
    @wraps(function)
    def run(*arguments: Any, **keywords: Any) -> Any:
        try:
            with compiling():
                return function(*arguments, **keywords)
        except Exception as error:
            vars(error)["raised_by_compiler"] = True
            raise

    return run


def _wrap_entry_points(module: ModuleType) -> None:
    for path in _ENTRY_POINTS[module.__name__]:
        kind, _, name = path.rpartition(".")
        owner = getattr(module, kind, None) if kind else module
        if function := getattr(owner, name, None):
            if module.__name__ == "torch.utils.cpp_extension":
                function = in_own_folder(function)
            setattr(owner, name, _as_compiler(function))


class _Finder(MetaPathFinder):
    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name in _ENTRY_POINTS else None
        # The loader of an archive serves many modules, but that of a file only its own.
        if spec is None or getattr(spec.loader, "name", None) != name:
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_wrap(module: ModuleType) -> None:
            with compiling():
                execute(module)
            _wrap_entry_points(module)

        loader.exec_module = execute_and_wrap
        return spec
