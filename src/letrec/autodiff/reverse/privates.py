"""The shadows that the pieces of a loop add to, where threads would else meet in the real ones."""

from collections.abc import Mapping, Sequence

from letrec.analysis.moves import Holder, Location, Slot, all_leaves, slots, whole
from letrec.autodiff.activity import Activity
from letrec.autodiff.leaves import is_float
from letrec.autodiff.walks.places import Places, recursive_types
from letrec.autodiff.walks.traversals import PairWalk, Walk
from letrec.ir.builder import Builder, constant, null
from letrec.ir.nodes import Apply, Constant, Node
from letrec.ir.types import Array, Heap, Scalar, Type
from letrec.primitives import scalar as op
from letrec.primitives.array import (
    ARRANGE,
    INDEX,
    LOAD,
    RESTRIDE,
    SLICE,
    STORE,
    TRANSPOSE,
    real_views,
)
from letrec.primitives.idioms import (
    advance,
    extents,
    get,
    product,
    unless_null,
    variable,
    zeros_like,
)
from letrec.primitives.kernel import Into, emit_kernel

_AS_FLOATS = 50
"""What an array or an object counts as, besides its contents."""


class _Size(Walk):
    name, rebuilds = "size", False

    def __init__(self, builder: Builder, wanted: Mapping[Location, Type]) -> None:
        super().__init__(builder, wanted)
        self.context["floats"] = variable(builder, constant(1))

    def visit_leaf(self, location: Location, value: Node, *peers: Node) -> Node:
        b, is_array = self.builder, isinstance(value.type, Array)
        advance(b, self.context["floats"], 1 if is_float(value.type) else _AS_FLOATS)
        advance(b, self.context["floats"], product(b, extents(b, value)) if is_array else 0)
        return super().visit_leaf(location, value)


class Zeros(Walk):
    name = "private"

    def visit(self, location: Location, value: Node, *peers: Node) -> Node:
        if isinstance(value.type, Scalar):
            return null(value.type)
        return unless_null(self.builder, value, lambda: [zeros_like(self.builder, value)])[0]


class Adder(PairWalk):
    """Adds the peer to the value, times a factor if it is given one."""

    name = "add_private"

    def add(self, holder: Holder, target: Node, source: Node, *factor: Node) -> Node:
        self.context = dict(enumerate(factor))
        return self.run(holder, target, source)

    def visit(self, location: Location, value: Node, *peers: Node) -> Node:
        b, factors, (peer,) = self.builder, list(self.context.values()), peers
        if isinstance(value.type, Scalar):
            return b.emit(op.ADD, value, scaled(b, peer, *factors))

        def add() -> list[Node]:
            targets, sources = real_views(b, value), real_views(b, peer)
            if shape := extents(b, value):
                sinks, count = [Into(add=True)] * len(targets), len(sources)

                def shares(*inputs: Node) -> list[Node]:
                    return [scaled(b, part, *inputs[count:]) for part in inputs[:count]]

                emit_kernel(b, shape, [*sources, *factors], sinks, shares, targets)
            for target, source in () if shape else zip(targets, sources, strict=True):
                share = scaled(b, b.emit(LOAD, source), *factors)
                b.emit(STORE, target, b.emit(op.ADD, b.emit(LOAD, target), share))
            return []

        unless_null(b, value, add)
        return value

    def visit_object(self, heap: Heap, value: Node, *peers: Node) -> Node:
        self.between(slots(heap), value, *peers)
        return value


def scaled(b: Builder, amount: Node, factor: Node | None = None) -> Node:
    if not factor:
        return amount
    return b.emit(op.GUARDED_MULTIPLY, b.emit(op.CAST, factor, type=amount.type), amount)


def _leaves_c_order(node: Apply) -> bool:
    """Whether it is a view that may have other strides than a multiple of those of C order."""
    if node.op is SLICE and isinstance(node.type, Array) and node.type.rank > 1:
        step = node.args[-1]
        return bool(node.attr or not isinstance(step, Constant) or step.value != 1)
    return node.op in (TRANSPOSE, ARRANGE, RESTRIDE) or (node.op is INDEX and node.attr != 0)


class Privates:
    """Sorts the parameters of an `in_pieces` node by the shadows that its pieces get for them.

    Each piece has zeros of its `own` for some. Where each adds to other rows, all have zeros in
    `common`, or else the real shadow.
    """

    def __init__(self, activity: Activity, node: Apply) -> None:
        self._activity, how, function = activity, node.attr, activity.flow.callee(node)
        self.holders = function.parameters[: len(node.args) - 1]
        self._used = activity.flow.slots_used([function])
        self.places = Places((self.holders[i] for i in how.given), self._used.__contains__)

        def is_summed_into(at: Location, leaf: Type) -> bool:
            in_memory = isinstance(leaf, Array) or (is_float(leaf) and isinstance(at[0], Slot))
            return in_memory and activity.is_active_at(at)

        self.wanted = self.places.leading_to(is_summed_into)
        holding = {at[0] for at in self.wanted}
        read = [i for i in how.given if self.holders[i] in holding and i not in how.written]
        read = [i for i in read if i not in how.totals]
        self.own = [i for i in read if i not in how.by_rows]
        rows = {
            i: activity.flow.sources([whole(self.holders[i])]) for i in read if i in how.by_rows
        }
        self.common = [i for i in rows if how.is_sum or self._may_meet(i, rows)]

    def _may_meet(self, index: int, sources: Mapping[int, set[Location]]) -> bool:
        """Whether a row of one shadow may share elements with another row, of it or of another."""
        own = sources[index]
        repeats = any(isinstance(x, Apply) and x.op is RESTRIDE for x, _ in own)
        is_linked = any(isinstance(x, Slot) for x, _ in own) and bool(self._activity.links.outer)
        others = (each for place, each in sources.items() if place != index)
        return repeats or is_linked or not all(map(own.isdisjoint, others))

    def obstacle(self) -> str | None:
        """Private shadows repeat what is shared, so they must be finite, and are in C order."""
        heaps = {leaf for leaf in self.wanted.values() if isinstance(leaf, Heap)}
        if not heaps.isdisjoint(recursive_types(heaps)):
            return "a recursive structure is differentiated"
        flow, reshaped = self._activity.flow, self._activity.reshaped.intersection(self.wanted)
        views = (whole(x) for f in flow.copies.values() for x in f.walk() if _leaves_c_order(x))
        if reshaped and not reshaped.isdisjoint(flow.destinations(views)):
            return "a trip reshapes a view whose strides its gradient would not have"
        return None

    def size(self, b: Builder, shadows: Sequence[Node]) -> Node:
        """Of a piece's own, in floats."""
        size = _Size(b, self.wanted)
        for index in self.own:
            size.run(self.holders[index], shadows[index])
        return get(b, size.context["floats"])

    def zeros(self, b: Builder, shadows: Sequence[Node], indices: Sequence[int]) -> list[Node]:
        """The shadows, with zeros in place of some."""
        walk = Zeros(b, self.wanted)
        return [walk.run(self.holders[i], x) if i in indices else x for i, x in enumerate(shadows)]

    def has_changing_objects(self) -> bool:
        """Whether a piece reads a part of a shared object that other code may assign to."""
        changing, objects = self._used & self._activity.flow.assigned, self.places.objects.values()
        return any(not changing.isdisjoint(slots(heap)) for heap in objects)

    def may_lose_parts(self, location: Location, leaf: Type) -> bool:
        """Whether it is an object from which a piece reads references that may be replaced."""
        changing = self._used & self._activity.flow.assigned
        held = (
            (all_leaves(s.type) for s in slots(leaf) if s in changing)
            if isinstance(leaf, Heap)
            else ()
        )
        return any(not isinstance(part, Scalar) for parts in held for part in parts.values())
