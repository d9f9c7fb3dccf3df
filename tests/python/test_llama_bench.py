"""Llama cases through the harness, on tiny architectures."""

import json
import shlex
import struct
import subprocess
import sys

import numpy as np
import pytest

TINY = {
    "vocabulary": 301,
    "width": 64,
    "hidden": 160,
    "layers": 3,
    "heads": 4,
    "kv_heads": 2,
    "head_width": 32,
    "rope_theta": 10000,
    "rope_context": 32,
    "prompt": 37,
    "tokens": 5,
}
BIASED = {"tied": False, "attention_bias": True, "mlp_bias": True, "rope_factor": 1}
VARIETY = {
    "plain": {},
    "mxfp4": {"weights": "mxfp4", "tied": False},
    "biased": {**BIASED, "dtype": "f32", "prompt": 101, "linear_scaling": 2, "kv_heads": 1},
    "half": {"dtype": "f16", "cache": "f16", "layers": 1, "prompt": 1, "tokens": 1},
}


@pytest.fixture
def suite(write):
    def write_suite(**cases):
        listed = [{"name": name, "set": values} for name, values in cases.items()]
        document = {"kingpost_suite": 1, "defaults": {"graph": "llama", "set": TINY}}
        return write("tiny.json", json.dumps({**document, "cases": listed}))

    return write_suite


@pytest.fixture
def runner(checkout):
    script = checkout / "tests/python/kernels/llama_runner.py"
    return lambda faults: shlex.join([sys.executable, str(script), faults])


@pytest.fixture
def model(tmp_path):
    """A Hugging Face folder whose architecture is not the suite's."""
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "vocab_size": 97,
        "hidden_size": 32,
        "intermediate_size": 48,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "max_position_embeddings": 128,
        "tie_word_embeddings": True,
    }
    shapes = {f"self_attn.{part}_proj": (32, 32) for part in "qkvo"}
    shapes |= {"mlp.gate_proj": (48, 32), "mlp.up_proj": (48, 32), "mlp.down_proj": (32, 48)}
    shapes |= {"input_layernorm": (32,), "post_attention_layernorm": (32,)}
    shapes = {f"layers.0.{name}": shape for name, shape in shapes.items()}
    shapes |= {"embed_tokens": (97, 32), "norm": (32,)}

    def save(seed):
        random, header, data = np.random.default_rng(seed), {}, b""
        for name, shape in shapes.items():
            values = random.normal(0, 0.4, shape).astype("<f2").tobytes()
            span = [len(data), len(data) + len(values)]
            header[f"model.{name}.weight"] = {"dtype": "F16", "shape": shape, "data_offsets": span}
            data += values
        text = json.dumps(header).encode()
        (tmp_path / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
        (tmp_path / "config.json").write_text(json.dumps(config))
        return tmp_path

    return save


def test_the_suite_and_irons_names_are_the_1b_architecture(kingpost, write):
    names = write("names.txt", "llama_3.2_1b\nllama_3.2_1b_prompt_64_tokens_40\n")
    cases = {
        (each["suite"], each["case"].removeprefix("llama_3.2_1b")): each
        for each in kingpost("list", "llama", names).document["cases"]
    }
    long, short = (cases["llama", f"_prompt_{prompt}_tokens_40"] for prompt in (2048, 64))
    assert sum(np.prod(each["shape"]) for each in long["inputs"][1:]) == 1_235_814_400
    assert long["flops"] == pytest.approx(4.12e12, rel=0.01)
    assert short["bytes"] == pytest.approx(41 * 2 * 1_235_814_400, rel=0.01)
    assert long["labels"]["weights"] == "seeded"
    assert cases["iron", ""]["flops"] == long["flops"]
    assert cases["iron", "_prompt_64_tokens_40"]["inputs"] == short["inputs"]
    quantised = cases["llama", "_prompt_64_tokens_40_mxfp4"]
    head = 128256 * 2048
    weights = head * 8.5 / 8 + (1_235_814_400 - head) * 4.25 / 8
    assert quantised["bytes"] == pytest.approx(41 * weights, rel=0.02)


def test_the_decoder_and_an_independent_model_agree_with_the_reference(kingpost, suite, runner):
    run = kingpost("check", suite(**VARIETY), "--runner", runner("none"))
    assert [result["status"] for result in run.document["results"]] == ["passed"] * 8, run.output
    for result in run.results("kingpost"):
        assert result["relative_error"] < (1e-3 if result["case"] == "half" else 1e-5)


@pytest.mark.parametrize("peer", ["torch", "llama.cpp"])
def test_integer_weights_pass_here_and_in_a_peer(kingpost, suite, needs_peer, peer):
    needs_peer(peer)
    run = kingpost("check", suite(a={"weights": "int8"}, b={"weights": "int4"}), "--against", peer)
    run.assert_passed("kingpost")
    run.assert_passed(peer)
    assert run.results("kingpost")[0]["generation"]["types"]["activations"] == "int8"


def test_the_bound_bites(kingpost, suite, runner):
    wrong = ["rope", "stale", "layer", "bf16", "logit"]
    wrong += [f"bf16+stated+{fault}" for fault in ("rope", "stale", "layer")]
    wanted = dict.fromkeys(wrong, "incorrect_numerical")
    wanted |= {"bf16+stated": "passed", "unknown": "incorrect_dtype"}
    flags = [word for faults in wanted for word in ("--runner", runner(faults))]
    run = kingpost("check", suite(plain={}), *flags)
    assert run.status == 1
    assert {faults: run.result(runner(faults))["status"] for faults in wanted} == wanted
    assert run.result(runner("bf16+stated"))["relative_error"] > 1e-3


def test_the_phases_are_timed_and_compared_apart(kingpost, suite, runner):
    run = kingpost("bench", suite(plain={}), "--runner", runner("slow_prompt"), "--no-history")
    ours, slow = run.document["results"]
    generation = ours["generation"]
    metrics = {metric["type"]: metric["value"] for metric in ours["metrics"]}
    assert metrics["time_to_first_token"] == pytest.approx(generation["prefill"]["median_ns"] / 1e9)
    assert metrics["tokens_per_second"] == pytest.approx(5e9 / generation["decode"]["median_ns"])
    assert generation["types"] == {"weights": "bf16", "activations": "f32", "cache": "f32"}
    assert generation["cache_bytes"] == 2 * 3 * 2 * 32 * 42 * 4
    assert generation["decode"]["ceiling_share"] > 0
    assert ours["peak_bytes"] > generation["weight_bytes"]
    assert slow["generation"]["prefill"]["median_ns"] > 1e8
    (comparison,) = run.document["comparisons"]
    assert [phase["phase"] for phase in comparison["phases"]] == ["prefill", "decode"]
    assert "tokens/s" in run.output


def test_a_run_is_resumed_and_reported(kingpost, suite, binary, tmp_path):
    history = ["--history", tmp_path / "history.db"]
    run = kingpost("bench", suite(plain={}), "--against", binary, *history)
    saved = tmp_path / "saved.json"
    saved.write_text(json.dumps(run.document))

    def command(*words):
        done = subprocess.run([binary, *words], capture_output=True, text=True, cwd=tmp_path)
        assert done.returncode in (0, 1), done.stderr
        return done.stdout

    flags = ["--against", binary, "--budget", "0.05", "--json", saved, "--resume", *history]
    command("bench", suite(plain={}, more={"prompt": 3}), *flags)
    resumed = json.loads(saved.read_text())
    assert resumed["results"][:2] == run.document["results"]
    assert resumed["comparisons"][0] == run.document["comparisons"][0]
    assert len(resumed["results"]) == 4
    assert "First token" in command("report", *history)


def test_a_models_folder_replaces_the_seeded_weights(kingpost, model):
    def check(folder, *flags):
        return kingpost("check", "llama", "--filter", "*_64_tokens_40", "--model", folder, *flags)

    first = check(model(1)).result("kingpost")
    assert first["status"] == "passed"
    assert first["labels"]["weights"] == str(model(1).resolve())
    assert first["generation"]["types"]["weights"] == "f16"
    assert check(model(2)).result("kingpost")["workload"] != first["workload"]
    quantised = check(model(2), "--weights", "mxfp4-layers", "--cache", "bf16").result("kingpost")
    assert quantised["status"] == "passed"
    assert list(quantised["generation"]["types"].values()) == ["f16+mxfp4", "f32", "bf16"]

    too_long = kingpost("check", "llama", "--filter", "*_2048_tokens_40", "--model", model(2))
    assert too_long.status == 2
    assert "context of 128" in too_long.output
    missing = check(model(2) / "missing")
    assert missing.status == 2
    assert "missing" in missing.output


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"prompt": 0}, "prompt is 0"),
        ({"kv_heads": 3}, "no multiple of kv_heads"),
        ({"head_width": 7}, "must be even"),
        ({"linear_scaling": 2}, "one kind of RoPE scaling"),
        ({"weights": "int3"}, "int3"),
        ({"width": 2**31 - 1, "hidden": 2**31 - 1}, "64 bits"),
    ],
)
def test_a_wrong_architecture_is_named(kingpost, suite, values, cause):
    run = kingpost("list", suite(wrong=values))
    assert run.status == 2
    assert cause in " ".join(run.output.split())


@pytest.mark.parametrize("peer", ["torch", "llama.cpp"])
def test_a_peer_passes_on_the_same_weights(kingpost, suite, needs_peer, peer):
    needs_peer(peer)
    run = kingpost("check", suite(**VARIETY), "relu", "--against", peer, "--max-gflop", "1")
    *models, relu = run.results(peer)
    assert [result["status"] for result in models] == ["passed"] * 4, run.output
    assert relu["status"] == ("passed" if peer == "torch" else "unsupported")
    if peer == "llama.cpp":
        types = [list(result["generation"]["types"].values())[:2] for result in models]
        assert types == [["bf16", "bf16"], ["int8+mxfp4", "int8"], ["f32", "f32"], ["f16", "f16"]]


def test_torch_can_be_held_to_f32(kingpost, suite, needs_peer):
    needs_peer("torch")
    only = {"KINGPOST_ROUTES": "widened onednn,widened in*"}
    run = kingpost("bench", suite(plain={}), "--against", "torch", "--no-history", environment=only)
    torch = run.result("torch")
    assert torch["generation"]["types"]["activations"] == "f32"
    assert torch["relative_error"] < 1e-5
    assert torch["route"].startswith("prefill widened")


def test_a_missing_llama_cpp_is_named(kingpost, suite, tmp_path):
    elsewhere = {"KINGPOST_LLAMA_CPP": str(tmp_path)}
    run = kingpost("check", suite(plain={}), "--against", "llama.cpp", environment=elsewhere)
    assert run.status == 2
    assert "llama.h" in run.output
