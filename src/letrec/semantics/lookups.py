"""Searching a dict or set from outside where it is, for as long as that beats converting it."""

import operator
from typing import Any

from letrec.host.callouts import Host
from letrec.infer.interface import Caller, rule
from letrec.infer.lattice import heaps_in
from letrec.ir.builder import constant
from letrec.ir.nodes import Node
from letrec.ir.types import BOOL, ITEM, NEVER, NONE, STR, List, Record, Scalar, Tuple, Type, parts
from letrec.library.python import remote
from letrec.library.registry import takes_unions
from letrec.primitives.host import CALL_HOST
from letrec.primitives.sharing import IS_REMOTE


def _is_plain(key: Type) -> bool:
    """Whether Python can hash it without running bytecode, and no slope is lost on the way."""
    return all(
        part in (STR, NONE)
        or (isinstance(part, Scalar) and not part.is_float)
        or (isinstance(part, Tuple) and part.kind is tuple)
        for part in parts(key)
    )


def _values(e: Caller, table: Node) -> Type:
    assert isinstance(table.type, Record)
    column = e.field_type(table.type, "_values")
    return e.field_type(column, ITEM) if isinstance(column, List) else NEVER


@rule(remote.is_remote)
@takes_unions
def _is_remote(e: Caller, table: Node, key: Node) -> Node:
    """A derivative takes its arguments apart, and so needs them whole."""
    program, type_ = e.program, table.type
    given = () if e.specialization.order else program.adopt.copies.values()
    is_outside = isinstance(type_, Record) and any(
        e.lattice.find(heap) is type_ for heap in (*given, *heaps_in([program.globals]))
    )
    if not (is_outside and _is_plain(key.type)):
        return constant(False)
    assert isinstance(type_, Record)
    if "_values" in type_.fields and _values(e, table) is NEVER:
        return constant(False)
    return e.emit(IS_REMOTE, table)


@rule(remote.has_key, search=operator.contains)
@rule(remote.value_at, search=operator.getitem)
@takes_unions
def _search(search: Any, e: Caller, table: Node, key: Node) -> Node:
    host = Host(search.__name__, search, is_lookup=True)
    type_ = BOOL if search is operator.contains else _values(e, table)
    return e.emit(CALL_HOST, table, key, attr=host, type=type_)
