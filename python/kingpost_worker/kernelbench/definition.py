"""A definition of FlashInfer-Bench or SOL-ExecBench, as the module of a KernelBench problem.

src/suites/definition_files.cpp reads its workloads. Each arrives as numbers: the axes, the scalar
inputs, and `made_inputs`, which says how those tensors are made that are not plain normal draws.
"""

import ast
import inspect
import json
import linecache
import math
import operator
import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from kingpost_worker.protocol.implementation import Refusal, unsupported

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: math.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}


def is_definition(path: str) -> bool:
    return not path.endswith(".py")


def definition_module(path: str, name: str, numbers: dict[str, Any]) -> ModuleType:
    definition = Definition(path, numbers)
    source, label = definition.fields["reference"], f"<the reference in {path}>"
    linecache.cache[label] = (len(source), None, source.splitlines(keepends=True), label)
    module = sys.modules[name] = ModuleType(name)
    try:
        exec(compile(source, label, "exec", dont_inherit=True), vars(module))
    except ModuleNotFoundError as error:
        raise unsupported(f"its reference needs the Python package {error.name}") from error
    if not callable(getattr(module, "run", None)):
        raise Refusal("compile_error", "its reference has no function run")
    # The reference's own names stay as they are, since `run` may use any.
    problem = ModuleType(name)
    problem.Model = partial(Function, module.run)  # type: ignore[attr-defined]
    problem.get_inputs = partial(definition.inputs, module)  # type: ignore[attr-defined]
    return problem


def solution_model(run: Callable[..., Any], path: str, numbers: dict[str, Any]) -> Any:
    """What stands for `ModelNew`. A `run` with more parameters is also given its outputs."""
    definition = Definition(path, numbers)
    formals = inspect.signature(run).parameters.values()
    if sum(f.default is f.empty for f in formals) <= len(definition.fields["inputs"]):
        return partial(Function, run)
    types = [definition.type_of(each) for each in definition.fields["outputs"].values()]

    def returning(*inputs: Any) -> list[Any]:
        device = next(x.device for x in inputs if torch.is_tensor(x))
        outputs = [torch.empty(shape, dtype=dtype, device=device) for shape, dtype in types]
        run(*inputs, *outputs)
        return outputs

    return partial(Function, returning)


class Function(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, run: Callable[..., Any]) -> None:
        super().__init__()
        self.forward = run


class Definition:
    def __init__(self, path: str, numbers: dict[str, Any]) -> None:
        self.fields = json.loads(Path(path).read_bytes())
        self._numbers = dict(numbers)
        self._made = json.loads(self._numbers.pop("made_inputs"))
        axes = self.fields["axes"].items()
        self._numbers |= {name: axis["value"] for name, axis in axes if axis["type"] == "const"}
        for name, axis in axes:
            if axis["type"] == "expr":
                self._numbers[name] = int(self._evaluate(ast.parse(axis["expression"]).body[0]))

    def type_of(self, tensor: dict[str, Any]) -> tuple[list[int], Any]:
        dtype = getattr(torch, tensor["dtype"], None)
        if not isinstance(dtype, torch.dtype) or "float4" in tensor["dtype"]:
            raise unsupported(f"kingpost cannot check a tensor of {tensor['dtype']}")
        sizes = [self._numbers.get(axis, axis) for axis in tensor["shape"] or ()]
        return list(map(int, sizes)), dtype

    def inputs(self, reference: ModuleType) -> list[Any]:
        custom = {}
        if "custom" in self._made.values():
            make = getattr(reference, self.fields["custom_inputs_entrypoint"])
            custom = make(dict(self._numbers), torch.get_default_device())
        return [self._input(name, each, custom) for name, each in self.fields["inputs"].items()]

    def _input(self, name: str, tensor: dict[str, Any], custom: dict[str, Any]) -> Any:
        made = self._made.get(name)
        if made == "custom":
            return custom[name]
        if made is None and name in self._numbers:
            return self._numbers[name]
        shape, dtype = self.type_of(tensor)
        if isinstance(made, list):
            return _stored_tensor(*made).to(dtype).reshape(shape)
        if not dtype.is_floating_point:
            most = {torch.bool: 2, torch.int8: 128}.get(dtype, 1024)
            return torch.randint(0 if dtype == torch.bool else -most, most, shape).to(dtype)
        values = torch.randn(shape)
        if dtype.itemsize == 1:
            return values.clamp(-2, 2).to(dtype)
        return (_suited_to(name, values, dtype) if made else values).to(dtype)

    def _evaluate(self, node: ast.AST) -> Any:
        match node:
            case ast.Expr(value):
                return self._evaluate(value)
            case ast.Constant(int(value)):
                return value
            case ast.Name(name) if name in self._numbers:
                return self._numbers[name]
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](self._evaluate(left), self._evaluate(right))
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](self._evaluate(operand))
        raise Refusal("compile_error", f"an axis cannot be {ast.unparse(node)}")


def _stored_tensor(path: str, key: str) -> Any:
    try:
        from safetensors import safe_open
    except ImportError as error:
        raise unsupported("its inputs need the Python package safetensors") from error
    with safe_open(path, "pt") as file:
        return file.get_tensor(key).to(torch.get_default_device())


def _suited_to(name: str, normal: Any, dtype: Any) -> Any:
    """SOL-ExecBench goes by an input's name to keep it in its operator's domain."""

    def named(pattern: str) -> bool:
        return re.fullmatch(pattern, name) is not None

    fraction = torch.rand_like(normal)
    is_square = normal.ndim > 1 and normal.shape[-1] == normal.shape[-2]
    # It makes gains 1 and biases 0, which would pass a kernel that ignored them.
    if named(r".*norm\d*_weight"):
        return 1 + normal / 8
    if named(r".*norm\d*_bias"):
        return normal / 8
    if named("(attention|causal)_mask") and is_square:
        return torch.full_like(normal, torch.finfo(dtype).min).triu(1)
    if named("(attention|x|text|aspect_ratio|drop)_mask"):
        return fraction.round()
    if named("(rope_)?(cos|sin)(_cached)?"):
        return normal.cos() if "cos" in name else normal.sin()
    if named(r"(.*_)?(rstd|std|var|variance)\d*"):
        return normal.abs() + 0.1
    if named("(attn|attention|routing)_weights"):
        return normal.softmax(-1)
    if named(r"(weight|.*_(weights?|projs?|weight_matrix))\d*") and normal.ndim > 1:
        return normal / math.sqrt(max(normal.shape[-1], 1))
    if name == "A_cumsum":
        return (fraction / -10).cumsum(-1)
    decays = {"A": (-1, -0.001), "A_log": (-5, -1), "g": (-5, 0)}
    low, high = decays.get(name, (0, 0))
    return low + (high - low) * fraction if name in decays else normal
