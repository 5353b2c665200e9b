"""The matrix product `C = A B` or `C += A B`, for any strides: compiled once for each dtype.

Huge products go to SciPy's BLAS. So do large symmetric ones, and those with a wide operand. On the
others our own loops are as quick, and they need neither an import of SciPy nor a second pool of
threads.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from letrec.native import libc
from letrec.native.assembly import (
    F64,
    I1,
    I8,
    I32,
    I64,
    PTR,
    VOID,
    Code,
    Module,
    Operand,
    Routine,
    Value,
    local,
)
from letrec.native.capi import ScipyRoutine
from letrec.native.jit import linker
from letrec.native.jit.loader import Image, Shared
from letrec.native.layout import load, word_places
from letrec.native.products.loops import PANEL_DEPTH, Loops, Matrix
from letrec.native.python.routines import gil
from letrec.native.runtime import calls, heap
from letrec.native.runtime import structures as s
from letrec.native.runtime.geometry import byte_bounds
from letrec.native.runtime.workers import in_parallel
from letrec.native.target import Target

_NAME = "letrec.product"
PARAMETERS = (I64, I64, I64, *[PTR, I64, I64] * 3, I1)
"""m, k and n; the address and strides of C, A and B; whether to add. If not, C is fresh."""
_TINY = 16
"""The m k n up to which a plain loop is fastest."""
_THIN = 64
"""The shortest of m, k and n up to which our own loops are faster than BLAS."""
_BLAS_LIMIT = 1 << 31
_MODERATE = 1 << 29
"""The m k n up to which they keep up with it."""
_UNINTERRUPTED = 1 << 22
"""The most multiplications that generated loops do without a chance for Ctrl-C."""
_WORTH_SHARING = 1 << 19
_LONG_SUM = 2048
"""Longer sums are taken pairwise, since the error of a plain one grows with its length."""
_FIRST_CACHE, _SECOND_CACHE = 32 << 10, 2 << 20
_ROWS_IN_CACHE = 384
"""Of A, for the second cache."""
_CHUNK_ROWS, _CHUNK_COLUMNS = 96, 128
"""The least of C that repays copying panels: whole tiles, and more than one panel."""
_SOME_ROWS, _MANY_ROWS = 6, 18
"""How many rows of A repay transposing B: where that spares short dots, and otherwise."""
_BAND = 16
_SHORT_DOT = 5
"""Adding up the lanes of a dot costs as much as so many of its terms do one at a time."""
_LONG_DOT = 128
"""Below this length, adding up the lanes of each dot costs more than transposing an operand."""


def blas_routine(name: str, dtype: np.dtype[Any]) -> ScipyRoutine:
    return ScipyRoutine("cython_blas", ("s" if dtype == np.float32 else "d") + name)


def product_routine(dtype: np.dtype[Any], target: Target) -> Routine:
    address = partial(Shared(__name__, "image", (dtype.name, target)).address, _NAME)
    return Routine(f"{_NAME}.{dtype.name}", VOID, PARAMETERS, address=address)


def image(dtype_name: str, target: Target) -> Image:
    return ProductWriter(np.dtype(dtype_name), target, PARAMETERS).image(_NAME)


def matrices_of(m: Value, k: Value, n: Value, *rest: Value) -> tuple[Matrix, Matrix, Matrix]:
    """C, A and B, from the `PARAMETERS`."""
    return (
        Matrix(rest[0], m, n, rest[1], rest[2]),
        Matrix(rest[3], m, k, rest[4], rest[5]),
        Matrix(rest[6], k, n, rest[7], rest[8]),
    )


def words_of(c: Matrix, a: Matrix, b: Matrix) -> list[Value]:
    """The inverse of `matrices_of`."""
    places = [word for x in (c, a, b) for word in (x.data, x.row_stride, x.column_stride)]
    return [a.rows, a.columns, b.columns, *places]


@local(VOID, PTR, I64, attributes="noinline")
def product_of_chunk(f: Code, job: Value, index: Value) -> None:
    """A part of m, of n, or of k. For k, each chunk has a C of its own, `spacing` bytes apart."""
    places = word_places([I64, I1, I64, I1, *PARAMETERS[:-1]])
    length, is_tall, spacing, add, *words = load(job, places)
    (c, a, b), start = matrices_of(*words), index * length
    by_m = words_of(c.rows_from(start, length), a.rows_from(start, length), b)
    by_n = words_of(c.columns_from(start, length), a, b.columns_from(start, length))
    own = replace(c, data=c.data + index * spacing)
    by_k = words_of(own, a.columns_from(start, length), b.rows_from(start, length))
    chosen = map(spacing.ne(0).select, by_k, map(is_tall.select, by_m, by_n))
    f.call(VOID, f"@{_NAME}", [f.context, *chosen, add])


class ProductWriter(Loops):
    """Chooses the loop, or BLAS, that suits the extents and the strides."""

    def __init__(self, dtype: np.dtype[Any], target: Target, parameters: Sequence[str]) -> None:
        lanes, self.target = linker.vector_bytes(target) // dtype.itemsize, target
        super().__init__(Code(Module(), parameters), dtype, lanes)

    def image(self, name: str) -> Image:
        self.write(*self.f.parameters)
        (module := self.f.module).define(name, VOID, self.f)
        return Image.of(module, linker.assemble(self.target, module.text()), name)

    def write(self, m: Value, k: Value, n: Value, *rest: Value) -> None:
        """Each case either does the product or restates it as a better one, and returns."""
        f, add = self.f, rest[-1]
        c, a, b = matrices_of(m, k, n, *rest)
        work = m * k * n
        fits_blas = f.all([x < _BLAS_LIMIT for x in (m, k, n)])
        is_large = f.all([fits_blas, work > _MODERATE, *(x > _THIN for x in (m, k, n))])
        is_large |= fits_blas & (self._is_wide(a, b) | self._is_wide(b.T, a.T))
        is_symmetric = ~add & self._is_transpose(a, b) & (k >= _SOME_ROWS)
        is_large |= fits_blas & is_symmetric & (n > _THIN // 2) & (work > _UNINTERRUPTED)

        with self._case(add & (self._overlaps(c, a) | self._overlaps(c, b))):
            self._add_through_copy(c, a, b)
        with f.when(work > _TINY):
            is_whole = ~f.context[s.IS_IN_CHUNK]
            with self._case(is_large & is_whole):
                f.context[s.BLAS_CALLS] += 1
                calls.spend(f, work >> 5)
                self._large(c, a, b, add)
            with f.when(is_whole & (work >= _WORTH_SHARING)):
                is_deep = (k > _LONG_SUM) & (k > m.intrinsic("smax", n) * 8)
                with self._case(is_deep & (m * n < 1 << 16)):
                    self._sum_of_chunks(c, a, b, add)
                self._in_chunks(c, a, b, add)
            with self._case(self._repays_panels(c, a, b)):
                self._by_panels(c, a, b, add)
            with self._case(self._repays_panels(c.T, b.T, a.T)):
                self._again(c.T, b.T, a.T, add)
            with self._case(k > _LONG_SUM):
                self._pairwise(c, a, b, add)
            with self._case(work > _UNINTERRUPTED):
                self._in_halves(c, a, b, add)
            calls.spend(f, work >> 5)
            with self._case((k > 1) & self._dense(a) & self._dense(b.T)):
                with self._case(self._repays_rows(c, a)), self._packed(b) as rows:
                    self._again(c, a, rows, add)
                with self._case(self._repays_rows(c.T, b.T)):
                    self._again(c.T, b.T, a.T, add)
                with self._case(n > m):
                    self._again(c.T, b.T, a.T, add)
                with self._case((n > 1) & (self._is_spaced(c) | self._is_spaced(c.T))):
                    self._by_blocks_of_dots(c, a, b, add)
                is_short = n.eq(1) & (k <= _SHORT_DOT)
                with self._case(is_short & (m > _SOME_ROWS) & c.row_stride.ne(0)):
                    Loops(f, self.dtype, 1)._by_narrow_rows(c, a, b, add)
                self._by_dots(c, a, b, add)
            with self._case(self._dense(b) & self._dense(c)):
                with self._case(self._is_spaced(c) & ((k > 1) | (n < _LONG_DOT))):
                    self._from_dense_rows(c, a, b, add)
                is_long = m.eq(1) & (n <= self.panel_width) & (k > _SHORT_DOT)
                with self._case(is_long), f.range(0, n, self.lanes) as left:
                    piece, columns = (x.columns_from(left, self.lanes) for x in (c, b))
                    self._by_narrow_rows(piece, a, columns, add)
                with f.when(~add), f.range(0, m) as i:
                    libc.memset(f, c.at(i, 0), 0, n * self.size)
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

    def _from_dense_rows(self, c: Matrix, a: Matrix, b: Matrix, add: Value) -> None:
        """Where the rows of C are too short to fill the vectors, another side must."""
        m, k, n = c.rows, a.columns, c.columns
        with self._case(self._dense(a) & self._suits_dots(k, n)), self._packed(b.T) as columns:
            self._again(c, a, columns.T, add)
        is_tall = (n * 2 <= self.lanes) & (m >= self.panel_width) & (k > n * 4)
        with self._case(is_tall & self._dense(a.T)), self._scratch(c.T) as transposed:
            self._again(transposed, b.T, a.T, False)
            self._copy(c.T, transposed, add)
        for lanes in (lanes for lanes in (4, 8, 16) if lanes <= self.lanes):
            with self._case(n <= lanes):
                Loops(self.f, self.dtype, lanes)._by_narrow_rows(c, a, b, add)
        self._by_tiles(c, a, b, add)

    def _suits_dots(self, k: Value, n: Value) -> Value:
        """Whether the idle lanes of a narrow row cost more than adding up the lanes of its dots."""
        return k * (n.like(self.lanes) - n) > n * (_SHORT_DOT * self.lanes)

    def _repays_rows(self, c: Matrix, a: Matrix) -> Value:
        """Whether to copy the dense columns of B into dense rows."""
        is_reused = (a.columns < c.rows * 2) & (c.columns > 1)
        return self._is_spaced(c) & is_reused & ~self._suits_dots(a.columns, c.columns)

    @contextmanager
    def _case(self, test: Value) -> Iterator[None]:
        with self.f.when(test):
            yield
            self.f.ret()

    def _again(self, c: Matrix, a: Matrix, b: Matrix, add: Operand) -> None:
        args = [self.f.context, *words_of(c, a, b), self.f.value(I1, add)]
        self.f.call(VOID, f"@{_NAME}", args)

    def _in_chunks(self, c: Matrix, a: Matrix, b: Matrix, add: Value) -> None:
        """Cuts the longer side of C. Each chunk goes through all of the other factor."""
        f, is_tall = self.f, c.rows >= c.columns
        long, short = (c.rows.intrinsic(which, c.columns) for which in ("smax", "smin"))
        least = is_tall.select(long.like(_CHUNK_ROWS), _CHUNK_COLUMNS)
        least = (short > _SOME_ROWS).select(least, _ROWS_IN_CACHE // 8)
        enough = long.like(_WORTH_SHARING >> 2).binary("udiv", short * a.columns)
        length = (enough.intrinsic("smax", long >> 8).binary("udiv", least) + 1) * least
        is_vector = short.eq(1) & is_tall.select(c.row_stride, c.column_stride).ne(0)
        with self._case((length < long) & (is_vector | self._is_spaced(c) | self._is_spaced(c.T))):
            job = f.spill([length, is_tall, length.like(0), add, *words_of(c, a, b)])
            count = (long + length - 1).binary("udiv", length)
            in_parallel(f, product_of_chunk.pointer(f), job, count)

    def _sum_of_chunks(self, c: Matrix, a: Matrix, b: Matrix, add: Value) -> None:
        """Cuts k, as the gradient of a weight needs."""
        f, k = self.f, a.columns
        enough = k.like(_WORTH_SHARING >> 2).binary("udiv", c.rows * c.columns)
        length = enough.intrinsic("smax", k >> 6).intrinsic("smax", _LONG_SUM // 2) + 63 & -64
        count = (k + length - 1).binary("udiv", length)
        with self._scratch(replace(c, rows=c.rows * count)) as parts:
            first, spacing = replace(parts, rows=c.rows), c.rows * c.columns * self.size
            job = f.spill(
                [length, add.like(False), spacing, add.like(False), *words_of(first, a, b)]
            )
            in_parallel(f, product_of_chunk.pointer(f), job, count)
            with f.range(0, c.rows) as i, f.range(0, c.columns) as j:
                total = f.variable(F64)
                with f.range(0, count) as part:
                    total.value += parts.at(i + part * c.rows, j)[self.scalar].convert("fpext", F64)
                self._deliver(c.at(i, j), total.value.convert("fptrunc", self.scalar.type), add)

    def _pairwise(self, c: Matrix, a: Matrix, b: Matrix, add: Value) -> None:
        (left, right), (upper, lower) = a.T.halves(), b.halves()
        self._again(c, left.T, upper, add)
        self._add_through_copy(c, right.T, lower)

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

    def _is_wide(self, a: Matrix, b: Matrix) -> Value:
        """Whether tiles would cross the long rows of a B that the caches cannot hold."""
        is_beyond = b.rows * b.columns * self.size > _SECOND_CACHE
        return self._dense(b) & is_beyond & (b.columns > _THIN) & (a.rows > 1) & (b.rows > 1)

    def _is_transpose(self, x: Matrix, y: Matrix) -> Value:
        return self.f.all(list(map(Value.eq, vars(x).values(), vars(y.T).values())))

    def _overlaps(self, x: Matrix, y: Matrix) -> Value:
        (x_start, x_end), (y_start, y_end) = (
            byte_bounds(z.data, [z.rows, z.columns], [z.row_stride, z.column_stride], self.size)
            for z in (x, y)
        )
        return (x_start < y_end) & (y_start < x_end)

    @contextmanager
    def _scratch(self, like: Matrix) -> Iterator[Matrix]:
        rows, columns, zero = like.rows, like.columns, self.f.value(I64, 0)
        buffer = heap.new_buffer(self.f, rows * columns, self.size, False)
        row_stride = rows.eq(1).select(zero, columns * self.size)
        column_stride = columns.eq(1).select(zero, self.size)
        yield Matrix(buffer + s.ELEMENTS, rows, columns, row_stride, column_stride)
        heap.destroy(self.f, buffer)

    def _copy(self, target: Matrix, source: Matrix, add: Operand) -> None:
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

    def _repays_panels(self, c: Matrix, a: Matrix, b: Matrix) -> Value:
        """Whether B is too large or too crooked to be read where it is, and is read often."""
        m, k, n = c.rows, a.columns, c.columns
        is_large = (n > self.panel_width) & (k * n * self.size > _FIRST_CACHE) & (m > _THIN)
        is_reused = (m >= _MANY_ROWS) | (m >= _SOME_ROWS) & (k < _LONG_DOT)
        is_reused |= (m > 2) & (k <= 2 * self.lanes)  # a dot would be all adding up of lanes
        is_crooked = self._dense(b.T) & is_reused & (n >= self.lanes) & (k >= 4)
        return self._is_spaced(c) & self._dense(b).select(is_large, is_crooked)

    def _by_panels(self, c: Matrix, a: Matrix, b: Matrix, add: Value) -> None:
        """Copies B a narrow panel at a time, which stays in cache while A passes."""
        f, k = self.f, a.columns
        width = k.like(self.panel_width)
        # Each column of a transposed A takes a line of that cache too.
        depth = self._dense(a).select(k.like(PANEL_DEPTH), PANEL_DEPTH * 2 // 5)
        parts = (k + depth - 1).binary("udiv", depth)
        with (
            self._scratch(replace(b, rows=depth, columns=width)) as panel,
            f.range(0, c.rows, _ROWS_IN_CACHE) as top,
            f.range(0, parts) as part,
            f.range(0, c.columns, width) as left,
        ):
            first, stop = ((k * index).binary("udiv", parts) for index in (part, part + 1))
            piece = b.rows_from(first, stop - first).columns_from(left, width)
            with f.either(self._dense(b)) as otherwise:
                self._pack(panel, piece)
                otherwise()
                self._pack_columns(panel, piece)
            self._again(
                c.rows_from(top, _ROWS_IN_CACHE).columns_from(left, width),
                a.rows_from(top, _ROWS_IN_CACHE).columns_from(first, piece.rows),
                replace(panel, rows=piece.rows, columns=piece.columns),
                add | part.ne(0),
            )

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

        def call(name: str, *args: Value) -> None:
            routine = blas_routine(name, self.dtype)
            slot = f.module.symbol(f, routine.slot)
            with f.when(slot[s.POINTER].eq(0)):
                calls.ask_host(f, gil.call_python.pointer(f), f.module.object(f, routine.bind))
            f.call(VOID, slot[s.POINTER].text, args)

        def integer(value: Value) -> Value:
            return f.spill([value.convert("trunc", I32)])

        def operand(x: Matrix) -> list[Value]:
            spacing = suits(x).select(x.row_stride, x.column_stride)
            return [x.data, integer(spacing.binary("udiv", self.size))]

        # BLAS counts in columns, so it sees each matrix transposed and computes C' = B' A'.
        modes = [f.spill([suits(x).select(f.value(I8, ord("N")), ord("T"))]) for x in (b, a)]
        n, m, k = map(integer, (c.columns, c.rows, a.columns))
        one = f.value(self.scalar.type, 1)
        alpha, beta = f.spill([one]), f.spill([add.select(one, 0)])
        with self._case(~add & self._is_transpose(a, b)):
            upper = f.spill([f.value(I8, ord("U"))])
            call("syrk", upper, modes[0], n, k, alpha, *operand(b), beta, *operand(c))
            self._mirror_lower(c)
        call("gemm", *modes, n, m, k, alpha, *operand(b), *operand(a), beta, *operand(c))

    def _mirror_lower(self, c: Matrix) -> None:
        """A band of rows at a time, so that each line of the cache is filled in one visit."""
        f = self.f
        with f.range(0, c.rows, _BAND) as top:
            stop = (top + _BAND).intrinsic("smin", c.rows)
            with f.range(0, stop) as j, f.range(top.intrinsic("smax", j + 1), stop) as i:
                c.at(j, i)[self.scalar] = c.at(i, j)[self.scalar]
