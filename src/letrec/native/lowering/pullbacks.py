"""Tapes that are kept for a pullback."""

from letrec.ir.nodes import Apply
from letrec.native.assembly import Code
from letrec.native.layout import Words
from letrec.native.lowering.unit import Unit, lowers
from letrec.native.runtime import heap, rereading
from letrec.primitives.pullback import OPEN, RESTORE, SAVE, SEAL


@lowers(SEAL, OPEN)
def same_tape(f: Code, unit: Unit, node: Apply, tape: Words) -> Words:
    heap.retain(f, tape[0])
    return tape


@lowers(SAVE)
def save(f: Code, unit: Unit, node: Apply, kept: Words) -> Words:
    return [rereading.save_tape(f, kept[0], bool(node.attr))]


@lowers(RESTORE)
def restore(f: Code, unit: Unit, node: Apply, backup: Words, *others: Words) -> None:
    rereading.restore_tape(f, backup[0])
