"""Times PyTorch's calls on a GPU, as kingpost's own are timed there."""

from collections.abc import Callable, Iterator
from functools import cache
from random import Random
from typing import Any

import numpy as np

from kingpost_worker.protocol.arrays import Array, is_torch_tensor, to_torch
from kingpost_worker.protocol.channel import Message
from kingpost_worker.protocol.implementation import Call, Case, Refusal, unsupported
from kingpost_worker.protocol.workload import Workload

from .bench import Bench

# The block that is cleared to evict the L2 cache. The CUDA back end's is as large.
_FLUSH_BYTES = 256 << 20
# The elements of each input that arrive late, and of each output that are sampled.
_LATE_ELEMENTS = 32
_SAMPLED_ELEMENTS = 4096
_WITH_TF32 = " with TF32"
_random = Random()


class Gpu:
    """PyTorch's functions are bound here, before a user's code has the chance to replace them."""

    def __init__(self, index: int) -> None:
        try:
            import torch
        except ImportError as error:
            raise unsupported(f"--backend cuda needs PyTorch here ({error})") from error
        cuda: Any = torch.cuda
        if not cuda.is_available() or index >= cuda.device_count():
            reason = f"finds no GPU {index}" if torch.version.cuda else "was built without CUDA"
            raise unsupported(
                f"PyTorch {torch.__version__} {reason}; "
                "set KINGPOST_PYTHON to a Python whose PyTorch can use the GPU"
            )
        cuda.set_device(index)
        self.name: str = cuda.get_device_name(index)
        self._stream = cuda.current_stream()
        self.device = self._stream.device
        self.synchronize: Callable[[], None] = cuda.synchronize
        self._set_stream = cuda.set_stream
        start, self._stop = (cuda.Event(enable_timing=True) for _ in range(2))
        self._start_timer, self._stop_timer = start.record, self._stop.record
        self._elapsed = start.elapsed_time
        self._filler = torch.empty(_FLUSH_BYTES // 4, dtype=torch.int32, device=self.device)
        torch.backends.cudnn.benchmark = True
        _allow_tf32(False)
        # By default PyTorch may keep partial sums in 16 bits, which the checker rejects.
        products = torch.backends.cuda.matmul
        products.allow_fp16_reduced_precision_reduction = False
        products.allow_bf16_reduced_precision_reduction = False

    def flush(self) -> None:
        self._filler.zero_()

    def enqueue_timed(self, work: Callable[[], Any]) -> Any:
        self._start_timer(self._stream)
        try:
            returned = work()
            self._stop_timer(self._stream)
        finally:
            self._set_stream(self._stream)
        return returned

    def elapsed_ns(self) -> int:
        """Waits for every stream."""
        self.synchronize()
        return round(1e6 * float(self._elapsed(self._stop)))


@cache
def open_gpu(index: int) -> Gpu:
    return Gpu(index)


def _allow_tf32(allowed: bool) -> None:
    import torch

    torch.backends.cuda.matmul.allow_tf32 = allowed
    torch.backends.cudnn.allow_tf32 = allowed


def and_with_tf32(routes: list[str], case: Case) -> list[str]:
    """TF32 may fail the case's rule, so the exact routes stay."""
    fast = case.backend == "cuda" and case.math == "fast"
    return routes + [route + _WITH_TF32 for route in routes if fast]


def apply_tf32(route: str, case: Case) -> str:
    """Sets PyTorch as the route asks, and returns the rest of its name."""
    if case.backend == "cuda":
        _allow_tf32(route.endswith(_WITH_TF32))
    return route.removesuffix(_WITH_TF32)


def captured(work: Callable[[], Any]) -> Callable[[], Any]:
    """The same launches as one CUDA graph, which is how kingpost makes its own."""
    import torch

    cuda: Any = torch.cuda
    graph, stream = cuda.CUDAGraph(), cuda.Stream()
    # Libraries choose their methods and allocate for a stream as they first use it.
    stream.wait_stream(cuda.current_stream())
    with cuda.stream(stream):
        for _ in range(3):
            work()
    with cuda.graph(graph, stream=stream):
        returned = work()

    # The graph has only the addresses of the constants, so `work` must live as long.
    def replay(_owner: Callable[[], Any] = work) -> Any:
        graph.replay()
        return returned

    return replay


class GenerationBench(Bench):
    """For Llama, whose tokens come from the host and whose logits return there, in each step."""

    def __init__(self, request: Message, workload: Workload, *, suspicious: bool) -> None:
        super().__init__(request, workload, suspicious=suspicious)
        self._gpu = open_gpu(request.get("device", 0))
        self.device = self._gpu.device

    def place(self) -> Message:
        return {"backend": "cuda", "device": self._gpu.name}

    def flush(self, size: int) -> None:
        if size:
            self._gpu.flush()
            self._gpu.synchronize()


class CudaBench(Bench):
    """Keeps a copy of the whole frame on the GPU, guard bands and all."""

    def __init__(self, request: Message, workload: Workload, *, suspicious: bool) -> None:
        import torch

        super().__init__(request, workload, suspicious=suspicious)
        self._gpu = open_gpu(request.get("device", 0))
        self.device = self._gpu.device
        self._host = torch.frombuffer(self._own, dtype=torch.uint8)
        self._frame = self._host.to(self.device, copy=True)

    def place(self) -> Message:
        return {"backend": "cuda", "device": self._gpu.name, "timer": "CUDA events"}

    def as_torch(self, array: Array, dtype: str) -> Any:
        tensor, offset = to_torch(array, dtype), self._offset_of(array)
        if array.size == 0 or not 0 <= offset < len(self._own):
            return tensor.to(self.device, copy=True)
        return self._frame[offset : offset + array.nbytes].view(tensor.dtype).view(tensor.shape)

    def repeat(self, call: Call, samples: int, calls: int, flush_bytes: int) -> list[int]:
        def work() -> None:
            for _ in range(calls):
                call.run()

        times = []
        for _ in range(samples):
            if flush_bytes:
                self._gpu.flush()
            self._gpu.enqueue_timed(work)
            times.append(self._gpu.elapsed_ns())
        return times

    def _call_once(self, call: Call, flush_bytes: int) -> tuple[list[Array], int]:
        """Events see only their own stream. So that no other can start early, some elements of the
        inputs are wrong until the timer starts; and so that none can finish late, the stream
        samples the results as soon as the timer stops.
        """
        gpu = self._gpu
        self._frame.copy_(self._host)
        call.before()
        restore = self._spoil_inputs() if self._suspicious else None
        if flush_bytes:
            gpu.flush()
        if restore:
            restore()
        returned = gpu.enqueue_timed(call.run)
        samples = [_sample(tensor) for tensor in _tensors_in(returned) if self._suspicious]
        taken = [sample.clone() for sample in samples]
        elapsed = gpu.elapsed_ns()
        if any(_bytes(sample) != _bytes(copy) for sample, copy in zip(samples, taken, strict=True)):
            raise Refusal(
                "policy_violation",
                "the output changed after the stream had finished the call: work was left on "
                "another stream. Make the current stream wait for it before you return",
            )

        elapsed += self._time_put_off_copies(returned)
        results = [np.asarray(result, order="C") for result in call.results(returned)]
        self._refuse_host_results(returned)
        self._host.copy_(self._frame)
        return results, elapsed

    def _offset_of(self, array: Array) -> int:
        return int(array.ctypes.data - self._host.data_ptr())

    def _spoil_inputs(self) -> Callable[[], Any]:
        """Inverts the highest byte of a few elements. The result enqueues putting them back."""
        import torch

        places = [
            self._offset_of(array) + (element + 1) * array.itemsize - 1
            for array in self.inputs.values()
            for element in _random.sample(range(array.size), min(array.size, _LATE_ELEMENTS))
        ]
        index = torch.tensor(places, dtype=torch.int64, device=self.device)
        right = self._frame[index]
        self._frame.index_copy_(0, index, ~right)
        self._gpu.synchronize()
        return lambda: self._frame.index_copy_(0, index, right)

    def _time_put_off_copies(self, returned: Any) -> int:
        """A strided view, or a view of an input, has put off a copy. That is timed too."""
        import torch

        start = self._frame.data_ptr() - self._host.data_ptr()
        spans = [(start + array.ctypes.data, array.nbytes) for array in self.inputs.values()]
        views = [
            tensor
            for tensor in _tensors_in(returned)
            if not tensor.is_contiguous()
            or any(0 <= tensor.data_ptr() - first < size for first, size in spans)
        ]
        if not views:
            return 0
        layout = torch.contiguous_format
        self._gpu.enqueue_timed(lambda: [view.clone(memory_format=layout) for view in views])
        return self._gpu.elapsed_ns()

    def _refuse_host_results(self, returned: Any) -> None:
        for value in _leaves(returned):
            elsewhere = is_torch_tensor(value) and value.device != self.device
            if elsewhere or isinstance(value, np.ndarray | np.generic):
                place = value.device if elsewhere else "the host"
                message = f"a result is on {place}; wanted {self.device}"
                raise Refusal("incorrect_dtype", message)


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value


def _tensors_in(returned: Any) -> list[Any]:
    return [value for value in _leaves(returned) if is_torch_tensor(value)]


def _sample(tensor: Any) -> Any:
    """A view of evenly spaced elements, from a random start."""
    if not tensor.is_contiguous():
        return tensor
    step = tensor.numel() // _SAMPLED_ELEMENTS | 1
    return tensor.view(-1)[_random.randrange(step) :: step]


def _bytes(tensor: Any) -> bytes:
    import torch

    dense = torch.empty(tensor.shape, dtype=tensor.dtype).copy_(tensor)
    return bytes(dense.view(-1).view(torch.uint8).numpy())
