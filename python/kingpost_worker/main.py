"""The entry point. It imports little, because it also asks whether an interpreter will do.

has MODULE...   exits with 0 if the modules are installed
suits FILE      the same, for NumPy and all that a user's file imports
peer NAME       serves the worker protocol with a peer
llama.cpp FILE  serves it with llama.cpp, through the compiled driver
kernel FILE     serves it with a user's kernel
forks ISA [M]   imports the module M, and then forks workers that serve as `kernel` does
task            draws a task file's inputs and computes its reference
model NAME      serves the protocol on KernelBench problems, as kingpost, torch or torch.compile
problems        does for such problems what `task` does
"""

import ast
import faulthandler
import gc
import os
import sys
from contextlib import suppress
from importlib import import_module, metadata
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .protocol.implementation import Implementation

_PEERS = {
    "torch": ("pytorch", "TorchPeer"),
    "onnxruntime": ("onnxruntime", "OnnxRuntimePeer"),
    "openvino": ("openvino", "OpenVinoPeer"),
}
# What holds PyTorch's own loops, oneDNN and MKL to an instruction set.
_ISA_VARIABLES = ("ATEN_CPU_CAPABILITY", "ONEDNN_MAX_CPU_ISA", "MKL_ENABLE_INSTRUCTIONS")
_ISA_LIMITS = {"avx2": ("avx2", "AVX2", "AVX2"), "portable": ("default", "SSE41", "SSE4_2")}


def main() -> None:
    command, *arguments = sys.argv[1:]
    del sys.argv[1:]
    built = Path(os.environ.get("KINGPOST_PACKAGE_FOLDER", os.devnull))
    if any(
        any(built.glob(f"kingpost/_*{suffix}")) for suffix in EXTENSION_SUFFIXES if suffix != ".so"
    ):
        sys.path.insert(1, str(built))
    if command in ("has", "suits"):
        modules = arguments if command == "has" else _imports(Path(arguments[0]))
        sys.exit(not all(find_spec(module) for module in modules))

    from .user_code.compilers import watch_compilers

    faulthandler.enable()
    watch_compilers()
    if command in ("task", "problems"):
        (_serve_task if command == "task" else _serve_problems)()
    elif command == "forks":
        _serve_forks(*arguments)
    else:
        servers = {
            "peer": _serve_peer,
            "llama.cpp": _serve_llama_cpp,
            "model": _serve_model,
            "kernel": _serve_kernel,
        }
        servers[command](arguments[0])
    os._exit(0)  # Without waiting for threads that a user's code left behind.


def _imports(path: Path) -> set[str]:
    """The top-level imports that the file's own folder does not provide."""
    names = {"numpy"}
    for statement in ast.parse(path.read_bytes()).body:
        match statement:
            case ast.Import(names=aliases):
                names.update(alias.name.partition(".")[0] for alias in aliases)
            case ast.ImportFrom(module=str(module), level=0):
                names.add(module.partition(".")[0])
            case ast.Assign(targets=[ast.Name(id="FRAMEWORK")], value=ast.Constant(value="torch")):
                names.add("torch")
    neighbours = {entry.stem for entry in path.parent.iterdir()} - {"numpy", "torch"}
    return names - neighbours


def _limit_isa(isa: str) -> None:
    """PyTorch reads these once, so this comes before it is imported."""
    os.environ.update(zip(_ISA_VARIABLES, _ISA_LIMITS.get(isa, ()), strict=False))


def _configure_torch(isa: str) -> None:
    _limit_isa(isa)
    # A pool of compilers would go on starting up while something else is timed.
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"


def _version_of(name: str) -> str:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return str(import_module(name).__version__)  # It was installed under another name.


def _serve_peer(name: str) -> None:
    from .protocol.server import Server

    def load(isa: str) -> "Implementation":
        _configure_torch(isa)
        folder, kind = _PEERS[name]
        peer: Implementation = getattr(import_module(f".peers.{folder}.peer", __package__), kind)()
        return peer

    Server(load, version=_version_of(name), is_peer=True).serve()


def _serve_llama_cpp(path: str) -> None:
    from .peers.llama_cpp.driver import load_driver

    driver, version = load_driver(path)
    from .peers.llama_cpp.peer import LlamaCppPeer
    from .protocol.server import Server

    def load(isa: str) -> "Implementation":
        _limit_isa(isa)
        return LlamaCppPeer(driver)

    Server(load, version=version, is_peer=True).serve()


def _serve_model(name: str) -> None:
    from .protocol.server import Server

    def load(isa: str) -> "Implementation":
        _configure_torch(isa)
        from .kernelbench.model_runner import ModelRunner

        return ModelRunner(name)

    Server(load, version="" if name == "kingpost" else _version_of("torch"), is_peer=True).serve()


def _serve_kernel(path: str) -> None:
    from .protocol.server import Server
    from .user_code.host import hide_package, load_user_code

    def load(isa: str) -> "Implementation":
        _configure_torch(isa)
        return load_user_code(path)

    hide_package()
    Server(load, version="", is_peer=False).serve()


def _serve_forks(isa: str, preloaded: str = "") -> None:
    from .forking import serve_forks

    _configure_torch(isa)
    modules = [".protocol.server", ".user_code.host"]
    if preloaded == "torch":
        modules += [".kernelbench.model_runner", ".kernelbench.provenance", "torch._dynamo"]
        modules += ["torch.utils.cpp_extension"]
    for name in modules:
        with suppress(ImportError):  # A kernel that needs it will say so.
            import_module(name, __package__)
    gc.freeze()  # A collection in a fork would copy every page.
    serve_forks(lambda arguments: _serve_kernel(*arguments))


def _serve_task() -> None:
    from .tasks.task import Task, serve

    serve(Task())


def _serve_problems() -> None:
    from .kernelbench.problem_task import ProblemTask
    from .tasks.task import serve

    serve(ProblemTask())
