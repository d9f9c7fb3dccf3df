"""Forks fresh workers from a process that has made its imports and runs no user code.

src/harness/process/fork_server.h is the other half.
"""

import ctypes
import fcntl
import json
import os
import signal
import socket
import tempfile
from collections.abc import Callable
from typing import Any

from .user_code.compilers import place_caches

_CHANNEL = 3
_LIFELINE = 5
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_WATCHED = {signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP}


def serve_forks(serve: Callable[[list[str]], None]) -> None:
    """`serve` is called in each worker, with its arguments."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # So the keepers need no waiting for.
    channel = socket.socket(fileno=_CHANNEL)
    while descriptors := socket.recv_fds(channel, 1, 4)[1]:
        line = b""
        while not line.endswith(b"\n"):
            line += channel.recv(4096) or b"{}\n"
        if (keeper := os.fork()) == 0:
            try:
                channel.detach()
                _become_keeper(json.loads(line), descriptors, serve)
            finally:
                os._exit(1)
        for descriptor in descriptors:
            os.close(descriptor)
        channel.sendall(b"%d\n" % keeper)


def _become_keeper(
    request: dict[str, Any], descriptors: list[int], serve: Callable[[list[str]], None]
) -> None:
    prctl = ctypes.CDLL(None).prctl
    output, *others = moved = [_above_ours(descriptor) for descriptor in descriptors]
    for number, descriptor in enumerate([output, output, *others], 1):
        os.dup2(descriptor, number)
    for descriptor in moved:
        os.close(descriptor)
    os.setpgid(0, 0)
    prctl(_PR_SET_CHILD_SUBREAPER, 1)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_BLOCK, _WATCHED)
    os.mkdir(request["scratch"], 0o700)
    if worker := os.fork():
        os.setpgid(worker, worker)
        kept = {"KINGPOST_KEEP_CHILD": str(worker), "KINGPOST_KEEP_SCRATCH": request["scratch"]}
        os.execve(request["keeper"], [request["keeper"], "worker"], os.environ | kept)

    os.close(_LIFELINE)
    prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _WATCHED)
    os.environ["TMPDIR"] = tempfile.tempdir = request["scratch"]
    place_caches()
    serve(request["arguments"])
    os._exit(0)


def _above_ours(descriptor: int) -> int:
    moved = fcntl.fcntl(descriptor, fcntl.F_DUPFD, _LIFELINE + 1)
    os.close(descriptor)
    return moved
