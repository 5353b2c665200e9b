"""Automatic batching: products of many vectors with one matrix become one product of matrices.

A function that can gain is replaced by one that does this:

1. *Plan*: follow the program's course, without its array work, and note that work as tasks.
2. *Schedule*: sort the tasks by how many products they wait for, and by what they share.
3. *Execute*: run each group of tasks as operations on whole matrices.
4. *Replay*: follow the course again with the results at hand, for the effects and the value.

If the plan fails or would not pay, the function runs as it was written. All of this is ordinary IR,
and is differentiated as such.
"""

from letrec.batching.report import Report
from letrec.ir.nodes import Graph
from letrec.vectorize.blocks.unasked import block_unbatched_loops


def batch(entry: Graph) -> Report:
    """Batch the outermost functions that allow it, and say what became of each candidate."""
    report = Report(entry)
    if not report.is_empty:
        from letrec.batching.selection import batch_functions

        batch_functions(entry, report)
        report.loops = block_unbatched_loops(entry)
    return report
