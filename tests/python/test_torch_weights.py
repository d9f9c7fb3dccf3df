"""A compiled model follows its weights: always by default, and where it can see when frozen."""

import gc
import weakref

import pytest
from torch_compiled import Compiled, F, kingpost, mlp, nn, torch

pytestmark = pytest.mark.usefixtures("fresh_dynamo")


def step_of(**settings):
    def step(model):
        model[0].weight.grad = torch.ones_like(model[0].weight)
        torch.optim.AdamW(model.parameters(), lr=0.1, **settings).step()

    return step


CHANGES = {
    "in place": lambda model: model[0].weight.mul_(2),
    "a row": lambda model: model[3].weight[1].zero_(),
    "loaded": lambda model: model.load_state_dict(mlp().state_dict()),
    "new data": lambda model: setattr(model[0].weight, "data", torch.randn(33, 19)),
    "new parameter": lambda model: setattr(model[0], "weight", nn.Parameter(torch.randn(33, 19))),
    "there and back": lambda model: model.half().float(),
    "optimiser": step_of(),
    "fused optimiser": step_of(fused=True),
    "refreshed": lambda model: (model[0].weight.data.mul_(2), kingpost.refresh()),
}


def swap_data(model, new):
    for parameter in model.parameters():
        parameter.data = new(parameter.data)


def prune(model):
    model[3].weight.data, model[3].bias.data = model[3].weight.data[:4], model[3].bias.data[:4]


UNCOUNTED_CHANGES = {
    "through data": lambda model: model[0].weight.data.add_(1),
    "through numpy": lambda model: model[3].weight.detach().numpy().fill(0.5),
    "through the storage": lambda model: model[0].weight.untyped_storage().fill_(0),
    "as statistics": lambda model: F.batch_norm(
        torch.randn(4, 19), model[0].weight[0], model[0].weight[1], training=True
    ),
    "a bias": lambda model: model[0].bias.data.neg_(),
    "transposed": lambda model: swap_data(model, lambda x: (x * 2).t().contiguous().t()),
    "strided": lambda model: swap_data(model, lambda x: torch.stack([x * 2, x], -1)[..., 0]),
    "to bf16": lambda model: model.bfloat16(),
    "to f64": lambda model: model.double(),
    "pruned": prune,
    "parametrised": lambda model: (
        nn.utils.parametrizations.weight_norm(model[0]),
        model[0].parametrizations.weight.original0.data.mul_(2),
    ),
}


@pytest.mark.parametrize("change", [*UNCOUNTED_CHANGES, "loaded", "fused optimiser"])
def test_live_weights_may_change_in_any_way(change):
    model, x = mlp(), torch.randn(23, 19)
    # Dynamo builds the type and the size into the graph.
    compiled = Compiled(lambda x: model(x.to(model[0].weight.dtype)) / len(model[3].weight))
    compiled.check(x).check(x)
    (CHANGES | UNCOUNTED_CHANGES)[change](model)
    compiled.check(x, tolerance=0.01 if change == "to bf16" else 2e-5)


def test_live_buffers_and_convolutions_may_change_without_compiling():
    model = nn.Sequential(nn.ConvTranspose2d(4, 5, 3, 2), nn.BatchNorm2d(5)).eval()
    x = torch.randn(2, 4, 3, 3)
    compiled = Compiled(model).check(x)
    for tensor in model.state_dict().values():
        tensor.data.add_(1)
        compiled.check(x)
    assert (compiled.left, compiled.compilations) == ({}, 1)


@pytest.mark.parametrize("transposed", [False, True])
def test_a_live_weight_is_read_where_it_lies(transposed):
    weight = nn.Parameter(torch.randn(48, 64).t() if transposed else torch.randn(64, 48))
    compiled = Compiled(lambda x: F.linear(x, weight)).check(torch.randn(23, 48))
    assert "copy" not in compiled.subgraphs[0].plan


@pytest.mark.parametrize("change", CHANGES)
def test_frozen_weights_are_packed_once_and_again_when_they_change(change):
    model, x = mlp(), torch.randn(5, 19)
    compiled = Compiled(model, freezing=True).check(x).check(x)
    assert compiled.compilations == 1
    CHANGES[change](model)
    assert compiled.check(x).check(x).compilations == 2


def test_a_weight_made_of_parameters_is_computed_ahead_and_follows_them():
    model, x = nn.utils.parametrizations.weight_norm(nn.Conv1d(6, 20, 3)), torch.randn(2, 6, 30)
    compiled = Compiled(model, freezing=True).check(x).check(x)
    assert "sqrt" not in compiled.subgraphs[0].plan
    for count, parameter in enumerate(model.parametrizations.weight.parameters(), 2):
        with torch.no_grad():
            parameter.add_(1)
        assert compiled.check(x).check(x).compilations == count


@pytest.mark.parametrize("freezing", [False, True])
def test_models_that_share_a_graph_keep_their_own_weights(freezing):
    first, second, x = mlp(), mlp(), torch.randn(5, 19)
    compiled = Compiled(lambda model, x: model(x), freezing=freezing)
    for model in (first, second, first, second):
        torch.testing.assert_close(compiled.run(model, x), model(x))
    assert (len(compiled.reports), compiled.compilations) == (1, 2 if freezing else 1)


@pytest.mark.parametrize("freezing", [False, True])
def test_tied_weights_and_one_that_the_model_changes(freezing):
    table, x = nn.Embedding(11, 8), torch.tensor([1, 5, 5])

    def function(x):
        before = F.linear(table(x), table.weight) @ table.weight
        table.weight.neg_()
        after = before @ table.weight.T
        table.weight.neg_()
        return after

    assert len(Compiled(function, freezing=freezing).check(x).check(x).subgraphs) == 1


@pytest.mark.parametrize("freezing", [False, True])
def test_weights_go_with_their_model(freezing):
    compiled, model = Compiled(lambda model, x: model(x), freezing=freezing), mlp()
    compiled.run(mlp(), torch.randn(5, 19))
    compiled.run(model, torch.randn(5, 19))
    memory = weakref.ref(model[0].weight.untyped_storage())
    del model
    gc.collect()
    assert memory() is None


@pytest.mark.parametrize("freezing", [False, True])
def test_weights_made_in_inference_mode_may_change(freezing):
    with torch.inference_mode():
        model, x = mlp(), torch.randn(5, 19)
        compiled = Compiled(model, freezing=freezing).check(x)
        model[0].weight.mul_(2)
        assert "linear" in compiled.check(x).taken
