"""How much memory a route may take."""

from pathlib import Path

from kingpost_worker.protocol.workload import HALF_TYPES, Workload

# Files that give a control group's limit and its use, in version 2 and in version 1.
_GROUP_FILES = [
    ("memory.max", "memory.current", "memory.stat"),
    ("memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes", "memory/memory.stat"),
]
# Left for the harness's reference, and for the library's own scratch memory.
_RESERVE = 1 << 30


def constants_fit(
    workload: Workload, *, widened: bool, copies: int = 1, largest_twice: bool = False
) -> bool:
    """Whether a peer may hold so many copies of the constants, beside kingpost's own."""
    types = [workload.types[name] for name in workload.constants]
    sizes = [t.bytes * (2 if widened and t.dtype in HALF_TYPES else 1) for t in types]
    needed = copies * sum(sizes) + (max(sizes, default=0) if largest_twice else 0)
    if needed < _RESERVE:
        return True
    # kingpost's copy may or may not have been made yet.
    total, spare = _memory()
    return needed + _RESERVE < min(spare, total - sum(t.bytes for t in types))


def has_room(size: int) -> bool:
    return size < _RESERVE // 16 or size + _RESERVE < _memory()[1]


def _memory() -> tuple[int, int]:
    """The bytes that there are, and those to spare."""
    total, spare = (_field(Path("/proc/meminfo"), n) * 1024 for n in ("MemTotal:", "MemAvailable:"))
    for names in _GROUP_FILES:
        limit, used, statistics = (Path("/sys/fs/cgroup", name) for name in names)
        try:
            total = min(total, int(limit.read_text()))
            spare = min(spare, total - int(used.read_text()) + _field(statistics, "inactive_file"))
        except (OSError, ValueError):
            continue  # There is no such group, or its limit is "max".
    return total, spare


def _field(path: Path, name: str) -> int:
    words = path.read_text().split()
    return int(words[words.index(name) + 1])
