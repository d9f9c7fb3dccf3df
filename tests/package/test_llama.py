"""Logits and text against `transformers`, from Python and from the command."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import kingpost as kp
import numpy as np
import pytest
from llama_folders import (
    BINARY,
    CHECKOUT,
    EXTENSIVE,
    VOCABULARY,
    command,
    edit_json,
    load_reference,
    reference_logits,
    save_seeded,
    smollm2,
    tokenizers,
    torch,
)

LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 32.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}


def drawn_tokens(count):
    return np.random.default_rng(count).integers(VOCABULARY, size=count).tolist()


def error_of(got, wanted):
    """The worst row's, so that one wrong position cannot hide among many."""
    assert got.shape == wanted.shape
    return (np.linalg.norm(got - wanted, axis=1) / np.linalg.norm(wanted, axis=1)).max()


def greedy(reference, tokens, count):
    prompt = torch.tensor([tokens])
    done = reference.generate(
        prompt, attention_mask=torch.ones_like(prompt), do_sample=False, max_new_tokens=count
    )
    return done[0, len(tokens) :].tolist()


@pytest.fixture(scope="module")
def seeded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seeded")
    return folder, save_seeded(folder, rope_parameters=dict(LLAMA3_ROPE), tie_word_embeddings=True)


@pytest.mark.parametrize(
    "settings",
    [
        {"dtype": torch.bfloat16, "rope_parameters": dict(LLAMA3_ROPE), "shard_size": "100KB"},
        {"dtype": torch.float16, "tie_word_embeddings": True, "num_key_value_heads": 6},
        {"head_dim": 22, "attention_bias": True, "mlp_bias": True, "intermediate_size": 131},
        {"rope_parameters": {"rope_type": "linear", "factor": 3.0}, "num_hidden_layers": 1},
        {"num_key_value_heads": 1, "rms_norm_eps": 0.01},
    ],
    ids=["bf16-shards-llama3", "f16-tied", "odd-biased", "linear-one-layer", "one-key-head"],
)
def test_seeded_models_match_transformers(tmp_path, settings):
    reference = save_seeded(tmp_path, **settings)
    assert ("shard_size" in settings) == (tmp_path / "model.safetensors.index.json").exists()
    model = kp.Llama(tmp_path)
    # Transformers rounds RoPE's angles to f32, which costs it accuracy far into a text.
    for count, bound in [(1, 1e-5), (37, 2e-5), (601, 3e-4)]:
        tokens = drawn_tokens(count)
        assert error_of(model.logits(tokens), reference_logits(reference, tokens)) < bound
    generation = model.generate(drawn_tokens(9), max_tokens=12, temperature=0)
    text = "".join(generation)
    assert generation.tokens == greedy(reference, drawn_tokens(9), 12)
    assert (text, generation.stop) == (model.decode(generation.tokens), "max_tokens")


def test_the_older_spelling_of_rope(tmp_path):
    reference = save_seeded(tmp_path, rope_parameters=dict(LLAMA3_ROPE))

    def respell(config):
        config["rope_scaling"] = config.pop("rope_parameters")
        config["rope_theta"] = config["rope_scaling"].pop("rope_theta")
        config["rope_scaling"]["type"] = config["rope_scaling"].pop("rope_type")

    edit_json(tmp_path / "config.json", respell)
    tokens = drawn_tokens(50)
    assert error_of(kp.Llama(tmp_path).logits(tokens), reference_logits(reference, tokens)) < 2e-5


@pytest.mark.parametrize(
    "fields",
    [
        {"rope_scaling": {}},
        {"rope_scaling": None, "rope_theta": 70.0},
        {"rope_scaling": {"type": "linear", "factor": 2.0}},
        {"rope_parameters": {}, "rope_theta": 70.0},
        {"original_max_position_embeddings": 16},
        {"sliding_window": 1024, "layer_types": ["full_attention"] * 2, "pretraining_tp": 2},
        {"transformers_weights": "other.safetensors"},
    ],
    ids=str,
)
def test_fields_that_override_others(seeded, tmp_path, fields):
    folder = shutil.copytree(seeded[0], tmp_path / "model")
    edit_json(folder / "config.json", fields)
    if "transformers_weights" in fields:
        (folder / "model.safetensors").rename(folder / fields["transformers_weights"])
    wanted = reference_logits(load_reference(folder), drawn_tokens(50))
    assert error_of(kp.Llama(folder).logits(drawn_tokens(50)), wanted) < 2e-5


def test_a_head_of_its_own_is_kept_though_the_config_ties_it(tmp_path):
    save_seeded(tmp_path)
    edit_json(tmp_path / "config.json", {"tie_word_embeddings": True})
    wanted = reference_logits(load_reference(tmp_path), drawn_tokens(5))
    assert error_of(kp.Llama(tmp_path).logits(drawn_tokens(5)), wanted) < 2e-5


def nearest_mxfp4(weight):
    """Each block takes the best of three scales."""
    blocks, sizes = weight.reshape(-1, 32).double(), torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    usual = blocks.abs().amax(1, keepdim=True).log2().floor() - 2
    scales = 2 ** torch.stack([usual, usual + 1, usual - 1])
    even_first = sizes[[0, 2, 4, 6, 1, 3, 5, 7]]
    nearest = ((blocks.abs() / scales)[..., None] - even_first).abs().argmin(-1)
    tries = even_first[nearest] * scales * blocks.sign()
    importance = 0.25 + (blocks / blocks.abs().amax(1, keepdim=True)).square()
    best = (importance * (tries - blocks).square()).sum(-1).argmin(0)
    return tries[best, torch.arange(len(blocks))].reshape(weight.shape)


def test_mxfp4_computes_with_the_rounded_weights(tmp_path):
    reference = save_seeded(tmp_path, intermediate_size=131)
    for weight in reference.requires_grad_(False).model.layers.parameters():
        if weight.ndim == 2 and weight.shape[1] % 32 == 0:
            weight.copy_(nearest_mxfp4(weight))
    model = kp.Llama(tmp_path, weights="mxfp4-layers")
    for tokens in (drawn_tokens(1), drawn_tokens(45)):
        assert error_of(model.logits(tokens), reference_logits(reference, tokens)) < 2e-5


def test_quantised_smollm2_stays_near_the_stored_one():
    text = (CHECKOUT / "LICENSE").read_text()[:1500]

    def predicted(weights):
        return torch.as_tensor(kp.Llama(smollm2(), weights=weights).logits(text)).log_softmax(-1)

    wanted = predicted("stored")
    for weights, most in {"int8": 0.02, "int4": 0.4, "mxfp4": 0.7}.items():
        divergence = (wanted.exp() * (wanted - predicted(weights))).sum(-1).mean()
        assert 0 < divergence < most, weights


def test_a_prompt_that_extends_the_last_gives_what_a_new_model_does(seeded):
    def continued(model, tokens):
        generation = model.generate(tokens, max_tokens=6, temperature=0)
        list(generation)
        return generation.tokens

    used, prompt = kp.Llama(seeded[0]), drawn_tokens(20)
    for kept, more in ((6, 9), (6, 1), (2, 5), (0, 1), (6, 600)):
        prompt = prompt + continued(used, prompt)[:kept] + drawn_tokens(more)
        assert continued(used, prompt) == continued(kp.Llama(seeded[0]), prompt)


def test_a_name_is_found_in_hugging_faces_cache(seeded, tmp_path, monkeypatch):
    shutil.copytree(seeded[0], tmp_path / "models--some--name/snapshots/abc")
    (tmp_path / "models--some--name/refs").mkdir()
    (tmp_path / "models--some--name/refs/main").write_text("abc")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    assert (kp.Llama("some/name").logits([1]) == kp.Llama(seeded[0]).logits([1])).all()
    with pytest.raises(ValueError, match="some/other"):
        kp.Llama("some/other")


def test_a_generation_that_ends_at_once_says_why(tmp_path):
    first = greedy(save_seeded(tmp_path), drawn_tokens(4), 1)
    edit_json(tmp_path / "generation_config.json", {"eos_token_id": first})
    with pytest.warns(UserWarning, match="first token ends the text"):
        assert not list(kp.generate(tmp_path, drawn_tokens(4), temperature=0))


@pytest.mark.parametrize(("cache", "epsilon"), [("float16", 2**-11), ("bf16", 2**-8)])
def test_a_narrow_cache_costs_about_its_rounding(seeded, cache, epsilon):
    folder, reference = seeded
    tokens = drawn_tokens(40)
    got = kp.Llama(folder, cache=cache).logits(tokens)
    assert epsilon / 10 < error_of(got, reference_logits(reference, tokens)) < epsilon * 20


def test_the_command_streams_what_python_does(seeded):
    folder, _ = seeded
    prompt = "- [déjà, vu] 日本"
    options = {"max_tokens": 60, "temperature": 1.5, "top_k": 400, "top_p": 0.95}
    flags = [word for k, v in options.items() for word in ("--" + k.replace("_", "-"), str(v))]
    out, err = command(folder, "--prompt", prompt, *flags)
    assert re.search(r"time to first token: [\d.]+ .?s.*\n.*60 tokens: [\d.]+ tokens/s", err)
    seed = int(re.search(r"--seed (\d+)", err)[1])
    assert out == "".join(kp.generate(folder, prompt, seed=seed, **options))
    assert out != "".join(kp.generate(folder, prompt, seed=seed + 1, **options))
    flags += ["--seed", str(seed), "--prompt-file", "-"]
    assert command(folder, *flags, input=prompt.encode())[0] == out


def test_a_prompt_file_saved_on_windows(seeded):
    flags = ["--seed", "1", "--max-tokens", "20"]
    saved = "\ufeffa\r\n\r\nb\r\n".encode()
    wanted, _ = command(seeded[0], *flags, "--prompt", "a\n\nb\n")
    assert command(seeded[0], *flags, "--prompt-file", "-", input=saved)[0] == wanted


def test_the_opening_token_comes_once(seeded):
    model = kp.Llama(seeded[0])
    plain = model.logits("Hi")
    np.testing.assert_array_equal(plain, model.logits(model.encode("Hi")))
    np.testing.assert_array_equal(plain, model.logits("<|begin_of_text|>Hi"))
    assert model.logits("").shape == (1, VOCABULARY)


def test_generation_stops_at_an_end_token_and_at_the_context(tmp_path):
    wanted = greedy(save_seeded(tmp_path, max_position_embeddings=16), drawn_tokens(10), 6)
    generation = kp.generate(tmp_path, drawn_tokens(10), max_tokens=2**62, temperature=0)
    list(generation)
    assert (generation.tokens[:-1], generation.stop) == (wanted, "context")
    assert "context of 16 tokens" in command(tmp_path, "--prompt", "Hi")[1]

    edit_json(tmp_path / "generation_config.json", {"eos_token_id": [700, wanted[3]]})
    model = kp.Llama(tmp_path)
    generation = model.generate(drawn_tokens(10), temperature=0)
    assert "".join(generation) == model.decode(wanted[:3])
    assert (generation.tokens, generation.stop) == (wanted[:4], "end_token")
    assert generation.first_token_seconds > 0
    assert generation.tokens_per_second > 0


def test_generations_may_be_interleaved_or_on_threads(seeded):
    model = kp.Llama(seeded[0])

    def start(length):
        return model.generate(drawn_tokens(length), max_tokens=8, temperature=0)

    lengths = [3, 20, 11]
    alone = [list(start(length)) for length in lengths]
    assert list(zip(*map(start, lengths), strict=False)) == list(zip(*alone, strict=False))
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(list, map(start, lengths))) == alone


def test_smollm2_matches_transformers():
    folder = smollm2()
    reference = load_reference(folder)
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    prompt = "<|im_start|>user\nSay hello in Chinese.<|im_end|>\n<|im_start|>assistant\n"
    tokens = tokenizer.encode(prompt).ids
    got = kp.Llama(folder).logits(prompt)
    np.testing.assert_allclose(got, reference_logits(reference, tokens), rtol=0, atol=5e-4)
    out, _ = command(folder, "--prompt", prompt, "--temperature", "0", "--max-tokens", "16")
    assert out == tokenizer.decode(greedy(reference, tokens, 16))


@pytest.mark.skipif(not EXTENSIVE, reason="needs KINGPOST_EXTENSIVE=1")
def test_the_documents_example(python, tmp_path):
    (tmp_path / "smollm2").symlink_to(smollm2())
    python(re.search(r"```python\n(.*?)```", (CHECKOUT / "docs/llama.md").read_text(), re.S)[1])


def test_smollm2_needs_little_beyond_its_weights_and_cache(python):
    folder = smollm2()
    words = [str(BINARY), "generate", "--model", str(folder), "--threads", "2"]
    words += ["--prompt", "one" + " two" * 99, "--max-tokens", "2"]
    # A child's peak starts from its parent's, so the parent is a fresh interpreter.
    peak = python(f"""
        import resource, subprocess
        subprocess.run({words}, check=True, capture_output=True)
        print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)""")
    cache = 2 * 30 * 3 * 101 * 64 * 4
    assert int(peak) < 1.15 * ((folder / "model.safetensors").stat().st_size + cache)
