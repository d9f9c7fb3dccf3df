"""PyTorch's operators, with PyTorch's signatures. Each takes a Builder first.

Where one of them is several of kingpost's, the values between those are f32, as in PyTorch.
Fusion cannot be relied on for that, since it may cut anywhere.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from .builder import Builder, is_value
from .nodes import DTYPES, Declined


def _require_one_type(*tensors: Any) -> None:
    if len({tensor.dtype for tensor in tensors if tensor is not None}) > 1:
        raise Declined("its operands differ in type, as under autocast")


def add(b: Builder, x: Any, other: Any, *, alpha: Any = 1) -> Any:
    x, other = b.operand(x), b.operand(other)
    return b.add(x, other) if alpha == 1 else b.axpy(other, x, alpha=alpha)


def sub(b: Builder, x: Any, other: Any, *, alpha: Any = 1) -> Any:
    x, other = b.operand(x), b.operand(other)
    return b.sub(x, other) if alpha == 1 else b.axpy(other, x, alpha=-alpha)


def mul(b: Builder, x: Any, other: Any) -> Any:
    return b.mul(b.operand(x), b.operand(other))


def div(b: Builder, x: Any, other: Any, *, rounding_mode: str | None = None) -> Any:
    if rounding_mode is not None:
        raise Declined("kingpost has no rounding division")
    return b.div(b.operand(x), b.operand(other))


def power(b: Builder, x: Any, exponent: Any) -> Any:
    if not is_value(x) or is_value(exponent) or exponent not in (2, 3):
        raise Declined("kingpost has no powers but squares and cubes")
    if exponent == 2:
        return mul(b, x, x)
    return b.converted(mul(b, mul(b, b.widened(x), x), x), x.dtype)


def _activation(op: str) -> Callable[..., Any]:
    return lambda b, x, inplace=False: getattr(b, op)(b.operand(x))


def leaky_relu(b: Builder, x: Any, negative_slope: float = 0.01, inplace: bool = False) -> Any:
    return b.leaky_relu(x, negative_slope=float(negative_slope))


def softmax(
    b: Builder, x: Any, dim: int | None = None, *_: Any, dtype: Any = None, **__: Any
) -> Any:
    if dim is None:
        raise Declined("it does not name its axis")
    return b.softmax(b.converted(x, DTYPES.get(dtype, x.dtype)), axis=dim)


def matmul(b: Builder, x: Any, other: Any) -> Any:
    _require_one_type(x, other)
    return b.matmul(x, other)


def _biased_product(b: Builder, x: Any, w: Any, bias: Any, **attributes: Any) -> Any:
    _require_one_type(x, w, bias)
    if bias is None:
        return b.matmul(x, w, **attributes)
    return b.converted(b.add(b.matmul(x, w, dtype="f32", **attributes), bias), x.dtype)


def linear(b: Builder, x: Any, weight: Any, bias: Any = None) -> Any:
    return _biased_product(b, x, weight, bias, transpose_b=len(weight.shape) > 1)


def addmm(b: Builder, bias: Any, x: Any, other: Any) -> Any:
    return _biased_product(b, x, other, bias)


def conv_transpose(
    b: Builder,
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Any:
    _require_one_type(x, weight, bias)
    axes = len(weight.shape) - 2

    def each_axis(value: Any) -> list[int]:
        values = list(value) if isinstance(value, tuple | list) else [value]
        return values * axes if len(values) == 1 else values

    batched = len(x.shape) == len(weight.shape)
    y = b.conv_transpose(
        x if batched else b.shaped(x, (1, *x.shape)),
        weight,
        bias,
        strides=each_axis(stride),
        pads=each_axis(padding) * 2,
        output_padding=each_axis(output_padding),
        dilations=each_axis(dilation),
        group=groups,
    )
    return y if batched else b.shaped(y, y.shape[1:])


def _norm(b: Builder, op: str, x: Any, shape: Any, gains: list[Any], eps: float) -> Any:
    rows = b.shaped(x, (*x.shape[: len(x.shape) - len(shape)], math.prod(shape)))
    flat = [gain if gain is None else b.shaped(gain, rows.shape[-1:]) for gain in gains]
    return b.shaped(getattr(b, op)(rows, *flat, eps=float(eps)), x.shape)


def layer_norm(
    b: Builder,
    x: Any,
    normalized_shape: Any,
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
) -> Any:
    return _norm(b, "layer_norm", x, normalized_shape, [weight, bias], eps)


def rms_norm(
    b: Builder, x: Any, normalized_shape: Any, weight: Any = None, eps: float | None = None
) -> Any:
    # PyTorch's default is the epsilon of f32, the type in which it sums.
    return _norm(b, "rms_norm", x, normalized_shape, [weight], 2.0**-23 if eps is None else eps)


def attention(
    b: Builder,
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    _require_one_type(query, key, value)
    if dropout_p != 0:
        raise Declined("it has dropout")
    if len(query.shape) > 4:
        raise Declined("kingpost's attention has at most four axes")
    q, k, v = (b.shaped(x, (1,) * (4 - len(x.shape)) + x.shape) for x in (query, key, value))
    scaling = {} if scale is None else {"scale": float(scale)}
    y = b.attention(q, k, v, attn_mask, causal=bool(is_causal), **scaling)
    return b.shaped(y, y.shape[-len(query.shape) :])


OPERATORS: dict[str, Callable[..., Any]] = {
    "add": add,
    "sub": sub,
    "subtract": sub,
    "mul": mul,
    "multiply": mul,
    "div": div,
    "divide": div,
    "truediv": div,
    "true_divide": div,
    "neg": partial(mul, other=-1),
    "pow": power,
    "square": partial(power, exponent=2),
    "clone": lambda b, x, memory_format=None: b.copy(x),
    **{op: _activation(op) for op in ("relu", "silu", "sigmoid", "tanh")},
    "leaky_relu": leaky_relu,
    "gelu": lambda b, x, approximate="none": b.gelu(x, approximate=approximate),
    "softmax": softmax,
    "layer_norm": layer_norm,
    "rms_norm": rms_norm,
    "matmul": matmul,
    "imatmul": matmul,
    "mm": matmul,
    "bmm": matmul,
    "mv": matmul,
    "addmm": addmm,
    "linear": linear,
    **{f"conv_transpose{axes}d": conv_transpose for axes in (1, 2, 3)},
    "scaled_dot_product_attention": attention,
}

# The places of the arguments that freezing packs.
WEIGHTS: dict[Callable[..., Any], tuple[int, ...]] = {
    matmul: (0, 1),
    addmm: (1, 2),
    linear: (1,),
    conv_transpose: (1,),
}
