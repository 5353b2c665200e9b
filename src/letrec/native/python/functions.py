"""Reading a `lambda`, local function or `partial` of Python's straight from its memory."""

from functools import partial
from types import FunctionType

from letrec.host.closures import Itself, PythonFunction, PythonPartial
from letrec.host.unbound import MISSING
from letrec.native import cpython
from letrec.native.assembly import I1, Value
from letrec.native.python.routines import crossing


def _defaults(kind: PythonFunction) -> tuple[int, tuple[str, ...]]:
    """How many go by position, and the names of the others."""
    count = len(set(kind.defaults) & set(kind.code.co_varnames[: kind.code.co_argcount]))
    return count, kind.defaults[count:]


def is_of_kind(python: Value, kind: PythonFunction) -> Value:
    f, (count, names) = python.code, _defaults(kind)
    accepted = f.variable(I1, False)
    with f.block() as no:
        f.leave_if(python[cpython.CLASS].ne(f.module.object(f, FunctionType)), no)
        f.leave_if(python[cpython.FUNCTION_CODE].ne(f.module.object(f, kind.code)), no)
        f.leave_if(python[cpython.FUNCTION_GLOBALS].ne(f.module.object(f, kind.globals)), no)
        for field, wanted in (
            (cpython.FUNCTION_DEFAULTS, count),
            (cpython.FUNCTION_KEYWORD_DEFAULTS, names),
        ):
            if wanted:
                f.leave_if(python[field].eq(0), no)
        with f.when(python[cpython.FUNCTION_DEFAULTS].ne(0)):
            f.leave_if(python[cpython.FUNCTION_DEFAULTS][cpython.SIZE].ne(count), no)
        with f.when(python[cpython.FUNCTION_KEYWORD_DEFAULTS].ne(0)):
            keys = f.module.object(f, names)
            f.leave_if(~crossing.is_dict_of(f, python[cpython.FUNCTION_KEYWORD_DEFAULTS], keys), no)
        accepted.value = True
    return accepted.value


def _part(python: Value, name: str) -> Value:
    return crossing.attribute(python.code, python, python.code.module.name(python.code, name))


def is_partial(python: Value, kind: PythonPartial) -> Value:
    f = python.code
    accepted = f.variable(I1, False)
    with f.block() as no:
        f.leave_if(python[cpython.CLASS].ne(f.module.object(f, partial)), no)
        f.leave_if(_part(python, "args")[cpython.SIZE].ne(kind.count), no)
        keys = f.module.object(f, kind.keywords)
        accepted.value = crossing.is_dict_of(f, _part(python, "keywords"), keys)
    return accepted.value


def items(python: Value, kind: PythonFunction | PythonPartial) -> list[Value]:
    """What `kind.items` gives. Each is kept, as reading one may run code that drops another."""
    found = _presets(python, kind) if isinstance(kind, PythonPartial) else _captured(python, kind)
    for item in found:
        crossing.keep(python.code, item)
    return [python, *found]


def _presets(python: Value, kind: PythonPartial) -> list[Value]:
    f, args, keywords = python.code, _part(python, "args"), _part(python, "keywords")
    return [
        _part(python, "func"),
        *(args[cpython.tuple_item(index)] for index in range(kind.count)),
        *(crossing.dict_item(f, keywords, f.module.name(f, name)) for name in kind.keywords),
    ]


def _captured(python: Value, kind: PythonFunction) -> list[Value]:
    f, (count, names) = python.code, _defaults(kind)
    found = []
    for index in range(len(kind.code.co_freevars)):
        held = python[cpython.FUNCTION_CELLS][cpython.tuple_item(index)][cpython.CELL_CONTENTS]
        held = held.eq(python).select(f.module.object(f, Itself.FUNCTION), held)
        found.append(held.eq(0).select(f.module.object(f, MISSING), held))
    found += [
        python[cpython.FUNCTION_DEFAULTS][cpython.tuple_item(index)] for index in range(count)
    ]
    found += [
        crossing.dict_item(f, python[cpython.FUNCTION_KEYWORD_DEFAULTS], f.module.name(f, n))
        for n in names
    ]
    return found
