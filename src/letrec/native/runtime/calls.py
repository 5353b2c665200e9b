"""One call from Python: its context, its stack, its phases and its polling.

Contexts wait in a pool that is only touched with the GIL held. The program runs on the context's
own stack, and goes back to the thread's for anything that touches Python, which may check where
its stack pointer is.
"""

import mmap
import platform
import sys
import time

from letrec.entry import Mismatch
from letrec.native import cpython
from letrec.native.assembly import I1, I64, PTR, VOID, Code, Field, Operand, Value, local
from letrec.native.runtime import heap
from letrec.native.runtime import structures as s
from letrec.native.runtime.crossing import drop_held, write_back
from letrec.native.runtime.failure import out_of_stack, propagate_if
from letrec.native.runtime.structures import shared

GLOBALS = "@letrec.pool = internal global ptr null\n@letrec.leaked = global i64 0"

_STACK_SIZE = 1 << 30
_SMALLEST_STACK = 8 << 20
_STACK_MARGIN = 2 << 20
"""Room below the limit for functions that do not check it, BLAS among them."""
_WARM_STACK = 4 << 20
_NO_RESERVE = 0x4000 if sys.platform == "linux" else 0
_FUEL = 1 << 15
_SIGNAL_INTERVAL_NS = 50_000_000


def _stack_pointer(f: Code) -> Value:
    register = "rsp" if platform.machine() == "x86_64" else "sp"
    address = f.emit(I64, f'call i64 @llvm.read_register(metadata !{{!"{register}"}})')
    return address.convert("inttoptr", PTR)


def check_stack(f: Code) -> None:
    with f.when(_stack_pointer(f).compare("ult", f.context[s.STACK_LIMIT])):
        out_of_stack(f)


def _on_stack(f: Code, function: Value, argument: Value, top: Value, save: Value) -> None:
    f.call(VOID, "@letrec.on_stack", [f.context, function, argument, top, save])


def take_gil(f: Code) -> None:
    with f.when(f.context[s.THREAD_STATE].ne(0)):
        cpython.acquire_gil(f, f.context[s.THREAD_STATE])
        f.context[s.THREAD_STATE] = 0
    # The Python code that runs next may want to draw from the generators that the call has locked.
    with f.when(f.context[s.UNLOCK].ne(0)):
        f.call(VOID, f.context[s.UNLOCK].text, [f.context])


@local(VOID, PTR)
def visit_python(f: Code, function: Value) -> None:
    take_gil(f)
    propagate_if(f, cpython.check_signals(f).ne(0))
    with f.when(function.ne(0)):
        result = cpython.call_object(f, function, 0)
        propagate_if(f, result.eq(0))
        cpython.decref(f, result)
    f.context[s.THREAD_STATE] = cpython.release_gil(f)


@shared(VOID, PTR, PTR, attributes="noinline")
def on_thread_stack(f: Code, routine: Value, argument: Value) -> None:
    _on_stack(f, routine, argument, f.context[s.THREAD_STACK] + -256, f.reserve(PTR))


@shared(VOID, PTR, attributes="cold noinline")
def call_python(f: Code, function: Value) -> None:
    """Runs signal handlers, then `function()` unless it is null, and goes on without the GIL."""
    on_thread_stack(f, visit_python.pointer(f), function)


# It writes only the context, so that a loop that polls still keeps its loads in registers.
@shared(
    VOID, attributes="cold noinline memory(read, argmem: readwrite, inaccessiblemem: readwrite)"
)
def poll(f: Code) -> None:
    """Lets Ctrl-C and other threads in. A short call never gets here, and keeps the GIL."""
    f.context[s.FUEL] = _FUEL
    f.context[s.WENT_DEEP] |= f.context[s.STACK_TOP] - _stack_pointer(f) > _WARM_STACK
    clock = f.reserve("[2 x i64]")
    cpython.clock_gettime(f, time.CLOCK_MONOTONIC, clock)
    now = clock[s.INTEGER] * 1_000_000_000 + clock[Field(8, I64)]
    # Taking the GIL from a busy thread means a wait, so it is done by the clock.
    with f.when(now >= f.context[s.NEXT_SIGNAL_CHECK]):
        f.context[s.NEXT_SIGNAL_CHECK] = now + _SIGNAL_INTERVAL_NS
        call_python(f, 0)


def spend(f: Code, work: Operand = 1) -> None:
    """Count work, a unit being a few nanoseconds, and poll when enough has been done."""
    f.context[s.FUEL] = fuel = f.context[s.FUEL] - work
    with f.when(fuel < 0):
        poll(f)


def _take_context(f: Code) -> Value:
    """A context from the pool or a new one. If there is no memory for one, returns to Python."""
    pool, found = Value(f, PTR, "@letrec.pool"), f.label([PTR])
    context = pool[s.POINTER]
    with f.when(context.ne(0)):
        pool[s.POINTER] = context[s.NEXT_CONTEXT]
        f.jump(found, [context])
    context, size = cpython.calloc(f, 1, s.CONTEXT_SIZE), f.variable(I64, _STACK_SIZE)
    with f.loop() as failed:
        f.leave_if(context.eq(0) | (size.value < _SMALLEST_STACK), failed)
        access = mmap.PROT_READ | mmap.PROT_WRITE
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE
        stack = cpython.mmap(f, 0, size.value, access, flags, -1, 0)
        with f.when(stack.convert("ptrtoint", I64).ne(-1)):
            context[s.STACK_BOTTOM] = stack
            context[s.STACK_TOP] = stack + size.value
            f.jump(found, [context])
        size.value >>= 1
    cpython.free(f, context)
    _set_error(f, MemoryError, "compiled code could not allocate its stack")
    f.ret(f.value(PTR, 0))
    return f.place(found)[0]


def _return_context(f: Code) -> None:
    with f.when(f.context[s.WENT_DEEP]):
        bottom = f.context[s.STACK_BOTTOM]
        cold = f.context[s.STACK_TOP] - bottom - _WARM_STACK
        cpython.madvise(f, bottom, cold, mmap.MADV_DONTNEED)
    heap.reset(f)
    pool = Value(f, PTR, "@letrec.pool")
    f.context[s.NEXT_CONTEXT] = pool[s.POINTER]
    pool[s.POINTER] = f.context


def _set_error(f: Code, cls: type[Exception], text: str) -> None:
    cpython.set_error_text(f, f.module.object(f, cls), f.module.string(f, text))


@local(I1, PTR, PTR, PTR, attributes="noinline")
def attempt(f: Code, phase: Value, argument: Value, explain: Value) -> None:
    """Runs a phase, and tells whether it finished. If it did not, Python's error is set."""
    with f.when(cpython.setjmp(f, f.context + s.JUMP_BUFFER.offset).eq(0)):
        f.call(VOID, phase.text, [f.context, argument])
        take_gil(f)
        f.ret(f.value(I1, True))
    take_gil(f)
    with f.when(f.context[s.ERROR_CLASS].ne(0)):
        cpython.set_error_text(f, f.context[s.ERROR_CLASS], f.context[s.ERROR_TEXT])
    with f.when(f.context[s.EXCEPTION].ne(0)), f.block() as done:
        site = f.context[s.EXCEPTION] + s.SITE.offset
        address = cpython.new_int(f, site.convert("ptrtoint", I64))
        f.leave_if(address.eq(0), done)
        error = cpython.call_with_one(f, explain, address)
        cpython.decref(f, address)
        f.leave_if(error.eq(0), done)
        cpython.set_error(f, error[cpython.CLASS], error)
        cpython.decref(f, error)
    f.context[s.ERROR_CLASS] = f.context[s.EXCEPTION] = 0
    f.ret(f.value(I1, False))


@local(VOID, PTR)
def run_on_own_stack(f: Code, run: Value) -> None:
    f.context[s.FUEL] = _FUEL
    f.context[s.STACK_LIMIT] = f.context[s.STACK_BOTTOM] + _STACK_MARGIN
    _on_stack(f, run, run, f.context[s.STACK_TOP], f.context + s.THREAD_STACK.offset)


def _attempt_write_back(f: Code, explain: Value) -> Value:
    """The error of a failed call waits meanwhile, and gives way to one from writing back."""
    done = f.variable(I1, True)
    with f.when((f.context + s.WRITTEN.offset)[s.LENGTH].ne(0)):
        slots = [f.reserve(PTR) for _ in range(3)]
        cpython.fetch_error(f, *slots)
        error = [slot[s.POINTER] for slot in slots]
        done.value = attempt(f, write_back.pointer(f), 0, explain)
        with f.either(done.value) as otherwise:
            cpython.restore_error(f, *error)
            otherwise()
            for part in error:
                cpython.decref(f, part)
    return done.value


@shared(PTR, PTR, PTR, I1, PTR, PTR, PTR, context=False)
def enter(
    f: Code, explain: Value, args: Value, all_there: Value, read: Value, run: Value, write: Value
) -> None:
    """A whole call. `explain(address)` makes the Python exception for a native one.

    `read` turns `args` into `ARGUMENTS`, `run` those into `RESULT`, and `write` that into `ANSWER`.
    """
    with f.when(~all_there):
        _set_error(f, Mismatch, "wrong number of arguments")
        f.ret(f.value(PTR, 0))
    f.context = _take_context(f)
    answer = f.variable(PTR)
    with f.block() as failed:
        f.leave_if(~attempt(f, read, args, explain), failed)
        ran = attempt(f, run_on_own_stack.pointer(f), run, explain)
        f.leave_if(~(_attempt_write_back(f, explain) & ran), failed)
        f.leave_if(~attempt(f, write, 0, explain), failed)
        answer.value = f.context[s.ANSWER]
        cpython.incref(f, answer.value)
        heap.release(f, f.context[s.ARGUMENTS])
        heap.release(f, f.context[s.RESULT])
        # Without cycles, whatever is left shows a wrong count, and must not be hidden.
        with f.when(~f.context[s.MAY_CYCLE]):
            Value(f, PTR, "@letrec.leaked")[s.INTEGER] += f.context[s.LIVE]
    drop_held(f)
    _return_context(f)
    f.ret(answer.value)
