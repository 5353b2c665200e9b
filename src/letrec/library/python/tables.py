"""Hash tables: dicts whose keys are only known at run time."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import compress, islice
from typing import Any, ClassVar, Self

from letrec.frontend.ops import WITHOUT_KEYS
from letrec.host.atomic import do
from letrec.host.standins import StandIn, are_same, is_unchanged
from letrec.library.intrinsics import primitive, push, replace_item
from letrec.library.python import remote
from letrec.library.python.hashing import hash_of
from letrec.library.python.iteration import ABSENT, item_at
from letrec.library.python.sequences import alike, truncate
from letrec.library.registry import implements, outlined, takes_unions
from letrec.primitives.scalar import ADD, MULTIPLY

_FREE = -1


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
    _oldest: int = 0
    """No entry before this one is alive."""

    def forget_hashes(self) -> None:
        truncate(self._slots, 0)

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[Any]:
        for index in entries(self):
            yield item_at(self._keys, index)

    def __contains__(self, key: Any) -> bool:
        if remote.is_remote(self, key):
            return remote.has_key(self, key)
        return find(self, key) != _FREE

    def clear(self) -> None:
        for column in (self._keys, self._values, self._alive, self._slots):
            truncate(column, 0)
        self._size = self._oldest = 0


class Table(Hashed, StandIn):
    stands_for: ClassVar[type] = dict
    caches: ClassVar[tuple[str, ...]] = ("_oldest",)
    hashed: ClassVar[str | None] = "_keys"
    _builtin: ClassVar[Any] = dict
    """The class written in C whose methods change it."""

    @classmethod
    def read(cls, source: Any) -> Self:
        size = do(len, source)
        return cls(do(list, source), do(list, source.values()), [True] * size, [], size)

    def _living(self, column: Any) -> Any:
        return do(list, do(compress, column, self._alive))

    def write(self, target: Any) -> None:
        """Keys that stay in their places are left there, since an iterator may be among them."""
        keys, home = self._living(self._keys), self._builtin
        has_moved = do(operator.ne, do(list, do(islice, keys, do(len, target))), do(list, target))
        do(do(operator.getitem, (len, home.clear), has_moved), target)
        do(home.update, target, do(zip, keys, self._living(self._values)))

    def shows(self, source: Any) -> Any:
        has_keys = do(operator.eq, self._living(self._keys), do(list, source))
        return has_keys & are_same(self._living(self._values), do(list, source.values()))

    def merge(self, base: Self, target: Any) -> None:
        old = dict(compress(zip(base._keys, base._values, strict=True), base._alive))
        new = dict(compress(zip(self._keys, self._values, strict=True), self._alive))
        for key in old.keys() - new.keys():
            target.pop(key, None)
        unmoved = iter(old)
        for key, value in new.items():
            has_moved = key not in unmoved and key in old
            if key in old and is_unchanged(value, old[key]):
                new[key] = old[key]
                if has_moved and key in target:
                    target[key] = target.pop(key)
            else:
                if has_moved:
                    target.pop(key, None)
                target[key] = value
        self._keys, self._values, self._alive = list(new), list(new.values()), [True] * len(new)

    def __getitem__(self, key: Any) -> Any:
        if remote.is_remote(self, key):
            if remote.has_key(self, key):
                return remote.value_at(self, key)
        elif (index := find(self, key)) != _FREE:
            return item_at(self._values, index)
        return self.__missing__(key)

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
        if remote.is_remote(self, key):
            return remote.value_at(self, key) if remote.has_key(self, key) else default
        index = find(self, key)
        return default if index == _FREE else item_at(self._values, index)

    def setdefault(self, key: Any, default: Any = None, /) -> Any:
        if key not in self:
            put(self, key, default)
        return self[key]

    def pop(self, key: Any, default: Any = ABSENT, /) -> Any:
        return take(self, key, default)

    def popitem(self) -> Any:
        if self._size == 0:
            raise KeyError("popitem(): dictionary is empty")
        while not self._alive[-1]:
            _drop_newest(self)
        self._size -= 1
        return _drop_newest(self)

    def update(self, other: Any = (), /, **named: Any) -> None:
        fill(self, other)
        fill(self, named)

    def copy(self) -> Any:
        return fill(Table(), self)


def entries(table: Any) -> Iterator[int]:
    """The indices of the entries that are alive."""
    size, index = table._size, table._oldest
    while index < len(table._alive):
        if item_at(table._alive, index):
            yield index
            if table._size != size:
                raise RuntimeError("a dict or set changed size during iteration")
        index += 1


@takes_unions
def _first_slot(key: Any) -> int:
    return primitive(MULTIPLY, None, hash_of(key), 0x2545F4914F6CDD1D) >> 32


@takes_unions
@outlined
def _slot(table: Any, key: Any) -> int:
    """Where the index has `key`, or the free place at which it would go."""
    mask = len(table._slots) - 1
    slot = _first_slot(key)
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
    if table._oldest != 0:  # an assignment would make a mere search count as a change
        table._oldest = 0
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
        while table._oldest < len(table._alive) and not item_at(table._alive, table._oldest):
            table._oldest += 1
        return item_at(table._values, index)
    if default is ABSENT:
        raise KeyError(key)
    return default


@outlined
def _drop_newest(table: Any) -> Any:
    """No search passes through the slot of the newest entry, so it can simply be freed."""
    key = table._keys.pop()
    if len(table._slots) > 0:
        mask, slot = len(table._slots) - 1, _first_slot(key)
        while table._slots[slot & mask] != len(table._keys):
            slot += 1
        table._slots[slot & mask] = _FREE
    table._alive.pop()
    return key, table._values.pop()


def fill(table: Any, source: Any) -> Any:
    for key, value in source.items() if isinstance(source, dict) else source:
        put(table, key, value)
    return table


@implements(dict.__eq__)
def equal(a: Any, b: Any) -> Any:
    if not isinstance(b, dict):
        return NotImplemented
    return len(a) == len(b) and all(key in b and alike(x, b[key]) for key, x in a.items())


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


@implements(dict.__ror__)
def merged_into(a: Any, b: Any, /) -> Any:
    return merged(b, a) if isinstance(b, dict) else NotImplemented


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


@implements(WITHOUT_KEYS)
def without_keys(table: Any, *keys: Any) -> Any:
    return {key: value for key, value in table.items() if key not in keys}
