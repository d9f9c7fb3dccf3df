"""`value[...]`: NumPy's basic indexing, or one Value of indices along the first axis."""

import operator
from typing import Any

from ._core import Value, call


def indexed(x: Value, key: Any) -> Any:
    if isinstance(key, Value):
        return call("take", {"x": x, "indices": key}, {}, None)
    shape, axis = [], 0
    bounds: dict[str, list[int]] = {"starts": [], "ends": [], "steps": []}
    for item in _for_every_axis(key if isinstance(key, tuple) else (key,), len(x.shape)):
        if item is None:
            shape.append(1)
            continue
        size = x.shape[axis]
        if isinstance(item, slice):
            places = range(size)[item]
            shape.append(len(places))
        elif -size <= item < size:
            places = range(item % size, item % size + 1)
        else:
            raise IndexError(f"index {item} is outside axis {axis}, whose size is {size}")
        places = places or range(0)
        bounds["starts"].append(places.start)
        # A negative end would count from the end.
        bounds["ends"].append(places.stop if places.stop >= 0 else -size - 1)
        bounds["steps"].append(places.step)
        axis += 1
    return call("reshape", {"x": call("slice", {"x": x}, bounds, None)}, {"shape": shape}, None)


def _for_every_axis(key: tuple[Any, ...], rank: int) -> list[int | slice | None]:
    items = [_checked(item) for item in key]
    ellipses = items.count(...)
    rest = rank - (len(items) - ellipses - items.count(None))
    if ellipses > 1:
        raise IndexError("an index may have only one ellipsis")
    if rest < 0:
        raise IndexError(f"too many indices for a value with {rank} axes")
    place = items.index(...) if ellipses else len(items)
    return [*items[:place], *[slice(None)] * rest, *items[place + 1 :]]


def _checked(item: Any) -> Any:
    if item is None or item is ... or isinstance(item, slice):
        return item
    is_bool = isinstance(item, bool) or str(getattr(item, "dtype", "")).endswith("bool")
    if is_bool or getattr(item, "ndim", 0) != 0 or not hasattr(item, "__index__"):
        kind = type(item).__name__
        raise TypeError(f"a Value takes integers, slices, None and ... as indices, not {kind}")
    return operator.index(item)
