"""The code that reads the table of `call_table.py`: guards, externals and the choice of a row."""

import builtins

from letrec.host.entry import Mismatch
from letrec.host.unbound import MISSING
from letrec.native import cpython
from letrec.native.assembly import I1, I64, PTR, BasicBlock, Code, Field, Module, Value
from letrec.native.jit import linker
from letrec.native.jit.loader import Image
from letrec.native.python.call_table import FORWARD, MOST_VALUES, NAME, Source
from letrec.native.target import Target

_ITEM = Field(0, PTR)
_FUNCTION, _TABLE, _SAME, _OTHERWISE = map(cpython.tuple_item, range(4))
_CODE, _KEYWORDS, _NO_EXTERNALS = (Field(8 * index, PTR) for index in range(3))
_COUNT, _GUARDS, _EXTERNALS = (Field(8 * index, I64) for index in range(3, 6))
_HEADER_SIZE = 48
_SOURCE, _INDEX = Field(0, I64), Field(8, I64)
_HOLDER, _NAME, _GET, _SUBJECT = (Field(8 * index, PTR) for index in range(1, 5))
_READ_SIZE = 40
_EQUAL = 2


def _read(
    f: Code, read: Value, values: Value, failed: BasicBlock, as_expected: BasicBlock | None = None
) -> Value:
    """A new reference to the value that a read gives. A guard that holds can mostly do without."""
    borrowed, owned = f.label([PTR]), f.label([PTR])
    holder, name, source = read[_HOLDER], read[_NAME], read[_SOURCE]

    def take(value: Value, label: BasicBlock = borrowed) -> None:
        with f.when(value.ne(0)):
            f.jump(label, [value])

    with f.when(source.eq(Source.CODE)):
        take(cpython.function_code(f, holder))
    with f.when(source.eq(Source.GLOBAL)):
        take(cpython.borrow_item_or_error(f, holder, name))
        builtin_names = cpython.module_dict(f, f.module.object(f, builtins))
        take(cpython.borrow_item_or_error(f, builtin_names, name))
    with f.when(source.eq(Source.MEMBER)):
        take(cpython.class_member(f, holder, name))
        f.jump(borrowed, [f.module.object(f, MISSING)])
    with f.when(source.eq(Source.CELL)):
        take(cpython.cell_content(f, holder), owned)
    with f.when(source.eq(Source.DEFAULTS)):
        take(cpython.function_defaults(f, holder))
    with f.when(source.eq(Source.ARGUMENT)):
        f.jump(borrowed, [(values + read[_INDEX] * 8)[_ITEM]])
    with f.when(source.eq(Source.ATTRIBUTE)):
        take(cpython.get_attribute(f, holder, name), owned)
    with f.when(source.eq(Source.ERROR_STATE)):
        found = f.spill([f.value(PTR, 0)])
        cpython.context_variable(f, holder, 0, found)
        with f.when(found[_ITEM].eq(name)):
            cpython.decref(f, found[_ITEM])
            f.jump(borrowed, [f.module.object(f, False)])
        cpython.decref(f, found[_ITEM])
    with f.when(cpython.error_occurred(f).ne(0)):
        f.leave_if(cpython.error_matches(f, f.module.object(f, Exception)).eq(0), failed)
        cpython.clear_error(f)
    take(cpython.call_with(f, read[_GET], 0, 0, 0), owned)
    f.jump(failed)
    (value,) = f.place(borrowed)
    if as_expected:
        f.leave_if(value.eq(read[_SUBJECT]), as_expected)
    cpython.incref(f, value)
    f.jump(owned, [value])
    return f.place(owned)[0]


def _guard(
    f: Code, read: Value, values: Value, same: Value, unfit: BasicBlock, failed: BasicBlock
) -> None:
    with f.block() as passed:
        value, expected = _read(f, read, values, failed, passed), read[_SUBJECT]
        holds = f.variable(I1, value.eq(expected))
        with f.when(~holds.value & value[cpython.CLASS].eq(expected[cpython.CLASS])):
            answer = cpython.call_with(f, same, f.spill([value, expected]), 2, 0)
            with f.when(answer.eq(0)):
                cpython.decref(f, value)
                f.jump(failed)
            holds.value = answer.eq(f.module.object(f, True))
            cpython.decref(f, answer)
        cpython.decref(f, value)
        f.leave_if(~holds.value, unfit)


def _externals(f: Code, reads: Value, count: Value, values: Value, failed: BasicBlock) -> Value:
    outside, made, dropped = cpython.new_dict(f), f.label(), f.label()
    f.leave_if(outside.eq(0), failed)
    with f.range(0, count) as index:
        read = reads + index * _READ_SIZE
        value = _read(f, read, values, dropped)
        status = cpython.set_item(f, outside, read[_SUBJECT], value)
        cpython.decref(f, value)
        f.leave_if(status.ne(0), dropped)
    f.jump(made)
    f.place(dropped)
    cpython.decref(f, outside)
    f.jump(failed)
    f.place(made)
    return outside


def _try_row(
    f: Code, row: Value, operands: Value, same: Value, unfit: BasicBlock, failed: BasicBlock
) -> None:
    """Return from the function, unless the row does not take the values."""
    values, count = operands + 8, row[_COUNT]
    guards = row + _HEADER_SIZE + count * 8
    with f.range(0, row[_GUARDS]) as index:
        _guard(f, guards + index * _READ_SIZE, values, same, unfit, failed)
    operands[_ITEM], has_externals = row[_NO_EXTERNALS], row[_EXTERNALS].ne(0)
    with f.when(has_externals):
        reads = guards + row[_GUARDS] * _READ_SIZE
        operands[_ITEM] = _externals(f, reads, row[_EXTERNALS], values, failed)
    result = cpython.call_with(f, row[_CODE], operands, count + 1, 0)
    with f.when(has_externals):
        cpython.decref(f, operands[_ITEM])
    with f.when(result.ne(0)):
        f.ret(result)
    f.leave_if(cpython.error_matches(f, f.module.object(f, Mismatch)).eq(0), failed)
    cpython.clear_error(f)


def _choose(f: Code, state: Value, args: Value, positional: Value, keywords: Value) -> None:
    failed, count = f.label(), f.variable(I64, positional + 1)
    with f.when(keywords.ne(0)):
        count.value += keywords[cpython.SIZE]
    with f.when(count.value <= MOST_VALUES):
        operands, table = f.reserve(f"[{1 + MOST_VALUES} x ptr]"), state[_TABLE]
        values = operands + 8
        values[_ITEM] = state[_FUNCTION]
        with f.range(1, count.value) as index:
            (values + index * 8)[_ITEM] = (args + index * 8)[Field(-8, PTR)]
        with f.range(0, 2) as round_, f.range(0, table[cpython.SIZE]) as at, f.block() as unfit:
            row = (table + at * 8)[cpython.tuple_item(0)] + cpython.BYTES_CONTENT_OFFSET
            f.leave_if(row[_COUNT].ne(count.value), unfit)
            with f.when(row[_KEYWORDS].ne(keywords)):
                f.leave_if(row[_KEYWORDS].eq(0) | keywords.eq(0), unfit)
                equal = cpython.compare(f, row[_KEYWORDS], keywords, _EQUAL)
                f.leave_if(equal < 0, failed)
                f.leave_if(equal.eq(0), unfit)
            is_likely = f.variable(I1, True)
            with f.range(1, count.value) as index:
                cls = (row + index * 8)[Field(_HEADER_SIZE, PTR)]
                is_likely.value &= (values + index * 8)[_ITEM][cpython.CLASS].eq(cls)
            f.leave_if(is_likely.value.ne(round_.eq(0)), unfit)
            _try_row(f, row, operands, state[_SAME], unfit, failed)
    f.ret(cpython.call_with(f, state[_OTHERWISE], args, positional, keywords))
    f.place(failed)
    f.ret(f.value(PTR, 0))


def _forward(f: Code, call_offset: int, instance: Value, *call: Value) -> None:
    function = instance[Field(call_offset, PTR)]
    with f.when(function.eq(0)):
        error, text = f.module.object(f, TypeError), "`__call__` has been deleted"
        cpython.set_error_text(f, error, f.module.string(f, text))
        f.ret(function)
    cpython.incref(f, function)  # the call may put another in its place
    result = cpython.call_with(f, function, *call)
    cpython.decref(f, function)
    f.ret(result)


def image(call_offset: int) -> Image:
    cpython.check_layouts()
    module = Module()
    f = Code(module, [PTR, PTR, I64, PTR], context=False)
    _choose(f, *f.parameters)
    module.define(NAME, PTR, f)
    f = Code(module, [PTR, PTR, I64, PTR], context=False)
    _forward(f, call_offset, *f.parameters)
    module.define(FORWARD, PTR, f)
    code = linker.assemble(Target("generic"), module.text())
    return Image.of(module, code, NAME, FORWARD)
