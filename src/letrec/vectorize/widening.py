"""Writing a trip for all lanes at once, after Pharr and Mark, "ispc" (2012).

A *mask* tells the lanes that are active. Those that take a divergent jump wait at its label, with
their values, until no lane is left on the way there. Code with an effect runs only if some lane is
active, so what is uniform can stay scalar.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

import numpy as np

from letrec.analysis.moves import receivers
from letrec.analysis.repetition import jumps_out
from letrec.ir.builder import Builder, constant, null
from letrec.ir.components import reachable
from letrec.ir.control import BRIEF, EXIT, IF, LOOP, REPEAT, UNREACHABLE
from letrec.ir.nodes import Apply, Constant, Graph, Node
from letrec.ir.primitive import Primitive
from letrec.ir.types import BOOL, INT, NONE, Array, Scalar, Tuple, Type, Vector
from letrec.primitives import idioms
from letrec.primitives import scalar as op
from letrec.primitives.aggregate import MAKE_TUPLE
from letrec.primitives.array import LOAD, OVERLAPS, STORE, indices_of
from letrec.primitives.failure import CHECK
from letrec.primitives.idioms import assign, combine, each, get
from letrec.primitives.lanes import ANY_LANE, LOAD_LANES, RAMP, SPLAT, STORE_LANES, LaneSteps
from letrec.vectorize.buffers import LaneBuffers
from letrec.vectorize.costs import is_cheaper_than_a_branch
from letrec.vectorize.layouts import index_and_size
from letrec.vectorize.memory import TripCell
from letrec.vectorize.plans import StripPlan
from letrec.vectorize.recursions import RECUR, RECURSION, close_over
from letrec.vectorize.trips import HAND_OVER

_PATIENCE = 1 << 22
"""Trips of inner loops after which a strip is given up: an earlier lane may be about to raise."""
_DEEPEST = 256
"""The same for calls, whose frames are large."""


class _Variable:
    def __init__(self, builder: Builder, first: Node) -> None:
        self._builder, self._record = builder, idioms.variable(builder, first)

    @property
    def value(self) -> Node:
        return get(self._builder, self._record)

    @value.setter
    def value(self, value: Node) -> None:
        assign(self._builder, self._record, value)


class _Waiting:
    """Some lanes, and the values that they have left."""

    def __init__(self, builder: Builder, mask: Type, types: Sequence[Type]) -> None:
        self._builder = builder
        self.mask = _Variable(builder, null(mask))
        self.values = [_Variable(builder, null(type_)) for type_ in types]

    def add(self, mask: Node, values: Sequence[Node]) -> None:
        self.mask.value = self._builder.emit(op.OR, self.mask.value, mask)
        for variable, value in zip(self.values, values, strict=True):
            variable.value = self._builder.emit(op.SELECT, mask, value, variable.value)


class ParallelPhase:
    """`give_up` ends the builder's graph."""

    def __init__(
        self, plan: StripPlan, builder: Builder, buffers: LaneBuffers, give_up: Callable[[], None]
    ) -> None:
        self._plan, self._b, self._buffers, self._give_up = plan, builder, buffers, give_up
        self._divergence, self._memory = plan.divergence, plan.memory
        self._values: dict[Node, Node] = {}
        self._regions: list[Apply] = []
        self._mask_type = Vector(np.bool_, plan.lanes)
        self._functions: dict[Apply, Graph] = {}
        self._depth: Node = constant(0)
        self._labels: dict[Apply, Apply] = {}
        self._waiting: dict[tuple[Primitive, Apply], _Waiting] = {}
        self._cells: dict[TripCell, _Waiting] = {}
        self._held: dict[Apply, _Waiting] = {}
        """What an inner loop has gathered, and need not gather again."""

    def write(self, variables: Sequence[Node], fresh: Node) -> None:
        """The parallel phase, from the loop's variables. Only the `fresh` lanes count."""
        b, self._fresh = self._b, fresh
        self._values.update(zip(self._plan.trip.body.graph.parameters, variables, strict=True))
        self._values[self._plan.trip.lane] = constant(0)
        # The others do no harm, unless they keep a loop going or write as they go.
        waits = any(label.op is LOOP for _, label in self._divergence.divergent)
        matters = waits or self._memory.sweeps.arrays
        self._active = _Variable(b, fresh if matters else constant(True, self._mask_type))
        self._patience = _Variable(b, constant(_PATIENCE))
        for cell in dict.fromkeys(self._memory.cells.values()):
            assert isinstance(cell.array.type, Array)
            self._cells[cell] = _Waiting(b, self._mask_type, [self._wide(cell.array.type.element)])
        for node in self._divergence.nodes:
            is_steady = node.op is LOAD and node.args[0] not in self._memory.sweeps.arrays
            if is_steady and self._divergence.is_repeated(node):
                self._held[node] = _Waiting(b, self._mask_type, [self._wide(node.type)])
        *indices, trip, _ = self._plan.trip.block.regions[0].body
        for node in indices:
            self._step(node)
        with self._masked():
            self._step(trip)
        b.position = self._plan.trip.body.loop.position

    def commit(self) -> None:
        """Stores the cells."""
        stores = {cell: node for node, cell in self._memory.cells.items() if node.op is STORE}
        for cell, written in self._cells.items():
            mask = self._b.emit(op.AND, written.mask.value, self._fresh)
            self._access(stores[cell], mask, cell.indices, written.values[0].value)

    def _wide(self, type_: Type) -> Vector:
        assert isinstance(type_, Scalar)
        return Vector(type_.dtype, self._plan.lanes)

    def _type(self, value: Node) -> Type:
        return value.type if self._divergence.is_uniform(value) else self._wide(value.type)

    def _value(self, value: Node) -> Node:
        """Of a linear value, that of the first lane."""
        return self._values.get(value, value)

    def _vector(self, value: Node) -> Node:
        found, type_ = self._value(value), self._wide(value.type)
        if isinstance(found.type, Vector):
            return found
        if step := self._divergence.step(value):
            return self._b.emit(RAMP, found, attr=step, type=type_)
        if isinstance(found, Constant):
            return Constant(found.value, type_)
        return self._b.emit(SPLAT, found, type=type_)

    def _passed(self, node: Apply) -> list[Node]:
        pairs = zip(node.args, receivers(node), strict=True)
        is_uniform = self._divergence.is_uniform
        return [self._value(x) if is_uniform(to) else self._vector(x) for x, to in pairs]

    def _any(self, mask: Node) -> Node:
        return self._b.emit(ANY_LANE, mask)

    @contextmanager
    def _masked(self) -> Iterator[None]:
        """A region that is left as soon as no lane is active."""
        with self._b.block() as region:
            self._regions.append(region)
            yield
            self._regions.pop()
            if not self._b.graph.terminator:
                self._b.exit(region)

    @property
    def _region(self) -> Apply:
        return self._regions[-1]

    def _resume(self, mask: Node) -> None:
        self._b.exit_if(self._b.emit(op.INVERT, self._any(mask)), self._region)
        self._active.value = mask

    def _run(self, graph: Graph) -> None:
        for node in graph.body:
            self._step(node)

    def _step(self, node: Apply) -> None:
        b, kind = self._b, node.op
        b.position = node.position or b.position
        if kind is HAND_OVER:
            self._buffers.fill(node.attr, self._vector(node.args[0]))
        elif self._divergence.goes_by_lane(node):
            if isinstance(node.type, Scalar):
                self._values[node] = self._lane_by_lane(node)
        elif kind is CHECK:
            self._give_up_in(
                b.emit(op.INVERT, self._at_both_ends(node) or self._value(node.args[0]))
            )
        elif kind is UNREACHABLE:
            self._give_up_in(self._active.value)
            b.exit(self._region)
        elif kind is EXIT or kind is REPEAT:
            self._jump(node)
        elif kind is RECURSION:
            self._recursion(node)
        elif kind is RECUR:
            self._call(node, node.attr, self._b.apply(op.ADD, self._depth, 1))
        elif node.regions:
            self._label(node)
        elif kind is LOAD or kind is STORE:
            self._load_or_store(node)
        elif self._divergence.step(node) is None:
            args = map(self._vector, node.args)
            self._values[node] = b.emit(kind, *args, attr=node.attr, type=self._wide(node.type))
        else:
            copy = b.emit(kind, *map(self._value, node.args), attr=node.attr, type=node.type)
            self._values[node] = copy
            self._values.update((result, copy.add_result(result.type)) for result in node.results)

    def _at_both_ends(self, check: Apply) -> Node | None:
        """A scalar test for a linear index that all lanes check."""
        b, divergence, pair = self._b, self._divergence, index_and_size(check.args[0])
        step = pair and divergence.is_uniform(pair[1]) and divergence.step(pair[0])
        if not (pair and step) or divergence.may_be_masked(check):
            return None
        first, size = map(self._value, pair)
        span = step * (self._plan.lanes - 1)
        lowest = b.apply(op.ADD, first, min(span, 0))
        room = b.apply(op.SUBTRACT, b.apply(op.MAXIMUM, size, abs(span)), abs(span))
        return b.emit(
            op.LESS, *(b.emit(op.CAST, x, type=Scalar(np.uint64)) for x in (lowest, room))
        )

    def _lane_by_lane(self, number: Apply) -> Node:
        """Reads a number through objects that differ, which are found anew for each one."""
        b, buffers, divergence = self._b, self._buffers, self._divergence

        def objects(value: Node) -> list[Node]:
            is_object = value is number or not isinstance(value.type, Scalar)
            is_read = isinstance(value, Apply) and is_object and not divergence.is_uniform(value)
            return value.args if is_read else []  # type: ignore[attr-defined]

        mask = self._active.value
        for value in reachable(number.args, objects):
            if isinstance(value.type, Scalar) and divergence.step(value) is None:
                buffers.fill(value, self._vector(value))
        buffers.fill(mask, mask)

        def find(value: Node) -> Node:
            if isinstance(value, Apply) and objects(value):
                return b.emit(value.op, *map(find, value.args), attr=value.attr, type=value.type)
            if (step := divergence.step(value)) is None:
                return buffers.get(value, lane)
            first = self._value(value)
            return b.emit(op.ADD, first, b.apply(op.MULTIPLY, lane, step)) if step else first

        is_full = b.emit(op.INVERT, self._any(b.emit(op.INVERT, mask)))
        with each(b, constant(self._plan.lanes), BRIEF) as lane:
            (is_active,) = b.branch(is_full, lambda: [is_full], lambda: [buffers.get(mask, lane)])
            with b.when(is_active):
                buffers.set(number, lane, find(number))
        return buffers.vector(number)

    def _give_up_in(self, lanes: Node) -> None:
        """Gives the strip up if a test holds in an active lane."""
        b = self._b
        if isinstance(lanes.type, Vector):
            lanes = self._any(b.emit(op.AND, lanes, self._active.value))
        with b.when(lanes):
            self._give_up()

    def _jump(self, node: Apply) -> None:
        if waiting := self._waiting.get((node.op, node.attr)):
            waiting.add(self._active.value, self._passed(node))
            self._b.exit(self._region)
        else:
            self._b.emit(node.op, *self._passed(node), attr=self._labels[node.attr])

    def _wait_at(self, kind: Primitive, label: Apply, values: Sequence[Node]) -> _Waiting:
        types = [self._wide(value.type) for value in values]
        self._waiting[kind, label] = _Waiting(self._b, self._mask_type, types)
        return self._waiting[kind, label]

    def _label(self, node: Apply) -> None:
        if (EXIT, node) not in self._divergence.divergent and not self._divergence.divides(node):
            copy = self._structure(node)
            self._values.update(zip(node.results, copy.results, strict=True))
            return
        before, waiting = self._active.value, self._wait_at(EXIT, node, node.results)
        with self._masked():
            if self._divergence.divides(node):
                self._both_arms(node, before)
            else:
                self._structure(node)
        if any(jumps_out(node)):
            self._resume(waiting.mask.value)
        else:
            self._active.value = before
        self._values.update(zip(node.results, (x.value for x in waiting.values), strict=True))

    def _recursion(self, label: Apply) -> None:
        """A function of the mask and the depth, whose result starts with whether it has ended."""
        b, (body,) = self._b, label.regions
        self._functions[label] = function = Graph("lanes", label.position)
        function.result_type = Tuple([BOOL, *map(self._type, label.results)])
        outside = self._active, self._give_up, self._depth
        with b.inside(function):
            self._values.update((x, function.add_parameter(self._type(x))) for x in body.parameters)
            self._active = _Variable(b, function.add_parameter(self._mask_type))
            self._depth = function.add_parameter(INT)
            self._give_up = lambda: b.ret(null(function.result_type))
            self._give_up_in(b.apply(op.GREATER, self._depth, _DEEPEST))
            with self._masked():
                block, end = body.body
                self._step(block)
                b.ret(b.emit(MAKE_TUPLE, constant(True), *self._passed(end)))
            self._give_up()
        self._active, self._give_up, self._depth = outside
        self._call(label, label, constant(0), close_over(function))

    def _call(self, node: Apply, label: Apply, depth: Node, free: Sequence[Node] = ()) -> None:
        b, is_uniform = self._b, self._divergence.is_uniform
        pairs = zip(node.args, label.regions[0].parameters, strict=True)
        args = [self._value(x) if is_uniform(to) else self._vector(x) for x, to in pairs]
        call = b.call(self._functions[label], *args, self._active.value, depth, *free)
        has_ended, *results = idioms.items(b, call)
        self._give_up_in(b.emit(op.INVERT, has_ended))
        self._values.update(zip(node.results, results, strict=True))

    def _both_arms(self, node: Apply, before: Node) -> None:
        b, test = self._b, self._vector(node.args[0])
        for arm, holds in zip(node.regions, (test, b.emit(op.INVERT, test)), strict=True):
            mask = b.emit(op.AND, before, holds)
            is_quick = is_cheaper_than_a_branch(arm, self._divergence)
            with nullcontext() if is_quick else b.when(self._any(mask)), self._masked():
                self._active.value = mask
                self._run(arm)

    def _structure(self, node: Apply) -> Apply:
        """The same construct, which all active lanes enter together."""
        b = self._b
        args = [self._value(node.args[0])] if node.op is IF else self._passed(node)
        copy = self._labels[node] = b.emit(node.op, *args, type=NONE)
        for result in () if (EXIT, node) in self._waiting else node.results:
            copy.add_result(self._type(result))
        for region in node.regions:
            with b.inside(copy.add_region()):
                for variable in region.parameters:
                    self._values[variable] = b.graph.add_parameter(self._type(variable))
                if node.op is LOOP and self._plan.may_spin(node):
                    self._patience.value = left = b.apply(op.SUBTRACT, self._patience.value, 1)
                    self._give_up_in(b.apply(op.LESS, left, 0))
                if (REPEAT, node) in self._divergence.divergent:
                    self._trip_with_stragglers(node, copy)
                else:
                    self._run(region)
        return copy

    def _trip_with_stragglers(self, loop: Apply, copy: Apply) -> None:
        waiting = self._wait_at(REPEAT, loop, loop.regions[0].parameters)
        with self._masked():
            self._run(loop.regions[0])
        self._resume(waiting.mask.value)
        self._b.repeat(copy, [variable.value for variable in waiting.values])

    def _load_or_store(self, node: Apply) -> None:
        b, mask = self._b, self._active.value
        for pair in self._memory.apart.get(node, ()):
            self._give_up_in(b.emit(OVERLAPS, *map(self._value, pair)))
        for cell, hazards in self._memory.hazards.get(node, ()):
            tests = []
            for hazard in hazards:
                ends = indices_of(node)[hazard.axis], cell.indices[hazard.axis]
                gap = b.emit(op.SUBTRACT, *map(self._value, ends))
                tests.append(b.apply(op.GREATER_EQUAL, gap, hazard.low))
                tests.append(b.apply(op.LESS_EQUAL, gap, hazard.high))
            self._give_up_in(combine(b, op.AND, True, tests))
        written = self._cells.get(self._memory.cells.get(node))  # type: ignore[arg-type]
        if written and node.op is STORE:
            written.add(mask, [self._vector(node.args[-1])])
        elif node.op is STORE:
            self._access(node, mask, indices_of(node), self._vector(node.args[-1]))
        elif self._divergence.is_uniform(node):
            self._values[node] = b.emit(LOAD, *map(self._value, node.args))
        else:
            found = self._load(node, mask)
            if written:
                found = b.emit(op.SELECT, written.mask.value, written.values[0].value, found)
            self._values[node] = found

    def _load(self, node: Apply, mask: Node) -> Node:
        if not (held := self._held.get(node)):
            return self._access(node, mask, indices_of(node))
        missing = self._b.emit(op.AND, mask, self._b.emit(op.INVERT, held.mask.value))
        with self._b.when(self._any(missing)):
            held.add(missing, [self._access(node, missing, indices_of(node))])
        return held.values[0].value

    def _access(self, node: Apply, mask: Node, indices: Sequence[Node], *stored: Node) -> Node:
        steps = LaneSteps(
            tuple(self._divergence.step(x) or 0 for x in indices), node in self._plan.dense
        )
        array, *places = map(self._value, (node.args[0], *indices))
        kind = STORE_LANES if stored else LOAD_LANES
        return self._b.emit(kind, array, mask, *places, *stored, attr=steps)
