"""What the distributions share: parameters, shapes, and the loop over a routine of NumPy's.

A shape of `None` stands for one draw, which is a Python number.
"""

from functools import cache
from typing import Any

import numpy as np

from letrec.host.routines import Foreign
from letrec.library.intrinsics import broadcast_shape, convert, load, primitive, store
from letrec.library.numpy.assignment import fitted
from letrec.library.numpy.creation import as_operand, as_shape, asarray, zeros
from letrec.library.numpy.dtypes import FLOAT, INT, require_castable
from letrec.library.numpy.shapes import as_vector, broadcast_to
from letrec.library.python.sequences import each
from letrec.library.registry import compile_time
from letrec.primitives.array import RESHAPE
from letrec.primitives.derivative import NO_DERIVATIVE
from letrec.primitives.foreign import FOREIGN


@cache
def _interned(name: str, result: Any) -> Foreign:
    return Foreign("numpy.random._generator", f"random_{name}", result)


@compile_time
def _routine(name: str, result: Any) -> Foreign:
    return _interned(name, result)


def call(name: str, result: Any, rng: Any, *args: Any) -> Any:
    """A call of `random_{name}` in NumPy's `distributions.h`, whose result has this dtype."""
    return primitive(FOREIGN, _routine(name, result), rng, *args)


def is_many(value: Any) -> bool:
    return isinstance(value, np.ndarray)


def parameter(value: Any) -> Any:
    """A NumPy scalar, or an array that has axes."""
    value = as_operand(value)
    if is_many(value):
        return value[()] if value.ndim == 0 else value
    return convert(value, np.result_type(value))


def floats(value: Any) -> Any:
    value = parameter(value)
    return asarray(value, FLOAT) if is_many(value) else convert(value, FLOAT)


def counts(value: Any) -> Any:
    """Python's floats are cut off, as in NumPy, and an array of floats is an error."""
    if is_many(value):
        require_castable(value.dtype, INT)
    value = parameter(value)
    return asarray(value, INT) if is_many(value) else np.int64(int(value))


def anywhere(test: Any) -> Any:
    return np.any(test) if is_many(test) else test


def non_negative(name: str, value: Any) -> Any:
    value = floats(value)
    if anywhere(np.signbit(value) & (value == value)):
        raise ValueError(f"{name} < 0")
    return value


def positive(name: str, value: Any) -> Any:
    value = floats(value)
    if anywhere(value <= 0):
        raise ValueError(f"{name} <= 0")
    return value


def require(holds: Any, complaint: str) -> None:
    """A test that NaN fails."""
    if anywhere(~holds):
        raise ValueError(complaint)


def shape_for(size: Any, *parameters: Any) -> Any:
    """The shape of the draws: `size`, to which the parameters must broadcast, or else theirs."""
    if size is None:
        shape = broadcast_shape(*parameters)
        return shape if len(shape) > 0 else None
    shape = as_shape(size)
    for value in parameters:
        if is_many(value):
            if value.ndim > len(shape):
                raise ValueError(f"a parameter of shape {value.shape} does not fit size {shape}")
            fitted(value, shape)
    return shape


def flat(a: Any) -> Any:
    """A view of a new array as a vector."""
    return primitive(RESHAPE, None, a, a.size)


def spread(value: Any, shape: Any) -> Any:
    """A parameter in the form that `at` reads."""
    return as_vector(broadcast_to(value, shape)) if is_many(value) else value


def at(value: Any, index: int) -> Any:
    return load(value, index) if is_many(value) else value


@compile_time
def _describe(name: str) -> str:
    return f"Generator.{name.removesuffix('_f')}"


def inactive(value: Any, name: str) -> Any:
    """A scalar that differentiation refuses, in the name of this method, if it is active."""
    return primitive(NO_DERIVATIVE, _describe(name), value) if value.dtype.kind == "f" else value


def draw(name: str, dtype: Any, rng: Any, shape: Any, *parameters: Any, rest: Any = ()) -> Any:
    """Draws one by one, each from `random_{name}(rng, *parameters, *rest)`."""
    if shape is None:
        return call(name, dtype, rng, *each(inactive, parameters, name), *rest)
    result, columns = zeros(shape, dtype), each(spread, parameters, shape)
    vector = flat(result)
    for index in range(len(vector)):
        store(vector, index, draw(name, dtype, rng, None, *each(at, columns, index), rest=rest))
    return result


@compile_time
def named(name: str, suffix: str, dtype: Any) -> str:
    """A routine's name in one of NumPy's two precisions."""
    if dtype not in (np.float32, np.float64):
        raise TypeError(f"Unsupported dtype {dtype!r} for {name}")
    return name + suffix + "_f" * (dtype == np.float32)


def standard(name: str, rng: Any, shape: Any, dtype: Any = FLOAT) -> Any:
    """Draws from a distribution without parameters, which has a routine for whole arrays."""
    if shape is None:
        return call(named(name, "", dtype), dtype, rng)
    result = zeros(shape, dtype)
    call(named(name, "_fill", dtype), None, rng, result.size, result)
    return result


def finished(value: Any, shape: Any) -> Any:
    if shape is None:
        return float(value) if value.dtype.kind == "f" else int(value)
    return asarray(value)


def sampled(name: str, dtype: Any, rng: Any, size: Any, *parameters: Any, rest: Any = ()) -> Any:
    """All of a method whose draws are those of the routine."""
    shape = shape_for(size, *parameters)
    return finished(draw(name, dtype, rng, shape, *parameters, rest=rest), shape)
