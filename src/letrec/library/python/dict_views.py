"""What `keys()`, `values()` and `items()` give."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from letrec.library.intrinsics import refuse
from letrec.library.python.iteration import item_at
from letrec.library.python.tables import entries
from letrec.library.registry import imitates, implements


@imitates(type({}.values()))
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


@imitates(type({}.keys()))
class Keys(SetLike):
    def __iter__(self) -> Iterator[Any]:
        yield from self.table

    def __contains__(self, key: Any) -> bool:
        return key in self.table


@imitates(type({}.items()))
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
