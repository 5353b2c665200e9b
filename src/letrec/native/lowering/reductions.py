"""The running totals of a kernel's reductions.

The error of a plain sum grows with its length. So terms are added plainly only in short blocks, and
the blocks by Kahan's method: what rounding drops from the total starts the next block. The error
is then that of one block at any length, as it nearly is for NumPy's pairwise sums.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from letrec.ir.primitive import Primitive
from letrec.native.assembly import I1, I64, PTR, VOID, Code, Value, Variable, vector
from letrec.native.jit import linker
from letrec.native.layout import scalar_type
from letrec.native.lowering import scalars
from letrec.native.lowering.arrays import load_element, new_buffer, store_element
from letrec.native.lowering.streams import Stream
from letrec.native.lowering.unit import Unit
from letrec.native.runtime import heap
from letrec.native.runtime import structures as s
from letrec.primitives import scalar as ops
from letrec.primitives.kernel import neutral

BLOCK = 16
"""How many terms a register adds plainly. NumPy has the same."""
_BLOCK_IN_MEMORY, _FEW_ROWS = 32, 128
"""The same for rows that are added to one row, unless there are few of them in all."""


def two_sum(a: Value, b: Value) -> tuple[Value, Value]:
    """The rounded sum, and what it lacks (Knuth). One that is not finite lacks nothing."""
    total = a + b
    share = total - a
    error = (a - (total - share)) + (b - share)
    return total, error.eq(error).select(error, 0)


class Accumulator:
    """Combines values in registers. Sums of float32 are kept in float64, to stay accurate.

    Vectors of floats go to several totals in turn, so that no step waits for the one before it.
    """

    def __init__(
        self, f: Code, op: Primitive, dtype: np.dtype[Any], lanes: int = 1, totals: int = 1
    ) -> None:
        self.op, self.dtype = op, dtype
        self.wide = np.dtype(np.float64) if op is ops.ADD and dtype.kind == "f" else dtype
        start = f.value(vector(scalar_type(self.wide), lanes), neutral(op, dtype))
        self.total, *self.waiting = (
            Variable(start) for _ in range(totals if dtype.kind == "f" else 1)
        )
        self._counted = f.variable(start.element)
        """How many lanes of masks were set."""
        self._settled = Variable(start) if lanes == 1 and needs_blocks(op, dtype) else None
        is_extreme = lanes > 1 and op is not ops.ADD and start.is_float
        self._is_nan = f.variable(vector(I1, lanes)) if is_extreme else None
        """NaNs are noted apart, which leaves one instruction for a maximum."""

    def _combine(self, a: Value, b: Value) -> Value:
        if self._is_nan:
            return (a > b if self.op is ops.MAXIMUM else a < b).select(a, b)
        return scalars.apply(self.op, self.wide, a, b)

    def add(self, value: Value, mask: Value | None = None) -> None:
        if value.element == I1 and self.dtype.kind == "i":
            self._count(value if mask is None else value & mask)
            return
        if mask is not None:
            value = mask.select(value, neutral(self.op, self.dtype))
        if self._is_nan:
            self._is_nan.value |= value.ne(value)
        updated = self._combine(self.total.value, scalars.cast(value, self.dtype, self.wide))
        queue = [*(total.value for total in self.waiting), updated]
        for total, moved in zip([self.total, *self.waiting], queue, strict=True):
            total.value = moved

    def _count(self, mask: Value) -> None:
        bits = mask.code.emit(f"i{mask.lanes}", f"bitcast {mask} to i{mask.lanes}")
        count = bits.convert("zext", I64).intrinsic("ctpop")
        self._counted.value += count.convert("trunc", self.total.value.element)

    def absorb(self, other: Accumulator) -> None:
        """Take in every lane of another accumulator."""
        value = reduce(other._combine, (total.value for total in [other.total, *other.waiting]))
        if value.element == I1 and self.op is ops.MAXIMUM:
            value = value.any()
        else:
            value = value.fold(other._combine)
        if other._is_nan:
            value = other._is_nan.value.any().select(value.like(math.nan), value)
        self.total.value = self._combine(self.total.value, value)
        if self.dtype.kind == "i":
            self._counted.value += other._counted.value

    def end_block(self) -> None:
        if self._settled:
            self._settled.value, self.total.value = two_sum(self._settled.value, self.total.value)

    def result(self) -> Value:
        if self._settled:
            return self._settled.value + self.total.value
        if self.dtype.kind == "i":
            return self.total.value + self._counted.value
        return scalars.cast(self.total.value, self.wide, self.dtype)


def needs_blocks(op: Primitive | None, dtype: np.dtype[Any]) -> bool:
    """Whether this is a sum of floats for which there is no wider register."""
    return op is ops.ADD and dtype == np.float64


class RowTotals:
    """Keeps a sum in memory accurate where many rows of a kernel are added to each row of it.

    The destination holds only the present block, and a buffer all earlier ones. `extents` are
    those of the loops, the row's last.
    """

    def __init__(self, unit: Unit, stream: Stream, part: int, extents: Sequence[Value]) -> None:
        f, dtype, data, strides = stream.data.code, stream.part, stream.data, stream.strides
        self._part = part
        self._end_block, self._size = _block_routine(unit, dtype), dtype.itemsize
        self._width = strides[-1].ne(0).select(extents[-1], 1)
        self._visits, count = f.value(I64, 1), self._width
        for extent, stride in zip(extents[:-1], strides, strict=False):
            self._visits *= stride.eq(0).select(extent, 1)
            count *= stride.ne(0).select(extent, 1)
        owner = f.variable(PTR)
        with f.when((self._visits > _FEW_ROWS) & data.ne(0)):
            owner.value = new_buffer(f, dtype, [count], zeroed=True)
        self._owner = owner.value
        self.is_idle = self._owner.eq(0)
        self._visit = self._row = f.value(I64, 0)

    def enter(self, index: Value, extent: Value, stride: Value) -> None:
        """Follows the next of the outer loops."""
        self._visit = stride.eq(0).select(self._visit * extent + index, self._visit)
        self._row = stride.ne(0).select(self._row * extent + index, self._row)

    def end_row(self, row: Stream) -> None:
        data, (stride,) = row.places(row.data)[self._part], row.strides
        f, done = data.code, self._visit + 1
        is_last = done.eq(self._visits)
        with f.when(self._owner.ne(0) & (is_last | (done & _BLOCK_IN_MEMORY - 1).eq(0))):
            settled = self._owner + s.ELEMENTS + self._row * self._width * self._size
            f.call(VOID, self._end_block, [f.context, settled, data, stride, self._width, is_last])

    def release(self) -> None:
        with self._owner.code.when(self._owner.ne(0)):
            heap.destroy(self._owner.code, self._owner)


def _block_routine(unit: Unit, dtype: np.dtype[Any]) -> str:
    """Moves a row into its settled totals, or after the last block those into the row."""
    f, size = Code(unit.kernels, (PTR, PTR, I64, I64, I1)), dtype.itemsize
    lanes = linker.vector_bytes(unit.target) // size
    settled, row, stride, width, is_last = f.parameters
    whole = stride.eq(size).select(width & -lanes, 0)
    for start, stop, step in ((0, whole, lanes), (whole, width, 1)):
        with f.range(start, stop, step) as index:
            places = settled + index * size, row + index * stride
            total, error = two_sum(*(load_element(place, dtype, step) for place in places))
            store_element(places[0], dtype, total)
            store_element(places[1], dtype, is_last.select(total, error))
    return "@" + unit.kernels.define_once("end_block", VOID, f)
