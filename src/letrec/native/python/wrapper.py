"""The function that Python calls: the three phases of a call, handed to the runtime's `enter`.

Arguments and result pass between the phases in native records, which the runtime can release.
"""

from collections.abc import Callable, Sequence

from letrec.host.entry import Mismatch
from letrec.ir.control import callee
from letrec.ir.nodes import Apply, Graph, Parameter
from letrec.ir.types import INT, Type
from letrec.native.assembly import (
    I1,
    I64,
    PTR,
    UNOPTIMISED,
    VOID,
    Code,
    Field,
    Routine,
    Value,
    local,
)
from letrec.native.layout import Packing, Words, load, store
from letrec.native.lowering.functions import Signature
from letrec.native.lowering.unit import Unit, lowers
from letrec.native.python.coherence import Coherence
from letrec.native.python.executable import DEADLINE
from letrec.native.python.inward import Inward
from letrec.native.python.routines import context as c
from letrec.native.python.routines import crossing, entering
from letrec.native.runtime import cycles, heap
from letrec.native.runtime import structures as s
from letrec.primitives.pullback import NEW_READER

NAME = "letrec.entry"


def _box(f: Code, packing: Packing, values: Sequence[Words]) -> Value:
    record = heap.allocate(f, packing.end, s.header(references=packing.references))
    for places, words in zip(packing.places, values, strict=True):
        store(record, places, words)
    return record


def _run(f: Code, unit: Unit, function: Graph, signature: Signature, args: Words) -> None:
    buffer = f.reserve(f"[{len(signature.result)} x i64]")
    result = unit.layouts.pack([function.result_type], s.PAYLOAD)
    f.context[c.RESULT] = _box(f, result, [signature.call(f, args, buffer)])


def _result_writer(boundary: Coherence, type_: Type) -> Routine:
    def write(f: Code, _: Value) -> None:
        words = load(f.context[c.RESULT], boundary.layouts.pack([type_], s.PAYLOAD).places[0])
        f.context[c.ANSWER] = boundary.outward.write(f, type_, words)
        crossing.complete(f)

    return _phase(boundary, write)


def _phase(boundary: Coherence, body: Callable[[Code, Value], None]) -> Routine:
    return Routine(boundary.unit.module.unique(body.__name__), VOID, (PTR,), UNOPTIMISED, body)


@lowers(NEW_READER)
def new_reader(f: Code, unit: Unit, node: Apply, *operands: Words) -> Words:
    """The addresses of its phases come straight after its references, where `resume` looks."""
    function, layouts, boundary = callee(node), unit.layouts, unit.boundary
    assert function and isinstance(boundary, Coherence)
    *types, given = (parameter.type for parameter in function.parameters)
    own = layouts.pack([*[INT] * 3, *types], s.PAYLOAD)
    cotangent = layouts.pack([given], s.PAYLOAD)
    inward = Inward(unit, (Mismatch, "another type"))

    def read(f: Code, python: Value) -> None:
        words = inward.read(given, python, f.value(I1, False))
        f.context[c.ARGUMENTS] = _box(f, cotangent, [words])
        crossing.drain(f)

    def run(f: Code, _: Value) -> None:
        args = [word for places in own.places[3:] for word in load(f.context[c.READER], places)]
        args += load(f.context[c.ARGUMENTS], cotangent.places[0])
        _run(f, unit, function, unit.signatures[function], args)

    write = _result_writer(boundary, function.result_type)
    phases = _phase(boundary, read), _phase(boundary, run), write
    for type_, words in zip(types, operands, strict=True):
        layouts.retain(type_, words)
    addresses = [[phase.pointer(f).convert("ptrtoint", I64)] for phase in phases]
    return [_box(f, own, [*addresses, *operands])]


def write_wrapper(
    boundary: Coherence, function: Graph, signature: Signature, owned: set[Parameter]
) -> None:
    """Add `NAME(program, args, count)`, a `METH_FASTCALL` function, to the module."""
    unit, inward = boundary.unit, boundary.inward
    layouts, types = unit.layouts, [parameter.type for parameter in function.parameters]
    arguments = layouts.pack(types, s.PAYLOAD)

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
            if parameter in owned:
                layouts.retain(parameter.type, words)
        _run(f, unit, function, signature, args)

    write_result = _result_writer(boundary, function.result_type)

    unit.module.add(f"@{DEADLINE} = external global i64")
    f = Code(unit.module, [PTR, PTR, I64], context=False)
    program, args, count = f.parameters
    phases = [phase.pointer(f) for phase in (read_arguments, run, write_result)]
    f.ret(entering.enter(f, program, args, count.eq(len(types)), *phases))
    unit.module.define(NAME, PTR, f)
