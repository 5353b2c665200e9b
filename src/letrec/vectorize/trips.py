"""The parallel part of a trip, copied in a form that is easy to widen.

Calls are inlined, tuples and unions are taken apart, and an element of a row is found in its
matrix. What no trip changes moves to a *prelude*. A way out of the loop becomes `unreachable`,
which here means that the strip is given up, as it is when a check fails.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from letrec.analysis.dependence import Forms
from letrec.analysis.effects import is_read, place_read
from letrec.analysis.repetition import doomed
from letrec.dataclass import dataclass
from letrec.ir.builder import Builder, constant, null
from letrec.ir.components import reachable
from letrec.ir.control import BLOCK, CALL, EXIT, IF, LOOP, REPEAT, RETURN, UNREACHABLE, callee
from letrec.ir.nodes import Apply, Constant, Graph, Node, Parameter
from letrec.ir.primitive import Effect, Primitive
from letrec.ir.types import (
    BOOL,
    INT,
    NONE,
    Array,
    Scalar,
    Tuple,
    Type,
    Union,
    same_representation,
)
from letrec.primitives import array, heap
from letrec.primitives import scalar as op
from letrec.primitives.aggregate import HAS_TAG, IS_NULL, MAKE_TUPLE, RETAG, TUPLE_GET
from letrec.primitives.failure import CHECK
from letrec.transforms.rewriter import identity
from letrec.vectorize.layouts import unless_negative
from letrec.vectorize.leaves import Leaves, leaf_types, members, split, take_apart
from letrec.vectorize.phases import Obstacle, Phases
from letrec.vectorize.recurrences import RunningBest
from letrec.vectorize.recursions import RECUR, RECURSION, only_self_call

_MOST_NODES = 4000
_ON_HEAP = heap.GET_FIELD, heap.GET_ITEM, heap.LENGTH
_TOTAL = array.EXTENT, array.PART, array.TRANSPOSE, array.EXPAND, array.WRITABLE, IS_NULL

HAND_OVER = Primitive("hand_over", lambda node: NONE, effect=Effect.WRITE)
"""`hand_over[value, place](number)` keeps a leaf of a value for the serial phase."""


@dataclass
class _AlongAxis:
    """Where a view starts along an axis of its base, and its step and extent if it still has it."""

    start: Node
    step: Node | None
    extent: Node


class Trip:
    """`block` holds the copy, whose free values are the `prelude`'s and the loop's counters."""

    def __init__(self, phases: Phases, records: Sequence[RunningBest]) -> None:
        self.phases, self.body = phases, phases.body
        self.prelude = Graph()
        """It may run even if no trip would. Where that is unsafe, one of its checks fails."""
        self.block = Apply(BLOCK, type=NONE)
        self.origins: dict[Apply, Apply] = {}
        """For each node, that of the loop's body which it is part of."""
        self.forms = Forms()
        self.counters: dict[Node, int] = dict(self.body.steps)
        self.lane = Parameter(Graph(), INT)
        """The number of the trip's lane, which counts like the others."""
        self.counters[self.lane] = 1
        self.indices: set[Node] = set(self.counters)
        """The integers that depend on the counters alone. They open the block."""
        self._inside = set(self.indices)
        self._values: dict[Node, Leaves] = {}
        self._labels: dict[Apply, Apply] = {self.body.loop: self.block}
        self._views: dict[Node, tuple[Node, list[_AlongAxis]]] = {}
        self._known: dict[Any, Apply] = {}
        self._recursions: dict[Graph, tuple[Apply, list[int]]] = {}
        self._calls: list[tuple[Graph, Apply]] = []
        self._doomed = self.body.doomed.union(*(record.changes for record in records))
        self._choices = {node: at for record in records for node, at in record.choices.items()}
        self._origin = self.body.loop
        self._builder = Builder(self.block.add_region(), position=self.body.loop.position)
        self._start = self._builder.emit(BLOCK, type=NONE)
        with self._builder.inside(self._start.add_region()):
            for variable in self.body.carried if records else ():
                self._inside.add(variable)
                self._values[variable] = self._parts(variable)
            self._copy(self.body.graph)
        self._builder.exit(self.block)
        (self.limit,) = self.leaves(self.body.counted.limit)
        self._remove_unused()

    def is_fixed(self, value: Node) -> bool:
        """Whether a value of the copy is the same in all trips, and known ahead of them."""
        return value not in self._inside

    def conflict(self, accesses: Iterable[Apply]) -> Obstacle:
        return Obstacle(
            "a trip may write what another uses", *map(self.origins.__getitem__, accesses)
        )

    def adopt(self, loop: Apply) -> None:
        """Takes in what has been added to one of its loops."""
        for node in loop.regions[0].walk():
            self.origins[node] = self.origins[loop]
            self._inside.update([node], node.results)

    def take_in(self, values: Iterable[Node], beside: Apply | None = None) -> None:
        """Notes new variables, or nodes that are part of the same as another."""
        for value in values:
            self._inside.add(value)
            if beside and isinstance(value, Apply):
                self.origins[value] = self.origins[beside]

    def leaves(self, value: Node) -> Leaves:
        if value not in self._values:
            if value in self.body.own and value not in self.counters:
                raise Obstacle("the loop's bound depends on the trip before")
            self._values[value] = take_apart(Builder(self.prelude), value)
        return self._values[value]

    def fixed_array(self, value: Node) -> Node | None:
        """An array of the loop's, or one that it is a view of, as the prelude knows it."""
        while value in self.body.own and isinstance(value, Apply) and value.op in array.VIEWS:
            value = value.args[0]
        (found,) = self._values.get(value, [value])
        return found if self.is_fixed(found) and found not in self.body.own else None

    def _copy(self, graph: Graph) -> None:
        for node in self.body.nodes_of(graph):
            if node in self.phases.serial:
                if node.op.terminates:
                    assert graph.owner
                    self._jump(EXIT, graph.owner, [])
                continue
            if not self._calls and not self._is_in_inner_loop():
                self._origin = node
            self._builder.position = node.position or self._builder.position
            if node in self._doomed:
                self._place(UNREACHABLE)
                return
            self._copy_node(node)
            for value in (node, *node.results):
                if value in self.phases.handed:
                    for place, number in enumerate(self.leaves(value)):
                        self._place(HAND_OVER, number, attr=(value, place))

    def _is_in_inner_loop(self) -> bool:
        owner = self._builder.graph.owner
        while owner and owner.op is not LOOP:
            owner = owner.graph.owner if owner.graph else None
        return owner is not None

    def _copy_node(self, node: Apply) -> None:
        kind = node.op
        if len(self.origins) > _MOST_NODES:
            raise Obstacle("it is too long")
        if kind is RETURN:
            self._jump(EXIT, self._calls[-1][1], self.leaves(node.args[0]))
        elif kind is EXIT or kind is REPEAT:
            targets = node.attr.results if kind is EXIT else node.attr.regions[0].parameters
            pairs = zip(node.args, targets, strict=True)
            passed = [x for x, to in pairs if to not in self.phases.serial]
            if node.attr is self.body.loop:
                self._jump(EXIT, node.attr, [])
            else:
                self._jump(kind, node.attr, [leaf for x in passed for leaf in self.leaves(x)])
        elif kind in (IF, BLOCK, LOOP):
            self._label(node)
        elif kind is CALL:
            self._inline(node)
        elif kind is CHECK:
            self._check(*self.leaves(node.args[0]))
        elif kind in (MAKE_TUPLE, TUPLE_GET, RETAG, HAS_TAG):
            self._values[node] = self._regroup(node)
        else:
            self._operate(node)

    def _check(self, test: Node) -> None:
        """One that trips make alike is made once, ahead of them, unless a flag may guard it."""
        owners = reachable(
            filter(None, [self._builder.graph.owner]),
            lambda node: [node.graph.owner] if node.graph and node.graph.owner else [],
        )
        if self.is_fixed(test) and not any(x.op is IF and self.is_fixed(x.args[0]) for x in owners):
            Builder(self.prelude).emit(CHECK, test, type=NONE)
        else:
            self._place(CHECK, test)

    def _jump(self, kind: Primitive, label: Apply, values: Leaves) -> None:
        target = self._start if label is self.body.loop else self._labels[label]
        self._place(kind, *values, attr=target)

    def _open(self, node: Apply, kind: Primitive, args: Leaves, results: Sequence[Node]) -> Apply:
        copy = self._labels[node] = self._place(kind, *args)
        for result in results:
            self._values[result] = [copy.add_result(type_) for type_ in leaf_types(result.type)]
        self._inside.update(copy.results)
        return copy

    def _label(self, node: Apply) -> None:
        args = [leaf for arg in node.args for leaf in self.leaves(arg)]
        results = [result for result in node.results if result not in self.phases.serial]
        copy = self._open(node, node.op, [] if node.op is BLOCK else args, results)
        for region in node.regions:
            with self._builder.inside(inner := copy.add_region()):
                for variable, first in zip(region.parameters, node.args, strict=False):
                    self._values[variable] = (
                        [inner.add_parameter(type_) for type_ in leaf_types(variable.type)]
                        if node.op is LOOP
                        else self.leaves(first)
                    )
                self._inside.update(inner.parameters)
                self._copy(region)

    def _inline(self, call: Apply) -> None:
        function = callee(call)
        if function in self._recursions and function is self._calls[-1][0]:
            return self._recur(call, *self._recursions[function])
        if function is None or any(function is running for running, _ in self._calls):
            raise Obstacle("it calls a recursion", self._origin)
        self._doomed |= doomed(function, lambda jump: False)
        self._values.update(zip(function.parameters, map(self.leaves, call.args[1:]), strict=True))
        if again := only_self_call(function):
            return self._recursion(call, function, again)
        return self._body_of(call, function)

    def _body_of(self, call: Apply, function: Graph) -> None:
        self._calls.append((function, call))
        with self._builder.inside(self._open(call, BLOCK, [], [call]).add_region()):
            self._copy(function)
        self._calls.pop()

    def _recursion(self, call: Apply, function: Graph, again: Apply) -> None:
        """What it passes down unchanged stays a free value."""
        changing = [at for at, x in enumerate(function.parameters, 1) if again.args[at] is not x]
        variables = [function.parameters[at - 1] for at in changing]
        label = self._open(call, RECURSION, [x for v in variables for x in self.leaves(v)], [call])
        self._recursions[function] = label, changing
        with self._builder.inside(body := label.add_region()):
            for variable in variables:
                self._values[variable] = list(map(body.add_parameter, leaf_types(variable.type)))
            self._inside.update(body.parameters)
            self._body_of(call, function)
            self._place(EXIT, *self._values[call], attr=label)
        self._values[call] = [*label.results]
        del self._recursions[function]

    def _recur(self, call: Apply, label: Apply, changing: list[int]) -> None:
        args = [leaf for at in changing for leaf in self.leaves(call.args[at])]
        self._open(call, RECUR, args, [call]).attr = label

    def _regroup(self, node: Apply) -> Leaves:
        if node.op is MAKE_TUPLE:
            return [leaf for arg in node.args for leaf in self.leaves(arg)]
        source, leaves = node.args[0].type, self.leaves(node.args[0])
        if isinstance(source, Tuple) and node.op is TUPLE_GET:
            return list(split(leaves, source.items))[int(node.attr)]
        flagged = members(source, leaves)
        if node.op is HAS_TAG:
            flag: Node = constant(False)
            for key in filter(flagged.__contains__, node.attr):
                flag = self.compute(op.OR, flag, flagged[key][0])
            return [flag]
        found = [
            flagged.get(member.key) or list(map(null, (BOOL, *leaf_types(member))))
            for member in node.type.members
        ]
        is_union = isinstance(node.type, Union)
        return [leaf for member in found for leaf in member[not is_union :]]

    def _operate(self, node: Apply) -> None:
        kind, operands = node.op, list(map(self.leaves, node.args))
        is_plain = kind.effect is Effect.NONE or kind is array.STORE or is_read(node)
        if kind in _ON_HEAP and place_read(kind, node.attr, node.args) in self.body.written:
            raise Obstacle("it reads what a trip writes", self._origin)
        if kind is op.POWER and _is_whole(node.type):
            is_plain = isinstance(node.args[1], Constant) and node.args[1].value >= 0
        if kind is array.STORE and self._recursions:
            raise Obstacle("a recursion writes to an array", self._origin)
        if not is_plain or node.regions or any(len(leaves) != 1 for leaves in operands):
            raise Obstacle("an operation has no form for vectors", self._origin)
        args = [leaf for (leaf,) in operands]
        made: Node
        if kind is array.LOAD or kind is array.STORE:
            count = len(args) - (kind is array.STORE)
            made = self._place(kind, *self._element(*args[:count]), *args[count:], type=node.type)
        elif args and args[0] in self._views and kind in (array.EXTENT, array.WRITABLE):
            base, axes = self._views[args[0]]
            extents = [axis.extent for axis in axes if axis.step]
            made = extents[node.attr] if kind is array.EXTENT else self.compute(kind, base)
        elif node in self._choices:
            made = self._keep(node, args, self._choices[node])
        elif kind is op.REMAINDER and self._is_moving(args[0]) and self._is_period(node.args[1]):
            self._place(CHECK, _is_within(self.compute, *args))
            made = args[0]
        elif unless_negative(node)[1] and self._is_moving(args[2]):  # which is seldom negative
            self._place(CHECK, self.compute(op.INVERT, args[0]))
            made = args[2]
        else:
            is_exact = getattr(kind, "libm", None) and self.body.rounding.is_exact(node)
            attr = op.AS_SCALAR if is_exact else node.attr
            made = self.compute(kind, *args, attr=attr, type=node.type)
        if kind is array.INDEX or kind is array.SLICE:
            self._views[made] = self._view(node, *args)
        if node.results and isinstance(made, Apply):
            for result in node.results:
                self._values[result] = [made.add_result(result.type)]
            self._inside.update(made.results)
        self._values[node] = self._parts(made)

    def _parts(self, value: Node) -> Leaves:
        if self.is_fixed(value):
            return take_apart(Builder(self.prelude), value)
        leaves = take_apart(Builder(added := Graph()), value)
        for node in added.walk():
            self.origins[node] = self._origin
            self._inside.update([node], node.results)
        for node in added.body:
            self._builder.insert(node)
        return leaves

    def _keep(self, choice: Apply, args: Leaves, place: int) -> Node:
        """One operand of a choice, after a check that it is the one."""
        kept, other = args[place], args[-3 - place]
        if choice.op is op.OR or choice.op is op.AND:
            test = other if choice.op is op.AND else self.compute(op.INVERT, other)
        elif choice.op is op.SELECT:
            test = self.compute(op.INVERT, args[0]) if place == -1 else args[0]
        else:
            order = op.LESS_EQUAL if _is_whole(choice.type) else op.LESS  # zeros have two signs
            test = self.compute(
                order, *((kept, other) if choice.op is op.MINIMUM else (other, kept))
            )
        self._place(CHECK, test)
        return kept

    def _is_moving(self, index: Node) -> bool:
        is_int = same_representation(index.type, INT)
        return is_int and bool(self.forms.step(index, lambda x: self.counters.get(x, 0)))

    def _is_period(self, value: Node) -> bool:
        """An index that is taken modulo a size, or the loop's own bound, seldom wraps round."""
        limit = self.body.counted.limit
        bounds = reachable(
            [limit], lambda x: x.args if isinstance(x, Apply) and not x.regions else ()
        )
        is_size = value.is_call(array.EXTENT) or value.is_call(heap.LENGTH)
        return is_size or (value in bounds and not isinstance(value, Constant))

    def _axes(self, value: Node) -> tuple[Node, list[_AlongAxis]]:
        if value in self._views:
            return self._views[value]
        assert isinstance(value.type, Array)
        extents = (self.compute(array.EXTENT, value, attr=k) for k in range(value.type.rank))
        return value, [_AlongAxis(constant(0), constant(1), extent) for extent in extents]

    def _along(self, axis: _AlongAxis, index: Node) -> Node:
        assert axis.step
        return self.compute(op.ADD, axis.start, self.compute(op.MULTIPLY, index, axis.step))

    def _view(self, node: Apply, source: Node, *ints: Node) -> tuple[Node, list[_AlongAxis]]:
        base, axes = self._axes(source)
        old = [axis for axis in axes if axis.step][node.attr]
        new = _AlongAxis(self._along(old, ints[0]), None, old.extent)
        if node.op is array.SLICE:
            assert old.step
            new.step, new.extent = self.compute(op.MULTIPLY, old.step, ints[2]), ints[1]
        return base, [new if axis is old else axis for axis in axes]

    def _element(self, source: Node, *indices: Node) -> Leaves:
        """An array that is no view made by the trip, and indices into it."""
        (base, axes), given = self._axes(source), iter(indices)
        found = [self._along(axis, next(given)) if axis.step else axis.start for axis in axes]
        for index, axis in zip(found, self._axes(base)[1], strict=True):
            # Only the serial phase, which has yet to run, may have shown that it is in bounds.
            if self.phases.may_leave:
                self._place(CHECK, _is_within(self.compute, index, axis.extent))
        return [base, *found]

    def compute(
        self, kind: Primitive, *args: Node, attr: Any = None, type: Type | None = None
    ) -> Node:
        """An operation with no effect, placed as early as its operands allow."""
        neutral = {op.ADD: 0, op.MULTIPLY: 1, op.OR: False}.get(kind)  # type: ignore[call-overload]
        for x, y in (args, args[::-1]) if neutral is not None else ():
            if isinstance(x, Constant) and x.value == neutral and x.type in (INT, BOOL):
                return y
        is_scalar = isinstance(kind, op.Elementwise)
        is_fixed = all(map(self.is_fixed, args)) and (is_scalar or kind in (*_TOTAL, *_ON_HEAP))
        is_index = is_scalar and all(x in self.indices or self.is_fixed(x) for x in args)
        is_index = is_index and all(_is_whole(x) for x in (type, *(arg.type for arg in args)) if x)
        if not (is_fixed or is_index):
            if self.phases.may_leave:
                _make_safe(self._place, kind, *args)
            return self._place(kind, *args, attr=attr, type=type)
        key = kind, attr, type, *map(identity, args)
        if key in self._known:
            return self._known[key]
        if is_fixed:
            builder = Builder(self.prelude, position=self.body.loop.position)
            _make_safe(builder.emit, kind, *args)
            self._known[key] = builder.emit(kind, *args, attr=attr, type=type)
        else:
            with self._builder.inside(self.block.regions[0], self._start):
                self._known[key] = self._place(kind, *args, attr=attr, type=type)
            self.indices.add(self._known[key])
        return self._known[key]

    def _place(
        self, kind: Primitive, *args: Node, attr: Any = None, type: Type | None = None
    ) -> Apply:
        is_statement = kind.terminates or kind in (IF, BLOCK, LOOP, CHECK)
        node = self._builder.emit(kind, *args, attr=attr, type=NONE if is_statement else type)
        self.origins[node] = self._origin
        self._inside.add(node)
        return node

    def _remove_unused(self) -> None:
        """Above all the views, which no lane could hold."""
        used: set[Node] = set()
        for node in reversed(list(self.block.regions[0].walk())):
            is_idle = not (node.op.effect.observable or node.op.terminates or node.regions)
            if is_idle and node.graph and used.isdisjoint((node, *node.results)):
                node.graph.body.remove(node)
            else:
                used.update(node.args)


def _is_whole(type_: Type) -> bool:
    return isinstance(type_, Scalar) and not type_.is_float


def _make_safe(emit: Callable[..., Node], kind: Primitive, *args: Node) -> None:
    """Checks for a read that may now run ahead of the tests that allow it."""
    if kind in (*_ON_HEAP, array.WRITABLE):
        emit(CHECK, emit(op.INVERT, emit(IS_NULL, args[0])), type=NONE)
    if kind is heap.GET_ITEM:
        emit(CHECK, _is_within(emit, args[1], emit(heap.LENGTH, args[0])), type=NONE)


def _is_within(emit: Callable[..., Node], index: Node, size: Node) -> Node:
    tests = emit(op.GREATER_EQUAL, index, constant(0)), emit(op.LESS, index, size)
    return emit(op.AND, *tests)
