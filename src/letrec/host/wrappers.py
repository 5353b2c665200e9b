"""Callables that stand for another function. Compiled code sees through them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from letrec.errors import Position

if TYPE_CHECKING:
    from letrec.ir.nodes import Graph, Node


class Transparent:
    """Means the same as `function`, wherever it is called."""

    function: Any


Axes: TypeAlias = "int | tuple[tuple[Hashable, Axes], ...] | None"
"""The axis of all the arrays in a value, or the key and the axes of each of its parts."""


@dataclass(frozen=True)
class Request:
    """Which derivative is asked for, with JAX's meaning for `argnums` and `has_aux`."""

    argnums: int | tuple[int, ...]
    has_aux: bool
    with_value: bool
    mode: str = "grad"
    """Or else the name of another derivative, of a bridge's `vjp`, "checkpoint" or "vmap"."""
    allow_int: bool = False
    holomorphic: bool = False
    in_axes: Axes = None
    out_axes: Axes = None

    def __post_init__(self) -> None:
        if not self.indices or not all(type(index) is int for index in self.indices):
            raise TypeError(f"argnums must be an int or a tuple of ints, not {self.argnums!r}")

    @property
    def name(self) -> str:
        return "value_and_grad" if self.with_value else self.mode

    @property
    def indices(self) -> tuple[int, ...]:
        return self.argnums if isinstance(self.argnums, tuple) else (self.argnums,)


@dataclass(frozen=True, eq=False)
class Derivative:
    """The derivative of a Python callable."""

    function: Callable[..., Any]
    request: Request


class Lowered(ABC):
    """A function of another front end, which comes with its IR in place of Python source."""

    graph: Graph

    @abstractmethod
    def admit(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> list[Any]:
        """The values of the graph's parameters for a call from Python, checked."""

    @abstractmethod
    def write_call(self, e: Any, args: list[Node], keywords: dict[str, Node]) -> Node:
        """Write the typed IR of a call, as a rule of inference does."""


class Data:
    """The base of those of letrec's own classes that compile as a user's classes do."""


def unwrapped(function: Any) -> Any:
    """The callable under all of letrec's wrappers and derivatives."""
    while isinstance(function, Transparent | Derivative):
        function = function.function
    return function


def position_of(function: Any) -> Position | None:
    code = getattr(function, "__code__", None)
    return Position(code.co_filename, code.co_firstlineno) if code else None


def callback(f: Callable[..., Any], /, *args: Any, result_like: Any = None) -> Any:
    """Call `f(*args)` in CPython, also from compiled code, for what letrec cannot compile.

    From compiled code `f` gets copies of the arguments, and must return a value of the same type as
    `result_like`: the same classes, dtypes and numbers of axes. It has no derivative.
    """
    return f(*args)
