"""Token ids and text against the `tokenizers` package."""

import json
import random

import kingpost as kp
import pytest
from llama_folders import (
    CHECKOUT,
    EXTENSIVE,
    TEXTS,
    save_seeded,
    smollm2,
    tokenizers,
    trained_tokenizer,
)

ALPHABET = [
    *"abehilstTSLé ſßİ'''    \t\r\n\n0123456789٣²½.,!-_<|>日本語한🙂",
    *"\u0301\u00a0\u180e\u2028\u200b\u3000\x85\x0b\x1c\x00\x04",
    *"\U00031350\U00011f50\U00011de0\ua7cb\U0001fae8",  # Since Unicode 14.
    *["'ll", "'RE", " the", "License", "<|eot_id|>", "<|im_end|>", "<x>", "<x>y", "<l>", "<r>"],
]


def random_texts():
    draw = random.Random(0)
    for _ in range(20_000 if EXTENSIVE else 400):
        yield "".join(draw.choices(ALPHABET, k=draw.randrange(1, 30)))


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    """Gives both readings of a tokenizer.json."""
    folder = tmp_path_factory.mktemp("tokenizer")
    save_seeded(folder, num_hidden_layers=1)

    def both(text):
        (folder / "tokenizer.json").write_text(text)
        return kp.Llama(folder), tokenizers.Tokenizer.from_str(text)

    return both


def assert_same_ids(ours, theirs):
    for text in [*TEXTS, (CHECKOUT / "src/models/decoder.cpp").read_text(), *random_texts()]:
        ids = theirs.encode(text).ids
        assert ours.encode(text) == ids, repr(text)
        bare = theirs.encode(text, add_special_tokens=False).ids
        assert ours.encode(text, add_special_tokens=False) == bare, repr(text)
        for skip in (True, False):
            assert ours.decode(ids, skip_special_tokens=skip) == theirs.decode(ids, skip)


def test_smollm2(load):
    assert_same_ids(*load((smollm2() / "tokenizer.json").read_text()))


def as_llama3(_):
    pass


def merges_as_strings(document):
    document["model"]["merges"] = [" ".join(pair) for pair in document["model"]["merges"]]


def words_that_no_merge_makes(document):
    document["model"]["merges"] = document["model"]["merges"][::2]


def merges_not_ignored(document):
    words_that_no_merge_makes(document)
    document["model"]["ignore_merges"] = False


def shuffled_and_repeated_merges(document):
    document["model"]["ignore_merges"] = False
    document["model"]["merges"] *= 2
    random.Random(1).shuffle(document["model"]["merges"])


def digits_then_byte_level(individual, prefix):
    def change(document):
        first, last = document["pre_tokenizer"]["pretokenizers"]
        first.clear()
        first.update(type="Digits", individual_digits=individual)
        last.update(use_regex=True, add_prefix_space=prefix)

    return change


def split_by(**fields):
    return lambda document: document["pre_tokenizer"]["pretokenizers"][0].update(fields)


def unknown_bytes(document):
    model = document["model"]
    for digit in "01":
        model["vocab"][f"<{digit}>"] = model["vocab"].pop(digit)
    model["merges"] = [pair for pair in model["merges"] if not {"0", "1"} & set(pair)]
    model.update(unk_token="<0>", fuse_unk=True)


def added_tokens(document):
    added = document["added_tokens"]
    for content, fields in {
        "<x>": {},
        "<x>y": {},
        "e<x": {"normalized": True},
        "<l>": {"lstrip": True},
        "<r>": {"rstrip": True},
        "\n": {},
        "\u0120S": {},
        "icense": {},
        "é": {},
    }.items():
        added.append(added[-1] | {"id": added[-1]["id"] + 1, "content": content, "special": False})
        added[-1].update({"normalized": False, "lstrip": False, "rstrip": False} | fields)


@pytest.mark.parametrize(
    "change",
    [
        as_llama3,
        merges_as_strings,
        words_that_no_merge_makes,
        merges_not_ignored,
        shuffled_and_repeated_merges,
        digits_then_byte_level(individual=True, prefix=False),
        digits_then_byte_level(individual=False, prefix=True),
        split_by(behavior="Removed", invert=True, pattern={"Regex": r"\S+|\n"}),
        split_by(behavior="Removed", pattern={"String": "."}),
        split_by(pattern={"Regex": "e*"}),
        split_by(pattern={"Regex": r"[\p{L}&&[^\p{Han}]]+|\p{Han}"}),
        split_by(pattern={"Regex": r"[a-e[0-9]]+|\h+|\p{Punct}{,2}|(?m:.)$"}),
        split_by(pattern={"Regex": r"\p{N}{1,2}+|(?i)ss|\b\w|^\s|\R|.\Z"}),
        unknown_bytes,
        added_tokens,
    ],
)
def test_trained(load, change):
    document = json.loads(trained_tokenizer())
    change(document)
    assert_same_ids(*load(json.dumps(document)))


def every_character():
    """Planes 4 to 13 are empty, and 15 and 16 are for private use."""
    codes = [*range(0xD800), *range(0xE000, 0x34000), *range(0xE0000, 0xE0200)]
    return "".join(map(chr, codes))


@pytest.mark.parametrize(
    "pattern",
    [r"\p{L}", r"\p{N}", r"[\s\p{M}]", r"[\p{Lu}\p{Lt}\p{P}]", r"[\p{Ll}\p{S}]", r"\w", r"\p{Han}"],
)
def test_classes_hold_the_same_characters(load, pattern):
    document = json.loads(trained_tokenizer())
    split_by(behavior="Removed", pattern={"Regex": pattern})(document)
    ours, _ = load(json.dumps(document))
    text = every_character()
    wanted = tokenizers.normalizers.Replace(tokenizers.Regex(pattern), "").normalize_str(text)
    assert set(ours.decode(ours.encode(text))) ^ set(wanted) == set()


def test_any_ids_decode_as_whole_characters(load):
    ours, theirs = load(trained_tokenizer())
    draw = random.Random(2)
    for _ in range(300):
        ids = draw.choices(range(720), k=12)
        assert ours.decode(ids) == theirs.decode(ids)


@pytest.mark.parametrize("unit", [" ", "\n ", "e", "7", "日", "<|eot_id"])
def test_long_runs(load, unit):
    """Quadratic time would take many minutes over these."""
    ours, theirs = load(trained_tokenizer())
    text = unit * (300_000 // len(unit.encode())) + "x"
    assert ours.decode(ours.encode(text)) == text
    assert ours.encode(text[-5000:]) == theirs.encode(text[-5000:]).ids
