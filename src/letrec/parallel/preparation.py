"""Small changes that keep a loop's meaning, and give it the form that the analysis knows."""

from collections.abc import Iterable
from functools import partial

from letrec.analysis.buffers import base
from letrec.analysis.loops import CountedLoop
from letrec.ir.builder import Builder
from letrec.ir.control import EXIT, IF
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Role
from letrec.ir.traversal import visible
from letrec.parallel.trips import SharedTrip
from letrec.primitives.array import EXTENT, written_arrays
from letrec.primitives.heap import GET_FIELD, LENGTH, field_of
from letrec.primitives.idioms import get, unless_null
from letrec.primitives.scalar import GREATER_EQUAL, LESS, MINIMUM
from letrec.transforms.rewriter import identity


def _destination(arm: Graph) -> tuple[object, ...] | None:
    """Where an arm that only jumps ends up, after any jumps that follow, and with what values."""
    if not (jump := arm.terminator) or jump.prev:
        return None
    values = jump.args
    while jump.op is EXIT and (following := jump.attr.next).op.terminates:
        given = dict[Node, Node](zip(jump.attr.results, values, strict=True))
        jump, values = following, [given.get(arg, arg) for arg in following.args]
    return jump.op, jump.attr, *map(identity, values)


def merge_limits(loop: Apply) -> None:
    """A `zip` tests the counter against each length in turn. This tests it against the least."""
    while counted := CountedLoop.of(loop):
        first, second = counted.branch, counted.branch.next
        while second and not second.regions and not second.op.effect.observable:
            second = second.next
        if not (second and second.op is IF and isinstance(test := second.args[0], Apply)):
            return
        stay, leave = second.regions[:: 1 if test.op is LESS else -1]
        is_bound = test.op in (LESS, GREATER_EQUAL) and test.args[0] is counted.counter
        stays = [_destination(first.regions[0]), _destination(stay)]
        ends = {_destination(first.regions[1]), _destination(leave)}
        if (
            not is_bound
            or stays != [(EXIT, first), (EXIT, second)]
            or len(ends) > 1
            or None in ends
        ):
            return
        b, limit = Builder(loop.regions[0], counted.test, loop.position), test.args[1]
        if not visible(limit, counted.test):
            if not (isinstance(limit, Apply) and limit.op in (EXTENT, LENGTH)):
                return
            if not visible(limit.args[0], loop):
                return
            limit = b.emit(limit.op, *limit.args, attr=limit.attr, type=limit.type)
        first.args = [b.emit(LESS, counted.counter, b.emit(MINIMUM, counted.limit, limit))]
        b.graph.body.remove(second)


def hoist_written_fields(trip: SharedTrip) -> bool:
    """Reads ahead of the loop the fields whose arrays it writes, as in `self.grid[i] = x`."""
    writes = (node for node in trip.all_nodes if node.op.has(Role.WRITTEN))
    assigned = set(map(field_of, writes))

    def first_step(value: Node) -> Apply | None:
        """Of a chain of fields that never change, and that starts outside the loop."""
        if not (value in trip.own and isinstance(value, Apply) and value.op is GET_FIELD):
            return None
        if field_of(value) in assigned:
            return None
        return first_step(value.args[0]) if value.args[0] in trip.own else value

    targets = (base(array) for node in trip.nodes for array in written_arrays(node))
    if not (read := next(filter(None, map(first_step, targets)), None)):
        return False
    assert trip.loop.graph
    b, record = Builder(trip.loop.graph, trip.loop, read.position), read.args[0]
    (value,) = unless_null(b, record, partial(_field, b, record, read.attr))
    same = (
        n for n in trip.nodes if n.op is GET_FIELD and (n.args, n.attr) == (read.args, read.attr)
    )
    _replace(trip.body, same, value)
    return True


def _field(b: Builder, record: Node, name: str) -> list[Node]:
    return [get(b, record, name)]


def _replace(body: Graph, nodes: Iterable[Apply], value: Node) -> None:
    old = set(nodes)
    for node in body.walk():
        node.args = [value if arg in old else arg for arg in node.args]
        if node in old and node.graph:
            node.graph.body.remove(node)
