"""Builds an ONNX model a node at a time."""

from typing import Any

import numpy as np

from kingpost_worker.protocol.workload import TensorType
from onnx import TensorProto, helper, numpy_helper

ONNX_TYPES = {
    "f32": TensorProto.FLOAT,
    "f16": TensorProto.FLOAT16,
    "bf16": TensorProto.BFLOAT16,
    "i64": TensorProto.INT64,
    "i32": TensorProto.INT32,
    "i8": TensorProto.INT8,
    "u8": TensorProto.UINT8,
    "bool": TensorProto.BOOL,
}
CONTRIB = "com.microsoft"
_OPSET = 21
_IR_VERSION = 10


def value_info(name: str, tensor: TensorType) -> Any:
    return helper.make_tensor_value_info(name, ONNX_TYPES[tensor.dtype], tensor.shape)


class ModelBuilder:
    def __init__(self, prefix: str = "t") -> None:
        self._prefix = prefix
        self._names = 0
        self._nodes: list[Any] = []
        self._initializers: list[Any] = []

    def name(self) -> str:
        self._names += 1
        return f"{self._prefix}{self._names}"

    def op(self, kind: str, *inputs: str | None, **attributes: Any) -> str:
        return self.op_with_outputs(kind, 1, *inputs, **attributes)[0]

    def op_with_outputs(
        self, kind: str, count: int, *inputs: str | None, **attributes: Any
    ) -> list[str]:
        names = [name or "" for name in inputs]
        while not names[-1]:
            names.pop()
        outputs = [self.name() for _ in range(count)]
        self._nodes.append(helper.make_node(kind, names, outputs, **attributes))
        return outputs

    def literal(self, value: Any, dtype: Any = np.float32) -> str:
        name = self.name()
        self._initializers.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def integers(self, *values: int) -> str:
        return self.literal(values, np.int64)

    def reshape(self, x: str, *shape: int) -> str:
        return self.op("Reshape", x, self.integers(*shape), allowzero=1)

    def embedded(self, array: Any, tensor: TensorType) -> str:
        """A constant in any type, whose data the model holds."""
        name, kind = self.name(), ONNX_TYPES[tensor.dtype]
        self._initializers.append(
            TensorProto(name=name, data_type=kind, dims=tensor.shape, raw_data=array.tobytes())
        )
        return name

    def external(self, tensor: TensorType) -> str:
        """A constant whose data goes to the session, since a model cannot hold over 2 GiB."""
        placeholder = TensorProto(
            name=self.name(),
            data_type=ONNX_TYPES[tensor.dtype],
            dims=tensor.shape,
            data_location=TensorProto.EXTERNAL,
        )
        placeholder.external_data.add(key="location", value="memory")
        self._initializers.append(placeholder)
        return str(placeholder.name)

    def graph(self, inputs: dict[str, TensorType], outputs: dict[str, TensorType]) -> Any:
        declared = ([value_info(*item) for item in side.items()] for side in (inputs, outputs))
        return helper.make_graph(self._nodes, self._prefix, *declared, self._initializers)

    def model(self, inputs: dict[str, TensorType], outputs: dict[str, TensorType]) -> bytes:
        opsets = [helper.make_opsetid("", _OPSET), helper.make_opsetid(CONTRIB, 1)]
        graph = self.graph(inputs, outputs)
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        return bytes(model.SerializeToString())
