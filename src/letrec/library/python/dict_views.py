"""What `keys()`, `values()` and `items()` give."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from letrec.library.intrinsics import refuse
from letrec.library.python.iteration import item_at
from letrec.library.python.sequences import alike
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


def _comparison(relation: Any) -> Any:
    def compare(self: Any, other: Any) -> Any:
        if not isinstance(other, (SetLike, set, frozenset)):
            return NotImplemented
        if relation in (operator.gt, operator.ge):
            return relation(len(self), len(other)) and all(key in self for key in other)
        return relation(len(self), len(other)) and all(key in other for key in self)

    return compare


def _operators(method: str) -> Any:
    """An operator and its reflection, which change a set of the left operand by this method."""

    def forward(first: Any, second: Any) -> Any:
        result = set(first.table if isinstance(first, Keys) else first)
        getattr(result, method)(second)
        return result

    return forward, lambda second, first: forward(first, second)


class SetLike(Values):
    __eq__ = _comparison(operator.eq)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)
    __or__, __ror__ = _operators("update")
    __sub__, __rsub__ = _operators("difference_update")
    __xor__, __rxor__ = _operators("symmetric_difference_update")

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

    def __contains__(self, item: Any) -> bool:
        if not isinstance(item, tuple) or len(item) != 2:
            return False
        return item[0] in self.table and alike(self.table[item[0]], item[1])


@implements(dict.keys, cls=Keys)
@implements(dict.values, cls=Values)
@implements(dict.items, cls=Items)
def _view(cls: Any, table: Any, /) -> Any:
    return cls(table)
