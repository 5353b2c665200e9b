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


def watching(pullback: Callable[[Any], Any]) -> Callable[[], None]:
    """What raises if an array that the pullback borrows has changed through its base."""
    behind = (
        _writable_behind(a) for a in instances_in(pullback, np.ndarray) if not a.flags.writeable
    )
    contents = [(array, array.tobytes()) for array in behind if array is not None]

    def check() -> None:
        if any(array.tobytes() != then for array, then in contents):
            raise RuntimeError(
                "a read-only view that the backward pass needs was modified through its base "
                "after the forward pass: give the function a copy of it"
            )

    return check
