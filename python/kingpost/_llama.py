"""Llama models from Hugging Face folders."""

import operator
import os
import threading
import warnings
from collections.abc import Iterable
from typing import Any, Literal, TypeAlias

from . import _core

Weights: TypeAlias = Literal["stored", "int8", "int4", "mxfp4", "mxfp4-layers"]
Prompt: TypeAlias = str | Iterable[int]


class Generation:
    """A continuation, computed as it is iterated over. Each piece is whole characters."""

    def __init__(self, core: _core.Generation, lock: threading.Lock) -> None:
        self._core = core
        self._lock = lock

    def __iter__(self) -> "Generation":
        return self

    def __next__(self) -> str:
        with self._lock:
            while not (piece := self._core.take()):
                if not self._core.advance():
                    raise StopIteration
                if why := self._core.why_empty():
                    warnings.warn(why, stacklevel=2)
            return piece

    @property
    def tokens(self) -> list[int]:
        """The ids chosen so far, with the end token if one came."""
        with self._lock:
            return self._core.tokens()

    @property
    def stop(self) -> str | None:
        """Why it ended, once it has: "end_token", "max_tokens" or "context"."""
        with self._lock:
            return self._core.stop() or None

    @property
    def seed(self) -> int:
        """The seed that was given, or the one that was drawn."""
        return self._core.seed()

    @property
    def first_token_seconds(self) -> float | None:
        with self._lock:
            return self._core.first_token_seconds()

    @property
    def tokens_per_second(self) -> float | None:
        """Of the tokens after the first. The caller's time between pieces does not count."""
        with self._lock:
            return self._core.tokens_per_second()


class Llama:
    """A loaded model. Threads may share it, and take turns.

    `model` is a folder with config.json, safetensors and tokenizer.json, or the name of one in
    Hugging Face's cache. `weights` may quantise the matrices as they are loaded, and `cache` is the
    type of the key-value cache.
    """

    def __init__(
        self,
        model: str | os.PathLike[str],
        *,
        weights: Weights = "stored",
        cache: Any = "float32",
        context: _core.Context | None = None,
    ) -> None:
        context = _core.default_context() if context is None else context
        self._core = _core.TextModel(context, os.fsencode(model), weights, cache)
        self._lock = threading.Lock()

    def encode(self, text: str, *, add_special_tokens: bool = True) -> list[int]:
        """The ids that the `tokenizers` package gives, with every token that the folder adds."""
        return self._core.encode(_text(text), add_special_tokens)

    def decode(self, tokens: Iterable[int], *, skip_special_tokens: bool = True) -> str:
        return self._core.decode(_tokens(tokens), not skip_special_tokens)

    def logits(self, prompt: Prompt) -> Any:
        """The logits that follow each token of the prompt: float32 [tokens, vocabulary]."""
        tokens = self._prompt(prompt)
        with self._lock:
            return self._core.logits(tokens)

    def generate(
        self,
        prompt: Prompt,
        *,
        max_tokens: int | None = None,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
    ) -> Generation:
        """Continues text or token ids. `"".join(...)` of the result is the whole continuation.

        A temperature of 0 is greedy, a `top_k` of 0 keeps all, and with no seed one is drawn.
        What is left out comes from generation_config.json, or else is 256 tokens, a temperature
        of 0.7, and all tokens kept.
        """
        settings = (
            None if max_tokens is None else _whole("max_tokens", max_tokens, 1, 2**63),
            temperature,
            None if top_k is None else _whole("top_k", top_k, 0, 2**63),
            top_p,
            None if seed is None else _whole("seed", seed, 0, 2**64),
        )
        tokens = self._prompt(prompt)
        with self._lock:
            return Generation(_core.Generation(self._core, tokens, *settings), self._lock)

    def _prompt(self, prompt: Prompt) -> list[int]:
        if isinstance(prompt, str):
            return self._core.encode_prompt(_text(prompt))
        return _tokens(prompt)


def generate(
    model: str | os.PathLike[str],
    prompt: Prompt,
    *,
    weights: Weights = "stored",
    cache: Any = "float32",
    context: _core.Context | None = None,
    **options: Any,
) -> Generation:
    """Loads a model for one continuation. The other options are those of `Llama.generate`."""
    return Llama(model, weights=weights, cache=cache, context=context).generate(prompt, **options)


def _text(text: str) -> str:
    if not isinstance(text, str):
        raise TypeError(f"the text must be a str, not {type(text).__name__}")
    text.encode()  # Raises a ValueError that points at any lone surrogate.
    return text


def _tokens(tokens: Iterable[int]) -> list[int]:
    if isinstance(tokens, bytes | bytearray):
        raise TypeError("expected token ids, not bytes; decode text to a str first")
    return [_whole("a token", token, 0, 2**31) for token in tokens]


def _whole(name: str, value: int, least: int, end: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}") from None
    if not least <= number < end:
        raise ValueError(f"{name} must be from {least} to {end - 1}, not {number}")
    return number
