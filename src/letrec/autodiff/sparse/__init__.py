"""Sparse derivatives: one run records the linearised graph, and `library/elimination.py` sums it.

This is forward mode with other tangents. Each is the number of a *vertex*, or zero for none. So
whatever only moves floats keeps its forward rule, and moves those numbers. Arithmetic makes a new
vertex, with an *edge* from that of each operand whose *weight* is the partial derivative. The graph
is that of this very run, so no pattern is assumed (Griewank and Walther, "Evaluating Derivatives").
"""

from collections import defaultdict
from collections.abc import Sequence

from letrec.autodiff.activity import Activity
from letrec.autodiff.arguments.entry import Arguments
from letrec.autodiff.forward import copy_function
from letrec.autodiff.forward.duals import Duals
from letrec.autodiff.sparse.recorder import Recorder
from letrec.autodiff.sparse.rules import Rules
from letrec.ir.builder import Builder, null
from letrec.ir.cloning import Cloner
from letrec.ir.control import UNREACHABLE
from letrec.ir.nodes import Graph, Node
from letrec.ir.traversal import functions
from letrec.ir.types import NEVER
from letrec.primitives.aggregate import MAKE_TUPLE
from letrec.primitives.derivative import Channel
from letrec.primitives.idioms import items
from letrec.transforms.simplify import simplify


def _tidied(function: Graph) -> Graph:
    """Recording is an effect, so what an inner gradient has left unused must go first."""
    graphs = functions(function)
    if not any(isinstance(node.attr, Channel) for graph in graphs for node in graph.walk()):
        return function
    cloner, channels = Cloner(graphs), defaultdict[Channel, Channel](Channel)
    cloner.copy(cloner.graphs.items())
    for node in (node for graph in cloner.graphs.values() for node in graph.walk()):
        if isinstance(node.attr, Channel):
            node.attr = channels[node.attr]
    simplify(cloner.graphs[function])
    return cloner.graphs[function]


def write_graph(
    builder: Builder, function: Graph, indices: Sequence[int], args: Sequence[Node]
) -> None:
    count, (*args, inputs) = len(function.parameters), args
    activity = Activity(_tidied(function), indices, copy_function)
    activity.require_derivatives()
    arguments = Arguments(builder, activity, indices, args[:count])
    primals, tangents = arguments.primals(), arguments.shadows(args[count:])
    if function.result_type is NEVER:
        builder.call(function, *primals)
        builder.emit(UNREACHABLE)
        return

    recorder = Recorder()
    duals = Duals(activity, Rules(recorder).table)
    dual = duals.of(activity.function)
    duals.build()

    state = recorder.start(builder, inputs)
    result = recorder.call(builder, state, dual.function, dual.args(primals, tangents))
    arguments.finish()
    result, tangent = items(builder, result) if dual.gives_tangent else (result, null(result.type))
    (leaf,), (vertices,) = (items(builder, items(builder, v)[0]) for v in (result, tangent))
    builder.ret(builder.emit(MAKE_TUPLE, result, recorder.finish(builder, state, vertices, leaf)))
