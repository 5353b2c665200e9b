"""Logarithms of zero that an exponential undoes far away, as in `logsumexp(log(w) + scores)`.

The exponential is flat there, and its zero would hide the infinite slope as if the value had been
discarded. So it gets a slope that is merely tiny, and the logarithm one of NaN.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from letrec.analysis.moves import Location, whole
from letrec.autodiff.corners.expressions import Expressions, Site
from letrec.autodiff.corners.roots import Roots, spoil
from letrec.ir.components import reachable
from letrec.ir.nodes import Apply, Node
from letrec.ir.primitive import Primitive
from letrec.primitives import scalar as op
from letrec.primitives.kernel import element_type
from letrec.transforms.scalar_rules import number

_LOGARITHMS = (op.LOG, op.LOG2, op.LOG10, op.LOG1P)
_LIMITS: dict[Primitive, int] = {op.EXP: 0, op.EXP2: 0, op.EXPM1: 1, op.TANH: 1}
"""The magnitude of each function's value where it is flat."""
_SATURATING = (*_LIMITS, op.ERF, op.ERFC, op.SPECIAL)
_KEEPING_INFINITY = (
    *(op.ADD, op.SUBTRACT, op.NEGATIVE, op.MULTIPLY, op.DIVIDE),
    *(op.ABSOLUTE, op.MAXIMUM, op.MINIMUM, op.CAST, op.SELECT, op.WITH_SLOPE),
)


def _op(at: Location) -> object:
    return at[0].op if isinstance(at[0], Apply) else None


class Logarithms:
    def __init__(self, expressions: Expressions, roots: Roots) -> None:
        self.expressions, self.roots, self.graph = expressions, roots, expressions.dependences
        self.onward: defaultdict[Location, list[Location]] = defaultdict(list)

    def edits(self) -> Iterator[Callable[[], None]]:
        x, graph = self.expressions, self.graph
        logs = [n for n in x.nodes if n.op in _LOGARITHMS and self.roots.has_pole(n)]
        if not logs or not (flats := [at for at in graph.active if _op(at) in _SATURATING]):
            return
        for at in {**graph.back, **graph.computed}:
            for source in graph.operands(at):
                self.onward[source].append(at)
        saturated = self._after(flats, lambda at: True)
        for node in x.nodes:
            if _is_infinitely_steep(node) and whole(node.args[0]) in saturated:
                yield partial(_make_finite, node)
        # What is zero because an exponential has underflowed cannot move.
        free = self._after(graph.seeds, lambda at: _op(at) not in _SATURATING)
        logs = [log for log in logs if whole(log.args[0]) in free]
        infinite = self._after(map(whole, logs), _keeps_infinity)
        infinite -= self._after(self._powers(), _keeps_infinity)
        ends = [n for n in x.nodes if n.op in _LIMITS and whole(n.args[0]) in infinite]
        starts = (whole(end.args[0]) for end in ends)
        undone = {*reachable(starts, lambda at: graph.operands(at) if at in infinite else ())}
        yield from (partial(_tilt, end, end.op, end.args[0]) for end in ends)
        yield from (
            partial(_spoil, log, log.op, log.args[0]) for log in logs if whole(log) in undone
        )

    def _powers(self) -> Iterator[Location]:
        """Products like `k * log(dose)`, where a tiny slope would make that by `k` infinite."""
        graph = self.graph
        logs = self._after((at for at in graph.computed if _op(at) in _LOGARITHMS), _keeps_infinity)
        for at in (at for at in logs if _op(at) in (op.MULTIPLY, op.DIVIDE)):
            a, b = graph.computed[at]
            if (a in logs and b in graph.active) or (b in logs and a in graph.active):
                yield at

    def _after(
        self, starts: Iterable[Location], passes: Callable[[Location], bool]
    ) -> set[Location]:
        return {*reachable(starts, lambda at: filter(passes, self.onward.get(at, ())))}


def _keeps_infinity(at: Location) -> bool:
    return _op(at) in _KEEPING_INFINITY or not isinstance(_op(at), op.Elementwise)


def _tilt(node: Apply, function: Primitive, argument: Node) -> None:
    site = Site(node)
    own, least = site.original(), np.finfo(element_type(node.type).dtype).smallest_normal
    is_flat = site.emit(op.EQUAL, site.emit(op.ABSOLUTE, own), _LIMITS[function])
    # It leaves room for small factors on the way to the logarithm.
    tilt = site.emit(op.MULTIPLY, argument, float(least) ** 0.7)
    site.take_slope_of(site.emit(op.ADD, own, site.emit(op.SELECT, is_flat, tilt, 0)), own)


def _spoil(node: Apply, function: Primitive, argument: Node) -> None:
    site = Site(node)
    spoil(site, site.emit(op.EQUAL, argument, -1 if function is op.LOG1P else 0), argument, node)


def _is_infinitely_steep(node: Apply) -> bool:
    """The library writes the slope of `x * log(x)` at zero as that of a product with infinity."""
    return node.op is op.MULTIPLY and number(node.args[1]) == -math.inf


def _make_finite(node: Apply) -> None:
    """The slope at the least normal float does no harm where the zero has come from rounding."""
    site, least = Site(node), np.finfo(element_type(node.type).dtype).smallest_normal
    site.take_slope_of(site.emit(op.MULTIPLY, node.args[0], math.log(least)))
