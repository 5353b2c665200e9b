"""Which Python classes are plain data, and what fields their instances have."""

import dataclasses
import sys
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Iterator
from enum import Enum
from functools import cached_property
from types import BuiltinFunctionType, FunctionType, MemberDescriptorType, SimpleNamespace
from typing import Any

from letrec.host.closures import Captured
from letrec.host.wrappers import Data

POOL = "_letrec_pool"
"""The attribute in which a function holds its compiled code."""
DICTS = (dict, defaultdict, Counter, OrderedDict)

_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9
_RICH_ERRORS = (OSError, StopIteration, SyntaxError, UnicodeError, ImportError, BaseExceptionGroup)
_FOREIGN = {*sys.stdlib_module_names, "letrec", "numpy", "scipy"}


def is_foreign(module: str | None) -> bool:
    """Whether a module is one whose code is never read, and whose names never change."""
    return (module or "").partition(".")[0] in _FOREIGN


def is_named_tuple(cls: Any) -> bool:
    return isinstance(cls, type) and issubclass(cls, tuple) and hasattr(cls, "_fields")


def is_generated(method: Any) -> bool:
    """Whether `dataclasses` or `namedtuple` wrote this method, so that it has no source."""
    method = getattr(method, "__wrapped__", method)
    if not isinstance(method, FunctionType) or not method.__name__.startswith("__"):
        return False
    # Not by the name of its file, which cloudpickle replaces.
    is_of_dataclass = method.__code__.co_qualname.startswith("__create_fn__.")
    return is_of_dataclass or str(method.__module__).startswith("namedtuple_")


def is_record_class(cls: type) -> bool:
    """Whether instances are nothing but their attributes, and so can be compiled as records."""
    in_library = cls.__module__.startswith("letrec.library")
    if (
        is_named_tuple(cls)
        or issubclass(cls, Captured | Data)
        or in_library
        or cls is SimpleNamespace
    ):
        return True
    if issubclass(cls, Enum) or is_foreign(cls.__module__):
        return False
    bases = list(cls.__mro__[:-1])
    if issubclass(cls, BaseException):
        # Without an `__init__` of its own, an exception is no more than its arguments.
        bases = [base for base in bases if base.__module__ != "builtins"]
        if not any("__init__" in vars(base) for base in bases) or issubclass(cls, _RICH_ERRORS):
            return False
    hooks = [
        vars(base)[name]
        for base in bases
        for name in ("__getattr__", "__getattribute__", "__setattr__", "__del__")
        if name in vars(base)
    ]
    # An extension may put its types on the heap too, as Cython does that of its functions.
    in_python = all(b.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE for b in bases)
    return in_python and all(map(is_generated, hooks))


def declared_fields(cls: type) -> list[str]:
    """The fields that every instance of a dataclass or named tuple has."""
    if is_named_tuple(cls):
        return list(cls._fields)  # type: ignore[attr-defined]
    return (
        [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    )


def attribute_names(value: object) -> list[str]:
    """The fields of an object: those that it has, and those that its class keeps room for."""
    cls = type(value)
    own = (base for base in cls.__mro__ if base.__flags__ & _HEAP_TYPE)
    members = (item for base in own for item in vars(base).items())
    slots = [name for name, member in members if isinstance(member, MemberDescriptorType)]
    slots += ["args"] if isinstance(value, BaseException) else []
    return list(dict.fromkeys([*declared_fields(cls), *slots, *getattr(value, "__dict__", ())]))


def has_loose_attributes(cls: Any) -> bool:
    """Whether instances of a record class can have attributes that their type does not know."""
    return bool(cls.__dictoffset__) and not issubclass(cls, tuple | Captured)


def has_cached_properties(cls: type) -> bool:
    members = (member for base in cls.__mro__ for member in vars(base).values())
    return any(isinstance(member, cached_property) for member in members)


def stored_attributes(value: object) -> SimpleNamespace:
    """What an object holds, where reading an attribute that it lacks would compute one."""
    names = (name for name in attribute_names(value) if hasattr(value, name))
    return SimpleNamespace(**{name: getattr(value, name) for name in names})


def builtin_new(cls: type) -> Any:
    """The nearest `__new__` that is written in C: it sets up the object, and runs no user code."""
    makers = (vars(base).get("__new__") for base in cls.__mro__)
    return next(maker for maker in makers if isinstance(maker, BuiltinFunctionType))


def is_hashed_by_value(value: object) -> bool:
    return type(value).__hash__ not in (None, object.__hash__)


def parts_first(roots: Iterable[Any], parts: Callable[[Any], Iterable[Any]]) -> Iterator[Any]:
    """Each object in reach once, in postorder, however deep they lie."""
    todo, seen = [(root, False) for root in roots], {}
    while todo:
        value, is_ready = todo.pop()
        if is_ready:
            yield value
        elif id(value) not in seen:
            seen[id(value)] = value
            todo += [(value, True), *((part, False) for part in parts(value))]
