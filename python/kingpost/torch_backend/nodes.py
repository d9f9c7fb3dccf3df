"""A node of an ATen graph: its operator and its example value."""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx import Node

DTYPES = {
    torch.float32: "float32",
    torch.float16: "float16",
    torch.bfloat16: "bfloat16",
    torch.int64: "int64",
    torch.int32: "int32",
    torch.int8: "int8",
    torch.uint8: "uint8",
    torch.bool: "bool",
}
DEVICE_TYPES = ("cpu", "cuda")
_SYMBOLS = (torch.SymInt, torch.SymFloat, torch.SymBool)


class Declined(Exception):
    """Says why a node stays with PyTorch."""


def is_aten(op: Any) -> bool:
    """Also true of the twins in whole.py."""
    return isinstance(op, torch._ops.OpOverload) and op.namespace in ("aten", "kingpost")


def is_view(op: Any) -> bool:
    return is_aten(op) and bool(op.is_view or op is torch.ops.aten._unsafe_view.default)


def label(node: Node) -> str:
    op = getattr(node.target, "overloadpacket", node.target)
    return str(getattr(op, "__name__", op))


def computes(node: Node) -> bool:
    """Whether it does more than name a size, a view or one result of several."""
    if node.op != "call_function" or node.target is operator.getitem or is_view(node.target):
        return False
    return "empty" not in label(node) and not is_number(example(node))


def example(value: Any) -> Any:
    """A node's fake tensor or symbolic number. Anything else stands for itself."""
    return value.meta.get("val") if isinstance(value, Node) else value


def concrete(value: Any) -> Any:
    """The value that a symbol had when the graph was traced. Asking adds no guard."""
    if isinstance(value, _SYMBOLS):
        if value.node.hint is None:
            raise Declined("a size or a number depends on the data")
        return value.node.hint
    if isinstance(value, tuple | list):
        return tuple(concrete(item) for item in value)
    return value


def is_number(value: Any) -> bool:
    return isinstance(value, (int, float, *_SYMBOLS))


def has_fixed_shape(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and all(type(size) is int for size in value.shape)


def memory_order(shape: Sequence[int], strides: Sequence[int]) -> list[int]:
    """The axes, outermost first."""
    return sorted(range(len(shape)), key=lambda axis: (-strides[axis], -shape[axis]))


def check_tensor(tensor: Any) -> None:
    if type(tensor) is not FakeTensor or tensor.is_nested or tensor.layout != torch.strided:
        raise Declined("it is not on plain, strided tensors")
    if tensor.device.type not in DEVICE_TYPES:
        raise Declined(f"it is on the device {tensor.device.type}")
    if tensor.dtype not in DTYPES:
        raise Declined(f"kingpost has no {str(tensor.dtype).removeprefix('torch.')}")
    if tensor.is_neg():
        raise Declined("a tensor is a negated view")
