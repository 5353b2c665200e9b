"""Finding the plain loops to run in blocks: in each nest, the outermost that gains."""

from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from letrec.analysis.call_graph import call_groups, is_recursive
from letrec.analysis.repetition import repeated_nodes
from letrec.ir.control import BRIEF, CALL, LOOP, REMAINDER, outside_loops
from letrec.ir.nodes import Apply, Graph
from letrec.ir.traversal import functions, named_graph, nodes_in
from letrec.primitives.derivative import GRADIENT, JVP, Directions, Sparse
from letrec.primitives.mapping import OWN_ROW
from letrec.primitives.replay import CHECKPOINT
from letrec.transforms.simplify import simplify
from letrec.vectorize.blocks.claims import (
    REFUSED,
    calls_at_points,
    matrix_position,
    may_gain,
    reached_by,
)

if TYPE_CHECKING:
    from letrec.vectorize.blocks.selection import BlockSelection

_Filter = Callable[[Apply, list[Apply]], bool]
"""It is given a loop, and all that the loop reaches."""


def block_loops(entry: Graph) -> dict[Apply, str]:
    """Ahead of batching, so only if that is left with no products. Gives each loop's verdict."""
    search = _Search(entry, lambda loop, reached: True, is_first=True)
    if not search.rewrites:
        return search.verdicts
    products = (node for node in repeated_nodes(entry) if matrix_position(node) is not None)
    return search.finish() if search.covered.issuperset(products) else {}


def block_unbatched_loops(entry: Graph) -> dict[Apply, str]:
    """After batching, for the products that it has left, and the walks that waited for it."""

    def is_left(loop: Apply, reached: list[Apply]) -> bool:
        return any(matrix_position(x) is not None for x in reached) or bool(calls_at_points(loop))

    return _Search(entry, is_left, is_first=False).finish()


def block_loops_of_derivatives(entry: Graph, calls: Mapping[Apply, bool]) -> dict[Apply, str]:
    """Once those are `calls`. Each says whether it is in a Jacobian's own loop over directions."""

    def takes_derivative(loop: Apply, reached: list[Apply]) -> bool:
        is_own = any(calls.get(node) for node in outside_loops(loop.regions[0]))
        return not (is_own or calls.keys().isdisjoint(reached))

    return _Search(entry, takes_derivative, is_first=False).finish()


def _keeps_loops_plain(node: Apply) -> bool:
    """Rules, solvers and derivatives in many directions have their own use for a function."""
    is_plain = node.op in (CALL, CHECKPOINT, GRADIENT, JVP)
    return not is_plain or isinstance(node.attr, Sparse | Directions)


def _named(nodes: Collection[Apply]) -> list[Graph]:
    return [graph for node in nodes for graph in map(named_graph, node.args) if graph]


class _Search:
    def __init__(self, entry: Graph, is_wanted: _Filter, is_first: bool) -> None:
        self._entry, self._is_wanted, self._is_first = entry, is_wanted, is_first
        self.rewrites: dict[Apply, Callable[[], str]] = {}
        self.verdicts: dict[Apply, str] = {}
        self.covered: set[Apply] = set()
        """All that the chosen loops and those of `vmap` run."""
        self._recursive: set[Graph] = set()
        self._is_repeated = {entry: False}
        """The functions to look into, and whether one gradient or call runs them many times."""
        for group in reversed(call_groups(entry)):
            self._recursive.update(group if is_recursive(group) else ())
            for function in group if self._is_repeated.keys() & group else ():
                is_repeated = function in self._recursive or self._is_repeated[function]
                self._visit(function, function, is_repeated)

    def finish(self) -> dict[Apply, str]:
        self.verdicts.update((loop, rewrite()) for loop, rewrite in self.rewrites.items())
        if self.rewrites:
            simplify(self._entry)
        return self.verdicts

    @cached_property
    def _selection(self) -> "BlockSelection":
        from letrec.vectorize.blocks.selection import BlockSelection

        return BlockSelection(self._entry)

    @cached_property
    def _plain(self) -> set[Graph]:
        users = list(filter(_keeps_loops_plain, nodes_in(functions(self._entry))))
        return set(functions(*_named(users)))

    def _visit(self, graph: Graph, home: Graph, is_repeated: bool) -> None:
        for node in graph.body:
            if node.op is LOOP and self._takes(node, home, is_repeated):
                # A walk for few points may hold a loop that walks for many.
                self._is_repeated.update(dict.fromkeys(_named(calls_at_points(node)), True))
                continue
            for function in _named([node]):
                was = self._is_repeated.get(function, False)
                self._is_repeated[function] = was or (is_repeated and node.op in (CALL, CHECKPOINT))
            for region in node.regions:
                self._visit(region, home, is_repeated or node.op is LOOP)

    def _takes(self, loop: Apply, home: Graph, is_repeated: bool) -> bool:
        """Whether there is no need to look inside."""
        reached, calls = reached_by(loop), calls_at_points(loop)
        has_arrays = may_gain(reached) and home not in self._recursive and home not in self._plain
        if not (calls or has_arrays) or not self._is_wanted(loop, reached):
            return False
        if any(node.op is OWN_ROW for node in loop.regions[0].body):
            self.covered.update(reached)
            return True
        must_be_flat = self._is_first and any(matrix_position(x) is not None for x in reached)
        if loop.attr in (BRIEF, REMAINDER) or (must_be_flat and is_repeated):
            return False
        if any(node.op is OWN_ROW for node in reached):
            return False
        from letrec.vectorize.items.limits import Unfit

        try:
            if rewrite := self._selection.plan(loop, home, must_be_flat):
                self.rewrites[loop] = rewrite
                self.covered.update(reached)
        except Unfit as unfit:
            self.verdicts[loop] = f"{REFUSED}: {unfit}"
        return loop in self.rewrites
