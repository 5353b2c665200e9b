"""Many constants go to LLVM as bytes, since each that code holds costs it an instruction."""

from collections.abc import Sequence

import numpy as np

from letrec.ir.nodes import Apply
from letrec.ir.types import Scalar
from letrec.native.assembly import F32, F64, I1, I8, I16, I32, I64, Code, Field
from letrec.native.layout import Words, scalar_type
from letrec.native.lowering.unit import Unit, lowers
from letrec.primitives.tables import LOOK_UP

_DTYPES = {F32: "f4", F64: "f8", I1: "u1", I8: "u1", I16: "u2", I32: "u4", I64: "u8"}


def image_of(items: Sequence[Words], places: Sequence[Field], size: int) -> bytes | None:
    """The bytes of a list's items, if all their words are constants."""
    image = np.zeros((len(items), size), np.uint8)
    for place, words in zip(places, zip(*items, strict=True), strict=True):
        numbers = [word.number for word in words]
        if place.type not in _DTYPES or None in numbers:
            return None
        if place.type not in (F32, F64):
            numbers = [int(number or 0) % (1 << int(place.type[1:])) for number in numbers]
        column = np.array(numbers, _DTYPES[place.type])[:, None].view(np.uint8)
        image[:, place.offset : place.offset + column.shape[1]] = column
    return image.tobytes()


@lowers(LOOK_UP)
def look_up(f: Code, unit: Unit, node: Apply, index: Words) -> Words:
    assert isinstance(node.type, Scalar)
    content, size = node.attr.content, node.type.dtype.itemsize
    inside = index[0].intrinsic("umin", len(content) // size - 1)
    return [(f.module.data(f, content) + inside * size)[Field(0, scalar_type(node.type.dtype))]]
