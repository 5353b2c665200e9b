"""Expands each request for a derivative into a call of a function that computes it."""

from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Sequence
from contextvars import copy_context
from typing import Any

from letrec.analysis import CallGraph
from letrec.analysis.repetition import loops_around, repeated_nodes
from letrec.autodiff.leaves import is_float
from letrec.autodiff.partials import BLAMES
from letrec.autodiff.replay.callbacks import callbacks_of, watching
from letrec.errors import CompileError, Position
from letrec.host.slopes import raise_for
from letrec.ir.builder import Builder, constant, null
from letrec.ir.cloning import Cloner
from letrec.ir.control import CALL, LOOP, callee
from letrec.ir.manager import Manager
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Primitive
from letrec.ir.traversal import functions, nodes_in
from letrec.ir.types import NONE, Tuple
from letrec.parallel import has_work
from letrec.primitives.array import STORE, VIEWS
from letrec.primitives.derivative import (
    ANCHOR,
    BLOCK_SIZE,
    CARRIER,
    CUSTOM,
    DIRECTION,
    GRADIENT,
    JVP,
    REQUESTS,
    REQUIRE_TREE,
    VARIES,
    Channel,
    Directions,
    Keeping,
    Probe,
    Sparse,
)
from letrec.primitives.heap import APPEND, SET_ITEM, TRY_EXTEND, TRY_MOVE
from letrec.primitives.host import CALL_HOST
from letrec.primitives.mapping import OWN_ROW
from letrec.primitives.pullback import PULL, SEAL
from letrec.primitives.replay import CALLS, CHECKPOINT, RECORD, REPLAY
from letrec.primitives.scalar import CAST, STOP_GRADIENT, WITH_SLOPE
from letrec.primitives.ties import GET_TIES
from letrec.transforms.simplify import simplify
from letrec.vectorize.blocks import stack
from letrec.vectorize.blocks.unasked import block_loops_of_derivatives

_Writer = Callable[[Builder, Graph, Any, Sequence[Node]], None]


def smooth(entry: Graph) -> None:
    """Prepare the kinks and roots of what `entry` differentiates."""
    if any(node.op in (GRADIENT, JVP) for graph in functions(entry) for node in graph.walk()):
        from letrec.autodiff.corners import smooth_corners

        smooth_corners(entry)


def fuse_sums(
    entry: Graph,
    only: Container[Position | None] | None = None,
    *,
    is_native: bool = False,
    verdicts: dict[Apply, str] | None = None,
) -> dict[Apply, str]:
    """Prepare the loops that a gradient can share among threads, and give each loop's verdict."""
    nodes = nodes_in(functions(entry)) if is_native else ()
    roots = filter(None, (callee(node) for node in nodes if node.op is GRADIENT))
    if not any(map(has_work, nodes_in(functions(*roots)))):
        return {}
    from letrec.autodiff.pieces import find_pieces

    return find_pieces(entry, only, {} if verdicts is None else verdicts)


def differentiate(
    entry: Graph, in_blocks: bool = True, share: Callable[..., object] = fuse_sums
) -> dict[Apply, str]:
    """Replace every request that `entry` reaches by a call, innermost first.

    A `vmap` of a derivative is stacked once that is code, and so is a plain loop if it may run
    `in_blocks`. The report is of those loops. An outer gradient may then `share` the blocks.
    """
    manager = Manager(entry)
    with manager.transaction(validate=False):
        for node in _nodes(manager, REQUIRE_TREE):
            _replace(manager, node, manager.builder(node).call(_tree_check(node), *node.args))
        for node in _nodes(manager, DIRECTION):
            from letrec.autodiff.solvers import direction

            _replace(manager, node, manager.builder(node).call(direction(node), *node.args))
        # Only the loops behind these have derivatives.
        for node in _nodes(manager, TRY_EXTEND, TRY_MOVE) if _nodes(manager, *REQUESTS) else ():
            _replace(manager, node, constant(False))
        for node in filter(_is_cheaper_on_tape, _nodes(manager, CHECKPOINT)):
            _replace(manager, node, manager.builder(node).emit(CALL, *node.args))
    if pulls := _nodes(manager, PULL):
        from letrec.autodiff.reverse.pullback import find_single_pulls

        find_single_pulls(manager, pulls)
    # A sparse derivative records one number at a time.
    recorded = [callee(node) for node in _nodes(manager, JVP) if isinstance(node.attr, Sparse)]
    for node in (node for graph in functions(*filter(None, recorded)) for node in graph.walk()):
        if isinstance(node.attr, Directions):
            node.attr.is_singly = True
    context = copy_context()
    if any(node.attr.function is raise_for for node in _nodes(manager, CALL_HOST)):
        context.run(BLAMES.set, True)
    orders: dict[Graph, int] = {}
    verdicts: dict[Apply, str] = {}
    calls: dict[Apply, bool] = {}
    while pending := _nodes(manager, *REQUESTS):
        inner = set(nodes_in(functions(*filter(None, map(callee, pending)))))
        expanded = [
            (context.run(_expand, nodes[0], orders, not inner.isdisjoint(nodes)), nodes)
            for nodes in _innermost(manager, pending)
        ]
        with manager.transaction(validate=False):
            for graph, nodes in expanded:
                for node in nodes:
                    call = manager.builder(node).call(graph, *node.args[1:])
                    calls[call] = isinstance(node.attr, Directions | Sparse)
                    _replace(manager, node, call)
        if _nodes(manager, OWN_ROW) and _nodes(manager, *REQUESTS):
            mapped = {x.position for mark in _nodes(manager, OWN_ROW) for x in loops_around(mark)}
            verdicts |= stack(entry)
            share(entry, mapped)
            manager = Manager(entry)
    if _nodes(manager, SEAL, PULL):
        from letrec.autodiff.reverse.pullback import connect_pulls

        connect_pulls(manager)
    _drop_rules(manager)
    has_marks = bool(_nodes(manager, OWN_ROW))
    if _nodes(manager, GET_TIES):
        from letrec.autodiff.ties import place_variables

        place_variables(entry)
    if in_blocks and calls and not calls.keys().isdisjoint(repeated_nodes(entry)):
        verdicts |= block_loops_of_derivatives(entry, calls)
    return verdicts | stack(entry) if has_marks else verdicts


def _nodes(manager: Manager, *ops: Primitive) -> list[Apply]:
    if manager.primitives_total(manager.roots[0]).isdisjoint(ops):
        return []
    return [node for graph in manager.graphs for node in graph.walk() if node.op in ops]


def _replace(manager: Manager, node: Apply, value: Node) -> None:
    manager.redirect(node, value)
    manager.remove(node)


def _is_cheaper_on_tape(checkpoint: Apply) -> bool:
    """Straight scalar code tapes a few words, where a checkpoint copies all that it writes to."""
    function = callee(checkpoint)
    assert function
    primitives = {node.op for node in function.walk()}
    is_bounded = primitives.isdisjoint({LOOP, *CALLS, *CUSTOM, *REQUESTS})
    makes_arrays = any(op.extent and op not in VIEWS for op in primitives)
    return is_bounded and not makes_arrays and not primitives.isdisjoint({STORE, SET_ITEM, APPEND})


def _innermost(manager: Manager, pending: list[Apply]) -> list[list[Apply]]:
    """The requests whose functions hold no others, with those that are alike together."""
    calls = CallGraph(manager)
    alike: defaultdict[Hashable, list[Apply]] = defaultdict(list)
    for node in pending:
        function = callee(node)
        assert function
        if not calls.reaches_derivative(function):
            alike[
                node.op, function, type(node.attr), node.attr, *(arg.type for arg in node.args)
            ].append(node)
    if not alike:
        raise CompileError(
            "this derivative is of a function that, through recursion, takes it again, so "
            "the order of the derivative would depend on the run",
            pending[-1].position,
            hint="move the recursion out of the function that is differentiated",
        )
    return list(alike.values())


def _writer(op: Primitive, attr: Any) -> _Writer:
    """Only the modes that a program asks for are imported."""
    if isinstance(attr, Directions):
        from letrec.autodiff.blocks import write_block

        return write_block
    if isinstance(attr, Sparse):
        from letrec.autodiff.sparse import write_trace

        return write_trace
    if isinstance(attr, Keeping):
        from letrec.autodiff.reverse.pullback import write_forward

        return write_forward
    if op is GRADIENT:
        from letrec.autodiff.reverse.gradient import write_gradient

        return write_gradient
    if op is JVP:
        from letrec.autodiff.forward import write_jvp

        return write_jvp
    if op is CARRIER:
        from letrec.autodiff.solvers import write_carrier

        return write_carrier
    from letrec.autodiff.replay.recording import write_record, write_replay

    return write_record if op is RECORD else write_replay


def _simplified(function: Graph) -> Graph:
    """A copy without what inner derivatives have left unused, or have computed twice."""
    from letrec.transforms.congruence import merge_congruent

    cloner, channels = Cloner(functions(function)), defaultdict[Channel, Channel](Channel)
    cloner.copy(cloner.graphs.items())
    for node in (node for graph in cloner.graphs.values() for node in graph.walk()):
        if isinstance(node.attr, Channel):
            node.attr = channels[node.attr]
    simplify(cloner.graphs[function])
    merge_congruent(cloner.graphs[function])
    simplify(cloner.graphs[function])
    return cloner.graphs[function]


def _is_slope(node: Apply, function: Graph) -> bool:
    """Whether it is a gradient of a float by a float, which forward mode can take as it is."""
    if (
        node.op is not GRADIENT
        or len(node.attr) != 1
        or not isinstance(function.result_type, Tuple)
    ):
        return False
    types = node.args[1 + node.attr[0]].type, function.result_type.items[0]
    special = {*CUSTOM, *CALLS, CALL_HOST, VARIES, ANCHOR, OWN_ROW} - {CALL}
    is_plain = special.isdisjoint(each.op for each in nodes_in(functions(function)))
    return is_plain and all(map(is_float, types))


def _expand(node: Apply, orders: dict[Graph, int], is_inner: bool) -> Graph:
    """`orders` has the number of derivatives within each expansion so far."""
    from letrec.transforms.families import reunite

    function = callee(node)
    assert function
    graph = Graph(f"{function.name}.{node.op}", node.position)
    graph.result_type = node.type
    order = max(orders.get(each, 0) for each in functions(function)) if orders else 0
    orders[graph] = order + (node.op in (GRADIENT, JVP))
    # Otherwise each order multiplies the waste of those before it.
    if orders[graph] > order > 0:
        function = _simplified(function)
    args = [graph.add_parameter(value.type) for value in node.args[1:]]
    for parameter, original in zip(args, function.parameters, strict=False):
        parameter.name = original.name
    is_watched_outside = node.op in (REPLAY, CARRIER) or isinstance(node.attr, Probe | Directions)
    callbacks = set() if is_watched_outside else callbacks_of(function)
    # The tape of one derivative would need a tape in the next.
    if (order or is_inner) and _is_slope(node, function):
        from letrec.autodiff.forward import write_slope as write
    else:
        write = _writer(node.op, node.attr)  # type: ignore[assignment]
    write(Builder(graph, position=node.position), function, node.attr, args)
    reunite(graph)
    return watching(graph, callbacks) if callbacks else graph


def _tree_check(node: Apply) -> Graph:
    from letrec.autodiff.walks.unfolding import require_trees

    builder = Builder(Graph("require_tree", node.position), position=node.position)
    value, builder.graph.result_type = builder.graph.add_parameter(node.args[0].type), NONE
    require_trees(builder, {value: value}, lambda location, leaf: True, node.attr)
    builder.ret(constant(None))
    return builder.graph


def _drop_rules(manager: Manager) -> None:
    """With the last derivative taken, what only spoke to derivatives means just its value."""
    calls = CALLS - {CALL}
    with manager.transaction(validate=False):
        for node in _nodes(manager, BLOCK_SIZE):
            _replace(manager, node, constant(node.attr.most))
        for node in _nodes(manager, STOP_GRADIENT, WITH_SLOPE, *calls, VARIES, ANCHOR, *CUSTOM):
            builder = manager.builder(node)
            if node.op in (STOP_GRADIENT, WITH_SLOPE):
                _replace(manager, node, builder.emit(CAST, node.args[0], type=node.type))
            elif node.op in (VARIES, ANCHOR):
                is_set = node.attr and node.attr.is_set
                _replace(manager, node, constant(True) if is_set else null(node.type))
            elif node.op in calls:
                _replace(manager, node, builder.emit(CALL, *node.args))
            else:
                (primal, *_), operands, _ = node.attr.split(node)
                _replace(manager, node, builder.call(primal, *operands))
