"""`heapq` and `bisect`."""

import bisect
import heapq
from collections.abc import Iterator
from typing import Any

from letrec.frontend.ops import EXHAUSTED
from letrec.library.intrinsics import as_index
from letrec.library.python.cursors import cursor
from letrec.library.registry import implements, outlined

# The heap operations make the comparisons that CPython's do, so ties end up in the same places.


@outlined
def _raise_item(heap: Any, top: int, at: int) -> None:
    item = heap[at]
    while at > top and item < heap[(at - 1) >> 1]:
        heap[at] = heap[(at - 1) >> 1]
        at = (at - 1) >> 1
    heap[at] = item


@outlined
def _settle(heap: Any, top: int) -> None:
    """Sink an item to a leaf along the smaller children, then raise it to where it belongs."""
    at, item = top, heap[top]
    while (child := 2 * at + 1) < len(heap):
        if child + 1 < len(heap) and not heap[child] < heap[child + 1]:
            child += 1
        heap[at], at = heap[child], child
    heap[at] = item
    _raise_item(heap, top, at)


@implements(heapq.heappush)
def heappush(heap: Any, item: Any, /) -> None:
    heap.append(item)
    _raise_item(heap, 0, len(heap) - 1)


@implements(heapq.heapreplace)
def heapreplace(heap: Any, item: Any, /) -> Any:
    least, heap[0] = heap[0], item
    _settle(heap, 0)
    return least


@implements(heapq.heappop)
def heappop(heap: Any, /) -> Any:
    last = heap.pop()
    return heapreplace(heap, last) if heap else last


@implements(heapq.heappushpop)
def heappushpop(heap: Any, item: Any, /) -> Any:
    return heapreplace(heap, item) if heap and heap[0] < item else item


@implements(heapq.heapify)
def heapify(heap: Any, /) -> None:
    for top in range(len(heap) // 2 - 1, -1, -1):
        _settle(heap, top)


@implements(heapq.merge)
def merge(*iterables: Any, key: Any = None, reverse: bool = False) -> Iterator[Any]:
    heads = []
    for iterable in iterables:
        if (item := (source := cursor(iterable)).step()) is not EXHAUSTED:
            heads.append((source, item))
    while heads:
        keys = [item if key is None else key(item) for _, item in heads]
        place = keys.index(max(keys) if reverse else min(keys))
        source, item = heads[place]
        yield item
        if (item := source.step()) is EXHAUSTED:
            del heads[place]
        else:
            heads[place] = source, item


@implements(heapq.nsmallest, reverse=False)
@implements(heapq.nlargest, reverse=True)
def nsmallest(reverse: bool, n: int, iterable: Any, key: Any = None) -> Any:
    return sorted(iterable, key=key, reverse=reverse)[: max(n, 0)]


@implements(bisect.bisect_left, right=False)
@implements(bisect.bisect_right, right=True)
def _bisect(right: bool, a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None) -> int:
    if lo < 0:
        raise ValueError("lo must be non-negative")
    low, high = as_index(lo), len(a) if hi is None else as_index(hi)
    while low < high:
        middle = (low + high) // 2
        item = a[middle] if key is None else key(a[middle])
        if not x < item if right else item < x:
            low = middle + 1
        else:
            high = middle
    return low


@implements(bisect.insort_left, right=False)
@implements(bisect.insort_right, right=True)
def insort(right: bool, a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None) -> None:
    a.insert(_bisect(right, a, x if key is None else key(x), lo, hi, key=key), x)
