"""Which calls can tell whose a mixed scalar is, and so are written once for each origin.

All others only pass it on, or take it for NumPy's and give what they would for Python's.
"""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from letrec.infer.classes import class_of
from letrec.infer.lattice import with_fields
from letrec.infer.memory import Memory
from letrec.infer.targets import is_of_numpy
from letrec.ir.nodes import Node
from letrec.ir.types import Array, Origin, Scalar, Static, Tuple, Type, is_mixed, parts


def _operators(names: str) -> set[Any]:
    forms = (f"__{prefix}{name}__" for name in names.split() for prefix in ("", "i"))
    return {getattr(operator, form) for form in forms if hasattr(operator, form)}


_LOGICAL = _operators("and or xor eq ne lt le gt ge")
_OPERATORS = _LOGICAL | {abs}
_OPERATORS |= _operators("add sub mul truediv floordiv mod pow lshift rshift neg abs invert")
_GO_BY_CLASS = (type, getattr, hasattr, operator.pos)
_ONLY_STORE = (np.ndarray.__setitem__, np.ndarray.fill)


def told_apart(e: Memory, target: Any, values: Sequence[Node]) -> list[int]:
    """The positions of the arguments whose origins matter to a call."""
    mixed = [i for i, value in enumerate(values) if value.type.may_be_mixed]
    if not mixed:
        return mixed
    types = [value.type for value in values]
    if target is isinstance:
        return [0] if _test_tells(types[0], e.known(values[-1])) else []
    if target is operator.is_ or target is operator.is_not:
        return [] if any(isinstance(type_, Static) for type_ in types) else mixed
    if target in _GO_BY_CLASS:
        return [0] if 0 in mixed else []
    if target in _OPERATORS:
        return mixed if _operator_tells(target, types) else []
    promotes = is_of_numpy(target) and target not in _ONLY_STORE
    return mixed if promotes and _has_single_precision(types) else []


def _test_tells(type_: Type, classes: Any) -> bool:
    for member in type_.members:
        if isinstance(member, Scalar) and is_mixed(member):
            pythons = class_of(Scalar(member.dtype, Origin.PYTHON))
            try:
                if issubclass(pythons, classes) != issubclass(member.dtype.type, classes):
                    return True
            except TypeError:  # for the rule to report
                break
    return False


def _operator_tells(target: Any, types: Sequence[Type]) -> bool:
    """`mixed_arithmetic` takes the operands for which the two agree on the dtype of the result."""
    classes = list(map(class_of, types))
    if all(isinstance(type_, Scalar) and type_.origin is not Origin.NUMPY for type_ in types):
        is_logical = target in _LOGICAL and int not in classes
        return not (is_logical or any(issubclass(cls, float) for cls in classes))
    if classes == [complex, np.float64]:  # the left one takes either for a `float`
        return False
    if any(issubclass(cls, complex | list | tuple | range) for cls in classes):
        return True
    return all(isinstance(t, Scalar | Array | Tuple) for t in types) and _has_single_precision(
        types
    )


def _has_single_precision(types: Sequence[Type]) -> bool:
    """A `float` adapts to such an operand, where an `np.float64` widens it."""
    held = (part for type_ in with_fields(types) for part in parts(type_))
    return any(isinstance(part, Scalar | Array) and part.dtype.char in "fF" for part in held)
