"""A subgraph that is compiled for one set of sizes."""

from collections.abc import Sequence
from functools import cache, partial
from time import perf_counter_ns
from typing import Any

import torch
from torch.fx import Node

import kingpost

from .builder import Builder
from .devices import Place
from .lowering import Values
from .nodes import DTYPES, concrete, example, has_fixed_shape, memory_order
from .options import Options
from .partition import Subgraph
from .profiling import announcing_steps
from .strides import dense_strides
from .weights import Weight


class Program:
    def __init__(
        self,
        subgraph: Subgraph,
        args: Sequence[Any],
        weights: dict[int, Weight],
        ahead: set[Node],
        options: Options,
        place: Place,
    ) -> None:
        self._place = place
        # The place of each input among the subgraph's, and the order of its axes if permuted.
        self._inputs: list[tuple[int, list[int] | None]] = []
        # The shape, strides and type of each output, and that order.
        self._outputs: list[tuple[Any, Any, Any, list[int] | None]] = []
        builder = Builder()
        places = {node: place for place, node in enumerate(subgraph.inputs)}

        @cache
        def input_of(node: Node) -> Any:
            return self._declare_input(builder, node.name, places[node], args[places[node]])

        @cache
        def weight_of(node: Node) -> Any:
            if weight := weights.get(places[node]):
                return builder.graph.constant(f"{node.name} (frozen)", weight.constant)
            return input_of(node)

        values = Values(builder, subgraph.steps, input_of, weight_of, ahead, names_layers=True)
        for node in subgraph.outputs:
            self._declare_output(builder, values.of(node), example(node))
        self.compiled = kingpost.compile(
            builder.graph, options.context(place), math=options.math, weights=options.weights
        )

    def run(self, args: Sequence[Any]) -> tuple[list[Any], int]:
        """The results, and the nanoseconds that the kernels took, or on a GPU their launches."""
        results, targets = [], []
        for shape, strides, dtype, order in self._outputs:
            results.append(self._place.empty(shape, strides, dtype))
            targets.append(results[-1].permute(order) if order else results[-1])
        inputs = [args[i].permute(order) if order else args[i] for i, order in self._inputs]
        start = perf_counter_ns()
        if torch.autograd.profiler._is_profiler_enabled:
            announcing_steps(partial(self._place.run, self.compiled, inputs, targets))
        else:
            self._place.run(self.compiled, inputs, targets)
        return results, perf_counter_ns() - start

    def _declare_input(self, builder: Builder, name: str, place: int, value: Any) -> Any:
        """As it lies in memory, so that a transposed weight is read there."""
        if not isinstance(value, torch.Tensor):
            return value
        order = memory_order(value.shape, value.stride())
        is_permuted = not value.is_contiguous() and value.permute(order).is_contiguous()
        self._inputs.append((place, order if is_permuted else None))
        axes = order if is_permuted else list(range(value.dim()))
        stored = builder.graph.input(name, [value.shape[a] for a in axes], DTYPES[value.dtype])
        return builder.permuted(stored, [axes.index(axis) for axis in range(len(axes))])

    def _declare_output(self, builder: Builder, value: Any, like: Any) -> None:
        """It is dense, with its axes in the order that the later views count on."""
        shape, traced = concrete(like.shape), concrete(like.stride())
        order = memory_order(shape, traced)
        strides = dense_strides(value.shape, order)
        long_axes = [axis for axis in order if shape[axis] != 1]
        if has_fixed_shape(like) and all(strides[axis] == traced[axis] for axis in long_axes):
            strides = traced
        is_permuted = long_axes != sorted(long_axes)
        builder.graph.output(builder.name(), builder.permuted(value, order if is_permuted else ()))
        self._outputs.append((value.shape, strides, like.dtype, order if is_permuted else None))
