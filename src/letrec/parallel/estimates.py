"""Code that works out, ahead of a loop, about how many instructions its middle trip will take.

The answer follows from extents and bounds alone, so unlike the clock it may decide how a sum is cut
up. Whatever stands for a value here is only a likeness, such as the first item of a list.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial

from letrec.analysis.extents import origin_of_extent
from letrec.analysis.loops import CountedLoop
from letrec.ir.builder import Builder, constant, null
from letrec.ir.control import BRIEF, CALL, EXIT, LOOP, RETURN, callee
from letrec.ir.nodes import Apply, Constant, Graph, Node, Parameter
from letrec.ir.traversal import producer
from letrec.ir.types import FLOAT, INT, Scalar
from letrec.parallel import called
from letrec.parallel.costs import RECURSION, Costs
from letrec.parallel.outlining import counters_at
from letrec.parallel.trips import SharedTrip
from letrec.primitives import scalar as op
from letrec.primitives.aggregate import MAKE_TUPLE, TUPLE_GET
from letrec.primitives.array import EXTENT, MATMUL, MATMUL_ADD
from letrec.primitives.foreign import FOREIGN
from letrec.primitives.fourier import FOURIER
from letrec.primitives.heap import GET_FIELD, GET_ITEM, LENGTH
from letrec.primitives.idioms import unless_null
from letrec.primitives.kernel import KERNEL, UPDATE

_UNKNOWN, _LEVELS, _MOST_CALLS = 16, 8, 60
"""A bound or extent that cannot be told, and the calls that a recursion is taken to make."""
_POINTS_AT_ONCE, _PRODUCTS_AT_ONCE = 4, 8
_TAPED, _TAPED_IN_KERNEL = 4, 3 * _POINTS_AT_ONCE
"""The bytes for each step that gives a float, since only some of those are saved."""
_KERNELS = KERNEL, UPDATE
_TOTAL = {op.ADD, op.SUBTRACT, op.MULTIPLY, op.MINIMUM, op.MAXIMUM, op.SELECT, op.AND, op.OR}
_TOTAL |= {op.EQUAL, op.NOT_EQUAL, op.LESS, op.LESS_EQUAL, op.GREATER, op.GREATER_EQUAL, op.CAST}


@dataclass(eq=False)
class _Caller:
    """The trip itself, or a call that it leads to."""

    call: Apply | None = None
    caller: "_Caller | None" = None
    likenesses: dict[tuple[Node, int | None], Node | None] = field(default_factory=dict)

    def functions(self) -> Iterator[Graph | None]:
        if self.call and self.caller:
            yield callee(self.call)
            yield from self.caller.functions()


class Estimate:
    """`work` and the bytes of `tape` are floats, and guesses given a recursion or unknown bound."""

    def __init__(self, b: Builder, trip: SharedTrip) -> None:
        self._b, self._trip, self._costs, self.is_guess = b, trip, Costs(), False
        self._frames: dict[tuple[Apply, _Caller], _Caller] = {}
        self._terms: defaultdict[tuple[Node, ...], float] = defaultdict(float)
        """The instructions that are repeated by each product of numbers."""
        self._taped: defaultdict[tuple[Node, ...], float] = defaultdict(float)
        start, limit = trip.counted.start, trip.counted.limit
        middle = b.apply(op.FLOOR_DIVIDE, b.emit(op.ADD, start, limit), 2)
        self._counters = counters_at(b, trip, middle)
        self._add((node for node in trip.nodes if node.graph is trip.body), _Caller(), (), 1.0)
        self.work, self.tape = self._total(self._terms), self._total(self._taped)

    def _total(self, terms: dict[tuple[Node, ...], float]) -> Node:
        b = self._b
        total: Node = constant(1.0)
        for factors, cost in terms.items():
            term: Node = constant(cost)
            for factor in factors:
                size = b.apply(op.MAXIMUM, b.emit(op.CAST, factor, type=FLOAT), 0.0)
                term = b.emit(op.MULTIPLY, term, size)
            total = b.emit(op.ADD, total, term)
        return total

    def _add(
        self, nodes: Iterable[Apply], frame: _Caller, times: tuple[Node, ...], weight: float
    ) -> None:
        for node in nodes:
            if functions := called(node):
                self._add_call(node, functions[0], frame, times, weight)
                continue
            self.is_guess |= node.op in (FOREIGN, FOURIER)
            self._terms[times] += weight * self._costs.of_step(node)
            if isinstance(node.type, Scalar) and node.type.is_float:
                is_in_kernel = node.graph and node.graph.owner and node.graph.owner.op in _KERNELS
                self._taped[times] += weight * (_TAPED_IN_KERNEL if is_in_kernel else _TAPED)
            inner, share = times, weight
            if node.op is LOOP and node.attr is not BRIEF:
                inner = *times, self._trips(node, frame)
            elif node.op in _KERNELS:
                shape = (self._known(self._like(x, frame)) for x in node.attr.split(node.args)[0])
                inner, share = (*times, *shape), weight / _POINTS_AT_ONCE
            elif node.op in (MATMUL, MATMUL_ADD):
                sides = (node.args[-2], 0), (node.args[-1], 0), (node.args[-1], 1)
                shape = (self._known(self._like(x, frame, axis)) for x, axis in sides)
                self._terms[*times, *shape] += weight / _PRODUCTS_AT_ONCE
            for region in node.regions[: 1 if node is self._trip.counted.branch else None]:
                self._add(region.body, frame, inner, share)

    def _add_call(
        self, call: Apply, function: Graph, frame: _Caller, times: tuple[Node, ...], weight: float
    ) -> None:
        if inner := self._enter(call, frame):
            is_recursive = self._costs.recurses(function)
            is_first = is_recursive and not any(map(self._costs.recurses, frame.functions()))
            self.is_guess |= is_recursive
            self._terms[times] += weight * RECURSION * is_first
            self._add(function.body, inner, times, weight * (_LEVELS if is_first else 1))
        elif function not in frame.functions():
            self._terms[times] += weight * self._costs.of([call])

    def _enter(self, call: Apply, frame: _Caller) -> _Caller | None:
        if callee(call) in frame.functions() or len(self._frames) > _MOST_CALLS:
            return self._frames.get((call, frame))
        return self._frames.setdefault((call, frame), _Caller(call, frame))

    def _known(self, number: Node | None) -> Node:
        self.is_guess |= number is None
        return number or constant(_UNKNOWN)

    def _trips(self, loop: Apply, frame: _Caller) -> Node:
        if not (counted := CountedLoop.of(loop)):
            return self._known(None)
        limit, start = (self._like(x, frame) for x in (counted.limit, counted.start))
        return self._known(limit and start and self._b.emit(op.SUBTRACT, limit, start))

    def _like(self, value: Node, frame: _Caller, axis: int | None = None) -> Node | None:
        """A likeness of a value, or of its extent along an axis, that exists ahead of the loop."""
        if (value, axis) not in frame.likenesses:
            frame.likenesses[value, axis] = None
            found = self._find(value, frame, axis)
            is_sound = not found or axis is not None or found.type.members == value.type.members
            if not is_sound and found and {type(found.type), type(value.type)} == {Scalar}:
                found, is_sound = self._b.emit(op.CAST, found, type=value.type), True
            frame.likenesses[value, axis] = found if is_sound else None
        return frame.likenesses[value, axis]

    def _find(self, value: Node, frame: _Caller, axis: int | None) -> Node | None:
        b = self._b
        if isinstance(value, Constant) or not (frame.call or value in self._trip.own):
            found: Node | None = value
        elif value in self._counters:
            found = self._counters[value]
        elif origin := self._origin(value, frame):
            is_alike = axis is None or origin[0].type is value.type
            return self._like(*origin, axis) if is_alike else None
        elif axis is not None and (source := origin_of_extent(value, axis)):
            if isinstance(source, tuple):
                return self._like(source[0], frame, source[1])
            return self._like(source, frame)
        else:
            found = self._again(value, frame) if isinstance(value, Apply) else None
        return b.emit(EXTENT, found, attr=axis) if found and axis is not None else found

    def _origin(self, value: Node, frame: _Caller) -> tuple[Node, _Caller] | None:
        """The first value that is passed on to this one."""
        if isinstance(value, Parameter):
            place, owner = value.graph.parameters.index(value), value.graph.owner
            if owner:
                return owner.args[place], frame
            assert frame.call and frame.caller
            return frame.call.args[place + len(called(frame.call))], frame.caller
        source = producer(value)
        assert source
        if source.op is CALL and (function := callee(source)):
            ends = (node.args[0] for node in function.walk() if node.op is RETURN)
            end, inner = next(ends, None), self._enter(source, frame)
            return (end, inner) if end and inner else None
        if source.op is TUPLE_GET:
            whole: tuple[Node, _Caller] | None = source.args[0], frame
            while whole and whole[0].graph and not whole[0].is_call(MAKE_TUPLE):
                is_own = whole[1].call or whole[0] in self._trip.own
                whole = self._origin(*whole) if is_own else None
            if whole and isinstance(made := whole[0], Apply) and made.type is source.args[0].type:
                return (made.args[source.attr], whole[1]) if whole[1].call else None
        jumps = (n for region in source.regions for n in region.walk() if n.op is EXIT)
        jump = next((n for n in jumps if n.attr is source), None) if value is not source else None
        return (jump.args[source.results.index(value)], frame) if jump else None  # type: ignore[arg-type]

    def _again(self, node: Apply, frame: _Caller) -> Node | None:
        """Only what cannot fail, wherever the trip may have guarded it."""
        b = self._b
        if node.op is EXTENT:
            return self._like(node.args[0], frame, node.attr)
        if node.op in (GET_FIELD, GET_ITEM, LENGTH, TUPLE_GET):
            if not (holder := self._like(node.args[0], frame)):
                return None
            if node.op is TUPLE_GET:
                return b.emit(TUPLE_GET, holder, attr=node.attr)
            return unless_null(b, holder, partial(self._read, node, holder))[0]
        is_whole = all(
            isinstance(x.type, Scalar) and not x.type.is_float for x in (node, *node.args)
        )
        divisor = node.args[1] if node.op is op.FLOOR_DIVIDE else None
        is_total = node.op in _TOTAL or (isinstance(divisor, Constant) and divisor.value > 0)
        if not (is_whole and is_total):
            return None
        args = [found for arg in node.args if (found := self._like(arg, frame))]
        return b.emit(node.op, *args, type=node.type) if len(args) == len(node.args) else None

    def _read(self, node: Apply, holder: Node) -> list[Node]:
        b = self._b
        if node.op is not GET_ITEM:
            return [b.emit(node.op, holder, attr=node.attr)]
        has_item = b.apply(op.GREATER, b.emit(LENGTH, holder), 0)
        return b.branch(
            has_item, lambda: [b.emit(GET_ITEM, holder, null(INT))], lambda: [null(node.type)]
        )
