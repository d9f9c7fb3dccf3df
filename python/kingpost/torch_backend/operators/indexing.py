"""Reading and writing at indices. One that PyTorch would refuse fails the run."""

import math
from collections.abc import Sequence
from typing import Any

from ..builder import Builder, is_value
from ..nodes import Declined
from .table import translates


def _from_zero(b: Builder, indices: Any, length: int) -> Any:
    """For the operators that take no negative index."""
    return b.where(indices < 0, length, indices)


@translates("embedding")
def embedding(b: Builder, table: Any, indices: Any, *_: Any) -> Any:
    return b.take(table, _from_zero(b, indices, table.shape[0]), axis=0)


@translates("index_select.default")
def index_select(b: Builder, x: Any, dim: int, indices: Any) -> Any:
    return b.take(x, b.flatten(_from_zero(b, indices, x.shape[dim])), axis=dim)


def _corner(b: Builder, x: Any, shape: Sequence[int], whole_axis: int | None = None) -> Any:
    for axis, length in enumerate(shape):
        x = x if axis == whole_axis else b.part(x, axis, 0, length)
    return x


@translates("gather.default")
def gather(b: Builder, x: Any, dim: int, indices: Any, _: bool) -> Any:
    x = _corner(b, x, indices.shape, dim % len(x.shape))
    return b.take_along_axis(x, _from_zero(b, indices, x.shape[dim]), axis=dim)


@translates("scatter.src scatter.value")
def scatter(b: Builder, x: Any, dim: int, indices: Any, new: Any, reduce: str = "none") -> Any:
    if _corner(b, x, indices.shape, dim % len(x.shape)) is not x:
        raise Declined("its indices cover only a corner of the tensor")
    new = _corner(b, new, indices.shape) if is_value(new) else b.filled(indices.shape, new)
    return b.put_along_axis(x, _from_zero(b, indices, x.shape[dim]), new, axis=dim, reduce=reduce)


@translates("scatter_add.default")
def scatter_add(b: Builder, x: Any, dim: int, indices: Any, new: Any) -> Any:
    return scatter(b, x, dim, indices, new, "add")


class _Indexed:
    """`x[indices]`, as one index along one axis of `self.x`."""

    def __init__(self, b: Builder, x: Any, indices: Sequence[Any]) -> None:
        axes = [axis for axis, index in enumerate(indices) if index is not None]
        if any(indices[axis].dtype in ("bool", "uint8") for axis in axes):
            raise Declined("how many elements a mask selects depends on the data")
        others = [axis for axis in range(len(x.shape)) if axis not in axes]
        # Indexed axes that are not neighbours go first in the result.
        self.axis = axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0
        self.order = others[: self.axis] + axes + others[self.axis :]
        self.before = [x.shape[axis] for axis in others[: self.axis]]
        self.after = [x.shape[axis] for axis in others[self.axis :]]
        length = math.prod(x.shape[axis] for axis in axes)
        self.x = b.shaped(b.permuted(x, self.order), [*self.before, length, *self.after])
        self.index = indices[axes[0]]
        if len(axes) > 1:
            place, is_outside = 0, False
            for axis in axes:
                index, size = b.converted(indices[axis], "int64"), x.shape[axis]
                place = b.where(index < 0, index + size, index) + place * size
                is_outside = (index < -size) | (index >= size) | is_outside
            self.index = b.where(is_outside, length, place)


@translates("index.Tensor _unsafe_index.Tensor")
def index(b: Builder, x: Any, indices: Sequence[Any]) -> Any:
    indexed = _Indexed(b, x, indices)
    return b.take(indexed.x, indexed.index, axis=indexed.axis)


@translates("index_put.default _unsafe_index_put")
def index_put(b: Builder, x: Any, indices: Sequence[Any], new: Any, adds: bool) -> Any:
    *skipped, mask = indices
    is_one_mask = mask is not None and mask.dtype == "bool" and all(i is None for i in skipped)
    if is_one_mask and math.prod(new.shape) == 1:
        rest = len(x.shape) - len(skipped) - len(mask.shape)
        mask, new = b.shaped(mask, [*mask.shape, *[1] * rest]), b.shaped(new, ())
        return b.where(mask, x + new if adds else new, x)
    indexed = _Indexed(b, x, indices)
    selected = [*indexed.before, *indexed.index.shape, *indexed.after]
    flat = [*indexed.before, math.prod(indexed.index.shape), *indexed.after]
    new = b.shaped(b.spread(b.shaped(new, new.shape[-len(selected) :]), selected), flat)
    places = b.shaped(indexed.index, [*[1] * len(indexed.before), -1, *[1] * len(indexed.after)])
    y = b.put_along_axis(
        indexed.x, b.spread(places, flat), new, axis=indexed.axis, reduce="add" if adds else "none"
    )
    y = b.shaped(y, [x.shape[axis] for axis in indexed.order])
    return b.permuted(y, [indexed.order.index(axis) for axis in range(len(x.shape))])
