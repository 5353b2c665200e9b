"""Rules that write the typed IR for calls of builtins and intrinsics. Importing registers them."""

from letrec.infer.rules import (
    arrays,
    attributes,
    callables,
    containers,
    derivatives,
    dicts,
    exceptions,
    indexing,
    numbers,
    objects,
    operators,
    text,
    trees,
    type_tests,
    ufuncs,
)
from letrec.library import algorithms, cursors, sets
from letrec.library import arrays as numpy_library

__all__ = [
    "algorithms",
    "arrays",
    "attributes",
    "callables",
    "containers",
    "cursors",
    "derivatives",
    "dicts",
    "exceptions",
    "indexing",
    "numbers",
    "numpy_library",
    "objects",
    "operators",
    "sets",
    "text",
    "trees",
    "type_tests",
    "ufuncs",
]
