"""An exception from a signal handler, while it waits for a place where it can be raised."""

from _signal import SIGINT, default_int_handler, getsignal  # type: ignore[import-not-found]

from letrec.native import cpython
from letrec.native.assembly import I1, I32, PTR, UNOPTIMISED, VOID, Code, Value, foreign
from letrec.native.python.routines import context as c
from letrec.native.runtime import structures as s
from letrec.native.runtime.failure import escape
from letrec.native.runtime.structures import shared

_normalize = foreign("PyErr_NormalizeException", VOID, PTR, PTR, PTR)
_take_ctrl_c = foreign("PyOS_InterruptOccurred", I32)
_set_traceback = foreign("PyException_SetTraceback", I32, PTR, PTR)


@shared(PTR, attributes=UNOPTIMISED)
def take_error(f: Code) -> None:
    """A new reference to the exception that Python has set, which is cleared."""
    slots = [f.reserve(PTR) for _ in range(3)]
    cpython.fetch_error(f, *slots)
    _normalize(f, *slots)
    cls, error, traceback = (slot[s.POINTER] for slot in slots)
    with f.when(traceback.ne(0)):
        _set_traceback(f, error, traceback)
    cpython.decref(f, cls)
    cpython.decref(f, traceback)
    f.ret(error)


@shared(I1, attributes=UNOPTIMISED)
def postpone(f: Code) -> None:
    """Makes Python's error the pending one. False if another was, so that the call must end."""
    earlier, f.context[c.PENDING] = f.context[c.PENDING], take_error(f)
    f.context[c.IS_DUE] = True
    cpython.decref(f, earlier)
    f.ret(earlier.eq(0))


def notice_ctrl_c(f: Code) -> None:
    """Does what Python's default handler would, and leaves all that are Python code for later."""
    handler = cpython.call_with_one(f, *(f.module.object(f, x) for x in (getsignal, int(SIGINT))))
    cpython.decref(f, handler)
    is_default = handler.eq(f.module.object(f, default_int_handler))
    with f.when(is_default), f.when(_take_ctrl_c(f).ne(0)):
        cpython.set_error(f, f.module.object(f, KeyboardInterrupt), 0)
        with f.when(~postpone(f)):
            escape(f)


def run_handlers(f: Code) -> None:
    with f.when(cpython.check_signals(f).ne(0)), f.when(~postpone(f)):
        escape(f)


def raise_unless_deferred(f: Code) -> None:
    with f.when(f.context[c.PENDING].ne(0) & ~f.context[c.DEFERS_SIGNALS]):
        escape(f)


def take_pending(f: Code) -> Value:
    """The pending exception, with its reference."""
    error, f.context[c.PENDING] = f.context[c.PENDING], 0
    f.context[c.WAS_PASSED_OVER] = False
    return error
