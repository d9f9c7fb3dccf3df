"""Seeded random graphs of all operators against PyTorch in f64, with each pass on and off.

An element may be as far off as it moves when every result on the way is disturbed by a few dozen
roundings. That also excuses the few that lie at a tie or a step.
"""

import os
import random
from collections import Counter
from dataclasses import dataclass
from typing import Any

import kingpost as kp
import pytest
import torch
from torch_meaning import (
    GPUS,
    OPERATORS,
    PROCESSORS,
    disagreement,
    drawn_sample,
    in_torch,
    listed,
    run_graph,
    widened,
)

BATCHES = 100 if os.environ.get("KINGPOST_EXTENSIVE") == "1" else 5
GRAPHS_IN_A_BATCH = 30
ONE_ON_A_GPU_IN = 12
FAMILIES = Counter(op["family"] for op in OPERATORS.values())
# The small families are those that passes and fusion are about.
WEIGHTS = [FAMILIES[op["family"]] ** -0.5 for op in OPERATORS.values()]
COMMON = ["add", "mul", "sub", "matmul", "transpose", "reshape", "sum", "slice", "concatenate"]
WITHOUT_SUMS = ("Element-wise", "Activations", "Layout", "Indices and order")
DISTURBANCE = {"float32": 2.0**-19, "float16": 2.0**-9, "bfloat16": 2.0**-6}
# Values stay where every type has its full precision.
LARGEST, SMALLEST = 1e4, 1e-20
MOST_ELEMENTS = 50_000


@dataclass(eq=False)
class Tensor:
    value: Any  # In the graph, or a number.
    exact: torch.Tensor


class RandomGraph:
    def __init__(self, seed):
        self.random, self.generator = random.Random(seed), torch.Generator().manual_seed(seed)
        self.dtype = "bfloat16" if seed % 5 == 4 else "float32"
        self.sizes = {letter: self.random.choice([1, 2, 3, 7, 16, 17, 35, 67]) for letter in "MNK"}
        self.graph, self.inputs, self.tensors, self.nodes = kp.Graph(), [], [], []
        length = self.random.randint(2, 9)
        while len(self.nodes) < length:
            rare = self.random.choices(list(OPERATORS), WEIGHTS)[0]
            self.try_to_add(self.random.choice(COMMON) if self.random.random() < 0.3 else rare)
        read = {x for _, operands, _, _ in self.nodes for x in operands}
        made = [x for *_, results in self.nodes for x in results]
        self.outputs = [x for x in made if x not in read or self.random.random() < 0.15]
        for x in self.outputs:
            self.graph.output("y", x.value)

    def __str__(self):
        def spelt(x):
            if x in self.tensors:
                return f"t{self.tensors.index(x)}:{x.value.dtype}{list(x.value.shape)}"
            return str(x and x.value)

        def several(tensors):
            return ", ".join(map(spelt, tensors))

        return "\n".join(
            f"{several(results)} = {name}({several(operands)}; {attributes})"
            for name, operands, attributes, results in self.nodes
        )

    def earlier(self, like, *, any_shape):
        fitting = [
            x
            for x in self.tensors
            if any_shape or (x.exact.shape, x.exact.dtype) == (like.shape, widened(like).dtype)
        ]
        return (
            fitting[-min(int(self.random.expovariate(0.8)) + 1, len(fitting))] if fitting else None
        )

    def try_to_add(self, name):
        """Starts from a sample, and puts earlier results and numbers in place of its inputs."""
        op = OPERATORS[name]
        index = self.random.randrange(len(op["samples"]))
        sizes = self.sizes
        if self.random.random() < 0.3:
            sizes = dict(zip("MNK", self.random.sample(list(sizes.values()), 3), strict=True))
        fresh, attributes = drawn_sample(name, index, self.dtype, sizes, self.generator)
        # Indices are drawn for the sample's shape.
        may_vary = not any(each[1] in ("index", "i32") for each in op["inputs"])
        operands = []
        for place, x in enumerate(fresh):
            kind, choice = op["inputs"][min(place, len(op["inputs"]) - 1)][1], self.random.random()
            if x is not None and kind not in ("index", "i32"):
                if (
                    place
                    and name in ("add", "mul", "sub", "div", "maximum", "less")
                    and choice < 0.3
                ):
                    number = self.random.choice([0, 1, 2, -1, 0.5, 1.0])
                    x = Tensor(number, widened(torch.tensor(number)))
                elif not place or choice < 0.7:
                    x = self.earlier(x, any_shape=may_vary and not place and choice < 0.6) or x
            operands.append(x)
        try:
            self.add(name, operands, attributes)
        except Misfit:
            return

    def add(self, name, operands, attributes):
        def in_trial(x):
            if not isinstance(x, Tensor):
                return x if x is None else trial.input("", x.shape, x.dtype)
            return trial.input("", x.value.shape, x.value.dtype) if x in self.tensors else x.value

        trial = kp.Graph()
        try:
            values = listed(trial.apply(name, *map(in_trial, operands), **attributes))
            exact = in_torch(name, [getattr(x, "exact", x) for x in operands], attributes)
        except (ValueError, RuntimeError, IndexError, TypeError) as error:
            raise Misfit from error
        for value, x in zip(values, exact, strict=True):
            sizes = x.double().abs()
            is_tame = ((sizes < LARGEST) & ((sizes > SMALLEST) | (sizes == 0))).all()
            # PyTorch has i16 for u8 beside i8.
            if not is_tame or not 0 < x.numel() < MOST_ELEMENTS or x.dtype == torch.int16:
                raise Misfit
            assert value.shape == x.shape, (name, attributes, str(self))
        operands = [self.declared(x) if torch.is_tensor(x) else x for x in operands]
        values = listed(self.graph.apply(name, *(x and x.value for x in operands), **attributes))
        results = [Tensor(*pair) for pair in zip(values, exact, strict=True)]
        self.tensors += results
        self.nodes.append((name, operands, attributes, results))

    def declared(self, x):
        if self.tensors and self.random.random() < 0.4:
            value = self.graph.constant("constant", x)
        else:
            value = self.graph.input("input", x.shape, x.dtype)
            self.inputs.append(x)
        self.tensors.append(Tensor(value, widened(x)))
        return self.tensors[-1]

    def disturbed(self, seed, sign):
        generator, moved = torch.Generator().manual_seed(seed), {}

        def disturb(x, dtype, scale, keeps_zeros):
            if dtype not in DISTURBANCE:
                return x
            noise = torch.rand(x.shape, generator=generator) - 0.5
            noise = sign * (noise + noise.sign() / 2)
            return x + noise * (
                DISTURBANCE[dtype] * x.abs()
                + DISTURBANCE["float32"] * scale * ((x != 0) | (not keeps_zeros))
            )

        for name, operands, attributes, results in self.nodes:
            given = [x and moved.get(x, x.exact) for x in operands]
            # A result that is small by cancellation has the error of its operands.
            scale = min([x.double().abs().mean().item() for x in given if x is not None] + [1]) / 4
            keeps_zeros = OPERATORS[name]["family"] in WITHOUT_SUMS
            terms = max(given[0].numel() / results[0].exact.numel(), 1) if given else 1
            for result, x in zip(results, in_torch(name, given, attributes), strict=True):
                moved[result] = disturb(x, result.value.dtype, scale * terms**0.5, keeps_zeros)
        return [moved[x] for x in self.outputs]

    def allowances(self):
        runs = [self.disturbed(seed, sign) for seed in range(3) for sign in (1, -1)]
        for output, moved in zip(self.outputs, zip(*runs, strict=True), strict=True):
            spread = (torch.stack(moved).double() - output.exact.double()).abs().amax(0)
            spread = spread.nan_to_num(torch.inf, torch.inf)
            if output.exact.is_floating_point():
                yield 4 * spread + spread.median()
            else:
                yield torch.where(spread > 0, torch.inf, 0)


class Misfit(Exception):
    """The operator does not take these operands, or its results are not fit to go on with."""


def ways_to_compile(seed):
    contexts = PROCESSORS | (GPUS if seed % ONE_ON_A_GPU_IN == 0 else {})
    yield from ((name, context, {}) for name, context in contexts.items())
    yield from ((name, context, {"fuse": False}) for name, context in contexts.items())
    yield from (("default", None, {"without": [name]}) for name in kp.pass_names())


@pytest.mark.parametrize("batch", range(BATCHES))
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_random_graphs(batch):
    tight = []
    for seed in range(batch * GRAPHS_IN_A_BATCH, (batch + 1) * GRAPHS_IN_A_BATCH):
        made = RandomGraph(seed)
        try:
            allowances = list(made.allowances())
        except RuntimeError:  # The disturbance left a function's domain.
            continue
        for output, allowed in zip(made.outputs, allowances, strict=True):
            tight.append((allowed <= 1e-3 * (1 + output.exact.double().abs())).double().mean())
        for where, context, options in ways_to_compile(seed):
            try:
                results = run_graph(made.graph, made.inputs, context, **options)
            except Exception as error:
                error.add_note(f"seed {seed}, {where}, {options}\n{made}")
                raise
            for got, output, allowed in zip(results, made.outputs, allowances, strict=True):
                problem = disagreement(got, output.exact, allowed)
                name = f"t{made.tensors.index(output)}"
                assert not problem, f"seed {seed}, {where}, {options}: {name} {problem}\n{made}"
    assert sum(tight) > 0.6 * len(tight) > 0
