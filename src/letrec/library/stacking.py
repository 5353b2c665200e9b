"""What `vmap` does to each array."""

from typing import Any

import numpy as np

from letrec.library import intrinsics


def row(index: int, stack: Any) -> Any:
    if np.ndim(stack) > 1:
        return intrinsics.pick(stack, 0, index)
    # A field that is mapped holds a number only in other objects of its class.
    return intrinsics.load(stack, index) if np.ndim(stack) else stack


def store(index: int, stack: Any, item: Any) -> None:
    if np.ndim(item) != stack.ndim - 1 or np.shape(item) != stack.shape[1:]:
        raise ValueError(
            f"`vmap` cannot stack results of the shapes {stack.shape[1:]} and {np.shape(item)}"
        )
    if not np.can_cast(np.result_type(item), stack.dtype):
        raise TypeError(f"`vmap` cannot stack {np.result_type(item)} after {stack.dtype}")
    if np.ndim(stack) > 1:
        intrinsics.fill(intrinsics.pick(stack, 0, index), item)
    else:
        number = item[()] if isinstance(item, np.ndarray) else item
        intrinsics.store(stack, index, intrinsics.stored_as(number, stack.dtype))


def only_item(stack: Any, name: str) -> Any:
    first = stack[:1]
    if len(stack) == 0 or not np.all((stack == first) | ((stack != stack) & (first != first))):
        raise ValueError(f"`out_axes` is None for `{name}`, so all items must give one value there")
    return stack[0]
