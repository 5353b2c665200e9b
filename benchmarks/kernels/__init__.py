"""Scientific kernels as people write them, each with its rewrites for the rivals."""

from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import jax.numpy as jnp
import numpy as np

Function = Callable[..., Any]


@dataclass(frozen=True)
class Kernel:
    """All forms give the same float or array of floats, and leave their arguments as they are."""

    written: Function
    """What letrec compiles: one of the next two."""
    numpy: Function | None
    """On whole arrays, where the problem allows that."""
    numba: Function
    """In plain loops, for `njit`."""
    jax: Function
    inputs: Callable[[np.random.Generator, int], tuple[Any, ...]]
    """For a size. The gradient is by the first. An `int` is a constant for JAX."""
    sizes: tuple[int, int]
    """For data that fit in the second cache, and for data far beyond it."""


def on_jax(function: Function) -> Function:
    """The same source, with `np` standing for `jax.numpy`."""
    return FunctionType(function.__code__, function.__globals__ | {"np": jnp})
