"""Values that exist only for inference."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import field
from typing import NoReturn, Protocol

from letrec.dataclass import dataclass
from letrec.errors import CompileError
from letrec.frontend.ops import Function
from letrec.infer.inputs import Revised
from letrec.infer.kinds import InlinedGenerator
from letrec.infer.program import Choices, Path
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


class Revisable(Protocol):
    """What a new start needs of the `Program`."""

    choices: Choices

    def refuse(self, error: CompileError) -> NoReturn: ...


def make_resumable(program: Revisable, *generators: Generator) -> NoReturn:
    """Start again with these as state machines."""
    origins, choices = {generator.origin for generator in generators}, program.choices
    if origins <= choices.resumable:
        message = "this use of a generator is not supported"
        program.refuse(CompileError(message, hint="make it a list"))
    choices.resumable |= origins
    raise Revised


def original(value: Node) -> Node:
    """A value as it was before any narrowing or widening."""
    while isinstance(value, Apply) and value.op is RETAG:
        value = value.args[0]
    return value
