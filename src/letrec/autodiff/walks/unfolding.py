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
from letrec.primitives.heap import NEW_RECORD
from letrec.primitives.idioms import advance, get
from letrec.primitives.scalar import (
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

    def visit_object(self, heap: Heap, value: Node, *peers: Node) -> Node:
        b, memo = self.builder, self._memo
        counts, table = self.context["counts"], self.context[MemoTables]
        is_large = b.apply(GREATER, advance(b, counts, 1, "visits"), _VISITS_WITHOUT_MEMO)
        if heap not in self._recursive:
            return super().visit_object(heap, value)
        with b.when(is_large):
            size = memo.get(b, table, value)
            b.emit(CHECK, b.apply(GREATER_EQUAL, size, 0), attr=self._how.cycle)
            with b.when(b.apply(GREATER, size, 0)):
                advance(b, counts, size, "size")
                b.ret(value)
            memo.put(b, table, value, constant(-1))
        start = advance(b, counts, 1, "size")
        super().visit_object(heap, value)
        with b.when(is_large):
            size = b.emit(SUBTRACT, get(b, counts, "size"), start)
            memo.put(b, table, value, b.apply(MINIMUM, size, 1 << 36))
        return value

    def require_modest(self) -> None:
        b, counts = self.builder, self.context["counts"]
        allowed = b.apply(MULTIPLY, get(b, counts, "visits"), _MOST_GROWTH)
        limit = b.apply(MAXIMUM, allowed, _ALWAYS_UNFOLDED)
        b.emit(CHECK, b.emit(LESS_EQUAL, get(b, counts, "size"), limit), attr=self._how.explosion)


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
    if wanted := places.leading_to(lambda at, leaf: at in on_the_way and leaf in recursive, links):
        measure = _Measure(
            builder, {at: t for at, t in wanted.items() if _is_entered(at, how)}, how
        )
        measure.run_all(values)
        measure.require_modest()
