"""From typed IR with its counts placed to LLVM text. Importing a module registers its rules."""

from importlib import import_module

from letrec.ir.primitive import Primitive
from letrec.locks import uninterrupted
from letrec.native.lowering import arrays, depth, exceptions, objects, scalars, text
from letrec.native.lowering.unit import RULES, Rule
from letrec.primitives.array import GATHER, MATMUL, MATMUL_ADD, SCATTER
from letrec.primitives.cells import CELL, NEW_CELLS
from letrec.primitives.foreign import FOREIGN
from letrec.primitives.fourier import FOURIER
from letrec.primitives.heap import TRY_EXTEND, TRY_MOVE
from letrec.primitives.integers import WIDE
from letrec.primitives.kernel import KERNEL, UPDATE
from letrec.primitives.lanes import ON_LANES
from letrec.primitives.memory import HEAP_BYTES, IN_ROUND, TAPE_LIMIT, WATCH_TAPE
from letrec.primitives.pullback import OPEN, RESTORE, SAVE, SEAL

__all__ = ["arrays", "depth", "exceptions", "objects", "rule_for", "scalars", "text"]

_IMPORTED_ON_DEMAND = {
    KERNEL: "kernels",
    UPDATE: "kernels",
    MATMUL: "matmul",
    MATMUL_ADD: "matmul",
    GATHER: "rows",
    SCATTER: "rows",
    FOREIGN: "foreign",
    FOURIER: "fourier",
    NEW_CELLS: "cells",
    CELL: "cells",
    WIDE: "integers",
    TRY_EXTEND: "runs",
    TRY_MOVE: "runs",
    **dict.fromkeys((HEAP_BYTES, IN_ROUND, TAPE_LIMIT, WATCH_TAPE), "memory"),
    **dict.fromkeys((SEAL, OPEN, SAVE, RESTORE), "pullbacks"),
    **dict.fromkeys(ON_LANES, "lanes"),
}


def rule_for(op: Primitive) -> Rule | None:
    if op not in RULES and op in _IMPORTED_ON_DEMAND:
        with uninterrupted():
            import_module(f"{__name__}.{_IMPORTED_ON_DEMAND[op]}")
    return RULES.get(op)
