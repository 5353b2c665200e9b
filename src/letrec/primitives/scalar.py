"""Arithmetic on scalars, which is also what the body of a kernel is made of.

Each operation means its NumPy ufunc: integers wrap, and nothing raises. Operands have one dtype.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import field
from typing import Any

import numpy as np

from letrec.dataclass import dataclass
from letrec.ir.nodes import Apply, Constant, Node
from letrec.ir.primitive import Primitive, Role, Roles, require
from letrec.ir.types import BOOL, Scalar, Type, Vector


@dataclass(frozen=True, eq=False)
class Term:
    """A formula over a node's operands and result: how a partial derivative is written down.

    A leaf has no `op`, and `args` holds the operand's index, or -1 for the result. Any other
    term has terms and numbers there; a number takes the dtype of the node.
    """

    op: Elementwise | None
    args: tuple[Any, ...]
    attr: Any = None

    def __add__(self, other: Formula) -> Term:
        return ADD(self, other)

    def __radd__(self, other: float) -> Term:
        return ADD(other, self)

    def __sub__(self, other: Formula) -> Term:
        return SUBTRACT(self, other)

    def __rsub__(self, other: float) -> Term:
        return SUBTRACT(other, self)

    def __mul__(self, other: Formula) -> Term:
        return MULTIPLY(self, other)

    def __rmul__(self, other: float) -> Term:
        return MULTIPLY(other, self)

    def __truediv__(self, other: Formula) -> Term:
        return DIVIDE(self, other)

    def __rtruediv__(self, other: float) -> Term:
        return DIVIDE(other, self)

    def __neg__(self) -> Term:
        return NEGATIVE(self)


Formula = Term | float

_NUMBERS = Roles(Role.VALUE, ...)


@dataclass(frozen=True, eq=False, repr=False)
class Elementwise(Primitive):
    """A scalar operation whose meaning also works on whole arrays.

    `kinds` are the dtype kinds it takes. `partials(result, *operands)` gives one formula for each
    operand; without it the operation is constant almost everywhere. `libm` names the C function
    that computes it in double precision, where native code calls one.
    """

    roles: Roles = _NUMBERS
    arity: int = 1
    kinds: str = "f"
    partials: Callable[..., tuple[Formula, ...]] | None = field(default=None, repr=False)
    libm: str | None = None
    is_arithmetic = True

    def __call__(self, *args: Formula) -> Term:
        return Term(self, args)

    def derivative(self, attr: Any = None) -> tuple[Formula | str, ...]:
        """The partial derivative with respect to each operand, or else why there is none."""
        if not self.arity:  # the attribute says how many operands there are
            return attr.derivative()  # type: ignore[no-any-return]
        if self.partials is None:
            return (0,) * self.arity
        return self.partials(*(Term(None, (index,)) for index in range(-1, self.arity)))


ELEMENTWISE: dict[str, Elementwise] = {}
"""Every scalar operation by name."""

AS_SCALAR = "scalar"
"""The attribute of a node that has moved into a kernel, and must give the bits that it gave before.

A scalar `exp` or `sin` is the C library's, as in `math`. That of a kernel may be a few ulp from it.
"""
AS_VECTOR = "vector"
"""The attribute of a scalar node that may round as a kernel's does, where that is quicker."""


def as_scalar(node: Apply) -> Any:
    """The attribute for a copy of a scalar node in a kernel."""
    is_call = isinstance(node.op, Elementwise) and node.op.libm and node.attr is not AS_VECTOR
    return AS_SCALAR if is_call else node.attr


def _meaning(function: Callable[..., Any], libm: str | None) -> Callable[..., Any]:
    def one(*numbers: np.float64) -> np.float64:
        try:
            return np.float64(getattr(math, libm or "")(*numbers))
        except (ValueError, OverflowError):
            return function(*numbers)  # type: ignore[no-any-return]

    def as_c_library(node: Apply, *values: Any) -> Any:
        if node and node.attr is AS_SCALAR and values[0].dtype == np.float64:
            return np.vectorize(one, otypes=[float])(*values)[()]
        return one(*values) if {*map(type, values)} == {np.float64} else function(*values)

    # `math.hypot` is CPython's own, and NumPy's is the C library's.
    return as_c_library if libm and libm != "hypot" else lambda node, *values: function(*values)


def _across(node: Apply, operands: Sequence[Node], type_: Type) -> Type:
    """A type at the lanes of the operands. A constant suits any number of them."""
    vector = next((arg.type for arg in operands if isinstance(arg.type, Vector)), None)
    if vector is None:
        return type_
    fit = (getattr(a.type, "lanes", 0) == vector.lanes or isinstance(a, Constant) for a in operands)
    require(all(fit), node, f"{vector.lanes} lanes")
    assert isinstance(type_, Scalar)
    return Vector(type_.dtype, vector.lanes)


def _define(
    function: Callable[..., Any],
    kinds: str = "f",
    partials: Callable[..., tuple[Formula, ...]] | None = None,
    *,
    libm: str | None = None,
    test: bool = False,
    name: str | None = None,
    arity: int | None = None,
) -> Elementwise:
    count = arity or function.nin  # type: ignore[attr-defined]

    def typing(node: Apply) -> Type:
        first = node.args[0].type
        dtypes = {arg.type.dtype if isinstance(arg.type, Scalar) else None for arg in node.args}
        valid = isinstance(first, Scalar) and first.dtype.kind in kinds and len(dtypes) == 1
        require(valid and len(node.args) == count, node, f"{count} scalars of one dtype")
        return _across(node, node.args, BOOL if test else first)

    op = Elementwise(
        name or function.__name__,
        typing,
        _meaning(function, libm),
        arity=count,
        kinds=kinds,
        partials=partials,
        libm=libm,
    )
    ELEMENTWISE[op.name] = op
    return op


def _where(test: Any, a: Any, b: Any) -> Any:
    return np.where(test, a, b)[()]


def _larger(a: Term, b: Term) -> Term:
    """1 where `a` is the larger, and a half each on a tie."""
    return SELECT(GREATER(a, b), 1, SELECT(EQUAL(a, b), 0.5, 0))


def _power_partials(y: Term, a: Term, b: Term) -> tuple[Formula, ...]:
    # Guarded products keep x ** 0 and 0 ** x flat where the other factor is infinite.
    return GUARDED_MULTIPLY(b, POWER(a, b - 1)), GUARDED_MULTIPLY(y, LOG(a))


def _length_partials(y: Term, *sides: Term) -> tuple[Formula, ...]:
    return tuple(SELECT(EQUAL(y, 0), 0, side / y) for side in sides)


_NUMBER, _INTEGER, _BITS, _ALL = "iuf", "iu", "biu", "biuf"

ADD = _define(np.add, _NUMBER, lambda y, a, b: (1, 1))
SUBTRACT = _define(np.subtract, _NUMBER, lambda y, a, b: (1, -1))
MULTIPLY = _define(np.multiply, _NUMBER, lambda y, a, b: (b, a))
DIVIDE = _define(np.divide, "f", lambda y, a, b: (1 / b, -y / b))
FLOOR_DIVIDE = _define(np.floor_divide, _NUMBER)
REMAINDER = _define(np.remainder, _NUMBER, lambda y, a, b: (1, -FLOOR_DIVIDE(a, b)))
POWER = _define(np.power, _NUMBER, _power_partials, libm="pow")
"""For integers the exponent must not be negative."""
NEGATIVE = _define(np.negative, _NUMBER, lambda y, x: (-1,))
ABSOLUTE = _define(np.absolute, _NUMBER, lambda y, x: (SIGN(x),))
SIGN: Elementwise = _define(np.sign, _NUMBER)
MAXIMUM = _define(np.maximum, _ALL, lambda y, a, b: (_larger(a, b), _larger(b, a)))
MINIMUM = _define(np.minimum, _ALL, lambda y, a, b: (_larger(b, a), _larger(a, b)))
GUARDED_MULTIPLY = _define(
    lambda a, b: _where(((a == 0) | (b == 0)) & np.isnan(a * b), np.zeros_like(a), a * b),
    partials=lambda y, a, b: (b, a),
    name="guarded_multiply",
    arity=2,
)
"""`a * b`, but zero where either is, even against infinity or NaN: how both modes scale."""
WITH_SLOPE = _define(lambda x, _: x, partials=lambda y, x, s: (0, 1), name="with_slope", arity=2)
"""The first float, with the derivatives of the second. It goes as `stop_gradient` does."""
TILT = _define(lambda x: x, partials=lambda y, x: (1,), name="tilt", arity=1)
"""The same float, which passes on only that it has an effect: no finite tangent, and no cotangent
larger than one."""
STOP_GRADIENT = _define(lambda x: x, name="stop_gradient", arity=1)
"""The same float, as a constant. It is gone once the last derivative has been taken."""

EQUAL = _define(np.equal, _ALL, test=True)
NOT_EQUAL = _define(np.not_equal, _ALL, test=True)
LESS = _define(np.less, _ALL, test=True)
LESS_EQUAL = _define(np.less_equal, _ALL, test=True)
GREATER = _define(np.greater, _ALL, test=True)
GREATER_EQUAL = _define(np.greater_equal, _ALL, test=True)
SIGN_BIT = _define(np.signbit, test=True)

AND = _define(np.bitwise_and, _BITS)
OR = _define(np.bitwise_or, _BITS)
XOR = _define(np.bitwise_xor, _BITS)
INVERT = _define(np.invert, _BITS)
LEFT_SHIFT = _define(np.left_shift, _INTEGER)
RIGHT_SHIFT = _define(np.right_shift, _INTEGER)

FLOOR = _define(np.floor)
CEIL = _define(np.ceil)
TRUNC = _define(np.trunc)
RINT = _define(np.rint)
SQRT = _define(np.sqrt, "f", lambda y, x: (0.5 / y,))
CBRT = _define(np.cbrt, "f", lambda y, x: (1 / (3 * y * y),), libm="cbrt")
EXP = _define(np.exp, "f", lambda y, x: (y,), libm="exp")
EXP2 = _define(np.exp2, "f", lambda y, x: (math.log(2) * y,), libm="exp2")
EXPM1 = _define(np.expm1, "f", lambda y, x: (EXP(x),), libm="expm1")
LOG = _define(np.log, "f", lambda y, x: (1 / x,), libm="log")
LOG1P = _define(np.log1p, "f", lambda y, x: (1 / (1 + x),), libm="log1p")
LOG2 = _define(np.log2, "f", lambda y, x: (1 / (math.log(2) * x),), libm="log2")
LOG10 = _define(np.log10, "f", lambda y, x: (1 / (math.log(10) * x),), libm="log10")
SIN = _define(np.sin, "f", lambda y, x: (COS(x),), libm="sin")
COS: Elementwise = _define(np.cos, "f", lambda y, x: (-SIN(x),), libm="cos")
TAN = _define(np.tan, "f", lambda y, x: (1 + y * y,), libm="tan")
ARCSIN = _define(np.arcsin, "f", lambda y, x: (1 / SQRT(1 - x * x),), libm="asin")
ARCCOS = _define(np.arccos, "f", lambda y, x: (-1 / SQRT(1 - x * x),), libm="acos")
ARCTAN = _define(np.arctan, "f", lambda y, x: (1 / (1 + x * x),), libm="atan")
ARCTAN2 = _define(
    np.arctan2, "f", lambda y, a, b: (b / (a * a + b * b), -a / (a * a + b * b)), libm="atan2"
)
HYPOT = _define(np.hypot, "f", _length_partials, libm="hypot")
FMOD = _define(np.fmod, "f", lambda y, a, b: (1, -RINT((a - y) / b)), libm="fmod")
SINH = _define(np.sinh, "f", lambda y, x: (COSH(x),), libm="sinh")
COSH: Elementwise = _define(np.cosh, "f", lambda y, x: (SINH(x),), libm="cosh")
TANH = _define(np.tanh, "f", lambda y, x: (1 - y * y,), libm="tanh")
ARCSINH = _define(np.arcsinh, "f", lambda y, x: (1 / HYPOT(x, 1),), libm="asinh")
ARCCOSH = _define(np.arccosh, "f", lambda y, x: (1 / (SQRT(x - 1) * SQRT(x + 1)),), libm="acosh")
ARCTANH = _define(np.arctanh, "f", lambda y, x: (1 / ((1 - x) * (1 + x)),), libm="atanh")
ERF = _define(
    lambda x: np.vectorize(math.erf, otypes=[x.dtype])(x)[()],
    partials=lambda y, x: (2 / math.sqrt(math.pi) * EXP(-x * x),),
    libm="erf",
    name="erf",
    arity=1,
)
ERFC = _define(
    lambda x: np.vectorize(math.erfc, otypes=[x.dtype])(x)[()],
    partials=lambda y, x: (-2 / math.sqrt(math.pi) * EXP(-x * x),),
    libm="erfc",
    name="erfc",
    arity=1,
)


def _product_error(a: Any, b: Any) -> Any:
    def exactly(a: float, b: float, rounded: float) -> float:
        if not math.isfinite(rounded):
            return -rounded if math.isfinite(a) and math.isfinite(b) else math.nan
        (p, q), (r, s), (t, u) = (float(x).as_integer_ratio() for x in (a, b, rounded))
        return (p * r * u - t * q * s) / (q * s * u)

    return np.vectorize(exactly, otypes=[a.dtype])(a, b, a * b)[()]


PRODUCT_ERROR = _define(_product_error, name="product_error", arity=2)
"""What `a * b` loses in rounding."""


def _overflows(name: str, exact: Callable[[int, int], int]) -> Elementwise:
    def meaning(a: Any, b: Any) -> Any:
        if a.ndim or b.ndim:
            return np.array([meaning(*pair) for pair in np.broadcast(a, b)])
        limits = np.iinfo(a.dtype)
        return np.bool_(not limits.min <= exact(int(a), int(b)) <= limits.max)

    return _define(meaning, "i", test=True, name=name, arity=2)


ADD_OVERFLOWS = _overflows("add_overflows", int.__add__)
SUBTRACT_OVERFLOWS = _overflows("subtract_overflows", int.__sub__)
MULTIPLY_OVERFLOWS = _overflows("multiply_overflows", int.__mul__)
OVERFLOW_TESTS: dict[Primitive, Elementwise] = {
    ADD: ADD_OVERFLOWS, SUBTRACT: SUBTRACT_OVERFLOWS, MULTIPLY: MULTIPLY_OVERFLOWS,
}  # fmt: skip


def _select(node: Apply) -> Type:
    test, a, b = (arg.type.dtype if isinstance(arg.type, Scalar) else None for arg in node.args)
    require(test == np.bool_ and a is not None and a == b, node, "a bool and two like scalars")
    # One test may choose for all lanes.
    return _across(node, node.args[not isinstance(node.args[0].type, Vector) :], node.args[1].type)


def _cast(node: Apply) -> Type:
    require(
        isinstance(node.args[0].type, Scalar) and isinstance(node.type, Scalar), node, "scalars"
    )
    return node.type


SELECT: Elementwise = Elementwise(
    "select",
    _select,
    lambda node, test, a, b: _where(test, a, b),
    arity=3,
    kinds=_ALL,
    partials=lambda y, test, a, b: (0, SELECT(test, 1, 0), SELECT(test, 0, 1)),
)
"""`select(test, a, b)`."""
CAST = Elementwise(
    "cast", _cast, lambda node, x: x.astype(node.type.dtype), kinds=_ALL, partials=lambda y, x: (1,)
)
"""Converts to the node's type, as `astype` does."""


def _special(node: Apply) -> Type:
    doubles = all(isinstance(x.type, Scalar) and x.type.dtype == np.float64 for x in node.args)
    require(doubles, node, "scalars of float64")
    return _across(node, node.args, Scalar(np.float64))


def _partials_of_attribute(y: Term, *operands: Term) -> tuple[Formula, ...]:
    return y.attr.partials(y, *operands)  # type: ignore[no-any-return]


SPECIAL = Elementwise(
    "special", _special, lambda node, *x: node.attr(*x), arity=0, partials=_partials_of_attribute
)
"""`special[output](*operands)`: one float of what a ufunc of `scipy.special` gives.

The attribute has the `loop` that computes it, its `index` among the floats, and its derivatives.
"""
ELEMENTWISE.update(select=SELECT, cast=CAST, special=SPECIAL)


def kind_of(value: Node) -> str:
    """NumPy's letter for the kind of a scalar's dtype, and an empty string for anything else."""
    return value.type.dtype.kind if isinstance(value.type, Scalar) else ""
