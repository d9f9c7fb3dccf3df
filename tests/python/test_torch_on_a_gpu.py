"""torch.compile's back end with tensors on a GPU. The emulator runs them, or they are fake."""

import os
import subprocess
import sys
import textwrap

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("kingpost")


@pytest.fixture
def run_emulated(binary, checkout):
    extension = binary.parent / "tests/emulated_python.so"
    if not extension.exists():
        pytest.skip("the emulator is built only where there is a CUDA toolkit")

    def run(source):
        start = f"import emulated; emulated.install({str(extension)!r})\n"
        folders = (checkout / "tests/mock_gpu/site", checkout / "tests/python")
        path = os.pathsep.join([*map(str, folders), os.environ["PYTHONPATH"]])
        done = subprocess.run(
            [sys.executable, "-c", start + textwrap.dedent(source)],
            env=os.environ | {"PYTHONPATH": path},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr

    return run


def test_models_run_on_the_cuda_kernels(run_emulated):
    run_emulated("""
        from torch_compiled import *

        torch.set_grad_enabled(False)
        for freezing in (False, True):
            model = mlp()
            compiled = Compiled(model, freezing=freezing).check(torch.randn(9, 19))
            assert "cuBLASLt" in compiled.subgraphs[0].plan and not compiled.left
            model[0].weight.mul_(2)
            compiled.check(torch.randn(9, 19))

        # Neither of these can be read where it lies.
        compiled = Compiled(lambda x, y: attend(x, x, y))
        gappy, odd = torch.randn(1, 2, 5, 16)[..., ::2], torch.randn(81)[1:].view(1, 2, 5, 8)
        torch.testing.assert_close(compiled.run(gappy, odd), compiled.model(gappy, odd))
        assert "attention" in compiled.subgraphs[0].plan and not compiled.subgraphs[0].refusal

        compiled = Compiled(nn.Embedding(5, 4)).check(torch.tensor([4, 0]))
        with pytest.raises(IndexError):
            compiled.run(torch.tensor([5, 0]))
    """)


def test_a_graph_runs_on_its_gpu_and_leaves_the_hosts_part():
    from kingpost.torch_backend.devices import place_of
    from kingpost.torch_backend.lowering import find_steps
    from torch._subclasses.fake_tensor import FakeTensorMode
    from torch.fx.experimental.proxy_tensor import make_fx

    with FakeTensorMode():
        inputs = torch.empty(3), torch.empty(3, device="cuda:1")
        graph = make_fx(lambda x, y: (x.sin(), y.cos().exp()), tracing_mode="fake")(*inputs).graph
    steps, reasons = find_steps(graph, place_of(graph))
    assert [node.name for node in steps] == ["cos", "exp"]
    assert list(reasons.values()) == ["it is on the device cpu, and the graph runs on cuda:1"]
