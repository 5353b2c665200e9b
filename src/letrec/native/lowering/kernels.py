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
from dataclasses import replace

from letrec.analysis.extents import origin_of_extent
from letrec.ir.nodes import NULL, Apply, Constant, Node
from letrec.ir.types import Array
from letrec.native.assembly import I64, Code, Routine, Value, aggregate, vector
from letrec.native.jit import linker
from letrec.native.layout import Words, scalar_type
from letrec.native.lowering import scalars, vector_math
from letrec.native.lowering.arrays import View, load_element, new_buffer, store_element
from letrec.native.lowering.nests import Input, Nest, Output, Stream
from letrec.native.lowering.reductions import BLOCK, Accumulator, RowTotals, identity, needs_blocks
from letrec.native.lowering.scalars import dtype_of
from letrec.native.lowering.unit import Unit, lowers
from letrec.native.runtime import calls
from letrec.primitives import scalar as ops
from letrec.primitives.array import EXTENT
from letrec.primitives.kernel import KERNEL, UPDATE, Fresh, Into, Kernel, Reduce, Sink

_STRIP = 1 << 16
"""A longer row is done in strips, with a chance for Ctrl-C after each."""
_TOTALS = 4
"""Shared by the reductions of a kernel, or they would not fit in the registers."""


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


def _spans(kernel: Apply, operand: Node) -> bool:
    """Whether an array is known not to be broadcast along any axis of the kernel."""
    assert isinstance(operand.type, Array)
    return operand.type.rank == kernel.attr.rank and all(
        _extent_root((operand, axis)) == _extent_root(kernel.args[axis])
        for axis in range(kernel.attr.rank)
    )


class _Writer:
    """Writes the function for one kernel node."""

    def __init__(self, f: Code, unit: Unit, node: Apply) -> None:
        self.f, self.unit, self.node = f, unit, node
        self.kernel: Kernel = node.attr
        (self.body,) = node.regions
        *self.steps, produce = self.body.body
        self.produced = produce.args
        self.extents, self.inputs, self.targets = self.kernel.split(self._operands())
        self.inputs = [self._readable(operand) for operand in self.inputs]
        values = [*self.body.parameters, *self.steps, *self.produced]
        widest = max([4, *(dtype_of(value).itemsize for value in values)])
        self.lanes = linker.vector_bytes(unit.target) // widest
        calls_out = any(map(self._is_call, self.steps))
        streams = [x for x in (*self.inputs, *self.targets) if isinstance(x, Stream)]
        stored = [*(x.dtype for x in streams), *map(dtype_of, self.produced)]
        self.masks = calls_out and all(dtype.itemsize >= 4 for dtype in stored)
        # SciPy's routines take one lane at a time, so an idle lane would cost as much as any.
        self.masks &= not any(step.op is ops.SPECIAL for step in self.steps)
        self.lanes *= 2 if self.masks and linker.vector_bytes(unit.target) < 64 else 1

    def _operands(self) -> list[Input]:
        f, words = self.f, iter(self.f.parameters)
        operands: list[Input] = []
        for arg in self.node.args:
            if isinstance(arg.type, Array):
                data, strides = next(words), [next(words) for _ in range(arg.type.rank)]
                leading = [f.value(I64, 0)] * (self.kernel.rank - arg.type.rank)
                spans = _spans(self.node, arg)
                operands.append(Stream(arg.type.dtype, data, leading + strides, spans))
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

    def _is_call(self, step: Apply) -> bool:
        last = self._known(step.args[-1])
        return vector_math.is_call(step, self._constant(last, 1).number if last else None)

    def write(self) -> Words:
        """Gives what the function returns: the owner of each new array, and each scalar."""
        f = self.f
        if not self.node.results:
            with f.when(f.all([target.data.eq(0) for target in self.targets])):
                f.ret()
        outputs, results = self._outputs()
        with f.when(f.all([extent.ne(0) for extent in self.extents])):
            nest = Nest(self.extents, self.inputs, outputs)
            if Fresh() not in self.kernel.sinks:  # which would insist on C order
                nest = nest.following_memory()
            nest = nest.with_long_rows()
            self._loops(nest.without_short_rows() if nest.extents[1:] and not self.masks else nest)
        words = [result if isinstance(result, Value) else result.result() for result in results]
        f.ret(*words)
        return words

    def _loops(self, nest: Nest) -> None:
        totals = {
            at: RowTotals(self.unit, stream.dtype, stream.data, nest.extents, stream.strides)
            for at, output in enumerate(nest.outputs)
            if output.op is ops.ADD and (stream := output.stream) and nest.extents[1:]
            if stream.dtype.kind == "f" and not stream.spans
        }

        def sums() -> list[tuple[RowTotals, Stream]]:
            return [(totals[at], stream) for at in totals if (stream := nest.outputs[at].stream)]

        with ExitStack() as loops:
            for extent in nest.extents[:-1]:
                index = loops.enter_context(self.f.range(0, extent))
                for total, stream in sums():
                    total.enter(index, extent, stream.strides[0])
                nest = nest.changed(nest.extents[1:], Stream.at, index)
            self._row(nest)
            for total, stream in sums():
                total.end_row(stream.data, stream.strides[0])
        for total in totals.values():
            total.release()

    def _outputs(self) -> tuple[list[Output], list[Value | Accumulator]]:
        f, targets = self.f, iter(self.targets)
        outputs: list[Output] = []
        results: list[Value | Accumulator] = []
        for sink, value in zip(self.kernel.sinks, self.produced, strict=True):
            dtype = dtype_of(value)
            if isinstance(sink, Into):
                outputs.append(Output(ops.ADD if sink.add else None, next(targets), True))
            elif isinstance(sink, Reduce) and sink.axes is None:
                results.append(total := Accumulator(f, sink.op, dtype))
                outputs.append(Output(sink.op, None, accumulator=total))
            else:
                op = None if isinstance(sink, Fresh) else sink.op
                extents = _result_extents(sink, self.extents)
                view = View.fresh(dtype, new_buffer(f, dtype, extents, op is ops.ADD), extents)
                if op and op is not ops.ADD:
                    self._fill(view, identity(op, dtype))
                results.append(view.owner)
                outputs.append(Output(op, Stream(dtype, view.data, view.strides)))
        return outputs, results

    def _fill(self, view: View, number: float) -> None:
        size = self.f.value(I64, view.dtype.itemsize)
        for extent in view.extents:
            size *= extent
        with self.f.range(0, size, view.dtype.itemsize) as offset:
            value = self.f.value(scalar_type(view.dtype), number)
            store_element(view.data + offset, view.dtype, value)

    def _row(self, nest: Nest) -> None:
        f, (length,) = self.f, nest.extents
        outputs = [
            replace(o, accumulator=Accumulator(f, o.op, o.stream.dtype))
            if o.op and o.stream and not o.stream.spans
            else o
            for o in nest.outputs
        ]
        nest = replace(nest, outputs=outputs)
        is_dense = f.all(self._unit_stride_tests(nest.inputs, outputs))
        with f.range(0, length, most := self._strip_length(outputs, is_dense)) as start:
            count = (length - start).intrinsic("smin", most)
            self._strip(nest.changed([count], Stream.after, start), is_dense)
            for running in filter(None, (output.accumulator for output in outputs)):
                running.end_block()
            calls.spend(f, (count >> 3) + 1)
        for output in outputs:
            if (stream := output.stream) and (total := output.accumulator):
                with f.when(stream.strides[0].eq(0) & stream.data.ne(0)):
                    total.add(load_element(stream.data, stream.dtype))
                    store_element(stream.data, stream.dtype, total.result())

    def _strip_length(self, outputs: Sequence[Output], is_dense: Value) -> Value:
        """Where a row is summed in float64, each strip is one block of that sum."""
        most = self.f.value(I64, _STRIP)
        registers = self.lanes * self._totals(outputs)
        for output in outputs:
            if (total := output.accumulator) and needs_blocks(total.op, total.dtype):
                block = is_dense.select(most.like(BLOCK * registers), BLOCK)
                most = (
                    output.stream.strides[0].eq(0).select(block, most) if output.stream else block
                )
        return most

    def _strip(self, nest: Nest, is_dense: Value) -> None:
        f, (length,) = self.f, nest.extents
        done = f.variable(I64)
        with f.when(is_dense & (length >= (2 if self.masks else self.lanes))):
            done.value = length if self.masks else length & -self.lanes
            self._vector_loop(done.value, nest.inputs, nest.outputs)
        with f.range(done.value, length) as index:
            self._step(index, 1, nest.inputs, nest.outputs)

    def _unit_stride_tests(self, inputs: Sequence[Input], outputs: Sequence[Output]) -> Words:
        """Elements must be adjacent, or else be one place that is read or combined into."""
        streams = [x for x in inputs if isinstance(x, Stream)]
        streams += [o.stream for o in outputs if o.stream and o.accumulator]
        tests = [(x.strides[0] & ~x.dtype.itemsize).eq(0) for x in streams]
        for output in outputs:
            may_be_strided = output.is_target or self.kernel.rank > 1
            if (stream := output.stream) and may_be_strided and not output.accumulator:
                tests.append(stream.strides[0].eq(stream.dtype.itemsize) | stream.data.eq(0))
        return tests

    def _totals(self, outputs: Sequence[Output]) -> int:
        """How many registers each reduction has in the vector loop."""
        room = 1 if self.masks else _TOTALS  # a call leaves no register as it was
        return max(room // max(sum(bool(o.accumulator) for o in outputs), 1), 1)

    def _vector_loop(self, end: Value, inputs: Sequence[Input], outputs: Sequence[Output]) -> None:
        f, lanes = self.f, self.lanes
        wide_inputs = [self._widen(operand) for operand in inputs]
        totals = self._totals(outputs)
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
        outputs: Sequence[Output],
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
            known[step] = vector_math.compute(step, [value(arg) for arg in step.args])
        for output, produced in zip(outputs, self.produced, strict=True):
            self._deliver(output, index, value(produced), mask)

    def _deliver(self, output: Output, index: Value, value: Value, mask: Value | None) -> None:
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
