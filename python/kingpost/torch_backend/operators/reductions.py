"""Reductions, scans and orderings."""

from functools import partial
from typing import Any

from ..builder import Builder
from .table import translates


def _reduced(op: str, b: Builder, x: Any, dim: Any = None, keep: Any = False, **rest: Any) -> Any:
    """To PyTorch, no axes are all of them, and a number has an axis 0."""
    if not x.shape:
        return b.graph.apply(op, b.shaped(x, [1]), **rest)
    axis = {} if dim is None or dim == [] else {"axis": dim}
    return b.graph.apply(op, x, keepdims=bool(keep), **axis, **rest)


def _in_result_type(op: str, b: Builder, x: Any, dim: Any, keep: Any, *_: Any) -> Any:
    return _reduced(op, b, b.converted(x), dim, keep)


def _of_all(op: str, b: Builder, x: Any, *_: Any) -> Any:
    return _reduced(op, b, b.converted(x))


def _with_place(op: str, b: Builder, x: Any, dim: int, keep: bool) -> Any:
    return _reduced(op, b, x, dim, keep), _reduced(f"arg{op}", b, x, dim, keep)


def _truth(op: str, b: Builder, x: Any, dim: Any = None, keep: Any = False) -> Any:
    return b.converted(x, "bool") if dim == [] else _reduced(op, b, x, dim, keep)


def _spread(op: str, b: Builder, x: Any, dim: Any, correction: Any, keep: bool) -> Any:
    return _reduced(op, b, x, dim, keep, ddof=1.0 if correction is None else float(correction))


def _along(op: str, b: Builder, x: Any, dim: int, *_: Any) -> Any:
    y = b.graph.apply(op, b.shaped(b.converted(x), x.shape or [1]), axis=dim)
    return b.shaped(y, x.shape)


for _name in ("sum.dim_IntList", "mean.dim", "prod.dim_int", "logsumexp.default"):
    translates(_name)(partial(_in_result_type, _name.partition(".")[0]))
for _name in ("sum", "mean", "prod", "max", "min"):
    translates(f"{_name}.default")(partial(_of_all, _name))
for _name in ("max", "min"):
    translates(f"a{_name}")(partial(_reduced, _name))
    translates(f"arg{_name}")(partial(_reduced, f"arg{_name}"))
    translates(f"{_name}.dim")(partial(_with_place, _name))
for _name in ("any", "all"):
    translates(_name)(partial(_truth, _name))
for _name in ("var", "std"):
    translates(f"{_name}.correction")(partial(_spread, _name))
for _name in ("cumsum", "cumprod", "_softmax", "_log_softmax"):
    translates(_name)(partial(_along, _name.lstrip("_")))


@translates("linalg_vector_norm")
def vector_norm(b: Builder, x: Any, order: Any, dim: Any, keep: bool, _: Any) -> Any:
    return _reduced("norm", b, b.converted(x), dim, keep, ord=order)


@translates("topk")
def top_k(b: Builder, x: Any, k: int, dim: int, largest: bool, *_: Any) -> Any:
    results = b.top_k(b.shaped(x, x.shape or [1]), k=k, axis=dim, largest=largest)
    return results if x.shape else [b.shaped(y, ()) for y in results]


@translates("sort.default")
def sort(b: Builder, x: Any, dim: int, descending: bool) -> Any:
    return top_k(b, x, x.shape[dim] if x.shape else 1, dim, descending)


@translates("sort.stable")
def stable_sort(b: Builder, x: Any, _: Any, dim: int, descending: bool) -> Any:
    return sort(b, x, dim, descending)
