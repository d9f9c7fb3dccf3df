"""Times calls on the worker's own copy of a frame."""

import ctypes
from contextlib import suppress
from functools import cache
from mmap import MADV_HUGEPAGE, MAP_ANONYMOUS, MAP_PRIVATE, MAP_SHARED, PROT_READ, PROT_WRITE, mmap
from random import Random
from time import perf_counter_ns
from typing import Any

import numpy as np

from kingpost_worker.protocol.arrays import Array, round_to_bf16, to_torch, view
from kingpost_worker.protocol.channel import MEMORY_DESCRIPTOR, Message
from kingpost_worker.protocol.implementation import Call, Refusal
from kingpost_worker.protocol.workload import Workload

_SMALL_PAGE = 4096
_HUGE_PAGE = 2 << 20
_MAP_FIXED = 0x10
_BAND = 4096
# An output is captured in this many pieces at most, of at least this many bytes.
_MOST_PIECES = 64
_SMALLEST_PIECE = 4096
_COMPARED_AT_ONCE = 1 << 20
_shuffle = Random().shuffle


def private_memory(size: int) -> memoryview:
    """Zeros on huge pages, which go back to the system with the last view of them."""
    block = mmap(-1, size + _HUGE_PAGE, MAP_PRIVATE | MAP_ANONYMOUS)
    with suppress(OSError):  # The system may have no huge pages.
        block.madvise(MADV_HUGEPAGE)
    start = -np.frombuffer(block, np.uint8).ctypes.data % _HUGE_PAGE
    return memoryview(block)[start : start + size]


def _shared_memory(size: int) -> memoryview:
    """Aligned, so that it can have huge pages."""
    memory = private_memory(size)
    address = ctypes.c_void_p(np.frombuffer(memory, np.uint8).ctypes.data)
    map_over = ctypes.CDLL(None, use_errno=True).mmap
    map_over.restype = ctypes.c_void_p
    access, flags = PROT_READ | PROT_WRITE, MAP_SHARED | _MAP_FIXED
    start = map_over(
        address, ctypes.c_size_t(size), access, flags, MEMORY_DESCRIPTOR, ctypes.c_long(0)
    )
    if start != address.value:
        raise OSError(ctypes.get_errno(), "cannot map the frames")
    return memory


def populate(memory: memoryview) -> None:
    """So that a call has no page faults."""
    np.frombuffer(memory, np.uint8)[::_SMALL_PAGE] |= 0


def bytes_of(array: Array) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def same_bytes(a: memoryview, b: memoryview) -> bool:
    pieces = (slice(at, at + _COMPARED_AT_ONCE) for at in range(0, len(a), _COMPARED_AT_ONCE))
    return all(a[piece].tobytes() == b[piece].tobytes() for piece in pieces)


@cache
def _eviction_block(size: int) -> Array:
    return np.ones(size // 8, np.int64)


class Bench:
    device: Any = "cpu"

    def __init__(self, request: Message, workload: Workload, *, suspicious: bool) -> None:
        """`request` is the protocol's `case`. With `suspicious`, outputs are compared twice."""
        frame, types = request["frame"], workload.types
        self.shared = _shared_memory(request["memory_bytes"])
        self._suspicious = suspicious
        self._in_place = frame.get("in_place", False)
        self.frame_bytes: int = frame["bytes"]
        size = self.frame_bytes
        self._own = self.shared[:size] if self._in_place else private_memory(size)
        # Those on either side of each constant.
        self._bands: list[memoryview] = []
        self._input_places = {
            name: (offset, types[name])
            for name, offset in zip(workload.inputs, frame["inputs"], strict=True)
            if offset is not None
        }
        self._output_places = [
            (offset, types[name])
            for name, offset in zip(workload.outputs, frame["outputs"], strict=True)
        ]
        self.inputs, self.outputs = self.tensors_in(self._own)
        inner = [edge for at, tensor in self._output_places for edge in (at, at + tensor.bytes)]
        edges = sorted([0, *inner, frame["bytes"]])
        self._other_spans = [slice(*pair) for pair in zip(edges[::2], edges[1::2], strict=True)]

    def flush(self, size: int) -> None:
        if size:
            _eviction_block(size).sum()

    def tensors_in(self, frame: memoryview) -> tuple[dict[str, Array], list[Array]]:
        inputs = {name: view(frame, *place) for name, place in self._input_places.items()}
        return inputs, [view(frame, *place) for place in self._output_places]

    def memory_between_bands(self, size: int) -> memoryview:
        """For a user's kernel, the bands follow the frame's. At first they hold NaN."""
        memory = private_memory(size + 2 * _BAND)
        for band in (memory[:_BAND], memory[-_BAND:]):
            band[:] = b"\xff" * _BAND
            if self._suspicious:
                self._bands.append(band)
        return memory[_BAND:-_BAND]

    def place(self) -> Message:
        """What the protocol's `ready` says about where calls run."""
        return {}

    def as_torch(self, array: Array, dtype: str) -> Any:
        return to_torch(array, dtype)

    def run(self, call: Call, frames: int, flush_bytes: int) -> list[int]:
        if self._in_place:
            return [self._run_frame(call, self._own, flush_bytes)]
        size = len(self._own)
        return [
            self._run_frame(call, self.shared[k * size : (k + 1) * size], flush_bytes)
            for k in range(frames)
        ]

    def repeat(self, call: Call, samples: int, calls: int, flush_bytes: int) -> list[int]:
        run, clock, times = call.run, perf_counter_ns, []
        for _ in range(samples):
            self.flush(flush_bytes)
            turns = range(calls)
            start = clock()
            for _ in turns:
                run()
            times.append(clock() - start)
        return times

    def _run_frame(self, call: Call, frame: memoryview, flush_bytes: int) -> int:
        targets = [view(frame, offset, tensor) for offset, tensor in self._output_places]
        if self._in_place:
            populate(self._own)
        else:
            self._own[:] = frame
        for band in self._bands:
            band[:] = frame[:_BAND]
        results, elapsed = self._call_once(call, flush_bytes)
        # NumPy's stand-in for bf16 is captured as it is, and rounded once it has been compared.
        captured = [
            target if target.dtype == result.dtype else np.empty_like(result)
            for target, result in zip(targets, results, strict=True)
        ]
        pairs = [(bytes_of(a), bytes_of(b)) for a, b in zip(captured, results, strict=True)]
        _capture(pairs)
        for span in self._other_spans:
            frame[span] = self._own[span]
        call.after()
        if self._suspicious and not all(same_bytes(*pair) for pair in pairs):
            raise Refusal(
                "policy_violation",
                "the output changed after the kernel returned: work was left on another thread",
            )
        for target, values in zip(targets, captured, strict=True):
            if values is not target:
                target[...] = round_to_bf16(values)
        return elapsed

    def _call_once(self, call: Call, flush_bytes: int) -> tuple[list[Array], int]:
        """The dense results, and the nanoseconds."""
        call.before()
        self.flush(flush_bytes)
        run, clock = call.run, perf_counter_ns
        start = clock()
        returned = run()
        elapsed = clock() - start
        results, copying = self._dense_results(call, returned)
        return results, elapsed + copying

    def _dense_results(self, call: Call, returned: Any) -> tuple[list[Array], int]:
        """A strided view, or a view of an input, has put off a copy. That is timed too."""
        results, copying = [], 0
        for result in call.results(returned):
            borrowed = any(np.may_share_memory(result, array) for array in call.inputs)
            if borrowed or not result.flags.c_contiguous:
                start = perf_counter_ns()
                result = result.copy()
                copying += perf_counter_ns() - start
            results.append(result)
        return results, copying


def _capture(pairs: list[tuple[memoryview, memoryview]]) -> None:
    """In a random order, so that a thread which is still writing cannot keep ahead of the copy."""
    pieces = []
    for target, source in pairs:
        step = max(len(source) // _MOST_PIECES, _SMALLEST_PIECE)
        pieces += [(target, source, slice(at, at + step)) for at in range(0, len(source), step)]
    _shuffle(pieces)
    for target, source, piece in pieces:
        target[piece] = source[piece]
