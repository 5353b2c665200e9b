"""Every occurrence of a part has a derivative of its own, which some values make impossible."""

from collections.abc import Callable, Container, Mapping

from letrec.analysis.moves import Location, Slot
from letrec.autodiff.walks.memo import MemoTables
from letrec.autodiff.walks.places import Places, recursive_types
from letrec.autodiff.walks.traversals import Walk
from letrec.ir.builder import Builder, constant, null
from letrec.ir.nodes import Node
from letrec.ir.types import INT, Heap, Record, Type
from letrec.primitives.derivative import FOR_DERIVATIVES, Unfolding
from letrec.primitives.failure import CHECK
from letrec.primitives.heap import GET_FIELD, NEW_RECORD, SET_FIELD
from letrec.primitives.scalar import (
    ADD,
    GREATER,
    GREATER_EQUAL,
    LESS_EQUAL,
    MAXIMUM,
    MINIMUM,
    MULTIPLY,
    SUBTRACT,
)

_VISITS_WITHOUT_MEMO = 2048
_ALWAYS_UNFOLDED = 1 << 23
_MOST_GROWTH = 16
"""Past `_ALWAYS_UNFOLDED` objects, the unfolding may be this many times the argument."""


class _Measure(Walk):
    """Counts the objects that unfolding would give, in time linear in those that there are."""

    name = "measure"
    rebuilds = False

    def __init__(self, builder: Builder, wanted: Mapping[Location, Type], how: Unfolding) -> None:
        super().__init__(builder, wanted)
        self._how = how
        self._memo, self._recursive = MemoTables(), recursive_types(self.heaps)
        counts = Record("counts", {"visits": INT, "size": INT})
        self.context["counts"] = builder.emit(NEW_RECORD, null(INT), null(INT), type=counts)
        self.context[MemoTables] = self._memo.new(builder)

    def _count(self, name: str, more: Node | None = None) -> Node:
        builder, counts = self.builder, self.context["counts"]
        count = builder.emit(GET_FIELD, counts, attr=name)
        if more:
            builder.emit(SET_FIELD, counts, builder.emit(ADD, count, more), attr=name)
        return count

    def visit_object(self, heap: Heap, value: Node, *peers: Node) -> Node:
        builder, memo, table = self.builder, self._memo, self.context[MemoTables]
        is_large = builder.apply(GREATER, self._count("visits", constant(1)), _VISITS_WITHOUT_MEMO)

        def reuse(size: Node) -> None:
            self._count("size", size)
            builder.ret(value)

        def look_up() -> None:
            size = memo.get(builder, table, value)
            builder.emit(CHECK, builder.apply(GREATER_EQUAL, size, 0), attr=self._how.cycle)
            builder.branch(builder.apply(GREATER, size, 0), lambda: reuse(size))
            memo.put(builder, table, value, constant(-1))

        def note(start: Node) -> None:
            size = builder.emit(SUBTRACT, self._count("size"), start)
            memo.put(builder, table, value, builder.apply(MINIMUM, size, 1 << 36))

        if heap not in self._recursive:
            return super().visit_object(heap, value)
        builder.branch(is_large, look_up)
        start = self._count("size", constant(1))
        super().visit_object(heap, value)
        builder.branch(is_large, lambda: note(start))
        return value

    def require_modest(self) -> None:
        builder = self.builder
        allowed = builder.apply(MULTIPLY, self._count("visits"), _MOST_GROWTH)
        limit = builder.apply(MAXIMUM, allowed, _ALWAYS_UNFOLDED)
        is_modest = builder.emit(LESS_EQUAL, self._count("size"), limit)
        builder.emit(CHECK, is_modest, attr=self._how.explosion)


def _is_entered(location: Location, how: Unfolding) -> bool:
    holder, path = location
    if isinstance(holder, Slot) and not how.enters_field(holder.owner, holder.name):
        return False
    return all(how.enters_tuple(key[1]) for key in path[:-1:2])  # type: ignore[index]


def require_trees(
    builder: Builder,
    values: Mapping[Node, Node],
    unfolded: Callable[[Location, Type], bool],
    how: Unfolding = FOR_DERIVATIVES,
    links: Container[Location] = (),
) -> None:
    """Writes the check for cycles and for exponential sharing. The values are keyed by holder."""
    places = Places(values)
    recursive, on_the_way = recursive_types(places.objects.values()), places.leading_to(unfolded)
    if wanted := places.leading_to(lambda at, leaf: at in on_the_way and leaf in recursive):
        entered = {
            at: leaf for at, leaf in wanted.items() if _is_entered(at, how) and at not in links
        }
        measure = _Measure(builder, entered, how)
        for holder, value in values.items():
            measure.run(holder, value)
        measure.require_modest()
