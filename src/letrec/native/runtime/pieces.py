"""Runs the trips of a parallel loop in *pieces*, which the caller starts on alone.

Only once the loop has proved long does the caller *open* it to the workers, if need be from a poll
in the middle of a piece. Threads then take pieces in order as they come free. A piece that fails
stops those after it, while those before it go on, so the first failure is the one that counts.

One *wave* ends early if the results of its pieces take much memory. The caller uses them up and
comes back for the next.

The forward pieces of a gradient are not promoted. Each stays young, with its tape, and is reversed
by its *owner*, the context that made it. So no thread counts or frees what another has made.
If they add to one array, they are made *in turn*, one at a time, and only their reverses overlap.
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
from letrec.primitives.memory import LEAST_FOR_TRIPS
from letrec.primitives.parallel import Stage

_QUICK_NS, _PIECE_NS, _TRIAL_NS, _WORTH_SHARING_NS = 80_000, 10_000, 15_000, 60_000
_PIECES_PER_THREAD, _MOST_PER_THREAD = 8, 256
_BUDGET = 2 << 20
"""The bytes of results after which a thread ends the wave."""
_SAVED_PER_NS = 4
"""The bytes to save at which that would cost more than a second thread gains."""
_LOOKS = 200
_LOOKS_OF_COURTESY, _LOOKS_FOR_A_TURN = 100, 50_000
"""A thread that sleeps misses its turn, and then has nothing to reverse."""
_NONE = 1 << 62
_LEAST_FOR_A_JOB = 72 << 20
"""Whatever the limit, forward pieces may tape so much before the loops in them are cut up."""

_QUICK, _REST, _PACE, _TAPE_SIZE, SITE_SIZE = 0, 8, 16, 24, 32
"""What each loop remembers: so many trips were too quick to be worth the clock, and so many runs
are to stay with the caller, since taking over the objects of the last cost more than it gained.
The pace is the time for a trip if the last run was shared, and else zero. The size is
what the last forward piece has taped."""
_RESTING_RUNS = 100

_offsets: Iterator[int] = numbers(0, 8)


def _fields(type_: str, count: int) -> list[Field]:
    return [Field(next(_offsets), type_) for _ in range(count)]


# What generated code says of a job. Its `task(operands, start, stop)` gives a result or null.
_TASK, _OPERANDS, _TABLE, _RESULTS, _SITE, _OWNERS, _TAPED = _fields(PTR, 7)
_START, _STOP, _GRAIN, _FIXED, _HAS_CYCLES, _MAY_SHARE = _fields(I64, 6)
"""Pieces have the fixed length, or if that is zero, some multiple of the grain."""
_IN_TURN, _CUT_TOGETHER, _STAGE = _fields(I64, 3)
GIVEN = _STAGE.offset + 8

_CALLER, _HOST_POLL, _SLOTS, _SAVED = _fields(PTR, 4)
_BEGAN, _REACHED, _LENGTH, _TASKS, _BLAS_CALLS, _ROOM = _fields(I64, 6)
"""The room is what the heap of an aide may grow by, if the tape is watched."""
_HELPERS, _COUNT, _WAVE_END = _fields(I64, 3)
"""These are zero until it is open. Its pieces then start at `_REACHED`."""
_NEXT, _ACTIVE, _IS_OVER, _IS_OFF, _IS_FREE, _FAILED = (next(_offsets) for _ in range(6))
"""The atomic words. The last is the first piece that has not finished."""
JOB_SIZE = next(_offsets)


def _clock(f: Code) -> Value:
    libc.clock_gettime(f, time.CLOCK_MONOTONIC, found := f.reserve("[2 x i64]"))
    return found[s.INTEGER] * 1_000_000_000 + found[Field(8, I64)]


def _run(job: Value, start: Value, stop: Value) -> Value:
    return job.code.call(PTR, job[_TASK].text, [job.code.context, job[_OPERANDS], start, stop])


@local(PTR, PTR, I64, I64, attributes="noinline")
def make_piece(f: Code, job: Value, start: Value, stop: Value) -> None:
    """A tape that grew by doubling would be copied as much as it is written, and half empty."""
    with f.when(job[_STAGE].ne(Stage.FORWARD)):
        f.ret(_run(job, start, stop))
    own, size = f.context[s.SPARE_TAPE_SIZE], job[_SITE] + _TAPE_SIZE
    f.context[s.SPARE_TAPE_SIZE] = atomics.read(size)
    made = _run(job, start, stop)
    f.context[s.SPARE_TAPE_SIZE] = own
    with f.range(0, made[s.REFERENCE_COUNT].convert("zext", I64)) as index:
        part = (made + index * 8 + s.PAYLOAD)[s.POINTER]
        with f.when(part.ne(0)), f.when(part[s.KIND].eq(s.Kind.TAPE)):
            free = part[s.REFERENCE_TOP] - part[s.PLAIN_TOP]
            used = part[s.TAPE_END] - part[s.STORAGE] - free
            atomics.write(size, (used + (used >> 4)).intrinsic("smin", large.LARGEST_SPARE))
    f.ret(made)


def _keep(job: Value, result: Value, owner: Value) -> None:
    with job.code.when(job[_RESULTS].ne(0)):
        heap.append(job.code, job[_RESULTS], 8)[s.POINTER] = result
    with job.code.when(job[_OWNERS].ne(0)):
        heap.append(job.code, job[_OWNERS], 8)[s.POINTER] = owner


def _slot(job: Value, index: Value) -> Value:
    """For the result of a piece. As many for their owners follow."""
    return job[_SLOTS] + index * 8 + s.PAYLOAD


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


def _bytes_to_save(job: Value) -> Value:
    return rows.bytes_to_save(job.code, job[_TABLE], job[_OPERANDS], job[_START], job[_STOP])


def _copy_rows(job: Value, start: Value, stop: Value, is_undoing: bool) -> None:
    with job.code.when(job[_SAVED].ne(0) & (start < stop)):
        ranges = job[_REACHED], job[_WAVE_END], start, stop
        room = job[_SAVED] + s.PAYLOAD
        rows.copy_rows(job.code, job[_TABLE], job[_OPERANDS], room, *ranges, is_undoing)


def _is_over_budget(job: Value, before: Value) -> Value:
    is_used_up = job[_RESULTS].ne(0) & job[_OWNERS].eq(0)
    return is_used_up & (large.heap_bytes(job.code) - before > _BUDGET)


@local(VOID, PTR, I64, I1, attributes="noinline")
def reverse_pieces(f: Code, job: Value, count: Value, takes_all: Value) -> None:
    """Those of this context, or all that are left. The last made goes first, for the cache."""
    with f.range(0, count) as turn:
        index = count - 1 - turn
        owner, taped, result = (
            heap.item_address(job[items], index, 8) for items in (_OWNERS, _TAPED, _RESULTS)
        )
        is_own = owner[s.POINTER].eq(f.context)
        with f.when(is_own | takes_all), f.when(taped[s.POINTER].ne(0)):
            with f.when(~is_own):
                aides.promote(f, taped, index.like(1))
            result[s.POINTER] = _run(job, index, index + 1)
            heap.release(f, taped[s.POINTER])
            taped[s.POINTER] = 0


@local(VOID, PTR, attributes="noinline")
def await_turn(f: Code, job: Value) -> None:
    """Others get a moment to go first. None is waited for, since it may have lost its core."""
    looks = f.variable(I64)
    with f.loop() as done:
        f.leave_if(atomics.read(job + _IS_OVER).ne(0), done)
        looks.value += 1
        with f.when((looks.value > _LOOKS_OF_COURTESY) & atomics.read(job + _IS_FREE).ne(0)):
            f.leave_if(atomics.update("xchg", job + _IS_FREE, 0).ne(0), done)
        workers.pause(f, looks.value >> 4)  # a piece lasts longer than the usual spin
        with f.when((is_long := looks.value > _LOOKS_FOR_A_TURN) | (looks.value & 1023).eq(0)):
            f.call(VOID, f.context[s.HOST_POLL].text, [f.context])
        with f.when(is_long):
            libc.usleep(f, 50)


def _end_turn(job: Value) -> None:
    with job.code.when(job[_IN_TURN].ne(0)):
        atomics.write(job + _IS_FREE, 1)


@local(VOID, PTR, attributes="noinline")
def take_pieces(f: Code, job: Value) -> None:
    with f.when(job[_TAPED].ne(0)):
        f.context[s.PIECE] = 0
        reverse_pieces(f, job, job[_STOP], False)
        f.context[s.PIECE] = _NONE
        f.ret()
    before = large.heap_bytes(f)
    with f.loop() as done:
        with f.when(job[_IN_TURN].ne(0)):
            await_turn(f, job)
        f.leave_if(atomics.read(job + _IS_OVER).ne(0), done)
        f.leave_if((index := atomics.update("add", job + _NEXT, 1)) >= job[_COUNT], done)
        f.context[s.PIECE] = index
        with f.when(f.context[s.IS_AIDE]):
            workers.note_piece(f)
        start, stop = _start_of_piece(job, index), _start_of_piece(job, index + 1)
        _copy_rows(job, start, stop, is_undoing=False)
        _slot(job, index)[s.POINTER] = make_piece(f, job, start, stop)
        _slot(job, job[_COUNT] + index)[s.POINTER] = f.context
        f.context[s.PIECE] = _NONE
        _end_turn(job)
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
        aide[s.CEILING] = job[_ROOM].ne(0).select(large.heap_bytes(f) + job[_ROOM], 0)
        calls.on_own_stack(f, work_of_aide.pointer(f))
    atomics.update("sub", job + _ACTIVE, 1)


@local(VOID, PTR, attributes="noinline")
def consider_opening(f: Code, job: Value) -> None:
    """Offers the workers the trips that the caller has not started on, if they look long."""
    left, begun = job[_STOP] - job[_REACHED], job[_REACHED] - job[_START]
    spent, threads = _clock(f) - job[_BEGAN], setting(f, "threads")
    # In 64ths of a nanosecond, and bounded so that the product below cannot overflow.
    each = (spent * 64).binary("udiv", begun.intrinsic("smax", 1)).intrinsic("smin", 1 << 30)
    each = begun.eq(0).select(atomics.read(job[_SITE] + _PACE), each)
    sweeps = job[_STAGE].eq(Stage.FORWARD).select(each.like(2), 1)
    ahead = each * left.intrinsic("smin", 1 << 30) * sweeps
    is_long = ((spent > _TRIAL_NS) | begun.eq(0)) & (ahead > _WORTH_SHARING_NS * 64)
    # A trip that keeps all the threads busy by itself does better alone.
    is_busy = f.context[s.TASKS].ne(job[_TASKS]) & (left < threads * 2)
    is_busy |= f.context[s.BLAS_CALLS].ne(job[_BLAS_CALLS])
    with f.when(job[_MAY_SHARE].eq(0) | ~is_long | is_busy | f.context[s.IS_IN_CHUNK]):
        f.ret()
    saved = _bytes_to_save(job)
    with f.when((saved < 0) | (saved * 64 > each * _SAVED_PER_NS) | ~aides.make_room(f, threads)):
        job[_MAY_SHARE] = 0
        f.ret()
    with f.when(begun.eq(0) & job[_FIXED].eq(0)):
        job[_LENGTH] = each.like(_PIECE_NS * 64).binary("udiv", each)
    _limit_length(job, left.binary("udiv", threads * _PIECES_PER_THREAD))
    fitting = left.like(large.LARGEST_SPARE).binary("udiv", saved * job[_LENGTH] + 1)
    most = fitting.intrinsic("smax", threads * 4).intrinsic("smin", threads * _MOST_PER_THREAD)
    count = ((left - job[_GRAIN]).binary("sdiv", job[_LENGTH]) + 1).intrinsic("smin", most)
    end = _end_of_piece(job, job[_REACHED] + (count - 1) * job[_LENGTH])
    job[_MAY_SHARE] = 0
    job[_SLOTS] = heap.new_block(f, count * 16 + s.PAYLOAD, False)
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
    """The caller's part: pieces that grow until one takes a while, and then its share.

    A call that has woken the workers already goes by the last run instead.
    """
    before, now = large.heap_bytes(f), f.variable(I64, job[_BEGAN])
    fair_share = (job[_STOP] - job[_START]).binary("udiv", setting(f, "threads") * 4)
    with f.when(job[_MAY_SHARE].ne(0) & f.context[s.JOBS_SHARED].ne(0)):
        consider_opening(f, job)
    with f.loop() as opened:
        f.leave_if(job[_HELPERS].ne(0), opened)
        start, earlier = job[_REACHED], now.value
        job[_REACHED] = stop = _end_of_piece(job, start)
        _keep(job, make_piece(f, job, start, stop), f.context)
        f.leave_if(job[_HELPERS].ne(0), opened)
        with f.when(stop.eq(job[_STOP]) | _is_over_budget(job, before) & job[_MAY_SHARE].eq(0)):
            f.ret()
        with f.when(job[_MAY_SHARE].ne(0) | job[_FIXED].eq(0)):
            now.value = _clock(f)
        with f.when(job[_FIXED].eq(0) & (now.value - earlier < _PIECE_NS)):
            job[_LENGTH] *= 4
            _limit_length(job, job[_MAY_SHARE].ne(0).select(fair_share, _NONE))
        with f.when(job[_MAY_SHARE].ne(0)):
            consider_opening(f, job)
            with f.when(job[_HELPERS].eq(0) & _is_over_budget(job, before)):
                f.ret()
    # Its own counting is safe, but would take lines of the cache from those who read the objects.
    # The cycle collector could not tell its young objects from the old, however.
    counts = job[_HAS_CYCLES].ne(0) | job[_OWNERS].ne(0)
    f.context[s.ONE] = counts.select(before.like(1), s.YOUNG)
    f.context[s.PIECE] = _NONE
    _end_turn(job)
    take_pieces(f, job)


@local(VOID, PTR, attributes="noinline")
def lead_reverse(f: Code, job: Value) -> None:
    """An aide that has not started by the end of the caller's pieces leaves it its own."""
    helpers = setting(f, "threads").intrinsic("smin", f.context[s.AIDE_COUNT]) - 1
    with f.when(helpers > 0), f.when(workers.claim_pool(f)):
        job[_HELPERS] = helpers
        workers.offer(f, assist.pointer(f), job, helpers, helpers)
    take_pieces(f, job)
    atomics.write(job + _IS_OVER, 1)


@local(VOID, PTR, attributes="noinline")
def await_aides(f: Code, job: Value) -> None:
    looks = f.variable(I64)
    with f.loop() as done:
        f.leave_if(atomics.read(job + _ACTIVE).eq(0), done)
        looks.value += 1
        with f.either(looks.value < workers.SPINS + _LOOKS) as otherwise:
            workers.pause(f, looks.value)
            otherwise()
            poll_of_caller(f)
            libc.usleep(f, 50)


def _taken(job: Value) -> Value:
    return atomics.read(job + _NEXT).intrinsic("smin", job[_COUNT])


def _gather(job: Value) -> None:
    f, slots, taken = job.code, job[_SLOTS] + s.PAYLOAD, _taken(job)
    stays_young = job[_OWNERS].ne(0) & job[_HAS_CYCLES].eq(0)
    with f.range(0, count := job[_RESULTS].ne(0).select(taken, 0)) as index:
        owner = stays_young.select(_slot(job, job[_COUNT] + index)[s.POINTER], f.context)
        _keep(job, _slot(job, index)[s.POINTER], owner)
    joined = _clock(f)
    aides.promote(f, slots, stays_young.select(count.like(0), count))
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


@local(VOID, PTR, PTR, attributes="noinline")
def with_aides(f: Code, leader: Value, job: Value) -> None:
    """Runs a routine that may open the job, and closes it."""
    job[_CALLER], job[_HOST_POLL] = f.context, f.context[s.HOST_POLL]
    job[_TASKS], job[_BLAS_CALLS] = f.context[s.TASKS], f.context[s.BLAS_CALLS]
    job[Field(_FAILED, I64)], limit = _NONE, setting(f, "tape_limit")
    least = limit.intrinsic("smax", LEAST_FOR_TRIPS)
    # The tapes of forward pieces add up.
    share = job[_STAGE].eq(Stage.FORWARD).select(limit.binary("udiv", setting(f, "threads")), least)
    job[_ROOM] = f.context[s.CEILING].ne(0).select(share + 1, 0)
    f.context[s.JOB], f.context[s.HOST_POLL] = job, poll_of_caller.pointer(f)
    f.context[s.PIECE] = -1
    with failure.intercepting(f):
        is_sound = f.variable(I1, finishes(f, leader, job))
        with f.when(job[_HELPERS].ne(0)):
            is_sound.value = _close(job, is_sound.value)
    f.context[s.JOB], f.context[s.HOST_POLL], f.context[s.IS_IN_HOST] = 0, job[_HOST_POLL], False
    with f.when(~is_sound.value):
        failure.escape(f)


@local(VOID, PTR, attributes="noinline")
def run_wave(f: Code, job: Value) -> None:
    libc.memset(f, job + GIVEN, 0, JOB_SIZE - GIVEN)
    job[_REACHED], job[_LENGTH] = job[_START], job[_FIXED].ne(0).select(job[_FIXED], job[_GRAIN])
    job[_BEGAN] = _clock(f)
    with f.when(job[_MAY_SHARE].eq(0)):
        lead(f, job)
        f.ret()
    with_aides(f, lead.pointer(f), job)
    pace = f.variable(I64)
    with f.when(job[_HELPERS].ne(0)):
        _gather(job)
        # As if two threads had gained all they could.
        trips = (job[_REACHED] - job[_START]).intrinsic("smax", 1)
        pace.value = ((_clock(f) - job[_BEGAN]) * 128).binary("udiv", trips)
    atomics.write(job[_SITE] + _PACE, pace.value.intrinsic("smin", 1 << 30))
    for room in (_SLOTS, _SAVED):
        with f.when(job[room].ne(0)):
            heap.free_block(f, job[room])


@local(VOID, PTR, attributes="noinline")
def run_reverse(f: Code, job: Value) -> None:
    is_shared = f.variable(I1, False)
    with f.range(0, job[_STOP]) as index:
        heap.append(f, job[_RESULTS], 8)[s.POINTER] = 0
        is_shared.value |= heap.item_address(job[_OWNERS], index, 8)[s.POINTER].ne(f.context)
    with f.when(is_shared.value):
        libc.memset(f, job + GIVEN, 0, JOB_SIZE - GIVEN)
        job[_MAY_SHARE] = 0
        # The first may have checkpoints, which rewind what is shared.
        reverse_pieces(f, job, job[_CUT_TOGETHER].intrinsic("smin", 1), False)
        with_aides(f, lead_reverse.pointer(f), job)
    reverse_pieces(f, job, job[_STOP], True)
    with f.when(is_shared.value):
        aides.promote(f, job[_RESULTS][s.STORAGE] + s.PAYLOAD, job[_STOP])


def _tapes_little(job: Value) -> Value:
    """Makes the first piece, with checkpoints if it needs them. The rest can then do without."""
    f, start, limit = job.code, job[_START], setting(job.code, "tape_limit")
    each = limit.intrinsic("smax", _LEAST_FOR_A_JOB).binary("udiv", job[_STOP] - start)
    each = each.intrinsic("smin", _NONE >> 12) + 2
    # A loop starts on checkpoints at a quarter of its limit.
    f.context[s.TAPE_OF_TRIP] = most = each * job[_CUT_TOGETHER] * 4
    job[_LENGTH], before = job[_FIXED], large.heap_bytes(f)
    job[_START] = stop = _end_of_piece(job, start)
    _keep(job, make_piece(f, job, start, stop), f.context)
    taped = (large.heap_bytes(f) - before) * job[_CUT_TOGETHER]
    taped = taped.binary("sdiv", stop - start)
    with f.when(~(is_little := taped * 4 < _limit_of_trip(limit, most))):
        f.context[s.TAPE_OF_TRIP] = each >> 1
    return is_little


def _limit_of_trip(limit: Value, most: Value) -> Value:
    return limit.intrinsic("smax", LEAST_FOR_TRIPS).intrinsic("smin", most)


@shared(I64, PTR, part="pieces")
def run_pieces(f: Code, job: Value) -> None:
    """Makes some of the trips, or all, and gives where it has stopped."""
    with f.when(job[_STAGE].eq(Stage.REVERSE)):
        run_reverse(f, job)
        f.ret(job[_STOP])
    is_outermost = f.context[s.JOB].eq(0)
    may_share = job[_MAY_SHARE].ne(0) & is_outermost & (setting(f, "threads") > 1)
    with f.when(is_resting := may_share & (atomics.read(job[_SITE] + _REST) > 0)):
        atomics.update("sub", job[_SITE] + _REST, 1)
    may_share &= ~is_resting
    with f.when(job[_FIXED].eq(0) & ~may_share & job[_RESULTS].eq(0)):
        _run(job, job[_START], job[_STOP])
        f.ret(job[_STOP])
    is_forward = job[_STAGE].eq(Stage.FORWARD)
    # Private shadows would be wrong for rows that meet, even on one thread.
    with f.when(is_forward), f.when(_bytes_to_save(job) < 0):
        f.ret(job[_START])
    shares, outer = f.variable(I1, may_share), f.context[s.TAPE_OF_TRIP]
    with f.when(is_forward & is_outermost & job[_CUT_TOGETHER].ne(0)):
        shares.value &= _tapes_little(job)
    with f.loop() as done:
        job[_MAY_SHARE] = shares.value.convert("zext", I64)
        run_wave(f, job)
        f.leave_if(~is_forward | job[_REACHED].eq(job[_STOP]), done)
        job[_START] = job[_REACHED]
    f.context[s.TAPE_OF_TRIP] = outer
    is_whole = job[_REACHED].eq(job[_STOP]) & job[_FIXED].eq(0) & job[_HELPERS].eq(0)
    with f.when(is_whole), f.when(_clock(f) - job[_BEGAN] < _QUICK_NS):
        atomics.write(job[_SITE] + _QUICK, job[_STOP] - job[_START])
    f.ret(job[_REACHED])


def share_of_limit(limit: Value) -> Value:
    """For the segments of a loop in a trip.

    Forward pieces get no checkpoints while they are shared, which would rewind what others read.
    """
    f, share = limit.code, limit.code.variable(I64, limit)
    with f.when((most := f.context[s.TAPE_OF_TRIP]).ne(0)):
        share.value = _limit_of_trip(limit, most)
    with f.when((job := f.context[s.JOB]).ne(0)):
        each = limit.binary("udiv", setting(f, "threads"))
        share.value = job[_STAGE].eq(Stage.FORWARD).select(each.like(_NONE), each)
    return share.value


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
