"""Sorting the tasks of automatic batching into groups, and judging whether running them so pays.

Levels run in order. In each, the batches come first, and then the serial tasks in program order.
"""

from typing import Any

import numpy as np

from letrec.library.intrinsics import allocate, load, primitive, store
from letrec.primitives.heap import GET_ITEM

LAST = -1
"""The level of a task that no other waits for."""
SERIAL = -1
"""The size of the weights of a kind whose tasks run one by one."""
_MOST_IN_A_BATCH = 256
"""A longer product is no quicker, and its rows fall out of the cache."""

# The cost model, in nanoseconds on a CPU with AVX2.
_SAVED_PER_TASK = 80
_WEIGHTS_PER_NANOSECOND = 16
_COST_OF_A_BATCH = 400
_COST_OF_A_SERIAL_TASK = 15

_INDEX = np.dtype(np.int64)
_Rows = list[tuple[int, int, int]]


def _row(rows: _Rows, index: int) -> Any:
    return primitive(GET_ITEM, None, rows, index)


def _advance(array: Any, index: int, amount: Any) -> int:
    before = load(array, index)
    store(array, index, before + amount)
    return int(before)


def schedule(queue: _Rows, kinds: _Rows, deepest: int) -> tuple[Any, _Rows, bool]:
    """The index of each task among those of its segment, in the order of running.

    With it come the stretches that are of one kind (that kind, the start and the count), and
    whether they save time.
    """
    count, width = len(queue), len(kinds) + 1
    buckets, order = allocate((count,), _INDEX), allocate((count,), _INDEX)
    starts = allocate(((deepest + 2) * width,), _INDEX)
    for task in range(count):  # a counting sort
        level, kind, _ = _row(queue, task)
        turn = width - 1 if _row(kinds, kind)[2] == SERIAL else kind
        bucket = np.int64(deepest + 1 if level == LAST else level) * width + turn
        store(buckets, task, bucket)
        _advance(starts, int(bucket), 1)
    total = np.int64(0)
    for each in range(len(starts)):
        size = load(starts, each)
        store(starts, each, total)
        total += size
    for task in range(count):
        store(order, _advance(starts, int(load(buckets, task)), 1), np.int64(task))

    groups, start, gain = [], 0, 0
    for end in range(1, count + 1):
        level, kind, index = _row(queue, int(load(order, end - 1)))
        next_level, next_kind, _ = _row(queue, int(load(order, min(end, count - 1))))
        store(order, end - 1, np.int64(index))
        tasks = end - start
        if level != next_level or kind != next_kind or tasks == _MOST_IN_A_BATCH or end == count:
            groups.append((kind, start, tasks))
            start, gain = end, gain + _gain(tasks, _row(kinds, kind)[2])
    return order, groups, gain > 0


def _gain(tasks: int, weights: int) -> int:
    """A batch reads its weights about as often as two lone products do."""
    if weights == SERIAL:
        return -tasks * _COST_OF_A_SERIAL_TASK
    reading = max(tasks - 2, 0) * (weights // _WEIGHTS_PER_NANOSECOND)
    return reading + tasks * _SAVED_PER_TASK - _COST_OF_A_BATCH
