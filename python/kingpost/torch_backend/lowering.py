"""Finds the step for a node, and proves on its example values that the step fits."""

from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from typing import Any

import torch
from torch.fx import Node

from .builder import Builder, Step, is_value
from .effects import overwrites_first_argument
from .nodes import DTYPES, Declined, check_tensor, concrete, example, is_number, label, operation
from .operators import OPERATORS, WEIGHTS
from .patterns import PATTERNS, Match
from .views import VIEWS, unchanged

# What building a graph raises for arguments that kingpost, or a signature here, does not take.
REFUSALS = (
    Declined,
    ValueError,
    TypeError,
    NotImplementedError,
    ArithmeticError,
    AttributeError,
    LookupError,
)

_CONVERSIONS = ("to", "type", "type_as", "float", "half", "bfloat16")
_OF_NUMBERS = ("getitem", "add", "sub", "mul", "floordiv", "truediv", "mod", "neg", "pow")


def find_step(
    node: Node, views: Container[Node], segment: Container[Node], helpers: list[Node]
) -> Step:
    """A pattern may cover nodes of `segment`, and add to `helpers`. Raises Declined."""
    for step in _patterns_at(node, views, helpers):
        if all(covered in segment for covered in step.covers):
            with suppress(Declined):
                return _proven(node, step)
    return _proven(node, _single_step(node))


def _patterns_at(node: Node, views: Container[Node], helpers: list[Node]) -> Iterator[Step]:
    for pattern in PATTERNS if isinstance(example(node), torch.Tensor) else ():
        with suppress(*REFUSALS):
            yield pattern(Match(node, views, helpers))


def _single_step(node: Node) -> Step:
    name, result = operation(node), example(node)
    if is_number(result) and name == "size":
        return Step(_size, node.args, node.kwargs, is_view=True)
    if is_number(result) and name in _OF_NUMBERS and node.op == "call_function":
        return Step(lambda _, *args: node.target(*args), node.args, is_view=True)
    if name in _CONVERSIONS and isinstance(result, torch.Tensor):
        check_tensor(result)
        if example(node.args[0]).dtype == result.dtype:
            return Step(unchanged, node.args[:1], is_view=True)
        return Step(Builder.converted, (node.args[0], DTYPES[result.dtype]))
    if name in VIEWS:
        return Step(VIEWS[name], node.args, node.kwargs, is_view=True)
    if overwrites_first_argument(node):
        name = name.removesuffix("_") if name.endswith("_") else name.removeprefix("i")
    if name not in OPERATORS or is_number(result):
        raise Declined(f"kingpost has no {label(node)}" + _mode_of(node))
    places = WEIGHTS.get(OPERATORS[name], ())
    weights = [node.args[i] for i in places if i < len(node.args)] + [node.kwargs.get("weight")]
    emit = _in_place(OPERATORS[name]) if overwrites_first_argument(node) else OPERATORS[name]
    return Step(emit, node.args, node.kwargs, weights=weights if places else ())


def _in_place(emit: Callable[..., Any]) -> Callable[..., Any]:
    """The result keeps the type of the tensor that it overwrites."""
    return lambda b, x, *args, **kwargs: b.converted(emit(b, x, *args, **kwargs), x.dtype)


def _mode_of(node: Node) -> str:
    return " for training or for this type" if operation(node) == "batch_norm" else ""


def _size(_: Builder, x: Any, dim: int | None = None) -> Any:
    return torch.Size(x.shape) if dim is None else x.shape[dim]


def _proven(node: Node, step: Step) -> Step:
    builder, wanted = Builder(), example(node)

    def stand_in(argument: Node) -> Any:
        value = example(argument)
        if is_number(value):
            return concrete(value)
        check_tensor(value)
        return builder.graph.input(builder.name(), concrete(value.shape), DTYPES[value.dtype])

    try:
        if not is_number(wanted):
            check_tensor(wanted)
        got = step.build(builder, stand_in)
    except TypeError as error:
        raise Declined("kingpost does not take these arguments") from error
    except REFUSALS as error:
        raise Declined(str(error)) from error
    if is_number(wanted):
        return step
    if not is_value(got) or got.shape != concrete(wanted.shape):
        raise Declined("kingpost's result would have another shape")
    if got.dtype != DTYPES[wanted.dtype]:
        raise Declined("its result's type is not its operands', as under autocast")
    return step
