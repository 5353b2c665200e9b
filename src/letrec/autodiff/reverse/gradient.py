"""The body of a `gradient`: both sweeps, behind the code that prepares the arguments."""

from collections.abc import Sequence

from letrec.autodiff.activity import Activity
from letrec.autodiff.arguments.entry import Arguments
from letrec.autodiff.flow import callees
from letrec.autodiff.idioms import accumulate
from letrec.autodiff.journal import Answers, asking_python, with_journal
from letrec.autodiff.reverse.rules import RULES
from letrec.autodiff.reverse.sweep import Adjoint, Derivatives
from letrec.autodiff.single_exit import endings
from letrec.ir.builder import Builder, constant
from letrec.ir.components import reachable
from letrec.ir.control import UNREACHABLE, callee
from letrec.ir.nodes import Graph, Node
from letrec.primitives.aggregate import MAKE_TUPLE
from letrec.primitives.derivative import NEW_TAPE
from letrec.primitives.heap import NEW_LIST
from letrec.primitives.replay import ANSWER, CHECKPOINT


def write_gradient(
    builder: Builder, function: Graph, indices: Sequence[int], args: Sequence[Node]
) -> None:
    nodes = (node for graph in reachable([function], callees) for node in graph.walk())
    repeated = filter(None, (callee(node) for node in nodes if node.op is CHECKPOINT))
    if askers := asking_python(repeated):
        answers = builder.emit(NEW_LIST, type=Answers(ANSWER))
        function, journal = with_journal(builder, function, askers, answers)
        args = [*args, journal]
    activity = Activity(function, indices)
    activity.require_derivatives()
    arguments = Arguments(builder, activity, indices, args)
    primals, shadows = arguments.primals(), arguments.shadows(arguments.zeros())
    if not endings(activity.function):
        builder.call(function, *primals)
        builder.emit(UNREACHABLE)
        return

    derivatives = Derivatives(activity, RULES)
    derivative = derivatives.of(activity.function)
    derivatives.build()

    tape = builder.emit(NEW_TAPE)
    operands = derivative.forward_args(primals, shadows, tape)
    result, _ = derivative.call_forward(builder, operands)
    # The result is `(value, aux)`.
    seeds: Adjoint = {
        path: constant(1, leaf) for path, leaf in derivative.result_floats.items() if path[1] == 0
    }
    adjoints = derivative.call_reverse(builder, tape, operands.__getitem__, seeds)
    arguments.finish()
    gradients = [accumulate(builder, shadows[i], adjoints.get(i, {})) for i in indices]
    builder.ret(builder.emit(MAKE_TUPLE, result, builder.emit(MAKE_TUPLE, *gradients)))
