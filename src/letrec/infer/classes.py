"""What the compiler knows about Python classes."""

import dataclasses
import sys
from collections.abc import Iterable
from enum import Enum
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from letrec.frontend.ops import Function
from letrec.infer.kinds import Keywords
from letrec.infer.lattice import heaps_in
from letrec.ir.types import (
    EXCEPTION,
    STR,
    VALUE_CLASSES,
    Array,
    Heap,
    Origin,
    Record,
    Scalar,
    Static,
    Tuple,
    Type,
)
from letrec.standins import class_in_python

_HEAP_TYPE = 1 << 9
_FOREIGN = {*sys.stdlib_module_names, "letrec", "numpy", "scipy"}

DTYPES = frozenset(np.dtype(code) for code in "?bBhHiIqQfd")


def is_foreign(module: str | None) -> bool:
    """Whether a module is one whose code is never read, and whose names never change."""
    return (module or "").partition(".")[0] in _FOREIGN


def is_named_tuple(cls: Any) -> bool:
    return isinstance(cls, type) and issubclass(cls, tuple) and hasattr(cls, "_fields")


def is_generated(method: Any) -> bool:
    """Whether `dataclasses` or `namedtuple` wrote this method, so that it has no source."""
    method = getattr(method, "__wrapped__", method)
    return (
        isinstance(method, FunctionType)
        and method.__code__.co_filename == "<string>"
        and method.__name__.startswith("__")
    )


def is_record_class(cls: type) -> bool:
    """Whether instances are nothing but their attributes, and so can be compiled as records."""
    if is_named_tuple(cls) or cls.__module__.startswith("letrec.library"):
        return True
    if issubclass(cls, Enum) or is_foreign(cls.__module__):
        return False
    hooks = [
        vars(base)[name]
        for base in cls.__mro__[:-1]
        for name in ("__getattr__", "__getattribute__", "__setattr__", "__del__")
        if name in vars(base)
    ]
    in_python = all(base.__flags__ & _HEAP_TYPE for base in cls.__mro__[:-1])
    return in_python and all(map(is_generated, hooks))


def declared_fields(cls: type) -> list[str]:
    """The fields that every instance of a dataclass or named tuple has."""
    if is_named_tuple(cls):
        return list(cls._fields)  # type: ignore[attr-defined]
    return (
        [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    )


def attribute_names(value: object) -> list[str]:
    """The fields of an object. Data on its class counts, since another instance may shadow it."""
    cls = type(value)
    names = [*declared_fields(cls), *getattr(value, "__dict__", ())]
    if not is_named_tuple(cls):
        for name, member in (item for base in cls.__mro__[:-1] for item in vars(base).items()):
            is_data = not hasattr(getattr(cls, name, None), "__get__") and not name.startswith("_")
            is_data = is_data and not hasattr(member, "__get__") and not callable(member)
            if is_data or isinstance(member, MemberDescriptorType):
                names.append(name)
    return list(dict.fromkeys(names))


def missing_in_python(types: Iterable[Type]) -> Type | None:
    """Something within these types that Python has no object for, such as a closure."""
    todo = list(types)
    todo += [field for heap in heaps_in(todo) for field in heap.fields.values()]
    while todo:
        for member in todo.pop().members:
            if isinstance(member, Tuple) and (member.kind is tuple or member.kind in VALUE_CLASSES):
                todo += member.items
            elif isinstance(member, Tuple) or member is EXCEPTION or _is_internal(member):
                return member
    return None


def _is_internal(type_: Type) -> bool:
    """Whether this is one of the library's own classes, such as an iterator."""
    return isinstance(type_, Record) and class_of(type_).__module__.startswith("letrec.library")


def why_opaque(value: Any) -> tuple[str, str | None] | None:
    """Why compiled code cannot look into a value that it only knows by identity, and a repair."""
    cls = type(value)
    if isinstance(value, int | float | str) and isinstance(value, Enum):
        return f"`{cls.__name__}` mixes an enum with another type, which is not supported", None
    if value is None or callable(value) or isinstance(value, Enum | ModuleType | np.dtype):
        return None
    if value is Ellipsis or value is NotImplemented:
        return None
    if cls is np.ndarray and value.dtype in DTYPES:
        return "an array that is not aligned is not supported", "pass a copy of it"
    if cls is np.ndarray or isinstance(value, np.generic):
        return f"the dtype {value.dtype} is not supported", "convert it with `astype`"
    hint = "convert it with `np.asarray`" if isinstance(value, np.ndarray) else None
    return f"values of type `{cls.__name__}` are not supported", hint


def class_of(type_: Type) -> type:
    """The Python class of the values of a type that is not a union."""
    return class_in_python(methods_of(type_))


def methods_of(type_: Type) -> type:
    """The class in which compiled code looks up the methods of a type's values."""
    match type_:
        case Scalar(origin=Origin.PYTHON):
            return type(type_.dtype.type(0).item())
        case Scalar():
            return type_.dtype.type
        case Array():
            return np.ndarray
        case Static():
            return type(type_.value)
        case Heap(cls=type() as cls) | Tuple(kind=type() as cls):
            return cls
        case Tuple(kind=Function()):
            return FunctionType
        case Tuple(kind=Keywords()):
            return dict
        case Tuple():
            return type(type_.kind)
    return str if type_ is STR else BaseException if type_ is EXCEPTION else object
