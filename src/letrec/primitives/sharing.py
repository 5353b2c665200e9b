"""What a program asks of the Python code that runs during its call."""

import numpy as np

from letrec.ir.primitive import Effect, Primitive, Role, Roles
from letrec.ir.types import BOOL, NONE, OBJECT

VISIT = Primitive(
    "visit",
    lambda node: NONE,
    lambda node, *operands: None,
    Effect.RAISE,
    roles=Roles(Role.VALUE, ...),
)
"""`visit(record)` or `visit(list, index)` reads again what others may have changed.

It stands for a read whose type alone has decided something, and raises if that no longer holds.
"""

TURN = Primitive(
    "turn", lambda node: NONE, lambda node, *_: None, Effect.WRITE, roles=Roles(Role.VALUE, ...)
)
"""`turn[turn]()` may end the epoch. A loop has no such node, but the `Turn` as its attribute.

`turn[turn](generator)` comes before a draw, and ends it if another thread has its lock.
"""

PAUSE_TURNS = Primitive(
    "turn.pause", lambda node: NONE, lambda node: None, Effect.READ | Effect.WRITE
)
"""`turn.pause[1]()` and `turn.pause[-1]()` enclose a replay, which has rewound shared objects."""

IS_REMOTE = Primitive(
    "table.remote",
    lambda node: BOOL,
    lambda node, table: np.False_,
    Effect.READ | Effect.WRITE,
    roles=Roles(Role.VALUE),
)
"""Whether to search Python's own dict or set once more, rather than convert it."""

_SIGNALLED = Effect.READ | Effect.WRITE
IS_INTERRUPTED = Primitive(
    "interrupt.pending", lambda node: BOOL, lambda node: np.False_, _SIGNALLED, roles=Roles()
)
"""Whether a signal handler has raised an exception that is still to be taken."""
TAKE_INTERRUPT = Primitive(
    "interrupt.take", lambda node: OBJECT, lambda node: None, _SIGNALLED, roles=Roles()
)
