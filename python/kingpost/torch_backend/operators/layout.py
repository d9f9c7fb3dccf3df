"""Views, copies, and tensors that are made from nothing."""

import itertools
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from ..builder import Builder, is_value
from ..nodes import Declined
from .table import translates


@translates("sym_size.int", is_free=True)
def size(_: Builder, x: Any, dim: int) -> int:
    return int(x.shape[dim])


@translates("sym_numel", is_free=True)
def count(_: Builder, x: Any) -> int:
    return int(math.prod(x.shape))


@translates("alias detach clone lift_fresh_copy _to_copy")
def unchanged(b: Builder, x: Any, *_: Any) -> Any:
    """The node's type and strides are applied to whatever a translation gives."""
    return x


@translates("copy.default")
def copy(b: Builder, target: Any, source: Any, _: bool) -> Any:
    return b.spread(b.converted(source), target.shape)


@translates("view.default _unsafe_view _reshape_alias")
def view(b: Builder, x: Any, shape: Sequence[int], *_: Any) -> Any:
    return b.shaped(x, shape)


@translates("permute")
def permute(b: Builder, x: Any, order: Sequence[int]) -> Any:
    return b.permuted(x, [axis % len(order) for axis in order])


@translates("t transpose.int")
def transpose(b: Builder, x: Any, first: int = 0, second: int = -1) -> Any:
    order = list(range(len(x.shape)))
    if order:
        order[first], order[second] = order[second], order[first]
    return b.permuted(x, order)


@translates("expand")
def expand(b: Builder, x: Any, shape: Sequence[int], _: bool) -> Any:
    return b.spread(x, [x.shape[i - len(shape)] if n == -1 else n for i, n in enumerate(shape)])


@translates("unsqueeze")
def unsqueeze(b: Builder, x: Any, dim: int) -> Any:
    return b.expand_dims(x, axis=dim)


@translates("squeeze")
def squeeze(b: Builder, x: Any, dim: Any = None) -> Any:
    rank = len(x.shape)
    dims = range(rank) if dim is None else [dim] if isinstance(dim, int) else dim
    axes = {axis % max(rank, 1) for axis in dims}
    return b.shaped(x, [n for axis, n in enumerate(x.shape) if n != 1 or axis not in axes])


@translates("slice.Tensor")
def part(b: Builder, x: Any, dim: int, start: int | None, end: int | None, step: int) -> Any:
    return b.part(x, dim, *slice(start, end, step).indices(x.shape[dim]))


@translates("select.int")
def select(b: Builder, x: Any, dim: int, index: int) -> Any:
    index %= x.shape[dim]
    return b.squeeze(b.part(x, dim, index, index + 1), axis=dim)


@translates("split_with_sizes unsafe_split_with_sizes")
def split_with_sizes(b: Builder, x: Any, sizes: Sequence[int], dim: int) -> Any:
    ends = itertools.accumulate(sizes)
    return [b.part(x, dim, end - n, end) for n, end in zip(sizes, ends, strict=True)]


@translates("split.Tensor unsafe_split.Tensor")
def split(b: Builder, x: Any, length: int, dim: int) -> Any:
    return [b.part(x, dim, start, start + length) for start in range(0, x.shape[dim], length)]


@translates("unbind.int")
def unbind(b: Builder, x: Any, dim: int) -> Any:
    return [select(b, x, dim, index) for index in range(x.shape[dim])]


@translates("diagonal.default")
def diagonal(b: Builder, x: Any, offset: int, first: int, second: int) -> Any:
    return b.diagonal(x, offset=offset, axis1=first, axis2=second)


@translates("unfold")
def unfold(b: Builder, x: Any, dim: int, length: int, step: int) -> Any:
    windows = b.sliding_window_view(x, window_shape=[length], axis=[dim])
    return b.part(windows, dim % len(x.shape), 0, x.shape[dim], step)


@translates("flip")
def flip(b: Builder, x: Any, dims: Sequence[int]) -> Any:
    return b.flip(x, axis=list(dims)) if dims and x.shape else x


@translates("cat.default")
def cat(b: Builder, parts: Sequence[Any], dim: int) -> Any:
    return b.joined([b.converted(x) for x in parts], dim)


@translates("stack")
def stack(b: Builder, parts: Sequence[Any], dim: int) -> Any:
    return b.stack(*map(b.converted, parts), axis=dim)


@translates("repeat")
def repeat(b: Builder, x: Any, counts: Sequence[int]) -> Any:
    return b.tile(x, reps=list(counts)) if counts else x


@translates("roll")
def roll(b: Builder, x: Any, shifts: Sequence[int], dims: Sequence[int]) -> Any:
    if not dims:
        return b.shaped(b.roll(b.flatten(x), shift=shifts[0], axis=0), x.shape)
    for shift, dim in zip(shifts, dims, strict=True):
        x = b.roll(x, shift=shift, axis=dim)
    return x


def _padded(mode: str, b: Builder, x: Any, pads: Sequence[int], value: Any = 0) -> Any:
    """PyTorch lists the last axis first, and a negative margin cuts."""
    pairs = list(zip(pads[::2], pads[1::2], strict=True))
    margins = [(0, 0)] * (len(x.shape) - len(pairs)) + pairs[::-1]
    widths = [max(margin, 0) for pair in margins for margin in pair]
    if any(widths):
        x = b.pad(x, pad_width=widths, mode=mode, constant_values=b.promoted(value))
    for axis, (before, after) in enumerate(margins):
        x = b.part(x, axis, max(-before, 0), x.shape[axis] + min(after, 0))
    return x


translates("constant_pad_nd")(partial(_padded, "constant"))
for _axes in (1, 2, 3):
    translates(f"reflection_pad{_axes}d")(partial(_padded, "reflect"))
    translates(f"replication_pad{_axes}d")(partial(_padded, "edge"))


@translates("tril")
def tril(b: Builder, x: Any, k: int) -> Any:
    return b.tril(x, k=k)


@translates("triu")
def triu(b: Builder, x: Any, k: int) -> Any:
    return b.triu(x, k=k)


@translates("slice_scatter")
def slice_scatter(b: Builder, x: Any, new: Any, dim: int, start: Any, end: Any, step: int) -> Any:
    if step != 1:
        raise Declined("its slice has a step")
    length = x.shape[dim]
    start = slice(start, end).indices(length)[0]
    before, after = b.part(x, dim, 0, start), b.part(x, dim, start + new.shape[dim], length)
    return b.joined([before, b.converted(new), after], dim)


@translates("select_scatter")
def select_scatter(b: Builder, x: Any, new: Any, dim: int, index: int) -> Any:
    return slice_scatter(b, x, b.expand_dims(new, axis=dim), dim, index % x.shape[dim], None, 1)


@translates("full.default", is_free=True)
def full(b: Builder, shape: Sequence[int], value: Any, *_: Any) -> Any:
    return b.filled(shape, value)


@translates("scalar_tensor", is_free=True)
def scalar(b: Builder, value: Any, *_: Any) -> Any:
    return b.filled((), value)


@translates("new_full", is_free=True)
def new_full(b: Builder, _: Any, shape: Sequence[int], value: Any, *__: Any) -> Any:
    return b.filled(shape, value)


@translates("full_like fill")
def full_like(b: Builder, x: Any, value: Any, *_: Any) -> Any:
    return b.spread(b.converted(value), x.shape) if is_value(value) else b.filled(x.shape, value)


def _translate_filling(number: int, plain: str, new: str, like: str) -> None:
    translates(plain, is_free=True)(lambda b, shape, *_: b.filled(shape, number))
    translates(new, is_free=True)(lambda b, _, shape, *__: b.filled(shape, number))
    translates(like, is_free=True)(lambda b, x, *_: b.filled(x.shape, number))


_translate_filling(0, "zeros.default", "new_zeros", "zeros_like zero")
_translate_filling(1, "ones.default", "new_ones", "ones_like")
_translate_filling(
    0,
    "empty.memory_format empty_strided empty_permuted",
    "new_empty new_empty_strided",
    "empty_like",
)


@translates("arange.start_step")
def stepped_range(b: Builder, start: Any, end: Any, step: Any, *_: Any) -> Any:
    if not all(isinstance(number, int) for number in (start, end, step)):
        if b.dtype.endswith(("int8", "int32", "int64")):
            raise Declined("it is a range of integers with ends or a step that are not")
        start, end, step = float(start), float(end), float(step)
    return b.arange(start=start, stop=end, step=step)


translates("arange.start")(lambda b, start, end, *_: stepped_range(b, start, end, 1))
translates("arange.default")(lambda b, end, *_: stepped_range(b, 0, end, 1))
