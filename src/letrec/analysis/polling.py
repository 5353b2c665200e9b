"""Loops that wait for other code: they ask the same question on every trip, to know when to stop.

Any other program that only reads may as well run on the values that it started with.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Iterator

from letrec.analysis.repetition import jumps_out
from letrec.ir.components import reachable
from letrec.ir.control import BLOCK, CALL, EXIT, IF, LOOP, RAISE, REPEAT, RETURN, callee
from letrec.ir.nodes import Apply, Constant, Graph, Node, Parameter, Result
from letrec.ir.primitive import Effect
from letrec.ir.traversal import functions, nodes_in, subtree
from letrec.primitives.array import LOAD, works_on_elements, written_arrays
from letrec.primitives.failure import NEW_EXCEPTION
from letrec.primitives.host import CALL_HOST
from letrec.primitives.scalar import INVERT
from letrec.primitives.sharing import IS_INTERRUPTED, IS_REMOTE

IsOutside = Callable[[Node], bool]
"""Whether a value is read from where other code can change it."""


def is_endless(loop: Apply) -> bool:
    """Whether a loop has no way out, perhaps because a type has decided its test."""
    ends = (node for node in subtree(loop) if node.op is EXIT and node.attr is loop)
    return all(map(_follows_interrupt, (*ends, *jumps_out(loop))))


def polled_exits(loop: Apply, tests: Container[Node], is_outside: IsOutside) -> list[Graph]:
    """The arms, of branches on the user's `tests`, by which others can make a loop end."""
    steps = list(subtree(loop))
    branches = [node for node in steps if node.op is IF and node.args[0] in tests]
    trip = _Trip(loop, steps)
    arms = ((branch, trip.way_out(branch)) for branch in branches)
    return [
        arm
        for branch, arm in arms
        if arm and trip.is_decided(branch.args[0], arm is branch.regions[0], is_outside)
    ]


def raises_if_true(branch: Apply) -> bool:
    return any(node.op is NEW_EXCEPTION for node in branch.regions[0].body)


def gives_up(branch: Apply) -> bool:
    """Whether one arm leaves the function at once, with no call on the way."""

    def leaves(node: Apply | None) -> bool:
        while node and node.op not in (CALL, IF, LOOP, REPEAT, RETURN, RAISE):
            if node.op is BLOCK:
                node = node.regions[0].body.first
            else:
                node = node.attr.next if node.op is EXIT else node.next
        return node is not None and node.op in (RETURN, RAISE)

    return any(leaves(region.body.first) for region in branch.regions)


def _follows_interrupt(jump: Apply) -> bool:
    owner = jump.graph.owner if jump.graph else None
    return bool(owner and owner.op is IF and owner.args[0].is_call(IS_INTERRUPTED))


def _is_lookup(function: Graph) -> bool:
    """Whether it is as light as a property, or the search of a dict."""
    return not any(
        not node.attr.is_lookup if node.op is CALL_HOST else works_on_elements(node)
        for node in nodes_in(functions(function))
    )


class _Trip:
    def __init__(self, loop: Apply, steps: list[Apply]) -> None:
        self._loop, self._inside = loop, set(steps)
        self._keeps_arrays = not any(node.op is CALL or written_arrays(node) for node in steps)
        self._exits: defaultdict[Apply, list[Apply]] = defaultdict(list)
        before = defaultdict[Apply, list[Apply]](list)
        for node in steps:
            if node.op is EXIT:
                self._exits[node.attr].append(node)
            for following in self._next(node):
                before[following].append(node)
        ends = [node for node in steps if self._ends(node) and node.op is not RAISE]
        repeats = {node for node in ends if node.op is REPEAT and node.attr is loop}
        self._may_repeat = set(reachable(repeats, before.__getitem__))
        self._may_leave = set(reachable(set(ends) - repeats, before.__getitem__))
        self._varying: set[Node] = set()

    def is_decided(self, test: Node, outcome: bool, is_outside: IsOutside) -> bool:
        """Whether something outside can give a test this outcome, as in `stop or is_done`."""
        if self.is_steady(test, is_outside):
            return True
        if isinstance(test, Apply) and test.op is INVERT:
            return self.is_decided(test.args[0], not outcome, is_outside)
        if not isinstance(test, Result) or test.source.op is LOOP:
            return False
        for jump in self._exits[test.source]:
            value = jump.args[test.source.results.index(test)]
            owner = jump.graph.owner if jump.graph else None
            if owner and owner.op is IF and (value is owner.args[0] or isinstance(value, Constant)):
                is_first = jump.graph is owner.regions[0]
                given = value.value if isinstance(value, Constant) else is_first
                if given == outcome and self.is_decided(owner.args[0], is_first, is_outside):
                    return True
            elif self.is_decided(value, outcome, is_outside):
                return True
        return False

    def is_steady(self, test: Node, is_outside: IsOutside) -> bool:
        """Whether a value changes from trip to trip if, and only if, something outside does."""
        if self._has_varying_source(test):
            return False
        values = reachable([test], self._sources)
        reads = [value for value in values if value in self._inside]
        called = filter(None, (callee(n) for n in reads if isinstance(n, Apply) and n.op is CALL))
        inner = nodes_in(functions(*called))
        return any(map(is_outside, (*values, *inner))) or any(n.is_call(LOAD) for n in reads)

    def _has_varying_source(self, value: Node) -> bool:
        """The way to one is kept, since the next test of a long body soon joins it."""
        users: dict[Node, Node | None] = {value: None}
        for source in (found := [value]):
            if source in self._varying or self._varies(source):
                step: Node | None = source
                while step:
                    self._varying.add(step)
                    step = users[step]
                return True
            new = [x for x in dict.fromkeys(self._sources(source)) if x not in users]
            users |= dict.fromkeys(new, source)
            found += new
        return False

    def _sources(self, value: Node) -> Iterator[Node]:
        if isinstance(value, Result) and value.source in self._inside:
            index = value.source.results.index(value)
            for jump in self._exits[value.source]:
                yield jump.args[index]
                owner = jump.graph.owner if jump.graph else None
                if owner and owner.op is IF:
                    yield owner.args[0]
        elif isinstance(value, Apply) and value in self._inside:
            yield from value.args

    def _varies(self, value: Node) -> bool:
        if isinstance(value, Parameter):
            return value.graph.owner in self._inside
        node = value.source if isinstance(value, Result) else value
        if not isinstance(node, Apply) or node not in self._inside:
            return False
        if node.op is CALL and (function := callee(node)):
            return not _is_lookup(function)
        if node.op is IS_REMOTE or (node.op is CALL_HOST and node.attr.is_lookup):
            return False
        if node.op is LOAD:
            return not self._keeps_arrays
        return bool(node.op.effect & Effect.WRITE) or works_on_elements(node)

    def way_out(self, branch: Apply) -> Graph | None:
        """The arm that leads out of the loop, surely or possibly, if the other does not."""
        first, second = (self._prospect(region.body.first) for region in branch.regions)
        return None if first == second else branch.regions[first < second]

    def _prospect(self, start: Apply | None) -> tuple[bool, bool]:
        """Whether the trip must leave the loop from a node, and whether it can but by an error."""
        must = start not in self._may_repeat
        return must, must or start in self._may_leave

    def _ends(self, node: Apply) -> bool:
        return node.op.terminates and (node.attr is self._loop or node.attr not in self._inside)

    def _next(self, node: Apply) -> list[Apply]:
        if self._ends(node):
            return []
        if node.op not in (IF, LOOP, BLOCK, REPEAT):
            return list(filter(None, [(node.attr if node.op is EXIT else node).next]))
        regions = (node.attr if node.op is REPEAT else node).regions
        return list(filter(None, (region.body.first for region in regions)))
