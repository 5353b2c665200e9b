"""Calls of the ufuncs of `scipy.special`, all through the loops that SciPy has compiled."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.special import _ufuncs

from letrec.host.routines import SpecialLoop
from letrec.infer.interface import Context, rule
from letrec.ir.builder import constant
from letrec.ir.nodes import Node
from letrec.ir.types import NONE, Scalar
from letrec.library.scipy.special import bessel, elementary, elliptic, gamma, integrals, series  # noqa: F401  (they register the slopes)
from letrec.library.scipy.special.formulas import FORMULAS
from letrec.library.scipy.special.terms import SpecialCall
from letrec.primitives import scalar as s
from letrec.semantics.elements import computable, elementwise, with_operands
from letrec.semantics.parts import joined, part_type, parts
from letrec.semantics.ufuncs import loop_dtypes, with_options

_DOUBLE = Scalar(np.float64)


def _in_double_precision(ufunc: np.ufunc, dtypes: Sequence[np.dtype[np.generic]]) -> SpecialLoop:
    kinds = [dtype.kind for dtype in dtypes]
    loops = [SpecialLoop(ufunc.__name__, types) for types in ufunc.types]
    loops = [loop for loop in loops if not set(loop.types) & set("fFg")]
    # Where a count may be given as a float, SciPy truncates it and warns through Python.
    is_counted = not ufunc.__name__.startswith("eval_")

    def fits(loop: SpecialLoop) -> bool:
        taken = (np.dtype(letter).kind for letter in loop.operands)
        pairs = zip(taken, kinds, strict=True)
        return all(a == b or (is_counted and (a, b) == ("i", "f")) for a, b in pairs)

    return next(filter(fits, loops))


def _result(
    e: Context, loop: SpecialLoop, at: int, dtype: np.dtype[np.generic], *given: Node
) -> Node:
    operands = [e.cast(part, _DOUBLE) for value in given for part in parts(e, value)]
    letters = zip(loop.operands.replace("D", "dd"), operands, strict=True)
    counts = [operand for letter, operand in letters if letter != "d"]
    start, found = len(loop.results[:at].replace("D", "dd")), []
    for index in range(start, start + 1 + (dtype.kind == "c")):
        whole = [e.emit(s.TRUNC, x) if x in counts else x for x in operands]
        value = e.emit(s.SPECIAL, *whole, attr=SpecialCall(loop, index))
        for count in counts:
            is_number = e.emit(s.EQUAL, count, count)
            value = e.emit(s.SELECT, is_number, value, constant(np.nan, _DOUBLE))
        found.append(e.cast(value, part_type(dtype)))
    return joined(e, found)


def _call(
    ufunc: np.ufunc,
    e: Context,
    *args: Node,
    out: Node | None = None,
    where: Node | None = None,
    dtype: Node | None = None,
) -> Node:
    has_out = any(x and x.type is not NONE for x in (out, *args[ufunc.nin :]))
    if ufunc.nout > 1 and (has_out or where or dtype):
        e.unsupported(f"`{ufunc.__name__}` with `out`, `where` or `dtype` is not supported")

    def apply(dtype: Any, *values: Node) -> Node:
        dtypes = loop_dtypes(e, ufunc, values, dtype)
        taken, given = dtypes[: ufunc.nin], dtypes[ufunc.nin :]
        elements = [computable(e, type_) for type_ in taken]
        if ufunc in FORMULAS and given[0].kind == "f":
            return elementwise(e, values, elements, partial(e.call, FORMULAS[ufunc]))
        loop = _in_double_precision(ufunc, taken)
        results = [
            elementwise(e, values, elements, partial(_result, e, loop, at, type_), type_)
            for at, type_ in enumerate(given)
        ]
        return e.pack(results) if ufunc.nout > 1 else results[0]

    def compute(operands: Sequence[Node], dtype: Any) -> Node:
        return with_operands(e, operands, partial(apply, dtype))

    return with_options(e, ufunc, args, compute, out, where, dtype)


for _ufunc in vars(_ufuncs).values():
    if isinstance(_ufunc, np.ufunc):
        rule(_ufunc)(partial(_call, _ufunc))
