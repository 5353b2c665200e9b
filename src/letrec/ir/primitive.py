"""What an operation of the IR is."""

from __future__ import annotations

from collections.abc import Callable
from enum import Flag, IntFlag, auto
from functools import cache, cached_property
from types import EllipsisType
from typing import TYPE_CHECKING, Any, TypeVar, cast

from letrec.dataclass import dataclass

if TYPE_CHECKING:
    from letrec.ir.nodes import Apply, Node
    from letrec.ir.types import Type

T = TypeVar("T", bound="Type")


class Effect(Flag):
    """What running a node does besides giving a value. Body order is effect order."""

    NONE = 0
    READ = auto()  # the value depends on memory, and on earlier checks having passed
    ALLOCATE = auto()  # the value has a fresh identity, so two such nodes are never one
    WRITE = auto()
    RAISE = auto()

    @cached_property
    def observable(self) -> bool:
        """Whether the node must stay when nothing uses its value."""
        return bool(self & (Effect.WRITE | Effect.RAISE))


class Role(IntFlag):
    """What a primitive does with one of its operands."""

    VALUE = auto()  # it computes with a number, or asks for a tag, an identity or an extent
    INDEX = auto()
    EXTENT = auto()
    LAYOUT = auto()  # it asks where and how an array lies in memory
    READ = auto()  # the elements or fields
    WRITTEN = auto()
    ADDED_TO = auto()  # with the two above: the order of such writes matters only to rounding
    VIEWED = auto()  # the node's value shows the operand or a part of it, and lives as long
    KEPT = auto()  # it is stored or passed on, and may outlive the node


ACCUMULATED = Role.READ | Role.WRITTEN | Role.ADDED_TO


class Roles:
    """A role for each operand, in order. `...` lets the role before it stand for any number."""

    def __init__(self, *pattern: Role | EllipsisType) -> None:
        self.pattern = pattern
        self._all = sum({bit for role in pattern if role is not ... for bit in role})

    def include(self, role: Role) -> bool:
        """Whether an operand of some node may have this role, or one of these."""
        return self._all & int(role) != 0

    def of(self, node: Apply) -> tuple[Role, ...]:
        return _spread(self.pattern, len(node.args))


@cache
def _spread(pattern: tuple[Any, ...], count: int) -> tuple[Role, ...]:
    if ... not in pattern:
        return pattern
    at = pattern.index(...)
    return pattern[: at - 1] + pattern[at - 1 : at] * (count + 2 - len(pattern)) + pattern[at + 1 :]


class IRError(Exception):
    """IR that breaks a rule of the IR: a fault of whatever built it."""


@dataclass(frozen=True, eq=False, repr=False)
class Primitive:
    """An operation: its type rule, its meaning, its effects and what it does with its operands.

    `typing(node)` gives the type of a node from its operands and attribute, and raises `IRError`
    if they do not fit. Where they leave the type open (a cast, an allocation), the rule checks and
    returns the type that the node was given.

    `meaning(node, *values)` is what the interpreter runs. Control flow has none.

    Passes go by `roles`, and assume the worst that the effects allow of a primitive without them.

    One that gives arrays has the rule `extent(node, value, axis)`, which says what an extent of its
    value equals: an integer, or an axis of another array.
    """

    name: str
    typing: Callable[[Apply], Type]
    meaning: Callable[..., Any] | None = None
    effect: Effect = Effect.NONE
    terminates: bool = False
    roles: Roles | None = None
    extent: Callable[[Apply, Node, int], Node | tuple[Node, int]] | None = None
    is_arithmetic = False
    """Whether all its operands are numbers."""

    def has(self, role: Role) -> bool:
        """Whether an operand may have this role, or one of these."""
        return self.roles is not None and self.roles.include(role)

    def __repr__(self) -> str:
        return self.name


def require(condition: object, node: Apply, expected: str) -> None:
    """Raise `IRError` unless `condition` holds. For use in type rules."""
    if not condition:
        found = ", ".join(repr(arg.type) for arg in node.args)
        raise IRError(f"{node.op.name}({found}) of type {node.type} needs {expected}")


def required(type_: Type, cls: type[T], node: Apply, expected: str) -> T:
    """`require` that a type is of this class, and give it as one."""
    require(isinstance(type_, cls), node, expected)
    return cast(T, type_)
