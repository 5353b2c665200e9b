"""From typed IR with its counts placed to LLVM text. Importing a module registers its rules."""

from letrec.native.lowering import (
    arrays,
    depth,
    exceptions,
    foreign,
    kernels,
    matmul,
    objects,
    rows,
    scalars,
    text,
)

__all__ = [
    "arrays",
    "depth",
    "exceptions",
    "foreign",
    "kernels",
    "matmul",
    "objects",
    "rows",
    "scalars",
    "text",
]
