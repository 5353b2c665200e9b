"""The values that the work ahead hands to the rest of a trip, as rows of the block's stacks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

from letrec.analysis.moves import Location
from letrec.ir.builder import Builder
from letrec.ir.nodes import Apply, Node
from letrec.ir.primitive import Role
from letrec.ir.traversal import producer, subtree
from letrec.ir.types import Array, Tuple
from letrec.primitives import array as a
from letrec.primitives.aggregate import MAKE_TUPLE
from letrec.primitives.heap import APPEND
from letrec.primitives.idioms import copy_array
from letrec.vectorize.axis.stacks import is_stack, item_of
from letrec.vectorize.blocks.fission import Fission
from letrec.vectorize.items.limits import Unfit
from letrec.vectorize.items.variation import OVERLAP_TESTS, Variation
from letrec.vectorize.leaves import put_together, split, take_apart

_LIKE_A_ROW = frozenset({a.INDEX, a.EXPAND, a.RESHAPE})
"""The views that a row of a stack can stand for."""


class Handing:
    """`values` are the handed ones in the trip's own function, whose end `b` writes."""

    def __init__(self, fission: Fission, b: Builder, values: Sequence[Node]) -> None:
        self._handed, self._body = fission.handed, fission.course.body
        self._users: defaultdict[Node, list[Apply]] = defaultdict(list)
        for step in (step for node in fission.rest for step in subtree(node)):
            for arg in step.args:
                self._users[arg].append(step)
        pairs = zip(self._handed, values, strict=True)
        leaves = [(leaf, original) for original, x in pairs for leaf in take_apart(b, x)]
        self._leaves = [leaf for leaf, _ in leaves]
        self._keepers = [
            list(self._keeping(x)) if isinstance(leaf.type, Array) else [] for leaf, x in leaves
        ]
        self.result = b.emit(MAKE_TUPLE, *self._leaves)
        self.must_be_new: list[int] = []
        """The places of the arrays that are kept, and may turn out to be ones that were given."""

    def _keeping(self, value: Node) -> Iterator[Apply]:
        """The nodes of the rest that could tell an array from a copy."""
        for user in self._users[value]:
            if user.op in a.VIEWS:
                yield from self._keeping(user)
            elif user.op not in OVERLAP_TESTS:
                only_reads = user.op.roles and value not in user.operands(~(Role.READ | Role.VALUE))
                yield from () if only_reads and isinstance(value.type, Array) else [user]

    def require_own(self, variation: Variation) -> None:
        """An array that is kept or written must have no other name than the rest gives it."""
        root, origins = variation.root, dict[int, set[Location]]()
        assert isinstance(self.result.type, Tuple)
        for place, type_ in enumerate(self.result.type.items):
            if isinstance(type_, Array):
                origins[place] = variation.sources(
                    [(root, (self.result.type.key, place, type_.key))]
                )
        for pair in combinations(origins, 2):
            keepers = [user for place in pair for user in self._keepers[place]]
            if keepers and not origins[pair[0]].isdisjoint(origins[pair[1]]):
                raise Unfit("it keeps an array that has another name", keepers[0])
        for place in (place for place in origins if self._keepers[place]):
            values = [x for x, _ in origins[place] if isinstance(x, Node)]
            makers = list(filter(None, map(producer, values)))
            is_given = not variation.is_own_at(origins[place])
            if any(x.op in a.VIEWS - _LIKE_A_ROW for x in makers) or (
                is_given and any(_gives_copy(variation, x) for x in makers)
            ):
                raise Unfit("it keeps a view of an array", self._keepers[place][0])
            self.must_be_new += [place] * is_given

    def prepared(self, w: Builder, stacks: Sequence[Node]) -> list[Node]:
        """The stacks, with rows of their own where a list gets all of those."""

        def dense(stack: Node) -> Node:
            is_dense = w.emit(a.CONTIGUOUS, stack)
            return w.branch(is_dense, lambda: [stack], lambda: [copy_array(w, stack)])[0]

        return [dense(x) if self._is_listed(at, x) else x for at, x in enumerate(stacks)]

    def _is_listed(self, place: int, stack: Node) -> bool:
        """Otherwise one row might keep a whole stack alive."""
        keepers = self._keepers[place]
        is_listed = any(user.op is APPEND and user.graph is self._body for user in keepers)
        return is_listed and is_stack(stack, self._leaves[place])

    def of_item(self, w: Builder, stacks: Sequence[Node], index: Node) -> dict[Node, Node]:
        found = []
        for place, (stack, leaf) in enumerate(zip(stacks, self._leaves, strict=True)):
            item = item_of(w, stack, index, leaf.type) if is_stack(stack, leaf) else stack
            is_copied = self._keepers[place] and not self._is_listed(place, stack)
            found.append(copy_array(w, item) if is_copied else item)
        parts = zip(self._handed, split(found, [x.type for x in self._handed]), strict=True)
        return {value: put_together(w, value.type, leaves) for value, leaves in parts}


def _gives_copy(variation: Variation, node: Apply) -> bool:
    """Whether its stack hides which arrays the items would have had."""
    if variation.runs_singly(node):
        return True
    moving = list(filter(variation.varies, node.operands(Role.INDEX)))
    return bool(moving) and (variation.varies(node.args[0]) or not variation.is_linear(moving[0]))
