"""The decorators of `functools` that need more than the library can say."""

import functools
from itertools import permutations

from letrec.frontend.ops import WITH_ATTRIBUTES
from letrec.infer.interface import Context, rule
from letrec.ir.builder import constant
from letrec.ir.nodes import Node
from letrec.library.python import functions
from letrec.library.registry import takes_unions


@rule(WITH_ATTRIBUTES)
def _with_attributes(e: Context, function: Node) -> Node:
    return e.call(functions.WithAttributes, function)


def _derived_order(given: str, wanted: str, e: Context, a: Node, b: Node, /) -> Node:
    return e.call(
        functions.derived_order, f"__{given}__", given[0] == wanted[0], wanted[1] == "t", a, b
    )


for _given, _wanted in permutations(("lt", "le", "gt", "ge"), 2):
    _ordered: type = functools.total_ordering(type("ordered", (), {f"__{_given}__": None}))
    rule(getattr(_ordered, f"__{_wanted}__"))(functools.partial(_derived_order, _given, _wanted))


@rule(functools.wraps)
@takes_unions
def _wraps(e: Context, wrapped: Node) -> Node:
    """It copies nothing, and so the names of local functions can no longer be read."""
    e.program.called.add(functools.wraps)
    return constant(functions.itself)
