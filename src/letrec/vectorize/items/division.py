"""Items that divide at a branch of a *walk*, a recursion that only reads and computes.

Each side then takes its own items and runs to the end of the function. So an item does just the
work of its own call, and control flow within a side is uniform again.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from letrec.dataclass import dataclass
from letrec.ir.builder import Builder, constant, null
from letrec.ir.control import REPEAT
from letrec.ir.nodes import Apply, Node
from letrec.ir.types import INT, Array, Scalar, Tuple, Type, Union, same_representation
from letrec.primitives import array, idioms
from letrec.primitives import scalar as op
from letrec.primitives.aggregate import HAS_TAG, MAKE_TUPLE, RETAG
from letrec.transforms.forms import by_member
from letrec.vectorize.items.functions import GIVEN_UP, Side, Widener
from letrec.vectorize.items.limits import Unfit
from letrec.vectorize.items.variation import Variation, number_in

# The cost model. Its unit is what one item saves in a step, which is a call or a trip of a loop.
BREAK_EVEN = 16
"""The cost of a step, however few its items."""
_COST_OF_STARTING, _COST_OF_DIVIDING, _COLUMNS_PER_UNIT = 1, 3, 16
"""For each item. A side gets copies of its rows."""
_CREDIT = 2048
"""What a block may lose before it gives up."""

_MOST_STEPS, MOST_DEPTH = 1 << 18, 1 << 10
"""They bound the work for trips that the loop may never reach."""
_MOST_GROWTH, _MOST_DIVISIONS, _MOST_NESTED = 4, 48, 12
"""They bound the code. A division takes long to compile, and longer within others."""
_TOO_OFTEN = "the items can part ways too often"

_GAIN, _STEPS = "gain", "steps"
"""What a block has saved so far, and its steps."""


@dataclass
class _Arm(Side):
    origin: tuple[Side, Node, Apply] | None = None
    """The side that this one split from, which of its lanes it took, and the block that it is."""
    nesting: int = 0


class DividingWidener(Widener):
    """If it `is_counted`, the items give up once their walks cost more than they save."""

    def __init__(
        self, variation: Variation, is_exact: bool, counts: Sequence[str], is_counted: bool
    ) -> None:
        self._divisions, self.is_counted = 0, is_counted
        super().__init__(variation, is_exact, (*counts, _GAIN, _STEPS))

    def gain(self, w: Builder, state: Node) -> Node:
        return idioms.get(w, state, _GAIN)

    @property
    def _is_walking(self) -> bool:
        return self.is_counted and self._function in self.variation.walks

    def _member(self, type_: Type, original: Type) -> Type:
        number = number_in(original)
        assert number
        found = (
            member for member in type_.members if self.forms.original_key(member) == number.key
        )
        return next(found) if isinstance(type_, Union) else type_

    def _vectors(self, result: Node, original: Type) -> tuple[list[Node], Node]:
        """Its numbers, and whether it has them: a union may be another member."""
        w, member, holds = self.w, self._member(result.type, original), constant(True)
        if member is not result.type:
            holds, tagged = w.emit(HAS_TAG, result, attr=(member.key,)), result  # type: ignore[assignment]
            (result,) = w.branch(
                holds, lambda: [w.emit(RETAG, tagged, type=member)], lambda: [null(member)]
            )
        return idioms.items(w, result) if isinstance(member, Tuple) else [result], holds

    def _start(self, side: Side) -> None:
        self._room = _MOST_GROWTH * sum(1 for _ in self._function.walk())
        if self._is_walking:
            self._count_step(side)
        elif self.is_counted and self._function is self.variation.root:
            self._charge(self.w.apply(op.MULTIPLY, side.count, _COST_OF_STARTING))
        super()._start(side)

    def _kept(self, side: Side, value: Node) -> Node:
        if isinstance(side, _Arm) and side.origin and value.graph and value not in side.values:
            parent, lanes, block = side.origin
            assert block.graph
            whole = self._kept(parent, value)
            with self.w.inside(block.graph, block):
                side.values[value] = self._taken(whole, value.type, lanes, parent)
        return super()._kept(side, value)

    def _step(self, node: Apply, side: Side) -> Apply | None:
        self._room -= 1
        if self._room < 0:
            raise Unfit(_TOO_OFTEN, node)
        if self._is_walking and node not in self.variation.doomed:
            if self.variation.splits(node) and node not in self.variation.singly:
                self._finish(side, self._divide(node, side))
                return None
            if node.op is REPEAT:
                self._count_step(side)
        return super()._step(node, side)

    def _after_call(self, call: Apply) -> None:
        """Floats that were given up read as zeros, which will do until the next step ends it."""
        is_float = isinstance(call.type, Scalar) and call.type.is_float
        if not (self._is_walking and is_float and self.variation.varies(call)):
            super()._after_call(call)

    def _divide(self, branch: Apply, side: Side) -> Node:
        w, nesting = self.w, getattr(side, "nesting", 0)
        self._divisions += 1
        if self._divisions > _MOST_DIVISIONS or nesting == _MOST_NESTED:
            raise Unfit(_TOO_OFTEN, branch)
        self._charge(w.apply(op.MULTIPLY, side.count, _COST_OF_DIVIDING))
        order, split = _partition(w, self._value(side, branch.args[0]), side.count)
        original, type_ = self._function.result_type, self._type(self._function)
        member = self._member(type_, original)
        parts = member.items if isinstance(member, Tuple) else [member]
        merged = [w.emit(array.ZEROS, side.count, type=part) for part in parts]
        spans = (constant(0), split), (split, w.emit(op.SUBTRACT, side.count, split))
        for arm, (start, count) in zip(branch.regions, spans, strict=True):
            with w.when(w.apply(op.GREATER, count, 0)):
                lanes = w.emit(array.SLICE, order, start, count, constant(1), attr=0)
                with w.block() as block:
                    result = block.add_result(type_)
                    self._run(
                        arm.body.first, _Arm(count, {}, {}, (side, lanes, block), nesting + 1)
                    )
                vectors, are_all = self._vectors(result, original)
                self._give_up_if(w.emit(op.INVERT, are_all))
                for pair in zip(merged, vectors, strict=True):
                    table, rows = (w.emit(array.EXPAND, each, attr=1) for each in pair)
                    w.emit(array.SCATTER, table, lanes, rows, attr=array.Rows.FIRST)
        made = (
            w.emit(MAKE_TUPLE, *merged, attr=member.kind)
            if isinstance(member, Tuple)
            else merged[0]
        )
        return made if member is type_ else w.emit(RETAG, made, type=type_)

    def _finish(self, side: Side, result: Node) -> None:
        if isinstance(side, _Arm) and side.origin:
            self.w.exit(side.origin[2], [result])
        else:
            self.w.ret(result)

    def _charge(self, cost: Node) -> Node:
        """Gives whether the credit has run out."""
        w, state = self.w, self._state
        idioms.assign(
            w, state, gain := w.emit(op.SUBTRACT, idioms.get(w, state, _GAIN), cost), _GAIN
        )
        return w.apply(op.LESS, gain, -_CREDIT)

    def _count_step(self, side: Side) -> None:
        w, state = self.w, self._state
        tests = (
            self._charge(w.apply(op.SUBTRACT, BREAK_EVEN, side.count)),
            w.apply(op.GREATER, idioms.advance(w, state, 1, _STEPS), _MOST_STEPS),
            w.apply(op.GREATER, self._depth, MOST_DEPTH),
            idioms.get(w, state, GIVEN_UP),
        )
        self._give_up_if(idioms.combine(w, op.OR, False, tests))

    def _taken(self, wide: Node, original: Type, lanes: Node, parent: Side) -> Node:
        """The value for some of the parent's items."""
        w, type_ = self.w, wide.type
        if same_representation(type_, original):
            return wide
        if isinstance(type_, Union):

            def in_member(member: Node) -> Node:
                own = original.member(self.forms.original_key(member.type)) or original
                return w.emit(RETAG, self._taken(member, own, lanes, parent), type=type_)

            return by_member(w, wide, type_.members, in_member, type_)
        if isinstance(type_, Tuple):  # a member of a union is wrapped in one
            originals = original.items if isinstance(original, Tuple) else [original]
            pairs = zip(idioms.items(w, wide), originals, strict=True)
            taken = [self._taken(*pair, lanes, parent) for pair in pairs]
            return w.emit(MAKE_TUPLE, *taken, attr=type_.kind)
        if not isinstance(type_, Array) or type_.rank > 2 or type_.is_complex:
            raise Unfit("the items part ways with objects of their own", w.before)
        if type_.rank == 1:
            table = w.emit(array.EXPAND, wide, attr=1)
            rows = w.emit(array.GATHER, table, lanes, constant(1), attr=array.Rows(0))
            return w.emit(array.INDEX, rows, constant(0), attr=1)
        count, width = w.emit(array.EXTENT, lanes, attr=0), w.emit(array.EXTENT, wide, attr=1)

        def gathered() -> list[Node]:
            cost = w.emit(op.MULTIPLY, count, w.apply(op.FLOOR_DIVIDE, width, _COLUMNS_PER_UNIT))
            self._give_up_if(self._charge(cost))
            return [w.emit(array.GATHER, wide, lanes, width, attr=array.Rows(0))]

        return w.branch(w.emit(op.EQUAL, count, parent.count), lambda: [wide], gathered)[0]


def _partition(w: Builder, tests: Node, count: Node) -> tuple[Node, Node]:
    """The items whose test holds and then the others, in reverse, and how many the first are."""
    order, ahead = (
        w.emit(array.ZEROS, count, type=Array(np.int64, 1)),
        idioms.variable(w, constant(0)),
    )
    with idioms.each(w, count) as lane:
        holds = w.emit(array.LOAD, tests, lane)
        before = idioms.advance(w, ahead, w.emit(op.CAST, holds, type=INT))
        behind = w.emit(op.SUBTRACT, w.emit(op.ADD, count, before), w.apply(op.ADD, lane, 1))
        w.emit(array.STORE, order, w.emit(op.SELECT, holds, before, behind), lane)
    return order, idioms.get(w, ahead)
