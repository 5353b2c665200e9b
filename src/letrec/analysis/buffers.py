"""The early life of each array that a function allocates, while it still has no other name.

`np.array` and `np.concatenate` fill a new array and then let it go. Writes that are over before
the array escapes concern only the nodes that read it meanwhile, and nobody else need copy it.
"""

from collections.abc import Iterable
from math import inf

from letrec.ir.control import LOOP
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Effect, Primitive, Role
from letrec.ir.traversal import producer, visible
from letrec.ir.types import Array, List, Scalar
from letrec.primitives.array import RESTRIDE, VIEWS, written_arrays
from letrec.primitives.parallel import IN_PIECES


def allocation(value: Node) -> Apply | None:
    """The node that allocates `value` itself, if there is one."""
    source = producer(value)
    return source if source and source.op.roles and Effect.ALLOCATE in source.op.effect else None


def base(value: Node, stop_at: Primitive | None = None) -> Node:
    """The array that `value` is known to be a view of, or else itself."""
    while isinstance(value, Apply) and value.op in VIEWS and value.op is not stop_at:
        value = value.args[0]
    return value


def disjoint(a: Node, b: Node) -> bool:
    """Whether two arrays in scope together cannot overlap, as one is newer than the other."""
    a, b = base(a), base(b)
    first, second = allocation(a), allocation(b)
    if first and second:
        return a is not b
    return bool((first and visible(b, first)) or (second and visible(a, second)))


def has_distinct_elements(array: Node) -> bool:
    """Whether it is known to show no place twice, as a broadcast or an array of Python's may."""
    return allocation(base(array, stop_at=RESTRIDE)) is not None


def escapes(use: Apply) -> bool:
    """Whether the arrays that a node is given may come to have names that are not views of them."""
    return use.op not in VIEWS and (use.op.roles is None or use.op.has(Role.KEPT | Role.VIEWED))


def _only_borrows(use: Apply) -> bool:
    """All that the pieces of a loop can keep is what they put in their queues."""
    if use.op is not IN_PIECES:
        return False
    queues = (queue.type for queue in use.args[3 : use.attr.given.start + 1])
    return all(isinstance(x, List) and isinstance(x.item, Scalar) for x in queues)


class Buffers:
    """When each allocation is last written, and first escapes, by its own name or a view's."""

    def __init__(self, functions: Iterable[Graph]) -> None:
        self.base: dict[Node, Node] = {}
        """The allocation behind each array that is one, or a view of one."""
        self.writers: dict[Node, list[Apply]] = {}
        self.narrowed: dict[tuple[Node, Apply], list[Apply]] = {}
        """The `writers_after` that `footprints.narrow_writers` has worked out more closely."""
        self.order: dict[Apply, int] = {}
        self._last_write: dict[Node, int] = {}
        self._first_escape: dict[Node, int] = {}
        self._lent_until: dict[Node, float] = {}
        for function in functions:
            for node in function.walk():
                self._add(node)

    def _add(self, node: Apply) -> None:
        self.order[node] = len(self.order)
        if node.op.extent and node.op not in VIEWS:
            self.base.update((v, v) for v in (node, *node.results) if isinstance(v.type, Array))
        if self.base.keys().isdisjoint(node.args):
            return
        for base in filter(None, map(self.base.get, node.args)):
            if node.op in VIEWS:
                self.base[node] = base
            elif escapes(node):
                self._first_escape.setdefault(base, self._time(node, base))
                until = self._time(node, base) if _only_borrows(node) else inf
                self._lent_until[base] = max(until, self._lent_until.get(base, 0))
        for base in filter(None, map(self.base.get, written_arrays(node))):
            self._last_write[base] = self._time(node, base)
            self.writers.setdefault(base, []).append(node)

    def _time(self, use: Apply, base: Node) -> int:
        """When `use` runs. All that is in a loop which `base` outlives happens at once."""
        moment, region = use, use.graph
        while region is not base.graph:
            assert region and region.owner
            moment = region.owner if region.owner.op is LOOP else moment
            region = region.owner.graph
        return self.order[moment]

    def is_local(self, value: Node) -> bool:
        """Whether the array is known only to the function that allocates it."""
        return value in self.base and self.base[value] not in self._first_escape

    def escapes_before(self, value: Node, use: Apply) -> bool:
        """Whether the array may have a name other than those of its views when `use` starts."""
        if (base := self.base.get(value)) is None:
            return True
        escape = self._first_escape.get(base, len(self.order))
        return escape <= self._time(use, base) and escape != self.order[use]

    def is_returned_by(self, value: Node, use: Apply) -> bool:
        """Whether the array has only been lent, and from `use` on has no other name again."""
        base = self.base.get(value)
        return base in self._lent_until and self._lent_until[base] < self._time(use, base)

    def is_initialized(self, target: Node) -> bool:
        """Whether all direct writes to the array are over before it escapes."""
        base = self.base.get(target)
        return base is not None and self._last_write[base] < self._first_escape.get(
            base, len(self.order)
        )

    def is_written_after(self, value: Node, use: Apply) -> bool:
        """Whether `use`, or a node after it, writes directly to the array."""
        if (value, use) in self.narrowed:
            return bool(self.narrowed[value, use])
        base = self.base.get(value)
        return base in self._last_write and self._time(use, base) <= self._last_write[base]

    def writers_after(self, value: Node, use: Apply) -> list[Apply]:
        """The nodes for which `is_written_after` holds."""
        if (value, use) in self.narrowed:
            return self.narrowed[value, use]
        base = self.base[value]
        moment = self._time(use, base)
        return [node for node in self.writers.get(base, []) if moment <= self._time(node, base)]
