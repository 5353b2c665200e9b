"""From NumPy's stacks of matrices of any dtype to single matrices in double precision, and back."""

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from letrec.host.custom import custom_jvp
from letrec.library.intrinsics import (
    allocate,
    convert,
    expand,
    fill,
    is_complex,
    load,
    select,
    store,
    unrolled,
)
from letrec.library.numpy.complex_parts import conj
from letrec.library.numpy.creation import array, asarray
from letrec.library.numpy.dtypes import FLOAT, INT, finfo, promote_types
from letrec.library.numpy.shapes import over_stacks
from letrec.library.python.sequences import each
from letrec.library.registry import outlined

EPSILON = 2.0**-52


def matrices(a: Any) -> Any:
    a = asarray(a)
    if a.ndim < 2:
        raise LinAlgError("a matrix or a stack of matrices is needed here")
    return a


def square_matrices(a: Any) -> Any:
    a = matrices(a)
    if a.shape[-1] != a.shape[-2]:
        raise LinAlgError("Last 2 dimensions of the array must be square")
    return a


def precision(a: Any, *others: Any) -> Any:
    """The dtype of the results: single only if every operand is."""
    dtype = a.dtype if a.dtype.kind in ("f", "c") else FLOAT
    return promote_types(dtype, precision(*others)) if others else dtype


def real_precision(a: Any) -> Any:
    return finfo(precision(a)).dtype


def doubled(a: Any, *others: Any) -> Any:
    """`a` in the dtype in which NumPy would compute with it and the others."""
    return asarray(a, promote_types(precision(a, *others), FLOAT))


def for_each_matrix(function: Any, results: Any, a: Any, *others: Any) -> Any:
    """Gathers the tuples that `function` gives for each matrix of `a` and the others' parts there.

    `results` has a shape and a dtype for each item.
    """
    gathered: Any = ()
    if a.ndim == 2:
        values = function(a, *others)
        for at in unrolled(len(results)):
            cast = asarray if isinstance(values[at], np.ndarray) else convert
            gathered += (cast(values[at], results[at][1]),)
        return gathered
    for shape, dtype in results:
        gathered += (allocate((*a.shape[:-2], *shape), dtype),)

    def gather(*parts: Any) -> None:
        values = function(*parts[: 1 + len(others)])
        for at in unrolled(len(results)):
            fill(parts[1 + len(others) + at], values[at])

    over_stacks(2, gather, a, *others, *gathered)
    return gathered


def precomputed(rule: Any) -> Any:
    """The function that has this `jvp` rule, and whose value was found without derivatives.

    It gives a copy of its first argument, an array or a tuple of them.
    """

    def copied(found: Any, *others: Any) -> Any:
        return each(array, found) if isinstance(found, tuple) else array(found)

    function = custom_jvp(copied, tuple(range(rule.__code__.co_argcount - 2)))
    function.defjvp(rule)
    return function


def adjoint(a: Any) -> Any:
    return conj(a.mT)


@outlined
def _places(count: int) -> Any:
    places = allocate((count,), INT)
    for index in range(count):
        store(places, index, index)
    return places


def depths(a: Any) -> Any:
    """How far each element is below the diagonal. It compiles faster than `np.tril` and its kin."""
    return expand(_places(a.shape[-2]), 1) - _places(a.shape[-1])


def lower_part(a: Any) -> Any:
    return select(depths(a) >= 0, a, 0)


def upper_part(a: Any) -> Any:
    return select(depths(a) <= 0, a, 0)


@outlined
def diagonal_of(a: Any) -> Any:
    diagonal = allocate((len(a),), a.dtype)
    for index in range(len(a)):
        store(diagonal, index, load(a, index, index))
    return diagonal


@outlined
def identity_like(a: Any) -> Any:
    identity = allocate((a.shape[-1], a.shape[-1]), a.dtype)
    for index in range(len(identity)):
        store(identity, index, index, convert(1, a.dtype))
    return identity


def hermitian(a: Any, lower: bool = True) -> Any:
    """The matrix that one triangle of `a` stands for."""
    read = a if lower else adjoint(a)
    whole = select(depths(a) >= 0, read, adjoint(read))
    return select(depths(a) == 0, a.real, whole) if is_complex(a) else whole
