"""What the two ways to run a program agree on."""

from __future__ import annotations

from dataclasses import field
from typing import TYPE_CHECKING

from letrec.dataclass import dataclass
from letrec.host.sharing import Sharing

if TYPE_CHECKING:
    from letrec.ir.nodes import Graph
    from letrec.ir.types import Heap


@dataclass(frozen=True)
class Entry:
    """A typed function that Python calls.

    Unless it `takes_snapshots`, a `Snapshot` among the arguments is a mismatch, and costs no code.
    """

    function: Graph
    sharing: Sharing = field(default_factory=Sharing)
    takes_snapshots: bool = False
    unconsulted: frozenset[tuple[Heap, str]] = frozenset()
    """The fields of the caller's objects on whose types the function does not depend."""


class Mismatch(Exception):
    """The arguments do not have the entry's types. Nothing has run."""


class TapeOverflow(Mismatch):
    """This code keeps its whole tape, which is too much. What has run had no effects."""


class Overdue(Exception):
    """Quick code has given way to optimised code. What has run had no effects."""
