"""MXFP4 in PyTorch."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch

from kingpost_worker.peers import mxfp4

_STEPS = [float(step) for step in mxfp4.STEPS]
# A byte's two values as one integer, so that one look-up fetches both.
_PAIRS = {
    dtype: torch.from_numpy(mxfp4.PAIRS).to(dtype).view(whole).flatten()
    for dtype, whole in ((torch.float32, torch.int64), (torch.bfloat16, torch.int32))
}
_SCALES = torch.from_numpy(mxfp4.SCALES)


def place_tables(device: Any) -> None:
    """Moves the tables to where the operands will be, before anything is timed."""
    global _SCALES
    _SCALES = _SCALES.to(device)
    _PAIRS.update({dtype: table.to(device) for dtype, table in _PAIRS.items()})


def quantize(x: Any) -> tuple[Any, Any]:
    blocks = x.float().unflatten(-1, (x.shape[-1] // mxfp4.BLOCK, mxfp4.BLOCK))
    magnitudes = blocks.abs()
    exponents = magnitudes.amax(-1, keepdim=True).view(torch.int32) >> 23 & 255
    finite = exponents != mxfp4.NAN_SCALE
    scales = torch.where(finite, (exponents - 2).clamp_min(0), mxfp4.NAN_SCALE)
    magnitudes /= _SCALES[scales]
    codes = blocks.signbit().to(torch.uint8) << 3
    for step in _STEPS:
        codes += magnitudes > step
    codes = (codes * finite).flatten(-2)
    return codes[..., 0::2] | codes[..., 1::2] << 4, scales.squeeze(-1).to(torch.uint8)


def dequantize(codes: Any, scales: Any, dtype: Any, *, any_order: bool, compiled: bool) -> Any:
    """With `compiled`, the expansion is compiled on its own."""
    blocks = codes.reshape(-1, mxfp4.BLOCK // 2)
    factors = _SCALES.index_select(0, scales.flatten().int())[:, None]
    if compiled or torch.compiler.is_compiling():
        expand = _compiled_arithmetic() if compiled else _by_arithmetic
        values = expand(blocks, factors, dtype, any_order)
    else:
        exact = dtype if dtype in _PAIRS else torch.float32
        table = _PAIRS[exact].expand(len(blocks), -1)
        values = table.gather(1, blocks.long()).view(exact).mul_(factors.to(exact)).to(dtype)
    return values.view(*codes.shape[:-1], 2 * codes.shape[-1])


def _by_arithmetic(blocks: Any, factors: Any, dtype: Any, any_order: bool) -> Any:
    """Compiles to one pass of vector instructions."""

    shifts = 4 * torch.arange(2, dtype=torch.int32, device=blocks.device)
    both = blocks.int()
    codes = (both[:, None, :] >> shifts[:, None] if any_order else both[..., None] >> shifts) & 15
    step = (codes & 7).float()
    magnitude = torch.maximum(torch.maximum(step * 0.5, step - 2), step * 2 - 8)
    return (torch.where(codes > 7, -magnitude, magnitude) * factors[..., None]).to(dtype)


@cache
def _compiled_arithmetic() -> Callable[..., Any]:
    # The heuristic would find a block too short to vectorise.
    options: dict[str, Any] = {"cpp.enable_tiling_heuristics": False}
    compiled: Callable[..., Any] = torch.compile(_by_arithmetic, fullgraph=True, options=options)
    return compiled
