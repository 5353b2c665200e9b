"""Closures of compiled code as Python holds them, once they have been returned to it.

They are plain data: passed back in or called, they are compiled like any other argument.
"""

from collections.abc import Callable
from types import MethodType
from typing import Any, ClassVar

import numpy as np


class Captured:
    """A cell, or the environment of a group of closures."""


class Cell(Captured):
    """A variable that closures share and assign."""


class Closure:
    """A function that compiled code made. Each has a subclass, whose `graph` is its untyped IR."""

    graph: ClassVar[Any]
    call: ClassVar[Callable[..., Any]]
    """The compiled function `(closure, *args, **keywords)` that runs them all."""

    def __init__(self, environment: Captured | None = None) -> None:
        self.environment = environment

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        return Closure.call(self, *args, **keywords)

    def __repr__(self) -> str:
        return f"<compiled closure {type(self).__name__}>"


_ATTRIBUTES: dict[Any, tuple[str, ...]] = {
    range: ("start", "stop", "step"),
    slice: ("start", "stop", "step"),
    **dict.fromkeys((complex, np.complex64, np.complex128), ("real", "imag")),
    MethodType: ("__func__", "__self__"),
}


def class_of_kind(kind: Any) -> Any:
    """What makes the Python object for a kind of `Tuple` from its items, if there is one."""
    return kind if kind is tuple or kind in _ATTRIBUTES else getattr(kind, "python_class", None)


def attributes_of_kind(kind: Any) -> tuple[str, ...]:
    """Where an instance of that class keeps the items, unless it is a tuple."""
    return _ATTRIBUTES.get(kind) or kind.attributes


def kind_of_class(cls: Any) -> Any:
    """The inverse of `class_of_kind`, but for `tuple`."""
    return cls.graph if issubclass(cls, Closure) else cls if cls in _ATTRIBUTES else None
