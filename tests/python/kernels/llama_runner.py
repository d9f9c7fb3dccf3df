"""A runner with its own Llama in NumPy, a token at a time. Its argument names a fault to have."""

import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[3] / "python"))
from kingpost_worker.peers import mxfp4
from kingpost_worker.peers.llama import EMBEDDING, Llama, generating_call, stored_type, weight_names
from kingpost_worker.protocol.arrays import round_to_bf16, widen_bf16
from kingpost_worker.protocol.server import Server

FAULTS = set(sys.argv[1].split("+"))


def rounded(x):
    return widen_bf16(round_to_bf16(x)) if "bf16" in FAULTS else x.astype(np.float32)


def fetch(case, tensors, name):
    values, dtype = tensors.fetch(name), stored_type(case, name)
    if dtype == "mxfp4":
        scales = mxfp4.SCALES[tensors.fetch(f"{name}_scales")].repeat(mxfp4.BLOCK, 1)
        return mxfp4.PAIRS[values].reshape(scales.shape) * scales
    if dtype == "int8":
        return (values - np.float32(128)) * tensors.fetch(f"{name}_scales").repeat(32, 1)
    return widen_bf16(values) if dtype == "bf16" else values.astype(np.float32)


class Runner:
    def routes(self, case):
        return []

    def prepare(self, case, route, tensors):
        llama = self.llama = Llama.of(case)
        self.weights = {name: fetch(case, tensors, name) for name in weight_names(case)}
        scaled = replace(llama, rope_factor=llama.rope_factor / 4) if "rope" in FAULTS else llama
        self.frequencies = scaled.frequencies()
        shape = (llama.layers, 2, llama.prompt + llama.tokens, llama.kv_heads, llama.head_width)
        self.cache = np.zeros(shape, np.float32)
        stated = "bf16" if "stated" in FAULTS else "fp4" if "unknown" in FAULTS else "f32"
        types = {"weights": "f32", "activations": stated, "cache": stated}
        return generating_call(llama, self, tensors, "numpy", types)

    def feed(self, tokens, position, logits):
        if "slow_prompt" in FAULTS and position == 0:
            time.sleep(0.1)
        for place, token in enumerate(tokens, position):
            x = self.weights[EMBEDDING][token]
            for layer in range(self.llama.layers - ("layer" in FAULTS)):
                x = self.layer(x, layer, place)
        head = "model.embed_tokens" if self.llama.tied else "lm_head"
        logits[:] = self.linear(self.norm(x, "model.norm"), head)
        if "logit" in FAULTS and position == self.llama.prompt + self.llama.tokens - 1:
            logits[-1] += 1e-3

    def norm(self, x, name):
        return x / np.sqrt(np.mean(x * x) + self.llama.norm_eps) * self.weights[f"{name}.weight"]

    def linear(self, x, name):
        return self.weights[f"{name}.weight"] @ rounded(x) + self.weights.get(f"{name}.bias", 0)

    def turn(self, x, place):
        first, second = np.split(x, 2, -1)
        turned = (first + 1j * second) * np.exp(1j * place * self.frequencies)
        return np.concatenate([turned.real, turned.imag], -1)

    def layer(self, x, layer, place):
        llama, name = self.llama, f"model.layers.{layer}."
        normal = self.norm(x, name + "input_layernorm")
        q, k, v = (
            self.linear(normal, f"{name}self_attn.{part}_proj").reshape(-1, llama.head_width)
            for part in "qkv"
        )
        slot = min(place, llama.prompt) if "stale" in FAULTS else place
        self.cache[layer, :, slot] = rounded(self.turn(k, place)), rounded(v)
        keys, values = self.cache[layer, :, : slot + 1].repeat(llama.heads // llama.kv_heads, 2)
        scores = np.exp(np.einsum("hd,thd->ht", self.turn(q, place), keys) / llama.head_width**0.5)
        mixed = np.einsum("ht,thd->hd", scores / scores.sum(1, keepdims=True), values)
        x = x + self.linear(mixed.ravel(), name + "self_attn.o_proj")
        normal = self.norm(x, name + "post_attention_layernorm")
        gate, up = (self.linear(normal, f"{name}mlp.{part}_proj") for part in ("gate", "up"))
        return x + self.linear(gate / (1 + np.exp(-gate)) * up, name + "mlp.down_proj")


Server(lambda isa: Runner(), version="1", is_peer=True).serve()
