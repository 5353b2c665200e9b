"""A buffered kernel: its own code is one vector loop, and `buffers` does all else."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from letrec.ir.nodes import Apply
from letrec.ir.types import Array
from letrec.native.assembly import I1, I8, I64, PTR, VOID, Code, Field, Routine, Value
from letrec.native.jit import linker
from letrec.native.layout import Words, scalar_type
from letrec.native.lowering.arrays import View, load_element, store_element
from letrec.native.lowering.bodies import KernelBody
from letrec.native.lowering.buffers import REST, SETTLED, Use, run_buffered
from letrec.native.lowering.unit import Unit
from letrec.native.runtime import structures as s
from letrec.primitives.kernel import Fresh, Into, Reduce, Sink, element_type, outputs_of
from letrec.primitives.scalar import ADD

_USES: dict[Sink, Use] = {
    Fresh(): Use.FRESH,
    Into(): Use.STORE,
    Into(add=True): Use.ADD,
    Reduce(ADD): Use.SUM,
}
_MOST_LANES = 32


def buffered(f: Code, unit: Unit, node: Apply, operands: Sequence[Words]) -> Words:
    rank, inputs, given = (
        node.attr.rank,
        node.attr.split(node.args)[1],
        dict(zip(node.args, operands, strict=True)),
    )
    extents, values = [extent for (extent,) in operands[:rank]], [*inputs, *outputs_of(node)]
    uses = [Use.READ if isinstance(x.type, Array) else Use.SCALAR for x in inputs]
    uses += map(_USES.__getitem__, node.attr.sinks)
    dtypes = [element_type(x.type).dtype for x in values]
    formula, lanes, cost = _formula(unit, node, uses, dtypes)
    columns = (
        number for pair in zip(uses, dtypes, strict=True) for number in (pair[0], pair[1].itemsize)
    )
    plan = struct.pack(f"{4 + 2 * len(uses)}q", rank, len(uses), lanes, cost, *columns)

    words = f.reserve(f"[{rank + (rank + 1) * len(values)} x i64]")
    slots = range(8 * rank, 8 * (rank + (rank + 1) * len(values)), 8 * (rank + 1))

    def put(offset: int, items: Words) -> None:
        for at, item in enumerate(items):
            words[Field(offset + 8 * at, item.type)] = item

    put(0, extents)
    for slot, use, value in zip(slots, uses, values, strict=True):
        if use is Use.SCALAR:
            put(slot, [x.convert("zext", I8) if x.type == I1 else x for x in given[value]])
        elif value in given:
            view = View.of(value, given[value])
            put(slot, [view.data, *[f.value(I64, 0)] * (rank - len(view.strides)), *view.strides])
    _runner(unit)(f, formula.pointer(f), unit.module.data(f, plan), words)

    results: Words = []
    for slot, use, dtype in zip(slots, uses, dtypes, strict=True):
        if use is Use.FRESH:
            results += View.fresh(dtype, words[Field(slot, PTR)] + -s.ELEMENTS, extents).words
        elif use is Use.SUM:
            total = (place := words + slot)[SETTLED] + place[REST]
            results.append(total.convert("fptrunc", scalar_type(dtype)))
    return results


def _runner(unit: Unit) -> Routine:
    """It is in the module of the kernels, so that the parts of a program do not each have it."""
    f = Code(unit.kernels, run_buffered.parameters)
    run_buffered(f, *f.parameters)
    return Routine(unit.kernels.define_once("buffered", VOID, f), VOID, run_buffered.parameters)


def _formula(
    unit: Unit, node: Apply, uses: Sequence[Use], dtypes: Sequence[np.dtype[Any]]
) -> tuple[Routine, int, int]:
    """With its lanes, and the cost of a point. The last vector overlaps the one before."""
    f, read = Code(unit.kernels, (PTR, I64)), range(len(uses) - len(node.attr.sinks))
    body = KernelBody(f, node, [(at, 0) for at in read])
    lanes = min(linker.vector_bytes(unit.target) // body.widest, _MOST_LANES)
    table, count = f.parameters
    places = [table[Field(8 * at, PTR)] for at in range(len(uses))]
    scalars = {
        at: load_element(places[at], dtypes[at]).splat(lanes)
        for at in read
        if uses[at] is Use.SCALAR
    }
    last, head, done = count - lanes, f.label([I64]), f.label()
    f.jump(head, [f.value(I64, 0)])
    (index,) = f.place(head)
    offsets = {size: index * size for size in dict.fromkeys(dtype.itemsize for dtype in dtypes)}

    def address(at: int) -> Value:
        return places[at] + offsets[dtypes[at].itemsize]

    inputs = [
        [scalars[at] if at in scalars else load_element(address(at), dtypes[at], lanes)]
        for at in read
    ]
    for at, value in enumerate(body.write(inputs, lanes), len(read)):
        store_element(address(at), dtypes[at], value)
    f.leave_if(index >= last, done)
    f.jump(head, [(index + lanes).intrinsic("smin", last)])
    f.place(done)
    name = unit.kernels.define_once("formula", VOID, f)
    return Routine(name, VOID, (PTR, I64)), lanes, body.work + len(uses)
