"""Short vectors in registers.

An array operation costs an allocation and a call, which is most of its time if the array has three
elements. Where extents are constant and small, kernels become scalar code, arrays are passed round
as tuples, and promotion then removes what is left of them. This comes before differentiation, so
that their adjoints are scalars too.
"""

from collections.abc import Sequence
from typing import Any

from letrec.analysis.extents import Extents
from letrec.ir.builder import constant
from letrec.ir.nodes import Constant, Graph
from letrec.ir.traversal import functions, nodes_in
from letrec.primitives.derivative import Directions
from letrec.transforms.short_vectors import speculation
from letrec.transforms.short_vectors.components import slow_kernels, take_apart
from letrec.transforms.short_vectors.expansion import EXPANDABLE, expand_short_operations
from letrec.transforms.short_vectors.jacobians import small_jacobians, write_out_jacobians
from letrec.transforms.short_vectors.passing import pass_by_value
from letrec.transforms.simplify import simplify


def shorten(entry: Graph, sample: Sequence[Any] | None = None) -> None:
    """Given a `sample` of its arguments, the entry may come to refuse those of other shapes."""
    has_operations = any(node.op in EXPANDABLE for node in nodes_in(functions(entry)))
    if not (has_operations or speculation.may_unroll(entry, sample)):
        return
    assumed, extents = speculation.choose(entry, sample)
    has_short_rows = bool(slow_kernels(extents))
    if expand_short_operations(extents) or assumed or has_short_rows or small_jacobians(extents):
        _use_extents(entry, assumed)
        while _has_jacobians(entry):
            simplify(entry)
            if not write_out_jacobians(entry, Extents(entry, assumed)):
                break
            expand_short_operations(Extents(entry, assumed))
            _use_extents(entry, assumed)
        # It comes last, since what was assumed would fold its tests away.
        speculation.guard(entry, assumed)
        simplify(entry)
    if has_short_rows and take_apart(Extents(entry, assumed)):
        simplify(entry)


def _has_jacobians(entry: Graph) -> bool:
    return any(isinstance(node.attr, Directions) for node in nodes_in(functions(entry)))


def _use_extents(entry: Graph, assumed: speculation.Assumptions) -> None:
    extents = Extents(entry, assumed)
    _fold_numbers(extents)
    pass_by_value(entry, extents)


def _fold_numbers(extents: Extents) -> None:
    for node in extents.reached:
        for index, arg in enumerate(node.args):
            if not isinstance(arg, Constant) and (number := extents.number(arg)) is not None:
                node.args[index] = constant(number, arg.type)
