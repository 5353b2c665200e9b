"""The routines of the boundary that all programs share. They are compiled with the runtime's."""

from letrec.native import cpython, runtime
from letrec.native.jit.loader import Image
from letrec.native.python.routines import attributes, entering, ndarrays, snapshots, turns
from letrec.native.runtime.structures import CORE

__all__ = ["attributes", "entering", "image", "ndarrays", "snapshots", "turns"]


def image(part: str = CORE) -> Image:
    """`loader.RUNTIME` loads the core on first use."""
    if part != CORE:
        return runtime.image(part)
    cpython.check_layouts()
    return runtime.image(part, "letrec.leaked")
