"""Leaving a call early.

Nothing native outlives a call, so a failure needs no clean-up on its way out: it notes the cause
in the context and jumps to the entry, which drops the whole heap.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

from letrec.native import libc
from letrec.native.assembly import PTR, VOID, Code, Value
from letrec.native.runtime.structures import (
    EXCEPTION,
    FAILURE,
    JUMP_BUFFER,
    JUMP_BUFFER_SIZE,
    shared,
)

FINAL = "cold noreturn noinline"


class Shortage(IntEnum):
    MEMORY = 1
    STACK = 2
    TAPE = 3


@contextmanager
def intercepting(f: Code) -> Iterator[None]:
    """For a `with` block that sets where an escape goes. Afterwards it goes where it did."""
    outer, own = f.reserve(f"[{JUMP_BUFFER_SIZE} x i8]"), f.context + JUMP_BUFFER.offset
    libc.memcpy(f, outer, own, JUMP_BUFFER_SIZE)
    yield
    libc.memcpy(f, own, outer, JUMP_BUFFER_SIZE)


@shared(VOID, attributes=FINAL)
def escape(f: Code) -> None:
    """Ends the call for a cause that the host has noted."""
    libc.longjmp(f, f.context + JUMP_BUFFER.offset, 1)


@shared(VOID, PTR, attributes=FINAL)
def throw(f: Code, exception: Value) -> None:
    f.context[EXCEPTION] = exception
    escape(f)


@shared(VOID, attributes=FINAL)
def out_of_memory(f: Code) -> None:
    f.context[FAILURE] = Shortage.MEMORY
    escape(f)


@shared(VOID, attributes=FINAL)
def out_of_stack(f: Code) -> None:
    f.context[FAILURE] = Shortage.STACK
    escape(f)


@shared(VOID, attributes=FINAL)
def out_of_tape(f: Code) -> None:
    f.context[FAILURE] = Shortage.TAPE
    escape(f)
