"""Calls from compiled code out to Python, made on the thread's own stack and with the GIL."""

from itertools import chain

from letrec.ir.nodes import Apply
from letrec.ir.types import Tuple
from letrec.native import cpython
from letrec.native.assembly import I1, PTR, UNOPTIMISED, VOID, Code, Routine, Value
from letrec.native.layout import Words, load, store, word_places
from letrec.native.lowering.unit import Unit, lowers
from letrec.native.python.inward import Inward
from letrec.native.python.outward import Outward
from letrec.native.runtime import calls, crossing
from letrec.native.runtime import structures as s
from letrec.primitives.host import CALL_HOST, WRONG_RESULT


@lowers(CALL_HOST)
def call_host(f: Code, unit: Unit, node: Apply, *operands: Words) -> Words:
    arguments = Tuple(arg.type for arg in node.args)
    given, made = (word_places(unit.layouts.types(type_)) for type_ in (arguments, node.type))
    outward = Outward(unit)
    inward = Inward(unit, (TypeError, WRONG_RESULT))

    def visit(f: Code, buffer: Value) -> None:
        calls.take_gil(f)
        held = (f.context + s.HELD.offset)[s.LENGTH]
        args = outward.write(f, arguments, load(buffer, given))
        crossing.complete(f)
        result = cpython.call_object(f, f.module.object(f, node.attr), args)
        store(buffer, made, inward.read(node.type, crossing.hold(f, result), f.value(I1, False)))
        crossing.drain(f)
        crossing.end_visit(f, held)

    buffer = f.reserve(f"[{max(len(given), len(made), 1)} x i64]")
    store(buffer, given, chain.from_iterable(operands))
    routine = Routine(unit.module.unique("host"), VOID, (PTR,), UNOPTIMISED, visit)
    calls.on_thread_stack(f, routine.pointer(f), buffer)
    return load(buffer, made)
