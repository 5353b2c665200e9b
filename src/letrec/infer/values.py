"""Values that exist only for inference."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import field

from letrec.dataclass import dataclass
from letrec.frontend.ops import Function
from letrec.infer.kinds import InlinedGenerator
from letrec.infer.program import Path
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.types import Array, List, Record, Scalar, Static, Type, parts
from letrec.primitives.aggregate import RETAG

_PLAIN = frozenset({Scalar, Array, Record, List})


@dataclass(eq=False)
class Frame:
    """One activation of a function, or of a generator expression inside the activation `outer`."""

    function: Function
    scope: Graph
    path: Path
    outer: Frame | None = None
    values: dict[Node, Node] = field(default_factory=dict)


@dataclass(eq=False)
class Generator(InlinedGenerator):
    """A generator that has not started. Its body is written out where a loop consumes it."""

    function: Function
    scope: Graph
    outer: Frame | None
    args: list[Node]
    loop_depth: int
    origin: Hashable
    """Its name among the `Choices`."""
    consumed: bool = False

    def __repr__(self) -> str:
        return "generator"


def generators_in(type_: Type) -> list[Generator]:
    if type(type_) in _PLAIN:
        return []
    statics = (part.value for part in parts(type_) if isinstance(part, Static))
    return [value for value in statics if isinstance(value, Generator)]


def original(value: Node) -> Node:
    """A value as it was before any narrowing or widening."""
    while isinstance(value, Apply) and value.op is RETAG:
        value = value.args[0]
    return value
