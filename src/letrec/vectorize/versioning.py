"""Loop versioning, for the tight loops that stay scalar and would spend their time on checks.

An index that moves with the counter is in bounds in every trip if it is in the first and the last.
Tests ahead of the loop show that, and then a copy runs that neither checks it nor counts it from
the end. The copy keeps all other checks and the order of its trips, so it raises as the loop does.
"""

from collections.abc import Iterator

from letrec.analysis.loops import CountedLoop
from letrec.ir.builder import Builder
from letrec.ir.cloning import Cloner
from letrec.ir.control import BLOCK, SELDOM
from letrec.ir.nodes import Apply, Graph, Node
from letrec.primitives import scalar as op
from letrec.vectorize import costs
from letrec.vectorize.nests import Irregular, Nest, Preamble

_FEWEST_TRIPS = 8
_FEWEST_GUARDS = 2


def version(loop: CountedLoop) -> bool:
    """Tells whether the loop was worth a second copy."""
    if not costs.is_light(loop.node) or (loop.most_trips or _FEWEST_TRIPS) < _FEWEST_TRIPS:
        return False
    try:
        nest = Nest(loop.node)
    except Irregular:
        return False
    # Under a branch, an index is often out of bounds in just the trips that avoid it.
    guards = list(filter(nest.is_foreseeable, _unconditional(loop.node.regions[0])))
    if len(guards) < _FEWEST_GUARDS:
        return False
    _write(nest, guards)
    return True


def _unconditional(region: Graph) -> Iterator[Apply]:
    for node in region.body:
        yield from _unconditional(node.regions[0]) if node.op is BLOCK else [node]


def _write(nest: Nest, guards: list[Apply]) -> None:
    """The loop's node becomes a block that holds both copies, and so keeps its results."""
    node = nest.root.node
    b = Builder(Graph(), position=node.position)

    def run(copy: Cloner) -> None:
        copy.copy_nodes([node], b.graph)
        b.exit(node, [copy.values[result] for result in node.results])

    with b.block() as doubt:

        def require(test: Node) -> None:
            b.exit_if(fails := b.emit(op.INVERT, test), doubt)
            assert fails.next
            fails.next.attr = SELDOM

        Preamble(nest, b, require).foresee(guards)
        run(unguarded := Cloner())
        for guard in guards:
            nest.drop(guard, unguarded)
    run(Cloner())
    node.op, node.attr, node.args, node.regions, b.graph.owner = BLOCK, None, [], [b.graph], node
