"""Which loops under a gradient may fill its tape, and how long a call can be dropped for that."""

from collections.abc import Iterator, Set
from functools import cache

from letrec.analysis.call_graph import call_groups, is_recursive
from letrec.analysis.loops import CountedLoop, inductions, repeats
from letrec.analysis.type_properties import TypeProperties, heaps_within
from letrec.autodiff.leaves import is_float
from letrec.ir.builder import Builder
from letrec.ir.components import reachable
from letrec.ir.control import (
    BLOCK,
    BRIEF,
    CALL,
    EXIT,
    IF,
    LOOP,
    REMAINDER,
    REPEAT,
    RETURN,
    UNREACHABLE,
    callee,
    holds_strips,
    is_tail_call,
    outside_loops,
)
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Role
from letrec.ir.traversal import functions, named_graph, nodes_in, substitute, subtree
from letrec.primitives.aggregate import HAS_TAG, MAKE_TUPLE, RETAG, TUPLE_GET
from letrec.primitives.array import EXTENT, LOAD, STORE, VIEWS
from letrec.primitives.derivative import GRADIENT
from letrec.primitives.failure import CHECK
from letrec.primitives.heap import (
    APPEND,
    GET_FIELD,
    GET_ITEM,
    LENGTH,
    NEW_LIST,
    SET_FIELD,
    SET_ITEM,
    TRY_EXTEND,
)
from letrec.primitives.parallel import IN_PIECES
from letrec.primitives.replay import CHECKPOINT, REPLAY
from letrec.primitives.scalar import Elementwise

_FEW_TRIPS = 100
_ONLY_LOOKING = {IF, BLOCK, EXIT, REPEAT, RETURN, CHECK, MAKE_TUPLE, TUPLE_GET, RETAG, HAS_TAG}
_ONLY_LOOKING |= {LOAD, EXTENT, GET_FIELD, GET_ITEM, LENGTH}
_WRITING_ONE = {STORE, SET_FIELD, SET_ITEM, APPEND}
_ONWARD = CALL, REPLAY, CHECKPOINT, IN_PIECES


class LongLoops:
    """Of one program, each with its function. Those in a recursion are left out."""

    def __init__(self, entry: Graph) -> None:
        nodes = nodes_in(functions(entry))
        gradients = [node for node in nodes if node.op is GRADIENT]
        # An outer gradient would tape both runs of a segment, and round by where that ends.
        inner = set(nodes_in(functions(*filter(None, map(callee, gradients)))))
        self._roots = list(filter(None, (callee(x) for x in gradients if x not in inner)))
        self._groups = list(call_groups(entry)) if self._roots else []
        self._recursive = {f for group in self._groups if is_recursive(group) for f in group}

    def outermost(self) -> dict[Apply, Graph]:
        def onward(function: Graph) -> Iterator[Graph]:
            return self._called(x for x in _outermost(function) if x.op is not IN_PIECES)

        homes = reachable([root for root in self._roots if root not in self._recursive], onward)
        return {node: f for f in homes for node in _outermost(f) if _may_be_long(node)}

    def at_any_depth(self) -> dict[Apply, Graph]:
        """Each comes before those around it. An inner one must be able to outgrow the data."""
        outer, roots = self.outermost(), (x for x in self._roots if x not in self._recursive)
        homes = set(reachable(roots, lambda function: self._called(function.walk())))
        # The trips of a piece are reversed as they end, or cut up by the loop around its call.
        trips = set[Apply]()
        for call in nodes_in(homes):
            if call.op is IN_PIECES and (piece := callee(call)):
                loops = set(filter(_may_be_long, _outermost(piece)))
                trips |= loops
                outer |= dict.fromkeys(loops if _may_stay_whole(call) else (), piece)
        return {
            node: f
            for f, *_ in self._groups
            for node in (reversed(list(f.walk())) if f in homes else ())
            if node in outer or (_may_be_long(node) and node not in trips and _is_in_time(node))
        }

    def _called(self, nodes: Iterator[Apply]) -> Iterator[Graph]:
        called = (callee(node) for node in nodes if node.op in _ONWARD)
        return (each for each in called if each and each not in self._recursive)

    def tail_recursions(self) -> list[Graph]:
        """The functions that are loops in all but form."""
        under = set(functions(*self._roots)) & self._recursive
        alone = (f for f, *others in self._groups if f in under and not others)
        return [f for f in alone if all(map(is_tail_call, _own_calls(f)))]


def _may_stay_whole(call: Apply) -> bool:
    """Whether it is a sum that becomes a plain call if its recursive structure proves active."""
    types, heaps = TypeProperties(), heaps_within(arg.type for arg in call.args[1:])
    return call.attr.is_sum and any(types.recursive(x) and types.differentiable(x) for x in heaps)


def _own_calls(function: Graph) -> list[Apply]:
    return [node for node in function.walk() if function in map(named_graph, node.args)]


def write_as_loop(function: Graph) -> None:
    """Turns a tail recursion into a loop over the parameters that it changes."""
    calls, steps = _own_calls(function), list(function.body)
    changed = {
        index: parameter
        for index, parameter in enumerate(function.parameters, 1)
        if any(call.args[index] is not parameter for call in calls)
    }
    b = Builder(function, position=function.position)
    for step in steps:
        function.body.remove(step)
    with b.loop(changed.values()) as loop:
        for step in steps:
            b.graph.body.insert(step, None)
        for call in calls:
            assert call.graph and call.next
            Builder.ahead_of(call).repeat(loop, [call.args[index] for index in changed])
            region = call.graph
            region.body.remove(call.next)
            region.body.remove(call)
        substitute([b.graph], dict(zip(changed.values(), b.graph.parameters, strict=True)))
    b.emit(UNREACHABLE)


def _outermost(region: Graph) -> Iterator[Apply]:
    """The nodes outside loops. A loop across lanes counts as its strips and its remainder."""
    for node in outside_loops(region):
        yield from _outermost(node.regions[0]) if holds_strips(node) else [node]


def pieces_of_round(loop: Apply) -> Apply | None:
    """Of a loop that goes round once for many trips, which threads share and tape."""
    nodes = loop.regions[0].walk() if loop.attr is BRIEF else ()
    return next((node for node in nodes if node.op is IN_PIECES and not node.attr.is_sum), None)


def _may_be_long(node: Apply) -> bool:
    return node.op is LOOP and (node.attr is not BRIEF or bool(pieces_of_round(node)))


def _has_few_trips(loop: Apply) -> bool:
    trips = counted.most_trips if (counted := CountedLoop.of(loop)) else None
    return trips is not None and trips <= _FEW_TRIPS


def tapes_little(loop: Apply) -> bool:
    """Whether it makes a few trips of scalar code, or only builds a list, which stays anyway."""
    nodes = list(loop.regions[0].walk())
    ops = {node.op for node in nodes if not isinstance(node.op, Elementwise)} - _ONLY_LOOKING
    computes = any(isinstance(n.op, Elementwise) and is_float(n.type) for n in nodes)
    if ops - {LOOP, NEW_LIST, TRY_EXTEND} == {APPEND} and not computes:
        return True
    return _has_few_trips(loop) and ops <= _WRITING_ONE


def is_scalar(loop: Apply) -> bool:
    """Whether a trip tapes a few words, apart from those of its own loops."""
    nodes = loop.regions[0].walk()
    return not any(n.op in _ONWARD or (n.op.extent and n.op not in VIEWS) for n in nodes)


def _is_in_time(loop: Apply) -> bool:
    """As against scalar code that goes through an array or a list, whose tape is as large."""
    if loop.attr is REMAINDER or holds_strips(loop) or _has_few_trips(loop) or tapes_little(loop):
        return False
    nodes = list(loop.regions[0].walk())
    if not is_scalar(loop):
        return True
    counters: set[Node] = set(inductions(loop, repeats(loop)))
    for node in nodes:
        if isinstance(node.op, Elementwise) and not counters.isdisjoint(node.args):
            counters.add(node)
    indexes = any(n.op.roles and not counters.isdisjoint(n.operands(Role.INDEX)) for n in nodes)
    return not indexes and any(is_float(node.type) for node in nodes)


def last_chances(entry: Graph, loops: Set[Apply], effects: Set[Apply]) -> list[Apply] | None:
    """The nodes ahead of which a call ceases to be one that can start again.

    They come after all these loops. This gives None if an effect may come before or within one.
    """

    @cache
    def within(function: Graph) -> tuple[bool, bool]:
        nodes = list(nodes_in(functions(function)))
        return any(node in loops for node in nodes), not effects.isdisjoint(nodes)

    def facts(step: Apply) -> tuple[bool, bool]:
        """Whether it may run one of the loops, and whether it may have an effect."""
        nodes = list(subtree(step))
        found = [(node in loops, node in effects) for node in nodes]
        found += map(within, filter(None, (named_graph(x) for node in nodes for x in node.args)))
        return any(long for long, _ in found), any(shows for _, shows in found)

    def search(region: Graph, callers: tuple[Graph, ...]) -> list[Apply] | None:
        steps = list(region.body)
        known = list(map(facts, steps))
        last = max((index for index, (long, _) in enumerate(known) if long), default=-1)
        if region in callers or any(shows for _, shows in known[: max(last, 0)]):
            return None
        ends, step = [steps[last + 1]], steps[last]
        if last < 0 or not known[last][1]:
            return ends
        inner = [callee(step)] if step.op in (CALL, GRADIENT) else step.regions
        if step.op not in (CALL, GRADIENT, IF, BLOCK):
            return None
        for each in filter(None, inner):
            if (found := search(each, (*callers, region))) is None:
                return None
            ends += found
        return ends

    return search(entry, ()) if effects else []
