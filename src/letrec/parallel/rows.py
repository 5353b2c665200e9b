"""Arrays of which each trip uses only its own index along one axis."""

from collections import defaultdict
from dataclasses import dataclass

from letrec.analysis.dependence import Forms
from letrec.ir.nodes import Apply, Constant, Node
from letrec.ir.primitive import Role
from letrec.ir.types import Array
from letrec.parallel.trips import SharedTrip
from letrec.primitives.array import EXPAND, INDEX, LOAD, PART, SLICE, STORE, TRANSPOSE, indices_of
from letrec.primitives.scalar import ADD, LESS, SELECT

_OF_SHAPE = Role.VALUE | Role.LAYOUT


@dataclass(frozen=True)
class RowAccess:
    """The index follows from the counters. It is negative where Python would count from the end."""

    axis: int
    step: int
    index: Node
    may_wrap: bool


def _unwrapped(index: Node) -> Node:
    """`i` for `i + n if i < 0 else i`."""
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
                    return RowAccess(axis, step, first, [first, *others] != found)
        return None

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
