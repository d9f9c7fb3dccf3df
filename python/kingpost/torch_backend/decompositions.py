"""An operator that has no translation, as a graph of others."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch._decomp import decomposition_table
from torch._guards import detect_fake_mode
from torch.fx import Graph, Node
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.node import map_arg
from torch.utils._pytree import tree_leaves

from .nodes import Declined, example, label
from .whole import RESIZING_DECOMPOSITIONS

aten = torch.ops.aten


def decomposed(node: Node) -> Graph:
    """Its placeholders stand for the node's inputs. Raises Declined."""
    rule: Any = _rules().get(node.target)
    inputs = node.all_input_nodes
    examples = [example(x) for x in inputs]
    fake_mode = detect_fake_mode([*examples, example(node)])
    if rule is None or fake_mode is None or torch.Tag.nondeterministic_seeded in node.target.tags:
        raise Declined(f"kingpost has no {label(node)}")

    def call(*values: Any) -> Any:
        given = dict(zip(inputs, values, strict=True))
        args, kwargs = map_arg((node.args, node.kwargs), given.__getitem__)
        results = rule(*args, **kwargs)
        return tuple(results) if isinstance(results, tuple) else results  # Not a named one.

    try:
        with fake_mode, torch._dispatch.python.enable_python_dispatcher():
            # Two inputs may have one example, and must still have two placeholders.
            apart = [x.detach() if isinstance(x, torch.Tensor) else x for x in examples]
            graph = make_fx(torch.func.functionalize(call), _error_on_data_dependent_ops=True)(
                *apart
            ).graph
    except Exception as error:  # A decomposition refuses in any way that it likes.
        raise Declined(f"kingpost has no {label(node)} for these arguments") from error
    graph.eliminate_dead_code()
    # A rounding error of the decomposition's own could then change an integer.
    if not _has_floats([node, *inputs]) and _has_floats(graph.nodes):
        raise Declined(f"kingpost has no {label(node)} of integers")
    return graph


def _has_floats(nodes: Iterable[Node]) -> bool:
    values = tree_leaves([example(node) for node in nodes])
    return any(isinstance(x, torch.Tensor) and x.is_floating_point() for x in values)


@cache
def _rules() -> dict[Any, Callable[..., Any]]:
    return {
        **decomposition_table,
        **RESIZING_DECOMPOSITIONS,
        aten._native_multi_head_attention.default: _multi_head_attention,
        aten._transformer_encoder_layer_fwd.default: _encoder_layer,
    }


# PyTorch has no decompositions for its transformer's fast path.


def _multi_head_attention(
    query: Any,
    key: Any,
    value: Any,
    width: int,
    heads: int,
    qkv_weight: Any,
    qkv_bias: Any,
    out_weight: Any,
    out_bias: Any,
    mask: Any = None,
    need_weights: bool = True,
    average_weights: bool = True,
    mask_type: int | None = None,
) -> Any:
    parts = zip((query, key, value), qkv_weight.chunk(3), qkv_bias.chunk(3), strict=True)
    q, k, v = (F.linear(*part).unflatten(-1, (heads, -1)).transpose(1, 2) for part in parts)
    scores = q @ k.mT * (width // heads) ** -0.5
    if mask is not None:
        is_of_keys = mask_type == 1 and mask.dim() == 2
        scores = scores.masked_fill((mask[:, None, None] if is_of_keys else mask) != 0, -torch.inf)
    weights = scores.softmax(-1)
    y = F.linear((weights @ v).transpose(1, 2).flatten(2), out_weight, out_bias)
    if not need_weights:
        return y, None
    return y, weights.mean(1) if average_weights else weights


def _encoder_layer(x: Any, width: int, heads: int, *rest: Any) -> Any:
    projections, (uses_gelu, norm_first, eps), gains = rest[:4], rest[4:7], rest[7:11]
    up, down, (mask, mask_type) = rest[11:13], rest[13:15], (*rest[15:], None, None)[:2]

    def attend(x: Any) -> Any:
        rest: Any = *projections, mask, False, False, mask_type
        return _multi_head_attention(x, x, x, width, heads, *rest)[0]

    def feed_forward(x: Any) -> Any:
        return F.linear((F.gelu if uses_gelu else F.relu)(F.linear(x, *up)), *down)

    for block, weight, bias in ((attend, *gains[:2]), (feed_forward, *gains[2:])):
        if norm_first:
            x = x + block(F.layer_norm(x, [width], weight, bias, eps))
        else:
            x = F.layer_norm(x + block(x), [width], weight, bias, eps)
    return x
