"""What generated code knows of CPython and NumPy: functions and private layouts."""

import ctypes
import sys
from functools import partial
from typing import Any

import numpy as np

from letrec.errors import CompileError
from letrec.host.routines import numpy_routine
from letrec.native.assembly import F64, I8, I32, I64, PTR, VOID, Field, Routine, foreign
from letrec.native.fields import peek
from letrec.platforms import NO_MACHINE_CODE

REFERENCES = Field(0, I64)
CLASS = Field(8, PTR)
SIZE = Field(16, I64)
NUMBER_OFFSET = 16
"""Where a `float` and every NumPy scalar keep their value."""
FIRST_DIGIT = Field(24, I32)
INTS_ARE_TAGGED = sys.version_info >= (3, 12)
"""The `SIZE` of an int is its count of digits, times its sign. Tagged, it is eight times that
count, with one less the sign in the lowest two bits."""
LIST_ITEMS = Field(24, PTR)
TUPLE_ITEMS_OFFSET = tuple.__basicsize__
TUPLE_HASH = Field(24, I64) if sys.version_info >= (3, 14) else None
"""Where a tuple remembers its hash, or -1 until it is asked for."""

BYTES_CONTENT_OFFSET = bytes.__basicsize__ - 1

TEXT_LENGTH, TEXT_HASH, TEXT_STATE = Field(16, I64), Field(24, I64), Field(32, I8)
IS_ASCII = 1 << 6
"""In a string's state, whose bits 2 to 4 give the bytes of a character."""
STRINGS_ARE_INTERNED = sys.version_info[:2] != (3, 12)
"""Whether equal strings in a call are one object. On 3.12 an interned string is never freed."""
ASCII_HEADER = sys.getsizeof("") - 1
OTHER_HEADER = sys.getsizeof(chr(256) * 2) - 3 * 2

FUNCTION_GLOBALS = Field(16, PTR)
FUNCTION_CODE = Field(48, PTR)
FUNCTION_DEFAULTS = Field(56, PTR)
FUNCTION_KEYWORD_DEFAULTS = Field(64, PTR)
FUNCTION_CELLS = Field(72, PTR)
CELL_CONTENTS = Field(16, PTR)

ARRAY_DATA = Field(16, PTR)
ARRAY_RANK = Field(24, I32)
ARRAY_EXTENTS = Field(32, PTR)
ARRAY_STRIDES = Field(40, PTR)
ARRAY_DTYPE = Field(56, PTR)
ARRAY_FLAGS = Field(64, I32)
ALIGNED, WRITEABLE = 0x100, 0x400
DTYPE_KIND = Field(24, I8)
DTYPE_ORDER = Field(26, I8)
DTYPE_SIZE = Field(40, I64)

incref = foreign("Py_IncRef", VOID, PTR)
decref = foreign("Py_DecRef", VOID, PTR)
release_gil = foreign("PyEval_SaveThread", PTR)
acquire_gil = foreign("PyEval_RestoreThread", VOID, PTR)
check_signals = foreign("PyErr_CheckSignals", I32)
pause_collector = foreign("PyGC_Disable", I32)
resume_collector = foreign("PyGC_Enable", I32)
error_matches = foreign("PyErr_ExceptionMatches", I32, PTR)
error_occurred = foreign("PyErr_Occurred", PTR)
clear_error = foreign("PyErr_Clear", VOID)
fetch_error = foreign("PyErr_Fetch", VOID, PTR, PTR, PTR)
restore_error = foreign("PyErr_Restore", VOID, PTR, PTR, PTR)
set_error = foreign("PyErr_SetObject", VOID, PTR, PTR)
set_error_text = foreign("PyErr_SetString", VOID, PTR, PTR)
call_object = foreign("PyObject_CallObject", PTR, PTR, PTR)
call_with_one = foreign("PyObject_CallOneArg", PTR, PTR, PTR)
call_with = foreign("PyObject_Vectorcall", PTR, PTR, PTR, I64, PTR)
get_attribute = foreign("PyObject_GetAttr", PTR, PTR, PTR)
get_stored_attribute = foreign("PyObject_GenericGetAttr", PTR, PTR, PTR)
set_attribute = foreign("PyObject_GenericSetAttr", I32, PTR, PTR, PTR)
instance_dict = foreign("PyObject_GenericGetDict", PTR, PTR, PTR)
class_member = foreign("_PyType_Lookup", PTR, PTR, PTR)
module_dict = foreign("PyModule_GetDict", PTR, PTR)
context_variable = foreign("PyContextVar_Get", I32, PTR, PTR, PTR)
cell_content = foreign("PyCell_Get", PTR, PTR)
function_code = foreign("PyFunction_GetCode", PTR, PTR)
function_defaults = foreign("PyFunction_GetDefaults", PTR, PTR)
compare = foreign("PyObject_RichCompareBool", I32, PTR, PTR, I32)
new_instance = foreign("PyType_GenericAlloc", PTR, PTR, I64)
new_bool = foreign("PyBool_FromLong", PTR, I64)
new_int = foreign("PyLong_FromLongLong", PTR, I64)
new_float = foreign("PyFloat_FromDouble", PTR, F64)
int_value = foreign("PyLong_AsLongLongAndOverflow", I64, PTR, PTR)
size_of = foreign("PyObject_Size", I64, PTR)
hash_of = foreign("PyObject_Hash", I64, PTR)
intern = foreign("PyUnicode_InternInPlace", VOID, PTR)
compare_strings = foreign("PyUnicode_Compare", I32, PTR, PTR)
new_tuple = foreign("PyTuple_New", PTR, I64)
new_list = foreign("PyList_New", PTR, I64)
append_item = foreign("PyList_Append", I32, PTR, PTR)
set_list_slice = foreign("PyList_SetSlice", I32, PTR, I64, I64, PTR)
new_dict = foreign("PyDict_New", PTR)
dict_size = foreign("PyDict_Size", I64, PTR)
dict_next = foreign("PyDict_Next", I32, PTR, PTR, PTR, PTR)
borrow_item = foreign("PyDict_GetItem", PTR, PTR, PTR)
borrow_item_or_error = foreign("PyDict_GetItemWithError", PTR, PTR, PTR)
set_item = foreign("PyDict_SetItem", I32, PTR, PTR, PTR)
delete_item = foreign("PyDict_DelItem", I32, PTR, PTR)
new_capsule = foreign("PyCapsule_New", PTR, PTR, PTR, PTR)
capsule_content = foreign("PyCapsule_GetPointer", PTR, PTR, PTR)


def tuple_item(index: int) -> Field:
    return Field(TUPLE_ITEMS_OFFSET + 8 * index, PTR)


def _numpy(name: str, index: int, result: str, *parameters: str) -> Routine:
    return foreign(f"numpy.{name}", result, *parameters, address=partial(numpy_routine, index))


new_numpy_scalar = _numpy("scalar", 60, PTR, PTR, PTR, PTR)
new_ndarray = _numpy("new", 94, PTR, PTR, PTR, I32, PTR, PTR, PTR, I32, PTR)
set_base = _numpy("set_base", 282, I32, PTR, PTR)


def check_layouts() -> None:
    """Raise unless objects are laid out as above. A pointer is followed only once it is known."""
    if NO_MACHINE_CODE:
        raise CompileError(NO_MACHINE_CODE)

    def read(value: object, place: Field) -> int:
        return peek(id(value) + place.offset, place.type)

    def holds(number: Any) -> bool:
        packed = np.asarray(number).tobytes()
        return ctypes.string_at(id(number) + NUMBER_OFFSET, len(packed)) == packed

    def spells(text: str, width: int) -> bool:
        state, hashed = read(text, TEXT_STATE), hash(text) % 2**64
        first = id(text) + (ASCII_HEADER if state & IS_ASCII else OTHER_HEADER)
        found = read(text, TEXT_LENGTH), read(text, TEXT_HASH), state >> 2 & 7
        code = int.from_bytes(ctypes.string_at(first, width), "little")
        return found == (len(text), hashed, width) and code == ord(text[0])

    item = object()
    items, array = [item, item, item], np.zeros((3, 10), np.float32)[:, ::2]
    pair, content = (item, items), b"words"

    def function(a: int = 0, *, b: int = 0) -> object:
        return pair

    parts: dict[Field, Any] = {
        FUNCTION_GLOBALS: function.__globals__,
        FUNCTION_CODE: function.__code__,
        FUNCTION_DEFAULTS: function.__defaults__,
        FUNCTION_KEYWORD_DEFAULTS: function.__kwdefaults__,
        FUNCTION_CELLS: function.__closure__,
    }
    agrees = (
        read(item, CLASS) == id(object)
        and peek(id(item)) == 5
        and (read(items, SIZE), read(pair, SIZE)) == (3, 2)
        and read(7**10, FIRST_DIGIT) == 7**10
        and read(-(7**10), SIZE) == (10 if INTS_ARE_TAGGED else 2**64 - 1)
        and peek(id(pair) + TUPLE_ITEMS_OFFSET) == id(item)
        and ctypes.string_at(id(content) + BYTES_CONTENT_OFFSET, len(content)) == content
        and peek(read(items, LIST_ITEMS)) == id(item)
        and all(read(function, place) == id(part) for place, part in parts.items())
        and read(parts[FUNCTION_CELLS][0], CELL_CONTENTS) == id(pair)
        and all(map(spells, ["abc", "\xe9bc", "\u0100bc", "\U00010000bc"], [1, 1, 2, 4]))
        and all(map(holds, [0.1, np.float32(0.1), np.int16(-3), np.True_]))
        and (read(array, ARRAY_DATA), read(array, ARRAY_RANK)) == (array.ctypes.data, 2)
        and read(array, ARRAY_DTYPE) == id(array.dtype)
        and read(array, ARRAY_FLAGS) == array.flags.num == ALIGNED | WRITEABLE
        and peek(read(array, ARRAY_EXTENTS) + 8) == 5
        and peek(read(array, ARRAY_STRIDES)) == 40
        and (read(array.dtype, DTYPE_KIND), read(array.dtype, DTYPE_SIZE)) == (ord("f"), 4)
        and read(np.dtype(">f4"), DTYPE_ORDER) == ord(">")
    )
    if not agrees:
        raise CompileError(
            "letrec cannot run native code on this build of Python and NumPy: "
            "their objects are not laid out as it expects"
        )
