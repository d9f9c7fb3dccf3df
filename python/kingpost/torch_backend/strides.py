"""Traces a graph with the strides that eager PyTorch's real kernels give.

Those of fake tensors differ for some norms, convolutions and attentions. Strides decide whether
`reshape` and `contiguous` copy, and so what a later write changes.
"""

from functools import partial
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from .nodes import DEVICE_TYPES, DTYPES, Declined, concrete, is_aten, is_view, memory_order
from .whole import RECURRENT_TWINS, twin_for

aten = torch.ops.aten

# Their results are row-major, and they are the dearest to try.
_PRODUCTS = ("linear", "mm", "bmm", "addmm", "baddbmm")
_UNTRIED_TAGS = {
    torch.Tag.nondeterministic_seeded,
    torch.Tag.data_dependent_output,
    torch.Tag.dynamic_output_shape,
}


class EagerStrides(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()
        self._tried: dict[str, Any] = {}

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        # Only in inference mode does a composite get here whole.
        op = twin_for(op, args, kwargs) or op
        if is_aten(op) and _is_composite(op):
            with self:
                return op.decompose(*args, **kwargs)
        results = op(*args, **kwargs)
        tensors = [x for x in tree_leaves((args, kwargs, results)) if isinstance(x, torch.Tensor)]
        try:
            if not _can_try(op, args, tensors) or all(map(_is_row_major, tensors)):
                return results
            real = self._real_results(op, args, kwargs)
        except (Declined, RuntimeError, IndexError):
            return results
        return tree_map(_in_layout_of, results, real)

    def _real_results(self, op: Any, args: Any, kwargs: Any) -> Any:
        """Their layouts, from one call on zeros."""
        layouts = tree_map(_layout, (args, kwargs))
        key = repr((op, layouts))
        if key not in self._tried:
            with _disable_current_modes(), torch._dispatch.python.no_python_dispatcher():
                args, kwargs = tree_map_only(_Layout, _Layout.zeros, layouts)
                self._tried[key] = tree_map(_layout, op(*args, **kwargs))
        return self._tried[key]


class _Layout:
    def __init__(self, tensor: Any) -> None:
        self.shape, self.strides = concrete(tensor.shape), concrete(tensor.stride())
        self.dtype, self.device = tensor.dtype, tensor.device

    def __repr__(self) -> str:
        return repr(vars(self))

    def zeros(self) -> Any:
        last = sum((n - 1) * step for n, step in zip(self.shape, self.strides, strict=True))
        memory = torch.zeros(max(last + 1, 0), dtype=self.dtype, device=self.device)
        return memory.as_strided(self.shape, self.strides)


def _layout(value: Any) -> Any:
    return _Layout(value) if isinstance(value, torch.Tensor) else concrete(value)


def _is_composite(op: Any) -> bool:
    has_kernel = partial(torch._C._dispatch_has_kernel_for_dispatch_key, op.name())
    is_known = torch._C._dispatch_has_kernel(op.name())
    return bool(is_known and has_kernel("CompositeImplicitAutograd") and not has_kernel("CPU"))


def _can_try(op: Any, args: Any, tensors: list[Any]) -> bool:
    if not is_aten(op) or is_view(op) or op in RECURRENT_TWINS:
        return False
    if not op._schema.returns or any(result.alias_info for result in op._schema.returns):
        return False
    name = op.overloadpacket.__name__
    if name == "matmul" and args[0].dim() >= args[1].dim():
        return False  # Only a matrix times a batch may be computed transposed.
    if name in _PRODUCTS or "empty" in name or _UNTRIED_TAGS & set(op.tags):
        return False
    return all(
        x.device.type in DEVICE_TYPES
        and x.layout == torch.strided
        and x.dtype in DTYPES
        and not x.is_nested
        for x in tensors
    )


def _is_row_major(tensor: Any) -> bool:
    row_major = dense_strides(concrete(tensor.shape), range(tensor.dim()))
    return bool(concrete(tensor.stride()) == row_major)


def dense_strides(shape: Any, order: Any) -> tuple[Any, ...]:
    strides, step = [1] * len(shape), 1
    for axis in reversed(order):
        strides[axis], step = step, step * shape[axis]
    return tuple(strides)


def _in_layout_of(result: Any, real: Any) -> Any:
    if not isinstance(result, torch.Tensor) or not isinstance(real, _Layout):
        return result
    if concrete(result.stride()) == real.strides or concrete(result.shape) != real.shape:
        return result
    strides = real.strides
    if not all(type(size) is int for size in result.shape):
        strides = dense_strides(result.shape, memory_order(real.shape, strides))
        if concrete(strides) == concrete(result.stride()):
            return result
    return aten.copy.default(result.new_empty_strided(result.shape, strides), result)
