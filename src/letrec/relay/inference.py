"""Relay's IR in the form that inference reads, which is the Python front end's."""

from inspect import Parameter, Signature

import numpy as np

from letrec import pipeline
from letrec.frontend import ops
from letrec.frontend.liveness import find_live_slots
from letrec.frontend.ops import Function, Local
from letrec.ir.builder import Builder, constant
from letrec.ir.control import CALL, EXIT
from letrec.ir.nodes import Apply, Constant, Graph, Node
from letrec.ir.traversal import functions, substitute
from letrec.ir.types import ANY, Scalar, Static


def prepare(root: Function) -> None:
    """Rewrite a function and all that it reaches, in place.

    Every operation becomes an `apply`, results of branches go through slots, and closures get
    their environments.
    """
    graphs = [graph for graph in functions(root) if isinstance(graph, Function)]
    reads: dict[Node, Node] = {}
    for graph in graphs:
        names = [f"_{index}" for index in range(len(graph.parameters))]
        graph.signature = Signature([Parameter(name, Parameter.POSITIONAL_ONLY) for name in names])
        _rewrite(graph, reads)
    substitute(graphs, reads)
    pipeline.run(pipeline.UNTYPED, root)
    for graph in graphs:
        graph.live = find_live_slots(graph)


def _rewrite(function: Graph, reads: dict[Node, Node]) -> None:
    slots: dict[Apply, Local] = {}
    for node in list(function.walk()):
        assert node.graph
        ahead = Builder(node.graph, node, node.position)
        if any(isinstance(a, Constant) and a.type is Scalar(np.float16) for a in node.args):
            problem = "the dtype float16 is not supported", "run it in the interpreter"
            ahead.emit(ops.UNSUPPORTED, attr=problem, type=ANY)
        if node.results:
            slots[node] = Local(None, function)
            after = Builder(node.graph, node.next, node.position)
            reads[node.results.pop()] = after.emit(ops.GET, attr=slots[node], type=ANY)
        elif node.op is EXIT and node.args:
            ahead.emit(ops.SET, node.args.pop(), attr=slots[node.attr], type=ANY)
        elif node.op is CALL:
            node.op = ops.APPLY
        elif node.op.meaning:
            node.args[:0] = [constant(node.op), constant(node.attr, Static(node.attr))]
            node.op, node.attr = ops.APPLY, None
