"""Which heap types can cross the boundary, and which can be part of a cycle."""

from collections.abc import Callable

from letrec.analysis.effects import assigned_fields
from letrec.analysis.type_properties import TypeProperties, heaps_within
from letrec.host.callouts import Host
from letrec.host.entry import Entry
from letrec.host.standins import stand_in_for
from letrec.ir.control import callee
from letrec.ir.nodes import Graph
from letrec.ir.traversal import functions, nodes_in
from letrec.ir.types import Heap, Type
from letrec.primitives.heap import NEW_RECORD, field_of
from letrec.primitives.host import CALL_HOST
from letrec.primitives.pullback import NEW_READER


def outgoing(entry: Entry) -> list[Heap]:
    """The heap types whose objects may have to know a counterpart in Python."""
    roots = [entry.function.result_type, *_given(entry, lambda host: True)]
    nodes = nodes_in(functions(entry.function))
    roots += (f.result_type for n in nodes if n.op is NEW_READER and (f := callee(n)))
    return [*heaps_within([*roots, *_stored(entry)]), *_stamped(entry)]


def _given(entry: Entry, is_chosen: Callable[[Host], bool]) -> list[Type]:
    nodes = nodes_in(functions(entry.function))
    hosts = (node for node in nodes if node.op is CALL_HOST and is_chosen(node.attr))
    return [arg.type for node in hosts for arg in node.args]


def _crossing(heap: Heap, name: str) -> Type:
    """What crosses the boundary for the sake of a field. A stand-in crosses whole."""
    return heap if stand_in_for(heap.cls) else heap.fields[name]


def _stored(entry: Entry) -> list[Type]:
    """What is written back."""
    return [_crossing(*field) for field in entry.sharing.written]


def _stamped(entry: Entry) -> list[Heap]:
    if not entry.sharing.takes_turns:
        return list(entry.sharing.lazy)
    roots = [parameter.type for parameter in entry.function.parameters]
    shared = heaps_within([*roots, *_given(entry, lambda host: host.is_callback)])
    return [heap for heap in shared if heap.volatile] + [heap for heap, _ in entry.sharing.written]


def lent(entry: Entry) -> list[Type]:
    """The types of what Python gets to keep while the call goes on."""
    if not entry.sharing.takes_turns:
        return []
    return [*_stored(entry), *_given(entry, lambda host: host.is_callback)]


def returning(entry: Entry) -> set[Heap]:
    """The heap types whose objects may be met again when a field is read again."""
    if not entry.sharing.takes_turns:
        return set()
    held = (_crossing(heap, name) for heap in _stamped(entry) for name in heap.volatile)
    return set(heaps_within(held, but_columns=True))


def unread(entry: Entry) -> frozenset[tuple[Heap, str]]:
    """The fields of arguments that need no conversion. A copy of an object needs them all."""
    if entry.takes_snapshots or not entry.unconsulted:
        return frozenset()
    nodes = list(nodes_in(functions(entry.function)))
    made = {node.type for node in nodes if node.op is NEW_RECORD}
    unused = entry.unconsulted.difference(map(field_of, nodes))
    return frozenset(field for field in unused if field[0] not in made)


def cyclic(entry: Graph) -> list[Heap]:
    """The heap types that lead back to themselves through a field that the program assigns."""
    assigned = assigned_fields(functions(entry))
    properties = TypeProperties(lambda heap, name: (heap, name) in assigned)
    return list(filter(properties.cyclic, heaps_within(type_ for type_, _ in assigned)))
