"""Convolutions, pooling and resizing."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ..builder import Builder
from ..nodes import Declined
from .table import translates


def _each_axis(values: Sequence[int] | int, axes: int) -> list[int]:
    values = [values] if isinstance(values, int) else list(values)
    return values * axes if len(values) == 1 else values


def _batched(b: Builder, x: Any, axes: int, apply: Callable[[Any], Any]) -> Any:
    if len(x.shape) == axes + 2:
        return apply(x)
    return b.squeeze(apply(b.expand_dims(x, axis=0)), axis=0)


@translates("convolution", weights=[1])
def convolution(b: Builder, x: Any, weight: Any, bias: Any, *rest: Any) -> Any:
    strides, pads, dilations, transposed, output_padding, group = rest
    axes = len(weight.shape) - 2
    apply = b.conv
    if transposed:
        apply = partial(b.conv_transpose, output_padding=_each_axis(output_padding, axes))
    return apply(
        x,
        weight,
        bias,
        strides=_each_axis(strides, axes),
        pads=_each_axis(pads, axes) * 2,
        dilations=_each_axis(dilations, axes),
        group=group,
    )


def _windows(axes: int, kernel: Any, strides: Any, pads: Any) -> dict[str, list[int]]:
    return {
        "kernel_shape": _each_axis(kernel, axes),
        "strides": _each_axis(strides or kernel, axes),
        "pads": _each_axis(pads, axes) * 2,
    }


def _max_pool(axes: int, b: Builder, x: Any, *rest: Any) -> Any:
    *windows, dilations, ceil_mode = rest
    attributes = _windows(axes, *windows) | {"dilations": _each_axis(dilations, axes)}
    return _batched(b, x, axes, partial(b.max_pool, ceil_mode=ceil_mode, **attributes)), None


def _average_pool(axes: int, b: Builder, x: Any, *rest: Any) -> Any:
    *windows, ceil_mode, counts_pads, divisor = rest
    if divisor is not None:
        raise Declined("it has a divisor of its own")
    pool = partial(b.average_pool, ceil_mode=ceil_mode, count_include_pad=counts_pads)
    return _batched(b, x, axes, partial(pool, **_windows(axes, *windows)))


def _adaptive_average_pool(axes: int, b: Builder, x: Any, sizes: Sequence[int]) -> Any:
    return _batched(b, x, axes, partial(b.adaptive_average_pool, output_size=list(sizes)))


def _adaptive_max_pool(axes: int, b: Builder, x: Any, sizes: Sequence[int]) -> Any:
    return _batched(b, x, axes, partial(b.adaptive_max_pool, output_size=list(sizes))), None


def _resized(b: Builder, x: Any, sizes: Any, factors: Any, **attributes: str) -> Any:
    if sizes is None:
        exact = [n * factor for n, factor in zip(x.shape[2:], factors, strict=True)]
        sizes = [math.floor(n) for n in exact]
        # PyTorch then steps by the factor, which is not the ratio of the sizes.
        if sizes != exact and attributes["coordinate_transformation_mode"] != "align_corners":
            raise Declined("its scale gives no whole size")
    return b.resize(x, sizes=list(sizes), **attributes)


def _linear(b: Builder, x: Any, sizes: Any, aligns_corners: bool, factors: Any) -> Any:
    if x.dtype == "uint8":
        raise Declined("PyTorch resizes bytes in fixed point")
    places = "align_corners" if aligns_corners else "half_pixel"
    return _resized(b, x, sizes, factors, mode="linear", coordinate_transformation_mode=places)


def _nearest(places: str, rounding: str, b: Builder, x: Any, sizes: Any, factors: Any) -> Any:
    attributes = {"coordinate_transformation_mode": places, "nearest_mode": rounding}
    return _resized(b, x, sizes, factors, **attributes)


for _axes in (2, 3):
    translates(f"max_pool{_axes}d_with_indices")(partial(_max_pool, _axes))
    translates(f"avg_pool{_axes}d")(partial(_average_pool, _axes))
    translates(f"_adaptive_avg_pool{_axes}d")(partial(_adaptive_average_pool, _axes))
    translates(f"adaptive_max_pool{_axes}d")(partial(_adaptive_max_pool, _axes))
translates("upsample_linear1d.vec upsample_bilinear2d.vec upsample_trilinear3d.vec")(_linear)
for _axes in (1, 2, 3):
    translates(f"upsample_nearest{_axes}d.vec")(partial(_nearest, "asymmetric", "floor"))
    translates(f"_upsample_nearest_exact{_axes}d.vec")(
        partial(_nearest, "half_pixel", "round_prefer_ceil")
    )
