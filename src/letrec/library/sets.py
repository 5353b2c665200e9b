"""Sets, which are tables without values and so keep the order of insertion, and deques."""

import collections
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from letrec.library.intrinsics import empty_sequence
from letrec.library.iteration import ABSENT, map_items
from letrec.library.registry import implements, takes_unions
from letrec.library.sequences import position_in
from letrec.library.tables import Hashed, Table, put, take
from letrec.standins import StandIn


class Set(Hashed, StandIn):
    stands_for: ClassVar[type] = set

    @classmethod
    def read(cls, source: Any) -> Self:
        return cls(**vars(Table.read(dict.fromkeys(source))))

    def write(self, target: Any) -> None:
        target.clear()
        target.update(key for key, alive in zip(self._keys, self._alive, strict=True) if alive)

    @takes_unions
    def add(self, key: Any, /) -> None:
        put(self, key, None)

    def remove(self, key: Any, /) -> None:
        take(self, key, ABSENT)

    def discard(self, key: Any, /) -> None:
        take(self, key, None)

    def pop(self) -> Any:
        for key in self:
            self.remove(key)
            return key
        raise KeyError("pop from an empty set")

    def copy(self) -> Any:
        return new_set(self)

    def update(self, *others: Any) -> None:
        for other in others:
            for key in other:
                self.add(key)

    def union(self, *others: Any) -> Any:
        result = new_set(self)
        result.update(*others)
        return result

    def intersection(self, other: Any, /) -> Any:
        return new_set(key for key in other if key in self)

    def difference(self, other: Any, /) -> Any:
        dropped = other if isinstance(other, set) else new_set(other)
        return new_set(key for key in self if key not in dropped)

    def issubset(self, other: Any, /) -> bool:
        return len(self.difference(other)) == 0

    def issuperset(self, other: Any, /) -> bool:
        return all(key in self for key in other)

    def isdisjoint(self, other: Any, /) -> bool:
        return not any(key in self for key in other)

    def __or__(self, other: Any) -> Any:
        return self.union(other) if isinstance(other, set) else NotImplemented

    def __and__(self, other: Any) -> Any:
        return self.intersection(other) if isinstance(other, set) else NotImplemented

    def __sub__(self, other: Any) -> Any:
        return self.difference(other) if isinstance(other, set) else NotImplemented

    def __xor__(self, other: Any) -> Any:
        return (self - other) | (other - self)

    def __ior__(self, other: Any) -> Any:
        return _become(self, self | other)

    def __iand__(self, other: Any) -> Any:
        return _become(self, self & other)

    def __isub__(self, other: Any) -> Any:
        return _become(self, self - other)

    def __ixor__(self, other: Any) -> Any:
        return _become(self, self ^ other)

    def __eq__(self, other: Any) -> Any:
        return isinstance(other, set) and len(self) == len(other) and self.issuperset(other)

    def __le__(self, other: Any) -> Any:
        return self.issubset(other) if isinstance(other, set) else NotImplemented

    def __ge__(self, other: Any) -> Any:
        return self.issuperset(other) if isinstance(other, set) else NotImplemented

    def __lt__(self, other: Any) -> Any:
        return self <= other and len(self) < len(other)

    def __gt__(self, other: Any) -> Any:
        return self >= other and len(self) > len(other)


def _become(target: Any, source: Any) -> Any:
    target.clear()
    target.update(source)
    return target


@implements(set)
def new_set(iterable: Any = (), /) -> Any:
    made = Set()
    made.update(iterable)
    return made


@dataclass(eq=False)
class Deque(StandIn):
    """Two stacks back to back: `_halves[0]` is the front, reversed."""

    stands_for: ClassVar[type] = collections.deque

    _halves: Any
    _changes: int
    maxlen: Any

    @classmethod
    def read(cls, source: Any) -> Self:
        return cls([[], list(source)], 0, source.maxlen)

    def write(self, target: Any) -> None:
        target.__init__([*reversed(self._halves[0]), *self._halves[1]], self.maxlen)

    def __len__(self) -> int:
        return len(self._halves[0]) + len(self._halves[1])

    def __getitem__(self, index: Any) -> Any:
        half, at = _place(self, index)
        return half[at]

    def __setitem__(self, index: Any, item: Any) -> None:
        half, at = _place(self, index)
        half[at] = item
        self._changes += 0  # tells the boundary that the deque has changed

    def __iter__(self) -> Iterator[Any]:
        changes = self._changes
        for index in range(len(self)):
            yield self[index]
            if self._changes != changes:
                raise RuntimeError("deque mutated during iteration")

    def __eq__(self, other: Any) -> Any:
        return isinstance(other, collections.deque) and list(self) == list(other)

    @takes_unions
    def append(self, item: Any, /) -> None:
        _add(self, 1, item)

    @takes_unions
    def appendleft(self, item: Any, /) -> None:
        _add(self, 0, item)

    def extend(self, iterable: Any, /) -> None:
        for item in list(iterable):
            self.append(item)

    def pop(self) -> Any:
        return _remove(self, 1)

    def popleft(self) -> Any:
        return _remove(self, 0)


def _place(deque: Any, index: Any) -> Any:
    front, back = deque._halves
    at = position_in(deque, index) - len(front)
    return (back, at) if at >= 0 else (front, -1 - at)


@takes_unions
def _add(deque: Any, end: int, item: Any) -> None:
    deque._changes += 1
    deque._halves[end].append(item)
    if (limit := deque.maxlen) is not None and len(deque) > limit:
        _remove(deque, 1 - end)


def _remove(deque: Any, end: int) -> Any:
    near, far = deque._halves[end], deque._halves[1 - end]
    if len(near) == 0:
        # Moving half keeps the cost constant, amortised, whichever ends are used.
        half = (len(far) + 1) // 2
        near.extend(far[:half][::-1])
        del far[:half]
    deque._changes += 1
    return near.pop()


@implements(collections.deque)
def new_deque(iterable: Any = (), maxlen: Any = None) -> Any:
    if maxlen is not None and maxlen < 0:
        raise ValueError("maxlen must be non-negative")
    deque = Deque([[], []], 0, maxlen)
    deque.extend(iterable)
    return deque


def map_deque(function: Any, deque: Any, *others: Any) -> Any:
    return new_deque(map_items(function, empty_sequence(list), deque, *others), deque.maxlen)
