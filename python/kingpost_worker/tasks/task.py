"""A user's task file, with `get_inputs()` and `forward(...)`, as a source of right answers.

Requests come on the channel, and tensors lie end to end in the shared file:

names      replies with the names that a file assigns at its top level
fit        replies with the numbers that make a file small enough
open       loads a file with some numbers, and says whether gains of 1 and biases of 0 get others
describe   replies with the shapes, parameters and cost
traits     replies with what the draws have in common
draw       writes the inputs
expect     reads the inputs, and writes what error_samples.py says
"""

import inspect
import math
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np

from kingpost_worker.protocol.arrays import (
    STORAGE,
    Array,
    fits_int32,
    from_torch,
    is_torch_tensor,
    round_to_bf16,
    to_torch,
    widen_bf16,
)
from kingpost_worker.protocol.channel import MEMORY_DESCRIPTOR, Channel, Message
from kingpost_worker.protocol.implementation import Refusal, unsupported
from kingpost_worker.protocol.workload import FLOAT_TYPES, TensorType
from kingpost_worker.timing.bench import bytes_of
from kingpost_worker.user_code.loading import load_module, refusal_for

from .error_samples import Noise, Runs, expected_tensors, invalid
from .gains import is_filled_with, other_values
from .input_structure import freedom_of
from .seeds import mixed_seeds, seed_globals
from .sizes import TOO_LARGE, Demand, Numbers, fitted, giving_up_beyond, names_in

_DTYPES = {
    "float64": "f32",
    "float32": "f32",
    "float16": "f16",
    "bfloat16": "bf16",
    "int64": "i32",
    "int32": "i32",
    "int8": "i8",
    "uint8": "u8",
    "bool": "bool",
}


def serve(task: Any) -> None:
    """Answers each request with the task's method of that name."""
    channel = Channel()
    while request := channel.receive():
        try:
            reply = getattr(task, request["type"])(request)
        except BaseException as error:  # A user's code may raise anything, or call exit().
            refusal = refusal_for(error)
            reply = {"error": str(refusal), "status": refusal.status}
        channel.send(reply)


class Task:
    names = staticmethod(names_in)

    def fit(self, request: Message) -> Message:
        """A task has no shapes without its data, so each size is tried, in limited memory."""

        def demand_of(numbers: Numbers) -> Demand:
            with giving_up_beyond(16 * request["most_bytes"]):
                self.open(request | {"numbers": numbers})
                flops = getattr(self._module, "FLOPS", 0)
                held = sum(tensor.bytes for tensor in self._types.values())
                if flops <= request["most_flops"] and held <= request["most_bytes"]:
                    outputs = self._output_types(self._forward(self._draw(0, 0)))
                    held += sum(tensor.bytes for tensor in outputs)
                return Demand(flops, held)
            return TOO_LARGE

        return fitted(request, demand_of)

    def open(self, request: Message) -> Message:
        seed_globals(0)
        self._path, self._sizes = request["path"], request["numbers"]
        self._module = load_module(self._path, numbers=self._sizes)
        for name in ("get_inputs", "forward"):
            if not callable(getattr(self._module, name, None)):
                raise _unreadable(f"a task needs get_inputs() and forward(...); it has no {name}")
        for name in ("FLOPS", "BYTES", "RTOL", "ATOL"):
            value = getattr(self._module, name, 0)
            if not isinstance(value, int | float | np.number) or not 0 <= float(value) < 2.0**63:
                raise _unreadable(f"{name} must be a number from 0 to 2^63, not {value!r}")
        values = self._get_inputs(0, 0)
        self._names = argument_names(self._module.forward, len(values))
        arguments = dict(zip(self._names, values, strict=True))
        self._uses_torch = any(is_torch_tensor(value) for value in values)
        tensors = {name: value for name, value in arguments.items() if _is_tensor(value)}
        self._keeps_i64 = any(_type_of(n, v, False).dtype == "i64" for n, v in tensors.items())
        self._types = {n: _type_of(n, v, self._keeps_i64) for n, v in tensors.items()}
        self._long = {n for n in self._types if str(arguments[n].dtype).endswith("int64")}
        self._numbers = {n: v for n, v in arguments.items() if n not in self._types}
        self._other_gains = request["other_gains"]
        self._has_answered = False
        return {}

    def traits(self, request: Message) -> Message:
        first, second = (list(self._draw(request["seed"], draw).values()) for draw in (0, 1))
        types = list(self._types.values())
        gains = [
            as_floats(x, t) for x, t in zip(first, types, strict=True) if t.dtype in FLOAT_TYPES
        ]
        has_unit_gains = any(is_filled_with(values, 1) for values in gains)
        return draw_traits(first, second, types) | {"has_unit_gains": has_unit_gains}

    def describe(self, _: Message) -> Message:
        inputs, again = self._draw(0, 0), self._draw(0, 1)
        parameters = {name: _parameter(name, value) for name, value in self._numbers.items()}
        if parameters:
            parameters["arguments"] = ",".join(self._names)
        outputs = self._output_types(self._forward(inputs))
        return {
            "inputs": [describe_tensor(*item) for item in self._types.items()],
            "outputs": describe_outputs(outputs),
            "parameters": parameters,
            "flops": int(getattr(self._module, "FLOPS", 0)),
            "bytes": int(getattr(self._module, "BYTES", 0)),
            "varies": any(not np.array_equal(inputs[name], again[name]) for name in inputs),
        }

    def draw(self, request: Message) -> Message:
        write_tensors(list(self._draw(request["seed"], request["draw"]).values()))
        return {}

    def expect(self, request: Message) -> Message:
        inputs = dict(zip(self._types, read_tensors(self._types.values()), strict=True))
        with np.errstate(all="ignore"):
            native = self._forward(inputs)
            types = self._output_types(native)
            rounds = [tensor.dtype in FLOAT_TYPES for tensor in types]
            reference = partial(self._reference, inputs)
            runs = Runs("forward()", reference, [_doubles(v) for v in native], rounds)
            stated = self._stated_tolerance()
            measures = request["varied"] or not stated
            write_tensors(
                expected_tensors(runs, request, measures=measures, is_first=not self._has_answered)
            )
        self._has_answered = True
        return describe_results(types, rounds) | stated

    def _stated_tolerance(self) -> Message:
        names = ("RTOL", "ATOL")
        if not any(hasattr(self._module, name) for name in names):
            return {}
        return {name.lower(): float(getattr(self._module, name, 0)) for name in names}

    def _get_inputs(self, seed: int, draw: int) -> list[Any]:
        # A fresh module, in case it makes its generator or its inputs as it loads.
        with mixed_seeds(seed, draw):
            values = load_module(self._path, numbers=self._sizes).get_inputs()
        return list(values) if isinstance(values, list | tuple) else [values]

    def _draw(self, seed: int, draw: int) -> dict[str, Array]:
        values = dict(zip(self._names, self._get_inputs(seed, draw), strict=False))
        for name, tensor in self._types.items():
            if name not in values or _type_of(name, values[name], self._keeps_i64) != tensor:
                raise invalid(f"get_inputs() changed the shape or type of {name} between calls")
        for name, tensor in self._types.items() if self._other_gains else ():
            for neutral in (1, 0) if tensor.dtype in FLOAT_TYPES else ():
                if is_filled_with(values[name], neutral):
                    values[name] = other_values(neutral, tensor.shape)
        return {name: _stored(values[name], tensor) for name, tensor in self._types.items()}

    def _forward(self, inputs: dict[str, Array]) -> list[Any]:
        """Takes each tensor as it is stored, or in f64."""
        tensors = {}
        for name, array in inputs.items():
            array = array.astype(np.int64) if name in self._long else array
            dtype = "f64" if array.dtype == np.float64 else self._types[name].dtype
            if self._uses_torch:
                tensors[name] = to_torch(array.copy(), dtype)
            else:
                tensors[name] = widen_bf16(array) if dtype == "bf16" else array.copy()
        arguments = tensors | self._numbers
        result = self._module.forward(*(arguments[name] for name in self._names))
        return list(result) if isinstance(result, list | tuple) else [result]

    def _reference(self, inputs: dict[str, Array], noise: Noise | None) -> list[Array]:
        wide = dict(inputs)
        for name, tensor in self._types.items():
            if tensor.dtype in FLOAT_TYPES:
                array = widen_bf16(inputs[name]) if tensor.dtype == "bf16" else inputs[name]
                wide[name] = array.astype(np.float64)
                if noise:
                    wide[name] *= noise(tensor.shape)
        with _float32_as_float64(self._module):
            return [_doubles(value) for value in self._forward(wide)]

    def _output_types(self, results: list[Any]) -> list[TensorType]:
        if not results or not all(_is_tensor(v) or np.isscalar(v) for v in results):
            raise invalid("forward() must return an array, or a tuple of arrays")
        arrays = [value if _is_tensor(value) else np.asarray(value) for value in results]
        types = [_type_of("forward()'s result", array, self._keeps_i64) for array in arrays]
        for array, tensor in zip(arrays, types, strict=True):
            if tensor.dtype == "i64" and (np.abs(_doubles(array)) >= 2.0**53).any():
                raise unsupported(
                    "forward() gave an integer of 2^53 or more, which f64 cannot check"
                )
        return types


class _WideNumpy:
    """NumPy, except that float32 means float64."""

    float32 = single = np.float64

    def __getattr__(self, name: str) -> Any:
        return getattr(np, name)


@contextmanager
def _float32_as_float64(module: Any) -> Iterator[None]:
    """Tasks name float32 for their intermediates, which would undo a reference in f64."""
    wide = {id(np): _WideNumpy(), id(np.float32): np.float64}
    if torch := sys.modules.get("torch"):
        wide[id(torch.float32)] = torch.float64
    with ExitStack() as stack:
        for name, value in list(vars(module).items()):
            if id(value) in wide:
                stack.enter_context(patch.object(module, name, wide[id(value)]))
        yield


def _unreadable(message: str) -> Refusal:
    return Refusal("compile_error", message)


def argument_names(forward: Any, count: int) -> list[str]:
    try:
        formals = list(inspect.signature(forward).parameters.values())
    except ValueError:
        formals = []  # A built-in, such as np.sin.
    names = [f.name for f in formals if f.kind in (f.POSITIONAL_ONLY, f.POSITIONAL_OR_KEYWORD)]
    return [names[i] if i < len(names) else f"input{i}" for i in range(count)]


def _is_tensor(value: Any) -> bool:
    return isinstance(value, np.ndarray) or is_torch_tensor(value)


def _type_of(name: str, value: Any, keeps_i64: bool) -> TensorType:
    dtype = str(getattr(value, "dtype", type(value).__name__)).removeprefix("torch.")
    if dtype not in _DTYPES:
        raise unsupported(f"{name} has the type {dtype}; kingpost has {', '.join(_DTYPES)}")
    if dtype == "int64":
        array = from_torch(value) if is_torch_tensor(value) else value
        if keeps_i64 or not fits_int32(array):
            return TensorType("i64", tuple(value.shape))
    return TensorType(_DTYPES[dtype], tuple(value.shape))


def describe_tensor(name: str, tensor: TensorType) -> Message:
    return {"name": name, "dtype": tensor.dtype, "shape": tensor.shape}


def _parameter(name: str, value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, list | tuple) and all(isinstance(item, int) for item in value):
        return list(value)
    if isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value)):
        return value
    raise unsupported(f"{name} is not an array, a finite number, text or a list of integers")


def _doubles(value: Any) -> Array:
    return from_torch(value.double()) if is_torch_tensor(value) else np.asarray(value, np.float64)


def _stored(value: Any, tensor: TensorType) -> Array:
    if tensor.dtype == "bf16":
        return round_to_bf16(_doubles(value))
    return np.asarray(from_torch(value) if is_torch_tensor(value) else value, STORAGE[tensor.dtype])


def write_tensors(arrays: list[Array]) -> None:
    with open(MEMORY_DESCRIPTOR, "wb", closefd=False) as shared:
        shared.seek(0)
        for array in arrays:
            shared.write(bytes_of(np.ascontiguousarray(array)))


def read_tensors(types: Iterable[TensorType]) -> list[Array]:
    arrays = [np.empty(tensor.shape, STORAGE[tensor.dtype]) for tensor in types]
    with open(MEMORY_DESCRIPTOR, "rb", closefd=False) as shared:
        shared.seek(0)
        for array in arrays:
            shared.readinto(bytes_of(array))
    return arrays


def describe_outputs(types: list[TensorType]) -> list[Message]:
    return [
        describe_tensor("out" if len(types) == 1 else f"out{i}", t) for i, t in enumerate(types)
    ]


def describe_results(types: list[TensorType], rounds: list[bool]) -> Message:
    """The reply to `expect`."""
    pairs = zip(describe_outputs(types), rounds, strict=True)
    return {"outputs": [output | {"rounds": flag} for output, flag in pairs]}


def as_floats(stored: Array, tensor: TensorType) -> Array:
    return widen_bf16(stored) if tensor.dtype == "bf16" else stored.astype(np.float32, copy=False)


def draw_traits(first: list[Array], second: list[Array], types: list[TensorType]) -> Message:
    """For the reply to `traits`, from two draws as they are stored."""
    freedoms = [
        freedom_of(as_floats(a, t), as_floats(b, t)) if t.dtype in FLOAT_TYPES else "fixed"
        for a, b, t in zip(first, second, types, strict=True)
    ]
    return {"varies": not all(map(np.array_equal, first, second)), "freedoms": freedoms}
