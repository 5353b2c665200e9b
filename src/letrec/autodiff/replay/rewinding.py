"""Putting arrays and objects back as they were, in place, so that all their aliases follow."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

from letrec.analysis.moves import Holder, Location, Slot, slots
from letrec.autodiff.journal import call_python
from letrec.autodiff.walks.places import Places
from letrec.autodiff.walks.traversals import OnceWalk, PairWalk
from letrec.host import replay
from letrec.ir.builder import Builder, constant, null
from letrec.ir.nodes import Graph, Node
from letrec.ir.types import NONE, Array, Handle, Heap, List, Record, Scalar, Type
from letrec.primitives.array import LOAD, OVERLAPS, STORE, WRITABLE
from letrec.primitives.failure import CHECK, Failure
from letrec.primitives.heap import (
    APPEND,
    GET_FIELD,
    GET_ITEM,
    LENGTH,
    NEW_LIST,
    NEW_RECORD,
    POP,
    SAME_OBJECT,
    SET_FIELD,
)
from letrec.primitives.idioms import copy_array, count_up, each_element, store_array, unless_null
from letrec.primitives.scalar import ADD, AND, EQUAL, NOT_EQUAL, OR

_READ_ONLY = Failure(
    ValueError,
    "cannot differentiate: a checkpoint reads a read-only view of an array that has been written "
    "since; give it a copy of the view",
)
_CALLBACK_WRITES = Failure(
    ValueError,
    "cannot differentiate: a callback writes to an array that the function was given or "
    "captures; let it return the new values",
)


class _CollectMutable(OnceWalk):
    """Lists the arrays and objects that may change, by type."""

    name = "collect"
    rebuilds = False

    def __init__(self, builder: Builder, places: Places, chosen: Mapping[Location, Type]) -> None:
        super().__init__(builder, places.leading_to(lambda at, _: at in chosen))
        self.chosen = chosen
        for type_ in dict.fromkeys(chosen.values()):
            self.context["found", type_] = builder.emit(NEW_LIST, type=List(type_))

    def _note(self, value: Node) -> list[Node]:
        if found := self.context.get(("found", value.type)):
            self.builder.emit(APPEND, found, value)
        return []

    def visit(self, location: Location, value: Node, *peers: Node) -> Node:
        if isinstance(value.type, Array):
            unless_null(self.builder, value, lambda: self._note(value))
        else:
            self._note(value)
        return value

    def first_visit(self, heap: Heap, value: Node, *peers: Node) -> Node:
        self._note(value)
        return super().first_visit(heap, value)


class Rewinder:
    """The changeable parts of some values. A *state* has a list of copies for each type of part."""

    def __init__(
        self, places: Places, chosen: Mapping[Location, Type], assigned: Collection[Slot]
    ) -> None:
        self._places, self._chosen, self._assigned = places, chosen, assigned
        self._functions: dict[tuple[object, Type], Graph] = {}

    def collect(
        self, builder: Builder, holders: Sequence[Holder], values: Sequence[Node]
    ) -> list[Node]:
        """The parts themselves, in a list for each type."""
        walk = _CollectMutable(builder, self._places, self._chosen)
        for holder, value in zip(holders, values, strict=True):
            walk.run(holder, value)
        return [walk.context["found", type_] for type_ in dict.fromkeys(self._chosen.values())]

    def capture(self, builder: Builder, parts: Sequence[Node]) -> list[Node]:
        state: list[Node] = [builder.emit(NEW_LIST, type=found.type) for found in parts]
        self._for_each(builder, self._capture, parts, state)
        return state

    def assign(self, builder: Builder, parts: Sequence[Node], state: Sequence[Node]) -> None:
        self._for_each(builder, self._assign, parts, state)

    def require_assigned(
        self, builder: Builder, parts: Sequence[Node], state: Sequence[Node]
    ) -> None:
        """A read-only view can only be put back through another name for its memory."""
        self._for_each(builder, self._compare, parts, state)

    @contextmanager
    def forbidding_writes(self, builder: Builder, arrays: Sequence[Node]) -> Iterator[None]:
        """Raises if a callback within changes one. Those that are read-only cost nothing."""
        state: list[Node] = [builder.emit(NEW_LIST, type=found.type) for found in arrays]
        self._for_each(builder, self._capture_writable, arrays, state)
        yield
        self._for_each(builder, self._compare_writable, arrays, state)

    def _for_each(
        self,
        builder: Builder,
        step: Callable[[Builder, Node, Node, Node], None],
        parts: Sequence[Node],
        state: Sequence[Node],
    ) -> None:
        for found, copies in zip(parts, state, strict=True):
            if (step, found.type) not in self._functions:
                self._functions[step, found.type] = self._loop(step, found.type)
            builder.call(self._functions[step, found.type], found, copies)

    def _loop(self, step: Callable[[Builder, Node, Node, Node], None], type_: Type) -> Graph:
        b = Builder(Graph(step.__name__.strip("_")))
        b.graph.result_type = NONE
        found, copies = b.graph.add_parameter(type_), b.graph.add_parameter(type_)
        count_up(b, b.emit(LENGTH, found), lambda i: step(b, b.emit(GET_ITEM, found, i), copies, i))
        b.ret(constant(None))
        return b.graph

    def _capture(self, b: Builder, part: Node, copies: Node, index: Node) -> None:
        type_ = part.type
        if isinstance(type_, Array):
            copy = copy_array(b, part)
        elif isinstance(type_, Handle):
            copy = call_python(b, replay.copy_generator, type_, part)
        elif isinstance(type_, Record):
            fields = [b.emit(GET_FIELD, part, attr=name) for name in type_.fields]
            copy = b.emit(NEW_RECORD, *fields, type=type_)
        else:
            _extend(b, copy := b.emit(NEW_LIST, type=type_), part)
        b.emit(APPEND, copies, copy)

    def _assign(self, b: Builder, part: Node, copies: Node, index: Node) -> None:
        type_, copy = part.type, b.emit(GET_ITEM, copies, index)
        if isinstance(type_, Array):
            b.branch(b.emit(WRITABLE, part), lambda: store_array(b, part, copy))
        elif isinstance(type_, Handle):
            call_python(b, replay.assign_generator, NONE, part, copy)
        elif isinstance(type_, Record):
            for name in (slot.name for slot in slots(type_) if slot in self._assigned):
                b.emit(SET_FIELD, part, b.emit(GET_FIELD, copy, attr=name), attr=name)
        else:
            count_up(b, b.emit(LENGTH, part), lambda _: b.emit(POP, part))
            _extend(b, part, copy)

    def _capture_writable(self, b: Builder, part: Node, copies: Node, index: Node) -> None:
        (copy,) = b.branch(b.emit(WRITABLE, part), lambda: [copy_array(b, part)], lambda: [part])
        b.emit(APPEND, copies, copy)

    def _compare(self, b: Builder, part: Node, copies: Node, index: Node) -> None:
        if isinstance(part.type, Array):
            copy = b.emit(GET_ITEM, copies, index)
            b.branch(
                b.emit(WRITABLE, part), tuple, partial(_require_same, b, part, copy, _READ_ONLY)
            )

    def _compare_writable(self, b: Builder, part: Node, copies: Node, index: Node) -> None:
        copy = b.emit(GET_ITEM, copies, index)
        b.branch(b.emit(WRITABLE, part), partial(_require_same, b, part, copy, _CALLBACK_WRITES))


def _require_same(b: Builder, array: Node, copy: Node, failure: Failure) -> None:
    def compare(*addresses: list[Node]) -> None:
        now, then = (b.emit(LOAD, *address) for address in addresses)
        both_nan = b.emit(AND, b.emit(NOT_EQUAL, now, now), b.emit(NOT_EQUAL, then, then))
        b.emit(CHECK, b.emit(OR, b.emit(EQUAL, now, then), both_nan), attr=failure)

    each_element(b, [array, copy], compare)


def _extend(builder: Builder, items: Node, more: Node) -> None:
    emit = builder.emit
    count_up(builder, emit(LENGTH, more), lambda i: emit(APPEND, items, emit(GET_ITEM, more, i)))


class AdjointTransfer(OnceWalk, PairWalk):
    """Moves adjoints into shadows from their peers, which an earlier run of the same code made."""

    name = "transfer"

    def visit(self, location: Location, value: Node, *peers: Node) -> Node:
        b, (peer,) = self.builder, peers
        if isinstance(value.type, Scalar):
            return b.emit(ADD, value, peer)

        # Singly, and leaving zero, because views may show one element in several places.
        def move(target: list[Node], source: list[Node]) -> None:
            amount = b.emit(LOAD, *source)
            b.emit(STORE, *source, null(amount.type))
            b.emit(STORE, *target, b.emit(ADD, b.emit(LOAD, *target), amount))

        def move_all() -> list[Node]:
            is_older = b.emit(OVERLAPS, value, peer)
            return b.branch(is_older, tuple, lambda: each_element(b, [value, peer], move))

        unless_null(b, value, move_all)
        return value

    def visit_object(self, heap: Heap, value: Node, *peers: Node) -> Node:
        builder = self.builder
        builder.branch(builder.emit(SAME_OBJECT, value, *peers), lambda: builder.ret(value))
        return super().visit_object(heap, value, *peers)

    def first_visit(self, heap: Heap, value: Node, *peers: Node) -> Node:
        self.between(slots(heap), value, *peers)
        return value
