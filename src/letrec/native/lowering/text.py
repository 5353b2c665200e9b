"""Reading Python's strings in place. They never change, so this needs no GIL."""

from letrec.ir.nodes import Apply
from letrec.ir.types import STR
from letrec.native import cpython, libc
from letrec.native.assembly import I1, I8, I16, I32, I64, PTR, Code, Field, Value, local
from letrec.native.characters import table_address
from letrec.native.layout import Words
from letrec.native.lowering.unit import Unit, lowers
from letrec.primitives.text import CHARACTER, STR_CODE, STR_EQUAL, STR_HASH, STR_LENGTH


@lowers(STR_LENGTH)
def length(f: Code, unit: Unit, node: Apply, text: Words) -> Words:
    return [text[0][cpython.TEXT_LENGTH]]


@lowers(STR_HASH)
def hash_(f: Code, unit: Unit, node: Apply, text: Words) -> Words:
    """It was computed on the way in."""
    return [text[0][cpython.TEXT_HASH]]


def _characters(text: Value) -> tuple[Value, Value]:
    """Where they start, and the bytes of each."""
    state = text[cpython.TEXT_STATE].convert("zext", I64)
    is_ascii = (state & cpython.IS_ASCII).ne(0)
    header = is_ascii.select(state.like(cpython.ASCII_HEADER), cpython.OTHER_HEADER)
    return text + header, state >> 2 & 7


@lowers(STR_CODE)
def code_point(f: Code, unit: Unit, node: Apply, text: Words, index: Words) -> Words:
    (first, size), code = _characters(text[0]), f.variable(I64, 0)
    for width, unit_type in ((1, I8), (2, I16), (4, I32)):
        with f.when(size.eq(width)):
            code.value = (first + index[0] * width)[Field(0, unit_type)].convert("zext", I64)
    return [code.value]


@lowers(CHARACTER)
def character(f: Code, unit: Unit, node: Apply, code: Words) -> Words:
    string = (f.module.symbol(f, table_address) + code[0] * 8)[Field(0, PTR)]
    return [string, *unit.layouts.null(f, STR)[1:]]


@local(I1, PTR, PTR)
def same_text(f: Code, a: Value, b: Value) -> None:
    with f.block() as decided:
        f.leave_if(a.eq(b) | a.eq(0) | b.eq(0), decided)
        f.leave_if(a[cpython.TEXT_HASH].ne(b[cpython.TEXT_HASH]), decided)
        (ours, width), (theirs, other_width) = _characters(a), _characters(b)
        length = a[cpython.TEXT_LENGTH]
        f.leave_if(length.ne(b[cpython.TEXT_LENGTH]) | width.ne(other_width), decided)
        f.ret(libc.memcmp(f, ours, theirs, length * width).eq(0))
    f.ret(a.eq(b))


@lowers(STR_EQUAL)
def str_equal(f: Code, unit: Unit, node: Apply, a: Words, b: Words) -> Words:
    return [a[0].eq(b[0]) if cpython.STRINGS_ARE_INTERNED else same_text(f, a[0], b[0])]
