"""Arrays of which each trip uses only its own indices along one axis."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from letrec.analysis.dependence import Forms
from letrec.analysis.ranges import Ranges
from letrec.dataclass import dataclass
from letrec.ir.builder import constant
from letrec.ir.control import CALL, callee
from letrec.ir.nodes import Apply, Constant, Node
from letrec.ir.primitive import Role
from letrec.ir.types import INT, Array, same_representation
from letrec.parallel.trips import SharedTrip
from letrec.primitives.array import EXPAND, INDEX, LOAD, PART, SLICE, STORE, TRANSPOSE, indices_of
from letrec.primitives.mapping import OWN_ROW, OwnRows
from letrec.primitives.scalar import ADD, LESS, MULTIPLY, SELECT

_OF_SHAPE = Role.VALUE | Role.LAYOUT


@dataclass(frozen=True)
class RowAccess:
    """The index follows from the counters. It is negative where Python would count from the end."""

    axis: int
    step: int
    index: Node
    may_wrap: bool
    width: Node
    """A trip has so many neighbouring indices from that one, and the step counts such blocks."""
    offsets: tuple[Node, ...] = ()
    """Fixed terms that are added to the index."""


def _unwrapped(index: Node) -> Node:
    """`i` for `i + n if i < 0 else i`, or for the row of a `vmap`'s item."""
    if isinstance(index, Apply) and index.op is OWN_ROW:
        return index.args[0]
    if isinstance(index, Apply) and index.op is SELECT:
        test, wrapped, plain = index.args
        if isinstance(test, Apply) and test.op is LESS and wrapped.is_call(ADD):
            low = test.args[1]
            if test.args[0] is plain and isinstance(low, Constant) and low.value == 0:
                return plain
    return index


class RowFinder:
    def __init__(self, trip: SharedTrip) -> None:
        self._trip, self._forms = trip, Forms()
        self._users: defaultdict[Node, list[Apply]] = defaultdict(list)
        for node in trip.nodes:
            for arg in node.args:
                self._users[arg].append(node)

    def rows_of(self, array: Node) -> RowAccess | None:
        for axis in range(array.type.rank if isinstance(array.type, Array) else 0):
            found: list[Node] = []
            if self._gather(array, axis, found) and found:
                first, *others = map(_unwrapped, found)
                step = self._forms.step(first, self._step_of)
                if step and all(self._forms.gap(first, other) == 0 for other in others):
                    return RowAccess(axis, step, first, [first, *others] != found, constant(1))
        return None

    def blocks_of(self, array: Node) -> RowAccess | None:
        """As in `out[i * n + j]`. It holds only if `i * n` is in bounds and `n` is positive."""
        for axis in range(array.type.rank if isinstance(array.type, Array) else 0):
            found: list[Node] = []
            if self._gather(array, axis, found) and found:
                indices = list(map(_unwrapped, found))
                for first, width in self._products(indices[0]):
                    for offsets in dict.fromkeys([(), self._fixed_terms(indices[0])]):
                        rows = RowAccess(axis, 1, first, indices != found, width, offsets)
                        if all(self._is_in_block(index, rows) for index in indices):
                            return rows
        return None

    def is_cut_like(self, array: Node, results: Sequence[Node]) -> bool:
        """Whether a trip reads only the block that it fills of a `vmap`'s results, on one axis."""

        def cuts(value: Node) -> set[tuple[object, ...] | None]:
            found: set[tuple[object, ...] | None] = set()
            for call, user, name in self._uses(value):
                if user.op is SLICE:
                    bounds = (x.value if isinstance(x, Constant) else x for x in user.args[1:])
                    is_wanted = value is array or type(user.attr) is OwnRows
                    found.add((user.attr, call, *bounds) if is_wanted else None)
                elif not user.op.roles or name in user.operands(~_OF_SHAPE):
                    found.add(None)
            return found

        blocks = {cut[1:] for result in results for cut in cuts(result) if cut}
        cut, *others = cuts(array) or [None] if blocks else [None]
        return bool(cut and not others and cut[1:] in blocks)

    def _uses(self, value: Node) -> Iterator[tuple[Apply | None, Apply, Node]]:
        """In the trip or in a call that it makes, with that call and the value's name there."""
        for user in self._users[value]:
            if user.op is CALL and (function := callee(user)):
                pairs = zip(user.args[1:], function.parameters, strict=True)
                for name in (parameter for arg, parameter in pairs if arg is value):
                    yield from ((user, n, name) for n in function.walk() if name in n.args)
            else:
                yield None, user, value

    def _products(self, index: Node) -> Iterator[tuple[Node, Node]]:
        """The terms of a sum that rise by something fixed in each trip, with that amount."""
        if isinstance(index, Apply) and index.op is ADD:
            for term in index.args:
                yield from self._products(term)
        elif isinstance(index, Apply) and index.op is MULTIPLY:
            for counter, width in (index.args, index.args[::-1]):
                is_plain = all(same_representation(x.type, INT) for x in (index, counter, width))
                if is_plain and self._trip.is_fixed(width):
                    yield from [(index, width)] * (self._forms.step(counter, self._step_of) == 1)

    def _fixed_terms(self, index: Node) -> tuple[Node, ...]:
        if not same_representation(index.type, INT):
            return ()
        if self._trip.is_fixed(index):
            return (index,)
        terms = index.args if isinstance(index, Apply) and index.op is ADD else ()
        return tuple(x for term in terms for x in self._fixed_terms(term))

    @cached_property
    def _ranges(self) -> Ranges:
        return Ranges(self._trip.home)

    def _is_in_block(self, index: Node, rows: RowAccess) -> bool:
        if index is rows.index or not (isinstance(index, Apply) and index in self._trip.own):
            return index is rows.index and not rows.offsets
        ranges, width = self._ranges, rows.width
        place = ranges.form(index)
        for term in (rows.index, *rows.offsets):
            place -= ranges.form(term)
        return ranges.proves(place, index) and ranges.proves(ranges.form(width) - place - 1, index)

    def _step_of(self, atom: Node) -> int | None:
        return self._trip.steps.get(atom, 0 if self._trip.is_fixed(atom) else None)

    def _gather(self, view: Node, axis: int, found: list[Node]) -> bool:
        """Whether every use of the view's elements takes one index of an axis, which is noted."""
        for user in self._users[view]:
            if user.op in (LOAD, STORE) or (user.op is INDEX and user.attr == axis):
                found.append(indices_of(user)[0 if user.op is INDEX else axis])
            elif (moved := _axis_after(user, axis)) is not None:
                if not self._gather(user, moved, found):
                    return False
            elif not user.op.roles or view in user.operands(~_OF_SHAPE):
                return False
        return True


def _axis_after(view: Apply, axis: int) -> int | None:
    """Where an axis is in a view that leaves it whole."""
    if view.op is INDEX:
        return axis - (view.attr < axis)  # type: ignore[no-any-return]
    if view.op is EXPAND:
        return axis + (view.attr <= axis)  # type: ignore[no-any-return]
    if view.op is TRANSPOSE:
        return view.attr.index(axis)  # type: ignore[no-any-return]
    return axis if view.op is PART or (view.op is SLICE and view.attr != axis) else None
