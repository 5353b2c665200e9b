"""Loops that run a *block* of items at a time, if those work on arrays or walk one structure.

`trips` copies a trip into a function of its own, whose `branches` and `results` are then prepared.
`vectorize.items` adds the axis, `work` judges the gain, and `sizes` measures. `mapped` writes the
blocks of a `vmap`. Items of scalar code are left to the vectoriser.

`unasked` finds plain loops, and `selection` judges each. `courses` tells the trips to come,
`fission` divides a trip into the work `ahead` and the rest, and `plain` rewrites it.
"""

from letrec.analysis.call_graph import call_groups, is_recursive
from letrec.ir.control import LOOP
from letrec.ir.nodes import Apply, Graph
from letrec.ir.traversal import functions, named_graph, nodes_in
from letrec.primitives.array import MATMUL, MATMUL_ADD
from letrec.primitives.derivative import CUSTOM, REQUESTS, Sparse
from letrec.primitives.kernel import KERNEL, UPDATE
from letrec.primitives.mapping import OWN_ROW
from letrec.primitives.replay import CHECKPOINT
from letrec.vectorize.axis.rule_calls import called_from, can_seal
from letrec.vectorize.blocks.claims import BLOCKED, calls_at_points, claim, reached_by

_NOT_YET = REQUESTS | CUSTOM | {CHECKPOINT}


def stack(entry: Graph) -> dict[Apply, str]:
    """Says what became of each loop. Those that hold a derivative wait for `differentiate`.

    Outer loops go first, and the loops inside their copies then get a second axis.
    """
    verdicts: dict[Apply, str] = {}
    waiting: set[Apply] = set()
    while found := next((x for x in _marks(entry) if x[0] not in waiting), None):
        mark, function = found
        loop = mark.graph.owner if mark.graph else None
        while loop and loop.op is not LOOP:
            loop = loop.graph.owner if loop.graph else None
        reached = reached_by(loop) if loop else []
        ops = {node.op for node in reached}
        if not ops.isdisjoint(_NOT_YET) and not (loop and _has_only_solves(entry, loop)):
            waiting.add(mark)
            if ops.isdisjoint(CUSTOM) and not _recurses(reached):
                claim(reached)
            continue
        if loop and (ops & {KERNEL, UPDATE, MATMUL, MATMUL_ADD} or calls_at_points(loop)):
            from letrec.vectorize.blocks.mapped import run_in_blocks

            if verdict := run_in_blocks(entry, loop):
                verdicts[loop] = verdict
        if loop and not ops.isdisjoint(CUSTOM) and BLOCKED not in verdicts.get(loop, ""):
            verdicts.pop(loop, None)
            waiting.add(mark)  # it may fare better without its rules
            continue
        for node in function.walk():
            node.args = [mark.args[0] if arg is mark else arg for arg in node.args]
        assert mark.graph
        mark.graph.body.remove(mark)
    return verdicts


def _has_only_solves(entry: Graph, loop: Apply) -> bool:
    """A sparse derivative would run the solve of a whole block for each of its floats."""
    own = list(loop.regions[0].walk())
    steps = [*own, *nodes_in(called_from(own))]
    return all(can_seal(x) for x in steps if x.op in _NOT_YET) and not any(
        isinstance(x.attr, Sparse) for x in nodes_in(functions(entry))
    )


def _recurses(nodes: list[Apply]) -> bool:
    named = {graph for node in nodes for graph in map(named_graph, node.args) if graph}
    return any(map(is_recursive, call_groups(*named)))


def _marks(entry: Graph) -> list[tuple[Apply, Graph]]:
    callers_first = (f for group in reversed(call_groups(entry)) for f in group)
    return [(node, f) for f in callers_first for node in f.walk() if node.op is OWN_ROW]
