"""The threads that help a call with large work. Each has a context of its own, and no host.

A *task* is a routine `(argument, index)` that does one *chunk*. Each thread starts on its own
*share* of them, whose data it may still have in its cache from the last task, and then helps with
the others. How work is cut up never depends on their number, so neither does any result.

There is one pool, and a call that finds it in use does all its chunks itself. A worker that has
nothing to do looks again for a moment, then sleeps, and after a second ends.
"""

import ctypes
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from letrec import settings
from letrec.native import libc
from letrec.native.assembly import I1, I64, PTR, VOID, Code, Field, Operand, Value, local
from letrec.native.runtime import atomics, contexts, failure, large
from letrec.native.runtime import structures as s
from letrec.native.runtime.structures import shared

PART = "workers"
MOST_CHUNKS = 256
SPINS, _LOOKS = 500, 400
_CLEARED, _SIZE = 64 << 10, Field(8, I64)
_BLOCK_SIGNALS = 1 if sys.platform == "darwin" else 0

# The pool, which starts as zeros and is zeroed again in the child of a fork.
_IS_BUSY, _IS_READY, _WORKERS, _TASK, _ARGUMENT, _COUNT, _IS_OFF, _HAS_FAILED = range(0, 64, 8)
_SHARES, _SEATS, _LEFT, _LOCK, _WAKING, _ASSISTED, _ASLEEP = range(128, 1024, 128)
"""Each of these has lines of the cache to itself. A worker takes a *seat* to join a task."""
_NEXT, _LINE, _MOST_SHARES = 1024, 128, 64
"""The next chunk of each *share* of a task, a line apart."""


def address_of_busy() -> int:
    """Of a word that is 1 while a task is being shared, and otherwise 0."""
    return settings.address_of_pool() + _IS_BUSY


def pieces_assisted() -> int:
    """How many pieces of parallel loops the workers have taken, for tests to see that they do."""
    return ctypes.c_int64.from_address(settings.address_of_pool() + _ASSISTED).value


def note_piece(f: Code) -> None:
    _update(f, "add", _ASSISTED, 1)


def _pool(f: Code, offset: int) -> Value:
    return f.module.symbol(f, settings.address_of_pool) + offset


def _read(f: Code, offset: int) -> Value:
    return atomics.read(_pool(f, offset))


def _update(f: Code, how: str, offset: int, amount: Operand) -> Value:
    return atomics.update(how, _pool(f, offset), amount)


@contextmanager
def _locked(f: Code) -> Iterator[None]:
    libc.mutex_lock(f, _pool(f, _LOCK))
    yield
    libc.mutex_unlock(f, _pool(f, _LOCK))


def _do_chunk(f: Code, task: Value, argument: Value, index: Value) -> None:
    f.call(VOID, task.text, [f.context, argument, index])


@local(I1, attributes="noinline")
def take_chunks(f: Code) -> None:
    """Until there are no more. It is false if one of them escaped."""
    with f.when(libc.setjmp(f, f.context + s.JUMP_BUFFER.offset).ne(0)):
        f.ret(f.value(I1, False))
    task, argument = (_pool(f, offset)[s.POINTER] for offset in (_TASK, _ARGUMENT))
    count, shares = _read(f, _COUNT), _read(f, _SHARES)
    with f.range(0, shares) as turn:
        share = (f.context[s.NUMBER] + turn).binary("urem", shares)
        end = (count * (share + 1)).binary("udiv", shares)
        with f.loop() as done:
            index = atomics.update("add", _pool(f, _NEXT) + share * _LINE, 1)
            f.leave_if((index >= end) | _read(f, _IS_OFF).ne(0), done)
            _do_chunk(f, task, argument, index)
    f.ret(f.value(I1, True))


@local(VOID, attributes="noinline")
def poll_of_worker(f: Code) -> None:
    with f.when(_read(f, _IS_OFF).ne(0)):
        failure.escape(f)


def pause(f: Code, looks: Value) -> None:
    """A short wait keeps the core, which another process might not give back for milliseconds."""
    with f.either(looks < SPINS) as otherwise:
        libc.clock_gettime(f, time.CLOCK_MONOTONIC, f.reserve("[2 x i64]"))
        otherwise()
        libc.sched_yield(f)


def _takes_seat(f: Code) -> Value:
    """The count goes below zero for those who come too late."""
    taken = f.variable(I1, False)
    with f.when(_read(f, _SEATS) > 0):
        taken.value = _update(f, "sub", _SEATS, 1) > 0
    return taken.value


@local(I1, attributes="noinline")
def await_seat(f: Code) -> None:
    """It is false if this worker has left the pool instead."""
    until = f.reserve("[2 x i64]")
    with f.loop():
        with f.range(0, SPINS + _LOOKS) as looks:
            with f.when(_takes_seat(f)):
                f.ret(f.value(I1, True))
            pause(f, looks)
        libc.clock_gettime(f, 0, until)
        until[s.INTEGER] += 1
        leaves = f.variable(I1, False)
        with _locked(f), f.when(_read(f, _SEATS) <= 0):
            _update(f, "add", _ASLEEP, 1)
            is_late = libc.cond_timedwait(f, _pool(f, _WAKING), _pool(f, _LOCK), until).ne(0)
            _update(f, "sub", _ASLEEP, 1)
            with f.when(is_late):
                leaves.value = True
                _update(f, "sub", _WORKERS, 1)
        with f.when(leaves.value):
            f.ret(f.value(I1, False))
    f.end("unreachable")


@local(PTR, attributes="noinline")
def work(f: Code) -> None:
    """The life of a worker, whose context is the argument of its thread."""
    signals = f.reserve("[16 x i64]")
    libc.sigfillset(f, signals)
    libc.thread_sigmask(f, _BLOCK_SIGNALS, signals, 0)
    with f.loop() as done:
        f.leave_if(~await_seat(f), done)
        has_escaped = ~take_chunks(f)
        with f.when(has_escaped):
            _update(f, "or", _HAS_FAILED, f.context[s.FAILURE].convert("zext", I64))
            _update(f, "xchg", _IS_OFF, 1)
            _update(f, "sub", _WORKERS, 1)
        _update(f, "add", _LEFT, 1)
        f.leave_if(has_escaped, done)
    large.free_all(f)
    large.drop_spares(f)
    libc.free(f, f.context)
    f.ret(f.value(PTR, 0))


def _hire(f: Code, wanted: Value) -> None:
    """Where the system has no more threads to give, fewer will do."""
    thread = f.reserve(PTR)
    with f.loop() as done:
        f.leave_if(_read(f, _WORKERS) >= wanted, done)
        context = libc.calloc(f, 1, s.CONTEXT_SIZE)
        f.leave_if(context.eq(0), done)
        contexts.prepare(context)
        context[s.NUMBER] = _read(f, _WORKERS) + 1
        context[s.HOST_POLL], context[s.IS_IN_CHUNK] = poll_of_worker.pointer(f), True
        with f.when(libc.thread_create(f, thread, 0, work.pointer(f), context).ne(0)):
            libc.free(f, context)
            f.jump(done)
        libc.thread_detach(f, thread[s.POINTER])
        _update(f, "add", _WORKERS, 1)


def claim_pool(f: Code) -> Value:
    """Whether it was free. If so, `offer` and `withdraw` must follow, even after Ctrl-C."""
    return _update(f, "xchg", _IS_BUSY, 1).eq(0)


@shared(VOID, PTR, PTR, I64, I64, attributes="noinline", part=PART)
def offer(f: Code, task: Value, argument: Value, count: Value, helpers: Value) -> None:
    """Sets so many workers going on the chunks of a task."""
    with f.when(_update(f, "xchg", _IS_READY, 1).eq(0)):
        libc.mutex_init(f, _pool(f, _LOCK), 0)
        libc.cond_init(f, _pool(f, _WAKING), 0)
    _pool(f, _TASK)[s.POINTER], _pool(f, _ARGUMENT)[s.POINTER] = task, argument
    shares = (helpers + 1).intrinsic("smin", _MOST_SHARES)
    with f.range(0, shares) as share:
        (_pool(f, _NEXT) + share * _LINE)[s.INTEGER] = (count * share).binary("udiv", shares)
    for offset, number in {
        _COUNT: count,
        _SHARES: shares,
        _LEFT: 0,
        _IS_OFF: 0,
        _HAS_FAILED: 0,
    }.items():
        _update(f, "xchg", offset, number)  # type: ignore[arg-type]
    _update(f, "xchg", _SEATS, helpers)
    with _locked(f):
        _hire(f, helpers)
        libc.cond_broadcast(f, _pool(f, _WAKING))


@shared(I1, I64, attributes="noinline", part=PART)
def withdraw(f: Code, helpers: Value) -> None:
    """Waits for those that have joined in, and tells whether one of them ran out of memory."""
    seated = helpers - _update(f, "xchg", _SEATS, 0).intrinsic("smax", 0)
    looks = f.variable(I64)
    with f.loop() as done:
        f.leave_if(_read(f, _LEFT) >= seated, done)
        pause(f, looks.value)
        looks.value += 1
    has_failed = _read(f, _HAS_FAILED).ne(0)
    _update(f, "xchg", _IS_BUSY, 0)
    f.ret(has_failed)


def are_at_hand(f: Code) -> Value:
    """Whether workers have helped this call, and are still looking for more."""
    is_free = f.context[s.CLEAR].ne(0) & f.context[s.JOB].eq(0) & ~f.context[s.IS_IN_CHUNK]
    return is_free & _read(f, _ASLEEP).eq(0) & (_read(f, _WORKERS) > 0)


@local(VOID, PTR, I64)
def clear_chunk(f: Code, bounds: Value, index: Value) -> None:
    left = bounds[_SIZE] - index * _CLEARED
    libc.memset(f, bounds[s.POINTER] + index * _CLEARED, 0, left.intrinsic("smin", _CLEARED))


@local(VOID, PTR, I64, attributes="noinline")
def clear(f: Code, block: Value, size: Value) -> None:
    """Each thread then has in its cache the part that it is likely to add to."""
    with f.either(are_at_hand(f)) as otherwise:
        count = (size + (_CLEARED - 1)).binary("udiv", _CLEARED)
        in_parallel(f, clear_chunk.pointer(f), f.spill([block, size]), count)
        otherwise()
        libc.memset(f, block, 0, size)


def _share(f: Code, task: Value, argument: Value, count: Value, helpers: Value) -> None:
    offer(f, task, argument, count, helpers)
    f.context[s.CLEAR] = clear.pointer(f)
    with failure.intercepting(f):
        has_escaped = ~take_chunks(f)
    _update(f, "or", _IS_OFF, has_escaped.convert("zext", I64))
    has_failed = withdraw(f, helpers)
    with f.when(has_escaped):
        failure.escape(f)
    with f.when(has_failed):
        failure.out_of_memory(f)


@shared(VOID, PTR, PTR, I64, part=PART)
def in_parallel(f: Code, task: Value, argument: Value, count: Value) -> None:
    """Does all the chunks of a task, in any order."""
    helpers = contexts.setting(f, "threads").intrinsic("smin", count) - 1
    f.context[s.IS_IN_CHUNK] = True
    f.context[s.TASKS] += 1
    with f.block() as done:
        with f.when(helpers > 0), f.when(claim_pool(f)):
            _share(f, task, argument, count, helpers)
            f.jump(done)
        with f.range(0, count) as index:
            _do_chunk(f, task, argument, index)
    f.context[s.IS_IN_CHUNK] = False
