"""Sets. Keys take the places that they take in CPython's table, and so iterate in its order."""

import ctypes
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress, repeat
from typing import Any, ClassVar, Self

from letrec.host.atomic import do
from letrec.host.parts import fill_set
from letrec.host.standins import StandIn, is_unchanged
from letrec.library.intrinsics import push, replace_item
from letrec.library.python import remote
from letrec.library.python.hashing import hash_of, hash_unordered, right, wrapped
from letrec.library.python.iteration import item_at
from letrec.library.python.sequences import alike, append_run, truncate
from letrec.library.registry import implements, outlined, takes_unions

_FREE, _SMALLEST, _NEIGHBOURS = -1, 8, 9


class _Header(ctypes.Structure):
    """The start of CPython's set. Its table holds pairs of key and hash."""

    _fields_ = (
        ("object", ctypes.c_byte * object.__basicsize__),
        *((name, ctypes.c_ssize_t) for name in ("fill", "used", "mask")),
        ("table", ctypes.POINTER(ctypes.c_ssize_t)),
        *((name, ctypes.c_ssize_t) for name in ("hash", "finger")),
    )


def _of_sets(method: Any) -> Any:
    """The operator for a method. It takes nothing but sets."""
    return lambda members, other: method(members, other) if is_set(other) else NotImplemented


@dataclass(eq=False)
class Members:
    """Entries in the order of insertion, and the index of an entry in each slot that is taken.

    The slot of a removed key keeps its entry, marked dead, until another key takes both.
    """

    _keys: Any
    _hashes: Any
    _alive: Any
    _slots: Any
    _size: int = 0
    _finger: int = 0
    """Where `pop` looks first."""
    _unchecked: Any = None
    """Whether the hashes may go by the addresses of other objects. None if they never do."""

    @classmethod
    def read(cls, source: Any) -> Self:
        header, keys = do(_Header.from_address, do(id, source)), do(list, source)
        table = header.table[do(slice, 2 * header.mask + 2)]
        codes, count = table[1::2], do(len, keys)
        places = do(range, do(len, codes))
        is_dead = do(list, do(map, operator.eq, codes, repeat(-1)))
        is_living = do(map, operator.gt, do(map, bool, table[::2]), is_dead)
        dead = do(list, do(compress, places, is_dead)) * do(bool, keys)
        taken, buried = do(list, do(compress, places, is_living)) + dead, do(len, dead)
        entries = do(dict, do(zip, taken, places))
        slots = do(list, do(map, entries.get, places, repeat(_FREE)))
        hashes = do(list, do(map, operator.getitem, do(repeat, codes), taken))
        alive = [True] * count + [False] * buried
        is_plain = do(frozenset({int, str}).issuperset, do(map, type, keys))
        unchecked = do(operator.getitem, (True, None), is_plain)
        return cls(keys + keys[:1] * buried, hashes, alive, slots, count, header.finger, unchecked)

    def contents(self) -> Any:
        return do(list, do(compress, self._keys, self._alive))

    def forget_hashes(self) -> None:
        self._unchecked = True

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[Any]:
        size, slot = self._size, 0
        while slot < len(self._slots):
            if (index := item_at(self._slots, slot)) != _FREE and item_at(self._alive, index):
                yield item_at(self._keys, index)
                if self._size != size:
                    raise RuntimeError("Set changed size during iteration")
            slot += 1

    def __contains__(self, key: Any) -> bool:
        if remote.is_remote(self, key):
            return remote.has_key(self, key)
        return _find(self, frozenset(key) if isinstance(key, set) else key) != _FREE

    def copy(self) -> Any:
        return _like(self, self)

    def union(self, *others: Any) -> Any:
        result = _like(self, self)
        for other in others:
            _update(result, other)
        return result

    def intersection(self, *others: Any) -> Any:
        result = self if others else self.copy()
        for other in others:
            result = _common(result, other)
        return result

    def difference(self, *others: Any) -> Any:
        result = _without(self, others[0]) if others else self.copy()
        for other in others[1:]:
            _subtract(result, other)
        return result

    def symmetric_difference(self, other: Any, /) -> Any:
        result = _like(self, other)
        _toggle(result, self)
        return result

    def issubset(self, other: Any, /) -> bool:
        return _all_in(self, other if is_set(other) else set(other))

    def issuperset(self, other: Any, /) -> bool:
        return _all_in(other, self)

    def isdisjoint(self, other: Any, /) -> bool:
        return not any(key in self for key in _in_any_order(other))

    __or__, __xor__ = _of_sets(union), _of_sets(symmetric_difference)
    __and__, __sub__ = _of_sets(intersection), _of_sets(difference)
    __le__, __ge__ = _of_sets(issubset), _of_sets(issuperset)
    __eq__ = _of_sets(lambda a, b: len(a) == len(b) and _all_in(a, b))
    __lt__ = _of_sets(lambda a, b: len(a) < len(b) and _all_in(a, b))
    __gt__ = _of_sets(lambda a, b: len(a) > len(b) and _all_in(b, a))


class FrozenSet(Members, StandIn):
    stands_for: ClassVar[type] = frozenset
    is_immutable: ClassVar[bool] = True

    def write(self, target: Any) -> None:
        fill_set(target, self.contents())

    def __hash__(self) -> int:
        return hash_unordered(self)


def _in_place(change: Any) -> Any:
    def operate(members: Any, other: Any) -> Any:
        if not is_set(other):
            return NotImplemented
        change(members, other)
        return members

    return operate


class Set(Members, StandIn):
    stands_for: ClassVar[type] = set
    caches: ClassVar[tuple[str, ...]] = ("_unchecked",)
    hashed: ClassVar[str | None] = "_keys"

    def write(self, target: Any) -> None:
        target.clear()
        target.update(self.contents())

    def shows(self, source: Any) -> Any:
        return do(operator.eq, source, do(set, self.contents()))

    def merge(self, base: Self, target: Any) -> None:
        old = {key: key for key in base.contents()}
        keys = self.contents()
        added = [key for key in keys if key not in old or not is_unchanged(key, old[key])]
        target.difference_update(old.keys() - keys, filter(old.__contains__, added))
        target.update(added)

    @takes_unions
    def add(self, key: Any, /) -> None:
        _add(self, key)

    def remove(self, key: Any, /) -> None:
        if not _discard(self, key):
            raise KeyError(key)

    def discard(self, key: Any, /) -> None:
        _discard(self, key)

    def pop(self) -> Any:
        if self._size == 0:
            raise KeyError("pop from an empty set")
        while True:
            slot = self._finger & len(self._slots) - 1
            self._finger = slot + 1
            if (index := self._slots[slot]) != _FREE and self._alive[index]:
                self._alive[index] = False
                self._size -= 1
                return self._keys[index]

    def clear(self) -> None:
        _empty(self)

    def update(self, *others: Any) -> None:
        for other in others:
            _update(self, other)

    def intersection_update(self, *others: Any) -> None:
        _become(self, self.intersection(*others))

    def difference_update(self, *others: Any) -> None:
        for other in others:
            _subtract(self, other)

    def symmetric_difference_update(self, other: Any, /) -> None:
        _toggle(self, other if is_set(other) or isinstance(other, dict) else set(other))

    __ior__, __iand__ = _in_place(update), _in_place(intersection_update)
    __isub__, __ixor__ = _in_place(difference_update), _in_place(symmetric_difference_update)


def is_set(value: Any) -> bool:
    return isinstance(value, (set, frozenset))


def _in_any_order(keys: Any) -> Iterator[Any]:
    """The entries of a set lie side by side, where most of its slots are free."""
    if is_set(keys):
        for index, key in enumerate(keys._keys):
            if item_at(keys._alive, index):
                yield key
    else:
        yield from keys


def _all_in(keys: Any, members: Any) -> bool:
    return all(key in members for key in _in_any_order(keys))


def _probes(slots: Any, code: int) -> Iterator[int]:
    """The slots for a hash: runs of neighbours, and jumps that bring in its higher bits."""
    mask, rest = len(slots) - 1, code
    start = slot = code & mask
    while True:
        yield slot
        if slot < start + _NEIGHBOURS <= mask:
            slot += 1
        else:
            rest = right(rest, 5)
            start = slot = wrapped(start, 5, rest + 1) & mask


@takes_unions
@outlined
def _search(members: Any, key: Any, code: int) -> int:
    """The slot that has a key, or else the one that it would take."""
    vacated = _FREE
    for slot in _probes(members._slots, code):
        if (index := item_at(members._slots, slot)) == _FREE:
            return slot if vacated == _FREE else vacated
        if not item_at(members._alive, index):
            vacated = slot
        elif item_at(members._hashes, index) == code and alike(item_at(members._keys, index), key):
            return slot
    return _FREE


@takes_unions
def _find(members: Any, key: Any) -> int:
    if members._unchecked:
        _check(members)
    index = item_at(members._slots, _search(members, key, hash_of(key)))
    return index if index != _FREE and item_at(members._alive, index) else _FREE


@outlined
def _check(members: Any) -> None:
    members._unchecked = stale = False
    for index, key in enumerate(members._keys):
        if item_at(members._alive, index):
            stale |= (code := hash_of(key)) != item_at(members._hashes, index)
            replace_item(members._hashes, index, code)
    if stale:
        _resize(members, len(members._slots) - 1)


@takes_unions
@outlined
def _add(members: Any, key: Any) -> None:
    if members._unchecked:
        _check(members)
    slot = _search(members, key, code := hash_of(key))
    if (index := item_at(members._slots, slot)) == _FREE:
        replace_item(members._slots, slot, len(members._keys))
        _append(members, key, code)
        if _is_crowded(members, 0):
            _resize(members, _roomy(members._size))
    elif not item_at(members._alive, index):
        replace_item(members._keys, index, key)
        replace_item(members._hashes, index, code)
        replace_item(members._alive, index, True)
        members._size += 1


@takes_unions
def _append(members: Any, key: Any, code: int) -> None:
    push(members._keys, key)
    push(members._hashes, code)
    push(members._alive, True)
    members._size += 1


@takes_unions
@outlined
def _discard(members: Any, key: Any) -> bool:
    if (index := _find(members, key)) != _FREE:
        replace_item(members._alive, index, False)
        members._size -= 1
    return index != _FREE


def _is_crowded(members: Any, coming: int) -> bool:
    return (len(members._keys) + coming) * 5 >= (len(members._slots) - 1) * 3


def _roomy(size: int) -> int:
    return size * (2 if size > 50_000 else 4)


@outlined
def _empty(members: Any) -> None:
    for column in (members._keys, members._hashes, members._alive):
        truncate(column, 0)
    _free(members._slots, _SMALLEST)
    members._size = 0


def _resize(members: Any, beyond: int) -> None:
    _drop_dead(members._keys, members._alive)
    _place_anew(members._hashes, members._alive, members._slots, beyond)


@outlined
def _drop_dead(column: Any, alive: Any) -> None:
    kept = 0
    for index, is_alive in enumerate(alive):
        if is_alive:
            replace_item(column, kept, item_at(column, index))
            kept += 1
    truncate(column, kept)


@outlined
def _place_anew(hashes: Any, alive: Any, slots: Any, beyond: int) -> None:
    """Drop the dead entries, and place the others in the order of their old slots."""
    capacity, old = _SMALLEST, slots[:]
    while capacity <= beyond:
        capacity *= 2
    if not all(alive):
        _renumber(old, alive)
        _drop_dead(hashes, alive)
        _drop_dead(alive, alive)
    _free(slots, capacity)
    for index in old:
        if index == _FREE:
            continue
        for slot in _probes(slots, item_at(hashes, index)):
            if item_at(slots, slot) == _FREE:
                replace_item(slots, slot, index)
                break


@outlined
def _renumber(slots: Any, alive: Any) -> None:
    places = [0]
    for is_alive in alive:
        push(places, item_at(places, len(places) - 1) + is_alive)
    for slot, at in enumerate(slots):
        if at != _FREE:
            replace_item(slots, slot, item_at(places, at) if item_at(alive, at) else _FREE)


@outlined
def _free(slots: Any, count: int) -> None:
    truncate(slots, _SMALLEST)
    for slot in range(_SMALLEST):
        replace_item(slots, slot, _FREE)
    while len(slots) < count:
        append_run(slots, slots, 0, len(slots))


@outlined
def _overwrite(column: Any, source: Any) -> None:
    truncate(column, 0)
    append_run(column, source, 0, len(source))


def _become(members: Any, other: Any) -> None:
    _overwrite(members._keys, other._keys)
    _overwrite(members._hashes, other._hashes)
    _overwrite(members._alive, other._alive)
    _overwrite(members._slots, other._slots)
    members._size, members._unchecked = other._size, other._unchecked


def _takes_table(members: Any, other: Any, beyond: int) -> bool:
    """Whether an empty set, once it has room beyond this, would get the very table of another."""
    if not is_set(other) or len(members._keys) > 0 or len(other._keys) > len(other):
        return False
    return len(other._slots) >> 1 <= max(beyond, _SMALLEST - 1) < len(other._slots)


def _update(members: Any, other: Any) -> None:
    if is_set(other) and (len(other) == 0 or other is members):
        return
    wanted = len(members._slots) - 1
    if (is_set(other) or type(other) is dict) and _is_crowded(members, len(other)):
        wanted = (len(members) + len(other)) * 2
        if not _takes_table(members, other, wanted):
            _resize(members, wanted)
    if _takes_table(members, other, wanted):
        _become(members, other)
        return
    for key in other:
        _add(members, key)


def _common(members: Any, other: Any) -> Any:
    if other is members:
        return members.copy()
    result = _like(members, ())
    if is_set(other) and len(other) > len(members):
        _update(result, (key for key in members if key in other))
    else:
        _update(result, (key for key in other if key in members))
    return result


def _without(members: Any, other: Any) -> Any:
    if (is_set(other) or type(other) is dict) and len(members) >> 2 <= len(other):
        return _like(members, (key for key in members if key not in other))
    result = _like(members, members)
    _subtract(result, other)
    return result


def _subtract(members: Any, other: Any) -> None:
    if other is members:
        _empty(members)
    for key in _in_any_order(other):
        _discard(members, key)
    if len(members._keys) - len(members) > (len(members._slots) - 1) // 4:
        _resize(members, _roomy(len(members)))


def _toggle(members: Any, other: Any) -> None:
    if other is members:
        _empty(members)
    for key in other:
        if not _discard(members, key):
            _add(members, key)


def _like(members: Any, iterable: Any) -> Any:
    return set(iterable) if isinstance(members, set) else frozenset(iterable)


@outlined
def _new_index() -> Any:
    """Made in one place, these lists have one type in all sets, which then share code."""
    return [], [], [_FREE, _FREE, _FREE, _FREE, _FREE, _FREE, _FREE, _FREE]


@implements(set, cls=Set)
@implements(frozenset, cls=FrozenSet)
def _filled(cls: Any, iterable: Any = (), /) -> Any:
    members = cls([], *_new_index())
    _update(members, iterable)
    return members
