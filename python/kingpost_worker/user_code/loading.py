"""Loading a user's Python file, and reporting what goes wrong in it."""

import ast
import sys
import traceback
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from kingpost_worker.protocol.implementation import Refusal, unsupported

from .compilers import was_raised_by_compiler

_PACKAGE_FOLDER = str(Path(__file__).parents[1])


def load_module(
    path: str, name: str = "kingpost_user_file", numbers: Mapping[str, Any] | None = None
) -> ModuleType:
    """Runs the file afresh. It may import its neighbours, and nothing is written beside it.

    `numbers` replace what it assigns at its top level, and what it computes from those follows.
    """
    source: Any = Path(path).read_bytes()
    if numbers:
        source = _with_numbers(ast.parse(source, path), numbers)
    code = compile(source, path, "exec", dont_inherit=True)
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


def names_assigned_by(statement: ast.stmt) -> list[str]:
    if not isinstance(statement, ast.Assign | ast.AnnAssign) or statement.value is None:
        return []
    targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
    names = [x for target in targets for x in ast.walk(target) if isinstance(x, ast.Name)]
    return [name.id for name in names if isinstance(name.ctx, ast.Store)]


def _with_numbers(tree: ast.Module, numbers: Mapping[str, Any]) -> ast.Module:
    statements, tree.body = tree.body, []
    for statement in statements:
        tree.body.append(statement)
        for name in [name for name in names_assigned_by(statement) if name in numbers]:
            value = repr(numbers[name])
            if isinstance(numbers[name], list):
                value = f"tuple({value}) if isinstance({name}, tuple) else {value}"
            tree.body += ast.parse(f"{name} = {value}").body
    return tree


def _is_from_the_hub(error: BaseException | None) -> bool:
    return error is not None and (
        type(error).__module__.startswith("huggingface_hub") or _is_from_the_hub(error.__cause__)
    )


def refusal_for(error: BaseException, *, with_traceback: bool = True) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, NotImplementedError):
        return unsupported(str(error) or "the kernel declined the case")
    if isinstance(error, OSError) and _is_from_the_hub(error):
        first_line = str(error).partition("\n")[0]
        return unsupported(f"its model cannot be had from Hugging Face: {first_line}")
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
