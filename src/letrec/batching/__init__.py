"""Automatic batching: products of many vectors with one matrix become one product of matrices.

A function that can gain is replaced by one that does this:

1. *Plan*: follow the program's course, without its array work, and note that work as tasks.
2. *Schedule*: sort the tasks by how many products they wait for, and by what they share.
3. *Execute*: run each group of tasks as operations on whole matrices.
4. *Replay*: follow the course again with the results at hand, for the effects and the value.

If the plan fails or would not pay, the function runs as it was written. All of this is ordinary IR,
and is differentiated as such. Calls of a recursion at many points are left to `lanes`.
"""

from letrec.analysis.call_graph import call_groups, is_recursive
from letrec.batching.report import Report
from letrec.ir.control import CALL, LOOP, callee
from letrec.ir.nodes import Apply, Graph
from letrec.ir.types import Scalar, parts
from letrec.vectorize.blocks.claims import matrix_position
from letrec.vectorize.blocks.unasked import block_loops_with


def batch(entry: Graph) -> Report:
    """Batch the outermost functions that allow it, and say what became of each candidate."""
    report = Report(entry)
    if not report.is_empty:
        from letrec.batching.selection import batch_functions

        batch_functions(entry, report)
        report.note_loops(block_loops_with(entry, lambda node: matrix_position(node) is not None))
    if calls := _calls_at_points(entry):
        from letrec.batching.lanes import run_across_lanes

        run_across_lanes(entry, calls, report)
    return report


def _calls_at_points(entry: Graph) -> list[Apply]:
    """The calls in every trip of a loop that give a float, from a recursion other than its own."""
    recursing: set[Graph] = set()
    found: list[Apply] = []
    for group in call_groups(entry):
        calls = [n for f in group for n in f.walk() if n.op is CALL and callee(n) in recursing]
        if calls or is_recursive(group):
            recursing.update(group)
        for call in calls:
            owner = call.graph.owner if call.graph else None
            gives_float = any(isinstance(p, Scalar) and p.is_float for p in parts(call.type))
            if owner and owner.op is LOOP and gives_float:
                found.append(call)
    return found
