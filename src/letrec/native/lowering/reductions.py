"""The running totals of a kernel's reductions."""

from __future__ import annotations

import math
from functools import reduce
from typing import Any

import numpy as np

from letrec.ir.primitive import Primitive
from letrec.native.assembly import Code, Value, Variable, vector
from letrec.native.layout import scalar_type
from letrec.native.lowering import scalars
from letrec.primitives import scalar as ops


class Accumulator:
    """Combines values in registers. Sums of float32 are kept in float64, to stay accurate.

    Vectors of floats go to several totals in turn, so that no step waits for the one before it.
    """

    def __init__(
        self, f: Code, op: Primitive, dtype: np.dtype[Any], lanes: int = 1, totals: int = 1
    ) -> None:
        self.op, self.dtype = op, dtype
        self.wide = np.dtype(np.float64) if op is ops.ADD and dtype.kind == "f" else dtype
        start = f.value(vector(scalar_type(self.wide), lanes), identity(op, dtype))
        self.total, *self.waiting = (
            Variable(start) for _ in range(totals if dtype.kind == "f" else 1)
        )

    def _combine(self, a: Value, b: Value) -> Value:
        return scalars.apply(self.op, self.wide, a, b)

    def add(self, value: Value, mask: Value | None = None) -> None:
        if mask is not None:
            value = mask.select(value, identity(self.op, self.dtype))
        updated = self._combine(self.total.value, scalars.cast(value, self.dtype, self.wide))
        queue = [*(total.value for total in self.waiting), updated]
        for total, moved in zip([self.total, *self.waiting], queue, strict=True):
            total.value = moved

    def absorb(self, other: Accumulator) -> None:
        """Take in every lane of another accumulator."""
        value = reduce(self._combine, (total.value for total in [other.total, *other.waiting]))
        f = value.code
        while (lanes := value.lanes // 2) > 1:
            halves = [value.shuffle(value, range(start, start + lanes)) for start in (0, lanes)]
            value = self._combine(*halves)
        last = [f.emit(value.element, f"extractelement {value}, i64 {lane}") for lane in (0, 1)]
        self.total.value = self._combine(self.total.value, self._combine(*last))

    def result(self) -> Value:
        return scalars.cast(self.total.value, self.wide, self.dtype)


def identity(op: Primitive, dtype: np.dtype[Any]) -> float:
    if op is ops.ADD:
        return 0
    if dtype.kind in "fb":
        low, high = (-math.inf, math.inf) if dtype.kind == "f" else (0, 1)
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return low if op is ops.MAXIMUM else high
