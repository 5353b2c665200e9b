"""Calls of LAPACK and of NumPy's distributions."""

import math

from letrec.host.routines import Foreign
from letrec.ir.nodes import Apply, Node
from letrec.ir.types import Array, Handle
from letrec.native.assembly import I64, VOID, Code, Field, Value, foreign
from letrec.native.layout import Words, scalar_type
from letrec.native.lowering.arrays import View
from letrec.native.lowering.unit import Unit, lowers
from letrec.native.python.routines import generators
from letrec.native.runtime import calls
from letrec.primitives.foreign import FOREIGN


@lowers(FOREIGN)
def call_foreign(f: Code, unit: Unit, node: Apply, *operands: Words) -> Words:
    routine: Foreign = node.attr
    values = list(zip(node.args, operands, strict=True))
    # Polling lets go of the GIL ahead of a long routine, and of the generators' locks too, so it
    # has to come before they are taken.
    for view in (View.of(*value) for value in values if isinstance(value[0].type, Array)):
        calls.spend(f, math.prod(view.extents, start=f.value(I64, 1)))

    def passed(operand: Node, words: Words) -> Value:
        if isinstance(operand.type, Array):
            return View.of(operand, words).data
        if isinstance(operand.type, Handle):
            return generators.locked_bits(f, words[0], generators.MID_EPOCH)
        return f.spill(words) if routine.is_fortran else words[0]

    args = [passed(*value) for value in values]
    result = VOID if routine.result is None else scalar_type(routine.result)
    by_reference = routine.is_fortran and result != VOID
    if by_reference:
        args.append(f.reserve(result))
    function = foreign(
        f"{routine.module}.{routine.name}",
        VOID if by_reference else result,
        *(arg.type for arg in args),
        address=routine.address,
    )
    returned = function(f, *args)
    return [] if result == VOID else [args[-1][Field(0, result)] if by_reference else returned]
