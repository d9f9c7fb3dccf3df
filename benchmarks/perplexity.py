"""A Llama model's perplexity on a text, for each format of weights.

    PYTHONPATH=build/python .peers/bin/python benchmarks/perplexity.py MODEL [TEXT...]

The text is cut into windows that do not overlap, and each token but a window's first is scored.
The divergence is Kullback and Leibler's, from the stored model's prediction, for a token.

Q8_0 and Q4_0 are llama.cpp's roundings, by its package `gguf`, and run in transformers. As in
llama.cpp, each product rounds its input to Q8_0 too. The embedding and the head are Q8_0 in
both, which is as many bits as ours have, and at least as many as llama.cpp gives them.
"""

import argparse
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
import kingpost
import torch
import transformers

Logits = Callable[[list[int]], Any]
FORMATS = ("stored", "int8", "Q8_0", "int4", "Q4_0", "mxfp4", "mxfp4-layers")


def predictions(logits_of: Logits, tokens: list[int], window: int) -> Any:
    """Log-probabilities, for all but the first token of each window."""
    parts = [tokens[start : start + window] for start in range(0, len(tokens) - 1, window)]
    return torch.cat([torch.as_tensor(logits_of(part[:-1])).log_softmax(-1) for part in parts])


def rounded(x: Any, weights: str) -> Any:
    kind = gguf.GGMLQuantizationType[weights]
    return torch.as_tensor(gguf.dequantize(gguf.quantize(x.numpy(), kind), kind))


def by_llama_cpp(folder: str, weights: str) -> Logits:
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    for name, weight in model.requires_grad_(False).named_parameters():
        if weight.ndim == 2 and weight.shape[1] % 32 == 0:
            weight.copy_(rounded(weight, weights if ".layers." in name else "Q8_0"))
    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear) and layer.in_features % 32 == 0:
            layer.register_forward_pre_hook(lambda _, inputs: rounded(inputs[0], "Q8_0"))
    return lambda tokens: model(torch.tensor([tokens])).logits[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", help="a Hugging Face folder, or a name in its cache")
    licence = Path(__file__).resolve().parents[1] / "LICENSE"
    parser.add_argument("texts", type=Path, nargs="*", default=[licence], help="default: LICENSE")
    parser.add_argument("--window", type=int, default=1024, help="in tokens (default: 1024)")
    parser.add_argument("--weights", nargs="+", choices=FORMATS[1:], default=FORMATS[1:])
    arguments = parser.parse_args()
    if arguments.window < 2:
        parser.error("a window needs at least two tokens")

    stored = kingpost.Llama(arguments.model)
    tokens = stored.encode("".join(path.read_text(encoding="utf-8") for path in arguments.texts))
    if len(tokens) < 2:
        parser.error("the text has fewer than two tokens")
    scored = torch.tensor([token for i, token in enumerate(tokens) if i % arguments.window])
    wanted = got = predictions(stored.logits, tokens, arguments.window)
    print(f"{'weights':14}{'perplexity':>12}{'divergence':>12}  over {len(scored)} tokens")
    for weights in ("stored", *arguments.weights):
        if weights.startswith("Q"):
            got = predictions(by_llama_cpp(arguments.model, weights), tokens, arguments.window)
        elif weights != "stored":
            model = kingpost.Llama(arguments.model, weights=weights)
            got = predictions(model.logits, tokens, arguments.window)
        loss = torch.nn.functional.nll_loss(got, scored)
        divergence = torch.nn.functional.kl_div(got, wanted, reduction="batchmean", log_target=True)
        print(f"{weights:14}{math.exp(loss):12.4f}{divergence:12.5f}", flush=True)


if __name__ == "__main__":
    main()
