"""Seeded random programs of views and writes in place mean what they do in eager PyTorch."""

import os
import random
import warnings

import pytest
from torch_compiled import Compiled, F, torch

pytestmark = pytest.mark.usefixtures("fresh_dynamo")

PROGRAMS = 400 if os.environ.get("KINGPOST_EXTENSIVE") == "1" else 24
LINES = 10

# `x` and `y` are earlier tensors, `a` and `b` are axes of x, and `i` is a place along `a`.
VIEWS = [
    "{x}.transpose({a}, {b})",
    "{x}.narrow({a}, {i}, 1)",
    "{x}.select({a}, {i})",
    "{x}[..., ::2]",
    "{x}[1:]",
    "{x}.reshape(-1)",
    "{x}.reshape(2, -1)",
    "{x}.contiguous()",
    "{x}.unsqueeze({a})",
    "{x}.diagonal(0, {a}, {b})",
    "{x}.chunk(2, {a})[-1]",
    "{x}.detach()",
]
RESULTS = [
    "{x} * 2",
    "{x} + {y}",
    "{x}.clone()",
    "{x}.sum({a}, True)",
    "{x}.softmax({a})",
    "{x} @ {y}.mT",
    "torch.cat([{x}, {y}], {a})",
    "F.batch_norm({x}, None, None, training=True)",
]
WRITES = [
    "{x}.mul_(0.5)",
    "{x}.add_({y}.clone())",
    "{x}.copy_({y}.clone())",
    "{x}.relu_()",
    "{x}.fill_({i})",
    "{x}.masked_fill_({y} > 0.123, 2)",
    "{x}.index_fill_({a}, torch.tensor([{i}]), 3)",
    "torch.tanh({y}.clone(), out={x}) if {x}.shape == {y}.shape else {x}",
]


def inputs():
    torch.manual_seed(0)
    return [torch.randn(4, 4, 6), torch.randn(6, 4).t(), torch.randn(4, 12)[:, ::2]]


def program(rng):
    """Lines are drawn until they run."""
    values = {f"t{i}": x for i, x in enumerate(inputs())}
    lines = []
    while len(lines) < LINES:
        x, y = rng.choices(list(values), k=2)
        if not values[x].dim():
            continue
        a, b = rng.choices(range(values[x].dim()), k=2)
        form = rng.choice(rng.choice([VIEWS, VIEWS, RESULTS, WRITES]))
        line = form.format(x=x, y=y, a=a, b=b, i=rng.randrange(values[x].shape[a]))
        try:
            result = eval(line, {"torch": torch, "F": F}, values)
        except (RuntimeError, ValueError, IndexError):
            continue
        if result.numel():
            lines.append(f"t{len(values)} = {line}")
            values[f"t{len(values)}"] = result
    returned = ", ".join(rng.sample(list(values), 5))
    return "\n    ".join(["def function(t0, t1, t2):", *lines, f"return {returned}"])


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_a_random_program(seed):
    source, names = program(random.Random(seed)), {"torch": torch, "F": F}
    print(source)
    exec(source, names)
    if ".detach()" in source:  # PyTorch may then refuse to make the program functional.
        warnings.filterwarnings("ignore", ".*non-differentiable view input mutations")
    ours, theirs = inputs(), inputs()
    got, wanted = Compiled(names["function"]).run(*ours), names["function"](*theirs)
    torch.testing.assert_close((got, ours), (wanted, theirs), rtol=1e-3, atol=1e-3)
    # What aliases what shows in a later write.
    for results in (got, wanted):
        for place, x in enumerate(results):
            x.add_(place + 1)
    torch.testing.assert_close((got, ours), (wanted, theirs), rtol=1e-3, atol=1e-3)
