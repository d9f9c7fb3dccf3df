"""Has kingpost's back end for torch.compile take PyTorch's tensors for those on a GPU.

The extension is then the one that is linked with the CUDA emulator, whose default stream runs on
any memory.
"""

import importlib.util
import sys
from contextlib import nullcontext
from types import SimpleNamespace


def install(extension):
    import torch

    spec = importlib.util.spec_from_file_location("kingpost._core", extension)
    sys.modules[spec.name] = core = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(core)
    from kingpost.torch_backend import devices

    cuda = SimpleNamespace(
        device=lambda device: nullcontext(), current_stream=lambda: SimpleNamespace(cuda_stream=0)
    )
    devices.torch = SimpleNamespace(**vars(torch) | {"cuda": cuda})
    devices.is_gpu = lambda device: device.type == "cpu"
