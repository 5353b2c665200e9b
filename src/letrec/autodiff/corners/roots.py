"""Infinite slopes that meet zero ones, as in `cos(sqrt(x))` and `sqrt(x)**2` at zero.

Both modes take zero times infinity for zero, which is right if the value is discarded or the input
cannot move. Where the zero is itself an effect of the root, the slope is a limit. That of a square
is known. Any other is made NaN, by a term of NaN slope that real zeros still absorb.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial, reduce

from letrec.autodiff.corners.arrivals import Arrivals
from letrec.autodiff.corners.expressions import ONE, ExpressionGraph, ScalarWriter, kernel_around
from letrec.autodiff.corners.switches import STEPS, TESTS
from letrec.autodiff.leaves import is_float
from letrec.ir.builder import constant
from letrec.ir.components import reachable
from letrec.ir.nodes import Apply, Node
from letrec.ir.primitive import Primitive
from letrec.ir.types import FLOAT
from letrec.primitives import scalar as op
from letrec.primitives.kernel import element_type
from letrec.transforms.scalar_rules import number

_ARCS = (op.ARCSIN, op.ARCCOS, op.ARCCOSH)
_POLES = (op.LOG, op.LOG2, op.LOG10, op.DIVIDE)
STEEP = frozenset({op.SQRT, op.CBRT, op.POWER, op.HYPOT, *_ARCS, *_POLES})
_TURNING = (op.COS, op.SIN, op.COSH, op.SPECIAL, op.HYPOT)
_EXPONENTIALS = (op.EXP, op.EXP2, op.EXPM1)
_NON_NEGATIVE = (op.EXP, op.ABSOLUTE, op.SQRT, op.COSH)
_LARGEST_CONE = 32
_EPSILON = 1e-3
"""A constant below this is added to a value to keep it from zero."""

_Scaling = list[tuple[Primitive, Node]]
"""The products and quotients that lead from a root to a multiple of it."""


class Roots:
    def __init__(self, expressions: ExpressionGraph, is_nested: bool) -> None:
        self.expressions = expressions
        self.is_nested = is_nested
        self.squares = {node: found for node in expressions.nodes if (found := self._square(node))}
        self.arrivals = Arrivals(expressions.dependences, is_nested)

    def edits(self) -> Iterator[Callable[[], None]]:
        yield from (partial(self._undo_root, node) for node in self.squares)
        for node in self.expressions.nodes:
            if is_float(node.type) and self._is_steep(node):
                cone = self._cone(node)
                for end in self._last_flat_points(node, cone):
                    yield partial(self._spoil_after, node, cone, end)
                for clamp in self._clamps_under(node):
                    yield partial(self._hold, clamp)
                for base, degree in self._odd_powers_under(node):
                    yield partial(self._spoil_before, node, base, degree)
        yield from self._edits_from_afar()
        yield from self._edits_of_signed_roots()

    def _edits_from_afar(self) -> Iterator[Callable[[], None]]:
        x, spoiled = self.expressions, []
        for value in [value for value in x.users if value in self.arrivals.values]:
            if not isinstance(x.primitive(value), op.Elementwise):
                cone = self._cone(value)
                for end in self._last_flat_points(value, cone):
                    spoiled.append(value)
                    yield partial(self._spoil_after, value, cone, end)
        for node in self.arrivals.lengths_behind(spoiled):
            if x.primitive(node) is op.HYPOT or self._is_flat_root(node):
                yield partial(self._expose, node)

    def _edits_of_signed_roots(self) -> Iterator[Callable[[], None]]:
        """`sign(x) * sqrt(1 - exp(-x * x))` is smooth, though the root has a kink."""
        x = self.expressions
        for node in (n for n in x.nodes if n.op in (op.MULTIPLY, op.SELECT) and is_float(n.type)):
            first, second, *_ = x.operands[node]
            pairs = [(first, node)] if node.op is op.SELECT else [(first, second), (second, first)]
            for step, size in pairs:
                if root := self._root_of(size):
                    for tie in self._ties_behind(step):
                        yield partial(_spoil_at_tie, node, root, *tie)

    def _root_of(self, value: Node, depth: int = 4) -> Node | None:
        """The square root that this is a multiple of, whatever sign it has been given."""
        x, primitive = self.expressions, self.expressions.primitive(value)
        if depth and primitive in (op.NEGATIVE, op.ABSOLUTE, op.SELECT):
            arms = x.operands[value][primitive is op.SELECT :]
            first, *others = (self._root_of(arm, depth - 1) for arm in arms)
            return first if all(other is first for other in others) else None
        return next((root for root, _ in self._multiples(value) if x.varies(root)), None)

    def _ties_behind(self, step: Node) -> Iterator[tuple[Node, Node]]:
        """The pairs of values at whose tie a sign or a choice turns."""
        x, turns = self.expressions, {*STEPS, *TESTS}

        def logic(value: Node) -> list[Node]:
            primitive = x.primitive(value)
            is_step = not x.varies(value) or primitive in (op.MULTIPLY, op.NEGATIVE)
            is_open = isinstance(primitive, op.Elementwise) and primitive not in turns
            return x.operands[value] if is_step and is_open else []

        for kink in (value for value in reachable([step], logic) if x.primitive(value) in turns):
            left, *rest = x.operands[kink]
            tie = left, rest[0] if rest else constant(0, element_type(left.type))
            if any(map(x.varies, tie)) and not any(map(self._root_of, tie)):
                yield tie

    def _expose(self, length: Apply) -> None:
        """Its zero slope would absorb a NaN from afar, so it gets that of a root."""
        site = ScalarWriter(length)
        site.take_slope_at(site.own, 0, site.emit(op.SQRT, self._squared(site, length)))

    # Clamps.

    def _clamps_under(self, steep: Apply) -> Iterator[Apply]:
        """Those that keep it in its domain despite rounding, as in `sqrt(maximum(s, 0))`."""
        x, value = self.expressions, self._input(steep)
        edges = (-1, 1) if steep.op in _ARCS else (0,) if steep.op in (op.SQRT, op.POWER) else ()
        while isinstance(value, Apply) and x.ops[value] in (op.MAXIMUM, op.MINIMUM):
            inner, bound = sorted(x.operands[value], key=lambda arg: number(arg) is not None)
            if number(bound) in edges:
                yield value
            value = inner

    def _hold(self, clamp: Apply) -> None:
        """At the bound it takes the flat side, since infinite shares would not cancel."""
        site, operands = ScalarWriter(clamp), self.expressions.operands[clamp]
        bound = next(arg for arg in operands if number(arg) is not None)
        site.take_slope_at(site.own, bound, bound)

    # Squares.

    def _is_flat_root(self, value: Node) -> bool:
        """Whether this is `select(s == 0, 0, sqrt(s))`, as in a norm."""
        x = self.expressions
        if x.primitive(value) is not op.SELECT:
            return False
        test, zero, root = x.operands[value]
        if (x.primitive(test), number(zero), x.primitive(root)) != (op.EQUAL, 0, op.SQRT):
            return False
        return x.operands[test][0] is x.operands[root][0] and number(x.operands[test][1]) == 0

    def _is_square_root(self, value: Node) -> bool:
        x = self.expressions
        if x.primitive(value) is op.POWER:
            return bool(number(x.operands[value][1]) == 0.5)
        # A length has the slope zero at zero, and so does its square. Only the curvature is lost.
        is_length = x.primitive(value) is op.HYPOT or self._is_flat_root(value)
        return self.is_nested if is_length else x.primitive(value) is op.SQRT

    def _multiples(self, value: Node, depth: int = 3) -> Iterator[tuple[Node, _Scaling]]:
        """The square roots that `value` is a multiple of."""
        x, primitive = self.expressions, self.expressions.primitive(value)
        if self._is_square_root(value):
            yield value, []
        elif primitive is op.WITH_SLOPE:
            yield from self._multiples(x.operands[value][1], depth)
        elif depth and primitive in (op.MULTIPLY, op.DIVIDE, op.NEGATIVE):
            a, b = [*x.operands[value], constant(-1, value.type)][:2]
            step = op.DIVIDE if primitive is op.DIVIDE else op.MULTIPLY
            for operand, other in [(a, b), (b, a)][: 2 if primitive is op.MULTIPLY else 1]:
                for root, scaling in self._multiples(operand, depth - 1):
                    yield root, [*scaling, (step, other)]

    def _square(self, node: Apply) -> tuple[Node, _Scaling, float] | None:
        """The node as a power of a multiple of the square of a root."""
        x = self.expressions
        if node.op not in (op.MULTIPLY, op.POWER) or not is_float(node.type):
            return None
        a, b = x.operands[node]
        for root, scaling in self._multiples(a):
            if node.op is op.MULTIPLY:
                for other, more in self._multiples(b):
                    if x.number(other) == x.number(root):
                        return root, scaling + more, 1
            elif (power := number(b) or 0) >= 2 and (power % 2 == 0 or not scaling):
                return root, scaling * 2, power / 2
        return None

    def _squared(self, site: ScalarWriter, value: Node) -> Node:
        x = self.expressions
        if x.primitive(value) is op.HYPOT:
            return site.emit(op.ADD, *(self._squared(site, side) for side in x.operands[value]))
        if self._is_flat_root(value):
            return self._squared(site, x.operands[value][2])
        if self._is_square_root(value):
            return x.operands[value][0]
        inner = x.operands[value][0] if x.primitive(value) is op.ABSOLUTE else value
        return site.emit(op.MULTIPLY, inner, inner)

    def _undo_root(self, node: Apply) -> None:
        site, (root, scaling, power) = ScalarWriter(node), self.squares[node]
        source = self._squared(site, root)
        for primitive, factor in scaling:
            source = site.emit(primitive, source, factor)
        site.take_slope_of(source if power == 1 else site.emit(op.POWER, source, power))

    # Other limits.

    def _input(self, source: Node) -> Node:
        primitive = self.expressions.primitive(source)
        if not isinstance(primitive, op.Elementwise):
            return source  # from afar
        return self.expressions.operands[source][primitive is op.DIVIDE]

    def _is_steep(self, node: Apply) -> bool:
        """Whether some finite input gives the node an infinite slope, or a length no curvature."""
        x = self.expressions
        if node.op is op.HYPOT or self._is_flat_root(node):
            return self.is_nested
        if node.op not in STEEP or any(map(self._is_flat_root, x.users[node])):
            return False
        if not x.varies(self._input(node)):
            return False
        if node.op is op.POWER and (power := number(x.operands[node][1])) is not None:
            return bool(0 < power < 1) and self._may_vanish(self._input(node))
        if node.op in _POLES and node.type is FLOAT:
            return False  # Python raises there
        return node.op in _ARCS or self._may_vanish(self._input(node))

    def has_pole(self, node: Apply) -> bool:
        """Whether its slope may be infinite."""
        if node.op is op.LOG1P:
            return node.type is not FLOAT and self.expressions.varies(node.args[0])
        return is_float(node.type) and self._is_steep(node)

    def _may_vanish(self, value: Node) -> bool:
        x = self.expressions
        form = x.form(value)
        terms = [x.terms[term] for term in form if term != ONE]
        if form.get(ONE, 0) <= 0 or min(form.values()) < 0:
            return bool(terms)
        return form[ONE] > _EPSILON and not all(
            x.primitive(term) in _NON_NEGATIVE or self._monomial(term)[1] % 2 == 0 for term in terms
        )

    def _cone(self, source: Node) -> list[Node]:
        """The nearest values that are computed from `source`, each after its operands."""
        x, cone = self.expressions, list[Node]([source])
        is_pole, home = x.primitive(source) in _POLES, kernel_around(source)
        for value in cone:
            for user in x.arithmetic_on(value):
                is_near = not is_pole or kernel_around(user) is home
                is_new = user not in cone and user not in self.squares
                if is_near and is_new and user.op.partials and len(cone) < _LARGEST_CONE:  # type: ignore[attr-defined]
                    cone.append(user)
        return [source, *sorted(cone[1:], key=x.places.__getitem__)]

    def _is_rooted(self, value: Node) -> bool:
        return value in self.arrivals.multiples

    def _may_flatten(self, source: Node, node: Node, cone: list[Node]) -> bool:
        """Whether the node may be flat just where the source is infinitely steep."""
        primitive = self.expressions.ops[node]
        reached = [operand in cone for operand in self.expressions.operands[node]]
        if (kind := self.expressions.primitive(source)) in _POLES:
            is_exponential = primitive in _EXPONENTIALS or (primitive is op.POWER and reached[1])
            is_reciprocal = primitive is op.ARCTAN or (primitive is op.DIVIDE and reached[1])
            return is_reciprocal if kind is op.DIVIDE else is_exponential
        if primitive is op.POWER:
            return reached[0] and (number(self.expressions.operands[node][1]) or math.inf) > 1
        if primitive is op.MULTIPLY and all(map(self._is_rooted, self.expressions.operands[node])):
            return True
        return primitive in _TURNING or (primitive is not op.SELECT and reached == [True, True])

    def _last_flat_points(self, source: Node, cone: list[Node]) -> Iterator[Apply]:
        """Those whose NaN no later one would give."""
        x, covered = self.expressions, set[Node]()
        for node in reversed(cone[1:]):
            users = [user for user in x.users[node] if is_float(user.type) or user.op.terminates]
            is_flat = self._may_flatten(source, node, cone)
            if x.users[node] == users and covered.issuperset(users):
                covered.add(node)
            elif is_flat:
                assert isinstance(node, Apply)
                covered.add(node)
                yield node

    def _singular(self, site: ScalarWriter, source: Node) -> Node:
        x, primitive = self.expressions, self.expressions.primitive(source)
        if primitive in _ARCS:
            return site.emit(op.EQUAL, site.emit(op.ABSOLUTE, self._input(source)), 1)
        at_zero = site.emit(op.EQUAL, self._input(source) if primitive in _POLES else source, 0)
        if primitive is not op.POWER:
            return at_zero
        return site.emit(op.AND, at_zero, site.emit(op.LESS, x.operands[source][1], 1))

    def _spoil_after(self, source: Node, cone: list[Node], end: Apply) -> None:
        x, site = self.expressions, ScalarWriter(end)
        # Whether each value has the infinite slope: a choice or a factor of zero may drop it.
        steep: dict[Node, Node] = {source: self._singular(site, source)}
        ends: list[Node] = [end]
        before = reachable(ends, lambda node: (a for a in x.operands[node] if a in cone[1:]))
        for node in (node for node in cone[1:] if node in before):
            operands = x.operands[node]
            reached = [steep[operand] for operand in operands if operand in steep]
            if x.ops[node] is op.SELECT:
                arms = (steep.get(arm, constant(False)) for arm in operands[1:])
                steep[node] = site.emit(op.SELECT, operands[0], *arms)
            elif x.ops[node] is op.MULTIPLY and len(reached) == 1:
                factor = operands[operands[0] in steep]
                # Two roots that vanish together may make a finite slope.
                keeps = op.EQUAL if self._is_rooted(factor) and node is end else op.NOT_EQUAL
                steep[node] = site.emit(op.AND, *reached, site.emit(keeps, factor, 0))
            else:
                steep[node] = reduce(partial(site.emit, op.OR), reached)
        is_length = x.primitive(source) in (op.HYPOT, op.SELECT)
        value = self._squared(site, source) if is_length else self._input(source)
        spoil(site, steep[end], value, source if isinstance(source, Apply) else end)

    def _monomial(self, value: Node, depth: int = 4) -> tuple[Node, float]:
        """The value as a multiple of a power of another."""
        x, primitive = self.expressions, self.expressions.primitive(value)
        if primitive is op.POWER and (power := number(x.operands[value][1])):
            return x.operands[value][0], power
        if primitive is op.MULTIPLY and depth:
            varied = [operand for operand in x.operands[value] if number(operand) is None]
            factors = [self._monomial(operand, depth - 1) for operand in varied]
            if len({base for base, _ in factors}) == 1:
                return factors[0][0], sum(degree for _, degree in factors)
        return value, 1

    def _odd_powers_under(self, root: Apply) -> list[tuple[Node, float]]:
        """The root of an even power has a kink, whose slope is zero. That of an odd one may not."""
        x = self.expressions
        is_low_power = root.op is op.POWER and (number(x.operands[root][1]) or 0) < 0.5
        if not (is_low_power or root.op is op.CBRT):
            return []
        found, todo = {}, [self._input(root)]
        for value in todo:
            base, degree = self._monomial(value)
            if degree > 1 and degree % 2 == 1:
                found[base] = degree
            elif degree == 1 and isinstance(x.primitive(value), op.Elementwise):
                inner = [v for v in x.operands[value] if is_float(v.type) and v not in todo]
                todo += inner[: _LARGEST_CONE - len(todo)]
        return list(found.items())

    def _spoil_before(self, root: Apply, base: Node, degree: float) -> None:
        site, operands = ScalarWriter(root), self.expressions.operands[root]
        power = constant(1 / 3, root.type) if root.op is op.CBRT else operands[1]
        is_undone = site.emit(op.LESS_EQUAL, site.emit(op.MULTIPLY, power, degree), 1)
        zeros = [site.emit(op.EQUAL, value, 0) for value in (self._input(root), base)]
        spoil(site, reduce(partial(site.emit, op.AND), zeros, is_undone), base, root)


def _spoil_at_tie(node: Apply, root: Node, left: Node, right: Node) -> None:
    site = ScalarWriter(node)
    gap = site.emit(op.SUBTRACT, left, right)
    spoil(site, site.emit(op.AND, *(site.emit(op.EQUAL, x, 0) for x in (root, gap))), gap, node)


def spoil(site: ScalarWriter, test: Node, value: Node, culprit: Apply) -> None:
    """Where `test` holds, the node's slope by `value` becomes NaN, at the line of the `culprit`."""
    unknown = site.emit(op.MULTIPLY, site.emit(op.CAST, value, like=site.own), math.nan)
    unknown.position = culprit.position
    site.add_slope_where(test, unknown)
