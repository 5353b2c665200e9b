"""The loop nest of a kernel, and the order in which it runs. Strides decide that at run time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from letrec.dataclass import dataclass
from letrec.ir.primitive import Primitive
from letrec.native.assembly import I1, Value
from letrec.native.lowering.reductions import Accumulator
from letrec.native.lowering.streams import Stream, exchanged

_SHORT_ROW, _ROWS_IN_CACHE = 8, 1 << 12


@dataclass(frozen=True)
class Output:
    """Where the values of a sink go, or those of the two that are the parts of a complex target.

    They are stored if there is no `op`, and else combined: in memory, or in `accumulators` where a
    whole row goes to one place. A reduction to a scalar has no `stream`. That of a target may have
    null `data`.
    """

    op: Primitive | None
    stream: Stream | None
    sinks: Sequence[int]
    is_target: bool = False
    accumulators: Sequence[Accumulator] = ()

    @property
    def reduced(self) -> Stream | None:
        """The stream, if many values may go to one of its places."""
        return self.stream if self.op and self.stream and not self.stream.spans else None


Input = Stream | Value


@dataclass(frozen=True)
class KernelNest:
    """The loops that are left to write, outermost first, and the operands as they see them."""

    extents: list[Value]
    inputs: list[Input]
    outputs: list[Output]

    @property
    def streams(self) -> list[Stream]:
        operands = *self.inputs, *(output.stream for output in self.outputs)
        return [operand for operand in operands if isinstance(operand, Stream)]

    def changed(
        self, extents: list[Value], change: Callable[..., Stream], *args: Any
    ) -> KernelNest:
        return KernelNest(
            extents,
            [change(x, *args) if isinstance(x, Stream) else x for x in self.inputs],
            [replace(o, stream=o.stream and change(o.stream, *args)) for o in self.outputs],
        )

    def at(self, index: Value) -> KernelNest:
        return self.changed(self.extents[1:], Stream.at, index)

    def exchanged(self, axis: int, test: Value) -> KernelNest:
        return self.changed(exchanged(self.extents, axis, test), Stream.exchanged, axis, test)

    def following_memory(self) -> KernelNest:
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

    def with_long_rows(self) -> KernelNest:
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

    def keeps(self, axis: int) -> Value:
        """Whether no array is reduced along an axis."""
        reduced = filter(None, (output.reduced for output in self.outputs))
        return self.extents[0].code.all([stream.strides[axis].ne(0) for stream in reduced])

    def without_short_rows(self, least: Value, few: int) -> KernelNest:
        """Goes by columns. Those that are reduced cannot be cut up, and so must stay in cache."""
        *_, rows, length = self.extents
        is_cached = (rows <= _ROWS_IN_CACHE) | self.keeps(-2)
        is_tall = (rows > length) & (rows > few)
        return self.exchanged(len(self.extents) - 2, (length < least) & is_tall & is_cached)

    def leaps(self) -> Value:
        """The bitwise or of the strides along a row that are longer than those to the next row."""
        leaps = self.extents[0].like(0)
        for stream in self.streams:
            *_, across, along = stream.strides
            leaps |= ((across > 0) & (across < along)).select(along, 0)
        return leaps
