"""`put`: a read-only copy of a data set, which compiled code converts once."""

import copy
import weakref
from collections.abc import Callable
from functools import cache
from itertools import chain
from typing import Any, Generic, TypeVar

import numpy as np

from letrec.host.parts import ATOMS, Form, form_of
from letrec.host.reflection import ARRAYS, is_hashed_by_value, parts_first

T = TypeVar("T")

READ_ONLY = (
    "compiled code wrote to a value from `letrec.put`, which is read-only: "
    "write to a copy, or pass the value itself"
)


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
    order: Any = "F" if array.flags.fnc else "C"
    return np.ndarray(array.shape, array.dtype, array.tobytes(order), order=order)


def _copy(root: Any, copy_array: Callable[[Any], Any]) -> Any:
    """What `copy.deepcopy` gives, but made without recursion or users' code."""
    copies: dict[int, Any] = {}
    found: dict[int, tuple[Any, Form]] = {}
    forms: Callable[[type], Form | None] = cache(form_of)

    def held(value: Any) -> list[Any]:
        parts = (form := found[id(value)][1]).parts(value)
        inner = chain.from_iterable(parts) if form.hashes else (part for _, part in parts)
        return [contents(part) for part in inner if type(part) not in ATOMS]

    def needs(is_needed: Callable[[Any], bool]) -> Callable[[Any], list[Any]]:
        return lambda value: [x for x in held(value) if id(x) in found and is_needed(x)]

    def copy_of(value: Any) -> Any:
        return value if type(value) in ATOMS else copies.get(id(value := contents(value)), value)

    def fill(value: Any) -> None:
        parts = (form := found[id(value)][1]).parts(value)
        new = ((copy_of(key) if form.hashes else key, copy_of(part)) for key, part in parts)
        copies[id(value)] = form.fill(copies.get(id(value), value), new)

    todo = [contents(root)]
    while todo:
        if id(value := todo.pop()) in copies or id(value) in found:
            continue
        if type(value) in ARRAYS and not value.dtype.hasobject:
            copies[id(value)] = copy_array(value)
        elif isinstance(value, np.ndarray) or _is_generator_state(value):
            copies[id(value)] = copy.deepcopy(value)
        elif form := forms(type(value)):
            found[id(value)] = value, form
            todo += held(value)
            if form.blank:
                copies[id(value)] = form.blank(value)

    whole = [value for value, form in found.values() if not form.blank]
    for value in parts_first(whole, needs(lambda part: id(part) not in copies)):
        fill(value)
    for value, form in found.values():
        if form.blank and not form.hashes:
            fill(value)
    # A key is complete before it is hashed, and a frozenset keeps its first hash.
    tables = [value for value, form in found.values() if form.hashes]
    for value in parts_first(tables, needs(is_hashed_by_value)):
        if found[id(value)][1].hashes:
            fill(value)
    return copy_of(root)


def _is_generator_state(value: Any) -> bool:
    module = type(value).__module__
    return not callable(value) and (module == "random" or module.startswith("numpy.random."))
