"""Making the value that a parameter's annotation asks for, from plain data or an array."""

import dataclasses
import inspect
import sys
import typing
from collections import abc, deque
from contextlib import suppress
from enum import Enum
from types import NoneType, UnionType
from typing import Any

import numpy as np

from letrec.host.annotations import resolved
from letrec.host.reflection import declared_fields, is_named_tuple
from letrec.infer.inputs import type_hints

_COLLECTIONS: dict[Any, type] = {
    **{cls: cls for cls in (list, tuple, set, frozenset, deque)},
    **dict.fromkeys([abc.Iterable, abc.Collection, abc.Sequence, abc.MutableSequence], list),
    **dict.fromkeys([abc.Set, abc.MutableSet], set),
}
_KINDS = {"b": "b", "i": "biu", "u": "biu", "f": "biuf", "c": "biufc"}
"""For each kind of dtype, those that convert to it."""


class Parameters:
    """The annotations of a Python function's parameters."""

    def __init__(self, function: Any) -> None:
        if sys.version_info >= (3, 14):
            from annotationlib import Format

            signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
        else:
            signature = inspect.signature(function)
        self._all = list(signature.parameters.values())
        self._names = getattr(inspect.unwrap(function), "__globals__", {})

    def hint(self, place: int | str) -> Any:
        """That of the argument with this position or name. `Any` if none is in reach."""
        for index, p in enumerate(self._all):
            if isinstance(place, int):
                takes = p.kind is p.VAR_POSITIONAL or (index == place and p.kind < p.KEYWORD_ONLY)
            else:
                takes = p.kind is p.VAR_KEYWORD or p.name == place
            if takes and p.annotation is not p.empty:
                return resolved(p.annotation, self._names) or Any
            if takes:
                break
        return Any


def converted(data: Any, hint: Any) -> Any:
    """Raises `TypeError` or `ValueError` if the data cannot be what `hint` describes."""
    while alias := getattr(hint, "__supertype__", None) or _aliased(hint):
        hint = alias
    cls, args = typing.get_origin(hint) or hint, typing.get_args(hint)
    if cls in (typing.Union, UnionType):
        # A member that the data already is comes first, so that 3 stays an int in `float | int`.
        for member in sorted(args, key=lambda member: member is not type(data)):
            with suppress(TypeError, ValueError):
                return converted(data, member)
    elif cls is typing.Literal:
        if not isinstance(data, np.ndarray) and data in args:
            return args[args.index(data)]
    elif cls is Any or not isinstance(cls, type):
        return _guessed(data)
    elif cls is object:
        return data
    elif cls is np.ndarray:
        return _array(data, args)
    elif (made := _instance(_plain(data), cls, args)) is not NotImplemented:
        return made
    name = hint.__name__ if type(hint) is type else hint
    raise TypeError(f"{_plain(data)!r:.40} does not suit the annotation {name}")


def _aliased(hint: Any) -> Any:
    """What a `type` statement has named."""
    if type(alias := typing.get_origin(hint) or hint).__name__ != "TypeAliasType":
        return None
    return alias.__value__ if alias is hint else alias.__value__[typing.get_args(hint)]


def _plain(data: Any) -> Any:
    return data.tolist() if isinstance(data, np.ndarray) else data


def _guessed(data: Any) -> Any:
    """Without an annotation, a rectangular list of numbers is an array."""
    if isinstance(data, dict):
        return {key: _guessed(value) for key, value in data.items()}
    if isinstance(data, list):
        with suppress(ValueError):
            if (array := np.array(data)).dtype.kind in _KINDS:
                return array
    return type(data)(map(_guessed, data)) if isinstance(data, list | tuple) else data


def _array(data: Any, args: tuple[Any, ...]) -> Any:
    array = np.asarray(data)
    (scalar, *_) = typing.get_args(args[1]) or [None] if len(args) == 2 else [None]
    scalar = typing.get_origin(scalar) or scalar
    if scalar in (np.floating, np.inexact) and array.dtype.kind in "biu":
        scalar = np.float64
    dtype = np.dtype(scalar) if scalar in np.sctypeDict.values() else array.dtype
    if array.dtype.kind not in _KINDS.get(dtype.kind, "") and array.size:
        raise TypeError(f"it is not an array of {dtype if dtype.kind in _KINDS else 'numbers'}")
    # From Python's ints, NumPy refuses one that does not fit.
    return np.asarray(
        array.tolist() if dtype.kind in "iu" and dtype != array.dtype else array, dtype
    )


def _instance(data: Any, cls: Any, args: tuple[Any, ...]) -> Any:
    """An object of a class whose type arguments are `args`, or else `NotImplemented`."""
    if issubclass(cls, Enum):
        return cls[data] if isinstance(data, str) and data in cls.__members__ else cls(data)
    if cls in (bool, str, NoneType):
        is_bit = cls is bool and type(data) is int and data in (0, 1)
        return bool(data) if is_bit else data if type(data) is cls else NotImplemented
    if cls in (int, float, complex) or cls in np.sctypeDict.values():
        return _number(data, cls)
    if dataclasses.is_dataclass(cls) or is_named_tuple(cls) or typing.is_typeddict(cls):
        return _record(data, cls)
    if cls in _COLLECTIONS:
        if not isinstance(data, list | tuple | set):
            return NotImplemented
        is_fixed = cls is tuple and args and args[-1] is not ...
        hints = args if is_fixed else (args[:1] or (object,)) * len(data)
        fits = len(hints) == len(data)
        return _COLLECTIONS[cls](map(converted, data, hints)) if fits else NotImplemented
    if cls in (dict, abc.Mapping, abc.MutableMapping):
        if not isinstance(data, dict):
            return NotImplemented
        keys, values = args or (object, Any)
        # JSON has only strings for keys.
        key_of = keys if keys in (int, float) else lambda key: converted(key, keys)
        return {key_of(key): converted(value, values) for key, value in data.items()}
    return NotImplemented if isinstance(data, str) else _guessed(data)


def _number(data: Any, cls: Any) -> Any:
    kind = np.dtype(cls).kind
    if kind in "iu" and type(data) is float and data.is_integer():
        data = int(data)
    given = {bool: "b", int: "i", float: "f", complex: "c"}.get(type(data), "?")
    return cls(data) if given in _KINDS.get(kind, "") else NotImplemented


def _record(data: Any, cls: Any) -> Any:
    """From an object of fields by name, or a list of them in order."""
    if isinstance(data, list | tuple) and len(data) <= len(declared_fields(cls)):
        data = dict(zip(declared_fields(cls), data, strict=False))
    if not isinstance(data, dict):
        return NotImplemented
    hints = type_hints(cls)
    return cls(**{name: converted(value, hints.get(name, Any)) for name, value in data.items()})
