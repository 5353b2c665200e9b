"""The plan that one sparse derivative made last, which Python keeps between calls.

A plan is a tuple of five parts, and is never written once it is made.

1. The trace and forms that it is for, the number of weights, and whether it serves other weights.
2. The number of further slots, which follow the weights and start as zeros.
3. The steps `slots[i] += c * slots[j] * slots[k]`, as a vector of `i, j, k, ...` and one of `c`.
4. The steps `data[i] += c * slots[j] * slots[k]`.
5. The `data` before those, the `indices` and `indptr` of a CSR matrix, and its number of columns.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from importlib import import_module
from typing import Any, Self
from weakref import WeakValueDictionary

import numpy as np

from letrec.host.closures import CompiledClosure
from letrec.locks import uninterrupted

MOST_STEPS = 2**22
"""Beyond four for each edge of the graph. A longer plan would take too much memory to keep."""
_MOST_SKEW = 8
"""The most colours that pay, for each entry of an average row."""

_INTS, _FLOATS = np.zeros(0, np.int32), np.zeros(0)
_NO_STEPS = 0, (_INTS, _FLOATS), (_INTS, _FLOATS)
_Sweep = Callable[[Any], Any]


@cache
def _function(module: str, name: str) -> Any:
    """A program from the disk cache imports the library only if it comes to need these."""
    with uninterrupted():
        return getattr(import_module(f"letrec.library.sparse.{module}"), name)


def _compiled(module: str, name: str, *args: Any) -> Any:
    """Such a function is compiled once for all programs."""
    return CompiledClosure.call(_function(module, name), *args)


def varying(trace: Any, forms: Any) -> Any:
    """For each output of a trace, whether it depends on any input."""
    return _compiled("graphs", "graph_of", trace, forms, _FLOATS)[2] != 0


def _with_constants(trace: Any, forms: Any, weights: Any) -> Any:
    """With the weights as constants, elimination does the arithmetic and leaves no steps."""
    graph = _compiled("graphs", "graph_of", trace, forms, weights)
    return _compiled("elimination", "eliminate", graph, 0)[-1]


def _by_colours(graph: Any, data: Any, indices: Any, indptr: Any, columns: int) -> _Sweep | None:
    """Unless a few rows are so long that most of the colours would be for them alone."""
    from scipy.sparse import csr_array

    lengths = np.diff(indptr)
    if lengths.max(initial=0) >= _MOST_SKEW * lengths.mean():
        return None
    turned = csr_array((data, indices, indptr), (len(lengths), columns)).tocsc()
    colours = _compiled("colouring", "colours_of", indices, indptr, turned.indices, turned.indptr)
    if colours.max() >= _MOST_SKEW * lengths.mean():
        return None
    homes = _compiled("colouring", "homes_of", graph)
    return partial(_compiled, "colouring", "sweep", graph, homes, colours, indices, indptr)


class _Shelf:
    held: tuple[Any, _Sweep | None] = (
        ((_INTS, _FLOATS, 0, False), *_NO_STEPS, (_FLOATS, _INTS, _INTS, 0)),
        None,
    )
    """A plan and, if that serves no other weights, what computes the entries from those."""


_shelves: WeakValueDictionary[bytes, _Shelf] = WeakValueDictionary()


@dataclass(frozen=True)
class KeptMemory:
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
        return self._shelf.held[0]

    def renew(self, trace: Any, forms: Any, weights: Any, varies: bool) -> Any:
        """If an outer derivative `varies` the weights, the plan has to read them all."""
        ((old_trace, old_forms, _, is_general), *_, matrix), sweep = self._shelf.held
        is_same = np.array_equal(trace, old_trace) and np.array_equal(forms, old_forms)
        about = old_trace if is_same else trace.copy(), forms, len(weights)
        if varies or is_general or not is_same:
            graph = _compiled("graphs", "graph_of", trace, forms, _FLOATS)
            if parts := _compiled(
                "elimination", "eliminate", graph, 2**62 if varies else MOST_STEPS
            ):
                self._shelf.held = plan, _ = ((*about, True), *parts), None
                return plan
            matrix = _with_constants(trace, forms, weights)
            sweep = _by_colours(graph, *matrix)
        elif not sweep:
            matrix = _with_constants(trace, forms, weights)
        if sweep:
            data = sweep(weights)
            # Only elimination keeps an infinite slope from the entries that it has no part in.
            is_finite = np.isfinite(data).all()
            matrix = (data, *matrix[1:]) if is_finite else _with_constants(trace, forms, weights)
        self._shelf.held = plan, _ = ((*about, False), *_NO_STEPS, matrix), sweep
        return plan
