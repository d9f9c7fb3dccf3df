"""Runs one subgraph. It is planned for each set of sizes, and of frozen weights."""

import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from time import perf_counter_ns
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_arg

from .devices import Place
from .freezing import Frozen, find_frozen, is_freezable
from .lowering import REFUSALS
from .nodes import example, has_fixed_shape
from .options import Options
from .partition import Subgraph
from .program import Program
from .report import Taken
from .weights import Weight, lock, weight_for

# Programs share their weights and temporaries, so each is only a list of steps. This is enough for
# every length of a long generation.
_MOST_PROGRAMS = 2048


@dataclass(eq=False)
class _Binding:
    """The programs for one set of frozen weights. Layers of one class share only a graph."""

    weights: dict[int, Weight]
    # The last to be used is last. None where kingpost could not compile it.
    programs: dict[Any, Program | None] = field(default_factory=dict)


class Region:
    def __init__(self, subgraph: Subgraph, taken: Taken, options: Options, place: Place) -> None:
        self._place = place
        self._subgraph = subgraph
        self._taken = taken
        self._options = options
        # Found at the first call, which shows which inputs are parameters.
        self._frozen = None if options.freezing else Frozen()
        inputs = enumerate(subgraph.inputs)
        self._varying = [i for i, node in inputs if not has_fixed_shape(example(node))]
        self._bindings: dict[tuple[int, ...], _Binding] = {}

    def run(self, *args: Any) -> list[Any]:
        try:
            if program := self._program_for(args):
                results, spent_ns = program.run(args)
                self._taken.kernel_ns += spent_ns
                return results
        except REFUSALS as error:
            # If that was for a bad index, PyTorch now raises its own error.
            self._taken.refusal = str(error)
        return _run_in_pytorch(self._subgraph, args)

    def _program_for(self, args: Sequence[Any]) -> Program | None:
        found = self._frozen = self._frozen or find_frozen(self._subgraph, args)
        frozen = [i for i in found.places if is_freezable(args[i])]
        identities = tuple([id(args[i]) for i in frozen])
        sizes = (torch.get_num_threads(), *[_size_key(args[i]) for i in self._varying])
        with lock:
            binding = self._bindings.get(identities)
            if binding and all(w.is_current(args[i]) for i, w in binding.weights.items()):
                if sizes in binding.programs:
                    program = binding.programs[sizes] = binding.programs.pop(sizes)
                    return program
            # An old binding keeps the packed form of the weights that have not changed.
            elif binding and not any(w.is_current(args[i]) for i, w in binding.weights.items()):
                binding = None
            current = self._bind(identities, {i: weight_for(args[i]) for i in frozen})
            programs = current.programs
            programs[sizes] = program = self._compile(args, current.weights, found.steps)
            if len(programs) > _MOST_PROGRAMS:
                del programs[next(iter(programs))]
            return program

    def _bind(self, identities: tuple[int, ...], weights: dict[int, Weight]) -> _Binding:
        if identities not in self._bindings or self._bindings[identities].weights != weights:
            self._bindings[identities] = binding = _Binding(weights)
            myself = weakref.ref(self)

            def forget() -> None:
                if region := myself():
                    region._bindings.pop(identities, None)

            for weight in weights.values():
                weight.listeners[binding] = forget
        return self._bindings[identities]

    def _compile(
        self, args: Sequence[Any], weights: dict[int, Weight], ahead: set[Node]
    ) -> Program | None:
        start = perf_counter_ns()
        try:
            program = Program(self._subgraph, args, weights, ahead, self._options, self._place)
        except REFUSALS as error:
            self._taken.refusal = str(error)
            return None
        self._taken.plan = program.compiled.explain()
        self._taken.inexact |= program.compiled.inexact
        self._taken.tuned |= program.compiled.tuned
        self._taken.compilations += 1
        self._taken.compile_ns += perf_counter_ns() - start
        return program


def _size_key(value: Any) -> Any:
    # A float's text tells zero from minus zero, and makes NaN equal to itself.
    return value.shape if isinstance(value, torch.Tensor) else repr(value)


def _run_in_pytorch(subgraph: Subgraph, args: Sequence[Any]) -> list[Any]:
    values: dict[Node, Any] = dict(zip(subgraph.inputs, args, strict=True))
    last_readers = {x: node for node in subgraph.steps for x in node.all_input_nodes}
    for node in subgraph.steps:
        given, keywords = map_arg((node.args, node.kwargs), values.__getitem__)
        values[node] = node.target(*given, **keywords)
        for x in node.all_input_nodes:
            if last_readers[x] is node and x not in subgraph.outputs:
                del values[x]
    return [values[node] for node in subgraph.outputs]
