"""Layouts, which name each axis by a letter, and the operators that move data between axes."""

import math
import re

from letrec.library.relay.shapes import rearrange
from letrec.relay.operators.checks import Ints, require, require_choice, same_extent
from letrec.relay.operators.shapes import Recipe, reshaped
from letrec.relay.operators.table import Plan, operator
from letrec.relay.types import Shape, Tensor

_AXIS = re.compile(r"[A-Z]|[1-9][0-9]{0,8}[a-z]")


def transposition(layout: str, wanted: str) -> Ints:
    require(sorted(layout) == sorted(wanted), f"the layout {layout!r} is not supported")
    return tuple(map(layout.index, wanted))


def extents_as(x: Tensor, layout: str, wanted: str) -> Shape:
    order = transposition(layout, wanted)
    require(x.rank == len(wanted), f"it needs {len(wanted)} axes")
    return tuple(x.shape[axis] for axis in order)


def _rearranged(x: Tensor, before: list[str], after: list[str], blocks: dict[str, int]) -> Plan:
    """Each axis is a string of letters, the slowest first. `blocks` has the extents of some."""
    require(x.rank == len(before), f"it needs {len(before)} axes")
    apart: list[Recipe] = []
    for axis, letters in enumerate(before):
        size = math.prod(blocks.get(letter, 1) for letter in letters)
        if all(letter in blocks for letter in letters):
            same_extent(x.shape[axis], size, f"axis {axis} and its layout")
        extent = x.shape[axis] or 0
        require(extent % size == 0, f"{extent} does not divide into blocks of {size}")
        apart += [((), blocks[c], 1) if c in blocks else ((axis,), 1, size) for c in letters]
    source, target = "".join(before), "".join(after)
    together = tuple((tuple(map(target.index, letters)), 1, 1) for letters in after)
    split = reshaped(x, tuple(apart))
    moved = Tensor(extents_as(split, source, target), x.dtype)
    steps = (tuple(apart), transposition(source, target)), (together, tuple(range(len(after))))
    return reshaped(moved, together), rearrange, steps


def _blocks(layout: str) -> dict[str, int]:
    """The letters of a layout such as "NCHW8c", with the extents of the small ones, or else 1."""
    axes = _AXIS.findall(layout)
    found = {axis[-1]: int(axis[:-1] or 1) for axis in axes}
    valid = "".join(axes) == layout and len(found) == len(axes)
    require(valid and all(c.upper() in found for c in found), f"{layout!r} is not a layout")
    return found


@operator("layout_transform")
def _layout_transform(x: Tensor, *, src_layout: str, dst_layout: str) -> Plan:
    source, target = _blocks(src_layout), _blocks(dst_layout)
    whole = [letter for letter in source if letter.isupper()]
    require(set(whole) == set(filter(str.isupper, target)), "the layouts have different axes")

    def joined(layout: dict[str, int]) -> list[str]:
        return [c + c.lower() * (c.lower() in layout) for c in whole]

    def small(layout: dict[str, int]) -> dict[str, int]:
        return {letter: size for letter, size in layout.items() if letter.islower()}

    plain, _, unpacking = _rearranged(x, list(source), joined(source), small(source))
    result, _, packing = _rearranged(plain, joined(target), list(target), small(target))
    return result, rearrange, unpacking + packing


def _subpixels(layout: str, mode: str, size: int) -> tuple[list[str], list[str], dict[str, int]]:
    """The axes with a block's pixels in the channels, those with them in place, and the block."""
    transposition(layout, "NCHW")
    require_choice("mode", mode, ("DCR", "CDR"))
    require(size > 0, "`block_size` must be positive")
    deep = [("hwC" if mode == "DCR" else "Chw") if c == "C" else c for c in layout]
    return deep, [c + c.lower() * (c in "HW") for c in layout], {"h": size, "w": size}


@operator("nn.depth_to_space")
def _depth_to_space(
    x: Tensor, *, block_size: int = 1, layout: str = "NCHW", mode: str = "DCR"
) -> Plan:
    return _rearranged(x, *_subpixels(layout, mode, block_size))


@operator("nn.space_to_depth")
def _space_to_depth(
    x: Tensor, *, block_size: int = 1, layout: str = "NCHW", mode: str = "DCR"
) -> Plan:
    # TVM prints this operator with an empty mode, and takes no notice of it.
    require_choice("mode", mode, ("DCR", ""))
    deep, wide, blocks = _subpixels(layout, "DCR", block_size)
    return _rearranged(x, wide, deep, blocks)
