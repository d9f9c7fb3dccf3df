"""Folders for PyTorch's `load_inline` and `load`.

PyTorch names an extension's folder after the extension, and locks it with a file that stays if the
process is killed. Here the folder is named after all that goes into the extension, and the lock is
the system's, which ends with its process.
"""

import fcntl
import inspect
import itertools
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from hashlib import sha256
from pathlib import Path
from typing import Any

_BUILD_VARIABLES = ("CC", "CXX", "CUDA_HOME", "TORCH_CUDA_ARCH_LIST")
# Enough for another process to find that nothing has changed, and to load the extension.
_PATIENCE_SECONDS = 3


def in_own_folder(load: Callable[..., Any]) -> Callable[..., Any]:
    # PyTorch would take another folder for another extension, and compile it again.
    chosen: dict[str, Path] = {}

    @wraps(load)
    def load_there(*arguments: Any, **keywords: Any) -> Any:
        given = inspect.signature(load).bind(*arguments, **keywords).arguments
        # That header is written into PyTorch's own folder, which every run shares.
        given.pop("use_pch", None)
        digest = _digest(given)
        if named := given.get("build_directory") or chosen.get(digest):
            candidates: Iterator[Path] = itertools.repeat(Path(named))
        else:
            root = Path(os.environ["TORCH_EXTENSIONS_DIR"], digest)
            candidates = (root / str(copy) for copy in itertools.count())
        with _first_free(candidates) as folder:
            if not named:
                chosen[digest] = folder
            (folder / "lock").unlink(missing_ok=True)
            return load(**given | {"build_directory": str(folder)})

    return load_there


def _digest(given: dict[str, Any]) -> str:
    torch = sys.modules["torch"]
    parts = [sys.version, torch.__file__, torch.__version__, *map(os.getenv, _BUILD_VARIABLES)]
    parts += sorted(item for item in given.items() if item[0] not in ("sources", "verbose"))
    sources = given.get("sources", [])
    for source in map(Path, [sources] if isinstance(sources, str | os.PathLike) else sources):
        # A temporary file has a new path each time, which would fill the cache.
        is_temporary = source.is_relative_to(tempfile.gettempdir())
        parts += [None if is_temporary else source.absolute(), source.read_bytes()]
    return sha256(repr(parts).encode()).hexdigest()[:24]


@contextmanager
def _first_free(folders: Iterator[Path]) -> Iterator[Path]:
    """Locks it. One in which another process goes on compiling is passed over."""
    for folder in folders:
        folder.mkdir(parents=True, exist_ok=True)
        with open(folder / "kingpost.lock", "wb") as lock:
            if _take(lock.fileno()):
                yield folder
                return


def _take(lock: int) -> bool:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.05)
        except OSError:
            return True  # Not every shared file system has locks.
        else:
            return True
    return False
