"""Kinks, and which of them turn at the same point.

The *switch* of a kink is the value whose sign selects its piece: `x` for `abs(x)`, and `a - b` for
`maximum(a, b)` and `a < b`.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from itertools import islice

from letrec.autodiff.corners.expressions import ONE, ExpressionGraph, Form, combine, kernel_around
from letrec.autodiff.leaves import is_float
from letrec.dataclass import dataclass
from letrec.ir.builder import null
from letrec.ir.components import reachable
from letrec.ir.control import CALL, IF, RAISE
from letrec.ir.nodes import Apply, Node
from letrec.ir.primitive import Primitive
from letrec.primitives import scalar as op
from letrec.primitives.array import LOAD, VIEWS
from letrec.primitives.failure import CHECK
from letrec.primitives.kernel import PRODUCE, Into, element_type
from letrec.transforms.scalar_rules import number

TESTS: dict[Primitive, bool] = {
    op.GREATER_EQUAL: True,
    op.LESS: True,
    op.GREATER: False,
    op.LESS_EQUAL: False,
}
"""Whether each answers at a tie as it does where its switch is positive."""
HINGES = frozenset({op.ABSOLUTE, op.MAXIMUM, op.MINIMUM})
STEPS = frozenset({op.SIGN, op.SIGN_BIT})
KINKS = frozenset({*TESTS, *HINGES, *STEPS})
RISING_THROUGH_ZERO = frozenset(
    {op.EXPM1, op.LOG1P, op.TANH, op.SINH, op.SIN, op.TAN, op.ARCSIN, op.ARCTAN, op.ARCSINH, op.ERF}
)
_LINEAR = frozenset({op.ADD, op.SUBTRACT, op.NEGATIVE, op.CAST, op.SELECT, *HINGES})
_DEEPEST = 4


@dataclass(frozen=True)
class Switch:
    """Near its zero, a value has the sign of the sum that `key` stands for, times the `factors`.

    It has the opposite sign if it is not `rising`.
    """

    key: Hashable
    rising: bool
    factors: tuple[Node, ...] = ()
    is_far: bool = False
    """Whether the value is only some element of that sum, or one of the things copied from it."""

    @property
    def is_own(self) -> bool:
        """Whether the value vanishes just where the sum does."""
        return not (self.factors or self.is_far)


@dataclass(eq=False)
class Kink:
    node: Apply
    op: Primitive
    left: Node
    right: Node
    switch: Switch
    is_direct: bool = True
    """Whether the switch is the kink's own, rather than one that this is a function of."""


def switches(
    expressions: ExpressionGraph, form: Form, factors: tuple[Node, ...] = (), depth: int = _DEEPEST
) -> Iterator[Switch]:
    """The ways to see a sum as a switch: itself, and then what it vanishes with."""
    terms = sorted(form.keys() - {ONE})
    if not terms or not all(map(math.isfinite, form.values())):
        return
    first = form[terms[0]]
    key = frozenset((term, float(f"{weight / first:.12g}")) for term, weight in form.items())
    yield Switch(key, first > 0, factors)
    if len(terms) == 1 and depth:
        level = -form.get(ONE, 0.0) / first
        for inner, at, factor in _crossings(expressions, expressions.terms[terms[0]], level):
            shifted = combine(expressions.form(inner), -at, {ONE: 1.0})
            turned = combine({}, math.copysign(1, first), shifted)
            yield from switches(expressions, turned, (*factors, *factor), depth - 1)
        for original in expressions.originals(expressions.terms[terms[0]]):
            shifted = combine(expressions.form(original), -level, {ONE: 1.0})
            for far in islice(switches(expressions, shifted, depth=0), 1):
                yield Switch(far.key, far.rising == (first > 0), factors, is_far=True)


def _crossings(
    expressions: ExpressionGraph, value: Node, level: float
) -> Iterator[tuple[Node, float, tuple[Node, ...]]]:
    """An operand with which `value` rises through `level`, where it does, and by what factors."""
    primitive, operands = expressions.primitive(value), expressions.operands.get(value, [])
    if primitive in RISING_THROUGH_ZERO and level == 0:
        yield operands[0], 0, ()
    elif (primitive, level) in ((op.EXP, 1), (op.LOG, 0)):
        yield operands[0], 1 - level, ()
    elif primitive in (op.MAXIMUM, op.MINIMUM):
        for operand, other in (operands, operands[::-1]):
            bound = number(other)
            if bound is not None and (level > bound if primitive is op.MAXIMUM else level < bound):
                yield operand, level, ()
    elif primitive in (op.MULTIPLY, op.DIVIDE) and level == 0 and operands[0] is not operands[1]:
        if expressions.varies(operands[0]):
            yield operands[0], 0, (operands[1],)
        if primitive is op.MULTIPLY and expressions.varies(operands[1]):
            yield operands[1], 0, (operands[0],)


def switches_of(expressions: ExpressionGraph, node: Apply) -> list[Kink]:
    """A kink or a comparison, once for each way to see it."""
    left, *rest = expressions.operands[node]
    right = rest[0] if rest else null(element_type(left.type))
    gap = combine(expressions.form(left), -1, expressions.form(right))
    return [
        Kink(node, expressions.ops[node], left, right, switch, is_direct=index == 0)
        for index, switch in enumerate(switches(expressions, gap))
    ]


def _bounds(expressions: ExpressionGraph, form: Form, depth: int = _DEEPEST) -> tuple[float, float]:
    """The least and the most that the hinges among its terms let a sum be."""
    least = most = form.get(ONE, 0.0)
    for term in form.keys() - {ONE}:
        value, ends = expressions.terms[term], (-math.inf, math.inf)
        if (primitive := expressions.primitive(value)) is op.ABSOLUTE:
            ends = 0, math.inf
        elif primitive in HINGES and depth:
            forms = map(expressions.form, expressions.operands[value])
            a, b = (_bounds(expressions, each, depth - 1) for each in forms)
            pick = max if primitive is op.MAXIMUM else min
            ends = pick(a[0], b[0]), pick(a[1], b[1])
        low, high = sorted(form[term] * end for end in ends)
        least, most = least + low, most + high
    return least, most


def sure_choice(expressions: ExpressionGraph, node: Apply) -> int | None:
    """The operand that a maximum or minimum always equals, since the two only touch."""
    if node.op not in (op.MAXIMUM, op.MINIMUM) or not _is_kink(expressions, node):
        return None
    left, right = map(expressions.form, expressions.operands[node])
    least, most = _bounds(expressions, combine(left, -1, right))
    if (least == 0) == (most == 0):
        return None
    return int((least == 0) != (node.op is op.MAXIMUM))


def choices_by(expressions: ExpressionGraph, test: Node) -> list[Apply]:
    """The nodes that a test steers, or that take it out of sight. Raising and counting do not."""

    def is_logic(node: Apply) -> bool:
        return isinstance(expressions.ops[node], op.Elementwise) and not is_float(node.type)

    def steers(node: Apply) -> bool:
        if node.op is IF:
            return not any(arm.body.last and arm.body.last.op is RAISE for arm in node.regions)
        if node.op is op.CAST:
            return bool(expressions.arithmetic_on(node))
        if node.op is PRODUCE and (kernel := kernel_around(node)):
            # A mask that other kernels read is followed into them.
            return Into() in kernel.attr.sinks or any(
                result.type.dtype.kind == "b" and expressions.users[result]  # type: ignore[attr-defined]
                for result in kernel.results
            )
        return node.op is not CHECK

    logic = reachable([test], lambda value: filter(is_logic, expressions.users[value]))
    users = (user for value in logic for user in expressions.users[value])
    return [user for user in users if not is_logic(user) and steers(user)]


def is_bent(expressions: ExpressionGraph, values: list[Node]) -> bool:
    """Whether anything but a sum is made of these values, unlike the terms of an L1 penalty."""

    def onward(value: Node) -> list[Node]:
        return [*expressions.arithmetic_on(value), *expressions.passed_to(value)]

    def bends(node: Apply) -> bool:
        primitive, operands = expressions.ops[node], expressions.operands[node]
        if primitive in (op.MULTIPLY, op.DIVIDE):
            return operands[1] in cone and (primitive is op.DIVIDE or operands[0] in cone)
        if isinstance(primitive, op.Elementwise):
            return primitive.partials is not None and primitive not in _LINEAR
        return primitive is CALL or primitive in VIEWS or primitive is LOAD

    cone = set(reachable(values, onward))
    return any(bends(user) for value in cone for user in expressions.users[value])


def _is_kink(expressions: ExpressionGraph, node: Apply) -> bool:
    if node.op not in KINKS or not is_float(node.args[0].type):
        return False
    if not any(map(expressions.varies, node.args)):
        return False
    if is_float(node.type):
        # The `abs` in a test for overflow or convergence has no slope to give.
        return any(
            is_float(u.type) or u.op.terminates or u.op is CALL for u in expressions.users[node]
        )
    return bool(choices_by(expressions, node))


def groups(expressions: ExpressionGraph) -> list[list[Kink]]:
    """The kinks of a function, together where they have one switch."""
    views = [switches_of(expressions, n) for n in expressions.nodes if _is_kink(expressions, n)]
    views = [options for options in views if options]
    # Elements of one array need not be one value, and keep their conventions unless an `abs` or a
    # maximum of them goes into a curve, as in the overflow-safe formulas.
    hinges = (options[0].node for options in views if options[0].op in HINGES)
    bent = {node for node in hinges if is_bent(expressions, [node])}
    curved = {kink.switch.key for options in views for kink in options if kink.node in bent}
    for options in views:
        is_penalty = options[0].op is op.ABSOLUTE and options[0].node not in bent
        options[:] = [
            kink
            for kink in options
            if not kink.switch.is_far or (kink.switch.key in curved and not is_penalty)
        ]
    distinct = {expressions.number(options[0].node): options for options in views}
    company = Counter(key for each in distinct.values() for key in {k.switch.key for k in each})
    found: defaultdict[Hashable, list[Kink]] = defaultdict(list)
    for options in views:
        shared = [kink for kink in options if company[kink.switch.key] > 1] or options[:1]
        plain = [kink for kink in shared if kink.switch.key in curved and not kink.switch.factors]
        kink = max(plain, key=lambda each: company[each.switch.key], default=shared[0])
        found[kink.switch.key].append(kink)
    return list(found.values())
