"""Vectors: making them, testing them, and moving them to and from arrays.

Scalar operations take vectors as they are. A vector of bools is a *mask*.
"""

from typing import Any, NamedTuple

import numpy as np

from letrec.ir.nodes import Apply
from letrec.ir.primitive import ACCUMULATED, Effect, Primitive, Role, Roles, require
from letrec.ir.types import BOOL, NONE, Array, Scalar, Type, Vector


class LaneSteps(NamedTuple):
    """For each axis, how far a scalar index moves from one lane to the next."""

    axes: tuple[int, ...]
    is_dense: bool = False
    """A promise that the array's last axis has no gaps."""

    @property
    def direction(self) -> int:
        """1 or -1 if the lanes go along the last axis, and else 0."""
        *others, last = self.axes
        return last if abs(last) == 1 and not any(others) else 0

    @property
    def anywhere(self) -> "LaneSteps":
        """For a shadow or a tangent, which need not lie in memory as its array does."""
        return LaneSteps(self.axes)

    def __repr__(self) -> str:
        return ", ".join(map(str, self.axes)) + ", dense" * self.is_dense


def is_small_step(step: int, dtype: np.dtype[Any]) -> bool:
    """Whether elements so far apart are best loaded as whole vectors, and then shuffled."""
    return 1 < step <= 4 and dtype.itemsize >= 4


_NUMBERS = Roles(Role.VALUE, ...)


def _made(node: Apply) -> Type:
    scalars = all(type(arg.type) is Scalar for arg in node.args)
    require(scalars and isinstance(node.type, Vector), node, "scalars, and the type of a vector")
    return node.type


def _any(node: Apply) -> Type:
    mask = node.args[0].type
    require(isinstance(mask, Vector) and mask.dtype.kind == "b", node, "a mask")
    return BOOL


def _sum(node: Apply) -> Type:
    vector = node.args[0].type
    require(isinstance(vector, Vector) and vector.is_float, node, "a vector of floats")
    assert isinstance(vector, Vector)
    return Scalar(vector.dtype)


def _run_sum(node: Apply, vector: Any) -> Any:
    return np.broadcast_to(vector, node.args[0].type.lanes).sum()  # type: ignore[attr-defined]


def _access(node: Apply) -> Type:
    array, mask = (arg.type for arg in node.args[:2])
    require(isinstance(array, Array) and isinstance(mask, Vector), node, "an array and a mask")
    assert isinstance(array, Array) and isinstance(mask, Vector)
    is_load = node.op is LOAD_LANES
    require(len(node.attr.axes) == array.rank == len(node.args) - 3 + is_load, node, "every index")
    return Vector(array.dtype, mask.lanes) if is_load else NONE


def _places(node: Apply, mask: Any, indices: Any) -> tuple[Any, tuple[Any, ...]]:
    """The lanes in the mask, and their indices."""
    lanes = np.arange(node.args[1].type.lanes)  # type: ignore[attr-defined]
    chosen = np.flatnonzero(np.broadcast_to(mask, lanes.shape))
    pairs = zip(indices, node.attr.axes, strict=True)
    return chosen, tuple((index + step * lanes)[chosen] for index, step in pairs)


def _run_load(node: Apply, array: Any, mask: Any, *indices: Any) -> Any:
    assert isinstance(node.type, Vector)
    (chosen, places), found = _places(node, mask, indices), np.zeros(node.type.lanes, array.dtype)
    found[chosen] = array[places]
    return found


def _run_store(node: Apply, array: Any, mask: Any, *operands: Any) -> None:
    (chosen, places), value = _places(node, mask, operands[:-1]), operands[-1]
    values = value[chosen] if value.ndim else np.full(len(chosen), value)
    for place, each in zip(zip(*places, strict=True), values, strict=True):
        array[place] = array[place] + each if node.op is ADD_LANES else each


SPLAT = Primitive("lanes.splat", _made, lambda node, x: np.full(node.type.lanes, x), roles=_NUMBERS)
"""One number in every lane."""
RAMP = Primitive(
    "lanes.ramp",
    _made,
    lambda node, start: start + node.attr * np.arange(node.type.lanes),
    roles=_NUMBERS,
)
"""`lanes.ramp[step](start)`: 64-bit integers that rise by the step from lane to lane."""
ANY_LANE = Primitive("lanes.any", _any, lambda node, mask: np.any(mask), roles=_NUMBERS)
SUM_LANES = Primitive("lanes.sum", _sum, _run_sum, roles=_NUMBERS)
"""In any order: it is what the reverse sweep makes of a splat."""
LOAD_LANES = Primitive(
    "lanes.load",
    _access,
    _run_load,
    Effect.READ,
    roles=Roles(Role.READ, Role.VALUE, Role.INDEX, ...),
)
"""`lanes.load[LaneSteps](array, mask, *indices)`. Lanes outside the mask give zero unread.

An index is a vector, whose step is zero, or else the scalar index of the first lane.
"""
STORE_LANES = Primitive(
    "lanes.store",
    _access,
    _run_store,
    Effect.WRITE,
    roles=Roles(Role.WRITTEN, Role.VALUE, Role.INDEX, ..., Role.VALUE),
)
"""`lanes.store[LaneSteps](array, mask, *indices, value)`. No two lanes have one place."""
ADD_LANES = Primitive(
    "lanes.add",
    _access,
    _run_store,
    Effect.READ | Effect.WRITE,
    roles=Roles(ACCUMULATED, Role.VALUE, Role.INDEX, ..., Role.VALUE),
)
"""Like `lanes.store`, but adds the value, and so lanes may share a place."""

ON_LANES = SPLAT, RAMP, ANY_LANE, SUM_LANES, LOAD_LANES, STORE_LANES, ADD_LANES
