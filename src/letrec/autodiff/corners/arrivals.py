"""Roots that reach their users through a call, a view or memory, where no expression shows them."""

from collections import defaultdict
from collections.abc import Iterable

from letrec.analysis.moves import Holder, Location, whole
from letrec.autodiff.corners.dependences import Dependences
from letrec.ir.components import reachable
from letrec.ir.nodes import Apply, Node
from letrec.primitives import scalar as op
from letrec.transforms.scalar_rules import number


def is_root(node: Holder) -> bool:
    if not isinstance(node, Apply):
        return False
    is_low_power = node.op is op.POWER and 0 < (number(node.args[1]) or 0) < 1
    return is_low_power or node.op in (op.SQRT, op.CBRT)


def is_length(node: Holder) -> bool:
    """A length is a root that has the slope zero at zero, which a choice gives it in a norm."""
    if not isinstance(node, Apply):
        return False
    return node.op is op.HYPOT or (node.op is op.SELECT and any(map(is_root, node.args)))


class Arrivals:
    """Lengths count as roots if `is_nested`, since only their curvature is infinite."""

    def __init__(self, graph: Dependences, is_nested: bool) -> None:
        self.graph = graph
        self.multiples: set[Holder] = set()
        """Those of roots, by constants. They vanish only with a root or a constant."""
        self.values: set[Holder] = set()
        """The multiples that are copies."""
        if not any(is_root(node) or is_length(node) for node, _ in graph.computed):
            return
        onward: defaultdict[Location, list[Location]] = defaultdict(list)
        origins: dict[bool, list[Location]] = {True: [], False: []}
        for at in graph.active:
            for source in (sources := self._unscaled(at)):
                onward[source].append(at)
            if not sources:
                origins[is_root(at[0]) or (is_nested and is_length(at[0]))].append(at)
        rooted, mixed = ({*reachable(origins[kind], onward.__getitem__)} for kind in (True, False))
        self.multiples = {at[0] for at in rooted - mixed}
        self.values = {at[0] for at in rooted - mixed if at not in graph.computed}

    def _unscaled(self, at: Location) -> list[Location]:
        node, graph = at[0], self.graph
        varied = [source for source in graph.operands(at) if source in graph.active]
        if at not in graph.computed or not isinstance(node, Apply):
            return [] if is_length(node) or at in graph.computed else varied
        is_numerator = node.op is op.DIVIDE and varied == [whole(node.args[0])]
        is_factor = node.op in (op.MULTIPLY, op.NEGATIVE) and len(varied) == 1
        return varied if is_numerator or is_factor else []

    def lengths_behind(self, values: Iterable[Node]) -> list[Apply]:
        found = reachable(map(whole, values), self._unscaled)
        return [node for node, _ in found if isinstance(node, Apply) and is_length(node)]
