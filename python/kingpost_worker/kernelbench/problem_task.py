"""A KernelBench problem as a source of right answers. tasks/task.py lists the requests."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch

from kingpost_worker.protocol.arrays import Array
from kingpost_worker.protocol.channel import Message
from kingpost_worker.tasks.error_samples import Noise, Runs, expected_tensors, invalid
from kingpost_worker.tasks.gains import has_unit_gains
from kingpost_worker.tasks.sizes import Demand, Numbers, fitted, names_in
from kingpost_worker.tasks.task import (
    describe_outputs,
    describe_results,
    describe_tensor,
    draw_traits,
    read_tensors,
    write_tensors,
)

from .footprint import Footprint, OneRecurrentStep
from .problem import Arguments, Problem, carried, carrier_of, tensors_in

_NARROW_TYPES = (torch.float32, torch.float16, torch.bfloat16)
_NARROWING_METHODS = (torch.Tensor.float, torch.Tensor.half, torch.Tensor.bfloat16)


class ProblemTask:
    def open(self, request: Message) -> Message:
        vars(self).clear()
        torch.set_grad_enabled(False)
        self._problem = Problem(
            request["path"], request["seed"], request["numbers"], request["other_gains"]
        )
        self._has_answered = False
        return {}

    names = staticmethod(names_in)

    def fit(self, request: Message) -> Message:
        def demand_of(numbers: Numbers) -> Demand:
            self.open(request | {"numbers": numbers})
            description = self.describe({})
            return Demand(description["flops"], description["held_bytes"])

        return fitted(request, demand_of)

    def describe(self, _: Message) -> Message:
        # Shapes alone need no memory, but a model that looks at its values must really run.
        with suppress(Exception), torch.device("meta"):
            return self._description()
        return self._description()

    def traits(self, _: Message) -> Message:
        traits = draw_traits(self._draw(0), self._draw(1), self._arguments.types)
        return traits | {"has_unit_gains": has_unit_gains(self._model)}

    def draw(self, request: Message) -> Message:
        write_tensors(self._draw(request["draw"]))
        return {}

    def expect(self, request: Message) -> Message:
        inputs = self._arguments.tensors(read_tensors(self._arguments.types))
        model, generator = self._model, torch.get_rng_state()
        results = _results(model(*self._arguments.holding([x.clone() for x in inputs])))
        if not torch.equal(generator, torch.get_rng_state()):
            raise invalid("Model draws random numbers as it runs, so its result cannot be checked")
        types = [carrier_of(result) for result in results]
        native = [result.double().numpy() for result in results]
        rounds = [result.is_floating_point() for result in results]
        runs = Runs("Model", partial(self._reference, inputs), native, rounds)
        with np.errstate(all="ignore"):
            write_tensors(
                expected_tensors(runs, request, measures=True, is_first=not self._has_answered)
            )
        self._has_answered = True
        return describe_results(types, rounds)

    def _draw(self, draw: int) -> list[Array]:
        tensors = tensors_in(self._problem.draw(draw))
        if [carrier_of(tensor) for tensor in tensors] != self._arguments.types:
            raise invalid("get_inputs() changed the shape or type of an input between calls")
        return [carried(tensor) for tensor in tensors]

    @cached_property
    def _model(self) -> Any:
        return self._problem.build()

    @cached_property
    def _wide_model(self) -> Any:
        return copy.deepcopy(self._model).double()

    @cached_property
    def _arguments(self) -> Arguments:
        return Arguments(self._model, self._problem.draw(0))

    def _description(self) -> Message:
        model, values = self._problem.build(), self._problem.draw(0)
        arguments, inputs = Arguments(model, values), tensors_in(values)
        versions = [tensor._version for tensor in inputs]
        with Footprint() as footprint, OneRecurrentStep(footprint):
            outputs = [carrier_of(result) for result in _results(model(*values))]
        overwrites = versions != [tensor._version for tensor in inputs]
        weights = sum(weight.nbytes for weight in model.parameters())
        # A call reads only a few rows of an embedding.
        tables = {m.weight for m in model.modules() if isinstance(m, torch.nn.Embedding)}
        read = weights - sum(table.nbytes for table in tables)
        passed = sum(tensor.bytes for tensor in arguments.types + outputs)
        return {
            "inputs": list(map(describe_tensor, arguments.names, arguments.types)),
            "outputs": describe_outputs(outputs),
            "parameters": {"overwrites_inputs": True} if overwrites else {},
            "flops": footprint.flops,
            "bytes": read + passed,
            "held_bytes": weights + passed + footprint.most_bytes,
            "weight_bytes": weights,
        }

    def _reference(self, inputs: list[Any], noise: Noise | None) -> list[Array]:
        wide = [
            x.to(torch.float64 if x.is_floating_point() else x.dtype, copy=True) for x in inputs
        ]
        for tensor in wide:
            if noise and tensor.is_floating_point():
                tensor *= torch.as_tensor(noise(tuple(tensor.shape)))
        model = self._wide_model
        with _in_float64():
            results = _results(model(*self._arguments.holding(wide)))
        return [result.double().numpy() for result in results]


def _results(returned: Any) -> list[Any]:
    results = [tensor.detach() for tensor in tensors_in(returned)]
    if not results:
        raise invalid("Model must return a tensor, or a tuple, list or dict of tensors")
    return results


class _Widening(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Models name float32 for their intermediates, and hold tensors that `double()` misses."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function in _NARROWING_METHODS:
            function = torch.Tensor.double
        keywords = {name: _widened(value) for name, value in (kwargs or {}).items()}
        return function(*map(_widened, args), **keywords)


def _widened(value: Any) -> Any:
    if isinstance(value, torch.dtype) and value in _NARROW_TYPES:
        return torch.float64
    if isinstance(value, torch.Tensor) and value.dtype in _NARROW_TYPES:
        return value.double()
    return value


@contextmanager
def _in_float64() -> Iterator[None]:
    usual = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        with _Widening():
            yield
    finally:
        torch.set_default_dtype(usual)
