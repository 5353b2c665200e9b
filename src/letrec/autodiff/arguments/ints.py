"""Which of its ints a function indexes or counts with."""

from collections.abc import Iterable, Iterator

from letrec.analysis.call_graph import call_groups, is_recursive
from letrec.analysis.influence import Influence, kind_of, numbers_in
from letrec.analysis.moves import Location, whole
from letrec.analysis.repetition import jumps_out
from letrec.ir.components import reachable
from letrec.ir.control import EXIT, IF, LOOP, RAISE, REPEAT
from letrec.ir.nodes import Apply, Constant, Graph, Node
from letrec.ir.primitive import Role
from letrec.ir.traversal import ancestor_in
from letrec.primitives import scalar
from letrec.primitives.array import LOAD
from letrec.primitives.failure import NEW_EXCEPTION
from letrec.primitives.heap import GET_ITEM, LENGTH
from letrec.primitives.scalar import Elementwise


def counting(influence: Influence) -> set[Location]:
    """The ints that index, give a size, step on by a constant, or end a loop or a recursion."""
    nodes = influence.all_nodes
    needed = [arg for node in nodes for arg in node.operands(Role.INDEX | Role.EXTENT)]
    counters = _counters(influence, nodes)
    ending = influence.sources_of_kind(map(whole, _ending_tests(influence)), "b")
    for node in nodes:
        is_test = isinstance(node.op, Elementwise) and kind_of(node.type) == "b"
        if is_test and whole(node) in ending:
            compared = influence.sources_of_kind(numbers_in(node.args, "i"), "i")
            needed += node.args if counters & compared else ()
    return influence.sources_of_kind([*numbers_in(needed, "i"), *counters], "i")


def fixed_indices(reads: Iterable[Location]) -> frozenset[int] | None:
    """Where in a list or vector these were read, by the source. None if any place may vary."""
    found = set()
    for node, _ in reads:
        if not (isinstance(node, Apply) and node.op in (GET_ITEM, LOAD) and len(node.args) == 2):
            return None
        index = node.args[1]
        if isinstance(index, Apply) and index.op is scalar.ADD:  # counted from the end
            index, length = index.args
            if not (isinstance(length, Apply) and length.op is LENGTH):
                return None
        if not isinstance(index, Constant):
            return None
        found.add(int(index.value))
    return frozenset(found)


def _counters(influence: Influence, nodes: list[Apply]) -> set[Location]:
    """The sums with a constant that come round to their own operands by no other arithmetic."""
    steps = {
        whole(node)
        for node in nodes
        if node.op in (scalar.ADD, scalar.SUBTRACT) and kind_of(node.type) == "i"
        if any(isinstance(arg, Constant) for arg in node.args)
    }

    def before(at: Location) -> list[Location]:
        is_passed_on = at in steps or getattr(at[0], "op", None) in (scalar.CAST, scalar.SELECT)
        return (influence.operands if is_passed_on else influence.back).get(at, [])

    return {step for step in steps if step in reachable(before(step), before)}


def _ending_tests(influence: Influence) -> Iterator[Node]:
    """The tests that can leave a loop, and all those of a recursive function."""
    for group in call_groups(influence.function):
        recurs = is_recursive(group)
        for node in (node for graph in group for node in influence.nodes[graph]):
            if node.op is IF and not _guards(node) and (recurs or _leaves_loop(node)):
                yield node.args[0]


def _guards(branch: Apply) -> bool:
    """Whether one of its arms raises."""
    return any(node.op in (RAISE, NEW_EXCEPTION) for arm in branch.regions for node in arm.body)


def _leaves_loop(branch: Apply) -> bool:
    body: Graph | None = branch.graph
    while body and body.owner and body.owner.op is not LOOP:
        body = body.owner.graph
    return bool(body and body.owner) and any(
        jump.op is not REPEAT and not (jump.op is EXIT and ancestor_in(body, jump.attr))
        for jump in jumps_out(branch)
    )
