"""Hosts what `--kernel` names: a kernel, the solution of a problem, or a folder of solutions."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from kingpost_worker.protocol.implementation import (
    Call,
    Case,
    Implementation,
    Refusal,
    Tensors,
    problem_numbers,
    unsupported,
)

from . import kernel, loading
from .hot_lines import profiler_of

_OWN_MODULES: dict[str, ModuleType] = {}


def hide_package() -> None:
    """The clock is already bound to names in this package's modules. Hiding them keeps it, and the
    guards, out of the reach of a kernel that assigns to what it can import.
    """
    _OWN_MODULES.update(_take_modules())


def _take_modules() -> dict[str, ModuleType]:
    names = [name for name in sys.modules if name.partition(".")[0] == "kingpost_worker"]
    return {name: sys.modules.pop(name) for name in names}


@contextmanager
def _package_shown() -> Iterator[None]:
    _take_modules()  # Copies that a user's code has imported.
    sys.modules.update(_OWN_MODULES)
    try:
        yield
    finally:
        hide_package()


def load_user_code(path: str) -> Implementation:
    if Path(path).is_dir():
        return Solutions(Path(path), None)
    module = loading.load_module(path)
    if (hasattr(module, "ModelNew") or hasattr(module, "run")) and not hasattr(module, "kernel"):
        return Solutions(Path(path), module)
    return kernel.UserKernel(path, module)


class Solutions:
    uses_torch = True

    def __init__(self, path: Path, module: ModuleType | None) -> None:
        self._path = self._file = path
        self._module = module
        self._kind: Any = None

    def routes(self, case: Case) -> list[str]:
        if not case.model_file:
            raise unsupported(
                "ModelNew solves a KernelBench problem, and run() a definition, but this case is "
                "neither; it needs kernel()"
            )
        numbers = problem_numbers(case)
        if self._module and hasattr(self._module, "run") and not case.model_file.endswith(".py"):
            with _package_shown():
                from kingpost_worker.kernelbench.definition import solution_model

            self._kind = solution_model(self._module.run, case.model_file, numbers)
            return []
        file = self._path if self._module else self._file_for(case.name, Path(case.model_file).stem)
        self._file, module = file, self._module
        if numbers or not module:
            module = loading.load_module(str(file), numbers=numbers)
        self._kind = getattr(module, "ModelNew", None)
        if not callable(self._kind):
            raise Refusal("compile_error", f"{module.__file__} does not define the class ModelNew")
        return []

    def prepare(self, case: Case, route: str, tensors: Tensors) -> Call:
        # Not before now, because it imports PyTorch.
        with _package_shown():
            from kingpost_worker.kernelbench.model_runner import model_call
            from kingpost_worker.kernelbench.provenance import only_calls_pytorch

        models: list[Any] = []

        def keep(model: Any) -> Any:
            models.append(model)
            return model

        call = model_call(case, tensors, kind=self._kind, wrap=keep)
        examine = partial(only_calls_pytorch, models[0], case, tensors.device)
        return replace(call, only_pytorch=examine, profile=profiler_of(call.run, self._file))

    def _file_for(self, name: str, stem: str) -> Path:
        """`--set` adds to a case's name."""
        candidates = [self._path / f"{each}.py" for each in (name.rpartition(stem)[0] + stem, stem)]
        for file in candidates:
            if file.is_file():
                return file
        raise unsupported(f"there is no solution {candidates[-1]}")
