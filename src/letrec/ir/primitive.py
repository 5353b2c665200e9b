"""What an operation of the IR is."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import Flag, auto
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from letrec.ir.nodes import Apply
    from letrec.ir.types import Type


class Effect(Flag):
    """What running a node does besides giving a value. Body order is effect order."""

    NONE = 0
    READ = auto()  # the value depends on memory, and on earlier checks having passed
    ALLOCATE = auto()  # the value has a fresh identity, so two such nodes are never one
    WRITE = auto()
    RAISE = auto()

    @property
    def observable(self) -> bool:
        """Whether the node must stay when nothing uses its value."""
        return bool(self & (Effect.WRITE | Effect.RAISE))


class IRError(Exception):
    """IR that breaks a rule of the IR: a fault of whatever built it."""


@dataclass(frozen=True, eq=False, repr=False)
class Primitive:
    """An operation: its type rule, its meaning and its effects.

    `typing(node)` gives the type of a node from its operands and attribute, and raises `IRError`
    if they do not fit. Where they leave the type open (a cast, an allocation), the rule checks and
    returns the type that the node was given.

    `meaning(node, *values)` is what the interpreter runs. Control flow has none.
    """

    name: str
    typing: Callable[[Apply], Type]
    meaning: Callable[..., Any] | None = None
    effect: Effect = Effect.NONE
    terminates: bool = False

    def __repr__(self) -> str:
        return self.name


def require(condition: object, node: Apply, expected: str) -> None:
    """Raise `IRError` unless `condition` holds. For use in type rules."""
    if not condition:
        found = ", ".join(repr(arg.type) for arg in node.args)
        raise IRError(f"{node.op.name}({found}) of type {node.type} needs {expected}")
