"""The vector loops of matrix products, each for one layout of its operands."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from letrec.dataclass import dataclass
from letrec.native.assembly import I64, Code, Field, Operand, Value, vector
from letrec.native.layout import scalar_type

_ROWS = 4
"""Rows that are worked on together, to share loads and to hide the latency of additions."""
_DOTS = 4, 3
"""Rows by columns of dots: twelve sums fill sixteen registers."""
_TILE_ROWS = 6
"""Of C. A tile is two vectors wide, or four under AVX-512, which has twice the registers."""
_CHAINS = 8
"""Sums that must run side by side to keep the multipliers busy."""
_DEPTH = 128
"""How many rows of B a tile sums at a time, so that they stay in the first cache."""
PANEL_DEPTH = 320
"""The same for a B that is one tile wide. Under AVX-512 it overflows, but the second keeps up."""
_SHUFFLED_BYTES = 16
"""Shuffles are cheap within each part of a register of this size."""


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

    def rows_from(self, first: Value, most: Operand) -> Matrix:
        rows = (self.rows - first).intrinsic("smin", most)
        return replace(self, data=self.at(first, 0), rows=rows)

    def columns_from(self, first: Value, most: Operand) -> Matrix:
        return self.T.rows_from(first, most).T

    def halves(self) -> tuple[Matrix, Matrix]:
        """The upper rows and the lower."""
        half = self.rows >> 1
        return replace(self, rows=half), replace(self, data=self.at(half, 0), rows=self.rows - half)


def either(test: Value, x: Matrix, y: Matrix) -> Matrix:
    return Matrix(*map(test.select, vars(x).values(), vars(y).values()))


class Loops:
    def __init__(self, f: Code, dtype: np.dtype[Any], lanes: int) -> None:
        self.f, self.dtype, self.lanes = f, dtype, lanes
        self.size = dtype.itemsize
        self.scalar = Field(0, scalar_type(dtype))
        self.vector = Field(0, vector(self.scalar.type, lanes))
        self.panel_width = lanes * (4 if lanes * self.size == 64 else 2)

    def _deliver(self, address: Value, value: Value, add: Value) -> None:
        address[self.scalar] = add.select(address[self.scalar] + value, value)

    def _sweep(self, length: Value, step: Callable[[Lanes], None]) -> None:
        """Runs `step` on each whole vector of a row, and then masked on what is left."""
        f, whole = self.f, length & -self.lanes
        with f.range(0, whole * self.size, self.lanes * self.size) as offset:
            step(Lanes(self.vector, offset, None))
        with f.when(whole.ne(length)):
            step(self._masked(whole, length))

    def _whole(self, start: Value) -> Lanes:
        return Lanes(self.vector, start * self.size, None)

    def _masked(self, start: Value, length: Value) -> Lanes:
        """The vector of a row from the element `start`, as far as the row goes."""
        return Lanes(self.vector, start * self.size, (length - start).first_lanes(self.lanes))

    def _in_groups(
        self, count: Value, work: Callable[[list[Value]], None], size: int = _ROWS
    ) -> None:
        grouped = count & -size
        with self.f.range(0, grouped, size) as first:
            work([first + offset for offset in range(size)])
        with self.f.range(grouped, count) as index:
            work([index])

    def _dots(self, rows: list[Value], columns: list[Value], length: Value) -> list[Value]:
        """Those of each dense row with each dense column, given where they start."""
        totals = [[self.f.variable(self.vector.type) for _ in columns] for _ in rows]

        def step(lanes: Lanes) -> None:
            ys = [lanes.load(start) for start in columns]
            for start, sums in zip(rows, totals, strict=True):
                x = lanes.load(start)
                for y, total in zip(ys, sums, strict=True):
                    total.value = x.intrinsic("fmuladd", y, total.value)

        self._sweep(length, step)
        return [self._sum(total.value) for sums in totals for total in sums]

    def _by_dots(self, c: Matrix, a: Matrix, b: Matrix, add: Value) -> None:
        """Each element of C from a dense row of A and a dense column of B."""

        def dots(rows: list[Value]) -> None:
            starts = [a.at(i, 0) for i in rows]
            for start in starts:  # a short row is one masked load
                start.prefetch_ahead()
            for i, dot in zip(rows, self._dots(starts, [b.at(0, j)], a.columns), strict=True):
                self._deliver(c.at(i, j), dot, add)

        with self.f.range(0, c.columns) as j:
            self._in_groups(c.rows, dots)

    def _sum(self, lanes: Value) -> Value:
        args = [self.f.value(self.scalar.type, -0.0), lanes]
        return self.f.call(self.scalar.type, "@llvm.vector.reduce.fadd", args, "call reassoc")

    def _by_blocks_of_dots(self, c: Matrix, a: Matrix, b: Matrix, add: Value) -> None:
        f, is_one_block = self.f, c.columns.eq(_DOTS[0])
        c, a, b = (either(is_one_block, *pair) for pair in ((c.T, c), (b.T, a), (a.T, b)))
        with f.range(0, c.rows, _DOTS[0]) as top, f.range(0, c.columns, _DOTS[1]) as left:
            rows, columns = _block(top, _DOTS[0], c.rows), _block(left, _DOTS[1], c.columns)
            dots = self._dots([a.at(i, 0) for i in rows], [b.at(0, j) for j in columns], a.columns)
            places = [c.at(i, j) for i in rows for j in columns]
            with f.either(add) as otherwise:
                sums = [place[self.scalar] + dot for place, dot in zip(places, dots, strict=True)]
                for place, value in zip(places, sums, strict=True):
                    place[self.scalar] = value
                otherwise()
                for place, value in zip(places, dots, strict=True):
                    place[self.scalar] = value

    def _by_tiles(self, c: Matrix, a: Matrix, b: Matrix, add: Value) -> None:
        """Each tile of C is summed in registers, from dense rows of B."""
        with self.f.either(c.rows > _TILE_ROWS // 2) as otherwise:
            self._by_tiles_of(_TILE_ROWS, c, a, b, add)
            otherwise()
            self._by_tiles_of(_TILE_ROWS // 2, c, a, b, add)

    def _by_tiles_of(self, height: int, c: Matrix, a: Matrix, b: Matrix, add: Value) -> None:
        f, width = self.f, self.panel_width
        whole = c.columns & -width
        depth = (c.columns <= width).select(whole.like(PANEL_DEPTH), _DEPTH)
        with f.range(0, a.columns, depth) as first, f.range(0, c.rows, height) as top:
            rows = _block(top, height, c.rows)
            stop = (first + depth).intrinsic("smin", a.columns)
            targets = [c.at(i, 0) for i in rows]

            def tile(vectors: list[Lanes]) -> None:
                places = [(target, lanes) for target in targets for lanes in vectors]
                totals = [f.variable(self.vector.type) for _ in places]
                with f.range(first, stop) as p:
                    ys, sums = [lanes.load(b.at(p, 0)) for lanes in vectors], iter(totals)
                    for i in rows:
                        x = a.at(i, p)[self.scalar].splat(self.lanes)
                        for y, total in zip(ys, sums, strict=False):
                            total.value = x.intrinsic("fmuladd", y, total.value)
                # C is read last, so that the next tile can start while its lines arrive.
                with f.when(add | first.ne(0)):
                    for total, (target, lanes) in zip(totals, places, strict=True):
                        total.value += lanes.load(target)
                for total, (target, lanes) in zip(totals, places, strict=True):
                    lanes.store(target, total.value)

            with f.range(0, whole, width) as left:
                tile([self._whole(left + start) for start in range(0, width, self.lanes)])
            with (
                f.range(whole, c.columns, 2 * self.lanes) as left,
                f.either(c.columns - left > self.lanes) as otherwise,
            ):
                tile([self._whole(left), self._masked(left + self.lanes, c.columns)])
                otherwise()
                tile([self._masked(left, c.columns)])

    def _by_narrow_rows(self, c: Matrix, a: Matrix, b: Matrix, add: Value) -> None:
        """Each row of C is one vector. A row that is left over splits its sum instead."""
        f, start = self.f, self.f.value(I64, 0)
        lanes = self._masked(start, c.columns) if self.lanes > 1 else self._whole(start)

        def work(rows: list[Value]) -> None:
            totals = [f.variable(self.vector.type) for _ in range(_CHAINS)]
            starts = [a.at(i, 0) for i in rows]

            def step(places: list[Value]) -> None:
                offsets = [p * a.column_stride for p in places]
                terms = product(
                    zip(offsets, [lanes.load(b.at(p, 0)) for p in places], strict=True), starts
                )
                for total, ((offset, y), row) in zip(totals, terms, strict=False):
                    x = (row + offset)[self.scalar].splat(self.lanes)
                    total.value = x.intrinsic("fmuladd", y, total.value)

            if len(rows) > 1:
                with f.range(0, a.columns) as p:
                    step([p])
            else:
                self._in_groups(a.columns, step, _CHAINS)
                while len(totals) > 1:
                    totals[0].value += totals.pop().value
            targets = list(zip(totals, [c.at(i, 0) for i in rows], strict=True))
            # A load stalls on a recent store that it overlaps, even in lanes outside the mask.
            with f.when(add):
                for total, target in targets:
                    total.value += lanes.load(target)
            for total, target in targets:
                lanes.store(target, total.value)

        self._in_groups(c.rows, work, _CHAINS)

    def _pack(self, panel: Matrix, b: Matrix) -> None:
        """Copies B, whose rows are dense, into a panel at least as wide."""
        f = self.f
        starts = [f.value(I64, start) for start in range(0, self.panel_width, self.lanes)]
        vectors = [self._masked(start, b.columns) for start in starts]
        with f.range(0, b.rows) as p:
            for lanes in vectors:
                (panel.at(p, 0) + lanes.offset)[self.vector] = lanes.load(b.at(p, 0))

    def _pack_columns(self, panel: Matrix, b: Matrix) -> None:
        """The same for dense columns, of at least four rows. Each part of a register is a square
        to transpose, which interleaving does in as many rounds as its side has bits."""
        f, side = self.f, _SHUFFLED_BYTES // self.size
        part, half = Field(0, vector(self.scalar.type, side)), side // 2
        low = [
            start + index + other
            for start in range(0, self.lanes, side)
            for index in range(half)
            for other in (0, self.lanes)
        ]
        with f.range(0, b.columns, self.lanes) as left:
            columns = [b.at(0, j) for j in _block(left, self.lanes, b.columns)]
            with f.range(0, b.rows, side) as top:
                first = top.intrinsic("smin", b.rows - side)
                parts = [(column + first * self.size)[part] for column in columns]
                rows = [_joined(parts[index::side]) for index in range(side)]
                for _ in range(half.bit_length()):
                    rows = [
                        x.shuffle(y, [position + shift for position in low])
                        for x, y in zip(rows[:half], rows[half:], strict=True)
                        for shift in (0, half)
                    ]
                for index, row in enumerate(rows):
                    panel.at(first + index, left)[self.vector] = row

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


def _joined(parts: list[Value]) -> Value:
    if len(parts) == 1:
        return parts[0]
    x, y = _joined(parts[: len(parts) // 2]), _joined(parts[len(parts) // 2 :])
    return x.shuffle(y, range(2 * x.lanes))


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
        address = row + self.offset
        if self.mask is None:
            return address[self.place]
        return address.load_masked(self.place.type, self.mask)

    def store(self, row: Value, value: Value) -> None:
        if self.mask is None:
            (row + self.offset)[self.place] = value
        else:
            (row + self.offset).store_masked(value, self.mask)
