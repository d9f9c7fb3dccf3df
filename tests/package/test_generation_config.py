"""generation_config.json, against transformers' generate."""

import json
import shutil

import kingpost as kp
import numpy as np
import pytest
from llama_folders import command, edit_json, load_reference, save_seeded, torch

PROMPT = [5, 300, 17, 5, 300, 41]


def chosen(folder, **options):
    generation = kp.generate(folder, PROMPT, **options)
    list(generation)
    return generation.tokens


def chosen_by_transformers(folder):
    prompt = torch.tensor([PROMPT])
    done = load_reference(folder).generate(prompt, attention_mask=torch.ones_like(prompt))
    return done[0, len(PROMPT) :].tolist()


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    save_seeded(folder, num_hidden_layers=1, tie_word_embeddings=True)
    return folder


@pytest.fixture
def folder(sound, tmp_path):
    return shutil.copytree(sound, tmp_path / "model")


# Each makes the fields from the plain greedy tokens, so that it is sure to change them.
RULES = {
    "max_new_tokens": lambda _: {"max_new_tokens": 7},
    "max_length": lambda _: {"max_new_tokens": None, "max_length": 11},
    "repetition_penalty": lambda _: {"repetition_penalty": 1.8},
    "no_repeat_ngram_size": lambda _: {"no_repeat_ngram_size": 1},
    "no_repeat_pairs": lambda _: {"no_repeat_ngram_size": 2, "repetition_penalty": 0.2},
    "suppress_tokens": lambda plain: {"suppress_tokens": [plain[2], 9999]},
    "begin_suppress_tokens": lambda plain: {"begin_suppress_tokens": plain[:3]},
    "bad_words_ids": lambda plain: {"bad_words_ids": [plain[1:3], [0, plain[0]]]},
    "min_length": lambda plain: {"eos_token_id": plain[1:4], "min_length": len(PROMPT) + 2},
    "min_new_tokens": lambda plain: {"eos_token_id": plain[1:4], "min_new_tokens": 3},
}


@pytest.mark.parametrize("name", RULES)
def test_greedy_text_follows_the_file(folder, name):
    plain = chosen(folder, temperature=0, max_tokens=60)
    fields = {"do_sample": False, "max_new_tokens": 60} | RULES[name](plain)
    (folder / "generation_config.json").write_text(json.dumps(fields))
    assert plain != chosen(folder) == chosen_by_transformers(folder)


def test_config_json_stands_in_for_a_missing_file(folder):
    (folder / "generation_config.json").unlink()
    fields = {"do_sample": False, "max_length": 40, "repetition_penalty": 0.3}
    edit_json(folder / "config.json", fields)
    assert chosen(folder) == chosen_by_transformers(folder)


def test_the_file_gives_defaults_that_a_request_overrides(sound, folder):
    options = {"temperature": 3.0, "top_k": 20, "top_p": 0.8}
    edit_json(folder / "generation_config.json", options | {"do_sample": True, "max_new_tokens": 9})
    assert chosen(folder, seed=1) == chosen(sound, seed=1, max_tokens=9, **options)
    wanted = "".join(kp.generate(sound, "Hi", seed=1, max_tokens=9, **options))
    assert command(folder, "--prompt", "Hi", "--seed", "1")[0] == wanted
    others = {"temperature": 1.0, "top_k": 0, "top_p": 1.0, "max_tokens": 12, "seed": 1}
    assert chosen(folder, **others) == chosen(sound, **others)


def test_min_p_keeps_those_near_the_likeliest(folder):
    edit_json(folder / "generation_config.json", {"temperature": 1.0, "min_p": 0.5})
    model = kp.Llama(folder)
    logits = model.logits(PROMPT)[-1]
    generations = [model.generate(PROMPT, max_tokens=1, seed=seed) for seed in range(200)]
    for generation in generations:
        list(generation)
    drawn = {generation.tokens[0] for generation in generations}
    assert drawn == set(np.flatnonzero(logits >= logits.max() + np.log(0.5)))


@pytest.mark.parametrize(
    "fields",
    [
        {"num_beams": 4},
        {"stop_strings": ["x"]},
        {"forced_eos_token_id": 0},
        {"sequence_bias": [[[1], 2.0]]},
        {"guidance_scale": 2.0},
        {"typical_p": 0.5},
        {"top_p": "0.9"},
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_what_is_not_done_is_refused_only_when_it_matters(folder, fields):
    edit_json(folder / "generation_config.json", fields)
    model = kp.Llama(folder)
    assert len(model.logits(PROMPT)) == len(PROMPT)
    with pytest.raises((NotImplementedError, ValueError), match=f"json: {next(iter(fields))}: "):
        model.generate(PROMPT)
    if "typical_p" in fields:
        assert len(chosen(folder, temperature=0, max_tokens=2)) == 2
