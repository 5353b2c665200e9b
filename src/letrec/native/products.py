"""The matrix product `C = A B` or `C += A B`, for any strides: compiled once for each dtype.

Products that are large in every direction go to SciPy's BLAS. The others would not repay its
packing of the operands, and the loops below need no import of SciPy.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from letrec.native import cpython, linker
from letrec.native.assembly import (
    I1,
    I8,
    I32,
    I64,
    PTR,
    VOID,
    Code,
    Field,
    Module,
    Operand,
    Routine,
    Value,
    vector,
)
from letrec.native.capi import ScipyRoutine
from letrec.native.layout import scalar_type
from letrec.native.loader import Image, Shared
from letrec.native.runtime import calls, heap
from letrec.native.runtime import structures as s
from letrec.native.runtime.geometry import byte_bounds
from letrec.native.target import Target

_NAME = "letrec.product"
PARAMETERS = (I64, I64, I64, *[PTR, I64, I64] * 3, I1)
"""m, k and n; the address and strides of C, A and B; whether to add. If not, C is fresh."""
_TINY = 16
"""The m k n up to which a plain loop is fastest."""
_THIN = 64
"""The shortest of m, k and n up to which the loops below are faster than BLAS."""
_BLAS_LIMIT = 1 << 31
_UNINTERRUPTED = 1 << 22
"""The most multiplications that generated loops do without a chance for Ctrl-C."""
_ROWS = 4
"""Rows that are worked on together, to share loads and to hide the latency of additions."""
_DOTS = 4, 3
_TILE = 6, 2
"""Rows by columns of dots, and rows by vectors of C: twelve sums fill sixteen registers."""
_LONG_DOT = 128
"""Below this length, adding up the lanes of each dot costs more than transposing an operand."""
_DEPTH = 128
"""How many rows of B a tile sums at a time, so that they stay in the first cache."""


def product_routine(dtype: np.dtype[Any], target: Target) -> Routine:
    address = partial(Shared(__name__, "image", (dtype.name, target)).address, _NAME)
    return Routine(f"{_NAME}.{dtype.name}", VOID, PARAMETERS, address=address)


def image(dtype_name: str, target: Target) -> Image:
    dtype, module = np.dtype(dtype_name), Module()
    code = Code(module, PARAMETERS)
    Writer(code, dtype, linker.vector_bytes(target) // dtype.itemsize).write(*code.parameters)
    module.define(_NAME, VOID, code)
    return Image.of(module, linker.assemble(target, module.text()), _NAME)


@dataclass(frozen=True)
class Matrix:
    data: Value
    rows: Value
    columns: Value
    row_stride: Value
    column_stride: Value

    @property
    def T(self) -> Matrix:
        return Matrix(self.data, self.columns, self.rows, self.column_stride, self.row_stride)

    def at(self, row: Operand, column: Operand) -> Value:
        return self.data + (self.row_stride * row + self.column_stride * column)

    def halves(self) -> tuple[Matrix, Matrix]:
        """The upper rows and the lower."""
        half = self.rows >> 1
        return replace(self, rows=half), replace(self, data=self.at(half, 0), rows=self.rows - half)


class Writer:
    def __init__(self, f: Code, dtype: np.dtype[Any], lanes: int) -> None:
        self.f, self.dtype, self.lanes = f, dtype, lanes
        self.size = dtype.itemsize
        self.scalar = Field(0, scalar_type(dtype))
        self.vector = Field(0, vector(self.scalar.type, lanes))

    def write(self, m: Value, k: Value, n: Value, *rest: Value) -> None:
        """Each case either does the product or restates it as a better one, and returns."""
        f, add = self.f, rest[-1]
        c = Matrix(rest[0], m, n, rest[1], rest[2])
        a = Matrix(rest[3], m, k, rest[4], rest[5])
        b = Matrix(rest[6], k, n, rest[7], rest[8])
        work = m * k * n
        is_large = f.all([(x > _THIN) & (x < _BLAS_LIMIT) for x in (m, k, n)])

        with self._case(add & (self._overlaps(c, a) | self._overlaps(c, b))):
            self._add_through_copy(c, a, b)
        with f.when(work > _TINY):
            with self._case((work > _UNINTERRUPTED) & ~is_large):
                self._in_halves(c, a, b, add)
            calls.spend(f, work >> 5)
            with self._case(is_large):
                self._large(c, a, b, add)
            with self._case((k > 1) & self._dense(a) & self._dense(b.T)):
                with self._case(n > m):
                    self._again(c.T, b.T, a.T, add)
                with f.when((n > 1) & (self._is_spaced(c) | self._is_spaced(c.T))):
                    with self._case((k < _LONG_DOT) & (m >= _LONG_DOT) & (n >= self.lanes)):
                        self._transposing(c, a, b, add)
                    self._by_blocks_of_dots(c, a, b, add)
                    f.ret()
                self._by_dots(c, a, b, add)
            with self._case(self._dense(b) & self._dense(c)):
                with self._case((m > 1) & (k > 1) & self._is_spaced(c)):
                    with (
                        self._case((n < self.lanes) & (k > n * 4) & self._dense(a)),
                        self._packed(b.T) as columns,
                    ):
                        self._again(c, a, columns.T, add)
                    self._by_tiles(c, a, b, add)
                with f.when(~add):
                    cpython.memset(f, c.data, 0, m * n * self.size)
                with self._case(k.eq(1)):
                    self._add_outer(c, a, b)
                self._add_rows(c, a, b)
            with self._case(self._dense(a.T) & self._dense(c.T)):
                self._again(c.T, b.T, a.T, add)
            with self._case(m.eq(1) & (n > 1)):
                self._again(c.T, b.T, a.T, add)
            with self._case((k > 1) & self._dense(a)), self._packed(b.T) as columns:
                self._again(c, a, columns.T, add)
            with self._case((m > 1) & self._dense(c)), self._packed(b) as rows:
                self._again(c, a, rows, add)
        with f.range(0, m) as i, f.range(0, n) as j:
            total = f.variable(self.scalar.type)
            with f.range(0, k) as p:
                x, y = a.at(i, p)[self.scalar], b.at(p, j)[self.scalar]
                total.value = x.intrinsic("fmuladd", y, total.value)
            self._deliver(c.at(i, j), total.value, add)

    @contextmanager
    def _case(self, test: Value) -> Iterator[None]:
        with self.f.when(test):
            yield
            self.f.ret()

    def _again(self, c: Matrix, a: Matrix, b: Matrix, add: Operand) -> None:
        matrices = [word for x in (c, a, b) for word in (x.data, x.row_stride, x.column_stride)]
        args = [self.f.context, a.rows, a.columns, b.columns, *matrices, self.f.value(I1, add)]
        self.f.call(VOID, f"@{_NAME}", args)

    def _in_halves(self, c: Matrix, a: Matrix, b: Matrix, add: Value) -> None:
        """C is cut across its rows where it has several, so that a fresh one stays contiguous."""
        with self._case((a.columns >= c.rows) & (a.columns >= c.columns)):
            flags = add, add.like(True)
            for left, right, adds in zip(a.T.halves(), b.halves(), flags, strict=True):
                self._again(c, left.T, right, adds)
        with self._case(c.rows > 1):
            for target, left in zip(c.halves(), a.halves(), strict=True):
                self._again(target, left, b, add)
        for target, right in zip(c.T.halves(), b.T.halves(), strict=True):
            self._again(target.T, a, right.T, add)

    def _dense(self, x: Matrix) -> Value:
        """Whether a row's elements are adjacent. They are not if there is only one."""
        return x.column_stride.eq(self.size)

    def _overlaps(self, x: Matrix, y: Matrix) -> Value:
        (x_start, x_end), (y_start, y_end) = (
            byte_bounds(z.data, [z.rows, z.columns], [z.row_stride, z.column_stride], self.size)
            for z in (x, y)
        )
        return (x_start < y_end) & (y_start < x_end)

    def _deliver(self, address: Value, value: Value, add: Value) -> None:
        address[self.scalar] = add.select(address[self.scalar] + value, value)

    @contextmanager
    def _scratch(self, like: Matrix) -> Iterator[Matrix]:
        rows, columns, zero = like.rows, like.columns, self.f.value(I64, 0)
        buffer = heap.new_buffer(self.f, rows * columns, self.size, False)
        row_stride = rows.eq(1).select(zero, columns * self.size)
        column_stride = columns.eq(1).select(zero, self.size)
        yield Matrix(buffer + s.ELEMENTS, rows, columns, row_stride, column_stride)
        heap.destroy(self.f, buffer)

    def _copy(self, target: Matrix, source: Matrix, add: bool) -> None:
        f = self.f
        with f.range(0, source.rows) as i, f.range(0, source.columns) as j:
            self._deliver(target.at(i, j), source.at(i, j)[self.scalar], f.value(I1, add))

    @contextmanager
    def _packed(self, x: Matrix) -> Iterator[Matrix]:
        with self._scratch(x) as copy:
            self._copy(copy, x, add=False)
            yield copy

    def _add_through_copy(self, c: Matrix, a: Matrix, b: Matrix) -> None:
        with self._scratch(c) as product:
            self._again(product, a, b, False)
            self._copy(c, product, add=True)

    def _transposing(self, c: Matrix, a: Matrix, b: Matrix, add: Value) -> None:
        """Restates the product for `_by_tiles`, which needs dense rows of both B and C."""
        with self._case(self._dense(c)), self._packed(b) as rows:
            self._again(c, a, rows, add)
        with self._packed(a.T) as rows:
            self._again(c.T, b.T, rows, add)

    def _is_spaced(self, x: Matrix) -> Value:
        """Whether its rows are dense and apart, so that it shows no place twice."""
        return self._dense(x) & (x.row_stride >= x.columns * self.size)

    def _suits_blas(self, x: Matrix) -> Value:
        return self._is_spaced(x) & (x.row_stride < _BLAS_LIMIT * self.size)

    def _large(self, c: Matrix, a: Matrix, b: Matrix, add: Value) -> None:
        f, suits = self.f, self._suits_blas
        with self._case(~suits(c)):
            with self._case(suits(c.T)):
                self._again(c.T, b.T, a.T, add)
            self._add_through_copy(c, a, b)  # a fresh result would have suited
        with self._case(~(suits(a) | suits(a.T))), self._packed(a) as copy:
            self._again(c, copy, b, add)
        with self._case(~(suits(b) | suits(b.T))), self._packed(b) as copy:
            self._again(c, a, copy, add)

        gemm = ScipyRoutine("cython_blas", "sgemm" if self.dtype == np.float32 else "dgemm")
        slot = f.module.symbol(f, gemm.slot)
        with f.when(slot[s.POINTER].eq(0)):
            calls.call_python(f, f.module.object(f, gemm.bind))

        def integer(value: Value) -> Value:
            return f.spill([value.convert("trunc", I32)])

        def operand(x: Matrix) -> list[Value]:
            spacing = suits(x).select(x.row_stride, x.column_stride)
            return [x.data, integer(spacing.binary("udiv", self.size))]

        # BLAS counts in columns, so it sees each matrix transposed and computes C' = B' A'.
        modes = [f.spill([suits(x).select(f.value(I8, ord("N")), ord("T"))]) for x in (b, a)]
        extents = map(integer, (c.columns, c.rows, a.columns))
        one = f.value(self.scalar.type, 1)
        alpha, beta = f.spill([one]), f.spill([add.select(one, 0)])
        args = [*modes, *extents, alpha, *operand(b), *operand(a), beta, *operand(c)]
        f.call(VOID, slot[s.POINTER].text, args)

    def _sweep(self, length: Value, step: Callable[[Lanes], None]) -> None:
        """Runs `step` on each whole vector of a row, and then masked on what is left."""
        f, whole = self.f, length & -self.lanes
        with f.range(0, whole * self.size, self.lanes * self.size) as offset:
            step(Lanes(self.vector, offset, None))
        with f.when(whole.ne(length)):
            step(self._masked(whole, length))

    def _masked(self, start: Value, length: Value) -> Lanes:
        """The vector of a row from the element `start`, as far as the row goes."""
        numbers = ", ".join(f"i32 {lane}" for lane in range(self.lanes))
        left = (length - start).convert("trunc", I32).splat(self.lanes)
        return Lanes(
            self.vector, start * self.size, Value(self.f, left.type, f"<{numbers}>") < left
        )

    def _in_groups(self, count: Value, work: Callable[[list[Value]], None]) -> None:
        grouped = count & -_ROWS
        with self.f.range(0, grouped, _ROWS) as first:
            work([first + offset for offset in range(_ROWS)])
        with self.f.range(grouped, count) as index:
            work([index])

    def _by_dots(self, c: Matrix, a: Matrix, b: Matrix, add: Value) -> None:
        """Each element of C from a dense row of A and a dense column of B."""
        f = self.f

        def dots(rows: list[Value]) -> None:
            totals = [f.variable(self.vector.type) for _ in rows]
            starts, column = [a.at(i, 0) for i in rows], b.at(0, j)

            def step(lanes: Lanes) -> None:
                y = lanes.load(column)
                for total, start in zip(totals, starts, strict=True):
                    total.value = lanes.load(start).intrinsic("fmuladd", y, total.value)

            self._sweep(a.columns, step)
            for i, total in zip(rows, totals, strict=True):
                self._deliver(c.at(i, j), self._sum(total.value), add)

        with f.range(0, c.columns) as j:
            self._in_groups(c.rows, dots)

    def _sum(self, lanes: Value) -> Value:
        args = [self.f.value(self.scalar.type, -0.0), lanes]
        return self.f.call(self.scalar.type, "@llvm.vector.reduce.fadd", args, "call reassoc")

    def _by_blocks_of_dots(self, c: Matrix, a: Matrix, b: Matrix, add: Value) -> None:
        f = self.f
        with f.range(0, c.rows, _DOTS[0]) as top, f.range(0, c.columns, _DOTS[1]) as left:
            rows, columns = _block(top, _DOTS[0], c.rows), _block(left, _DOTS[1], c.columns)
            totals = [[f.variable(self.vector.type) for _ in columns] for _ in rows]
            row_starts, column_starts = [a.at(i, 0) for i in rows], [b.at(0, j) for j in columns]

            def step(lanes: Lanes) -> None:
                ys = [lanes.load(start) for start in column_starts]
                for start, sums in zip(row_starts, totals, strict=True):
                    x = lanes.load(start)
                    for y, total in zip(ys, sums, strict=True):
                        total.value = x.intrinsic("fmuladd", y, total.value)

            self._sweep(a.columns, step)
            places = [c.at(i, j) for i in rows for j in columns]
            dots = [self._sum(total.value) for sums in totals for total in sums]
            with f.either(add) as otherwise:
                sums = [place[self.scalar] + dot for place, dot in zip(places, dots, strict=True)]
                for place, value in zip(places, sums, strict=True):
                    place[self.scalar] = value
                otherwise()
                for place, value in zip(places, dots, strict=True):
                    place[self.scalar] = value

    def _by_tiles(self, c: Matrix, a: Matrix, b: Matrix, add: Value) -> None:
        """Each tile of C is summed in registers, from dense rows of B."""
        f, width = self.f, _TILE[1] * self.lanes
        whole = c.columns & -width
        with f.range(0, a.columns, _DEPTH) as first, f.range(0, c.rows, _TILE[0]) as top:
            rows, stop = (
                _block(top, _TILE[0], c.rows),
                (first + _DEPTH).intrinsic("smin", a.columns),
            )
            targets = [c.at(i, 0) for i in rows]

            def tile(vectors: list[Lanes]) -> None:
                places = [(target, lanes) for target in targets for lanes in vectors]
                totals = [f.variable(self.vector.type) for _ in places]
                with f.when(add | first.ne(0)):
                    for total, (target, lanes) in zip(totals, places, strict=True):
                        total.value = lanes.load(target)
                with f.range(first, stop) as p:
                    ys, sums = [lanes.load(b.at(p, 0)) for lanes in vectors], iter(totals)
                    for i in rows:
                        x = a.at(i, p)[self.scalar].splat(self.lanes)
                        for y, total in zip(ys, sums, strict=False):
                            total.value = x.intrinsic("fmuladd", y, total.value)
                for total, (target, lanes) in zip(totals, places, strict=True):
                    lanes.store(target, total.value)

            with f.range(0, whole, width) as left:
                starts = [left + index * self.lanes for index in range(_TILE[1])]
                tile([Lanes(self.vector, start * self.size, None) for start in starts])
            with f.range(whole, c.columns, self.lanes) as left:
                tile([self._masked(left, c.columns)])

    def _add_outer(self, c: Matrix, a: Matrix, b: Matrix) -> None:
        """Adds to each dense row of C a multiple of the one dense row of B."""

        def update(rows: list[Value]) -> None:
            factors = [a.at(i, 0)[self.scalar].splat(self.lanes) for i in rows]
            starts = [c.at(i, 0) for i in rows]

            def step(lanes: Lanes) -> None:
                y = lanes.load(b.data)
                for factor, start in zip(factors, starts, strict=True):
                    lanes.store(start, y.intrinsic("fmuladd", factor, lanes.load(start)))

            self._sweep(c.columns, step)

        self._in_groups(c.rows, update)

    def _add_rows(self, c: Matrix, a: Matrix, b: Matrix) -> None:
        """Adds to each dense row of C a weighted sum of the dense rows of B."""
        f = self.f

        def accumulate(rows: list[Value]) -> None:
            factors = [a.at(i, p)[self.scalar].splat(self.lanes) for p in rows]
            starts = [b.at(p, 0) for p in rows]

            def step(lanes: Lanes) -> None:
                total = lanes.load(row)
                for factor, start in zip(factors, starts, strict=True):
                    total = lanes.load(start).intrinsic("fmuladd", factor, total)
                lanes.store(row, total)

            self._sweep(c.columns, step)

        with f.range(0, c.rows) as i:
            row = c.at(i, 0)
            self._in_groups(a.columns, accumulate)


def _block(first: Value, size: int, count: Value) -> list[Value]:
    """Indices from `first`. At the end the last one repeats, and its results are stored twice."""
    return [(first + offset).intrinsic("smin", count - 1) for offset in range(size)]


@dataclass(frozen=True)
class Lanes:
    """One vector's worth of a row: `offset` bytes into it, and only the lanes in `mask`, if any."""

    place: Field
    offset: Value
    mask: Value | None

    def load(self, row: Value) -> Value:
        f, address = row.code, row + self.offset
        if self.mask is None:
            return address[self.place]
        zeros = f.value(self.place.type, 0)
        return f.call(zeros.type, "@llvm.masked.load", [address, self.mask, zeros])

    def store(self, row: Value, value: Value) -> None:
        if self.mask is None:
            (row + self.offset)[self.place] = value
        else:
            row.code.call(VOID, "@llvm.masked.store", [value, row + self.offset, self.mask])
