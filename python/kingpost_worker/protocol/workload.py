"""A case's computation, read from the JSON that the worker protocol carries."""

import math
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import Any

ELEMENT_BYTES = {"f32": 4, "f16": 2, "bf16": 2, "i64": 8, "i32": 4, "i8": 1, "u8": 1, "bool": 1}
HALF_TYPES = ("f16", "bf16")
FLOAT_TYPES = ("f32", *HALF_TYPES)
# These do no arithmetic, so they run in any type.
MOVES = ("copy", "reshape", "transpose")


@dataclass(frozen=True)
class TensorType:
    dtype: str
    shape: tuple[int, ...]

    @staticmethod
    def from_json(tensor: dict[str, Any]) -> "TensorType":
        return TensorType(tensor["dtype"], tuple(tensor["shape"]))

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    @property
    def bytes(self) -> int:
        return self.elements * ELEMENT_BYTES[self.dtype]


@dataclass(frozen=True)
class Definition:
    """What the library says of an operator. src/ops/description.h explains the last two."""

    # The kind of each, by name.
    inputs: dict[str, str] = field(default_factory=dict)
    variadic: bool = False
    attributes: list[str] = field(default_factory=list)
    torch: str = ""
    onnx: str = ""

    def kind(self, index: int) -> str:
        return list(self.inputs.values())[0 if self.variadic else index]

    def named(self, operands: list[Any]) -> dict[str, Any]:
        """An input that is left out is None, and a variadic one is a list."""
        if self.variadic:
            return dict.fromkeys(self.inputs, operands)
        return dict(zip_longest(self.inputs, operands))


@dataclass(frozen=True)
class Node:
    op: str
    inputs: list[str | None]
    outputs: list[str]
    attributes: dict[str, Any] = field(default_factory=dict)
    definition: Definition = field(default_factory=Definition)


@dataclass(frozen=True)
class Workload:
    inputs: list[str]
    constants: frozenset[str]
    nodes: list[Node]
    outputs: list[str]
    types: dict[str, TensorType]
    # The values of a whole Llama model, which has no nodes.
    llama: dict[str, Any] = field(default_factory=dict)
    # The file of an ONNX model, which has none either.
    onnx_path: str = ""
    # One ONNX node, which `nodes` may say too.
    onnx_node: dict[str, Any] = field(default_factory=dict)

    @staticmethod
    def from_json(workload: dict[str, Any]) -> "Workload":
        types = {}
        nodes = []
        for node in workload["nodes"]:
            names, definition = (node["inputs"], node["outputs"]), Definition(**node["definition"])
            nodes.append(Node(node["op"], *names, node["attributes"], definition))
            for name, tensor in zip(node["outputs"], node["output_types"], strict=False):
                types[name] = TensorType.from_json(tensor)
        for tensor in workload["inputs"] + workload["outputs"]:
            types[tensor["name"]] = TensorType.from_json(tensor)
        return Workload(
            inputs=[tensor["name"] for tensor in workload["inputs"]],
            constants=frozenset(t["name"] for t in workload["inputs"] if t["constant"]),
            nodes=nodes,
            outputs=[tensor["name"] for tensor in workload["outputs"]],
            types=types,
            llama=workload.get("llama", {}),
            onnx_path=workload.get("onnx_path", ""),
            onnx_node=workload.get("onnx_node", {}),
        )

    @property
    def variables(self) -> list[str]:
        return [name for name in self.inputs if name not in self.constants]

    def input_type(self, node: Node, index: int) -> TensorType:
        return self.types[node.inputs[index] or ""]

    def output_type(self, node: Node) -> TensorType:
        return self.types[next(filter(None, node.outputs))]

    def nodes_of(self, *ops: str) -> list[Node]:
        return [node for node in self.nodes if node.op in ops]

    def uses(self, name: str) -> int:
        return self.outputs.count(name) + sum(node.inputs.count(name) for node in self.nodes)

    def compute_type(self, node: Node) -> str:
        """The floating type that all of a node's tensors share, or else f32.

        As in the operators, inputs that have no axes have no say.
        """
        names = [name for name in node.inputs if name and self.types[name].rank]
        names += filter(None, node.outputs)
        dtypes = {self.types[name].dtype for name in names}.intersection(FLOAT_TYPES)
        return dtypes.pop() if len(dtypes) == 1 else "f32"

    def computes_in_half(self) -> bool:
        return any(n.op not in MOVES and self.compute_type(n) in HALF_TYPES for n in self.nodes)


def fuse_products(workload: Workload) -> Workload:
    """Moves the sum and the ReLU that follow a product into it, as a Linear layer has them.

    The product gains a third input, to be added, and the attribute `relu`.
    """
    nodes: list[Node] = []
    for node in workload.nodes:
        for product in reversed(nodes):
            if fused := _fuse(workload, product, node):
                nodes.remove(product)
                nodes.append(fused)
                break
        else:
            nodes.append(node)
    return replace(workload, nodes=nodes)


def _fuse(workload: Workload, product: Node, node: Node) -> Node | None:
    name = product.outputs[0]
    if product.op != "matmul" or name not in node.inputs or workload.uses(name) != 1:
        return None
    result = workload.types[name]
    if product.attributes.get("relu") or result != workload.output_type(node):
        return None
    if node.op == "relu":
        return Node("matmul", product.inputs, node.outputs, {**product.attributes, "relu": True})
    if node.op == "add" and len(product.inputs) == 2:
        index = 1 - node.inputs.index(name)
        if workload.input_type(node, index).dtype == result.dtype:
            inputs = [*product.inputs, node.inputs[index]]
            return Node("matmul", inputs, node.outputs, product.attributes)
    return None


@dataclass(frozen=True)
class ConvAxis:
    """What a transposed convolution cuts from each end of its full result."""

    stride: int
    dilation: int
    begin: int
    end: int  # Negative where the result is extended.

    def allows_output_padding(self, amount: int) -> bool:
        return 0 <= amount < max(self.stride, self.dilation)


def conv_axes(workload: Workload, node: Node) -> list[ConvAxis]:
    x, w = workload.input_type(node, 0), workload.input_type(node, 1)
    axes = []
    for axis, size in enumerate(workload.output_type(node).shape[2:]):
        stride, dilation, begin = (
            node.attributes[n][axis] for n in ("strides", "dilations", "pads")
        )
        full = stride * (x.shape[axis + 2] - 1) + dilation * (w.shape[axis + 2] - 1) + 1
        axes.append(ConvAxis(stride, dilation, begin, full - begin - size))
    return axes


def hides_keys(workload: Workload, attention: Node) -> bool:
    """Whether the attention is causal in a way that keeps some key from some query."""
    keys = workload.input_type(attention, 1).shape[2]
    return bool(attention.attributes["causal"] and attention.attributes["causal_offset"] < keys - 1)
