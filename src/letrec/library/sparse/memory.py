"""The plan that one sparse derivative made last, which Python keeps between calls.

A plan is a tuple of five parts, and is never written once it is made.

1. The trace and forms that it is for, the number of weights, and whether it serves other weights.
2. The number of further slots, which follow the weights and start as zeros.
3. The steps `slots[i] += c * slots[j] * slots[k]`, as a vector of `i, j, k, ...` and one of `c`.
4. The steps `data[i] += c * slots[j] * slots[k]`.
5. The `data` before those, the `indices` and `indptr` of a CSR matrix, and its number of columns.
"""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self
from weakref import WeakValueDictionary

import numpy as np

from letrec.host.closures import Closure

_MOST_STEPS = 2**22
"""Beyond four for each edge of the graph. A longer plan would take too much memory to keep."""

_INTS, _FLOATS = np.zeros(0, np.int32), np.zeros(0)


class _Shelf:
    plan: Any = (_INTS, _FLOATS, 0, False), 0, *[(_INTS, _FLOATS)] * 2, (_FLOATS, _INTS, _INTS, 0)


_shelves: WeakValueDictionary[bytes, _Shelf] = WeakValueDictionary()


@dataclass(frozen=True)
class Memory:
    """The disk cache makes one of these for each mention, so those of one name share a shelf.

    A call checks the plan that it has taken, so threads need no lock.
    """

    name: bytes

    @classmethod
    def new(cls) -> Self:
        return cls(os.urandom(16))

    @cached_property
    def _shelf(self) -> _Shelf:
        return _shelves.setdefault(self.name, _Shelf())

    def recall(self) -> Any:
        return self._shelf.plan

    def renew(self, trace: Any, forms: Any, weights: Any, varies: bool) -> Any:
        """If an outer derivative `varies` the weights, the plan has to read them all."""
        from letrec.library.sparse.elimination import eliminate

        (old_trace, old_forms, _, is_general), *_ = self._shelf.plan
        is_same = np.array_equal(trace, old_trace) and np.array_equal(forms, old_forms)
        parts = None
        if varies or is_general or not is_same:
            limit = 2**62 if varies else _MOST_STEPS
            parts = Closure.call(eliminate, trace, forms, _FLOATS, limit)
        # With the weights as constants, elimination does the arithmetic and leaves no steps.
        found = parts or Closure.call(eliminate, trace, forms, weights, 0)
        plan = self._shelf.plan = (trace.copy(), forms, len(weights), bool(parts)), *found
        return plan
