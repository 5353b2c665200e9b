"""Rules that write the typed IR for calls of builtins and intrinsics. Importing registers them.

These are the ones that nearly every program needs. `infer.implementations` finds the others.
"""

from letrec.semantics import (  # noqa: F401
    arrays,
    attributes,
    callables,
    containers,
    derivatives,
    exceptions,
    host,
    indexing,
    numbers,
    objects,
    operators,
    type_tests,
    ufuncs,
)
