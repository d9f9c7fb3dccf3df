"""A compiled model overflows, and gives NaN, only where eager PyTorch does."""

import math

import pytest
from torch_compiled import Compiled, F, attend, randn, torch, turn

pytestmark = pytest.mark.usefixtures("fresh_dynamo")


def full(number, *shape):
    return torch.full(shape, number, dtype=torch.float16)


def two_layers(x, w, b):
    """Only one of the products can fuse with the sum."""
    return F.linear(x, w, b) + torch.addmm(b, x * 1, w.T)


# Each goes past the range of f16 on its way to the result. A smaller operand is not fused.
IN_F16 = {
    "add": (lambda a, b: torch.add(a, b, alpha=2), [full(-6e4, 3, 32), full(4e4, 32)], 2e4),
    "sub": (lambda a, b: torch.sub(a, b, alpha=2), [full(6e4, 3, 32), full(4e4, 32)], -2e4),
    "add_": (lambda a, b: (a * 1).add_(b, alpha=2), [full(-6e4, 3, 32), full(4e4, 32)], 2e4),
    "addcmul_": (
        lambda a, b: (a * 1).addcmul_(b, b, value=0.5),
        [full(-6e4, 32), full(400, 32)],
        2e4,
    ),
    "addcdiv": (
        lambda a, b, c: torch.addcdiv(a, b, c, value=2),
        [full(-6e4, 3, 32), full(2e4, 32), full(0.5, 32)],
        2e4,
    ),
    "bias": (two_layers, [full(100, 3, 8), full(100, 32, 8), full(-6e4, 32)], 4e4),
    "batch_norm": (F.batch_norm, [full(6e4, 3, 32), full(-6e4, 32), full(100, 32)], 1.2e4),
    "leaky_relu": (lambda x: F.leaky_relu(x, 1e-8), [full(-6e4, 3, 32)], -6e-4),
    "a large number": (lambda x: x * 1e5, [full(0.25, 3, 32)], 2.5e4),
    "a small number": (lambda x: x * 1e-8, [full(5e4, 3, 32)], 5e-4),
    "a divisor": (lambda x: x / 1e5, [full(5e4, 3, 32)], 0.5),
    "eps": (lambda x: F.rms_norm(x, (32,), eps=1e-8), [full(1e-4, 3, 32)], 0.5**0.5),
    "scale": (
        lambda q: F.scaled_dot_product_attention(q, q, q, scale=1e-8),
        [full(1000, 1, 2, 3, 32)],
        1000,
    ),
}


@pytest.mark.parametrize("name", IN_F16)
def test_one_operator_keeps_f32_throughout(name):
    function, inputs, number = IN_F16[name]
    compiled = Compiled(lambda *inputs: function(*inputs))
    got = compiled.run(*inputs)
    torch.testing.assert_close(got, torch.full_like(got, number), rtol=2e-3, atol=0)
    assert compiled.taken and not compiled.left


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "update",
    [
        lambda a, b, scale: a.add_(b, alpha=4 * scale),
        lambda a, b, scale: a.addcmul_(b, b / 5e3, value=scale),
        lambda a, b, scale: a.addcdiv_(b, b / 8e4, value=scale),
    ],
)
def test_an_update_of_an_input_keeps_f32_throughout(update, dynamic):
    a = full(-6e4, 3, 32)
    assert Compiled(update, dynamic=dynamic).run(a, full(2e4, 32), 1.0) is a
    assert torch.equal(a, full(2e4, 3, 32))


def test_a_product_that_is_added_to_itself_keeps_its_type():
    def doubled(x):
        product = x * 3
        return product.add_(product)

    Compiled(doubled).check(full(2, 3, 32))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_rotating_halves_only_moves_infinities(dtype):
    x, cos, sin = (each.to(dtype) for each in randn((2, 5, 6), (5, 6), (5, 6)))
    x[0, 1, 0], x[0, 2, 4], x[1, 3, 2] = math.inf, -math.inf, math.nan
    compiled = Compiled(lambda x, c, s: (turn(x), x * c + turn(x) * s))
    assert not compiled.check(x, cos, sin, tolerance=0.02).left


def causal(q, k):
    return torch.ones(q.shape[-2], k.shape[-2], dtype=torch.bool).tril()


ATTENTIONS = {
    "causal": lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True),
    "masked": lambda q, k, v: F.scaled_dot_product_attention(q, k, v, causal(q, k)),
    "explicit": lambda q, k, v: attend(q, k, v, ~causal(q, k)),
}


@pytest.mark.parametrize("name", ATTENTIONS)
@pytest.mark.parametrize(("queries", "keys"), [(2, 9), (37, 37), (150, 401)])
def test_a_hidden_key_may_hold_anything(name, queries, keys):
    compiled = Compiled(ATTENTIONS[name])
    q, k, v = randn((1, 2, queries, 8), (1, 2, keys, 8), (1, 2, keys, 8))
    seen = queries // 2
    wanted = ATTENTIONS[name](q, k, v)[:, :, :seen]
    for poison in (math.inf, -math.inf, math.nan):
        k[:, 0, seen:], v[:, 1, seen:] = poison, poison
        torch.testing.assert_close(compiled.run(q, k, v)[:, :, :seen], wanted)
    assert "attention." in compiled.subgraphs[0].plan


def test_a_softmax_of_nothing_but_minus_infinity_is_nan():
    q, k, v = (each.abs() for each in randn((2, 5, 8), (2, 7, 8), (2, 7, 8)))
    compiled = Compiled(ATTENTIONS["explicit"]).check(q, k, v)
    k[0, 0, 0], q[1, 3, 0] = -math.inf, -math.inf
    assert compiled.check(q, k, v).run(q, k, v).isnan().all(-1).sum() == 2
    assert "attention." in compiled.subgraphs[0].plan


def test_wholly_masked_rows():
    def function(q, k, hidden, added):
        return (
            attend(q, k, k, hidden),
            (q @ k.mT + added).softmax(-1) @ k,
            F.scaled_dot_product_attention(q, k, k, ~hidden),
        )

    hidden = (torch.rand(5, 7) > 0.7).index_fill(0, torch.tensor([2]), True)
    added = torch.zeros(5, 7).masked_fill(hidden, -math.inf)
    Compiled(function).check(*randn((1, 2, 5, 8), (1, 2, 7, 8)), hidden, added)
