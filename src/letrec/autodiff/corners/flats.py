"""Flat points that would hide an infinite slope far away, as in `logsumexp(log(w) + scores)`.

The exponential is flat there, and its zero would absorb the logarithm's slope as if the value had
been discarded. So it is *tilted*: it gets a slope that is merely tiny. That does no harm where the
other one is finite, since nothing after it can magnify it, as `log(p + 1e-300)` would. The same
goes for `1 / sum(1 / r)`, and for `r * cos(angle)` at the origin.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce

import numpy as np

from letrec.analysis.moves import Location, whole
from letrec.autodiff.corners.arrivals import is_length, is_root
from letrec.autodiff.corners.expressions import ExpressionGraph, ScalarWriter
from letrec.autodiff.corners.roots import Roots, spoil
from letrec.autodiff.corners.switches import RISING_THROUGH_ZERO
from letrec.ir.components import reachable, strongly_connected
from letrec.ir.nodes import Apply, Node
from letrec.ir.primitive import Primitive
from letrec.primitives import scalar as op
from letrec.primitives.kernel import element_type
from letrec.transforms.scalar_rules import number

_Edits = Iterator[Callable[[], None]]
_LOGARITHMS = {op.LOG: 0, op.LOG2: 0, op.LOG10: 0, op.LOG1P: -1}
"""Where each is infinite."""
_SLOW_POLES = frozenset({"ndtri", "erfinv", "erfcinv", "logit", "gammaln", "betaln"})
"""The special functions that grow to infinity as a logarithm does, or its root."""
_SATURATING = (op.EXP, op.EXP2, op.EXPM1, op.TANH, op.ERF, op.ERFC, op.SPECIAL)
_SUMS = (op.ADD, op.SUBTRACT, op.NEGATIVE, op.CAST, op.SELECT, op.WITH_SLOPE)
_PRODUCTS = (op.MULTIPLY, op.DIVIDE)
_KEEPING_INFINITY = (*_SUMS, *_PRODUCTS, op.ABSOLUTE, op.MAXIMUM, op.MINIMUM)
_KEEPING_ZERO = (*_SUMS[2:], *_PRODUCTS, *RISING_THROUGH_ZERO, op.ARCTAN2)
SINGULAR = frozenset({op.LOG1P, op.ARCTANH, op.ARCTAN2, op.SPECIAL})
"""What this module looks for, besides the operations that are steep."""


def _op(at: Location) -> object:
    return at[0].op if isinstance(at[0], Apply) else None


def _through(*primitives: Primitive) -> Callable[[Location], bool]:
    """These operations, and all that copies or reduces."""
    return lambda at: _op(at) in primitives or not isinstance(_op(at), op.Elementwise)


class Flats:
    def __init__(self, expressions: ExpressionGraph, roots: Roots) -> None:
        self.expressions, self.roots, self.graph = expressions, roots, expressions.dependences
        self.nodes = [n for n in expressions.nodes if whole(n) in self.graph.active]

    def edits(self) -> _Edits:
        saturated = self._after(self._of(*_SATURATING), lambda at: True)
        for node in filter(_is_infinitely_steep, self.nodes):
            if whole(node.args[0]) in saturated:
                yield partial(_make_finite, node)
        yield from self._after_logarithms()
        yield from self._after_poles()
        yield from self._after_roots()

    def _of(self, *primitives: Primitive) -> list[Apply]:
        return [node for node in self.nodes if node.op in primitives]

    def _after(self, starts: Iterable[Node], passes: Callable[[Location], bool]) -> set[Location]:
        uses = self.graph.uses
        return {*reachable(map(whole, starts), lambda at: filter(passes, uses[at]))}

    def _before(self, ends: Iterable[Node], enters: Callable[[Location], bool]) -> set[Location]:
        graph = self.graph
        return {*reachable(map(whole, ends), lambda at: graph.operands(at) if enters(at) else ())}

    # Infinite values.

    def _is_logarithmic(self, node: Apply) -> bool:
        if node.op is op.SPECIAL:
            return node.attr.loop.name in _SLOW_POLES
        return node.op is op.ARCTANH or (node.op in _LOGARITHMS and self.roots.has_pole(node))

    def _after_logarithms(self) -> _Edits:
        # What is zero because an exponential has underflowed cannot move.
        seeds, uses = self.graph.seeds, self.graph.uses
        free = {*reachable(seeds, lambda at: (u for u in uses[at] if _op(u) not in _SATURATING))}
        logs = [n for n in filter(self._is_logarithmic, self.nodes) if whole(n.args[0]) in free]
        infinite = self._after(logs, _through(*_KEEPING_INFINITY))
        ends = {
            node: exponent
            for node in self._of(*_SATURATING, op.POWER)
            if whole(exponent := node.args[node.op is op.POWER]) in infinite
        }
        undone = self._before(ends.values(), infinite.__contains__)
        yield from (partial(_tilt_at_infinity, *end) for end in ends.items())
        yield from self._holds(ends.values(), infinite)
        yield from self._squares_of(ends)
        signed = list(self._signed(ends))
        yield from (partial(_tilt_at_zero, *product) for product in signed)
        for log in (log for log in logs if whole(log) in undone):
            (value, *_), x = self.expressions.operands[log], self.expressions
            if signed and x.primitive(value) is op.ABSOLUTE:
                (value,) = x.operands[value]
            yield partial(_spoil_pole, log, _LOGARITHMS.get(log.op), value)  # type: ignore[call-overload]

    def _signed(self, exponentials: Iterable[Apply]) -> Iterator[tuple[Apply, Node, Node]]:
        """Products like `sign * exp(logdet)`, in which the sign is zero as well."""
        x = self.expressions
        sizes = self._after(exponentials, _through(*_SUMS[2:], *_PRODUCTS))
        signs = (n for n in x.nodes if n.op is op.SIGN and x.varies(n.args[0]))
        return self._products(self._after(signs, _through(*_SUMS[2:], *_PRODUCTS)), sizes)

    def _after_poles(self) -> _Edits:
        """Those in one expression with their reciprocal are left to `Roots`.

        So are those in a recurrence, such as an elimination, where every product would pay.
        """
        x = self.expressions
        poles = [node for node in self._of(op.DIVIDE, op.SPECIAL) if self._is_pole(node)]
        cycles = strongly_connected(map(whole, poles), self.graph.uses.__getitem__)
        recurring = {at for cycle in cycles if cycle[1:] for at in cycle}
        poles = [node for node in poles if whole(node) not in recurring]
        infinite = self._after(poles, _through(*_SUMS))
        quotients = [node for node in poles if node.op is op.DIVIDE]
        ends = {
            node: node.args[1]
            for node in self._of(op.DIVIDE)
            if whole(node.args[1]) in infinite
            and x.cone(x.operands[node][1:]).isdisjoint(quotients)
        }
        undone = self._before(ends.values(), infinite.__contains__)
        yield from (partial(_tilt_at_infinity, *end) for end in ends.items())
        yield from self._holds(ends.values(), infinite)
        for pole in (pole for pole in poles if whole(pole) in undone):
            at = 0 if pole in quotients else None
            yield partial(_spoil_pole, pole, at, pole.args[pole in quotients])

    def _is_pole(self, node: Apply) -> bool:
        if node.op is op.SPECIAL:
            return bool(node.attr.loop.name == "gamma")
        return self.roots.has_pole(node)

    def _holds(self, tilted: Iterable[Node], infinite: set[Location]) -> _Edits:
        """A tiny slope must not make that by `k` infinite, where `k * log(dose)` cannot move."""
        is_sum = _through(*_SUMS)

        def enters(at: Location) -> bool:
            is_scaled = _op(at) in _PRODUCTS and any(map(number, at[0].args))  # type: ignore[union-attr]
            return is_sum(at) or is_scaled or at in infinite

        terms = self._before(tilted, enters)
        for node in self._of(*_PRODUCTS):
            if whole(node) in terms and not any(map(number, node.args)):
                yield partial(_hold, node, node.op, *node.args)

    # Infinite slopes of finite values.

    def _after_roots(self) -> _Edits:
        angles = self._of(op.ARCTAN2)
        roots = [node for node in self.nodes if is_root(node) and self.roots.has_pole(node)]
        phases = self._after([*angles, *roots], _through(*_SUMS, *_PRODUCTS))
        for node in self._of(op.COS, op.COSH):
            if whole(node.args[0]) in phases:
                yield partial(_tilt_at_zero, node, node.args[0], node.args[0])
        yield from self._squares_of(filter(self._is_of_a_weight, roots))
        turned = self._after(angles, _through(*_SUMS, *_PRODUCTS))
        waves = (node for node in self._of(op.COS, op.SIN) if whole(node.args[0]) in turned)
        if directions := self._after(waves, _through(*_SUMS[2:], *_PRODUCTS)):
            lengths = (node for node in self.nodes if is_root(node) or is_length(node))
            found = (each for length in lengths for each in self._polar_forms(length, directions))
            yield from (partial(_tilt_at_zero, *product) for product in dict.fromkeys(found))

    def _is_of_a_weight(self, root: Apply) -> bool:
        """Whether a zero under it is likely, and can move. One in a sum of squares cannot."""
        x, graph = self.expressions, self.graph

        def is_linear(at: Location) -> bool:
            is_square = _op(at) is op.MULTIPLY and len({*map(x.number, at[0].args)}) == 1  # type: ignore[union-attr]
            return _through(*_SUMS, *_PRODUCTS)(at) and not is_square

        if self._before(root.args[:1], is_linear).isdisjoint(graph.seeds):
            return False
        multiples = self._after([root], _through(*_SUMS[2:], *_PRODUCTS))
        return multiples.isdisjoint(whole(node.args[1]) for node in self._of(op.DIVIDE))

    def _squares_of(self, steep: Iterable[Apply]) -> _Edits:
        """Powers and products of sums of these, such as the variance of `sqrt(v) * noise`."""
        terms = self._after(steep, _through(*_SUMS, *_PRODUCTS))
        for node in self._of(op.MULTIPLY, op.POWER) if terms else ():
            a, b = node.args
            is_flat = whole(b) in terms if node.op is op.MULTIPLY else (number(b) or 0) > 1
            if is_flat and whole(a) in terms and node not in self.roots.squares:
                yield partial(_tilt_at_zero, node, a, a, b if node.op is op.MULTIPLY else a)

    def _polar_forms(
        self, length: Apply, directions: set[Location]
    ) -> Iterator[tuple[Apply, Node, Node]]:
        """The products of a direction with what vanishes like the length, and no faster."""
        keeps_zero = _through(*_KEEPING_ZERO)
        vanishing = self._after([length], keeps_zero)

        def is_linear(at: Location) -> bool:
            is_square = _op(at) is op.MULTIPLY and vanishing.issuperset(self.graph.computed[at])
            return keeps_zero(at) and (self.roots.is_nested or not is_square)

        radii = self._after([length], is_linear)
        return (found for found in self._products(radii, directions) if whole(found[0]) in radii)

    def _products(
        self, zeros: set[Location], others: set[Location]
    ) -> Iterator[tuple[Apply, Node, Node]]:
        for node in self._of(op.MULTIPLY) if zeros and others else ():
            for zero, other in (node.args, node.args[::-1]):
                if whole(zero) in zeros and whole(other) in others:
                    yield node, other, zero


def _is_infinite(site: ScalarWriter, value: Node) -> Node:
    return site.emit(op.EQUAL, site.emit(op.ABSOLUTE, value), math.inf)


def _tilt(site: ScalarWriter, is_flat: Node, value: Node, power: float) -> None:
    """The `power` of the least float leaves room for the small factors that follow."""
    least = float(np.finfo(element_type(site.own.type).dtype).smallest_normal)
    site.add_slope_where(is_flat, site.emit(op.TILT, site.emit(op.MULTIPLY, value, least**power)))


def _tilt_at_infinity(node: Apply, argument: Node) -> None:
    site = ScalarWriter(node)
    _tilt(site, _is_infinite(site, argument), argument, 0.6)


def _tilt_at_zero(node: Apply, value: Node, *zeros: Node) -> None:
    site = ScalarWriter(node)
    tests = (site.emit(op.EQUAL, zero, 0) for zero in dict.fromkeys(zeros))
    _tilt(site, reduce(partial(site.emit, op.AND), tests), value, 0.3)


def _spoil_pole(node: Apply, pole: int | None, argument: Node) -> None:
    site = ScalarWriter(node)
    is_pole = _is_infinite(site, site.own) if pole is None else site.emit(op.EQUAL, argument, pole)
    spoil(site, is_pole, argument, node)


def _hold(node: Apply, function: Primitive, a: Node, b: Node) -> None:
    """An infinite product or quotient has no slope by an operand that is finite."""
    site = ScalarWriter(node)
    source = site.own
    if function is op.DIVIDE:
        source = site.emit(op.SELECT, site.emit(op.EQUAL, b, 0), 0, source)
    for factor in (a,) if function is op.DIVIDE else (a, b):
        source = site.emit(op.SELECT, _is_infinite(site, factor), factor, source)
    site.take_slope_of(source)


def _is_infinitely_steep(node: Apply) -> bool:
    """The library writes the slope of `x * log(x)` at zero as that of a product with infinity."""
    return node.op is op.MULTIPLY and number(node.args[1]) == -math.inf


def _make_finite(node: Apply) -> None:
    """The slope at the least normal float does no harm where the zero has come from rounding."""
    site, least = ScalarWriter(node), np.finfo(element_type(node.type).dtype).smallest_normal
    site.take_slope_of(site.emit(op.MULTIPLY, node.args[0], math.log(least)))
