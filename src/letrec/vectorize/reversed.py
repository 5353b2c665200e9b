"""Making a counted loop of one that a reverse sweep runs down, so that it can take the lanes.

The reverse of a sum has independent trips, though the sum itself had to stay in order.
"""

from letrec.ir.builder import Builder, constant
from letrec.ir.control import EXIT, IF, REPEAT
from letrec.ir.nodes import Apply, Constant, Node
from letrec.ir.types import NONE
from letrec.primitives import scalar as op
from letrec.primitives.array import LOAD, STORE


def _is(node: Node, kind: op.Elementwise, first: Node, second: Node | int) -> bool:
    if not (isinstance(node, Apply) and node.op is kind and node.args[0] is first):
        return False
    found = node.args[1]
    return found.value == second if isinstance(found, Constant) else found is second


def count_upwards(loop: Apply) -> None:
    """It goes from `trips` down to zero and skips its first trip, as `_reverse_loop` writes it."""
    (body,) = loop.regions
    branches = [node for node in body.body if node.regions]
    if len(loop.args) != 1 or loop.results or [x.op for x in branches] != [IF, IF]:
        return
    (trip,), (trips,), (work, end) = body.parameters, loop.args, branches
    (busy, idle), (leave, again) = work.regions, end.regions
    plain = [node for node in body.body if not (node.regions or node.op.terminates)]
    *others, last = again.body
    if not (
        _is(work.args[0], op.NOT_EQUAL, trip, trips)
        and _is(end.args[0], op.EQUAL, trip, 0)
        and last.op is REPEAT
        and last.attr is loop
        and _is(last.args[0], op.SUBTRACT, trip, 1)
        and [(x.op, x.attr) for x in (*idle.body, *leave.body)] == [(EXIT, work), (EXIT, loop)]
        and not work.results
        and all(isinstance(x.op, op.Elementwise) for x in (*plain, *others))
        and all(
            isinstance(x.op, op.Elementwise) or x.op in (LOAD, STORE) for x in [*busy.body][:-1]
        )
        and busy.terminator
        and (busy.terminator.op, busy.terminator.attr) == (EXIT, work)
    ):
        return
    loop.regions, loop.args = [], [constant(0)]
    b = Builder(loop.add_region(), position=loop.position)
    done = b.graph.add_parameter(trip.type)
    test = b.emit(IF, b.emit(op.LESS, done, trips), type=NONE)
    Builder(test.add_region()).exit(test)
    Builder(test.add_region()).exit(loop)
    index = b.emit(op.SUBTRACT, b.apply(op.SUBTRACT, trips, 1), done)
    for node in (*plain, *[*busy.body][:-1]):
        assert node.graph
        node.graph.body.remove(node)
        node.args = [index if arg is trip else arg for arg in node.args]
        b.insert(node)
    b.repeat(loop, [b.apply(op.ADD, done, 1)])
