"""Public models as ONNX files, on the CUDA emulator and on WebGPU's adapter."""

import os
import warnings

import pytest

pytestmark = pytest.mark.skipif(
    os.environ.get("KINGPOST_EXTENSIVE") != "1", reason="set KINGPOST_EXTENSIVE=1"
)


@pytest.fixture(scope="module")
def minilm():
    hub = pytest.importorskip("huggingface_hub")
    return hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), "sequence_length=8"


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    torch, transformers = map(pytest.importorskip, ("torch", "transformers"))
    model = transformers.AutoModel.from_pretrained("microsoft/resnet-18", return_dict=False)
    path = tmp_path_factory.mktemp("resnet") / "resnet-18.onnx"
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model.eval(), torch.zeros(1, 3, 32, 32), path, dynamo=False)
    return path, ""


@pytest.mark.parametrize("model", ["minilm", "resnet"])
@pytest.mark.parametrize("backend", ["cuda", "webgpu"])
def test_it_passes_whole(kingpost, binary, request, model, backend):
    command = binary.parent / "tests/kingpost_emulated" if backend == "cuda" else binary
    if (
        not command.exists()
        or kingpost("list", "relu", "--backend", backend, binary=command).status
    ):
        pytest.skip(f"this build cannot run {backend}")
    path, sizes = request.getfixturevalue(model)
    run = kingpost(
        "check", path, "--backend", backend, "--timeout", "600", binary=command, sizes=sizes
    )
    run.assert_passed("kingpost")
    assert run.result("kingpost")["backend"] == backend
