"""`letrec.ravel`. Unlike most of the library, this runs in CPython too."""

from typing import Any

import numpy as np

from letrec.library.derivatives import ravel, unravel
from letrec.library.registry import takes_unions


class Unravel:
    """Gives a vector the structure of `like`."""

    def __init__(self, like: Any, size: int) -> None:
        self.like, self.size = like, size

    def __call__(self, flat: Any) -> Any:
        flat = np.asarray(flat)
        if flat.ndim != 1 or flat.size != self.size:
            raise ValueError(f"a vector of {self.size} floats is needed, not shape {flat.shape}")
        return unravel(self.like, flat)


@takes_unions
def ravel_with_inverse(value: Any) -> tuple[Any, Unravel]:
    flat = ravel(value)
    # A copy, so that later changes to the value do not change what the vector means.
    return flat, Unravel(unravel(value, flat), flat.size)
