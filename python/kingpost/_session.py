"""ONNX models, under the names that ONNX Runtime uses."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _core


@dataclass(frozen=True)
class NodeArg:
    """An input or output. A size is a number, a name, or None."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    custom_metadata_map: dict[str, str]


class InferenceSession:
    """Runs an ONNX model, which is a path, bytes or a ModelProto.

    `weights="int8"` rounds both factors of each product with a constant.
    `providers` is accepted and has no effect: the context says where the model runs.
    """

    def __init__(
        self,
        model: Any,
        *,
        context: _core.Context | None = None,
        math: str = "exact",
        weights: str = "stored",
        providers: Any = None,
    ) -> None:
        if isinstance(model, str | os.PathLike):
            self._session = _core.Session(os.fsencode(model), True, context, math, weights)
        else:
            self._session = _core.Session(_contents(model), False, context, math, weights)
        self.context = context or _core.default_context()
        self._types = {name: element for name, element, _ in self._session.inputs()}

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[Any]:
        """The outputs of these names, or all of them, as NumPy arrays."""
        feed = {name: self._array(name, value) for name, value in input_feed.items()}
        return self._session.run(list(output_names or ()), feed)

    def get_inputs(self) -> list[NodeArg]:
        return [_described(*port) for port in self._session.inputs()]

    def get_outputs(self) -> list[NodeArg]:
        return [_described(*port) for port in self._session.outputs()]

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(self._session.metadata())

    def explain(self) -> str:
        """The steps of the last run."""
        return self._session.explain()

    def _array(self, name: str, value: Any) -> Any:
        """Lists and numbers have no type of their own, and take the model's."""
        if name not in self._types or type(value) not in (list, tuple, int, float, bool):
            return value
        return np.array(value, "float32" if self._types[name] == "float" else self._types[name])


def _contents(model: Any) -> bytes:
    if hasattr(model, "SerializeToString"):
        model = model.SerializeToString()
    if not isinstance(model, bytes | bytearray | memoryview):
        kind = type(model).__name__
        raise TypeError(
            f"InferenceSession: model must be a path, bytes or a ModelProto, not {kind}"
        )
    return bytes(model)


def _described(name: str, element: str, shape: list[int | str] | None) -> NodeArg:
    return NodeArg(
        name, f"tensor({element})", [None if size == "" else size for size in shape or []]
    )
