"""Prepares functions that are smooth, though their parts are not, for differentiation.

The rules for `abs`, `sqrt` and their like see one node each. This pass sees them together, as
`expressions`: it gives the kinks of one of its `switches` the same one of their `sides`, and looks
after `roots` at zero and the `flats` that hide them. It speaks to both modes through `with_slope`,
which changes no value. Searches in `brackets` have no slope that it could mend, and are refused.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator

from letrec.autodiff.corners.brackets import refuse_searches
from letrec.autodiff.corners.dependences import Dependences
from letrec.autodiff.corners.expressions import ExpressionGraph
from letrec.autodiff.corners.flats import SINGULAR, Flats
from letrec.autodiff.corners.roots import STEEP, Roots
from letrec.autodiff.corners.sides import Sides
from letrec.autodiff.corners.switches import KINKS
from letrec.autodiff.leaves import is_float
from letrec.ir.cloning import Cloner
from letrec.ir.components import reachable
from letrec.ir.control import callee
from letrec.ir.nodes import Apply, Graph
from letrec.ir.traversal import functions, named_graph, nodes_in
from letrec.primitives.derivative import GRADIENT, JVP, Probe


def smooth_corners(entry: Graph) -> None:
    """Edit each function that is differentiated, or a copy if it has other uses."""
    requests: defaultdict[Graph | None, list[Apply]] = defaultdict(list)
    for graph in _reached(entry, _is_request):
        for node in filter(_is_request, graph.walk()):
            if not isinstance(node.attr, Probe):
                requests[callee(node)].append(node)
    for function, nodes in requests.items():
        assert function
        graphs = functions(function)
        if not any(map(_corners, graphs)):
            continue
        indices = {index for node in nodes for index in node.attr}
        dependences = Dependences(function, indices)
        refuse_searches(dependences)
        if not (edits := list(_edits(graphs, dependences))):
            continue
        if not set(graphs).isdisjoint(_reached(entry, nodes.__contains__)):
            cloner = Cloner(graphs)
            cloner.copy(cloner.graphs.items())
            copy = cloner.graphs[function]
            for node in nodes:
                node.args[0] = copy.constant()
            edits = list(_edits(cloner.graphs.values(), Dependences(copy, indices)))
        for edit in edits:
            edit()


def _is_request(node: Apply) -> bool:
    return node.op is GRADIENT or node.op is JVP


def _reached(entry: Graph, is_skipped: Callable[[Apply], bool]) -> list[Graph]:
    def mentioned(graph: Graph) -> Iterator[Graph]:
        operands = (arg for node in graph.walk() if not is_skipped(node) for arg in node.args)
        return filter(None, map(named_graph, operands))

    return reachable([entry], mentioned)


def _corners(graph: Graph) -> bool:
    steep = STEEP | SINGULAR
    nodes = (node for node in graph.walk() if node.op in KINKS or node.op in steep)
    return any(is_float(node.args[0].type) for node in nodes)


def _edits(graphs: Collection[Graph], dependences: Dependences) -> Iterator[Callable[[], None]]:
    is_nested = any(map(_is_request, nodes_in(graphs)))
    expressions = ExpressionGraph(graphs, dependences)
    yield from Sides(expressions, is_nested).edits()
    yield from (roots := Roots(expressions, is_nested)).edits()
    yield from Flats(expressions, roots).edits()
