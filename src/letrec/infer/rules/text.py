"""The operations on strings that are left to Python, one call at a time."""

from collections.abc import Callable
from functools import partial
from typing import Any

from letrec.frontend.bindings import MISSING
from letrec.infer.calls import Caller, rule
from letrec.infer.rules.host import FAILURES, call_host
from letrec.infer.starred import takes_any_count
from letrec.ir.builder import constant
from letrec.ir.nodes import Node
from letrec.ir.types import (
    BOOL,
    FLOAT,
    INT,
    ITEM,
    STR,
    List,
    Scalar,
    Tuple,
    Type,
)
from letrec.library.numbers import parse_number, round_to_digits
from letrec.library.registry import takes_unions

_METHODS: dict[Type, str] = {
    STR: "__add__ __getitem__ __mod__ __mul__ __rmul__ capitalize casefold center format ljust "
    "lower lstrip removeprefix removesuffix replace rjust rstrip strip swapcase title upper zfill",
    BOOL: "__contains__ __ge__ __gt__ __le__ __lt__ endswith isalnum isalpha isdecimal isdigit "
    "isidentifier islower isnumeric isspace isupper startswith",
    INT: "__len__ count find index rfind rindex",
    Tuple([STR] * 3): "partition rpartition",
}


def _pure(
    function: Callable[..., Any], result: Type, e: Caller, *args: Node, **named: Node
) -> Node:
    """A function of its arguments alone, which is run now if they are all plain constants."""
    known = [
        e.known(arg) if isinstance(arg.type, Scalar) or arg.type is STR else MISSING for arg in args
    ]
    if not named and not any(value is MISSING for value in known):
        try:
            return e.lift(function(*known))
        except FAILURES as error:
            e.fail(type(error), "{}", constant(str(error)))
    return call_host(e, function, result, args, named)


def _pieces(method: Callable[..., Any], e: Caller, *args: Node, **named: Node) -> Node:
    """A method that gives a list of strings, which the program may go on to fill with more."""
    strings = e.heap_type(List())
    e.lattice.widen(strings, ITEM, STR)
    return call_host(e, method, strings, args, named)


for _splitter in (str.split, str.rsplit, str.splitlines):
    rule(_splitter)(partial(_pieces, _splitter))

for _result, _names in _METHODS.items():
    for _name in _names.split():
        _method = getattr(str, _name)
        rule(_method)(takes_any_count(takes_unions(partial(_pure, _method, _result))))

rule(ord)(partial(_pure, ord, INT))
for _function in (chr, format, repr):
    rule(_function)(takes_unions(partial(_pure, _function, STR)))


@rule(str)
def _to_string(e: Caller, value: Node | None = None, /) -> Node:
    value = e.allocated(value or constant(""))
    return value if value.type is STR else _pure(str, STR, e, value)


@rule(str.join)
def _join(e: Caller, separator: Node, pieces: Node, /) -> Node:
    return call_host(e, str.join, STR, [separator, e.call(list, pieces)])


@rule(parse_number)
def _parse_number(e: Caller, cls: Node, text: Node) -> Node:
    return _pure(e.known(cls), INT if e.known(cls) is int else FLOAT, e, text)


@rule(round_to_digits)
def _round_to_digits(e: Caller, number: Node, digits: Node) -> Node:
    return _pure(round, INT if number.type is BOOL else number.type, e, number, digits)
