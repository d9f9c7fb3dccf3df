"""What a task's generator guarantees of an input, as far as two of its draws show.

The harness also tries inputs that are scaled, offset or of both signs. A kernel may rely on what
the generator guarantees, so in doubt an input is changed less.
"""

import math

import numpy as np

from kingpost_worker.protocol.arrays import Array

_SIGMAS = 6


def freedom_of(first: Array, second: Array) -> str:
    """`fixed`, `scale` if it may only be multiplied by a positive number, or `any`."""
    if first.size <= 1 or not np.isfinite(first).all() or (first == np.rint(first)).all():
        return "fixed"
    size = np.abs(first).max()
    first, second = first / size, second / size
    if _has_set_elements(first, second) or _is_normalised(first, second):
        return "fixed"
    is_sparse = np.count_nonzero(first) < 0.99 * first.size
    is_square = first.ndim > 1 and first.shape[-1] == first.shape[-2]
    if is_sparse or _are_related(first, second) or _has_related_neighbours(first):
        return "scale"
    return "scale" if is_square and _are_related(*_triangles(first)) else "any"


def _has_set_elements(first: Array, second: Array) -> bool:
    """Such as a diagonal of ones. Zeros stay zeros when they are scaled."""
    not_zero = first != 0
    by_chance = np.count_nonzero((first == np.roll(second, 1)) & not_zero) + 1e-6 * first.size
    alike = np.count_nonzero((first == second) & not_zero)
    return bool(alike > by_chance + _SIGMAS * math.sqrt(by_chance))


def _is_normalised(first: Array, second: Array) -> bool:
    """Whether the lines along some axis have a set sum or norm."""
    for a, b in ((first, second), (first * first, second * second)):
        difference: Array = a - b
        spread = difference.std()
        for axis, length in enumerate(first.shape):
            sums = difference.sum(axis, dtype=np.float64)
            if length > 1 and np.abs(sums).mean() < 0.01 * spread * math.sqrt(length):
                return True
    return False


def _has_related_neighbours(values: Array) -> bool:
    """As in what is sorted, smooth, repeated or constant along diagonals."""
    steps: list[tuple[int, ...]] = [(axis,) for axis in range(values.ndim)]
    steps += [(-2, -1)] if values.ndim > 1 else []
    for axes in steps:
        here, there = [slice(None)] * values.ndim, [slice(None)] * values.ndim
        for axis in axes:
            here[axis], there[axis] = slice(None, -1), slice(1, None)
        if _are_related(values[tuple(here)], values[tuple(there)]):
            return True
    return False


def _triangles(square: Array) -> tuple[Array, Array]:
    above = np.triu(np.ones(square.shape[-2:], bool), 1)
    return square[..., above], np.swapaxes(square, -1, -2)[..., above]


def _are_related(a: Array, b: Array) -> bool:
    if a.size == 0:
        return False
    a, b = a - a.mean(), b - b.mean()
    covariance, scale = (a * b).mean(), a.std() * b.std()
    return bool(abs(covariance) >= min(_SIGMAS / math.sqrt(a.size), 0.8) * scale)
