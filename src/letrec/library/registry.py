"""What stands in for a Python callable in compiled code.

The key is the object itself (`np.sum`, `list.append`, the descriptor `np.ndarray.shape`), so it
does not matter how a program came by it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from inspect import Signature, signature
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Implementation:
    """A function in the compiled subset or, if `is_rule`, one that inference runs to write IR."""

    target: Any
    function: Callable[..., Any]
    is_rule: bool = False

    @cached_property
    def signature(self) -> Signature:
        return signature(self.function)


IMPLEMENTATIONS: dict[int, Implementation] = {}


def implements(*targets: Any, is_rule: bool = False) -> Callable[[F], F]:
    """Register the decorated function as the meaning of each target."""

    def register(function: F) -> F:
        for target in targets:
            IMPLEMENTATIONS[id(target)] = Implementation(target, function, is_rule)
        return function

    return register


def takes_unions(function: F) -> F:
    """Pass unions to this function whole. By default it is compiled once for each member."""
    vars(function)["takes_unions"] = True
    return function


def compile_time(function: F) -> F:
    """Run this function in the compiler. Its arguments must be known there."""
    vars(function)["compile_time"] = True
    return function
