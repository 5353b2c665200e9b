"""A function of `args` as one of the vector of their floats, and its derivatives in that form."""

from typing import Any

from letrec.library.raveling import ravel_with_inverse


def flattened(f: Any, x: Any, args: Any) -> Any:
    """`f` of arguments like `args` that hold the floats `x`."""
    return ravel_with_inverse(f(*ravel_with_inverse(args)[1](x)))[0]


def along(jvp: Any, g: Any, direction: Any, x: Any, args: Any) -> Any:
    return jvp(lambda x: g(x, args), (x,), (direction,))[1]


def against(grad: Any, g: Any, weights: Any, x: Any, args: Any) -> Any:
    return grad(lambda x: g(x, args) @ weights)(x)
