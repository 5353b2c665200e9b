"""Arrays whose memory is a file. To compiled code they are plain arrays."""

from typing import Any

import numpy as np

ATTRIBUTES = "flush", "filename", "mode", "offset"
"""Those that a `np.memmap` has beyond an array's."""


def _memmap_under(array: Any) -> Any:
    while isinstance(array, np.ndarray) and not isinstance(array, np.memmap):
        array = array.base
    return array if isinstance(array, np.memmap) else None


def is_mapped(array: Any) -> bool:
    return _memmap_under(array) is not None


def flush(array: Any) -> None:
    _memmap_under(array).flush()
