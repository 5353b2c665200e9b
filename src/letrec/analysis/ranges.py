"""What the integers of a function can be, given the tests and checks that have been passed.

Each 64-bit integer has an affine form, which is its value with no wrapping round. Its unknowns are
the integers that come from elsewhere, and the number of trips that each loop has made.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from letrec.analysis.inequalities import Affine, Inequalities, Stretch
from letrec.analysis.loops import inductions
from letrec.ir.control import EXIT, IF, LOOP, REPEAT
from letrec.ir.nodes import NULL, Apply, Constant, Graph, Node
from letrec.ir.primitive import Primitive
from letrec.ir.traversal import ancestor_in, walk_scopes
from letrec.ir.types import Scalar
from letrec.primitives import scalar as op
from letrec.primitives.array import EXTENT
from letrec.primitives.failure import CHECK
from letrec.primitives.heap import LENGTH
from letrec.primitives.integers import WIDE

_LEAST, _MOST = -(2**63), 2**63 - 1
_MOST_TRIPS = 2**60
"""At one in each nanosecond, these would take decades."""

_TESTED: dict[Primitive, Primitive] = {test: tested for tested, test in op.OVERFLOW_TESTS.items()}
_COMPARISONS = {
    op.LESS: lambda gap: [gap - 1],
    op.LESS_EQUAL: lambda gap: [gap],
    op.GREATER: lambda gap: [-gap - 1],
    op.GREATER_EQUAL: lambda gap: [-gap],
    op.EQUAL: lambda gap: [gap, -gap],
    op.NOT_EQUAL: lambda gap: [gap, -gap],
}
"""Given the second operand less the first, the forms that are not negative. `!=` is `not ==`."""


def implied_tests(test: Node, truth: bool) -> list[tuple[Node, bool]]:
    """The operands of a test whose values follow from its own, with those values."""
    if isinstance(test, Apply) and test.op is op.INVERT:
        return [(test.args[0], not truth)]
    if isinstance(test, Apply) and test.op is (op.AND if truth else op.OR):
        return [(arg, truth) for arg in test.args]
    return []


def _has_dtype(value: Node, dtype: type) -> bool:
    return isinstance(value.type, Scalar) and value.type.dtype == dtype


class Ranges:
    """The analysis of one function. It holds until a node is moved."""

    def __init__(self, function: Graph) -> None:
        self._jumps: defaultdict[Apply, list[Apply]] = defaultdict(list)
        for node in function.walk():
            if node.op is EXIT or node.op is REPEAT:
                self._jumps[node.attr].append(node)
        self._wrapping: set[Node] = set()
        """Induction variables are taken not to wrap round, until a step is seen that may."""
        count = -1
        while count < (count := len(self._wrapping)):
            self.outcomes: dict[Apply, bool] = {}
            """The tests that always give the same answer."""
            self.equals: dict[Node, Node] = {}
            """Values that always equal an earlier one: settled choices, and counters in step."""
            self.narrow: list[Apply] = []
            """The wide formulas all of whose steps fit in 64 bits."""
            self.trips: dict[Apply, int] = {}
            """For each loop, the unknown that counts its trips. Older ones are the same in all."""
            self._system = Inequalities()
            self._forms: dict[Node, Affine] = {}
            self._strides: dict[Node, int] = {}
            self._times: dict[Apply, int] = {}
            self._now, self._scope = 0, Stretch()
            walk_scopes(function, self._body)

    def form(self, value: Node) -> Affine:
        """Of a 64-bit integer of the function."""
        if isinstance(value, Constant):
            return Affine(0 if value.value is NULL else int(value.value))
        if value not in self._forms:
            self._forms[value] = self._system.unknown(_LEAST, _MOST)
        return self._forms[value]

    def proves(self, goal: Affine, *at: Apply) -> bool:
        """Whether a form is shown not to be negative when the last of these nodes runs."""
        return self._system.proves(goal, max(self._times.get(node, 0) for node in at))

    def _holds(self, *goals: Affine) -> bool:
        return all(self._system.proves(goal, self._now) for goal in goals)

    def _learn(self, *facts: Affine) -> None:
        for fact in facts:
            self._system.assume(fact, self._now, self._scope)

    def _body(self, graph: Graph) -> Iterator[Graph]:
        outer, owner = self._scope, graph.owner
        self._scope = Stretch()
        if owner and owner.op is LOOP:
            self._enter_loop(owner)
        elif owner and owner.op is IF:
            self._assume(owner.args[0], graph is owner.regions[0])
        self._define(*graph.parameters)
        for node in graph.body:
            self._times[node] = self._now
            self._now += 1
            self._visit(node)
            if not node.op.meaning:
                yield from node.regions
            if node.op is IF:
                self._leave_branch(node)
            self._define(node, *node.results)
        self._now += 1
        self._scope.end, self._scope = self._now, outer

    def _define(self, *values: Node) -> None:
        """Unknowns are numbered in the order of their definitions."""
        for value in values:
            if _has_dtype(value, np.int64):
                self.form(value)

    def _enter_loop(self, loop: Apply) -> None:
        self.trips[loop] = len(self._system)
        trips = self._system.unknown(0, _MOST_TRIPS)
        earlier: list[Node] = []
        for variable, induction in inductions(loop, self._jumps[loop]).items():
            if induction.stride is not None and variable not in self._wrapping:
                self._strides[variable] = induction.stride
                self._forms[variable] = form = self.form(induction.start) + trips * induction.stride
                if twin := next((v for v in earlier if self._forms[v] == form), None):
                    self.equals[variable] = twin
                earlier.append(variable)

    def _leave_branch(self, branch: Apply) -> None:
        exits = [jump for jump in self._jumps[branch] if jump.op is EXIT]
        arms = {ancestor_in(branch.regions[0], jump) is not None for jump in exits}
        if len(arms) == 1:
            self._assume(branch.args[0], arms.pop())

    def _visit(self, node: Apply) -> None:
        if node.op is CHECK:
            self._assume(node.args[0], True)
        elif node.op is REPEAT:
            for variable, value in zip(node.attr.regions[0].parameters, node.args, strict=True):
                stride = self._strides.get(variable)
                if stride is not None and self.form(value) != self.form(variable) + stride:
                    self._wrapping.add(variable)
        elif node.op is WIDE:
            self.narrow += [node] if self._fits_throughout(node) else []
        elif _has_dtype(node, np.int64):
            if form := self._integer(node):
                self._forms[node] = form
        elif conditions := self._conditions(node):
            forms, meaning = conditions
            if self._holds(*forms):
                self.outcomes[node] = meaning
            elif any(self._holds(-form - 1) for form in forms):
                self.outcomes[node] = not meaning

    def _fits_throughout(self, wide: Apply) -> bool:
        forms = list(map(self.form, wide.args))
        for step in wide.attr.steps:
            if isinstance(step, int):
                form = self._unwrapped(Affine(step))
            elif len(step[1]) != 2:
                return False
            else:
                kind, (a, b) = step[0], (forms[place] for place in step[1])
                if kind is op.REMAINDER or kind is op.AND:
                    form = self._system.unknown(_LEAST, _MOST)
                elif kind is op.FLOOR_DIVIDE and not b.terms:
                    form = self._quotient(a, b.constant)
                else:
                    form = self._unwrapped(a.combined(kind.name, b))
            if form is None:
                return False
            forms.append(form)
        return True

    def _assume(self, test: Node, truth: bool) -> None:
        for part in implied_tests(test, truth):
            self._assume(*part)
        if test not in self.outcomes and (conditions := self._conditions(test)):
            forms, meaning = conditions
            if truth is meaning:
                self._learn(*forms)
            elif len(open_ := [form for form in forms if not self._holds(form)]) == 1:
                self._learn(-open_[0] - 1)

    def _conditions(self, test: Node) -> tuple[list[Affine], bool] | None:
        """Some forms, and the answer that a test gives exactly if none of them is negative."""
        if not (isinstance(test, Apply) and (test.op in _COMPARISONS or test.op in _TESTED)):
            return None
        assert isinstance(test.op, op.Elementwise)
        if not _has_dtype(test.args[0], np.int64):
            return self._bounds_test(test)
        a, b = map(self.form, test.args)
        if test.op in _COMPARISONS:
            return _COMPARISONS[test.op](b - a), test.op is not op.NOT_EQUAL
        exact = a.combined(_TESTED[test.op].name, b)
        return (_in_range(exact), False) if exact else None

    def _bounds_test(self, test: Apply) -> tuple[list[Affine], bool] | None:
        """`0 <= index < size` is one comparison of unsigned integers."""
        if test.op is not op.LESS or not _has_dtype(test.args[0], np.uint64):
            return None
        signed = [
            arg.args[0] if isinstance(arg, Apply) and arg.op is op.CAST else arg
            for arg in test.args
        ]
        if not all(_has_dtype(v, np.int64) or isinstance(v, Constant) for v in signed):
            return None
        index, size = map(self.form, signed)
        return (
            ([index, size - index - 1], True)
            if self._holds(size) and _fits(size) and _fits(index)
            else None
        )

    def _integer(self, node: Apply) -> Affine | None:
        kind, args = node.op, node.args
        if kind is EXTENT or kind is LENGTH:
            return self._system.unknown(0, _MOST)
        if not isinstance(kind, op.Elementwise):
            return None
        if kind is op.CAST:
            return self._converted(args[0])
        if kind is op.SELECT:
            return self._choice(node, self.outcomes.get(args[0]), *args[1:])  # type: ignore[call-overload]
        if kind is op.NEGATIVE:
            return self._unwrapped(-self.form(args[0]))
        if len(args) != 2:
            return None
        a, b = map(self.form, args)
        if kind is op.MAXIMUM or kind is op.MINIMUM:
            sign = 1 if kind is op.MAXIMUM else -1
            gap = (a - b) * sign
            is_first = True if self._holds(gap) else False if self._holds(-gap) else None
            chosen = self._choice(node, is_first, *args)
            self._learn((chosen - a) * sign, (chosen - b) * sign)
            return chosen
        if kind is op.FLOOR_DIVIDE and not b.terms:
            return self._quotient(a, b.constant)
        if kind is op.RIGHT_SHIFT and not b.terms and 0 <= b.constant < 63:
            return self._quotient(a, 1 << b.constant)
        if kind is op.REMAINDER or kind is op.AND:
            return self._up_to(b - 1 if kind is op.REMAINDER else b)
        return self._unwrapped(a.combined(kind.name, b))

    def _unwrapped(self, exact: Affine | None) -> Affine | None:
        return exact if exact and self._holds(*_in_range(exact)) else None

    def _converted(self, value: Node) -> Affine | None:
        assert isinstance(value.type, Scalar)
        dtype = value.type.dtype
        if dtype == np.int64:
            return self.form(value)
        if dtype.kind == "b":
            return self._system.unknown(0, 1)
        is_narrow = dtype.kind in "iu" and dtype.itemsize < 8
        return self._system.unknown(np.iinfo(dtype).min, np.iinfo(dtype).max) if is_narrow else None

    def _choice(self, node: Apply, is_first: bool | None, a: Node, b: Node) -> Affine:
        if is_first is None:
            return self._system.unknown(_LEAST, _MOST, self.form(a), self.form(b))
        self.equals[node] = a if is_first else b
        return self.form(self.equals[node])

    def _quotient(self, dividend: Affine, divisor: int) -> Affine | None:
        if abs(divisor) <= 1:
            return self._unwrapped(dividend * divisor)
        quotient = self._system.unknown(_LEAST, _MOST)
        left = (dividend - quotient * divisor) * (1 if divisor > 0 else -1)
        self._learn(left, -left + (abs(divisor) - 1))
        return quotient

    def _up_to(self, most: Affine) -> Affine | None:
        if not self._holds(most):
            return None
        result = self._system.unknown(0, _MOST)
        self._learn(most - result)
        return result


def _fits(form: Affine) -> bool:
    """An unsigned constant may not."""
    return bool(form.terms) or form.constant <= _MOST


def _in_range(form: Affine) -> list[Affine]:
    return [form - _LEAST, -form + _MOST]
