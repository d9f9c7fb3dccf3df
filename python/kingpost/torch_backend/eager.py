"""Runs a subgraph in PyTorch: as a fallback, and to learn the strides of its results."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_arg

from .effects import overwrites_first_argument
from .nodes import example, operation
from .partition import Subgraph


def run_in_pytorch(
    subgraph: Subgraph, args: Sequence[Any], skipped: Mapping[Node, tuple[int, ...]] | None = None
) -> list[Any]:
    """A skipped node gives zeros of that shape, and what only it needs is not run."""
    skipped = skipped or {}
    needed, last_reads = set(subgraph.outputs), defaultdict(list)
    for node in reversed(subgraph.originals):
        if node in needed and node not in skipped:
            last_reads[node] = [x for x in node.all_input_nodes if x not in needed]
            needed.update(last_reads[node])
    values = dict(zip(subgraph.inputs, args, strict=True))
    for node in subgraph.originals:
        if node in skipped and node in needed:
            values[node] = torch.zeros(skipped[node], dtype=example(node).dtype, device="cpu")
        elif node in needed:
            values[node] = _call(node, values, subgraph)
        for x in last_reads[node]:
            del values[x]
    return [values[node] for node in subgraph.outputs]


def _call(node: Node, values: Mapping[Node, Any], subgraph: Subgraph) -> Any:
    given, keywords = map_arg((list(node.args), node.kwargs), values.__getitem__)
    if overwrites_first_argument(node) and node.args[0] in subgraph.inputs:
        given = [given[0].clone(), *given[1:]]  # kingpost may be about to read it.
    if node.op == "call_method":
        return getattr(given[0], node.target)(*given[1:], **keywords)
    return node.target(*given, **keywords)


def results_in_layout(
    subgraph: Subgraph, args: Sequence[Any], values: Mapping[Node, Any]
) -> list[Any]:
    """Tensors with the strides that eager PyTorch gives the results, which later views rely on.

    Only the real kernels know these: Dynamo's fake tensors differ for norms, convolutions and
    attention. The products, which take most of the time, need not run.
    """
    products = {node: values[node].shape for node in subgraph.steps if _is_row_major_product(node)}
    return run_in_pytorch(subgraph, args, products)


def layout_settings() -> tuple[Any, ...]:
    """What PyTorch chooses its kernels by, and so its strides, besides the arguments."""
    flags = torch._C._get_mkldnn_enabled(), torch._C._get_flash_sdp_enabled()
    return torch.get_num_threads(), *flags


def _is_row_major_product(node: Node) -> bool:
    if operation(node) != "matmul":
        return operation(node) in ("linear", "mm", "bmm", "mv", "addmm")
    # A matrix times a batch may be computed transposed.
    left, right = map(example, (*node.args, *node.kwargs.values()))
    return bool(left.dim() >= right.dim())
