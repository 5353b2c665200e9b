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


class BothSweeps:
    """Making this writes the forward sweep. It may be given an analysis to use again."""

    def __init__(
        self,
        builder: Builder,
        function: Graph,
        indices: Sequence[int],
        args: Sequence[Node],
        known: Activity | None = None,
    ) -> None:
        nodes = (node for graph in reachable([function], callees) for node in graph.walk())
        repeated = filter(None, (callee(node) for node in nodes if node.op is CHECKPOINT))
        if askers := asking_python(repeated):
            answers = builder.emit(NEW_LIST, type=Answers(ANSWER))
            function, journal = with_journal(builder, function, askers, answers)
            args = [*args, journal]
        activity = known if known and known.original is function else Activity(function, indices)
        activity.require_derivatives()
        self.builder, self.activity = builder, activity
        self.arguments = arguments = Arguments(builder, activity, indices, args)
        primals, self.shadows = arguments.primals(), arguments.shadows(arguments.zeros())
        self.returns = bool(endings(activity.function))
        if not self.returns:
            builder.call(function, *primals)
            builder.emit(UNREACHABLE)
            return

        derivatives = Derivatives(activity, RULES)
        self.halves = derivatives.of(activity.function)
        derivatives.build()
        self.tape = builder.emit(NEW_TAPE)
        self.operands = self.halves.forward_args(primals, self.shadows, self.tape)
        self.result, self.shadow = self.halves.call_forward(builder, self.operands)


def write_gradient(
    builder: Builder, function: Graph, indices: Sequence[int], args: Sequence[Node]
) -> None:
    sweeps = BothSweeps(builder, function, indices, args)
    if not sweeps.returns:
        return
    # The result is `(value, aux)`.
    floats = sweeps.halves.result_floats
    seeds: Adjoint = {path: constant(1, leaf) for path, leaf in floats.items() if path[1] == 0}
    adjoints = sweeps.halves.call_reverse(builder, sweeps.tape, sweeps.operands.__getitem__, seeds)
    sweeps.arguments.finish()
    gradients = [accumulate(builder, sweeps.shadows[i], adjoints.get(i, {})) for i in indices]
    builder.ret(builder.emit(MAKE_TUPLE, sweeps.result, builder.emit(MAKE_TUPLE, *gradients)))
