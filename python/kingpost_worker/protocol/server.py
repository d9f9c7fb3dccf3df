"""The worker's side of docs/worker-protocol.md."""

import ctypes
import gc
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from time import perf_counter_ns

from kingpost_worker.timing.bench import Bench
from kingpost_worker.timing.cuda import CudaBench, GenerationBench, open_gpu
from kingpost_worker.timing.windows import Windows
from kingpost_worker.user_code.loading import refusal_for

from .arrays import Array, view
from .channel import Channel, Message
from .implementation import Call, Case, Implementation, Refusal, Tensors, chosen_routes, unsupported
from .workload import Workload

_PROTOCOL = 1


class Server:
    def __init__(
        self, load: Callable[[str], Implementation], *, version: str, is_peer: bool
    ) -> None:
        """`load` is called at the first case, with the name of the instruction set."""
        self._load = load
        self._version = version
        self._is_peer = is_peer
        self._is_forked = gc.get_freeze_count() > 0
        self._channel = Channel()
        self._implementation: Implementation | None = None
        self._job: tuple[Case, Bench] | None = None
        self._call: Call | None = None
        self._windows: Windows | None = None
        self._timed_ns = 0
        # A case that stays when it is released, and the route that is prepared, with their replies.
        self._kept: tuple[Message, Message] | None = None
        self._ready: tuple[str, Message] | None = None

    def serve(self) -> None:
        handlers = {
            "hello": self._hello,
            "case": self._case,
            "prepare": self._prepare,
            "run": self._time,
            "repeat": self._time,
            "decode": self._decode,
            "profile": self._profile,
            "release": self._release,
        }
        while request := self._channel.receive():
            try:
                if request["type"] == "window":
                    self._window(request)
                    continue
                reply = handlers[request["type"]](request)
            except BaseException as error:  # A user's code may raise anything, or call exit().
                refusal = refusal_for(error, with_traceback=not self._is_peer)
                reply = {"type": "error", "status": refusal.status, "message": str(refusal)}
            self._channel.send(reply)

    def _hello(self, request: Message) -> Message:
        if _PROTOCOL not in request["protocols"]:
            raise Refusal("runtime_error", f"this worker speaks only protocol {_PROTOCOL}")
        return {
            "type": "hello",
            "protocol": _PROTOCOL,
            "version": self._version,
            "timer": "steady clock",
            "windows": True,
        }

    def _case(self, request: Message) -> Message:
        # The memory only grows, and what is mapped already is enough for the same case.
        identity = {name: value for name, value in request.items() if name != "memory_bytes"}
        if self._kept and self._kept[0] == identity:
            return self._kept[1]
        self._drop_call()
        reply = self._open(request)
        self._kept = (identity, reply) if request.get("stays") else None
        return reply

    def _open(self, request: Message) -> Message:
        if request["backend"] == "cuda" and not self._is_peer:
            with suppress(Refusal):  # It may not be needed, but it must precede the user's code.
                open_gpu(request.get("device", 0))
        if self._implementation is None:
            self._implementation = self._load(request["isa"])
        on_gpu = self._uses_gpu(request)
        case = Case(
            Workload.from_json(request["workload"]),
            request["parameters"],
            request["threads"],
            request["name"],
            request["isa"],
            request["seed"],
            request.get("model_file"),
            math=request.get("math", "exact"),
            tuning=request.get("tuning") or None,
            backend="cuda" if on_gpu else "cpu",
            swept=request.get("swept", ()),
        )
        routes = self._implementation.routes(case)
        kind = Bench if not on_gpu else GenerationBench if case.workload.llama else CudaBench
        self._job = case, kind(request, case.workload, suspicious=not self._is_peer)
        return {"type": "routes", "routes": chosen_routes(routes)} if routes else {"type": "routes"}

    def _uses_gpu(self, request: Message) -> bool:
        """A peer runs on the chosen device or not at all. A user's NumPy stays on the host."""
        backend = request["backend"]
        if backend == "cuda" and getattr(self._implementation, "uses_torch", False):
            open_gpu(request.get("device", 0))
            return True
        if backend != "cpu" and self._is_peer:
            raise unsupported(f"this peer cannot run on the back end {backend}")
        return False

    def _prepare(self, request: Message) -> Message:
        assert self._implementation and self._job
        case, bench = self._job
        if self._kept and self._ready and self._ready[0] == request["route"]:
            return self._ready[1]
        self._drop_call()

        def fetch(name: str) -> Array:
            tensor = case.workload.types[name]
            memory, offset = bench.memory_between_bands(tensor.bytes), 0
            while offset < tensor.bytes:
                index = case.workload.inputs.index(name)
                self._channel.send({"type": "fetch", "input": index, "offset": offset})
                size = (self._channel.receive() or {})["bytes"]
                memory[offset : offset + size] = bench.shared[:size]
                offset += size
            return view(memory, 0, tensor)

        tensors = Tensors(bench.inputs, bench.outputs, fetch, bench.as_torch, bench.device)
        self._call = self._implementation.prepare(case, request["route"], tensors)
        self._windows = Windows(self._call, bench, case.workload)
        self._timed_ns = 0
        # A full collection, in the middle of a sample, would then have little to look at.
        gc.freeze()
        reply: Message = {"type": "ready", **self._call.preparation, **bench.place()}
        if generation := self._call.generation:
            reply |= {"route": generation.route, "types": generation.types}
        self._ready = request["route"], reply
        return reply

    def _time(self, request: Message) -> Message:
        assert self._job and self._call
        bench, flush_bytes = self._job[1], request["flush_bytes"]
        if request["type"] == "run":
            times = bench.run(self._call, request["frames"], flush_bytes)
        else:
            times = bench.repeat(self._call, request["samples"], request["calls"], flush_bytes)
        self._timed_ns += sum(times)
        reply: Message = {"type": "times", "ns": times}
        if self._call.generation:
            reply["prefill_ns"] = self._call.generation.take_prefill_ns()
        return reply

    def _window(self, request: Message) -> None:
        """The harness times all from its empty line to the reply."""
        calls: Callable[[], bytes] = lambda: b'{"type": "called"}\n'  # noqa: E731
        if request["frames"]:
            assert self._windows
            calls = self._windows.ready(request["frames"], by_address=request["by_address"])
        cores = os.sched_getaffinity(0)
        self._channel.send_and_wait(b'{"type": "waiting"}\n')
        os.sched_setaffinity(0, cores)
        start = perf_counter_ns()
        reply = calls()
        self._timed_ns += perf_counter_ns() - start
        self._channel.send_line(reply)

    def _decode(self, _: Message) -> Message:
        assert self._call and self._call.generation
        start = perf_counter_ns()
        self._call.generation.decode()
        return {"type": "times", "ns": [perf_counter_ns() - start]}

    def _profile(self, request: Message) -> Message:
        assert self._call
        profile = self._call.profile
        return {"type": "profile", **(profile(request["seconds"]) if profile else {})}

    def _release(self, _: Message) -> Message:
        reply: Message = {"type": "released"}
        try:
            if self._call:
                self._call.finish()
            if self._call and self._call.only_pytorch:
                reply["only_pytorch"] = self._call.only_pytorch()
            if self._call and self._call.kingpost_ns and self._timed_ns:
                reply["kingpost_share"] = min(self._call.kingpost_ns() / self._timed_ns, 1)
        finally:
            if not self._kept:
                self._job = None
                self._drop_call()
        return reply

    def _drop_call(self) -> None:
        if self._call is None:
            return
        self._call = self._windows = self._ready = None
        if self._is_forked:
            return  # It serves one candidate, and collecting would copy its parent's pages.
        gc.unfreeze()
        gc.collect()
        if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
            torch.cuda.empty_cache()  # The other workers share the GPU.
        # The heap is told never to shrink by itself, which keeps it warm within a case.
        if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
            trim(0)
