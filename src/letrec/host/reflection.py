"""Which Python classes are plain data, and what fields their instances have."""

import dataclasses
import dis
import inspect
import sys
from collections import ChainMap, Counter, OrderedDict, UserDict, UserList, defaultdict
from collections.abc import Callable, Iterable, Iterator, MappingView
from contextlib import suppress
from enum import Enum
from functools import cached_property
from types import BuiltinFunctionType, FunctionType, MemberDescriptorType, SimpleNamespace
from typing import Any

import numpy as np

from letrec.host.closures import Captured
from letrec.host.wrappers import Data

POOL = "_letrec_pool"
"""The attribute in which a function holds its compiled code."""
DICTS = (dict, defaultdict, Counter, OrderedDict)
ARRAYS = (np.ndarray, np.memmap)
"""The classes of the arrays that compiled code takes as they are."""

_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9
_RICH_ERRORS = (OSError, StopIteration, SyntaxError, UnicodeError, ImportError, BaseExceptionGroup)
_MAY_BE_ADDED = {
    "__dict__",
    "__annotations__",
    "__delattr__",
    "__dir__",
    "__doc__",
    "__getstate__",
    "__init__",
    "__module__",
    "__repr__",
    "__setattr__",
    "__str__",
}
_HOOKS = {"__del__", "__missing__", "__slots__"}
_STANDARD = dataclasses.__file__.rpartition("dataclasses")[0]


def is_foreign(module: str | None) -> bool:
    """Whether a module is Python's, NumPy's, SciPy's or ours, so that its names never change."""
    top = (module or "").partition(".")[0]
    if top not in sys.stdlib_module_names:
        return top in ("letrec", "numpy", "scipy")
    # A module of the user's may have the name of one of Python's.
    file = getattr(sys.modules.get(top), "__file__", None) or ""
    return not file.endswith(".py") or file.startswith(_STANDARD + top)


def is_struct_sequence(cls: type) -> bool:
    """Whether it is a named tuple written in C, such as that of `sys.version_info`."""
    return issubclass(cls, tuple) and hasattr(cls, "n_sequence_fields")


def stands_for_module(cls: type) -> bool:
    """Whether an instance has taken the place of a module, as packages do to warn of old names."""
    modules = sys.modules.values() if hasattr(cls, "__getattr__") else ()
    return cls in map(type, list(modules))


def extended_builtin(cls: type) -> type | None:
    """`list` or `dict`, for a class of the user's that only adds methods and attributes to it."""
    *own, base = cls.__mro__[:-1] or (object,)
    if base not in (list, dict) or not own or any(is_foreign(c.__module__) for c in own):
        return None
    names = {name for each in own for name in vars(each)} - _MAY_BE_ADDED
    is_taken = any(hasattr(base, name) or name in _HOOKS for name in names)
    return None if is_taken or any(c.__flags__ & _IMMUTABLE_TYPE for c in own) else base


def is_table(cls: type) -> bool:
    """Whether it is a data frame, or a column of one."""
    return hasattr(cls, "__array__") and hasattr(cls, "to_numpy")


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
    # Python's other classes tend to be sentinels, or to stand for something outside the process.
    is_container = issubclass(cls, MappingView | UserDict | UserList | ChainMap)
    if issubclass(cls, Enum) or (is_foreign(cls.__module__) and not is_container):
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
        for name in ("__getattribute__", "__del__", *(("__getattr__",) if is_table(cls) else ()))
        if name in vars(base)
    ]
    # An extension may put its types on the heap too, as Cython does that of its functions.
    in_python = all(b.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE for b in bases)
    return in_python and not hooks and not stands_for_module(cls)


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
    return list(
        dict.fromkeys([*declared_fields(cls), *slots, *(vars(value) if cls.__dictoffset__ else ())])
    )


def has_loose_attributes(cls: Any) -> bool:
    """Whether instances of a record class can have attributes that their type does not know."""
    return bool(cls.__dictoffset__) and not issubclass(cls, tuple | Captured)


def has_cached_properties(cls: type) -> bool:
    """Whether reading an attribute that an instance lacks may run the user's code."""
    members = (member for base in cls.__mro__[:-1] for member in vars(base).values())
    return hasattr(cls, "__getattr__") or any(isinstance(m, cached_property) for m in members)


def stored_attributes(value: object) -> SimpleNamespace:
    """What an object holds, where reading an attribute that it lacks would compute one."""
    stored = SimpleNamespace()
    for name in attribute_names(value):
        with suppress(AttributeError):
            setattr(stored, name, object.__getattribute__(value, name))
    return stored


def builtin_new(cls: type) -> Any:
    """The nearest `__new__` that is written in C: it sets up the object, and runs no user code."""
    makers = (vars(base).get("__new__") for base in cls.__mro__)
    return next(maker for maker in makers if isinstance(maker, BuiltinFunctionType))


def spelling(value: Any) -> str:
    """A text that constants of one type share only if they are the same, to the sign of a NaN."""
    if type(value) is tuple:
        return f"({','.join(map(spelling, value))})"
    text = repr(value)
    is_nan = "nan" in text and isinstance(value, float | complex | np.inexact)
    return f"{text}:{np.array(value).tobytes().hex()}" if is_nan else text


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


def assigned_attributes(cls: type) -> set[str]:
    """The attributes that the methods of a class assign, and so that an instance may have."""
    methods = (x for base in cls.__mro__ for x in vars(base).values() if inspect.isfunction(x))
    steps = (step for method in methods for step in dis.get_instructions(method))
    return {step.argval for step in steps if step.opname == "STORE_ATTR"}
