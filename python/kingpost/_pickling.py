"""Carries a notebook's functions and classes to another process of this Python, by cloudpickle."""

import hashlib
import io
import re
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, lru_cache
from importlib.machinery import PathFinder
from typing import Any

import cloudpickle

_CACHED_FUNCTION: Any = type(cache(len))
_UUID = re.compile(rb"[0-9a-f]{12}4[0-9a-f]{3}[89ab][0-9a-f]{15}")


def dumps(*functions: Callable[..., Any] | None) -> bytes:
    """`pickle.loads` gives the tuple back."""
    modules = {getattr(function, "__module__", None) or "__main__" for function in functions}
    file = io.BytesIO()
    with ExitStack() as stack:
        for name in (modules & sys.modules.keys()) - _modules_by_value():
            # A module that was loaded from a path cannot be imported by its name.
            if PathFinder.find_spec(name.partition(".")[0]) is None:
                cloudpickle.register_pickle_by_value(sys.modules[name])
                stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        _Pickler(file).dump(functions)
    return file.getvalue()


def digest(pickled: bytes) -> str:
    """The same for the same code, although cloudpickle tags each class with a new UUID."""
    return hashlib.sha256(_UUID.sub(b"", pickled)).hexdigest()


def _modules_by_value() -> set[str]:
    return {"__main__", *cloudpickle.list_registry_pickle_by_value()}


class _Pickler(cloudpickle.CloudPickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        # cloudpickle sends these by name, wherever they were defined.
        if isinstance(value, _CACHED_FUNCTION) and (
            value.__module__ in _modules_by_value() or "<locals>" in value.__qualname__
        ):
            return _cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)
