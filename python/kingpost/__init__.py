"""Fast, fused ML kernels for NumPy and PyTorch, and the harness that checks and times them."""

import builtins as _builtins
from importlib import import_module as _import_module
from typing import Any as _Any

from ._core import Constant as Constant
from ._core import Context as Context
from ._core import Graph as Graph
from ._core import Program as Program
from ._core import UnsupportedError as UnsupportedError
from ._core import Value as Value
from ._core import __version__ as __version__
from ._core import compile as compile
from ._core import default_context as default_context
from ._core import pass_names as pass_names
from ._core import set_default_context as set_default_context
from ._evaluator import Evaluator as Evaluator
from ._functions import *  # noqa: F403
from ._harness import bench as bench
from ._harness import check as check
from ._harness import tune as tune
from ._llama import Generation as Generation
from ._llama import Llama as Llama
from ._llama import generate as generate
from ._profile import Profile as Profile
from ._profile import profile as profile
from ._results import Results as Results
from ._session import InferenceSession as InferenceSession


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


# `import *` leaves Python's own `sum`, `max` and so on alone. A type checker would take a list that
# it can read for the whole of the package.
globals()["__all__"] = ["__version__", "compile"] + [
    name for name in globals() if not (name.startswith("_") or hasattr(_builtins, name))
]
