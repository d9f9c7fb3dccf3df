"""Makes the calls of a window, on the shared frames where they lie. The harness times them.

All that is done here between two calls counts as their time. So a result is not copied: the harness
is told its address, which for an ordinary array or tensor takes well under a microsecond to find.
"""

import sys
from collections.abc import Callable
from ctypes import addressof, c_char
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from kingpost_worker.protocol.arrays import LONG_NAMES, STORAGE, Array, round_to_bf16
from kingpost_worker.protocol.implementation import Call, unsupported
from kingpost_worker.protocol.workload import TensorType, Workload

from .bench import Bench, populate

# The address of a result that is in its frame.
_IN_FRAME = 0


@dataclass(frozen=True)
class _Frame:
    run: Callable[[], Any]
    outputs: list[Array]
    addresses: list[int]


class Windows:
    def __init__(self, call: Call, bench: Bench, workload: Workload) -> None:
        self._call = call
        self._bench = bench
        self._types = [workload.types[name] for name in workload.outputs]
        self._locators = [_locator(tensor, widened=call.widens) for tensor in self._types]
        start = np.frombuffer(bench.shared, np.uint8).ctypes.data
        self._shared = range(start, start + len(bench.shared))
        self._frames: list[_Frame] = []
        # The last window's results, which the harness reads after the reply.
        self._kept: list[Any] = []
        widened = b"true" if call.widens else b"false"
        self._reply = b'{"type": "called", "widened": ' + widened + b', "results": %a}\n'

    def ready(self, frames: int, *, by_address: bool) -> Callable[[], bytes]:
        """Returns what makes the calls and gives the reply."""
        if self._call.bind is None:
            raise unsupported("this implementation can only time its calls itself")
        self._kept.clear()
        size = self._bench.frame_bytes
        for start in range(len(self._frames) * size, frames * size, size):
            memory = self._bench.shared[start : start + size]
            populate(memory)
            inputs, outputs = self._bench.tensors_in(memory)
            addresses = [output.ctypes.data for output in outputs]
            self._frames.append(_Frame(self._call.bind(inputs, outputs), outputs, addresses))
        calls = self._call_and_locate if by_address else self._call_and_copy
        return partial(
            self._call_only if self._call.fills_outputs else calls, self._frames[:frames]
        )

    def _call_only(self, frames: list[_Frame]) -> bytes:
        for frame in frames:
            frame.run()
        return b'{"type": "called"}\n'

    def _call_and_copy(self, frames: list[_Frame]) -> bytes:
        for frame in frames:
            results = self._call.results(frame.run())
            for output, result in zip(frame.outputs, results, strict=True):
                _copy(result, output)
        return b'{"type": "called"}\n'

    def _call_and_locate(self, frames: list[_Frame]) -> bytes:
        addresses: list[int] = []
        keep, shared = self._kept.append, self._shared
        low, high = shared.start, shared.stop
        locate = self._locators[0] if len(self._locators) == 1 else lambda _: None
        for frame in frames:
            returned = frame.run()
            if type(returned) is list and len(returned) == 1:
                address = locate(returned[0])
            else:
                address = locate(returned)
            if address == frame.addresses[0]:
                addresses.append(_IN_FRAME)
            elif address is None or low <= address < high:
                addresses += self._locate_all(returned, frame)
            else:
                keep(returned[0] if type(returned) is list else returned)
                addresses.append(address)
        return self._reply % (addresses,)

    def _locate_all(self, returned: Any, frame: _Frame) -> list[int]:
        """A strided view, or a view of an input, has put off a copy. That is made now."""
        if type(returned) in (tuple, list) and len(returned) == len(self._locators):
            found = [locate(value) for locate, value in zip(self._locators, returned, strict=True)]
            if all(address is not None and address not in self._shared for address in found):
                self._kept += returned
                return [address or _IN_FRAME for address in found]
        addresses = []
        results = self._call.results(returned)
        for result, output, tensor in zip(results, frame.outputs, self._types, strict=True):
            address = result.ctypes.data
            as_announced = result.dtype == _numpy_type(tensor, widened=self._call.widens)
            if as_announced and result.flags.c_contiguous and address not in self._shared:
                self._kept.append(result)
                addresses.append(address)
                continue
            if address != output.ctypes.data or result.strides != output.strides:
                _copy(result, output)
            addresses.append(_IN_FRAME)
        return addresses


def _copy(result: Array, output: Array) -> None:
    output[...] = result if result.dtype == output.dtype else round_to_bf16(result)


def _numpy_type(tensor: TensorType, *, widened: bool) -> Any:
    return np.dtype("float32" if widened and tensor.dtype == "bf16" else STORAGE[tensor.dtype])


def _locator(tensor: TensorType, *, widened: bool) -> Callable[[Any], int | None]:
    """Gives the address of a dense array or tensor of this type, and None for anything else."""
    shape, array_type = tensor.shape, _numpy_type(tensor, widened=widened)
    ndarray, first_byte = np.ndarray, c_char.from_buffer
    torch = None if widened and tensor.dtype == "bf16" else sys.modules.get("torch")
    torch_class: Any = torch and torch.Tensor
    torch_type = torch and getattr(torch, LONG_NAMES[tensor.dtype])

    def locate(value: Any) -> int | None:
        kind = type(value)
        if kind is ndarray and value.dtype is array_type and value.shape == shape:
            try:
                return addressof(first_byte(value))
            except (TypeError, ValueError):  # It is strided, read-only or empty.
                return None
        if kind is torch_class and value.dtype is torch_type and value.shape == shape:
            return int(value.data_ptr()) if value.is_cpu and value.is_contiguous() else None
        return None

    return locate
