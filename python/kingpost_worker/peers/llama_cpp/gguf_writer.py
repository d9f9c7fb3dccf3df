"""Writes a Llama case's weights in llama.cpp's format, a tensor at a time, changing no value."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from gguf import MODEL_ARCH, GGMLQuantizationType, GGUFWriter, get_tensor_name_map

from kingpost_worker.peers import mxfp4
from kingpost_worker.peers.llama import EMBEDDING, Llama, stored_type, weight_names
from kingpost_worker.protocol.arrays import STORAGE, Array, widen_bf16
from kingpost_worker.protocol.implementation import Case

# The name of each coded type, and the bytes of its block.
_CODED = {"mxfp4": ("MXFP4", 17), "int4": ("Q4_0", 18), "int8": ("Q8_0", 34)}


def ggml_type(dtype: str) -> GGMLQuantizationType:
    return GGMLQuantizationType[_CODED[dtype][0] if dtype in _CODED else dtype.upper()]


@dataclass(frozen=True)
class Entry:
    """A tensor of the file. The shape of a coded one is that of its bytes."""

    source: str
    dtype: str
    shape: tuple[int, ...]

    @property
    def storage(self) -> np.dtype[np.generic]:
        return np.dtype(STORAGE.get(self.dtype, "uint8"))


def write_gguf(path: str, case: Case, llama: Llama, fetch: Callable[[str], Array]) -> None:
    """`llama` may have fewer layers and a smaller vocabulary than the case."""
    writer = GGUFWriter(path, "llama")
    _describe(writer, llama)
    names = get_tensor_name_map(MODEL_ARCH.LLAMA, llama.layers)
    entries = []
    for source in weight_names(case):
        if name := names.get_name(source, try_suffixes=(".weight", ".bias")):
            entries.append(entry := _entry(case, llama, source))
            size = int(np.prod(entry.shape)) * entry.storage.itemsize
            writer.add_tensor_info(name, entry.shape, entry.storage, size, ggml_type(entry.dtype))
    # llama.cpp divides each plain frequency by one of these.
    factors = (llama.plain_frequencies() / llama.frequencies()).astype(np.float32)
    writer.add_tensor_info("rope_freqs.weight", factors.shape, factors.dtype, factors.nbytes)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for entry in entries:
        writer.write_tensor_data(_converted(case, llama, entry, fetch))
    writer.write_tensor_data(factors)
    writer.close()


def _describe(writer: GGUFWriter, llama: Llama) -> None:
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(llama.vocabulary)
    writer.add_context_length(llama.prompt + llama.tokens)
    writer.add_block_count(llama.layers)
    writer.add_embedding_length(llama.width)
    writer.add_feed_forward_length(llama.hidden)
    writer.add_head_count(llama.heads)
    writer.add_head_count_kv(llama.kv_heads)
    writer.add_key_length(llama.head_width)
    writer.add_value_length(llama.head_width)
    writer.add_rope_dimension_count(llama.head_width)
    writer.add_rope_freq_base(llama.rope_theta)
    writer.add_layer_norm_rms_eps(llama.norm_eps)


def _entry(case: Case, llama: Llama, source: str) -> Entry:
    shape, dtype = case.workload.types[source].shape, stored_type(case, source)
    if len(shape) == 1:
        return Entry(source, "f32", shape)  # The only type that it takes for gains and biases.
    rows = llama.vocabulary if source in (EMBEDDING, "lm_head.weight") else shape[0]
    if dtype not in _CODED:
        return Entry(source, dtype, (rows, shape[1]))
    blocks = case.workload.types[f"{source}_scales"].shape[1]
    return Entry(source, dtype, (rows, blocks * _CODED[dtype][1]))


def _converted(case: Case, llama: Llama, entry: Entry, fetch: Callable[[str], Array]) -> Array:
    rows = entry.shape[0]
    values = fetch(entry.source)[:rows]
    if entry.dtype in _CODED:
        values = _blocks(values, fetch(f"{entry.source}_scales")[:rows])
    elif entry.dtype == "f32":
        is_bf16 = stored_type(case, entry.source) == "bf16"
        values = widen_bf16(values) if is_bf16 else values.astype(np.float32, copy=False)
    if re.search(r"\.[qk]_proj\.", entry.source):
        # Hugging Face turns element i of a head with i + width/2, and llama.cpp turns neighbours.
        halves = values.reshape(-1, 2, llama.head_width // 2, *values.shape[1:])
        values = halves.swapaxes(1, 2).reshape(values.shape)
    return values


def _blocks(codes: Array, scales: Array) -> Array:
    """A block is its scale, then signed bytes, or bytes that each hold elements i and i + 16."""
    body: Array = codes.reshape(scales.size, -1)
    if body.shape[1] == mxfp4.BLOCK:
        body = body ^ 128
    else:
        first, second = np.split(body, 2, axis=1)
        body = np.stack([first & 15 | second << 4, first >> 4 | second & 240], -1)
    parts = [np.ascontiguousarray(scales).view(np.uint8), body]
    return np.hstack([part.reshape(scales.size, -1) for part in parts]).reshape(len(codes), -1)
