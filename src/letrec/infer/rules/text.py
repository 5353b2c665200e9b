"""Strings, `print` and `callback`: what is left to Python, one call at a time."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from letrec.frontend.bindings import MISSING
from letrec.infer.calls import Caller, rule
from letrec.infer.classes import missing_in_python
from letrec.infer.rules.trees import snapshot
from letrec.ir.builder import constant
from letrec.ir.nodes import Node
from letrec.ir.types import (
    BOOL,
    FLOAT,
    INT,
    ITEM,
    NONE,
    STR,
    Heap,
    List,
    Scalar,
    Static,
    Tuple,
    Type,
    parts,
    union,
)
from letrec.library.numbers import parse_number, round_to_digits
from letrec.library.registry import takes_unions
from letrec.primitives.host import CALL_HOST, Host
from letrec.wrappers import callback

_FAILURES = (IndexError, KeyError, OverflowError, TypeError, ValueError)

_METHODS: dict[Type, str] = {
    STR: "__add__ __getitem__ __mod__ __mul__ __rmul__ capitalize casefold center format ljust "
    "lower lstrip removeprefix removesuffix replace rjust rstrip strip swapcase title upper zfill",
    BOOL: "__contains__ __ge__ __gt__ __le__ __lt__ endswith isalnum isalpha isdecimal isdigit "
    "isidentifier islower isnumeric isspace isupper startswith",
    INT: "__len__ count find index rfind rindex",
    Tuple([STR] * 3): "partition rpartition",
}


def call_host(
    e: Caller,
    function: Callable[..., Any],
    result: Type,
    args: Sequence[Node],
    named: dict[str, Node],
) -> Node:
    """Call a Python function on copies of the arguments. Under `try`, it returns its failures."""
    values = [snapshot(e, e.allocated(value)) for value in (*args, *named.values())]
    if stranger := missing_in_python(value.type for value in values):
        e.unsupported(f"a value of type {stranger} cannot be handed to Python")
    names, count, name = tuple(named), len(args), getattr(function, "__name__", "call")

    def call(*given: Any) -> Any:
        return function(*given[:count], **dict(zip(names, given[count:], strict=True)))

    def attempt(*given: Any) -> Any:
        try:
            return (call(*given),)
        except _FAILURES as error:
            return next(cls for cls in _FAILURES if isinstance(error, cls)), str(error)

    if not e.handler:
        return e.emit(CALL_HOST, *values, attr=Host(name, call), type=result)
    outcomes = union([Tuple([result]), Tuple([union(map(Static, _FAILURES)), STR])])
    outcome = e.emit(CALL_HOST, *values, attr=Host(name, attempt), type=outcomes)

    def finish(outcome: Node) -> Node:
        first, *message = e.unpack(outcome)
        return e.throw(e.call(first, *message)) if message else first

    return e.split(outcome, finish)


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
        except _FAILURES as error:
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
        rule(_method)(takes_unions(partial(_pure, _method, _result)))

rule(ord)(partial(_pure, ord, INT))
for _function in (chr, format, repr):
    rule(_function)(takes_unions(partial(_pure, _function, STR)))


@rule(str)
def _to_string(e: Caller, value: Node | None = None, /) -> Node:
    value = e.allocated(value or constant(""))
    return value if value.type is STR else _pure(str, STR, e, value)


@rule(str.join)
def _join(e: Caller, separator: Node, pieces: Node, /) -> Node:
    return call_host(e, str.join, STR, [separator, e.call(list, pieces)], {})


@rule(parse_number)
def _parse_number(e: Caller, cls: Node, text: Node) -> Node:
    return _pure(e.known(cls), INT if e.known(cls) is int else FLOAT, e, text)


@rule(round_to_digits)
def _round_to_digits(e: Caller, number: Node, digits: Node) -> Node:
    return _pure(round, INT if number.type is BOOL else number.type, e, number, digits)


@rule(print)
@takes_unions
def _print(e: Caller, *values: Node, **options: Node) -> Node:
    return call_host(e, print, NONE, values, options)


@rule(callback)
@takes_unions
def _callback(e: Caller, f: Node, /, *args: Node, result_like: Node | None = None) -> Node:
    if e.handler:
        e.unsupported("`callback` inside `try` is not supported", "catch in the function it calls")
    if not isinstance(f.type, Static):
        e.unsupported("`callback` needs a function from outside", "define it outside compiled code")
    result = e.allocated(result_like).type if result_like else NONE
    if any(isinstance(part, Heap) for part in parts(result)) or missing_in_python([result]):
        e.unsupported("`callback` can only give numbers, arrays, strings and tuples of them")
    return call_host(e, f.type.value, result, args, {})
