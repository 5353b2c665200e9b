"""Dataclasses and named tuples as dicts and tuples."""

import copy
import dataclasses
import sys
from typing import Any

from letrec.frontend.ops import SET_ATTRIBUTES, Intrinsic
from letrec.host.reflection import is_foreign
from letrec.library.python.sequences import each
from letrec.library.registry import compile_time, implements

field_names = Intrinsic("field_names")
"""`(value)`: those of a dataclass or named tuple."""


def from_items(cls: Any, iterable: Any) -> Any:
    return cls(*iterable)


def entries_of(value: Any) -> Any:
    return {name: getattr(value, name) for name in field_names(value)}


def _converted(value: Any, as_dicts: bool) -> Any:
    if dataclasses.is_dataclass(value):
        if as_dicts:
            return {name: _converted(getattr(value, name), True) for name in field_names(value)}
        return each(_converted_field, field_names(value), value)
    if type(value) is list:
        return [_converted(item, as_dicts) for item in value]
    if isinstance(value, tuple):
        items = each(_converted, value, as_dicts)
        return tuple(items) if type(value) is tuple else type(value)(*items)
    if type(value) is dict:
        return {key: _converted(item, as_dicts) for key, item in value.items()}
    return copy.deepcopy(value)


def _converted_field(name: str, value: Any) -> Any:
    return _converted(getattr(value, name), False)


@implements(dataclasses.asdict, as_dicts=True)
@implements(dataclasses.astuple, as_dicts=False)
def asdict(as_dicts: bool, obj: Any) -> Any:
    if isinstance(obj, type) or not dataclasses.is_dataclass(obj):
        raise TypeError("an instance of a dataclass is needed here")
    return _converted(obj, as_dicts)


@compile_time
def _is_generated(method: Any) -> bool:
    return hasattr(method, "__globals__") and is_foreign(method.__globals__["__name__"])


def replaced(obj: Any, /, **changes: Any) -> Any:
    if not hasattr(type(obj), "__replace__"):
        raise TypeError("replace() does not support objects of this class")
    if _is_generated(type(obj).__replace__):
        return dataclasses.replace(obj, **changes)
    return obj.__replace__(**changes)


if sys.version_info >= (3, 13):
    implements(copy.replace)(replaced)


@implements(SET_ATTRIBUTES)
def set_attributes(owner: Any, source: Any = (), /, **named: Any) -> None:
    for entries in (source, named):
        for name, value in entries.items() if isinstance(entries, dict) else entries:
            object.__setattr__(owner, name, value)


class Unique:
    """An object with nothing but its identity."""

    __slots__ = ()


@implements(object)
def new_object() -> Any:
    return Unique()
