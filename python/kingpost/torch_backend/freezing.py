"""Which of a subgraph's inputs are frozen."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.fx import Node

from .lowering import weights_among
from .partition import Subgraph


def is_freezable(tensor: Any) -> bool:
    # A tensor that was made in inference mode has no version, so its changes cannot be seen.
    return type(tensor) is torch.nn.Parameter and not tensor.is_inference()


@dataclass
class Frozen:
    # Among the subgraph's inputs. Each is frozen in a call that gives it a parameter.
    places: list[int] = field(default_factory=list)
    # The steps that make a weight of parameters alone, as those of `weight_norm` do.
    steps: set[Node] = field(default_factory=set)


def find_frozen(subgraph: Subgraph, args: Sequence[Any]) -> Frozen:
    places = {node: i for i, node in enumerate(subgraph.inputs) if node.op == "placeholder"}
    fixed = {node for node, i in places.items() if is_freezable(args[i])}
    for node in subgraph.steps:
        if fixed.issuperset(node.all_input_nodes):
            fixed.add(node)
    needed = fixed.intersection(x for step in subgraph.steps.values() for x in step.weights)
    for node in reversed(subgraph.steps):
        if node in needed:
            needed.update(node.all_input_nodes)
    inputs = (needed | weights_among(subgraph.steps)) & places.keys()
    return Frozen(sorted(places[node] for node in inputs), needed - inputs)
