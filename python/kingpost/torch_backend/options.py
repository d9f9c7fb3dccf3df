"""What `torch.compile(..., options=...)` may say."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike, fspath
from typing import Any, Self

from .devices import Place, Processor
from .report import Report

_TYPES: dict[str, tuple[Any, str]] = {
    "freezing": (bool, "True or False"),
    "isa": (str, "a string"),
    "math": (str, "a string"),
    "weights": (str, "a string"),
    "tuning": (str | PathLike | None, "a path"),
    "reports": (list, "a list"),
}


@dataclass(frozen=True)
class Options:
    # Whether weights are packed ahead, and not read in each call.
    freezing: bool = False
    isa: str = ""
    math: str = "exact"
    # "int8" rounds frozen weights, and so implies freezing.
    weights: str = "stored"
    tuning: str | PathLike[str] | None = None
    # Gets each graph's Report.
    reports: list[Report] = field(default_factory=list)

    @classmethod
    def parse(cls, given: Mapping[str, Any] | None) -> Self:
        given = {} if given is None else given
        if not isinstance(given, Mapping):
            raise TypeError(f"kingpost's options must be a dict, not {given!r}")
        for name, value in given.items():
            if name not in _TYPES:
                raise ValueError(f"kingpost has no option {name!r}; it has {', '.join(_TYPES)}")
            kind, wanted = _TYPES[name]
            if not isinstance(value, kind):
                raise TypeError(f"kingpost's {name} must be {wanted}, not {value!r}")
        rounds = given.get("weights") == "int8"
        options = cls(**{"freezing": rounds, **given})
        if options.weights not in ("stored", "int8"):
            wrong = options.weights
            raise ValueError(f"kingpost's weights must be 'stored' or 'int8', not {wrong!r}")
        if rounds and not options.freezing:
            raise ValueError("kingpost rounds weights once, so weights='int8' needs freezing")
        if options.math not in ("exact", "fast"):
            raise ValueError(f"kingpost's math must be 'exact' or 'fast', not {options.math!r}")
        options.context(Processor())  # Raises if there is no such instruction set.
        return options

    def context(self, place: Place) -> Any:
        return place.context(self.isa, None if self.tuning is None else fspath(self.tuning))
