"""One call from Python, from taking a context to giving it back."""

from letrec.host.entry import Mismatch, TapeOverflow
from letrec.native import cpython, libc
from letrec.native.assembly import I1, I64, PTR, UNOPTIMISED, VOID, Code, Value, local
from letrec.native.python.routines import context as c
from letrec.native.python.routines import crossing, gil, signals
from letrec.native.runtime import calls, contexts, heap, large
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
    with f.when(f.context[s.FAILURE].eq(Shortage.MEMORY)):
        _set_error(f, MemoryError, "compiled code could not allocate memory")
    with f.when(f.context[s.FAILURE].eq(Shortage.STACK)):
        _set_error(f, RecursionError, TOO_DEEP)
    with f.when(f.context[s.FAILURE].eq(Shortage.TAPE)):
        _set_error(f, TapeOverflow, "the tape would pass its limit")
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
    with f.when(f.context[c.WRITE_BACK].ne(0)):
        f.context[c.IS_ENDING] = True
        f.call(VOID, f.context[c.WRITE_BACK].text, [f.context, f.value(PTR, 0)])
    f.call(VOID, write.text, [f.context, f.value(PTR, 0)])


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
    with f.when((f.context + s.TRACKED.offset)[s.LENGTH].ne(0)):
        f.call(VOID, f.context[s.COLLECT].text, [f.context])
    with f.when((f.context + c.TIED.offset)[s.LENGTH].ne(0)):
        crossing.untie_unused(f)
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
    answer = f.variable(PTR)
    finished = attempt(f, run_phases.pointer(f), f.spill([args, read, run, write]))
    with f.either(finished) as otherwise:
        answer.value = f.context[c.ANSWER]
        cpython.incref(f, answer.value)
        _release_all(f)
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
    crossing.let_go(f)
    with f.when(f.context[s.ALLOCATOR].eq(Allocator.DEBUG)):
        large.end_quarantine(f)
        with f.when(f.context[s.FAULT].ne(0)):
            cpython.decref(f, answer.value)
            cpython.set_error_text(f, f.module.object(f, SystemError), f.context[s.FAULT])
            answer.value = 0
    contexts.give_back(f, finished & f.context[s.LIVE].eq(0))
    f.ret(answer.value)
