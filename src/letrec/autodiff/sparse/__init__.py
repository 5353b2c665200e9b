"""Sparse derivatives: one run writes down its linearisation, and `library/sparse/` sums that.

This is forward mode with other tangents. That of a float is the number of a *cell*, or zero for
none, and that of an array is an array of cells, which has no memory. So whatever only moves floats
or views arrays keeps its forward rule. Arithmetic and stores add a statement to the *trace*, which
says that some cells are now weighted sums of others. The *weights* are the partial derivatives.

The trace has all that the pattern depends on, and no value. Runs with equal traces differ only in
their weights, whatever branches they took and wherever their indices came from.
"""

from collections.abc import Sequence

from letrec.autodiff.activity import Activity
from letrec.autodiff.arguments.entry import Arguments
from letrec.autodiff.forward.duals import Duals
from letrec.autodiff.sparse.arrays import InputTangent, copy_cells
from letrec.autodiff.sparse.recorder import Recorder
from letrec.autodiff.sparse.rules import SparseRules
from letrec.ir.builder import Builder
from letrec.ir.cloning import copy_function
from letrec.ir.control import UNREACHABLE
from letrec.ir.nodes import Graph, Node
from letrec.ir.types import NEVER
from letrec.primitives.aggregate import MAKE_TUPLE
from letrec.primitives.array import EXTENT
from letrec.primitives.derivative import Sparse
from letrec.primitives.idioms import items


def write_trace(b: Builder, function: Graph, indices: Sparse, args: Sequence[Node]) -> None:
    *args, sizes = args
    activity = Activity(function, indices, copy_function)
    activity.require_derivatives()
    if function.result_type is NEVER:
        primals = Arguments(b, activity, indices, args[: len(function.parameters)]).primals()
        b.call(function, *primals)
        b.emit(UNREACHABLE)
        return

    recorder, run = Recorder(indices.varying), Graph("recorded", b.position)
    with b.inside(run):
        _write_run(b, recorder, activity, indices, [run.add_parameter(x.type) for x in args])
    b.ret(b.emit(MAKE_TUPLE, *recorder.call(b, run, args, *items(b, sizes))))


def _write_run(
    b: Builder, recorder: Recorder, activity: Activity, indices: Sequence[int], args: list[Node]
) -> None:
    """Gives the result and the number of outputs, which it leaves in the last cells."""
    count = len(activity.function.parameters)
    arguments = Arguments(b, activity, indices, args[:count])
    inputs = InputTangent(b, recorder, activity)
    varied = [activity.function.parameters[index] for index in indices]
    cells = [inputs.run(*pair) for pair in zip(varied, args[count:], strict=True)]
    primals, tangents = arguments.primals(), arguments.shadows(cells, recorder.like)
    result, tangent = Duals(activity, SparseRules(recorder).table).call(b, primals, tangents)
    arguments.finish()
    (leaf,), (outputs,) = (items(b, items(b, value)[0]) for value in (result, tangent))
    copy_cells(b, recorder, outputs, leaf)
    b.ret(both := b.emit(MAKE_TUPLE, result, b.emit(EXTENT, leaf, attr=0)))
    b.graph.result_type = both.type
