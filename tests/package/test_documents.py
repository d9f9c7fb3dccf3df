"""The documents' examples run, and the type stubs describe the extension."""

import ast
import re
import runpy
from pathlib import Path

import kingpost as kp
import pytest
from kingpost import _core

CHECKOUT = Path(__file__).resolve().parents[2]
PAGES = [CHECKOUT / "README.md"]
PAGES += [CHECKOUT / f"docs/{name}.md" for name in ("python", "torch", "profile", "search")]


@pytest.mark.parametrize("page", [p for p in PAGES if p.exists()], ids=lambda page: page.name)
def test_examples(page, python):
    """A page's blocks run in order, as one program."""
    blocks = re.findall(r"^```python\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)
    assert blocks
    python("\n".join(blocks))


def test_every_public_name_is_documented():
    text = (CHECKOUT / "docs/python.md").read_text()
    text += (CHECKOUT / "docs/operators.md").read_text()
    assert [name for name in kp.__all__ if not re.search(rf"[`.]{name}\b", text)] == []


def test_the_tables_of_operators_are_those_of_the_definitions():
    script = runpy.run_path(CHECKOUT / "scripts/write-operator-tables")
    page = script["PAGE"].read_text()
    is_current = script["with_tables"](page) == page
    assert is_current, f"docs/operators.md is stale. {script['__doc__']}"


def test_the_stubs_name_what_the_extension_has():
    def public(names):
        return {name for name in names if not name.startswith("_")}

    def defined(scope):
        return {n.name: n for n in scope.body if isinstance(n, ast.FunctionDef | ast.ClassDef)}

    stubs = defined(ast.parse(Path(kp.__file__).with_name("_core.pyi").read_text()))
    assert public(stubs) == public(vars(_core))
    for name, stub in stubs.items():
        if isinstance(stub, ast.ClassDef):
            assert public(defined(stub)) == public(vars(getattr(_core, name))), name
