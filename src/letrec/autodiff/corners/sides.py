"""Makes kinks with one switch take the same side of a tie.

Their derivatives are then those of one smooth piece, and so are true to every order if the pieces
join smoothly. This is the branch consistency of Griewank and Walther, "Evaluating Derivatives".
"""

from collections.abc import Callable, Iterator
from functools import partial

from letrec.autodiff.corners.expressions import ExpressionGraph, Form, ScalarWriter, combine
from letrec.autodiff.corners.switches import (
    HINGES,
    KINKS,
    RISING_THROUGH_ZERO,
    STEPS,
    TESTS,
    Kink,
    choices_by,
    groups,
    is_bent,
    sure_choice,
    switches,
    switches_of,
)
from letrec.autodiff.leaves import is_float
from letrec.ir.builder import constant
from letrec.ir.control import IF
from letrec.ir.nodes import Apply, Constant, Node
from letrec.ir.types import Scalar
from letrec.primitives import scalar as op
from letrec.primitives.aggregate import RETAG
from letrec.primitives.failure import CHECK

_ABOVE = (op.GREATER, op.GREATER_EQUAL)
_HARMLESS = {op.ADD, op.SUBTRACT, op.MULTIPLY, op.NEGATIVE, op.CAST, op.EXP, op.INVERT, RETAG}
_HARMLESS |= KINKS | RISING_THROUGH_ZERO


class Sides:
    """The side that each kink of a function is to take."""

    def __init__(self, expressions: ExpressionGraph, is_nested: bool) -> None:
        self.expressions = expressions
        self.leaders: dict[Node, tuple[Kink, Kink | None]] = {}
        """Each kink that must change, with the test that it follows. Without one, it goes up."""
        for group in groups(expressions):
            self._settle(self._without_penalties(group), is_nested)
        self.steps: dict[Node, bool] = {}
        """The values that are constant between ties, and whether they hang on such a kink."""
        if self.leaders:
            self._find_steps()

    def _without_penalties(self, group: list[Kink]) -> list[Kink]:
        """An `abs` that is only summed stays out if the other kinks may cancel one another."""
        x = self.expressions
        sizes = [kink for kink in group if kink.op is op.ABSOLUTE]
        others = [kink for kink in group if kink.op is not op.ABSOLUTE]
        if not (sizes and others) or is_bent(x, [kink.node for kink in sizes]):
            return group
        pieces: list[Node] = []
        for kink in others:
            pieces += choices_by(x, kink.node) if kink.op in TESTS else [kink.node]
        is_apart = not any(kink.is_direct for kink in others)
        return others if is_apart or (len(pieces) > 1 and is_bent(x, pieces)) else group

    def _settle(self, group: list[Kink], is_nested: bool) -> None:
        x = self.expressions
        if len({x.number(kink.node) for kink in group}) == 1:
            # To second order `abs` meets itself: its slope is squared.
            nodes: list[Node] = [kink.node for kink in group]
            if not (is_nested and group[0].op is op.ABSOLUTE and is_bent(x, nodes)):
                return
        elif not is_nested and all(kink.op in HINGES for kink in group):
            return  # each gives the mean of its two slopes, and so does their sum
        tests = [kink for kink in group if kink.op in TESTS]
        fixed = [test for test in tests if not self._can_turn(test)]
        for kink in group:
            leader = min(fixed, key=partial(_distance, kink)) if fixed else next(iter(tests), None)
            if not (kink.op in TESTS and _side(kink) == _direction(leader)):
                self.leaders[kink.node] = kink, leader
        if any(kink.op is op.SIGN for kink in group):
            self._add_equalities(group[0])

    def _add_equalities(self, member: Kink) -> None:
        """A step may give its value at the tie by a test of its own, as `np.heaviside` does."""
        x = self.expressions
        for node in x.nodes:
            if node.op is op.EQUAL and is_float(node.args[0].type):
                for kink in switches_of(x, node)[:1]:
                    if kink.switch.key == member.switch.key:
                        self.leaders[node] = kink, None

    def _can_turn(self, test: Kink) -> bool:
        return all(
            self._is_continuous(choice, test) if choice.op is IF else is_float(choice.type)
            for choice in choices_by(self.expressions, test.node)
        )

    def _is_continuous(self, branch: Apply, test: Kink) -> bool:
        """Whether both arms of an `if` do the same at a tie."""
        x = self.expressions
        (*first, then), (*second, otherwise) = (arm.body for arm in branch.regions)
        if x.operands[branch] != [test.node]:
            return False
        if (then.op, then.attr) != (otherwise.op, otherwise.attr):
            return False
        for node in first + second:
            if not (node.op in _HARMLESS or (node.op is CHECK and node.attr.cls is OverflowError)):
                return False
        zeros = {kink.switch.key for kink in switches_of(x, test.node) if kink.switch.is_own}

        def vanishes(form: Form) -> bool:
            return not form or any(s.key in zeros and s.is_own for s in switches(x, form))

        pairs = zip(*(map(x.form, x.operands[jump]) for jump in (then, otherwise)), strict=True)
        return all(vanishes(combine(a, -1, b)) or (vanishes(a) and vanishes(b)) for a, b in pairs)

    def _find_steps(self) -> None:
        x = self.expressions
        for node in x.nodes:
            if node.op in TESTS or node.op in STEPS or node.op is op.EQUAL:
                self.steps[node] = node in self.leaders
            elif isinstance(node.op, op.Elementwise) and node.op is not op.SPECIAL:
                if not all(map(self._is_step, x.operands[node])):
                    continue
                self.steps[node] = any(map(self.steps.get, x.operands[node]))

    def _is_step(self, value: Node) -> bool:
        is_whole = isinstance(value.type, Scalar) and not value.type.is_float
        return is_whole or isinstance(value, Constant) or value in self.steps

    def edits(self) -> Iterator[Callable[[], None]]:
        x = self.expressions
        for node in x.nodes:
            if node in self.steps:
                continue
            if (index := sure_choice(x, node)) is not None:
                yield partial(_take_slope_of_operand, node, index)
            elif node.op in HINGES and node in self.leaders:
                yield partial(self._side_hinge, node)
            elif node.op is IF and (test := x.operands[node][0]) in self.leaders:
                if self._is_continuous(node, self.leaders[test][0]):
                    yield partial(self._side_branch, node)
            elif node.op in (op.SELECT, op.MULTIPLY) and self._is_loose(node):
                yield partial(self._side_choice, node)

    def _is_loose(self, node: Apply) -> bool:
        """Whether a choice, or a product with a step, may take the slope of the other side."""
        x = self.expressions
        if not (is_float(node.type) and any(map(self.steps.get, x.operands[node]))):
            return False
        if node.op is op.MULTIPLY:
            return True
        # A choice that keeps a root from its zero is there to keep an infinite slope out.
        test = x.operands[node][0]
        arms = x.cone(x.operands[node][1:]) - x.cone([test])
        is_guard = any(x.primitive(value) is op.SQRT for value in arms)
        return x.primitive(test) is op.SIGN_BIT or not (is_guard or x.primitive(test) is op.EQUAL)

    def _goes_up(self, site: ScalarWriter, kink: Kink, leader: Kink | None) -> Node:
        """Whether the kink is to act at a tie as it does where its own switch is positive."""
        result: Node = constant(kink.switch.rising == _direction(leader))
        for factor in kink.switch.factors:
            result = site.emit(op.XOR, result, site.emit(op.LESS, factor, 0))
        return result

    def _beyond(self, site: ScalarWriter, node: Node, above: bool) -> Node:
        """Whether the kink's switch is above zero, or else below, with ties settled."""
        kink, leader = self.leaders[node]
        up = self._goes_up(site, kink, leader)
        strict, loose = _ABOVE if above else (op.LESS, op.LESS_EQUAL)
        when_up, when_down = (loose, strict) if above else (strict, loose)
        if isinstance(up, Constant):
            return site.emit(when_up if up.value else when_down, kink.left, kink.right)
        tests = (site.emit(test, kink.left, kink.right) for test in (when_up, when_down))
        return site.emit(op.SELECT, up, *tests)

    def _sided(self, site: ScalarWriter, value: Node) -> Node:
        """A step, worked out again with ties settled."""
        x = self.expressions
        if not self.steps.get(value):
            return value
        primitive = x.ops[value]
        if value not in self.leaders:
            operands = [self._sided(site, operand) for operand in x.operands[value]]
            return site.emit(primitive, *operands, like=value)
        if primitive is op.EQUAL:
            return constant(False)
        if primitive is op.SIGN:
            return site.emit(op.SELECT, self._beyond(site, value, True), 1, -1, like=value)
        return self._beyond(site, value, primitive in _ABOVE)

    def _side_hinge(self, node: Apply) -> None:
        site, (kink, _) = ScalarWriter(node), self.leaders[node]
        first = self._beyond(site, node, above=kink.op is not op.MINIMUM)
        other = site.emit(op.NEGATIVE, node.args[0]) if kink.op is op.ABSOLUTE else node.args[1]
        site.take_slope_of(site.emit(op.SELECT, first, node.args[0], other))

    def _side_branch(self, node: Apply) -> None:
        node.args = [self._sided(ScalarWriter(node), self.expressions.operands[node][0])]

    def _side_choice(self, node: Apply) -> None:
        """Where the other side has another value, this is a jump, and the path taken stands."""
        site, x = ScalarWriter(node), self.expressions
        pairs = zip(x.operands[node], node.args, strict=True)
        operands = [self._sided(site, step) if self.steps.get(step) else arg for step, arg in pairs]
        other = site.emit(x.ops[node], *operands)
        site.take_slope_at(site.own, other, other)


def _take_slope_of_operand(node: Apply, index: int) -> None:
    ScalarWriter(node).take_slope_at(node.args[0], node.args[1], node.args[index])


def _side(test: Kink) -> bool | None:
    """Whether a test takes a tie as above the zero of the shared switch, if that is known."""
    return None if test.switch.factors else TESTS[test.op] == test.switch.rising


def _direction(leader: Kink | None) -> bool:
    return leader is None or _side(leader) is not False


def _distance(kink: Kink, test: Kink) -> tuple[bool, bool, int]:
    """Where tests that cannot turn disagree, a kink follows the one that it was written with."""
    return kink is not test, kink.left is not test.left, abs(kink.node.serial - test.node.serial)
