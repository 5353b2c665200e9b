"""What the library is written on. None of these checks its arguments at run time."""

from typing import Any

from letrec.frontend.ops import Intrinsic
from letrec.library.registry import compile_time
from letrec.primitives.array import EXPAND, INDEX, SLICE
from letrec.primitives.scalar import GUARDED_MULTIPLY, STOP_GRADIENT, WITH_SLOPE

primitive = Intrinsic("primitive")
"""`(op, attr, *operands)`: a node of typed IR."""
abort = Intrinsic("abort")
"""`(cls, message)`: ends the call at a limit of letrec's, past every handler."""
anew = Intrinsic("anew")
"""`(value)`: an array as a new object, in a program that can tell. Anything else as it is."""
object_of = Intrinsic("object_of")
"""`(array)`: a number that differs between objects which are one view of one memory."""
may_stop = Intrinsic("may_stop")
"""`()`: whether the program raises `StopIteration` anywhere."""
is_fixed = Intrinsic("is_fixed")
"""`(value)`: whether it is a tuple or list whose length is part of its type."""
are_none = Intrinsic("are_none")
"""`(value)`: whether it is such a sequence, of nothing but at least one None."""
is_constant = Intrinsic("is_constant")
"""`(value)`: whether it is known while compiling."""
is_complex = Intrinsic("is_complex")
"""`(value)`: whether it is a complex number or array."""
parts = Intrinsic("parts")
"""`(value)`: the real and imaginary parts of a complex value, or a real one alone in a tuple."""
from_parts = Intrinsic("from_parts")
"""`(real, imag)`: a complex NumPy scalar or new array, in the precision of the two."""
pair = Intrinsic("complex")
"""`(real, imag)`: the Python `complex` with these two floats as its parts."""
holds_scalars = Intrinsic("holds_scalars")
"""`(sequence)`: whether its type admits nothing but numbers."""
require_depth = Intrinsic("require_depth")
"""`(sequence)`: refuses one whose type lets it nest to any depth."""
want_fixed = Intrinsic("want_fixed")
"""`(value)`: asks that calls of NumPy be written for each length that this tuple may have."""
as_index = Intrinsic("as_index")
"""`(value)`: an integer of any class as an `int`."""
span = Intrinsic("span")
"""`(slice, length)`: its start, count and step."""
empty_sequence = Intrinsic("empty_sequence")
"""`(cls)`: a new list, or a new tuple that `push` can still add to."""
push = Intrinsic("push")
"""`(sequence, item)`."""
replace_item = Intrinsic("replace_item")
"""`(list, index, item)`."""
allocate = Intrinsic("allocate")
"""`(shape, dtype)`: an array of zeros."""
allocate_unset = Intrinsic("allocate_unset")
"""`(shape, dtype)`: an array whose every element you store before anything reads it."""
in_order = Intrinsic("in_order")
"""`(new, *originals)`: a new array, in the order of their copy or concatenation, or else in C's."""
in_order_of_operands = Intrinsic("in_order_of_operands")
"""`(new, *operands)`: the same, in the order that a ufunc or a reduction gives its result."""
in_fortran_order_if = Intrinsic("in_fortran_order_if")
"""`(new, model)`: the same, in Fortran order if the model is contiguous in that order alone."""
load = Intrinsic("load")
"""`(array, *indices)`: an element."""
store = Intrinsic("store")
"""`(array, *indices, value)`, where the value has the array's dtype."""
convert = Intrinsic("convert")
"""`(value, dtype)`: a NumPy scalar, or a new array in the order that a ufunc would give it."""
stored_as = Intrinsic("stored_as")
"""`(scalar, dtype)`: like `convert`, but it raises where assigning to an element would."""
call_formula = Intrinsic("call_formula")
"""`(ufunc, function, *args, **options)`: a call of the ufunc that is `function` on real scalars."""
select = Intrinsic("select")
"""`(condition, x, y)`: `np.where`, but a scalar for scalars."""
fill = Intrinsic("fill")
"""`(target, source)`: broadcasts, converts and stores."""
fill_each = Intrinsic("fill_each")
"""`(targets, function, *sources)`: one loop that stores the tuple of scalars `function` gives."""
reduce_axes = Intrinsic("reduce_axes")
"""`(ufunc, array, axes)`: keeps the axes at extent one, or gives a scalar if `axes` is None."""
broadcast_shape = Intrinsic("broadcast_shape")
"""`(*values)`: the shape that they broadcast to. This one raises if there is none."""
promoted = Intrinsic("promoted")
"""`(*values)`: their common dtype, to which Python's numbers adapt."""
frozen = Intrinsic("frozen")
"""`(array)`: a read-only view, in place of a broadcast one to which NumPy would let you write."""
may_be_frozen = Intrinsic("may_be_frozen")
"""`()`: whether the program makes any such view."""
view_of = Intrinsic("view_of")
"""`(array, *indices)`: basic indexing, checked, and an array even at rank zero."""
call_python = Intrinsic("call_python")
"""`(function, like, *args)`: runs it in CPython. `like` has its result's type, or is `object`."""
derivative_order = Intrinsic("derivative_order")
"""`()`: the most derivatives that may be taken of the code around it, as a constant."""
varies = Intrinsic("varies")
"""`(*values)`: whether the derivatives that are being taken may reach any float in them."""
anchor = Intrinsic("anchor")
"""`(*values)`: a zero without slope, which counts as depending on them."""
surroundings = Intrinsic("surroundings")
"""`(function)`: all that it can read but its arguments, for `varies` and `direction`."""
frozen_call = Intrinsic("frozen_call")
"""`(function, *args)`: a call that no derivative enters, so that its result is a constant."""
carrier_call = Intrinsic("carrier_call")
"""`(function, *args)`: a call that is only made where something `varies`."""
value_and_tangent = Intrinsic("value_and_tangent")
"""`(function, x, tangent)`: `jvp` by one argument."""
value_and_gradient = Intrinsic("value_and_gradient")
"""`(function, x)`: `value_and_grad`."""
direction = Intrinsic("direction")
"""`(value)`: an arbitrary tangent of what varies in it, which only `probe` may read."""
NUDGE = 2e-7
nudged = Intrinsic("nudged")
"""`(surroundings)`: a copy that has moved by `NUDGE` times their `direction`."""
call_in = Intrinsic("call_in")
"""`(surroundings, *args)`: a call of their function."""
probe = Intrinsic("probe")
"""`(function, direction of its surroundings, primals, tangents)`: its value and the tangent.

Unlike `jvp` it copies nothing, and counts what has no derivative as a constant.
"""


def pick(array: Any, axis: int, index: int) -> Any:
    return primitive(INDEX, axis, array, index)


def narrow(array: Any, axis: int, start: int, count: int) -> Any:
    return primitive(SLICE, axis, array, start if count > 0 else 0, count, 1)


def expand(array: Any, axis: int) -> Any:
    return primitive(EXPAND, axis, array)


def fixed(x: Any) -> float:
    """A real number as a `float` that has no slope."""
    return primitive(STOP_GRADIENT, None, float(x))


def with_slope(value: Any, like: Any) -> Any:
    """One scalar with the derivatives of another, which is not computed unless they are taken."""
    return primitive(WITH_SLOPE, None, value, like)


def guarded_product(a: Any, b: Any) -> Any:
    """As everywhere in a derivative, a zero wins against an infinity or a NaN."""
    return primitive(GUARDED_MULTIPLY, None, a, b)


@compile_time
def unrolled(count: int) -> tuple[int, ...]:
    """A `range` whose loop is written out, so that each index is a constant."""
    return tuple(range(count))


@compile_time
def known(value: Any) -> Any:
    """An argument that decides the type of a result, and so has to be a constant."""
    return value


@compile_time
def refuse(what: str) -> Any:
    raise NotImplementedError(f"{what} is not supported")


@compile_time
def one_of(name: str, value: str, choices: tuple[str, ...]) -> str:
    """An option, which has to be a constant among these."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {choices}, not {value!r}")
    return value
