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
from letrec.library import elementwise, products, reductions

__all__ = [
    "arrays",
    "containers",
    "derivatives",
    "elementwise",
    "exceptions",
    "indexing",
    "numbers",
    "objects",
    "operators",
    "products",
    "reductions",
    "trees",
    "ufuncs",
]
