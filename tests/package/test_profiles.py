import json

import kingpost as kp
import numpy as np
import pytest
from onnx_models import model_of, randn


def test_a_programs_steps_have_its_layers_names(tmp_path):
    graph = kp.Graph()
    x = graph.input("x", (16, 64))
    for layer in range(3):
        graph.set_layer(f"</script>block.{layer}.dense")
        x = kp.relu(x @ graph.constant(f"w{layer}", randn(64, 64).copy()))
    graph.output("y", x)
    found = kp.profile(kp.compile(graph), randn(16, 64), seconds=0.05)
    assert [step["name"][-7:] for step in found] == ["0.dense", "1.dense", "2.dense"]
    assert "block.*.dense" in repr(found)
    found.save_html(tmp_path / "page.html")
    assert "</script>block" not in (tmp_path / "page.html").read_text()
    found.emit_suite(tmp_path / "steps.json")
    assert len(json.loads((tmp_path / "steps.json").read_text())["cases"]) == 1


def test_a_session_is_profiled_through_its_stages():
    text = "g (float[n] x) => (int64[1, m] y) { big = Relu(x) at = NonZero(big) y = Add(at, at) }"
    found = kp.profile(kp.InferenceSession(model_of(text)), np.float32([1, -1, 2]), seconds=0.01)
    operators = " ".join(step["operators"] for step in found)
    assert "relu" in operators and "add" in operators


def test_what_stays_with_pytorch_is_a_step_and_steps_reach_its_profiler():
    torch = pytest.importorskip("torch")

    class Median(torch.nn.Module):
        def forward(self, x):
            return x.median(-1).values

    model = torch.nn.Sequential()
    model.add_module("dense", torch.nn.Linear(64, 256))
    model.add_module("middle", Median())
    compiled, x = torch.compile(model, backend="kingpost"), torch.randn(32, 64)
    for each in (model, compiled):
        steps = [(s["name"], s["implementation"]) for s in kp.profile(each, x, seconds=0.02)]
        assert steps == [("dense", "kingpost"), ("middle", "torch")]
    with torch.no_grad(), torch.profiler.profile() as profiler:
        compiled(x)
    assert "kingpost::dense (matmul + add)" in [event.name for event in profiler.events()]
