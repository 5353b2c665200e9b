"""Limits on an evaluation, so that the compiler can try one and give up."""

import math
from typing import Any

from letrec.analysis.extents import origin_of_extent
from letrec.dataclass import dataclass
from letrec.ir.nodes import Apply, Node
from letrec.ir.primitive import Effect, Role
from letrec.ir.types import Array

_WORD = 8


class BudgetExceeded(Exception):
    """An evaluation would take more steps or memory than it was allowed."""


@dataclass
class Budget:
    """Watches a run. Memory is charged before it is allocated, and is never given back."""

    steps: float
    memory: float

    def __call__(self, node: Apply, operands: list[Any], depth: int) -> None:
        self.steps -= 1
        self.memory -= _WORD * _words(node, operands)
        if self.steps < 0 or self.memory < 0:
            raise BudgetExceeded(f"out of {'steps' if self.steps < 0 else 'memory'} at {node!r}")


def _words(node: Apply, operands: list[Any]) -> int:
    """How many values a node is about to store, or to go over."""
    if not (node.op.extent and node.op.effect):
        return len(operands) if node.op.effect & (Effect.ALLOCATE | Effect.WRITE) else 0
    known: dict[Node | None, Any] = dict(zip(node.args, operands, strict=True))

    def extent(made: Node, axis: int) -> int:
        at = origin_of_extent(made, axis)
        return int(known[at[0]].shape[at[1]] if isinstance(at, tuple) else known.get(at, 1))

    ranks = {v: v.type.rank for v in (node, *node.results) if isinstance(v.type, Array)}
    made = sum(math.prod(extent(v, axis) for axis in range(rank)) for v, rank in ranks.items())
    return max(made, math.prod(int(known[n]) for n in node.operands(Role.EXTENT)))
