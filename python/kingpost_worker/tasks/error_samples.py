"""Answers `expect`: a task's true outputs, and samples of the error from which the harness bounds
a result. src/harness/cases/python/task_bound.cpp is the other half.

For each output it writes the values in f64. If the output is subject to rounding and the bound is
measured, the errors of the native run and of each disturbed run follow, in f32.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kingpost_worker.protocol.arrays import Array
from kingpost_worker.protocol.channel import Message
from kingpost_worker.protocol.implementation import Refusal

# Gives factors near 1, in an array of the shape.
Noise = Callable[[tuple[int, ...]], Array]


@dataclass(frozen=True)
class Runs:
    """A task on one set of inputs. All outputs are in f64."""

    name: str
    # Computed in f64, with each input multiplied by the noise if there is any.
    reference: Callable[[Noise | None], list[Array]]
    # Computed in the task's own precision.
    native: list[Array]
    # For each output, whether it is subject to rounding.
    rounds: list[bool]


def invalid(message: str) -> Refusal:
    return Refusal("invalid_reference", message)


def expected_tensors(
    runs: Runs, request: Message, *, measures: bool, is_first: bool
) -> list[Array]:
    wanted = runs.reference(None)
    if any(np.isnan(values).any() for values in wanted):
        raise invalid(f"{runs.name} gave NaN")
    if request["varied"] and not all(np.isfinite(values).all() for values in runs.native):
        raise invalid(f"{runs.name} overflows in its own precision")
    if is_first and not all(map(_agree, wanted, runs.reference(None))):
        raise invalid(
            f"{runs.name} gives another result when it is called again on the same inputs. It "
            "keeps state between calls or draws random numbers, so its result cannot be checked"
        )
    if not measures:
        return wanted

    errors = [_errors(runs.native, wanted)]
    for run in range(request["disturbed_runs"]):
        seed, is_mirrored = divmod(run, 2) if request["varied"] else (run, 0)
        noise = _noise(seed, request["disturbance"] * (-1 if is_mirrored else 1))
        errors.append(_errors(runs.reference(noise), wanted))
    tensors = []
    for i, values in enumerate(wanted):
        tensors += [values, *(each[i] for each in errors if runs.rounds[i])]
    return tensors


def _noise(seed: int, size: float) -> Noise:
    random = np.random.default_rng(seed)
    return lambda shape: 1 + size * 3**0.5 * random.uniform(-1, 1, shape)


def _agree(a: Array, b: Array) -> bool:
    """Threads may add in another order each time, which in f64 changes very little."""
    size = np.abs(a[np.isfinite(a)]).max(initial=0)
    return a.shape == b.shape and np.allclose(a, b, rtol=0, atol=1e-10 * size)


def _errors(got: list[Array], wanted: list[Array]) -> list[Array]:
    pairs = zip(got, wanted, strict=True)
    return [np.subtract(a, b, out=np.empty(b.shape, np.float32)) for a, b in pairs]
