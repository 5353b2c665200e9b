"""The simplifier: typed, closed IR to smaller IR with the same results, effects and errors."""

from letrec.analysis.call_graph import CallGraph
from letrec.analysis.effects import Effects
from letrec.ir.manager import Manager
from letrec.ir.nodes import Graph
from letrec.ir.rewrite import Firing
from letrec.primitives.kernel import KERNEL, UPDATE
from letrec.primitives.masks import COUNT
from letrec.transforms import control_rules, data_rules, scalar_rules, unrolling
from letrec.transforms.dead_code import remove_dead_code
from letrec.transforms.folding import fold_calls, fold_wide
from letrec.transforms.fusion import rules as kernel_rules
from letrec.transforms.fusion.merging import fuse_kernels
from letrec.transforms.inlining import (
    inline_single_calls,
    inline_small_callees,
    propagate_arguments,
)
from letrec.transforms.rewriter import Simplifier
from letrec.transforms.scalar_replacement import promote_objects
from letrec.transforms.value_numbering import remove_redundancy, remove_rereads
from letrec.transforms.zero_cotangents import skip_zero_cotangents, zero_cotangent

RULES = (
    *scalar_rules.RULES,
    *data_rules.RULES,
    *control_rules.RULES,
    fold_calls,
    fold_wide,
    *kernel_rules.RULES,
    *unrolling.RULES,
)

_MOST_ROUNDS = 6


def simplify(function: Graph, *, validate: bool = False) -> list[Firing]:
    """Simplify `function` and all that it reaches, in place, and tell what fired.

    With `validate`, each firing is checked, so that a faulty rule is caught in the act.
    """
    simplifier = Simplifier(Manager(function), RULES, validate=validate)
    _simplify(simplifier)
    if COUNT in simplifier.manager.primitives_total(function):
        from letrec.transforms.fusion.masks import resolve_masks

        resolve_masks(simplifier)
        _simplify(simplifier)
    return simplifier.trace


def optimize(function: Graph) -> None:
    """`simplify`, for after differentiation: the sign of a zero cotangent may change."""
    manager = Manager(function)
    simplifier = Simplifier(manager, (*RULES, zero_cotangent), validate=False)
    _simplify(simplifier)
    remove_rereads(simplifier)
    for graph in manager.graphs:
        if graph in manager:
            skip_zero_cotangents(simplifier, graph)
    if KERNEL in (used := manager.primitives_total(function)) or UPDATE in used:
        from letrec.transforms.fusion.final import fuse_finally

        effects = Effects(manager)
        for graph in manager.graphs:
            fuse_finally(simplifier, graph, effects)


def _simplify(simplifier: Simplifier) -> list[Firing]:
    manager = simplifier.manager
    with manager.transaction(validate=False):
        manager.remove_unused_nodes()
    simplifier.run()
    pending = set(manager.graphs)
    for _ in range(_MOST_ROUNDS):
        effects = Effects(manager)
        for graph in reversed(CallGraph(manager).topological_order()):
            if graph in pending and graph in manager:
                _simplify_function(simplifier, graph, effects)
        middle = len(simplifier.trace)
        inline_single_calls(simplifier)
        remove_dead_code(simplifier, effects)
        for graph in manager.graphs:
            if graph in manager:
                propagate_arguments(simplifier, graph)
        if len(simplifier.trace) == middle:
            break
        pending = {firing.function for firing in simplifier.trace[middle:]}
    return simplifier.trace


def _simplify_function(simplifier: Simplifier, function: Graph, effects: Effects) -> None:
    inline_small_callees(simplifier, function)
    for _ in range(_MOST_ROUNDS):
        promote_objects(simplifier, function)
        start = len(simplifier.trace)
        remove_redundancy(simplifier, function, effects)
        # Only what the rules made of its findings can give the walk more to find.
        if len(simplifier.trace) <= start + 1:
            break
    fuse_kernels(simplifier, function, effects)
