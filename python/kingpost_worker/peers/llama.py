"""What the peers share about a Llama case: its description, its weights and its calls."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from time import perf_counter_ns
from typing import Any, Protocol

import numpy as np

from kingpost_worker.protocol.arrays import Array
from kingpost_worker.protocol.implementation import Call, Case, Generation, Tensors

EMBEDDING = "model.embed_tokens.weight"


@dataclass(frozen=True)
class Llama:
    """The workload's `llama`, as docs/llama-bench.md describes it."""

    vocabulary: int
    width: int
    hidden: int
    layers: int
    heads: int
    kv_heads: int
    head_width: int
    norm_eps: float
    rope_theta: float
    linear_scaling: float
    rope_factor: float
    rope_low: float
    rope_high: float
    rope_context: int
    tied: bool
    prompt: int
    tokens: int
    cache: str

    @staticmethod
    def of(case: Case) -> "Llama":
        return Llama(**{field.name: case.workload.llama[field.name] for field in fields(Llama)})

    def plain_frequencies(self) -> Array:
        return np.power(self.rope_theta, -np.arange(0, self.head_width, 2) / self.head_width)

    def frequencies(self) -> Array:
        plain = self.plain_frequencies()
        turns = plain * self.rope_context / (2 * math.pi)
        kept = np.interp(turns, [self.rope_low, self.rope_high], [1 / self.rope_factor, 1])
        return np.asarray(plain * kept / self.linear_scaling)


def stored_type(case: Case, name: str) -> str:
    """A weight's element type, or "mxfp4", "int4" or "int8"."""
    types = case.workload.types
    if (scales := types.get(f"{name}_scales")) is None:
        return types[name].dtype
    return "mxfp4" if scales.dtype == "u8" else f"int{types[name].shape[1] // scales.shape[1] // 4}"


def weight_names(case: Case) -> list[str]:
    return [name for name in case.workload.inputs[1:] if not name.endswith("_scales")]


def matrix_types(case: Case) -> set[str]:
    types = case.workload.types
    return {stored_type(case, name) for name in weight_names(case) if types[name].rank == 2}


class Engine(Protocol):
    def feed(self, tokens: Array, position: int, logits: Array) -> None:
        """Forgets the sequence from `position` on, appends `tokens`, and writes the next logits."""
        ...


def generating_call(
    llama: Llama, engine: Engine, tensors: Tensors, route: str, types: dict[str, str]
) -> Call:
    tokens, logits = tensors.inputs["tokens"], tensors.outputs[0]
    prefill_ns = 0

    def decode() -> None:
        for step, position in enumerate(range(llama.prompt, len(tokens)), start=1):
            engine.feed(tokens[position : position + 1], position, logits[step])

    def run() -> None:
        nonlocal prefill_ns
        start = perf_counter_ns()
        engine.feed(tokens[: llama.prompt], 0, logits[0])
        prefill_ns += perf_counter_ns() - start
        decode()

    def take_prefill_ns() -> int:
        nonlocal prefill_ns
        taken, prefill_ns = prefill_ns, 0
        return taken

    return Call(
        run, lambda _: [logits], generation=Generation(route, types, decode, take_prefill_ns)
    )


def best_seconds(work: Callable[[], Any]) -> float:
    """The least of a few times, or the only one if it is long."""
    most_calls, enough_seconds = 8, 0.7
    times: list[float] = []
    while len(times) < most_calls and sum(times) < enough_seconds:
        start = perf_counter_ns()
        work()
        times.append((perf_counter_ns() - start) / 1e9)
    return min(times)
