"""The GIL, which a call gives up once it runs long, and the signals that it then looks for."""

import time

from letrec.host import memory, sharing
from letrec.host.entry import Overdue
from letrec.native import cpython, libc
from letrec.native.assembly import I64, PTR, VOID, Code, Field, Value, local
from letrec.native.python.routines import context as c
from letrec.native.python.routines import signals
from letrec.native.python.routines.errors import fail, propagate_if
from letrec.native.runtime import calls, contexts, large
from letrec.native.runtime import structures as s
from letrec.native.runtime.structures import shared

_SIGNAL_INTERVAL_NS = 50_000_000
_ROOM_STEP = 32 << 20


def take_gil(f: Code) -> None:
    with f.when(f.context[c.THREAD_STATE].ne(0)):
        cpython.acquire_gil(f, f.context[c.THREAD_STATE])
        f.context[c.THREAD_STATE] = 0
    # The Python code that runs next may want to draw from the generators that the call has locked.
    with f.when(f.context[c.UNLOCK].ne(0)):
        f.call(VOID, f.context[c.UNLOCK].text, [f.context])


@shared(VOID, PTR)
def visit_python(f: Code, function: Value) -> None:
    # A writer's copies stand for Python's objects until its next turn, so no other code may run.
    with f.either(f.context[c.HOLDS_LOCK]) as otherwise:
        signals.notice_ctrl_c(f)
        otherwise()
        take_gil(f)
        signals.run_handlers(f)
    signals.raise_unless_deferred(f)
    with f.when(function.ne(0)):
        result = cpython.call_object(f, function, 0)
        propagate_if(f, result.eq(0))
        cpython.decref(f, result)
    with f.when(~f.context[c.HOLDS_LOCK]):
        f.context[c.THREAD_STATE] = cpython.release_gil(f)


@shared(VOID, PTR, attributes="cold noinline")
def call_python(f: Code, function: Value) -> None:
    """Runs signal handlers, then `function()` unless it is null. Only a writer keeps the GIL."""
    calls.on_thread_stack(f, visit_python.pointer(f), function)


def clock(f: Code, which: int) -> Value:
    """In nanoseconds."""
    libc.clock_gettime(f, which, found := f.reserve("[2 x i64]"))
    return found[s.INTEGER] * 1_000_000_000 + found[Field(8, I64)]


def give_way_if(f: Code, is_overdue: Value) -> None:
    with f.when(is_overdue):
        fail(f, Overdue, "this call is for optimised code")


def _watch_the_epoch(f: Code, now: Value) -> None:
    """Asks for a turn when it is time. Until then, a call that may write keeps the GIL."""
    is_writer = f.context[c.HOLDS_LOCK]
    with f.when(f.context[c.NEXT_TURN].eq(0)):
        length = is_writer.select(now.like(sharing.SLICE_NS), sharing.READERS_SLICE_NS)
        f.context[c.NEXT_TURN] = now + length
        with f.when(is_writer):
            f.context[c.NEXT_SIGNAL_CHECK] = now + sharing.SIGNAL_DELAY_NS
    f.context[c.IS_DUE] |= now >= f.context[c.NEXT_TURN] + f.context[c.DEBT]
    with f.when(~is_writer & f.context[c.LEASE].ne(0)):
        f.context[c.LEASE] -= 1
        with f.when(f.context[c.LEASE].eq(0)):
            f.context[c.NEXT_SIGNAL_CHECK] = 0


def _watch_the_room(f: Code) -> None:
    """It only ever shrinks, since pages that the heap has not touched yet still count as free."""
    size = large.heap_bytes(f)
    with f.when(f.context[s.TAPE_SITE].ne(0) & (size > f.context[s.ROOM_ASKED_AT] + _ROOM_STEP)):
        found = f.variable(I64, contexts.setting(f, "available_at_first"))
        with f.when(~f.context[c.HOLDS_LOCK]):  # or other threads would run, and lose their writes
            call_python(f, f.module.object(f, memory.note_available))
            found.value = size + contexts.setting(f, "available")
        room, earlier = found.value, f.context[s.ROOM]
        f.context[s.ROOM] = earlier.eq(0).select(room, room.intrinsic("smin", earlier))
        f.context[s.ROOM_ASKED_AT] = size


@local(VOID, attributes="noinline")
def on_poll(f: Code) -> None:
    """Lets Ctrl-C and other threads in."""
    now = clock(f, time.CLOCK_MONOTONIC)
    give_way_if(f, f.context[c.DEADLINE].ne(0) & (now > f.context[c.DEADLINE]))
    with f.when(f.context[c.WRITE_BACK].ne(0)):
        _watch_the_epoch(f, now)
    _watch_the_room(f)
    # Taking the GIL from a busy thread means a wait, so it is done by the clock.
    with f.when(now >= f.context[c.NEXT_SIGNAL_CHECK]):
        f.context[c.NEXT_SIGNAL_CHECK] = now + _SIGNAL_INTERVAL_NS
        call_python(f, 0)
