"""A kingpost graph under construction, and the steps that add a node's work to one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch.fx import Node
from torch.fx.node import map_arg

import kingpost

from .nodes import Declined


class Builder:
    """`builder.matmul(a, b, transpose_b=True)` applies the operator of that name."""

    def __init__(self) -> None:
        self.graph = kingpost.Graph()
        self._names = 0
        # If an element of one of these is zero in some call, PyTorch must do that call.
        self.must_be_nonzero: list[Any] = []

    def __getattr__(self, op: str) -> Callable[..., Any]:
        return lambda *inputs, **attributes: self.graph.apply(op, *inputs, **attributes)

    def name(self) -> str:
        self._names += 1
        return f"t{self._names}"

    def filled(self, number: float | Sequence[float], shape: Sequence[int] = ()) -> Any:
        with np.errstate(over="ignore"):
            return self.graph.constant(self.name(), np.full(shape, number, np.float32))

    def indices(self, numbers: Any) -> Any:
        return self.graph.constant(self.name(), np.array(numbers, np.int32).reshape(-1))

    def operand(self, value: Any) -> Any:
        """Of arithmetic: a floating-point tensor, or a number."""
        if isinstance(value, int | float):
            return self.filled(value)
        if not is_value(value) or value.dtype == "bool":
            raise Declined("an operand is not a floating-point tensor or a real number")
        return value

    def shaped(self, x: Any, shape: Sequence[int]) -> Any:
        return x if tuple(shape) == x.shape else self.graph.apply("reshape", x, shape=list(shape))

    def permuted(self, x: Any, order: Sequence[int]) -> Any:
        if list(order) == sorted(order):
            return x
        return self.graph.apply("transpose", x, perm=list(order))

    def widened(self, x: Any) -> Any:
        return self.converted(x, "float32")

    def converted(self, x: Any, dtype: str) -> Any:
        names = {"float32": "f32", "float16": "f16", "bfloat16": "bf16"}
        if x.dtype == dtype:
            return x
        if x.dtype not in names or dtype not in names:
            raise Declined("kingpost converts only between floating-point types")
        return self.graph.apply("copy", x, dtype=names[dtype])


def is_value(value: Any) -> bool:
    return isinstance(value, kingpost.Value)


@dataclass
class Step:
    """How to compute one node. `emit` takes a Builder, then the arguments with values for nodes."""

    emit: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    # The other nodes of a pattern, whose work it includes.
    covers: Sequence[Node] = ()
    # A view or a size. Each subgraph that needs it makes its own, and so does PyTorch: what aliases
    # what is then never kingpost's to decide.
    is_view: bool = False
    # Arguments that are worth packing, if they are parameters.
    weights: Sequence[Any] = ()
    name: str = ""

    def build(self, builder: Builder, value_of: Callable[[Node], Any]) -> Any:
        args, kwargs = map_arg((self.args, dict(self.kwargs)), value_of)
        return self.emit(builder, *args, **kwargs)

    def arguments(self) -> list[Node]:
        found: list[Node] = []
        map_arg((self.args, dict(self.kwargs)), found.append)
        return found

    def needs(self, node: Node) -> list[Node]:
        """Its arguments, and what PyTorch would need to compute the same."""
        outer = [x for each in (node, *self.covers) for x in each.all_input_nodes]
        return list(dict.fromkeys(self.arguments() + [x for x in outer if x not in self.covers]))
