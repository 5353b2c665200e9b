"""What the rules of operators share: checks of dtypes and axes, and arithmetic on static shapes."""

import math
from collections.abc import Collection

from letrec.relay.types import Breach, Extent, Shape, Tensor, show_shape

Ints = tuple[int, ...]


def as_ints(value: Ints | int) -> Ints:
    return (value,) if isinstance(value, int) else value


def require(holds: object, problem: str) -> None:
    if not holds:
        raise Breach(problem)


def require_choice(name: str, value: str, choices: Collection[str]) -> None:
    listed = ", ".join(f'"{choice}"' for choice in choices)
    require(value in choices, f'`{name}` cannot be "{value}", only {listed}')


def require_kind(kinds: str, *operands: Tensor) -> str:
    """The one dtype of the operands, which must be of one of these kinds: "b", "i" or "f"."""
    dtype = operands[0].dtype
    alike = all(operand.dtype == dtype for operand in operands)
    require(alike, "the dtypes differ, and Relay converts only with `cast`")
    names = {"b": "bools", "i": "integers", "f": "floats"}
    fits = dtype.removeprefix("u")[0] in kinds
    require(fits, f"it needs {' or '.join(names[kind] for kind in kinds)}, not {dtype}")
    return dtype


def one_axis(axis: int, rank: int) -> int:
    require(-rank <= axis < rank, f"axis {axis} is out of range")
    return axis % rank


def some_axes(axes: Ints | int, rank: int) -> Ints:
    found = tuple(one_axis(axis, rank) for axis in as_ints(axes))
    require(len(set(found)) == len(found), "an axis is repeated")
    return found


def same_extent(a: Extent, b: Extent, what: str) -> Extent:
    require(a == b or None in (a, b), f"{what} differ: {a} and {b}")
    return b if a is None else a


def product(extents: Shape) -> Extent:
    return None if None in extents else math.prod(extent or 0 for extent in extents)


def broadcast(*shapes: Shape) -> Shape:
    result: list[Extent] = []
    for back in range(max(map(len, shapes)), 0, -1):
        extents = {shape[-back] for shape in shapes if len(shape) >= back} - {1}
        known = extents - {None}
        if len(known) > 1:
            raise Breach(f"the shapes {' and '.join(map(show_shape, shapes))} do not broadcast")
        result.append(known.pop() if known else None if extents else 1)
    return tuple(result)


def common_shape(shapes: list[Shape]) -> Shape:
    common = shapes[0]
    for shape in shapes:
        require(len(shape) == len(common), "the ranks differ")
        common = tuple(
            same_extent(*pair, "the extents") for pair in zip(common, shape, strict=True)
        )
    return common


def with_extents(x: Tensor, axis: int, *extents: Extent) -> Tensor:
    """`x` with these extents in place of one axis."""
    return Tensor((*x.shape[:axis], *extents, *x.shape[axis + 1 :]), x.dtype)


def product_dtype(a: Tensor, b: Tensor, out_dtype: str | None) -> str:
    for operands in ([a], [b]) if out_dtype else ([a, b],):
        require_kind("if", *operands)
    require(out_dtype != "bool", "`out_dtype` cannot be bool")
    return out_dtype or a.dtype
