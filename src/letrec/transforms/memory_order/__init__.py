"""NumPy's memory order for new arrays, wherever a program can see it.

Every primitive makes its arrays in C order, and inference marks with `array.in_order` those to
which NumPy may give another. Most marks are dropped: nothing sees the order, or all the models are
in C order too. The others become an array that is arranged at run time, and a copy into it, which
fusion then merges with the kernel that made the elements.
"""

from collections.abc import Sequence
from typing import Any

from letrec.ir.nodes import Graph
from letrec.ir.traversal import functions, nodes_in, substitute
from letrec.primitives.array import IN_ORDER
from letrec.transforms import assumptions
from letrec.transforms.memory_order.analysis import Orders
from letrec.transforms.memory_order.writing import Arranger, is_in_c_order, tests_of_c_order


def arrange(entry: Graph, sample: Sequence[Any] | None = None) -> None:
    """Given a `sample` of its arguments, the entry may come to refuse those in other orders."""
    graphs = functions(entry)
    if not (marks := [node for node in nodes_in(graphs) if node.op is IN_ORDER]):
        return
    orders = Orders(entry, marks)
    assumed = set()
    if sample is not None and (deciding := orders.deciding()):
        found = [pair for pair in assumptions.sampled_arrays(entry, sample) if pair[0] in deciding]
        assumed = {at for at, _ in found} - {at for at, a in found if not is_in_c_order(a)}
    irregular = orders.irregular(assumed)
    substitute(graphs, Arranger(irregular).replace(marks, orders.needed(irregular)))
    if assumed:
        assumptions.guard(entry, assumed, tests_of_c_order)
