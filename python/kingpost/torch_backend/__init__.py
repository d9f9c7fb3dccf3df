"""kingpost as a back end: `torch.compile(model, backend="kingpost")`. docs/torch.md describes it.

It only translates. PyTorch turns Dynamo's graph into ATen's operators, and kingpost's own passes
find the norms and attentions among them.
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
from torch._dynamo.exc import RestartAnalysis
from torch.fx import Graph, GraphModule, Node

from .devices import place_among, place_of
from .leftovers import warn_if_much_is_left
from .nodes import computes, is_number, label
from .options import Options
from .partition import Partition, Subgraph
from .profiling import timing_leftovers
from .region import Region
from .report import Left, Report, Reports, Taken
from .tracing import traced
from .weights import refresh

__all__ = ["Left", "Report", "Taken", "backend", "explain", "for_profiling", "refresh"]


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
    function: Callable[..., Any] = module.forward
    reason = advice = ""
    if _needs_gradients(module.graph):
        reason = "the model needs gradients, which kingpost does not compute"
        advice = ". For inference, call it under torch.no_grad()"
    else:
        try:
            function = traced(module, example_inputs, lambda aten: _divided(aten, report, settings))
        except RestartAnalysis:
            raise
        except Exception as error:  # PyTorch cannot make every graph functional.
            reason = f"kingpost could not take the graph ({error!r})"
    if reason:
        warnings.warn(f"{reason}, so it falls back to PyTorch{advice}", stacklevel=2)
        calls = [node for node in module.graph.nodes if node.op.startswith("call")]
        work = [node for node in calls if not is_number(node.meta.get("example_value"))]
        report.taken, report.left = [], [_left(node, reason) for node in work]
    report.analysis_ns = perf_counter_ns() - start
    settings.reports.append(report)
    if os.environ.get("KINGPOST_EXPLAIN", "0") not in ("", "0"):
        print(report, file=sys.stderr)
    return function


def explain(
    model: Callable[..., Any],
    /,
    *args: Any,
    options: Mapping[str, Any] | None = None,
    **kwargs: Any,
) -> list[Report]:
    """Calls the model once without gradients, and says what kingpost took, what it left and why."""
    settings, reports = Options.parse(options), Reports()
    _compiled_afresh(model, {**(options or {}), "reports": reports})(*args, **kwargs)
    settings.reports.extend(reports)
    return reports


def for_profiling(
    model: Any, options: Mapping[str, Any] | None, inputs: Any
) -> tuple[Callable[..., Any], Any]:
    """The model, compiled unless it is already, and the context that it runs in."""
    context = Options.parse(options).context(place_among(inputs))
    if not hasattr(model, "_torchdynamo_orig_callable") and not hasattr(model, "_orig_mod"):
        return _compiled_afresh(model, options), context
    if options is not None:
        raise TypeError("profile: the model is compiled already, so it takes no options")
    return _without_gradients(model), context


def _compiled_afresh(model: Any, options: Mapping[str, Any] | None) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        return model(*args, **kwargs)

    # Code of its own, so that these graphs do not count against Dynamo's limit for `call`.
    call.__code__ = call.__code__.replace()
    return _without_gradients(torch.compile(call, backend=backend, dynamic=False, options=options))


def _without_gradients(model: Any) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        with torch.no_grad():
            return model(*args, **kwargs)

    return call


def _needs_gradients(graph: Graph) -> bool:
    values = [node.meta.get("example_value") for node in graph.nodes if node.op != "placeholder"]
    values += [item for value in values if isinstance(value, tuple | list) for item in value]
    return any(isinstance(value, torch.Tensor) and _has_history(value) for value in values)


def _has_history(tensor: Any) -> bool:
    # Without gradients, a view of a parameter still says that it requires them.
    return bool(tensor.requires_grad) and (
        torch.is_grad_enabled() or not (tensor._is_view() or tensor.is_leaf)
    )


def _divided(module: GraphModule, report: Report, options: Options) -> Callable[..., Any]:
    place = place_of(module.graph)
    options.context(place)  # Raises if this build cannot use the GPU.
    partition = Partition(module.graph, place)
    graph = Graph()
    copies: dict[Node, Node] = {}
    left: dict[Node, str] = {}
    for item in partition.schedule():
        if isinstance(item, Subgraph):
            work = [node for node, step in item.steps.items() if not step.is_free]
            report.taken.append(Taken([label(node) for node in work if computes(node)]))
            region = _as_function(Region(item, report.taken[-1], options, place))
            results = graph.call_function(region, tuple(copies[node] for node in item.inputs))
            for index, node in enumerate(item.outputs):
                copies[node] = graph.call_function(operator.getitem, (results, index))
        else:
            copies[item] = graph.node_copy(item, copies.__getitem__)
            if item in partition.reasons and computes(item):
                left[item] = partition.reasons[item]
    report.left += [_left(node, reason) for node, reason in left.items()]
    warn_if_much_is_left(module.graph, left)
    return timing_leftovers(GraphModule(module, graph), {copies[node] for node in left})


def _as_function(region: Region) -> Callable[..., Any]:
    def kingpost_subgraph(*args: Any) -> Any:
        return region.run(*args)

    return kingpost_subgraph


def _left(node: Node, reason: str) -> Left:
    frames = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
    ours = (os.path.dirname(torch.__file__), os.path.dirname(__file__))
    places = [f"{os.path.basename(f)}:{line}" for f, line in frames if not f.startswith(ours)]
    return Left(label(node), reason, places[-1] if places else "")
