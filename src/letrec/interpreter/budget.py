"""Limits on an evaluation, so that the compiler can try one and give up."""

import math
from dataclasses import dataclass
from typing import Any

from letrec.ir.nodes import Apply
from letrec.ir.primitive import Effect
from letrec.primitives.array import GATHER, MATMUL, MATMUL_ADD, ZEROS
from letrec.primitives.kernel import KERNEL, UPDATE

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
    """How many values a node is about to store."""
    op = node.op
    if op is ZEROS:
        return math.prod(map(int, operands))
    if op is KERNEL or op is UPDATE:
        return math.prod(map(int, operands[: node.attr.rank])) * len(node.attr.sinks)
    if op is GATHER:
        return len(operands[1]) * int(operands[2])
    if op is MATMUL or op is MATMUL_ADD:
        return len(operands[-2]) * len(operands[-1].T)
    return len(operands) if op.effect & (Effect.ALLOCATE | Effect.WRITE) else 0
