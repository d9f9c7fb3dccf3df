"""Whole models run in kingpost, with no arithmetic left to PyTorch."""

import copy
import os
import threading
import warnings

import pytest
from torch_compiled import Compiled, F, kingpost, mlp, nn, torch

pytestmark = pytest.mark.usefixtures("fresh_dynamo")

MEMORY_ONLY = {"empty", "empty_strided", "copy_", "as_strided", "detach", "resolve_neg"}


def assert_whole(compiled, *inputs):
    """By the reports, and by PyTorch's profiler."""
    assert compiled.left == {}
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        compiled.run(*inputs)
    names = {e.name.removeprefix("aten::") for e in profile.events() if e.name.startswith("aten::")}

    def is_view(name):
        packet = getattr(torch.ops.aten, name)
        return any(getattr(packet, overload).is_view for overload in packet.overloads())

    assert [name for name in names - MEMORY_ONLY - {"_unsafe_view"} if not is_view(name)] == []


def tiny(name, **settings):
    transformers = pytest.importorskip("transformers")
    config = transformers.AutoConfig.for_model(name, **settings)
    kind = transformers.AutoModelForCausalLM if name == "gpt2" else transformers.AutoModel
    return kind.from_config(config).eval()


def tokens():
    return torch.randint(1, 50, (2, 9))


def padded():
    return (torch.arange(9) < torch.tensor([[9], [6]])).long()


ENCODER = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
GPT2 = {"n_embd": 64, "n_layer": 2, "n_head": 2, "vocab_size": 99}
HUGGING_FACE = {
    "bert": (
        ENCODER | {"intermediate_size": 48, "vocab_size": 50},
        lambda: {"input_ids": tokens(), "attention_mask": padded()},
    ),
    "vit": (
        ENCODER | {"intermediate_size": 48, "image_size": 32, "patch_size": 8},
        lambda: {"pixel_values": torch.randn(2, 3, 32, 32)},
    ),
    "resnet": (
        {"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [1, 2]},
        lambda: {"pixel_values": torch.randn(2, 3, 32, 32)},
    ),
    "gpt2": (GPT2, lambda: {"input_ids": tokens(), "attention_mask": padded()}),
    "t5": (
        {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 1, "num_heads": 2, "vocab_size": 50},
        lambda: {"input_ids": tokens(), "attention_mask": padded(), "decoder_input_ids": tokens()},
    ),
}


@pytest.mark.parametrize("name", HUGGING_FACE)
def test_hugging_faces_models(name):
    settings, draw = HUGGING_FACE[name]
    model, inputs = tiny(name, **settings), draw()
    compiled = Compiled(lambda inputs: model(**inputs)[0], freezing=True).check(inputs)
    assert_whole(compiled, inputs)
    if name != "resnet":
        assert "attention." in "".join(subgraph.plan for subgraph in compiled.subgraphs)


def test_generation_settles():
    model, prompt = tiny("gpt2", **GPT2), tokens()[:1]
    settings = {"max_new_tokens": 12, "min_new_tokens": 12, "do_sample": False, "pad_token_id": 0}
    wanted = model.generate(prompt, **settings)
    compiled = Compiled(model.forward, dynamic=None, freezing=True)
    model.forward = compiled.run
    counts = []
    for _ in range(3):
        assert torch.equal(model.generate(prompt, **settings), wanted)
        counts.append(compiled.compilations)
    assert compiled.left == {}
    assert counts[1] == counts[2] <= 16


def resident_bytes():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGESIZE")


def test_every_number_of_rows_shares_one_packed_copy():
    layer = nn.Linear(4096, 4096)
    compiled = Compiled(layer, dynamic=True, freezing=True)
    compiled.check(torch.randn(40, 4096), tolerance=1e-4)
    before = resident_bytes()
    for rows in range(1, 30):
        compiled.run(torch.randn(rows, 4096))
    assert compiled.compilations == 30
    assert resident_bytes() - before < layer.weight.nbytes / 2


def test_plans_share_their_memory():
    memory = torch.randn(2048, 2048)
    compiled = Compiled(lambda x: (x.softmax(0) * x).cumsum(1).sum(), dynamic=True)
    compiled.run(memory[:, :2000])
    before = resident_bytes()
    for columns in range(1960, 2000):
        compiled.run(memory[:, :columns])
    assert compiled.compilations == 41
    assert resident_bytes() - before < 2 * memory.nbytes


def test_an_unaligned_embedding_is_read_where_it_lies():
    """As in a mapped safetensors file."""
    memory = bytearray(1 + 4 * 4096 * 4096)
    table = torch.frombuffer(memory, dtype=torch.float32, offset=1).view(4096, 4096)
    table[7] = 3
    compiled, indices = Compiled(lambda i: F.embedding(i, table) + 1), torch.tensor([7, 2])
    before = resident_bytes()
    compiled.check(indices)
    assert resident_bytes() - before < table.nbytes * 0.75


def test_kernels_run_on_pytorchs_threads():
    def threads():
        return len(os.listdir("/proc/self/task")) - threading.active_count()

    model, x = nn.Linear(512, 512), torch.randn(256, 512)
    Compiled(model).check(x)
    before = threads()
    Compiled(model, isa="portable").check(x)  # In a new context.
    assert threads() <= before


def encoder(**settings):
    layer = nn.TransformerEncoderLayer(16, 2, 24, batch_first=True, **settings)
    return nn.TransformerEncoder(layer, 2, enable_nested_tensor=False).eval()


class SelfAttention(nn.Module):
    def __init__(self, **arguments):
        super().__init__()
        self.inner, self.arguments = nn.MultiheadAttention(16, 2, batch_first=True), arguments

    def forward(self, x):
        return [y.contiguous() for y in self.inner(x, x, x, **self.arguments) if y is not None]


LAYERS = {
    "encoder": encoder,
    "encoder with norms first": lambda: encoder(norm_first=True, activation="gelu"),
    "attention": lambda: SelfAttention().eval(),
    "attention in training mode": SelfAttention,
    "padded attention": lambda: SelfAttention(key_padding_mask=padded()[:, :7] == 0).eval(),
    "lstm": lambda: nn.LSTM(16, 40, 2, batch_first=True, bidirectional=True),
    "gru": lambda: nn.GRU(16, 70, 2, bias=False),
    "rnn": lambda: nn.RNN(16, 5, nonlinearity="relu", bidirectional=True),
}


@pytest.mark.parametrize("name", LAYERS)
def test_pytorchs_own_layers(name):
    x = torch.randn(2, 7, 16)
    assert_whole(Compiled(LAYERS[name]()).check(x), x)


def test_a_recurrence_is_not_unrolled():
    compiled = Compiled(nn.LSTM(8, 8)).check(torch.randn(50, 2, 8))
    assert compiled.subgraphs[0].plan.count("step ") < 10


def test_other_back_ends_still_leave_recurrences_alone():
    graphs, model = [], nn.GRU(8, 8)
    Compiled(model).check(torch.randn(3, 2, 8))
    torch.compile(lambda x: model(x), backend=lambda graph, _: graphs.append(graph) or graph)(
        torch.randn(3, 2, 8)
    )
    assert not graphs


@pytest.mark.parametrize("momentum", [0.1, None])
def test_batch_norm_keeps_its_running_statistics(momentum):
    ours = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4, momentum=momentum), nn.ReLU())
    theirs, compiled = copy.deepcopy(ours), Compiled(ours)
    for _ in range(2):
        x = torch.randn(3, 3, 6, 6) + 2
        torch.testing.assert_close(compiled.run(x), theirs(x))
        torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    if momentum:
        assert_whole(compiled, x)


def test_an_exported_module():
    x = torch.randn(2, 7, 16)
    assert_whole(Compiled(torch.export.export(encoder(), (x,)).module()).check(x), x)


@pytest.mark.parametrize("freezing", [False, True])
def test_autocast(freezing):
    x = torch.randn(5, 19)
    with torch.autocast("cpu", torch.bfloat16):
        assert_whole(Compiled(mlp(), freezing=freezing).check(x, tolerance=0.02), x)


@pytest.mark.parametrize("index", [-1, 5])
def test_a_bad_index_is_pytorchs_error(index):
    compiled = Compiled(lambda i, table: F.embedding(i, table) * 2)
    with pytest.raises(IndexError, match="out of range"):
        compiled.run(torch.tensor([1, index]), torch.randn(5, 3))


def test_much_work_left_is_said_once():
    x = torch.randn(1024, 1024, dtype=torch.float64)
    with pytest.warns(UserWarning, match=r"100% .* most of all exp: kingpost has no float64"):
        kingpost.explain(torch.exp, x)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        kingpost.explain(torch.exp, x)
