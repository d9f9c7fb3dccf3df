"""Runs a KernelBench problem's model: as it is, through Inductor or kingpost, or as a solution."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from kingpost_worker.peers.pytorch.peer import let_compiler_vectorise, reset_inductor
from kingpost_worker.protocol.arrays import Array
from kingpost_worker.protocol.implementation import (
    Call,
    Case,
    Refusal,
    Tensors,
    matching_routes,
    problem_numbers,
    unsupported,
)
from kingpost_worker.protocol.workload import Workload
from kingpost_worker.timing.cuda import and_with_tf32, apply_tf32
from kingpost_worker.user_code.kernel import overwrote

from .problem import Arguments, Problem, carried, carrier_of, tensors_in

_ROUTES = {
    "torch": ["eager"],
    "torch.compile": ["inductor", "inductor frozen"],
}


class ModelRunner:
    uses_torch = True

    def __init__(self, name: str) -> None:
        self._name = name
        if name == "torch.compile":
            let_compiler_vectorise()

    def routes(self, case: Case) -> list[str]:
        if self._name == "kingpost":
            # Globs that are meant for the rivals leave it its default.
            return matching_routes(["live", "frozen"])
        return and_with_tf32(_ROUTES[self._name], case)

    def prepare(self, case: Case, route: str, tensors: Tensors) -> Call:
        route = apply_tf32(route, case)
        if route == "eager":
            return model_call(case, tensors)
        if self._name == "kingpost":
            torch.compiler.reset()
            return _through_kingpost(case, route or "live", tensors)
        from torch._inductor import config

        reset_inductor()
        config.freezing = route == "inductor frozen"
        return model_call(case, tensors, wrap=partial(torch.compile, dynamic=False))


def _through_kingpost(case: Case, route: str, tensors: Tensors) -> Call:
    try:
        from kingpost import _core, torch_backend
    except ImportError as error:
        raise unsupported(
            f"the Python that has PyTorch lacks the kingpost package ({error}). In a checkout, "
            "run `make peers`; elsewhere, install kingpost and torch side by side"
        ) from error
    reports: list[Any] = []
    options = {
        "freezing": route == "frozen",
        "isa": case.isa if case.backend == "cpu" else "",
        "math": case.math,
        "tuning": case.tuning,
        "reports": reports,
    }
    wrap = partial(torch.compile, backend=torch_backend.backend, dynamic=False, options=options)
    call = model_call(case, tensors, wrap=wrap)

    def spent_ns() -> int:
        return sum(report.kernel_ns for report in reports)

    in_warm_up = spent_ns()
    taken = [subgraph for report in reports for subgraph in report.taken]
    preparation: dict[str, bool | str] = {
        "route": route,
        "inexact": any(subgraph.inexact for subgraph in taken),
        "tuned": any(subgraph.tuned for subgraph in taken),
    }
    return replace(
        call,
        # On a GPU, the host sees only how long the launches take.
        kingpost_ns=(lambda: spent_ns() - in_warm_up) if case.backend == "cpu" else None,
        profile=lambda seconds: json.loads(_core.record_steps(call.run, seconds)),
        preparation=preparation,
    )


def model_call(
    case: Case,
    tensors: Tensors,
    *,
    kind: Any = None,
    wrap: Callable[[Any], Any] = lambda model: model,
) -> Call:
    """Builds `kind`, or else the problem's Model, and calls it once to compile what it must."""
    assert case.model_file
    torch.set_num_threads(case.threads)
    torch.set_grad_enabled(False)
    other_gains = case.parameters.get("other_gains", False)
    problem = Problem(case.model_file, case.seed, problem_numbers(case), other_gains)
    model, example = problem.build(kind), problem.draw(0)
    arguments = Arguments(model, example)
    if isinstance(model, torch.nn.Module):
        model.to(tensors.device)
    model = wrap(model)

    arrays = list(tensors.inputs.values())
    current = partial(arguments.tensors, arrays, tensors.as_torch)
    inputs = current()
    # These are conversions, so they must follow the frame, and the harness cannot see them.
    copies = [i for i, x in enumerate(current()) if x.data_ptr() != inputs[i].data_ptr()]

    def before() -> None:
        fresh = current() if copies else []
        for i in copies:
            inputs[i].copy_(fresh[i])

    def after() -> None:
        fresh = current() if copies else []
        for i in copies:
            if not torch.equal(inputs[i], fresh[i]):
                raise overwrote(arguments.names[i])

    def run_on(given: list[Any]) -> Callable[[], Any]:
        if case.parameters.get("overwrites_inputs"):
            return lambda: model(*arguments.holding([tensor.clone() for tensor in given]))
        return partial(model, *arguments.holding(given))

    def bind(frame: dict[str, Array], _: list[Array]) -> Callable[[], Any]:
        converted = partial(arguments.tensors, list(frame.values()), tensors.as_torch)
        return (lambda: run_on(converted())()) if copies else run_on(converted())

    run = run_on(inputs)
    for tensor, values in zip(inputs, tensors_in(example), strict=True):
        tensor.copy_(values)
    run()
    results = partial(_results, case.workload)
    return Call(run, results, bind, inputs=arrays, before=before, after=after)


def _results(workload: Workload, returned: Any) -> list[Array]:
    # Exact types: a subclass could put its work off until it is read.
    results = tensors_in(returned) if _is_plain(returned) else None
    if not results:
        message = f"the model returned a {type(returned).__name__}, not plain tensors"
        raise Refusal("incorrect_dtype", message)
    if len(results) != len(workload.outputs):
        message = f"the model returned {len(results)} tensors; wanted {len(workload.outputs)}"
        raise Refusal("incorrect_shape", message)
    for name, result in zip(workload.outputs, results, strict=True):
        got, wanted = carrier_of(result), workload.types[name]
        if got.shape != wanted.shape:
            message = f"{name} has the shape {list(got.shape)}; wanted {list(wanted.shape)}"
            raise Refusal("incorrect_shape", message)
        if got.dtype != wanted.dtype:
            raise Refusal("incorrect_dtype", f"{name} is {got.dtype}; wanted {wanted.dtype}")
    return [carried(result) for result in results]


def _is_plain(value: Any) -> bool:
    kind = type(value)
    if kind is dict:
        return all(map(_is_plain, value.values()))
    if kind in (tuple, list) or (issubclass(kind, tuple) and kind.__iter__ is tuple.__iter__):
        return all(map(_is_plain, value))
    return kind in (torch.Tensor, torch.nn.Parameter, int, float, bool, type(None))
