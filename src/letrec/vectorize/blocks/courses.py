"""How a plain loop goes from trip to trip: what counts, what is carried, and what ends it."""

from collections.abc import Sequence
from itertools import permutations

from letrec.analysis.loops import inductions, repeats
from letrec.analysis.repetition import jumps_out
from letrec.ir.builder import Builder, constant
from letrec.ir.control import EXIT, IF, REPEAT
from letrec.ir.nodes import Apply, Constant, Node
from letrec.ir.types import INT, same_representation
from letrec.primitives import scalar as op
from letrec.primitives.aggregate import TUPLE_GET
from letrec.primitives.array import EXTENT
from letrec.primitives.heap import LENGTH
from letrec.vectorize.axis import LAYOUT_TESTS

_ALWAYS_VALID = LAYOUT_TESTS | {EXTENT, LENGTH, TUPLE_GET, op.ADD, op.SUBTRACT, op.MULTIPLY}
_ALWAYS_VALID |= {op.MINIMUM, op.MAXIMUM, op.SELECT, op.LESS, op.GREATER, op.CAST}
"""These rely on no check, so they can move ahead of the loop."""


class Course:
    """The `nodes` are those at the top of the body, but for its `bounds`."""

    def __init__(self, loop: Apply) -> None:
        self.loop, self.body = loop, loop.regions[0]
        found = inductions(loop, repeats(loop))
        self.steps = {x: each.stride for x, each in found.items() if each.stride is not None}
        self.first = dict[Node, Node](zip(self.body.parameters, loop.args, strict=True))
        self.carried: list[Node] = [x for x in self.body.parameters if x not in self.steps]
        self.bounds: dict[Apply, Sequence[Node]] = {}
        """The branches that end it once a counter reaches a limit. A `zip` has several."""
        for branch in (node for node in self.body.body if node.regions):
            if not (operands := self._bound(branch)):
                break
            self.bounds[branch] = operands
        self.nodes = [node for node in self.body.body if node not in self.bounds]
        self.is_counted = bool(self.bounds) and not any(map(self.leaves, self.nodes))

    def leaves(self, node: Apply) -> bool:
        return any(not self.is_repeat(jump) for jump in jumps_out(node))

    def is_repeat(self, jump: Apply) -> bool:
        return jump.op is REPEAT and jump.attr is self.loop

    def is_fixed(self, value: Node) -> bool:
        if value.graph is not self.body:
            return True
        if not isinstance(value, Apply):
            return False
        divisor = value.args[1] if value.op is op.FLOOR_DIVIDE else None
        is_valid = value.op in _ALWAYS_VALID or (
            isinstance(divisor, Constant) and divisor.value > 0
        )
        return is_valid and all(map(self.is_fixed, value.args))

    def counts(self, value: Node) -> bool:
        """Whether it rises by one in each trip."""
        if isinstance(value, Apply) and value.op is op.ADD:
            return any(self.counts(x) and self.is_fixed(y) for x, y in permutations(value.args))
        return self.steps.get(value) == 1

    def hoisted(self, w: Builder, value: Node) -> Node:
        """A value that is fixed, worked out ahead of the loop."""
        if not (isinstance(value, Apply) and value.graph is self.body):
            return value
        args = [self.hoisted(w, arg) for arg in value.args]
        return w.emit(value.op, *args, attr=value.attr, type=value.type)

    @property
    def most_trips(self) -> float:
        ends = [(self.first[counter], limit) for counter, limit in self.bounds.values()]
        known = [(a, b) for a, b in ends if isinstance(a, Constant) and isinstance(b, Constant)]
        return min((int(b.value) - int(a.value) for a, b in known), default=float("inf"))

    def count(self, w: Builder) -> Node:
        """The trips that the bounds allow, or more than any run could make."""
        count: Node = constant(1 << 62)
        for counter, limit in self.bounds.values():
            start = self.first[counter]
            left = w.emit(op.SUBTRACT, w.emit(op.MAXIMUM, self.hoisted(w, limit), start), start)
            has_wrapped = w.apply(op.LESS, left, 0)
            count = w.emit(op.SELECT, has_wrapped, count, w.emit(op.MINIMUM, count, left))
        return count

    def variables(self, w: Builder, trip: Node, carried: Sequence[Node]) -> list[Node]:
        """Those of the loop, in the trip with this number."""
        values = dict(zip(self.carried, carried, strict=True))
        for counter, step in self.steps.items():
            moved = trip if step == 1 else w.apply(op.MULTIPLY, trip, step)
            values[counter] = w.emit(op.ADD, moved, self.first[counter])
        return [values[x] for x in self.body.parameters]

    def _bound(self, branch: Apply) -> Sequence[Node] | None:
        test = branch.args[0] if branch.op is IF and not branch.results else None
        if not (isinstance(test, Apply) and test.op in (op.LESS, op.GREATER_EQUAL)):
            return None
        stay, leave = branch.regions[:: 1 if test.op is op.LESS else -1]
        (counter, limit), first = test.args, stay.body.first
        counts = self.steps.get(counter) == 1 and same_representation(limit.type, INT)
        goes_on = first and first.op is EXIT and first.attr is branch
        ends = not any(x.attr is branch or self.is_repeat(x) for x in leave.walk())
        return test.args if counts and goes_on and ends and self.is_fixed(limit) else None
