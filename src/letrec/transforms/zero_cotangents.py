"""Skipping the part of a reverse sweep that would only pass zeros on.

An early return in the source leaves an `if` in the sweep, one arm of which yields zero cotangents.
The work that follows on them moves into the other arm, so that skipping it takes no further test.

This can change the sign of a zero, which is why `simplify` leaves it to `optimize`.
"""

from letrec.analysis.effects import READ_OF_WRITE
from letrec.ir.builder import null
from letrec.ir.control import IF
from letrec.ir.manager import Manager
from letrec.ir.nodes import Apply, Graph, Node, Result
from letrec.ir.rewrite import rule
from letrec.ir.traversal import ancestor_in
from letrec.ir.types import Vector
from letrec.primitives import array
from letrec.primitives import scalar as op
from letrec.primitives.lanes import SUM_LANES
from letrec.primitives.scalar import kind_of
from letrec.transforms.control_rules import exits
from letrec.transforms.rewriter import Simplifier, identity
from letrec.transforms.scalar_rules import number

_HARMLESS = {
    *READ_OF_WRITE.values(),
    *array.VIEWS,
    array.EXTENT,
    SUM_LANES,
    *op.ELEMENTWISE.values(),
}
_KEEP_ZEROS = {op.ADD, op.SUBTRACT, op.NEGATIVE, op.CAST, op.SELECT, SUM_LANES}


@rule(op.GUARDED_MULTIPLY)
def zero_cotangent(node: Apply, simplifier: Simplifier) -> Node | None:
    return node.args[0] if _is_zero(node.args[0]) else None


def skip_zero_cotangents(simplifier: Simplifier, function: Graph) -> None:
    manager = simplifier.manager
    with simplifier.step("skip_zero_cotangents", function):
        for branch in [node for node in function.walk() if node.op is IF and node.results]:
            jumps = exits(manager, branch)
            if len(jumps) != 2:
                continue
            for idle, busy in (jumps, jumps[::-1]):
                run = _Run(branch, idle)
                if nodes := run.skippable(manager):
                    _move(manager, nodes, run, busy)
                    break


class _Run:
    """The nodes that follow a branch, as they are when it was left by the jump `idle`."""

    def __init__(self, branch: Apply, idle: Apply) -> None:
        self.branch, self.idle = branch, idle
        self.given: dict[Node, Node] = dict(zip(branch.results, idle.args, strict=True))
        self.zeros = {value for value, arg in self.given.items() if _is_zero(arg)}
        self.shares: set[Node] = {x for x in self.zeros if isinstance(x.type, Vector)}
        """The zeros that are cotangents. Unlike the program's own, their sign does not matter.

        Vectors count as such, once one of these zeros `is_scaled` as only a derivative is.
        """
        self.is_scaled = False
        self.unchanged: dict[Node, Node] = {}
        """For a value with shares added, that value."""
        self.nodes: dict[Node, None] = {}

    def skippable(self, manager: Manager) -> list[Apply]:
        """As many as change nothing, and hand on only values that are known without them."""
        node, nodes, count = self.branch.next, [], 0
        needed_until = self.branch
        while self.zeros and node and self._changes_nothing(node):
            nodes.append(node)
            self.nodes[node] = None
            if not self.value(node):
                for user, _ in manager.users(node):
                    place = ancestor_in(node.graph, user)
                    assert place
                    needed_until = max(needed_until, place, key=lambda n: n.order)
            if self.is_scaled and needed_until.order <= node.order:
                count = len(nodes)
            node = node.next
        return nodes[:count]

    def value(self, node: Node) -> Node | None:
        if node in self.shares:
            return null(node.type)
        kept = self.unchanged.get(node)
        if not kept or kept in self.nodes or kept.type is not node.type:
            return None
        return self.given.get(kept, kept)

    def _changes_nothing(self, node: Apply) -> bool:
        if node.op in READ_OF_WRITE:
            read = self.unchanged.get(node.args[-1])
            return (
                isinstance(read, Apply)
                and read in self.nodes
                and (read.op, read.attr) == (READ_OF_WRITE[node.op], node.attr)
                and list(map(identity, read.args)) == list(map(identity, node.args[:-1]))
            )
        args = node.args[node.op is op.SELECT :]
        if node.op is op.GUARDED_MULTIPLY and args[0] in self.zeros:
            self.is_scaled = True
            self.zeros.add(node)
            self.shares.add(node)
        elif node.op in _KEEP_ZEROS and all(x in self.zeros or _is_zero(x) for x in args):
            self.zeros.add(node)
            if not self.shares.isdisjoint(args):
                self.shares.add(node)
        elif node.op is op.ADD and not self.shares.isdisjoint(args):
            other = args[args[0] in self.shares]
            self.unchanged[node] = self.unchanged.get(other, other)
        return node.op in _HARMLESS


def _is_zero(value: Node) -> bool:
    return number(value) == 0 and kind_of(value) == "f"


def _move(manager: Manager, nodes: list[Apply], run: _Run, busy: Apply) -> None:
    branch, moved = run.branch, set(nodes)
    arriving: dict[Node, Node] = dict(zip(branch.results, busy.args, strict=True))
    for node in nodes:
        manager.move(node, busy)
        manager.set_operands(node, [arriving.get(arg, arg) for arg in node.args])
        if uses := [(user, index) for user, index in manager.users(node) if user not in moved]:
            result, known = Result(branch, node.type, node.name), run.value(node)
            assert known
            manager.set_results(branch, [*branch.results, result])
            manager.add_edge(run.idle, known)
            manager.add_edge(busy, node)
            for user, index in uses:
                manager.set_edge(user, index, result)
