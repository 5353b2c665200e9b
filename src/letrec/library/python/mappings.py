"""The dicts of `collections`."""

import collections
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from letrec.host.atomic import do
from letrec.library.python.dict_views import Items, Keys, Values
from letrec.library.python.iteration import ABSENT
from letrec.library.python.sequences import each
from letrec.library.python.tables import Table, equal, fill, put, take
from letrec.library.registry import implements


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
        do(setattr, target, "default_factory", self.default_factory)

    def shows(self, source: Any) -> Any:
        has_factory = do(operator.is_, source.default_factory, self.default_factory)
        return has_factory & super().shows(source)

    def merge(self, base: Self, target: Any) -> None:
        super().merge(base, target)
        target.default_factory = self.default_factory

    def __missing__(self, key: Any) -> Any:
        if (factory := self.default_factory) is None:
            raise KeyError(key)
        put(self, key, value := factory())
        return value

    def copy(self) -> Any:
        return defaultdict(self.default_factory, self)

    def __ror__(self, other: Any) -> Any:
        if not isinstance(other, dict):
            return NotImplemented
        return fill(defaultdict(self.default_factory, other), self)


@implements(collections.defaultdict)
def defaultdict(default_factory: Any = None, source: Any = (), /, **named: Any) -> Any:
    table = fill(DefaultTable(default_factory=default_factory), source)
    return fill(table, named) if named else table


def _operators(combine: Any) -> Any:
    """An operator of a `Counter`, and its form that works in place."""

    def in_place(tally: Any, other: Any) -> Any:
        for key in dict.fromkeys([*tally, *other]):
            if (count := combine(tally[key], other.get(key, 0))) > 0:
                tally[key] = count
            else:
                del tally[key]
        return tally

    def on_copy(tally: Any, other: Any) -> Any:
        is_tally = isinstance(other, collections.Counter)
        return in_place(tally.copy(), other) if is_tally else NotImplemented

    return on_copy, in_place


class Tally(Table):
    stands_for = collections.Counter

    __or__, __ior__ = _operators(max)
    __and__, __iand__ = _operators(min)
    __add__, __iadd__ = _operators(operator.add)
    __sub__, __isub__ = _operators(operator.sub)

    def __missing__(self, key: Any) -> Any:
        return 0

    def __delitem__(self, key: Any) -> None:
        take(self, key, None)

    def __eq__(self, other: Any) -> Any:
        if not isinstance(other, collections.Counter):
            return equal(self, other)
        return all(self[key] == other[key] for table in (self, other) for key in table)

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


@implements(collections.Counter)
def new_tally(source: Any = (), /, **named: Any) -> Any:
    tally = Tally()
    tally.update(source, **named)
    return tally


class OrderedTable(Table):
    stands_for = _builtin = collections.OrderedDict

    def keys(self) -> Any:
        return Keys(self)

    def values(self) -> Any:
        return Values(self)

    def items(self) -> Any:
        return Items(self)

    def copy(self) -> Any:
        return fill(OrderedTable(), self)

    def __ror__(self, other: Any) -> Any:
        return fill(new_ordered_table(other), self) if isinstance(other, dict) else NotImplemented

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
        value = take(self, key, ABSENT)
        others: list[Any] = []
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
    mapped = {
        key: function(value, *each(operator.getitem, others, key)) for key, value in table.items()
    }
    if isinstance(table, collections.defaultdict):
        return defaultdict(table.default_factory, mapped)
    if isinstance(table, collections.OrderedDict):
        return new_ordered_table(mapped)
    return fill(Tally(), mapped) if isinstance(table, collections.Counter) else mapped
