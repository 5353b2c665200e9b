"""The strings of one character, where native code can index them."""

import ctypes
import sys
from typing import Any

_STRINGS: list[Any] = [sys.intern(chr(code)) for code in range(256)]
_ADDRESSES = (ctypes.py_object * len(_STRINGS))(*_STRINGS)


def table_address() -> int:
    return ctypes.addressof(_ADDRESSES)
