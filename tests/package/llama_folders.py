"""Hugging Face folders for the Llama tests: small seeded ones, and one real one."""

import functools
import json
import os
import subprocess
from pathlib import Path

import pytest

os.environ["TOKENIZERS_PARALLELISM"] = "false"  # Other tests fork.
tokenizers = pytest.importorskip("tokenizers")
torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
huggingface_hub = pytest.importorskip("huggingface_hub")
# It reads where its cache is now, before a fixture hides the user's folders.
HUB_CACHE = pytest.importorskip("huggingface_hub.constants").HF_HUB_CACHE

CHECKOUT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("KINGPOST", CHECKOUT / "build/kingpost")).resolve()
EXTENSIVE = os.environ.get("KINGPOST_EXTENSIVE") == "1"
VOCABULARY = 701

LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|"
    r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)

TEXTS = [
    "",
    "The quick brown fox doesn't jump; HE'LL say it's 3.14159, or 1234567890.",
    'def f(x):\n\tif x >= 10:\r\n        return {"a": [1, 22, 333]}  # done\n\n\n',
    "Ça déjà vu, naïve façade; Ångström, e\u0301 and ǅ. Straße. Привет, мир! مرحبا ١٢٣ ½ Ⅷ x²",
    "日本語のテキスト、中文字符。한국어\u3000全角１２３",  # noqa: RUF001
    "🙂👩\u200d👩\u200d👧\u200d👦 🇫🇷 ❤\ufe0f!",
    "a" + " " * 37 + "b \n \n\t\t  \u00a0\u00a0c \u180e \u2028\x85\x1c d   ",
    "\x00\x04\x06 controls \x7f and \U0010ffff",
    "<|im_start|>user\nHi<|im_end|>\n<|begin_of_text|>a<|eot_id|><|eot_id <|im_",
]


@functools.cache
def trained_tokenizer():
    """The text of a small tokenizer.json that is set up as Llama 3's is."""
    pre = tokenizers.pre_tokenizers
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(ignore_merges=True))
    tokenizer.pre_tokenizer = pre.Sequence(
        [
            pre.Split(tokenizers.Regex(LLAMA3_WORDS), "isolated"),
            pre.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=VOCABULARY - 3, initial_alphabet=pre.ByteLevel.alphabet(), show_progress=False
    )
    tokenizer.train_from_iterator([(CHECKOUT / "LICENSE").read_text(), *TEXTS * 8], trainer)
    tokenizer.add_special_tokens(["<|begin_of_text|>", "<|eot_id|>"])
    begin = ("<|begin_of_text|>", tokenizer.token_to_id("<|begin_of_text|>"))
    tokenizer.post_processor = tokenizers.processors.Sequence(
        [
            tokenizers.processors.ByteLevel(trim_offsets=False),
            tokenizers.processors.TemplateProcessing(
                single="<|begin_of_text|> $A", special_tokens=[begin]
            ),
        ]
    )
    return tokenizer.to_str()


def save_seeded(folder, dtype=torch.float32, shard_size="1GB", **settings):
    """Saves a small model, and returns transformers' reading of that folder, in f32."""
    usual = {
        "vocab_size": VOCABULARY,
        "hidden_size": 96,
        "intermediate_size": 160,
        "num_hidden_layers": 2,
        "num_attention_heads": 6,
        "num_key_value_heads": 2,
        "max_position_embeddings": 1024,
        "bos_token_id": None,
        "eos_token_id": None,
    }
    torch.manual_seed(0)
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**usual | settings))
    with torch.no_grad():
        # Large enough that attention is sharp, and that no norm or bias can be left out unseen.
        for name, weight in model.named_parameters():
            weight.normal_(1.0 if "norm" in name else 0.0, 0.15)
    model.to(dtype).save_pretrained(folder, max_shard_size=shard_size)
    (folder / "tokenizer.json").write_text(trained_tokenizer())
    return load_reference(folder)


def load_reference(folder):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()


def reference_logits(model, tokens):
    with torch.no_grad():
        return model(torch.tensor([tokens])).logits[0].numpy()


@functools.cache
def _download():
    files = ["*config.json", "*token*.json", "model.safetensors"]
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    try:
        return Path(
            huggingface_hub.snapshot_download(name, allow_patterns=files, cache_dir=HUB_CACHE)
        )
    except Exception as error:
        return f"{name} could not be downloaded: {error}"


def smollm2():
    folder = _download()
    if isinstance(folder, str):
        pytest.skip(folder)
    return folder


def edit_json(path, change):
    """`change` is a function that edits the document, or the fields to set."""
    document = json.loads(path.read_text())
    change(document) if callable(change) else document.update(change)
    path.write_text(json.dumps(document))


def command(folder, *flags, status=0, **options):
    """Runs `kingpost generate`. Decoding its output fails unless that is UTF-8."""
    words = [BINARY, "generate", "--model", folder, *flags]
    done = subprocess.run(words, capture_output=True, timeout=300, check=False, **options)
    assert done.returncode == status, done.stderr
    return done.stdout.decode(), done.stderr.decode()
