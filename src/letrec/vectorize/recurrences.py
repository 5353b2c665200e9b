"""The variables of a loop that need not make its trips wait for each other: sums and records."""

from letrec.analysis.moves import receivers
from letrec.ir.builder import Builder, constant
from letrec.ir.control import EXIT, LOOP, REPEAT
from letrec.ir.nodes import Apply, Constant, Node, Parameter
from letrec.ir.traversal import producer
from letrec.ir.types import BOOL, Scalar, same_representation
from letrec.primitives import scalar as op
from letrec.primitives.failure import CHECK
from letrec.vectorize.phases import LoopBody

_OVERFLOW_TESTS = op.ADD_OVERFLOWS, op.SUBTRACT_OVERFLOWS


def _is_small(term: Node) -> bool:
    """Whether no number of such terms that a trip could add would overflow."""
    if isinstance(term, Constant):
        return bool(abs(float(term.value)) <= 2**16)
    return (
        isinstance(term, Apply)
        and term.op is op.CAST
        and same_representation(term.args[0].type, BOOL)
    )


def _sources(body: LoopBody, value: Node) -> list[tuple[Apply, Node]]:
    """The jumps that bind a result or a variable, each with the value that it gives."""
    label = value.graph.owner if isinstance(value, Parameter) else producer(value)
    assert label
    own = [label] if isinstance(value, Parameter) and label is not body.loop else []
    return [
        (jump, given)
        for jump in (*own, *body.jumps.get(label, ()))
        for given, bound in zip(jump.args, receivers(jump), strict=True)
        if bound is value
    ]


class RunningBest:
    """A variable that a trip keeps or replaces, as a running minimum is.

    In a long loop it seldom changes. So a strip assumes that it stays, and is given up if not.
    """

    def __init__(self, body: LoopBody, variable: Node) -> None:
        self._body = body
        self._is_kept: dict[Node, bool] = {variable: True}
        self.changes: set[Apply] = set()
        """The jumps that pass another value on."""
        self.choices: dict[Apply, int] = {}
        """The nodes that choose between the variable and another value, and which operand it is."""
        self.exists = self._may_keep_along(_sources(body, variable))

    def _may_keep(self, value: Node) -> bool:
        if value not in self._is_kept:
            self._is_kept[value] = False
            self._is_kept[value] = value in self._body.own and self._examine(value)
        return self._is_kept[value]

    def _examine(self, value: Node) -> bool:
        if not isinstance(value, Apply):
            is_variable = isinstance(value, Parameter) and value.graph is self._body.graph
            return not is_variable and self._may_keep_along(_sources(self._body, value))
        is_logic = value.op in (op.AND, op.OR) and same_representation(value.type, BOOL)
        if is_logic or value.op in (op.SELECT, op.MINIMUM, op.MAXIMUM):
            for place in (-1, -2):
                if self._may_keep(value.args[place]):
                    self.choices[value] = place
                    return True
        return False

    def _may_keep_along(self, sources: list[tuple[Apply, Node]]) -> bool:
        others = [jump for jump, value in sources if not self._may_keep(value)]
        is_kept = len(others) < len(sources) and all(jump.op.terminates for jump in others)
        if is_kept and all(jump.op is EXIT or jump.attr is self._body.loop for jump in others):
            self.changes.update(others)
            return True
        return False


class Sum:
    """A variable that is only added to, so that each trip can find its own term by itself.

    For floats that gives the same bits if a trip has one term at most.
    """

    def __init__(self, body: LoopBody, variable: Parameter) -> None:
        self._body, self._variable = body, variable
        self._terms: dict[Node, int] = {variable: 0}
        """The most terms that this trip has added to each value of the sum."""
        self._overflow_tests: list[Apply] = []
        self._has_any_size = False
        self.exists = isinstance(variable.type, Scalar) and self._find()

    def _find(self) -> bool:
        body, terms = self._body, self._terms
        for node in body.nodes:
            uses = [place for place, arg in enumerate(node.args) if arg in terms]
            if not uses or node in body.doomed:
                continue
            if node.op in (EXIT, REPEAT, LOOP):
                for place in uses:
                    if (to := receivers(node)[place]) is not self._variable:
                        more = 2 if node.op is LOOP else 0
                        terms[to] = max(terms.get(to, 0), terms[node.args[place]] + more)
            elif node.op in _OVERFLOW_TESTS:
                self._overflow_tests.append(node)
            elif (uses == [0] and node.op is op.SUBTRACT) or (len(uses) == 1 and node.op is op.ADD):
                terms[node] = terms[node.args[uses[0]]] + 1
                self._has_any_size |= not _is_small(node.args[1 - uses[0]])
            else:
                return False
        bound = (x for x in terms if not isinstance(x, Apply))
        is_closed = all(given in terms for x in bound for _, given in _sources(body, x))
        is_own = all(
            x.graph is not body.graph or not isinstance(x, Parameter) for x in [*terms][1:]
        )
        is_plain = all(isinstance(x, Apply) for x in [*terms][1:])
        is_exact = not self._variable.type.is_float or max(terms.values()) == 1  # type: ignore[attr-defined]
        is_exact = is_exact and not (self._overflow_tests and self._has_any_size)
        return is_closed and is_own and is_exact and not is_plain and self._is_guarded()

    def _is_guarded(self) -> bool:
        """Whether the tests for overflow only lead to checks, which can then move."""
        tests = set[Node](self._overflow_tests)
        for node in self._body.nodes:
            if node.op is op.INVERT and node.args[0] in tests:
                tests.add(node)
            elif node.op is CHECK and node.args[0] in tests:
                self._check = node
            elif not tests.isdisjoint(node.args):
                return False
        return True

    def separate(self) -> None:
        """Starts each trip from zero, and adds the variable wherever the trip is left."""
        body, variable = self._body, self._variable
        zero = constant(-0.0, variable.type)
        for node in body.nodes:
            is_end = node in body.doomed or (node.op is REPEAT and node.attr is body.loop)
            for place, arg in enumerate(node.args):
                if arg is variable and not is_end:
                    node.args[place] = zero
                elif arg in self._terms and arg is not variable and is_end:
                    node.args[place] = self._total(node, arg)

    def _total(self, user: Apply, term: Node) -> Node:
        builder = Builder.ahead_of(user)
        if self._overflow_tests:
            builder.position = self._check.position
            overflows = builder.emit(op.ADD_OVERFLOWS, self._variable, term)
            builder.emit(CHECK, builder.emit(op.INVERT, overflows), attr=self._check.attr)
        return builder.emit(op.ADD, self._variable, term)
