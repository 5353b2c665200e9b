"""Copying the scratch of a differentiated argument, and carrying state back from those copies."""

from collections.abc import Hashable, Iterable
from functools import partial

from letrec.analysis.moves import Holder, Location, Path, Slot, slots
from letrec.autodiff.activity import Activity, has_derivative
from letrec.autodiff.arguments.plan import Field
from letrec.autodiff.flow import locations, paths_among
from letrec.autodiff.idioms import each_item, when_present
from letrec.autodiff.leaves import map_leaves
from letrec.autodiff.walks.memo import MemoTables
from letrec.autodiff.walks.traversals import Walk
from letrec.ir.builder import Builder, constant
from letrec.ir.nodes import Node
from letrec.ir.types import Array, Heap, List, Tuple, Type
from letrec.primitives.aggregate import MAKE_TUPLE
from letrec.primitives.array import CONTIGUOUS, SAME_VIEW, WRITABLE
from letrec.primitives.failure import CHECK, Failure
from letrec.primitives.heap import APPEND, GET_ITEM, LENGTH, NEW_LIST, POP
from letrec.primitives.idioms import (
    assign,
    combine,
    copy_array,
    count_up,
    get,
    items,
    store_array,
    unless_null,
)
from letrec.primitives.scalar import AND, GREATER, INVERT, LESS, OR, SUBTRACT

_NOT_CONTIGUOUS = Failure(
    ValueError,
    "cannot differentiate: the function may both write to and reshape an argument that is not "
    "C-contiguous; pass np.ascontiguousarray of it",
)


def require_layout(builder: Builder, activity: Activity, location: Location, array: Node) -> None:
    """Whether a reshape is a view depends on the strides, which a shadow or copy must match."""
    if location in activity.reshaped:
        builder.emit(CHECK, builder.emit(CONTIGUOUS, array), attr=_NOT_CONTIGUOUS)


def _field(slot: Holder) -> Field:
    assert isinstance(slot, Slot) and isinstance(slot.owner, Heap)
    return slot.owner, str(slot.name)


def _log(location: Location, leaf: Type) -> Hashable:
    """The key of the list that pairs originals with their copies."""
    return leaf if isinstance(leaf, Heap) else location


class _RequireLayouts(Walk):
    name = "layouts"
    rebuilds = False

    def visit(self, location: Location, value: Node, *peers: Node) -> Node:
        with when_present(self.builder, value):
            self.builder.emit(CHECK, self.builder.emit(CONTIGUOUS, value), attr=_NOT_CONTIGUOUS)
        return value


class Copy(Walk):
    """A differentiated argument, with copies of its scratch and of what has the wrong strides."""

    name = "copy"

    def __init__(self, builder: Builder, activity: Activity) -> None:
        self.activity, plan, varied = activity, activity.plan, activity.varied

        def is_scratch(location: Location, leaf: Type) -> bool:
            if location not in activity.written:
                return False
            if not isinstance(leaf, Heap):
                return not self._is_state(location)
            return plan.scratch is None or any(_field(slot) in plan.scratch for slot in slots(leaf))

        def is_reshaped(location: Location, leaf: Type) -> bool:
            return location in activity.reshaped and has_derivative(location, leaf)

        def must_stay(location: Location) -> bool:
            holder, _ = location
            in_list = isinstance(holder, Slot) and isinstance(holder.owner, List)
            return self._is_state(location) or (in_list and plan.fates.get(_field(holder)) == [])

        self.overwritten = varied.leading_to(is_scratch)
        """The scratch, and the objects on the way to it."""
        links = activity.links.inner
        unmoved = varied.leading_to(lambda at, t: is_reshaped(at, t) and must_stay(at), links)
        self.layouts = _RequireLayouts(builder, unmoved)
        """State is not copied, so its strides must be right already."""
        wanted = varied.leading_to(lambda at, t: is_reshaped(at, t) and not must_stay(at), links)
        super().__init__(builder, wanted | varied.leading_to(is_scratch, links))
        self._memo = MemoTables()
        self._carried = [
            slot for heap in self.heaps for slot in slots(heap) if _field(slot) in plan.fates
        ]
        if self._carried:
            self.context[MemoTables] = self._memo.new(builder)
            for at, leaf in self.wanted.items():
                if isinstance(leaf, Heap) or at[0] in self._carried:
                    pairs = builder.emit(NEW_LIST, type=List(Tuple([leaf, leaf])))
                    self.context.setdefault(_log(at, leaf), pairs)

    def _is_state(self, array: Location) -> bool:
        holder, path = array
        parameters = self.activity.function.parameters
        key = _field(holder) if isinstance(holder, Slot) else parameters.index(holder)  # type: ignore[arg-type]
        return (key, path) in self.activity.plan.arrays

    def visit(self, location: Location, value: Node, *peers: Node) -> Node:
        builder = self.builder

        def copy() -> Node:
            if location in self.activity.written:
                require_layout(builder, self.activity, location, value)
                return copy_array(builder, value)
            is_fit = builder.emit(CONTIGUOUS, value)
            return builder.branch(is_fit, lambda: [value], lambda: [copy_array(builder, value)])[0]

        return self.if_present(location, value, lambda: self._noted(location, value, copy()))

    def visit_object(self, heap: Heap, value: Node, *peers: Node) -> Node:
        return self._noted(heap, value, super().visit_object(heap, value))

    def _noted(self, log: Hashable, original: Node, copy: Node) -> Node:
        b = self.builder
        if pairs := self.context.get(log):
            pair = b.emit(MAKE_TUPLE, original, copy)
            self._memo.append(b, self.context[MemoTables], copy, pairs, pair)
        return copy

    def _originals(self, slot: Slot, value: Node) -> Node:
        """What a slot of a copy holds, with the originals in place of other copies."""
        b = self.builder

        def original(path: Path, leaf: Node) -> Node:
            pairs = self.context[_log((slot, path), leaf.type)]

            def if_same(index: Node) -> list[Node]:
                old, copy = items(b, b.emit(GET_ITEM, pairs, index))
                is_array = isinstance(leaf.type, Array)
                is_same = b.emit(SAME_VIEW, copy, leaf) if is_array else constant(True)
                return b.branch(is_same, lambda: [old], lambda: [leaf])

            def look_up() -> list[Node]:
                index = b.apply(SUBTRACT, self._memo.get(b, self.context[MemoTables], leaf), 1)
                is_in = b.emit(LESS, index, b.emit(LENGTH, pairs))
                is_in = b.emit(AND, is_in, b.apply(GREATER, index, -1))
                return b.branch(is_in, partial(if_same, index), lambda: [leaf])

            return unless_null(b, leaf, look_up)[0]

        return map_leaves(b, value, paths_among(slot, self.wanted), original)

    def carry_back(self, args: Iterable[Node]) -> None:
        """Gives each original the state that the function has left in its copy."""
        b, plan = self.builder, self.activity.plan
        for slot in self._carried:
            (flags,) = (arg for arg in args if arg.type is plan)
            raised = (get(b, flags, name) for name in plan.fates[_field(slot)])
            with b.when(b.emit(INVERT, combine(b, OR, False, raised))):
                self._carry_arrays(slot)
                if slot in self.activity.flow.assigned:
                    self._carry_contents(slot)

    def _carry_arrays(self, slot: Slot) -> None:
        b = self.builder
        for at, leaf in locations(slot):
            if isinstance(leaf, Array) and at in self.overwritten:
                with each_item(b, self.context[at]) as (_, pair):
                    original, copy = items(b, pair)
                    with b.when(b.emit(WRITABLE, original)):
                        store_array(b, original, copy)

    def _carry_contents(self, slot: Slot) -> None:
        b = self.builder
        with each_item(b, self.context[slot.owner]) as (_, pair):
            original, copy = items(b, pair)
            if isinstance(slot.owner, List):
                count_up(b, b.emit(LENGTH, original), lambda _: b.emit(POP, original))
                with each_item(b, copy) as (_, item):
                    b.emit(APPEND, original, self._originals(slot, item))
            else:
                assign(b, original, self._originals(slot, get(b, copy, slot.name)), slot.name)
