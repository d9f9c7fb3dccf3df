"""A KernelBench problem file: `Model`, `get_inputs()` and `get_init_inputs()`.

Every process builds the model for itself from the same seed, as KernelBench does. The harness has
few element types, so a tensor of any other travels as f32.
"""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch

from kingpost_worker.protocol.arrays import Array, from_torch, to_torch
from kingpost_worker.protocol.implementation import Refusal, unsupported
from kingpost_worker.protocol.workload import TensorType
from kingpost_worker.tasks.gains import build_with_other_gains
from kingpost_worker.tasks.seeds import mixed_seeds
from kingpost_worker.tasks.task import argument_names
from kingpost_worker.user_code.loading import load_module

from .definition import definition_module, is_definition

_CARRIED_AS_THEY_ARE = {
    torch.float32: "f32",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.uint8: "u8",
    torch.bool: "bool",
}
_LARGEST_EXACT_INTEGER = 2**24
# The weights' draw, which is none of the inputs'.
_WEIGHTS_DRAW = -1
_serials = itertools.count()


class Problem:
    def __init__(
        self, path: str, seed: int, numbers: dict[str, Any], other_gains: bool = False
    ) -> None:
        self._numbers = numbers
        self._other_gains = other_gains
        self._path = path
        self._seed = seed
        self._load = definition_module if is_definition(path) else load_module
        # Dynamo looks a model's module up by name, and remembers what it found.
        name = f"kingpost_problem_{next(_serials)}"
        with mixed_seeds(seed, _WEIGHTS_DRAW):
            self._module = self._load(path, name, numbers)
        for name in ("Model", "get_inputs"):
            if not callable(getattr(self._module, name, None)):
                raise Refusal(
                    "compile_error",
                    f"a problem needs Model, get_inputs() and get_init_inputs(); it has no {name}",
                )

    def build(self, kind: Any = None) -> Any:
        """An instance of `kind`, or else of Model. Only dropout is taken out of training mode."""
        with mixed_seeds(self._seed, _WEIGHTS_DRAW):
            arguments = getattr(self._module, "get_init_inputs", list)() or []
        build = partial(kind or self._module.Model, *arguments)
        with mixed_seeds(self._seed, _WEIGHTS_DRAW):
            model = build_with_other_gains(build) if self._other_gains else build()
        for module in model.modules() if isinstance(model, torch.nn.Module) else ():
            if isinstance(module, torch.nn.modules.dropout._DropoutNd):
                module.eval()
        return model

    def draw(self, draw: int) -> list[Any]:
        # A fresh module, in case it makes its generator or its inputs as it loads.
        with mixed_seeds(self._seed, draw):
            values = self._load(self._path, "kingpost_problem_inputs", self._numbers).get_inputs()
        return list(values) if isinstance(values, list | tuple) else [values]


class Arguments:
    """The model's arguments. Those that are not tensors stay as they were first drawn."""

    def __init__(self, model: Any, example: list[Any]) -> None:
        self._structure = _map(_Slot, example, torch.Tensor)
        self._slots = list(_leaves(self._structure, _Slot))
        self.names: list[str] = []
        names = argument_names(getattr(model, "forward", model), len(example))
        for name, value in zip(names, example, strict=True):
            count = len(tensors_in(value))
            self.names += [name] if count == 1 else [f"{name}{i}" for i in range(count)]

    @property
    def types(self) -> list[TensorType]:
        return [slot.type for slot in self._slots]

    def tensors(
        self, arrays: list[Array], as_torch: Callable[[Array, str], Any] = to_torch
    ) -> list[Any]:
        """Those that need no conversion share the arrays' memory."""
        pairs = zip(self._slots, arrays, strict=True)
        return [slot.tensor(as_torch(array, slot.type.dtype)) for slot, array in pairs]

    def holding(self, tensors: list[Any]) -> list[Any]:
        rest = iter(tensors)
        filled: list[Any] = _map(lambda _: next(rest), self._structure, _Slot)
        return filled


class _Slot:
    def __init__(self, example: Any) -> None:
        self.type = carrier_of(example)
        self._dtype = example.dtype

    def tensor(self, carrier: Any) -> Any:
        return carrier.to(self._dtype)


def carrier_of(tensor: Any) -> TensorType:
    if tensor.is_complex() or tensor.is_quantized or tensor.layout != torch.strided:
        raise unsupported(f"kingpost cannot check a {tensor.layout} tensor of {tensor.dtype}")
    return TensorType(_CARRIED_AS_THEY_ARE.get(tensor.dtype, "f32"), tuple(tensor.shape))


def carried(tensor: Any) -> Array:
    if tensor.dtype in _CARRIED_AS_THEY_ARE:
        return from_torch(tensor)
    if not tensor.is_floating_point() and (tensor.long().abs() > _LARGEST_EXACT_INTEGER).any():
        raise unsupported("kingpost cannot check integers above 2^24")
    return from_torch(tensor.float())


def tensors_in(value: Any) -> list[Any]:
    return list(_leaves(value, torch.Tensor))


def _leaves(value: Any, kind: type) -> Iterator[Any]:
    if isinstance(value, kind):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item, kind)


def _map(function: Any, value: Any, kind: type) -> Any:
    if isinstance(value, kind):
        return function(value)
    if isinstance(value, dict):
        return {key: _map(function, item, kind) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_map(function, item, kind) for item in value)
    return value
