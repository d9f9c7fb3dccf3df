"""Says so if much of a model's work stays with PyTorch."""

import math
import warnings
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

import torch
from torch.fx import Graph, Node
from torch.utils._pytree import tree_leaves

from .nodes import Declined, computes, concrete, example, label

_MOST_SHARE = 0.25
# Less than this takes well under a millisecond.
_LEAST_ELEMENTS = 1 << 20
_said: set[str] = set()


def warn_if_much_is_left(graph: Graph, reasons: Mapping[Node, str]) -> None:
    left: Counter[tuple[str, str]] = Counter()
    for node, reason in reasons.items():
        left[label(node), reason] += _elements_touched(node)
    share = left.total() / max(sum(map(_elements_touched, filter(computes, graph.nodes))), 1)
    if left.total() < _LEAST_ELEMENTS or share < _MOST_SHARE:
        return
    ((operator, reason), _), *_ = left.most_common()
    if reason not in _said:
        _said.add(reason)
        warnings.warn(
            f"about {share:.0%} of this graph's work stays with PyTorch, most of all {operator}: "
            f"{reason}. kingpost.explain(model, *inputs) lists the rest",
            stacklevel=2,
        )


def _elements_touched(node: Node) -> int:
    values = tree_leaves([example(x) for x in (node, *node.all_input_nodes)])
    with suppress(Declined, RuntimeError):
        return sum(math.prod(concrete(x.shape)) for x in values if isinstance(x, torch.Tensor))
    return 0
