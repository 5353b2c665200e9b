"""Numbers that the source spells out, as data."""

from dataclasses import field
from typing import Any

import numpy as np

from letrec.dataclass import dataclass
from letrec.ir.nodes import Apply
from letrec.ir.primitive import Primitive, require
from letrec.ir.types import INT, Scalar, Type, same_representation


@dataclass(frozen=True)
class NumberTable:
    content: bytes = field(repr=False)


def _typing(node: Apply) -> Type:
    has_index = same_representation(node.args[0].type, INT)
    require(has_index and isinstance(node.type, Scalar), node, "an index, and to give a scalar")
    return node.type


def _run(node: Apply, index: Any) -> Any:
    assert isinstance(node.type, Scalar)
    numbers = np.frombuffer(node.attr.content, node.type.dtype)
    return numbers[index if 0 <= index < len(numbers) else -1]


LOOK_UP = Primitive("table.look_up", _typing, _run)
"""`table.look_up[table](index)`. An index outside the table gives its last number."""
