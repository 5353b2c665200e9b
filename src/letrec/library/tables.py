"""Hash tables: dicts whose keys are only known at run time, and what is built like them."""

import collections
import operator
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from letrec.frontend.ops import WITHOUT_KEYS
from letrec.library.hashing import hash_of
from letrec.library.intrinsics import primitive, push, refuse, replace_item
from letrec.library.iteration import ABSENT, item_at
from letrec.library.registry import implements, outlined, takes_unions
from letrec.library.sequences import alike, each, truncate
from letrec.primitives.scalar import ADD, MULTIPLY
from letrec.standins import StandIn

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
        return find(self, key) != _FREE

    def clear(self) -> None:
        for column in (self._keys, self._values, self._alive, self._slots):
            truncate(column, 0)
        self._size = self._oldest = 0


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
        return refuse("comparing the values of a dict")


class SetLike(Values):
    def _relate(self, other: Any, relation: Any) -> Any:
        if not isinstance(other, (SetLike, set, frozenset)):
            return NotImplemented
        if relation in (operator.gt, operator.ge):
            return relation(len(self), len(other)) and all(key in self for key in other)
        return relation(len(self), len(other)) and all(key in other for key in self)

    def __eq__(self, other: Any) -> Any:
        return self._relate(other, operator.eq)

    def __lt__(self, other: Any) -> Any:
        return self._relate(other, operator.lt)

    def __le__(self, other: Any) -> Any:
        return self._relate(other, operator.le)

    def __gt__(self, other: Any) -> Any:
        return self._relate(other, operator.gt)

    def __ge__(self, other: Any) -> Any:
        return self._relate(other, operator.ge)

    def isdisjoint(self, other: Any, /) -> bool:
        return not any(key in self for key in other)

    def __and__(self, other: Any) -> Any:
        if isinstance(other, set) and len(self) <= len(other):
            return other.intersection(self)
        if isinstance(other, SetLike) and len(other) > len(self):
            return {key for key in self if key in other}
        return {key for key in other if key in self}

    def __rand__(self, other: Any) -> Any:
        return self & other

    def __or__(self, other: Any) -> Any:
        return _changed(self, "update", other)

    def __ror__(self, other: Any) -> Any:
        return _changed(other, "update", self)

    def __sub__(self, other: Any) -> Any:
        return _changed(self, "difference_update", other)

    def __rsub__(self, other: Any) -> Any:
        return _changed(other, "difference_update", self)

    def __xor__(self, other: Any) -> Any:
        return _changed(self, "symmetric_difference_update", other)

    def __rxor__(self, other: Any) -> Any:
        return _changed(other, "symmetric_difference_update", self)


def _changed(first: Any, method: str, second: Any) -> Any:
    result = set(first.table if isinstance(first, Keys) else first)
    getattr(result, method)(second)
    return result


class Keys(SetLike):
    def __iter__(self) -> Iterator[Any]:
        yield from self.table

    def __contains__(self, key: Any) -> bool:
        return key in self.table


class Items(SetLike):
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
        return _tallied(self, other, max)

    def __and__(self, other: Any) -> Any:
        return _tallied(self, other, min)

    def __add__(self, other: Any) -> Any:
        return _tallied(self, other, operator.add)

    def __sub__(self, other: Any) -> Any:
        return _tallied(self, other, operator.sub)

    def __ior__(self, other: Any) -> Any:
        return _tally_into(self, other, max)

    def __iand__(self, other: Any) -> Any:
        return _tally_into(self, other, min)

    def __iadd__(self, other: Any) -> Any:
        return _tally_into(self, other, operator.add)

    def __isub__(self, other: Any) -> Any:
        return _tally_into(self, other, operator.sub)

    def __pos__(self) -> Any:
        return self + Tally()

    def __neg__(self) -> Any:
        return Tally() - self

    def __le__(self, other: Any) -> Any:
        return all(self[key] <= other[key] for table in (self, other) for key in table)

    def __lt__(self, other: Any) -> Any:
        return self <= other and self != other

    def update(self, other: Any = (), /, **named: Any) -> None:
        for source in (other, named):
            for key, count in _counts(source):
                self[key] += count

    def subtract(self, other: Any = (), /, **named: Any) -> None:
        for source in (other, named):
            for key, count in _counts(source):
                self[key] -= count

    def elements(self) -> Iterator[Any]:
        for key, count in Items(self):
            for _ in range(count):
                yield key

    def copy(self) -> Any:
        return fill(Tally(), self)

    def total(self) -> Any:
        return sum(Values(self))

    def most_common(self, n: Any = None) -> Any:
        ranked = sorted(Items(self), key=lambda entry: entry[1], reverse=True)
        return ranked if n is None else ranked[: max(n, 0)]


def _counts(source: Any) -> Any:
    return source.items() if isinstance(source, dict) else ((key, 1) for key in source)


def _tally_into(tally: Any, other: Any, combine: Any) -> Any:
    for key in dict.fromkeys([*tally, *other]):
        if (count := combine(tally[key], other.get(key, 0))) > 0:
            tally[key] = count
        else:
            del tally[key]
    return tally


def _tallied(tally: Any, other: Any, combine: Any) -> Any:
    if not isinstance(other, collections.Counter):
        return NotImplemented
    return _tally_into(tally.copy(), other, combine)


@implements(collections.Counter)
def new_tally(source: Any = (), /, **named: Any) -> Any:
    tally = Tally()
    tally.update(source, **named)
    return tally


@dataclass(eq=False)
class OrderedTable(Table):
    stands_for = collections.OrderedDict

    def keys(self) -> Any:
        return Keys(self)

    def values(self) -> Any:
        return Values(self)

    def items(self) -> Any:
        return Items(self)

    def copy(self) -> Any:
        return fill(OrderedTable(), self)

    def __eq__(self, other: Any) -> Any:
        if isinstance(other, collections.OrderedDict) and list(self) != list(other):
            return False
        return equal(self, other)

    def popitem(self, last: bool = True) -> Any:
        if last or len(self) == 0:
            return Table.popitem(self)
        key = self._keys[self._oldest]
        return key, take(self, key, ABSENT)

    def move_to_end(self, key: Any, last: bool = True) -> None:
        value, others = take(self, key, ABSENT), []
        if not last:
            others.extend(Items(self))
            self.clear()
        put(self, key, value)
        fill(self, others)


@implements(collections.OrderedDict)
def new_ordered_table(source: Any = (), /, **named: Any) -> Any:
    return fill(fill(OrderedTable(), source), named)


def map_table(function: Any, table: Any, *others: Any) -> Any:
    """A dict with `function` of the values that all of these have for each key."""
    for other in others:
        if len(other) != len(table) or not all(key in other for key in table):
            raise ValueError("tree_map needs values of one structure, but the keys of dicts differ")
    mapped = {key: function(value, *each(lookup_in, others, key)) for key, value in table.items()}
    if isinstance(table, collections.defaultdict):
        return new_default_table(table.default_factory, mapped)
    if isinstance(table, collections.OrderedDict):
        return new_ordered_table(mapped)
    return fill(Tally(), mapped) if isinstance(table, collections.Counter) else mapped


def lookup_in(table: Any, key: Any) -> Any:
    return table[key]


@implements(WITHOUT_KEYS)
def without_keys(table: Any, *keys: Any) -> Any:
    return {key: value for key, value in table.items() if key not in keys}
