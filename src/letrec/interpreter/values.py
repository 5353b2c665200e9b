"""The values that users give to the interpreter and get back.

A record crosses as a view and is never copied, so crossing costs the same for a tree of any size,
and a write on either side is seen on the other.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from letrec.dataclass import dataclass
from letrec.host.wrappers import Data
from letrec.ir.nodes import NULL, Apply
from letrec.ir.types import ANY, STR, Array, List, Record, Scalar, Static, Tuple, Type, Union
from letrec.primitives.values import HeapValue, Tagged

_REFERENCE = "ref"
_MOST_SHOWN = 1000


@dataclass(eq=False, repr=False)
class Reference(Data):
    """A mutable cell."""

    value: Any

    def __repr__(self) -> str:
        return _show(self)


def reference_type(held: Type) -> Record:
    """The type of references in IR: a record whose one field is `value`."""
    return Record(_REFERENCE, {"value": held})


class ConstructorValue(Data, ABC):
    """A value of a data type."""

    @property
    @abstractmethod
    def constructor(self) -> Any:
        """What made it: a `Record` of the IR, or a constructor of a Relay module."""

    @property
    @abstractmethod
    def tag(self) -> str:
        """The constructor's name, which no other in its module has."""

    @property
    @abstractmethod
    def fields(self) -> tuple[Any, ...]:
        """What the constructor was given."""

    def __repr__(self) -> str:
        return _show(self)


def construct(record: Record, *fields: Any) -> ConstructorValue:
    """A value of a record type of the IR."""
    if len(fields) != len(record.fields):
        raise TypeError(f"{record} has {len(record.fields)} fields, not {len(fields)}")
    values = map(inward, fields, record.fields.values())
    return _RecordView(HeapValue(record, dict(zip(record.fields, values, strict=True))))


@dataclass(frozen=True, repr=False)
class _RecordView(ConstructorValue):
    held: HeapValue

    @property
    def constructor(self) -> Any:
        return self.held.type

    @property
    def tag(self) -> str:
        return repr(self.held.type)

    @property
    def fields(self) -> tuple[Any, ...]:
        return tuple(map(outward, self.held.contents.values()))


class _ReferenceView(Reference):
    """A reference that the program made."""

    def __init__(self, held: HeapValue) -> None:
        self.held = held

    @property
    def value(self) -> Any:
        return outward(self.held.contents["value"])

    @value.setter
    def value(self, value: Any) -> None:
        self.held.contents["value"] = inward(value, self.held.type.fields["value"])


@dataclass(frozen=True)
class _Borrowed:
    """The contents of a reference that the user made."""

    reference: Reference
    held: Type

    def __getitem__(self, name: str) -> Any:
        return inward(self.reference.value, self.held)

    def __setitem__(self, name: str, value: Any) -> None:
        self.reference.value = outward(value)


def same_object(node: Apply, *pair: Any) -> np.bool_:
    """The meaning of `same_object`, given that a reference is borrowed anew on each crossing."""
    a, b = (
        x.contents.reference if x is not NULL and isinstance(x.contents, _Borrowed) else x
        for x in pair
    )
    return np.bool_(a is b)


def _is_a(value: Any, type_: Type) -> bool:
    match type_:
        case Scalar() if isinstance(value, np.generic | np.ndarray):
            return value.dtype == type_.dtype and value.ndim == 0
        case Scalar():
            return type(value) is type(type_.dtype.type(0).item())
        case Array():
            found = (value.dtype, value.ndim) if isinstance(value, np.ndarray) else None
            return found == (type_.dtype, type_.rank)
        case Tuple():
            return isinstance(value, tuple) and len(value) == len(type_.items)
        case Static():
            return value is type_.value
        case List():
            return isinstance(value, list | tuple)
        case Record() if isinstance(value, _RecordView | _ReferenceView):
            return value.held.type is type_
        case Record():
            return isinstance(value, Reference) and type_.cls == _REFERENCE
    return isinstance(value, str) if type_ is STR else True


def inward(value: Any, type_: Type) -> Any:
    """A user's value in the machine's form. Raises `TypeError` unless it has this type."""
    if type_ is ANY:
        return value.held if isinstance(value, _RecordView | _ReferenceView) else value
    member = next((member for member in type_.members if _is_a(value, member)), None)
    if member is None:
        found = f"{value.dtype} of rank {value.ndim}" if hasattr(value, "dtype") else None
        raise TypeError(f"a value of type {type_} is needed, not {found or type(value).__name__}")
    if isinstance(member, Scalar):
        value = member.dtype.type(value)
    elif isinstance(member, Tuple):
        value = tuple(map(inward, value, member.items))
    elif isinstance(member, List):
        value = HeapValue(member, [inward(item, member.item) for item in value])
    elif isinstance(value, _RecordView | _ReferenceView):
        value = value.held
    elif isinstance(member, Record):
        value = HeapValue(member, _Borrowed(value, member.fields["value"]))
    return Tagged(member.key, value) if isinstance(type_, Union) else value


def outward(value: Any) -> Any:
    """A value of the machine as users see it."""
    if isinstance(value, Tagged):
        return outward(value.value)
    if type(value) is tuple:
        return tuple(map(outward, value))
    if not isinstance(value, HeapValue):
        return value
    if isinstance(value.contents, _Borrowed):
        return value.contents.reference
    if isinstance(value.type, List):
        return list(map(outward, value.contents))
    return _ReferenceView(value) if value.type.cls == _REFERENCE else _RecordView(value)


class _Punctuation(str):
    """Punctuation among the values that wait to be shown."""


def _show(value: Any) -> str:
    """A value as text, cut off after so many parts, which also ends any cycle."""
    pieces: list[str] = []
    todo, budget = [value], _MOST_SHOWN
    while todo:
        value = todo.pop()
        if isinstance(value, _Punctuation):
            pieces.append(value)
            continue
        budget -= 1
        if budget < 0:
            return "".join(pieces) + "..."
        if isinstance(value, ConstructorValue) and not value.fields:
            pieces.append(value.tag)
        elif isinstance(value, ConstructorValue):
            todo += _bracketed(f"{value.tag}(", value.fields, ")")
        elif isinstance(value, Reference):
            todo += _bracketed("ref(", (value.value,), ")")
        elif isinstance(value, tuple):
            todo += _bracketed("(", value, ",)" if len(value) == 1 else ")")
        else:
            pieces.append(str(value) if isinstance(value, np.generic) else repr(value))
    return "".join(pieces)


def _bracketed(opening: str, items: tuple[Any, ...], closing: str) -> list[Any]:
    """What shows `items` between brackets, last first."""
    separated = [part for item in items for part in (_Punctuation(", "), item)][1:]
    return [_Punctuation(closing), *reversed(separated), _Punctuation(opening)]
