"""The places where CPython would run signal handlers and switch threads: the user's own loops.

The library's loops are not among them. What it does to a list or dict is one step, as in C.
"""

from letrec.host.failures import Failure, with_arguments
from letrec.infer.kinds import Thrown
from letrec.infer.memory import Memory
from letrec.infer.program import within_derivative
from letrec.ir.control import LOOP
from letrec.ir.types import EXCEPTION
from letrec.primitives.failure import NEW_EXCEPTION
from letrec.primitives.sharing import IS_INTERRUPTED, TAKE_INTERRUPT


def begin_trip(e: Memory) -> None:
    """Take note that the innermost loop runs the user's code."""
    owner = e.builder.graph.owner
    while owner and owner.op is not LOOP:
        owner = owner.graph.owner if owner.graph else None
    if owner and owner not in e.program.users_loops:
        e.program.users_loops[owner] = e.handler is not None
        allow_interrupt(e)


def await_interrupts(e: Memory) -> None:
    """Take note of a handler that is meant for more than the failures of operations."""
    e.program.called.add(IS_INTERRUPTED)
    e.specialization.awaits_interrupts = True


def is_interruptible(e: Memory) -> bool:
    """A derivative is kept free of the tests, unless the handler is within it too."""
    if not (e.handler and e.is_among(e.program.called, IS_INTERRUPTED)):
        return False
    own = e.specialization
    return not own.order or any(s.awaits_interrupts for s in within_derivative(own.body, own))


def allow_interrupt(e: Memory) -> None:
    """Raise here what a signal handler has raised, for the program's own handlers to see."""

    def take() -> None:
        failure = Failure(Exception, with_arguments)
        exception = e.emit(NEW_EXCEPTION, e.emit(TAKE_INTERRUPT), attr=failure, type=EXCEPTION)
        e.throw(e.pack([exception], Thrown(BaseException, 0, exact=False)))

    if is_interruptible(e):
        e.branch(e.emit(IS_INTERRUPTED), take)
