"""Python objects as JSON that says how another process finds or makes them.

A recipe holds plain data and names. Following one runs no code but the import of libraries
and the constructors of letrec's dataclasses. What has no recipe is `Uncacheable`, as is all
that can change, since a copy would not do for it.
"""

import dataclasses
import json
import sys
from collections.abc import Mapping, Sequence
from enum import Enum
from functools import cache, partial
from importlib import import_module
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from letrec.dataclass import is_frozen
from letrec.host.reflection import is_foreign

_CONTAINERS: dict[str, Any] = {"tuple": tuple, "frozenset": frozenset}
_METHODS = MethodType, BuiltinMethodType
_HOMES = (
    *("builtins", "types", "numpy", "scipy.special", "scipy.stats"),
    *("operator", "dataclasses", "random"),
)
"""Where objects live that do not say so, such as `NoneType`, ufuncs and distributions."""


class Uncacheable(Exception):
    """Something that a program depends on cannot be told to another process."""


class Absent(Exception):
    """This process lacks something that an entry names."""


def is_ours(module: str | None) -> bool:
    return (module or "").partition(".")[0] == "letrec"


def module_of(value: Any) -> str | None:
    """The name of the module that is, or that defined, an object."""
    if isinstance(value, ModuleType):
        return vars(value).get("__name__")
    if isinstance(value, FunctionType):  # `functools.wraps` overwrites `__module__`
        return value.__globals__.get("__name__")
    has_own = isinstance(value, type) or type(value).__name__ == "cython_function_or_method"
    name = value.__module__ if has_own else type(value).__module__
    return name if isinstance(name, str) else None


def find(module: str, path: str) -> Any:
    """The object with a qualified name. No module of the user's is imported for it."""
    found = import_module(module) if is_foreign(module) else sys.modules.get(module)
    try:
        for name in filter(None, path.split(".")):
            found = getattr(found, name)
    except AttributeError:
        found = None
    if found is None:
        raise Absent(f"{module}.{path}")
    return found


def name_of(value: Any) -> tuple[str, str] | None:
    """The arguments with which `find` gives this very object."""
    if isinstance(value, ModuleType):
        own = module_of(value) or ""
        return (own, "") if sys.modules.get(own) is value else None
    if not (callable(value) or is_foreign(module_of(value))):
        return None
    owner = getattr(value, "__objclass__", value)
    module, path = getattr(owner, "__module__", None), getattr(value, "__qualname__", None)
    if isinstance(module, str) and isinstance(path, str) and module in sys.modules:
        try:
            if find(module, path) is value:
                return module, path
        except Absent:
            pass
    # A name would not tell whose method it is.
    is_bound = type(value) in _METHODS and not isinstance(value.__self__, ModuleType | None)
    if is_bound or is_ours(module_of(value)):
        return None
    for home in filter(sys.modules.__contains__, _HOMES):
        members = vars(sys.modules[home])
        # `builtins._` is whatever the prompt printed last.
        if names := [name for name, member in members.items() if member is value and name != "_"]:
            return home, min(names)
    return None


def foreign_name(value: Any) -> tuple[str, str] | None:
    """The name of something that is part of Python, NumPy, SciPy or letrec."""
    name = name_of(value) if is_foreign(module_of(value)) else None
    return name if name and is_foreign(name[0]) else None


def plain(value: Any) -> Any:
    """The recipe of a number, string, dtype or None, in a list, or else None."""
    cls = type(value)
    if value is None or cls is bool:
        return [value]
    if cls is str:
        # JSON would join a pair of surrogates.
        is_kept = value.isascii() or json.loads(json.dumps(value)) == value
        return [value if is_kept else ["characters", list(map(ord, value))]]
    if cls is int:
        return [value if abs(value) < 2**64 else ["int", hex(value)]]
    if cls is bytes:
        return [["bytes", value.hex()]]
    if cls in (float, complex):
        return [["python", np.dtype(cls).char, np.array(value).tobytes().hex()]]
    if isinstance(value, np.generic) and value.dtype.kind in "biufc" and cls is value.dtype.type:
        return [["numpy", value.dtype.char, value.tobytes().hex()]]
    if isinstance(value, np.dtype) and value is np.dtype(value.char):
        return [["dtype", value.char]]
    return None


def write(value: Any, known: Mapping[int, int]) -> Any:
    """A recipe. `known` gives, by `id`, the index of each object that the reader will have."""

    def each(values: Any) -> list[Any]:
        return [write(item, known) for item in values]

    cls: Any = type(value)
    if id(value) in known:
        return ["known", known[id(value)]]
    if found := plain(value):
        return found[0]
    if cls in _CONTAINERS.values():
        return [cls.__name__, *each(value)]
    if cls is partial:
        return ["partial", *each([value.func, value.args, tuple(value.keywords.items())])]
    if name := foreign_name(value):
        return ["name", *name]
    if isinstance(value, Enum) and is_foreign(cls.__module__) and value.name in cls.__members__:
        return ["attribute", *each([cls, value.name])]
    is_bound = cls in _METHODS
    if is_bound and getattr(value.__self__, value.__name__, None) == value:
        return ["attribute", *each([value.__self__, value.__name__])]
    if is_ours(cls.__module__) and _is_all_fields(value):
        return ["record", *each([cls, *(getattr(value, name) for name in _fields(cls))])]
    raise Uncacheable(f"it refers to {describe(value)}")


@cache
def _fields(cls: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(cls)]


def _is_all_fields(value: Any) -> bool:
    """Whether calling the class on an object's fields gives one that is just as good."""
    return is_frozen(type(value)) and all(f.init for f in dataclasses.fields(value))


def describe(value: Any) -> str:
    """An object in a few words, without running its `__repr__`."""
    if isinstance(value, type | FunctionType):
        return f"`{value.__qualname__}`"
    return f"an object of the class `{type(value).__qualname__}`"


def follow(recipe: Any, known: Sequence[Any]) -> Any:
    """The object of a recipe. Strings are interned, as compiled code needs them."""
    if not isinstance(recipe, list):
        return sys.intern(recipe) if isinstance(recipe, str) else recipe
    match recipe:
        case ["known", index]:
            return known[index]
        case ["characters", points]:
            return sys.intern("".join(map(chr, points)))
        case ["int", digits]:
            return int(digits, 16)
        case ["bytes", digits]:
            return bytes.fromhex(digits)
        case ["python" | "numpy" as origin, code, digits]:
            number = np.frombuffer(bytes.fromhex(digits), code)[0]
            return number.item() if origin == "python" else number
        case ["dtype", code]:
            return np.dtype(code)
        case ["name", module, path]:
            return find(module, path)
    kind, parts = recipe[0], [follow(part, known) for part in recipe[1:]]
    if kind == "partial":
        return partial(parts[0], *parts[1], **dict(parts[2]))
    if kind == "attribute":
        return getattr(*parts)
    if kind == "record":
        return parts[0](**dict(zip(_fields(parts[0]), parts[1:], strict=True)))
    return _CONTAINERS[kind](parts)
