"""Whatever writes to a tensor keeps its place among kingpost's reads."""

import pytest
from torch_compiled import Compiled, F, randn, torch

pytestmark = pytest.mark.usefixtures("fresh_dynamo")


def overwrite_an_input(x, y):
    before = x * 2
    x.add_(y)
    return before + x


def overwrite_through_a_view(x, y):
    z = x + y
    flat = z.view(-1)
    doubled = flat * 2
    z[0] = 5
    z.t().mul_(3)
    return flat + doubled, z


def overwrite_a_copy(x, y):
    copied = (x + y).t().reshape(-1)
    copied.relu_()
    return copied * 2


def overwrite_what_was_read(x, y):
    z = x * y
    total = z.sum() + (z + 1)
    z += x
    return total, z


def overwrite_and_ignore_the_result(x, y):
    z = x * y
    F.relu(z, True)
    z.sub_(1)
    torch.mul(z, z, out=y)
    return z * y


def reshape_in_place(x, y):
    z = x @ y
    w = z * 2
    z.t_()
    return z + 1, w.unsqueeze_(0) * 2


def multiply_by_a_matrix_in_place(x, y):
    z = same = x * y
    z @= y
    return z, same


def overwrite_in_a_later_subgraph(x, y):
    z = x * y
    z += (x + y).cumsum(0)
    return z


@pytest.mark.parametrize(
    "function",
    [
        overwrite_an_input,
        overwrite_through_a_view,
        overwrite_a_copy,
        overwrite_what_was_read,
        overwrite_and_ignore_the_result,
        reshape_in_place,
        multiply_by_a_matrix_in_place,
        overwrite_in_a_later_subgraph,
    ],
)
def test_operators_in_place(function):
    Compiled(function).check(*randn((6, 6), (6, 6)))


@torch.library.custom_op("kingpost_tests::fill", mutates_args=["x"])
def fill(x: torch.Tensor) -> None:
    x.fill_(3)


class Doubling(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.mark_dirty(x)
        return x.mul_(2)


@torch.compiler.allow_in_graph
def opaque(x):
    return x.neg_().sum()


def rows():
    return torch.arange(6)


# Each writes to b.
WRITERS = {
    "positional out": lambda a, b: F.normalize(a, 2.0, 1, 1e-12, b),
    "positional out of norm": lambda a, b: torch.norm(a, 2, 0, False, b[0]),
    "out": lambda a, b: torch.cumsum(a, 0, out=b),
    "positional inplace": lambda a, b: F.hardtanh(b, -0.1, 0.1, True),
    "batch_norm": lambda a, b: F.batch_norm(a, b[0], b[1], None, None, True),
    "native_batch_norm": lambda a, b: torch.native_batch_norm(
        a, None, None, b[0], b[1], True, 0.5, 0.1
    ),
    "instance_norm": lambda a, b: F.instance_norm(a[None], b[0], b[1]),
    "embedding": lambda a, b: F.embedding(rows(), b, None, 0.5),
    "embedding_bag": lambda a, b: F.embedding_bag(rows()[None], b, None, 0.5),
    "rrelu": lambda a, b: F.rrelu(b, 0.1, 0.3, False, True),
    "setitem": lambda a, b: b.__setitem__(a > 0, 7.0),
    "an alias": lambda a, b: b.detach().t()[1:].copy_(a[1:]),
    "data": lambda a, b: b.data.add_(a),
    "foreach": lambda a, b: torch._foreach_add_([b], [a]),
    "aten": lambda a, b: torch.ops.aten.add_.Tensor(b, a),
    "init": lambda a, b: torch.nn.init.constant_(b, 2),
    "custom operator": lambda a, b: fill(b),
    "autograd function": lambda a, b: Doubling.apply(b),
    "opaque function": lambda a, b: opaque(b),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_reads_stay_on_their_side_of_a_write(writer):
    def function(a, b):
        before = b * 2
        late = before.cumsum(0) * 3
        # The first write could run before kingpost has begun, and the second only after it.
        WRITERS[writer](a, b)
        between = b * 4
        WRITERS[writer]((late + between).cumsum(1), b)
        return before, between, b * 5

    a, b = randn((6, 6), (6, 6))
    assert Compiled(function).check(a, b).taken.count("mul") >= 3
    assert not torch.equal(b * 4, function(a, b)[1])


def test_work_moves_across_what_only_reads():
    def function(x, y):
        z = x * 2
        mask = (torch.arange(x.size(0))[:, None] > y.long()).float().triu(1)
        return z + torch.cat([mask, y.abs()])[3:9]

    assert len(Compiled(function).check(*randn((6, 6), (6, 6))).subgraphs) == 1
