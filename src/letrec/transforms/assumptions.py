"""Assuming that what holds of the arrays of one call will hold in later calls.

The entry checks that before it does anything else, and raises `Mismatch` if not. Nothing is assumed
inside a recursive type, where the check would have to remember what it has seen, or of what other
code may replace during the call.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

from letrec.analysis.aliases import arrays_in
from letrec.analysis.moves import Holder, Location, Path, Slot, slots_within, type_of, with_slots
from letrec.analysis.type_properties import TypeProperties, contents
from letrec.host.entry import Mismatch
from letrec.ir.builder import Builder
from letrec.ir.components import reachable
from letrec.ir.nodes import Graph, Node
from letrec.ir.types import ITEM, Array, Heap, List, Tuple, Type, Union
from letrec.primitives import heap
from letrec.primitives.aggregate import HAS_TAG, RETAG, TUPLE_GET
from letrec.primitives.crossing import Crossing
from letrec.primitives.failure import CHECK, Failure
from letrec.primitives.idioms import each

Tests = Callable[[Builder, Location, Node], Iterable[Node]]
"""Writes what must hold of an array."""

OTHER_ARRAY = Failure(Mismatch, "an array has another shape or order")


def sampled_arrays(entry: Graph, sample: Sequence[Any]) -> Iterator[tuple[Location, Any]]:
    """Each array among the arguments of one call, with its location."""
    types = [parameter.type for parameter in entry.parameters]
    cycles = filter(TypeProperties().recursive, reachable(types, contents))
    volatile = [slot for slot in slots_within(types) if slot.name in slot.owner.volatile]
    excluded = set(reachable([*cycles, *map(type_of, volatile)], contents))
    slots = [s for s in slots_within(types) if s.owner not in excluded and s not in volatile]
    wanted = _on_the_way(entry, list(arrays_in([*entry.parameters, *slots])))
    given = [(p, value) for p, value in zip(entry.parameters, sample, strict=True) if p in wanted]
    values = Crossing().enter(tuple(value for _, value in given), [p.type for p, _ in given])
    todo: list[tuple[Holder, Path, Type, Any]] = [
        (parameter, (), parameter.type, value)
        for (parameter, _), value in zip(given, values, strict=True)
    ]
    seen = set()
    while todo:
        holder, path, type_, value = todo.pop()
        if isinstance(type_, Union):
            type_, value = type_.member(value.key), value.value  # type: ignore[assignment]
        path = (*path, type_.key)
        if isinstance(type_, Array):
            yield (holder, path), value
        elif isinstance(type_, Tuple):
            todo += [(holder, (*path, i), item, value[i]) for i, item in enumerate(type_.items)]
        elif isinstance(type_, Heap) and value not in seen:
            seen.add(value)
            for name, field in type_.fields.items():
                if Slot(type_, name) in wanted:
                    items = value.contents if isinstance(type_, List) else [value.contents[name]]
                    todo += [(Slot(type_, name), (), field, item) for item in items]


def _leading_to(holders: Sequence[Holder], types: Sequence[Type]) -> set[Holder]:
    """Those of the holders whose values can lead to one of the types."""
    return {h for h in holders if not set(reachable([type_of(h)], contents)).isdisjoint(types)}


def _on_the_way(entry: Graph, locations: Sequence[Location]) -> set[Holder]:
    """The parameters and slots that hold these locations, or lead to objects that do."""
    holders = {holder for holder, _ in locations}
    owners = [holder.owner for holder in holders if isinstance(holder, Slot)]
    return holders | _leading_to(with_slots(entry.parameters), owners)


def guard(entry: Graph, assumed: Collection[Location], tests: Tests) -> None:
    """Make the entry check the arrays at these locations."""
    builder = Builder(entry, entry.body.first)
    wanted = _on_the_way(entry, list(assumed))

    def visit(holder: Holder, value: Node) -> None:
        if holder in wanted:
            check(holder, (), value)

    def check(holder: Holder, path: Path, value: Node) -> None:
        type_ = value.type
        if isinstance(type_, Union):
            for member in type_.members:
                with builder.when(builder.emit(HAS_TAG, value, attr=(member.key,))):
                    check(holder, path, builder.emit(RETAG, value, type=member))
        elif isinstance(type_, Tuple):
            for index in range(len(type_.items)):
                check(holder, (*path, type_.key, index), builder.emit(TUPLE_GET, value, attr=index))
        elif isinstance(type_, Array):
            location = holder, (*path, type_.key)
            for test in tests(builder, location, value) if location in assumed else ():
                builder.emit(CHECK, test, attr=OTHER_ARRAY)
        elif isinstance(type_, List) and Slot(type_, ITEM) in wanted:
            with each(builder, builder.emit(heap.LENGTH, value)) as place:
                visit(Slot(type_, ITEM), builder.emit(heap.GET_ITEM, value, place))
        elif isinstance(type_, Heap) and not isinstance(type_, List):
            for name in type_.fields:
                visit(Slot(type_, name), builder.emit(heap.GET_FIELD, value, attr=name))

    for parameter in entry.parameters:
        visit(parameter, parameter)
