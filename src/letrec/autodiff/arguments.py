"""What a gradient does to its arguments on entry: check them, give them shadows, copy them.

Each job is a walk that visits only the parts that lead to something it wants, and generates one
function for each heap type on the way. A part that occurs twice is visited twice, which is what
gives each occurrence in a differentiated argument a gradient of its own.
"""

from collections.abc import Callable, Sequence

from letrec.analysis.components import strongly_connected
from letrec.autodiff.activity import Activity, has_derivative
from letrec.autodiff.flow import Holder, Location, Slot, locations, slots
from letrec.autodiff.idioms import copy_array, unless_null, zeros_like
from letrec.autodiff.leaves import Path, map_leaves
from letrec.ir.builder import Builder, constant, null
from letrec.ir.control import UNREACHABLE
from letrec.ir.nodes import Graph, Node
from letrec.ir.types import INT, Array, Heap, Record, Scalar, Type
from letrec.primitives.aggregate import IS_NULL
from letrec.primitives.array import CONTIGUOUS
from letrec.primitives.derivative import CLAIM, EXCLUSIVE, NEW_CLAIMS
from letrec.primitives.failure import CHECK, Failure
from letrec.primitives.heap import (
    APPEND,
    GET_FIELD,
    GET_ITEM,
    LENGTH,
    NEW_LIST,
    NEW_RECORD,
    SAME_OBJECT,
)
from letrec.primitives.scalar import ADD, AND, EQUAL, INVERT, LESS, SUBTRACT

_SHARED = Failure(
    ValueError,
    "cannot differentiate: the function may write to an array or object that its arguments (or "
    "the variables that it captures) reach in two ways, or that overlaps another; pass a copy",
)
_NOT_CONTIGUOUS = Failure(
    ValueError,
    "cannot differentiate: the function may both write to and reshape an argument that is not "
    "C-contiguous; pass np.ascontiguousarray of it",
)
_CYCLE = Failure(
    ValueError,
    "cannot differentiate: an argument contains itself, through a cycle of references that "
    "holds values to differentiate or to write",
)


class _Walk:
    """Rebuilds values, with `visit` applied at each wanted location that is not a heap object."""

    name: str
    keeps_rest = True
    """Whether the parts that are not wanted are shared with the original, or `NULL`."""
    rebuilds = True

    def __init__(self, builder: Builder, activity: Activity, wanted: set[Location]) -> None:
        self.builder = builder
        self.activity = activity
        self.wanted = wanted
        self.context: list[Node] = []
        """Values that every generated function is handed."""
        self._functions: dict[Heap, Graph] = {}
        self._cycles: dict[Heap, list[Heap]] = {}
        self._trail: dict[Heap | None, Node] = {}
        """In a recursive type: the depth, and one earlier object of each type on the way down."""

    def visit(self, location: Location, value: Node) -> Node:
        raise NotImplementedError

    def run(self, parameter: Node, value: Node) -> Node:
        """The new form of `value`, the argument for `parameter`."""
        for group in strongly_connected(self._heaps_in(parameter), self._heaps_below):
            if group[0] not in self._functions:
                is_recursive = len(group) > 1 or group[0] in self._heaps_below(group[0])
                for heap in group:
                    self._declare(heap, group if is_recursive else [])
                for heap in group:
                    self._build(heap)
        return self._value(parameter, value)

    def _heaps_in(self, *holders: Holder) -> list[Heap]:
        found = (place for holder in holders for place in locations(holder))
        return [leaf for at, leaf in found if at in self.wanted and isinstance(leaf, Heap)]

    def _heaps_below(self, heap: Heap) -> list[Heap]:
        return self._heaps_in(*slots(heap))

    def _value(self, holder: Holder, value: Node) -> Node:
        def change(path: Path, leaf: Node) -> Node:
            return self.visit_leaf((holder, path), leaf)

        paths = [at[1] for at, _ in locations(holder) if at in self.wanted]
        rest = None if self.keeps_rest else null(value.type)
        return map_leaves(self.builder, value, paths, change, rest)

    def visit_leaf(self, location: Location, value: Node) -> Node:
        heap = value.type
        if not isinstance(heap, Heap):
            return self.visit(location, value)
        trail: list[Node] = []
        if heap in self._trail:
            trail = list(self._trail.values())
        elif self._cycles[heap]:
            trail = [constant(1), *map(null, self._cycles[heap])]
        return self.builder.call(self._functions[heap], value, *self.context, *trail)

    def _declare(self, heap: Heap, cycle: list[Heap]) -> None:
        function = self._functions[heap] = Graph(f"{self.name}.{heap}")
        self._cycles[heap] = cycle
        function.result_type = heap
        trail: list[Type] = [INT, *cycle] if cycle else []
        for type_ in [heap, *(value.type for value in self.context), *trail]:
            function.add_parameter(type_)

    def _build(self, heap: Heap) -> None:
        builder, function, context = self.builder, self._functions[heap], self.context
        value, *rest = function.parameters
        self.context = list(rest[: len(context)])
        with builder.inside(function):
            builder.branch(builder.emit(IS_NULL, value), lambda: builder.ret(null(heap)))
            if cycle := self._cycles[heap]:
                self._trail = dict(zip([None, *cycle], rest[len(context) :], strict=True))
                self._step_down(heap, value)
            builder.ret((self._record if isinstance(heap, Record) else self._list)(heap, value))
        self.context, self._trail = context, {}

    def _step_down(self, heap: Heap, value: Node) -> None:
        """Finds cycles by Brent's method: the object at each depth of 2 ** n is remembered."""
        builder, depth, earlier = self.builder, self._trail[None], self._trail[heap]
        is_new = builder.emit(INVERT, builder.emit(SAME_OBJECT, value, earlier))
        builder.emit(CHECK, is_new, attr=_CYCLE)
        low_bits = builder.emit(AND, depth, builder.emit(SUBTRACT, depth, constant(1)))
        is_power = builder.emit(EQUAL, low_bits, constant(0))
        (self._trail[heap],) = builder.branch(is_power, lambda: [value], lambda: [earlier])
        self._trail[None] = builder.emit(ADD, depth, constant(1))

    def _record(self, heap: Heap, record: Node) -> Node:
        fields = [
            self._value(slot, self.builder.emit(GET_FIELD, record, attr=slot.name))
            for slot in slots(heap)
        ]
        return self.builder.emit(NEW_RECORD, *fields, type=heap) if self.rebuilds else record

    def _list(self, heap: Heap, items: Node) -> Node:
        builder, (slot,) = self.builder, slots(heap)
        result = builder.emit(NEW_LIST, type=heap) if self.rebuilds else items
        length = builder.emit(LENGTH, items)
        with builder.loop([constant(0)]) as loop:
            (index,) = builder.graph.parameters

            def step() -> None:
                item = self._value(slot, builder.emit(GET_ITEM, items, index))
                if self.rebuilds:
                    builder.emit(APPEND, result, item)
                builder.repeat(loop, [builder.emit(ADD, index, constant(1))])

            builder.branch(builder.emit(LESS, index, length), step, lambda: builder.exit(loop))
            builder.emit(UNREACHABLE)
        return result

    def if_present(self, location: Location, array: Node, make: Callable[[], Node]) -> Node:
        """An object's fields may be `NULL` until it is initialised."""
        if isinstance(location[0], Slot):
            return unless_null(self.builder, array, lambda: [make()])[0]
        return make()

    def require_layout(self, location: Location, array: Node) -> None:
        """Whether a reshape is a view depends on the strides, which a shadow or copy must match."""
        if location in self.activity.reshaped:
            self.builder.emit(CHECK, self.builder.emit(CONTIGUOUS, array), attr=_NOT_CONTIGUOUS)


class _Zeros(_Walk):
    """The shadow of a differentiated argument, which becomes its gradient."""

    name = "zeros_like"

    def visit(self, location: Location, value: Node) -> Node:
        return (
            null(value.type) if isinstance(value.type, Scalar) else zeros_like(self.builder, value)
        )


class _Scratch(_Walk):
    """The shadow of those parts of another argument into which active values are written."""

    name = "scratch"
    keeps_rest = False

    def visit(self, location: Location, value: Node) -> Node:
        def shadow() -> Node:
            self.require_layout(location, value)
            return zeros_like(self.builder, value)

        return self.if_present(location, value, shadow)


class _Copy(_Walk):
    """A differentiated argument, with copies of what is written or has the wrong strides."""

    name = "copy"

    def visit(self, location: Location, value: Node) -> Node:
        builder = self.builder

        def copy() -> Node:
            if location in self.activity.written:
                self.require_layout(location, value)
                return copy_array(builder, value)
            is_fit = builder.emit(CONTIGUOUS, value)
            return builder.branch(is_fit, lambda: [value], lambda: [copy_array(builder, value)])[0]

        return self.if_present(location, value, copy)


class _Claim(_Walk):
    """Notes the memory of each part whose sharing would matter."""

    name = "claim"
    rebuilds = False

    def __init__(self, builder: Builder, activity: Activity, contested: set[Location]) -> None:
        def is_contested(location: Location, leaf: Type) -> bool:
            return location in contested

        wanted = activity.varied.leading_to(is_contested) | activity.fixed.leading_to(is_contested)
        super().__init__(builder, activity, wanted)
        self.contested = contested
        self.context = [builder.emit(NEW_CLAIMS)]

    def visit_leaf(self, location: Location, value: Node) -> Node:
        if location in self.contested:
            self.builder.emit(CLAIM, *self.context, value, attr=location in self.activity.written)
        return super().visit_leaf(location, value)

    def visit(self, location: Location, value: Node) -> Node:
        return value


def _contested(activity: Activity) -> set[Location]:
    """The parts that must not be one with a written part.

    Writes to an object are known by its type, so its sharing matters only if it has a shadow or
    may be copied.
    """
    places = activity.varied.leaves | activity.fixed.leaves
    written = {leaf for location, leaf in places.items() if location in activity.written}
    separated = {*activity.varied.leaves.values(), *(places[at] for at in activity.receivers)}
    writes_array = any(isinstance(leaf, Array) for leaf in written)
    return {
        location
        for location, leaf in places.items()
        if (writes_array if isinstance(leaf, Array) else leaf in written and leaf in separated)
    }


def prepare(
    builder: Builder, activity: Activity, indices: Sequence[int], args: Sequence[Node]
) -> tuple[list[Node], list[Node]]:
    """The values to run the forward sweep on, and their shadows."""
    parameters = activity.function.parameters[: len(args)]
    if contested := _contested(activity):
        claim = _Claim(builder, activity, contested)
        for parameter, value in zip(parameters, args, strict=True):
            claim.run(parameter, value)
        builder.emit(CHECK, builder.emit(EXCLUSIVE, *claim.context), attr=_SHARED)

    def needs_copy(location: Location, leaf: Type) -> bool:
        is_reshaped = location in activity.reshaped and has_derivative(location, leaf)
        return is_reshaped or location in activity.written

    copy = _Copy(builder, activity, activity.varied.leading_to(needs_copy))
    zeros = _Zeros(builder, activity, activity.varied.leading_to(has_derivative))
    scratch = _Scratch(builder, activity, activity.receivers)
    primals, shadows = [], []
    for index, (parameter, value) in enumerate(zip(parameters, args, strict=True)):
        primals.append(copy.run(parameter, value) if index in indices else value)
        shadows.append((zeros if index in indices else scratch).run(parameter, value))
    return primals, shadows
