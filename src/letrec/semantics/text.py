"""Strings. What `library/python/strings.py` does not have is left to Python, one call at a time."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from letrec.frontend import ops
from letrec.host.unbound import MISSING
from letrec.infer.interface import Context, rule
from letrec.infer.starred import takes_any_count
from letrec.ir.builder import constant
from letrec.ir.nodes import Node
from letrec.ir.types import BOOL, FLOAT, INT, ITEM, STR, List, Scalar, Tuple, Type
from letrec.library.python import strings
from letrec.library.python.numbers import parse_number, round_to_digits
from letrec.library.python.tables import new_table
from letrec.library.registry import implements, takes_unions
from letrec.semantics.host import FAILURES, call_host

_METHODS: dict[Type, str] = {
    STR: "__add__ __getitem__ __mod__ __mul__ __rmul__ capitalize casefold center expandtabs "
    "format format_map ljust lower lstrip removeprefix removesuffix replace rjust rstrip strip "
    "swapcase title translate upper zfill",
    BOOL: "__contains__ endswith isalnum isalpha isascii isdecimal isdigit "
    "isidentifier islower isnumeric isprintable isspace istitle isupper startswith",
    INT: "count find index rfind rindex",
    Tuple([STR] * 3): "partition rpartition",
}
_RESULTS: dict[Any, Type] = {
    **{getattr(str, name): result for result, names in _METHODS.items() for name in names.split()},
    **dict.fromkeys((ascii, bin, chr, format, hex, oct, repr), STR),
}


def _folded(
    function: Callable[..., Any], e: Context, args: Sequence[Node], named: dict[str, Node]
) -> Node | None:
    """The value of a function of its arguments alone, if they are all plain constants."""
    known = [
        e.known(arg) if isinstance(arg.type, Scalar) or arg.type is STR else MISSING for arg in args
    ]
    if named or any(value is MISSING for value in known):
        return None
    try:
        return e.lift(function(*known))
    except FAILURES as error:
        e.fail(type(error), "{}", constant(str(error)))


def _pure(
    function: Callable[..., Any], result: Type, e: Context, *args: Node, **named: Node
) -> Node:
    return _folded(function, e, args, named) or call_host(e, function, result, args, named)


def _native(
    function: Callable[..., Any], routine: tuple[Any, ...], e: Context, *args: Node
) -> Node:
    args = tuple(map(e.allocated, args))
    return _folded(function, e, args, {}) or e.call(*routine, *args)


@rule(strings.in_python)
def _in_python(e: Context, function: Node, *args: Node) -> Node:
    return call_host(e, e.known(function), _RESULTS[e.known(function)], args)


def _ascii_bits(test: Callable[[str], bool], start: int) -> int:
    bits = sum(test(chr(start + index)) << index for index in range(64))
    return bits - (bits >> 63 << 64)


def _pieces(method: Callable[..., Any], e: Context, *args: Node, **named: Node) -> Node:
    """A method that gives a list of strings, which the program may go on to fill with more."""
    pieces = e.heap_type(List())
    e.lattice.widen(pieces, ITEM, STR)
    return call_host(e, method, pieces, args, named)


for _splitter in (str.split, str.rsplit, str.splitlines):
    rule(_splitter)(partial(_pieces, _splitter))

for _function, _result in _RESULTS.items():
    rule(_function)(takes_any_count(takes_unions(partial(_pure, _function, _result))))
_NATIVE: dict[Any, tuple[Any, ...]] = {
    ord: (strings.code_of,),
    chr: (strings.character,),
    str.__len__: (strings.length,),
    str.__getitem__: (strings.item,),
    str.__contains__: (strings.contains,),
}
for _name in ("__lt__", "__le__", "__gt__", "__ge__"):
    _NATIVE[getattr(str, _name)] = strings.ordered, getattr(operator, _name)
for _test in (str.isalnum, str.isalpha, str.isdigit, str.islower, str.isspace, str.isupper):
    _NATIVE[_test] = strings.classified, _test, _ascii_bits(_test, 0), _ascii_bits(_test, 64)
for _function, _routine in _NATIVE.items():
    rule(_function)(partial(_native, _function, _routine))


@rule(str)
def _to_string(e: Context, value: Node | None = None, /) -> Node:
    value = e.allocated(value or constant(""))
    return value if value.type is STR else _pure(str, STR, e, value)


implements(ops.ADD_PIECE)(strings.add_piece)


@rule(ops.JOIN_PIECES)
def _join_pieces(e: Context, text: Node, pieces: Node) -> Node:
    return e.call(strings.join_pieces, text, pieces) if text.type is STR else text


@rule(str.join)
def _join(e: Context, separator: Node, pieces: Node, /) -> Node:
    return call_host(e, str.join, STR, [separator, e.call(list, pieces)])


@rule(parse_number)
def _parse_number(e: Context, cls: Node, *text: Node) -> Node:
    return _pure(e.known(cls), INT if e.known(cls) is int else FLOAT, e, *text)


@rule(round_to_digits)
def _round_to_digits(e: Context, number: Node, digits: Node) -> Node:
    return _pure(round, INT if number.type is BOOL else number.type, e, number, digits)


@rule(str.maketrans)
def _translation(e: Context, *args: Node) -> Node:
    table = e.call(new_table, ((0, None), (0, 0), (0, ""))).type
    return call_host(e, str.maketrans, table, args)
