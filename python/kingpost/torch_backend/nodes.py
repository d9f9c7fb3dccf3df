"""A node of Dynamo's graph: its operation and its example value."""

import operator
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx import Node

DTYPES = {
    torch.float32: "float32",
    torch.float16: "float16",
    torch.bfloat16: "bfloat16",
    torch.bool: "bool",
}
_SYMBOLS = (torch.SymInt, torch.SymFloat, torch.SymBool)
_NAMESPACES = (torch, torch.nn.functional, operator, torch.Tensor, torch.linalg, torch.special)


class Declined(Exception):
    """Says why a node stays with PyTorch."""


def operation(node: Any) -> str:
    """The name of a tensor's method, or of one of PyTorch's or Python's own functions, or ""."""
    if not isinstance(node, Node):
        return ""
    if node.op == "call_method":
        return str(node.target)
    if node.op != "call_function":
        return ""
    name = getattr(node.target, "__name__", "")
    if node.target is getattr or any(getattr(n, name, None) is node.target for n in _NAMESPACES):
        return name
    return ""


def label(node: Node) -> str:
    return operation(node) or str(getattr(node.target, "__name__", node.target))


def example(value: Any) -> Any:
    """A node's fake tensor or symbolic number. Anything else stands for itself."""
    return value.meta.get("example_value") if isinstance(value, Node) else value


def concrete(value: Any) -> Any:
    """The value that a symbol had when the graph was traced. Asking adds no guard."""
    if isinstance(value, _SYMBOLS):
        if value.node.hint is None:
            raise Declined("a size or a number depends on the data")
        return value.node.hint
    if isinstance(value, tuple | list):
        return tuple(concrete(item) for item in value)
    return value


def shape_of(node: Node) -> tuple[int, ...]:
    if not isinstance(example(node), torch.Tensor):
        raise Declined("an argument is not a tensor")
    return tuple(concrete(example(node).shape))


def is_number(value: Any) -> bool:
    """Also true of a shape."""
    if isinstance(value, tuple):
        return all(map(is_number, value))
    return isinstance(value, (int, float, *_SYMBOLS))


def check_tensor(tensor: Any) -> None:
    if type(tensor) is not FakeTensor or tensor.is_nested or tensor.layout != torch.strided:
        raise Declined("it is not on plain, strided tensors")
    if tensor.device.type != "cpu":
        raise Declined(f"it is on the device {tensor.device.type}")
    if tensor.dtype not in DTYPES:
        raise Declined(f"kingpost has no {str(tensor.dtype).removeprefix('torch.')}")
    if tensor.is_neg():
        raise Declined("a tensor is a negated view")
    if 0 in concrete(tensor.shape):
        raise Declined("a tensor is empty")
