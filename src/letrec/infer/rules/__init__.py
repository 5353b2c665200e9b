"""Rules that write the typed IR for calls of builtins and intrinsics. Importing registers them."""

from letrec.infer.rules import (
    arrays,
    containers,
    derivatives,
    exceptions,
    indexing,
    numbers,
    objects,
    operators,
    trees,
    ufuncs,
)
from letrec.library import arrays as numpy_library

__all__ = [
    "arrays",
    "containers",
    "derivatives",
    "exceptions",
    "indexing",
    "numbers",
    "numpy_library",
    "objects",
    "operators",
    "trees",
    "ufuncs",
]
