"""Loading a user's Python file, and reporting what goes wrong in it."""

import sys
import traceback
from pathlib import Path
from types import ModuleType

from kingpost_worker.protocol.implementation import Refusal, unsupported

from .compilers import was_raised_by_compiler

_PACKAGE_FOLDER = str(Path(__file__).parents[1])


def load_module(path: str, name: str = "kingpost_user_file") -> ModuleType:
    """Runs the file afresh. It may import its neighbours, and nothing is written beside it."""
    code = compile(Path(path).read_bytes(), path, "exec", dont_inherit=True)
    sys.dont_write_bytecode = True
    folder = str(Path(path).resolve().parent)
    if folder not in sys.path:
        # Last, so that a kernel named torch.py or copy.py hides no library.
        sys.path.append(folder)
    module = ModuleType(name)
    module.__file__ = path
    sys.modules[module.__name__] = module
    exec(code, vars(module))
    return module


def refusal_for(error: BaseException, *, with_traceback: bool = True) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, NotImplementedError):
        return unsupported(str(error) or "the kernel declined the case")
    report = traceback.TracebackException.from_exception(error)
    frames = [frame for frame in report.stack if not frame.filename.startswith(_PACKAGE_FOLDER)]
    report.stack = traceback.StackSummary.from_list(frames if with_traceback else [])
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        status = "resource_exceeded"
    elif isinstance(error, SyntaxError | ImportError) or was_raised_by_compiler(error):
        status = "compile_error"
    else:
        status = "runtime_error"
    return Refusal(status, "".join(report.format()).rstrip())
