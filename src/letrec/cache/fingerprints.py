"""What the compiler can learn of an object by looking at it, rather than through a binding.

A kind of object that is not listed here is opaque, and a program that has one compiled in is not
cached. So a new feature is safe before this file knows of it.
"""

import dataclasses
import hashlib
import linecache
import sys
import typing
from abc import ABC
from collections import namedtuple
from collections.abc import Mapping
from enum import Enum, EnumType
from functools import cache, cached_property, partial
from operator import attrgetter, itemgetter
from types import (
    BuiltinMethodType,
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    UnionType,
)
from typing import Any

from letrec.cache.recipes import foreign_name, is_ours
from letrec.dataclass import dataclass
from letrec.host.closures import nested_code
from letrec.host.reflection import POOL, is_foreign, is_struct_sequence, stands_for_module
from letrec.host.wrappers import Transparent

_CACHED: Any = type(cache(len))
_TUPLE_FIELD = type(vars(namedtuple("Pair", "first"))["first"])
_ANNOTATIONS = {
    *("__annotations__", "__annotations_cache__"),
    *("__annotate__", "__annotate_func__", "__classdictcell__"),
}
_IGNORED = {POOL, "__doc__", "__slotnames__", "_abc_impl", *_ANNOTATIONS}
"""Attributes that differ from run to run, and that code only reaches through a binding."""
_CODE_FIELDS = (
    "argcount posonlyargcount kwonlyargcount flags code names varnames freevars cellvars "
    "exceptiontable filename name qualname firstlineno linetable"
)


@dataclass(frozen=True)
class Fingerprint:
    """Two tuples of any objects, nested. Those that are not plain data have fingerprints too."""

    parts: tuple[Any, ...]
    """What the compiler may use as it finds it, so none may be opaque."""
    holds: tuple[Any, ...] = ()
    """What it only reaches through a binding, if it is not plain data or a method."""


def fingerprint(value: Any) -> Fingerprint | None:
    cls = type(value)
    if isinstance(value, ModuleType):
        return Fingerprint(("module", vars(value).get("__name__")), (vars(value),))
    if name := foreign_name(value):
        package = vars(sys.modules[name[0].partition(".")[0]])
        members: Any = isinstance(value, EnumType) and tuple(value.__members__.items())
        own = cls.__qualname__, str(getattr(value, "__name__", ""))  # `name` may be a patch's
        return Fingerprint(("foreign", name, own, str(package.get("__version__")), members))
    if isinstance(value, type):
        return None if is_foreign(value.__module__) else _class(value)
    if cls is FunctionType:
        return _function(value)
    if cls is CodeType:
        return Fingerprint(("code", code_digest(value), _source(value)))
    if isinstance(value, Enum):
        return Fingerprint(("member", cls), _attributes(vars(value)))
    if cls is partial:
        names = tuple(value.keywords)
        return Fingerprint((cls, len(value.args), names), (value.keywords,))
    if cls is _CACHED:
        return Fingerprint(("cached", _table(value.cache_parameters())), (value.__wrapped__,))
    if cls is UnionType or typing.get_origin(value) is typing.Union:
        return Fingerprint(("union", typing.get_args(value)))
    if stands_for_module(cls):
        return Fingerprint(("in place of a module", cls.__qualname__))
    if is_struct_sequence(cls):
        return Fingerprint(("struct", cls.__name__, repr(value)))
    if cls in (itemgetter, attrgetter):
        return Fingerprint((cls, value.__reduce__()[1]))
    if is_ours(cls.__module__):
        return _wrapper(value)
    return _member(value)


def _class(cls: type) -> Fingerprint:
    names = cls.__module__, cls.__qualname__, cls.__name__
    # What counts as a subclass of `ABC` depends on all that the process has imported.
    bases = tuple("ABC" if base is ABC else base for base in cls.__mro__[1:])
    return Fingerprint(("class", type(cls), bases, names), _attributes(vars(cls)))


def _function(function: FunctionType) -> Fingerprint:
    code, home = function.__code__, function.__globals__
    linecache.lazycache(code.co_filename, home)
    names = function.__name__, function.__qualname__, home.get("__name__"), home.get("__package__")
    defaults = function.__defaults__, _table(function.__kwdefaults__)
    places = home, function.__closure__, function.__kwdefaults__
    return Fingerprint(
        ("function", code_digest(code), names), (defaults, places, _attributes(vars(function)))
    )


def _member(value: Any) -> Fingerprint | None:
    """What classes are made of."""
    cls = type(value)
    if cls is property:
        return Fingerprint((cls, value.fget, value.fset, value.fdel))
    if cls is cached_property:
        return Fingerprint((cls, value.func, value.attrname))
    if cls in (staticmethod, classmethod):
        return Fingerprint((cls, value.__func__))
    if cls is MethodType:
        return Fingerprint((cls, value.__func__, value.__self__))
    if cls is BuiltinMethodType and not isinstance(value.__self__, ModuleType | None):
        return Fingerprint((cls, value.__self__, value.__name__))
    if cls in (MemberDescriptorType, GetSetDescriptorType):
        return Fingerprint((cls, value.__objclass__, value.__name__))
    if cls is _TUPLE_FIELD:
        return Fingerprint(("tuple field", value.__reduce__()[1][0]))
    if cls is dataclasses.Field:
        names = [name for name in cls.__slots__ if name not in ("type", "metadata", "doc")]
        return Fingerprint((cls, value.default_factory), tuple(getattr(value, n) for n in names))
    if cls.__module__ == "dataclasses" and cls.__name__ == "_DataclassParams":
        return Fingerprint((cls, repr(value)))
    return None


def _wrapper(value: Any) -> Fingerprint | None:
    """One of letrec's own objects that a user can hold: all of it, unless it names its `meaning`.

    The function that it wraps is reached through a binding, and may be a callable object.
    """
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value)]
    elif isinstance(value, Transparent):
        names = getattr(value, "meaning", [name for name in vars(value) if name not in _IGNORED])
    else:
        return None
    parts = tuple((name, _table(getattr(value, name))) for name in names if name != "function")
    return Fingerprint((type(value), parts), (getattr(value, "function", None),))


def _attributes(attributes: Mapping[str, Any]) -> tuple[Any, ...]:
    """`dataclasses`, `enum` and their like keep tables under names that start with `_`."""
    return tuple(
        (name, _table(value) if str(name).startswith("_") else value)
        for name, value in attributes.items()
        if name not in _IGNORED
    )


def _table(value: Any) -> Any:
    """A container with its contents spelled out, and anything else as it is."""
    if type(value) in (set, frozenset) and all(type(item) is str for item in value):
        return "set", *sorted(value)
    if type(value) is dict:
        return "dict", *value.items()
    return ("list", *value) if type(value) is list else value


def code_digest(code: CodeType) -> str:
    """Stands for what code does and where it is written."""

    def constant(value: Any) -> Any:
        if type(value) is frozenset:
            return sorted(map(repr, value))
        return CodeType if type(value) is CodeType else value

    facts = [
        [*(getattr(c, f"co_{name}") for name in _CODE_FIELDS.split()), *map(constant, c.co_consts)]
        for c in nested_code(code)
    ]
    return hashlib.sha256(ascii(facts).encode()).hexdigest()


def _source(code: CodeType) -> str:
    """It is the source that is compiled, and after an import hook the two need not agree."""
    last = max(end or 0 for inner in nested_code(code) for _, end, _, _ in inner.co_positions())
    return "".join(linecache.getlines(code.co_filename)[code.co_firstlineno - 1 : last])
