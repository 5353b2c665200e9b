"""What holds for the whole process, kept where machine code can read it."""

import ctypes
import operator
import os
import sys
from enum import IntEnum

TOO_DEEP = "maximum recursion depth exceeded in compiled code (see `letrec.stack_limit`)"
SMALLEST_STACK, _LARGEST_STACK = 1 << 16, 1 << 44
DEFAULT_TAPE_LIMIT, _LARGEST_TAPE = 1 << 30, 1 << 60
MOST_THREADS, _POOL_SIZE = 4096, 1 << 14


class Allocator(IntEnum):
    """Where native objects come from. `LETREC_MALLOC` names one, in lower case."""

    POOLS = 0
    DEBUG = 1
    """Memory is poisoned before and after its use, and a wrong count fails the call."""
    MALLOC = 2
    """Each block is one of the C library's, so that Valgrind sees it."""


class Settings(ctypes.Structure):
    _fields_ = (
        ("stack_limit", ctypes.c_int64),
        ("allocator", ctypes.c_int64),
        ("threads", ctypes.c_int64),
        ("tape_limit", ctypes.c_int64),
        ("available", ctypes.c_int64),
        ("available_at_first", ctypes.c_int64),
    )


def _chosen_allocator() -> Allocator:
    name = os.environ.get("LETREC_MALLOC") or "pools"
    if name.upper() not in Allocator.__members__:
        raise ValueError(f'LETREC_MALLOC must be "pools", "debug" or "malloc", not {name!r}')
    return Allocator[name.upper()]


def _checked_threads(count: int) -> int:
    if not 1 <= operator.index(count) <= MOST_THREADS:
        raise ValueError(f"the number of threads must be from 1 to {MOST_THREADS}, not {count}")
    return count


def _default_threads() -> int:
    if own := os.environ.get("LETREC_NUM_THREADS", "").strip():
        if not own.isdecimal():
            raise ValueError(f"LETREC_NUM_THREADS must be a number of threads, not {own!r}")
        return _checked_threads(int(own))
    # OpenMP's has a number for each level of nesting. It is not ours to complain of.
    outer = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    usable = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min((outer.isdecimal() and int(outer)) or usable, MOST_THREADS)


current = Settings(
    stack_limit=1 << 30,
    allocator=_chosen_allocator(),
    threads=_default_threads(),
    tape_limit=DEFAULT_TAPE_LIMIT,
)


def address() -> int:
    return ctypes.addressof(current)


# Workers may outlive Python, so this is never freed. They do not outlive a fork.
_pool = ctypes.create_string_buffer(_POOL_SIZE)
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_pool))
os.register_at_fork(after_in_child=lambda: ctypes.memset(_pool, 0, _POOL_SIZE))


def address_of_pool() -> int:
    return ctypes.addressof(_pool)


def threads(count: int | None = None) -> int:
    """The threads that one compiled call may use. Results do not depend on it.

    Given a `count`, sets that for later calls in every thread and returns the previous one. At
    first it is `LETREC_NUM_THREADS`, or else `OMP_NUM_THREADS`, or else the number of usable CPUs.
    """
    previous: int = current.threads
    if count is not None:
        current.threads = _checked_threads(count)
    return previous


def tape_limit(size: int | None = None) -> int:
    """The bytes that a gradient keeps of a loop before it starts to recompute instead.

    Given a `size`, sets the limit for later calls in every thread and returns the previous one.
    """
    previous: int = current.tape_limit
    if size is not None:
        if not 0 < operator.index(size) <= _LARGEST_TAPE:
            raise ValueError(f"the tape's limit is in bytes, from 1 to 2**60, not {size}")
        current.tape_limit = size
    return previous


def stack_limit(size: int | None = None) -> int:
    """The bytes of stack that a compiled call may use before it raises `RecursionError`.

    Given a `size`, sets the limit for later calls in every thread and returns the previous one.
    """
    previous: int = current.stack_limit
    if size is not None:
        if not SMALLEST_STACK <= operator.index(size) <= _LARGEST_STACK:
            raise ValueError(f"the stack limit is in bytes, from 2**16 to 2**44, not {size}")
        current.stack_limit = size
    return previous
