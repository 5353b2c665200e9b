"""Fourier transforms: calls of NumPy's inner loops, each of which does a row of them."""

from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np

from letrec.host.routines import FourierLoop
from letrec.ir.nodes import Apply
from letrec.native.assembly import I64, PTR, VOID, Code, Field, Value, foreign
from letrec.native.layout import Words
from letrec.native.lowering.arrays import View, new_buffer
from letrec.native.lowering.unit import Unit, lowers
from letrec.native.runtime import calls
from letrec.primitives.fourier import FOURIER, Transform

_FEW = 16
"""A row of fewer transforms does not repay the plan that each call makes."""


def _other_axes(f: Code, source: View, result: View, axis: int) -> list[list[Value]]:
    """The extent and the two strides of each, ending with the one that a call runs along."""
    axes = [list(each) for each in zip(source.extents, source.strides, result.strides, strict=True)]
    del axes[axis]
    last = axes.pop() if axes else [f.value(I64, number) for number in (1, 0, 0)]
    for other in axes:
        swap = (last[0] < _FEW) & (other[0] > last[0])
        other[:], last = list(map(swap.select, last, other)), list(map(swap.select, other, last))
    return [*axes, last]


def _call(f: Code, loop: FourierLoop, args: Sequence[Value]) -> None:
    """Only the complex transforms have data, which gives their direction."""
    name, data = f"numpy.{loop.name}.{loop.results}", f.value(PTR, 0)
    if "rfft" not in loop.name:
        data = foreign(f"{name}.data", VOID, address=loop.data_slot).pointer(f)[Field(0, PTR)]
    foreign(name, VOID, PTR, PTR, PTR, PTR, address=loop.address)(f, *args, data)


@lowers(FOURIER)
def transform(f: Code, unit: Unit, node: Apply, array: Words, *scalars: Words) -> Words:
    source, ((extent,), (length,), factor) = View.of(node.args[0], array), scalars
    kind = Transform(*node.attr)
    even, odd = (kind.loop(source.dtype, is_odd) for is_odd in (False, True))
    axis, dtype = kind.axis, np.dtype(even.results)
    shape = [*source.extents[:axis], extent, *source.extents[axis + 1 :]]
    result = View.fresh(dtype, new_buffer(f, dtype, shape, zeroed=False), shape)
    *outer, (count, source_step, result_step) = _other_axes(f, source, result, axis)
    given, made = source.data, result.data
    with f.when(count > 0), ExitStack() as loops:
        for size, source_stride, result_stride in outer:
            index = loops.enter_context(f.range(0, size))
            given, made = given + index * source_stride, made + index * result_stride
        calls.spend(f, count * length)
        along = source.strides[axis], result.strides[axis]
        args = (
            f.spill([given, f.spill(factor), made]),
            f.spill([count, source.extents[axis], extent]),
            f.spill([source_step, f.value(I64, 0), result_step, *along]),
        )
        for loop in dict.fromkeys((even, odd)):
            with f.when((length & 1).eq(int(loop is odd)) | (even == odd)):
                _call(f, loop, args)
    return result.words
