"""What `vmap` does to each array."""

from typing import Any

import numpy as np


def row(index: int, stack: Any) -> Any:
    return stack[index]


def room_for(count: int, item: Any, dtype: Any) -> Any:
    return np.empty((count, *np.shape(item)), dtype)


def store(index: int, stack: Any, item: Any) -> None:
    if np.ndim(item) != stack.ndim - 1 or np.shape(item) != stack.shape[1:]:
        raise ValueError(
            f"`vmap` cannot stack results of the shapes {stack.shape[1:]} and {np.shape(item)}"
        )
    if not np.can_cast(np.result_type(item), stack.dtype):
        raise TypeError(f"`vmap` cannot stack {np.result_type(item)} after {stack.dtype}")
    stack[index] = item


def only_item(stack: Any, name: str) -> Any:
    first = stack[:1]
    if len(stack) == 0 or not np.all((stack == first) | ((stack != stack) & (first != first))):
        raise ValueError(f"`out_axes` is None for `{name}`, so all items must give one value there")
    return stack[0]
