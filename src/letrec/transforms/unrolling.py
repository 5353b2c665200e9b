"""Unrolling short loops, so that a list which one builds or reads need not exist.

`np.split(v, 3)` and `np.array([a, b])` are such loops in the library.
"""

from letrec.analysis.loops import CountedLoop
from letrec.ir.builder import Builder
from letrec.ir.cloning import Cloner
from letrec.ir.control import BLOCK, CALL, EXIT, LOOP, REPEAT, UNREACHABLE
from letrec.ir.nodes import Apply, Node
from letrec.ir.rewrite import rule
from letrec.ir.types import NONE
from letrec.primitives.kernel import KERNEL, UPDATE
from letrec.transforms.rewriter import Simplifier

_MOST_TRIPS = 8
_MOST_NODES = 160
_TOO_COSTLY_TO_COPY = frozenset({LOOP, CALL, KERNEL, UPDATE})


def is_unrollable(loop: Apply, trips: int = 2) -> bool:
    steps = list(loop.regions[0].walk())
    is_plain = all(step.op not in _TOO_COSTLY_TO_COPY for step in steps)
    return is_plain and trips * len(steps) <= _MOST_NODES


@rule(LOOP)
def unroll_short_loop(node: Apply, simplifier: Simplifier) -> None:
    """Each iteration becomes a block, and its `repeat` an exit to the block of the next."""
    manager, (body,) = simplifier.manager, node.regions
    counted = CountedLoop.of(node, manager.jumps(node))
    trips = counted.most_trips if counted else None
    if trips is None or trips > _MOST_TRIPS:
        return
    if not is_unrollable(node, trips):
        return
    whole = Apply(BLOCK, type=NONE, position=node.position)
    builder = Builder(whole.add_region(), position=node.position)
    values: list[Node] = node.args
    for _ in range(trips + 1):
        iteration = builder.emit(BLOCK, *values, type=NONE)
        cloner = Cloner()
        cloner.copy([(body, iteration.add_region())])
        for jump in manager.jumps(node):
            copy = cloner.values[jump]
            assert isinstance(copy, Apply)
            copy.op, copy.attr = EXIT, iteration if jump.op is REPEAT else whole
        values = [iteration.add_result(p.type, p.name) for p in body.parameters]
    builder.emit(UNREACHABLE)
    results = [whole.add_result(result.type, result.name) for result in node.results]
    manager.builder(node).insert(whole)
    for old, new in zip(node.results, results, strict=True):
        manager.redirect(old, new)
    manager.remove(node)


RULES = (unroll_short_loop,)
