"""The table of translations.

A translation takes a Builder, and then the arguments of its operator's schema in their order, with
values for tensors. It may give None for a result that it cannot make. If it raises Declined,
PyTorch's decomposition of the operator is tried.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

Emit = TypeVar("Emit", bound=Callable[..., Any])


@dataclass(frozen=True)
class Translation:
    emit: Callable[..., Any]
    # The places of the arguments that are worth packing, if they are parameters.
    weights: Sequence[int] = ()
    # Whether it costs so little that whoever needs its result makes that, as with a view.
    is_free: bool = False


# By an operator's name, for all its overloads, or by `name.overload`.
_table: dict[str, Translation] = {}


def translates(names: str, **traits: Any) -> Callable[[Emit], Emit]:
    def register(emit: Emit) -> Emit:
        _table.update(dict.fromkeys(names.split(), Translation(emit, **traits)))
        return emit

    return register


def translation_of(op: Any) -> Translation | None:
    return _table.get(op.__name__) or _table.get(op.overloadpacket.__name__)


def translated_names() -> set[str]:
    return {name.partition(".")[0] for name in _table}
