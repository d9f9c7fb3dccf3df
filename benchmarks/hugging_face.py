"""Times public models through kingpost's back end, beside eager PyTorch.

    PYTHONPATH=build/python .peers/bin/python benchmarks/hugging_face.py [GLOB...]

Each is downloaded by its name on the Hub. Rounds alternate in a random order.
"""

import argparse
import random
import statistics
import sys
import time
from fnmatch import fnmatch

import torch
from transformers import AutoModel, AutoModelForCausalLM


def text(batch, length):
    lengths = torch.linspace(length, length // 3, batch).long()
    return {
        "input_ids": torch.randint(1000, 20000, (batch, length)),
        "attention_mask": (torch.arange(length) < lengths[:, None]).long(),
    }


MODELS = {
    "microsoft/resnet-50": lambda: {"pixel_values": torch.randn(1, 3, 224, 224)},
    "google/vit-base-patch16-224": lambda: {"pixel_values": torch.randn(1, 3, 224, 224)},
    "google-bert/bert-base-uncased": lambda: text(1, 128),
    "sentence-transformers/all-MiniLM-L6-v2": lambda: text(8, 64),
    "openai-community/gpt2": lambda: text(1, 256),
    "openai/whisper-tiny": lambda: {"input_features": torch.randn(1, 80, 3000)},
    "google-t5/t5-small": lambda: text(1, 128),
}
GENERATOR = "distilbert/distilgpt2"


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def compare(eager, ours, budget):
    times, deadline = {eager: [], ours: []}, time.monotonic() + budget
    while len(times[eager]) < 3 or time.monotonic() < deadline:
        for side in random.sample(list(times), 2):
            times[side].append(seconds(side))
    ratio = statistics.median(a / b for a, b in zip(*times.values(), strict=True))
    return f"{1e3 * statistics.median(times[ours]):.1f} ms, {ratio:.2f}x eager"


def summary(reports):
    taken = [subgraph for report in reports for subgraph in report.taken]
    left = sorted({left.operator for report in reports for left in report.left})
    return (
        f"{len(reports)} graph(s), {sum(subgraph.compilations for subgraph in taken)} plan(s) in "
        f"{sum(subgraph.compile_ns for subgraph in taken) / 1e9:.1f} s; left to PyTorch: "
        f"{', '.join(left) or 'nothing'}"
    )


def measure(name, options, budget):
    model, inputs = AutoModel.from_pretrained(name), MODELS[name]()
    model = model.get_encoder() if model.config.is_encoder_decoder else model
    compiled = torch.compile(model, backend="kingpost", options=options)
    wanted = model(**inputs)[0]
    error = float((compiled(**inputs)[0] - wanted).norm() / wanted.norm())
    if not error < 1e-4:
        sys.exit(f"{name} differs from eager PyTorch by {error:.1e}")
    speed = compare(lambda: model(**inputs), lambda: compiled(**inputs), budget)
    print(f"{name}: {speed}, error {error:.1e}\n  {summary(options['reports'])}")


def measure_generation(options, budget):
    plain, compiled = (AutoModelForCausalLM.from_pretrained(GENERATOR) for _ in range(2))
    compiled.forward = torch.compile(compiled.forward, backend="kingpost", options=options)
    prompt = text(1, 12)

    def generate(model):
        return model.generate(**prompt, min_new_tokens=100, max_new_tokens=100, pad_token_id=0)

    for request in (1, 2, 3):
        spent = seconds(lambda: generate(compiled))
        print(f"{GENERATOR}, request {request}: {spent:.2f} s; {summary(options['reports'])}")
    if not torch.equal(generate(compiled), generate(plain)):
        sys.exit(f"{GENERATOR} gives other tokens than eager PyTorch")
    print(f"  100 tokens: {compare(lambda: generate(plain), lambda: generate(compiled), budget)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("globs", nargs="*", default=["*"], help=", ".join([*MODELS, GENERATOR]))
    parser.add_argument("--budget", type=float, default=6, help="seconds of rounds for each model")
    parser.add_argument("--live", action="store_true", help="without freezing")
    arguments = parser.parse_args()
    torch.set_grad_enabled(False)
    for name in (*MODELS, GENERATOR):
        if not any(fnmatch(name, glob) for glob in arguments.globs):
            continue
        torch.compiler.reset()
        torch.manual_seed(0)
        options = {"freezing": not arguments.live, "reports": []}
        if name == GENERATOR:
            measure_generation(options, arguments.budget)
        else:
            measure(name, options, arguments.budget)


if __name__ == "__main__":
    main()
