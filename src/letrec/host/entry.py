"""What the two ways to run a program agree on."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from letrec.ir.nodes import Graph
    from letrec.ir.types import Heap


@dataclass(frozen=True)
class Entry:
    """A typed function that Python calls.

    `written` holds the fields (`ITEM` for a list) that the user's program may assign. After a
    call, even a failed one, they are copied back into the caller's objects. Unless it
    `takes_snapshots`, a `Snapshot` among the arguments is a mismatch, and costs no code.
    """

    function: Graph
    written: frozenset[tuple[Heap, str]] = frozenset()
    takes_snapshots: bool = False


class Mismatch(Exception):
    """The arguments do not have the entry's types. Nothing has run."""


def require_no_other_attributes(names: Collection[str], value: object) -> None:
    """A copy of the object, such as its gradient, would lack those that its type does not know."""
    if not all(name in names for name in vars(value)):
        raise Mismatch
