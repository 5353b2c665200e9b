"""How much more memory this process can have before the system would swap, or kill it."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from letrec import settings
from letrec.errors import Position
from letrec.host.failures import Failure

_PROC, _GROUPS = Path("/proc"), Path("/sys/fs/cgroup")
_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}
"""By the name of the controller in each version: the limit, the use, and what can be dropped."""


def _entry(file: Path, name: str) -> int:
    words = file.read_text().split()
    return int(words[words.index(name) + 1])


def _left_in_groups() -> Iterator[int]:
    """A container or a batch job is killed at the limit of its control group."""
    for line in (_PROC / "self/cgroup").read_text().splitlines():
        _, controller, path = line.split(":", 2)
        if controller in _FILES:
            (limit, used, idle), own = _FILES[controller], Path(path.lstrip("/"))
            for group in (_GROUPS / controller / each for each in (own, *own.parents)):
                with suppress(OSError, ValueError):  # it has no limit
                    left = int((group / limit).read_text()) - int((group / used).read_text())
                    yield left + _entry(group / "memory.stat", idle)


def available() -> int:
    try:
        return min([_entry(_PROC / "meminfo", "MemAvailable:") << 10, *_left_in_groups()])
    except (OSError, ValueError):
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def note_available() -> None:
    """Compiled code calls this as a tape grows. A tenth is left for all else."""
    settings.current.available = available() * 9 // 10


note_available()
settings.current.available_at_first = settings.current.available


def out_of_room(position: Position | None) -> Failure:
    place = str(position).replace("{", "{{").replace("}", "}}")
    return Failure(
        MemoryError,
        f"the gradient of the loop or recursion at {place} needs more memory than is free, even "
        "with what it can recompute; keep long histories out of what it changes, put "
        "`letrec.checkpoint` around parts of it, or use `jvp`, which keeps no tape",
    )
