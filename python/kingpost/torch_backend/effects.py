"""Which nodes write. kingpost's work moves only across those that are proved not to."""

import operator
from functools import cache
from types import BuiltinFunctionType, MethodDescriptorType

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx import Node
from torch.utils._pytree import tree_leaves

from .nodes import example, is_number, operation

# Python's operators and the conversions, which have no schema under these names.
_PURE_WITHOUT_SCHEMA = (
    *("getattr", "getitem", "truediv", "floordiv", "mod", "pos", "invert", "and_", "or_", "xor"),
    *("float", "double", "half", "bfloat16", "long", "int", "bool", "type"),
)
# Not `@=`, which makes a new tensor.
_IN_PLACE = (operator.iadd, operator.isub, operator.imul, operator.itruediv, operator.ipow)


def is_pure(node: Node) -> bool:
    """Whether it is certain to write no tensor and to change no mode.

    A function that is written in Python may do anything with any argument, so it never is.
    """
    name, result = operation(node), example(node)
    if not name or name.startswith("_") or result is None or "out" in node.kwargs:
        return False
    values = tree_leaves([example(x) for x in node.all_input_nodes])
    if is_number(result) and all(map(is_number, values)):
        return True
    if not all(type(x) is FakeTensor or is_number(x) for x in values):
        return False
    function = getattr(torch.Tensor, name, None) if node.op == "call_method" else node.target
    is_native = isinstance(function, BuiltinFunctionType | MethodDescriptorType)
    return is_native and (name in _PURE_WITHOUT_SCHEMA or _schemas_only_read(name))


@cache
def _schemas_only_read(name: str) -> bool:
    """But for `out=`. Running statistics are written although their schemas do not say so."""
    schemas = torch._C._jit_get_schemas_for_operator(f"aten::{name}")
    return bool(schemas) and not any(
        (argument.is_write and not argument.is_out) or argument.name.startswith("running_")
        for schema in schemas
        for argument in schema.arguments
    )


def overwrites_first_argument(node: Node) -> bool:
    """For an operator that kingpost takes."""
    if node.target in _IN_PLACE or operation(node).endswith("_"):
        return True
    code = getattr(node.target, "__code__", None)
    names = code.co_varnames[: code.co_argcount] if code else ()
    return bool((dict(zip(names, node.args, strict=False)) | dict(node.kwargs)).get("inplace"))
