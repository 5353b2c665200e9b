"""The parts of `copy.deepcopy` and of snapshots that need no types."""

from typing import Any

from letrec.frontend.ops import Intrinsic
from letrec.library.intrinsics import object_of, pick, primitive, unrolled
from letrec.primitives.heap import ADDRESS

copy_with = Intrinsic("deepcopy")
snapshot_with = Intrinsic("snapshot")
"""Both take `(memo, value)`."""


class Memo:
    """What has been copied so far. Inference gives it its fields."""


def copied_array(copies: Any, array: Any) -> Any:
    key = (object_of(array), primitive(ADDRESS, None, array), *array.shape)
    for axis in unrolled(array.ndim):
        key += (primitive(ADDRESS, None, pick(array, axis, 1)) if array.shape[axis] > 1 else 0,)
    if key not in copies:
        copies[key] = array.copy("K")
    return copies[key]
