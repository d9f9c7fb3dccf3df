"""What `kingpost.profile` and `torch.profiler` see of a compiled graph."""

import re
from collections.abc import Callable, Collection
from contextlib import ExitStack
from time import perf_counter_ns
from typing import Any

import torch
from torch.fx import GraphModule, Interpreter, Node
from torch.utils._pytree import tree_leaves

from kingpost import _core

from .nodes import label


def layer_of(node: Node) -> str:
    """The name of the innermost module, as `named_modules` has it."""
    if "kingpost_layer" not in node.meta:
        path = list((node.meta.get("nn_module_stack") or {0: [""]}).values())[-1][0]
        words = re.findall(r"\w+", path.replace("_modules", ""))
        # Dynamo starts a path from a variable, as in L['self'].
        words = [word for word in words if word not in ("getattr", "_orig_mod")]
        node.meta["kingpost_layer"] = ".".join(words[2:] if words[:1] in (["L"], ["G"]) else words)
    layer: str = node.meta["kingpost_layer"]
    return layer


def announcing_steps(call: Callable[[], Any]) -> None:
    """Gives each of kingpost's steps its own range in torch.profiler."""
    with ExitStack() as ranges:

        def listen(name: str | None) -> None:
            ranges.close()
            if name is not None:
                ranges.enter_context(torch._C._profiler._RecordFunctionFast(f"kingpost::{name}"))

        _core.announce_steps(call, listen)


def timing_leftovers(module: GraphModule, left: Collection[Node]) -> Callable[..., Any]:
    """The module's `forward`, whose nodes that stayed with PyTorch are steps of a profile too."""
    forward: Callable[..., Any] = module.forward
    steps: dict[Node, _core.OtherStep] = {}

    class Timer(Interpreter):  # type: ignore[misc]
        def run_node(self, node: Node) -> Any:
            start = perf_counter_ns()
            result = super().run_node(node)
            if node in left:
                if node not in steps:
                    read = _bytes_in([self.env[x] for x in node.all_input_nodes])
                    steps[node] = _core.OtherStep(
                        label(node), layer_of(node), read, _bytes_in(result)
                    )
                steps[node].log(start)
            return result

    def run(*args: Any) -> Any:
        return Timer(module).run(*args) if _core.is_logging_steps() else forward(*args)

    return run if left else forward


def _bytes_in(values: Any) -> int:
    tensors = [x for x in tree_leaves(values) if isinstance(x, torch.Tensor)]
    return sum(x.numel() * x.element_size() for x in tensors)
