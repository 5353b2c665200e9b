"""Hash tables: dicts whose keys are only known at run time, and what is built like them."""

import collections
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from letrec.frontend.ops import WITHOUT_KEYS, Intrinsic
from letrec.library.intrinsics import primitive, push, refuse, replace_item
from letrec.library.iteration import ABSENT, item_at
from letrec.library.registry import implements, outlined, takes_unions
from letrec.library.sequences import alike, each, truncate
from letrec.primitives.derivative import NO_DERIVATIVE
from letrec.primitives.scalar import ADD, MULTIPLY
from letrec.standins import StandIn

hash_of = Intrinsic("hash")
"""`(key)`: an int that equal keys share."""
cache_of = Intrinsic("cache")
"""`(function)`: the table of a function that `functools.cache` wrapped outside compiled code."""
_FREE = -1


def hash_number(number: Any) -> int:
    real = float(number)
    if not abs(real) < 2.0**62:
        return 0
    return int(real) ^ int(math.fmod(real, 1.0) * 2.0**52)


def hash_items(items: Any) -> int:
    mixed = 0
    for item in items:
        mixed = primitive(ADD, None, primitive(MULTIPLY, None, mixed, 1_000_003), hash_of(item))
    return mixed


@dataclass(eq=False)
class Hashed:
    """Entries in the order of insertion, and an open-addressed index of them.

    A deleted entry stays, marked dead, until the index is next built. A table that comes from
    Python has no index before its first search.
    """

    _keys: Any = field(default_factory=list)
    _values: Any = field(default_factory=list)
    _alive: Any = field(default_factory=list)
    _slots: Any = field(default_factory=list)
    _size: int = 0

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[Any]:
        for index in entries(self):
            yield item_at(self._keys, index)

    def __contains__(self, key: Any) -> bool:
        return find(self, key) != _FREE

    def clear(self) -> None:
        for column in (self._keys, self._values, self._alive, self._slots):
            truncate(column, 0)
        self._size = 0


class Table(Hashed, StandIn):
    stands_for: ClassVar[type] = dict

    @classmethod
    def read(cls, source: Any) -> Self:
        return cls(list(source), list(source.values()), [True] * len(source), [], len(source))

    def write(self, target: Any) -> None:
        target.clear()
        for key, value, alive in zip(self._keys, self._values, self._alive, strict=True):
            if alive:
                target[key] = value

    def __getitem__(self, key: Any) -> Any:
        index = find(self, key)
        return self.__missing__(key) if index == _FREE else item_at(self._values, index)

    def __missing__(self, key: Any) -> Any:
        raise KeyError(key)

    @takes_unions
    def __setitem__(self, key: Any, value: Any) -> None:
        put(self, key, value)

    def __delitem__(self, key: Any) -> None:
        take(self, key, ABSENT)

    def __or__(self, other: Any) -> Any:
        if not isinstance(other, dict):
            return NotImplemented
        return fill(self.copy(), other)

    def __ior__(self, other: Any) -> Any:
        fill(self, other)
        return self

    @takes_unions
    def get(self, key: Any, default: Any = None, /) -> Any:
        index = find(self, key)
        return default if index == _FREE else item_at(self._values, index)

    def setdefault(self, key: Any, default: Any = None, /) -> Any:
        if key not in self:
            put(self, key, default)
        return self[key]

    def pop(self, key: Any, default: Any = ABSENT, /) -> Any:
        return take(self, key, default)

    def popitem(self) -> Any:
        for index in range(len(self._keys) - 1, -1, -1):
            if self._alive[index]:
                return self._keys[index], take(self, self._keys[index], ABSENT)
        raise KeyError("popitem(): dictionary is empty")

    def update(self, other: Any = (), /, **named: Any) -> None:
        fill(self, other)
        fill(self, named)

    def copy(self) -> Any:
        return fill(Table(), self)


def entries(table: Any) -> Iterator[int]:
    """The indices of the entries that are alive."""
    size, index = table._size, 0
    while index < len(table._alive):
        if item_at(table._alive, index):
            yield index
            if table._size != size:
                raise RuntimeError("a dict or set changed size during iteration")
        index += 1


@takes_unions
@outlined
def _slot(table: Any, key: Any) -> int:
    """Where the index has `key`, or the free place at which it would go."""
    mask = len(table._slots) - 1
    slot = primitive(MULTIPLY, None, hash_of(key), 0x2545F4914F6CDD1D) >> 32
    while (index := item_at(table._slots, slot & mask)) != _FREE:
        if item_at(table._alive, index) and alike(item_at(table._keys, index), key):
            break
        slot += 1
    return slot & mask


@outlined
def rebuild(table: Any) -> None:
    kept = 0
    for index, alive in enumerate(table._alive):
        if alive:
            replace_item(table._keys, kept, item_at(table._keys, index))
            replace_item(table._values, kept, item_at(table._values, index))
            replace_item(table._alive, kept, True)
            kept = primitive(ADD, None, kept, 1)
    for column in (table._keys, table._values, table._alive):
        truncate(column, kept)
    capacity = 8
    while capacity >> 2 < kept:
        capacity = primitive(ADD, None, capacity, capacity)
    truncate(table._slots, 0)
    while len(table._slots) < capacity:
        push(table._slots, _FREE)
    for index, key in enumerate(table._keys):
        replace_item(table._slots, _slot(table, key), index)


@takes_unions
@outlined
def find(table: Any, key: Any) -> int:
    """The index of a key's entry."""
    if len(table._slots) == 0:
        rebuild(table)
    return item_at(table._slots, _slot(table, key))


@takes_unions
@outlined
def put(table: Any, key: Any, value: Any) -> None:
    if (index := find(table, key)) != _FREE:
        replace_item(table._values, index, value)
        table._size += 0  # tells the boundary that the table has changed
        return
    if 2 * len(table._keys) >= len(table._slots):
        rebuild(table)
    replace_item(table._slots, _slot(table, key), len(table._keys))
    push(table._keys, key)
    push(table._values, value)
    push(table._alive, True)
    table._size += 1


@takes_unions
@outlined
def take(table: Any, key: Any, default: Any) -> Any:
    if (index := find(table, key)) != _FREE:
        replace_item(table._alive, index, False)
        table._size -= 1
        return item_at(table._values, index)
    if default is ABSENT:
        raise KeyError(key)
    return default


def fill(table: Any, source: Any) -> Any:
    for key, value in source.items() if isinstance(source, dict) else source:
        put(table, key, value)
    return table


@implements(dict.__eq__)
def equal(a: Any, b: Any) -> Any:
    if not isinstance(b, dict):
        return NotImplemented
    return len(a) == len(b) and all(key in b and alike(x, b[key]) for key, x in a.items())


@dataclass(eq=False)
class Values:
    """What `values()` gives. It and its subclasses serve dicts with fixed keys too."""

    table: Any

    def __len__(self) -> int:
        return len(self.table)

    def __iter__(self) -> Iterator[Any]:
        for _, value in Items.__iter__(self):  # type: ignore[arg-type]
            yield value

    def __eq__(self, other: Any) -> Any:
        return refuse("comparing a view of a dict")


class Keys(Values):
    def __iter__(self) -> Iterator[Any]:
        yield from self.table

    def __contains__(self, key: Any) -> bool:
        return key in self.table


class Items(Values):
    def __iter__(self) -> Iterator[Any]:
        table = self.table
        if hasattr(table, "_keys"):
            for index in entries(table):
                yield item_at(table._keys, index), item_at(table._values, index)
        else:
            for key in table:
                yield key, table[key]


@implements(dict.keys)
def keys_of(table: Any, /) -> Any:
    return Keys(table)


@implements(dict.values)
def values_of(table: Any, /) -> Any:
    return Values(table)


@implements(dict.items)
def items_of(table: Any, /) -> Any:
    return Items(table)


@implements(dict.get)
@takes_unions
def lookup(table: Any, key: Any, default: Any = None, /) -> Any:
    return table[key] if key in table else default  # noqa: SIM401


@implements(dict.copy)
def copied(table: Any, /) -> Any:
    return {**table}


@implements(dict.__or__)
def merged(a: Any, b: Any, /) -> Any:
    return {**a, **b} if isinstance(b, dict) else NotImplemented


@implements(dict.__contains__)
def has_key(table: Any, key: Any, /) -> bool:
    return key in table.__iter__()


@takes_unions
def new_table(source: Any) -> Any:
    return fill(Table(), source)


def combined(source: Any, named: Any) -> Any:
    """`dict(source, **named)`."""
    return {**source, **named} if isinstance(source, dict) else fill(new_table(source), named)


@implements(vars(dict)["fromkeys"])
def from_keys(iterable: Any, value: Any = None, /) -> Any:
    return {key: value for key in iterable}  # noqa: C420


@dataclass(eq=False)
class DefaultTable(Table):
    stands_for = collections.defaultdict

    default_factory: Any = None

    @classmethod
    def read(cls, source: Any) -> Self:
        table = super().read(source)
        table.default_factory = source.default_factory
        return table

    def write(self, target: Any) -> None:
        super().write(target)
        target.default_factory = self.default_factory

    def __missing__(self, key: Any) -> Any:
        if (factory := self.default_factory) is None:
            raise KeyError(key)
        put(self, key, value := factory())
        return value

    def copy(self) -> Any:
        return new_default_table(self.default_factory, self)


@implements(collections.defaultdict)
def new_default_table(default_factory: Any = None, source: Any = (), /) -> Any:
    return fill(DefaultTable(default_factory=default_factory), source)


@dataclass(eq=False)
class Tally(Table):
    stands_for = collections.Counter

    def __missing__(self, key: Any) -> Any:
        return 0

    def __delitem__(self, key: Any) -> None:
        take(self, key, None)

    def __eq__(self, other: Any) -> Any:
        if not isinstance(other, collections.Counter):
            return equal(self, other)
        return all(self[key] == other[key] for table in (self, other) for key in table)

    def __or__(self, other: Any) -> Any:
        return refuse("`|` on a `Counter`")

    def __ior__(self, other: Any) -> Any:
        return self | other

    def update(self, other: Any = (), /) -> None:  # type: ignore[override]
        for key, count in other.items() if isinstance(other, dict) else ((x, 1) for x in other):
            self[key] += count

    def copy(self) -> Any:
        return fill(Tally(), self)

    def total(self) -> Any:
        return sum(Values(self))

    def most_common(self, n: Any = None) -> Any:
        ranked = sorted(Items(self), key=lambda entry: entry[1], reverse=True)
        return ranked if n is None else ranked[: max(n, 0)]


@implements(collections.Counter)
def new_tally(source: Any = (), /) -> Any:
    tally = Tally()
    tally.update(source)
    return tally


def map_table(function: Any, table: Any, *others: Any) -> Any:
    """A dict with `function` of the values that all of these have for each key."""
    for other in others:
        if len(other) != len(table) or not all(key in other for key in table):
            raise ValueError("tree_map needs values of one structure, but the keys of dicts differ")
    mapped = {key: function(value, *each(lookup_in, others, key)) for key, value in table.items()}
    if isinstance(table, collections.defaultdict):
        return new_default_table(table.default_factory, mapped)
    return fill(Tally(), mapped) if isinstance(table, collections.Counter) else mapped


def lookup_in(table: Any, key: Any) -> Any:
    return table[key]


def _as_key(value: Any) -> Any:
    """A result found under an equal float would pass its gradient to that float, not this one."""
    if isinstance(value, (float, np.floating)):
        return primitive(NO_DERIVATIVE, "functools.cache by a float", value)
    return tuple(each(_as_key, value)) if isinstance(value, tuple) else value


def memoized(function: Any, table: Any) -> Any:
    """`functools.cache`, with its results in `table`."""

    def recall(*args: Any, **named: Any) -> Any:
        # CPython keeps a lone int apart from an equal float or bool.
        key = (*args, len(args) == 1 and type(args[0]) is int)
        for entry in named.items():
            key += (entry,)
        key = _as_key(key)
        if (index := find(table, key)) != _FREE:
            return item_at(table._values, index)
        put(table, key, result := function(*args, **named))
        return result

    return recall


@takes_unions
def call_cached(cached: Any, /, *args: Any, **named: Any) -> Any:
    return memoized(cached.__wrapped__, cache_of(cached))(*args, **named)


@implements(WITHOUT_KEYS)
def without_keys(table: Any, *keys: Any) -> Any:
    return {key: value for key, value in table.items() if key not in keys}
