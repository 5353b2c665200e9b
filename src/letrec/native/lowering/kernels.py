"""Kernels: each becomes one function, shared by all kernels of the same form.

This makes its results and calls it. `operands` says what it takes, `nests` orders its loops, and
`loops` writes them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from letrec.ir.nodes import Apply, Node
from letrec.ir.primitive import Primitive
from letrec.ir.types import Array
from letrec.native.assembly import I64, PTR, Code, Routine, Value, aggregate
from letrec.native.layout import Words, scalar_type
from letrec.native.lowering.arrays import View, new_buffer, store_element
from letrec.native.lowering.bodies import KernelBody, literal
from letrec.native.lowering.chunks import Chunks
from letrec.native.lowering.forms import ArrayForm, KernelForm
from letrec.native.lowering.loops import write_loops
from letrec.native.lowering.nests import Input, KernelNest, Output
from letrec.native.lowering.operands import Interface
from letrec.native.lowering.reductions import Accumulator
from letrec.native.lowering.streams import Stream
from letrec.native.lowering.unit import Unit, lowers
from letrec.native.runtime import heap
from letrec.native.runtime import structures as s
from letrec.primitives.kernel import KERNEL, UPDATE, Fresh, Into, Reduce, Sink, neutral
from letrec.primitives.scalar import ADD
from letrec.transforms.fusion.definitions import arrays_read, is_reread
from letrec.transforms.kernel_sharing import Buffered
from letrec.transforms.ownership import RELEASE


@lowers(KERNEL, UPDATE)
def kernel(f: Code, unit: Unit, node: Apply, *operands: Words) -> Words:
    if isinstance(node.attr, Buffered):
        from letrec.native.lowering.formulas import buffered

        return buffered(f, unit, node, operands)
    interface, words = Interface(node), dict(zip(node.args, operands, strict=True))
    args = [word for operand in interface.operands for word in operand.words(words)]
    if heirs := _inputs_like_the_result(node):
        dying = next((array for array in _released_after(node) if array in heirs), None)
        args.append(words[dying][0] if dying else f.value(PTR, 0))
    args.append(f.value(PTR, 0))  # it is no chunk
    parameters = tuple(arg.type for arg in args)
    form = KernelForm.of(node, interface, parameters, bool(heirs), node in unit.turning)
    if form not in unit.written:
        code = Code(unit.kernels, parameters)
        body = KernelBody(code, node, interface.sources)
        types = [word.type for word in _Writer(code, unit, form, body).write()]
        unit.written[form] = unit.kernels.define_once("kernel", aggregate(types), code), types
    name, types = unit.written[form]
    returned = Routine(name, aggregate(types), parameters)(f, *args).unpack(types)

    extents = [extent for (extent,) in operands[: node.attr.rank]]
    sinks = [sink for sink in node.attr.sinks if not isinstance(sink, Into)]
    results: Words = []
    for sink, result, word in zip(sinks, node.results, returned, strict=True):
        if isinstance(result.type, Array):
            f.do(f"call void @llvm.assume({word.ne(0)})")
            shape = _result_extents(sink, extents)
            results += View.fresh(result.type.dtype, word, shape, node in unit.turning).words
        else:
            results.append(word)
    return results


def _result_extents(sink: Sink, extents: Sequence[Value]) -> list[Value]:
    reduced = sink.axes or () if isinstance(sink, Reduce) else ()
    return [extent.like(1) if axis in reduced else extent for axis, extent in enumerate(extents)]


def _inputs_like_the_result(kernel: Apply) -> list[Node]:
    """Those whose buffer the first full result might take over."""
    if kernel.op is UPDATE or Fresh() not in kernel.attr.sinks:
        return []
    result = kernel.results[kernel.attr.sinks.index(Fresh())]
    return [x for x in arrays_read(kernel) if x.type is result.type and not is_reread(x, kernel)]


def _released_after(node: Apply) -> Iterator[Node]:
    while node.next and node.next.op is RELEASE:
        node = node.next
        yield node.args[0]


class _Writer:
    """Writes the function for the kernels of one form."""

    def __init__(self, f: Code, unit: Unit, form: KernelForm, body: KernelBody) -> None:
        self.f, self.unit, self.form, self.kernel, self.body = f, unit, form, form.kernel, body
        operands: list[Any] = self._operands()
        rank, end = self.kernel.rank, self.kernel.rank + form.input_count
        self.extents: list[Value] = operands[:rank]
        self.inputs = [self._readable(operand) for operand in operands[rank:end]]
        self.targets: list[Stream] = operands[end:]
        self.dying = f.parameters[-2] if form.may_inherit else None
        self.chunks, self.may_turn = Chunks(f), form.may_turn

    def _operands(self) -> list[Input]:
        f, words = self.f, iter(self.f.parameters)
        operands: list[Input] = []
        for x in self.form.operands:
            if isinstance(x, ArrayForm):
                data, strides = next(words), [next(words) for _ in range(x.rank)]
                strides = [f.value(I64, 0)] * (self.kernel.rank - x.rank) + strides
                spacing = next(words) if x.is_columns else None
                layout = x.is_spanning, x.is_full, spacing, x.step
                operands.append(Stream(x.dtype, data, strides, *layout))
            else:
                operands.append(literal(f, x.constant) if x.constant else next(words))
        return operands

    def _readable(self, operand: Input) -> Input:
        """A `NULL` input has zero strides, so one zero in memory serves for all of it."""
        if isinstance(operand, Value):
            return operand
        zero = self.f.module.data(self.f, bytes(32))
        return replace(operand, data=operand.data.eq(0).select(zero, operand.data))

    def write(self) -> Words:
        """Gives what the function returns: the owner of each new array, and each scalar."""
        f = self.f
        if all(isinstance(sink, Into) for sink in self.kernel.sinks):
            with f.when(f.all([target.data.eq(0) for target in self.targets])):
                f.ret()
        outputs, results = self._outputs()
        with f.when(f.all([extent.ne(0) for extent in self.extents])):
            nest = KernelNest(self.extents, self.inputs, outputs)
            if self.may_turn or Fresh() not in self.kernel.sinks:  # which would insist on C order
                nest = nest.following_memory()
            with self.chunks.own_part(nest.with_long_rows(), self.body, results) as part:
                write_loops(self.unit, self.body, part)
        words = [result if isinstance(result, Value) else result.result() for result in results]
        f.ret(*words)
        return words

    def _outputs(self) -> tuple[list[Output], list[Value | Accumulator]]:
        f, targets = self.f, iter(self.targets)
        outputs: list[Output] = []
        results: list[Value | Accumulator] = []
        for group in map(list, self.form.groups):
            sink, dtype = self.kernel.sinks[group[0]], self.body.dtypes[group[0]]
            if isinstance(sink, Into):
                outputs.append(Output(ADD if sink.add else None, next(targets), group, True))
            elif isinstance(sink, Reduce) and sink.axes is None:
                results.append(total := Accumulator(f, sink.op, dtype))
                outputs.append(Output(sink.op, None, group, accumulators=[total]))
            else:
                op = None if isinstance(sink, Fresh) else sink.op
                extents = _result_extents(sink, self.extents)
                owner = self.chunks.owner(partial(self._new_result, op, dtype, extents))
                view = View.fresh(dtype, owner, extents, self.may_turn)
                results.append(view.owner)
                outputs.append(Output(op, Stream(dtype, view.data, view.strides), group))
        return outputs, results

    def _new_result(self, op: Primitive | None, dtype: np.dtype[Any], extents: Words) -> Value:
        owner = new_buffer(self.f, dtype, extents, op is ADD) if op else self._room(dtype)
        if op and op is not ADD:
            self._fill(View.fresh(dtype, owner, extents), neutral(op, dtype))
        return owner

    def _room(self, dtype: np.dtype[Any]) -> Value:
        """The owner of a result: that of a dying input if it can be done in place, or a new one."""
        f, old, self.dying = self.f, self.dying, None
        if old is None:
            return new_buffer(f, dtype, self.extents, False)
        view, owner = View.fresh(dtype, old, self.extents, self.may_turn), f.variable(PTR, old)
        size = self._size(view)
        with f.block() as found:
            with f.when(old.ne(0) & (size > s.SMALL)):
                tests = [_spares(x, view, size) for x in self.inputs if isinstance(x, Stream)]
                with f.when(f.all([_is_private(old, size), *tests])):
                    heap.retain(f, old)
                    f.jump(found)
            owner.value = new_buffer(f, dtype, self.extents, False)
        return owner.value

    def _size(self, view: View) -> Value:
        size = self.f.value(I64, view.dtype.itemsize)
        for extent in view.extents:
            size *= extent
        return size

    def _fill(self, view: View, number: float) -> None:
        with self.f.range(0, self._size(view), view.dtype.itemsize) as offset:
            value = self.f.value(scalar_type(view.dtype), number)
            store_element(view.data + offset, view.dtype, value)


def _spares(read: Stream, written: View, size: Value) -> Value:
    """Whether an input lies outside a whole buffer, or is read just where that is written."""
    is_outside = (read.data - written.data).compare("uge", size)
    if read.dtype != written.dtype:
        return is_outside
    pairs = zip([read.data, *read.strides], [written.data, *written.strides], strict=True)
    return is_outside | size.code.all([ours.eq(theirs) for ours, theirs in pairs])


def _is_private(owner: Value, size: Value) -> Value:
    """Whether a buffer has just this size, one reference, and no array of NumPy's that shows it."""
    is_whole = owner[s.BUFFER_END].eq(size + s.ELEMENTS)
    return is_whole & owner[s.COUNT].eq(heap.one(owner.code)) & owner[s.HOST_ARRAY].eq(0)
