"""Unrolling short loops, so that a list which one builds or reads need not exist.

`np.split(v, 3)` and `np.array([a, b])` are such loops in the library.
"""

from letrec.ir.builder import Builder
from letrec.ir.cloning import Cloner
from letrec.ir.control import BLOCK, CALL, EXIT, IF, LOOP, REPEAT, UNREACHABLE
from letrec.ir.manager import Manager
from letrec.ir.nodes import Apply, Constant, Node
from letrec.ir.rewrite import rule
from letrec.ir.types import NONE
from letrec.primitives.kernel import KERNEL, UPDATE
from letrec.primitives.scalar import LESS
from letrec.transforms.scalar_rules import counts_up, number
from letrec.transforms.simplifier import Simplifier

_MOST_TRIPS = 8
_MOST_NODES = 160
_TOO_COSTLY_TO_COPY = frozenset({LOOP, CALL, KERNEL, UPDATE})


def _trips(manager: Manager, loop: Apply) -> int | None:
    """The most times that a loop repeats, if it opens with `if counter < constant`."""
    (body,) = loop.regions
    test = body.body.first
    branch = test.next if test else None
    if not (test and test.op is LESS and branch and branch.op is IF and branch.args[0] is test):
        return None
    counter, limit = test.args
    done = branch.regions[1].body.first
    leaves = done and done.op.terminates and done.attr is not branch and done.op is not REPEAT
    if not (leaves and isinstance(limit, Constant) and counter.graph is body):
        return None
    if not counts_up(manager, counter):
        return None
    start = next(v for v, p in zip(loop.args, body.parameters, strict=True) if p is counter)
    return max(int(number(limit) - number(start)), 0)


@rule(LOOP)
def unroll_short_loop(node: Apply, simplifier: Simplifier) -> None:
    """Each iteration becomes a block, and its `repeat` an exit to the block of the next."""
    manager, (body,) = simplifier.manager, node.regions
    trips = _trips(manager, node)
    if trips is None or trips > _MOST_TRIPS:
        return
    steps = list(body.walk())
    if trips * len(steps) > _MOST_NODES or any(step.op in _TOO_COSTLY_TO_COPY for step in steps):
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
