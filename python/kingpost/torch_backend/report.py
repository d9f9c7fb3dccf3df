"""What the back end did with a graph."""

import textwrap
from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Taken:
    """A subgraph that kingpost runs."""

    # kingpost's name for each pattern that it recognised, and PyTorch's for the other operators.
    operators: list[str]
    # The kernels and the memory of the program that was compiled last.
    plan: str = ""
    # Why PyTorch ran it after all, if that happened for some sizes.
    refusal: str = ""
    compilations: int = 0
    # Compiling includes packing frozen weights.
    compile_ns: int = 0
    kernel_ns: int = 0
    # Whether a program used a method that only math="fast" allows, or a winner of the tuner's.
    inexact: bool = False
    tuned: bool = False


@dataclass(frozen=True)
class Left:
    """An operator that stays with PyTorch."""

    operator: str
    reason: str
    # The line of the model that calls it, as "file:number".
    source: str = ""


@dataclass(repr=False)
class Report:
    """For one graph that Dynamo traced. It stays up to date as the model runs."""

    taken: list[Taken] = field(default_factory=list)
    left: list[Left] = field(default_factory=list)
    # The time that dividing the graph took.
    analysis_ns: int = 0

    @property
    def kernel_ns(self) -> int:
        return sum(subgraph.kernel_ns for subgraph in self.taken)

    def __repr__(self) -> str:
        lines = []
        for number, subgraph in enumerate(self.taken, 1):
            names = Counter(subgraph.operators).items()
            listed = ", ".join(_times(name, count) for name, count in names)
            lines.append(
                textwrap.fill(
                    f"kingpost took subgraph {number}: {listed}", 100, subsequent_indent="  "
                )
            )
            if subgraph.refusal:
                lines.append(f"  PyTorch ran it after all: {subgraph.refusal}")
        for left, count in Counter(self.left).items():
            source = f" ({left.source})" if left.source else ""
            lines.append(f"PyTorch kept {_times(left.operator, count)}{source}: {left.reason}")
        return "\n".join(lines) or "The graph computes nothing."


class Reports(list[Report]):
    """One for each graph. A model has several if Dynamo breaks it up."""

    def __repr__(self) -> str:
        if len(self) < 2:
            return repr(self[0]) if self else "Dynamo traced no graph."
        graphs = (textwrap.indent(repr(report), "  ") for report in self)
        return "\n".join(f"Graph {number}:\n{text}" for number, text in enumerate(graphs, 1))


def _times(name: str, count: int) -> str:
    return name if count == 1 else f"{name} x{count}"
