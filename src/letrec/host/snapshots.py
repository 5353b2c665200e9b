"""`put`: a read-only copy of a data set, which compiled code converts once."""

import weakref
from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np

from letrec.host.closures import Closure
from letrec.host.reflection import (
    DICTS,
    attribute_names,
    builtin_new,
    is_named_tuple,
    is_record_class,
)

T = TypeVar("T")

READ_ONLY = (
    "compiled code wrote to a value from `letrec.put`, which is read-only: "
    "write to a copy, or pass the value itself"
)
_ATOMS = {bool, int, float, str, type(None)}


class Snapshot(Generic[T]):
    """What `put` returns. Compiled code takes it wherever it would take the value."""

    __slots__ = ("_images", "_value")

    def __init__(self, value: T) -> None:
        self._value: T = _copy(value, _frozen)
        self._images: weakref.WeakKeyDictionary[Any, dict[int, list[Any]]]
        self._images = weakref.WeakKeyDictionary()

    def get(self) -> T:
        """A new copy of the value, which CPython may read and write."""
        return _copy(self._value, np.copy)  # type: ignore[no-any-return]

    def __reduce__(self) -> tuple[Any, ...]:
        return Snapshot, (self._value,)

    def __repr__(self) -> str:
        return f"<letrec snapshot of a {type(self._value).__name__}>"


def put(value: T) -> Snapshot[T]:
    """A read-only snapshot of `value`, to pass to compiled functions in its place.

    Each function converts it once, and its later calls, from any thread, share the result. Changes
    to `value` do not reach the snapshot, and compiled code that writes to it raises an error.
    """
    return Snapshot(value)


def contents(value: Any) -> Any:
    """What compiled code sees for a value. The caller must neither change it nor hand it out."""
    return value._value if type(value) is Snapshot else value


def thawed(value: Any) -> Any:
    """What CPython should see for a value."""
    return value.get() if type(value) is Snapshot else value


def find_image(snapshot: Snapshot[Any], program: object, reader: int) -> list[Any]:
    """The native form that a program has made of a snapshot, or else a new empty list."""
    return snapshot._images.get(program, {}).get(reader, [])


def keep_image(snapshot: Snapshot[Any], program: object, reader: int, image: list[Any]) -> None:
    snapshot._images.setdefault(program, {})[reader] = image


def _frozen(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """A copy that nobody can make writable, since its memory is a `bytes`."""
    return np.ndarray(array.shape, array.dtype, array.tobytes())


def _parts(value: Any) -> tuple[list[str], list[Any]] | None:
    """The names of an object's attributes, and all that it holds: for a dict, keys then values."""
    cls = type(value)
    if cls in DICTS:
        return [], [*value, *value.values()]
    if cls in (list, tuple, set, deque) or is_named_tuple(cls):
        return [], list(value)
    if not (isinstance(value, Closure) or is_record_class(cls)):
        return None
    names = [name for name in attribute_names(value) if hasattr(value, name)]
    return names, [getattr(value, name) for name in names]


def _copy(root: Any, copy_array: Callable[[Any], Any]) -> Any:
    """A deep copy with the same sharing and cycles, made without recursion or users' code."""
    copies: dict[int, Any] = {}
    found: dict[int, tuple[Any, list[str], list[Any]]] = {}
    todo = [root]
    while todo:
        value = contents(todo.pop())
        if id(value) in copies or id(value) in found:
            continue
        if type(value) is np.ndarray and not value.dtype.hasobject:
            copies[id(value)] = copy_array(value)
        elif parts := _parts(value):
            found[id(value)] = value, *parts
            todo += [part for part in parts[1] if type(part) not in _ATOMS]
            if not isinstance(value, tuple):
                copies[id(value)] = _blank(value)

    def copy_of(value: Any) -> Any:
        if type(value) in _ATOMS:
            return value
        return copies.get(id(value := contents(value)), value)

    # A tuple is made from its items, so those that are tuples come first.
    todo = [value for value, _, _ in found.values() if isinstance(value, tuple)]
    while todo:
        value = todo[-1]
        if id(value) in copies:
            todo.pop()
        elif waiting := [x for x in map(contents, value) if id(x) in found and id(x) not in copies]:
            todo += waiting
        else:
            copies[id(value)] = tuple.__new__(type(value), map(copy_of, value))
    # What hashes its parts is filled last, when they are complete.
    for value, names, held in sorted(found.values(), key=lambda x: isinstance(x[0], dict | set)):
        _fill(copies[id(value)], names, list(map(copy_of, held)))
    return copy_of(root)


def _blank(value: Any) -> Any:
    cls = type(value)
    if cls is defaultdict:
        return defaultdict(value.default_factory)
    if cls is deque:
        return deque(maxlen=value.maxlen)
    return cls() if cls in (list, set, *DICTS) else builtin_new(cls)(cls)


def _fill(target: Any, names: list[str], parts: list[Any]) -> None:
    if isinstance(target, dict):
        for key, value in zip(parts, parts[len(parts) // 2 :], strict=False):
            target[key] = value
    elif isinstance(target, set):
        target.update(parts)
    elif isinstance(target, list | deque):
        target.extend(parts)
    elif not isinstance(target, tuple):
        for name, part in zip(names, parts, strict=True):
            object.__setattr__(target, name, part)
