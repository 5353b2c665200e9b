"""Runs the trips of a parallel loop in *pieces*, which the caller starts on alone.

Only once the loop has proved long does the caller *open* it to the workers, if need be from a poll
in the middle of a piece. Threads then take pieces in order as they come free. A piece that fails
stops those after it, while those before it go on, so the first failure is the one that counts.

One *wave* ends early if the results of its pieces take much memory. The caller uses them up and
comes back for the next.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count as numbers

from letrec.native import libc
from letrec.native.assembly import I1, I64, PTR, VOID, Code, Field, Value, local
from letrec.native.runtime import aides, atomics, calls, failure, heap, large, rows, workers
from letrec.native.runtime import structures as s
from letrec.native.runtime.contexts import each_aide, inside, setting
from letrec.native.runtime.structures import shared

_QUICK_NS, _PIECE_NS, _TRIAL_NS, _WORTH_SHARING_NS = 40_000, 10_000, 15_000, 60_000
_PIECES_PER_THREAD, _MOST_PER_THREAD = 8, 256
_BUDGET = 2 << 20
"""The bytes of results after which a thread ends the wave."""
_SAVED_PER_NS = 4
"""The bytes to save at which that would cost more than a second thread gains."""
_LOOKS = 200
_NONE = 1 << 62

_QUICK, _REST, SITE_SIZE = 0, 8, 16
"""What each loop remembers: so many trips were too quick to be worth the clock, and so many runs
are to stay with the caller, since taking over the objects of the last cost more than it gained."""
_RESTING_RUNS = 100

_offsets: Iterator[int] = numbers(0, 8)


def _fields(type_: str, count: int) -> list[Field]:
    return [Field(next(_offsets), type_) for _ in range(count)]


# What generated code says of a job. Its `task(operands, start, stop)` gives a result or null.
_TASK, _OPERANDS, _TABLE, _RESULTS, _SITE = _fields(PTR, 5)
_START, _STOP, _GRAIN, _FIXED, _HAS_CYCLES, _MAY_SHARE = _fields(I64, 6)
"""Pieces have the fixed length, or if that is zero, some multiple of the grain."""
GIVEN = _MAY_SHARE.offset + 8

_CALLER, _HOST_POLL, _SLOTS, _SAVED = _fields(PTR, 4)
_BEGAN, _REACHED, _LENGTH, _TASKS, _BLAS_CALLS, _IS_WATCHED = _fields(I64, 6)
_HELPERS, _COUNT, _WAVE_END = _fields(I64, 3)
"""These are zero until it is open. Its pieces then start at `_REACHED`."""
_NEXT, _ACTIVE, _IS_OVER, _IS_OFF, _FAILED = (next(_offsets) for _ in range(5))
"""The atomic words. The last is the first piece that has not finished."""
JOB_SIZE = next(_offsets)


def _clock(f: Code) -> Value:
    libc.clock_gettime(f, time.CLOCK_MONOTONIC, found := f.reserve("[2 x i64]"))
    return found[s.INTEGER] * 1_000_000_000 + found[Field(8, I64)]


def _run(job: Value, start: Value, stop: Value) -> Value:
    return job.code.call(PTR, job[_TASK].text, [job.code.context, job[_OPERANDS], start, stop])


def _keep(job: Value, result: Value) -> None:
    with job.code.when(job[_RESULTS].ne(0)):
        heap.append(job.code, job[_RESULTS], 8)[s.POINTER] = result


def _end_of_piece(job: Value, start: Value) -> Value:
    """The last one takes the trips that would be less than a grain."""
    return (job[_STOP] - start - job[_GRAIN] < job[_LENGTH]).select(
        job[_STOP], start + job[_LENGTH]
    )


def _start_of_piece(job: Value, index: Value) -> Value:
    return index.eq(job[_COUNT]).select(job[_WAVE_END], job[_REACHED] + index * job[_LENGTH])


def _limit_length(job: Value, most: Value) -> None:
    with job.code.when(job[_FIXED].eq(0)):
        grains = job[_LENGTH].intrinsic("smin", most).binary("udiv", job[_GRAIN])
        job[_LENGTH] = grains.intrinsic("smax", 1) * job[_GRAIN]


def _copy_rows(job: Value, start: Value, stop: Value, is_undoing: bool) -> None:
    with job.code.when(job[_SAVED].ne(0) & (start < stop)):
        ranges = job[_REACHED], job[_WAVE_END], start, stop
        room = job[_SAVED] + s.PAYLOAD
        rows.copy_rows(job.code, job[_TABLE], job[_OPERANDS], room, *ranges, is_undoing)


def _is_over_budget(job: Value, before: Value) -> Value:
    return job[_RESULTS].ne(0) & (large.heap_bytes(job.code) - before > _BUDGET)


@local(VOID, PTR, attributes="noinline")
def take_pieces(f: Code, job: Value) -> None:
    before = large.heap_bytes(f)
    with f.loop() as done:
        f.leave_if(atomics.read(job + _IS_OVER).ne(0), done)
        f.leave_if((index := atomics.update("add", job + _NEXT, 1)) >= job[_COUNT], done)
        f.context[s.PIECE] = index
        with f.when(f.context[s.IS_AIDE]):
            workers.note_piece(f)
        start, stop = _start_of_piece(job, index), _start_of_piece(job, index + 1)
        _copy_rows(job, start, stop, is_undoing=False)
        (job[_SLOTS] + index * 8 + s.PAYLOAD)[s.POINTER] = _run(job, start, stop)
        f.context[s.PIECE] = _NONE
        f.leave_if(_is_over_budget(job, before), done)
    atomics.write(job + _IS_OVER, 1)


@local(I1, PTR, PTR, attributes="noinline")
def finishes(f: Code, routine: Value, job: Value) -> None:
    """Runs a routine. If it escapes, its piece has failed, and the context keeps the cause."""
    with f.when(libc.setjmp(f, f.context + s.JUMP_BUFFER.offset).eq(0)):
        f.call(VOID, routine.text, [f.context, job])
        f.ret(f.value(I1, True))
    atomics.write(job + _IS_OVER, 1)
    atomics.update("min", job + _FAILED, f.context[s.PIECE])
    f.ret(f.value(I1, False))


def _give_way(job: Value) -> None:
    """To the failure of an earlier piece."""
    f, piece = job.code, job.code.context[s.PIECE]
    is_late = (atomics.read(job + _FAILED) < piece) | atomics.read(job + _IS_OFF).ne(0)
    with f.when(piece.ne(_NONE) & is_late):
        failure.escape(f)


@local(VOID, attributes="noinline")
def poll_of_aide(f: Code) -> None:
    _give_way(f.context[s.JOB])


@local(VOID, PTR)
def work_of_aide(f: Code, _: Value) -> None:
    finishes(f, take_pieces.pointer(f), f.context[s.JOB])


@local(VOID, PTR, I64, attributes="noinline")
def assist(f: Code, job: Value, index: Value) -> None:
    """A worker's task. It runs on the stack of an aide, which is as deep as the caller's."""
    atomics.update("add", job + _ACTIVE, 1)
    with (
        f.when(atomics.read(job + _IS_OVER).eq(0)),
        f.when((aide := aides.aide_of(job[_CALLER], index)).ne(0)),
        inside(f, aide),
    ):
        aide[s.JOB], aide[s.PIECE], aide[s.HOST_POLL] = job, _NONE, poll_of_aide.pointer(f)
        ceiling = large.heap_bytes(f) + setting(f, "tape_limit")
        aide[s.CEILING] = job[_IS_WATCHED].ne(0).select(ceiling, 0)
        calls.on_own_stack(f, work_of_aide.pointer(f))
    atomics.update("sub", job + _ACTIVE, 1)


@local(VOID, PTR, attributes="noinline")
def consider_opening(f: Code, job: Value) -> None:
    """Offers the workers the trips that the caller has not started on, if they look long."""
    left, begun = job[_STOP] - job[_REACHED], job[_REACHED] - job[_START]
    spent, threads = _clock(f) - job[_BEGAN], setting(f, "threads")
    # In 64ths of a nanosecond, and bounded so that the product below cannot overflow.
    each = (spent * 64).binary("udiv", begun.intrinsic("smax", 1)).intrinsic("smin", 1 << 30)
    is_long = (spent > _TRIAL_NS) & (
        each * left.intrinsic("smin", 1 << 30) > _WORTH_SHARING_NS * 64
    )
    # A trip that keeps all the threads busy by itself does better alone.
    is_busy = f.context[s.TASKS].ne(job[_TASKS]) & (left < threads * 2)
    is_busy |= f.context[s.BLAS_CALLS].ne(job[_BLAS_CALLS])
    with f.when(job[_MAY_SHARE].eq(0) | ~is_long | is_busy | f.context[s.IS_IN_CHUNK]):
        f.ret()
    saved = rows.bytes_to_save(f, job[_TABLE], job[_OPERANDS], job[_START], job[_STOP])
    with f.when((saved < 0) | (saved * 64 > each * _SAVED_PER_NS) | ~aides.make_room(f, threads)):
        job[_MAY_SHARE] = 0
        f.ret()
    _limit_length(job, left.binary("udiv", threads * _PIECES_PER_THREAD))
    fitting = left.like(large.LARGEST_SPARE).binary("udiv", saved * job[_LENGTH] + 1)
    most = fitting.intrinsic("smax", threads * 4).intrinsic("smin", threads * _MOST_PER_THREAD)
    count = ((left - job[_GRAIN]).binary("sdiv", job[_LENGTH]) + 1).intrinsic("smin", most)
    end = _end_of_piece(job, job[_REACHED] + (count - 1) * job[_LENGTH])
    job[_MAY_SHARE] = 0
    job[_SLOTS] = heap.new_block(f, count * 8 + s.PAYLOAD, False)
    with f.when(saved.ne(0)):
        job[_SAVED] = heap.new_block(f, (end - job[_REACHED]) * saved + s.PAYLOAD, False)
    with f.when((threads > 1) & (count > 0)), f.when(workers.claim_pool(f)):
        job[_COUNT], job[_WAVE_END] = count, end
        job[_HELPERS] = helpers = (threads - 1).intrinsic("smin", count)
        aides.trade_free_lists(f, helpers)
        workers.offer(f, assist.pointer(f), job, helpers, helpers)


@local(VOID, attributes="noinline")
def poll_of_caller(f: Code) -> None:
    """An escape from the host's own poll, as for Ctrl-C, leaves the flag `IS_IN_HOST` set."""
    job = f.context[s.JOB]
    f.context[s.IS_IN_HOST] = True
    f.call(VOID, job[_HOST_POLL].text, [f.context])
    with f.when(job[_HELPERS].ne(0)):
        aides.run_errands(f)
    f.context[s.IS_IN_HOST] = False
    with f.when(job[_MAY_SHARE].ne(0)):
        consider_opening(f, job)
    _give_way(job)


@local(VOID, PTR, attributes="noinline")
def lead(f: Code, job: Value) -> None:
    """The caller's part: pieces that grow until one takes a while, and then its share."""
    before, now = large.heap_bytes(f), f.variable(I64, job[_BEGAN])
    fair_share = (job[_STOP] - job[_START]).binary("udiv", setting(f, "threads") * 4)
    with f.loop() as opened:
        start, earlier = job[_REACHED], now.value
        job[_REACHED] = stop = _end_of_piece(job, start)
        _keep(job, _run(job, start, stop))
        f.leave_if(job[_HELPERS].ne(0), opened)
        with f.when(stop.eq(job[_STOP]) | _is_over_budget(job, before) & job[_MAY_SHARE].eq(0)):
            f.ret()
        now.value = _clock(f)
        with f.when(job[_FIXED].eq(0) & (now.value - earlier < _PIECE_NS)):
            job[_LENGTH] *= 4
            _limit_length(job, job[_MAY_SHARE].ne(0).select(fair_share, _NONE))
        with f.when(job[_MAY_SHARE].ne(0)):
            consider_opening(f, job)
            f.leave_if(job[_HELPERS].ne(0), opened)
            with f.when(_is_over_budget(job, before)):
                f.ret()
    # Its own counting is safe, but would take lines of the cache from those who read the objects.
    # The cycle collector could not tell its young objects from the old, however.
    f.context[s.ONE] = job[_HAS_CYCLES].ne(0).select(before.like(1), s.YOUNG)
    f.context[s.PIECE] = _NONE
    take_pieces(f, job)


@local(VOID, PTR, attributes="noinline")
def await_aides(f: Code, job: Value) -> None:
    looks = f.variable(I64)
    with f.loop() as done:
        f.leave_if(atomics.read(job + _ACTIVE).eq(0), done)
        looks.value += 1
        with f.either(looks.value < _LOOKS) as otherwise:
            libc.sched_yield(f)
            otherwise()
            poll_of_caller(f)
            libc.usleep(f, 50)


def _taken(job: Value) -> Value:
    return atomics.read(job + _NEXT).intrinsic("smin", job[_COUNT])


def _gather(job: Value) -> None:
    f, slots, taken = job.code, job[_SLOTS] + s.PAYLOAD, _taken(job)
    with f.range(0, count := job[_RESULTS].ne(0).select(taken, 0)) as index:
        _keep(job, (slots + index * 8)[s.POINTER])
    joined = _clock(f)
    aides.promote(f, slots, count)
    with f.when((_clock(f) - joined) * 2 > joined - job[_BEGAN]):
        atomics.write(job[_SITE] + _REST, _RESTING_RUNS)
    job[_REACHED] = _start_of_piece(job, taken)


def _close(job: Value, has_finished: Value) -> Value:
    """Waits for the aides. Unless all went well, it leaves the first failure in the context."""
    f, own = job.code, job.code.context[s.PIECE]
    f.context[s.ONE], f.context[s.PIECE] = 1, _NONE
    cause = [f.context[field] for field in (s.EXCEPTION, s.FAILURE)]
    f.context[s.EXCEPTION] = f.context[s.FAILURE] = 0
    with f.when(~f.context[s.IS_IN_HOST]):
        finishes(f, await_aides.pointer(f), job)
    atomics.write(job + _IS_OFF, (is_off := f.context[s.IS_IN_HOST]).convert("zext", I64))
    workers.withdraw(f, job[_HELPERS])
    failed, taken = atomics.read(job + _FAILED), _taken(job)
    with f.when(~(is_sound := has_finished & failed.eq(_NONE) & ~is_off)):
        with f.when(failed < taken):
            start, stop = (_start_of_piece(job, index) for index in (failed + 1, taken))
            _copy_rows(job, start, stop, is_undoing=True)
        with f.when(~is_off & own.eq(failed)):
            f.context[s.EXCEPTION], f.context[s.FAILURE] = cause
        with each_aide(f) as aide, f.when(~is_off & aide[s.JOB].eq(job) & aide[s.PIECE].eq(failed)):
            f.context[s.EXCEPTION], f.context[s.FAILURE] = aide[s.EXCEPTION], aide[s.FAILURE]
    return is_sound


@local(VOID, PTR, attributes="noinline")
def run_wave(f: Code, job: Value) -> None:
    libc.memset(f, job + GIVEN, 0, JOB_SIZE - GIVEN)
    job[_REACHED], job[_LENGTH] = job[_START], job[_FIXED].ne(0).select(job[_FIXED], job[_GRAIN])
    job[_BEGAN] = _clock(f)
    with f.when(job[_MAY_SHARE].eq(0)):
        lead(f, job)
        f.ret()
    job[_CALLER], job[_HOST_POLL] = f.context, f.context[s.HOST_POLL]
    job[_TASKS], job[_BLAS_CALLS] = f.context[s.TASKS], f.context[s.BLAS_CALLS]
    job[_IS_WATCHED], job[Field(_FAILED, I64)] = f.context[s.CEILING], _NONE
    f.context[s.JOB], f.context[s.HOST_POLL] = job, poll_of_caller.pointer(f)
    f.context[s.PIECE] = -1
    with failure.intercepting(f):
        is_sound = f.variable(I1, finishes(f, lead.pointer(f), job))
        with f.when(job[_HELPERS].ne(0)):
            is_sound.value = _close(job, is_sound.value)
    f.context[s.JOB], f.context[s.HOST_POLL], f.context[s.IS_IN_HOST] = 0, job[_HOST_POLL], False
    with f.when(~is_sound.value):
        failure.escape(f)
    with f.when(job[_HELPERS].ne(0)):
        _gather(job)
    for room in (_SLOTS, _SAVED):
        with f.when(job[room].ne(0)):
            heap.free_block(f, job[room])


@shared(I64, PTR, part="pieces")
def run_pieces(f: Code, job: Value) -> None:
    """Makes some of the trips, or all, and gives where it has stopped."""
    is_outermost = f.context[s.JOB].eq(0)
    may_share = job[_MAY_SHARE].ne(0) & is_outermost & (setting(f, "threads") > 1)
    with f.when(is_resting := may_share & (atomics.read(job[_SITE] + _REST) > 0)):
        atomics.update("sub", job[_SITE] + _REST, 1)
    may_share &= ~is_resting
    with f.when(job[_FIXED].eq(0) & ~may_share & job[_RESULTS].eq(0)):
        _run(job, job[_START], job[_STOP])
        f.ret(job[_STOP])
    job[_MAY_SHARE] = may_share.convert("zext", I64)
    run_wave(f, job)
    with f.when(job[_REACHED].eq(job[_STOP]) & (_clock(f) - job[_BEGAN] < _QUICK_NS)):
        atomics.write(job[_SITE] + _QUICK, job[_STOP] - job[_START])
    f.ret(job[_REACHED])


def is_quick(site: Value, trips: Value) -> Value:
    """Whether to make the trips at once, with no job."""
    return trips <= atomics.read(site + _QUICK)


@contextmanager
def while_quick(site: Value) -> Iterator[None]:
    """A poll shows that the trips have grown long."""
    f, polls = site.code, site.code.context[s.POLLS]
    yield
    with f.when(f.context[s.POLLS].ne(polls)):
        atomics.write(site + _QUICK, 0)
