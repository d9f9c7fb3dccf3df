"""Keeps operators whole that PyTorch would take apart while it traces.

Each gets a twin, `torch.ops.kingpost.NAME`, which has its schema and runs it.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch

from .nodes import DEVICE_TYPES

aten = torch.ops.aten

_RECURRENT = (aten.lstm.input, aten.gru.input, aten.rnn_tanh.input, aten.rnn_relu.input)
_RESIZING = (
    *(getattr(aten, f"upsample_nearest{axes}d").vec for axes in (1, 2, 3)),
    *(getattr(aten, f"_upsample_nearest_exact{axes}d").vec for axes in (1, 2, 3)),
    aten.upsample_linear1d.vec,
    aten.upsample_bilinear2d.vec,
    aten.upsample_trilinear3d.vec,
    aten.upsample_bicubic2d.vec,
)
_WHOLE = (
    aten.linear.default,
    aten.matmul.default,
    aten.scaled_dot_product_attention.default,
    aten.rms_norm.default,
    aten.instance_norm.default,
    *_RESIZING,
    *_RECURRENT,
)
_library = torch.library.Library("kingpost", "DEF")


def arguments_of(op: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    """All that the schema lists, in its order."""
    return {
        each.name: args[place] if place < len(args) else kwargs.get(each.name, each.default_value)
        for place, each in enumerate(op._schema.arguments)
    }


def _recurrent_results(x: Any, states: Any, *rest: Any) -> tuple[Any, ...]:
    """PyTorch's own rule for these shapes goes through every step."""
    *_, bidirectional, batch_first = rest
    states = states if isinstance(states, list | tuple) else [states]
    x = x.transpose(0, 1) if batch_first else x
    y = x.new_empty(*x.shape[:2], states[0].shape[-1] * (2 if bidirectional else 1))
    return y.transpose(0, 1) if batch_first else y, *(s.new_empty(s.shape) for s in states)


def _define_twin(op: Any) -> Any:
    name, schema = op.__name__.removesuffix(".default"), str(op._schema)
    _library.define(name + schema[schema.index("(") :])
    _library.impl(name, op, "CompositeExplicitAutograd")
    shape_rule = _recurrent_results if op in _RECURRENT else op.decompose
    torch.library.register_fake(f"kingpost::{name}", shape_rule, lib=_library)
    return getattr(getattr(torch.ops.kingpost, op.overloadpacket.__name__), op._overloadname)


_TWINS = {op: _define_twin(op) for op in _WHOLE}
RECURRENT_TWINS = {_TWINS[op] for op in _RECURRENT}
RESIZING_DECOMPOSITIONS = {_TWINS[op]: op.decompose for op in _RESIZING}


def twin_for(op: Any, args: Any, kwargs: Any) -> Any:
    """None where the operator draws numbers or writes statistics, which a twin would hide."""
    if op not in _TWINS or args[0].device.type not in DEVICE_TYPES or args[0].is_nested:
        return None
    given = arguments_of(op, args, kwargs)
    draws = given.get("dropout_p") or (given.get("dropout") and given["train"])
    return None if draws or given.get("running_mean") is not None else _TWINS[op]


def _divert(op: Any, *args: Any, **kwargs: Any) -> Any:
    return (twin_for(op, args, kwargs) or op.decompose)(*args, **kwargs)


@contextmanager
def operators_kept_whole() -> Iterator[None]:
    """These kernels are those of the Python dispatcher, which only tracing uses."""
    keys = torch._C.DispatchKey.AutogradCPU, torch._C.DispatchKey.AutogradCUDA
    usual: dict[Any, dict[Any, Callable[..., Any]]] = {op: dict(op.py_kernels) for op in _TWINS}
    try:
        for op in _TWINS:
            op.py_kernels.update(dict.fromkeys(keys, partial(_divert, op)))
            op._dispatch_cache.clear()
        yield
    finally:
        for op, kernels in usual.items():
            op.py_kernels.clear()
            op.py_kernels.update(kernels)
            op._dispatch_cache.clear()
