"""Runs one subgraph. It is compiled for each set of layouts, and of frozen weights."""

import weakref
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from time import perf_counter_ns
from typing import Any

import torch
from torch.fx import Node

import kingpost

from .builder import Builder
from .eager import layout_settings, results_in_layout, run_in_pytorch
from .lowering import REFUSALS
from .nodes import DTYPES
from .openmp import rest_pytorch_threads
from .options import Options
from .partition import Subgraph
from .report import Taken
from .weights import Weight, lock, weight_for

# Each program has its own temporaries, so only those for the latest sizes are kept.
_MOST_PROGRAMS = 8
# A shorter run is over before it has lost what waking PyTorch's threads again would cost.
_WORTH_A_PAUSE_NS = 300_000


@dataclass
class _Program:
    compiled: Any
    # The place of each input among the subgraph's, and the order of its axes in memory if permuted.
    inputs: list[tuple[int, list[int] | None]]
    # The shape, strides and type of each output, and that order. The checks follow the results.
    outputs: list[tuple[Any, Any, Any, list[int] | None]]
    last_ns: int = _WORTH_A_PAUSE_NS


@dataclass(eq=False)
class _Binding:
    """The programs for one set of frozen weights. Layers of one class share only a graph."""

    weights: dict[int, Weight]
    # None where kingpost could not compile it.
    programs: dict[Any, _Program | None] = field(default_factory=dict)


class Region:
    def __init__(
        self, subgraph: Subgraph, frozen: set[Node], taken: Taken, options: Options
    ) -> None:
        self._subgraph = subgraph
        self._taken = taken
        self._options = options
        packed = _packed(subgraph) & frozen
        self._weights = [i for i, node in enumerate(subgraph.inputs) if node in packed]
        self._bindings: dict[tuple[int, ...], _Binding] = {}

    def run(self, *args: Any) -> list[Any]:
        try:
            if program := self._program_for(args):
                return self._run(program, args)
        except REFUSALS as error:
            self._taken.refusal = str(error)
        return run_in_pytorch(self._subgraph, args)

    def _run(self, program: _Program, args: Sequence[Any]) -> list[Any]:
        results, targets = [], []
        for shape, strides, dtype, order in program.outputs:
            results.append(torch.empty_strided(shape, strides, dtype=dtype, device="cpu"))
            targets.append(results[-1].permute(order) if order else results[-1])
        inputs = [args[i].permute(order) if order else args[i] for i, order in program.inputs]
        if program.last_ns >= _WORTH_A_PAUSE_NS:
            rest_pytorch_threads()
        start = perf_counter_ns()
        program.compiled.run(inputs, targets)
        program.last_ns = perf_counter_ns() - start
        self._taken.kernel_ns += program.last_ns
        count = len(self._subgraph.outputs)
        if all(check.all() for check in results[count:]):
            return results[:count]
        return run_in_pytorch(self._subgraph, args)

    def _program_for(self, args: Sequence[Any]) -> _Program | None:
        identities = tuple([id(args[i]) for i in self._weights])
        # What PyTorch has just computed need not have the strides that Dynamo traced.
        layouts = (layout_settings(), *map(_layout_key, args))
        binding = self._bindings.get(identities)
        if binding and all(w.is_current(args[i]) for i, w in binding.weights.items()):
            with suppress(KeyError):
                return binding.programs[layouts]
        with lock:
            # An old binding keeps the packed form of the weights that have not changed.
            if binding and not any(w.is_current(args[i]) for i, w in binding.weights.items()):
                binding = None
            current = self._bind(identities, args)
            programs = current.programs
            programs[layouts] = program = self._compile(args, current.weights)
            if len(programs) > _MOST_PROGRAMS:
                del programs[next(iter(programs))]
            return program

    def _bind(self, identities: tuple[int, ...], args: Sequence[Any]) -> _Binding:
        # A tensor that was made in inference mode has no version, so its changes cannot be seen.
        weights = {i: weight_for(args[i]) for i in self._weights if not args[i].is_inference()}
        if identities not in self._bindings or self._bindings[identities].weights != weights:
            self._bindings[identities] = binding = _Binding(weights)
            myself = weakref.ref(self)

            def forget() -> None:
                if region := myself():
                    region._bindings.pop(identities, None)

            for weight in weights.values():
                weight.listeners[binding] = forget
        return self._bindings[identities]

    def _compile(self, args: Sequence[Any], weights: dict[int, Weight]) -> _Program | None:
        start = perf_counter_ns()
        builder, inputs, outputs = Builder(), [], []
        places = {node: place for place, node in enumerate(self._subgraph.inputs)}
        values: dict[Node, Any] = {}

        def value_of(node: Node) -> Any:
            if node not in values:
                values[node] = declare(node) if node in places else compute(node)
            return values[node]

        def compute(node: Node) -> Any:
            return self._subgraph.steps[node].build(builder, value_of)

        def declare(node: Node) -> Any:
            place = places[node]
            value = args[place]
            if place in weights:
                return builder.graph.constant(node.name, weights[place].constant)
            if not isinstance(value, torch.Tensor):
                return value
            # Declared as it lies in memory, a transposed weight is read there.
            inputs.append((place, order := _memory_order(value)))
            axes = order or range(value.dim())
            shape = [value.shape[axis] for axis in axes]
            stored = builder.graph.input(node.name, shape, DTYPES[value.dtype])
            return builder.permuted(stored, [axes.index(axis) for axis in range(len(axes))])

        def output(value: Any, like: Any) -> None:
            order = _memory_order(like)
            builder.graph.output(builder.name(), builder.permuted(value, order or ()))
            outputs.append((like.shape, like.stride(), like.dtype, order))

        try:
            for node, step in self._subgraph.steps.items():
                if not step.is_view:
                    value_of(node)
            examples = results_in_layout(self._subgraph, args, values)
            for node in self._subgraph.outputs:
                output(values[node], examples.pop(0))
            for check in builder.must_be_nonzero:
                output(check, torch.empty(check.shape, dtype=torch.float32, device="meta"))
            rest_pytorch_threads()
            compiled = kingpost.compile(
                builder.graph, self._options.context(), math=self._options.math
            )
        except REFUSALS as error:
            self._taken.refusal = str(error)
            return None
        self._taken.plan = compiled.explain()
        self._taken.inexact |= compiled.inexact
        self._taken.tuned |= compiled.tuned
        self._taken.compilations += 1
        self._taken.compile_ns += perf_counter_ns() - start
        return _Program(compiled, inputs, outputs)


def _packed(subgraph: Subgraph) -> set[Node]:
    """The inputs that a product or a convolution reads, perhaps through views."""
    found = set()
    for step in subgraph.steps.values():
        for node in step.weights:
            while node in subgraph.steps and subgraph.steps[node].is_view:
                node = node.args[0]
            found.add(node)
    return found


def _layout_key(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.shape, value.stride(), value.dtype
    # A float's text tells zero from minus zero, and makes NaN equal to itself.
    return repr(value)


def _memory_order(tensor: Any) -> list[int] | None:
    """The axes, outermost first, of a tensor that is dense but not row-major."""
    order = sorted(range(tensor.dim()), key=lambda axis: -tensor.stride(axis))
    return order if tensor.permute(order).is_contiguous() and not tensor.is_contiguous() else None
