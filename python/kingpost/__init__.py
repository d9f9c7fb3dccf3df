"""Fast, fused ML kernels for NumPy and PyTorch, and the harness that checks and times them."""

from importlib import import_module as _import_module
from typing import Any as _Any

from ._core import (
    Constant,
    Context,
    Graph,
    Program,
    UnsupportedError,
    Value,
    __version__,
    compile,
    default_context,
    set_default_context,
)
from ._harness import bench, check, tune
from ._llama import Generation, Llama, generate
from ._operators import (
    adamw,
    add,
    attention,
    axpy,
    conv_transpose,
    copy,
    dequantize_mxfp4,
    dequantize_u4,
    div,
    gelu,
    layer_norm,
    matmul,
    matmul_mxfp4,
    mul,
    quantize_mxfp4,
    relu,
    reshape,
    rms_norm,
    rope,
    selective_scan,
    sigmoid,
    silu,
    softmax,
    sub,
    tanh,
    transpose,
)
from ._results import Results

__all__ = [
    "Constant",
    "Context",
    "Generation",
    "Graph",
    "Llama",
    "Program",
    "Results",
    "UnsupportedError",
    "Value",
    "__version__",
    "adamw",
    "add",
    "attention",
    "axpy",
    "bench",
    "check",
    "compile",
    "conv_transpose",
    "copy",
    "default_context",
    "dequantize_mxfp4",
    "dequantize_u4",
    "div",
    "explain",
    "gelu",
    "generate",
    "layer_norm",
    "matmul",
    "matmul_mxfp4",
    "mul",
    "quantize_mxfp4",
    "refresh",
    "relu",
    "reshape",
    "rms_norm",
    "rope",
    "selective_scan",
    "set_default_context",
    "sigmoid",
    "silu",
    "softmax",
    "sub",
    "tanh",
    "transpose",
    "tune",
]


def explain(model: _Any, /, *args: _Any, options: _Any = None, **kwargs: _Any) -> _Any:
    """Calls a PyTorch model once, and says what the torch.compile back end took and left.

    `options` are those of `torch.compile`. The other arguments are the model's.
    """
    torch_backend = _import_module(".torch_backend", __name__)
    return torch_backend.explain(model, *args, options=options, **kwargs)


def refresh() -> None:
    """Makes models compiled with freezing pack every weight again, as after a write to `.data`."""
    _import_module(".torch_backend", __name__).refresh()


def __getattr__(name: str) -> _Any:
    if name == "torch_backend":  # It imports PyTorch, which is slow and may be missing.
        return _import_module(".torch_backend", __name__)
    raise AttributeError(f"module 'kingpost' has no attribute {name!r}")
