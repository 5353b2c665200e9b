"""Generated code that walks values of any type.

A walk visits only the wanted locations, and has one function for each heap type on the way.
"""

from collections import Counter
from collections.abc import Callable, Container, Mapping, Sequence
from functools import partial

from letrec.analysis.moves import Holder, Location, Path, Slot, slots
from letrec.autodiff.flow import paths_among
from letrec.autodiff.idioms import each_item
from letrec.autodiff.journal import call_python
from letrec.autodiff.leaves import is_float, leaves, map_leaves, read_leaf
from letrec.autodiff.walks.memo import MemoTables, numbered
from letrec.autodiff.walks.places import recursive_types
from letrec.host import replay
from letrec.ir.builder import Builder, null
from letrec.ir.nodes import Graph, Node
from letrec.ir.types import Array, Handle, Heap, List, Record, Type
from letrec.primitives.aggregate import IS_NULL
from letrec.primitives.array import WRITABLE
from letrec.primitives.heap import (
    APPEND,
    GET_FIELD,
    GET_ITEM,
    LENGTH,
    NEW_LIST,
    NEW_RECORD,
    SET_FIELD,
    SET_ITEM,
)
from letrec.primitives.idioms import copy_array, count_up, unless_null
from letrec.transforms.memory_order.writing import in_order_of


class Walk:
    """Rebuilds values, with `visit` applied at each wanted location that is not a heap object.

    A part that occurs twice is visited twice. Peers of the same shape can be walked alongside.
    """

    name: str
    keeps_rest = True
    """Whether the parts that are not wanted are shared with the original, or `NULL`."""
    rebuilds = True
    peers = 0

    def __init__(self, builder: Builder, wanted: Mapping[Location, Type]) -> None:
        self.builder = builder
        self.wanted = wanted
        self.heaps = list(dict.fromkeys(t for t in wanted.values() if isinstance(t, Heap)))
        self.context: dict[object, Node] = {}
        """Values that every generated function is handed."""
        self._functions: dict[Heap, Graph] = {}
        self._unbuilt: list[Heap] = []

    def visit(self, location: Location, value: Node, *peers: Node) -> Node:
        return value

    def run(self, holder: Holder, value: Node, *peers: Node) -> Node:
        """The new form of `value`, which is at the locations of `holder`."""
        result = self.walk(holder, value, *peers)
        self.finish()
        return result

    def run_all(self, values: Mapping[Node, Node]) -> list[Node]:
        """The same for several values, keyed by their holders."""
        return [self.run(holder, value) for holder, value in values.items()]

    def finish(self) -> None:
        """Writes the functions that `walk` has called."""
        while self._unbuilt:
            self._build(self._unbuilt.pop())

    def walk(self, holder: Holder, value: Node, *peers: Node) -> Node:
        def change(path: Path, leaf: Node) -> Node:
            beside = [read_leaf(self.builder, peer, path) for peer in peers]
            return self.visit_leaf((holder, path), leaf, *beside)

        rest = None if self.keeps_rest else null(value.type)
        return map_leaves(self.builder, value, paths_among(holder, self.wanted), change, rest)

    def visit_leaf(self, location: Location, value: Node, *peers: Node) -> Node:
        heap = self.wanted[location]
        if not isinstance(heap, Heap):
            return self.visit(location, value, *peers)
        args = [value, *peers, *self.context.values()]
        if heap not in self._functions:
            function = self._functions[heap] = Graph(f"{self.name}.{heap}")
            function.result_type = heap
            for arg in args:
                function.add_parameter(arg.type)
            self._unbuilt.append(heap)
        return self.builder.call(self._functions[heap], *args)

    def _build(self, heap: Heap) -> None:
        builder, function, context = self.builder, self._functions[heap], self.context
        value, *rest = function.parameters
        self.context = dict(zip(context, rest[self.peers :], strict=True))
        with builder.inside(function):
            builder.branch(builder.emit(IS_NULL, value), lambda: builder.ret(null(heap)))
            builder.ret(self.visit_object(heap, value, *rest[: self.peers]))
        self.context = context

    def visit_object(self, heap: Heap, value: Node, *peers: Node) -> Node:
        builder = self.builder
        if isinstance(heap, Record):
            fields = self.fields(heap, value)
            return builder.emit(NEW_RECORD, *fields, type=heap) if self.rebuilds else value
        result = builder.emit(NEW_LIST, type=heap) if self.rebuilds else value
        self.fill_list(heap, value, result)
        return result

    def fields(self, heap: Heap, record: Node) -> list[Node]:
        emit = self.builder.emit
        return [self.walk(slot, emit(GET_FIELD, record, attr=slot.name)) for slot in slots(heap)]

    def fill_list(self, heap: Heap, items: Node, result: Node) -> None:
        builder, (slot,) = self.builder, slots(heap)
        if self.rebuilds or paths_among(slot, self.wanted):
            with each_item(builder, items) as (_, item):
                item = self.walk(slot, item)
                if self.rebuilds:
                    builder.emit(APPEND, result, item)

    def if_present(self, location: Location, array: Node, make: Callable[[], Node]) -> Node:
        """An object's fields may be `NULL` until it is initialised."""
        if isinstance(location[0], Slot):
            return unless_null(self.builder, array, lambda: [make()])[0]
        return make()


class PairWalk(Walk):
    """Changes a value in place, by what is in a peer."""

    rebuilds = False
    peers = 1

    def between(self, chosen: Sequence[Slot], target: Node, source: Node) -> None:
        """Visits some slots of one object."""
        b = self.builder

        def transfer(slot: Slot, *index: Node) -> None:
            get, put, name = (
                (GET_ITEM, SET_ITEM, None) if index else (GET_FIELD, SET_FIELD, slot.name)
            )
            total = self.walk(slot, *(b.emit(get, v, *index, attr=name) for v in (target, source)))
            if any(map(is_float, leaves(slot.type).values())):
                b.emit(put, target, *index, total, attr=name)

        for slot in (slot for slot in chosen if paths_among(slot, self.wanted)):
            if isinstance(slot.owner, Record):
                transfer(slot)
            else:
                count_up(b, b.emit(LENGTH, target), partial(transfer, slot))


def _met_once(wanted: Mapping[Location, Type]) -> set[Type]:
    """The heap types to whose objects there is only one way, through no list."""
    ways = Counter(wanted.values())
    owners = {
        leaf: holder.owner if isinstance(holder, Slot) else None
        for (holder, _), leaf in wanted.items()
        if isinstance(leaf, Heap) and ways[leaf] == 1
    }
    found: set[Type] = set()
    while new := {
        heap
        for heap, owner in owners.items()
        if heap not in found and (owner is None or (isinstance(owner, Record) and owner in found))
    }:
        found |= new
    return found


class OnceWalk(Walk):
    """Visits each object once, so what is shared or cyclic is so in the result too."""

    def __init__(self, builder: Builder, wanted: Mapping[Location, Type]) -> None:
        super().__init__(builder, wanted)
        once = _met_once(wanted)
        self._memo, self._recursive = MemoTables(), recursive_types(self.heaps)
        handles = dict.fromkeys(t for t in wanted.values() if isinstance(t, Handle))
        self._repeating = [*(heap for heap in self.heaps if heap not in once), *handles]
        if self._repeating:
            self.context[MemoTables] = self._memo.new(builder)
        for heap in self._repeating:
            self.context[heap] = builder.emit(NEW_LIST, type=List(heap))

    def visit_object(self, heap: Heap, value: Node, *peers: Node) -> Node:
        if heap not in self._repeating:
            return self.first_visit(heap, value, *peers)
        return self.once(value, lambda remember: self._first_of_many(heap, remember, value, *peers))

    def once(self, value: Node, make: Callable[[Callable[[Node], Node]], Node]) -> Node:
        """What `make` gave for this value before, or else what it gives and has remembered now."""
        builder, table, results = self.builder, self.context[MemoTables], self.context[value.type]
        number = self._memo.get(builder, table, value)

        def remember(result: Node) -> Node:
            self._memo.append(builder, table, value, results, result)
            return result

        return numbered(builder, results, number, lambda: make(remember))

    def _first_of_many(
        self, heap: Heap, remember: Callable[[Node], Node], value: Node, *peers: Node
    ) -> Node:
        builder = self.builder
        if not self.rebuilds:
            return self.first_visit(heap, remember(value), *peers)
        if heap not in self._recursive:
            return remember(self.first_visit(heap, value))
        # What is inside may lead back here, so the new object exists before its contents do.
        if isinstance(heap, List):
            result = remember(builder.emit(NEW_LIST, type=heap))
            self.fill_list(heap, value, result)
            return result
        result = remember(builder.emit(NEW_RECORD, *map(null, heap.fields.values()), type=heap))
        for name, field in zip(heap.fields, self.fields(heap, value), strict=True):
            builder.emit(SET_FIELD, result, field, attr=name)
        return result

    def first_visit(self, heap: Heap, value: Node, *peers: Node) -> Node:
        return super().visit_object(heap, value, *peers)


class StateCopier(OnceWalk):
    """Copies the wanted arrays, objects and random generators."""

    name = "snapshot"
    borrowed: Container[Location] = ()
    """Where an array that is read-only is kept as it is."""
    keeps_order = False

    def visit(self, location: Location, value: Node, *peers: Node) -> Node:
        builder = self.builder
        if isinstance(value.type, Array):
            return self.if_present(location, value, partial(self._array, location, value))
        copy = partial(call_python, builder, replay.copy_generator, value.type, value)
        return self.once(value, lambda remember: remember(copy()))

    def _array(self, location: Location, array: Node) -> Node:
        builder = self.builder
        if location not in self.borrowed:
            return self._copy(array)
        may_change = builder.emit(WRITABLE, array)
        return builder.branch(may_change, lambda: [self._copy(array)], lambda: [array])[0]

    def _copy(self, array: Node) -> Node:
        copy = copy_array(self.builder, array)
        has_order = self.keeps_order and isinstance(array.type, Array) and array.type.rank > 1
        return in_order_of(self.builder, copy, array) if has_order else copy
