"""Iteration, and the builtins that make or consume iterators."""

import builtins
import math
import sys
from collections import deque
from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np

from letrec.frontend.ops import CURSOR, EXHAUSTED, NEW_ITERATOR, PRESENT
from letrec.library.intrinsics import (
    anew,
    as_index,
    is_fixed,
    load,
    may_stop,
    pick,
    primitive,
    push,
    unrolled,
)
from letrec.library.registry import implements, takes_unions
from letrec.primitives.heap import GET_ITEM
from letrec.primitives.scalar import ADD, MULTIPLY

ABSENT = type("absent", (), {})
"""Stands for no value, where None is a value like any other."""


_REVERSED_HERE = (list, range, dict, deque)


def is_sequence(value: Any) -> bool:
    return isinstance(value, (list, tuple, range, str, np.ndarray))


def item_at(sequence: Any, index: int) -> Any:
    """`sequence[index]`, for an index that is known to be in range."""
    if is_fixed(sequence):
        return sequence[index]
    if isinstance(sequence, np.ndarray):
        if sequence.ndim == 1:
            return load(sequence, index)
        return anew(pick(sequence, 0, index))
    if isinstance(sequence, range):
        offset = primitive(MULTIPLY, None, index, sequence.step)
        return primitive(ADD, None, sequence.start, offset)
    if isinstance(sequence, str):
        return sequence[index]
    return primitive(GET_ITEM, None, sequence, index)


def iterate(value: Any) -> Any:
    """A tuple or generator with the items of anything else that a `for` takes."""
    if is_fixed(value):
        return (*value,)
    if is_sequence(value):
        return _by_index(value)
    source = value.__iter__()
    return _until_exhausted(source) if hasattr(source, "__next__") else source


def _by_index(sequence: Any) -> Iterator[Any]:
    index = 0
    # The length is read on every pass, since the loop may append to its own list.
    while index < len(sequence):
        yield item_at(sequence, index)
        index = primitive(ADD, None, index, 1)


def by_subscripts(value: Any) -> Iterator[Any]:
    """The items of an object that has `__getitem__` and no `__iter__`."""
    index = 0
    while True:
        try:
            item = value[index]
        except (IndexError, StopIteration):
            return
        yield item
        index += 1


def iterator(value: Any) -> Iterator[Any]:
    yield from value


def _until_exhausted(source: Any) -> Iterator[Any]:
    while (item := next(source, EXHAUSTED)) is not EXHAUSTED:
        yield PRESENT(item)


@implements(builtins.enumerate)
@takes_unions
def numbered(iterable: Any, start: Any = 0) -> Iterator[Any]:
    index = as_index(start)
    for item in iterable:
        yield index, item
        index += 1


@takes_unions
def _follower(value: Any) -> Any:
    """What `zip` reads beside its first argument: a sequence by index, or else a cursor."""
    # One iterator may be given twice, and each place needs its own pending item.
    return value if is_sequence(value) else NEW_ITERATOR(CURSOR(value).step)


def _follow(follower: Any, index: int) -> Any:
    if is_sequence(follower):
        return item_at(follower, index)
    item, follower.pending = follower.pending, EXHAUSTED
    return PRESENT(item)


def _has_item(follower: Any, index: int) -> bool:
    if is_sequence(follower):
        return index < len(follower)
    follower.pending = follower.step()
    return follower.pending is not EXHAUSTED


@implements(builtins.zip)
@takes_unions
def zipped(*iterables: Any, strict: bool = False) -> Any:
    if not is_fixed(iterables) or len(iterables) == 0:
        return _columns([_follower(iterable) for iterable in iterables], strict)
    followers: Any = ()
    for other in iterables[1:]:
        followers += (_follower(other),)
    return rows(iterables[0], followers, strict)


def rows(leader: Any, followers: Any, strict: bool) -> Iterator[Any]:
    index = 0
    for item in leader:
        if not _all_have_items(followers, index):
            if strict:
                raise ValueError("zip() has an argument that is shorter than its first")
            return
        yield _row(item, followers, index)
        index = primitive(ADD, None, index, 1)
    if strict:
        for follower in followers:
            if _has_item(follower, index):
                raise ValueError("zip() has an argument that is longer than its first")


def _all_have_items(followers: Any, index: int) -> bool:
    for follower in followers:  # noqa: SIM110
        if not _has_item(follower, index):
            return False
    return True


@takes_unions
def _row(item: Any, followers: Any, index: int) -> Any:
    row: Any = (item,)
    for follower in followers:
        row += (_follow(follower, index),)
    return row


def _columns(sources: Any, strict: bool) -> Iterator[Any]:
    """`zip(*sources)`, where only the run knows how many there are."""
    if len(sources) == 0:
        return
    if is_fixed(sources[0]):
        for index in unrolled(len(sources[0])):
            yield tuple([row[index] for row in sources])
        return
    index = 0
    while _all_have_items(sources, index):
        yield tuple([_follow(row, index) for row in sources])
        index += 1
    if strict and any(_is_longer(row, index) for row in sources):
        raise ValueError("zip() has arguments of different lengths")


def _is_longer(follower: Any, length: int) -> bool:
    pending = not is_sequence(follower) and follower.pending is not EXHAUSTED
    return pending or _has_item(follower, length)


@takes_unions
def unless_stopped(function: Any, /, *args: Any) -> Any:
    """A `StopIteration` from the function of a builtin iterator is the end of that iterator."""
    if not may_stop():
        return function(*args)
    try:
        return function(*args)
    except StopIteration:
        return EXHAUSTED


def mapped(function: Any, *iterables: Any, strict: bool = False) -> Iterator[Any]:
    for row in zipped(*iterables, strict=strict):
        if (item := unless_stopped(function, *row)) is EXHAUSTED:
            return
        yield item


def _mapped_without_keywords(function: Any, *iterables: Any) -> Any:
    return mapped(function, *iterables)


implements(builtins.map)(mapped if sys.version_info >= (3, 14) else _mapped_without_keywords)


@implements(builtins.filter)
def filtered(function: Any, iterable: Any) -> Iterator[Any]:
    for item in iterable:
        if (verdict := item if function is None else unless_stopped(function, item)) is EXHAUSTED:
            return
        if verdict:
            yield item


@implements(builtins.reversed)
def backwards(sequence: Any, /) -> Any:
    if is_fixed(sequence):
        return iterator(sequence[::-1])
    if isinstance(sequence, set) or not hasattr(sequence, "__len__"):
        raise TypeError("the argument of reversed() is not reversible")
    if not isinstance(sequence, _REVERSED_HERE) and hasattr(sequence, "__reversed__"):
        return sequence.__reversed__()
    if isinstance(sequence, dict) or not hasattr(sequence, "__getitem__"):
        return backwards(list(sequence))
    return _from_the_end(sequence, len(sequence))


def _from_the_end(sequence: Any, index: int) -> Iterator[Any]:
    while 0 < index <= len(sequence):
        index -= 1
        yield item_at(sequence, index) if is_sequence(sequence) else sequence[index]


@implements(math.prod)
def prod(iterable: Any, /, *, start: Any = 1) -> Any:
    for item in iterable:
        start = start * item
    return start


def folded(function: Any, iterable: Any, /, initial: Any = ABSENT) -> Any:
    for item in iterable:
        initial = item if initial is ABSENT else function(initial, item)
    if initial is ABSENT:
        raise TypeError("reduce() of empty iterable with no initial value")
    return initial


def _folded_without_keywords(function: Any, iterable: Any, initial: Any = ABSENT, /) -> Any:
    return folded(function, iterable, initial)


implements(reduce)(folded if sys.version_info >= (3, 14) else _folded_without_keywords)


@implements(builtins.any)
def any_true(iterable: Any, /) -> bool:
    for item in iterable:  # noqa: SIM110
        if item:
            return True
    return False


@implements(builtins.all)
def all_true(iterable: Any, /) -> bool:
    for item in iterable:  # noqa: SIM110
        if not item:
            return False
    return True


def _candidates(args: Any) -> Any:
    if is_fixed(args):
        return args[0] if len(args) == 1 else args
    if len(args) > 1:
        return args
    if len(args) == 0 or not hasattr(only := args[0], "__iter__"):
        raise TypeError("min() and max() need an iterable or several arguments")
    return tuple(only)


@implements(builtins.min, largest=False)
@implements(builtins.max, largest=True)
@takes_unions
def _extreme(largest: bool, *args: Any, key: Any = None, default: Any = ABSENT) -> Any:
    best: Any = ABSENT
    record: Any = ABSENT
    for item in _candidates(args):
        score = item if key is None else key(item)
        if record is ABSENT or (score > record if largest else score < record):
            record = score
            if key is not None:
                best = item
    best = record if key is None else best
    if best is not ABSENT:
        return best
    if default is ABSENT:
        raise ValueError("min() or max() of an empty sequence")
    return default


def map_items(function: Any, result: Any, items: Any, *others: Any) -> Any:
    """Add `function` of the items at each index of equally long sequences to `result`."""
    for row in zipped(items, *others, strict=True):
        push(result, function(*row))
    return result


def _first_items(iterable: Any, limit: int, starred: Any) -> Any:
    items = []
    for item in iterable:
        items.append(item)
        if starred is None and len(items) == limit:
            break
    return items


def unpack(iterable: Any, count: int, starred: Any) -> Any:
    """The items for `count` targets, of which the one at index `starred` takes a list."""
    # An endless iterator must fail as one with too many items does.
    items = iterable if is_sequence(iterable) else _first_items(iterable, count + 1, starred)
    length, needed = len(items), count if starred is None else count - 1
    if length < needed:
        raise ValueError(f"not enough values to unpack (expected {needed}, got {length})")
    if starred is None and length > count:
        raise ValueError(f"too many values to unpack (expected {count})")
    result: Any = ()
    for index in unrolled(count):
        if starred is None or index < starred:
            result += (item_at(items, index),)
        elif index == starred:
            result += (list(items[index : length - (needed - index)]),)
        else:
            result += (item_at(items, length - (count - index)),)
    return result
