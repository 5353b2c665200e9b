"""What a call shares with the Python code that runs meanwhile: threads, callbacks, signal handlers.

A call works on copies of the caller's objects, and keeps them coherent as a processor does its
cache. Its time is divided into *epochs* by *turns*, at which it writes back what it has changed and
lets others run. In the next epoch it reads each field or item again, when it first uses it. So a
turn costs no more than the work before and after it, however large the arguments are.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Mapping
from dataclasses import field
from enum import IntEnum
from typing import TYPE_CHECKING

from letrec.dataclass import dataclass
from letrec.host.standins import stand_in_for

if TYPE_CHECKING:
    from letrec.host.bindings import Binding
    from letrec.ir.types import Heap

WRITING, QUEUEING = threading.RLock(), threading.RLock()
"""A call holds the first from using an object that it may write until its next turn.

The GIL alone would not do, since conversions run Python code. A call waits for the first with the
second in hand, so that one which has just had its turn cannot overtake it.
"""

for _lock in (WRITING, QUEUEING):
    os.register_at_fork(after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]

SLICE_NS, READERS_SLICE_NS, SIGNAL_DELAY_NS = 10_000_000, 50_000_000, 100_000_000
"""The least time between turns with and without `WRITING`, and the most that a signal waits."""
SHRUNK = "other code has shortened a list while compiled code was working on it"


class Pinning(IntEnum):
    """What becomes of a change to a value that a derivative in progress has read."""

    NONE = 0
    KEEP = 1
    """After other threads have run, the derivative goes on with the value that it has."""
    FORBID = 2
    """After a callback, a change is an error."""


@dataclass(frozen=True)
class Turn:
    """The attribute of a loop, a `turn` or a call out to Python, where an epoch may end.

    If it `catches`, a handler of the program waits for any exception from a signal handler. If it
    `waits`, the program asks there whether other code has told it to stop.
    """

    pinning: Pinning = Pinning.NONE
    catches: bool = False
    waits: bool = False
    is_final: bool = False
    """Whether it has just been told, and must now see all that was written before that."""

    def __repr__(self) -> str:
        return "turn"


@dataclass(frozen=True)
class Sharing:
    """How a program takes part. The fields that it reads again are each type's `volatile` ones."""

    written: frozenset[tuple[Heap, str]] = frozenset()
    """The fields, and `ITEM` of lists, that it may assign in objects which Python can see."""
    takes_turns: bool = False
    mutated: frozenset[Heap] = frozenset()
    """The types of all that it may assign to, such as the index that a search of a dict builds."""
    defers_signals: bool = False
    """Whether an exception from a signal handler waits until the program asks for it."""
    bindings: Mapping[str, Binding] = field(default_factory=dict)
    """What the fields of the first parameter stand for."""
    pinned: frozenset[tuple[Heap, str]] = frozenset()
    """The volatile fields that a derivative reads and relies on."""
    keyed: frozenset[Heap] = frozenset()
    """The dicts with fixed keys of which it has assumed that there are no others."""
    beside_dicts: frozenset[Heap] = frozenset()
    """The objects whose `__dict__` could come in as a dict too, and so miss or hide a write."""
    lazy: frozenset[Heap] = frozenset()
    """The dicts and sets that are converted on demand, by a program that takes no turns."""


def describe(heap: Heap, name: str, sharing: Sharing, outside: object) -> str:
    """A field in the user's words. `outside` is the type of the program's first parameter."""
    if heap is outside and name in sharing.bindings:
        return f"`{name.partition('#')[0]}`"
    if heap.cls is list:
        return "an item of a list"
    if stand_in_for(heap.cls):
        return f"the contents of a `{heap}`"
    return f"`{name}` of a `{'dict' if heap.cls is dict else heap}`"


def retyped(what: str, heap: Heap, name: str) -> str:
    """The message for a value of a type that was not compiled for."""
    held = heap.fields[name]
    known = f" (it has `{held}` there)" if held.members and not stand_in_for(heap.cls) else ""
    return (
        f"other code has changed {what} to a type that the running call cannot hold{known}; "
        "give it a value of that type before the call, such as `False` for a flag"
    )


def rekeyed(heap: Heap) -> str:
    return (
        f"other code has changed the keys of a `{heap}`, which the running call was compiled for; "
        "give it all its keys before the call"
    )


def overwritten(what: str) -> str:
    """The message for a change that is forbidden."""
    return (
        f"cannot differentiate: a callback writes to {what}, which the function reads; "
        "let it return the new values"
    )
