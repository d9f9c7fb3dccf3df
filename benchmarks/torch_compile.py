"""Times models through kingpost's back end, beside eager PyTorch and Inductor.

    PYTHONPATH=build/python .peers/bin/python benchmarks/torch_compile.py [GLOB...]

kingpost is timed with live weights, which is its default, and with freezing.
The target is 1.1 times the faster rival, and a second to compile apart from tracing and packing.
Rounds alternate in a random order. All sides share one process and one copy of the weights, which
lets the 8 GiB model fit in 24 GiB; `kingpost bench benchmarks/problems` gives each its own process.
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import time
from fnmatch import fnmatch
from functools import partial
from importlib import import_module
from itertools import pairwise
from pathlib import Path

import torch
from torch import nn

# A heap that never shrinks, on huge pages, as `kingpost bench` gives each side.
WARM_HEAP = (
    "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=0x10000000000:glibc.malloc.hugetlb=1"
)
# Inductor's freezing keeps up to two more copies of the weights.
MOST_BYTES_TO_FREEZE = 3 << 30


def mlp(batch, widths):
    layers = [each for sizes in pairwise(widths) for each in (nn.Linear(*sizes), nn.ReLU())]
    return nn.Sequential(*layers[:-1]), [torch.rand(batch, widths[0])]


def problem(name, *more):
    file = import_module(f"problems.{name}")
    return file.Model(*file.get_init_inputs(), *more), file.get_inputs()


MODELS = {
    **{f"linear_{rows}": partial(mlp, rows, [4096, 4096]) for rows in (1, 16, 512)},
    "llama_layer": lambda: problem("llama_decoder_layer"),
    "llama_layer_explicit": lambda: problem("llama_decoder_layer", True),
    "conv_transpose_decoder": lambda: problem("conv_transpose_decoder"),
    "3_DeepNarrowMLP": lambda: mlp(1024, [8192, *[1024] * 16, 8192]),
    "1_MLP": lambda: mlp(128, [16384, 16384, 16384, 8192]),
    "2_ShallowWideMLP": lambda: mlp(128, [16384, 32768, 32768, 16384]),
}


def seconds(call, inputs):
    start = time.perf_counter()
    call(*inputs)
    return time.perf_counter() - start


def measure(name, budget):
    model, inputs = MODELS[name]()
    model.eval()
    reports = {"kingpost live": [], "kingpost frozen": []}
    sides = {"eager": model, "inductor": torch.compile(model)}
    for side, own in reports.items():
        options = {"freezing": side == "kingpost frozen", "reports": own}
        sides[side] = torch.compile(model, backend="kingpost", options=options)
    if sum(weight.nbytes for weight in model.parameters()) < MOST_BYTES_TO_FREEZE:
        sides["inductor frozen"] = torch.compile(lambda *x: model(*x))
    wanted = model(*inputs)
    for side, call in sides.items():
        with torch._inductor.config.patch(freezing=side == "inductor frozen"):
            error = float((call(*inputs) - wanted).norm() / wanted.norm())
        if not error < 1e-5:
            sys.exit(f"{name}: {side} differs from eager PyTorch by {error:.1e}")

    times, deadline = {side: [] for side in sides}, time.monotonic() + budget
    while len(times["eager"]) < 5 or time.monotonic() < deadline:
        for side in random.sample(list(sides), len(sides)):
            times[side].append(seconds(sides[side], inputs))
    medians = {side: statistics.median(each) for side, each in times.items()}
    best = min(set(sides) - set(reports), key=medians.get)
    print(f"{name}: {len(times[best])} rounds")
    print("  " + ", ".join(f"{side} {1e3 * median:.2f} ms" for side, median in medians.items()))
    for side, own in reports.items():
        ratios = [theirs / ours for theirs, ours in zip(times[best], times[side], strict=True)]
        low, middle, high = statistics.quantiles(ratios)
        subgraphs = [subgraph for report in own for subgraph in report.taken]
        analysis = sum(report.analysis_ns for report in own) / 1e9
        setup = sum(subgraph.compile_ns for subgraph in subgraphs) / 1e9
        print(f"  {side}: {middle:.2f}x {best}, quartiles {low:.2f} to {high:.2f}")
        print(f"    {len(subgraphs)} subgraph(s); analysis {analysis:.3f} s; setup {setup:.3f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("globs", nargs="*", default=["*"], help=", ".join(MODELS))
    parser.add_argument("--budget", type=float, default=6, help="seconds of rounds for each model")
    parser.add_argument("--warm-heap", action="store_true", help="spare every side its page faults")
    parser.add_argument("--one", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        with torch.no_grad():
            return measure(options.one, options.budget)
    environment = os.environ | {"TORCHINDUCTOR_COMPILE_THREADS": "1"}
    environment |= {"GLIBC_TUNABLES": WARM_HEAP} if options.warm_heap else {}
    # Inductor builds scalar code if it cannot find SLEEF, which conda-forge keeps apart.
    if (sleef := Path(sys.prefix, "lib/libsleef.so.3")).exists():
        environment["LD_PRELOAD"] = str(sleef)
    for name in MODELS:
        if any(fnmatch(name, glob) for glob in options.globs):
            command = [sys.executable, __file__, "--one", name, "--budget", str(options.budget)]
            subprocess.run(command, env=environment, check=True)


if __name__ == "__main__":
    main()
