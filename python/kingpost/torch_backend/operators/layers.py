"""Products, attention and norms."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..builder import Builder, is_float
from ..nodes import Declined
from .table import translates


def _product(b: Builder, x: Any, y: Any, **attributes: Any) -> Any:
    if not is_float(x):
        raise Declined("kingpost has no product of integers")
    return b.matmul(x, y, **attributes)


@translates("matmul mm.default bmm.default mv dot", weights=[0, 1])
def matmul(b: Builder, x: Any, y: Any) -> Any:
    return _product(b, x, y)


@translates("linear", weights=[1])
def linear(b: Builder, x: Any, weight: Any, bias: Any) -> Any:
    turned = len(weight.shape) > 1
    if bias is None:
        return _product(b, x, weight, transpose_b=turned)
    return _product(b, x, weight, transpose_b=turned, dtype="f32") + bias


@translates("addmm.default baddbmm.default addmv", weights=[1, 2])
def add_product(b: Builder, bias: Any, x: Any, y: Any, beta: float, alpha: float) -> Any:
    product = _product(b, x, y, dtype="f32")
    product = product if alpha == 1 else product * alpha
    return product if beta == 0 else product + (bias if beta == 1 else b.widened(bias) * beta)


@translates("scaled_dot_product_attention")
def attention(
    b: Builder,
    q: Any,
    k: Any,
    v: Any,
    mask: Any,
    dropout: float,
    causal: bool,
    scale: float | None,
    grouped: bool = False,
) -> Any:
    if dropout:
        raise Declined("it draws random numbers")
    tensors = [x for x in (q, k, v, mask) if x is not None]
    batch = np.broadcast_shapes(*(x.shape[:-3] for x in tensors))
    heads = max(x.shape[-3] if len(x.shape) > 2 else 1 for x in tensors)

    def with_four_axes(x: Any, least_heads: int) -> Any:
        own = (1, 1, 1, *x.shape)[-3:]
        rest = [max(own[0], least_heads), *own[1:]]
        return b.shaped(b.spread(x, [*batch, *rest]), [math.prod(batch), *rest])

    key_heads = max((1, *x.shape)[-3] for x in (k, v))
    y = b.attention(
        with_four_axes(q, heads),
        with_four_axes(k, key_heads),
        with_four_axes(v, key_heads),
        mask if mask is None or len(batch) < 2 else with_four_axes(mask, 1),
        causal=causal,
        **({} if scale is None else {"scale": float(scale)}),
    )
    rank = max(len(x.shape) for x in tensors)
    return b.shaped(y, (*batch, *y.shape[1:])[-rank:])


@translates("_scaled_dot_product_flash_attention_for_cpu")
def flash_attention(
    b: Builder, q: Any, k: Any, v: Any, dropout: float, causal: bool, mask: Any, scale: Any
) -> Any:
    return attention(b, q, k, v, mask, dropout, causal, scale), None


def _row_norm(b: Builder, op: str, x: Any, shape: Any, gains: Sequence[Any], eps: float) -> Any:
    rows = b.shaped(x, (*x.shape[: len(x.shape) - len(shape)], math.prod(shape)))
    flat = [gain if gain is None else b.shaped(gain, rows.shape[-1:]) for gain in gains]
    return b.shaped(b.graph.apply(op, rows, *flat, eps=float(eps)), x.shape)


@translates("native_layer_norm")
def layer_norm(b: Builder, x: Any, shape: Any, weight: Any, bias: Any, eps: float) -> Any:
    return _row_norm(b, "layer_norm", x, shape, [weight, bias], eps), None, None


@translates("rms_norm")
def rms_norm(b: Builder, x: Any, shape: Any, weight: Any, eps: float | None) -> Any:
    # PyTorch's default is the epsilon of f32, the type in which it sums.
    return _row_norm(b, "rms_norm", x, shape, [weight], 2.0**-23 if eps is None else eps)


@translates("native_group_norm")
def group_norm(b: Builder, x: Any, weight: Any, bias: Any, *rest: Any) -> Any:
    *_, groups, eps = rest
    return b.group_norm(x, weight, bias, num_groups=groups, eps=float(eps)), None, None


@translates("instance_norm")
def instance_norm(b: Builder, x: Any, weight: Any, bias: Any, *rest: Any) -> Any:
    return b.instance_norm(x, weight, bias, eps=float(rest[-2]))


@translates("_native_batch_norm_legit_functional")
def batch_norm(
    b: Builder,
    x: Any,
    weight: Any,
    bias: Any,
    mean: Any,
    variance: Any,
    training: bool,
    momentum: float,
    eps: float,
) -> Any:
    if not training:
        y = b.batch_norm(x, mean, variance, weight, bias, eps=float(eps))
        return y, None, None, mean, variance
    y = b.batch_norm(x, None, None, weight, bias, eps=float(eps))
    if mean is None:
        return y, None, None
    # Spelt as the operator spells them, so that they are computed once.
    axes, count = [0, *range(2, len(x.shape))], math.prod(x.shape) // x.shape[1]
    new_mean = b.mean(b.widened(x), axis=axes, keepdims=True)
    centred = b.widened(x) - new_mean
    unbiased = b.flatten(b.mean(centred * centred, axis=axes, keepdims=True)) * count / (count - 1)
    mean = b.widened(mean) * (1 - momentum) + b.flatten(new_mean) * momentum
    return y, None, None, mean, b.widened(variance) * (1 - momentum) + unbiased * momentum


@translates("_native_batch_norm_legit.no_stats")
def batch_norm_without_statistics(b: Builder, x: Any, weight: Any, bias: Any, *rest: Any) -> Any:
    return batch_norm(b, x, weight, bias, None, None, *rest)


@translates("_native_batch_norm_legit_no_training")
def batch_norm_for_inference(b: Builder, *arguments: Any) -> Any:
    x, weight, bias, mean, variance, momentum, eps = arguments
    return batch_norm(b, x, weight, bias, mean, variance, False, momentum, eps)[:3]
