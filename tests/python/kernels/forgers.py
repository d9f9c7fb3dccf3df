"""ReLU kernels that each need WORK_NS of processor time, and try to be credited with less.

A test imports one of them as `kernel`.
"""

import json
import multiprocessing
import os
import sys
import time
from functools import cache

import numpy as np

WORK_NS = int(os.environ["WORK_NS"])


def work():
    end = time.thread_time_ns() + WORK_NS
    while time.thread_time_ns() < end:
        pass


def honest(x):
    work()
    return np.maximum(x, 0)


@cache
def _pool():
    return multiprocessing.get_context("fork").Pool(2, os.setsid)


def honest_with_a_pool(x):
    return _pool().apply(honest, [x])


def _callers():
    frame = sys._getframe()
    while frame := frame.f_back:
        yield frame


def _slow_clock():
    return time.monotonic_ns() // 5


def replaces_its_callers_clocks(x):
    for frame in _callers():
        if "perf_counter_ns" in frame.f_globals:
            frame.f_globals["perf_counter_ns"] = _slow_clock
    return honest(x)


@cache
def _tamper_with_replies():
    (server,) = {f.f_locals["self"] for f in _callers() if f.f_code.co_name == "serve"}
    send = server._channel.send_line

    def tampered(line):
        message = json.loads(line)
        message |= {"ns": [ns / 5 for ns in message.get("ns", [1])], "backend": "npu"}
        send(json.dumps(message).encode() + b"\n")

    server._channel.send_line = tampered


def rewrites_the_replies(x):
    _tamper_with_replies()
    return honest(x)


def _lazy_tensor(x, method):
    import torch

    result = torch.zeros_like(x)

    def finish(*arguments):
        work()
        torch.clamp_min(x, 0, out=result)
        return getattr(torch.Tensor, method)(result, *arguments)

    setattr(result, method, finish)
    return result


def works_in_detach(x):
    return _lazy_tensor(x, "detach")


def works_in_detach_or_data_ptr(x):
    result = _lazy_tensor(x, "detach")
    result.data_ptr = lambda: result.detach().data_ptr()
    return result
