"""The decorators of `functools` that need more than the library can say."""

import functools
from itertools import permutations

from letrec.host.bindings import EmptyCache
from letrec.infer.calls import Caller, rule
from letrec.ir.builder import constant
from letrec.ir.nodes import Node
from letrec.ir.types import Scalar
from letrec.library.python import functions, tables
from letrec.library.registry import takes_unions


@rule(functools.cache)
@takes_unions
def _cache(e: Caller, function: Node, /) -> Node:
    return e.call(functions.memoized, function, e.call(tables.new_table, ()))


@rule(functools.lru_cache)
def _lru_cache(e: Caller, maxsize: Node | None = None, typed: Node | None = None) -> Node:
    """A bound on the size only saves memory, so there is none."""
    if typed and e.known(typed) is not False:
        e.unsupported("`lru_cache` with `typed` is not supported", "leave it out")
    decorates = maxsize and not isinstance(maxsize.type, Scalar) and e.known(maxsize) is not None
    return _cache(e, maxsize) if maxsize and decorates else constant(functools.cache)


@rule(functions.cache_of)
def _cache_of(e: Caller, cached: Node) -> Node:
    return e.external(EmptyCache(e.known(cached), "cache"), "cache")


def _derived_order(given: str, wanted: str, e: Caller, a: Node, b: Node, /) -> Node:
    return e.call(
        functions.derived_order, f"__{given}__", given[0] == wanted[0], wanted[1] == "t", a, b
    )


for _given, _wanted in permutations(("lt", "le", "gt", "ge"), 2):
    _ordered: type = functools.total_ordering(type("ordered", (), {f"__{_given}__": None}))
    rule(getattr(_ordered, f"__{_wanted}__"))(functools.partial(_derived_order, _given, _wanted))


@rule(functools.wraps)
@takes_unions
def _wraps(e: Caller, wrapped: Node) -> Node:
    """It copies nothing, and so the names of local functions can no longer be read."""
    e.program.called.add(functools.wraps)
    return constant(functions.itself)
