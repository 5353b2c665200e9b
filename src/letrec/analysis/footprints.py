"""Whether a write can change the elements that another node reads.

Two arrays are told apart by their ages or their alias classes. Two views of one array are told
apart by their *footprints*, the bounds of their indices on each of its axes. So `a[i] = x` leaves
`a[:i]` alone, and so do the stores of all later trips.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from letrec.analysis.aliases import Aliases
from letrec.analysis.buffers import Buffers, disjoint, has_distinct_elements
from letrec.analysis.dependence import Forms
from letrec.analysis.effects import ELEMENTS, Effects
from letrec.analysis.inequalities import Affine
from letrec.analysis.ranges import Ranges
from letrec.analysis.repetition import loops_around
from letrec.ir.nodes import Apply, Constant, Graph, Node
from letrec.ir.primitive import Role
from letrec.ir.types import Array
from letrec.primitives import array as a
from letrec.primitives.host import turn_of
from letrec.primitives.scalar import GREATER, SELECT

_BY_AXES = frozenset({a.INDEX, a.SLICE, a.EXPAND, a.TRANSPOSE, a.PART, a.READ_ONLY, a.ANEW})
"""The views each of whose axes is one of their operand's, or has one element."""
_MOST_WRITERS = 32
"""Past this many writers of an array, each pair of a read and a write is too many to look at."""


class _Span(NamedTuple):
    """The indices on one axis, if there are any: `first`, and by steps of `step` up to `last`."""

    first: Affine
    last: Affine | None
    step: int


def _views(array: Node) -> tuple[Node, list[Apply]]:
    """An array that this one shows axis by axis, and the views that lead from there."""
    views = []
    while isinstance(array, Apply) and array.op in _BY_AXES:
        views.append(array)
        array = array.args[0]
    return array, views[::-1]


def slice_start(view: Apply) -> Node:
    """That of a slice, unless it is empty."""
    _, start, count, _ = view.args
    if isinstance(start, Apply) and start.op is SELECT:
        test = start.args[0]
        if isinstance(test, Apply) and test.op is GREATER and test.args[0] is count:
            least = test.args[1]
            return start.args[1] if isinstance(least, Constant) and least.value <= 0 else start
    return start


def _indices(array: Node, user: Apply) -> Sequence[Node]:
    """Those of the one element that a node uses, or none if it may use any."""
    return a.indices_of(user) if user.op in (a.LOAD, a.STORE) and user.args[0] is array else ()


class Footprints:
    """The analysis of one function, each part of which is worked out when first needed.

    Unless it is `thorough`, it only tells apart indices that differ by a constant. It holds while
    no writer moves and, if there are `aliases`, while no array comes to stand for another.
    """

    def __init__(self, function: Graph, thorough: bool, aliases: Aliases | None = None) -> None:
        self._function, self._thorough, self._aliases = function, thorough, aliases
        self._forms = Forms()

    @cached_property
    def _ranges(self) -> Ranges:
        return Ranges(self._function)

    def may_change(self, effects: Effects, writer: Apply, array: Node, reader: Apply) -> bool:
        """Whether a node, regions apart, may write what `reader` uses of an array.

        The two run in the same trip of each loop that is around both.
        """
        if ELEMENTS not in effects.writes(writer):
            return False
        if not writer.op.roles or turn_of(writer):
            return not self._aliases or self._aliases.may_change_elsewhere(array)
        return any(self.may_meet(array, reader, x, writer) for x in a.written_arrays(writer))

    def may_meet(self, array: Node, reader: Apply, target: Node, writer: Apply) -> bool:
        """The same, for one target of the writer."""
        if disjoint(array, target) or (
            self._aliases and not self._aliases.may_overlap(array, target)
        ):
            return False
        gaps = self._gaps(array, reader, target, writer)
        return not any(self._proves(above - below - 1, writer) for below, above in gaps)

    def may_meet_later(
        self, array: Node, reader: Apply, target: Node, writer: Apply, loop: Apply | None
    ) -> bool:
        """The same for a write that follows the read, or is in a later trip of a loop around both.

        The analysis must be thorough.
        """
        if loop in loops_around(_views(array)[0]):
            return True
        for below, above in self._gaps(array, reader, target, writer):
            # One bound must be a function of the trip alone, and is carried to the other's trip.
            for bound, node in (below, writer), (above, reader):
                rise = 0
                if loop:
                    trips = self._ranges.trips[loop]
                    rise = bound.terms.get(trips, 0)
                    if rise < 0 or max(bound.terms, default=0) > trips:
                        continue
                if self._proves(above - below - 1 + rise, node):
                    return False
        return True

    def _proves(self, goal: Affine, node: Apply) -> bool:
        if self._thorough:
            return self._ranges.proves(goal, node)
        return not goal.terms and 0 <= goal.constant < 2**62

    def _form(self, value: Node) -> Affine:
        return self._ranges.form(value) if self._thorough else self._forms.of(value)

    def _gaps(
        self, array: Node, reader: Apply, target: Node, writer: Apply
    ) -> Iterator[tuple[Affine, Affine]]:
        """Bounds of the reader and of the writer. They are apart if one pair is in rising order."""
        (root, ours), (other, theirs) = _views(array), _views(target)
        if root is not other or not has_distinct_elements(root):
            return
        read, written = _indices(array, reader), _indices(target, writer)
        if not ((ours or read) and (theirs or written)):
            return
        both = self._bounds(root, ours, read), self._bounds(root, theirs, written)
        for axis in sorted(both[0].keys() & both[1].keys()):
            (low, high), (other_low, other_high) = (bounds[axis] for bounds in both)
            yield high, other_low
            yield -low, -other_high

    def _bounds(
        self, root: Node, views: list[Apply], indices: Sequence[Node]
    ) -> dict[int, tuple[Affine, Affine]]:
        """The least and the greatest index, on those axes of the root where they are known."""
        assert isinstance(root.type, Array)
        spans = [_Span(Affine(0), None, 1)] * root.type.rank
        axes: list[int | None] = list(range(root.type.rank))

        def narrow(axis: int | None, start: Node, count: Node | None = None, by: int = 1) -> None:
            if axis is not None:
                first, _, step = spans[axis]
                first += self._form(start) * step
                last = first + (self._form(count) - 1) * (step * by) if count else first
                spans[axis] = _Span(first, last, step * by)

        for view in views:
            if view.op is a.INDEX:
                narrow(axes.pop(view.attr), view.args[1])
            elif view.op is a.EXPAND:
                axes.insert(view.attr, None)
            elif view.op is a.TRANSPOSE:
                axes = [axes[axis] for axis in view.attr]
            elif view.op is a.SLICE and isinstance(by := view.args[3], Constant):
                narrow(axes[view.attr], slice_start(view), view.args[2], int(by.value))
            elif view.op is a.SLICE:
                axes[view.attr] = None
        for axis, index in zip(axes, indices, strict=False):
            narrow(axis, index)
        return {
            axis: (first, last) if step > 0 else (last, first)
            for axis, (first, last, step) in enumerate(spans)
            if last
        }


def narrow_writers(buffers: Buffers, functions: Iterable[Graph]) -> None:
    """Leaves out of `buffers.writers_after` the nodes that write only other elements."""
    for function in functions:
        footprints = Footprints(function, thorough=True)
        for reader in function.walk():
            for array in reader.operands(Role.READ):
                if (
                    buffers.is_written_after(array, reader)
                    and len(buffers.writers[buffers.base[array]]) <= _MOST_WRITERS
                ):
                    buffers.narrowed[array, reader] = [
                        writer
                        for writer in buffers.writers_after(array, reader)
                        if _overwrites(footprints, buffers, writer, array, reader)
                    ]


def _overwrites(
    footprints: Footprints, buffers: Buffers, writer: Apply, array: Node, reader: Apply
) -> bool:
    base = buffers.base[array]
    shared = (loops_around(reader) & loops_around(writer)) - loops_around(base)
    follows = buffers.order[reader] <= buffers.order[writer]
    return any(
        footprints.may_meet_later(array, reader, target, writer, loop)
        for target in a.written_arrays(writer)
        if buffers.base.get(target) is base
        for loop in (*shared, *[None] * follows)
    )
