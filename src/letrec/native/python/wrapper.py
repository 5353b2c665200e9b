"""The function that Python calls: the three phases of a call, handed to the runtime's `enter`.

Arguments and result pass between the phases in native records, which the runtime can release.
"""

from collections.abc import Sequence

from letrec.ir.nodes import Graph, Parameter
from letrec.native.assembly import I1, I64, PTR, UNOPTIMISED, VOID, Code, Field, Value, local
from letrec.native.layout import Packing, Words, load, store
from letrec.native.lowering.functions import Signature
from letrec.native.python.coherence import Coherence
from letrec.native.python.executable import DEADLINE
from letrec.native.python.routines import context as c
from letrec.native.python.routines import crossing, entering
from letrec.native.runtime import cycles, heap
from letrec.native.runtime import structures as s

NAME = "letrec.entry"


def _box(f: Code, packing: Packing, values: Sequence[Words]) -> Value:
    record = heap.allocate(f, packing.end, s.header(references=packing.references))
    for places, words in zip(packing.places, values, strict=True):
        store(record, places, words)
    return record


def write_wrapper(
    boundary: Coherence, function: Graph, signature: Signature, owned: set[Parameter]
) -> None:
    """Add `NAME(program, args, count)`, a `METH_FASTCALL` function, to the module."""
    unit, inward, outward = boundary.unit, boundary.inward, boundary.outward
    layouts, types = unit.layouts, [parameter.type for parameter in function.parameters]
    arguments = layouts.pack(types, s.PAYLOAD)
    result = layouts.pack([function.result_type], s.PAYLOAD)

    @local(VOID, PTR, attributes=UNOPTIMISED)
    def read_arguments(f: Code, args: Value) -> None:
        if layouts.tracked:
            f.context[s.COLLECT] = cycles.collect_fully.pointer(f)
        boundary.begin(f)
        is_shared = f.value(I1, True)
        values = [inward.read(t, args[Field(8 * i, PTR)], is_shared) for i, t in enumerate(types)]
        f.context[c.ARGUMENTS] = _box(f, arguments, values)
        crossing.drain(f)
        boundary.end_arguments(f)
        f.context[c.DEADLINE] = Value(f, PTR, f"@{DEADLINE}")[s.INTEGER]

    @local(VOID, PTR)
    def run(f: Code, _: Value) -> None:
        args: Words = []
        for parameter, places in zip(function.parameters, arguments.places, strict=True):
            args += (words := load(f.context[c.ARGUMENTS], places))
            for reference in (
                layouts.references(parameter.type, words) if parameter in owned else ()
            ):
                heap.retain(f, reference)
        buffer = f.reserve(f"[{len(signature.result)} x i64]")
        f.context[c.RESULT] = _box(f, result, [signature.call(f, args, buffer)])

    @local(VOID, PTR, attributes=UNOPTIMISED)
    def write_result(f: Code, _: Value) -> None:
        words = load(f.context[c.RESULT], result.places[0])
        f.context[c.ANSWER] = outward.write(f, function.result_type, words)
        crossing.complete(f)

    unit.module.add(f"@{DEADLINE} = external global i64")
    f = Code(unit.module, [PTR, PTR, I64], context=False)
    program, args, count = f.parameters
    phases = [phase.pointer(f) for phase in (read_arguments, run, write_result)]
    f.ret(entering.enter(f, program, args, count.eq(len(types)), *phases))
    unit.module.define(NAME, PTR, f)
