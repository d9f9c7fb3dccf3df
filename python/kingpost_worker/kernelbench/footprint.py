"""What one call of a model costs, which can be found on tensors that have only shapes."""

from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

from .problem import tensors_in

_RECURRENT = (torch.lstm, torch.gru, torch.rnn_tanh, torch.rnn_relu)


class Footprint(TorchDispatchMode):  # type: ignore[misc]
    """Counts the flops of products, and finds the largest tensor that is made."""

    def __init__(self) -> None:
        super().__init__()
        self.flops = 0
        self.most_bytes = 0

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        results = op(*args, **(kwargs or {}))
        if formula := flop_registry.get(op.overloadpacket):
            self.flops += formula(*args, **(kwargs or {}), out_val=results)
        if not op.is_view:
            self.most_bytes = max([self.most_bytes, *(x.nbytes for x in tensors_in(results))])
        return results


class OneRecurrentStep(TorchFunctionMode):  # type: ignore[misc]
    """Without data, PyTorch would take seconds to go through the steps of a recurrent layer."""

    def __init__(self, footprint: Footprint) -> None:
        super().__init__()
        self._footprint = footprint

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function not in _RECURRENT or not args[0].is_meta or args[0].dim() != 3:
            return function(*args, **(kwargs or {}))
        x, axis, before = args[0], 1 if args[-1] else 0, self._footprint.flops
        y, *states = function(x.narrow(axis, 0, 1), *args[1:])
        self._footprint.flops += (self._footprint.flops - before) * (x.shape[axis] - 1)
        return y.repeat_interleave(x.shape[axis], axis), *states
