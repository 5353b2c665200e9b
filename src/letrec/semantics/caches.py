"""`functools.cache` and `lru_cache`.

A function that was cached outside gets an empty table in each call if nobody could tell: it has no
effects, depends only on its arguments, and gives values. Any other uses CPython's own table.
"""

import functools
from collections.abc import Iterable
from enum import IntEnum
from typing import Any

from letrec.analysis.effects import assigned_fields
from letrec.analysis.type_properties import heaps_within, is_visible
from letrec.errors import CompileError, Position
from letrec.host.bindings import CachedResults, EmptyCache
from letrec.infer.inputs import Revised
from letrec.infer.interface import Caller, rule
from letrec.infer.lattice import with_fields
from letrec.infer.program import Program, Specialization
from letrec.infer.starred import apply_named
from letrec.ir.builder import constant
from letrec.ir.nodes import Apply, Node
from letrec.ir.traversal import functions as functions_of
from letrec.ir.traversal import named_graph, nodes_in
from letrec.ir.types import Array, Handle, Heap, Record, Scalar, Type, parts
from letrec.library.python import caches, tables
from letrec.library.registry import takes_unions
from letrec.primitives.heap import field_of
from letrec.primitives.host import CALL_HOST


class _Table(IntEnum):
    OWN = 0
    SHARED = 1
    OWN_FOR_SLOPES = 2
    """A result from an earlier call would not depend on the objects that are differentiated."""


@rule(functools.cache)
@takes_unions
def _cache(e: Caller, function: Node, /) -> Node:
    return e.call(caches.memoized, function, e.call(tables.new_table, ()), None, False)


@rule(functools.lru_cache)
def _lru_cache(e: Caller, maxsize: Node | None = None, typed: Node | None = None) -> Node:
    is_typed = e.literal(typed, "`typed`") if typed else False
    if maxsize and not isinstance(maxsize.type, Scalar) and e.known(maxsize) is not None:
        return e.call(caches.bounded, 128, is_typed, maxsize)
    return e.call(functools.partial, caches.bounded, maxsize or 128, is_typed)


def _table(program: Program, cached: Any) -> _Table:
    return _Table(program.choices.verdicts.get(cached, _Table.OWN))


@rule(caches.table_of)
def _table_of(e: Caller, cached: Node) -> Node:
    known = e.known(cached)
    kind = CachedResults if _table(e.program, known) is _Table.SHARED else EmptyCache
    table = e.external(kind(known, "cache"), "cache")
    if isinstance(table.type, Record) and table.type.cls is dict:
        e.program.choices.open([tuple(table.type.fields)])
    return table


@rule(caches.is_typed)
def _is_typed(e: Caller, cached: Node) -> Node:
    return constant(bool(e.known(cached).cache_parameters()["typed"]))


@rule(caches.compute)
@takes_unions
def _compute(e: Caller, cached: Node, /, *args: Node, **named: Node) -> Node:
    function, own = e.call(getattr, cached, "__wrapped__"), e.specialization
    e.require_identity(function.type)
    before = set(own.graph.walk())
    result = apply_named(e, function, [*args, *named.values()], tuple(named))
    call = [node for node in own.graph.walk() if node not in before]
    given = [*args, *named.values()]
    where = e.program, own, e.builder.position
    own.reviews.append(functools.partial(_review, *where, e.known(cached), call, given, result))
    return result


def _review(
    program: Program,
    own: Specialization,
    position: Position | None,
    cached: Any,
    call: list[Apply],
    given: list[Node],
    result: Node,
) -> None:
    graphs = functions_of(*filter(None, (named_graph(x) for node in call for x in node.args)))
    nodes = [*call, *nodes_in(graphs)]
    variables = {name for b, name in program.externals.items() if type(b) is not EmptyCache}
    fields = filter(None, map(field_of, nodes))
    used = {name for heap, name in fields if heap is program.globals and name in variables}
    types = [program.lattice.canonical(value.type) for value in given]
    outside = [*types, *(program.globals.fields[name] for name in used)]
    reached = set(heaps_within(outside, but_columns=True))
    has_effects = (
        any(node.op is CALL_HOST and _has_effect(node) for node in nodes)
        or any(isinstance(part, Handle) for type_ in with_fields(outside) for part in parts(type_))
        or any(
            name in used if heap is program.globals else heap in reached and is_visible(heap, name)
            for heap, name in assigned_fields(graphs)
        )
    )
    is_bounded = cached.cache_parameters()["maxsize"] is not None
    has_slopes = own.order > 0 and bool(heaps_within(types))
    if has_effects and (is_bounded or has_slopes):
        name = getattr(cached, "__name__", "this function")
        how = "a bounded `lru_cache`" if is_bounded else "a cache by objects under a derivative"
        raise CompileError(
            f"`{name}` has effects, and compiled code cannot keep {how} for later calls",
            position,
            "use `functools.cache`" if is_bounded else "keep its results in a dict",
        )
    is_seen = has_effects or used or _can_change([*types, program.lattice.canonical(result.type)])
    wanted = _Table.OWN_FOR_SLOPES if has_slopes else _Table(bool(is_seen) and not is_bounded)
    if wanted > (before := _table(program, cached)):
        program.choices.verdicts[cached] = wanted
        if _Table.SHARED in (before, wanted):
            raise Revised


def _has_effect(node: Apply) -> bool:
    """A clock has no operands."""
    host = node.attr
    return host.is_callback or host.may_block or not node.args or isinstance(node.type, Handle)


def _can_change(types: Iterable[Type]) -> bool:
    return any(
        any(is_visible(part, name) for name in part.fields)
        if isinstance(part, Heap)
        else isinstance(part, Array | Handle)
        for type_ in with_fields(types)
        for part in parts(type_)
    )
