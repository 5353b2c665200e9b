"""Preparing arguments on the way into a NumPy function: lists become arrays, and axes constants.

A list that may be empty becomes one of two types of array, since `np.array([])` is a vector of
floats whatever the list could have held. Converting it before the call compiles the function once
for each, so that inside it `a.ndim` and `a.dtype` are constants that belong together.
"""

from collections.abc import Callable
from functools import partial
from inspect import BoundArguments, Parameter, signature
from typing import Annotated, Any

import numpy as np
from numpy.exceptions import AxisError

from letrec.ir.nodes import Constant, Node
from letrec.ir.types import List, Scalar, Tuple
from letrec.library import registry
from letrec.library.intrinsics import as_index
from letrec.library.registry import F

ArrayLike = Annotated[Any, "a list, tuple or range arrives as an array"]
Axis = Annotated[Any, "an axis of the first array, or of the first in a sequence of arrays"]
NewAxis = Annotated[Any, "like `Axis`, but of a result that has one more"]


def _converted(caller: Any, value: Node) -> Any:
    type_ = value.type
    unknown_length = isinstance(type_, List) or (isinstance(type_, Tuple) and type_.kind is range)
    if unknown_length or caller.fixed_items(value) is not None:
        return caller.call(np.array, value)
    return value


def _rank(arrays: Any) -> int:
    return np.ndim(arrays[0] if isinstance(arrays, (list, tuple)) else arrays)


def _is_axis(given: Any, axis: int, rank: int) -> bool:
    return bool((as_index(given) == axis) | (as_index(given) == axis - rank))


def _no_such_axis(given: Any, rank: int) -> None:
    raise AxisError(f"axis {given} is out of bounds for array of dimension {rank}")


def _call_for_each_axis(caller: Any, callee: tuple[Any, ...], bound: BoundArguments) -> Any:
    """An `axis` that only the run knows, as in a loop over axes, picks among one call for each."""
    given, parameters = bound.arguments.get("axis"), bound.signature.parameters
    varies = given and isinstance(given.type, Scalar) and not isinstance(given, Constant)
    if not varies or parameters["axis"].annotation not in (Axis, NewAxis):
        return caller.call(*callee, *bound.args, **bound.kwargs)
    caller.want(given)
    first = min(bound.arguments, key=lambda name: parameters[name].annotation is not ArrayLike)
    rank = caller.literal(caller.call(_rank, bound.arguments[first]), "the number of axes")
    rank += parameters["axis"].annotation is NewAxis

    def call(axis: int) -> Any:
        bound.arguments["axis"] = axis
        return caller.call(*callee, *bound.args, **bound.kwargs)

    cases = [(caller.call(_is_axis, given, at, rank), partial(call, at)) for at in range(rank)]
    return caller.first_case(cases, lambda: caller.call(_no_such_axis, given, rank))


def _converting(function: Callable[..., Any], presets: dict[str, Any]) -> Callable[..., Any]:
    """A rule that converts the `ArrayLike` arguments and then calls `function`."""
    own = signature(bare := registry.preset(function, presets))
    callee = function, *getattr(bare, "args", ())

    def rule(caller: Any, /, *args: Node, **keywords: Node) -> Any:
        bound = own.bind(*args, **keywords)
        for name, value in bound.arguments.items():
            if own.parameters[name].annotation is ArrayLike:
                bound.arguments[name] = (
                    tuple(_converted(caller, item) for item in value)
                    if isinstance(value, tuple)
                    else _converted(caller, value)
                )
        return _call_for_each_axis(caller, callee, bound)

    first = Parameter("caller", Parameter.POSITIONAL_ONLY)
    vars(rule)["__signature__"] = own.replace(parameters=[first, *own.parameters.values()])
    return rule


def implements(*targets: Any, **presets: Any) -> Callable[[F], F]:
    """Like the registry's `implements`, for a function that may have parameters of those kinds."""

    def register(function: F) -> F:
        if any(
            annotation in (ArrayLike, Axis, NewAxis)
            for annotation in function.__annotations__.values()
        ):
            registry.implements(*targets, is_rule=True)(_converting(function, presets))
        else:
            registry.implements(*targets, **presets)(function)
        return function

    return register
