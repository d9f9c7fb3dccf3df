"""Each operator in PyTorch's terms.

That is the expression in its definition, unless `Translator` has a method of its name.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch.nn import functional

from kingpost_worker.protocol.arrays import LONG_NAMES
from kingpost_worker.protocol.implementation import unsupported
from kingpost_worker.protocol.workload import (
    FLOAT_TYPES,
    MOVES,
    Node,
    Workload,
    conv_axes,
    hides_keys,
)

from . import composites, mxfp4
from .expression import OUT, OuterCall, evaluate, works
from .program import Program, Variable
from .quantized import onednn_convolution
from .vocabulary import attribute_value, torch_type

_TYPE_NAMES = {torch_type(name): name for name in LONG_NAMES}


def has_mapping(node: Node) -> bool:
    return bool(node.definition.torch) or hasattr(Translator, node.op)


def onednn_has(dtype: str) -> bool:
    if not torch.backends.mkldnn.is_available():
        return False
    if dtype == "bf16":
        return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
    return dtype == "f32" or bool(torch.ops.mkldnn._is_mkldnn_fp16_supported())


def suits_linear(workload: Workload, product: Node) -> bool:
    """Whether a product can be written as a Linear layer, which is all that oneDNN is given."""
    a, b = workload.input_type(product, 0), workload.input_type(product, 1)
    return (b.rank == 2 or (a.rank == 2 and b.rank == 1)) and a.elements * b.elements > 0


def shares_keys(workload: Workload, attention: Node) -> bool:
    return workload.input_type(attention, 0).shape[1] != workload.input_type(attention, 1).shape[1]


def suits_onednn_bytes(workload: Workload, node: Node, args: list[Any]) -> bool:
    if node.op != "conv_integer" or any(node.inputs[2:]) or not torch.is_tensor(args[1]):
        return False
    pads, types = node.attributes["pads"], {workload.input_type(node, i).dtype for i in (0, 1)}
    return args[1].ndim == 4 and types == {"i8"} and pads[:2] == pads[2:]


def _arguments(node: Node, operands: list[Any]) -> dict[str, Any]:
    names = node.definition.attributes
    attributes = {name: attribute_value(name, node.attributes.get(name)) for name in names}
    return node.definition.named(operands) | attributes


def _is_view(result: Any, operands: list[Any]) -> bool:
    memory = result.untyped_storage()
    return any(torch.is_tensor(each) and each.untyped_storage() is memory for each in operands)


class Translator:
    """Turns a workload into a Program.

    `method` is "eager" for PyTorch's own choices, or names a library to call for products and
    convolutions: "onednn", "mkl" or "col2im". With `widened`, all arithmetic is in f32.
    A call that can write to one of `outputs` does so; the rest take memory from the allocator.
    """

    def __init__(
        self,
        workload: Workload,
        outputs: list[str],
        method: str,
        *,
        widened: bool,
        compiles_expansion: bool = False,
        repeats_keys: bool = False,
    ) -> None:
        self._workload = workload
        self._outputs: dict[str, Any] = dict.fromkeys(outputs)
        self._written: set[str] = set()
        self._method = method
        self._widened = widened
        self._compiles_expansion = compiles_expansion
        self._repeats_keys = repeats_keys
        self._program = Program()
        self._call = self._program.call
        self._view = self._program.view
        # For each name, the tensor in every type that has been needed, the original first.
        self._values: dict[str, dict[str, Any]] = {}

    def translate(self, fetch: Callable[[str], Any]) -> Callable[..., Any]:
        """The function takes the inputs that are not constants, then `outputs`, and returns a list.

        A constant is fetched late and dropped early, so that weights are seldom held twice.
        """
        workload = self._workload

        def need(names: Iterable[str | None]) -> None:
            for name in names:
                if name and name not in self._values:
                    self._values[name] = {workload.types[name].dtype: fetch(name)}

        for name in workload.variables:
            self._values[name] = {workload.types[name].dtype: self._program.argument()}
        self._outputs = {name: self._program.argument() for name in self._outputs}
        for node in workload.nodes:
            need(node.inputs)
            self._apply(node)
            for name in workload.constants.intersection(node.inputs):
                if workload.uses(name) == 1:
                    del self._values[name]
        need(workload.outputs)
        results = [self._dense(name) for name in workload.outputs]
        return self._program.build(results, freeze=self._method == "compile")

    def _apply(self, node: Node) -> None:
        if node.op in MOVES:
            dtype, value = next(iter(self._values[node.inputs[0] or ""].items()))
            args = [value]
        else:
            dtype = self._arithmetic(node)
            args = [self._operand(node, name, dtype) if name else None for name in node.inputs]
        if self._method == "onednn" and suits_onednn_bytes(self._workload, node, args):
            output = self._workload.output_type(node).dtype
            convolve = onednn_convolution(
                args[1],
                self._workload.input_type(node, 0).shape,
                torch_type(output),
                node.attributes,
            )
            self._values[node.outputs[0]] = {output: self._call(convolve, args[0])}
            return
        if not hasattr(self, node.op):
            self._apply_expression(node, args)
            return
        result = getattr(self, node.op)(node, *args)
        if node.op == "copy":
            dtype = self._workload.output_type(node).dtype
        results = result if isinstance(result, list) else [result]
        for name, value in zip(node.outputs, results, strict=False):
            if name:
                own = self._workload.types[name].dtype
                self._values[name] = {dtype if own in FLOAT_TYPES else own: value}

    def _apply_expression(self, node: Node, operands: list[Any]) -> None:
        """Tries the expression on stand-ins, to see what it gives and which forms PyTorch has."""
        text = node.definition.torch
        stand_ins = [self._stand_in(node, index, value) for index, value in enumerate(operands)]
        try:
            tried = evaluate(text, _arguments(node, stand_ins))
        except (RuntimeError, ValueError, TypeError, IndexError) as error:
            raise unsupported(f"PyTorch's {node.op}: {str(error).splitlines()[0]}") from error
        several = not torch.is_tensor(tried)
        samples = list(tried) if several else [tried]
        if not any(isinstance(value, Variable) for value in operands):
            results = samples
        elif several:
            fresh = not any(_is_view(sample, stand_ins) for sample in samples)
            whole = self._program.expression(text, _arguments(node, operands), fresh=fresh)
            item = self._call if fresh else self._view
            results = [item(operator.getitem, whole, index) for index in range(len(samples))]
        elif _is_view(tried, stand_ins):
            # A view of all of a tensor is as good as new memory, if nothing else uses that.
            fresh = tried.numel() == stand_ins[0].numel() and self._is_spent(node, 0, operands[0])
            results = [self._program.expression(text, _arguments(node, operands), fresh=fresh)]
        else:
            results = [self._best_form(node, operands, stand_ins, tried)]
        for name, value, sample in zip(node.outputs, results, samples, strict=False):
            if name:
                own = self._workload.types[name].dtype
                if own in FLOAT_TYPES and _TYPE_NAMES.get(sample.dtype) in FLOAT_TYPES:
                    self._values[name] = {_TYPE_NAMES[sample.dtype]: value}
                elif sample.dtype == torch_type(own):
                    self._values[name] = {own: value}
                else:
                    self._values[name] = {own: self._call(torch.Tensor.to, value, torch_type(own))}

    def _stand_in(self, node: Node, index: int, value: Any) -> Any:
        """It takes no memory, and is fit to be a divisor or an index."""
        if not isinstance(value, Variable):
            return value
        forms = self._values[node.inputs[index] or ""]
        dtype = next(dtype for dtype, form in forms.items() if form is value)
        element = 0 if node.definition.kind(index) in ("index", "i32") else 1
        shape = self._workload.input_type(node, index).shape
        return torch.full((), element, dtype=torch_type(dtype)).expand(shape)

    def _best_form(self, node: Node, operands: list[Any], stand_ins: list[Any], tried: Any) -> Any:
        """As one would write it: with plain numbers, and in place or straight into the output."""
        text, output = node.definition.torch, node.outputs[0]
        for index, value in enumerate(operands):
            if torch.is_tensor(value) and value.ndim == 0:
                trial = [*stand_ins[:index], value.item(), *stand_ins[index + 1 :]]
                if works(text, _arguments(node, trial), tried):
                    stand_ins, operands[index] = trial, trial[index]
        arguments, trials = _arguments(node, operands), _arguments(node, stand_ins)
        if call := OuterCall.of(text):
            spent = [
                name
                for index, name in enumerate(node.definition.inputs)
                if index < len(operands) and self._may_overwrite(node, index, arguments[name])
            ]
            for name, form in call.in_place():
                fits = name in spent and trials[name].dtype == tried.dtype
                if fits and works(form, trials | {name: tried.fill_(1)}, tried):
                    return self._program.expression(form, arguments, fresh=True)
            fits = tried.dtype == torch_type(self._workload.output_type(node).dtype)
            for form in call.into_out() if fits and output in self._outputs else ():
                if works(form, trials | {OUT: tried}, tried):
                    self._written.add(output)
                    arguments[OUT] = self._outputs[output]
                    return self._program.expression(form, arguments, fresh=False)
        return self._program.expression(text, arguments, fresh=True)

    def _operand(self, node: Node, name: str, dtype: str) -> Any:
        forms, types = self._values[name], self._workload.types
        own, value = next(iter(forms.items()))
        # An f32 number would only lose precision, and does not decide the result's type.
        is_number = own == "f32" and types[name].rank == 0 and not hasattr(self, node.op)
        if own not in FLOAT_TYPES or (is_number and self._workload.output_type(node).rank):
            return value
        if dtype not in forms:
            forms[dtype] = self._call(torch.Tensor.to, value, torch_type(dtype))
        return forms[dtype]

    def _dense(self, name: str) -> Any:
        """An output is row-major and has its own memory, as it must for every implementation."""
        dtype = self._workload.types[name].dtype
        own, value = next(iter(self._values[name].items()))
        if name in self._written:
            return value
        if own == dtype and isinstance(value, Variable) and value.fresh:
            return self._call(torch.Tensor.contiguous, value)
        return self._dense_copy(name, value)

    def _dense_copy(self, name: str, x: Any) -> Any:
        if name in self._outputs and isinstance(x, Variable):
            self._written.add(name)
            return self._view(torch.Tensor.copy_, self._outputs[name], x)
        dtype, layout = torch_type(self._workload.types[name].dtype), torch.contiguous_format
        return self._call(torch.Tensor.to, x, dtype, copy=True, memory_format=layout)

    def _call_into(self, node: Node, function: Any, *args: Any, **kwargs: Any) -> Any:
        """For a function that takes `out`, and gives the node's result."""
        name, varies = node.outputs[0], any(isinstance(arg, Variable) for arg in args)
        same_type = self._arithmetic(node) == self._workload.output_type(node).dtype
        if name not in self._outputs or not varies or not same_type:
            return self._call(function, *args, **kwargs)
        self._written.add(name)
        return self._view(function, *args, **kwargs, out=self._outputs[name])

    def _arithmetic(self, node: Node) -> str:
        return "f32" if self._widened else self._workload.compute_type(node)

    def _is_spent(self, node: Node, index: int, value: Any) -> bool:
        """Whether an input is the program's own memory, which nothing but this node needs."""
        is_fresh = isinstance(value, Variable) and value.fresh
        return is_fresh and self._workload.uses(node.inputs[index] or "") == 1

    def _may_overwrite(self, node: Node, index: int, value: Any) -> bool:
        shape = self._workload.output_type(node).shape
        return (
            self._is_spent(node, index, value)
            and self._workload.input_type(node, index).shape == shape
        )

    def _swap_last(self, x: Any, wanted: bool = True) -> Any:
        return self._view(torch.transpose, x, -1, -2) if wanted else x

    def copy(self, node: Node, x: Any) -> Any:
        return self._dense_copy(node.outputs[0], x)

    def rms_norm(self, node: Node, x: Any, weight: Any = None) -> Any:
        row = self._workload.output_type(node).shape[-1:]
        return self._call(torch.rms_norm, x, row, weight, node.attributes["eps"])

    def layer_norm(self, node: Node, x: Any, weight: Any = None, bias: Any = None) -> Any:
        row = self._workload.output_type(node).shape[-1:]
        return self._call(torch.layer_norm, x, row, weight, bias, node.attributes["eps"])

    def rope(self, node: Node, x: Any, cos: Any, sin: Any = None) -> Any:
        rank = self._workload.output_type(node).rank
        axis = node.attributes["axis"] % rank - rank
        if sin is None:
            pairs = self._view(torch.unflatten, cos, axis, (-1, 2))
            cos, sin = (self._view(torch.select, pairs, axis, index) for index in (0, 1))
        neighbours = node.attributes["method"] == "neighbours"
        return self._call(composites.rope, x, cos, sin, axis, neighbours)

    def dequantize_u4(self, node: Node, codes: Any, scales: Any) -> Any:
        return self._call(composites.dequantize_u4, codes, scales, node.attributes["group"])

    def quantize_mxfp4(self, node: Node, x: Any) -> list[Any]:
        results = self._call(mxfp4.quantize, x)
        return [self._call(operator.getitem, results, index) for index in range(2)]

    def dequantize_mxfp4(self, node: Node, codes: Any, scales: Any) -> Any:
        return self._call(
            mxfp4.dequantize,
            *(codes, scales, torch_type(self._arithmetic(node))),
            any_order=node.attributes.get("any_order", False),
            compiled=self._compiles_expansion,
        )

    def selective_scan(self, node: Node, *args: Any) -> Any:
        return self._call(composites.selective_scan, *args)

    def adamw(self, node: Node, *args: Any) -> list[Any]:
        results = self._call(composites.adamw, *args, node.attributes)
        return [self._call(operator.getitem, results, index) for index in range(3)]

    def attention(self, node: Node, q: Any, k: Any, v: Any, mask: Any = None) -> Any:
        _, heads, queries, _ = self._workload.input_type(node, 0).shape
        _, key_heads, keys, _ = self._workload.input_type(node, 1).shape
        causal, offset = hides_keys(self._workload, node), node.attributes["causal_offset"]
        if mask is not None:
            # The fused kernel takes masks of four axes only.
            shape = (1, 1, 1, 1, *self._workload.input_type(node, 3).shape)[-4:]
            mask = self._view(torch.reshape, mask, shape)
        if causal and (offset != 0 or mask is not None):
            visible = torch.ones(queries, keys, dtype=torch.bool).tril(offset)
            if mask is None:
                mask = visible
            elif self._workload.input_type(node, 3).dtype == "bool":
                mask = self._call(torch.logical_and, mask, visible)
            else:
                mask = self._call(torch.Tensor.masked_fill, mask, ~visible, float("-inf"))
            causal = False
        if self._repeats_keys and heads != key_heads:
            k, v = (self._call(torch.repeat_interleave, x, heads // key_heads, 1) for x in (k, v))
            key_heads = heads
        return self._call(
            functional.scaled_dot_product_attention,
            *(q, k, v, mask),
            is_causal=causal,
            scale=node.attributes.get("scale"),
            enable_gqa=heads != key_heads,
        )

    def matmul(self, node: Node, a: Any, b: Any, addend: Any = None) -> Any:
        ranks = [self._workload.input_type(node, index).rank for index in (0, 1)]
        flips = [node.attributes["transpose_a"], node.attributes["transpose_b"]]
        turned = node.attributes["transpose_out"] and min(ranks) > 1
        if turned and ranks[0] == ranks[1]:
            a, b, flips, turned = b, a, [not flips[1], not flips[0]], False
        a = self._swap_last(a, flips[0])
        relu = node.attributes.get("relu", False)
        if self._method in ("onednn", "mkl") and suits_linear(self._workload, node):
            x, weight = (b, a) if ranks[1] == 1 else (a, self._swap_last(b, not flips[1]))
            columns = self._workload.output_type(node).shape[-1:]
            bias = None
            if addend is not None and not turned and self._addend_shape(node) == columns:
                bias, addend = addend, None
            fuse_relu = relu and addend is None and self._method == "onednn"
            y = self._linear(node, x, weight, bias, fuse_relu)
            relu = relu and not fuse_relu
        elif addend is not None and ranks == [2, 2]:
            add = torch.Tensor.addmm_ if self._may_overwrite(node, 2, addend) else torch.addmm
            y, addend = self._call(add, addend, a, self._swap_last(b, flips[1])), None
        elif addend is None and not turned and not relu and min(ranks) > 1:
            return self._call_into(node, torch.matmul, a, self._swap_last(b, flips[1]))
        else:
            y = self._call(torch.matmul, a, self._swap_last(b, flips[1]))
        if turned:
            y = self._call(torch.transpose, y, -1, -2)
        if addend is not None:
            y = self._call(torch.Tensor.add_ if isinstance(y, Variable) else torch.add, y, addend)
        return self._call(torch.relu_, y) if relu else y

    def _addend_shape(self, node: Node) -> tuple[int, ...]:
        return self._workload.input_type(node, 2).shape

    def _linear(self, node: Node, x: Any, weight: Any, bias: Any, relu: bool) -> Any:
        if not isinstance(weight, Variable):
            rows = self._workload.output_type(node).elements // len(weight)
            if self._method == "mkl":
                packed = torch.ops.mkl._mkl_reorder_linear_weight(weight, rows)
                return self._call(torch.ops.mkl._mkl_linear.default, x, packed, weight, bias, rows)
            weight = torch.ops.mkldnn._reorder_linear_weight(weight, rows)
        elif self._method == "mkl":
            return self._call(functional.linear, x, weight, bias)
        linear = torch.ops.mkldnn._linear_pointwise.default
        return self._call(linear, x, weight, bias, "relu" if relu else "none", [], "")

    def conv_transpose(self, node: Node, x: Any, w: Any, bias: Any = None) -> Any:
        # PyTorch cuts the same from both ends, and may give a little back at the far one.
        axes = conv_axes(self._workload, node)
        padding, extra, margins = [], [], []
        for axis in axes:
            direct = axis.allows_output_padding(axis.begin - axis.end)
            if self._method == "onednn":  # It gives back less than a stride, whatever the dilation.
                direct = direct and axis.begin - axis.end < axis.stride
            padding.append(axis.begin if direct else min(axis.begin, max(axis.end, 0)))
            extra.append(axis.begin - axis.end if direct else 0)
            margins.append((padding[-1] - axis.begin, padding[-1] - extra[-1] - axis.end))
        late_bias = bias is not None and any(end > 0 for _, end in margins)
        steps = [axis.stride for axis in axes], [axis.dilation for axis in axes]
        y = self._convolve(node, x, w, None if late_bias else bias, padding, extra, *steps)
        if any(margin != (0, 0) for margin in margins):
            y = self._call(functional.pad, y, [n for margin in reversed(margins) for n in margin])
        if late_bias:
            y = self._call(torch.add, y, self._view(torch.reshape, bias, [-1] + [1] * len(axes)))
        return y

    def _convolve(self, node: Node, x: Any, w: Any, bias: Any, *geometry: list[int]) -> Any:
        padding, extra, strides, dilations = geometry
        groups = node.attributes["group"]
        if self._method not in ("onednn", "col2im"):
            convolve = getattr(torch, f"conv_transpose{len(strides)}d")
            return self._call(convolve, x, w, bias, strides, padding, extra, groups, dilations)
        shape, taps = (list(self._workload.input_type(node, index).shape) for index in (0, 1))
        taps = taps[2:]
        flat = len(strides) == 1
        if flat:
            x, w = (self._view(torch.unsqueeze, tensor, 2) for tensor in (x, w))
            padding, extra = [0, *padding], [0, *extra]
            strides, dilations, taps = [1, *strides], [1, *dilations], [1, *taps]
            shape.insert(2, 1)
        if self._method == "col2im":
            convolve = getattr(torch._C._nn, f"slow_conv_transpose{len(strides)}d")
            y = self._call(convolve, x, w, taps, bias, strides, padding, extra, dilations)
        else:
            # With packed weights it works in channels-last order.
            layer = padding, extra, strides, dilations, groups
            if not isinstance(w, Variable):
                w = torch.ops.mkldnn._reorder_convolution_transpose_weight(w, *layer, shape)
            convolve = torch.ops.mkldnn._convolution_transpose_pointwise.default
            y = self._call(convolve, x, w, bias, *layer, "none", [], "")
        return self._call(torch.squeeze, y, 2) if flat else y
