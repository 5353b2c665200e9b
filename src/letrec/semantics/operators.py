"""Operators and truth: numbers directly, and everything else by Python's special methods."""

import operator
from abc import ABCMeta
from collections import deque
from collections.abc import Callable
from functools import partial
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from letrec.frontend import ops
from letrec.host.bindings import Length
from letrec.host.reflection import is_foreign, is_generated, is_struct_sequence, is_table
from letrec.host.unbound import MISSING
from letrec.infer.classes import class_of, methods_of
from letrec.infer.implementations import implementation_of
from letrec.infer.interface import Context, rule
from letrec.infer.kinds import Template
from letrec.ir.builder import constant
from letrec.ir.nodes import Constant, Node
from letrec.ir.types import (
    BOOL,
    INT,
    NONE,
    STR,
    Array,
    Handle,
    Heap,
    Origin,
    Record,
    Scalar,
    Static,
    Tuple,
    Type,
)
from letrec.library.intrinsics import object_of
from letrec.library.numpy.assignment import update
from letrec.library.python.sequences import contains, is_same_closure, is_same_object
from letrec.library.registry import IMITATED, takes_unions
from letrec.primitives import scalar as s
from letrec.primitives.array import SAME_VIEW
from letrec.primitives.heap import ADDRESS, SAME_OBJECT
from letrec.primitives.scalar import Elementwise
from letrec.primitives.text import STR_EQUAL
from letrec.semantics import opaque
from letrec.semantics.attributes import refuse_opaque
from letrec.semantics.enums import on_members
from letrec.semantics.exceptions import is_class_of_inexact
from letrec.semantics.host import call_host
from letrec.semantics.numbers import formula, negate, python_arithmetic
from letrec.semantics.objects import compared_fields
from letrec.semantics.parts import is_number, is_numeric
from letrec.semantics.type_tests import class_union
from letrec.semantics.ufuncs import apply_ufunc

_NOT_IMPLEMENTED = Static(NotImplemented)

_BINARY: dict[str, tuple[str, Elementwise | None]] = {
    "add": ("+", s.ADD),
    "sub": ("-", s.SUBTRACT),
    "mul": ("*", s.MULTIPLY),
    "truediv": ("/", s.DIVIDE),
    "floordiv": ("//", s.FLOOR_DIVIDE),
    "mod": ("%", s.REMAINDER),
    "pow": ("**", s.POWER),
    "lshift": ("<<", s.LEFT_SHIFT),
    "rshift": (">>", s.RIGHT_SHIFT),
    "and": ("&", s.AND),
    "or": ("|", s.OR),
    "xor": ("^", s.XOR),
    "matmul": ("@", None),
    "eq": ("==", s.EQUAL),
    "ne": ("!=", s.NOT_EQUAL),
    "lt": ("<", s.LESS),
    "le": ("<=", s.LESS_EQUAL),
    "gt": (">", s.GREATER),
    "ge": (">=", s.GREATER_EQUAL),
}
_REFLECTED = {f"r{name}" for name in _BINARY}
_ORDERINGS = "lt", "le", "gt", "ge"
_UNORDERED = dict, complex, MethodType
_MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}


def _is_python_number(value: Node) -> bool:
    return isinstance(value.type, Scalar) and value.type.origin is Origin.PYTHON


def _is_numpy(value: Node) -> bool:
    of_python = _is_python_number(value) or class_of(value.type) is complex
    return is_numeric(value.type) and not of_python


def _is_array_like(value: Node) -> bool:
    return is_numeric(value.type) or issubclass(class_of(value.type), list | tuple | range)


def _numpy_operates(name: str, a: Node, b: Node) -> bool:
    if not ((_is_numpy(a) or _is_numpy(b)) and _is_array_like(a) and _is_array_like(b)):
        return False
    if class_of(a.type) is complex and class_of(b.type) is np.float64:
        return False  # the left one is asked first, and takes the other for a `float`
    # A scalar repeats a sequence, where an array would multiply its items.
    has_array = Array in (type(a.type), type(b.type))
    return name != "mul" or has_array or (is_number(a.type) and is_number(b.type))


def _is_element(value: Node) -> bool:
    """Whether NumPy would apply an operator to this object and each element, not defer to it."""
    cls = class_of(value.type)
    return getattr(cls, "__array_ufunc__", True) is not None and not hasattr(
        cls, "__array_priority__"
    )


def _converts(a: Node, b: Node) -> bool:
    """Whether `a` is NumPy's, and may take `b` for an array."""
    return _is_numpy(a) and any(hasattr(class_of(b.type), n) for n in ("__array__", "__getitem__"))


def special_method(e: Context, value: Node, name: str) -> Any:
    """What the class of a value defines under a special name, unless it is `object`'s or absent."""
    refuse_opaque(e, value)
    method = e.class_member(cls := methods_of(value.type), name)
    inherited = getattr(object, name, None)
    if method is not MISSING and method is not inherited and method is not None:
        return method
    if (original := IMITATED.get(cls)) and vars(original).get(name) and name != "__ne__":
        e.unsupported(f"`{name}` of {original.__name__} is not supported")
    return MISSING


def _as_plain_tuple(e: Context, value: Node) -> Node:
    """A constant such as `sys.version_info` as its items, and anything else as it is."""
    is_named = isinstance(value.type, Static) and is_struct_sequence(type(value.type.value))
    return e.lift(tuple(e.known(value))) if is_named else value


def _call_special(e: Context, name: str, value: Node, *args: Node, otherwise: str) -> Node:
    value = _as_plain_tuple(e, value)
    method = special_method(e, value, name)
    if method is MISSING:
        e.invalid(TypeError, f"{value.type} {otherwise}", certain=True)
    return e.call(method, value, *args)


def _binary(name: str, e: Context, a: Node, b: Node, /) -> Node:
    symbol, op = _BINARY[name]
    if result := on_members(e, getattr(operator, f"__{name}__"), a, b):
        return result
    if op and _is_python_number(a) and _is_python_number(b):
        return python_arithmetic(e, op, a, b)
    if op and _numpy_operates(name, a, b):
        return apply_ufunc(e, op, a, b)
    a, b = (
        e.allocated(x) if class_of(x.type) is Template else _as_plain_tuple(e, x) for x in (a, b)
    )
    if a.type is b.type is STR and name in ("eq", "ne"):
        both = isinstance(a, Constant) and isinstance(b, Constant)
        is_known = both or not e.may_equal(a, b)
        same = constant(e.known(a) == e.known(b)) if is_known else e.emit(STR_EQUAL, a, b)
        return same if name == "eq" else negate(e, same)
    if name in ("eq", "ne") and (dtype := _dtype_comparison(e, a, b)) is not None:
        return constant(dtype is (name == "eq"))
    if op and isinstance(a.type, Array) and isinstance(b.type, Record) and _is_element(b):
        e.unsupported(f"`{symbol}` of an array and a {b.type} is not supported")
    if name == "or" and (classes := class_union(e, a, b)):
        return classes
    a, b = e.allocated(a), e.allocated(b)

    def last_resort() -> Node:
        has_array = any(isinstance(x.type, Array) for x in (a, b))
        if name not in ("eq", "ne"):
            message = f"unsupported operand types for {symbol}: {a.type} and {b.type}"
            e.invalid(TypeError, message, certain=not (_converts(a, b) or _converts(b, a)))
        if has_array:
            e.unsupported(f"comparing {a.type} with {b.type} is not supported")
        return (_is if name == "eq" else _is_not)(e, a, b)

    attempts = [(name, a, b), (_MIRRORED.get(name, f"r{name}"), b, a)]
    left, right = class_of(a.type), class_of(b.type)
    if left is right and name not in _MIRRORED:
        attempts.pop()
    elif isinstance(a.type, Array) and isinstance(b.type, Record) and not _is_element(b):
        attempts.pop(0)
    elif left is not right and issubclass(right, left):
        reflected = f"__{attempts[1][0]}__"
        if name in _MIRRORED or getattr(right, reflected, None) is not getattr(
            left, reflected, None
        ):
            attempts.reverse()
    return _first_implemented(e, attempts, last_resort)


def _dtype_comparison(e: Context, a: Node, b: Node) -> bool | None:
    x, y = e.known(a), e.known(b)
    return bool(x == y) if isinstance(x, np.dtype) or isinstance(y, np.dtype) else None


def _first_implemented(
    e: Context, attempts: list[tuple[str, Node, Node]], last_resort: Callable[[], Node]
) -> Node:
    if not attempts:
        return last_resort()
    result = _attempt(e, *attempts[0])
    return e.branch(
        e.has_type(result, lambda member: member is _NOT_IMPLEMENTED),
        lambda: _first_implemented(e, attempts[1:], last_resort),
        lambda: e.without(result, _NOT_IMPLEMENTED),
    )


def _attempt(e: Context, name: str, a: Node, b: Node) -> Node:
    method = special_method(e, a, f"__{name}__")
    builtin = not hasattr(method, "__code__") and not implementation_of(method)
    if name == "ne" and (method is MISSING or builtin):
        equal = _attempt(e, "eq", a, b)
        return e.split(equal, lambda x: x if x.type is _NOT_IMPLEMENTED else _not(e, x))
    if a.type is STR and b.type is not STR:
        declines = name != "mod" and not (name in ("mul", "rmul") and isinstance(b.type, Scalar))
    else:
        # Numbers, None and classes take no other operand than those that were handled before.
        declines = builtin and isinstance(a.type, Scalar | Array | Static)
        # A container on the right takes only its own kind, which would have taken it, or a count.
        declines |= builtin and isinstance(a.type, Heap) and name in _REFLECTED - {"rmul"}
        declines |= builtin and name in _ORDERINGS and issubclass(class_of(a.type), _UNORDERED)
    if method is MISSING or declines:
        return constant(NotImplemented)
    if is_generated(method):
        if class_of(a.type) is not class_of(b.type):
            return constant(NotImplemented)
        return _binary(name, e, compared_fields(e, a, method), compared_fields(e, b, method))
    return e.call(method, a, b)


def _in_place(name: str, e: Context, a: Node, b: Node, /) -> Node:
    if isinstance(a.type, Array):
        return e.call(update, a, _binary(name, e, a, b))
    attempts = [(f"i{name}", a, b)] if isinstance(a.type, Heap) else []
    if class_of(a.type) is list:
        # A list extends or repeats itself only if the other operand does not take the operation.
        if isinstance(b.type, Array) or (name == "add" and _is_numpy(b)):
            return _binary(name, e, a, b)
        if isinstance(b.type, Record) and not issubclass(class_of(b.type), tuple | deque):
            attempts.insert(0, (f"r{name}", b, a))
    return _first_implemented(e, attempts, lambda: _binary(name, e, a, b))


for _name in _BINARY:
    rule(getattr(operator, f"__{_name}__"))(partial(_binary, _name))
    if _name not in _MIRRORED:
        rule(getattr(operator, f"i{_name}"))(partial(_in_place, _name))


@rule(operator.neg, name="neg", op=s.NEGATIVE)
@rule(operator.pos, name="pos", op=None)
@rule(operator.invert, operator.inv, name="invert", op=s.INVERT)
@rule(operator.abs, abs, name="abs", op=s.ABSOLUTE)
def _unary(name: str, op: Elementwise | None, e: Context, x: Node, /) -> Node:
    if _is_python_number(x):
        return python_arithmetic(e, op, x) if op else e.cast(x, INT) if x.type is BOOL else x
    if _is_numpy(x):
        return apply_ufunc(e, op, x) if op else e.call(np.positive, x)
    if result := on_members(e, getattr(operator, name), x):
        return result
    return _call_special(e, f"__{name}__", x, otherwise=f"does not support `{name}`")


def _constant_truth(e: Context, type_: Type) -> bool | None:
    """The truth of every value of a type, if they all have the same."""
    if type_ is NONE:
        return False
    cls = class_of(type_)
    may_vary = any(e.class_member(cls, name) is not MISSING for name in ("__bool__", "__len__"))
    return None if may_vary else True


@rule(bool, operator.truth)
@takes_unions
def truth(e: Context, x: Node | None = None, /) -> Node:
    if x is None or x.type is BOOL:
        return x or constant(False)
    known = {member: _constant_truth(e, member) for member in x.type.members}
    if None not in known.values():
        return e.has_type(x, lambda member: bool(known[member]))
    return e.split(x, partial(_member_truth, e))


def _member_truth(e: Context, x: Node) -> Node:
    if (known := _constant_truth(e, x.type)) is not None:
        return constant(known)
    if isinstance(x.type, Scalar):
        is_bool = x.type.dtype.kind == "b"
        return e.cast(x, BOOL) if is_bool else formula(e, lambda x: s.NOT_EQUAL(x, 0), x)
    if is_number(x.type):
        return truth(e, _binary("ne", e, x, constant(0)))
    if isinstance(x.type, Array):
        single = formula(e, lambda size: s.EQUAL(size, 1), e.call(np.size, x))
        message = (
            "the truth of an array without exactly one element is ambiguous; use any() or all()"
        )
        e.check(single, ValueError, message)
        return truth(e, e.call(np.ndarray.item, x))
    if x.type is STR:
        return _binary("ne", e, x, constant(""))
    if result := on_members(e, bool, x):
        return result
    method = special_method(e, x, "__bool__")
    use_length = method is MISSING or class_of(x.type) is range
    return truth(e, _length(e, x) if use_length else e.call(method, x))


@rule(operator.not_)
@takes_unions
def _not(e: Context, x: Node, /) -> Node:
    return negate(e, truth(e, x))


@rule(operator.is_)
@takes_unions
def _is(e: Context, a: Node, b: Node, /) -> Node:
    if all(any(class_of(m) in (FunctionType, partial) for m in x.type.members) for x in (a, b)):
        e.require_identity(Tuple([a.type, b.type]))
    for single, other in ((a, b), (b, a)):
        if isinstance(e.known(single), type) and any(map(is_class_of_inexact, other.type.members)):
            return call_host(e, operator.is_, BOOL, [a, b], raises=())
        if isinstance(single.type, Static):
            return e.has_type(other, lambda member: member is single.type)  # noqa: B023
    return e.split_all([a, b], partial(_same_member, e))


def _same_member(e: Context, a: Node, b: Node) -> Node:
    if class_of(a.type) is not class_of(b.type) or isinstance(a.type, Static):
        return constant(a.type is b.type)
    if a.type is BOOL:
        return e.emit(s.EQUAL, a, b)
    if isinstance(a.type, Heap) and isinstance(b.type, Heap):
        return e.emit(SAME_OBJECT, a, b)
    if isinstance(a.type, Array):
        return _is_same_object(e, a, b)
    if isinstance(a.type, Handle):
        return e.emit(s.EQUAL, e.emit(ADDRESS, a), e.emit(ADDRESS, b))
    if isinstance(a.type, Tuple) and a.type.key != b.type.key:
        return constant(False)
    is_atom = a.type is STR or isinstance(a.type, Scalar)
    if is_atom and e.writing and e.writing.is_foreign:
        return truth(e, _binary("eq", e, a, b))  # there it only spares a comparison
    e.unsupported(f"the identity of {a.type} values is not available", "compare with `==`")


def _may_be_one_float(a: Type, b: Type) -> bool:
    if not (isinstance(a, Scalar) and isinstance(b, Scalar) and a.is_float):
        return False
    return a.dtype == b.dtype and {a.origin, b.origin} != {Origin.PYTHON, Origin.NUMPY}


@rule(is_same_object)
def _is_same_object(e: Context, a: Node, b: Node) -> Node:
    if isinstance(a.type, Array) and a.type is b.type:
        is_one = e.emit(s.EQUAL, e.call(object_of, a), e.call(object_of, b))
        return e.emit(s.AND, is_one, e.emit(SAME_VIEW, a, b))
    if _may_be_one_float(a.type, b.type):
        # Python leaves the identity of numbers open, and here all NaNs of a class are one.
        return formula(e, lambda x, y: s.AND(s.NOT_EQUAL(x, x), s.NOT_EQUAL(y, y)), a, b)
    comparable = isinstance(a.type, Heap) and a.type.key == b.type.key
    return e.emit(SAME_OBJECT, a, b) if comparable else constant(False)


@rule(is_same_closure)
def _is_same_closure(e: Context, a: Node, b: Node) -> Node:
    if a.type.key != b.type.key:
        return constant(False)
    assert isinstance(a.type, Tuple) and isinstance(b.type, Tuple)
    # A closure has an environment of its own, and a method its receiver.
    is_bound = isinstance(a.type.kind, ops.Function) or a.type.kind is MethodType
    parts = (*a.type.items, *b.type.items)
    if is_bound and parts and all(isinstance(part, Heap | Static) for part in parts):
        return e.call(all, e.pack(map(partial(_same_member, e), e.unpack(a), e.unpack(b))))
    e.unsupported("sequences that tie up to two functions of one definition cannot be ordered")


@rule(operator.is_not)
@takes_unions
def _is_not(e: Context, a: Node, b: Node, /) -> Node:
    return negate(e, _is(e, a, b))


@rule(len)
def _length(e: Context, x: Node, /) -> Node:
    if isinstance(x.type, Static) and is_table(type(x.type.value)):
        return e.external(Length(x.type.value, "length"), "length")
    return _call_special(e, "__len__", x, otherwise="has no len()")


@rule(operator.getitem)
def _get_item(e: Context, x: Node, key: Node, /) -> Node:
    if isinstance(x.type, Tuple) and x.type.kind is list:  # a list literal, inside the library
        x = e.pack(e.unpack(x))
    if type(cls := e.known(x)) in (type, ABCMeta) and hasattr(cls, "__class_getitem__"):
        generic = is_foreign(getattr(cls.__class_getitem__, "__module__", None) or "builtins")
        return x if generic else e.call(e.call(getattr, x, "__class_getitem__"), key)
    if isinstance(x.type, Static) and is_table(type(cls)):
        return opaque.column(e, cls, key)
    return _call_special(e, "__getitem__", x, key, otherwise="is not subscriptable")


@rule(operator.setitem)
@takes_unions
def _set_item(e: Context, x: Node, key: Node, value: Node, /) -> Node:
    message = "does not support item assignment"
    return e.split(x, lambda x: _call_special(e, "__setitem__", x, key, value, otherwise=message))


@rule(operator.delitem)
def _delete_item(e: Context, x: Node, key: Node, /) -> Node:
    return _call_special(e, "__delitem__", x, key, otherwise="does not support item deletion")


@rule(ops.CONTAINS)
def _contains(e: Context, item: Node, container: Node) -> Node:
    item = e.allocated(item)
    if isinstance(container.type, Array):
        return truth(e, e.call(np.any, e.call(operator.eq, container, item)))
    method = special_method(e, container, "__contains__")
    return truth(e, e.call(contains if method is MISSING else method, container, item))
