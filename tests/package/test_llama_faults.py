"""Each fault in a model's folder or in a request gets a message that names it, and status 2."""

import json
import shutil

import kingpost as kp
import pytest
from llama_folders import command, edit_json, save_seeded, torch

safetensors = pytest.importorskip("safetensors.torch")

INDEX = "model.safetensors.index.json"


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    save_seeded(folder, shard_size="500KB", max_position_embeddings=32)
    return folder


def last_shard(folder):
    return max(folder.glob("*.safetensors"))


def rewrite(change, name=None):
    def damage(folder):
        path = folder / name if name else last_shard(folder)
        path.write_bytes(change(path.read_bytes()))

    return damage


def retype(change):
    def damage(folder):
        tensors = safetensors.load(last_shard(folder).read_bytes())
        safetensors.save_file({k: change(v) for k, v in tensors.items()}, last_shard(folder))

    return damage


def config(**fields):
    return lambda folder: edit_json(folder / "config.json", fields)


def tokenizer(change):
    return lambda folder: edit_json(folder / "tokenizer.json", change)


def bpe(**fields):
    return tokenizer(lambda document: document["model"].update(fields))


def split_by(pattern):
    step = {"pattern": {"Regex": pattern}}
    return tokenizer(lambda document: document["pre_tokenizer"]["pretokenizers"][0].update(step))


def index(file):
    def change(document):
        document["weight_map"]["model.norm.weight"] = file

    return lambda folder: edit_json(folder / INDEX, change)


def write(name, **fields):
    return lambda folder: (folder / name).write_text(json.dumps(fields))


def settings(**fields):
    return write("tokenizer_config.json", **fields)


def remove(name):
    return lambda folder: (folder / name).unlink()


FAULTS = [
    (rewrite(lambda data: data[:-1]), ".safetensors: the file is cut off"),
    (rewrite(lambda data: data[:20]), "its header alone needs"),
    (rewrite(lambda data: b""), "it has only 0 bytes"),
    (rewrite(lambda data: data + b"x"), "the file is too long"),
    (rewrite(lambda data: b"<!DOCTYPE html>" + data), "not a safetensors file"),
    (rewrite(lambda data: b"version https://git-lfs.github.com/spec/v1\n"), "git lfs pull"),
    (rewrite(lambda data: data.replace(b'"F32"', b'"F16"', 1)), "the header is inconsistent"),
    (retype(lambda tensor: tensor.to(torch.int8)), "has the type 'I8'"),
    (retype(lambda tensor: tensor * float("nan")), "a logit of"),
    (lambda folder: last_shard(folder).unlink(), ".safetensors: No such file"),
    (index("../model.safetensors"), "not a file within the model's folder"),
    (remove(INDEX), "has neither model.safetensors nor"),
    (config(num_hidden_layers=3), "lack the tensor model.layers.2."),
    (config(num_hidden_layers=1), "'model.layers.1.input_layernorm.weight', for which config.json"),
    (config(intermediate_size=128), "[160,96], but config.json calls for [128,96]"),
    (config(num_key_value_heads=4), "not a multiple of num_key_value_heads"),
    (config(hidden_size="96"), "config.json: hidden_size: expected a whole number"),
    (config(model_type="gpt2"), "the architecture 'gpt2' is not supported"),
    (config(architectures=["Qwen2ForCausalLM"]), "'Qwen2ForCausalLM' is not supported"),
    (config(hidden_act="gelu"), "hidden_act: 'gelu' is not supported"),
    (config(quantization_config={"bits": 4}), "quantised files are not supported"),
    (config(rope_scaling={"rope_type": "yarn"}), "'yarn' is not supported"),
    (rewrite(lambda data: data[:-9], "config.json"), "config.json: the JSON is broken or cut off"),
    (rewrite(lambda data: data.decode().encode("utf-16"), "config.json"), "saved as UTF-8"),
    (remove("config.json"), "config.json: No such file"),
    (remove("tokenizer.json"), "has no tokenizer.json"),
    (bpe(type="Unigram"), "a 'Unigram' tokenizer is not supported"),
    (bpe(byte_fallback=True), "SentencePiece"),
    (bpe(merges=[["a", "absent"]]), "model.merges[0]: 'absent' is not in the vocabulary"),
    (tokenizer({"pre_tokenizer": {"type": "Metaspace"}}), "does not end in ByteLevel"),
    (tokenizer({"normalizer": {"type": "NFC"}}), "normalizer: 'NFC' is not supported"),
    (config(is_causal=False), "is_causal: only causal"),
    (config(sliding_window=8), "sliding_window: a window shorter"),
    (config(layer_types=["sliding_attention"] * 2), "layer_types[0]: 'sliding_attention'"),
    (config(per_layer_config={"0": {"rms_norm_eps": 1}}), "per_layer_config: this is not"),
    (config(rope_parameters={"full_attention": {}}), "rope_parameters.full_attention: RoPE for"),
    (config(transformers_weights="../a.safetensors"), "transformers_weights: '../a"),
    (write("adapter_config.json", r=8), "adapter_config.json: adapters are not supported"),
    (split_by("[[:punct:]]"), "[:punct:], \\X, \\y and \\Y are not supported"),
    (tokenizer({"version": "2.0"}), "version: only '1.0'"),
    (tokenizer({"decoder": None}), "'decoder' is missing"),
    (settings(tokenizer_class="Qwen2Tokenizer"), "tokenizer_class: 'Qwen2Tokenizer' is not"),
    (config(tokenizer_class="T5Tokenizer"), "config.json: tokenizer_class: 'T5Tokenizer'"),
    (settings(tokenizer_class="GPT2Tokenizer", add_prefix_space=True), "add_prefix_space in"),
    (settings(pad_token={"content": "<a>", "single_word": True}), "pad_token.single_word: this"),
    (settings(image_token="<a>", audio_token="<b>"), "no id for the special tokens '<b>' and"),
    (settings(added_tokens_decoder={"x": {}}), "added_tokens_decoder.x: its key must be"),
    (write("added_tokens.json", a="1"), "added_tokens.json: a: expected a whole number"),
    (write("generation_config.json", max_length=2), "no room within the model's max_length of 2"),
    (shutil.rmtree, "no such folder"),
]


@pytest.mark.parametrize(("damage", "words"), FAULTS, ids=[words for _, words in FAULTS])
def test_a_faulty_folder(sound, tmp_path, damage, words):
    folder = shutil.copytree(sound, tmp_path / "model")
    damage(folder)
    out, err = command(folder, "--prompt", "Hi", status=2)
    assert out == ""
    assert words in " ".join(err.split())


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--prompt", "?a" * 40], "beyond the model's context of 32"),
        (["--prompt", b"caf\xe9"], "not UTF-8: it has the byte 0xE9 at offset 3"),
        ([], "needs either --prompt"),
        (["--prompt-file", "absent.txt"], "absent.txt: cannot read it"),
        (["--prompt", "a", "--temperature", "-1"], "--temperature takes a number from 0"),
        (["--prompt", "a", "--top-p", "nan"], "--top-p takes a number from 0 to 1"),
        (["--prompt", "a", "--weights", "int3"], "mxfp4 or mxfp4-layers, not 'int3'"),
        (["--prompt", "a", "--cache", "u8"], "f32, f16 or bf16, not 'u8'"),
    ],
)
def test_a_faulty_request(sound, flags, words):
    assert words in command(sound, *flags, status=2)[1]


def test_a_cache_too_large_for_the_machine(tmp_path):
    folder = tmp_path / "model"
    save_seeded(folder, max_position_embeddings=2**31 - 1, head_dim=256, num_key_value_heads=6)
    _, err = command(folder, "--prompt", "a", "--max-tokens", str(2**31), status=2)
    assert "for a cache of 2147483647 tokens" in err


def test_python_raises_and_carries_on(sound):
    model = kp.Llama(sound)
    for error, words, prompt, options in [
        (ValueError, "the prompt is empty", [], {}),
        (ValueError, "701 is outside the model's vocabulary", [1, 701], {}),
        (ValueError, "beyond the model's context", [1] * 33, {}),
        (ValueError, r"has over \d+ tokens, which is beyond", "a " * 10**6, {}),
        (ValueError, "surrogates not allowed", "\ud800", {}),
        (ValueError, "temperature must be 0 or more", "a", {"temperature": -1}),
        (ValueError, "seed must be from 0", "a", {"seed": -1}),
        (TypeError, "max_tokens must be an integer", "a", {"max_tokens": 1.5}),
        (TypeError, "not bytes", b"a", {}),
    ]:
        with pytest.raises(error, match=words):
            model.generate(prompt, **options)
    assert model.logits([1] * 32).shape == (32, 701)
