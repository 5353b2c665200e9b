"""Long tuples of known numbers, which are read from memory where others are written out."""

from collections.abc import Sequence

import numpy as np

from letrec.host.unbound import MISSING
from letrec.infer.interface import Context
from letrec.ir.nodes import Node
from letrec.ir.types import FLOAT, INT, Scalar, Tuple, Type
from letrec.primitives.tables import LOOK_UP, NumberTable

_LONGEST_TUPLE, _FEWEST_ROWS = 128, 32
"""Numbers and items. Code is written for each item of a tuple with no more."""


def _holds_only_numbers(type_: Type) -> bool:
    if isinstance(type_, Tuple):
        return type_.kind is tuple and all(map(_holds_only_numbers, type_.items))
    return type_ in (INT, FLOAT)


def is_table(e: Context, value: Node) -> bool:
    """Whether it is a long tuple of known numbers of one type, or of like tuples of them."""
    type_ = value.type
    if not (isinstance(type_, Tuple) and type_.breadth > _LONGEST_TUPLE):
        return False
    is_plain = len(set(type_.items)) == 1 and _holds_only_numbers(type_.items[0])
    return is_plain and len(type_.items) > _FEWEST_ROWS and e.known(value) is not MISSING


def look_up(e: Context, items: Sequence[Node], index: Node) -> Node:
    """The item of a table at an index that lies within it."""
    if isinstance(type_ := items[0].type, Scalar):
        content = np.array(list(map(e.known, items)), type_.dtype).tobytes()
        return e.emit(LOOK_UP, index, attr=NumberTable(content), type=type_)
    columns = zip(*map(e.unpack, items), strict=True)
    return e.pack([look_up(e, column, index) for column in columns])
