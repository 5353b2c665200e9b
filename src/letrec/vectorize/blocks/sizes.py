"""The copy of a trip for a block, which measures its arrays.

All items make arrays of the same sizes, so a small first block tells how many fit in the caches.
"""

from collections.abc import Iterable, Sequence

from letrec.analysis.repetition import loops_around
from letrec.ir.builder import Builder, constant
from letrec.ir.control import LOOP
from letrec.ir.nodes import Apply, Node
from letrec.ir.types import Array
from letrec.primitives import array as a
from letrec.primitives import idioms
from letrec.primitives import scalar as op
from letrec.primitives.derivative import PUSH
from letrec.primitives.failure import CHECK
from letrec.primitives.foreign import FOREIGN
from letrec.primitives.heap import APPEND
from letrec.primitives.mapping import OWN_ROW
from letrec.transforms.simplify import simplify
from letrec.vectorize.axis.rule_calls import SEALED, unseal
from letrec.vectorize.axis.stacks import is_stack, rank_of
from letrec.vectorize.blocks.claims import WORK
from letrec.vectorize.blocks.trips import AS_ASSUMED
from letrec.vectorize.blocks.work import Work, gives_arrays
from letrec.vectorize.items.division import MOST_DEPTH, DividingWidener
from letrec.vectorize.items.functions import Side

_LARGEST, _ALL, _SHARED, _ROOM = "largest", "all", "shared", "room"
"""Bytes for an item: of its largest array, and of all. Of the largest shared matrix. And of the
largest stack that the block may make."""
_FIRST_CACHE, _SECOND_CACHE, _MOST_UNMEASURED, _MOST_KEPT = 12 << 10, 256 << 10, 8 << 20, 64 << 20
FIRST, _ENOUGH, _MOST = 2, 64, 4096
"""Items in a block. With enough, a product of matrices is at its full speed."""
_WALKERS = 256
"""Items in a block that walks, whose vectors then stay in the cache."""


class BlockWidener(DividingWidener):
    """If it `is_asked` for by a `vmap`, no effect has to come ahead of the first item's failure."""

    def __init__(self, work: Work, is_exact: bool, is_asked: bool) -> None:
        self._work, variation = work, work.variation
        is_counted = not work.nodes or any(map(variation.splits, variation.nodes))
        self._may_raise = is_asked and not is_counted
        self._is_asked = is_asked
        marks = (x for x in variation.nodes if x.op is OWN_ROW and not variation.is_linear(x))
        self._inner = {loop for mark in marks for loop in loops_around(mark)}
        """Those of a `vmap` inside must carry nothing, so they are not measured."""
        loops = (x for x in variation.nodes if x.op is LOOP)
        self.may_spin = any(map(variation.may_spin, filter(variation.runs_singly, loops)))
        self._keeps = len(variation.functions) > 1
        self._keeps |= any(node.op in (PUSH, APPEND) for node in variation.nodes)
        inner = (x for x in variation.nodes if not self._inner.isdisjoint(loops_around(x)))
        self._will_multiply = any(map(work.has_inner_products, inner))
        """Whether the blocks of a `vmap` inside will make products with the stacks of these."""
        self.multiplies, self.fewest = work.multiplies, work.fewest
        is_foreseen = not (self._keeps or self._inner or any(map(gives_arrays, variation.singly)))
        self._is_modest = work.multiplies and is_foreseen
        """Whether enough items may go unmeasured, which saves reading the matrices twice."""
        super().__init__(variation, is_exact, (_LARGEST, _ALL, _SHARED, _ROOM), is_counted)
        simplify(self.copies[variation.root])
        unseal(self.copies[variation.root])

    def call(
        self, w: Builder, first: Node, given: Sequence[Node], count: Node, is_trial: bool = False
    ) -> tuple[Node, Node]:
        """The result and the state of a block. A trial gives up once an array is too large."""
        state = self.new_state(w, {_SHARED: int(self._will_multiply), _ROOM: 1 << 62})
        if is_trial and not self.multiplies:
            idioms.assign(w, state, constant(_FIRST_CACHE), _ROOM)
        elif self._is_modest:
            is_few = w.apply(op.LESS_EQUAL, count, FIRST)
            room = w.apply(op.SELECT, is_few, 1 << 62, _MOST_UNMEASURED)
            idioms.assign(w, state, room, _ROOM)
        root = self.copies[self.variation.root]
        return w.call(root, first, *given, count, constant(0), state), state

    def first_size(self, w: Builder, total: Node) -> Node:
        if not self._work.nodes:
            return w.apply(op.MINIMUM, total, _WALKERS)
        is_all = w.apply(op.AND, self._is_modest, w.apply(op.LESS_EQUAL, total, _ENOUGH))
        return w.apply(op.SELECT, is_all, total, FIRST)

    def best_size(self, w: Builder, state: Node, count: Node) -> Node:
        """From the state of a block of `count` items. It is one if blocks do not pay."""

        def fitting(room: Node | int, name: str = _LARGEST) -> Node:
            return w.apply(
                op.FLOOR_DIVIDE, room, w.apply(op.MAXIMUM, idioms.get(w, state, name), 1)
            )

        # Only products with a shared matrix repay leaving the first cache.
        shared = idioms.get(w, state, _SHARED)
        enough = w.apply(op.SELECT, w.apply(op.GREATER, shared, 0), _ENOUGH, 1)
        sizes = (
            fitting(_FIRST_CACHE),
            w.emit(op.MINIMUM, fitting(_SECOND_CACHE), enough),
            fitting(w.apply(op.MINIMUM, shared, _MOST_UNMEASURED // 2)),
        )
        size = w.apply(op.MINIMUM, idioms.combine(w, op.MAXIMUM, 1, sizes), _MOST)
        if self._keeps:
            size = w.emit(op.MINIMUM, size, fitting(_MOST_KEPT, _ALL))
        if self.is_counted:
            most = w.apply(op.MINIMUM, size, _WALKERS)
            # A small block may lose a little, and one that only measures arrays tells nothing.
            least = w.apply(op.MULTIPLY, w.apply(op.SUBTRACT, count, _WALKERS), 2)
            pays = w.emit(op.GREATER_EQUAL, self.gain(w, state), least)
            size = most if self._work.nodes else w.apply(op.SELECT, pays, most, 1)
        small = size if self.multiplies or self._is_asked else constant(1)
        return w.emit(op.SELECT, w.apply(op.LESS, size, 16), small, w.apply(op.AND, size, -16))

    def _start(self, side: Side) -> None:
        if not (self._may_raise or self._is_walking):  # an overflow of the stack must wait too
            self._give_up_if(self.w.apply(op.GREATER, self._depth, MOST_DEPTH))
        super()._start(side)

    def _step(self, node: Apply, side: Side) -> Apply | None:
        """A check that all items fail alike is the first item's."""
        variation = self.variation
        is_alike = node.op is CHECK and not any(map(variation.varies, node.args))
        is_sure = node not in variation.doomed
        if is_alike and self._may_raise and node.attr is not AS_ASSUMED and is_sure:
            self.w.emit(CHECK, *(self._value(side, x) for x in node.args), attr=node.attr)
            return node.next
        allocates = node.op in WORK or node.op is a.ZEROS or node in variation.singly
        if not (allocates and is_sure and self._inner.isdisjoint(loops_around(node))):
            return super()._step(node, side)
        made = [x for x in (node, *node.results) if rank_of(x) and variation.varies(x)]
        if node in variation.singly:
            following = super()._step(node, side)
            for value in made:
                self._measure(value, idioms.extents(self.w, side.values[value])[1:])
            return following
        for value in made:
            size = self._measure(value, self._shape_ahead(node, value, side))
            if loops_around(node) and not self._is_modest:
                continue  # a second way out would put the shadows of the loop's arrays on the tape
            fitting = self.w.emit(
                op.FLOOR_DIVIDE, idioms.get(self.w, self._state, _ROOM), side.count
            )
            self._give_up_if(self.w.emit(op.GREATER, size, fitting))
        if node.op in (a.MATMUL, a.MATMUL_ADD, FOREIGN) or self._work.has_shared_matrix(node):
            for arg in (x for x in node.args if rank_of(x) and not variation.varies(x)):
                size = self._bytes(arg, idioms.extents(self.w, self._value(side, arg)))
                # A block factors its matrix anew, which takes longer than to read it.
                weight = 16 if node.op in (FOREIGN, SEALED) else 1
                self._note(_SHARED, self.w.apply(op.MULTIPLY, size, weight))
        return super()._step(node, side)

    def _shape_ahead(self, node: Apply, value: Node, side: Side) -> Iterable[Node]:
        """That of an array which the node is about to make for each item."""
        assert node.op.extent
        for axis in range(rank_of(value)):
            if isinstance(origin := node.op.extent(node, value, axis), tuple):
                array = self._value(side, origin[0])
                yield self.w.emit(a.EXTENT, array, attr=origin[1] + is_stack(array, origin[0]))
            else:
                yield self._value(side, origin)

    def _measure(self, array: Node, shape: Iterable[Node]) -> Node:
        self._note(_LARGEST, size := self._bytes(array, shape))
        if self._keeps:
            idioms.advance(self.w, self._state, size, _ALL)
        return size

    def _bytes(self, array: Node, shape: Iterable[Node]) -> Node:
        assert isinstance(array.type, Array)
        return idioms.combine(self.w, op.MULTIPLY, array.type.dtype.itemsize, shape)

    def _note(self, name: str, size: Node) -> None:
        w = self.w
        idioms.assign(
            w, self._state, w.emit(op.MAXIMUM, idioms.get(w, self._state, name), size), name
        )
