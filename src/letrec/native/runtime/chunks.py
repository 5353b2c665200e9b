"""Cuts a large kernel into chunks along one axis, so that no two write to one place at a time.

An array that sums along that axis gets a *private* total for each chunk. Where arrays overlap as
the shifted views of a stencil do, the even chunks go first and then the odd ones.

A *nest* describes the kernel in words: its rank, the number of arrays that it writes, the cost of a
point and its extents. Each array follows, with the fields below and then its strides.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from letrec.native.assembly import F32, F64, I1, I64, PTR, Code, Field, Region, Value, local
from letrec.native.runtime import heap
from letrec.native.runtime import structures as s
from letrec.native.runtime.structures import shared
from letrec.native.runtime.workers import MOST_CHUNKS, PART, are_at_hand, in_parallel

LEAST_WORK = 1 << 20
"""In instructions of scalar code. Less takes about as long as it does to wake a worker."""
LEAST_AT_HAND = LEAST_WORK >> 2
"""For workers that are awake, and may have the data in cache, if no bit depends on the cut."""
_CHUNK, _SHORTEST_AXIS, _SHORTEST_ROW = LEAST_WORK >> 3, 8, 256
_FOR_PRIVATE_TOTALS = 64
"""The least extent of a chunk, and the most chunks, since the caller has to add them up."""

AXIS, LENGTH, FIRST, STEP = (Field(offset, I64) for offset in range(0, 32, 8))
"""What a task's argument starts with: the cut, and how to number the chunks of this round."""
_DATA, _ITEM_SIZE, _SUMS_FLOATS, PRIVATE_SIZE = (Field(at, I64) for at in range(0, 32, 8))
PRIVATE = Field(32, PTR)
"""The owner of the private totals, or null. The kernel gives zeros for it and for their size."""
HEAD, ARRAY_HEAD = 3, 5


def _word(words: Value, index: Value | int) -> Value:
    return (words + index * 8)[s.INTEGER]


def _size(stride: Value) -> Value:
    return stride.intrinsic("smax", -stride)


def _at_least(amount: Value, each: Value | int) -> Value:
    return (amount + each - 1).binary("udiv", each)


class _Nest:
    def __init__(self, words: Value) -> None:
        self.f, self.words, self.rank = words.code, words, _word(words, 0)

    def extent(self, axis: Value) -> Value:
        return _word(self.words, axis + HEAD)

    @staticmethod
    def stride(array: Value, axis: Value) -> Value:
        return _word(array, axis + ARRAY_HEAD)

    @contextmanager
    def arrays(self) -> Iterator[Value]:
        """A loop over those that are not null."""
        with self.f.range(0, _word(self.words, 1)) as index:
            array = self.words + (self.rank + HEAD + (self.rank + ARRAY_HEAD) * index) * 8
            with self.f.when(array[_DATA].ne(0)):
                yield array

    def bounds(self, array: Value) -> tuple[Value, Value]:
        start, end = (self.f.variable(I64, array[_DATA] + more) for more in (0, array[_ITEM_SIZE]))
        with self.f.range(0, self.rank) as axis:
            reach = (self.extent(axis) - 1) * self.stride(array, axis)
            start.value += reach.intrinsic("smin", 0)
            end.value += reach.intrinsic("smax", 0)
        return start.value, end.value

    def has_windows(self, array: Value) -> Value:
        """Of any two axes, one must step over all of the other, or places repeat."""
        found = self.f.variable(I1, False)
        with self.f.range(0, self.rank) as a, self.f.range(0, a) as b:
            (m, x), (n, y) = ((self.extent(i), _size(self.stride(array, i))) for i in (a, b))
            found.value |= m.ne(1) & n.ne(1) & (x * m > y) & (y * n > x)
        return found.value

    def sums(self) -> Value:
        """Whether several points go to one place."""
        found = self.f.variable(I1, False)
        with self.arrays() as array, self.f.range(0, self.rank) as axis:
            found.value |= self.extent(axis).ne(1) & self.stride(array, axis).eq(0)
        return found.value

    def is_packed(self, array: Value) -> Value:
        """Whether it fills the memory that follows its address."""
        size, (start, end) = self.f.variable(I64, array[_ITEM_SIZE]), self.bounds(array)
        with self.f.range(0, self.rank) as axis:
            size.value *= (
                self.stride(array, axis).eq(0).select(size.value.like(1), self.extent(axis))
            )
        return start.eq(array[_DATA]) & size.value.eq(end - start)


@local(I64, PTR, I64, I64, attributes="noinline")
def count_rounds(f: Code, words: Value, cut: Value, length: Value) -> None:
    """How many the chunks need: one, two, or zero if the axis cannot be cut."""
    nest, rounds, impossible = _Nest(words), f.variable(I64, 1), f.value(I64, 0)
    with nest.arrays() as array:
        step = _size(nest.stride(array, cut))
        is_total = array[_SUMS_FLOATS].ne(0) & nest.is_packed(array)
        with f.when(nest.has_windows(array) | step.eq(0) & ~is_total):
            f.ret(impossible)
        with nest.arrays() as other, f.when(step.ne(0) & nest.stride(other, cut).ne(0)):
            (start, end), (its_start, its_end) = nest.bounds(array), nest.bounds(other)
            is_alike, is_outermost = f.variable(I1, True), f.variable(I1, True)
            with f.range(0, nest.rank) as axis, f.when(nest.extent(axis).ne(1)):
                is_alike.value &= nest.stride(array, axis).eq(nest.stride(other, axis))
                is_outermost.value &= _size(nest.stride(array, axis)) <= step
            is_same = is_alike.value & start.eq(its_start) & end.eq(its_end)
            with f.when((start < its_end) & (its_start < end) & ~is_same):
                is_near = _size(start - its_start) <= step * (length - 1)
                with f.when(~(is_alike.value & is_outermost.value & is_near)):
                    f.ret(impossible)
                rounds.value = 2
    f.ret(rounds.value)


def _add_up(f: Code, array: Value, count: Value) -> None:
    """Into the array, and in double precision."""
    size, target = array[PRIVATE_SIZE], array[_DATA].convert("inttoptr", PTR)
    for element, width in ((F32, 4), (F64, 8)):
        place = Field(0, element, Region.ELEMENT)
        with f.when(array[_ITEM_SIZE].eq(width)), f.range(0, size, width) as offset:
            total = f.variable(F64)
            with f.range(0, count) as index:
                part = (array[PRIVATE] + s.ELEMENTS + (index * size + offset))[place]
                total.value += part.convert("fpext", F64)
            total.value += (target + offset)[place].convert("fpext", F64)
            (target + offset)[place] = total.value.convert("fptrunc", element)


def _run(nest: _Nest, task: Value, job: Value, count: Value, rounds: Value) -> None:
    f = nest.f
    with nest.arrays() as array, f.when(nest.stride(array, job[AXIS]).eq(0)):
        start, end = nest.bounds(array)
        array[PRIVATE_SIZE], array[PRIVATE] = (
            end - start,
            heap.new_buffer(f, count, end - start, True),
        )
    with f.range(0, rounds) as first:
        job[FIRST], job[STEP] = first, rounds
        in_parallel(f, task, job, _at_least(count - first, rounds))
    with nest.arrays() as array, f.when(array[PRIVATE].ne(0)):
        _add_up(f, array, count)
        heap.destroy(f, array[PRIVATE])


@shared(I64, PTR, PTR, PTR, part=PART)
def run_in_chunks(f: Code, words: Value, task: Value, job: Value) -> None:
    """Gives the number of chunks, or zero if it has done nothing."""
    nest, work = _Nest(words), f.variable(I64, _word(words, 2))
    with f.range(0, nest.rank) as axis:
        work.value *= nest.extent(axis)
    is_optional = work.value < LEAST_WORK
    with f.when(is_optional), f.when(~are_at_hand(f) | nest.sums()):
        f.ret(f.value(I64, 0))
    with f.range(0, nest.rank) as axis, f.when((extent := nest.extent(axis)) >= _SHORTEST_AXIS):
        enough = _at_least(extent.like(_CHUNK), work.value.binary("udiv", extent))
        least = f.variable(I64, enough.intrinsic("smax", _at_least(extent, MOST_CHUNKS)))
        with nest.arrays() as array, f.when(nest.stride(array, axis).eq(0)):
            share = _at_least(extent, _FOR_PRIVATE_TOTALS).intrinsic("smax", _FOR_PRIVATE_TOTALS)
            least.value = least.value.intrinsic("smax", share)
        unit = axis.eq(nest.rank - 1).select(extent.like(_SHORTEST_ROW), 4)
        length = _at_least(least.value, unit) * unit
        with f.when(length < extent), f.when((rounds := count_rounds(f, words, axis, length)) > 0):
            with f.when(is_optional & (rounds > 1)):
                f.ret(f.value(I64, 0))
            job[AXIS], job[LENGTH], count = axis, length, _at_least(extent, length)
            _run(nest, task, job, count, rounds)
            f.ret(count)
    f.ret(f.value(I64, 0))
