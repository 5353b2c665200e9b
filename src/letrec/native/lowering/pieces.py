"""A parallel loop: the job that `runtime/pieces.py` takes, and the task that runs a piece."""

from collections.abc import Callable, Iterator
from itertools import accumulate, chain

import numpy as np

from letrec.ir.control import callee
from letrec.ir.nodes import Apply, Constant, Node
from letrec.ir.types import Array, List
from letrec.native.assembly import I64, PTR, Code, Field, Value
from letrec.native.layout import Words, load, room_for, store, word_places
from letrec.native.lowering.objects import new_empty_list
from letrec.native.lowering.unit import Unit
from letrec.native.runtime import heap, pieces
from letrec.native.runtime import structures as s
from letrec.primitives.parallel import Stage, grain_of

_Call = Callable[[Code, Words, Value], Words]


def run_pieces(f: Code, unit: Unit, node: Apply, call: _Call, operands: list[Words]) -> Words:
    (start,), (stop,), *_ = operands
    piece, name = callee(node), unit.module.unique("task")
    assert piece
    unit.module.add(
        f"@{name}.site = internal global [{pieces.SITE_SIZE} x i8] zeroinitializer, align 8"
    )
    site, reached = Value(f, PTR, f"@{name}.site"), f.variable(I64, stop)
    lists = [new_empty_list(f, unit, r.type) for r in node.results if isinstance(r.type, List)]
    if not _is_zero(node.args[-1]):
        return [pieces.run_pieces(f, _job(f, unit, node, call, operands, name, lists)), *lists]
    with f.either(pieces.is_quick(site, stop - start)) as otherwise:
        with pieces.while_quick(site):
            passed = chain.from_iterable(operands[: len(piece.parameters)])
            made = call(f, list(passed), f.value(PTR, 0))
        for items in lists:
            heap.append(f, items, 8)[s.POINTER] = made[0]
        otherwise()
        reached.value = pieces.run_pieces(f, _job(f, unit, node, call, operands, name, lists))
    return [reached.value, *lists]


def _is_zero(length: Node) -> bool:
    return isinstance(length, Constant) and not length.value


def _job(
    f: Code, unit: Unit, node: Apply, call: _Call, operands: list[Words], name: str, lists: Words
) -> Value:
    (start,), (stop,), *rest, (fixed,) = operands
    piece, words = callee(node), list(chain.from_iterable(rest))
    assert piece
    places = word_places(word.type for word in words)
    store(given := f.reserve(f"[{room_for(word.type for word in words)} x i8]"), places, words)
    passed = sum(map(len, rest[: len(piece.parameters) - 2]))

    task = Code(unit.module, (PTR, I64, I64))
    args = [*task.parameters[1:], *load(task.parameters[0], places[:passed])]
    task.ret(*(call(task, args, task.value(PTR, 0)) or [task.value(PTR, 0)]))
    unit.module.define(name, f"internal {PTR}", task)

    firsts = [0, *accumulate(room_for(word.type for word in own) // 8 for own in rest)]
    table = [*_entries(node, firsts)]
    head = len(table), bool(unit.sharing.written or unit.lent)
    content = np.array([*head, *chain.from_iterable(table)], np.int64).tobytes()
    pointers = [Value(f, PTR, f"@{name}"), given, unit.module.data(f, content)]
    pointers += lists[0] if lists else f.value(PTR, 0), Value(f, PTR, f"@{name}.site")
    stage, null = node.attr.stage, f.value(PTR, 0)
    pointers += rest[-1][0] if stage else null, rest[0][0] if stage is Stage.REVERSE else null
    grain = fixed.eq(0).select(fixed.like(grain_of(piece)), 1)
    # A profile's probes are for one thread.
    how, may_share = node.attr, node.attr.may_share and not unit.probes
    facts = bool(unit.layouts.tracked), may_share, how.in_turn, how.cut_together, int(stage)
    flags = [f.value(I64, fact) for fact in facts]
    job = f.reserve(f"[{pieces.JOB_SIZE} x i8]")
    for index, word in enumerate([*pointers, start, stop, grain, fixed, *flags]):
        job[Field(8 * index, word.type)] = word
    return job


def _entries(node: Apply, firsts: list[int]) -> Iterator[list[int]]:
    """For `runtime/rows.py`. Each operand starts at one of these words."""
    operands, written = (
        node.args[3 : -2 if node.attr.stage else -1],
        {rows.operand: rows for rows in node.attr.rows},
    )
    zeroth = dict(zip(written, firsts[len(operands) - 2 * len(written) :: 2], strict=False))
    for index, operand in enumerate(operands if written else ()):
        if isinstance(array := operand.type, Array):
            rows = written.get(index)
            how = (rows.axis, rows.step, zeroth[index]) if rows else (0, 0, 0)
            yield [firsts[index], array.rank, array.dtype.itemsize, *how]
