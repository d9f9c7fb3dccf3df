"""Tensors as NumPy arrays. NumPy has no bf16, so that type is held as its 16 bits."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .workload import TensorType

Array = NDArray[Any]

STORAGE = {
    "f32": "float32",
    "f16": "float16",
    "bf16": "uint16",
    "i64": "int64",
    "i32": "int32",
    "i8": "int8",
    "u8": "uint8",
    "bool": "bool",
}
# As PyTorch spells them, and NumPy too where it has them.
LONG_NAMES = {**STORAGE, "bf16": "bfloat16"}


def view(buffer: Any, offset: int, tensor: TensorType) -> Array:
    if tensor.elements == 0:
        return np.empty(tensor.shape, STORAGE[tensor.dtype])
    flat = np.frombuffer(buffer, STORAGE[tensor.dtype], tensor.elements, offset)
    return flat.reshape(tensor.shape)


def widen_bf16(bits: Array, out: Array | None = None) -> Array:
    out = np.empty(bits.shape, np.float32) if out is None else out
    np.left_shift(bits, 16, out=out.view(np.uint32), dtype=np.uint32)
    return out


def round_to_bf16(values: Array) -> Array:
    """To nearest even, keeping NaN."""
    bits = values.astype(np.float32).reshape(-1).view(np.uint32)
    rounded = ((bits + (0x7FFF + ((bits >> 16) & 1))) >> 16).astype(np.uint16)
    return np.where(np.isnan(values), np.uint16(0x7FC0), rounded.reshape(values.shape))


def fits_int32(integers: Array) -> bool:
    return bool(np.array_equal(integers.astype(np.int32), integers))


def is_torch_tensor(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def to_torch(array: Array, dtype: str) -> Any:
    """Shares the array's memory."""
    import torch

    if dtype == "bf16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def from_torch(tensor: Any) -> Array:
    """Shares the tensor's memory, if that is on the host."""
    import torch

    tensor = tensor.cpu()
    if tensor.dtype == torch.bfloat16:
        return np.asarray(tensor.detach().view(torch.int16).numpy()).view(np.uint16)
    return np.asarray(tensor.detach().numpy())
