"""Turning lists into arrays on the way into a NumPy function.

A list that may be empty becomes one of two types of array, since `np.array([])` is a vector of
floats whatever the list could have held. Converting it before the call compiles the function once
for each, so that inside it `a.ndim` and `a.dtype` are constants that belong together.
"""

from collections.abc import Callable
from inspect import Parameter, signature
from typing import Annotated, Any

import numpy as np

from letrec.ir.nodes import Node
from letrec.ir.types import List, Tuple
from letrec.library import registry
from letrec.library.registry import F

ArrayLike = Annotated[Any, "a list, tuple or range arrives as an array"]


def _converted(caller: Any, value: Node) -> Any:
    type_ = value.type
    unknown_length = isinstance(type_, List) or (isinstance(type_, Tuple) and type_.kind is range)
    if unknown_length or caller.fixed_items(value) is not None:
        return caller.call(np.array, value)
    return value


def _converting(function: Callable[..., Any]) -> Callable[..., Any]:
    """A rule that converts the `ArrayLike` arguments and then calls `function`."""
    own = signature(function)

    def rule(caller: Any, /, *args: Node, **keywords: Node) -> Any:
        bound = own.bind(*args, **keywords)
        for name, value in bound.arguments.items():
            if own.parameters[name].annotation is ArrayLike:
                bound.arguments[name] = (
                    tuple(_converted(caller, item) for item in value)
                    if isinstance(value, tuple)
                    else _converted(caller, value)
                )
        return caller.call(function, *bound.args, **bound.kwargs)

    first = Parameter("caller", Parameter.POSITIONAL_ONLY)
    vars(rule)["__signature__"] = own.replace(parameters=[first, *own.parameters.values()])
    return rule


def implements(*targets: Any) -> Callable[[F], F]:
    """Like the registry's `implements`, for a function that may have `ArrayLike` parameters."""

    def register(function: F) -> F:
        if any(annotation is ArrayLike for annotation in function.__annotations__.values()):
            registry.implements(*targets, is_rule=True)(_converting(function))
        else:
            registry.implements(*targets)(function)
        return function

    return register
