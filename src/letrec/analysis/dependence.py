"""Whether the trips of a loop can meet at an element: the GCD and Banerjee tests, axis by axis."""

import math
from collections.abc import Callable, Sequence

from letrec.analysis.inequalities import Affine
from letrec.dataclass import dataclass
from letrec.ir.nodes import Apply, Constant, Node
from letrec.ir.types import INT, same_representation
from letrec.primitives import scalar as op

_MOST_DEPTH = 24


class Forms:
    """64-bit integers as affine forms of those that are not. They hold modulo 2**64."""

    def __init__(self) -> None:
        self._atoms: list[Node] = []
        self._forms: dict[Node, Affine] = {}

    def of(self, value: Node, depth: int = 0) -> Affine:
        if isinstance(value, Constant):
            return Affine(int(value.value))
        if value not in self._forms:
            is_open = isinstance(value, Apply) and depth < _MOST_DEPTH
            form = self._expand(value, depth + 1) if is_open else None  # type: ignore[arg-type]
            self._forms[value] = form or Affine(0, {len(self._atoms): 1})
            self._atoms += [] if form else [value]
        return self._forms[value]

    def _expand(self, node: Apply, depth: int) -> Affine | None:
        if node.op not in (op.ADD, op.SUBTRACT, op.MULTIPLY, op.NEGATIVE, op.CAST):
            return None
        if not all(same_representation(value.type, INT) for value in (node, *node.args)):
            return None
        a, *others = (self.of(arg, depth) for arg in node.args)
        if not others:
            return a if node.op is op.CAST else -a
        return a.combined(node.op.name, *others)

    def terms(self, value: Node) -> dict[Node, int]:
        return {self._atoms[atom]: factor for atom, factor in self.of(value).terms.items()}

    def gap(self, a: Node, b: Node) -> int | None:
        """`a - b`, if that is a constant."""
        difference = self.of(a) - self.of(b)
        return None if difference.terms else difference.constant

    def step(self, value: Node, step_of: Callable[[Node], int | None]) -> int | None:
        """How far a value moves in a trip, given that of each atom. None stands for any way."""
        total = 0
        for atom, factor in self.terms(value).items():
            if (step := step_of(atom)) is None:
                return None
            total += factor * step
        return total


@dataclass(frozen=True)
class Subscript:
    """An index in the first of some trips, and how far it moves in each, if that is known."""

    first: Affine
    step: int | None


@dataclass(frozen=True)
class Hazard:
    """Two accesses cannot meet unless, on this axis, the other index less the written is within."""

    axis: int
    low: int
    high: int


def hazards(
    written: Sequence[Subscript], other: Sequence[Subscript], trips: int, is_read: bool
) -> list[Hazard] | None:
    """What must all be so for two accesses to meet within some trips, or None if they cannot.

    A read that comes in an earlier trip than the write does not count.
    """
    last, found = trips - 1, []
    corners = [(0, 0), (0, last), (last, last), *([] if is_read else [(last, 0)])]
    for axis, (ours, theirs) in enumerate(zip(written, other, strict=True)):
        if ours.step is None or theirs.step is None:
            continue
        gaps = [ours.step * first - theirs.step * second for first, second in corners]
        gap, divisor = theirs.first - ours.first, math.gcd(ours.step, theirs.step)
        if gap.terms:
            found.append(Hazard(axis, min(gaps), max(gaps)))
        elif not min(gaps) <= gap.constant <= max(gaps) or (divisor and gap.constant % divisor):
            return None
    return found
