"""Finds out, in a few milliseconds, whether a 16-bit route would stall the suite.

On a processor without the instructions, PyTorch's 16-bit products can be a hundred times slower
than its f32 ones. A small problem of the same kind shows that.
"""

import math
import time
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from kingpost_worker.protocol.workload import HALF_TYPES, Node, Workload

from .vocabulary import torch_type

# A probe must be large enough that its time is not that of the call itself.
_PROBE_MULTIPLIES = 1 << 22
_PROBE_LENGTH = 512
# Widening costs a pass over memory, so a route must lose by more than this to be hopeless.
_HOPELESS_RATIO = 5
# A route that loses but takes less than this is left for the harness to judge.
_HARMLESS_SECONDS = 0.05


def half_precision_stalls(workload: Workload) -> bool:
    for node in workload.nodes_of(*_PROBES):
        dtype = workload.compute_type(node)
        if dtype not in HALF_TYPES or workload.output_type(node).elements == 0:
            continue
        function, shapes, scale = _PROBES[node.op](workload, node)
        half = _seconds(function, shapes, dtype)
        harmless = half * scale < _HARMLESS_SECONDS
        if not harmless and half > _HOPELESS_RATIO * _seconds(function, shapes, "f32"):
            return True
    return False


# A function, the shapes of its arguments, and how many times more work the real node is.
Probe = tuple[Callable[..., Any], list[tuple[int, ...]], float]


def _seconds(function: Callable[..., Any], shapes: list[tuple[int, ...]], dtype: str) -> float:
    args = [torch.ones(shape, dtype=torch_type(dtype)) for shape in shapes]
    best = math.inf
    for _ in range(4):
        start = time.perf_counter()
        function(*args)
        best = min(best, time.perf_counter() - start)
    return best


def _matmul(workload: Workload, node: Node) -> Probe:
    a, b = (workload.input_type(node, index).shape[-2:] for index in (0, 1))
    flip_a, flip_b = node.attributes["transpose_a"], node.attributes["transpose_b"]
    depth = max(a[0 if flip_a else -1], 1)

    def shrunk(side: int) -> tuple[tuple[int, ...], tuple[int, ...], float]:
        x, y = (tuple(min(size, side) for size in shape) for shape in (a, b))
        return x, y, math.prod(x) * math.prod(y) / min(depth, side)

    side = 128
    while side < max(*a, *b) and shrunk(side)[2] < _PROBE_MULTIPLIES:
        side *= 2
    small_a, small_b, work = shrunk(side)

    def product(x: Any, y: Any) -> Any:
        if node.attributes["transpose_out"] and x.dim() == y.dim() == 2:
            return (y if flip_b else y.t()) @ (x if flip_a else x.t())
        return (x.t() if flip_a else x) @ (y.t() if flip_b else y)

    return product, [small_a, small_b], workload.output_type(node).elements * depth / max(work, 1)


def _attention(workload: Workload, node: Node) -> Probe:
    q, k = workload.input_type(node, 0), workload.input_type(node, 1)
    queries, keys = (max(min(t.shape[2], _PROBE_LENGTH), 1) for t in (q, k))
    shapes: list[tuple[int, ...]] = [(1, 1, n, q.shape[3]) for n in (queries, keys, keys)]
    scale = math.prod(q.shape[:3]) * k.shape[2] / (queries * keys)
    return functional.scaled_dot_product_attention, shapes, scale


def _conv_transpose(workload: Workload, node: Node) -> Probe:
    x, w = workload.input_type(node, 0), workload.input_type(node, 1)
    shapes: list[tuple[int, ...]] = [(1, 32, 16, 16), (32, 32, 3, 3)]
    work = math.prod(shapes[0]) * math.prod(shapes[1][1:])
    return torch.conv_transpose2d, shapes, x.elements * math.prod(w.shape[1:]) / work


def _conv(workload: Workload, node: Node) -> Probe:
    shapes: list[tuple[int, ...]] = [(1, 32, 18, 18), (32, 32, 3, 3)]
    depth = math.prod(workload.input_type(node, 1).shape[1:])
    work = 16 * 16 * math.prod(shapes[1])
    return torch.conv2d, shapes, workload.output_type(node).elements * depth / work


_PROBES = {
    "matmul": _matmul,
    "attention": _attention,
    "conv": _conv,
    "conv_transpose": _conv_transpose,
}
