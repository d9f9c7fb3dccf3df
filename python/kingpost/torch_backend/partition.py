"""Divides a graph between kingpost and PyTorch.

A node that is not proved pure ends a segment, and nothing moves from one segment to another. Within
a segment, PyTorch's nodes keep their order, which keeps random numbers the same. Each node runs at
the earliest stage that it can: PyTorch's at even stages, and kingpost's at odd ones. All the nodes
of an odd stage are one subgraph.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from torch.fx import Graph, Node

from .builder import Step
from .effects import is_pure, overwrites_first_argument
from .lowering import find_step
from .nodes import Declined, operation


@dataclass
class Subgraph:
    # In order, with the views that the steps read.
    steps: dict[Node, Step] = field(default_factory=dict)
    inputs: list[Node] = field(default_factory=list)
    outputs: list[Node] = field(default_factory=list)
    # All that PyTorch would run to get the outputs from the inputs, in order.
    originals: list[Node] = field(default_factory=list)


class Partition:
    def __init__(self, graph: Graph) -> None:
        self.reasons: dict[Node, str] = {}
        self._steps: dict[Node, Step] = {}
        self._views: set[Node] = set()
        self._segments: dict[Node, int] = {}
        self._barriers: set[Node] = set()
        self._helpers: list[Node] = []
        self._classify(graph)
        self._nodes = list(graph.nodes)
        self._places = {node: place for place, node in enumerate(self._nodes)}
        self._left: set[Node] = set()
        self._taken: set[Node] = set()
        self._keep_what_is_needed()
        self._stages: dict[Node, int] = {}
        self._assign_stages()

    def schedule(self) -> list[Node | Subgraph]:
        by_stage: dict[int, list[Node]] = defaultdict(list)
        for node, stage in self._stages.items():
            by_stage[stage].append(node)
        plan: list[Node | Subgraph] = []
        for stage in sorted(by_stage):
            plan += [self._subgraph(by_stage[stage])] if stage % 2 else by_stage[stage]
        subgraphs = [item for item in plan if isinstance(item, Subgraph)]
        read = {x for node in self._left for x in node.all_input_nodes}
        read.update(x for subgraph in subgraphs for x in subgraph.inputs)
        for subgraph in subgraphs:
            subgraph.outputs = [x for x in subgraph.steps if x in read and x in self._taken]
        return plan

    def _classify(self, graph: Graph) -> None:
        segment: set[Node] = set()
        for node in list(graph.nodes):
            self._segments[node] = len(self._barriers)
            segment.add(node)
            if node.op in ("placeholder", "get_attr"):
                continue
            try:
                self._steps[node] = self._step_for(node, segment)
                if self._steps[node].is_view:
                    self._views.add(node)
            except Declined as reason:
                self.reasons[node] = str(reason)
                if not is_pure(node):
                    self._barriers.add(node)
                    segment = set()

    def _step_for(self, node: Node, segment: set[Node]) -> Step:
        if "out" in node.kwargs:
            raise Declined("it writes to out=")
        step = find_step(node, self._views, segment, self._helpers)
        if overwrites_first_argument(node) and not step.is_view:
            self._claim(node, node.args[0])
        return step

    def _claim(self, writer: Node, target: Node) -> None:
        """An operator in place is like any other if its target is new, and nothing has read it."""
        is_new = target in self._steps and target not in self._views
        if not is_new or any(x is not writer and x in self._segments for x in target.users):
            raise Declined("it overwrites a tensor that others may see")
        target.replace_all_uses_with(writer, lambda user: user is not writer)

    def _sees_through(self, user: Node, node: Node) -> bool:
        return node in self._views and self._segments[node] == self._segments[user]

    def _keep_what_is_needed(self) -> None:
        """A view may be needed on both sides, or on neither."""
        optional = {*self._helpers, *(x for step in self._steps.values() for x in step.covers)}
        as_tensor: set[Node] = set()
        in_subgraph: set[Node] = set()
        for node in reversed(self._nodes):
            step = self._steps.get(node)
            if step and (node in in_subgraph or (node in as_tensor and not step.is_view)):
                if not step.is_view:
                    self._taken.add(node)
                for x in step.needs(node):
                    (in_subgraph if self._sees_through(node, x) else as_tensor).add(x)
            is_needed = node in as_tensor or not (step or node in optional)
            if is_needed and node not in self._taken:
                self._left.add(node)
                as_tensor.update(node.all_input_nodes)

    def _assign_stages(self) -> None:
        ready: dict[Node, int] = {}  # The first stage at which a subgraph could compute a step.
        left_stage = last_stage = 0
        first_stage = 1
        for node in self._nodes:
            if step := self._steps.get(node):
                stages = [
                    ready[x] if self._sees_through(node, x) else self._stages.get(x, 0) | 1
                    for x in step.needs(node)
                ]
                ready[node] = max([first_stage, *stages])
            if node in self._taken:
                self._stages[node] = ready[node]
                last_stage = max(last_stage, ready[node])
            elif node in self._left:
                after = [self._stages[x] for x in node.all_input_nodes]
                stage = max([left_stage, *after, last_stage if node in self._barriers else 0])
                self._stages[node] = left_stage = stage + stage % 2
                if node in self._barriers:
                    first_stage = left_stage + 1

    def _subgraph(self, nodes: list[Node]) -> Subgraph:
        members, inputs, waiting = set(nodes), set(), list(nodes)
        while waiting:
            node = waiting.pop()
            for x in self._steps[node].needs(node):
                if x in members:
                    continue
                if self._sees_through(node, x):
                    members.add(x)
                    waiting.append(x)
                else:
                    inputs.add(x)
        covered = {x for node in members for x in self._steps[node].covers}
        place = self._places.__getitem__
        return Subgraph(
            steps={node: self._steps[node] for node in sorted(members, key=place)},
            inputs=sorted(inputs, key=place),
            originals=sorted((members | covered) - inputs, key=place),
        )


def reason_to_leave_whole(graph: Graph) -> str | None:
    """Something that makes the graph's example values, or any node's meaning, unsafe to go by."""
    for node in graph.nodes:
        name = operation(node)
        if name.removesuffix("_") in _RESHAPING and name.endswith("_"):
            return f"{name} changes a tensor's shape or memory in place"
        origin = f"{getattr(node.target, '__module__', '')}.{getattr(node.target, '__name__', '')}"
        if any(word in origin for word in ("functorch", "forward_ad", "_dual")):
            return "the graph has a transform from torch.func, or forward-mode gradients"
    return None


_RESHAPING = (
    *("t", "transpose", "swapaxes", "swapdims", "squeeze", "unsqueeze"),
    *("resize", "resize_as", "as_strided", "set"),
)
