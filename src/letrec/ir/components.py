"""Algorithms on any directed graph: strongly connected components, reach and fixed points."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def strongly_connected(nodes: Iterable[T], successors: Callable[[T], Iterable[T]]) -> list[list[T]]:
    """The components of all that `nodes` reach, each after the components that it points at.

    This is Tarjan's algorithm on a stack of its own. The order, within a component too, depends
    only on the order of `nodes` and of their successors, which are asked for once per node.
    """
    components: list[list[T]] = []
    open_nodes: list[T] = []
    place: dict[T, int] = {}  # where a node is in `open_nodes`, or -1 once its component is out
    path: list[tuple[int, Iterator[T]]] = [(-1, iter(nodes))]
    lowest = [-1]
    while path:
        start, pending = path[-1]
        for node in pending:
            found = place.get(node)
            if found is None:
                place[node] = len(open_nodes)
                path.append((len(open_nodes), iter(successors(node))))
                lowest.append(len(open_nodes))
                open_nodes.append(node)
                break
            if 0 <= found < lowest[-1]:
                lowest[-1] = found
        else:
            path.pop()
            low = lowest.pop()
            if low < start:
                lowest[-1] = min(lowest[-1], low)
            elif path:
                components.append(open_nodes[start:])
                for node in components[-1]:
                    place[node] = -1
                del open_nodes[start:]
    return components


def reachable(nodes: Iterable[T], successors: Callable[[T], Iterable[T]]) -> list[T]:
    """`nodes` and all that they reach, breadth first."""
    seen = dict.fromkeys(nodes)
    order = list(seen)
    for node in order:
        for successor in successors(node):
            if successor not in seen:
                seen[successor] = None
                order.append(successor)
    return order


def fixed_point(
    nodes: Iterable[T], update: Callable[[T], bool], dependents: Callable[[T], Iterable[T]]
) -> None:
    """Call `update` on each node, and again on its dependents among `nodes` if it says True."""
    waiting = dict.fromkeys(nodes, True)
    queue = deque(waiting)
    while queue:
        node = queue.popleft()
        waiting[node] = False
        if update(node):
            for dependent in dependents(node):
                if waiting.get(dependent) is False:
                    waiting[dependent] = True
                    queue.append(dependent)
