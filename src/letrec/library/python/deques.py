"""`collections.deque`."""

import collections
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from letrec.host.atomic import do
from letrec.host.standins import StandIn, are_same, is_unchanged
from letrec.library.intrinsics import empty_sequence
from letrec.library.python.iteration import map_items
from letrec.library.python.sequences import count_of, index_of, position_in
from letrec.library.registry import implements, takes_unions


@dataclass(eq=False)
class Deque(StandIn):
    """Two stacks back to back: `_halves[0]` is the front, reversed."""

    stands_for: ClassVar[type] = collections.deque
    layers: ClassVar[int] = 2

    _halves: Any
    _changes: int
    maxlen: Any

    @classmethod
    def read(cls, source: Any) -> Self:
        return cls([[], do(list, source)], 0, source.maxlen)

    def write(self, target: Any) -> None:
        do(collections.deque.__init__, target, self._items(), self.maxlen)

    def _items(self) -> Any:
        return self._halves[0][::-1] + self._halves[1]

    def shows(self, source: Any) -> Any:
        return are_same(self._items(), do(list, source))

    def merge(self, base: Self, target: Any) -> None:
        """Any change is some items taken from the left, and some added on the right."""
        old, new = base._items(), self._items()
        if base.shows(target):
            self.write(target)
            return
        starts = range(max(len(old) - len(new), 0), len(old) + 1)
        taken = next(
            at
            for at in starts
            if all(map(is_unchanged, map(old.__getitem__, range(at, len(old))), new))
        )
        for _ in range(min(taken, len(target))):
            target.popleft()
        target.extend(new[len(old) - taken :])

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

    def extendleft(self, iterable: Any, /) -> None:
        for item in list(iterable):
            self.appendleft(item)

    def rotate(self, n: Any = 1, /) -> None:
        if len(self) > 1:
            steps = n % len(self)
            end = 1 if steps <= len(self) // 2 else 0
            for _ in range(steps if end else len(self) - steps):
                _add(self, 1 - end, _remove(self, end))

    def reverse(self) -> None:
        self._halves.reverse()
        self._changes += 1

    def clear(self) -> None:
        for half in self._halves:
            half.clear()
        self._changes += 1

    def copy(self) -> Any:
        return new_deque(self, self.maxlen)

    count, index = count_of, index_of

    def __delitem__(self, index: Any) -> None:
        half, at = _place(self, index)
        del half[at]
        self._changes += 1

    def remove(self, item: Any, /) -> None:
        del self[self.index(item)]

    def insert(self, index: Any, item: Any, /) -> None:
        if len(self) == self.maxlen:
            raise IndexError("deque already at its maximum size")
        items = list(self)
        items.insert(index, item)
        self.clear()
        self.extend(items)

    def __iadd__(self, iterable: Any) -> Any:
        self.extend(iterable)
        return self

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
