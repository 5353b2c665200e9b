"""One test for NaN serves a whole formula of guarded products, outside kernels.

A guard only matters where the plain product is NaN, and that spreads to the formula's value. So the
formula is computed plainly, and once more with guards in the rare case that it gives NaN.
"""

from collections import Counter
from collections.abc import Callable

from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.types import Scalar
from letrec.native.assembly import Value
from letrec.native.layout import Words
from letrec.native.lowering import scalars
from letrec.primitives import scalar as op

_SPREAD_NAN = op.GUARDED_MULTIPLY, op.MULTIPLY, op.ADD, op.SUBTRACT, op.NEGATIVE
_FARTHEST = 40
"""Nodes from the first of a formula to its last. Its operands stay in registers all that way."""


def _spreads_nan(node: Apply) -> bool:
    type_ = node.type
    return node.op in _SPREAD_NAN and isinstance(type_, Scalar) and type_.dtype.char in "fd"


class Guards:
    """The formulas of one function. A node is part of another's if nothing else uses it."""

    def __init__(self, function: Graph) -> None:
        self.nodes: set[Node] = set()
        self._parts: set[Node] = set()
        nodes = list(function.walk())
        if not any(node.op is op.GUARDED_MULTIPLY for node in nodes):
            return
        users = Counter(arg for node in nodes for arg in set(node.args))
        starts: dict[Node, int] = {}
        for place, node in enumerate(nodes):
            if node.regions or node.op.terminates or node.op.roles is None:
                starts.clear()
            elif _spreads_nan(node):
                near = (x for x in node.args if place - starts.get(x, -_FARTHEST) < _FARTHEST)
                parts = [x for x in near if users[x] == 1]
                if parts or node.op is op.GUARDED_MULTIPLY:
                    starts[node] = min((starts[x] for x in parts), default=place)
                    self.nodes.add(node)
                    self._parts.update(parts)

    def lower(self, node: Apply, words: Callable[[Node], Words]) -> Value:
        """The value of one of the `nodes`, given those that came before."""
        kind = op.MULTIPLY if node.op is op.GUARDED_MULTIPLY else node.op
        type_ = node.type
        assert isinstance(type_, Scalar)

        def given(x: Node) -> Value:
            return words(x)[0].spread(type_.lanes)

        plain = scalars.apply(kind, type_.dtype, *map(given, node.args))
        plain.code.spills_vectors |= plain.lanes > 1

        def guarded(step: Apply) -> Value:
            again = {x: guarded(x) for x in dict.fromkeys(step.args) if x in self._parts}  # type: ignore[arg-type]
            args = [again[x] if x in again else given(x) for x in step.args]
            if step.op is op.GUARDED_MULTIPLY:
                return scalars.with_guard(*args)
            return scalars.compute(step, args)

        return plain if node in self._parts else scalars.unless_nan(plain, lambda: guarded(node))
