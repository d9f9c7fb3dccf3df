"""The back end for torch.compile gives what eager PyTorch does, and takes what it should."""

import math
import runpy

import pytest
from torch_compiled import Compiled, F, attend, kingpost, mlp, randn, torch, turn

pytestmark = pytest.mark.usefixtures("fresh_dynamo")


def problem(checkout, name, *arguments):
    return runpy.run_path(checkout / f"benchmarks/problems/{name}.py")["Model"](*arguments)


QKV = [(2, 4, 5, 8), (2, 4, 7, 8), (2, 4, 7, 6)]
WHOLLY_TAKEN = {
    "numbers": (lambda x, y: (2 - x) / 3 + torch.add(x, y, alpha=0.5) * -y, [(3, 5), (5,)]),
    "powers": (lambda x: x**3 + x.square() - 1 / (x.pow(2) + 1), [(7,)]),
    "activations": (
        lambda x: (
            F.gelu(x),
            F.gelu(x, approximate="tanh"),
            F.silu(x),
            x.sigmoid(),
            torch.tanh(x),
            F.leaky_relu(x, 0.2),
        ),
        [(3, 17)],
    ),
    "no axes": (lambda x, y: (x * y + 1).relu(), [(), ()]),
    "softmax": (lambda x: F.softmax(x, dim=1) + torch.softmax(x, -1), [(3, 5, 7)]),
    "norms": (
        lambda x, w: F.layer_norm(x, (5, 7), w, w) + F.rms_norm(x * 1e-3, (7,)),
        [(3, 5, 7), (5, 7)],
    ),
    "products": (
        lambda a, b, c: (torch.addmm(c, a, b), a.T @ a, a.mv(b @ c), F.linear(a, b.t())),
        [(3, 5), (5, 7), (7,)],
    ),
    "views": (
        lambda x: x.permute(2, 0, 1)
        .flatten(1)
        .unflatten(-1, (-1, 2))[None, ..., None]
        .squeeze()
        .expand(2, -1, -1, -1)
        + 1,
        [(4, 3, 5)],
    ),
    "conv1d": (lambda x, w: F.conv_transpose1d(x, w, None, 3, 1, 2, 2, 2), [(4, 9), (4, 3, 3)]),
    "conv3d": (
        lambda x, w, b: F.conv_transpose3d(x, w, b, stride=(1, 2, 3), padding=(0, 1, 1)),
        [(2, 3, 3, 4, 5), (3, 2, 2, 3, 3), (2,)],
    ),
    "causal": (lambda *qkv: F.scaled_dot_product_attention(*qkv, is_causal=True, scale=0.3), QKV),
    "grouped": (
        lambda q, k: F.scaled_dot_product_attention(
            q, k.repeat_interleave(2, dim=1), k.repeat_interleave(2, 1)
        ),
        [(2, 4, 5, 8), (2, 2, 7, 8)],
    ),
    "explicit attention": (attend, QKV),
    "attention of one head": (attend, [(3, 5, 8), (3, 7, 8), (3, 7, 6)]),
    "attention that broadcasts": (attend, [(2, 1, 5, 8), (1, 4, 7, 8), (1, 4, 7, 6)]),
    "rms norm": (lambda x, w: x / torch.sqrt((x * x).mean(-1, True) + 0.1) * w, [(3, 9), (9,)]),
    "rope with unequal halves": (lambda x, c, s: x * c + turn(x) * s, [(2, 5, 6), (5, 6), (5, 6)]),
}


@pytest.mark.parametrize("name", WHOLLY_TAKEN)
def test_operators_and_patterns_become_one_subgraph(name):
    function, shapes = WHOLLY_TAKEN[name]
    compiled = Compiled(function).check(*randn(*shapes))
    assert (len(compiled.subgraphs), compiled.left) == (1, {})
    assert compiled.subgraphs[0].kernel_ns > 0


def change_autocast(x, y):
    with torch.autocast("cpu", torch.bfloat16):
        low = x @ y
    return low.float() * 2 + x @ y


def with_hidden_keys(x, y):
    hidden = (y > 0).index_fill(0, torch.tensor([2]), True)
    return attend(x, y, x, hidden), F.scaled_dot_product_attention(x, y, x, ~hidden)


def in_graph_break(x, y):
    z = x @ y
    return z * 2 if z.sum() > 0 else z - 1


AWKWARD = [
    change_autocast,
    with_hidden_keys,
    in_graph_break,
    lambda x, y: torch.rand_like(x @ y) - F.dropout(x, 0.5) * torch.rand(6),
    lambda x, y: (x.t() * 2, (x.t() + y.t()).t().view(-1), (x * y)[1:, ::2] + 1),
    lambda x, y: (x.double() @ y.double(), x.long() * 2, (x > 0) * y, (x * y).to(torch.int32)),
    lambda x, y: (x[:0] @ y, torch.div(x, y, rounding_mode="floor"), (x * y).view(torch.int32) * 0),
    lambda x, y: x * torch.rsqrt(y.pow(2).mean(-1, keepdim=True) + 1),
    lambda x, y: x * torch.rsqrt(x.pow(2).mean(0, keepdim=True) + 1),
    lambda x, y: x * torch.rsqrt(x.pow(2).mean(-1) + 1),
    lambda x, y: (x * (r := torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1)), r),
    lambda x, y: (torch.cat((-x[..., 2:], x[..., :2]), -1), torch.cat((-x[:, 3:], y[:, :3]), -1)),
    lambda x, y: (
        (p := (x @ y).softmax(-1)) @ y,
        p,
        (x @ y).softmax(0) @ y,
        (x @ y * -1).softmax(1) @ x,
    ),
    lambda x, y: F.scaled_dot_product_attention(x, y, x, attn_mask=y),
    lambda x, y: torch.vmap(lambda row: row @ y * 2)(x),
    lambda x, y: torch.cond(x.sum() > 0, lambda z: z + 1, lambda z: z - 1, (x @ y,)) * 2,
    lambda x, y: (
        x * math.inf,
        x / 0,
        (x * math.nan).relu(),
        x * torch.tensor(2.0, dtype=torch.float64),
    ),
]


@pytest.mark.parametrize("function", AWKWARD)
def test_awkward_code_means_what_it_does_in_pytorch(function):
    Compiled(function).check(*randn((6, 6), (6, 6)))


def test_results_alias_as_they_do_in_pytorch():
    def function(x):
        y = x * 2
        return y, y.t(), x.view(-1), x.contiguous(), x + 0, y.clone()

    x = torch.randn(3, 4)
    compiled = Compiled(function)
    first, second = compiled.run(x), compiled.run(x)
    y, transposed, flat, same, new, cloned = (each.data_ptr() for each in first)
    assert y == transposed and flat == same == x.data_ptr()
    assert len({y, flat, new, cloned, second[0].data_ptr()}) == 5


@pytest.mark.parametrize("explicit", [False, True])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 2e-5), (torch.bfloat16, 0.05)])
def test_a_llama_layer_is_one_subgraph(checkout, explicit, dtype, tolerance):
    model = problem(checkout, "llama_decoder_layer", 64, 4, 2, 96, explicit).to(dtype)
    compiled = Compiled(model).check(torch.randn(2, 11, 64, dtype=dtype), tolerance=tolerance)
    assert len(compiled.subgraphs) == 1
    assert compiled.left == {}
    plan = compiled.subgraphs[0].plan
    assert "attention." in plan and "rms_norm" in plan


def test_sizes_may_vary(checkout):
    compiled = Compiled(problem(checkout, "llama_decoder_layer", 64, 4, 2, 96), dynamic=True)
    for batch, length in [(2, 11), (3, 5), (2, 11), (5, 17)]:
        compiled.check(torch.randn(batch, length, 64))
    assert (len(compiled.reports), len(compiled.subgraphs), compiled.compilations) == (1, 1, 3)


def test_numbers_may_vary():
    compiled = Compiled(lambda x, n, f: (x.t() * n + f) / x.shape[0], dynamic=True)
    for rows, n, f in [(3, 2, 0.5), (4, 5, 0.25), (4, 7, -1.5), (4, 7, 3.0)]:
        compiled.check(torch.randn(rows, 9), n, f)
    assert "mul" in compiled.taken


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_decoder_follows_its_running_statistics(checkout, layout):
    model = problem(checkout, "conv_transpose_decoder", [8, 5, 3]).to(memory_format=layout)
    x = torch.randn(2, 8, 3, 4).to(memory_format=layout)
    compiled = Compiled(model).check(x)
    assert (len(compiled.subgraphs), compiled.left) == (1, {})
    model.train()
    compiled.check(x + 3)
    assert compiled.left == {}
    model.eval()
    compiled.check(x)


def test_gradients_fall_back_with_a_warning():
    model, x = mlp(), torch.randn(5, 19)
    compiled = Compiled(model)
    with torch.enable_grad():
        with pytest.warns(UserWarning, match="needs gradients"):
            got = torch.autograd.grad(compiled.run(x).sum(), model.parameters())
        torch.testing.assert_close(got, torch.autograd.grad(model(x).sum(), model.parameters()))
        assert not compiled.taken


def test_a_frozen_model_may_come_to_need_gradients():
    model, x = mlp().requires_grad_(False), torch.randn(5, 19)
    with torch.enable_grad():
        compiled = Compiled(model).check(x)
        assert "linear" in compiled.taken
        model.requires_grad_(True)
        with pytest.warns(UserWarning, match="needs gradients"):
            got = torch.autograd.grad(compiled.run(x).sum(), model.parameters())
        torch.testing.assert_close(got, torch.autograd.grad(model(x).sum(), model.parameters()))


def test_other_devices_are_left():
    compiled = Compiled(mlp().to("meta"))
    assert compiled.run(torch.empty(5, 19, device="meta")).is_meta
    assert "device meta" in compiled.left["addmm"]


def test_pytorch_runs_a_subgraph_that_does_not_compile(checkout, monkeypatch):
    def refuse(*_, **__):
        raise kingpost.UnsupportedError("no kernel")

    monkeypatch.setattr(kingpost, "compile", refuse)
    model, x = problem(checkout, "llama_decoder_layer", 64, 4, 2, 96), torch.randn(2, 11, 64)
    compiled = Compiled(model, dynamic=True)
    torch.testing.assert_close(compiled.run(x), model(x))
    assert "after all: no kernel" in repr(compiled.reports[0])


def test_explain_lists_what_was_taken_and_left():
    model = mlp()
    for _ in range(9):  # More than Dynamo would compile one function.
        text = repr(kingpost.explain(lambda x: model(x).median(), torch.randn(5, 19)))
        assert "kingpost took subgraph 1: linear x2, relu" in text
        assert "PyTorch kept median (test_torch_backend.py:" in text
        assert "kingpost has no median" in text


def test_explain_takes_the_options():
    def packed(**options):
        (report,) = kingpost.explain(mlp(), torch.randn(50, 19), options=options)
        return report.taken[0].plan

    assert packed() == packed(freezing=False) != packed(freezing=True)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"fast": True}, ValueError, "no option 'fast'; it has freezing, "),
        ({"freezing": "False"}, TypeError, "freezing must be True or False, not 'False'"),
        ({"math": "loose"}, ValueError, "'exact' or 'fast', not 'loose'"),
        ({"isa": 2}, TypeError, "isa must be a string, not 2"),
        ({"tuning": True}, TypeError, "tuning must be a path, not True"),
        ({"reports": True}, TypeError, "reports must be a list, not True"),
        (["freezing"], TypeError, "options must be a dict"),
    ],
)
def test_a_bad_option_is_named(options, error, message):
    with pytest.raises(error, match=message):
        kingpost.explain(torch.relu, torch.randn(3), options=options)
    with pytest.raises(Exception, match=message):
        torch.compile(lambda x: x + 1, backend="kingpost", options=options)(torch.randn(3))


def test_math_and_tuning_reach_the_compiler(monkeypatch, tmp_path, capfd):
    asked, real = [], kingpost.compile
    monkeypatch.setattr(
        kingpost, "compile", lambda *args, **more: asked.append(more["math"]) or real(*args, **more)
    )
    options = {"math": "fast", "tuning": tmp_path / "lost.txt"}
    torch.compile(mlp(), backend="kingpost", options=options)(torch.randn(5, 19))
    assert asked == ["fast"]
    assert "lost.txt" in capfd.readouterr().err
