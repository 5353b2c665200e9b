"""The one set of loops that serves all buffered kernels, in the manner of NumPy's iterator.

It goes through the points in C order, a block at a time. An operand whose elements are adjacent is
used where it lies, and any other by way of a buffer. `formula(places, count)` computes a block.

A *plan* is constant, and has the fields below and then each operand's `Use` and item size. The
*words* of a call are its extents, and then a *slot* for each operand: an address and strides.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

import numpy as np

from letrec.native import libc
from letrec.native.assembly import F64, I1, I64, PTR, VOID, Code, Field, Value, local, vector
from letrec.native.lowering.arrays import load_element, store_element
from letrec.native.lowering.reductions import BLOCK, Accumulator, two_sum
from letrec.native.runtime import calls, chunks, heap
from letrec.native.runtime import structures as s
from letrec.native.runtime.workers import MOST_CHUNKS
from letrec.primitives.scalar import ADD
from letrec.transforms.kernel_sharing import MOST_AXES, MOST_OPERANDS


class Use(IntEnum):
    SCALAR = 0
    """Its slot holds the number itself."""
    READ = 1
    FRESH = 2
    """Its slot is filled in for a new array."""
    STORE = 3
    ADD = 4
    SUM = 5
    """Its slot receives two float64, which add up to the total."""


_RANK, _COUNT, _LANES, _COST = (Field(at, I64) for at in range(0, 32, 8))
_FORMULA, _PLAN, _WORDS, _COPIES = (Field(at, PTR) for at in range(32, 64, 8))
"""The job of a large kernel, after the fields of `chunks`. Each chunk has a copy of the words."""
_WORD, _ADDRESS = Field(0, I64), Field(0, PTR)
SETTLED, REST = Field(0, F64), Field(8, F64)
_WIDE = 16
_POINTS = BLOCK * _WIDE
_FLOATS = np.dtype(np.float32), np.dtype(np.float64)


def _word(words: Value, index: Value | int) -> Value:
    return (words + index * 8)[_WORD]


class _Operand:
    def __init__(self, plan: Value, words: Value, index: Value) -> None:
        self.index, self.words, self.rank = index, words, plan[_RANK]
        self.use, self.size = (_word(plan, index * 2 + at) for at in (4, 5))
        self.slot = words + (self.rank + (self.rank + 1) * index) * 8

    def stride(self, axis: Value) -> Value:
        return _word(self.slot, axis + 1)

    def is_a(self, *uses: Use) -> Value:
        return (self.use.like(sum(1 << use for use in uses)) >> self.use & 1).ne(0)


@contextmanager
def _operands(plan: Value, words: Value) -> Iterator[_Operand]:
    with plan.code.range(0, plan[_COUNT]) as index:
        yield _Operand(plan, words, index)


@contextmanager
def _axes_from_the_last(rank: Value) -> Iterator[Value]:
    with rank.code.range(0, rank) as count:
        yield rank - 1 - count


def _points(plan: Value, words: Value) -> Value:
    """A product that overflows saturates, so that no array is made for it."""
    f, points = plan.code, plan.code.variable(I64, 1)
    with f.range(0, plan[_RANK]) as axis:
        factors = [points.value, _word(words, axis), f.value("i32", 0)]
        points.value = f.call(I64, "@llvm.umul.fix.sat", factors)
    return points.value


def _longest_row(x: _Operand) -> tuple[Value, Value]:
    """The length and the stride of the last axes that continue each other."""
    f = x.slot.code
    length, step = f.variable(I64, 1), f.variable(I64)
    with f.block() as done, _axes_from_the_last(x.rank) as axis:
        extent, stride = _word(x.words, axis), x.stride(axis)
        step.value = length.value.eq(1).select(stride, step.value)
        f.leave_if(extent.ne(1) & stride.ne(step.value * length.value), done)
        length.value *= extent
    return length.value, step.value


def _locate(x: _Operand, row: Value, point: Value) -> tuple[Value, Value]:
    """The address of a point, and how many are left in its row."""
    f, length = row.code, _word(row, 0)
    address = f.variable(PTR, x.slot[_ADDRESS] + point * _word(row, 1))
    left = f.variable(I64, length - point)
    with f.when(point >= length):
        left.value, address.value = length - point.binary("urem", length), x.slot[_ADDRESS]
        rest = f.variable(I64, point)
        with _axes_from_the_last(x.rank) as axis:
            extent = _word(x.words, axis)
            address.value += rest.value.binary("urem", extent) * x.stride(axis)
            rest.value = rest.value.binary("udiv", extent)
    return address.value, left.value


@local(VOID, PTR, I64, PTR, I64, I64, I64, attributes="noinline")
def copy_row(
    f: Code, target: Value, step: Value, source: Value, its_step: Value, count: Value, size: Value
) -> None:
    with f.when(step.eq(size) & its_step.eq(size)):
        libc.memcpy(f, target, source, count * size)
        f.ret()
    for dtype in map(np.dtype, ("u8", "u4", "u2", "u1")):
        with f.when(size.eq(dtype.itemsize)), f.range(0, count) as at:
            store_element(target + at * step, dtype, load_element(source + at * its_step, dtype))


@local(VOID, PTR, I64, PTR, I64, I64, attributes="noinline")
def add_row(f: Code, target: Value, step: Value, source: Value, count: Value, size: Value) -> None:
    whole = step.eq(size).select(count & -_WIDE, 0)
    for dtype in _FLOATS:
        with f.when(size.eq(dtype.itemsize)):
            for start, stop, lanes in (0, whole, _WIDE), (whole, count, 1):
                with f.range(start, stop, lanes) as at:
                    place, term = target + at * step, load_element(source + at * size, dtype, lanes)
                    store_element(place, dtype, load_element(place, dtype, lanes) + term)


def _sum(x: _Operand, buffer: Value, count: Value) -> None:
    f = buffer.code
    total = Accumulator(f, ADD, _FLOATS[1])
    for dtype in _FLOATS:
        with f.when(x.size.eq(dtype.itemsize)):
            wide = Accumulator(f, ADD, dtype, _WIDE)
            with f.range(0, count, _WIDE) as at:
                terms = load_element(buffer + at * dtype.itemsize, dtype, _WIDE)
                wide.add(terms, (count - at).first_lanes(_WIDE))
            total.absorb(wide)
    _add_to_total(x.slot, total.result())


def _add_to_total(slot: Value, term: Value) -> None:
    slot[SETTLED], slot[REST] = two_sum(slot[SETTLED], slot[REST] + term)


def _transfer(x: _Operand, row: Value, buffer: Value, start: Value, count: Value) -> None:
    """Between an array and its buffer, in the direction that its use gives."""
    f, done = row.code, row.code.variable(I64)
    with f.loop() as finished:
        address, left = _locate(x, row, start + done.value)
        length, step = left.intrinsic("smin", count - done.value), _word(row, 1)
        held = buffer + done.value * x.size
        with f.when(x.use.eq(int(Use.READ))):
            copy_row(f, held, x.size, address, step, length, x.size)
        with f.when(x.is_a(Use.FRESH, Use.STORE)):
            copy_row(f, address, step, held, x.size, length, x.size)
        with f.when(x.use.eq(int(Use.ADD))):
            add_row(f, address, step, held, length, x.size)
        done.value += length
        f.leave_if(done.value >= count, finished)


@local(VOID, PTR, PTR, PTR, attributes="noinline")
def run_blocks(f: Code, formula: Value, plan: Value, words: Value) -> None:
    """The formula may do a point twice, so it never writes to an array that it may be reading."""
    places, rows = (f.reserve(f"[{n * MOST_OPERANDS} x i64]") for n in (1, 2))
    room = f.reserve(f"[{MOST_OPERANDS * _POINTS + 8} x i64]")
    room += -room.convert("ptrtoint", I64) & 63
    points, lanes = _points(plan, words), plan[_LANES]

    def own(x: _Operand) -> tuple[Value, Value, Value]:
        return places + x.index * 8, rows + x.index * 16, room + x.index * (8 * _POINTS)

    with _operands(plan, words) as x, f.when(~x.is_a(Use.SCALAR, Use.SUM)):
        row = own(x)[1]
        row[_WORD], (row + 8)[_WORD] = _longest_row(x)
    with f.range(0, points, _POINTS) as start:
        count = (points - start).intrinsic("smin", _POINTS)
        with _operands(plan, words) as x:
            place, row, buffer = own(x)
            place[_ADDRESS] = x.use.eq(int(Use.SCALAR)).select(x.slot, buffer)
            with f.when(x.is_a(Use.READ, Use.FRESH)), f.block() as ready:
                with f.when(_word(row, 1).eq(x.size) & (count >= lanes)):
                    address, left = _locate(x, row, start)
                    place[_ADDRESS] = (left >= count).select(address, buffer)
                    f.leave_if(left >= count, ready)
                with f.when(x.use.eq(int(Use.READ))):
                    buffer[Field(0, vector(I64, 8))] = 0  # for the lanes past a short block
                    _transfer(x, row, buffer, start, count)
        f.call(VOID, formula.text, [f.context, places, count.intrinsic("smax", lanes)])
        with _operands(plan, words) as x, f.when(x.use > int(Use.READ)):
            place, row, buffer = own(x)
            with f.either(x.use.eq(int(Use.SUM))) as otherwise:
                _sum(x, buffer, count)
                otherwise()
                with f.when(place[_ADDRESS].eq(buffer) & x.slot[_ADDRESS].ne(0)):
                    _transfer(x, row, buffer, start, count)
        calls.spend(f, (count >> 2) + 1)


def _bytes(plan: Value) -> Value:
    """Of the words of a call."""
    return (plan[_RANK] + (plan[_RANK] + 1) * plan[_COUNT]) * 8


@local(VOID, PTR, I64, attributes="noinline")
def run_chunk(f: Code, job: Value, number: Value) -> None:
    plan, axis, index = job[_PLAN], job[chunks.AXIS], job[chunks.FIRST] + number * job[chunks.STEP]
    words, start = job[_COPIES] + index * _bytes(plan), index * job[chunks.LENGTH]
    libc.memcpy(f, words, job[_WORDS], _bytes(plan))
    (words + axis * 8)[_WORD] = (_word(words, axis) - start).intrinsic("smin", job[chunks.LENGTH])
    with _operands(plan, words) as x, f.when(~x.is_a(Use.SCALAR, Use.SUM)):  # noqa: SIM117
        with f.when(x.slot[_ADDRESS].ne(0)):
            x.slot[_ADDRESS] += start * x.stride(axis)
    run_blocks(f, job[_FORMULA], plan, words)


def _describe(plan: Value, words: Value) -> Value:
    """The nest that `chunks` cuts."""
    f, rank = plan.code, plan[_RANK]
    nest = f.reserve(f"[{(MOST_OPERANDS + 1) * (chunks.ARRAY_HEAD + MOST_AXES)} x i64]")
    end = f.variable(PTR, nest)

    def add(*items: Value | int, then: Value) -> None:
        for at, item in enumerate(items):
            end.value[Field(8 * at, I64)] = item
        libc.memcpy(f, end.value + 8 * len(items), then, rank * 8)
        end.value += (rank + len(items)) * 8

    add(rank, 0, plan[_COST], then=words)
    with _operands(plan, words) as x, f.when(x.is_a(Use.FRESH, Use.STORE, Use.ADD)):
        add(x.slot[_WORD], x.size, 0, 0, 0, then=x.slot + 8)
        (nest + 8)[_WORD] += 1
    return nest


def _share(formula: Value, plan: Value, words: Value) -> Value:
    """Whether the work was done in chunks."""
    f, size = plan.code, _bytes(plan)
    copies = (owner := heap.new_buffer(f, MOST_CHUNKS, size, False)) + s.ELEMENTS
    job = f.spill([*[f.value(I64, 0)] * 4, formula, plan, words, copies])
    count = chunks.run_in_chunks(f, _describe(plan, words), run_chunk.pointer(f), job)
    with _operands(plan, words) as x, f.when(x.is_a(Use.SUM)), f.range(0, count) as index:
        part = copies + index * size + (x.slot - words)
        _add_to_total(x.slot, part[SETTLED] + part[REST])
    heap.destroy(f, owner)
    return count.ne(0)


@local(VOID, PTR, PTR, PTR, attributes="noinline")
def run_buffered(f: Code, formula: Value, plan: Value, words: Value) -> None:
    points, is_needed = _points(plan, words), f.variable(I1, False)
    with _operands(plan, words) as x:
        with f.when(x.is_a(Use.READ) & x.slot[_ADDRESS].eq(0)):  # a `NULL` has zero strides
            x.slot[_ADDRESS] = f.module.data(f, bytes(8))
        with f.when(x.is_a(Use.SUM)):
            x.slot[SETTLED] = x.slot[REST] = 0
        with f.when(x.is_a(Use.FRESH)):
            x.slot[_ADDRESS] = heap.new_buffer(f, points, x.size, False) + s.ELEMENTS
            stride = f.variable(I64, x.size)
            with _axes_from_the_last(x.rank) as axis:
                (x.slot + (axis + 1) * 8)[_WORD] = stride.value
                stride.value *= _word(words, axis)
        is_needed.value |= (x.use > int(Use.READ)) & (x.is_a(Use.SUM) | x.slot[_ADDRESS].ne(0))
    with f.when(is_needed.value), f.block() as done:
        with f.when(points * plan[_COST] >= chunks.LEAST_WORK):
            f.leave_if(_share(formula, plan, words), done)
        run_blocks(f, formula, plan, words)
