"""A callback can reach the caller's arrays by other names, and no derivative sees what it writes.

So each compares the arrays that it or the derivative was given before and after it, and raises if
one has changed. Its results are copied, since a later callback may fill the same buffer again.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from letrec.autodiff.flow import callees, locations
from letrec.autodiff.idioms import become_item
from letrec.autodiff.journal import with_parameter
from letrec.autodiff.leaves import leaves, map_leaves
from letrec.autodiff.walks.places import Places
from letrec.errors import CompileError
from letrec.host.callouts import Host
from letrec.ir.builder import Builder
from letrec.ir.components import reachable
from letrec.ir.control import LOOP, UNREACHABLE
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.traversal import subtree
from letrec.ir.types import NEVER, Array
from letrec.primitives.aggregate import MAKE_TUPLE, TUPLE_GET
from letrec.primitives.host import CALL_HOST, may_write_arrays
from letrec.primitives.idioms import copy_array
from letrec.primitives.replay import CALLS

if TYPE_CHECKING:
    from letrec.autodiff.activity import Activity


def callbacks_of(function: Graph) -> set[Host]:
    """Without those of functions that have rules of their own, which have to be pure."""
    nodes = (node for graph in reachable([function], callees) for node in graph.walk())
    return {node.attr for node in nodes if may_write_arrays(node)}


def refuse_hidden_reads(activity: "Activity") -> None:
    """What a callback gives may be computed from an active value that was stored before it ran."""
    flow = activity.flow
    asking = {
        node
        for node in flow.opaque
        if may_write_arrays(node) and activity.reaches_value(at for at, _ in locations(node))
    }
    if not asking:
        return
    calls = [node for f in flow.copies.values() for node in f.walk() if node.op in CALLS]

    def with_callers(nodes: set[Apply]) -> set[Apply]:
        while True:
            holding = {f for f in flow.copies.values() if not nodes.isdisjoint(f.walk())}
            if not (new := {c for c in calls if flow.callee(c) in holding} - nodes):
                return nodes
            nodes = nodes | new

    askers, exposers = with_callers(asking), with_callers(activity.exposers())
    for function in flow.copies.values():
        is_exposed = False
        for node in function.walk():
            if is_exposed and node in askers:
                raise CompileError(
                    "this `callback` could read values being differentiated, which the function "
                    "has stored outside itself, and its result has no derivative",
                    next(n for n in flow.opaque if n in asking).position,
                    "pass the result through `stop_gradient`, or give it a rule of your own",
                )
            is_exposed |= not exposers.isdisjoint(subtree(node) if node.op is LOOP else [node])


def watching(derivative: Graph, callbacks: set[Host]) -> Graph:
    """The same function, with the check around each of these callbacks."""
    from letrec.autodiff.replay.rewinding import Rewinder

    def arrays_of(values: Sequence[Node]) -> Rewinder:
        places = Places(values)
        arrays = {at: leaf for at, leaf in places.leaves.items() if isinstance(leaf, Array)}
        return Rewinder(places, arrays, ())

    graph = Graph(derivative.name, derivative.position)
    graph.result_type = derivative.result_type
    args = [graph.add_parameter(p.type, p.name) for p in derivative.parameters]
    builder, rewinder = Builder(graph, position=graph.position), arrays_of(args)
    parts = rewinder.collect(builder, args, args)
    watched = builder.emit(MAKE_TUPLE, *parts)

    def is_callback(node: Apply) -> bool:
        return node.op is CALL_HOST and node.attr in callbacks

    def watch(node: Apply, watched: Node) -> None:
        b = Builder.ahead_of(node)
        lists = [b.emit(TUPLE_GET, watched, attr=index) for index in range(len(parts))]
        own = arrays_of(node.args)
        given = own.collect(b, node.args, node.args)
        with rewinder.forbidding_writes(b, lists), own.forbidding_writes(b, given):
            answer = b.emit(CALL_HOST, *node.args, attr=node.attr, type=node.type)
        paths = [path for path, leaf in leaves(node.type).items() if isinstance(leaf, Array)]
        copied = map_leaves(b, answer, paths, lambda _, array: copy_array(b, array))
        become_item(node, b.emit(MAKE_TUPLE, copied), 0)

    callers = [f for f in reachable([derivative], callees) if any(map(is_callback, f.walk()))]
    if not callers:
        return derivative
    checked = with_parameter(derivative, callers, watched.type, is_callback, watch)
    result = builder.call(checked, *args, watched)
    builder.emit(UNREACHABLE) if result.type is NEVER else builder.ret(result)
    return graph
