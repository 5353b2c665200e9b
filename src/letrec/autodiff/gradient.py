"""Expands each `gradient` node into a call of a function that runs both sweeps."""

from collections import defaultdict
from collections.abc import Sequence

from letrec.analysis import CallGraph
from letrec.autodiff.activity import Activity
from letrec.autodiff.arguments import prepare
from letrec.autodiff.idioms import accumulate
from letrec.autodiff.rules import RULES
from letrec.autodiff.single_exit import endings
from letrec.autodiff.sweep import Adjoint, Derivatives
from letrec.errors import CompileError
from letrec.ir.builder import Builder, constant
from letrec.ir.control import UNREACHABLE, callee
from letrec.ir.manager import Manager
from letrec.ir.nodes import Apply, Graph, Node
from letrec.primitives.aggregate import MAKE_TUPLE, TUPLE_GET
from letrec.primitives.derivative import GRADIENT, NEW_TAPE


def differentiate(entry: Graph) -> None:
    """Replace every `gradient` that `entry` reaches by a call, innermost first."""
    manager = Manager(entry)
    calls = CallGraph(manager)
    while pending := [n for graph in manager.graphs for n in graph.walk() if n.op is GRADIENT]:
        requests: defaultdict[tuple[Graph, tuple[int, ...]], list[Apply]] = defaultdict(list)
        for node in pending:
            function = callee(node)
            assert function
            if not calls.reaches_derivative(function):
                requests[function, tuple(node.attr)].append(node)
        if not requests:
            raise CompileError(
                "this gradient is of a function that, through recursion, takes it again, so "
                "the order of the derivative would depend on the run",
                pending[-1].position,
                hint="move the recursion out of the function that is differentiated",
            )
        expanded = [
            (_expand(function, nodes[0]), nodes) for (function, _), nodes in requests.items()
        ]
        with manager.transaction(validate=False):
            for graph, nodes in expanded:
                for node in nodes:
                    manager.redirect(node, manager.builder(node).call(graph, *node.args[1:]))
                    manager.remove(node)


def _expand(function: Graph, node: Apply) -> Graph:
    graph = Graph(f"{function.name}.gradient", node.position)
    graph.result_type = node.type
    builder = Builder(graph, position=node.position)
    args = [graph.add_parameter(value.type, value.name) for value in function.parameters]
    activity = Activity(function, node.attr)
    primals, shadows = prepare(builder, activity, node.attr, args)
    if endings(activity.function):
        builder.ret(_run_sweeps(builder, activity, node.attr, primals, shadows))
    else:
        builder.call(function, *primals)
        builder.emit(UNREACHABLE)
    return graph


def _run_sweeps(
    builder: Builder,
    activity: Activity,
    indices: Sequence[int],
    primals: list[Node],
    shadows: list[Node],
) -> Node:
    derivatives = Derivatives(activity, RULES)
    derivative = derivatives.of(activity.function)
    derivatives.build()

    tape = builder.emit(NEW_TAPE)
    args = derivative.forward_args(primals, shadows, tape)
    result = builder.call(derivative.forward, *args)
    if derivative.gives_shadow:
        result = builder.emit(TUPLE_GET, result, attr=0)
    # The result is `(value, aux)`.
    seeds: Adjoint = {
        path: constant(1, leaf) for path, leaf in derivative.result_floats.items() if path[1] == 0
    }
    adjoints = derivative.call_reverse(builder, tape, args.__getitem__, seeds)
    gradients = [accumulate(builder, shadows[i], adjoints.get(i, {})) for i in indices]
    return builder.emit(MAKE_TUPLE, result, builder.emit(MAKE_TUPLE, *gradients))
