"""Functions of each element."""

from functools import partial
from typing import Any

import torch

from ..builder import Builder, is_float, is_value
from ..nodes import DTYPES, Declined
from .table import translates

_SAME_NAMES = """abs floor ceil trunc round.default sqrt rsqrt exp exp2 expm1 log log2 log10 log1p
    sin cos tan sinh cosh tanh erf reciprocal floor_divide maximum minimum relu sigmoid
    silu mish hardsigmoid hardswish bitwise_and bitwise_or bitwise_xor bitwise_not"""
_OTHER_NAMES = {
    **{"neg": "negative", "clamp": "clip", "clamp_min": "maximum", "clamp_max": "minimum"},
    **{"asin": "arcsin", "acos": "arccos", "atan": "arctan", "atan2": "arctan2"},
    **{"asinh": "arcsinh", "acosh": "arccosh", "atanh": "arctanh", "_prelu_kernel": "prelu"},
    **{"div.Tensor": "div", "div.Scalar": "div"},
}
_COMPARISONS = {
    **{"eq": "equal", "ne": "not_equal", "lt": "less", "le": "less_equal"},
    **{"gt": "greater", "ge": "greater_equal"},
}
_TORCH_TYPES = {name: dtype for dtype, name in DTYPES.items()}


def _in_result_type(op: str, b: Builder, *operands: Any) -> Any:
    return b.graph.apply(op, *map(b.promoted, operands))


def _as_they_are(op: str, b: Builder, *operands: Any) -> Any:
    return b.graph.apply(op, *operands)


def _compared(op: str, b: Builder, x: Any, y: Any) -> Any:
    """PyTorch first rounds both to one type, a number too."""

    def like(value: Any) -> Any:
        if not is_value(value):
            return value
        return torch.empty([1] * len(value.shape), dtype=_TORCH_TYPES[value.dtype], device="meta")

    dtype = DTYPES[torch.result_type(like(x), like(y))]
    x, y = (b.converted(z, dtype) if is_value(z) else b.filled((), z, dtype) for z in (x, y))
    return b.graph.apply(op, x, y)


def _remainder(op: str, b: Builder, *operands: Any) -> Any:
    """A number is first rounded to the result's type, which may move where the result wraps."""
    return b.graph.apply(op, *(b.promoted(x) if is_value(x) else b.filled((), x) for x in operands))


for _name in ("fmod", "remainder"):
    translates(_name)(partial(_remainder, _name))
for _name in _SAME_NAMES.split():
    translates(_name)(partial(_in_result_type, _name.removesuffix(".default")))
for _name, _op in _OTHER_NAMES.items():
    translates(_name)(partial(_in_result_type, _op))
for _name in ("isnan", "isinf", "logical_not", "logical_and", "logical_or", "logical_xor"):
    translates(_name)(partial(_as_they_are, _name))
for _name, _op in _COMPARISONS.items():
    translates(_name)(partial(_compared, _op))


def _scaled(b: Builder, x: Any, alpha: Any) -> Any:
    x = b.promoted(x)
    if alpha == 1:
        return x
    return (b.widened(x) if is_value(x) and is_float(x) else x) * b.promoted(alpha)


@translates("add.Tensor add.Scalar")
def add(b: Builder, x: Any, y: Any, alpha: Any) -> Any:
    if b.dtype == "bool":
        return b.logical_or(x, y) if alpha else b.logical_or(x, b.logical_and(y, False))
    return b.add(b.promoted(x), _scaled(b, y, alpha))


@translates("sub.Tensor sub.Scalar")
def sub(b: Builder, x: Any, y: Any, alpha: Any) -> Any:
    return b.sub(b.promoted(x), _scaled(b, y, alpha))


@translates("rsub")
def rsub(b: Builder, x: Any, y: Any, alpha: Any) -> Any:
    return sub(b, y, x, alpha)


@translates("mul.Tensor mul.Scalar")
def mul(b: Builder, x: Any, y: Any) -> Any:
    return b.logical_and(x, y) if b.dtype == "bool" else _in_result_type("mul", b, x, y)


@translates("div.Tensor_mode div.Scalar_mode")
def rounded_quotient(b: Builder, x: Any, y: Any, mode: str | None) -> Any:
    x, y = b.promoted(x), b.promoted(y)
    if mode != "trunc":
        return b.floor_divide(x, y) if mode else b.div(x, y)
    return b.trunc(b.converted(x / y)) if is_float(x) else b.floor_divide(x - b.fmod(x, y), y)


@translates("pow.Tensor_Scalar pow.Tensor_Tensor pow.Scalar")
def power(b: Builder, x: Any, exponent: Any) -> Any:
    roots = {0.5: b.sqrt, -0.5: b.rsqrt}
    if not is_value(exponent) and exponent in roots:
        return roots[exponent](b.promoted(x))
    return _in_result_type("power", b, x, exponent)


@translates("sign sgn")
def sign(b: Builder, x: Any) -> Any:
    return x if x.dtype == "bool" else b.where(b.isnan(x), 0, b.sign(x))


@translates("where.self")
def where(b: Builder, condition: Any, x: Any, y: Any) -> Any:
    return b.where(b.converted(condition, "bool"), b.converted(x), b.converted(y))


@translates("masked_fill")
def masked_fill(b: Builder, x: Any, mask: Any, value: Any) -> Any:
    return where(b, mask, value if is_value(value) else b.filled((), value), x)


@translates("gelu")
def gelu(b: Builder, x: Any, approximate: str) -> Any:
    return b.gelu(x, approximate=approximate)


@translates("leaky_relu")
def leaky_relu(b: Builder, x: Any, slope: float) -> Any:
    return b.leaky_relu(x, negative_slope=float(slope))


@translates("hardtanh")
def hardtanh(b: Builder, x: Any, least: Any, most: Any) -> Any:
    return _in_result_type("clip", b, x, least, most)


@translates("elu")
def elu(b: Builder, x: Any, alpha: float, scale: float, input_scale: float) -> Any:
    if input_scale != 1:
        raise Declined("it scales its input")
    if scale == 1:
        return b.elu(x, alpha=float(alpha))
    return b.elu(b.widened(x), alpha=float(alpha)) * scale


@translates("softplus")
def softplus(b: Builder, x: Any, beta: float, threshold: float) -> Any:
    # From 17 on, the function is x to within the precision of f32.
    if threshold < 17:
        raise Declined("its threshold matters")
    return b.softplus(x, beta=float(beta))


@translates("log_sigmoid_forward")
def log_sigmoid(b: Builder, x: Any) -> Any:
    return b.log_sigmoid(x), None
