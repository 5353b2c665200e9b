"""Ending a call with one of Python's exceptions."""

from letrec.native.assembly import PTR, VOID, Code, Value
from letrec.native.python.routines.context import ERROR_CLASS, ERROR_TEXT
from letrec.native.runtime.failure import FINAL, escape
from letrec.native.runtime.structures import shared


@shared(VOID, PTR, PTR, attributes=FINAL)
def fail_with(f: Code, cls: Value, text: Value) -> None:
    f.context[ERROR_CLASS] = cls
    f.context[ERROR_TEXT] = text
    escape(f)


def fail(f: Code, cls: type[BaseException], text: str) -> None:
    fail_with(f, f.module.object(f, cls), f.module.string(f, text))


def propagate_if(f: Code, failed: Value) -> None:
    """Pass on the error of a C API call."""
    with f.when(failed):
        escape(f)
