"""Lists, tuples and ranges."""

import builtins
import operator
from functools import partial
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from letrec.frontend.ops import ROWS, Intrinsic
from letrec.library.intrinsics import (
    abort,
    as_index,
    empty_sequence,
    is_constant,
    is_fixed,
    primitive,
    push,
    replace_item,
    span,
    unrolled,
)
from letrec.library.python.hashing import wrapped
from letrec.library.python.iteration import ABSENT, item_at
from letrec.library.registry import implements, outlined, takes_unions
from letrec.primitives.heap import EXPECT_ITEMS, POP, TRY_EXTEND, TRY_MOVE

is_same_object = Intrinsic("is")
"""`(a, b)`: whether they are one object. It is false of numbers other than NaN."""
is_same_closure = Intrinsic("is_same_closure")
"""`(a, b)`: `a is b` for functions, but it ends the call where that cannot be told."""
is_written_out = Intrinsic("is_written_out")
"""`(iterable)`: whether a loop over it unrolls, to a number of items that is known now."""


_FUNCTIONS = FunctionType, MethodType, partial


def collect(cls: Any, iterable: Any) -> Any:
    items = empty_sequence(cls)
    for item in iterable:
        push(items, item)
    return items


def append_run(items: Any, source: Any, start: int, count: int, step: int = 1) -> Any:
    """Append a slice of a sequence, which is known to be in range."""
    if is_fixed(source) or not primitive(TRY_EXTEND, None, items, source, start, count, step):
        for index in range(count):
            push(items, item_at(source, wrapped(index, step, start)))
    return items


def _move(items: Any, old: int, new: int) -> None:
    if not primitive(TRY_MOVE, None, items, old, new):
        item, step = item_at(items, old), 1 if old < new else -1
        for index in range(old, new, step):
            replace_item(items, index, item_at(items, index + step))
        replace_item(items, new, item)


def _class(sequence: Any) -> Any:
    return list if isinstance(sequence, list) else tuple


@implements(list, list.copy)
def new_list(iterable: Any = ()) -> Any:
    if isinstance(iterable, range):
        primitive(EXPECT_ITEMS, None, len(iterable), 1)
    if not is_fixed(iterable) and type(iterable) is list:
        return append_run(empty_sequence(list), iterable, 0, len(iterable))
    return collect(list, iterable)


@implements(tuple)
def new_tuple(iterable: Any = ()) -> Any:
    if is_fixed(iterable):
        return (*iterable,)
    if not is_written_out(iterable):
        return collect(tuple, iterable)
    items: Any = ()
    for item in iterable:
        items = (*items, item)
    return items


def position_in(sequence: Any, index: Any) -> int:
    position, length = as_index(index), len(sequence)
    # Generated code has thousands of constant indices, and this spares each a branch.
    is_forward = is_constant(position) and position >= 0
    if not ((is_forward or -length <= position) and position < length):
        raise IndexError(f"index {position} is out of range for length {length}")
    return position + length if position < 0 else position


@implements(list.__getitem__, range.__getitem__)
def get_item(sequence: Any, index: Any) -> Any:
    if not isinstance(index, slice):
        return item_at(sequence, position_in(sequence, index))
    start, count, step = span(index, len(sequence))
    if isinstance(sequence, range):
        first, stride = item_at(sequence, start), step * sequence.step
        return range(first, first + count * stride, stride)
    return append_run(empty_sequence(_class(sequence)), sequence, start, count, step)


@implements(list.__setitem__)
def set_item(items: Any, index: Any, value: Any) -> None:
    if not isinstance(index, slice):
        replace_item(items, position_in(items, index), value)
    else:
        _set_slice(items, index, value)


@outlined
def _set_slice(items: Any, key: slice, value: Any) -> None:
    start, count, step = span(key, len(items))
    values = value if type(value) is list and value is not items else list(value)
    if len(values) == count:
        for index in range(count):
            replace_item(items, wrapped(index, step, start), item_at(values, index))
    elif step != 1:
        raise ValueError(f"cannot assign {len(values)} items to an extended slice of {count}")
    else:
        before = 0 if key.start is None else span(slice(key.start), len(items))[1]
        rest = items[before + count :]
        truncate(items, before)
        extend(items, values)
        extend(items, rest)


def truncate(items: Any, length: int) -> None:
    while len(items) > length:
        primitive(POP, None, items)


@implements(list.__delitem__)
def delete_item(items: Any, index: Any) -> None:
    if not isinstance(index, slice):
        pop(items, index)
    elif index.step is None:
        items[index] = ()
    else:
        doomed = range(len(items))[index]
        items[:] = [item for at, item in enumerate(items) if at not in doomed]


@implements(list.append)
@takes_unions
def append(items: Any, item: Any, /) -> None:
    push(items, item)


@implements(list.extend)
def extend(items: Any, iterable: Any, /) -> None:
    if isinstance(iterable, list):
        append_run(items, iterable, 0, len(iterable))
    else:
        for item in iterable:
            push(items, item)


@implements(list.__iadd__)
def extend_in_place(items: Any, iterable: Any) -> Any:
    extend(items, iterable)
    return items


@implements(list.pop)
def pop(items: Any, index: Any = None, /) -> Any:
    if len(items) == 0:
        raise IndexError("pop from empty list")
    if index is None:
        return primitive(POP, None, items)
    _move(items, position_in(items, index), len(items) - 1)
    return primitive(POP, None, items)


@implements(list.insert)
def insert(items: Any, index: Any, item: Any, /) -> None:
    _, before, _ = span(slice(as_index(index)), len(items))
    push(items, item)
    _move(items, len(items) - 1, before)


@implements(list.clear)
def clear(items: Any, /) -> None:
    truncate(items, 0)


@implements(list.reverse)
def reverse(items: Any, /) -> None:
    for low in range(len(items) >> 1):
        high = len(items) - 1 - low
        item = item_at(items, low)
        replace_item(items, low, item_at(items, high))
        replace_item(items, high, item)


@implements(list.__add__, tuple.__add__)
def joined(a: Any, b: Any) -> Any:
    if not isinstance(b, _class(a)):
        return NotImplemented
    if is_fixed(a) and is_fixed(b):
        return (*a, *b)
    items = empty_sequence(_class(a))
    extend(items, a)
    extend(items, b)
    return items


@implements(range.__eq__)
def ranges_equal(a: Any, b: Any) -> Any:
    if not isinstance(b, range):
        return NotImplemented
    length = len(a)
    return (
        length == len(b) and (length < 1 or a.start == b.start) and (length < 2 or a.step == b.step)
    )


@implements(list.__mul__, list.__rmul__)
def repeated(sequence: Any, count: Any) -> Any:
    primitive(EXPECT_ITEMS, None, as_index(count), len(sequence))
    items, total = empty_sequence(_class(sequence)), max(as_index(count), 0) * len(sequence)
    if total > 0:
        extend(items, sequence)
    while len(items) < total:
        append_run(items, items, 0, min(len(items), total - len(items)))
    return items


@implements(list.__imul__)
def repeat_in_place(items: Any, count: Any) -> Any:
    items[:] = repeated(items, count)
    return items


@takes_unions
def alike(a: Any, b: Any) -> bool:
    """How containers compare their items."""
    return is_same_object(a, b) or bool(a == b)


@implements(list.__contains__, tuple.__contains__, range.__contains__)
def contains(sequence: Any, item: Any) -> bool:
    if isinstance(sequence, range) and isinstance(item, (int, np.integer)):
        start, stop, step, number = sequence.start, sequence.stop, sequence.step, int(item)
        inside = start <= number < stop if step > 0 else stop < number <= start
        return inside and (number - start) % step == 0
    return any(alike(candidate, item) for candidate in sequence)


@implements(list.index, tuple.index, range.index)
def index_of(sequence: Any, item: Any, start: Any = ABSENT, stop: Any = 2**63 - 1, /) -> int:
    if start is ABSENT:
        for index, candidate in enumerate(sequence):
            if alike(candidate, item):
                return index
    else:
        for index in range(len(sequence))[as_index(start) : as_index(stop)]:
            if alike(sequence[index], item):
                return index
    raise ValueError("the item is not in the sequence")


@implements(list.count, tuple.count, range.count)
def count_of(sequence: Any, item: Any, /) -> int:
    return sum(1 for candidate in sequence if alike(candidate, item))


@implements(list.remove)
def remove(items: Any, item: Any, /) -> None:
    pop(items, index_of(items, item))


@implements(list.__lt__, tuple.__lt__, relation=operator.lt)
@implements(list.__le__, tuple.__le__, relation=operator.le)
@implements(list.__gt__, tuple.__gt__, relation=operator.gt)
@implements(list.__ge__, tuple.__ge__, relation=operator.ge)
def compare(relation: Any, a: Any, b: Any) -> Any:
    """Compare two sequences by the first items that differ."""
    if not isinstance(b, _class(a)):
        return NotImplemented
    for x, y in zip(a, b, strict=False):
        if relation is operator.eq:
            if not alike(x, y):
                return False
        elif not (_is_same_function(x, y) if isinstance(x, _FUNCTIONS) else alike(x, y)):
            return _order(x, y, relation)
    return relation(len(a), len(b))


def _is_same_function(x: Any, y: Any) -> bool:
    if is_constant(x) or is_constant(y) or not isinstance(y, _FUNCTIONS):
        return x is y
    return is_same_closure(x, y)


def _order(x: Any, y: Any, relation: Any) -> Any:
    """Items without an order are no `CompileError`: in `(cost, count, task)` none is reached."""
    try:
        return relation(x, y)
    except TypeError:
        raise


@implements(list.__eq__, tuple.__eq__)
def equal(a: Any, b: Any) -> Any:
    if isinstance(b, _class(a)) and len(a) != len(b):
        return False
    return compare(operator.eq, a, b)


def _is_nan_between(a: Any, b: Any) -> bool:
    """Whether comparing two keys comes down to a NaN."""
    if not (isinstance(a, tuple) and isinstance(b, tuple) and is_fixed(a) and is_fixed(b)):
        return any(isinstance(x, (float, np.floating)) and x != x for x in (a, b))
    for index in unrolled(min(len(a), len(b))):
        x, y = a[index], b[index]
        if not isinstance(x, (int, float, str, np.number, tuple)):
            break
        if not alike(x, y):
            return _is_nan_between(x, y)
    return False


@outlined
def sorted_order(keys: Any) -> Any:
    """The indices that sort `keys`, by a stable bottom-up merge that only asks `<`."""
    length, width = len(keys), 1
    order, merged = list(range(length)), list(range(length))
    while width < length:
        for start in range(0, length, 2 * width):
            middle, end = min(start + width, length), min(start + 2 * width, length)
            left, right = start, middle
            for place in range(start, end):
                if right < end and (left == middle or keys[order[right]] < keys[order[left]]):
                    merged[place], right = order[right], right + 1
                else:
                    merged[place], left = order[left], left + 1
        order, merged, width = merged, order, 2 * width
    for place in range(1, length):
        # Where keys have no order, the result would depend on the algorithm.
        a, b = item_at(keys, item_at(order, place - 1)), item_at(keys, item_at(order, place))
        if _is_nan_between(a, b):
            abort(ValueError, "NaN has no place in a sorted list: filter it out, or use `np.sort`")
    return order


@implements(builtins.sorted)
def in_order(iterable: Any, /, *, key: Any = None, reverse: bool = False) -> Any:
    items = list(iterable)
    keys = items if key is None else [key(item) for item in items]
    if not reverse:
        return [item_at(items, index) for index in sorted_order(keys)]
    # Reversing before and after keeps equal items in their first order.
    return [items[-1 - index] for index in reversed(sorted_order(keys[::-1]))]


@implements(list.sort)
def sort(items: Any, /, *, key: Any = None, reverse: bool = False) -> None:
    items[:] = in_order(items, key=key, reverse=reverse)


def each(function: Any, items: Any, *args: Any) -> Any:
    """`function(item, *args)` for each item: a fixed tuple if `items` is fixed, else a list."""
    if not is_fixed(items):
        return [function(item, *args) for item in items]
    results: Any = ()
    for item in items:
        results += (function(item, *args),)
    return results


def with_item(items: Any, at: int, value: Any) -> Any:
    """A fixed tuple with one item replaced."""
    result: Any = ()
    for index in unrolled(len(items)):
        result += (value if index == at else items[index],)
    return result


@implements(slice.indices)
def indices(key: Any, length: Any, /) -> Any:
    step = 1 if key.step is None else as_index(key.step)
    if step == 0 or length < 0:
        raise ValueError("the step must not be zero, nor the length negative")
    low, high = (0, length) if step > 0 else (-1, length - 1)
    first, last = (low, high) if step > 0 else (high, low)
    ends: Any = ()
    for end, default in ((key.start, first), (key.stop, last)):
        ends += (default if end is None else min(max(end + length * (end < 0), low), high),)
    return (*ends, step)


@implements(ROWS)
def rows_of(items: list[Any], width: int) -> list[Any]:
    return [items[start : start + width] for start in range(0, len(items), width)]
