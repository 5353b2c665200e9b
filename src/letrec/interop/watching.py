"""Noticing a change to memory that a pullback reads and has no copy of."""

from collections.abc import Callable
from typing import Any

import numpy as np

from letrec.interop.places import instances_in


def _writable_behind(view: Any) -> Any:
    """The smaller of a read-only view and the writable array that it shows, if there is one."""
    base = view
    while (base := getattr(base, "base", None)) is not None:
        if isinstance(base, np.ndarray) and base.flags.writeable:
            return view if view.nbytes <= base.nbytes else base
    return None


def watched(pullback: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """The pullback, made to raise if an array that it borrows has changed through its base."""
    behind = (
        _writable_behind(a) for a in instances_in(pullback, np.ndarray) if not a.flags.writeable
    )
    contents = [(array, array.tobytes()) for array in behind if array is not None]

    def pull(cotangent: Any) -> Any:
        if any(array.tobytes() != then for array, then in contents):
            raise RuntimeError(
                "a read-only view that the backward pass needs was modified through its base "
                "after the forward pass: give the function a copy of it"
            )
        return pullback(cotangent)

    return pull
