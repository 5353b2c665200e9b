"""Rules that write the typed IR for calls of builtins and intrinsics. Importing registers them."""

from letrec.infer.rules import (
    arrays,
    attributes,
    callables,
    containers,
    contexts,
    copies,
    decorators,
    derivatives,
    dicts,
    exceptions,
    hashing,
    host,
    indexing,
    numbers,
    objects,
    operators,
    text,
    trees,
    type_tests,
    ufuncs,
)
from letrec.library import arrays as numpy_library
from letrec.library import cursors, heaps, itertools, linalg, sets, twister
from letrec.library.registry import DEFERRED

DEFERRED["numpy.random"] = f"{__name__}.random_states"
DEFERRED["statistics"] = "letrec.library.statistics"

__all__ = [
    "arrays",
    "attributes",
    "callables",
    "containers",
    "contexts",
    "copies",
    "cursors",
    "decorators",
    "derivatives",
    "dicts",
    "exceptions",
    "hashing",
    "heaps",
    "host",
    "indexing",
    "itertools",
    "linalg",
    "numbers",
    "numpy_library",
    "objects",
    "operators",
    "sets",
    "text",
    "trees",
    "twister",
    "type_tests",
    "ufuncs",
]
