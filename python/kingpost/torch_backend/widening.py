"""Dynamo splits `add_(alpha=)`, `addcmul_`, `addcdiv_` and `addcdiv` into products and a sum.

In 16 bits those products would round, and overflow, where eager PyTorch's one kernel holds f32.
PyTorch 2.10 lacks the setting by which tracing.py stops that.
"""

import operator
from typing import Any

import torch
from torch.fx import Graph, Node

_SCALINGS = (torch.mul, torch.div, operator.mul)


def widen_split_operators(graph: Graph) -> None:
    for total in list(graph.nodes):
        is_in_place = total.op == "call_method" and total.target == "add_"
        if not (is_in_place or total.target is torch.add) or len(total.args) != 2:
            continue
        last = total.args[1]
        if not _is_narrow_scaling(last) or last is total.args[0]:
            continue
        scalings = [last.args[0], last] if _is_narrow_scaling(last.args[0]) else [last]
        if is_in_place:
            _widen(scalings)
        elif scalings[0].target is torch.div and not total.kwargs and _is_narrow(total):
            users = list(total.users)
            with graph.inserting_after(total):
                narrowed = _call(graph, "to", total, _example(total).dtype)
            for user in users:
                user.replace_input_with(total, narrowed)
            _widen([*scalings, total])


def _example(value: Any) -> Any:
    return value.meta.get("example_value") if isinstance(value, Node) else value


def _is_narrow(value: Any) -> bool:
    return getattr(_example(value), "dtype", None) in (torch.float16, torch.bfloat16)


def _is_narrow_scaling(node: Any) -> bool:
    is_scaling = isinstance(node, Node) and node.target in _SCALINGS and not node.kwargs
    return is_scaling and len(node.users) == 1 and _is_narrow(node)


def _widen(nodes: list[Node]) -> None:
    for node in nodes:
        with node.graph.inserting_before(node):
            node.args = tuple(
                _call(node.graph, "float", x) if _is_narrow(x) else x for x in node.args
            )
        node.meta["example_value"] = node.target(*map(_example, node.args))


def _call(graph: Graph, method: str, tensor: Node, *args: Any) -> Node:
    node = graph.call_method(method, (tensor, *args))
    node.meta["example_value"] = getattr(_example(tensor), method)(*args)
    return node
