"""How the types of the IR look from Python."""

import threading
from collections.abc import Iterable
from enum import Enum
from functools import partial
from types import FunctionType, GeneratorType, ModuleType
from typing import Any

import numpy as np

from letrec.frontend.ops import Function
from letrec.host.closures import Partial, PythonFunction, PythonPartial, class_of_kind
from letrec.host.reflection import ARRAYS, is_table
from letrec.host.standins import class_in_python
from letrec.host.wrappers import Data, Request
from letrec.infer.kinds import Column, InlinedGenerator, Keywords, Thrown
from letrec.infer.lattice import with_fields
from letrec.ir.types import (
    STR,
    Array,
    Handle,
    Heap,
    Origin,
    Record,
    Scalar,
    Static,
    Tuple,
    Type,
)

DTYPES = frozenset(np.dtype(code) for code in "?bBhHiIqQefdFD")
_INDEX_TRICKS = (np.r_, np.c_, np.mgrid, np.ogrid, np.s_, np.index_exp)


def missing_in_python(types: Iterable[Type]) -> Type | None:
    """Something within these types that Python has no object for, such as an iterator."""
    todo = with_fields(types)
    while todo:
        for member in todo.pop().members:
            if isinstance(member, Tuple) and class_of_kind(member.kind):
                todo += member.items
            elif isinstance(member, Tuple) or is_internal(member):
                return member
    return None


def is_internal(type_: Type) -> bool:
    """Whether this is one of the library's own classes, such as an iterator."""
    is_ours = isinstance(type_, Record) and class_of(type_).__module__.startswith("letrec.library")
    return is_ours and not issubclass(class_of(type_), Data)


_LOCKS = (type(threading.Lock()), type(threading.RLock()))


def why_opaque(value: Any) -> tuple[str, str | None] | None:
    """Why compiled code cannot look into a value that it only knows by identity, and a repair."""
    cls = type(value)
    if value is None or callable(value) or isinstance(value, Enum | ModuleType | np.dtype):
        return None
    if value is Ellipsis or value is NotImplemented or isinstance(value, InlinedGenerator):
        return None
    if any(value is trick for trick in _INDEX_TRICKS):
        return None
    if cls in ARRAYS and not value.dtype.isnative:
        hint = "convert it with `x.astype(x.dtype.newbyteorder())`"
        return f"a byte-swapped array, of dtype {value.dtype}, is not supported", hint
    if cls in ARRAYS or isinstance(value, np.generic):
        return f"the dtype {value.dtype} is not supported", "convert it with `astype`"
    repair = "convert it with `np.asarray`" if isinstance(value, np.ndarray) else None
    repair = "convert it with `.to_numpy()`" if is_table(cls) else repair
    if isinstance(value, _LOCKS):
        repair = "take the lock around the call, or in a function that `callback` calls"
    return f"values of type `{cls.__name__}` are not supported", repair


def class_of(type_: Type) -> type:
    """The Python class of the values of a type that is not a union."""
    cls = methods_of(type_)
    if issubclass(cls, InlinedGenerator):
        return GeneratorType
    return FunctionType if cls is Request else class_in_python(cls)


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
        case Handle(cls=cls) | Heap(cls=type() as cls) | Tuple(kind=type() as cls):
            return cls
        case Tuple(kind=Function() | PythonFunction()):
            return FunctionType
        case Tuple(kind=Partial() | PythonPartial()):
            return partial
        case Tuple(kind=Thrown(cls=cls) | Column(cls=cls)):
            return cls
        case Tuple(kind=Keywords()):
            return dict
        case Tuple(kind=str()):
            return object
        case Tuple():
            return type(type_.kind)
    return str if type_ is STR else object
