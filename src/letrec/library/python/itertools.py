"""`itertools`."""

import itertools
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from types import GeneratorType
from typing import Any

from letrec.frontend.ops import EXHAUSTED
from letrec.library.intrinsics import as_index, is_constant, is_fixed, unrolled
from letrec.library.python.cursors import Cursor, cursor, present
from letrec.library.python.iteration import ABSENT, unless_stopped
from letrec.library.python.sequences import alike, each
from letrec.library.registry import compile_time, imitates, implements


@implements(itertools.pairwise)
def pairwise(iterable: Any, /) -> Iterator[Any]:
    previous = ABSENT
    for item in iterable:
        if previous is not ABSENT:
            yield previous, item
        previous = item


@implements(vars(itertools.chain)["from_iterable"])
def flattened(iterables: Any, /) -> Iterator[Any]:
    for iterable in iterables:
        yield from iterable


@implements(itertools.chain)
def chain(*iterables: Any) -> Any:
    return flattened(iterables)


@implements(itertools.count)
def count(start: Any = 0, step: Any = 1) -> Iterator[Any]:
    while True:
        yield start
        start = start + step


@implements(itertools.repeat)
def repeat(object: Any, times: Any = None) -> Iterator[Any]:
    for _ in count() if times is None else range(times):
        yield object


@implements(itertools.cycle)
def cycle(iterable: Any, /) -> Iterator[Any]:
    seen = []
    for item in iterable:
        seen.append(item)
        yield item
    while seen:
        yield from seen


@implements(itertools.accumulate)
def accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Iterator[Any]:
    total = ABSENT if initial is None else initial
    if total is not ABSENT:
        yield total
    for item in iterable:
        total = item if total is ABSENT else total + item if func is None else func(total, item)
        yield total


@implements(itertools.islice)
def islice(iterable: Any, *bounds: Any) -> Any:
    ends = slice(*bounds)
    start, step = 0 if ends.start is None else ends.start, 1 if ends.step is None else ends.step
    if start < 0 or step < 1 or (ends.stop is not None and ends.stop < 0):
        raise ValueError("the bounds of islice() must not be negative, and its step positive")
    return _sliced(iterable, start, ends.stop, step)


def _sliced(iterable: Any, start: int, stop: Any, step: int) -> Iterator[Any]:
    end = -1 if stop is None else max(start, stop)
    if end != 0:
        for index, item in enumerate(iterable):
            if index >= start and (index - start) % step == 0:
                yield item
            if index + 1 == end:
                break


@implements(itertools.takewhile)
def takewhile(predicate: Any, iterable: Any, /) -> Iterator[Any]:
    for item in iterable:
        if not predicate(item):
            break
        yield item


@implements(itertools.dropwhile)
def dropwhile(predicate: Any, iterable: Any, /) -> Iterator[Any]:
    dropping = True
    for item in iterable:
        dropping = dropping and bool(predicate(item))
        if not dropping:
            yield item


@implements(itertools.filterfalse)
def filterfalse(predicate: Any, iterable: Any, /) -> Iterator[Any]:
    for item in iterable:
        if not (item if predicate is None else predicate(item)):
            yield item


@implements(itertools.compress)
def compress(data: Any, selectors: Any) -> Iterator[Any]:
    for item, wanted in zip(data, selectors, strict=False):
        if wanted:
            yield item


def batched(iterable: Any, n: int, *, strict: bool = False) -> Any:
    if n < 1:
        raise ValueError("n must be at least one")
    return _batches(iterable, n, strict)


def _batches(iterable: Any, n: int, strict: bool) -> Iterator[Any]:
    batch = []
    for item in iterable:
        batch.append(item)
        if len(batch) == n:
            yield tuple(batch)
            batch.clear()
    if batch and strict:
        raise ValueError("batched(): incomplete batch")
    if batch:
        yield tuple(batch)


def _batched_without_strict(iterable: Any, n: int) -> Any:
    return batched(iterable, n)


if sys.version_info >= (3, 12):
    implements(itertools.batched)(
        batched if sys.version_info >= (3, 13) else _batched_without_strict
    )


@dataclass(eq=False)
class _Buffered:
    """An item that `tee` has read, or the place for the next one."""

    item: Any = EXHAUSTED
    rest: Any = None


@dataclass(eq=False)
class _Place:
    source: Any
    link: Any


@imitates(GeneratorType)
@dataclass(eq=False)
class _Branch(Cursor):
    """One of the iterators of `tee`. Given to `tee` again, it is copied and not read."""

    place: Any = None


_SAMPLE = itertools.tee("", 1)[0]
_FIRST_IS_ORIGINAL = itertools.tee(_SAMPLE, 1)[0] is _SAMPLE
"""So it was until Python 3.12.8 and 3.13.1."""


def _branch(source: Any, link: Any) -> Any:
    place = _Place(source, link)

    def step() -> Any:
        link = place.link
        if link.rest is None:
            if (item := place.source.step()) is EXHAUSTED:
                return EXHAUSTED
            link.item, link.rest = item, _Buffered()
        place.link = link.rest
        return link.item

    return _Branch(step, place=place)


def _copy_of(index: int, first: Any, is_reused: bool) -> Any:
    return first if index == 0 and is_reused else _branch(first.place.source, first.place.link)


@implements(itertools.tee)
def tee(iterable: Any, n: int = 2, /) -> Any:
    if isinstance(source := cursor(iterable), _Branch):
        return each(_copy_of, unrolled(n), source, _FIRST_IS_ORIGINAL)
    return each(_copy_of, unrolled(n), _branch(source, _Buffered()), True)


@implements(itertools.groupby)
def groupby(iterable: Any, key: Any = None) -> Any:
    """A group reads from the source itself, and ends when the next one is asked for."""
    source, number = cursor(iterable), 0
    waiting: list[Any] = []  # the key and item that have been read and not yet given

    def is_waiting() -> bool:
        if not waiting and (item := source.step()) is not EXHAUSTED:
            waiting.append((item if key is None else key(item), item))
        return len(waiting) > 0

    def group(shared: Any, own: int) -> Any:
        def step() -> Any:
            goes_on = own == number and is_waiting() and alike(shared, waiting[0][0])
            return waiting.pop()[1] if goes_on else EXHAUSTED

        return Cursor(step)

    def groups() -> Iterator[Any]:
        nonlocal number
        while is_waiting():
            shared = waiting[0][0]
            yield shared, group(shared, number)
            number += 1
            while is_waiting() and alike(shared, waiting[0][0]):
                waiting.pop()

    return groups()


@implements(itertools.starmap)
def starmap(function: Any, iterable: Any, /) -> Iterator[Any]:
    for args in iterable:
        if (item := unless_stopped(lambda row: function(*row), args)) is EXHAUSTED:
            return
        yield item


@implements(itertools.zip_longest)
def zip_longest(*iterables: Any, fillvalue: Any = None) -> Any:
    return _zipped_longest(each(cursor, iterables), fillvalue)


def _zipped_longest(cursors: Any, fillvalue: Any) -> Iterator[Any]:
    while True:
        row = each(_step, cursors)
        if all(item is EXHAUSTED for item in row):
            return
        yield tuple(each(_filled, row, fillvalue))


def _step(source: Any) -> Any:
    return source.step()


def _filled(item: Any, fillvalue: Any) -> Any:
    return fillvalue if item is EXHAUSTED else present(item)


@compile_time
def _repeated(count: int, repeat: int) -> tuple[int, ...]:
    return tuple(range(count)) * repeat


@implements(itertools.product)
def product(*iterables: Any, repeat: int = 1) -> Any:
    if repeat < 0:
        raise ValueError("repeat argument cannot be negative")
    pools = each(list, iterables)
    if not (is_fixed(pools) and _is_few(repeat)):
        return _counted_out(list(pools) * repeat)
    return _tuples_from(each(pools.__getitem__, _repeated(len(pools), repeat)))


def _is_few(count: Any) -> bool:
    """Whether tuples of this length are better typed item by item, with a loop for each."""
    return is_constant(count) and count <= 4


def _counted_out(pools: Any) -> Iterator[Any]:
    """A product of any number of lists, by counting with a digit for each."""
    digits, more = [0] * len(pools), all(len(pool) > 0 for pool in pools)
    while more:
        yield tuple([pools[place][digit] for place, digit in enumerate(digits)])
        more = False
        for place in reversed(range(len(pools))):
            digits[place] = (digits[place] + 1) % len(pools[place])
            if more := digits[place] > 0:
                break


def _tuples_from(pools: Any) -> Iterator[Any]:
    if len(pools) == 0:
        yield ()
    else:
        for head in pools[0]:
            for rest in _tuples_from(pools[1:]):
                yield (head, *rest)


def _choices(pool: Any, start: int, levels: Any, gap: int) -> Iterator[Any]:
    """Tuples with an item for each level, each at least `gap` places after the one before."""
    if len(levels) == 0:
        yield ()
    else:
        for index in range(start, len(pool)):
            for rest in _choices(pool, index + gap, levels[1:], gap):
                yield (pool[index], *rest)


@implements(itertools.combinations, gap=1)
@implements(itertools.combinations_with_replacement, gap=0)
def combinations(gap: int, iterable: Any, r: int) -> Any:
    pool = list(iterable)
    if r < 0:
        raise ValueError("r must be non-negative")
    return _choices(pool, 0, unrolled(r), gap) if _is_few(r) else _advancing(pool, r, gap)


def _advancing(pool: Any, count: Any, gap: int) -> Iterator[Any]:
    """`_choices` for any count: the last index that can move does, and the rest close up."""
    indices = [place * gap for place in range(count)]
    while count == 0 or indices[-1] < len(pool):
        yield tuple([pool[index] for index in indices])
        place = count - 1
        while place >= 0 and indices[place] == len(pool) - 1 - (count - 1 - place) * gap:
            place -= 1
        if place < 0:
            return
        indices[place] += 1
        for later in range(place + 1, count):
            indices[later] = indices[later - 1] + gap


@implements(itertools.permutations)
def permutations(iterable: Any, r: Any = None) -> Any:
    pool = list(iterable)
    if r is not None and r < 0:
        raise ValueError("r must be non-negative")
    return _permutations(pool, len(pool) if r is None else as_index(r))


def _permutations(pool: Any, count: int) -> Iterator[Any]:
    """In the lexicographic order of their indices. Those past `count` are kept descending."""
    order = list(range(len(pool)))
    while count <= len(pool):
        yield tuple(pool[index] for index in order[:count])
        order[count:] = order[count:][::-1]
        pivot = len(order) - 2
        while pivot >= 0 and order[pivot] > order[pivot + 1]:
            pivot -= 1
        if pivot < 0:
            return
        larger = len(order) - 1
        while order[larger] < order[pivot]:
            larger -= 1
        order[pivot], order[larger] = order[larger], order[pivot]
        order[pivot + 1 :] = order[pivot + 1 :][::-1]
