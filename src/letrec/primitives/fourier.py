"""Discrete Fourier transforms, by the loops under `np.fft`."""

from typing import Any, NamedTuple

import numpy as np

from letrec.host.routines import FourierLoop
from letrec.ir.nodes import Apply, Node
from letrec.ir.primitive import Effect, Primitive, Role, Roles, require
from letrec.ir.types import Array, Type
from letrec.primitives.array import require_ints


class Transform(NamedTuple):
    kind: str
    """One of "fft", "ifft", "rfft" and "irfft"."""
    axis: int

    def loop(self, dtype: np.dtype[Any], is_odd: bool) -> FourierLoop:
        suffix = ("_n_odd" if is_odd else "_n_even") if self.kind == "rfft" else ""
        real = np.finfo(dtype).dtype.char
        result = real if self.kind == "irfft" else real.upper()
        return FourierLoop(self.kind + suffix, f"{dtype.char}{real}->{result}")


def _typing(node: Apply) -> Type:
    array, (kind, axis) = node.args[0].type, node.attr
    fits = isinstance(array, Array) and array.is_float and 0 <= axis < array.rank
    require(fits, node, "floats that have this axis")
    assert isinstance(array, Array)
    require(array.is_complex == (kind != "rfft"), node, "real numbers exactly if it is an rfft")
    require_ints(node, node.args[1:3], 2)
    return Array(np.dtype(Transform(kind, axis).loop(array.dtype, False).results), array.rank)


def _run(node: Apply, array: Any, extent: Any, length: Any, factor: Any) -> Any:
    transform = Transform(*node.attr)
    loop, axis = transform.loop(array.dtype, length % 2), transform.axis
    result = np.empty((*array.shape[:axis], extent, *array.shape[axis + 1 :]), loop.results)
    return loop.ufunc(array, factor, axes=[(axis,), (), (axis,)], out=result)


def _extent(node: Apply, value: Node, axis: int) -> Any:
    return node.args[1] if axis == node.attr[1] else (node.args[0], axis)


FOURIER = Primitive(
    "fourier",
    _typing,
    _run,
    Effect.READ | Effect.ALLOCATE,
    roles=Roles(Role.READ, Role.EXTENT, Role.EXTENT, Role.VALUE),
    extent=_extent,
)
"""`fourier[kind, axis](array, extent, length, factor)`: a transform of `length`, times `factor`.

The array is cut or padded to fit. The result has `extent` on the axis, which is the length, or
`length // 2 + 1` for an rfft. The factor has the precision of the array.
"""
