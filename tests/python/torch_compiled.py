"""Compares a model that is compiled by kingpost's back end with the same in eager PyTorch."""

import copy
import math

import pytest

torch = pytest.importorskip("torch")
kingpost = pytest.importorskip("kingpost")
nn, F = torch.nn, torch.nn.functional


class Compiled:
    def __init__(self, model, dynamic=False, **options):
        self.model, self.reports = model, []
        options["reports"] = self.reports
        self.run = torch.compile(model, backend="kingpost", dynamic=dynamic, options=options)

    def check(self, *inputs, tolerance=2e-5):
        """Compares the results, their strides, and what became of the inputs."""
        ours, theirs = copy.deepcopy(inputs), copy.deepcopy(inputs)
        torch.manual_seed(1)
        got = self.run(*ours)
        torch.manual_seed(1)
        wanted = self.model(*theirs)
        limits = {"rtol": tolerance, "atol": tolerance, "equal_nan": True}
        torch.testing.assert_close(got, wanted, **limits)
        torch.testing.assert_close(ours, theirs, **limits)
        leaves = torch.utils._pytree.tree_leaves
        assert [x.stride() for x in leaves(got)] == [x.stride() for x in leaves(wanted)]
        assert not [each.refusal for each in self.subgraphs if each.refusal]
        return self

    @property
    def subgraphs(self):
        return [subgraph for report in self.reports for subgraph in report.taken]

    @property
    def taken(self):
        return [name for subgraph in self.subgraphs for name in subgraph.operators]

    @property
    def left(self):
        return {left.operator: left.reason for report in self.reports for left in report.left}

    @property
    def compilations(self):
        return sum(subgraph.compilations for subgraph in self.subgraphs)


def randn(*shapes):
    return [torch.randn(shape) for shape in shapes]


def mlp():
    return nn.Sequential(
        nn.Linear(19, 33), nn.ReLU(inplace=True), nn.Dropout(), nn.Linear(33, 7)
    ).eval()


def attend(q, k, v, hidden=None):
    scores = q @ k.transpose(-2, -1) / math.sqrt(q.shape[-1])
    if hidden is not None:
        scores = scores.masked_fill(hidden, -math.inf)
    return scores.softmax(-1) @ v


def turn(x):
    first, second = x.chunk(2, dim=-1)
    return torch.cat([-second, first], -1)
