"""Leaving a call early.

Nothing native outlives a call, so a failure needs no clean-up on its way out: it notes the cause
in the context and jumps to the entry, which drops the whole heap.
"""

from letrec.native import cpython
from letrec.native.assembly import PTR, VOID, Code, Value
from letrec.native.runtime.structures import ERROR_CLASS, ERROR_TEXT, EXCEPTION, JUMP_BUFFER, shared
from letrec.settings import TOO_DEEP

FINAL = "cold noreturn noinline"


@shared(VOID, attributes=FINAL)
def escape(f: Code) -> None:
    """Ends the call with the error that Python has set."""
    cpython.longjmp(f, f.context + JUMP_BUFFER.offset, 1)


@shared(VOID, PTR, attributes=FINAL)
def throw(f: Code, exception: Value) -> None:
    f.context[EXCEPTION] = exception
    escape(f)


@shared(VOID, PTR, PTR, attributes=FINAL)
def fail_with(f: Code, cls: Value, text: Value) -> None:
    f.context[ERROR_CLASS] = cls
    f.context[ERROR_TEXT] = text
    escape(f)


def fail(f: Code, cls: type[BaseException], text: str) -> None:
    fail_with(f, f.module.object(f, cls), f.module.string(f, text))


@shared(VOID, attributes=FINAL)
def out_of_memory(f: Code) -> None:
    fail(f, MemoryError, "compiled code could not allocate memory")


@shared(VOID, attributes=FINAL)
def out_of_stack(f: Code) -> None:
    fail(f, RecursionError, TOO_DEEP)


def propagate_if(f: Code, failed: Value) -> None:
    """Pass on the error of a C API call."""
    with f.when(failed):
        escape(f)
