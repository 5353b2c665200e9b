"""How the interpreter holds values.

Scalars are NumPy scalars, arrays are NumPy arrays, tuples are tuples, a string is a `str` and a
static value is the object itself. The classes here cover the other types.
"""

from collections.abc import Hashable
from typing import Any

from letrec.dataclass import dataclass
from letrec.ir.nodes import NULL
from letrec.ir.types import Heap, Scalar, Static, Type


@dataclass(frozen=True, slots=True)
class Tagged:
    """A value of a union: the key of the member that it is, and that member's value."""

    key: Hashable
    value: Any


@dataclass(eq=False, slots=True)
class HeapValue:
    """A record (`contents` is a dict) or a list."""

    type: Heap
    contents: Any


def empty(type_: Type) -> Any:
    """What `NULL` reads as at this type."""
    if isinstance(type_, Scalar):
        return type_.dtype.type(0)
    return type_.value if isinstance(type_, Static) else NULL
