"""Kernels: each becomes one function, shared by all kernels with the same text.

Scalar loops run over the outer axes. Each row has a vector loop, taken where the strides allow,
and a scalar loop that finishes its tail or does all of a strided or short row. Both come from one
description, `_step`, at two widths.

A kernel that calls `exp` or its like takes two registers at a time, since each call has to load its
constants, and does its tail in one masked step, since each element would be a call.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from letrec.analysis.extents import origin_of_extent
from letrec.ir.nodes import NULL, Apply, Constant, Node
from letrec.ir.primitive import Primitive
from letrec.ir.types import Array
from letrec.native.assembly import I64, Code, Routine, Value, aggregate, vector
from letrec.native.jit import linker
from letrec.native.layout import Words, scalar_type
from letrec.native.lowering import scalars, vector_math
from letrec.native.lowering.arrays import View, load_element, new_buffer, store_element
from letrec.native.lowering.reductions import Accumulator, identity
from letrec.native.lowering.scalars import dtype_of
from letrec.native.lowering.unit import Unit, lowers
from letrec.native.runtime import calls
from letrec.primitives import scalar as ops
from letrec.primitives.array import EXTENT
from letrec.primitives.kernel import KERNEL, UPDATE, Fresh, Into, Kernel, Reduce, Sink

_STRIP = 1 << 16
"""A longer row is done in strips, with a chance for Ctrl-C after each."""
_SHORT_ROW, _ROWS_IN_CACHE = 8, 1 << 12
"""Shorter rows are done by columns, if there are so few that each column finds them in cache."""
_TOTALS = 4
"""Shared by the reductions of a kernel, or they would not fit in the registers."""
_SCALAR_ONLY = {
    ops.FLOOR_DIVIDE,
    ops.REMAINDER,
    ops.ADD_OVERFLOWS,
    ops.SUBTRACT_OVERFLOWS,
    ops.MULTIPLY_OVERFLOWS,
    *(op for op in ops.ELEMENTWISE.values() if op.libm and op not in vector_math.FUNCTIONS),
}


@lowers(KERNEL, UPDATE)
def kernel(f: Code, unit: Unit, node: Apply, *operands: Words) -> Words:
    args: Words = []
    for arg, words in zip(node.args, operands, strict=True):
        if isinstance(arg.type, Array):
            view = View.of(arg, words)
            args += [view.data, *view.strides]
        elif not isinstance(arg, Constant):
            args += words
    parameters = tuple(arg.type for arg in args)
    code = Code(unit.kernels, parameters)
    types = [word.type for word in _Writer(code, unit, node).write()]
    name = unit.kernels.define_once("kernel", aggregate(types), code)
    returned = Routine(name, aggregate(types), parameters)(f, *args).unpack(types)

    extents = [extent for (extent,) in operands[: node.attr.rank]]
    sinks = [sink for sink in node.attr.sinks if not isinstance(sink, Into)]
    results: Words = []
    for sink, result, word in zip(sinks, node.results, returned, strict=True):
        if isinstance(result.type, Array):
            f.do(f"call void @llvm.assume({word.ne(0)})")
            results += View.fresh(result.type.dtype, word, _result_extents(sink, extents)).words
        else:
            results.append(word)
    return results


def _result_extents(sink: Sink, extents: Sequence[Value]) -> list[Value]:
    reduced = sink.axes or () if isinstance(sink, Reduce) else ()
    return [extent.like(1) if axis in reduced else extent for axis, extent in enumerate(extents)]


def _extent_root(extent: Node | tuple[Node, int]) -> Hashable:
    """A key that two extents share only if they are equal."""
    while True:
        if isinstance(extent, Apply) and extent.op is EXTENT:
            extent = extent.args[0], extent.attr
        if not (isinstance(extent, tuple) and (origin := origin_of_extent(*extent))):
            return int(extent.value) if isinstance(extent, Constant) else extent
        extent = origin


def _spans_rows(kernel: Apply, operand: Node) -> bool:
    """Whether an array is known not to be broadcast along the kernel's last axis."""
    assert isinstance(operand.type, Array)
    last, length = operand.type.rank - 1, kernel.args[kernel.attr.rank - 1]
    return last >= 0 and _extent_root((operand, last)) == _extent_root(length)


@dataclass(frozen=True)
class _Stream:
    """An array as the loops see it: a stride for each axis of the kernel that is left to run.

    A target that `spans` the rows needs no code for summing a whole row into one place.
    """

    dtype: np.dtype[Any]
    data: Value
    strides: list[Value]
    spans: bool = False

    def at(self, index: Value) -> _Stream:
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

    def after(self, count: Value) -> _Stream:
        """What is left of a row once `count` elements have been done."""
        return replace(self, data=self.data + count * self.strides[0])

    def along(self, axis: int, test: Value) -> _Stream:
        """This stream, but with the stride of `axis` along its rows if `test` holds."""
        inner = test.select(self.strides[axis], self.strides[-1])
        return replace(self, strides=[*self.strides[:-1], inner])

    def transposed(self, test: Value) -> _Stream:
        """This stream, but with its last two axes exchanged if `test` holds."""
        return replace(self, strides=_exchanged(self.strides, test))


def _exchanged(values: Sequence[Value], test: Value) -> list[Value]:
    *others, x, y = values
    return [*others, test.select(y, x), test.select(x, y)]


@dataclass(frozen=True)
class _Output:
    """Where the values of a sink go. They are stored if there is no `op`, and else combined.

    Combining happens in memory, or in `accumulator` where a whole row goes to one place. A
    reduction to a scalar has no `stream`. That of a target may have null `data`.
    """

    op: Primitive | None
    stream: _Stream | None
    is_target: bool = False
    accumulator: Accumulator | None = None


Input = _Stream | Value


class _Writer:
    """Writes the function for one kernel node."""

    def __init__(self, f: Code, unit: Unit, node: Apply) -> None:
        self.f, self.node = f, node
        self.kernel: Kernel = node.attr
        (self.body,) = node.regions
        *self.steps, produce = self.body.body
        self.produced = produce.args
        self.extents, self.inputs, self.targets = self.kernel.split(self._operands())
        self.inputs = [self._readable(operand) for operand in self.inputs]
        values = [*self.body.parameters, *self.steps, *self.produced]
        widest = max([4, *(dtype_of(value).itemsize for value in values)])
        self.lanes = linker.vector_bytes(unit.target) // widest if self._vectorises() else 1
        calls_out = self.lanes > 1 and any(step.op in vector_math.FUNCTIONS for step in self.steps)
        streams = [x for x in (*self.inputs, *self.targets) if isinstance(x, _Stream)]
        stored = [*(x.dtype for x in streams), *map(dtype_of, self.produced)]
        self.masks = calls_out and all(dtype.itemsize >= 4 for dtype in stored)
        self.may_transpose = self.kernel.rank > 1 and not self.masks
        self.lanes *= 2 if self.masks and linker.vector_bytes(unit.target) < 64 else 1

    def _operands(self) -> list[Input]:
        f, words = self.f, iter(self.f.parameters)
        operands: list[Input] = []
        for arg in self.node.args:
            if isinstance(arg.type, Array):
                data, strides = next(words), [next(words) for _ in range(arg.type.rank)]
                leading = [f.value(I64, 0)] * (self.kernel.rank - arg.type.rank)
                spans = _spans_rows(self.node, arg)
                operands.append(_Stream(arg.type.dtype, data, leading + strides, spans))
            else:
                operands.append(
                    self._constant(arg, 1) if isinstance(arg, Constant) else next(words)
                )
        return operands

    def _constant(self, value: Constant, lanes: int) -> Value:
        type_ = vector(scalar_type(dtype_of(value)), lanes)
        return self.f.value(type_, 0 if value.value is NULL else value.value)

    def _readable(self, operand: Input) -> Input:
        """A `NULL` input has zero strides, so one zero in memory serves for all of it."""
        if isinstance(operand, Value):
            return operand
        zero = self.f.module.data(self.f, bytes(8))
        return replace(operand, data=operand.data.eq(0).select(zero, operand.data))

    def _known(self, value: Node) -> Constant | None:
        """The constant that a value of the body is, if it is one."""
        if value in self.body.parameters:
            value = self.node.args[self.kernel.rank + self.body.parameters.index(value)]
        return value if isinstance(value, Constant) and not isinstance(value.type, Array) else None

    def _vectorises(self) -> bool:
        for step in self.steps:
            exponent = self._known(step.args[1]) if step.op is ops.POWER else None
            is_simple = exponent and scalars.is_simple_power(self._constant(exponent, 1))
            if step.op in _SCALAR_ONLY and not is_simple:
                return False
        return True

    def write(self) -> Words:
        """Gives what the function returns: the owner of each new array, and each scalar."""
        f = self.f
        if not self.node.results:
            with f.when(f.all([target.data.eq(0) for target in self.targets])):
                f.ret()
        outputs, results = self._outputs()
        with f.when(f.all([extent.ne(0) for extent in self.extents])), ExitStack() as loops:
            outer, length, inputs, outputs = self._join_rows(outputs)
            if self.may_transpose:
                test = (length < _SHORT_ROW) & (outer[-1] > length) & (outer[-1] <= _ROWS_IN_CACHE)
                *outer, length = _exchanged([*outer, length], test)
                inputs = [x.transposed(test) if isinstance(x, _Stream) else x for x in inputs]
                outputs = [
                    replace(o, stream=o.stream and o.stream.transposed(test)) for o in outputs
                ]
            for extent in outer:
                index = loops.enter_context(f.range(0, extent))
                inputs = [x.at(index) if isinstance(x, _Stream) else x for x in inputs]
                outputs = [replace(o, stream=o.stream and o.stream.at(index)) for o in outputs]
            self._row(length, inputs, outputs)
        words = [result if isinstance(result, Value) else result.result() for result in results]
        f.ret(*words)
        return words

    def _outputs(self) -> tuple[list[_Output], list[Value | Accumulator]]:
        f, targets = self.f, iter(self.targets)
        outputs: list[_Output] = []
        results: list[Value | Accumulator] = []
        for sink, value in zip(self.kernel.sinks, self.produced, strict=True):
            dtype = dtype_of(value)
            if isinstance(sink, Into):
                outputs.append(_Output(ops.ADD if sink.add else None, next(targets), True))
            elif isinstance(sink, Reduce) and sink.axes is None:
                results.append(total := Accumulator(f, sink.op, dtype))
                outputs.append(_Output(sink.op, None, accumulator=total))
            else:
                op = None if isinstance(sink, Fresh) else sink.op
                extents = _result_extents(sink, self.extents)
                view = View.fresh(dtype, new_buffer(f, dtype, extents, op is ops.ADD), extents)
                if op and op is not ops.ADD:
                    self._fill(view, identity(op, dtype))
                results.append(view.owner)
                outputs.append(_Output(op, _Stream(dtype, view.data, view.strides)))
        return outputs, results

    def _fill(self, view: View, number: float) -> None:
        size = self.f.value(I64, view.dtype.itemsize)
        for extent in view.extents:
            size *= extent
        with self.f.range(0, size, view.dtype.itemsize) as offset:
            value = self.f.value(scalar_type(view.dtype), number)
            store_element(view.data + offset, view.dtype, value)

    def _join_rows(self, outputs: list[_Output]) -> tuple[Words, Value, list[Input], list[_Output]]:
        """Makes rows long: an outer axis joins them if it continues them in every array.

        Rows of one element are continued by any axis, and take its stride. Gives the extents left
        to loop over, the length of a row, and the operands with their strides along it.
        """
        *outer, length = self.extents
        inputs = self.inputs
        for axis in reversed(range(len(outer))):
            is_single = length.eq(1)
            inputs = [x.along(axis, is_single) if isinstance(x, _Stream) else x for x in inputs]
            outputs = [
                replace(o, stream=o.stream and o.stream.along(axis, is_single)) for o in outputs
            ]
            streams = [x for x in (*inputs, *(o.stream for o in outputs)) if isinstance(x, _Stream)]
            joins = self.f.all([x.strides[axis].eq(x.strides[-1] * length) for x in streams])
            length = joins.select(length * outer[axis], length)
            outer[axis] = joins.select(length.like(1), outer[axis])
        return outer, length, inputs, outputs

    def _row(self, length: Value, inputs: Sequence[Input], outputs: Sequence[_Output]) -> None:
        f = self.f
        outputs = [
            replace(o, accumulator=Accumulator(f, o.op, o.stream.dtype))
            if o.op and o.stream and not o.stream.spans
            else o
            for o in outputs
        ]
        with f.range(0, length, _STRIP) as start:
            self._strip(
                count := (length - start).intrinsic("smin", _STRIP),
                [x.after(start) if isinstance(x, _Stream) else x for x in inputs],
                [replace(o, stream=o.stream and o.stream.after(start)) for o in outputs],
            )
            calls.spend(f, (count >> 3) + 1)
        for output in outputs:
            if (stream := output.stream) and (total := output.accumulator):
                with f.when(stream.strides[0].eq(0) & stream.data.ne(0)):
                    total.add(load_element(stream.data, stream.dtype))
                    store_element(stream.data, stream.dtype, total.result())

    def _strip(self, length: Value, inputs: Sequence[Input], outputs: Sequence[_Output]) -> None:
        f = self.f
        done = f.variable(I64)
        if self.lanes > 1:
            is_long = length >= (2 if self.masks else self.lanes)
            with f.when(f.all([is_long, *self._unit_stride_tests(inputs, outputs)])):
                done.value = length if self.masks else length & -self.lanes
                self._vector_loop(done.value, inputs, outputs)
        with f.range(done.value, length) as index:
            self._step(index, 1, inputs, outputs)

    def _unit_stride_tests(self, inputs: Sequence[Input], outputs: Sequence[_Output]) -> Words:
        """Elements must be adjacent, or else be one place that is read or combined into."""
        streams = [x for x in inputs if isinstance(x, _Stream)]
        streams += [o.stream for o in outputs if o.stream and o.accumulator]
        tests = [(x.strides[0] & ~x.dtype.itemsize).eq(0) for x in streams]
        for output in outputs:
            may_be_strided = output.is_target or self.may_transpose
            if (stream := output.stream) and may_be_strided and not output.accumulator:
                tests.append(stream.strides[0].eq(stream.dtype.itemsize) | stream.data.eq(0))
        return tests

    def _vector_loop(self, end: Value, inputs: Sequence[Input], outputs: Sequence[_Output]) -> None:
        f, lanes = self.f, self.lanes
        wide_inputs = [self._widen(operand) for operand in inputs]
        room = 1 if self.masks else _TOTALS  # a call leaves no register as it was
        totals = max(room // max(sum(bool(o.accumulator) for o in outputs), 1), 1)
        wide_outputs = [
            replace(o, accumulator=a and Accumulator(f, a.op, a.dtype, lanes, totals))
            for o in outputs
            for a in [o.accumulator]
        ]
        with f.range(0, whole := end & -lanes, lanes) as index:
            self._step(index, lanes, wide_inputs, wide_outputs)
        if self.masks:
            with f.when(whole.ne(end)):
                mask = (end - whole).first_lanes(lanes)
                self._step(whole, lanes, wide_inputs, wide_outputs, mask)
        for output, wide in zip(outputs, wide_outputs, strict=True):
            if output.accumulator and wide.accumulator:
                stream = output.stream
                with f.when(stream.strides[0].eq(0)) if stream else nullcontext():
                    output.accumulator.absorb(wide.accumulator)

    def _widen(self, operand: Input) -> Input:
        """An input that is constant along the row is read from a vector of copies instead."""
        if isinstance(operand, Value):
            return operand.splat(self.lanes)
        copies = self.f.reserve(f"[{self.lanes} x i64]")
        with self.f.when(is_constant := operand.strides[0].eq(0)):
            first = load_element(operand.data, operand.dtype)
            store_element(copies, operand.dtype, first.splat(self.lanes))
        return replace(operand, data=is_constant.select(copies, operand.data))

    def _step(
        self,
        index: Value,
        lanes: int,
        inputs: Sequence[Input],
        outputs: Sequence[_Output],
        mask: Value | None = None,
    ) -> None:
        """The body at `lanes` adjacent points, or at those of them that are in the mask."""
        known: dict[Node, Value] = {
            parameter: x if isinstance(x, Value) else x.load(index, lanes, mask)
            for parameter, x in zip(self.body.parameters, inputs, strict=True)
        }

        def value(node: Node) -> Value:
            constant = self._known(node)
            return self._constant(constant, lanes) if constant else known[node]

        for step in self.steps:
            args = [value(arg) for arg in step.args]
            if step.op in vector_math.FUNCTIONS:
                known[step] = vector_math.apply(step.op, *args)
            else:
                known[step] = scalars.compute(step, args)
        for output, produced in zip(outputs, self.produced, strict=True):
            self._deliver(output, index, value(produced), mask)

    def _deliver(self, output: _Output, index: Value, value: Value, mask: Value | None) -> None:
        f, stream = self.f, output.stream
        if stream is None:
            assert output.accumulator
            output.accumulator.add(value, mask)
        elif output.op and output.accumulator:
            with f.either(stream.strides[0].eq(0)) as otherwise:
                output.accumulator.add(value, mask)
                otherwise()
                old = stream.load(index, value.lanes, mask)
                # Or LLVM would make a maximum a masked store, which AMD's processors do slowly.
                old = f.emit(old.type, f"freeze {old}")
                stream.store(index, scalars.apply(output.op, stream.dtype, old, value), mask)
        elif output.is_target:
            with f.when(stream.data.ne(0)):
                if output.op:
                    old = stream.load(index, value.lanes, mask)
                    value = scalars.apply(output.op, stream.dtype, old, value)
                stream.store(index, value, mask)
        else:
            stream.store(index, value, mask)
