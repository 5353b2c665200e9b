"""A trip of a loop as a function of its own, in which as much as possible is one straight body."""

from collections.abc import Mapping, Sequence

from letrec.analysis.loops import CountedLoop
from letrec.analysis.repetition import jumps_out
from letrec.ir.builder import Builder, constant
from letrec.ir.cloning import Cloner, inline
from letrec.ir.control import CALL, REPEAT, UNREACHABLE, callee
from letrec.ir.manager import Manager
from letrec.ir.nodes import Apply, Constant, Graph, Node
from letrec.ir.traversal import functions, named_graph, nodes_in, subtree
from letrec.ir.types import NONE
from letrec.primitives import scalar as op
from letrec.primitives.aggregate import IS_NULL, TUPLE_GET
from letrec.primitives.derivative import PUSH, TAKE, Channel
from letrec.primitives.failure import CHECK, Failure
from letrec.primitives.heap import GET_FIELD, TRY_EXTEND, TRY_MOVE
from letrec.transforms.families import separate
from letrec.transforms.simplify import simplify
from letrec.vectorize.axis.rule_calls import seal
from letrec.vectorize.blocks.branches import narrow_blocks, take_numbers_apart
from letrec.vectorize.blocks.directions import keep_directions_in_arrays
from letrec.vectorize.blocks.results import store_directly
from letrec.vectorize.items.limits import Unfit
from letrec.vectorize.items.variation import free_values

_MOST_NODES = 6000

AS_ASSUMED = Failure(AssertionError, "a block of items went another way than its loop")
"""Marks the checks that stand for no exception, on which the items give up."""


def outline(counted: CountedLoop) -> tuple[Graph, list[Node]]:
    """The function for a whole trip, and the values that it takes after the counter."""
    loop, trip = counted.node, Graph("item", counted.node.position)
    free = [x for x in free_values(loop) if not isinstance(x, Constant)]
    values = {x: trip.add_parameter(x.type, x.name) for x in (counted.counter, *free)}
    cloner = copy_trip(trip, list(loop.regions[0].body), values, loop)
    cloner.values[counted.branch].args = [constant(True)]  # type: ignore[attr-defined]
    trip.result_type = NONE
    prepare(trip)
    return trip, free


def copy_trip(
    trip: Graph, nodes: Sequence[Apply], values: Mapping[Node, Node], loop: Apply | None = None
) -> Cloner:
    """With all that the nodes call. The `loop`'s repeats return, and other jumps out give up."""
    named = (graph for node in nodes for x in subtree(node) for graph in map(named_graph, x.args))
    cloner = Cloner(functions(*filter(None, named)))
    cloner.values.update(values)
    cloner.copy_nodes(nodes, trip)
    cloner.copy(cloner.graphs.items())
    for original in (jump for node in nodes for jump in jumps_out(node)):
        jump = cloner.values[original]
        assert isinstance(jump, Apply) and jump.graph
        b = Builder(jump.graph, position=jump.position)
        b.graph.body.remove(jump)
        if original.op is REPEAT and original.attr is loop:
            b.ret(constant(None))
        else:
            b.emit(CHECK, constant(False), attr=AS_ASSUMED)
            b.emit(UNREACHABLE)
    return cloner


def prepare(trip: Graph) -> None:
    channels: dict[Channel, Channel] = {}
    for node in nodes_in(functions(trip)):
        if node.op is PUSH or node.op is TAKE:
            node.attr = channels.setdefault(node.attr, Channel())
    seal(trip)
    _flatten(trip)
    keep_directions_in_arrays(trip)
    take_numbers_apart(trip)
    store_directly(trip)
    narrow_blocks(trip)
    separate(trip, {function: function for function in functions(trip)})


def _flatten(trip: Graph) -> None:
    """Inlines all but recursions, so that a function's shared operands stay so in each call."""
    manager, size = Manager(trip), 0
    with manager.transaction(validate=False):
        for function in list(manager.graphs):
            for node in list(function.walk()):
                if node.op in (TRY_EXTEND, TRY_MOVE):  # the loop behind it does the same
                    manager.redirect(node, constant(False))
                    manager.remove(node)
        recursive = set(filter(manager.recursive, manager.graphs))
        todo = list(trip.walk())
        for node in todo:
            if node.op is CALL and callee(node) not in (None, *recursive):
                todo += subtree(inline(manager, node))
            if (size := size + 1) > _MOST_NODES:
                raise Unfit("it is too long", node)
    simplify(trip)
    # Only a shadow can be absent, and the test hides which arrays a gradient goes into.
    tests = [node for node in trip.walk() if node.op is IS_NULL and _is_given(node.args[0], trip)]
    if tests:
        manager = Manager(trip)
        with manager.transaction(validate=False):
            for test in tests:
                manager.redirect(test, constant(False))
                b = manager.builder(test)
                b.emit(CHECK, b.emit(op.INVERT, b.emit(IS_NULL, *test.args)), attr=AS_ASSUMED)
        simplify(trip)


def _is_given(value: Node, trip: Graph) -> bool:
    while isinstance(value, Apply) and value.op in (GET_FIELD, TUPLE_GET):
        value = value.args[0]
    return value in trip.parameters
