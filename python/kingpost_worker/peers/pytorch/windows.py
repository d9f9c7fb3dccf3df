"""ONNX's convolution, pooling and resizing in PyTorch's terms.

Each is one call where PyTorch has the same thing. It lacks unequal pads, among others.
"""

import math
from typing import Any

import torch
from torch.nn import functional

Integers = int | list[int]


def _along(values: Integers, count: int, usual: int) -> list[int]:
    return [values] if isinstance(values, int) else list(values) or [usual] * count


class Windows:
    """ONNX's attributes at their full lengths, with `auto_pad` resolved."""

    def __init__(
        self,
        x: Any,
        kernel: Integers,
        strides: list[int],
        pads: list[int],
        dilations: list[int],
        auto_pad: str,
    ) -> None:
        self.rank = rank = x.ndim - 2
        self.sizes = list(x.shape[2:])
        self.kernel = _along(kernel, rank, 1)
        self.strides, self.dilations = _along(strides, rank, 1), _along(dilations, rank, 1)
        self.extents = [(self.kernel[i] - 1) * self.dilations[i] + 1 for i in range(rank)]
        pads = _along(pads, 2 * rank, 0)
        self.begins, self.ends = pads[:rank], pads[rank:]
        for i in range(rank if auto_pad.startswith("SAME") else 0):
            total = max(self.extents[i] - 1 - (self.sizes[i] - 1) % self.strides[i], 0)
            self.begins[i] = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
            self.ends[i] = total - self.begins[i]

    def suit_pooling(self) -> bool:
        halves = [2 * self.begins[i] <= self.kernel[i] for i in range(self.rank)]
        return self.begins == self.ends and all(halves)

    def overhangs(self, ceil_mode: bool) -> list[int]:
        """How far the last window reaches beyond the padding."""
        amounts = []
        for i, stride in enumerate(self.strides):
            room = self.begins[i] + self.sizes[i] + self.ends[i] - self.extents[i]
            more = -room % stride
            starts_inside = room + more < self.begins[i] + self.sizes[i]
            amounts.append(0 if not ceil_mode else more if starts_inside else more - stride)
        return amounts


def _padded(x: Any, begins: list[int], ends: list[int], value: float = 0) -> Any:
    last_first = [
        pair[end] for pair in zip(begins[::-1], ends[::-1], strict=True) for end in (0, 1)
    ]
    return functional.pad(x, last_first, value=value)


def convolved(
    x: Any,
    w: Any,
    bias: Any,
    strides: list[int],
    pads: list[int],
    dilations: list[int],
    group: int,
    auto_pad: str,
) -> Any:
    a = Windows(x, list(w.shape[2:]), strides, pads, dilations, auto_pad)
    convolve = getattr(functional, f"conv{a.rank}d")
    if a.begins == a.ends:
        return convolve(x, w, bias, a.strides, a.begins, a.dilations, group)
    return convolve(_padded(x, a.begins, a.ends), w, bias, a.strides, 0, a.dilations, group)


def max_pooled(
    x: Any,
    kernel: Integers,
    strides: list[int],
    pads: list[int],
    dilations: list[int],
    ceil_mode: bool,
    auto_pad: str,
) -> Any:
    a = Windows(x, kernel, strides, pads, dilations, auto_pad)
    pool = getattr(functional, f"max_pool{a.rank}d")
    ceil_mode = ceil_mode and auto_pad == "NOTSET"
    if a.suit_pooling():
        return pool(x, a.kernel, a.strides, a.begins, a.dilations, ceil_mode)
    x = _padded(
        _padded(x, a.begins, a.ends, -math.inf), [0] * a.rank, a.overhangs(ceil_mode), -math.inf
    )
    return pool(x, a.kernel, a.strides, 0, a.dilations)


def average_pooled(
    x: Any,
    kernel: Integers,
    strides: list[int],
    pads: list[int],
    dilations: list[int],
    ceil_mode: bool,
    auto_pad: str,
    counts_pads: bool,
) -> Any:
    a = Windows(x, kernel, strides, pads, dilations, auto_pad)
    ceil_mode = ceil_mode and auto_pad == "NOTSET"
    fits = a.rank < 3 or all(a.sizes[i] >= a.kernel[i] for i in range(3))
    if a.suit_pooling() and a.extents == a.kernel and fits:
        pool = getattr(functional, f"avg_pool{a.rank}d")
        return pool(x, a.kernel, a.strides, a.begins, ceil_mode, counts_pads)

    def sums(y: Any, margin: float) -> Any:
        y = _padded(_padded(y, a.begins, a.ends, margin), [0] * a.rank, a.overhangs(ceil_mode))
        for i in range(a.rank):
            y = y.unfold(2 + i, a.extents[i], a.strides[i])[..., :: a.dilations[i]].sum(-1)
        return y

    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    return (sums(wide, 0) / sums(torch.ones_like(wide[:1, :1]), counts_pads)).to(x.dtype)


def resized(x: Any, sizes: Integers, mode: str, coordinates: str, rounding: str) -> Any:
    sizes = _along(sizes, 0, 0)
    if mode == "linear" and coordinates in ("half_pixel", "align_corners"):
        name = ("linear", "bilinear", "trilinear")[len(sizes) - 1]
        return functional.interpolate(
            x, sizes, mode=name, align_corners=coordinates != "half_pixel"
        )
    repeats = all(size % own == 0 for size, own in zip(sizes, x.shape[2:], strict=True))
    if mode == "nearest" and repeats and (coordinates, rounding) == ("asymmetric", "floor"):
        return functional.interpolate(x, sizes)
    for axis, size in enumerate(sizes, 2):
        own, outputs = x.shape[axis], torch.arange(size, dtype=torch.float64, device=x.device)
        places = {
            "asymmetric": outputs * own / size,
            "align_corners": outputs * (own - 1) / max(size - 1, 1),
        }.get(coordinates, ((2 * outputs + 1) * own - size) / (2 * size))
        places = places.clamp(0, 0 if size == 1 and coordinates != "half_pixel" else own - 1)
        if mode == "linear":
            weights = places.frac().to(x.dtype).reshape(-1, *[1] * (x.ndim - 1 - axis))
            below, above = (x.index_select(axis, p.long()) for p in (places.floor(), places.ceil()))
            x = torch.lerp(below, above, weights)
        else:
            shift = {"round_prefer_floor": -0.5, "round_prefer_ceil": 0.5}.get(rounding, 0)
            rounds_up = rounding in ("round_prefer_floor", "ceil")
            nearest = (places + shift).ceil() if rounds_up else (places + shift).floor()
            x = x.index_select(axis, nearest.long())
    return x
