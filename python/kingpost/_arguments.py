"""What the operators' functions do to their arguments. The build writes those, in _functions.py."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

# A NumPy array, a PyTorch tensor, a Value or a number.
Array: TypeAlias = Any
# A name such as "bfloat16", or a type of NumPy or PyTorch.
DType: TypeAlias = Any
Integers: TypeAlias = int | Sequence[int] | Sequence[Sequence[int]]


def checked_axis(op: str, axis: Any, may_be_none: bool) -> Any:
    """Refuses what means one thing to NumPy, and would pass for another here."""
    if axis is None and not may_be_none:
        raise TypeError(f"{op}: axis must be an integer, not None")
    if may_be_none and isinstance(axis, tuple | list) and not axis:
        raise ValueError(f"{op}: axis is empty; None stands for all axes")
    return axis


def pairs_in_turn(widths: Any) -> Any:
    """NumPy's pair for each axis becomes one list."""
    widths = widths.tolist() if hasattr(widths, "tolist") else widths
    if not isinstance(widths, tuple | list):
        return widths
    if all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in widths):
        return [width for pair in widths for width in pair]
    return widths


def numbered(name: str, arrays: Iterable[Array]) -> dict[str, Array]:
    return {f"{name}[{index}]": array for index, array in enumerate(arrays)}


def several(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)
