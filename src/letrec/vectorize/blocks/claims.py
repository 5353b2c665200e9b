"""The work on arrays that blocks are for. Automatic batching wants the same products, so the first
to take one *claims* it.
"""

from collections.abc import Iterable, Sequence

from letrec.analysis.call_graph import call_groups, is_recursive
from letrec.ir.control import CALL, callee
from letrec.ir.nodes import Apply
from letrec.ir.traversal import functions, mentioned, nodes_in
from letrec.ir.types import Scalar, parts
from letrec.primitives.array import EXPAND, MATMUL, MATMUL_ADD
from letrec.primitives.foreign import FOREIGN, draws
from letrec.primitives.fourier import FOURIER
from letrec.primitives.kernel import KERNEL, UPDATE
from letrec.vectorize.axis.rule_calls import SEALED, can_seal

BLOCKED, REFUSED = "run in blocks of items", "not run in blocks"

CLAIMED = ()
"""As the attribute of a product, it means no guards, as None does."""


WORK = frozenset({KERNEL, UPDATE, MATMUL, MATMUL_ADD, FOREIGN, FOURIER, SEALED})


def is_work(node: Apply) -> bool:
    """Whether it computes with arrays, and does not just copy one."""
    only_copies = node.op is UPDATE and not node.results and not node.regions[0].body.first.next  # type: ignore[union-attr]
    return (node.op in WORK or can_seal(node)) and not only_copies and not draws(node)


def may_gain(nodes: Sequence[Apply]) -> bool:
    """A plain loop needs a product, a routine or several kernels."""
    work = list(filter(is_work, nodes))
    return len(work) > 1 or any(node.op not in (KERNEL, UPDATE) for node in work)


def calls_at_points(loop: Apply) -> list[Apply]:
    """The calls in every trip that give a float, from a recursion other than the loop's own."""
    found = []
    for call in (node for node in loop.regions[0].body if node.op is CALL):
        gives_float = any(isinstance(x, Scalar) and x.is_float for x in parts(call.type))
        if gives_float and (function := callee(call)):
            recurses = any(map(is_recursive, call_groups(function)))
            found += [call] if recurses and loop not in nodes_in(functions(function)) else []
    return found


def matrix_position(node: Apply) -> int | None:
    """Which operand is the matrix, if a node is the product of a matrix and a vector."""
    if node.op is MATMUL and node.attr is not CLAIMED:
        vectors = [
            isinstance(arg, Apply) and arg.op is EXPAND and arg.attr == position
            for position, arg in enumerate(node.args)
        ]
        if vectors.count(True) == 1:
            return vectors.index(False)
    return None


def reached_by(loop: Apply) -> list[Apply]:
    """The nodes of a loop's body, and of all the functions that it reaches."""
    graphs = [loop.regions[0], *functions(*mentioned(loop.regions[0]))]
    return [node for graph in graphs for node in graph.walk()]


def claim(nodes: Iterable[Apply]) -> None:
    for node in nodes:
        if node.op is MATMUL:
            node.attr = CLAIMED
