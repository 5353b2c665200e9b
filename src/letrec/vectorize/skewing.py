"""Loop skewing, for a table whose cells do little work but each wait for the one to their left.

A few rows advance together, each some trips behind the one above it. The cells of such a diagonal
are independent, so the processor overlaps them. Lanes would spend more on gathering than they save.
"""

from collections.abc import Iterator

from letrec.analysis.loops import CountedLoop
from letrec.dataclass import dataclass
from letrec.ir.builder import Builder, constant
from letrec.ir.cloning import Cloner
from letrec.ir.control import BRIEF, REMAINDER
from letrec.ir.nodes import Node
from letrec.ir.traversal import subtree
from letrec.primitives import idioms
from letrec.primitives import scalar as op
from letrec.primitives.array import STORE
from letrec.vectorize.nests import Element, Irregular, Nest, Preamble, steps_of
from letrec.vectorize.sweeps import MOST_LAG, least_lag
from letrec.vectorize.tiling import ahead_of_root, typed_like

_ROWS = 4
_FEWEST_COLUMNS = _ROWS * MOST_LAG
"""So every row has begun before the first one ends."""


@dataclass(frozen=True)
class Skewing:
    nest: Nest
    inner: CountedLoop
    lag: int


def plan_skewing(nest: Nest, inner: CountedLoop) -> Skewing | None:
    """The root must hold nothing but this loop and what it reads."""
    try:
        lag = max((least_lag(*pair) for pair in _distances(nest, inner) if pair[0]), default=1)
    except Irregular:
        return None
    return Skewing(nest, inner, max(lag, 1)) if lag <= MOST_LAG else None


def _distances(nest: Nest, inner: CountedLoop) -> Iterator[tuple[int, int]]:
    """The trips of each loop between a store and any access to the same element."""
    counters = nest.root.counter, inner.counter
    for store in (x for node, x in nest.elements.items() if node.op is STORE):
        for other in (x for x in nest.elements.values() if x.array is store.array):
            found = dict(_gaps(nest, store, other))
            if found.keys() != set(counters):
                raise Irregular
            yield found[counters[0]], found[counters[1]]


def _gaps(nest: Nest, store: Element, other: Element) -> Iterator[tuple[Node, int]]:
    """For each counter that has an axis to itself, the trips from the other access to the store."""
    if store.indices is None or other.indices is None:
        raise Irregular
    for ours, theirs in zip(store.indices, other.indices, strict=True):
        gap = nest.forms.gap(nest.unwrapped(theirs), nest.unwrapped(ours))
        if gap is not None and len(moves := nest.moves(ours)) == 1:
            yield from ((atom, gap * step) for atom, step in moves.items() if abs(step) == 1)


def write_skewing(skewing: Skewing) -> None:
    nest, root = skewing.nest, skewing.nest.root
    with ahead_of_root(nest) as (b, require, finish):
        ahead = Preamble(nest, b, require)
        rows, columns = ahead.trips(root), ahead.trips(skewing.inner)
        require(b.apply(op.GREATER_EQUAL, rows, _ROWS))
        require(b.apply(op.GREATER_EQUAL, columns, _FEWEST_COLUMNS))
        ahead.write()
        left, count = ahead.value(skewing.inner.start), b.apply(op.FLOOR_DIVIDE, rows, _ROWS)
        with idioms.each(b, count, root.node.attr) as index:
            top = b.emit(op.ADD, root.start, b.apply(op.MULTIPLY, index, _ROWS))
            _Band(skewing, b, top, left).write(columns)
        finish([b.emit(op.ADD, root.start, b.apply(op.MULTIPLY, count, _ROWS))])
    root.node.attr = root.node.attr or REMAINDER


@dataclass(frozen=True)
class _Band:
    """The rows that advance together. `top` and `left` are the counters at its first cell."""

    skewing: Skewing
    b: Builder
    top: Node
    left: Node

    def write(self, columns: Node) -> None:
        """A triangle lets the upper rows get ahead, and another lets the lower ones finish."""
        b, lag = self.b, self.skewing.lag
        delay = lag * (_ROWS - 1)
        steady = b.apply(op.SUBTRACT, columns, delay)
        with idioms.each(b, constant(2), BRIEF) as side:
            is_left = b.apply(op.EQUAL, side, 0)
            with idioms.each(b, constant(_ROWS), BRIEF) as row:
                behind = b.apply(op.MULTIPLY, row, lag)
                first = b.apply(op.SELECT, is_left, 0, b.emit(op.SUBTRACT, columns, behind))
                count = b.emit(op.SELECT, is_left, b.apply(op.SUBTRACT, delay, behind), behind)
                with idioms.each(b, count, BRIEF) as column:
                    self._cell(row, b.emit(op.ADD, first, column))
            with b.when(is_left), idioms.each(b, steady) as time:
                for at in range(_ROWS):
                    self._cell(constant(at), b.apply(op.ADD, time, delay - lag * at))

    def _cell(self, row: Node, column: Node) -> None:
        b, nest, inner, copy = self.b, self.skewing.nest, self.skewing.inner, Cloner()
        for loop, first, offset in (nest.root, self.top, row), (inner, self.left, column):
            copy.values[loop.counter] = typed_like(b, loop.counter, b.emit(op.ADD, first, offset))
        steps = [*(x for x in steps_of(nest.root) if x is not inner.node), *steps_of(inner)]
        copy.copy_nodes(steps, b.graph)
        for guard in filter(nest.is_foreseeable, (node for top in steps for node in subtree(top))):
            nest.drop(guard, copy)
