"""kingpost as a back end: `torch.compile(model, backend="kingpost")`. docs/torch.md describes it.

It works on Dynamo's own graph, whose operators are still whole, and which takes no time to get.
"""

import operator
import os
import re
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from time import perf_counter_ns
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from .guards import check_every_tensor_in_each_call
from .nodes import example, is_number, label
from .options import Options
from .partition import Partition, Subgraph, reason_to_leave_whole
from .region import Region
from .report import Left, Report, Reports, Taken
from .weights import refresh
from .widening import widen_split_operators

__all__ = ["Left", "Report", "Taken", "backend", "explain", "refresh"]


def backend(
    module: GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """`options` holds the fields of `Options`. `mode` is Inductor's, and changes nothing."""
    settings = Options.parse(options)
    start, report = perf_counter_ns(), Report()
    reason = reason_to_leave_whole(module.graph)
    if _needs_gradients(module.graph):
        reason = "the model needs gradients, which kingpost does not compute"
        advice = "For inference, call it under torch.no_grad()"
        warnings.warn(f"{reason}, so it falls back to PyTorch. {advice}", stacklevel=2)
    work = [node for node in module.graph.nodes if _is_work(node)]
    if not reason:
        try:
            check_every_tensor_in_each_call()
            module = _divided(module, example_inputs, report, settings)
        except Exception as error:  # Dynamo's graphs change from one release to the next.
            reason = f"kingpost could not read the graph: {error!r}"
            warnings.warn(f"{reason}. It falls back to PyTorch", stacklevel=2)
    if reason:
        report.taken, report.left = [], [_left(node, reason) for node in work]
    report.analysis_ns = perf_counter_ns() - start
    settings.reports.append(report)
    if os.environ.get("KINGPOST_EXPLAIN", "0") not in ("", "0"):
        print(report, file=sys.stderr)
    forward: Callable[..., Any] = module.forward
    return forward


def explain(
    model: Callable[..., Any],
    /,
    *args: Any,
    options: Mapping[str, Any] | None = None,
    **kwargs: Any,
) -> list[Report]:
    """Calls the model once without gradients, and says what kingpost took, what it left and why."""
    settings, reports = Options.parse(options), Reports()

    def call(*args: Any, **kwargs: Any) -> Any:
        return model(*args, **kwargs)

    # Code of its own, so that these graphs do not count against Dynamo's limit for `call`.
    call.__code__ = call.__code__.replace()
    with torch.no_grad():
        compiled = torch.compile(
            call,
            backend=lambda *graph: backend(*graph, options={**(options or {}), "reports": reports}),
            dynamic=False,
        )
        compiled(*args, **kwargs)
    settings.reports.extend(reports)
    return reports


def _needs_gradients(graph: Graph) -> bool:
    values = [example(node) for node in graph.nodes if node.op != "placeholder"]
    values += [item for value in values if isinstance(value, tuple | list) for item in value]
    return any(isinstance(value, torch.Tensor) and _has_history(value) for value in values)


def _has_history(tensor: Any) -> bool:
    # Without gradients, a view of a parameter still says that it requires them.
    return bool(tensor.requires_grad) and (
        torch.is_grad_enabled() or not (tensor._is_view() or tensor.is_leaf)
    )


def _divided(
    module: GraphModule, inputs: Sequence[Any], report: Report, options: Options
) -> GraphModule:
    placeholders = [node for node in module.graph.nodes if node.op == "placeholder"]
    frozen = {
        node
        for node, x in zip(placeholders, inputs, strict=True)
        if options.freezing and type(x) is torch.nn.Parameter
    }
    widen_split_operators(module.graph)
    partition = Partition(module.graph)
    graph = Graph()
    copies: dict[Node, Node] = {}
    for item in partition.schedule():
        if isinstance(item, Subgraph):
            steps = item.steps.items()
            taken = Taken([step.name or label(node) for node, step in steps if not step.is_view])
            report.taken.append(taken)
            arguments = tuple(copies[node] for node in item.inputs)
            results = graph.call_function(
                _as_function(Region(item, frozen, taken, options)), arguments
            )
            for index, node in enumerate(item.outputs):
                copies[node] = graph.call_function(operator.getitem, (results, index))
        else:
            copies[item] = graph.node_copy(item, copies.__getitem__)
            if item in partition.reasons and _is_work(item):
                report.left.append(_left(item, partition.reasons[item]))
    return GraphModule(module, graph)


def _as_function(region: Region) -> Callable[..., Any]:
    def kingpost_subgraph(*args: Any) -> Any:
        return region.run(*args)

    return kingpost_subgraph


def _is_work(node: Node) -> bool:
    return node.op.startswith("call") and not is_number(example(node))


def _left(node: Node, reason: str) -> Left:
    frames = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
    ours = (os.path.dirname(torch.__file__), os.path.dirname(__file__))
    places = [f"{os.path.basename(f)}:{line}" for f, line in frames if not f.startswith(ours)]
    return Left(label(node), reason, places[-1] if places else "")
