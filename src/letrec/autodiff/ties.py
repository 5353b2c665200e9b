"""Gives the variables of `primitives/ties.py` a record, which the entry makes and hands down."""

from letrec.autodiff.journal import with_parameter
from letrec.ir.builder import Builder, null
from letrec.ir.control import UNREACHABLE
from letrec.ir.nodes import Apply, Body, Graph, Node
from letrec.ir.traversal import functions
from letrec.ir.types import FLOAT, NEVER, Record
from letrec.primitives.heap import GET_FIELD, NEW_RECORD, SET_FIELD
from letrec.primitives.ties import GET_TIES, SET_TIES, VARIABLES


def _is_access(node: Apply) -> bool:
    return node.op in (GET_TIES, SET_TIES)


def _access_field(node: Apply, record: Node) -> None:
    node.op, node.args = GET_FIELD if node.op is GET_TIES else SET_FIELD, [record, *node.args]


def place_variables(entry: Graph) -> None:
    type_ = Record("ties", dict.fromkeys(VARIABLES, FLOAT))
    users = [graph for graph in functions(entry) if any(map(_is_access, graph.walk()))]
    body = with_parameter(entry, users, type_, _is_access, _access_field)
    entry.body = Body(entry)
    builder = Builder(entry, position=entry.position)
    record = builder.emit(NEW_RECORD, *map(null, type_.fields.values()), type=type_)
    result = builder.call(body, *entry.parameters, record)
    builder.emit(UNREACHABLE) if result.type is NEVER else builder.ret(result)
