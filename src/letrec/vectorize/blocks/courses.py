"""How a plain loop goes from trip to trip: what counts, what is carried, and what ends it."""

from collections.abc import Sequence
from itertools import permutations

from letrec.analysis.loops import inductions, repeats
from letrec.analysis.repetition import jumps_out
from letrec.ir.builder import Builder, constant
from letrec.ir.components import reachable
from letrec.ir.control import EXIT, IF, REPEAT
from letrec.ir.nodes import Apply, Constant, Node
from letrec.ir.types import INT, Scalar, same_representation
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
        self._ends: dict[Apply, bool] = {}
        for branch in (node for node in self.body.body if node.regions):
            if (truth := self._ends_if(branch)) is None:
                break
            self._ends[branch] = truth
            if operands := self._bound(branch.args[0], truth):
                self.bounds[branch] = operands
        self.nodes = [node for node in self.body.body if node not in self.bounds]
        self.is_counted = bool(self.bounds) and not any(map(self.leaves, self.nodes))
        self.foreseen: dict[Node, Node] = {}
        """The floats that move on by arithmetic alone, as in `x += step`, and their next values."""
        self.tests: dict[Node, bool] = {}
        """Arithmetic on those that ends the loop, if it has this truth."""

    def foresee(self) -> None:
        """Finds both, for a loop whose blocks cannot start just anywhere."""
        *_, last = self.nodes
        if repeats(self.loop) == [last]:
            following = dict(zip(self.body.parameters, last.args, strict=True))
            self.foreseen = {x: following[x] for x in self.carried if _is_float(x)}  # type: ignore[index]
        while lost := [x for x, value in self.foreseen.items() if not self._is_foreseen(value)]:
            del self.foreseen[lost[0]]
        ends = ((x.args[0], truth) for x, truth in self._ends.items() if x not in self.bounds)
        self.tests = {test: truth for test, truth in ends if self._is_foreseen(test)}

    @property
    def may_end_unseen(self) -> bool:
        seen = {branch for branch in self._ends if branch.args[0] in self.tests}
        return any(self.leaves(node) for node in self.nodes if node not in seen)

    def _is_foreseen(self, value: Node) -> bool:
        def is_known(x: Node) -> bool:
            return x in self.steps or x in self.foreseen or self.is_fixed(x)

        def operands(x: Node) -> Sequence[Node]:
            return x.args if isinstance(x, Apply) and not is_known(x) else ()

        def is_arithmetic(x: Node) -> bool:
            is_pure = isinstance(x, Apply) and isinstance(x.op, op.Elementwise)
            return is_pure and (x.op in _ALWAYS_VALID or not same_representation(x.type, INT))  # type: ignore[attr-defined]

        return all(is_known(x) or is_arithmetic(x) for x in reachable([value], operands))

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

    def hoisted(self, w: Builder, value: Node, known: dict[Node, Node] | None = None) -> Node:
        """A value that is fixed, or that follows from the `known` ones, worked out elsewhere."""
        known = {} if known is None else known
        if value not in known and isinstance(value, Apply) and value.graph is self.body:
            args = [self.hoisted(w, arg, known) for arg in value.args]
            known[value] = w.emit(value.op, *args, attr=value.attr, type=value.type)
        return known.get(value, value)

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

    def _ends_if(self, branch: Apply) -> bool | None:
        """The truth of the test, if all that a branch does is to leave the loop or to go on."""
        for truth in (True, False) if branch.op is IF and not branch.results else ():
            leave, first = branch.regions[not truth], branch.regions[truth].body.first
            stays = any(x.attr is branch or self.is_repeat(x) for x in leave.walk())
            if first and first.op is EXIT and first.attr is branch and not stays:
                return truth
        return None

    def _bound(self, test: Node, truth: bool) -> Sequence[Node] | None:
        if not (isinstance(test, Apply) and test.op is (op.GREATER_EQUAL if truth else op.LESS)):
            return None
        counter, limit = test.args
        counts = self.steps.get(counter) == 1 and same_representation(limit.type, INT)
        return test.args if counts and self.is_fixed(limit) else None


def _is_float(value: Node) -> bool:
    return type(value.type) is Scalar and value.type.is_float
