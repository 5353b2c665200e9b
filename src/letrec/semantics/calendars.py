"""`datetime`. The fields of its values are native, and all else is Python's own routines.

The type of a result is found by a trial on samples.
"""

from datetime import date, datetime, time, timedelta
from functools import partial
from types import WrapperDescriptorType
from typing import Any

from letrec.errors import Unsupported
from letrec.frontend.ops import Intrinsic
from letrec.host.calendars import FIELDS, call_method
from letrec.infer.classes import class_of
from letrec.infer.inputs import leaf_type
from letrec.infer.interface import Context, rule
from letrec.ir.builder import constant
from letrec.ir.nodes import Node
from letrec.ir.types import STR, Scalar, Static, Tuple, Type
from letrec.library.intrinsics import primitive
from letrec.library.python.calendars import IsoDate, TimeTuple
from letrec.primitives.derivative import NO_DERIVATIVE
from letrec.semantics.host import FAILURES, call_host

_METHOD = Intrinsic("datetime")
_SAMPLES: dict[Any, Any] = {
    date: date(2000, 1, 1),
    datetime: datetime(2000, 1, 1),
    time: time(),
    timedelta: timedelta(1),
}
_PARSERS = ("fromisoformat", "strptime")
_TUPLES = {"timetuple": TimeTuple, "utctimetuple": TimeTuple, "isocalendar": IsoDate}


def attribute(e: Context, value: Node, name: str) -> Node | None:
    """Of one of the classes, or of an instance."""
    cls = value.type.value if isinstance(value.type, Static) else class_of(value.type)
    if isinstance(value.type, Tuple) and name in FIELDS[cls]:
        return e.unpack(value)[FIELDS[cls].index(name)]
    kind: Any = type(member := getattr(cls, name, None))
    if kind in FIELDS:
        return e.pack((e.lift(getattr(member, field)) for field in FIELDS[kind]), kind)
    is_method = callable(member) and not name.startswith("__")
    return e.call(partial, _METHOD, e.pack((), name), value) if is_method else None


def _sample(e: Context, type_: Type) -> Any:
    if isinstance(type_, Tuple) and type_.kind in FIELDS:
        parts = dict(zip(FIELDS[type_.kind], type_.items, strict=True))
        sample = _SAMPLES[type_.kind]
        return sample.replace(tzinfo=_sample(e, parts["tzinfo"])) if "tzinfo" in parts else sample
    if isinstance(type_, Static):
        return type_.value
    if not (isinstance(type_, Scalar) or type_ is STR):
        e.unsupported(f"`datetime` with a value of type {type_} is not supported")
    return "auto" if type_ is STR else class_of(type_)(1)


def _type_of(value: Any) -> Type:
    if isinstance(value, tuple):
        return Tuple(map(_type_of, value))
    kind: Any = type(value)
    return leaf_type(value) or Tuple((_type_of(getattr(value, n)) for n in FIELDS[kind]), kind)


def _call(name: str, e: Context, /, *args: Node, **named: Node) -> Node:
    """A method of `args[0]` or, without a name, a call of that class."""
    values = [e.allocated(value) for value in (*args, *named.values())]

    def prepared(value: Node) -> Node:
        # Rounding to microseconds would pass for a slope of zero.
        is_float = isinstance(value.type, Scalar) and value.type.dtype.kind == "f"
        return e.call(primitive, NO_DERIVATIVE, "datetime", value) if is_float else value

    def call(*values: Node) -> Node:
        receiver, *samples = (_sample(e, value.type) for value in values)
        if name in _PARSERS:
            result = _SAMPLES[receiver]
        else:
            samples = ["T", *samples[1:]] if name == "isoformat" and len(args) > 1 else samples
            given, others = samples[: len(args) - 1], samples[len(args) - 1 :]
            try:
                function = getattr(receiver, name) if name else receiver
                result = function(*given, **dict(zip(named, others, strict=True)))
            except TypeError as error:
                e.invalid(TypeError, str(error), certain=True)
            except (ValueError, OverflowError, Unsupported):
                e.unsupported(f"this form of `{name}` is not supported")
        if result is NotImplemented:
            return constant(result)
        operands = list(map(prepared, values))
        function = partial(call_method, name, getattr(result, "tzinfo", None))
        keywords = dict(zip(named, operands[len(args) :], strict=True))
        raises = (*FAILURES, ZeroDivisionError)
        found = call_host(e, function, _type_of(result), operands[: len(args)], keywords, raises)
        return e.call(_TUPLES[name], *e.unpack(found)) if name in _TUPLES else found

    # A time zone that is None in some values only is a union within the tuple.
    return e.split_all(values, partial(_by_zone, e, call))


def _by_zone(e: Context, call: Any, *values: Node) -> Node:
    for at, value in enumerate(values):
        kind = getattr(value.type, "kind", None)
        if kind in FIELDS and any(len(item.type.members) > 1 for item in e.unpack(value)):

            def rebuilt(*items: Node, at: int = at, kind: Any = kind) -> Node:
                return _by_zone(e, call, *values[:at], e.pack(items, kind), *values[at + 1 :])

            return e.split_all(e.unpack(value), rebuilt)
    return call(*values)  # type: ignore[no-any-return]


@rule(_METHOD)
def _method(e: Context, name: Node, /, *args: Node, **named: Node) -> Node:
    return _call(str(getattr(name.type, "kind", "")), e, *args, **named)


def _construct(cls: type, e: Context, /, *args: Node, **named: Node) -> Node:
    return _call("", e, constant(cls), *args, **named)


for _cls in FIELDS:
    rule(_cls)(partial(_construct, _cls))
    for _name, _member in vars(_cls).items():
        if isinstance(_member, WrapperDescriptorType) and _name != "__getattribute__":
            rule(_member)(partial(_call, _name))
