"""Divides a graph between kingpost and PyTorch.

Nothing in it writes, so only data orders the nodes, but PyTorch's keep their order, which keeps
random numbers the same. Each node runs at the earliest stage that it can: PyTorch's at even stages,
and kingpost's at odd ones. All the nodes of an odd stage are one subgraph.
"""

from collections import defaultdict
from dataclasses import dataclass, field

import torch
from torch.fx import Graph, Node

from .devices import Place
from .lowering import Step, find_steps
from .nodes import example, label


@dataclass
class Subgraph:
    # In order, with the views that the steps read.
    steps: dict[Node, Step] = field(default_factory=dict)
    inputs: list[Node] = field(default_factory=list)
    outputs: list[Node] = field(default_factory=list)


class Partition:
    def __init__(self, graph: Graph, place: Place) -> None:
        self._steps, self.reasons = find_steps(graph, place)
        self._places = {node: place for place, node in enumerate(graph.nodes)}
        self._leave_what_needs_its_storage()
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

    def _is_free(self, node: Node) -> bool:
        return node in self._steps and self._steps[node].is_free

    def _leave_what_needs_its_storage(self) -> None:
        """kingpost's results are dense, and `as_strided` may count on what lies between."""
        if not any(label(node).startswith("as_strided") for node in self._places):
            return
        for node in list(self._steps):
            result = example(node)
            if self._is_free(node) or not isinstance(result, torch.Tensor):
                continue
            if node.target is torch.ops.aten.copy.default or label(node).endswith("_scatter"):
                self.reasons[node] = "as_strided may read its storage"
                del self._steps[node]

    def _keep_what_is_needed(self) -> None:
        """A view may be needed on both sides, or on neither."""
        as_tensor: set[Node] = set()
        in_subgraph: set[Node] = set()
        for node in reversed(self._places):
            is_free = self._is_free(node)
            if node in self._steps and (node in in_subgraph or (node in as_tensor and not is_free)):
                if not is_free:
                    self._taken.add(node)
                for x in node.all_input_nodes:
                    (in_subgraph if self._is_free(x) else as_tensor).add(x)
            if (node in as_tensor or node not in self._steps) and node not in self._taken:
                self._left.add(node)
                as_tensor.update(node.all_input_nodes)

    def _assign_stages(self) -> None:
        ready: dict[Node, int] = {}  # The first stage at which a subgraph could compute a step.
        left_stage = 0
        for node in self._places:
            inputs = node.all_input_nodes
            if node in self._steps:
                ready[node] = max(
                    (ready[x] if self._is_free(x) else self._stages.get(x, 0) | 1 for x in inputs),
                    default=1,
                )
            if node in self._taken:
                self._stages[node] = ready[node]
            elif node in self._left:
                stage = max((self._stages[x] for x in inputs), default=0)
                stage += stage % 2
                if not self._is_free(node):
                    left_stage = stage = max(stage, left_stage)
                self._stages[node] = stage

    def _subgraph(self, nodes: list[Node]) -> Subgraph:
        members, inputs, waiting = set(nodes), set(), list(nodes)
        while waiting:
            for x in waiting.pop().all_input_nodes:
                if x in members:
                    continue
                if self._is_free(x):
                    members.add(x)
                    waiting.append(x)
                else:
                    inputs.add(x)
        place = self._places.__getitem__
        steps = {node: self._steps[node] for node in sorted(members, key=place)}
        return Subgraph(steps, sorted(inputs, key=place))
