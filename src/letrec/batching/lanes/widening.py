"""Copies of functions in which each value that varies is an array, with a first axis of lanes.

Where the lanes disagree at a branch, each side takes its own and runs to the end of the function.
So a lane does just the work of its own call, and control flow within a side is uniform again.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from letrec.analysis.moves import Holder, receivers, type_of
from letrec.batching.lanes.values import (
    assembled,
    blank,
    columns,
    element,
    float_in,
    floats_of,
    retagged,
    spread,
    taken,
    wide_type,
)
from letrec.batching.lanes.variation import Unfit, Variation
from letrec.batching.rows import on_rows
from letrec.ir.builder import Builder, constant, null
from letrec.ir.control import CALL, EXIT, IF, REPEAT, RETURN, UNREACHABLE, callee
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.types import INT, NEVER, NONE, Array, Record, Scalar, Type
from letrec.primitives import array, idioms
from letrec.primitives import scalar as op
from letrec.primitives.aggregate import HAS_TAG, MAKE_TUPLE, RETAG, TUPLE_GET
from letrec.primitives.failure import CHECK
from letrec.primitives.heap import NEW_RECORD
from letrec.primitives.kernel import Reduce, emit_kernel
from letrec.primitives.sharing import TURN

# The cost model. Its unit is what one lane saves in a step, which is a call or a trip of a loop.
_BREAK_EVEN = 16
"""The cost of a step, however few its lanes."""
_COST_OF_COLLECTING, _COST_OF_DIVIDING = 2, 3
"""For each lane."""
_CREDIT, _NEEDED_TO_START, _GIVEN_UP = 2048, 1536, -(1 << 62)
"""A strip may draw on the credit, but the next one starts only if most has been paid back."""

_MOST_STEPS, _MOST_DEPTH = 1 << 18, 1 << 10
"""They bound the work for trips that the loop may never reach."""
_MOST_GROWTH, _MOST_DIVISIONS, _MOST_NESTED = 4, 48, 12
"""They bound the code. A division takes long to compile, and longer within others."""
_TOO_OFTEN = "the points can part ways too often"

_GAIN, _STEPS = "gain", "steps"
"""What a loop has saved so far, which is negative once it has given up, and a strip's steps."""


@dataclass
class _Side:
    """Some lanes, and what they know. `labels` has the copies of those that they have entered."""

    count: Node
    values: dict[Node, Node] = field(default_factory=dict)
    labels: dict[Apply, Apply] = field(default_factory=dict)
    origin: tuple[_Side, Node, Apply] | None = None
    """The side that this one split from, which of its lanes it took, and the block that it is."""

    @property
    def nesting(self) -> int:
        return self.origin[0].nesting + 1 if self.origin else 0


class Widener:
    def __init__(self, variation: Variation, exact: bool) -> None:
        self._exact = exact
        self._variation, self._varying = variation, variation.varying
        self._state = Record("lanes", {_GAIN: INT, _STEPS: INT})
        self._copies = {function: self._declare(function) for function in variation.functions}
        self._left: set[Apply] = set()
        self._divisions = 0
        for function in variation.functions:
            self._write(function)

    def open(self, w: Builder) -> Node:
        """The state of one run of a loop."""
        return w.emit(NEW_RECORD, constant(_CREDIT), constant(0), type=self._state)

    def call(self, w: Builder, state: Node, args: list[Node], count: Node) -> tuple[Node, Node]:
        """The results for so many lanes of arguments, and whether there are any."""
        root = self._variation.root
        pairs = zip(args, root.parameters, strict=True)
        args = [
            spread(w, arg, count) if p in self._varying and arg.type is not self._type(p) else arg
            for arg, p in pairs
        ]
        idioms.assign(w, state, constant(0), _STEPS)
        gain = idioms.advance(w, state, w.apply(op.MULTIPLY, count, -_COST_OF_COLLECTING), _GAIN)
        has_lost = w.apply(op.LESS, gain, _NEEDED_TO_START)
        with w.when(w.emit(op.OR, has_lost, w.apply(op.LESS, count, _BREAK_EVEN))):
            idioms.assign(w, state, constant(_GIVEN_UP), _GAIN)
        results = w.call(self._copies[root], *args, count, constant(0), state)
        floats, are_all = floats_of(w, results)
        return floats, w.emit(
            op.AND, are_all, w.apply(op.GREATER_EQUAL, idioms.get(w, state, _GAIN), 0)
        )

    def _type(self, holder: Holder) -> Type:
        type_ = type_of(holder)
        return wide_type(type_) if holder in self._varying else NONE if type_ is NEVER else type_

    def _declare(self, function: Graph) -> Graph:
        copy = Graph(f"{function.name}.lanes", function.position)
        copy.result_type = self._type(function)
        for parameter in function.parameters:
            copy.add_parameter(self._type(parameter), parameter.name)
        for type_, name in ((INT, "lanes"), (INT, "depth"), (self._state, "state")):
            copy.add_parameter(type_, name)
        return copy

    def _write(self, function: Graph) -> None:
        self._function, self.w = function, Builder(self._copies[function])
        self._room = _MOST_GROWTH * sum(1 for _ in function.walk())
        *given, count, self._depth, self._record = self.w.graph.parameters
        side = _Side(count, dict(zip(function.parameters, given, strict=True)))
        self._count_step(side)
        self._run(function.body.first, side)

    def _value(self, side: _Side, value: Node) -> Node:
        if value.graph is None:
            return value
        if value not in side.values:
            assert side.origin
            parent, lanes, block = side.origin
            found = self._value(parent, value)
            if value in self._varying:
                assert block.graph
                found = taken(Builder(block.graph, block, block.position), found, lanes)
            side.values[value] = found
        return side.values[value]

    def _passed(self, side: _Side, values: list[Node], to: list[Holder]) -> list[Node]:
        found = [self._value(side, value) for value in values]
        for index, receiver in enumerate(to):
            if receiver in self._varying and values[index] not in self._varying:
                found[index] = spread(self.w, found[index], side.count)
        return found

    def _run(self, node: Apply | None, side: _Side) -> None:
        """Writes the nodes from this one on, until control has left the graph being written."""
        while not self.w.graph.terminator:
            assert node
            self._room -= 1
            if self._room < 0:
                raise Unfit(_TOO_OFTEN, node)
            self.w.position = node.position
            node = self._step(node, side)

    def _step(self, node: Apply, side: _Side) -> Apply | None:
        """Gives the node to go on with."""
        w, kind = self.w, node.op
        if node in self._variation.doomed:
            self._give_up()
        elif kind is CHECK:
            self._require(side, node.args[0], True)
        elif kind is RETURN:
            self._finish(side, *self._passed(side, node.args, [self._function]))
        elif kind is EXIT or kind is REPEAT:
            return self._jump(node, side)
        elif self._variation.divides(node):
            self._finish(side, self._divide(node, side))
        elif kind is IF and node.args[0] in self._varying:
            goes_on = node.regions[1].body.first in self._variation.doomed
            self._require(side, node.args[0], goes_on)
            return node.regions[not goes_on].body.first
        elif node.regions:
            self._label(node, side)
        elif kind is CALL and (target := callee(node)):
            args = self._passed(side, node.args[1:], [*target.parameters])
            deeper = w.apply(op.ADD, self._depth, 1)
            side.values[node] = w.call(
                self._copies[target], *args, side.count, deeper, self._record
            )
            # Floats that were given up read as zeros, which will do until the next step ends it.
            if not (node in self._varying and isinstance(node.type, Scalar) and node.type.is_float):
                self._give_up_if(self._is_losing())
        elif kind is not TURN:
            side.values[node] = self._compute(node, side)
        return node.next

    def _compute(self, node: Apply, side: _Side) -> Node:
        w, args = self.w, [self._value(side, arg) for arg in node.args]
        if self._varying.isdisjoint(node.args):
            return w.emit(node.op, *args, attr=node.attr, type=node.type)
        if node.op is MAKE_TUPLE:
            pairs = zip(node.args, args, strict=True)
            items = [x if arg in self._varying else spread(w, x, side.count) for arg, x in pairs]
            return assembled(w, node.type, items)
        if node.op is TUPLE_GET:
            return w.emit(TUPLE_GET, args[0], attr=node.attr)
        if node.op is HAS_TAG:
            return w.emit(HAS_TAG, idioms.items(w, args[0])[0], attr=node.attr)
        if node.op is RETAG:
            return retagged(w, args[0], node.args[0].type, node.type)
        if node.op is array.EXTENT:
            return w.emit(node.op, idioms.items(w, args[0])[0], attr=1)
        if node.op is array.LOAD:
            return element(w, *args)
        return on_rows(w, node, args, side.count, self._exact)

    def _label(self, node: Apply, side: _Side) -> None:
        w, is_branch = self.w, node.op is IF
        to: list[Holder] = [*node.args] if is_branch else [*receivers(node)]
        copy = side.labels[node] = w.emit(node.op, *self._passed(side, node.args, to), type=NONE)
        for region in node.regions:
            with w.inside(copy.add_region()):
                for variable in region.parameters:
                    side.values[variable] = w.graph.add_parameter(self._type(variable))
                self._run(region.body.first, side)
        del side.labels[node]
        if copy not in self._left:
            w.emit(UNREACHABLE)
            return
        for result in node.results:
            side.values[result] = copy.add_result(self._type(result), result.name)

    def _jump(self, node: Apply, side: _Side) -> Apply | None:
        args = self._passed(side, node.args, [*receivers(node)])
        if node.attr not in side.labels:
            side.values.update(zip(node.attr.results, args, strict=True))
            following: Apply = node.attr.next
            return following
        if node.op is REPEAT:
            self._count_step(side)
        else:
            self._left.add(side.labels[node.attr])
        self.w.emit(node.op, *args, attr=side.labels[node.attr], type=NONE)
        return None

    def _divide(self, branch: Apply, side: _Side) -> Node:
        w = self.w
        self._divisions += 1
        if self._divisions > _MOST_DIVISIONS or side.nesting == _MOST_NESTED:
            raise Unfit(_TOO_OFTEN, branch)
        idioms.advance(w, self._record, w.apply(op.MULTIPLY, side.count, -_COST_OF_DIVIDING), _GAIN)
        order, split = _partition(w, self._value(side, branch.args[0]), side.count)
        type_ = self._function.result_type
        number = float_in(type_) or type_
        merged = blank(w, number, side.count)
        spans = (constant(0), split), (split, w.emit(op.SUBTRACT, side.count, split))
        for arm, (start, count) in zip(branch.regions, spans, strict=True):
            with w.when(w.apply(op.GREATER, count, 0)):
                lanes = w.emit(array.SLICE, order, start, count, constant(1), attr=0)
                with w.block() as block:
                    result = block.add_result(wide_type(type_))
                    self._run(arm.body.first, _Side(count, origin=(side, lanes, block)))
                floats, are_all = floats_of(w, result)
                self._give_up_if(w.emit(op.INVERT, are_all))
                for pair in zip(columns(w, merged), columns(w, floats), strict=True):
                    table, rows = (w.emit(array.EXPAND, each, attr=1) for each in pair)
                    w.emit(array.SCATTER, table, lanes, rows, attr=array.Rows.FIRST)
        return merged if number is type_ else retagged(w, merged, number, type_)

    def _finish(self, side: _Side, result: Node) -> None:
        if side.origin:
            self.w.exit(side.origin[2], [result])
        else:
            self.w.ret(result)

    def _require(self, side: _Side, test: Node, truth: bool) -> None:
        w, found = self.w, self._value(side, test)

        def fails(holds: Node) -> Node:
            return w.emit(op.INVERT, holds) if truth else holds

        if test in self._varying:
            (failures,) = emit_kernel(
                w,
                [side.count],
                [found],
                [Reduce(op.ADD)],
                lambda holds: [w.emit(op.CAST, fails(holds), type=Scalar(np.int64))],
            )
            self._give_up_if(w.apply(op.GREATER, failures, 0))
        else:
            self._give_up_if(fails(found))

    def _count_step(self, side: _Side) -> None:
        w, record = self.w, self._record
        idioms.advance(w, record, w.apply(op.SUBTRACT, side.count, _BREAK_EVEN), _GAIN)
        is_long = w.apply(op.GREATER, idioms.advance(w, record, 1, _STEPS), _MOST_STEPS)
        is_deep = w.apply(op.GREATER, self._depth, _MOST_DEPTH)
        self._give_up_if(idioms.combine(w, op.OR, False, [is_long, is_deep, self._is_losing()]))

    def _is_losing(self) -> Node:
        return self.w.apply(op.LESS, idioms.get(self.w, self._record, _GAIN), 0)

    def _give_up(self) -> None:
        idioms.assign(self.w, self._record, constant(_GIVEN_UP), _GAIN)
        self.w.ret(null(self._type(self._function)))

    def _give_up_if(self, test: Node) -> None:
        with self.w.when(test):
            self._give_up()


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
