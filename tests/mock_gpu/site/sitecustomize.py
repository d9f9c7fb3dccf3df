"""Gives a worker's PyTorch a stand-in for torch.cuda, whose memory is the processor's.

The current stream runs work at once. Work in `torch.cuda.side_stream` runs at the next
`synchronize`, and that in `torch.cuda.during_flush` whenever the cache is flushed.
"""

import os
import sys
import time
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace


class Event:
    def __init__(self, *, enable_timing):
        assert enable_timing

    def record(self, stream):
        self.reached = time.perf_counter()

    def elapsed_time(self, later):
        return 1e3 * (later.reached - self.reached)


class Cuda(SimpleNamespace):
    """What the worker sees. PyTorch's own modules must go on finding no GPU."""

    def __getattr__(self, name):
        return getattr(self.real, name)

    def is_available(self):
        return sys._getframe(1).f_globals["__name__"].startswith("kingpost_worker")

    def synchronize(self):
        while self.side_stream:
            self.side_stream.pop(0)()


def install():
    import torch
    from torch.utils._python_dispatch import TorchDispatchMode
    from torch.utils._pytree import tree_leaves

    class Graph(TorchDispatchMode):
        """Replays calls on the tensors that they had, as a CUDA graph does."""

        def __init__(self):
            super().__init__()
            self.calls = []

        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            self.calls.append((function, args, kwargs or {}, result))
            return result

        def replay(self):
            for function, args, kwargs, result in self.calls:
                again = function(*args, **kwargs)
                for old, new in zip(tree_leaves(result), tree_leaves(again), strict=True):
                    if old.data_ptr() != new.data_ptr():
                        old.copy_(new)

    @contextmanager
    def capture(graph, stream):
        with graph:
            yield

    def flush(block):
        for work in torch.cuda.during_flush:
            work()

    stream = SimpleNamespace(device=torch.device("cpu"), wait_stream=lambda other: None)
    torch.cuda = Cuda(
        real=torch.cuda,
        side_stream=[],
        during_flush=[],
        device_count=lambda: 2,
        set_device=lambda index: None,
        get_device_name=lambda index: f"Mock GPU {index}",
        current_stream=lambda: stream,
        set_stream=lambda stream: None,
        Stream=lambda: stream,
        stream=lambda stream: nullcontext(),
        Event=Event,
        CUDAGraph=Graph,
        graph=capture,
    )
    zero = torch.Tensor.zero_
    torch.Tensor.zero_ = lambda self: flush(self) if self.nbytes == 256 << 20 else zero(self)


if {"peer", "kernel", "model"} & set(sys.orig_argv):
    install()
if "model" in sys.orig_argv and (extension := os.environ.get("EMULATED_EXTENSION")):
    import emulated

    emulated.install(extension)
