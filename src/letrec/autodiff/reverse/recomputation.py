"""Saving a few values from which quick arithmetic gives many: a minimum cut of their graph."""

from collections import defaultdict
from collections.abc import Callable, Collection

from letrec.ir.components import reachable
from letrec.ir.nodes import Apply, Node
from letrec.ir.types import Vector
from letrec.primitives import scalar as op

_MOST_NEEDED = 64
_STEPS_FOR_A_VALUE = 6
"""So many operations cost about as much as a push and a pop, once the tape has left the cache."""
_QUICK = frozenset(
    (op.ADD, op.SUBTRACT, op.MULTIPLY, op.NEGATIVE, op.ABSOLUTE, op.MINIMUM, op.MAXIMUM, op.SELECT)
)
_QUICK_IN_LANES = op.DIVIDE, op.SQRT, op.RINT, op.FLOOR

_Vertex = tuple[Node | None, bool]
"""Each value has a way in and a way out, with room for one unit of flow between them."""
_NEEDED, _GIVEN = (None, False), (None, True)


def is_quick(node: Apply) -> bool:
    return node.op in _QUICK or (isinstance(node.type, Vector) and node.op in _QUICK_IN_LANES)


def fewest_to_save(
    needed: Collection[Node], operands: Callable[[Node], list[Node] | None]
) -> list[Node] | None:
    """Values that give the `needed` ones, if that pays. One without `operands` must be saved."""
    if not 1 < len(needed) <= _MOST_NEEDED:
        return None
    values = reachable(needed, lambda value: operands(value) or ())
    room: defaultdict[_Vertex, dict[_Vertex, int]] = defaultdict(dict)
    room[_NEEDED] = {(value, False): len(needed) for value in needed}
    for value in values:
        room[value, False][value, True] = 1
        args = operands(value)
        ends = [_GIVEN] if args is None else [(arg, False) for arg in args]
        room[value, True].update(dict.fromkeys(ends, len(needed)))
    while _GIVEN in (came_from := _search(room)):
        vertex: _Vertex = _GIVEN
        while vertex != _NEEDED:
            before = came_from[vertex]
            room[before][vertex] -= 1
            room[vertex][before] = room[vertex].get(before, 0) + 1
            vertex = before
    cut = [x for x in values if (x, False) in came_from and (x, True) not in came_from]
    steps = len(reachable(needed, lambda x: () if x in cut else operands(x) or ())) - len(cut)
    return cut if 0 < steps <= _STEPS_FOR_A_VALUE * (len(needed) - len(cut)) else None


def _search(room: dict[_Vertex, dict[_Vertex, int]]) -> dict[_Vertex, _Vertex]:
    came_from: dict[_Vertex, _Vertex] = {_NEEDED: _NEEDED}
    for vertex in (queue := list(came_from)):
        for following, left in room[vertex].items():
            if left and following not in came_from:
                came_from[following] = vertex
                queue.append(following)
    return came_from
