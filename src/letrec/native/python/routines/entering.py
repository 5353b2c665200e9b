"""One call from Python, from taking a context to giving it back."""

from letrec.host.entry import Mismatch, TapeOverflow
from letrec.native import cpython, libc
from letrec.native.assembly import I1, I8, I64, PTR, UNOPTIMISED, VOID, Code, Value, local
from letrec.native.python.routines import context as c
from letrec.native.python.routines import crossing, gil, keeping, signals
from letrec.native.python.routines.keeping import State
from letrec.native.runtime import calls, contexts, heap, large, stacks
from letrec.native.runtime import structures as s
from letrec.native.runtime.failure import Shortage
from letrec.native.runtime.structures import shared
from letrec.settings import TOO_DEEP, Allocator


def _set_error(f: Code, cls: type[Exception], text: str) -> None:
    cpython.set_error_text(f, f.module.object(f, cls), f.module.string(f, text))


@local(I1, PTR, PTR, attributes="noinline")
def attempt(f: Code, phase: Value, argument: Value) -> None:
    """Runs a phase, and tells whether it finished. If it did not, Python's error is set."""
    with f.when(libc.setjmp(f, f.context + s.JUMP_BUFFER.offset).eq(0)):
        f.call(VOID, phase.text, [f.context, argument])
        f.ret(f.value(I1, True))
    gil.take_gil(f)
    is_short = f.context[s.FAILURE].eq(Shortage.MEMORY)
    with f.when(is_short), f.either(f.context[s.ROOM].eq(0)) as otherwise:
        _set_error(f, MemoryError, "compiled code could not allocate memory")
        otherwise()  # an exception with no payload is just its site
        f.context[s.EXCEPTION] = f.spill([f.context[s.TAPE_SITE] - 1]) + -s.SITE.offset
    with f.when(f.context[s.FAILURE].eq(Shortage.STACK)):
        _set_error(f, RecursionError, TOO_DEEP)
    with f.when(f.context[s.FAILURE].eq(Shortage.TAPE)):
        _set_error(f, TapeOverflow, "the tape would pass its limit")
        f.context[c.REFUSAL] = 0
    f.context[s.FAILURE] = f.context[s.CEILING] = 0
    with f.when(f.context[c.ERROR_CLASS].ne(0)):
        cpython.set_error_text(f, f.context[c.ERROR_CLASS], f.context[c.ERROR_TEXT])
    with f.when(f.context[s.EXCEPTION].ne(0)), f.block() as done:
        site = f.context[s.EXCEPTION] + s.SITE.offset
        address = cpython.new_int(f, site.convert("ptrtoint", I64))
        f.leave_if(address.eq(0), done)
        error = cpython.call_with_one(f, f.context[c.PROGRAM], address)
        cpython.decref(f, address)
        f.leave_if(error.eq(0), done)
        cpython.set_error(f, error[cpython.CLASS], error)
        cpython.decref(f, error)
    is_mismatch = cpython.error_matches(f, f.module.object(f, Mismatch)).ne(0)
    with f.when(is_mismatch & f.context[c.REFUSAL].ne(0)):  # too late for other code to take over
        cpython.clear_error(f)
        cpython.set_error_text(f, f.module.object(f, TypeError), f.context[c.REFUSAL])
    f.context[c.ERROR_CLASS] = f.context[s.EXCEPTION] = f.context[c.REFUSAL] = 0
    f.ret(f.value(I1, False))


@local(VOID, PTR)
def run_phases(f: Code, plan: Value) -> None:
    args, read, run, write = ((plan + 8 * index)[s.POINTER] for index in range(4))
    f.call(VOID, read.text, [f.context, args])
    gil.give_way_if(f, f.context[c.DEADLINE] < 0)
    calls.on_own_stack(f, run)
    gil.take_gil(f)
    f.context[c.HELD_BY_RUN] = (f.context + c.HELD.offset)[s.LENGTH] + 1
    with f.when(f.context[c.WRITE_BACK].ne(0)):
        f.context[c.IS_ENDING] = True
        f.call(VOID, f.context[c.WRITE_BACK].text, [f.context, f.value(PTR, 0)])
    f.call(VOID, write.text, [f.context, f.value(PTR, 0)])
    with f.when(f.context[c.KEPT_HEAP].ne(0)):
        keeping.hand_over_heap(f, free_kept_heap.pointer(f))


@local(VOID, attributes=UNOPTIMISED)
def write_back_after_failure(f: Code) -> None:
    """The error of the call waits meanwhile, and gives way to one from writing back."""
    slots = [f.reserve(PTR) for _ in range(3)]
    cpython.fetch_error(f, *slots)
    f.context[c.IS_ENDING] = True
    with f.loop() as done:  # a write that fails is no reason to lose the others
        crossing.abandon_unfinished(f)
        f.leave_if(attempt(f, f.context[c.WRITE_BACK], 0), done)
        for slot in slots:
            cpython.decref(f, slot[s.POINTER])
        cpython.fetch_error(f, *slots)
    cpython.restore_error(f, *(slot[s.POINTER] for slot in slots))


def _stop_sharing(f: Code, finished: bool) -> None:
    f.call(VOID, f.context[c.STOP_SHARING].text, [f.context, f.value(I1, finished)])


def _release_all(f: Code) -> None:
    """Dropping the heap would be quicker, but would hide a wrong count."""
    heap.release(f, f.context[c.ARGUMENTS])
    heap.release(f, f.context[c.RESULT])
    crossing.disown_all(f)
    with f.when(f.context[c.WRITE_BACK].ne(0)):
        _stop_sharing(f, True)
    _collect(f)


def _collect(f: Code) -> None:
    with f.when((f.context + s.TRACKED.offset)[s.LENGTH].ne(0)):
        f.call(VOID, f.context[s.COLLECT].text, [f.context])
    with f.when((f.context + c.TIED.offset)[s.LENGTH].ne(0)):
        crossing.untie_unused(f)


def _count_leaks(f: Code) -> None:
    with f.when(f.context[s.LIVE].ne(0) & ~f.context[c.MAY_CYCLE]):
        Value(f, PTR, "@letrec.leaked")[s.INTEGER] += f.context[s.LIVE]
        with f.when(f.context[s.ALLOCATOR].eq(Allocator.DEBUG)):
            f.context[s.FAULT] = f.module.string(f, "letrec's debug allocator found a wrong count")


@shared(PTR, PTR, PTR, I1, PTR, PTR, PTR, context=False)
def enter(
    f: Code, program: Value, args: Value, all_there: Value, read: Value, run: Value, write: Value
) -> None:
    """A whole call. `program(address)` makes the Python exception for a native one.

    `read` turns `args` into `ARGUMENTS`, `run` those into `RESULT`, and `write` that into `ANSWER`.
    """
    with f.when(~all_there):
        _set_error(f, Mismatch, "wrong number of arguments")
        f.ret(f.value(PTR, 0))
    contexts.take(f)
    with f.when(f.context.eq(0)):
        _set_error(f, MemoryError, "compiled code could not allocate its stack")
        f.ret(f.value(PTR, 0))
    f.context[c.PROGRAM], f.context[s.HOST_POLL] = program, gil.on_poll.pointer(f)
    f.ret(conclude(f, attempt(f, run_phases.pointer(f), f.spill([args, read, run, write]))))


@local(PTR, I1, attributes="noinline")
def conclude(f: Code, finished: Value) -> None:
    """Gives the answer of a call, or null."""
    answer, kept_heap = f.variable(PTR), f.context[c.KEPT_HEAP]
    is_kept = f.context[c.READER].ne(0) | finished & kept_heap.ne(0)
    with f.either(finished) as otherwise:
        answer.value = f.context[c.ANSWER]
        cpython.incref(f, answer.value)
        _release_all(f)
        with f.when(~is_kept):
            _count_leaks(f)
        otherwise()
        with f.when(f.context[c.WRITE_BACK].ne(0)):
            write_back_after_failure(f)
            _stop_sharing(f, False)
    with f.when(f.context[c.PENDING].ne(0)):
        cpython.clear_error(f)
        cpython.decref(f, answer.value)
        answer.value, error = 0, signals.take_pending(f)
        cpython.set_error(f, error[cpython.CLASS], error)
        cpython.decref(f, error)
    crossing.forget_all(f)
    with f.when(~is_kept):
        crossing.untie_all(f)
    with f.when(f.context[s.ALLOCATOR].eq(Allocator.DEBUG)):
        large.end_quarantine(f)
        with f.when(f.context[s.FAULT].ne(0)):
            cpython.decref(f, answer.value)
            cpython.set_error_text(f, f.module.object(f, SystemError), f.context[s.FAULT])
            answer.value = 0
    with f.either(is_kept) as otherwise:
        f.context[c.STATE] = finished.select(f.value(I8, State.IDLE), State.BROKEN)
        f.context[c.KEPT_HEAP] = f.context[c.HELD_BY_RUN] = f.context[c.WRITE_BACK] = 0
        f.context[c.DEADLINE] = 0  # a reverse sweep has no other code to give way to
        contexts.park(f)
        otherwise()
        contexts.give_back(f, finished & f.context[s.LIVE].eq(0))
    cpython.decref(f, kept_heap)
    f.ret(answer.value)


@local(VOID, PTR)
def read_nothing(f: Code, args: Value) -> None:
    pass


@shared(PTR, PTR, PTR, I64, context=False)
def resume(f: Code, _: Value, args: Value, count: Value) -> None:
    """`(capsule, reader, cotangent)` gives what the reader does, or None if it cannot run."""
    capsule, address, cotangent = ((args + 8 * index)[s.POINTER] for index in range(3))
    f.context = cpython.capsule_content(f, capsule, 0)
    with f.block() as unable:
        f.leave_if(f.context[c.STATE].ne(State.IDLE), unable)
        with f.when(~contexts.unpark(f)):
            f.leave_if(~stacks.new_stack(f, f.context[s.STACK_ASKED]), unable)
        reader = cpython.int_value(f, address, f.reserve(I64)).convert("inttoptr", PTR)
        f.context[c.STATE], f.context[c.READER] = State.RUNNING, reader
        phases = reader + s.PAYLOAD + reader[s.REFERENCE_COUNT].convert("zext", I64) * 8
        read, run, write = ((phases + 8 * index)[s.POINTER] for index in range(3))
        with f.when(attempt(f, read, cotangent)):
            plan = f.spill([cotangent, read_nothing.pointer(f), run, write])
            f.ret(conclude(f, attempt(f, run_phases.pointer(f), plan)))
        # The tape is unharmed, but the half of a cotangent cannot be released.
        crossing.abandon_unfinished(f)
        crossing.forget_all(f)
        f.context[c.STATE], f.context[c.MAY_CYCLE] = State.IDLE, True
        contexts.park(f)
        f.ret(f.value(PTR, 0))
    cpython.incref(f, none := f.module.object(f, None))
    f.ret(none)


@shared(VOID, PTR, context=False)
def free_kept_heap(f: Code, capsule: Value) -> None:
    """After a fork, it may be left as another thread had it."""
    f.context = cpython.capsule_content(f, capsule, 0)
    with f.when((state := f.context[c.STATE]).eq(State.RUNNING)):
        f.ret()
    with f.when(is_whole := state.eq(State.IDLE)):
        heap.release(f, f.context[c.READERS])
        _collect(f)
        _count_leaks(f)
    crossing.untie_all(f)
    with f.either(contexts.unpark(f)) as otherwise:
        contexts.give_back(f, is_whole & f.context[s.LIVE].eq(0))
        otherwise()
        contexts.free_context(f)
