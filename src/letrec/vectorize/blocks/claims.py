"""Blocks of items and automatic batching both make products of matrices. One gets each product."""

from collections.abc import Iterable

from letrec.ir.nodes import Apply
from letrec.ir.traversal import functions, mentioned
from letrec.primitives.array import MATMUL

CLAIMED = ()
"""As the attribute of a product, it means no guards, as None does."""


def reached_by(loop: Apply) -> list[Apply]:
    """The nodes of a loop's body, and of all the functions that it reaches."""
    graphs = [loop.regions[0], *functions(*mentioned(loop.regions[0]))]
    return [node for graph in graphs for node in graph.walk()]


def claim(nodes: Iterable[Apply]) -> None:
    for node in nodes:
        if node.op is MATMUL:
            node.attr = CLAIMED
