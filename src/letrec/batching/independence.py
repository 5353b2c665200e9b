"""Whether any two tasks could ever share a batch. If not, batching would only double the code."""

from letrec.analysis.moves import all_leaves, whole
from letrec.analysis.repetition import is_in_loop
from letrec.batching.segments import Segmentation
from letrec.ir.components import reachable, strongly_connected
from letrec.ir.control import CALL, LOOP, callee
from letrec.ir.nodes import Apply, Graph


def has_independent_products(segmentation: Segmentation) -> bool:
    """A product is independent of its like unless every repetition around it is a chain."""
    staging = segmentation.staging
    calls: dict[Graph, list[Apply]] = {function: [] for function in staging.nodes.values()}
    for node in staging.nodes:
        if node.op is CALL:
            calls.setdefault(_target(node), []).append(node)

    def callers(function: Graph) -> list[Graph]:
        return [staging.nodes[call] for call in calls[function]]

    def around(node: Apply) -> list[Apply]:
        assert node.graph
        return [node.graph.owner] if node.graph.owner else calls[node.graph]

    def is_chain(loop: Apply) -> bool:
        carried = ((v, path) for v in loop.regions[0].parameters for path in all_leaves(v.type))
        return any(at in segmentation.needed and staging.is_deferred_at(at) for at in carried)

    forks = set()
    for group in strongly_connected(calls, callers):
        inner = [call for f in group for call in calls[f] if staging.nodes[call] in group]
        if len(inner) > len(group) or any(is_in_loop(call) for call in inner):
            forks.update(inner)
    for product in filter(staging.weights, staging.nodes):
        if whole(product) not in reachable(
            map(whole, product.args), segmentation.feeds.__getitem__
        ):
            return True
        for node in reachable([product], around):
            if node in forks or (node.op is LOOP and not is_chain(node)):
                return True
    return False


def _target(call: Apply) -> Graph:
    function = callee(call)
    assert function
    return function
