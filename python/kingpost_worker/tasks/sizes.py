"""The numbers at the top of a task or problem file, and the rule by which `--fit` shrinks them."""

import ast
import math
import resource
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from kingpost_worker.protocol.channel import Message
from kingpost_worker.user_code.loading import names_assigned_by

Numbers = dict[str, Any]

# Smaller ones are kernel sizes, strides, heads and layers, which give a problem its character.
_LEAST_HALVED = 16
_LEAST_SAVING = 0.1
# A task file's own account of its cost is no size.
_STATED = ("FLOPS", "BYTES")


class Demand(NamedTuple):
    flops: float
    bytes: float


TOO_LARGE = Demand(math.inf, math.inf)


@contextmanager
def giving_up_beyond(more_bytes: int) -> Iterator[None]:
    """Leaves the block if it asks for that much memory."""
    usual = resource.getrlimit(resource.RLIMIT_DATA)
    held = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_DATA, (held + more_bytes, usual[1]))
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "allocate memory" not in str(error):
            raise
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, usual)


def names_in(request: Message) -> Message:
    try:
        statements = _statements(request["path"])
    except SyntaxError:
        return {"names": []}  # Running it will say so.
    return {"names": [name for each in statements for name in names_assigned_by(each)]}


def fitted(request: Message, demand_of: Callable[[Numbers], Demand]) -> Message:
    """Halves the sizes in turn, until the demand is within the limits or nothing helps.

    `demand_of` raises if the file cannot run with those numbers.
    """
    fixed: Numbers = request["numbers"]
    limits = Demand(request["most_flops"], request["most_bytes"])
    stated = {n: v for n, v in _literal_sizes(request["path"]).items() if n not in fixed}
    sizes, demand = dict(stated), demand_of(fixed)

    def changed(sizes: Numbers) -> Numbers:
        return fixed | {name: value for name, value in sizes.items() if value != stated[name]}

    def exceeded() -> list[int]:
        return [i for i, limit in enumerate(limits) if demand[i] > limit]

    def halve(name: str) -> bool:
        nonlocal sizes, demand
        for smaller in _halvings(sizes, name):
            try:
                new = demand_of(changed(smaller))
            except Exception:
                continue
            if saves := any(new[i] <= demand[i] * (1 - _LEAST_SAVING) for i in exceeded()):
                sizes, demand = smaller, new
            return saves
        return False

    useful = list(sizes)
    while exceeded() and useful:
        before = sizes
        # One that has gone along with another has had its turn.
        useful = [n for n in useful if not exceeded() or sizes[n] != before[n] or halve(n)]
    return {"numbers": changed(sizes)}


def _halvings(sizes: Numbers, name: str) -> Iterator[Numbers]:
    """First of that size alone, and then of all that equal it, which may have to match."""
    own = sizes[name]
    least = 2 if name == "batch_size" else _LEAST_HALVED
    largest = max(own) if isinstance(own, list) else own

    def halved(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(halved, value))
        return value // 2 if value == largest else value

    if largest >= least:
        yield sizes | {name: halved(own)}
        yield {each: halved(value) for each, value in sizes.items()}


def _statements(path: str) -> list[ast.stmt]:
    return ast.parse(Path(path).read_bytes(), path).body


def _literal_sizes(path: str) -> Numbers:
    """The whole numbers, and lists of them, that are written with no other name."""
    sizes: Numbers = {}
    for statement in _statements(path):
        names = names_assigned_by(statement)
        values: Numbers = {}
        if names and sum(isinstance(x, ast.Name) for x in ast.walk(statement)) == len(names):
            with suppress(Exception):
                exec(compile(ast.Module([statement], []), path, "exec"), {}, values)
        for name in names:
            value = list(values[name]) if isinstance(values.get(name), tuple) else values.get(name)
            items = value if isinstance(value, list) else [value]
            sizes.pop(name, None)
            if items and all(type(item) is int for item in items) and name.upper() not in _STATED:
                sizes[name] = value
    return sizes
