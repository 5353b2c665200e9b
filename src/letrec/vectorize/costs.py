"""A rough model of what a trip costs, in cycles, with and without vectors."""

from collections.abc import Container, Iterable, Iterator, Mapping

from letrec.analysis.loops import CountedLoop
from letrec.analysis.repetition import doomed
from letrec.ir.control import CALL, EXIT, IF, LOOP, callee
from letrec.ir.nodes import Apply, Constant, Graph, Node
from letrec.ir.types import Scalar
from letrec.primitives import scalar as op
from letrec.primitives.array import LOAD, STORE, indices_of
from letrec.primitives.failure import CHECK
from letrec.primitives.lanes import is_small_step
from letrec.vectorize.divergence import Divergence
from letrec.vectorize.forwarding import Rereads

_TRIPS = 48
"""Assumed of a loop whose bound is not a constant."""
_PLAIN, _ACCESS, BRANCH, _DIVISION, _FUNCTION = 0.3, 0.6, 2.0, 4.0, 24.0
LIGHT = 8.0
_LATENCY = 3.5
"""Of an operation on floats. A loop that carries one cannot go round faster than its chain."""
_GAIN = 3.5
"""How many times less an operation costs for a lane than for a scalar."""
_ONE_BY_ONE, _WASTE = 1.2, 1.5
"""What a lane costs in a gather, and the share of a divergent loop that lanes spend waiting."""
_DIVISIONS = op.DIVIDE, op.SQRT, op.FLOOR_DIVIDE, op.REMAINDER


def _is_float(value: Node) -> bool:
    return isinstance(value.type, Scalar) and value.type.is_float


def cost_of(node: Apply) -> float:
    """Of a scalar operation, regions apart."""
    is_by_constant = bool(node.args) and isinstance(node.args[-1], Constant)
    if node.op is op.POWER and is_by_constant and node.args[1].value in (1, 2):  # type: ignore[attr-defined]
        return _PLAIN
    if getattr(node.op, "libm", None) or node.op is op.SPECIAL:
        return _FUNCTION
    if node.op in _DIVISIONS:
        return _DIVISION if _is_float(node) or not is_by_constant else 3 * _PLAIN
    return _ACCESS if node.op in (LOAD, STORE) else 0.0 if node.op.terminates else _PLAIN


def trips_of(loop: Apply) -> int:
    counted = CountedLoop.of(loop)
    return _TRIPS if not counted or counted.most_trips is None else min(counted.most_trips, _TRIPS)


def latency(nodes: Iterable[Apply], variables: Iterable[Node]) -> float:
    """The longest chain of operations on floats from the variables of a loop."""
    ready = {x: _LATENCY * x.is_call(LOAD) for x in variables if _is_float(x)}
    for node in nodes:
        if times := [ready[arg] for arg in node.args if arg in ready]:
            is_work = isinstance(node.op, op.Elementwise) and node.op is not op.SELECT
            ready[node] = max(times) + is_work * max(_LATENCY, 3 * cost_of(node))
        if node.op is EXIT and not ready.keys().isdisjoint(node.args):
            for arg, result in zip(node.args, node.attr.results, strict=True):
                ready[result] = max(ready.get(result, 0.0), ready.get(arg, 0.0))
    return max((time for node, time in ready.items() if _is_float(node)), default=0.0)


def _rereads(loop: Apply) -> Iterator[Node]:
    """These loads wait for the trip before, as a variable would."""
    return (load for _, load in Rereads(loop).pairs())


def work(nodes: Iterable[Apply]) -> float:
    """Of the elements and the floats alone, since checks and indices can be got rid of."""
    return sum(cost_of(x) for x in nodes if x.op in (LOAD, STORE) or any(map(_is_float, x.args)))


def is_light(loop: Apply) -> bool:
    """Whether it is an innermost loop that does little in a trip."""
    nodes = list(loop.regions[0].walk())
    return all(node.op not in (LOOP, CALL) for node in nodes) and work(nodes) <= LIGHT


def waits(loop: Apply) -> bool:
    """Whether a trip spends most of its time waiting for the one before."""
    (body,) = loop.regions
    return latency(body.walk(), [*body.parameters, *_rereads(loop)]) > work(body.walk())


def waits_long(loop: Apply) -> bool:
    """Whether what a trip stores goes through two operations or more in the next."""
    return latency(loop.regions[0].walk(), _rereads(loop)) > 2 * _LATENCY


def hides_its_work(loop: CountedLoop) -> bool:
    """Whether what lanes could do takes no time beside the part of a trip that stays in order."""
    nodes = list(loop.node.regions[0].walk())
    branches = any(node.op is IF and node is not loop.branch for node in nodes)
    return is_light(loop.node) and not branches and (work(nodes) <= LIGHT / 2 or waits(loop.node))


def only_accumulates(loop: Apply, totals: Iterable[Node]) -> bool:
    """Whether these loads go through one operation at most, so that few lanes hide its latency."""
    return latency(loop.regions[0].walk(), totals) <= 2 * _LATENCY


class ScalarCosts:
    """`vectorised` has the cost of a trip of those loops that are. Doomed nodes do not count."""

    def __init__(self, doomed: Container[Apply], vectorised: Mapping[Apply, float]) -> None:
        self._doomed, self._vectorised = doomed, vectorised
        self._functions: dict[Graph, float] = {}

    def of(self, nodes: Iterable[Apply]) -> float:
        return sum(self._of_node(node) for node in nodes if node not in self._doomed)

    def _of_node(self, node: Apply) -> float:
        inner = [self.of(region.body) for region in node.regions]
        if node.op is LOOP:
            chain = latency(node.regions[0].walk(), [*node.regions[0].parameters, *_rereads(node)])
            return trips_of(node) * self._vectorised.get(node, max(*inner, chain))
        if node.op is IF:
            ends = [arm.body.last for arm in node.regions]
            works = max(inner) > 0 and all(end and end.attr is node for end in ends)
            return _PLAIN + works * BRANCH + max(inner) * 0.5 + sum(inner) * 0.25
        if node.op is CALL and (function := callee(node)):
            if function not in self._functions:
                self._functions[function] = 0  # a recursion counts as one level
                called = ScalarCosts(doomed(function, lambda jump: False), self._vectorised)
                called._functions = self._functions
                self._functions[function] = called.of(function.body)
            return BRANCH + self._functions[function]
        return sum(inner) + cost_of(node)


def vector_cost(graph: Graph, divergence: Divergence) -> float:
    """For one lane."""
    total = 0.0
    for node in graph.body:
        inner = sum(vector_cost(region, divergence) for region in node.regions)
        if node.op is LOOP:
            waste = _WASTE if (EXIT, node) in divergence.divergent else 1
            total += trips_of(node) * waste * inner
        elif divergence.goes_by_lane(node):
            total += _ACCESS + _ONE_BY_ONE * isinstance(node.type, Scalar)
        elif node.op in (LOAD, STORE) and not divergence.is_uniform(node):
            *others, last = map(divergence.step, indices_of(node))
            step = last if all(step == 0 for step in others) else None
            if step in (1, -1) or divergence.is_repeated(node):
                total += _ACCESS / _GAIN
            elif step and node.op is LOAD and is_small_step(step, node.type.dtype):  # type: ignore[attr-defined]
                total += step * _ACCESS / _GAIN
            else:
                total += _ONE_BY_ONE
        elif _goes_one_by_one(node) and not divergence.is_uniform(node):
            total += cost_of(node) + _ONE_BY_ONE
        else:
            total += inner + cost_of(node) / _GAIN * (2 if node.op is IF else 1)
    return total


def _goes_one_by_one(node: Apply) -> bool:
    if node.op in (op.FLOOR_DIVIDE, op.REMAINDER) and not _is_float(node):
        divisor = node.args[1]
        return not (isinstance(divisor, Constant) and int(divisor.value).bit_count() == 1)
    is_exact = node.attr is op.AS_SCALAR and cost_of(node) == _FUNCTION
    return is_exact or node.op in (op.MULTIPLY_OVERFLOWS, op.SPECIAL)


def is_cheaper_than_a_branch(arm: Graph, divergence: Divergence) -> bool:
    """Whether an arm is short, and does no harm when no lane takes it."""
    for node in arm.walk():
        is_masked = node.op in (LOAD, STORE, CHECK) and not divergence.is_uniform(node)
        is_harmless = isinstance(node.op, op.Elementwise) or node.op.terminates or node.op is IF
        if not (is_masked or is_harmless) or divergence.goes_by_lane(node):
            return False
    return vector_cost(arm, divergence) * _GAIN < _FUNCTION
