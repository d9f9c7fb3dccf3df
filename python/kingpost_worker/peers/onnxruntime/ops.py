"""Each operator in ONNX's terms.

That is the one that its definition names, unless `Translator` has a method of its name.
ONNX Runtime has next to no 16-bit arithmetic for processors, so all of it is done in f32.
"""

import math
from typing import Any

import numpy as np

from kingpost_worker.peers import mxfp4
from kingpost_worker.protocol.arrays import STORAGE
from kingpost_worker.protocol.implementation import unsupported
from kingpost_worker.protocol.workload import (
    FLOAT_TYPES,
    MOVES,
    Node,
    TensorType,
    Workload,
    conv_axes,
    hides_keys,
)
from onnx import TensorProto, helper, numpy_helper

from .counterpart import add_counterpart
from .model_builder import CONTRIB, ONNX_TYPES, ModelBuilder


def require_mappings(workload: Workload) -> Workload:
    """The workload as it will be translated."""
    if workload.llama:
        raise unsupported("there is no ONNX model of Llama here")
    workload = mxfp4.expand_products(workload)
    if not workload.nodes:
        raise unsupported("only the task file defines this operator")
    for node in workload.nodes:
        if not node.definition.onnx and not hasattr(Translator, node.op):
            raise unsupported(f"there is no ONNX mapping for {node.op}")
    return workload


def suits_fused_attention(workload: Workload, node: Node) -> bool:
    q, k = workload.input_type(node, 0), workload.input_type(node, 1)
    aligned = node.attributes["causal_offset"] == 0 and q.shape[2] == k.shape[2]
    # MultiHeadAttention takes a scale of 0 to mean the default.
    plain = not any(node.inputs[3:]) and node.attributes.get("scale") != 0
    return plain and (aligned or not hides_keys(workload, node))


class Translator:
    def __init__(self, workload: Workload, model: ModelBuilder, fused_attention: bool) -> None:
        self._workload = workload
        self._model = model
        self._op = model.op
        self._fused_attention = fused_attention
        # For each name, the tensor in every type that has been needed, the original first.
        self._values: dict[str, dict[str, str]] = {}

    def translate(self, inputs: list[str]) -> list[str]:
        """Takes the model's names for the inputs, and gives its names for the outputs."""
        types = self._workload.types
        for name, value in zip(self._workload.inputs, inputs, strict=True):
            self._values[name] = {types[name].dtype: value}
        for node in self._workload.nodes:
            self._apply(node)
        outputs = [self._operand(name, types[name].dtype) for name in self._workload.outputs]
        # An output needs a name of its own, even if it is an input or another output.
        return [
            self._op("Identity", name) if (inputs + outputs).count(name) > 1 else name
            for name in outputs
        ]

    def _apply(self, node: Node) -> None:
        dtype = next(iter(self._values[node.inputs[0] or ""])) if node.op in MOVES else "f32"
        args = [self._operand(name, dtype) if name else None for name in node.inputs]
        if hasattr(self, node.op):
            result = getattr(self, node.op)(node, *args)
        else:
            result = self._counterpart(node, args)
        results = result if isinstance(result, list) else [result]
        if dtype not in FLOAT_TYPES:
            dtype = self._workload.output_type(node).dtype
        for name, value in zip(node.outputs, results, strict=False):
            if name:
                own = self._workload.types[name].dtype
                self._values[name] = {dtype if own in FLOAT_TYPES else own: value}

    def _counterpart(self, node: Node, args: list[str | None]) -> list[str]:
        """ONNX neither promotes operands nor widens a sum, so they are first given one type."""
        types, result = self._workload.types, self._workload.output_type(node).dtype
        dtypes = {
            index: types[name].dtype
            for index, name in enumerate(node.inputs)
            if name and node.definition.kind(index) in ("any", "float")
        }
        involved = {*dtypes.values(), result} - {"bool"} or {"bool"}
        if involved.intersection(FLOAT_TYPES):
            common = "f32"
        else:
            common = involved.pop() if len(involved) == 1 else "i64"
        for index, dtype in dtypes.items():
            if dtype not in (*FLOAT_TYPES, common):
                args[index] = self._op("Cast", args[index], to=ONNX_TYPES[common])
        results = add_counterpart(self._model, node, args)
        for index, name in enumerate(node.outputs):
            if name and types[name].dtype not in (*FLOAT_TYPES, common):
                results[index] = self._op("Cast", results[index], to=ONNX_TYPES[types[name].dtype])
        return results

    def _operand(self, name: str, dtype: str) -> str:
        forms = self._values[name]
        own, value = next(iter(forms.items()))
        if own not in FLOAT_TYPES:
            return value
        if dtype not in forms:
            wide = value if own == "f32" or dtype == "f32" else self._operand(name, "f32")
            forms[dtype] = self._op("Cast", wide, to=ONNX_TYPES[dtype])
        return forms[dtype]

    def _shape(self, node: Node, index: int) -> tuple[int, ...]:
        return self._workload.input_type(node, index).shape

    def _scale(self, x: str, factor: float) -> str:
        return self._op("Mul", x, self._model.literal(factor))

    def _swap_last(self, x: str, rank: int) -> str:
        return self._op("Transpose", x, perm=[*range(rank - 2), rank - 1, rank - 2])

    def axpy(self, node: Node, x: str, y: str) -> str:
        return self._op("Add", self._scale(x, node.attributes["alpha"]), y)

    def full(self, node: Node) -> str:
        result, value = self._workload.output_type(node), node.attributes["fill_value"]
        element = np.array(value).astype(
            "f4" if result.dtype in FLOAT_TYPES else STORAGE[result.dtype]
        )
        one = self._model.literal(element, element.dtype)
        return self._op("Expand", one, self._model.integers(*result.shape)) if result.rank else one

    def silu(self, node: Node, x: str) -> str:
        return self._op("QuickGelu", x, alpha=1.0, domain=CONTRIB)

    def copy(self, node: Node, x: str) -> str:
        source, target = self._workload.input_type(node, 0), self._workload.output_type(node)
        if source.dtype in FLOAT_TYPES and target.dtype in FLOAT_TYPES:
            return x  # It is converted where it is used, and copied if it is an output.
        return self._op("Cast", x, to=ONNX_TYPES[target.dtype])

    def rms_norm(self, node: Node, x: str, weight: str | None = None) -> str:
        return self._norm("SimplifiedLayerNormalization", node, x, weight, None)

    def layer_norm(
        self, node: Node, x: str, weight: str | None = None, bias: str | None = None
    ) -> str:
        return self._norm("LayerNormalization", node, x, weight, bias)

    def _norm(self, kind: str, node: Node, x: str, weight: str | None, bias: str | None) -> str:
        weight = weight or self._model.literal(np.ones(self._shape(node, 0)[-1]))
        return self._op(kind, x, weight, bias, axis=-1, epsilon=float(node.attributes["eps"]))

    def matmul(self, node: Node, a: str, b: str, addend: str | None = None) -> str:
        ranks = [len(self._shape(node, index)) for index in (0, 1)]
        flips = [node.attributes["transpose_a"], node.attributes["transpose_b"]]
        shape = self._workload.output_type(node).shape
        if ranks == [2, 1]:
            # Only the right operand is ever packed, so that is where the matrix goes.
            row = self._model.reshape(b, 1, *self._shape(node, 1))
            y = self._op("Gemm", row, a, addend, transB=int(not flips[0]))
            y, addend = self._model.reshape(y, *shape), None
        elif min(ranks) == 1:
            a = self._swap_last(a, ranks[0]) if flips[0] else a
            y = self._op("MatMul", a, self._swap_last(b, ranks[1]) if flips[1] else b)
        else:
            if node.attributes["transpose_out"]:
                a, b, flips = b, a, [not flips[1], not flips[0]]
            if ranks == [2, 2]:
                y = self._op("Gemm", a, b, addend, transA=int(flips[0]), transB=int(flips[1]))
                addend = None
            else:
                y = self._product(a, b, transA=int(flips[0]), transB=int(flips[1]))
        if addend:
            y = self._op("Add", y, addend)
        return self._op("Relu", y) if node.attributes.get("relu") else y

    def _product(self, a: str, b: str, **attributes: float) -> str:
        return self._op("FusedMatMul", a, b, domain=CONTRIB, **attributes)

    def clip(self, node: Node, x: str, low: str | None = None, high: str | None = None) -> str:
        types = [self._workload.types[name] for name in node.inputs if name]
        if any(each.dtype not in FLOAT_TYPES for each in types):
            raise unsupported("there is no ONNX mapping for a clip of integers")
        if not any(bound.rank for bound in types[1:]):
            return self._op("Clip", x, low, high)
        x = self._op("Max", x, low) if low else x
        return self._op("Min", x, high) if high else x

    def relu6(self, node: Node, x: str) -> str:
        return self._op("Clip", x, self._model.literal(0), self._model.literal(6))

    def resize(self, node: Node, x: str) -> str:
        sizes = self._model.integers(*self._workload.output_type(node).shape)
        modes = {name: value for name, value in node.attributes.items() if name != "sizes"}
        return self._op("Resize", x, None, None, sizes, **modes)

    def conv_transpose(self, node: Node, x: str, w: str, bias: str | None = None) -> str:
        axes = conv_axes(self._workload, node)
        extra = [max(-axis.end, 0) for axis in axes]
        direct = all(a.allows_output_padding(n) for a, n in zip(axes, extra, strict=True))
        y = self._op(
            "ConvTranspose",
            *(x, w, bias if direct else None),
            strides=[axis.stride for axis in axes],
            dilations=[axis.dilation for axis in axes],
            pads=[axis.begin for axis in axes] + [max(axis.end, 0) for axis in axes],
            output_padding=extra if direct else None,
            group=node.attributes["group"],
        )
        if direct:
            return y
        y = self._op("Pad", y, self._model.integers(*[0] * (len(axes) + 4), *extra))
        return self._op("Add", y, self._model.reshape(bias, -1, *[1] * len(axes))) if bias else y

    def attention(self, node: Node, q: str, k: str, v: str, mask: str | None = None) -> str:
        batch, heads, queries, width = self._shape(node, 0)
        _, key_heads, keys, _ = self._shape(node, 1)
        scale = float(node.attributes.get("scale", 1 / math.sqrt(max(width, 1))))
        if self._fused_attention and suits_fused_attention(self._workload, node):
            return self._multi_head_attention(node, q, k, v, scale)
        # The queries that share a key head are stacked, so that no key is copied.
        stacked = batch, key_heads, heads // key_heads * queries
        scores = self._product(self._model.reshape(q, *stacked, width), k, transB=1, alpha=scale)
        scores = self._model.reshape(scores, batch, heads, queries, keys)
        if mask and self._workload.input_type(node, 3).dtype != "bool":
            shown = self._op("Not", self._op("Equal", mask, self._model.literal(-np.inf)))
            scores = self._op("Add", scores, self._op("Where", shown, mask, self._model.literal(0)))
            mask = shown
        offset = node.attributes["causal_offset"]
        may_see_nothing = bool(mask) or (node.attributes["causal"] and offset < 0)
        if hides_keys(self._workload, node):
            last = self._model.literal(np.arange(queries)[:, None] + offset, np.int64)
            visible = self._op("LessOrEqual", self._model.integers(*range(keys)), last)
            mask = self._op("And", mask, visible) if mask else visible
        zero = self._model.literal(0)
        if mask:
            barrier = self._op("Where", mask, zero, self._model.literal(np.finfo(np.float32).min))
            scores = self._op("Add", scores, barrier)
        weights = self._op("Softmax", scores, axis=-1)
        if may_see_nothing:
            weights = self._op("Where", mask, weights, zero)
        y = self._op("MatMul", self._model.reshape(weights, *stacked, keys), v)
        return self._model.reshape(y, *self._workload.output_type(node).shape)

    def _multi_head_attention(self, node: Node, q: str, k: str, v: str, scale: float) -> str:
        batch, heads, queries, value_width = self._workload.output_type(node).shape
        key_heads = self._shape(node, 1)[1]

        def by_position(x: str) -> str:
            x = self._op("Transpose", x, perm=[0, 2, 1, 3])
            return self._op("Reshape", x, self._model.integers(0, 0, -1))

        if key_heads != heads:
            sources = self._model.integers(*(h * key_heads // heads for h in range(heads)))
            k, v = (self._op("Gather", x, sources, axis=1) for x in (k, v))
        y = self._op(
            "MultiHeadAttention",
            *(by_position(x) for x in (q, k, v)),
            num_heads=heads,
            scale=scale,
            unidirectional=int(hides_keys(self._workload, node)),
            domain=CONTRIB,
        )
        y = self._model.reshape(y, batch, queries, heads, value_width)
        return self._op("Transpose", y, perm=[0, 2, 1, 3])

    def rope(self, node: Node, x: str, cos: str, sin: str | None = None) -> str:
        shape = self._shape(node, 0)
        axis = node.attributes["axis"] % len(shape) - len(shape)
        neighbours = node.attributes["method"] == "neighbours"

        def alternate(values: str) -> list[str]:
            end, axes, step = (self._model.integers(n) for n in (shape[axis], axis, 2))
            starts = (self._model.integers(start) for start in (0, 1))
            return [self._op("Slice", values, start, end, axes, step) for start in starts]

        if sin is None:
            cos, sin = alternate(cos)
        if neighbours:
            p, q = alternate(x)
        else:
            p, q = self._model.op_with_outputs("Split", 2, x, axis=axis, num_outputs=2)
        first = self._op("Sub", self._op("Mul", p, cos), self._op("Mul", q, sin))
        second = self._op("Add", self._op("Mul", p, sin), self._op("Mul", q, cos))
        if neighbours:
            return self._model.reshape(self._interleave(first, second, axis), *shape)
        return self._op("Concat", first, second, axis=axis)

    def _interleave(self, first: str, second: str, axis: int) -> str:
        pair = (self._op("Unsqueeze", x, self._model.integers(axis)) for x in (first, second))
        return self._op("Concat", *pair, axis=axis)

    def dequantize_u4(self, node: Node, codes: str, scales: str) -> str:
        low = self._op("BitwiseAnd", codes, self._model.literal(15, np.uint8))
        high = self._op("BitShift", codes, self._model.literal(4, np.uint8), direction="RIGHT")
        groups = self._model.reshape(self._interleave(low, high, -1), -1, node.attributes["group"])
        y = self._op("DequantizeLinear", groups, self._model.reshape(scales, -1), axis=0)
        return self._model.reshape(y, *self._workload.output_type(node).shape)

    def _cast(self, x: str, dtype: Any) -> str:
        return self._op("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def _look_up(self, table: Any, indices: str) -> str:
        return self._op("Gather", self._model.literal(table), self._cast(indices, np.int32))

    def dequantize_fp8(self, node: Node, codes: str) -> str:
        kind = node.attributes["format"].upper().replace("F8", "FLOAT8")
        element = getattr(TensorProto, kind + "FN" if kind.endswith("M3") else kind)
        table = TensorProto(data_type=element, dims=[256], raw_data=bytes(range(256)))
        return self._look_up(numpy_helper.to_array(table).astype(np.float32), codes)

    def matmul_integer(self, node: Node, *operands: str | None) -> str:
        return self._as_result(node, self._op("MatMulInteger", *operands))

    def conv_integer(self, node: Node, *operands: str | None) -> str:
        window = {name: node.attributes[name] for name in ("strides", "pads", "dilations", "group")}
        return self._as_result(node, self._op("ConvInteger", *operands, **window))

    def _as_result(self, node: Node, sums: str) -> str:
        return self._op("Cast", sums, to=ONNX_TYPES[self._workload.output_type(node).dtype])

    def dequantize_mxfp4(self, node: Node, codes: str, scales: str) -> str:
        blocks = self._workload.input_type(node, 1).elements
        values = self._model.reshape(self._look_up(mxfp4.PAIRS, codes), blocks, mxfp4.BLOCK)
        factors = self._model.reshape(self._look_up(mxfp4.SCALES, scales), blocks, 1)
        y = self._op("Mul", values, factors)
        return self._model.reshape(y, *self._workload.output_type(node).shape)

    def quantize_mxfp4(self, node: Node, x: str) -> list[str]:
        """For finite inputs whose zeros are positive: ONNX has no way to read a sign bit."""
        model, op = self._model, self._op
        *rows, width = self._shape(node, 0)
        x = model.reshape(x, math.prod(rows) * width // mxfp4.BLOCK, mxfp4.BLOCK)
        magnitudes = op("Abs", x)
        largest = op("ReduceMax", magnitudes, model.integers(1))
        # A logarithm is not exact, so it only finds the nearest power of two to compare with.
        exponent = op("Round", self._scale(op("Log", largest), 1 / math.log(2)))
        scales = op("Clip", op("Add", exponent, model.literal(125)), *map(model.literal, (1, 253)))
        reached = self._scale(self._look_up(mxfp4.SCALES, scales), 4)
        scales = op("Sub", scales, self._cast(op("Less", largest, reached), np.float32))
        magnitudes = op("Div", magnitudes, self._look_up(mxfp4.SCALES, scales))
        codes = self._cast(op("Less", x, model.literal(0)), np.uint8)
        codes = op("Mul", codes, model.literal(8, np.uint8))
        for step in mxfp4.STEPS:
            passed = op("Greater", magnitudes, model.literal(step))
            codes = op("Add", codes, self._cast(passed, np.uint8))
        pairs = model.reshape(codes, *rows, width // 2, 2)
        low, high = model.op_with_outputs("Split", 2, pairs, axis=-1, num_outputs=2)
        codes = op("Add", low, op("Mul", high, model.literal(16, np.uint8)))
        return [
            model.reshape(codes, *rows, width // 2),
            model.reshape(self._cast(scales, np.uint8), *rows, width // mxfp4.BLOCK),
        ]

    def adamw(self, node: Node, theta: str, gradient: str, m: str, v: str) -> list[str]:
        options, scale = node.attributes, self._scale
        lr, beta1, beta2, step = (options[name] for name in ("lr", "beta1", "beta2", "step"))
        # The second bias correction moves out of the root, which saves a pass over memory.
        root = math.sqrt(1 - beta2**step)
        m = self._op("Add", scale(m, beta1), scale(gradient, 1 - beta1))
        v = self._op("Add", scale(v, beta2), scale(self._op("Mul", gradient, gradient), 1 - beta2))
        divisor = self._op("Add", self._op("Sqrt", v), self._model.literal(options["eps"] * root))
        change = scale(self._op("Div", m, divisor), lr * root / (1 - beta1**step))
        return [self._op("Sub", scale(theta, 1 - lr * options["weight_decay"]), change), m, v]

    def selective_scan(self, node: Node, delta: str, u: str, a: str, b: str, c: str) -> str:
        channels, states = self._shape(node, 2)
        a = self._op("Transpose", a)
        body = ModelBuilder(prefix=self._model.name() + "_")
        state, delta_t, drive_t, b_t, c_t = (body.name() for _ in range(5))
        decayed = body.op("Mul", body.op("Exp", body.op("Mul", delta_t, a)), state)
        new_state = body.op("Add", decayed, body.op("Mul", b_t, drive_t))
        out_t = body.op("MatMul", c_t, new_state)
        matrix, row, column, vector = (
            TensorType("f32", shape)
            for shape in ((states, channels), (channels,), (states, 1), (states,))
        )
        step = body.graph(
            {state: matrix, delta_t: row, drive_t: row, b_t: column, c_t: vector},
            {new_state: matrix, out_t: row},
        )
        series = [self._op("Transpose", x) for x in (delta, self._op("Mul", delta, u), b, c)]
        series[2] = self._op("Unsqueeze", series[2], self._model.integers(-1))
        start = self._model.literal(np.zeros(matrix.shape))
        _, out = self._model.op_with_outputs(
            "Scan", 2, start, *series, body=step, num_scan_inputs=4
        )
        return self._op("Transpose", out)
