"""What running code asks of the runtime: its stack, the GIL, and a chance for Ctrl-C.

The program runs on the context's own stack, and goes back to the thread's for anything that touches
Python, which may check where its stack pointer is.
"""

import platform
import time

from letrec.host import sharing
from letrec.native import cpython
from letrec.native.assembly import I64, PTR, VOID, Code, Field, Operand, Value
from letrec.native.runtime import signals, stacks
from letrec.native.runtime import structures as s
from letrec.native.runtime.failure import out_of_stack, propagate_if
from letrec.native.runtime.structures import shared

_FUEL = 1 << 15
_SIGNAL_INTERVAL_NS = 50_000_000


def _stack_pointer(f: Code) -> Value:
    register = "rsp" if platform.machine() == "x86_64" else "sp"
    address = f.emit(I64, f'call i64 @llvm.read_register(metadata !{{!"{register}"}})')
    return address.convert("inttoptr", PTR)


def _is_below(f: Code, limit: Field) -> Value:
    return _stack_pointer(f).compare("ult", f.context[limit])


def _on_stack(f: Code, function: Value, argument: Value, top: Value, save: Value) -> None:
    f.call(VOID, "@letrec.on_stack", [f.context, function, argument, top, save])


def on_own_stack(f: Code, routine: Value) -> None:
    f.context[s.FUEL] = _FUEL
    f.context[s.STACK_LIMIT] = f.context[s.WARM_FLOOR]
    _on_stack(f, routine, routine, f.context[s.STACK_TOP], f.context + s.THREAD_STACK.offset)


def take_gil(f: Code) -> None:
    with f.when(f.context[s.THREAD_STATE].ne(0)):
        cpython.acquire_gil(f, f.context[s.THREAD_STATE])
        f.context[s.THREAD_STATE] = 0
    # The Python code that runs next may want to draw from the generators that the call has locked.
    with f.when(f.context[s.UNLOCK].ne(0)):
        f.call(VOID, f.context[s.UNLOCK].text, [f.context])


@shared(VOID, PTR)
def visit_python(f: Code, function: Value) -> None:
    take_gil(f)
    signals.run_handlers(f)
    signals.raise_unless_deferred(f)
    with f.when(function.ne(0)):
        result = cpython.call_object(f, function, 0)
        propagate_if(f, result.eq(0))
        cpython.decref(f, result)
    f.context[s.THREAD_STATE] = cpython.release_gil(f)


@shared(VOID, PTR, PTR, attributes="noinline")
def on_thread_stack(f: Code, routine: Value, argument: Value) -> None:
    _on_stack(f, routine, argument, f.context[s.THREAD_STACK], f.reserve(PTR))


@shared(VOID, PTR, attributes="cold noinline")
def call_python(f: Code, function: Value) -> None:
    """Runs signal handlers, then `function()` unless it is null, and goes on without the GIL."""
    on_thread_stack(f, visit_python.pointer(f), function)


def clock(f: Code, which: int) -> Value:
    """In nanoseconds."""
    cpython.clock_gettime(f, which, found := f.reserve("[2 x i64]"))
    return found[s.INTEGER] * 1_000_000_000 + found[Field(8, I64)]


def _watch_the_epoch(f: Code, now: Value) -> None:
    """Asks for a turn when it is time. Until then, a call that may write keeps the GIL."""
    is_writer = f.context[s.HOLDS_LOCK]
    with f.when(f.context[s.NEXT_TURN].eq(0)):
        length = is_writer.select(now.like(sharing.SLICE_NS), sharing.READERS_SLICE_NS)
        f.context[s.NEXT_TURN] = now + length
        with f.when(is_writer):
            f.context[s.NEXT_SIGNAL_CHECK] = now + sharing.SIGNAL_DELAY_NS
    f.context[s.IS_DUE] |= now >= f.context[s.NEXT_TURN] + f.context[s.DEBT]
    with f.when(~is_writer & f.context[s.LEASE].ne(0)):
        f.context[s.LEASE] -= 1
        with f.when(f.context[s.LEASE].eq(0)):
            f.context[s.NEXT_SIGNAL_CHECK] = 0


# It writes only the context, so that a loop that polls still keeps its loads in registers.
@shared(
    VOID,
    attributes="cold noinline memory(read, argmem: readwrite, inaccessiblemem: readwrite)",
    is_detour=True,
)
def poll(f: Code) -> None:
    """Lets Ctrl-C and other threads in. A short call never gets here, and keeps the GIL."""
    f.context[s.FUEL] = _FUEL
    with f.when(_is_below(f, s.STACK_LIMIT)):
        stacks.deepen(f, _stack_pointer(f))
    now = clock(f, time.CLOCK_MONOTONIC)
    with f.when(f.context[s.WRITE_BACK].ne(0)):
        _watch_the_epoch(f, now)
    # Taking the GIL from a busy thread means a wait, so it is done by the clock.
    with f.when(now >= f.context[s.NEXT_SIGNAL_CHECK]):
        f.context[s.NEXT_SIGNAL_CHECK] = now + _SIGNAL_INTERVAL_NS
        call_python(f, 0)


def spend(f: Code, work: Operand = 1) -> None:
    """Count work, a unit being a few nanoseconds, and poll when enough has been done."""
    f.context[s.FUEL] = fuel = f.context[s.FUEL] - work
    with f.when(fuel < 0):
        poll(f)


def require_stack(f: Code, size: Value) -> None:
    """Raise `RecursionError` unless the stack could grow by so many bytes."""
    with f.when((_stack_pointer(f) + size * -1).compare("ult", f.context[s.STACK_FLOOR])):
        out_of_stack(f)


def check_stack_and_spend(f: Code) -> None:
    """What comes before a recursive call."""
    f.context[s.FUEL] = fuel = f.context[s.FUEL] - 1
    with f.when((fuel < 0) | _is_below(f, s.STACK_LIMIT)):
        poll(f)
