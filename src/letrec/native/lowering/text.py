"""Reading Python's strings in place. They never change, so this needs no GIL."""

from letrec.ir.nodes import Apply
from letrec.ir.types import STR
from letrec.native import cpython
from letrec.native.assembly import I8, I16, I32, I64, PTR, Code, Field
from letrec.native.characters import table_address
from letrec.native.layout import Words
from letrec.native.lowering.unit import Unit, lowers
from letrec.primitives.text import CHARACTER, STR_CODE, STR_EQUAL, STR_HASH, STR_LENGTH


@lowers(STR_LENGTH)
def length(f: Code, unit: Unit, node: Apply, text: Words) -> Words:
    return [text[0][cpython.TEXT_LENGTH]]


@lowers(STR_HASH)
def hash_(f: Code, unit: Unit, node: Apply, text: Words) -> Words:
    """Interning has computed it."""
    return [text[0][cpython.TEXT_HASH]]


@lowers(STR_CODE)
def code_point(f: Code, unit: Unit, node: Apply, text: Words, index: Words) -> Words:
    state, code = text[0][cpython.TEXT_STATE], f.variable(I64, 0)
    header = (
        (state & cpython.IS_ASCII)
        .ne(0)
        .select(f.value(I64, cpython.ASCII_HEADER), cpython.OTHER_HEADER)
    )
    for width, unit_type in ((1, I8), (2, I16), (4, I32)):
        with f.when((state >> 2 & 7).eq(width)):
            place = text[0] + (header + index[0] * width)
            code.value = place[Field(0, unit_type)].convert("zext", I64)
    return [code.value]


@lowers(CHARACTER)
def character(f: Code, unit: Unit, node: Apply, code: Words) -> Words:
    string = (f.module.symbol(f, table_address) + code[0] * 8)[Field(0, PTR)]
    return [string, *unit.layouts.null(f, STR)[1:]]


@lowers(STR_EQUAL)
def str_equal(f: Code, unit: Unit, node: Apply, a: Words, b: Words) -> Words:
    return [a[0].eq(b[0])]
