"""Writing the copies. All items take the same way through one, so its control flow stays as it is.

Where that fails, or one item would raise, they *give up*: every copy returns at once, and the
caller runs the code as it was written. Nothing that it can see has changed by then.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import field
from functools import partial

import numpy as np

from letrec.analysis.moves import Holder, moves, receivers
from letrec.dataclass import dataclass
from letrec.ir.builder import Builder, constant, null
from letrec.ir.control import BRIEF, CALL, EXIT, IF, REPEAT, RETURN, UNREACHABLE, callee
from letrec.ir.nodes import NULL, Apply, Constant, Graph, Node
from letrec.ir.types import BOOL, INT, NEVER, NONE, Array, Heap, List, Record, Scalar, Static, Type
from letrec.primitives import array as a
from letrec.primitives import idioms
from letrec.primitives import scalar as op
from letrec.primitives.aggregate import HAS_TAG, MAKE_TUPLE, RETAG, TUPLE_GET
from letrec.primitives.derivative import PUSH, TAKE, Channel
from letrec.primitives.failure import CHECK
from letrec.primitives.heap import APPEND, NEW_LIST, NEW_RECORD
from letrec.primitives.kernel import KERNEL, UPDATE, Reduce, emit_kernel
from letrec.primitives.mapping import OWN_ROW, OwnRows
from letrec.primitives.sharing import TURN
from letrec.vectorize.axis import QUESTIONS, add_axis
from letrec.vectorize.axis.stacks import Axis, is_stack, made_by, rank_of, set_item
from letrec.vectorize.items.forms import WideForms
from letrec.vectorize.items.singly import Singly
from letrec.vectorize.items.variation import OVERLAP_TESTS, Variation

GIVEN_UP = "given up"


@dataclass
class Side:
    """Some items, and what they know. `labels` has the copies of those that they have entered."""

    count: Node
    values: dict[Node, Node] = field(default_factory=dict)
    labels: dict[Apply, Apply] = field(default_factory=dict)


class Widener:
    """A copy takes the count of items, its depth and a `state`, which has the `counts` too."""

    def __init__(self, variation: Variation, is_exact: bool, counts: Sequence[str]) -> None:
        self.variation, self.forms, self._is_exact = variation, WideForms(variation), is_exact
        self.state = Record("items", {GIVEN_UP: BOOL, **dict.fromkeys(counts, INT)})
        self._left: set[Apply] = set()
        self._tapes: dict[Node, Node] = {}
        self._channels = defaultdict[Channel, Channel](Channel)
        self.copies = {function: self._declare(function) for function in variation.functions}
        for function in variation.functions:
            self._write(function)

    def new_state(self, w: Builder, counts: Mapping[str, int] = {}) -> Node:
        fields = self.state.fields.items()
        first = (constant(counts.get(name, 0), type_) for name, type_ in fields)
        return w.emit(NEW_RECORD, *first, type=self.state)

    def _type(self, holder: Holder) -> Type:
        if isinstance(holder, Node) and self.variation.is_linear(holder):
            return holder.type
        return NONE if (type_ := self.forms.of(holder)) is NEVER else type_

    def _declare(self, function: Graph) -> Graph:
        copy = Graph(f"{function.name}.items", function.position)
        copy.result_type = self._type(function)
        for parameter in function.parameters:
            copy.add_parameter(self._type(parameter), parameter.name)
        for type_, name in ((INT, "count"), (INT, "depth"), (self.state, "state")):
            copy.add_parameter(type_, name)
        return copy

    def _write(self, function: Graph) -> None:
        self._function, self.w = function, Builder(self.copies[function])
        *given, count, self._depth, self._state = self.w.graph.parameters
        self._start(Side(count, dict(zip(function.parameters, given, strict=True))))

    def _start(self, side: Side) -> None:
        self._run(self._function.body.first, side)

    def _axis(self, side: Side) -> Axis:
        return Axis(self.w, side.count, self._is_exact, self.variation.varies)

    def _singly(self, side: Side) -> Singly:
        value = partial(self._kept, side)
        return Singly(self.variation, self._axis(side), value, self._tapes, self._give_up)

    def _kept(self, side: Side, value: Node) -> Node:
        """Of an integer that rises from item to item, this is the first."""
        if not isinstance(value, Constant):
            return side.values[value]
        is_absent = value.value is NULL and isinstance(value.type, Array | Heap)
        return null(self._type(value)) if is_absent else value

    def _value(self, side: Side, value: Node) -> Node:
        if value in self.variation.deferred:  # only its extents and its layout are asked for
            return self._singly(side).of_item(value, constant(0))
        if not self.variation.is_linear(value):
            return self._kept(side, value)
        numbers = self._axis(side).room_for(value)
        with idioms.each(self.w, side.count, BRIEF) as index:
            set_item(self.w, numbers, index, self._singly(side).of_item(value, index))
        return numbers

    def _passed(self, side: Side, values: Sequence[Node], to: Sequence[Holder]) -> list[Node]:
        pairs = zip(values, to, strict=True)
        return [
            self.forms.widened(self._axis(side), self._value(side, x), self._type(y))
            for x, y in pairs
        ]

    def _run(self, node: Apply | None, side: Side) -> None:
        """Writes the nodes from this one on, until control has left the graph being written."""
        while not self.w.graph.terminator:
            assert node
            self.w.position = node.position
            node = self._step(node, side)

    def _step(self, node: Apply, side: Side) -> Apply | None:
        """Gives the node to go on with."""
        w, kind, variation = self.w, node.op, self.variation
        if node in variation.doomed:
            self._give_up()
        elif node in variation.singly:
            side.values.update(self._singly(side).run(node))
            side.values.update(
                (x, null(x.type)) for x in node.results if isinstance(x.type, Static)
            )
        elif kind is CHECK:
            self._require(side, node.args[0], True)
        elif kind is RETURN:
            self._finish(side, *self._passed(side, node.args, [self._function]))
        elif kind is EXIT or kind is REPEAT:
            return self._jump(node, side)
        elif kind is IF and variation.varies(node.args[0]):
            goes_on = node.regions[1].body.first in variation.doomed
            self._require(side, node.args[0], goes_on)
            return node.regions[not goes_on].body.first
        elif node.regions and kind not in (KERNEL, UPDATE):
            self._label(node, side)
        elif kind is CALL and (target := callee(node)):
            args = self._passed(side, node.args[1:], target.parameters)
            deeper = w.apply(op.ADD, self._depth, 1)
            side.values[node] = w.call(self.copies[target], *args, side.count, deeper, self._state)
            self._after_call(node)
        elif kind is not TURN and node not in variation.deferred:
            values = self._compute(node, side)
            side.values[node] = null(NONE)
            side.values.update(zip(made_by(node), values, strict=False))
        return node.next

    def _after_call(self, call: Apply) -> None:
        self._give_up_if(idioms.get(self.w, self._state, GIVEN_UP))

    def _compute(self, node: Apply, side: Side) -> Sequence[Node]:
        """Gives its results, or else its value."""
        w, kind, variation, axis = self.w, node.op, self.variation, self._axis(side)
        if variation.is_linear(node):
            args = [self._kept(side, arg) for arg in node.args]
            return args if kind is OWN_ROW else [w.emit(kind, *args)]
        if node in variation.own_tapes:
            self._tapes[node] = tapes = w.emit(NEW_LIST, type=List(node.type))
            with idioms.each(w, side.count):
                w.emit(APPEND, tapes, w.emit(kind))
        if kind is PUSH or kind is TAKE or moves(node, self._function) is not None:
            return self._move(node, side)
        if kind in (a.INDEX, a.LOAD, a.STORE) and (found := self._along_rows(node, side)):
            return found
        args = [self._value(side, arg) for arg in node.args]
        if kind is HAS_TAG:
            asked = {
                self.forms.original_key(m) for m in node.args[0].type.members if m.key in node.attr
            }
            keys = tuple(m.key for m in args[0].type.members if self.forms.original_key(m) in asked)
            return [w.emit(kind, *args, attr=keys)]
        if kind in OVERLAP_TESTS:
            return [self._test_overlap(node, side)]
        has_stacks = any(map(is_stack, args, node.args))
        is_wanted = kind not in QUESTIONS and any(map(variation.varies, (node, *node.results)))
        if has_stacks or is_wanted or node.regions:
            return add_axis(axis, node, args)
        copy = w.emit(kind, *args, attr=node.attr, type=node.type)
        return [copy.add_result(result.type) for result in node.results] or [copy]

    def _test_overlap(self, node: Apply, side: Side) -> Node:
        """Stacks that are apart show that each item's arrays are. Otherwise most tests may err."""
        w, operands = self.w, []
        for arg in node.args:
            while arg in self.variation.deferred:
                arg = arg.args[0]  # type: ignore[attr-defined]
            operands.append(self._value(side, arg))
        if not any(map(self.variation.varies, node.args)):
            return w.emit(node.op, *operands, attr=node.attr)
        if node.op is a.CLASHES and self.variation.deferred.isdisjoint(node.args):
            return w.emit(a.CLASHES, *operands)
        if node.op is a.CLASHES or node.attr is a.UNLESS_SAME:
            is_whole = self.variation.deferred.isdisjoint(node.args)
            return w.emit(a.OVERLAPS, *operands, attr=node.attr if is_whole else None)
        self._give_up_if(w.emit(a.OVERLAPS, *operands))
        return constant(False)

    def _along_rows(self, node: Apply, side: Side) -> Sequence[Node] | None:
        """Where each item takes the next place along an axis of an array, a slice is the stack."""
        w, variation, indices = self.w, self.variation, a.indices_of(node)
        moving = list(filter(variation.varies, indices))
        if len(moving) != 1 or not variation.is_linear(moving[0]):
            return None
        at = indices.index(moving[0]) + (node.attr if node.op is a.INDEX else 0)
        if variation.varies(node.args[0]):
            return None
        array, first = self._value(side, node.args[0]), self._kept(side, moving[0])
        along = OwnRows(at) if moving[0].is_call(OWN_ROW) else at
        view = w.emit(a.SLICE, array, first, side.count, constant(1), attr=along)
        if at:
            others = (axis for axis in range(rank_of(view)) if axis != at)
            view = w.emit(a.TRANSPOSE, view, attr=(at, *others))
        if node.op is a.INDEX:
            return [view]
        # What is left is an access to each item's own array, which has one axis less.
        assert isinstance(array.type, Array)
        rest = [*(x for x in indices if x is not moving[0]), *node.args[1 + len(indices) :]]
        item = Node(Array(array.type.dtype, array.type.rank - 1))
        access = Apply(node.op, [item, *rest], type=node.type)
        args = [view, *(self._value(side, arg) for arg in rest)]
        return add_axis(self._axis(side), access, args) or [null(NONE)]

    def _move(self, node: Apply, side: Side) -> Sequence[Node]:
        w, kind, axis = self.w, node.op, self._axis(side)
        args = [self._value(side, arg) for arg in node.args]
        if kind is RETAG:
            source = node.args[0]
            args[0] = self.forms.widened(axis, args[0], self.forms.of(source))
            return [self.forms.retagged(axis, args[0], source, node)]
        if kind is TAKE:
            pop = w.emit(TAKE, *args, attr=self._channels[node.attr])
            return [pop.add_result(self._type(result)) for result in node.results]
        if kind is PUSH:
            pairs = zip(args[1:], self.variation.popped(node), strict=True)
            kept = [self.forms.widened(axis, value, self._type(to)) for value, to in pairs]
            return [w.emit(PUSH, args[0], *kept, attr=self._channels[node.attr])]
        if kind is MAKE_TUPLE or kind is TUPLE_GET:
            return [self.forms.widened(axis, w.emit(kind, *args, attr=node.attr), self._type(node))]
        passed = moves(node, self._function) or []
        if not passed or passed[0].receiver is node:
            made = w.emit(kind, *args, attr=node.attr, type=None if passed else self._type(node))
            return [self.forms.widened(axis, made, self._type(node))]
        stored = zip(args[-len(passed) :], passed, strict=True)
        args[-len(passed) :] = [
            self.forms.widened(axis, x, self._type(to.receiver)) for x, to in stored
        ]
        return [w.emit(kind, *args, attr=node.attr, type=self._type(node))]

    def _label(self, node: Apply, side: Side) -> None:
        w = self.w
        to: Sequence[Holder] = node.args if node.op is IF else receivers(node)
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

    def _jump(self, node: Apply, side: Side) -> Apply | None:
        args = self._passed(side, node.args, receivers(node))
        if node.attr not in side.labels:
            side.values.update(zip(node.attr.results, args, strict=True))
            following: Apply = node.attr.next
            return following
        if node.op is EXIT:
            self._left.add(side.labels[node.attr])
        self.w.emit(node.op, *args, attr=side.labels[node.attr], type=NONE)
        return None

    def _finish(self, side: Side, result: Node) -> None:
        self.w.ret(result)

    def _require(self, side: Side, test: Node, truth: bool) -> None:
        w, found = self.w, self._value(side, test)

        def fails(holds: Node) -> Node:
            return w.emit(op.INVERT, holds) if truth else holds

        if is_stack(found, test):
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

    def _give_up(self) -> None:
        idioms.assign(self.w, self._state, constant(True), GIVEN_UP)
        self.w.ret(null(self._type(self._function)))

    def _give_up_if(self, test: Node) -> None:
        with self.w.when(test):
            self._give_up()
