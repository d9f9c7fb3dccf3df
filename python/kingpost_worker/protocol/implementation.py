"""What the protocol's loop asks of a peer or a user's kernel."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, Protocol

from .arrays import Array, to_torch
from .workload import Workload

Binder = Callable[[dict[str, Array], list[Array]], Callable[[], Any]]


class Refusal(Exception):
    """Ends a request with one of the harness's statuses."""

    def __init__(self, status: str, message: str) -> None:
        super().__init__(message)
        self.status = status


def unsupported(message: str) -> Refusal:
    return Refusal("unsupported", message)


def matching_routes(routes: list[str]) -> list[str]:
    """Those that match a glob in KINGPOST_ROUTES, if it is set."""
    globs = (os.environ.get("KINGPOST_ROUTES") or "*").split(",")
    return [route for route in routes if any(fnmatchcase(route, glob) for glob in globs)]


def chosen_routes(routes: list[str]) -> list[str]:
    chosen = matching_routes(routes)
    if not chosen:
        raise unsupported(f"KINGPOST_ROUTES matches none of its routes: {', '.join(routes)}")
    return chosen


@dataclass(frozen=True)
class Case:
    workload: Workload
    parameters: dict[str, Any]
    threads: int
    name: str = ""
    isa: str = ""
    seed: int = 0
    # The KernelBench problem file that defines the case, if one does.
    model_file: str | None = None
    math: str = "exact"
    tuning: str | None = None
    # Where this implementation's calls run: "cpu" or "cuda".
    backend: str = "cpu"
    # The parameters that `tune` was told to sweep.
    swept: Sequence[str] = ()


def problem_numbers(case: Case) -> dict[str, Any]:
    """What `--set` and `--fit` put in place of the numbers at the top of a problem file."""
    flags = ("other_gains", "overwrites_inputs")
    return {name: value for name, value in case.parameters.items() if name not in flags}


@dataclass(frozen=True)
class Tensors:
    """The inputs that are not constants, and the outputs, in the worker's own copy of a frame."""

    inputs: dict[str, Array]
    outputs: list[Array]
    # Gets a constant from the harness. Its memory is freed with the array.
    fetch: Callable[[str], Array]
    # Any of those arrays as PyTorch's calls take it, given its dtype, and the device that it is on.
    as_torch: Callable[[Array, str], Any] = to_torch
    device: Any = "cpu"


def _nothing() -> None:
    pass


@dataclass(frozen=True)
class Generation:
    """What a call on a Llama case offers besides."""

    route: str
    # Of the weights, the activations and the cache.
    types: dict[str, str]
    # Does the part of the last call that followed its prompt, again.
    decode: Callable[[], None]
    # The time that prompts have taken since this was last called.
    take_prefill_ns: Callable[[], int]


@dataclass(frozen=True)
class Call:
    """One route, ready to be called. Only `run` is timed."""

    # It takes no arguments, so that the loop adds as little as it can.
    run: Callable[[], Any]
    # Finds the outputs in what `run` returned. One of bf16 may be given in float32.
    results: Callable[[Any], list[Array]]
    # The same as `run`, on the inputs and outputs of another frame. It must do what `before` does.
    bind: Binder | None = None
    # Whether `run` always leaves its results in the frame.
    fills_outputs: bool = False
    # Whether it gives each result of bf16 in float32.
    widens: bool = False
    # The rest is for someone else's kernel. The memory that it was given:
    inputs: Sequence[Array] = ()
    # Hooks for before a call, after its outputs are taken, and after the case.
    before: Callable[[], None] = _nothing
    after: Callable[[], None] = _nothing
    finish: Callable[[], None] = _nothing
    # For a PyTorch model: how long its calls have spent in kingpost's kernels, in nanoseconds.
    kingpost_ns: Callable[[], int] | None = None
    # For a solution to one: whether it only calls PyTorch, if that can be told. It makes calls.
    only_pytorch: Callable[[], bool | None] | None = None
    # Makes calls for so many seconds, and gives the fields of the reply to `profile`.
    profile: Callable[[float], dict[str, Any]] | None = None
    generation: Generation | None = None
    # And what the reply `ready` says of its kernels.
    preparation: dict[str, bool | str] = field(default_factory=dict)


class Implementation(Protocol):
    """One that sets `uses_torch` must get its tensors from `as_torch`, and may then use a GPU."""

    def routes(self, case: Case) -> list[str]:
        """The ways in which it could run the case. It may raise `unsupported`."""
        ...

    def prepare(self, case: Case, route: str, tensors: Tensors) -> Call: ...
