"""The ONNX operator that a definition names, in the form that src/ops/description.h explains."""

import ast
from typing import Any

from kingpost_worker.protocol.implementation import unsupported
from kingpost_worker.protocol.workload import Node

from .model_builder import ModelBuilder


def add_counterpart(model: ModelBuilder, node: Node, operands: list[str | None]) -> list[str]:
    definition = node.definition

    def attribute(word: str) -> Any:
        if word not in definition.attributes:
            return ast.literal_eval(word)
        if word not in node.attributes:
            raise unsupported(f"ONNX's counterpart of {node.op} needs the attribute {word}")
        value = node.attributes[word]
        return int(value) if isinstance(value, bool) else value

    def operand(word: str) -> str | None:
        if word in definition.inputs:
            tensor: str | None = definition.named(operands)[word]
            return tensor
        value = attribute(word)
        return model.integers(*value) if isinstance(value, list) else model.integers(value)

    kind, has_list, listed = definition.onnx.removesuffix(")").partition("(")
    if has_list:
        inputs, _, settings = listed.replace(",", " ").partition(";")
        operands = [operand(word) for word in inputs.split()]
        words = dict(setting.split("=") for setting in settings.split())
    else:
        words = {name: name for name in definition.attributes}
    attributes = {name: attribute(word) for name, word in words.items()}
    given = {name: value for name, value in attributes.items() if value != []}
    return model.op_with_outputs(kind, len(node.outputs), *operands, **given)
