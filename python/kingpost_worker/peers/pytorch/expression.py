"""An operator's `torch` expression, and the forms of it that need no new memory."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch

from .vocabulary import VOCABULARY

# What a form that writes to a given tensor calls it.
OUT = "out"
_SYMBOLS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "div",
    ast.BitAnd: "bitwise_and",
    ast.BitOr: "bitwise_or",
    ast.BitXor: "bitwise_xor",
    ast.USub: "neg",
    ast.Invert: "bitwise_not",
}


def evaluate(expression: str, arguments: dict[str, Any]) -> Any:
    return eval(expression, VOCABULARY | arguments)


def renamed(expression: str, names: dict[str, str]) -> str:
    tree = ast.parse(expression, mode="eval")
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = names.get(node.id, node.id)
    return ast.unparse(tree)


@dataclass(frozen=True)
class OuterCall:
    """The last thing that an expression does, as a function of PyTorch's and its arguments."""

    name: str
    arguments: list[str]

    @staticmethod
    def of(expression: str) -> "OuterCall | None":
        match ast.parse(expression, mode="eval").body:
            case ast.BinOp(left, op, right) if type(op) in _SYMBOLS:
                return OuterCall(_SYMBOLS[type(op)], [ast.unparse(left), ast.unparse(right)])
            case ast.UnaryOp(op, operand) if type(op) in _SYMBOLS:
                return OuterCall(_SYMBOLS[type(op)], [ast.unparse(operand)])
            case ast.Call(ast.Attribute(owner, name), arguments, keywords):
                words = [ast.unparse(each) for each in (owner, *arguments, *keywords)]
                is_method = words[0].partition(".")[0] not in ("torch", "F")
                return OuterCall(name, words if is_method else words[1:])
        return None

    def in_place(self) -> Iterator[tuple[str, str]]:
        """Expressions that PyTorch may or may not have, each after the argument it overwrites."""
        commutes = self.name in ("add", "mul") and len(self.arguments) == 2
        for order in [self.arguments, self.arguments[::-1]] if commutes else [self.arguments]:
            if hasattr(torch.Tensor, self.name + "_"):
                yield order[0], f"{order[0]}.{self.name}_({', '.join(order[1:])})"
            elif hasattr(torch._C._nn, self.name + "_"):
                yield order[0], f"torch._C._nn.{self.name}_({', '.join(order)})"

    def into_out(self) -> Iterator[str]:
        """The same for those that write to `OUT`."""
        for module in ("torch", "torch._C._nn"):
            if self.name in vars(evaluate(module, {})):
                yield f"{module}.{self.name}({', '.join(self.arguments)}, out={OUT})"


def works(expression: str, arguments: dict[str, Any], like: Any = None) -> bool:
    """Whether PyTorch takes it, and gives a tensor of the same type and shape as `like`."""
    try:
        result = evaluate(expression, arguments)
    except (TypeError, AttributeError, RuntimeError):
        return False
    return like is None or (result.dtype, result.shape) == (like.dtype, like.shape)
