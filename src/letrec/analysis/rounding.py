"""Where vectors may compute `exp` and its like as arrays do, a few ulp from what `math` gives."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

from letrec.analysis.influence import Influence, numbers_in
from letrec.analysis.moves import Holder, Location, leaf_at, whole, with_slots
from letrec.ir.components import strongly_connected
from letrec.ir.control import IF, RAISE, UNREACHABLE
from letrec.ir.nodes import Apply, Constant, Graph, Node
from letrec.ir.traversal import nodes_in
from letrec.ir.types import Array, Scalar
from letrec.primitives import scalar as op
from letrec.primitives.failure import CHECK
from letrec.primitives.host import CALL_HOST

_ORDERINGS = (op.LESS, op.LESS_EQUAL, op.GREATER, op.GREATER_EQUAL)
_STEPS = (op.FLOOR, op.CEIL, op.TRUNC, op.RINT, op.FLOOR_DIVIDE, op.REMAINDER, op.FMOD)
_LOGIC = (op.AND, op.OR, op.INVERT)


def _floats(holders: Iterable[Holder]) -> list[Location]:
    return list(numbers_in(holders, "f"))


def _is_pole(value: Node) -> bool:
    return isinstance(value, Constant) and abs(float(value.value)) in (0, math.inf)


class Rounding:
    """What looks at the floats of a program. Nothing is worked out until it is asked."""

    def __init__(self, entry: Graph) -> None:
        self._entry = entry

    @cached_property
    def _influence(self) -> Influence:
        return Influence(self._entry)

    @cached_property
    def _users(self) -> dict[Node, list[Apply]]:
        users: defaultdict[Node, list[Apply]] = defaultdict(list)
        for node in self._influence.all_nodes:
            for arg in node.args:
                users[arg].append(node)
        return users

    @cached_property
    def _exact(self) -> set[Location]:
        seen = (
            with_slots(node.args)
            for node in self._influence.all_nodes
            if self._sees_every_bit(node)
        )
        found = self._influence.float_sources(at for holders in seen for at in _floats(holders))
        # Python's arrays may be views of each other.
        given = _floats(with_slots(self._entry.parameters))
        arrays = [at for at in given if isinstance(leaf_at(at), Array)]
        return found if found.isdisjoint(arrays) else found | self._influence.float_sources(arrays)

    def is_exact(self, node: Apply) -> bool:
        """Whether a result can reach `==`, a key or a conversion to `int`."""
        return whole(node) in self._exact

    def is_only_summed(self, body: Graph, called: list[Graph]) -> bool:
        """Whether what some functions compute only ends up in the sums of a loop's body."""
        results = _floats(node for node in nodes_in(called) if getattr(node.op, "libm", None))
        seen = _floats(with_slots([self._entry, *self._entry.parameters]))
        for test in (node for node in self._influence.all_nodes if node.op in _ORDERINGS):
            if Constant not in map(type, test.args) and not self._only_guards(test):
                seen += _floats(test.args)
        terms = self._influence.float_sources(seen, ends=self._totals(body))
        return self._exact.isdisjoint(results) and terms.isdisjoint(results)

    def _totals(self, body: Graph) -> set[Location]:
        """Where a loop keeps what comes round to be added to again."""
        inside = {*body.parameters, *(v for n in body.walk() for v in (n, *n.results))}

        def before(location: Location) -> Iterator[Location]:
            edges = *self._influence.back[location], *self._influence.operands[location]
            return (at for at in edges if at[0] in inside)

        additions = _floats(n for n in body.walk() if n.op in (op.ADD, op.SUBTRACT))
        cycles = (each for each in strongly_connected(additions, before) if len(each) > 1)
        return {at for cycle in cycles if not set(additions).isdisjoint(cycle) for at in cycle}

    def _sees_every_bit(self, node: Apply) -> bool:
        if not isinstance(node.op, op.Elementwise):
            return node.op is CALL_HOST
        if isinstance(node.type, Scalar) and node.type.is_float and node.op not in _STEPS:
            return False
        if node.op in (op.EQUAL, op.NOT_EQUAL) and not any(map(_is_pole, node.args)):
            return node.args[0] is not node.args[1]  # which only tests for NaN
        return not (node.op in _ORDERINGS or self._only_guards(node))

    def _only_guards(self, test: Node) -> bool:
        """Whether a test is only one of those for a pole, an infinity or the end of a domain."""

        def guards(user: Apply) -> bool:
            if user.op is IF:
                ends = (arm.terminator for arm in user.regions)
                return any(end and end.op in (RAISE, UNREACHABLE) for end in ends)
            return user.op is CHECK or (user.op in _LOGIC and self._only_guards(user))

        return all(map(guards, self._users[test]))
