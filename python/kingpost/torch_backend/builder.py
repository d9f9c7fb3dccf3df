"""A kingpost graph under construction."""

from collections.abc import Callable, Sequence
from typing import Any

import kingpost

from .nodes import Declined

_FLOATS = ("float32", "float16", "bfloat16")
_SHORT_NAMES = {
    **{"float32": "f32", "float16": "f16", "bfloat16": "bf16", "bool": "bool"},
    **{"int64": "i64", "int32": "i32", "int8": "i8", "uint8": "u8"},
}


class Builder:
    """`builder.matmul(a, b, transpose_b=True)` applies the operator of that name."""

    def __init__(self) -> None:
        self.graph = kingpost.Graph()
        # The type of the node that is being translated, or of its first result.
        self.dtype = "float32"
        self._names = 0

    def __getattr__(self, op: str) -> Callable[..., Any]:
        return lambda *inputs, **attributes: self.graph.apply(op, *inputs, **attributes)

    def name(self) -> str:
        self._names += 1
        return f"t{self._names}"

    def filled(self, shape: Sequence[int], number: Any, dtype: str = "") -> Any:
        dtype = dtype or self.dtype
        number = (
            float(number) if dtype in _FLOATS else int(number != 0 if dtype == "bool" else number)
        )
        return self.full(shape=list(shape), fill_value=number, dtype=_SHORT_NAMES[dtype])

    def shaped(self, x: Any, shape: Sequence[int]) -> Any:
        return x if tuple(shape) == x.shape else self.reshape(x, shape=list(shape))

    def spread(self, x: Any, shape: Sequence[int]) -> Any:
        return x if tuple(shape) == x.shape else self.broadcast_to(x, shape=list(shape))

    def permuted(self, x: Any, order: Sequence[int]) -> Any:
        return x if list(order) == sorted(order) else self.transpose(x, perm=list(order))

    def part(self, x: Any, axis: int, start: int, end: int, step: int = 1) -> Any:
        if start == 0 and end >= x.shape[axis] and step == 1:
            return x
        return self.slice(x, starts=[start], ends=[end], axes=[axis], steps=[step])

    def joined(self, parts: Sequence[Any], axis: int) -> Any:
        """Those that are empty may have any shape."""
        parts = [x for x in parts if 0 not in x.shape]
        return parts[0] if len(parts) == 1 else self.concatenate(*parts, axis=axis)

    def converted(self, x: Any, dtype: str = "") -> Any:
        dtype = dtype or self.dtype
        return x if x is None or x.dtype == dtype else self.copy(x, dtype=_SHORT_NAMES[dtype])

    def widened(self, x: Any) -> Any:
        return self.converted(x, "float32")

    def promoted(self, x: Any, dtype: str = "") -> Any:
        """An operand of arithmetic in that type. Floats stay as they are, since it is in f32."""
        dtype = dtype or self.dtype
        if isinstance(x, complex):
            raise Declined("kingpost has no complex numbers")
        if not is_value(x):
            return x if x is None else float(x) if dtype in _FLOATS else int(x)
        return x if is_float(x) and dtype in _FLOATS else self.converted(x, dtype)


def is_value(value: Any) -> bool:
    return isinstance(value, kingpost.Value)


def is_float(value: Any) -> bool:
    return value.dtype in _FLOATS if is_value(value) else isinstance(value, float)
