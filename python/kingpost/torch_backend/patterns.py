"""Runs of small operators that are one of kingpost's.

Each pattern starts from its last node and works back, and raises Declined where the graph differs.
"""

import math
import operator
from collections.abc import Callable, Container
from typing import Any

import numpy as np
import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from . import operators, views
from .builder import Builder, Step
from .nodes import Declined, example, is_number, operation, shape_of

_PRODUCTS = ("matmul", "bmm", "mm")
_QUOTIENTS = ("truediv", "div")
_RENAMINGS = ("to", "type", "type_as", "float", "contiguous", "dropout")


def _require(condition: Any) -> None:
    if not condition:
        raise Declined("the pattern does not fit")


def _same(a: Any, b: Any) -> bool:
    return bool(statically_known_true(example(a) == example(b)))


class Match:
    """One attempt at a pattern."""

    def __init__(self, root: Node, view_nodes: Container[Node], helpers: list[Node]) -> None:
        self.root = root
        self._views = view_nodes
        self._helpers = helpers
        self._covered: list[Node] = []

    def take(
        self, node: Any, operations: str | Container[str], *names: str, **defaults: Any
    ) -> list[Any]:
        """Covers a node, which must be one of the operations. Returns the arguments so named."""
        _require(operation(node) in ((operations,) if isinstance(operations, str) else operations))
        formals = [*names, *defaults]
        given = dict(zip(formals, node.args, strict=False)) | dict(node.kwargs)
        _require(len(node.args) <= len(formals) and set(names) <= set(given) <= set(formals))
        self.cover(node)
        return [(defaults | given)[name] for name in formals]

    def cover(self, node: Node) -> None:
        if node is not self.root and node not in self._covered:
            self._covered.append(node)

    def is_view(self, node: Any, *operations: str) -> bool:
        return operation(node) in operations and node in self._views

    def source(self, node: Any) -> Any:
        """Looks through conversions that change nothing."""
        while self.is_view(node, *_RENAMINGS):
            self.cover(node)
            node = node.args[0]
        return node

    def helper(self, function: Callable[..., Any], *args: Any) -> Node:
        """A small computation that PyTorch does before each call."""
        with self.root.graph.inserting_before(self.root):
            node = self.root.graph.call_function(function, args)
        self._helpers.append(node)
        node.meta["example_value"] = function(*map(example, args))
        return node

    def step(self, name: str, emit: Callable[..., Any], *args: Any, **kwargs: Any) -> Step:
        return Step(emit, args, kwargs, self._covered, name=name)


def _ordered(pair: list[Any], is_second: Callable[[Any], bool]) -> list[Any]:
    return pair if is_second(pair[1]) else pair[::-1]


def _is_scalar(value: Any) -> bool:
    return is_number(example(value))


def _is_last_axis(dim: Any, x: Node) -> bool:
    dims = list(dim) if isinstance(dim, tuple | list) else [dim]
    return dims in ([-1], [len(shape_of(x)) - 1])


def _normalised(m: Match, node: Any) -> tuple[Node, Any]:
    """x and eps of `x * rsqrt(mean(x ** 2) + eps)` or `x / sqrt(mean(x ** 2) + eps)`."""
    pair = m.take(node, ("mul", *_QUOTIENTS), "input", "other")
    root = "rsqrt" if operation(node) == "mul" else "sqrt"
    x, scale = _ordered(pair, lambda each: operation(each) == root or root == "sqrt")
    (shifted,) = m.take(scale, root, "input")
    mean, eps = _ordered(m.take(shifted, "add", "input", "other"), _is_scalar)
    square, dim, keepdim = m.take(mean, "mean", "input", "dim", "keepdim")
    if operation(square) == "mul":
        factors = m.take(square, "mul", "input", "other")
    else:
        *factors, exponent = m.take(square, ("pow", "square"), "input", exponent=2)
        _require(exponent == 2)
    x = m.source(x)
    _require(all(m.source(factor) is x for factor in factors))
    _require(_is_scalar(eps) and keepdim is True and _is_last_axis(dim, x))
    return x, eps


def _emit_rms_norm(b: Builder, x: Any, weight: Any, eps: float) -> Any:
    return b.rms_norm(x, weight, eps=float(eps))


def rms_norm(m: Match) -> Step:
    x, eps = _normalised(m, m.root)
    return m.step("rms_norm", _emit_rms_norm, x, None, eps)


def weighted_rms_norm(m: Match) -> Step:
    pair = m.take(m.root, "mul", "input", "other")
    normalised, weight = _ordered(pair, lambda each: len(shape_of(each)) == 1)
    x, eps = _normalised(m, m.source(normalised))
    return m.step("rms_norm", _emit_rms_norm, x, weight, eps)


def _half_of(m: Match, node: Any, half: int) -> Node:
    """The tensor of whose last axis `node` is the first or the second half."""
    x, index = m.take(node, "getitem", "input", "index")
    if operation(x) == "chunk":
        whole, chunks, dim = m.take(x, "chunk", "input", "chunks", dim=0)
        _require(index == half and chunks == 2 and _is_last_axis(dim, whole))
        return whole
    _require(isinstance(index, tuple) and index and isinstance(index[-1], slice))
    *leading, part = index
    _require(leading in ([...], [slice(None)] * (len(shape_of(x)) - 1)) and part.step is None)
    middle, end = (part.start, part.stop) if half else (part.stop, part.start or None)
    _require(end is None and middle is not None and _same(middle, example(x).shape[-1] // 2))
    return x


def _emit_quarter_turn(b: Builder, x: Any) -> Any:
    half, halves = x.shape[-1] // 2, 2 * math.prod(x.shape[:-1])
    swapped = b.lookup(b.shaped(x, (halves, half)), b.indices(np.arange(halves) ^ 1))
    signs = b.filled([-1] * half + [1] * half, x.shape[-1:])
    return b.converted(b.mul(b.shaped(swapped, x.shape), signs), x.dtype)


def rotate_half(m: Match) -> Step:
    """`cat((-x2, x1), -1)`. kingpost's RoPE needs tables with equal halves, and by a right angle it
    would multiply an infinity by zero. So this only swaps the halves, and the rest fuses after it.
    """
    parts, dim = m.take(m.root, ("cat", "concat"), "tensors", dim=0)
    _require(len(parts) == 2 and _is_last_axis(dim, m.root))
    (second,) = m.take(parts[0], "neg", "input")
    x = _half_of(m, second, 1)
    _require(x is _half_of(m, parts[1], 0))
    return m.step("rope", _emit_quarter_turn, x)


def _unrepeated(m: Match, node: Any) -> Node:
    """Keys or values, from before each head was repeated for its group of queries."""
    node = m.source(node)
    if operation(node) == "repeat_interleave":
        x, repeats, dim = m.take(node, "repeat_interleave", "input", "repeats", "dim")
        _require(_is_scalar(repeats) and dim in (1, -3) and len(shape_of(x)) == 4)
        return x
    shapes = []
    for operations in (("reshape", "flatten", "view"), ("expand",), ("getitem", "unsqueeze")):
        node = m.source(node)
        _require(m.is_view(node, *operations))
        m.cover(node)
        shapes.append(shape_of(node))
        node = node.args[0]
    repeated, expanded, split = shapes
    _require(len(shape_of(node)) == 4 and len(expanded) == 5)
    batch, heads, *rest = shape_of(node)
    _require(split == (batch, heads, 1, *rest) and expanded == (batch, heads, expanded[2], *rest))
    _require(repeated == (batch, heads * expanded[2], *rest))
    return node


def grouped_attention(m: Match) -> Step:
    _require(operation(m.root) == "scaled_dot_product_attention" and len(m.root.args) >= 3)
    q, k, v, *rest = m.root.args
    k, v = _unrepeated(m, k), _unrepeated(m, v)
    return m.step("attention", operators.attention, q, k, v, *rest, **m.root.kwargs)


def _nan_if_blind(hidden: Any, dtype: Any) -> Any:
    """A softmax over no keys is NaN, where attention gives zeros."""
    blind = hidden.all(-1, keepdim=True)
    return torch.zeros_like(blind, dtype=dtype).masked_fill(blind, math.nan)


def _emit_attention(
    b: Builder, q: Any, k: Any, v: Any, mask: Any, blind: Any, scalings: Any, transposed: bool
) -> Any:
    scale = 1.0
    for is_product, number in scalings:
        scale = scale * number if is_product else scale / number
    _require(0 < scale < math.inf and len(q.shape) == len(k.shape) == len(v.shape) > 1)
    k = views.transpose(b, k, -2, -1) if transposed else k
    y = operators.attention(b, q, k, v, mask, scale=scale)
    y = y if blind is None else b.add(y, blind)
    # Any other row of zeros may come from scores that are all -inf, whose softmax is NaN too.
    b.must_be_nonzero.append(b.matmul(b.mul(y, y), b.filled(1, y.shape[-1:]), dtype="f32"))
    return y


def _explicit_attention(m: Match, *, grouped: bool) -> Step:
    """`softmax(q @ k.mT * scale) @ v`, with `masked_fill(mask, -inf)` or without."""
    weights, v = m.take(m.root, _PRODUCTS, "input", "other")
    weights = m.source(weights)
    scores, dim, *_ = m.take(weights, "softmax", "input", "dim", _stacklevel=3, dtype=None)
    scores, hidden, scalings = m.source(scores), None, []
    _require(_is_last_axis(dim, scores) and example(scores).dtype == example(weights).dtype)
    if operation(scores) == "masked_fill":
        scores, hidden, fill = m.take(scores, "masked_fill", "input", "mask", "value")
        _require(fill == -math.inf and shape_of(hidden))
    while operation(scores) in ("mul", *_QUOTIENTS):
        is_product = operation(scores) == "mul"
        pair = m.take(scores, operation(scores), "input", "other")
        scores, number = _ordered(pair, _is_scalar) if is_product else pair
        _require(_is_scalar(number))
        scalings.append((is_product, number))
    q, k = m.take(scores, _PRODUCTS, "input", "other")
    if grouped:
        k, *dims = m.take(k, "transpose", "input", "dim0", "dim1")
        _require(sorted(dim % 4 for dim in dims) == [2, 3])
        k, v = _unrepeated(m, k), _unrepeated(m, v)
    mask = hidden and m.helper(operator.invert, hidden)
    blind = hidden and m.helper(_nan_if_blind, hidden, example(q).dtype)
    return m.step("attention", _emit_attention, q, k, v, mask, blind, scalings, not grouped)


def _gain(variance: Any, weight: Any, eps: float) -> Any:
    gain = torch.rsqrt(variance.float() + eps)
    return gain if weight is None else gain * weight


def _emit_batch_norm(b: Builder, x: Any, mean: Any, gain: Any, bias: Any) -> Any:
    shape = (*gain.shape, *[1] * (len(x.shape) - 2))
    y = b.mul(b.sub(b.widened(x), b.shaped(mean, shape)), b.shaped(gain, shape))
    return b.converted(y if bias is None else b.add(y, b.shaped(bias, shape)), x.dtype)


def batch_norm(m: Match) -> Step:
    """The statistics are read in each call even with freezing, because training changes them
    without changing their versions.
    """
    _require(m.root.target is torch.nn.functional.batch_norm)
    x, mean, variance, weight, bias, training, _, eps = m.take(
        m.root,
        "batch_norm",
        "input",
        "running_mean",
        "running_var",
        weight=None,
        bias=None,
        training=False,
        momentum=0.1,
        eps=1e-5,
    )
    _require(training is False)
    gain = m.helper(_gain, variance, weight, eps)
    return m.step("batch_norm", _emit_batch_norm, x, mean, gain, bias)


# The larger ones first.
PATTERNS: list[Callable[[Match], Step]] = [
    weighted_rms_norm,
    rms_norm,
    rotate_half,
    grouped_attention,
    lambda m: _explicit_attention(m, grouped=True),
    lambda m: _explicit_attention(m, grouped=False),
    batch_norm,
]
