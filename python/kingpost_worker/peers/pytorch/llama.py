"""Llama in PyTorch, with fused projections, SDPA and a cache that is allocated once.

The best way to take a prompt is seldom the best way to decode, and a whole prompt is too dear to
try each. So each phase's method is chosen on a few layers. On a GPU, the prompt and each step of
decoding are CUDA graphs.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from kingpost_worker.peers.llama import (
    EMBEDDING,
    Llama,
    best_seconds,
    generating_call,
    matrix_types,
    stored_type,
)
from kingpost_worker.peers.memory import has_room
from kingpost_worker.protocol.arrays import Array, to_torch
from kingpost_worker.protocol.implementation import Call, Case, Tensors, chosen_routes
from kingpost_worker.timing.cuda import captured

from .mxfp4 import dequantize
from .ops import onednn_has
from .quantized import decoded
from .vocabulary import torch_type

# A method that is this many times slower than the best on a few rows is not tried on more.
_FEW_ROWS, _HOPELESS_RATIO = 16, 4
_MOST_PROBED_ROWS = 512
# Decoding reads from memory, so its probe must not fit in a cache.
_PROBED_BYTES = 256 << 20
_DEQUANTIZED_ROWS = 1024
_EXPANDED = {"mxfp4": "bf16", "int4": "f32", "int8": "f32"}

Linear = Callable[[Any], Any]
# A weight, and its bias or None.
Affine = tuple[Any, Any]


@dataclass(frozen=True)
class Method:
    name: str
    products: str
    # The type of all else, the cache included.
    stream: str
    packed: bool = False
    # Widens each weight as it is used, and so holds no second copy.
    late: bool = False
    on_gpu: bool = False

    def linear(self, affine: Affine, rows: int) -> Linear:
        inner, outer = torch_type(self.products), torch_type(self.stream)
        weight, bias = affine
        bias = None if bias is None else bias.to(inner)
        if self.late:
            return lambda x: functional.linear(x, weight.to(inner), bias)
        weight = weight.to(inner)
        if not self.packed:
            return lambda x: functional.linear(x.to(inner), weight, bias).to(outer)
        weight = torch.ops.mkldnn._reorder_linear_weight(weight, rows)
        product = torch.ops.mkldnn._linear_pointwise.default
        return lambda x: product(x.to(inner), weight, bias, "none", [], "").to(outer)


@dataclass(frozen=True)
class StoredLayer:
    gains: list[Any]
    # Queries, keys and values; attention's output; gate and up; down.
    affines: list[Affine]


class Layer:
    def __init__(self, llama: Llama, stored: StoredLayer, method: Method, rows: int) -> None:
        self._llama = llama
        # A GPU's fused kernels share keys between heads only in 16 bits.
        self._repeats_keys = method.on_gpu and method.stream == "f32"
        self._gains = [gain.to(torch_type(method.stream)) for gain in stored.gains]
        self._qkv, self._out, self._gate_up, self._down = (
            method.linear(affine, rows) for affine in stored.affines
        )

    def __call__(self, x: Any, turn: Any, cache: Any, position: int, *, last_only: bool) -> Any:
        """`cache` is [2, 1, kv_heads, length, head_width]. Only a prompt has several rows."""
        llama, rows, end = self._llama, len(x), position + len(x)
        heads, turned = llama.heads, llama.heads + llama.kv_heads
        qkv = self._qkv(_normalised(llama, x, self._gains[0])).view(1, rows, -1, llama.head_width)
        qk, v = qkv[:, :, :turned], qkv[:, :, turned:].transpose(1, 2)
        qk = torch.addcmul(qk * turn[0], qk.roll(llama.head_width // 2, -1), turn[1])
        q, k = qk[:, :, :heads].transpose(1, 2), qk[:, :, heads:].transpose(1, 2)
        cache[0, :, :, position:end] = k
        cache[1, :, :, position:end] = v
        if position > 0:
            k, v = cache[:, :, :, :end]
        attend = functional.scaled_dot_product_attention
        if rows == 1 or last_only:
            # The heads that share keys become the rows of one head, which reads the keys once.
            x, q = x[-1:], q[:, :, -1].reshape(1, llama.kv_heads, -1, llama.head_width)
            mixed = attend(q, k, v)
        else:
            if self._repeats_keys:
                k, v = (each.repeat_interleave(heads // llama.kv_heads, 1) for each in (k, v))
            mixed = attend(q, k, v, is_causal=True, enable_gqa=k.shape[1] != heads).transpose(1, 2)
        x = self._out(mixed.reshape(len(x), -1)).add_(x)
        gate, up = self._gate_up(_normalised(llama, x, self._gains[1])).chunk(2, -1)
        return self._down(functional.silu(gate).mul_(up)).add_(x)


def _normalised(llama: Llama, x: Any, gain: Any) -> Any:
    return functional.rms_norm(x, (llama.width,), gain, llama.norm_eps)


class Stack:
    """Layers that one method runs."""

    def __init__(
        self, llama: Llama, stored: Sequence[StoredLayer], method: Method, rows: int
    ) -> None:
        self.dtype = torch_type(method.stream)
        self._layers = [Layer(llama, layer, method, rows) for layer in stored]
        angles = np.outer(np.arange(llama.prompt + llama.tokens), llama.frequencies())[:, None]
        cosines, sines = np.cos(angles), np.sin(angles)
        turns = np.stack([np.dstack([cosines, cosines]), np.dstack([-sines, sines])])
        self._turns = torch.from_numpy(turns).to(stored[0].gains[0].device, self.dtype)

    def __call__(self, x: Any, caches: Any, position: int, *, last_only: bool) -> Any:
        x, turn = x.to(self.dtype), self._turns[:, position : position + len(x)]
        for layer, cache in zip(self._layers, caches, strict=True):
            x = layer(x, turn, cache, position, last_only=last_only and layer is self._layers[-1])
        return x


def _new_caches(llama: Llama, dtype: Any, device: Any) -> list[Any]:
    shape = (2, 1, llama.kv_heads, llama.prompt + llama.tokens, llama.head_width)
    return [torch.zeros(shape, dtype=dtype, device=device) for _ in range(llama.layers)]


class StoredModel:
    """PyTorch has no MXFP4 product, so that becomes bf16, and integers f32. Both are exact."""

    def __init__(self, case: Case, llama: Llama, tensors: Tensors) -> None:
        self._case, self._tensors = case, tensors
        self.embedding = self._weight(EMBEDDING)
        self.gain = self._weight("model.norm.weight")
        self.head = self.embedding if llama.tied else self._weight("lm_head.weight")
        self.layers = [self._layer(f"model.layers.{n}.") for n in range(llama.layers)]

    def _weight(self, name: str) -> Any:
        return self._fetched(name).to(self._tensors.device)

    def _fetched(self, name: str) -> Any:
        dtype = stored_type(self._case, name)
        if dtype in ("int4", "int8"):
            fetched = self._tensors.fetch(name), self._tensors.fetch(f"{name}_scales")
            codes, scales = map(to_torch, fetched, ("u8", "f16"))
            return decoded(codes, scales, None, int(dtype[-1]))
        if dtype != "mxfp4":
            return to_torch(self._tensors.fetch(name), dtype)
        codes, scales = (
            to_torch(self._tensors.fetch(part), "u8").split(_DEQUANTIZED_ROWS)
            for part in (name, f"{name}_scales")
        )
        expand = partial(dequantize, dtype=torch.bfloat16, any_order=False, compiled=False)
        return torch.cat([expand(*part) for part in zip(codes, scales, strict=True)])

    def _affine(self, block: str, *names: str) -> Affine:
        def joined(kind: str) -> Any:
            return torch.cat([self._weight(f"{block}.{name}_proj.{kind}") for name in names])

        biased = f"{block}.{names[0]}_proj.bias" in self._case.workload.types
        return joined("weight"), joined("bias") if biased else None

    def _layer(self, layer: str) -> StoredLayer:
        attention, mlp = f"{layer}self_attn", f"{layer}mlp"
        return StoredLayer(
            [self._weight(f"{layer}{n}_layernorm.weight") for n in ("input", "post_attention")],
            [
                self._affine(attention, "q", "k", "v"),
                self._affine(attention, "o"),
                self._affine(mlp, "gate", "up"),
                self._affine(mlp, "down"),
            ],
        )


class TorchLlama:
    def __init__(self, llama: Llama, stored: StoredModel, prefill: Method, decode: Method) -> None:
        self._llama = llama
        self._embedding = stored.embedding
        self._prefill = Stack(llama, stored.layers, prefill, llama.prompt)
        self._decode = (
            self._prefill if decode == prefill else Stack(llama, stored.layers, decode, 1)
        )
        self._gain = stored.gain.to(self._decode.dtype)
        self._head = decode.linear((stored.head, None), 1)
        self._caches = _new_caches(llama, self._decode.dtype, self._gain.device)

    def feed(self, tokens: Array, position: int, logits: Array) -> None:
        torch.from_numpy(logits).copy_(self._logits(torch.from_numpy(tokens), position))

    def _logits(self, tokens: Any, position: int) -> Any:
        stack = self._decode if position > 0 else self._prefill
        with torch.inference_mode():
            x = self._embedding.index_select(0, tokens)
            x = stack(x, self._caches, position, last_only=True).to(self._decode.dtype)
            return self._head(_normalised(self._llama, x, self._gain))[0]


class GraphedLlama(TorchLlama):
    def __init__(self, llama: Llama, stored: StoredModel, prefill: Method, decode: Method) -> None:
        super().__init__(llama, stored, prefill, decode)
        end = llama.prompt + llama.tokens
        self._tokens = torch.zeros(end, dtype=torch.int32, device=self._gain.device)
        self._steps = {
            first: captured(partial(self._logits, self._tokens[first:last], first))
            for first, last in pairwise([0, *range(llama.prompt, end + 1)])
        }

    def feed(self, tokens: Array, position: int, logits: Array) -> None:
        self._tokens[position : position + len(tokens)].copy_(torch.from_numpy(tokens))
        with torch.inference_mode():
            torch.from_numpy(logits).copy_(self._steps[position]())


def _gpu_methods(dtype: str) -> list[Method]:
    methods = [Method(f"{dtype} eager", dtype, dtype, on_gpu=True)]
    if dtype != "f32":
        methods.append(Method(f"{dtype} eager in f32", dtype, "f32", on_gpu=True))
    return methods


def _methods(dtype: str, elements: int) -> list[Method]:
    """Those that there is room for. The stored weights are held already."""
    methods = [Method(f"{dtype} eager", dtype, dtype)]
    size = 4 if dtype == "f32" else 2
    if onednn_has(dtype) and has_room(2 * size * elements):
        methods.append(Method(f"{dtype} onednn", dtype, dtype, packed=True))
    if dtype == "f32":
        return methods
    methods += [replace(each, name=f"{each.name} in f32", stream="f32") for each in methods]
    methods.append(Method("widened in each call", "f32", "f32", late=True))
    # Both phases may want a copy, and a rival that is prepared later needs room too.
    if has_room((4 + 4 + size) * elements):
        methods.append(Method("widened eager", "f32", "f32"))
        if onednn_has("f32"):
            methods.append(Method("widened onednn", "f32", "f32", packed=True))
    return methods


def _probe(
    llama: Llama, layers: list[StoredLayer], rows: int, position: int, method: Method
) -> float:
    stack = Stack(llama, layers, method, rows)
    device = layers[0].gains[0].device
    caches = _new_caches(replace(llama, layers=len(layers)), stack.dtype, device)
    x = torch.randn(rows, llama.width, device=device)
    with torch.inference_mode():
        work = partial(stack, x, caches, position, last_only=False)
        if not method.on_gpu:
            return best_seconds(work)
        replay = captured(work)
        return best_seconds(lambda: (replay(), torch.cuda.synchronize()))


def _choose(llama: Llama, layers: list[StoredLayer], methods: list[Method]) -> list[Method]:
    """The fastest for the prompt, and for decoding."""
    hopeful = methods
    if llama.prompt > _FEW_ROWS:
        # Widening in each call costs the same for any number of rows.
        times = {m: _probe(llama, layers[:1], _FEW_ROWS, 0, m) for m in methods if not m.late}
        limit = _HOPELESS_RATIO * min(times.values(), default=0)
        hopeful = [method for method in methods if times.get(method, 0) <= limit]
    rows = min(llama.prompt, _MOST_PROBED_ROWS)
    layer_bytes = sum(weight.nbytes for weight, _ in layers[0].affines)
    return [
        min(hopeful, key=partial(_probe, llama, layers[:1], rows, 0)),
        min(
            methods,
            key=partial(_probe, llama, layers[: _PROBED_BYTES // layer_bytes + 1], 1, llama.prompt),
        ),
    ]


def prepare_llama(case: Case, tensors: Tensors) -> Call:
    llama = Llama.of(case)
    stored = StoredModel(case, llama, tensors)
    dtypes = {_EXPANDED.get(dtype, dtype) for dtype in matrix_types(case)}
    dtype = dtypes.pop() if len(dtypes) == 1 else "f32"
    elements = stored.head.numel() + sum(w.numel() for x in stored.layers for w, _ in x.affines)
    on_gpu = case.backend == "cuda"
    offered = _gpu_methods(dtype) if on_gpu else _methods(dtype, elements)
    methods = {method.name: method for method in offered}
    allowed = [methods[name] for name in chosen_routes(list(methods))]
    prefill, decode = both = _choose(llama, stored.layers, allowed)
    types = {
        "weights": "+".join(sorted({dtype if each.late else each.products for each in both})),
        "activations": "f32" if prefill.products == decode.products == "f32" else dtype,
        "cache": decode.stream,
    }
    route = f"prefill {prefill.name}, decode {decode.name}"
    engine = (GraphedLlama if on_gpu else TorchLlama)(llama, stored, prefill, decode)
    return generating_call(llama, engine, tensors, route, types)
