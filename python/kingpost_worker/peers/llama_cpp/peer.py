"""The `llama.cpp` peer. A whole prompt is too dear to try each setting, so it tries two layers."""

import os
import weakref
from ctypes import CDLL
from dataclasses import dataclass, replace
from functools import partial
from tempfile import TemporaryFile

import numpy as np

from kingpost_worker.peers.llama import Llama, best_seconds, generating_call, matrix_types
from kingpost_worker.protocol.arrays import Array
from kingpost_worker.protocol.implementation import (
    Call,
    Case,
    Refusal,
    Tensors,
    chosen_routes,
    unsupported,
)

from .gguf_writer import ggml_type, write_gguf

# Of the last layer it computes little more than the keys and values, so one is not enough.
_PROBED_LAYERS = 2
_PROBED_VOCABULARY = 256
_PROBED_STEPS = 4
# Enough rows to tell which products are faster, and enough keys to tell which attention is.
_SHORT_PROBE, _LONG_PROBE = 128, 2048
_USUAL_BATCH, _LARGE_BATCH = 512, 2048
# What it converts the other factor of a product to, for each type of weight, from the coarsest.
_ACTIVATIONS = dict.fromkeys(("mxfp4", "int4", "int8"), "int8") | {
    dtype: dtype for dtype in ("bf16", "f16", "f32")
}


@dataclass(frozen=True)
class Setting:
    # "flash" or "plain", and the cache's type.
    attention: str
    blas: bool
    batch: int = _USUAL_BATCH

    @property
    def cache(self) -> str:
        return self.attention.split()[1]


class Model:
    def __init__(self, driver: CDLL, case: Case, llama: Llama, tensors: Tensors) -> None:
        self.driver, self.llama, self.threads = driver, llama, case.threads
        # The file has no name, so that nothing is left of it if the worker is killed.
        with TemporaryFile(dir=os.environ.get("KINGPOST_CACHE")) as file:
            path = f"/proc/self/fd/{file.fileno()}"
            write_gguf(path, case, llama, tensors.fetch)
            self.handle = driver.driver_load(path.encode())
        if not self.handle:
            raise Refusal("runtime_error", "llama.cpp could not load the model")
        weakref.finalize(self, driver.driver_unload, self.handle)


class Session:
    """A context, with its cache."""

    def __init__(self, model: Model, setting: Setting) -> None:
        self._model = model
        llama, driver = model.llama, model.driver
        self._handle = driver.driver_open(
            model.handle,
            llama.prompt + llama.tokens,
            setting.batch,
            model.threads,
            setting.blas,
            setting.attention.startswith("flash"),
            ggml_type(setting.cache),
        )
        if not self._handle:
            raise Refusal("runtime_error", f"llama.cpp refused a context with {setting}")
        # The model must outlive its context.
        weakref.finalize(self, lambda handle: model.driver.driver_close(handle), self._handle)

    def feed(self, tokens: Array, position: int, logits: Array) -> None:
        if error := self._model.driver.driver_feed(
            self._handle, tokens.ctypes.data, len(tokens), position, logits.ctypes.data, len(logits)
        ):
            raise Refusal("runtime_error", f"llama_decode returned {error}")


def _probe(model: Model, length: int, setting: Setting) -> tuple[float, float]:
    """The seconds for a prompt, and for a few steps after it."""
    session = Session(model, setting)
    tokens = np.arange(length, dtype=np.int32) % model.llama.vocabulary
    logits = np.empty(model.llama.vocabulary, np.float32)

    def decode() -> None:
        for step in range(min(_PROBED_STEPS, model.llama.tokens)):
            session.feed(tokens[:1], length + step, logits)

    return best_seconds(partial(session.feed, tokens, 0, logits)), best_seconds(decode)


def _choose(model: Model) -> Setting:
    """One choice at a time."""
    llama = model.llama
    attentions = chosen_routes(sorted({"flash f16", "plain f16", f"plain {llama.cache}"}))
    best = Setting(attentions[0], blas=False)
    if model.driver.driver_has_blas():
        short = min(llama.prompt, _SHORT_PROBE)
        best = min(best, replace(best, blas=True), key=lambda each: _probe(model, short, each)[0])

    length = min(llama.prompt, _LONG_PROBE)
    settings = [replace(best, attention=attention) for attention in attentions]
    times = {setting: _probe(model, length, setting) for setting in settings}
    # Both phases are reported, so each counts alike however long it is.
    best = min(times, key=lambda each: times[each][0] * times[each][1])
    large = replace(best, batch=_LARGE_BATCH)
    if length > _USUAL_BATCH and _probe(model, length, large)[0] < times[best][0]:
        return large
    return best


class LlamaCppPeer:
    def __init__(self, driver: CDLL) -> None:
        self._driver = driver

    def routes(self, case: Case) -> list[str]:
        if not case.workload.llama:
            raise unsupported("llama.cpp runs only whole Llama models")
        return []

    def prepare(self, case: Case, route: str, tensors: Tensors) -> Call:
        llama = Llama.of(case)
        small = replace(
            llama,
            layers=min(llama.layers, _PROBED_LAYERS),
            vocabulary=min(llama.vocabulary, _PROBED_VOCABULARY),
        )
        setting = _choose(Model(self._driver, case, small, tensors))
        session = Session(Model(self._driver, case, llama, tensors), setting)
        weights = matrix_types(case)
        types = {
            "weights": "+".join(sorted(weights)),
            "activations": next(_ACTIVATIONS[dtype] for dtype in _ACTIVATIONS if dtype in weights),
            "cache": setting.cache,
        }
        route = f"{setting.attention}, {'BLAS, ' if setting.blas else ''}batch {setting.batch}"
        return generating_call(llama, session, tensors, route, types)
