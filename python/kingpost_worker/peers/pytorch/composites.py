"""Operators that take PyTorch several calls. torch.compile sees through these functions."""

import math
from typing import Any

import torch

# The scan holds about this many states at once, so that a block of steps stays in the L2 cache.
_SCAN_BLOCK_STATES = 1 << 17
# On a GPU each call is a launch, so fewer are better.
_GPU_SCAN_BLOCK_STATES = 1 << 26


def rope(x: Any, cos: Any, sin: Any, axis: int, neighbours: bool) -> Any:
    """`axis` counts from the end."""
    pair_axis = axis if neighbours else axis - 1
    p, q = x.unflatten(axis, (-1, 2) if neighbours else (2, -1)).unbind(pair_axis)
    if torch.compiler.is_compiling():
        pair = (p * cos - q * sin, p * sin + q * cos)
        return torch.stack(pair, pair_axis).flatten(axis - 1, axis)
    out = torch.empty_like(x, memory_format=torch.contiguous_format)
    first, second = out.unflatten(axis, (-1, 2) if neighbours else (2, -1)).unbind(pair_axis)
    torch.mul(p, cos, out=first).addcmul_(q, sin, value=-1)
    torch.mul(p, sin, out=second).addcmul_(q, cos)
    return out


def dequantize_u4(codes: Any, scales: Any, group: int) -> Any:
    values = torch.stack((codes & 15, codes >> 4), -1).view(*scales.shape, group)
    return values.to(scales.dtype).mul_(scales.unsqueeze(-1)).flatten(-2)


def selective_scan(delta: Any, u: Any, a: Any, b: Any, c: Any) -> Any:
    """Puts time first, so that each step is one call on contiguous memory."""
    delta, u, a, b, c = (tensor.t().contiguous() for tensor in (delta, u, a, b, c))
    out = torch.empty_like(u)
    state = torch.zeros_like(a)
    states_at_once = _GPU_SCAN_BLOCK_STATES if a.is_cuda else _SCAN_BLOCK_STATES
    block = max(states_at_once // max(a.numel(), 1), 1)
    for start in range(0, len(u), block):
        steps = slice(start, start + block)
        decays = (delta[steps, None, :] * a).exp_()
        states = (delta[steps] * u[steps])[:, None, :] * b[steps, :, None]
        for decay, new in zip(decays.unbind(), states.unbind(), strict=True):
            state = new.addcmul_(decay, state)
        torch.bmm(c[steps, None, :], states, out=out[steps, None, :])
    return out.t()


def adamw(theta: Any, gradient: Any, m: Any, v: Any, options: dict[str, Any]) -> tuple[Any, ...]:
    lr, beta1, beta2, step = (options[name] for name in ("lr", "beta1", "beta2", "step"))
    # The second bias correction moves out of the root, which saves a pass over memory.
    root = math.sqrt(1 - beta2**step)
    m = torch.lerp(m, gradient, 1 - beta1)
    v = torch.mul(v, beta2).addcmul_(gradient, gradient, value=1 - beta2)
    divisor = v.sqrt().add_(options["eps"] * root)
    theta = torch.mul(theta, 1 - lr * options["weight_decay"])
    return theta.addcdiv_(m, divisor, value=-lr * root / (1 - beta1**step)), m, v
