"""Results have the strides and the aliases that eager PyTorch's real kernels give."""

import os
import random

import pytest
from torch_compiled import Compiled, F, attend, nn, torch, turn

pytestmark = pytest.mark.usefixtures("fresh_dynamo")

DRAWS = 40 if os.environ.get("KINGPOST_EXTENSIVE") == "1" else 2
LAYOUTS = ("contiguous", "transposed", "channels last", "permuted", "expanded", "sliced")


def draw(rng, shape):
    layout, order = rng.choice(LAYOUTS), list(range(len(shape)))
    if layout == "expanded":
        return torch.randn([rng.choice([1, size]) for size in shape]).expand(shape)
    if layout == "transposed":
        order[-2:] = order[-2:][::-1]
    elif layout == "channels last":
        order = order[:1] + order[2:] + order[1:2]
    elif layout != "contiguous":
        rng.shuffle(order)
    step = 2 if layout == "sliced" else 1
    return torch.empty_permuted([*shape[:-1], shape[-1] * step], order).normal_()[..., ::step]


def in_place(x, y):
    z = x * 2
    z += y
    return z.relu_()


def batch_norm(x, mean, weight):
    return F.batch_norm(x, mean, weight.abs() + 1, weight, mean)


sdpa = F.scaled_dot_product_attention
# A letter is a size that is drawn. Capitals are even.
OPERATORS = {
    "arithmetic": (lambda x, y: (x + y, x.sub(y, alpha=2), y * x, 1 - x, -x, 2 / y), "abcd abcd"),
    "broadcast": (lambda x, y: (x + y, y * x), "abcd b1d"),
    "powers": (lambda x: (x**2, x**3, x.square()), "abcd"),
    "activations": (
        lambda x: (x.relu(), F.gelu(x), F.silu(x), x.sigmoid(), x.tanh(), F.leaky_relu(x)),
        "abcd",
    ),
    "copies": (
        lambda x: (x.clone(), x.clone(memory_format=torch.channels_last), x.half().float()),
        "abcd",
    ),
    "in place": (in_place, "abcd abcd"),
    "views": (
        lambda x: (
            y := x * 2,
            y.mT,
            y.contiguous(),
            y.flatten(1),
            x.flatten(1),
            x.mT.contiguous() + 1,
        ),
        "abcd",
    ),
    "softmax": (lambda x: (x.softmax(1), x.softmax(-1)), "abcd"),
    "layer_norm": (lambda x, w: F.layer_norm(x, w.shape, w, w), "abcd cd"),
    "rms_norm": (lambda x, w: F.rms_norm(x, w.shape, w), "abcd d"),
    "explicit rms_norm": (lambda x, w: w * (x * (x.pow(2).mean(-1, True) + 1).rsqrt()), "abcd d"),
    "batch_norm 1d": (batch_norm, "abc b b"),
    "batch_norm 2d": (batch_norm, "abcd b b"),
    "batch_norm 3d": (batch_norm, "abcde b b"),
    "linear": (lambda x, w, b: (F.linear(x, w, b), F.linear(x, w).relu()), "abcd ed e"),
    "matmul": (lambda x, y, w: (x @ y, x @ w, w.T @ y), "abc acd ce"),
    "small products": (lambda x, y, v: (x.mm(y), torch.addmm(v, x, y), y.mv(v)), "ab bc c"),
    "bmm": (lambda x, y: x.bmm(y), "abc acd"),
    "conv_transpose1d": (lambda x, w: F.conv_transpose1d(x, w, stride=2), "abc bde"),
    "conv_transpose2d": (lambda x, w: F.conv_transpose2d(x, w).relu(), "abcd befg"),
    "conv_transpose3d": (lambda x, w: F.conv_transpose3d(x, w), "abcde bfggg"),
    "unbatched conv_transpose": (lambda x, w: F.conv_transpose2d(x, w), "bcd befg"),
    "attention": (lambda q, k: (sdpa(q, k, k), sdpa(q, k, k, is_causal=True)), "abcd abed"),
    "attention of one head": (lambda q, k, v: sdpa(q, k, v), "acd aed aef"),
    "explicit attention": (attend, "abcd abed abef"),
    "rope": (lambda x, c: (turn(x), x * c + turn(x) * c), "abcD cD"),
    "after PyTorch": (lambda x: F.instance_norm(x.repeat(1, 1, 2)) * 2, "abc"),
}


def aliases(tensors):
    memories = [x.untyped_storage().data_ptr() for x in tensors]
    return [memories.index(memory) for memory in memories]


@pytest.mark.parametrize("name", OPERATORS)
def test_any_layout_of_the_inputs(name):
    function, shapes = OPERATORS[name]
    rng, leaves = random.Random(name), torch.utils._pytree.tree_leaves
    for _ in range(DRAWS):
        sizes = {"1": 1, "D": rng.choice([2, 6])} | {s: rng.choice([1, 2, 3, 5]) for s in "abcdefg"}
        inputs = [draw(rng, [sizes[letter] for letter in shape]) for shape in shapes.split()]
        torch.compiler.reset()
        compiled = Compiled(function).check(*inputs, tolerance=1e-4)
        assert compiled.taken
        got, wanted = (leaves((inputs, run(*inputs))) for run in (compiled.run, function))
        assert aliases(got) == aliases(wanted)


@pytest.mark.parametrize("dynamic", [False, True])
def test_batch_norm_of_a_transposed_input(dynamic):
    norm = nn.BatchNorm1d(4).eval()
    compiled = Compiled(lambda x: norm(x.transpose(1, 2)), dynamic=dynamic)
    for batch, length in [(2, 5), (3, 7)]:
        x = torch.randn(batch, length, 4)
        assert compiled.check(x).run(x).stride() == (4 * length, length, 1)
    assert compiled.taken and not compiled.left


def test_a_write_to_what_is_already_contiguous_is_seen():
    norm = nn.BatchNorm1d(4).eval()

    def function(x):
        y = norm(x.transpose(1, 2))
        y.contiguous().relu_()
        return y

    Compiled(function).check(torch.randn(2, 5, 4))


def test_strides_follow_pytorchs_choice_of_kernel():
    compiled, q = Compiled(lambda q: sdpa(q, q, q)), torch.randn(2, 5, 3, 8).transpose(1, 2)
    usual = compiled.check(q).run(q).stride()
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        assert compiled.check(q).run(q).stride() != usual
