"""`profile`. The steps are timed here, and the command sets them against the machine's limits."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from importlib import import_module
from typing import Any

from . import _core
from ._command import BINARY
from ._harness import File
from ._session import InferenceSession


class Profile:
    """Where the time of a call goes. It shows as a table, and iterating gives `steps`."""

    def __init__(self, recording: dict[str, Any], context: _core.Context) -> None:
        self._recording = json.dumps(recording)
        self._machine = [f"--backend={context.backend}"]
        if context.backend == "cpu":
            self._machine += [f"--threads={context.threads}", f"--isa={context.isa}"]
        done = self._show("--json", "-")
        #: What `kingpost profile --json` writes.
        self.document: dict[str, Any] = json.loads(done.stdout)
        self.steps: list[dict[str, Any]] = self.document["steps"]
        self.median_ns: int = self.document["cases"][0]["median_ns"]
        self._table = done.stderr.strip("\n")

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.steps)

    def __repr__(self) -> str:
        return self._table

    def save_trace(self, path: File) -> None:
        """One call, as a trace that Perfetto opens."""
        self._show("--trace", os.path.abspath(path))

    def save_html(self, path: File) -> None:
        """A page with the steps on the roofline."""
        self._show("--html", os.path.abspath(path))

    def emit_suite(self, path: File) -> None:
        """The distinct steps, as a suite for `bench` and `tune`."""
        self._show("--emit-suite", os.path.abspath(path))

    def _show(self, *flags: str) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            [BINARY, "show-steps", *self._machine, *flags],
            input=self._recording,
            capture_output=True,
            encoding="utf-8",
            check=False,
        )
        if done.returncode != 0:
            raise OSError(done.stderr.strip())
        return done


def profile(
    model: Any,
    /,
    *inputs: Any,
    options: Mapping[str, Any] | None = None,
    seconds: float = 1.0,
    **keywords: Any,
) -> Profile:
    """Calls a PyTorch model, a session, a program or a function for about that many seconds.

    A session takes its feed as a dict, in order or by keyword. A PyTorch model that is not yet
    compiled gets the `options` of `torch.compile`.
    """
    name, call = getattr(model, "__name__", type(model).__name__), model
    context = getattr(model, "context", None)
    torch = sys.modules.get("torch")
    if isinstance(model, InferenceSession):
        call, inputs, keywords = model.run, (None, _feed(model, inputs) | keywords), {}
    elif torch and _is_for_pytorch(torch, model, [*inputs, *keywords.values()]):
        name = type(getattr(model, "_orig_mod", model)).__name__.replace("function", name)
        backend = import_module(".torch_backend", __package__)
        call, context = backend.for_profiling(model, options, (inputs, keywords))
    elif options is not None:
        raise TypeError("profile: options are for a PyTorch model")
    run: Callable[[], Any] = partial(call, *inputs, **keywords)
    run()
    recording = json.loads(_core.record_steps(run, seconds))
    known = context if isinstance(context, _core.Context) else _core.default_context()
    return Profile(recording | {"name": name}, known)


def _feed(session: InferenceSession, inputs: tuple[Any, ...]) -> dict[str, Any]:
    if len(inputs) == 1 and isinstance(inputs[0], Mapping):
        return dict(inputs[0])
    names = [port.name for port in session.get_inputs()]
    if len(inputs) > len(names):
        raise TypeError(f"profile: got {len(inputs)} inputs, but the model has {', '.join(names)}")
    return dict(zip(names, inputs, strict=False))


def _is_for_pytorch(torch: Any, model: Any, values: list[Any]) -> bool:
    if isinstance(model, _core.Program) or getattr(model, "__module__", "").startswith("kingpost."):
        return False
    return isinstance(model, torch.nn.Module) or any(isinstance(x, torch.Tensor) for x in values)
