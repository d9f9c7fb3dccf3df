"""The quantised operators in PyTorch, which has few of them as such."""

from typing import Any

import torch

from .windows import Windows, convolved

_LEAST_GROUP_SIZE = 2.0**-100


def less_zero(x: Any, zero: Any) -> Any:
    return x.float() if zero is None else x.float() - zero


def quantized_linearly(x: Any, scale: Any, zero: Any, dtype: Any) -> Any:
    dtype = zero.dtype if torch.is_tensor(zero) else dtype
    whole = (x.float() / scale).round() + (0 if zero is None else zero)
    return whole.clamp(torch.iinfo(dtype).min, torch.iinfo(dtype).max).to(dtype)


def integer_product(a: Any, b: Any, a_zero: Any, b_zero: Any, dtype: Any) -> Any:
    if a.dtype == b.dtype == torch.int8 and a.ndim == b.ndim == 2 and a_zero is b_zero is None:
        return torch._int_mm(a, b).to(dtype)
    return (less_zero(a, a_zero).double() @ less_zero(b, b_zero).double()).to(dtype)


def integer_convolution(x: Any, w: Any, x_zero: Any, w_zero: Any, dtype: Any, *window: Any) -> Any:
    """In f32, which is exact while the sums stay below 2^24."""
    if torch.is_tensor(w_zero):
        w_zero = w_zero.reshape(-1, *[1] * (w.ndim - 1))
    return convolved(less_zero(x, x_zero), less_zero(w, w_zero), None, *window).round().to(dtype)


def onednn_convolution(w: Any, x_shape: Any, dtype: Any, attributes: dict[str, Any]) -> Any:
    """A function of x, for constant weights in i8 and no zeros. The sums come out as f32."""
    stated = [attributes[name] for name in ("strides", "pads", "dilations", "auto_pad")]
    a = Windows(torch.empty(x_shape, device="meta"), list(w.shape[2:]), *stated)
    window = a.strides, a.begins, a.dilations, attributes["group"]
    ones, zeros = torch.ones(len(w)), torch.zeros(len(w), dtype=torch.int64)
    packed = torch.ops.onednn.qconv_prepack(w.contiguous(), ones, 1.0, 128, *window, list(x_shape))
    convolve = torch.ops.onednn.qconv2d_pointwise
    rest: Any = (packed, ones, zeros, None, *window, 1.0, 0, torch.float32, "none", [], "")
    # It takes only unsigned bytes.
    return lambda x: convolve(x.view(torch.uint8) ^ 128, 1.0, 128, *rest).to(dtype)


def decoded(codes: Any, scales: Any, zeros: Any, bits: int) -> Any:
    if bits == 4:
        codes = torch.stack([codes & 15, codes >> 4], -1).flatten(-2)
    groups = codes.unflatten(-1, (scales.shape[-1], -1))
    centred = less_zero(groups, 2 ** (bits - 1) if zeros is None else zeros[..., None])
    return (centred * scales[..., None]).flatten(-2)


def quantized_product(x: Any, codes: Any, scales: Any, zeros: Any, bits: int, kind: str) -> Any:
    groups = x.float().unflatten(-1, (scales.shape[-1], -1))
    if kind == "int8":
        size = groups.abs().amax(-1, keepdim=True).clamp(min=_LEAST_GROUP_SIZE)
        groups = (groups * (127 / size)).round() * (size / 127)
    w = decoded(codes, scales, zeros, bits)
    return (groups.flatten(-2).to(w.dtype) @ w.T).to(x.dtype)


def from_fp8(codes: Any, name: str, dtype: Any) -> Any:
    suffix = "e4m3fn" if name == "f8e4m3" else name.removeprefix("f8")
    return codes.view(getattr(torch, f"float8_{suffix}")).to(dtype)


HELPERS = (
    *(less_zero, quantized_linearly, integer_product, integer_convolution),
    *(decoded, quantized_product, from_fp8),
)
