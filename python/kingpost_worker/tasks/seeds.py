"""Makes a task's draws depend on the harness's seed, even where the file seeds itself."""

import itertools
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from hashlib import sha256
from typing import Any
from unittest.mock import patch

import numpy as np

_NUMPY_SEEDERS = ("seed", "default_rng", "RandomState", "PCG64", "MT19937", "Philox", "SFC64")


def seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(seed)


def _stand_in(kind: type, make: Callable[..., Any]) -> type:
    """For a class, which NumPy itself passes to `isinstance`."""

    class Deferring(type):
        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            return make(*args, **kwargs)

        def __instancecheck__(cls, instance: Any) -> bool:
            return isinstance(instance, kind)

    return Deferring(kind.__name__, (), {})


@contextmanager
def mixed_seeds(seed: int, draw: int) -> Iterator[None]:
    """Within it, every generator's seed is a hash of what the file asked for and of these."""
    unseeded = itertools.count()

    def mix(asked: Any) -> int:
        known = isinstance(asked, int | str | list | tuple | np.integer)
        text = f"{seed} {draw} {asked if known else -1 - next(unseeded)}"
        return int.from_bytes(sha256(text.encode()).digest()[:4])

    def mixing(original: Callable[[int], Any]) -> Callable[..., Any]:
        def seeded(seed: Any = None, *_: Any, **__: Any) -> Any:
            return original(mix(seed))

        return _stand_in(original, seeded) if isinstance(original, type) else seeded

    seeders = [(np.random, name) for name in _NUMPY_SEEDERS] + [(random, "seed")]
    if "torch" in sys.modules:
        seeders.append((sys.modules["torch"], "manual_seed"))
    seed_globals(mix(None))
    with ExitStack() as stack:
        for module, name in seeders:
            stack.enter_context(patch.object(module, name, mixing(getattr(module, name))))
        yield
