"""Cells: arrays whose addresses are their numbers, times the size of a float."""

import numpy as np

from letrec.ir.nodes import Apply
from letrec.ir.types import Array
from letrec.native.assembly import I64, PTR, Code
from letrec.native.layout import Words
from letrec.native.lowering.arrays import View
from letrec.native.lowering.unit import Unit, lowers
from letrec.native.runtime import heap
from letrec.native.runtime import structures as s
from letrec.primitives.cells import CELL, NEW_CELLS


@lowers(NEW_CELLS)
def new_cells(f: Code, unit: Unit, node: Apply, first: Words, *extents: Words) -> Words:
    assert isinstance(node.type, Array)
    dtype, owner = node.type.dtype, heap.allocate(f, s.ELEMENTS, s.header())
    view = View.fresh(dtype, owner, [extent for (extent,) in extents])
    data = (first[0] * (np.finfo(dtype).bits // 8)).convert("inttoptr", PTR)
    return [owner, data, *view.extents, *view.strides]


@lowers(CELL)
def number(f: Code, unit: Unit, node: Apply, array: Words, *indices: Words) -> Words:
    view = View.of(node.args[0], array)
    address = view.data.convert("ptrtoint", I64)
    for (index,), stride in zip(indices, view.strides, strict=True):
        address += index * stride
    return [address >> view.dtype.itemsize.bit_length() - 1]
