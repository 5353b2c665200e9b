"""The depth of calls that have become jumps, which still counts against the stack limit."""

from typing import Any

from letrec.ir.nodes import Apply
from letrec.ir.primitive import Effect, Primitive, Role, Roles
from letrec.ir.types import NONE
from letrec.settings import TOO_DEEP, stack_limit

_BYTES_PER_CALL = 512


def most_calls() -> int:
    """How many calls the interpreter lets wait for their results."""
    return stack_limit() // _BYTES_PER_CALL


def _run_deepen(node: Apply, frames: Any) -> None:
    if frames > most_calls():
        raise RecursionError(TOO_DEEP)


DEEPEN = Primitive("deepen", lambda node: NONE, _run_deepen, Effect.RAISE, roles=Roles(Role.VALUE))
"""`deepen(frames)` raises `RecursionError` unless the stack has room for so many more calls."""
SURFACE = Primitive(
    "surface", lambda node: NONE, lambda node, frames: None, Effect.RAISE, roles=Roles(Role.VALUE)
)
"""`surface(frames)` stands for their returns, and like them gives Ctrl-C a chance."""
