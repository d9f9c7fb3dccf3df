"""Frozen parameters as constants. Each is packed once, however many subgraphs use it."""

import threading
import weakref
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

import kingpost

# Held while anything is compiled or packed. A finaliser may ask for it again on the same thread.
lock = threading.RLock()


class Weight:
    """One state of a parameter."""

    def __init__(self, parameter: Any) -> None:
        # This keeps the memory, so that no later tensor can have the same address.
        self._tensor = parameter.detach()
        self._version = parameter._version
        self._address = parameter.data_ptr()
        self.constant = kingpost.Constant(self._tensor.cpu())
        self.is_expired = False
        # What to call when the parameter changes or dies, by who asked.
        self.listeners: weakref.WeakKeyDictionary[Any, Callable[[], None]] = (
            weakref.WeakKeyDictionary()
        )
        myself = weakref.ref(self)
        self._parameter = weakref.ref(parameter, lambda _: _expire(myself()))

    def is_current(self, parameter: Any) -> bool:
        return bool(parameter._version == self._version and parameter.data_ptr() == self._address)

    def stands_for(self, parameter: Any) -> bool:
        def layout(tensor: Any) -> Any:
            return tensor.shape, tensor.stride(), tensor.dtype

        is_same = self._parameter() is parameter and layout(parameter) == layout(self._tensor)
        return is_same and not self.is_expired and self.is_current(parameter)


_weights: weakref.WeakValueDictionary[int, Weight] = weakref.WeakValueDictionary()


def _expire(weight: Weight | None) -> None:
    if weight is None:
        return
    weight.is_expired = True
    for listener in list(weight.listeners.values()):
        listener()


@cache
def _watch_optimisers() -> None:
    """A fused optimiser changes parameters, but not their versions."""

    def after_step(optimiser: Any, *_: Any) -> None:
        for group in optimiser.param_groups if _weights else ():
            for parameter in group["params"]:
                _expire(_weights.get(id(parameter)))

    register_optimizer_step_post_hook(torch.compiler.disable(after_step))


def weight_for(parameter: Any) -> Weight:
    with lock:
        weight = _weights.get(id(parameter))
        if weight is None or not weight.stands_for(parameter):
            _expire(weight)
            _watch_optimisers()
            weight = _weights[id(parameter)] = Weight(parameter)
        return weight


def refresh() -> None:
    """Makes every model that was compiled with freezing pack its weights again at its next call.

    Call it after writing to a weight in a way that PyTorch does not count: through `.data`, or
    through a NumPy array that shares its memory.
    """
    with lock:
        for weight in list(_weights.values()):
            _expire(weight)
