"""Reading and writing an array through a mask. The first simplification replaces these nodes.

The mask has the shape of the arrays that it selects from, unless it is empty.
"""

from letrec.ir.nodes import Apply
from letrec.ir.primitive import Effect, Primitive, Role, Roles, require, required
from letrec.ir.types import INT, NONE, Array, Type
from letrec.primitives.array import require_ints


def _mask(node: Apply, index: int) -> Array:
    mask = required(node.args[index].type, Array, node, "a mask")
    require(mask.dtype.kind == "b", node, "a mask")
    return mask


def _count(node: Apply) -> Type:
    _mask(node, 0)
    return INT


def _selection(node: Apply) -> Type:
    require_ints(node, node.args[:1], 1)
    array = required(node.args[-1].type, Array, node, "one rank")
    require(array.rank == _mask(node, 1).rank, node, "one rank")
    return Array(array.dtype, 1) if node.op is COMPRESS else NONE


class _DepositRoles(Roles):
    def of(self, node: Apply) -> tuple[Role, ...]:
        half = len(node.args) // 2 - 1
        return Role.EXTENT, *[Role.READ] * (1 + half), *[Role.WRITTEN] * half


COUNT = Primitive("mask.count", _count, effect=Effect.READ, roles=Roles(Role.READ))
"""`mask.count(mask)`: how many elements are set. The other two take this node, and no other."""
COMPRESS = Primitive(
    "mask.compress",
    _selection,
    effect=Effect.READ | Effect.ALLOCATE,
    roles=Roles(Role.EXTENT, Role.READ, ...),
    extent=lambda node, value, axis: node.args[0],
)
"""`mask.compress(count, mask, array)`: `array[mask]`, for a real array."""
DEPOSIT = Primitive(
    "mask.deposit",
    _selection,
    effect=Effect.READ | Effect.WRITE,
    roles=_DepositRoles(Role.EXTENT, Role.READ, Role.WRITTEN),
)
"""`mask.deposit(count, mask, *values, *targets)`: `target[mask] = values` for each pair.

The values are scalars, or vectors of that count or of one. All is read before anything is written.
"""
