"""Calls of the routines of `scipy.special`. They count as pure, so that equal calls merge."""

from collections.abc import Sequence
from functools import partial
from itertools import product

from letrec.host.routines import SpecialLoop
from letrec.native.assembly import (
    F64,
    I32,
    I64,
    PTR,
    VOID,
    Code,
    Field,
    Routine,
    Value,
    aggregate,
    foreign,
    vector,
)

_PURE = "willreturn memory(none)"


def call_special(loop: SpecialLoop, args: Sequence[Value]) -> list[Value]:
    """Operands and results are all doubles, two for each complex number."""
    f, parameters = args[0].code, tuple(arg.type for arg in args)
    name = f"special.{loop.name}.{loop.operands}.{args[0].lanes}"
    # Entering a loop takes as long as a quick function does.
    if args[0].lanes == 1 and loop.scalar_address():
        scalar = foreign(name, F64, *parameters, I32, attributes=_PURE, address=loop.scalar_address)
        return [scalar(f, *args, 0)]
    results = [args[0].type] * len(loop.results.replace("D", "dd"))
    body = partial(_by_lanes if loop.scalar_address() else _run_loop, loop)
    whole = Routine(name, aggregate(results), parameters, f"noinline {_PURE}", body, context=False)
    return whole(f, *args).unpack(results)


def _by_lanes(loop: SpecialLoop, f: Code, *args: Value) -> None:
    type_ = args[0].type
    cells = [f.reserve(type_) for _ in args]
    for cell, arg in zip(cells, args, strict=True):
        f.do(f"store {arg}, {cell}, align 8")
    results = [f.reserve(type_) for _ in loop.results.replace("D", "dd")]
    with f.range(0, 8 * args[0].lanes, 8) as at:
        found = call_special(loop, [(cell + at)[Field(0, F64)] for cell in cells])
        for cell, value in zip(results, found, strict=True):
            (cell + at)[Field(0, F64)] = value
    f.ret(*(f.emit(type_, f"load {type_}, {cell}, align 8") for cell in results))


def _run_loop(loop: SpecialLoop, f: Code, *args: Value) -> None:
    """One call for all the lanes."""
    rest, cells, lanes = iter(args), [], args[0].lanes
    for letter in loop.operands:
        words = [next(rest) for _ in range(2 if letter == "D" else 1)]
        if letter not in "dD":
            words = [f.call(vector(I64, lanes), "@llvm.fptosi.sat", words)]
        cells.append(cell := f.reserve(f"[{2 * lanes} x double]"))
        for lane, (part, word) in product(range(lanes), enumerate(words)):
            cell[Field(16 * lane + 8 * part, word.element)] = word.lane(lane) if lanes > 1 else word
    results = [f.reserve(f"[{2 * lanes} x double]") for _ in loop.results]
    count, steps = (f.spill([f.value(I64, n)] * (len(cells) + len(results))) for n in (lanes, 16))
    name = f"special.{loop.name}.{loop.operands}"
    data = foreign(f"{name}.data", VOID, address=loop.data_slot).pointer(f)[Field(0, PTR)]
    inner = foreign(f"{name}.loop", VOID, PTR, PTR, PTR, PTR, address=loop.address)
    inner(f, f.spill([*cells, *results]), count, steps, data)

    def result(cell: Value, part: int) -> Value:
        if lanes == 1:
            return cell[Field(8 * part, F64)]
        both = cell[Field(0, vector(F64, 2 * lanes))]
        return both.shuffle(both, range(part, 2 * lanes, 2))

    pairs = zip(results, loop.results, strict=True)
    f.ret(*(result(cell, part) for cell, letter in pairs for part in range(1 + (letter == "D"))))
