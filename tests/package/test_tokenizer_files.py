"""The files beside tokenizer.json, against transformers' AutoTokenizer."""

import json
import shutil

import kingpost as kp
import pytest
from llama_folders import edit_json, save_seeded, smollm2, tokenizers, transformers

TEXTS = [
    "Hi <a> there<b>  <c> <d>and the License<|eot_id|> is <e> , isn't it ?",
    "<|begin_of_text|><b><a> <|eot_id|>  x<|endoftext|>",
    " leading",
]


def token(content, **flags):
    usual = dict.fromkeys(["lstrip", "rstrip", "normalized", "single_word"], False)
    return {"content": content} | usual | flags


def typed(content, **flags):
    return token(content, **flags) | {"__type": "AddedToken"}


def config(**fields):
    return {"tokenizer_config.json": fields}


def special_map(**fields):
    return {"special_tokens_map.json": fields}


FOLDERS = {
    "listed": config(added_tokens_decoder={"700": token("<a>", special=True)}),
    "listed-by-number": config(
        added_tokens_decoder={"1000": token("<a>", lstrip=True), "999": token("<b>", rstrip=True)}
    ),
    "listed-overrides": config(
        added_tokens_decoder={"699": token("<|eot_id|>", rstrip=True, special=False)}
    ),
    "listed-and-named": config(added_tokens_decoder={"700": token("<a>")}, pad_token="<a>"),
    "named": config(pad_token="<a>", bos_token="<b>", unk_token=None, mask_token="<c>"),
    "named-with-flags": config(eos_token=typed("<c>", lstrip=True, rstrip=True)),
    "named-in-vocabulary": config(unk_token="icense"),
    "own-name": config(image_token="<a>", sep_token="<b>", additional_special_tokens=["<c>"]),
    "extra-list": config(extra_special_tokens=["<b>", "<a>"], additional_special_tokens=["<c>"]),
    "extra-empty": config(extra_special_tokens={}, additional_special_tokens=["<c>"]),
    "extra-object": config(extra_special_tokens={"x": "<b>"}, additional_special_tokens=["<c>"]),
    "split": config(split_special_tokens=True, added_tokens_decoder={"700": token("<a>")}),
    "no-effect": config(
        tokenizer_class="LlamaTokenizerFast",
        add_bos_token=False,
        add_eos_token=True,
        eos_token="<|eot_id|>",
        add_prefix_space=True,
        clean_up_tokenization_spaces=True,
        model_max_length=4,
    ),
    "map": special_map(pad_token=token("<c>", lstrip=True), additional_special_tokens=["<a>"]),
    "map-overrides": config(pad_token="<a>", bos_token="<d>", extra_special_tokens=["<e>"])
    | special_map(pad_token="<b>", bos_token=None, extra_special_tokens=["<c>"]),
    "map-yields": config(additional_special_tokens=["<a>"])
    | special_map(additional_special_tokens=["<b>"]),
    "added": special_map(pad_token="<b>")
    | {"added_tokens.json": {"<a>": 701, "<b>": 700, "<c>": 699}},
    "older-files-unread": config(added_tokens_decoder={})
    | special_map(pad_token="<b>")
    | {"added_tokens.json": {"<a>": 700}},
}


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    save_seeded(folder, num_hidden_layers=1)
    return folder


@pytest.fixture
def folder(sound, tmp_path):
    return shutil.copytree(sound, tmp_path / "model")


def assert_same_as_auto(folder, files):
    for name, document in files.items():
        (folder / name).write_text(json.dumps(document))
    ours, theirs = kp.Llama(folder), transformers.AutoTokenizer.from_pretrained(folder)
    for text in TEXTS:
        ids = theirs.encode(text)
        assert ours.encode(text) == ids, text
        for skip in (True, False):
            wanted = theirs.decode(ids, skip_special_tokens=skip)
            assert ours.decode(ids, skip_special_tokens=skip) == wanted


@pytest.mark.parametrize("name", FOLDERS)
def test_tokens_declared_beside_the_tokenizer(folder, name):
    assert_same_as_auto(folder, FOLDERS[name])


@pytest.mark.parametrize("prefix", [True, False])
def test_the_gpt2_class_has_its_own_prefix_and_tokens(folder, prefix):
    def as_gpt2(document):
        byte_level = document["pre_tokenizer"]["pretokenizers"][-1]
        document["pre_tokenizer"] = byte_level | {"use_regex": True, "add_prefix_space": not prefix}
        document["model"]["ignore_merges"] = False

    edit_json(folder / "tokenizer.json", as_gpt2)
    assert_same_as_auto(folder, config(tokenizer_class="GPT2Tokenizer", add_prefix_space=prefix))


def test_smollm2_splits_as_its_tokenizer_json_says():
    """transformers 5 drops the Digits step for GPT2Tokenizer, though the model learnt with it."""
    text = "<|im_start|>a   12<|endoftext|>"
    wanted = tokenizers.Tokenizer.from_file(str(smollm2() / "tokenizer.json")).encode(text).ids
    assert kp.Llama(smollm2()).encode(text) == wanted


@pytest.mark.parametrize(
    ("field", "enable"),
    [
        ("truncation", lambda tokenizer: tokenizer.enable_truncation(4)),
        ("padding", lambda tokenizer: tokenizer.enable_padding(length=99)),
        ("padding", lambda tokenizer: tokenizer.enable_padding(pad_to_multiple_of=99)),
    ],
)
def test_a_prompt_is_never_cut_or_padded(folder, field, enable):
    path = str(folder / "tokenizer.json")
    tokenizer = tokenizers.Tokenizer.from_file(path)
    whole = tokenizer.encode(TEXTS[0]).ids
    enable(tokenizer)
    tokenizer.save(path)
    model = kp.Llama(folder)
    assert len(model.logits(TEXTS[0])) == len(whole)
    with pytest.raises(NotImplementedError, match=f"tokenizer.json: {field}"):
        model.encode(TEXTS[0])
