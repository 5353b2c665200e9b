"""Which heap types can cross the boundary, and which can be part of a cycle."""

from collections.abc import Iterable

from letrec.analysis.effects import assigned_fields
from letrec.analysis.type_properties import TypeProperties
from letrec.host.entry import Entry
from letrec.host.standins import stand_in_for
from letrec.ir.components import reachable
from letrec.ir.nodes import Graph
from letrec.ir.traversal import functions
from letrec.ir.types import Heap, Type, parts
from letrec.primitives.host import CALL_HOST


def _held_by(types: Iterable[Type]) -> list[Heap]:
    return [part for type_ in types for part in parts(type_) if isinstance(part, Heap)]


def _successors(type_: Heap) -> list[Heap]:
    return _held_by(type_.fields.values())


def within(types: Iterable[Type]) -> list[Heap]:
    """The heap types that values of these types can reach."""
    return reachable(_held_by(types), _successors)


def outgoing(entry: Entry) -> list[Heap]:
    """The heap types in the result, in what is written back, and in what is given to Python."""
    roots = [entry.function.result_type, *(type_.fields[name] for type_, name in entry.written)]
    roots += [type_ for type_, _ in entry.written if stand_in_for(type_.cls)]
    nodes = (node for function in functions(entry.function) for node in function.walk())
    roots += [arg.type for node in nodes if node.op is CALL_HOST for arg in node.args]
    return within(roots)


def cyclic(entry: Graph) -> list[Heap]:
    """The heap types that lead back to themselves through a field that the program assigns."""
    assigned = assigned_fields(functions(entry))
    properties = TypeProperties(lambda heap, name: (heap, name) in assigned)
    return list(filter(properties.cyclic, within(type_ for type_, _ in assigned)))
