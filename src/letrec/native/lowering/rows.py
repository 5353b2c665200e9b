"""Gathering and scattering rows: one routine for each dtype and way of moving them."""

from typing import Any, Literal

import numpy as np

from letrec.ir.nodes import Apply
from letrec.native.assembly import I64, PTR, VOID, Code, Operand, Routine, Value
from letrec.native.jit import linker
from letrec.native.layout import Words
from letrec.native.lowering import scalars
from letrec.native.lowering.arrays import View, load_element, new_buffer, store_element
from letrec.native.lowering.unit import Unit, lowers
from letrec.native.runtime import calls
from letrec.primitives.array import GATHER, SCATTER, Rows
from letrec.primitives.scalar import ADD

_FEW_VECTORS, _ROWS_AHEAD = 4, 8
_Way = Literal["gather", "store", "add"]
_PARAMETERS = (I64, I64, PTR, I64, *[PTR, I64, I64] * 2)
"""The count and width; the address and strides of the indices, the table and the rows."""


def _write(f: Code, dtype: np.dtype[Any], lanes: int, way: _Way) -> None:
    count, width, indices, index_stride, *words = f.parameters
    (table, table_stride, table_step), (rows, row_stride, row_step) = words[:3], words[3:]
    is_dense = table_step.eq(dtype.itemsize) & row_step.eq(dtype.itemsize)
    whole = is_dense.select(width & -lanes, 0)

    def starts(row: Value) -> tuple[Value, Value]:
        index = load_element(indices + row * index_stride, np.dtype(np.int64))
        return table + index * table_stride, rows + row * row_stride

    def move(there: Value, here: Value, column: Operand, lanes: int) -> None:
        steps = (table_step, row_step) if lanes == 1 else [table_step.like(dtype.itemsize)] * 2
        places = [there + steps[0] * column, here + steps[1] * column]
        source, target = places if way == "gather" else places[::-1]
        value = load_element(source, dtype, lanes)
        if way == "add":
            value = scalars.apply(ADD, dtype, load_element(target, dtype, lanes), value)
        store_element(target, dtype, value)

    with f.when(width.eq(1)):
        with f.range(0, count) as row:
            move(*starts(row), 0, 1)
        calls.spend(f, count >> 3)
        f.ret()
    # Rows of a few whole vectors would spend most of their time on the loops of the general case.
    with f.when(whole.eq(width) & (width > 0) & (width <= _FEW_VECTORS * lanes)):
        with f.range(0, count) as row, f.block() as done:
            there, here = starts(row)
            ahead, _ = starts((row + _ROWS_AHEAD).intrinsic("smin", count - 1))
            for start in range(0, _FEW_VECTORS * lanes, lanes):
                (ahead + start * dtype.itemsize).prefetch()
                move(there, here, start, lanes)
                f.leave_if(width.eq(start + lanes), done)
        calls.spend(f, count)
        f.ret()
    with f.range(0, count) as row:
        there, here = starts(row)
        with f.range(0, whole, lanes) as column:
            move(there, here, column, lanes)
        with f.range(whole, width) as column:
            move(there, here, column, 1)
        calls.spend(f, (width >> 3) + 1)


def _move_rows(f: Code, unit: Unit, way: _Way, table: View, indices: View, rows: View) -> None:
    code, lanes = Code(unit.kernels, _PARAMETERS), linker.vector_bytes(unit.target)
    _write(code, table.dtype, lanes // table.dtype.itemsize, way)
    routine = Routine(unit.kernels.define_once(f"{way}_rows", VOID, code), VOID, _PARAMETERS)
    places = [word for view in (indices, table, rows) for word in (view.data, *view.strides)]
    with f.when(table.owner.ne(0)):
        routine(f, *rows.extents, *places)


@lowers(GATHER)
def gather(f: Code, unit: Unit, node: Apply, *operands: Words) -> Words:
    table, indices = map(View.of, node.args[:2], operands)
    extents = [*indices.extents, *operands[2]]
    owner = new_buffer(f, table.dtype, extents, zeroed=table.owner.eq(0))
    rows = View.fresh(table.dtype, owner, extents)
    _move_rows(f, unit, "gather", table, indices, rows)
    return rows.words


@lowers(SCATTER)
def scatter(f: Code, unit: Unit, node: Apply, *operands: Words) -> None:
    _move_rows(
        f, unit, "store" if Rows.FIRST in node.attr else "add", *map(View.of, node.args, operands)
    )
