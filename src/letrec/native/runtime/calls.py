"""What running code asks of the runtime: its stack, and now and then a poll.

The program runs on the context's own stack, and goes back to the thread's for anything that touches
the host, which may check where its stack pointer is.
"""

import platform

from letrec.native import libc
from letrec.native.assembly import I64, PTR, VOID, Code, Field, Operand, Value
from letrec.native.runtime import atomics, stacks
from letrec.native.runtime import structures as s
from letrec.native.runtime.failure import out_of_stack
from letrec.native.runtime.structures import shared

_FUEL = 1 << 15


def _stack_pointer(f: Code) -> Value:
    register = "rsp" if platform.machine() == "x86_64" else "sp"
    address = f.emit(I64, f'call i64 @llvm.read_register(metadata !{{!"{register}"}})')
    return address.convert("inttoptr", PTR)


def _is_below(f: Code, limit: Field) -> Value:
    return _stack_pointer(f).compare("ult", f.context[limit])


def _on_stack(f: Code, function: Value, argument: Value, top: Value, save: Value) -> None:
    f.call(VOID, "@letrec.on_stack", [f.context, function, argument, top, save])


@shared(VOID, PTR)
def on_own_stack(f: Code, routine: Value) -> None:
    f.context[s.FUEL] = _FUEL
    f.context[s.STACK_LIMIT] = f.context[s.WARM_FLOOR]
    _on_stack(f, routine, routine, f.context[s.STACK_TOP], f.context + s.THREAD_STACK.offset)


@shared(VOID, PTR, PTR, attributes="noinline")
def on_thread_stack(f: Code, routine: Value, argument: Value) -> None:
    _on_stack(f, routine, argument, f.context[s.THREAD_STACK], f.reserve(PTR))


# It writes only the context, so that a loop that polls still keeps its loads in registers.
@shared(
    VOID,
    attributes="cold noinline memory(read, argmem: readwrite, inaccessiblemem: readwrite)",
    is_detour=True,
)
def poll(f: Code) -> None:
    """Grows the stack, and lets the host in. A short call never gets here."""
    f.context[s.FUEL] = _FUEL
    f.context[s.POLLS] += 1
    with f.when(_is_below(f, s.STACK_LIMIT)):
        stacks.deepen(f, _stack_pointer(f))
    f.call(VOID, f.context[s.HOST_POLL].text, [f.context])


@shared(VOID, PTR, PTR, attributes="cold noinline")
def ask_host(f: Code, routine: Value, argument: Value) -> None:
    """Runs a routine that needs the host. An aide waits until the caller's thread has."""
    with f.when(~f.context[s.IS_AIDE]):
        f.call(VOID, routine.text, [f.context, argument])
        f.ret()
    f.context[s.ERRAND_ARGUMENT] = argument
    atomics.write(errand := f.context + s.ERRAND.offset, routine.convert("ptrtoint", I64))
    with f.loop() as done:
        f.leave_if(atomics.read(errand).eq(0), done)
        f.call(VOID, f.context[s.HOST_POLL].text, [f.context])
        libc.usleep(f, 100)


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
