"""The loop vectoriser: each trip of a counted loop takes one lane of a vector.

`phases` tells what must stay in order, and `trips` copies the rest. `divergence` and `memory`
analyse that copy, and `plans` goes round until it fits. If `costs` show a gain, `strips` rewrites
the loop, with the vector code that `widening` writes.

Ahead of that, `reversed` makes the loops of a reverse sweep count, and `reordering` chooses the
`nests` that `tiling`, `skewing` or `triangles` rearranges. Of the loops that are still scalar,
`versioning` hoists the checks, and `forwarding` shortens the recurrences.
"""

from collections.abc import Callable, Collection

from letrec.analysis.loops import CountedLoop
from letrec.errors import Position
from letrec.ir.control import BRIEF, CALL, LOOP, REMAINDER, callee
from letrec.ir.nodes import Apply, Graph
from letrec.ir.traversal import functions
from letrec.primitives.array import LOAD, STORE
from letrec.primitives.derivative import GRADIENT, PUSH, TAKE, Directions, Sparse
from letrec.primitives.lanes import ON_LANES


def prevectorize(entry: Graph) -> dict[Apply, str]:
    """The loops under a gradient go first, so that its tape and its reverse sweep hold vectors.

    Those under a sparse derivative or a block of directions stay as they are, since the one records
    a number at a time, and the other has the lanes.
    """

    def under(is_request: Callable[[Apply], bool]) -> list[Graph]:
        requests = (node for f in functions(entry) for node in f.walk() if is_request(node))
        return functions(*filter(None, map(callee, requests)))

    graphs = under(lambda node: node.op is GRADIENT)
    recorded = set(under(lambda node: isinstance(node.attr, Sparse | Directions)) if graphs else ())
    return _vectorize(entry, set(graphs) - recorded, is_final=False)


def vectorize(entry: Graph) -> dict[Apply, str]:
    """Gives what became of each loop that was worth a look."""
    for loop in [node for f in functions(entry) for node in f.walk() if _is_reversed(node)]:
        from letrec.vectorize.reversed import count_upwards

        count_upwards(loop)
    verdicts = _vectorize(entry, set(functions(entry)), is_final=True)
    for loop in [node for f in functions(entry) for node in f.walk() if _may_reread(node)]:
        from letrec.vectorize.forwarding import Rereads

        Rereads(loop).forward()
    return verdicts


def _is_reversed(node: Apply) -> bool:
    return node.op is LOOP and not node.attr and bool(node.position and node.position.is_reverse)


def _may_reread(node: Apply) -> bool:
    nodes = list(node.regions[0].walk()) if node.op is LOOP else []
    loaded, stored = ({x.args[0] for x in nodes if x.op is kind} for kind in (LOAD, STORE))
    return not loaded.isdisjoint(stored)


def best_by_line(*reports: dict[Apply, str]) -> list[tuple[Position, str]]:
    """Of several loops that a line has become, the best in the last report to name it counts."""
    by_line: dict[tuple[str, int], tuple[Position, str]] = {}
    for verdicts in reports:
        for loop, verdict in sorted(verdicts.items(), key=lambda item: item[1]):
            if (at := loop.position) and not at.is_reverse:
                by_line[at.file, at.line] = at, verdict
    return [by_line[line] for line in sorted(by_line)]


def _vectorize(entry: Graph, graphs: Collection[Graph], is_final: bool) -> dict[Apply, str]:
    def find() -> list[CountedLoop]:
        live = (function for function in functions(entry) if function in graphs)
        loops = (node for function in live for node in function.walk() if node.op is LOOP)
        return [each for loop in filter(_has_work, loops) if (each := CountedLoop.of(loop))]

    if graphs and find():
        from letrec.vectorize.selection import vectorize_loops

        return vectorize_loops(entry, find, is_final)
    return {}


def _has_work(loop: Apply) -> bool:
    """Whether it is new to this pass, and does more than to count and to pass things on."""
    ops = {node.op for node in loop.regions[0].walk()}
    works = any(op in (LOAD, STORE, LOOP, CALL) or getattr(op, "libm", None) for op in ops)
    return works and loop.attr not in (BRIEF, REMAINDER) and ops.isdisjoint((PUSH, TAKE, *ON_LANES))
