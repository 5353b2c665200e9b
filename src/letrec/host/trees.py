"""`tree_map` as CPython runs it."""

from collections.abc import Callable, Collection, Generator
from typing import Any, TypeVar

import numpy as np

from letrec.host.parts import ATOMS, children_of, with_children
from letrec.host.reflection import parts_first
from letrec.host.snapshots import thawed

T = TypeVar("T")

_MEASURED_AFTER = 1 << 14
_ALWAYS_UNFOLDED, _MOST_GROWTH = 1 << 23, 16
"""Past that many parts, a value may grow only by this factor when its sharing is undone."""
TOO_MUCH_SHARING = (
    "tree_map maps each occurrence of a part, and this value shares its parts in so many "
    "ways that the result would be exponentially larger"
)


def tree_map(f: Callable[..., Any], value: T, *others: Any) -> T:
    """A copy of `value` with `f` applied to each float and float array in it.

    `f` also gets the leaf at the same place in each of `others`. Tuples, lists, dicts and objects
    are rebuilt with their classes; ints, strings and all else are kept. It compiles, too.
    """
    value, *rest = map(thawed, (value, *others))
    # Generators on a stack of our own, because a tree may be deeper than Python's.
    stack, result = [_visit(f, value, tuple(rest))], None
    active = {id(value): None}
    visits = 0
    while stack:
        try:
            child, *peers = map(thawed, stack[-1].send(result))
        except StopIteration as finished:
            stack.pop()
            active.popitem()
            result = finished.value
        else:
            if id(child) in active:
                raise ValueError(f"tree_map met a cycle through a {type(child).__name__}")
            if (visits := visits + 1) == _MEASURED_AFTER:
                _require_modest_unfolding(value)
            active[id(child)], result = None, None
            stack.append(_visit(f, child, tuple(peers)))
    return result  # type: ignore[return-value]


def map_tree(f: Callable[..., Any], value: Any, *others: Any) -> Any:
    """For the library. In compiled code it leaves out the check for cycles and sharing."""
    return tree_map(f, value, *others)


def _require_modest_unfolding(root: Any) -> None:
    """Counts the parts of the result, in time linear in those of the value."""
    sizes: dict[int, int] = {}
    present = 0

    def parts(value: Any) -> Collection[Any]:
        return (children_of(value) or {}).values()

    for value in parts_first([root], lambda x: (p for p in parts(x) if type(p) not in ATOMS)):
        present += len(held := parts(value))
        sizes[id(value)] = min(1 + sum(sizes.get(id(part), 1) for part in held), 1 << 60)
    if sizes[id(root)] > max(_ALWAYS_UNFOLDED, _MOST_GROWTH * present):
        raise ValueError(TOO_MUCH_SHARING)


def _visit(
    f: Callable[..., Any], value: Any, others: tuple[Any, ...]
) -> Generator[tuple[Any, ...], Any, Any]:
    if isinstance(value, float | np.inexact) or (
        isinstance(value, np.ndarray) and value.dtype.kind in "fc"
    ):
        return f(value, *others)
    children = children_of(value)
    cls: Any = type(value)
    if children is None:
        return value
    peers = [children_of(other) or {} for other in others]
    for other, peer in zip(others, peers, strict=True):
        if type(other) is not cls or peer.keys() != children.keys():
            raise ValueError(
                f"tree_map needs values of one structure, but met a {cls.__name__} of "
                f"{len(children)} parts beside a {type(other).__name__} of {len(peer)}"
            )
    for key, child in children.items():
        children[key] = yield (child, *(peer[key] for peer in peers))
    return with_children(value, children)
