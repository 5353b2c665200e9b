"""`C += A B` in a derivative, where a zero of a guarded factor gives zero even against infinity.

It differs from the plain product only where that is NaN. So it looks for a cheap proof that there
will be none, and otherwise takes the product apart from C and mends it.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from letrec.native.assembly import I1, I32, VOID, Operand, Routine, Value, vector
from letrec.native.jit.loader import Image, Shared
from letrec.native.products.loops import Lanes, Matrix, either
from letrec.native.products.plain import (
    PARAMETERS,
    ProductWriter,
    matrices_of,
    product_routine,
    words_of,
)
from letrec.native.runtime import calls
from letrec.native.target import Target

_NAME = "letrec.guarded_product"
_PARAMETERS = (*PARAMETERS[:-1], I1, I1)
"""As for the plain product, but ending in whether A is guarded, and whether B is."""


def guarded_routine(dtype: np.dtype[Any], target: Target) -> Routine:
    address = partial(Shared(__name__, "image", (dtype.name, target)).address, _NAME)
    return Routine(f"{_NAME}.{dtype.name}", VOID, _PARAMETERS, address=address)


def image(dtype_name: str, target: Target) -> Image:
    return _GuardedWriter(np.dtype(dtype_name), target, _PARAMETERS).image(_NAME)


class _GuardedWriter(ProductWriter):
    def write(self, m: Value, k: Value, n: Value, *rest: Value) -> None:
        f, (guards_a, guards_b) = self.f, rest[-2:]
        c, a, b = matrices_of(m, k, n, *rest)

        # To look at a factor is cheap if the product uses each of its elements several times.
        lines = guards_b.select(m, 0) + guards_a.select(n, 0)
        may_look = (lines * 4 <= m * n) & (lines * k <= m * n * 4)
        is_reused = guards_a.select(n, m) > 1
        with f.when((guards_a ^ guards_b) & is_reused & ~(may_look & (lines * 2 <= m + n))):
            has_zero = self._any(either(guards_a, a, b), lambda x: x.eq(0))
            with self._case(~has_zero):
                self._again(c, a, b, True)
        with f.block() as unproved, self._case(may_look):
            for factor, meets_zeros in ((a, guards_b), (b, guards_a)):
                with f.when(meets_zeros):
                    f.leave_if(self._any(factor, lambda x: (x - x).ne(0)), unproved)
            self._again(c, a, b, True)

        # The product is made in the order of C, so that it is added a vector at a time.
        flips = self._dense(c.T) & ~self._dense(c)
        c, a, b = either(flips, c.T, c), either(flips, b.T, a), either(flips, a.T, b)
        guards_a, guards_b = flips.select(guards_b, guards_a), flips.select(guards_a, guards_b)
        with self._scratch(c) as product:
            self._again(product, a, b, False)
            has_nan = self._any(product, lambda x: x.ne(x))
            with f.when(has_nan), f.range(0, c.rows) as i, f.range(0, c.columns) as j:
                place = product.at(i, j)
                with f.when(place[self.scalar].ne(place[self.scalar])):
                    calls.spend(f, k >> 3)
                    place[self.scalar] = 0
                    with f.range(0, k) as p:
                        x, y = a.at(i, p)[self.scalar], b.at(p, j)[self.scalar]
                        vanishes = (guards_a & x.eq(0)) | (guards_b & y.eq(0))
                        place[self.scalar] += vanishes.select(x.like(0), x * y)
            with f.either(self._dense(c)) as otherwise:
                self._add_dense(c, product)
                otherwise()
                self._copy(c, product, add=True)

    def _add_dense(self, c: Matrix, product: Matrix) -> None:
        def step(lanes: Lanes) -> None:
            lanes.store(c.at(i, 0), lanes.load(c.at(i, 0)) + lanes.load(product.at(i, 0)))

        # Narrow rows would each stall on the store of the one before.
        is_packed = c.row_stride.eq(c.columns * self.size)
        with self.f.range(0, is_packed.select(c.rows.like(1), c.rows)) as i:
            self._sweep(is_packed.select(c.rows * c.columns, c.columns), step)

    def _again(self, c: Matrix, a: Matrix, b: Matrix, add: Operand) -> None:
        product_routine(self.dtype, self.target)(self.f, *words_of(c, a, b), add)

    def _any(self, x: Matrix, test: Callable[[Value], Value]) -> Value:
        f, x = self.f, either(self._dense(x), x, x.T)
        is_packed = self._dense(x) & x.row_stride.eq(x.columns * self.size)
        x = either(is_packed, replace(x, rows=x.rows.like(1), columns=x.rows * x.columns), x)
        found, in_lane = f.variable(I1), f.variable(vector(I32, self.lanes))

        def step(lanes: Lanes) -> None:
            holds = test(lanes.load(x.at(i, 0)))
            holds = holds if lanes.mask is None else holds & lanes.mask
            in_lane.value |= holds.convert("sext", I32)

        with f.block() as done, f.range(0, x.rows) as i:
            with f.either(self._dense(x)) as otherwise:
                self._sweep(x.columns, step)
                found.value = f.call(I32, "@llvm.vector.reduce.or", [in_lane.value]).ne(0)
                otherwise()
                with f.range(0, x.columns) as j:
                    found.value |= test(x.at(i, j)[self.scalar])
            f.leave_if(found.value, done)
        return found.value
