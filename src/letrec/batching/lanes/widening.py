"""The copies of a recursion for many points, which may divide at a branch.

Each side then takes its own points and runs to the end of the function. So a point does just the
work of its own call, and control flow within a side is uniform again.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from letrec.batching.lanes.variation import Points, number_in
from letrec.dataclass import dataclass
from letrec.ir.builder import Builder, constant, null
from letrec.ir.control import REPEAT
from letrec.ir.nodes import Apply, Node
from letrec.ir.types import INT, Array, Scalar, Tuple, Type, Union, same_representation
from letrec.primitives import array, idioms
from letrec.primitives import scalar as op
from letrec.primitives.aggregate import HAS_TAG, MAKE_TUPLE, RETAG
from letrec.vectorize.axis.stacks import stack_type
from letrec.vectorize.items.forms import WideForms, by_member, converted, original_key
from letrec.vectorize.items.functions import GIVEN_UP, Side, Widener
from letrec.vectorize.items.limits import Unfit

# The cost model. Its unit is what one lane saves in a step, which is a call or a trip of a loop.
_BREAK_EVEN = 16
"""The cost of a step, however few its lanes."""
_COST_OF_COLLECTING, _COST_OF_DIVIDING = 2, 3
"""For each lane."""
_CREDIT, _NEEDED_TO_START = 2048, 1536
"""A strip may draw on the credit, but the next one starts only if most has been paid back."""

_MOST_STEPS, _MOST_DEPTH = 1 << 18, 1 << 10
"""They bound the work for trips that the loop may never reach."""
_MOST_GROWTH, _MOST_DIVISIONS, _MOST_NESTED = 4, 48, 12
"""They bound the code. A division takes long to compile, and longer within others."""
_TOO_OFTEN = "the points can part ways too often"

_GAIN, _STEPS = "gain", "steps"
"""What a loop has saved so far, and a strip's steps."""
ROWS = "rows"
"""The kind of a pair of a matrix and indices, so that no column is read before it is needed."""


class _Forms(WideForms):
    def stack(self, leaf: Type) -> Type:
        return (
            Tuple([stack_type(leaf), stack_type(INT)], ROWS)
            if isinstance(leaf, Array)
            else stack_type(leaf)
        )


@dataclass
class _Arm(Side):
    origin: tuple[Side, Node, Apply] | None = None
    """The side that this one split from, which of its lanes it took, and the block that it is."""
    nesting: int = 0


class PointWidener(Widener):
    def __init__(self, points: Points, is_exact: bool) -> None:
        self._divisions = 0
        super().__init__(points, _Forms(points), is_exact, (_GAIN, _STEPS))

    def open(self, w: Builder) -> Node:
        """The state of one run of a loop."""
        return self.new_state(w, {_GAIN: _CREDIT})

    def call(
        self, w: Builder, state: Node, args: list[Node], count: Node
    ) -> tuple[list[Node], Node]:
        """A vector for each number of the result, and whether they hold the results."""
        self.w, root = w, self.variation.root
        pairs = zip(args, root.parameters, strict=True)
        args = [converted(self._axis(Side(count)), arg, self._type(to)) for arg, to in pairs]
        idioms.assign(w, state, constant(0), _STEPS)
        gain = idioms.advance(w, state, w.apply(op.MULTIPLY, count, -_COST_OF_COLLECTING), _GAIN)
        has_lost = w.apply(op.LESS, gain, _NEEDED_TO_START)
        idioms.assign(
            w, state, w.emit(op.OR, has_lost, w.apply(op.LESS, count, _BREAK_EVEN)), GIVEN_UP
        )
        results = w.call(self.copies[root], *args, count, constant(0), state)
        vectors, are_all = self._vectors(results, root.result_type)
        return vectors, w.emit(op.AND, are_all, w.emit(op.INVERT, idioms.get(w, state, GIVEN_UP)))

    def _member(self, type_: Type, original: Type) -> Type:
        number = number_in(original)
        assert number
        found = (member for member in type_.members if original_key(member) == number.key)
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
        self._count_step(side)
        super()._start(side)

    def _kept(self, side: Side, value: Node) -> Node:
        if isinstance(side, _Arm) and side.origin and value.graph and value not in side.values:
            parent, lanes, block = side.origin
            assert block.graph
            ahead = Builder(block.graph, block, block.position)
            side.values[value] = _taken(ahead, self._kept(parent, value), value.type, lanes)
        return super()._kept(side, value)

    def _step(self, node: Apply, side: Side) -> Apply | None:
        self._room -= 1
        if self._room < 0:
            raise Unfit(_TOO_OFTEN, node)
        if node not in self.variation.doomed:
            if self.variation.divides(node):
                self._finish(side, self._divide(node, side))
                return None
            if node.op is REPEAT:
                self._count_step(side)
        return super()._step(node, side)

    def _after_call(self, call: Apply) -> None:
        """Floats that were given up read as zeros, which will do until the next step ends it."""
        if not (
            isinstance(call.type, Scalar) and call.type.is_float and self.variation.varies(call)
        ):
            super()._after_call(call)

    def _compute(self, node: Apply, side: Side) -> Sequence[Node]:
        if not (node.op in (array.EXTENT, array.LOAD) and self.variation.varies(node.args[0])):
            return super()._compute(node, side)
        w, (row, *column) = self.w, (self._value(side, arg) for arg in node.args)
        matrix, indices = idioms.items(w, row)
        if node.op is array.EXTENT:
            return [w.emit(node.op, matrix, attr=1)]
        return [_gathered(w, w.emit(array.INDEX, matrix, *column, attr=1), indices)]

    def _divide(self, branch: Apply, side: Side) -> Node:
        w, nesting = self.w, getattr(side, "nesting", 0)
        self._divisions += 1
        if self._divisions > _MOST_DIVISIONS or nesting == _MOST_NESTED:
            raise Unfit(_TOO_OFTEN, branch)
        idioms.advance(w, self._state, w.apply(op.MULTIPLY, side.count, -_COST_OF_DIVIDING), _GAIN)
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

    def _count_step(self, side: Side) -> None:
        w, state = self.w, self._state
        idioms.advance(w, state, w.apply(op.SUBTRACT, side.count, _BREAK_EVEN), _GAIN)
        tests = (
            w.apply(op.GREATER, idioms.advance(w, state, 1, _STEPS), _MOST_STEPS),
            w.apply(op.GREATER, self._depth, _MOST_DEPTH),
            w.apply(op.LESS, idioms.get(w, state, _GAIN), 0),
            idioms.get(w, state, GIVEN_UP),
        )
        self._give_up_if(idioms.combine(w, op.OR, False, tests))


def _gathered(w: Builder, vector: Node, lanes: Node) -> Node:
    table = w.emit(array.EXPAND, vector, attr=1)
    rows = w.emit(array.GATHER, table, lanes, constant(1), attr=array.Rows(0))
    return w.emit(array.INDEX, rows, constant(0), attr=1)


def _taken(w: Builder, wide: Node, original: Type, lanes: Node) -> Node:
    """The value in some of the lanes."""
    type_ = wide.type
    if same_representation(type_, original):
        return wide
    if isinstance(type_, Union):

        def in_member(member: Node) -> Node:
            found = _taken(w, member, original.member(original_key(member.type)) or original, lanes)
            return w.emit(RETAG, found, type=type_)

        return by_member(w, wide, type_.members, in_member, type_)
    if not isinstance(type_, Tuple):
        return _gathered(w, wide, lanes)
    # Rows share their matrix, and a member of a union is wrapped.
    originals = original.items if isinstance(original, Tuple) else [original]
    originals = [type_.items[0], INT] if type_.kind == ROWS else originals
    pairs = zip(idioms.items(w, wide), originals, strict=True)
    return w.emit(MAKE_TUPLE, *(_taken(w, *pair, lanes) for pair in pairs), attr=type_.kind)


def _partition(w: Builder, tests: Node, count: Node) -> tuple[Node, Node]:
    """The lanes whose test holds and then the others, and how many the first are."""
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
