"""The operations on strings that programs loop over. The rest are calls of CPython's own."""

from typing import Any

from letrec.frontend.ops import Intrinsic
from letrec.library.intrinsics import as_index, primitive, push
from letrec.library.registry import outlined
from letrec.primitives.text import CHARACTER, STR_CODE, STR_LENGTH

in_python = Intrinsic("str")
"""`(function, *args)`: CPython's own routine."""


def add_piece(text: Any, pieces: Any, piece: Any) -> Any:
    if type(text) is str:
        if type(piece) is str:
            push(pieces, piece)
            return text
        text = join_pieces(text, pieces)
    text += piece
    return text


def join_pieces(text: str, pieces: Any) -> str:
    if pieces:
        text += "".join(pieces)
        pieces.clear()
    return text


def length(text: Any, /) -> int:
    return primitive(STR_LENGTH, None, text)


def _code(text: str, index: int) -> int:
    return primitive(STR_CODE, None, text, index)


def code_of(text: Any, /) -> int:
    if not isinstance(text, str) or len(text) != 1:
        raise TypeError("ord() expected a character")
    return _code(text, 0)


def character(number: Any, /) -> str:
    code = as_index(number)
    return primitive(CHARACTER, None, code) if 0 <= code < 256 else in_python(chr, code)


def item(text: Any, key: Any, /) -> str:
    if isinstance(key, slice):
        return in_python(str.__getitem__, text, key)
    index, count = as_index(key), len(text)
    if not -count <= index < count:
        raise IndexError("string index out of range")
    return character(_code(text, index + count if index < 0 else index))


@outlined
def _has_code(text: str, code: int) -> bool:
    return any(_code(text, index) == code for index in range(len(text)))


def contains(text: Any, part: Any, /) -> bool:
    if not isinstance(part, str):
        raise TypeError("'in <string>' requires a string as its left operand")
    if len(part) == 1:
        return _has_code(text, _code(part, 0))
    return in_python(str.__contains__, text, part)


@outlined
def difference(a: str, b: str) -> int:
    """A number with the sign of their order."""
    for index in range(min(len(a), len(b))):
        if (gap := _code(a, index) - _code(b, index)) != 0:
            return gap
    return len(a) - len(b)


def ordered(relation: Any, a: Any, b: Any, /) -> bool:
    return relation(difference(a, b), 0)


def classified(method: Any, low: int, high: int, text: Any, /) -> bool:
    """A test such as `isdigit`. The bits of `low` and `high` say which ASCII codes pass it."""
    if len(text) == 1 and (code := _code(text, 0)) < 128:
        return (low if code < 64 else high) >> (code & 63) & 1 == 1
    return in_python(method, text)
