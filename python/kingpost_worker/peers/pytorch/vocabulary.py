"""The names that an operator's `torch` expression may use, beside its inputs and attributes."""

from typing import Any

import torch
from torch.nn import functional

from kingpost_worker.protocol.arrays import LONG_NAMES

from .quantized import HELPERS
from .windows import average_pooled, convolved, max_pooled, resized

Integers = int | list[int]
_PAD_MODES = {"edge": "replicate", "reflect": "reflect", "wrap": "circular"}


def torch_type(dtype: str) -> Any:
    return getattr(torch, LONG_NAMES[dtype])


def attribute_value(name: str, value: Any) -> Any:
    """JSON carries types, infinities and NaN as words."""
    if name == "dtype" and value is not None:
        return torch_type(value)
    return float(value) if value in ("inf", "-inf", "nan") else value


def _listed(values: Integers) -> list[int]:
    return [values] if isinstance(values, int) else list(values)


def dims(x: Any, axis: Integers) -> list[int]:
    """No axis stands for all."""
    return _listed(axis) or list(range(x.ndim))


def real(x: Any) -> Any:
    return x if x.is_floating_point() else x.to(torch.get_default_dtype())


def product(x: Any, axes: list[int], keepdims: bool, dtype: Any) -> Any:
    """`torch.prod` takes one axis or none."""
    if not axes or (len(axes) == x.ndim and not keepdims):
        return x.prod(dtype=dtype)
    for axis in sorted([axis % x.ndim for axis in axes], reverse=True):
        x = x.prod(axis, keepdims, dtype=dtype)
    return x


def sliced(x: Any, starts: Integers, ends: Integers, axes: Integers, steps: Integers) -> Any:
    """PyTorch has no negative steps, so those are a flip of the same elements."""
    starts, ends, axes, steps = _listed(starts), _listed(ends), _listed(axes), _listed(steps)
    index, flipped = [slice(None)] * x.ndim, []
    for i, start in enumerate(starts):
        axis, step = axes[i] if axes else i, steps[i] if steps else 1
        places = range(x.shape[axis])[start : ends[i] if ends else x.shape[axis] : step]
        if len(places) == 0:
            index[axis] = slice(0, 0)
        elif step > 0:
            index[axis] = slice(places[0], places[-1] + 1, step)
        else:
            index[axis] = slice(places[-1], places[0] + 1, -step)
            flipped.append(axis)
    part = x[tuple(index)]
    return part.flip(flipped) if flipped else part


def windows(x: Any, window_shape: Integers, axis: Integers) -> Any:
    sizes, rank = _listed(window_shape), x.ndim
    for size, each in zip(sizes, _listed(axis) or range(-len(sizes), 0), strict=True):
        x = x.unfold(each % rank, size, 1)
    return x


def padded(x: Any, pad_width: Integers, mode: str, constant_values: float) -> Any:
    widths = _listed(pad_width)
    widths = [widths[i % len(widths)] for i in range(2 * x.ndim)]
    last_first = [widths[2 * axis + end] for axis in reversed(range(x.ndim)) for end in (0, 1)]
    if mode == "constant":
        return functional.pad(x, last_first, value=constant_values)
    # The other modes take up to three last axes, of a tensor that has one more.
    count = max([i // 2 + 1 for i, width in enumerate(last_first) if width] + [1])
    batch, inner = x.shape[:-count], x.shape[-count:]
    y = functional.pad(x.reshape(-1, *inner), last_first[: 2 * count], _PAD_MODES[mode])
    return y.reshape(*batch, *y.shape[1:])


def scattered(x: Any, indices: Any, values: Any, axis: int, reduce: str) -> Any:
    shape = list(x.shape)
    shape[axis] = indices.shape[axis]
    places = (indices.long() % x.shape[axis]).expand(shape)
    values = values.to(x.dtype).expand(shape)
    return (x.scatter_add if reduce == "add" else x.scatter)(axis, places, values)


def recurred(cell: str, x: Any, r: Any, h: Any, c: Any, bias: Any, reverse: bool) -> Any:
    """PyTorch's own layers cannot leave out the input's product, so this goes step by step."""
    states = []
    for given in x.flip(0) if reverse else x:
        fed = functional.linear(h, r, bias)
        if cell == "lstm":
            enter, keep, fresh, show = (given + fed).chunk(4, -1)
            c = keep.sigmoid() * c + enter.sigmoid() * fresh.tanh()
            h = show.sigmoid() * c.tanh()
        elif cell == "gru":
            reset, keep, _ = (given + fed).sigmoid().chunk(3, -1)
            h = (given.chunk(3, -1)[2] + reset * fed.chunk(3, -1)[2]).tanh().lerp(h, keep)
        else:
            h = getattr(given + fed, cell)()
        states.append(h)
    y = torch.stack(states[::-1] if reverse else states)
    return (y, c) if cell == "lstm" else y


VOCABULARY: dict[str, Any] = {
    "torch": torch,
    "F": functional,
    **{each.__name__: each for each in (dims, real, product, sliced, windows, padded, scattered)},
    **{each.__name__: each for each in (convolved, max_pooled, average_pooled, resized, recurred)},
    **{each.__name__: each for each in HELPERS},
}
