"""Hosts a user's Python file that defines `kernel`, and perhaps `prepare`."""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from hashlib import sha1
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from kingpost_worker.protocol.arrays import (
    LONG_NAMES,
    Array,
    fits_int32,
    from_torch,
    is_torch_tensor,
    widen_bf16,
)
from kingpost_worker.protocol.implementation import Call, Case, Refusal, Tensors, unsupported
from kingpost_worker.protocol.workload import TensorType, Workload
from kingpost_worker.timing.bench import bytes_of, same_bytes

from .hot_lines import profiler_of

_Parameter = inspect.Parameter
_POSITIONAL = (_Parameter.POSITIONAL_ONLY, _Parameter.POSITIONAL_OR_KEYWORD)


@dataclass(frozen=True)
class Placeholder:
    """What `prepare` gets for an input that is not a constant."""

    shape: tuple[int, ...]
    dtype: Any

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))


class UserKernel:
    def __init__(self, path: str, module: ModuleType) -> None:
        self._path, self._module = Path(path), module
        if not callable(getattr(self._module, "kernel", None)):
            raise Refusal("compile_error", f"{path} does not define kernel(*inputs, **parameters)")
        framework = getattr(self._module, "FRAMEWORK", "numpy")
        if framework not in ("numpy", "torch"):
            message = f'FRAMEWORK is {framework!r} in {path}; it must be "numpy" or "torch"'
            raise Refusal("compile_error", message)
        self.uses_torch = framework == "torch"

    def routes(self, case: Case) -> list[str]:
        if case.model_file:
            raise unsupported("a KernelBench problem takes a file that defines ModelNew")
        functions = [getattr(self._module, name, None) for name in ("kernel", "prepare")]
        for name in case.swept:
            if not any(_takes(function, name) for function in functions if function):
                message = f"--sweep {name}: the kernel never reads it, as it has no such argument"
                raise Refusal("compile_error", message)
        return []

    def prepare(self, case: Case, route: str, tensors: Tensors) -> Call:
        workload = case.workload
        if self.uses_torch:
            import torch

            torch.set_num_threads(case.threads)
            torch.set_grad_enabled(False)
        arrays = tensors.inputs | {name: tensors.fetch(name) for name in workload.constants}
        as_torch = tensors.as_torch if self.uses_torch else None
        inputs = {
            name: _Input(name, arrays[name], workload.types[name].dtype, as_torch)
            for name in workload.inputs
        }
        constants = [inputs[name] for name in workload.constants]
        variables = [inputs[name] for name in workload.variables]
        digests = [constant.digest() for constant in constants]

        parameters = case.parameters
        if prepare := getattr(self._module, "prepare", None):
            known = {n: i.value if i in constants else i.placeholder() for n, i in inputs.items()}
            state = _bind(prepare, known, parameters)()
            _raise_if_declined(state)
            parameters = parameters if state is None else {**parameters, "state": state}

        def before() -> None:
            for variable in variables:
                variable.refresh(arrays[variable.name])

        def after() -> None:
            for variable in variables:
                variable.check_unchanged()

        def finish() -> None:
            for constant, digest in zip(constants, digests, strict=True):
                if constant.digest() != digest:
                    raise overwrote(constant.name)

        def bind(frame: dict[str, Array], _: list[Array]) -> Callable[[], Any]:
            values = {n: i.value_in(frame[n]) if n in frame else i.value for n, i in inputs.items()}
            run = _bind(self._module.kernel, values, parameters)
            widenings = [partial(i.refresh, frame[i.name]) for i in variables if i.is_widened]
            return _after_all(widenings, run)

        run = _bind(self._module.kernel, {n: i.value for n, i in inputs.items()}, parameters)
        memory = [given.memory for given in inputs.values()]
        return Call(
            run,
            partial(_results, workload),
            bind,
            widens=not self.uses_torch,
            inputs=memory,
            before=before,
            after=after,
            finish=finish,
            profile=profiler_of(run, self._path),
        )


class _Input:
    """An input as the kernel sees it. For NumPy, bf16 is an exact copy in float32."""

    def __init__(
        self, name: str, array: Array, dtype: str, as_torch: Callable[[Array, str], Any] | None
    ) -> None:
        self.name = name
        self._array = array
        self._dtype = dtype
        self._as_torch = as_torch
        self.is_widened = dtype == "bf16" and not as_torch
        self._wide = widen_bf16(array, _floats_amid_nan(array.shape)) if self.is_widened else None
        self.memory = array if self._wide is None else self._wide
        self.value: Any = as_torch(array, dtype) if as_torch else self.memory.view()
        # The kernel may change the shape of its own tensor, but not of this one.
        self._tensor = self.value.detach() if as_torch else None

    def placeholder(self) -> Placeholder:
        return Placeholder(self._array.shape, self.value.dtype)

    def value_in(self, array: Array) -> Any:
        """`array` is this input in another frame."""
        if self.is_widened:
            return self.value
        return self._as_torch(array, self._dtype) if self._as_torch else array

    def refresh(self, array: Array) -> None:
        if self._wide is not None:
            widen_bf16(array, self._wide)

    def check_unchanged(self) -> None:
        """The harness checks the frame, but cannot see the copy."""
        if self._wide is None:
            return
        if not same_bytes(bytes_of(self._wide), bytes_of(widen_bf16(self._array))):
            raise overwrote(self.name)

    def digest(self) -> bytes:
        held = self.memory if self._tensor is None else from_torch(self._tensor)
        return sha1(bytes_of(held), usedforsecurity=False).digest()


def _floats_amid_nan(shape: tuple[int, ...]) -> Array:
    band = 1024
    return np.full(math.prod(shape) + 2 * band, np.nan, np.float32)[band:-band].reshape(shape)


def _after_all(steps: Sequence[Callable[[], Any]], run: Callable[[], Any]) -> Callable[[], Any]:
    def both() -> Any:
        for step in steps:
            step()
        return run()

    return both if steps else run


def overwrote(name: str) -> Refusal:
    return Refusal("policy_violation", f"the kernel overwrote its input {name}")


def _raise_if_declined(value: Any) -> None:
    if value is NotImplemented:
        raise unsupported("the kernel declined the case")


def _takes(function: Callable[..., Any], name: str) -> bool:
    try:
        formals = inspect.signature(function).parameters.values()
    except ValueError:
        return False
    return any(formal.name == name or formal.kind == _Parameter.VAR_KEYWORD for formal in formals)


def _bind(
    function: Callable[..., Any], inputs: dict[str, Any], parameters: dict[str, Any]
) -> Callable[[], Any]:
    """Passes the inputs in order, and those of the parameters that the function takes."""
    try:
        formals = list(inspect.signature(function).parameters.values())
    except ValueError:
        return partial(function, *inputs.values())  # A built-in, such as np.add.
    kinds = {formal.kind for formal in formals}
    positional = [formal.name for formal in formals if formal.kind in _POSITIONAL]
    if _Parameter.VAR_POSITIONAL in kinds:
        # A task's numbers stand among its tensors, as they do for `forward`.
        positional = parameters["arguments"].split(",") if "arguments" in parameters else []
    unused, waiting, args = dict(parameters), list(inputs.values()), []
    for position, name in enumerate(positional):
        room = len(positional) - position > len(waiting)
        if name in unused and name not in inputs and room:
            args.append(unused.pop(name))
        elif waiting:
            args.append(waiting.pop(0))
            unused.pop(name, None)
        else:
            break
    if _Parameter.VAR_KEYWORD not in kinds:
        named = {formal.name for formal in formals}
        unused = {name: value for name, value in unused.items() if name in named}
    for formal in formals[: len(args) + len(waiting)]:
        if formal.kind in _POSITIONAL:
            unused.pop(formal.name, None)
    return partial(function, *args, *waiting, **unused)


def _results(workload: Workload, returned: Any) -> list[Array]:
    _raise_if_declined(returned)
    # Exact types, here and below: a subclass could put its work off until it is read.
    values = returned if type(returned) in (tuple, list) else [returned]
    if len(values) != len(workload.outputs):
        raise Refusal(
            "incorrect_shape",
            f"the kernel returned {len(values)} values; the case has {len(workload.outputs)}",
        )
    return [
        _result(name, workload.types[name], value)
        for name, value in zip(workload.outputs, values, strict=True)
    ]


def _result(name: str, wanted: TensorType, value: Any) -> Array:
    if is_torch_tensor(value) and type(value).__module__ in ("torch", "torch.nn.parameter"):
        array, dtype = from_torch(value), str(value.dtype).removeprefix("torch.")
    elif issubclass(type(value), np.ndarray | np.generic):
        array = np.asarray(value)
        dtype = str(array.dtype)
    else:
        kind = "nothing" if value is None else f"a {type(value).__name__}"
        raise Refusal("incorrect_dtype", f"the kernel returned {kind} for {name}, not an array")
    if array.shape != wanted.shape:
        message = f"{name} has the shape {list(array.shape)}; wanted {list(wanted.shape)}"
        raise Refusal("incorrect_shape", message)
    if (wanted.dtype, dtype) == ("i32", "int64") and fits_int32(array):
        return array.astype(np.int32)  # As a task's own indices are narrowed.
    stands_in = wanted.dtype == "bf16" and not is_torch_tensor(value)
    if stands_in and dtype == "float32":
        return array
    if dtype != LONG_NAMES[wanted.dtype]:
        expected = "float32, which stands for bf16" if stands_in else LONG_NAMES[wanted.dtype]
        raise Refusal("incorrect_dtype", f"{name} has the type {dtype}; wanted {expected}")
    return array.view(np.uint16) if wanted.dtype == "bf16" else array
