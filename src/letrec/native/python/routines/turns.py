"""The runtime's side of `host/sharing.py`: the lock, the log of writes, and the end of an epoch.

A copy of one of Python's objects has a *stamp*, as has each item of a list. It is up to date if
that is the context's `EPOCH`, and has been written, and logged, if that is one more. What Python
has never seen is stamped `LOCAL`. So one comparison tells whether a read or a write needs more.
"""

from functools import partial

from letrec.host import sharing
from letrec.host.sharing import Pinning
from letrec.native import cpython, libc
from letrec.native.assembly import (
    I1,
    I8,
    I64,
    PTR,
    UNOPTIMISED,
    VOID,
    Code,
    Field,
    Value,
    local,
)
from letrec.native.python.routines import context as c
from letrec.native.python.routines import crossing, gil, signals
from letrec.native.python.routines.crossing import NATIVE, PYTHON, ROUTINE
from letrec.native.runtime import calls, heap
from letrec.native.runtime import structures as s
from letrec.native.runtime.failure import escape

shared = partial(s.shared, part="turns")

MISS_NS = 400
"""How much longer an epoch is for each read or write that it has had to make, in Python's objects.

It is several times their cost, which therefore stays a small part of the whole.
"""
_SWEEP_AFTER = 1 << 10
_METHODS = [
    getattr(lock, name)
    for lock in (sharing.WRITING, sharing.QUEUEING)
    for name in ("acquire", "release")
]


def lock_method(index: int) -> int:
    return id(_METHODS[index])


_LOCK, _UNLOCK, _QUEUE, _UNQUEUE = (partial(lock_method, index) for index in range(4))


def _succeeds(f: Code, method: partial[int], *args: Value) -> Value:
    """Whether the method gives True. It gives null with an error if a signal handler raises."""
    found = cpython.call_with(f, f.module.symbol(f, method), f.spill(args), len(args), 0)
    cpython.decref(f, found)
    return found.eq(f.module.object(f, True))


@local(VOID, attributes=UNOPTIMISED)
def wait_for_lock(f: Code) -> None:
    with f.loop() as done:
        is_queued = _succeeds(f, _QUEUE)
        with f.when(is_queued):
            f.context[c.HOLDS_LOCK] = _succeeds(f, _LOCK)
        may_go_on = f.variable(I1, True)
        with f.when(~f.context[c.HOLDS_LOCK]):
            may_go_on.value = signals.postpone(f) & f.context[c.DEFERS_SIGNALS]
        with f.when(is_queued):
            _succeeds(f, _UNQUEUE)
        f.leave_if(f.context[c.HOLDS_LOCK], done)
        with f.when(~may_go_on.value):
            escape(f)
    f.context[c.NEXT_TURN] = 0
    _pause_collector(f)


def _pause_collector(f: Code) -> None:
    """A collection runs finalizers and `gc.callbacks`, whose bytecode lets other threads in."""
    f.context[c.HAS_PAUSED_COLLECTOR] = cpython.pause_collector(f).ne(0)


def _unlock(f: Code) -> None:
    with f.when(f.context[c.HOLDS_LOCK]):
        f.context[c.HOLDS_LOCK] = False
        with f.when(f.context[c.HAS_PAUSED_COLLECTOR]):
            cpython.resume_collector(f)
        _succeeds(f, _UNLOCK)


@shared(VOID, I1, I1)
def begin_sharing(f: Code, writes: Value, defers_signals: Value) -> None:
    """Comes before the arguments are read."""
    f.context[c.DEFERS_SIGNALS] = defers_signals
    f.context[c.WRITE_BACK], f.context[c.STOP_SHARING] = flush.pointer(f), stop.pointer(f)
    with f.when(writes):
        f.context[c.HOLDS_LOCK] = _succeeds(f, _LOCK, f.module.object(f, False))
        with f.either(f.context[c.HOLDS_LOCK]) as otherwise:
            _pause_collector(f)
            otherwise()
            wait_for_lock(f)


def end_arguments(f: Code) -> None:
    """If Python code has helped to read them, other threads may have made the copies stale."""
    with f.when(f.context[c.IS_MIXED]):
        end_epoch(f, int(Pinning.NONE))


@shared(I64, I1, PTR)
def begin_refresh(f: Code, writes: Value, refusal: Value) -> None:
    """Gets ready to read an object again. Gives what `end_refresh` needs."""
    has_read = f.context[c.DEBT].ne(0) | f.context[c.EPOCH].eq(0)
    f.context[c.IS_MIXED] |= has_read & f.context[c.THREAD_STATE].ne(0)
    gil.take_gil(f)
    with f.when(writes & ~f.context[c.HOLDS_LOCK]):
        wait_for_lock(f)
    f.context[c.REFUSAL], f.context[c.LEASE] = refusal, 2
    f.context[c.DEBT] += MISS_NS
    f.ret((f.context + c.HELD.offset)[s.LENGTH])


@shared(VOID, I64)
def end_refresh(f: Code, held: Value) -> None:
    with f.when((f.context + c.QUEUE.offset)[s.LENGTH].ne(0)):
        crossing.drain(f)
    f.context[c.REFUSAL] = 0
    crossing.end_visit(f, held)


@shared(VOID, PTR, PTR, PTR, I1)
def log(f: Code, key: Value, native: Value, update: Value, runs_python: Value) -> None:
    """Has the next turn run `update(key, native)`."""
    native[s.COUNT] += 1
    f.context[c.DEBT] += MISS_NS
    with f.either(runs_python) as otherwise:
        crossing.add_entry(f, c.WRITTEN_TABLES, key, native, update)
        otherwise()
        crossing.add_entry(f, c.WRITTEN, key, native, update)


@local(VOID, PTR, attributes="noinline")
def flush(f: Code, _: Value) -> None:
    """Python code lets other threads in, so it comes after all that can be written without."""
    held = (f.context + c.HELD.offset)[s.LENGTH]
    for entries in (c.WRITTEN, c.WRITTEN_TABLES):
        with crossing.each_entry(f, entries) as entry, f.when((update := entry[ROUTINE]).ne(0)):
            entry[ROUTINE] = 0
            f.call(VOID, update.text, [f.context, entry[PYTHON], entry[NATIVE]])
            heap.release(f, entry[NATIVE])
            with f.when(~f.context[c.IS_ENDING]):  # else links are no longer made
                crossing.drop_held(f, held)
        crossing.clear(f, entries)


@shared(VOID, PTR, PTR, PTR, I64)
def link(f: Code, python: Value, native: Value, fill: Value, base_offset: Value) -> None:
    """Keeps the two together, and with a `fill` in the memo, while the program has the native one.

    At a `base_offset`, the native one owns a Python object. Without it, the link lasts the call.
    """
    cpython.incref(f, python)
    heap.retain(f, native)
    crossing.add_entry(f, c.LINKED, python, native, base_offset.convert("inttoptr", PTR))
    with f.when(fill.ne(0)):
        crossing.remember(f, python, fill)[NATIVE] = native


def _unlink(f: Code, entry: Value) -> None:
    with f.when(entry[ROUTINE].ne(0)):
        cpython.decref(f, (entry[NATIVE] + entry[ROUTINE].convert("ptrtoint", I64))[s.POINTER])
    cpython.decref(f, entry[PYTHON])


@local(VOID, attributes="noinline")
def sweep_links(f: Code) -> None:
    links, left = f.context + c.LINKED.offset, f.variable(I64)
    with crossing.each_entry(f, c.LINKED) as entry, f.block() as gone:
        with f.when((native := entry[NATIVE]).ne(0)), f.when(native[s.COUNT].eq(1)):
            crossing.forget(f, entry[PYTHON], native)
            _unlink(f, entry)
            heap.release(f, native)
            f.jump(gone)
        kept = heap.item_address(links, left.value, crossing.ENTRY)
        crossing.set_entry(kept, entry[PYTHON], native, entry[ROUTINE])
        left.value += 1
    links[s.LENGTH] = left.value
    f.context[c.SURVIVING_LINKS] = _weight_of_links(f)


def _weight_of_links(f: Code) -> Value:
    """What they keep alive counts too: one may hold a long list."""
    count = (f.context + c.LINKED.offset)[s.LENGTH]
    return count + (f.context[s.LARGE_BYTES] >> 10)


@local(VOID, I1, attributes="noinline")
def stop(f: Code, finished: Value) -> None:
    """The end of the call. One that has not `finished` drops its heap whole."""
    slots = [f.reserve(PTR) for _ in range(3)]
    cpython.fetch_error(f, *slots)
    _unlock(f)
    with crossing.each_entry(f, c.LINKED) as entry:
        _unlink(f, entry)
        with f.when(finished):
            heap.release(f, entry[NATIVE])
    crossing.clear(f, c.LINKED)
    cpython.restore_error(f, *(slot[s.POINTER] for slot in slots))


@shared(VOID, I8)
def end_epoch(f: Code, pinning: Value) -> None:
    """Writes back and gives up the lock. With neither to do, it needs no GIL."""
    f.context[c.DEBT] = 0
    with f.when(_has_business(f)):
        flush(f, 0)
        _unlock(f)
    f.context[c.EPOCH] += 2
    f.context[c.IS_MIXED] = False
    f.context[c.NEXT_TURN], f.context[c.IS_DUE] = 0, f.context[c.PENDING].ne(0)
    with f.either(pinning.eq(Pinning.NONE)) as otherwise:
        f.context[c.FLOOR], f.context[c.PINNING] = f.context[c.EPOCH], pinning
        otherwise()
        f.context[c.PINNING] = pinning.intrinsic("smax", f.context[c.PINNING])
    has_grown = _weight_of_links(f) > f.context[c.SURVIVING_LINKS] * 2 + _SWEEP_AFTER
    with f.when(has_grown & f.context[c.THREAD_STATE].eq(0)):
        sweep_links(f)


def _has_business(f: Code) -> Value:
    logs = ((f.context + entries.offset)[s.LENGTH] for entries in (c.WRITTEN, c.WRITTEN_TABLES))
    return ~f.all([~f.context[c.HOLDS_LOCK], *(length.eq(0) for length in logs)])


@local(VOID, PTR)
def let_others_run(f: Code, pinning: Value) -> None:
    with f.when(_has_business(f)):
        gil.take_gil(f)
    held = (f.context + c.HELD.offset)[s.LENGTH]
    end_epoch(f, pinning.convert("ptrtoint", I8))
    with f.when(f.context[c.THREAD_STATE].eq(0)):
        crossing.end_visit(f, held)
        gil.visit_python(f, 0)


@shared(VOID, I8, I1, attributes="cold noinline", is_detour=True)
def take_turn(f: Code, pinning: Value, catches: Value) -> None:
    """A pending exception has one trip of a loop to get into a `try` that lies inside it."""
    with f.when(f.context[c.PAUSES].ne(0)):
        f.ret()
    with f.when(f.context[c.PENDING].ne(0) & ~catches):
        with f.when(f.context[c.WAS_PASSED_OVER]):
            escape(f)
        f.context[c.WAS_PASSED_OVER] = True
    calls.on_thread_stack(f, let_others_run.pointer(f), pinning.convert("inttoptr", PTR))


def offer_turn(f: Code, turn: sharing.Turn) -> None:
    is_due = f.context[c.IS_DUE]
    with f.when(is_due | f.context[c.IS_MIXED] if turn.is_final else is_due):
        take_turn(f, int(turn.pinning), turn.catches)


def is_pinned(f: Code, stamp: Value) -> Value:
    """Whether a derivative that is in progress may have read what has this stamp."""
    return f.context[c.PINNING].ne(Pinning.NONE) & (stamp >= f.context[c.FLOOR])


@shared(VOID, PTR, I64, I64)
def resize(f: Code, items: Value, size: Value, length: Value) -> None:
    """Gives a list the length of Python's. The items that it gains or loses are blank and stale."""
    old = items[s.LENGTH]
    with f.when(length > items[s.CAPACITY]):
        heap.grow_list(f, items, size, length * 2)
    with f.range(old.intrinsic("smin", length), old.intrinsic("smax", length)) as index:
        item = heap.item_address(items, index, size)
        with f.when(index < old), f.range(0, items[s.REFERENCE_COUNT].convert("zext", I64)) as at:
            heap.release(f, (item + at * 8)[s.POINTER])
        libc.memset(f, item, 0, size)
        (item + size)[Field(-8, I64)] = s.STALE
    items[s.LENGTH] = length
