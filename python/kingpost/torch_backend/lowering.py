"""Finds the step for a node, and proves on its example values that the step fits."""

import operator
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.fx.node import map_arg

from .builder import Builder, is_value
from .decompositions import decomposed
from .devices import Place, check_place
from .nodes import (
    DTYPES,
    Declined,
    check_tensor,
    concrete,
    example,
    is_aten,
    is_number,
    is_view,
    label,
)
from .operators import Translation, translation_of
from .profiling import layer_of
from .whole import arguments_of

# What building a graph raises for arguments that kingpost, or a translation, does not take.
REFUSALS = (
    Declined,
    ValueError,
    TypeError,
    NotImplementedError,
    ArithmeticError,
    AttributeError,
    LookupError,
)

ValueOf = Callable[[Node], Any]


@dataclass
class Step:
    """How to compute one node."""

    # It takes the values of the node's inputs from the first function, or from the second where
    # they are worth packing.
    build: Callable[[Builder, ValueOf, ValueOf], Any]
    # A view or a size. Each subgraph that needs it makes its own, and so does PyTorch: what aliases
    # what is then never kingpost's to decide.
    is_free: bool = False
    # The inputs that it may ask the second function for.
    weights: Collection[Node] = ()


def find_steps(graph: Graph, place: Place) -> tuple[dict[Node, Step], dict[Node, str]]:
    """The steps, and why each other node has none."""
    steps: dict[Node, Step] = {}
    reasons = {}
    for node in graph.nodes:
        if node.op == "call_function":
            try:
                step = _step_for(node, steps, ())
                check_place(node, place)
                steps[node] = step
            except Declined as reason:
                reasons[node] = str(reason)
    return steps, reasons


def _step_for(node: Node, steps: dict[Node, Step], within: tuple[Any, ...]) -> Step:
    """`within` lists the operators whose decompositions this node is part of."""
    if node.target is operator.getitem and node.args[0] in steps:
        whole, place = node.args
        return Step(lambda _, value_of, __: value_of(whole)[place], steps[whole].is_free)
    if not is_aten(node.target):
        if is_number(example(node)) and all(is_number(example(x)) for x in node.all_input_nodes):
            concrete(example(node))
            return Step(lambda _, value_of, __: node.target(*map_arg(node.args, value_of)), True)
        raise Declined(f"kingpost has no {label(node)}")
    if node.target._schema.is_mutable or node.target in within:
        raise Declined(f"kingpost has no {label(node)}")
    _check_tensors(node)
    refusal = None
    if translation := translation_of(node.target):
        try:
            return _proven(node, _translated(node, translation))
        except Declined as error:
            refusal = error
    try:
        if is_view(node.target):
            raise Declined(f"kingpost has no {label(node)}")
        return _proven(node, _of_parts(node, decomposed(node), (*within, node.target)))
    except Declined as error:
        raise refusal or error from None


def _used_results(node: Node) -> dict[int | None, Any]:
    """By their places, or under None if there is just one."""
    results = example(node)
    if not isinstance(results, tuple | list):
        return {None: results}
    places = [user.args[1] for user in node.users if user.target is operator.getitem]
    return {place: results[place] for place in places if results[place] is not None}


def _check_tensors(node: Node) -> None:
    results = _used_results(node).values()
    for value in (*map(example, node.all_input_nodes), *results):
        if not is_number(value):
            check_tensor(value)


def _typed(node: Node) -> Callable[[Builder, Any], Any]:
    """Converts what a translation gives to the node's types."""
    results = _used_results(node).items()
    dtypes = {place: DTYPES[x.dtype] for place, x in results if not is_number(x)}

    def convert(b: Builder, got: Any) -> Any:
        if not isinstance(got, tuple | list):
            return b.converted(got, dtypes[None]) if dtypes else got
        return [b.converted(x, dtypes[i]) if i in dtypes else x for i, x in enumerate(got)]

    return convert


def _translated(node: Node, translation: Translation) -> Step:
    arguments = list(arguments_of(node.target, node.args, node.kwargs).values())
    weights = {place for place in translation.weights if isinstance(arguments[place], Node)}
    result, convert = example(node), _typed(node)
    first = result[0] if isinstance(result, tuple | list) and result else result
    dtype = DTYPES.get(getattr(first, "dtype", None), "")

    def build(b: Builder, value_of: ValueOf, weight_of: ValueOf) -> Any:
        values = [
            weight_of(x) if place in weights else map_arg(x, value_of)
            for place, x in enumerate(arguments)
        ]
        b.dtype = dtype
        return convert(b, translation.emit(b, *values))

    is_free = translation.is_free or is_view(node.target)
    return Step(build, is_free, [arguments[place] for place in weights])


def _of_parts(node: Node, graph: Graph, within: tuple[Any, ...]) -> Step:
    steps: dict[Node, Step] = {}
    for part in graph.nodes:
        try:
            if part.op == "get_attr":
                raise Declined("it has a table")
            if part.op == "call_function":
                steps[part] = _step_for(part, steps, within)
        except Declined as error:
            raise Declined(f"kingpost has no {label(node)}") from error
    outer = dict(zip(graph.find_nodes(op="placeholder"), node.all_input_nodes, strict=True))
    result, convert = graph.output_node().args[0], _typed(node)

    def build(b: Builder, value_of: ValueOf, weight_of: ValueOf) -> Any:
        values = Values(b, steps, lambda x: value_of(outer[x]), lambda x: weight_of(outer[x]))
        return convert(b, map_arg(result, values.of))

    return Step(build, weights=[outer[x] for x in weights_among(steps) if x in outer])


class Values:
    """Builds steps. The functions give the values of the nodes that have none.

    The steps in `ahead` take all their arguments as weights.
    """

    def __init__(
        self,
        builder: Builder,
        steps: dict[Node, Step],
        input_of: ValueOf,
        weight_of: ValueOf,
        ahead: Collection[Node] = (),
        names_layers: bool = False,
    ) -> None:
        self._builder, self._steps, self._ahead = builder, steps, ahead
        self._input_of, self._weight_of = input_of, weight_of
        self._values: dict[Node, Any] = {}
        # In order, since a model is deeper than Python's stack. Views wait to be asked for.
        for node, step in steps.items():
            if not step.is_free and not _passes_weight_on(node, step):
                if names_layers:
                    builder.graph.set_layer(layer_of(node))
                self.of(node)

    def of(self, node: Node) -> Any:
        if node not in self._values:
            is_ahead = node in self._ahead and not _leads_to_input(node, self._steps)
            value_of = self._as_weight if is_ahead else self.of
            self._values[node] = self._build(node, value_of, self._input_of)
        return self._values[node]

    def _as_weight(self, node: Node) -> Any:
        """A parameter that is packed for a product is still read in place by the other steps."""
        if node in self._steps and not _leads_to_input(node, self._steps):
            return self.of(node)
        return self._build(node, self._as_weight, self._weight_of)

    def _build(self, node: Node, value_of: ValueOf, otherwise: ValueOf) -> Any:
        if node not in self._steps:
            return otherwise(node)
        return self._steps[node].build(self._builder, value_of, self._as_weight)


def _passes_weight_on(node: Node, step: Step) -> bool:
    """A view does, and so does the conversion that autocast makes."""
    return step.is_free or node.target is torch.ops.aten._to_copy.default


def _source(node: Node, steps: dict[Node, Step]) -> Any:
    while node in steps and _passes_weight_on(node, steps[node]):
        if not node.args or not isinstance(node.args[0], Node):
            break
        node = node.args[0]
    return node


def _leads_to_input(node: Node, steps: dict[Node, Step]) -> bool:
    return _source(node, steps) not in steps


def weights_among(steps: dict[Node, Step]) -> set[Node]:
    """The nodes from outside that a product or a convolution reads, perhaps through views."""
    return {_source(x, steps) for step in steps.values() for x in step.weights} - steps.keys()


def _proven(node: Node, step: Step) -> Step:
    builder = Builder()

    def stand_in(argument: Node) -> Any:
        value = example(argument)
        if is_number(value):
            return concrete(value)
        return builder.graph.input(builder.name(), concrete(value.shape), DTYPES[value.dtype])

    try:
        got = step.build(builder, stand_in, stand_in)
    except (TypeError, AttributeError, LookupError) as error:
        raise Declined("kingpost does not take these arguments") from error
    except REFUSALS as error:
        raise Declined(str(error)) from error
    for place, wanted in _used_results(node).items():
        value = got if place is None else got[place]
        if value is None:
            raise Declined(f"kingpost does not compute its result {place}")
        if not is_number(wanted) and (not is_value(value) or value.shape != concrete(wanted.shape)):
            raise Declined("kingpost's result would have another shape")
    return step
