"""Writes kingpost/_functions.py, which has a typed function for each operator's definition.

The build runs it, with the folder that holds the extension as its argument.
"""

import importlib
import sys
import textwrap
from pathlib import Path
from typing import Any

HEAD = '''"""The operators. On arrays each runs at once, and on Values it adds to their graph.

The build writes this file from their definitions.
"""

# mypy: ignore-errors

from collections.abc import Sequence
from typing import Any, TypeVar, overload

from ._arguments import Array, DType, Integers, checked_axis, numbered, pairs_in_turn, several
from ._core import call as _call

# A NumPy array, a PyTorch tensor or a Value. The result is of the first array's kind.
T = TypeVar("T")
'''
ANNOTATIONS = {
    "flag": "bool",
    "int": "int",
    "ints": "Integers",
    "real": "float",
    "number": "float",
    "word": "str",
    "dtype": "DType",
}
# What checks or reshapes an argument of this name.
ADAPTERS = {"axis": "checked_axis({op!r}, axis, {all})", "pad_width": "pairs_in_turn(pad_width)"}
# These families' attributes are options, which go by keyword.
WITH_OPTIONS = ("Products", "Pooling and resizing", "Parts of models")
MATH = '`math="fast"` allows methods whose error is bounded only over the whole result.'


def has_several_results(core: Any, name: str) -> bool:
    inputs, attributes = core.sample(name, 0, "float32", dict.fromkeys("MNK", 4))
    graph = core.Graph()
    values = [each and graph.input("", *each[:2]) for each in inputs]
    return isinstance(graph.apply(name, *values, **attributes), tuple)


def parameters_of(op: dict[str, Any], first: str) -> list[str]:
    """Whatever is required comes before whatever is not, and `first` is the first input's type."""
    required, optional, options = [], [], []
    for index, (name, _, is_optional, is_variadic) in enumerate(op["inputs"]):
        kind = f"Sequence[{first}]" if is_variadic else "Array" if index else first
        if all(later[2] for later in op["inputs"][index:]):
            optional.append(f"{name}: {kind} | None = None")
        else:
            required.append(f"{name}: {kind}{' | None' * is_optional}")
    for name, kind, is_required, default in op["attributes"]:
        if is_required:
            required.append(f"{name}: {ANNOTATIONS[kind]}")
        elif default in (None, []):
            options.append(f"{name}: {ANNOTATIONS[kind]} | None = None")
        else:
            options.append(f"{name}: {ANNOTATIONS[kind]} = {default!r}")
    if op["name"] == "axpy":  # As in BLAS.
        required, options = ["alpha: float", *required], []
    if required[:2] == ["start: float", "stop: float"]:  # As in `range`.
        required[1] = "stop: float | None = None"
    if op["family"] == "Products":
        options.append("math: str = 'exact'")
    options.insert(0 if op["family"] in WITH_OPTIONS else len(options), "*")
    return required + optional + options


def function_of(op: dict[str, Any], gives_several: bool) -> str:
    name, is_product = op["name"], op["family"] == "Products"

    def header(first: str, own: str) -> str:
        out, result = (f"Sequence[{own}]", f"tuple[{own}, ...]") if gives_several else (own, own)
        parameters = [*parameters_of(op, first), f"out: {out} | None = None"]
        return f"def {name}({', '.join(parameters)}) -> {result}:"

    lines = [header("T", "T" if op["inputs"] else "Any")]
    if op["family"] == "Element-wise" and len(op["inputs"]) > 1:
        # A number that comes first says nothing of the result.
        forms = (header("float", "Any"), header("T", "T"))
        lines = [f"@overload\n{form} ..." for form in forms] + lines
    summary = textwrap.fill(op["summary"] + ".", 92, subsequent_indent="    ")
    lines.append(f'    """{summary}' + f"\n\n    {MATH}\n    " * is_product + '"""')
    if "stop: float | None = None" in lines[0]:
        lines.append("    start, stop = (0, start) if stop is None else (start, stop)")

    inputs = "{" + ", ".join(f"{each[0]!r}: {each[0]}" for each in op["inputs"]) + "}"
    if op["inputs"] and op["inputs"][0][3]:
        inputs = f"numbered({op['inputs'][0][0]!r}, {op['inputs'][0][0]})"
    attributes = ", ".join(
        f"{key!r}: "
        + ADAPTERS.get(key, key).format(op=name, all=not required and default in (None, []))
        for key, _, required, default in op["attributes"]
    )
    call = f"_call({name!r}, {inputs}, {{{attributes}}}, out{', math' * is_product})"
    lines.append(f"    return several({call})" if gives_several else f"    return {call}")
    return "\n".join(lines)


def main(folder: Path) -> None:
    sys.path.append(str(folder))
    core = importlib.import_module("_core")
    # Python's graphs have no state to update.
    operators = [op for op in core.definitions() if op["name"] != "update"]
    names = [op["name"] for op in operators]
    parts = [HEAD, f"__all__ = {names!r}"]
    parts += [function_of(op, has_several_results(core, op["name"])) for op in operators]
    (folder / "_functions.py").write_text("\n\n\n".join(parts) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
