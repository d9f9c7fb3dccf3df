"""Records PyTorch calls as one straight-line Python function.

A call whose arguments are all constant runs at once, which is how weights come to be converted
and packed before timing. The rest cost no more than they would in a script written by hand.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from .expression import renamed
from .vocabulary import VOCABULARY


@dataclass(frozen=True)
class Variable:
    """A tensor that is not known until the program runs."""

    name: str
    # Whether the program allocated it, as opposed to its being an input or a view of something.
    fresh: bool = False


class Program:
    def __init__(self) -> None:
        self._arguments: list[str] = []
        self._steps: list[tuple[str, str, set[str]]] = []  # Result, expression and operands.
        self._globals: dict[str, Any] = dict(VOCABULARY)

    def argument(self) -> Variable:
        self._arguments.append(f"x{len(self._arguments)}")
        return Variable(self._arguments[-1])

    def call(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """For a function that returns new memory, or overwrites and returns a fresh variable."""
        return self._record(function, args, kwargs, fresh=True)

    def view(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """For a function whose result may share memory with an argument."""
        return self._record(function, args, kwargs, fresh=False)

    def expression(self, text: str, arguments: dict[str, Any], *, fresh: bool) -> Variable:
        """For an expression of the arguments, of which some are variables or lists of them."""
        words, operands = {}, set()
        for name, value in arguments.items():
            items = value if isinstance(value, list) else [value]
            variables = {item.name for item in items if isinstance(item, Variable)}
            is_listed = variables and items is value
            words[name] = (
                f"[{', '.join(map(self._spell, items))}]" if is_listed else self._spell(value)
            )
            operands |= variables
        self._steps.append((f"v{len(self._steps)}", renamed(text, words), operands))
        return Variable(self._steps[-1][0], fresh)

    def build(self, results: list[Any], *, freeze: bool = False) -> Callable[..., Any]:
        """With `freeze`, constants become parameters, which torch.compile may fold and pack."""
        returned = [self._spell(result) for result in results]
        last_use = {name: i for i, (_, _, operands) in enumerate(self._steps) for name in operands}
        lines = [f"def run({', '.join(self._arguments)}):"]
        for i, (name, expression, operands) in enumerate(self._steps):
            lines.append(f"    {name} = {expression}")
            # The allocator can then hand the same memory, still in cache, to the next step.
            dead = [v for v in operands - {*returned, *self._arguments} if last_use[v] == i]
            lines += [f"    del {v}" for v in sorted(dead)]
        lines.append(f"    return [{', '.join(returned)}]")
        namespace = {
            name: torch.nn.Parameter(v, requires_grad=False) if freeze and torch.is_tensor(v) else v
            for name, v in self._globals.items()
        }
        namespace["__name__"] = __name__
        exec("\n".join(lines), namespace)
        function: Callable[..., Any] = namespace["run"]
        return function

    def _record(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        *,
        fresh: bool,
    ) -> Any:
        operands = {v.name for v in (*args, *kwargs.values()) if isinstance(v, Variable)}
        if not operands:
            return function(*args, **kwargs)
        words = [self._spell(value) for value in args]
        words += [f"{key}={self._spell(value)}" for key, value in kwargs.items()]
        name = f"v{len(self._steps)}"
        self._steps.append((name, f"{self._spell(function)}({', '.join(words)})", operands))
        return Variable(name, fresh)

    def _spell(self, value: Any) -> str:
        if isinstance(value, Variable):
            return value.name
        name = f"c{len(self._globals)}"
        self._globals[name] = value
        return name
