"""The loop nest of a kernel, and the order in which it runs. Strides decide that at run time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from letrec.ir.primitive import Primitive
from letrec.native.assembly import I1, Value, vector
from letrec.native.layout import scalar_type
from letrec.native.lowering.arrays import load_element, store_element
from letrec.native.lowering.reductions import Accumulator

_SHORT_ROW, _ROWS_IN_CACHE = 8, 1 << 12
"""Shorter rows are done by columns, if there are so few that each column finds them in cache."""


@dataclass(frozen=True)
class Stream:
    """An array as the loops see it: a stride for each axis of the kernel that is left to run.

    A target that `spans` the kernel needs no code for summing many values into one place.
    """

    dtype: np.dtype[Any]
    data: Value
    strides: list[Value]
    spans: bool = False

    def at(self, index: Value) -> Stream:
        return replace(self, data=self.data + index * self.strides[0], strides=self.strides[1:])

    def load(self, index: Value, lanes: int, mask: Value | None) -> Value:
        address = self.at(index).data
        if mask is None:
            return load_element(address, self.dtype, lanes)
        return address.load_masked(vector(scalar_type(self.dtype), lanes), mask)

    def store(self, index: Value, value: Value, mask: Value | None) -> None:
        if mask is None:
            store_element(self.at(index).data, self.dtype, value)
        else:
            self.at(index).data.store_masked(value, mask)

    def after(self, count: Value) -> Stream:
        """What is left of a row once `count` elements have been done."""
        return replace(self, data=self.data + count * self.strides[0])

    def along(self, axis: int, test: Value) -> Stream:
        """This stream, but with the stride of `axis` along its rows if `test` holds."""
        inner = test.select(self.strides[axis], self.strides[-1])
        return replace(self, strides=[*self.strides[:-1], inner])

    def exchanged(self, axis: int, test: Value) -> Stream:
        return replace(self, strides=_exchanged(self.strides, axis, test))


def _exchanged(values: Sequence[Value], axis: int, test: Value) -> list[Value]:
    """These values, but with those of `axis` and of the last axis exchanged if `test` holds."""
    x, y = values[axis], values[-1]
    return [*values[:axis], test.select(y, x), *values[axis + 1 : -1], test.select(x, y)]


@dataclass(frozen=True)
class Output:
    """Where the values of a sink go. They are stored if there is no `op`, and else combined.

    Combining happens in memory, or in `accumulator` where a whole row goes to one place. A
    reduction to a scalar has no `stream`. That of a target may have null `data`.
    """

    op: Primitive | None
    stream: Stream | None
    is_target: bool = False
    accumulator: Accumulator | None = None


Input = Stream | Value


@dataclass(frozen=True)
class Nest:
    """The loops that are left to write, outermost first, and the operands as they see them."""

    extents: list[Value]
    inputs: list[Input]
    outputs: list[Output]

    @property
    def streams(self) -> list[Stream]:
        operands = *self.inputs, *(output.stream for output in self.outputs)
        return [operand for operand in operands if isinstance(operand, Stream)]

    def changed(self, extents: list[Value], change: Callable[..., Stream], *args: Any) -> Nest:
        return Nest(
            extents,
            [change(x, *args) if isinstance(x, Stream) else x for x in self.inputs],
            [replace(o, stream=o.stream and change(o.stream, *args)) for o in self.outputs],
        )

    def exchanged(self, axis: int, test: Value) -> Nest:
        return self.changed(_exchanged(self.extents, axis, test), Stream.exchanged, axis, test)

    def following_memory(self) -> Nest:
        """Runs the rows along the axis with the shortest strides, if all arrays agree on it.

        NumPy does the same, and so sums the same axis pairwise.
        """
        nest = self
        for axis in range(len(self.extents) - 1):
            f = nest.extents[axis].code
            helps, hurts = f.value(I1, False), nest.extents[axis] < _SHORT_ROW
            for stream in nest.streams:
                steps = stream.strides[axis], stream.strides[-1]
                across, along = (step.intrinsic("smax", -step) for step in steps)
                helps |= across.ne(0) & (across < along)
                hurts |= along.ne(0) & (along < across)
            nest = nest.exchanged(axis, helps & ~hurts)
        return nest

    def with_long_rows(self) -> Nest:
        """An outer axis joins the rows if it continues them in every array.

        Rows of one element are continued by any axis, and take its stride.
        """
        nest, (*outer, length) = self, self.extents
        for axis in reversed(range(len(outer))):
            nest = nest.changed(nest.extents, Stream.along, axis, length.eq(1))
            tests = [x.strides[axis].eq(x.strides[-1] * length) for x in nest.streams]
            joins = length.code.all(tests)
            length = joins.select(length * outer[axis], length)
            outer[axis] = joins.select(length.like(1), outer[axis])
        return replace(nest, extents=[*outer, length])

    def without_short_rows(self) -> Nest:
        *_, rows, length = self.extents
        test = (length < _SHORT_ROW) & (rows > length) & (rows <= _ROWS_IN_CACHE)
        return self.exchanged(len(self.extents) - 2, test)
