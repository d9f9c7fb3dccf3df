"""Other values for gains and biases that start as 1 and 0, which a kernel could otherwise ignore.

They depend only on the size, so a problem's model and a solution get the same ones, however each
names and orders its parameters.
"""

import math
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

import numpy as np

from kingpost_worker.protocol.arrays import Array


def other_values(neutral: int, shape: tuple[int, ...]) -> Array:
    size = math.prod(shape)
    return neutral + np.random.default_rng([neutral, size]).uniform(-0.5, 0.5, size).reshape(shape)


def is_filled_with(values: Any, neutral: int) -> bool:
    """For an array or a tensor."""
    return math.prod(values.shape) > 1 and bool((values == neutral).all())


def has_unit_gains(model: Any) -> bool:
    return any(is_filled_with(parameter, 1) for parameter in _parameters(model))


def build_with_other_gains(build: Callable[[], Any]) -> Any:
    """PyTorch's norms get theirs as they are made, so a solution may fold them into its weights."""
    from torch import nn

    sizes: set[int] = set()

    def replace(module: Any) -> None:
        sizes.update(p.numel() for p in _parameters(module) if is_filled_with(p, 1))
        for parameter in _parameters(module):
            for neutral in (1, 0):
                if parameter.numel() in sizes and is_filled_with(parameter, neutral):
                    values = other_values(neutral, tuple(parameter.shape))
                    parameter.data.copy_(parameter.new_tensor(values))

    def then_replacing(reset: Callable[[Any], None]) -> Callable[[Any], None]:
        def reset_and_replace(module: Any) -> None:
            reset(module)
            replace(module)

        return reset_and_replace

    with ExitStack() as stack:
        for kind in (nn.LayerNorm, nn.GroupNorm, nn.RMSNorm, nn.modules.batchnorm._NormBase):
            stack.enter_context(
                patch.object(kind, "reset_parameters", then_replacing(kind.reset_parameters))
            )
        model = build()
    replace(model)
    return model


def _parameters(model: Any) -> list[Any]:
    from torch import nn

    parameters = model.parameters() if isinstance(model, nn.Module) else ()
    return [p for p in parameters if not nn.parameter.is_lazy(p) and p.is_floating_point()]
