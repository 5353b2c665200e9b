"""What holds for the whole process, kept where machine code can read it."""

import ctypes
import operator
import os
from enum import IntEnum

TOO_DEEP = "maximum recursion depth exceeded in compiled code (see `letrec.stack_limit`)"
SMALLEST_STACK, _LARGEST_STACK = 1 << 16, 1 << 44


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
        ("blas_has_threads", ctypes.c_int64),
    )


def _chosen_allocator() -> Allocator:
    name = os.environ.get("LETREC_MALLOC") or "pools"
    if name.upper() not in Allocator.__members__:
        raise ValueError(f'LETREC_MALLOC must be "pools", "debug" or "malloc", not {name!r}')
    return Allocator[name.upper()]


_BLAS_THREADS = os.environ.get("OPENBLAS_NUM_THREADS") or os.environ.get("OMP_NUM_THREADS")
current = Settings(
    stack_limit=1 << 30, allocator=_chosen_allocator(), blas_has_threads=_BLAS_THREADS != "1"
)


def address() -> int:
    return ctypes.addressof(current)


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
